//! Brokers as streams. Where each one stands is committed with its rows, and the broker is never asked to remember that.

pub mod kafka;
mod kinesis;
mod spool;
mod sqs;
mod unwrap;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use alluvium_api::v1;
use alluvium_core::{Error, Messages, Result};
use alluvium_flow::position::{BrokerPosition, Position};
use alluvium_pipeline::options::Options;
use alluvium_pipeline::{Broker, Origin, Source};
use alluvium_worker::{FlowJob, Intake, News, Outcome, Worker};
use arrow::datatypes::SchemaRef;
use arrow_flight::{FlightData, FlightEndpoint, FlightInfo, Ticket};
use async_trait::async_trait;
use spool::Spool;

use crate::secrets::Revealed;
use crate::sources::attempt::{Attempt, key_of};
use crate::sources::connector::Connector;

/// A connection that no task has asked for in this long belongs to a flow that has stopped.
const CONNECTION_LIFE: Duration = Duration::from_secs(600);

/// Where a stream stands, and how far it may go.
#[derive(Clone)]
struct Standing {
    /// `None` for a stream that has not started.
    before: Option<BrokerPosition>,
    /// Set while the flow reads input anew.
    ceiling: Option<BrokerPosition>,
}

/// One flow's link to one broker.
#[async_trait]
trait Connection: Send {
    /// The next batch, unread, if it is large enough for several replicas to read a part each.
    async fn share(&mut self, _: &FlowJob, _: &Standing) -> Result<Option<Intake>> {
        Ok(None)
    }

    /// Takes the messages of one batch.
    async fn fetch(&mut self, job: &FlowJob, standing: &Standing, spool: Spool) -> Result<Fetched>;

    /// Returns once a batch would move the position.
    async fn wait(&mut self, job: &FlowJob, before: Option<&BrokerPosition>) -> Result<()>;

    /// What a new stream could not read again, if anything.
    async fn lost(&mut self, before: &BrokerPosition) -> Result<Option<String>>;

    /// The last batch that was fetched for the task with this epoch has been committed.
    async fn committed(&mut self, _epoch: u64) -> Result<()> {
        Ok(())
    }
}

struct Fetched {
    spool: Spool,
    position: BrokerPosition,
    more: bool,
    backlog: u64,
}

#[derive(Clone)]
struct Link {
    options: Options,
    revealed: Revealed,
    connection: Arc<tokio::sync::Mutex<Box<dyn Connection>>>,
    used: Instant,
}

#[derive(Default)]
pub struct Brokers {
    links: parking_lot::Mutex<HashMap<String, Link>>,
}

fn message_columns(broker: Broker, options: &Options) -> Result<SchemaRef> {
    Ok(match broker {
        Broker::Kafka => kafka::columns(options.is_on("includeHeaders")?),
        Broker::Kinesis => kinesis::columns(),
        Broker::Sqs => sqs::columns(),
    })
}

fn settings(origin: &Origin) -> Result<(Broker, &Options)> {
    let Origin::Broker(broker, options) = origin else { return Err(Error::internal("the source is no broker")) };
    Ok((*broker, options))
}

fn stored<'a>(job: &'a FlowJob, source: &Source) -> Option<&'a BrokerPosition> {
    match job.before.sources.get(&source.key()) {
        Some(Position::Broker(position)) => Some(position),
        _ => None,
    }
}

fn connect(worker: &Worker, broker: Broker, options: &Options, revealed: &Revealed) -> Result<Box<dyn Connection>> {
    Ok(match broker {
        Broker::Kafka => Box::new(kafka::Kafka::new(options, revealed)?),
        Broker::Kinesis => Box::new(kinesis::Kinesis::new(worker, options, revealed)?),
        Broker::Sqs => Box::new(sqs::Sqs::new(worker, options)?),
    })
}

impl Brokers {
    /// Secrets are looked up each time, so one that is rotated takes effect with the next batch.
    fn link(&self, job: &FlowJob, source: &Source) -> Result<Link> {
        let (broker, options) = settings(&source.origin)?;
        let (key, revealed, mut links) = (key_of(job, &source.key()), Revealed::new(options)?, self.links.lock());
        let link = match links
            .remove(&key)
            .filter(|link| link.options == *options && link.revealed.values == revealed.values)
        {
            Some(link) => Link { used: Instant::now(), ..link },
            None => {
                let connection = connect(&job.worker, broker, options, &revealed).map_err(Error::without_secrets)?;
                Link {
                    options: options.clone(),
                    revealed,
                    connection: Arc::new(connection.into()),
                    used: Instant::now(),
                }
            }
        };
        links.retain(|_, link| link.used.elapsed() < CONNECTION_LIFE || Arc::strong_count(&link.connection) > 1);
        links.insert(key, link.clone());
        Ok(link)
    }
}

