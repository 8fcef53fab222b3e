//! Brokers as streams. Where each one stands is committed with its rows, and the broker is never asked to remember that.

mod kafka;
mod kinesis;
mod spool;
mod sqs;
mod unwrap;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use alluvium_api::Result;
use alluvium_lake::checkpoint::{BrokerPosition, Position};
use alluvium_pipeline::options::Options;
use alluvium_pipeline::{Broker, Source};
use alluvium_worker::{FlowJob, Intake, News, Worker};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
pub use kafka::append_share;
use spool::Spool;

use crate::secrets::Revealed;
use crate::service::{Attempt, key_of};

/// A connection that no task has asked for in this long belongs to a flow that has stopped.
const CONNECTION_LIFE: Duration = Duration::from_secs(600);

/// One flow's link to one broker. `before` is `None` for a stream that has not started.
#[async_trait]
trait Connection: Send {
    /// The next batch, unread, if it is large enough for several replicas to read a part each.
    async fn share(&mut self, _: &FlowJob, _before: Option<&BrokerPosition>) -> Result<Option<Intake>> {
        Ok(None)
    }

    /// Takes the messages of one batch.
    async fn fetch(&mut self, job: &FlowJob, before: Option<&BrokerPosition>, spool: Spool) -> Result<Fetched>;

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

/// `None` if the columns depend on the messages.
pub fn describe(broker: Broker, options: &Options) -> Result<Option<SchemaRef>> {
    unwrap::reading(options, alluvium_sql::time::Zone::UTC)?
        .is_none()
        .then(|| message_columns(broker, options))
        .transpose()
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
    fn link(&self, job: &FlowJob, source: &Source, broker: Broker, options: &Options) -> Result<Link> {
        let (key, revealed, mut links) = (key_of(job, &source.key()), Revealed::new(options)?, self.links.lock());
        let link =
            match links.remove(&key).filter(|link| link.options == *options && link.revealed.values == revealed.values)
            {
                Some(link) => Link { used: Instant::now(), ..link },
                None => {
                    let connection =
                        connect(&job.worker, broker, options, &revealed).map_err(|error| revealed.redact(error))?;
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

    pub async fn next(
        &self,
        attempt: &Attempt<'_>,
        job: &FlowJob,
        source: &Source,
        broker: Broker,
        options: &Options,
    ) -> Result<Option<Intake>> {
        let (reading, before) = (unwrap::reading(options, job.env.zone)?, stored(job, source));
        let (link, spool) =
            (self.link(job, source, broker, options)?, Spool::new(message_columns(broker, options)?, job));
        let mut connection = link.connection.lock().await;
        // The columns of unwrapped changes depend on all the messages of the batch.
        if reading.is_none()
            && let Some(intake) = connection.share(job, before).await.map_err(|error| link.revealed.redact(error))?
        {
            return Ok(Some(intake));
        }
        let fetched = connection.fetch(job, before, spool).await;
        drop(connection);
        let Fetched { spool, position, more, backlog } = fetched.map_err(|error| link.revealed.redact(error))?;
        let bytes = spool.bytes();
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
        Ok(intake.map(|intake| Intake { more, backlog, ..intake }))
    }

    pub async fn wait(&self, job: &FlowJob, source: &Source, broker: Broker, options: &Options) -> Result<()> {
        let link = self.link(job, source, broker, options)?;
        link.connection.lock().await.wait(job, stored(job, source)).await.map_err(|error| link.revealed.redact(error))
    }

    pub async fn audit(&self, job: &FlowJob, source: &Source, broker: Broker, options: &Options) -> Result<()> {
        let Some(before) = stored(job, source) else { return Ok(()) };
        let link = self.link(job, source, broker, options)?;
        let lost = link.connection.lock().await.lost(before).await.map_err(|error| link.revealed.redact(error))?;
        lost.map_or(Ok(()), |why| Err(crate::service::would_lose(job, why)))
    }

    pub async fn committed(&self, epoch: u64) {
        let links: Vec<_> = self.links.lock().values().cloned().collect();
        for link in links {
            // A connection that is busy has gone on to another task, which tidies up after this one.
            let Ok(mut connection) = link.connection.try_lock() else { continue };
            if let Err(error) = connection.committed(epoch).await {
                tracing::warn!("{}", link.revealed.redact(error));
            }
        }
    }
}
