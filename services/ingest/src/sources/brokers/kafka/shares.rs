//! Cutting a large batch of offsets into a run of partitions for each replica, and reading such a run.

use std::sync::Arc;

use alluvium_core::{Batches, Error, Result};
use alluvium_delta::exec;
use alluvium_flow::position::Position;
use alluvium_pipeline::options::Options;
use alluvium_store::Meter;
use alluvium_worker::{FlowJob, Intake, News, Outcome, Scannable, Worker, run_share};
use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt, stream};
use tokio_util::sync::CancellationToken;

use super::client::Client;
use super::{ByTopic, columns, connect, count, messages};
use crate::secrets::Revealed;
use crate::sources::brokers::Spool;

const STEP_BYTES: u64 = 64 << 20;

/// Runs of equally many offsets, in order, each with the address of its replica. A partition may go on in the next run.
pub(super) fn cut(batch: &ByTopic, replicas: Vec<String>) -> Result<Vec<(String, String)>> {
    let each = count(batch).div_ceil(replicas.len() as u64) as i64;
    let (mut runs, mut dealt) = (vec![ByTopic::new(); replicas.len()], 0);
    for (topic, ranges) in batch {
        for (id, mut range) in ranges.clone() {
            while !range.is_empty() {
                let end = range.end.min(range.start + each - dealt % each);
                runs[(dealt / each) as usize].entry(topic.clone()).or_default().insert(id, range.start..end);
                (dealt, range.start) = (dealt + end - range.start, end);
            }
        }
    }
    let shares = replicas.into_iter().zip(runs).filter(|(_, run)| !run.is_empty());
    shares.map(|(address, run)| Ok((address, serde_json::to_string(&run)?))).collect()
}

pub async fn append_share(job: &FlowJob, options: &Options, share: &str) -> Result<Outcome> {
    let stretch = Stretch::new(&job.worker, job.read.clone(), options, serde_json::from_str(share)?)?;
    let bytes = job.worker.resources.split_bytes;
    run_share(job, Intake::of(stretch, News::Rows, Position::Listing(String::new()), bytes), job.next_state()).await
}

/// The messages at some offsets. Each scan reads them from the broker, one spool's worth at a time.
pub(super) struct Stretch {
    options: Options,
    ranges: ByTopic,
    empty: Spool,
    meter: Meter,
}

impl Stretch {
    pub fn new(worker: &Worker, meter: Meter, options: &Options, ranges: ByTopic) -> Result<Self> {
        let empty = Spool::at_most(columns(options.is_on("includeHeaders")?), worker, STEP_BYTES);
        Ok(Self { options: options.clone(), ranges, empty, meter })
    }
}

impl Scannable for Stretch {
    fn columns(&self) -> SchemaRef {
        self.empty.columns()
    }

    fn rows(&self, schema: SchemaRef, projection: Vec<usize>) -> Result<Batches> {
        let revealed = Revealed::new(&self.options)?;
        let client = Arc::new(connect(&self.options, &revealed).map_err(Error::without_secrets)?);
        let (empty, meter) = (self.empty.clone(), self.meter.clone());
        let spools = stream::try_unfold(self.ranges.clone(), move |left| step(client.clone(), left, empty.clone()));
        let rows = exec::run_ahead(spools.boxed(), 1).map(move |spool| {
            let spool = spool.map_err(Error::without_secrets)?;
            meter.add(spool.bytes());
            spool.rows(schema.clone(), projection.clone())
        });
        Ok(rows.try_flatten().boxed())
    }
}

async fn step(client: Arc<Client>, mut left: ByTopic, mut spool: Spool) -> Result<Option<(Spool, ByTopic)>> {
    if count(&left) == 0 {
        return Ok(None);
    }
    let stop = CancellationToken::new();
    let _stops_when_dropped = stop.clone().drop_guard();
    let read = move || messages::read(&client, &mut left, &mut spool, &stop).map(|()| Some((spool, left)));
    tokio::task::spawn_blocking(read).await?
}