#[async_trait]
impl Connector for Brokers {
    async fn next(&self, attempt: &Attempt, job: &FlowJob, source: &Source) -> Result<Option<Intake>> {
        let (broker, options) = settings(&source.origin)?;
        let (reading, before) = (unwrap::reading(options, job.env.zone)?, stored(job, source));
        job.make_room_for_a_buffer().await?;
        let (link, spool) = (self.link(job, source)?, Spool::new(message_columns(broker, options)?, job));
        let ceiling = job.ceiling(source).map(|ceiling| match ceiling {
            Some(Position::Broker(position)) => position.clone(),
            _ => BrokerPosition::default(),
        });
        let (standing, mut connection) = (Standing { before: before.cloned(), ceiling }, link.connection.lock().await);
        // The columns of unwrapped changes depend on all the messages of the batch.
        if reading.is_none()
            && let Some(intake) = connection.share(job, &standing).await.map_err(Error::without_secrets)?
        {
            return Ok(Some(intake));
        }
        let fetched = connection.fetch(job, &standing, spool).await;
        drop(connection);
        let Fetched { spool, position, more, backlog } = fetched.map_err(Error::without_secrets)?;
        let (bytes, is_vacant) = (spool.bytes(), spool.is_empty() && job.before.batches == 0);
        let has_lost_input =
            before.is_some_and(|before| before.ids.iter().any(|(name, id)| position.ids.get(name) != Some(id)));
        job.read.add(bytes);
        let news = match spool.is_empty() {
            false => News::Rows,
            true if before == Some(&position) => News::Nothing,
            true => News::Position,
        };
        let intake = match reading {
            Some(reading) => unwrap::intake(attempt, job, reading, spool, news, position).await?,
            None => Some(Intake::of(spool, news, Position::Broker(position), bytes)),
        };
        Ok(intake.map(|intake| Intake { more, backlog, is_vacant, has_lost_input, ..intake }))
    }

    async fn wait(&self, job: &FlowJob, source: &Source) -> Result<()> {
        let link = self.link(job, source)?;
        link.connection.lock().await.wait(job, stored(job, source)).await.map_err(Error::without_secrets)
    }

    async fn lost(&self, job: &FlowJob, source: &Source) -> Result<Option<String>> {
        let Some(before) = stored(job, source) else { return Ok(None) };
        let link = self.link(job, source)?;
        link.connection.lock().await.lost(before).await.map_err(Error::without_secrets)
    }

    async fn append_share(&self, job: &FlowJob, source: &Source, share: &str) -> Result<Outcome> {
        kafka::append_share(job, settings(&source.origin)?.1, share).await
    }

    /// There are no columns if they depend on the messages.
    async fn describe(&self, _: &Worker, origin: Origin, request: v1::ReadFiles) -> Result<FlightInfo> {
        let (broker, options) = settings(&origin)?;
        let is_plain = unwrap::reading(options, alluvium_formats::time::Zone::UTC)?.is_none();
        let info = if is_plain {
            FlightInfo::new().try_with_schema(&*message_columns(broker, options)?)?
        } else {
            FlightInfo::new()
        };
        if request.describe {
            return Ok(info);
        } else if broker != Broker::Kafka || !is_plain {
            return Err(Error::invalid("this source can only be read as a stream, in a pipeline")
                .with_help("a query can use read_kafka without `format`"));
        }
        let ticket = kafka::ticket(options.clone()).await.map_err(Error::without_secrets)?;
        Ok(info.with_endpoint(FlightEndpoint::new().with_ticket(Ticket::new(ticket))))
    }

    async fn fetch(&self, worker: &Worker, request: v1::FetchRows) -> Result<Messages<FlightData>> {
        kafka::fetch(worker, request)
    }

    async fn committed(&self, epoch: u64) {
        let links: Vec<_> = self.links.lock().values().cloned().collect();
        for link in links {
            // A connection that is busy has gone on to another task, which tidies up after this one.
            let Ok(mut connection) = link.connection.try_lock() else { continue };
            if let Err(error) = connection.committed(epoch).await {
                tracing::warn!("{}", error.without_secrets());
            }
        }
    }
}
