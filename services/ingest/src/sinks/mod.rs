//! Sinks. A flow appends to a sink's own table, exactly once as to any other. The sink's last flow then delivers those files and
//! takes them out of the table. The destination stores the ordinal of the last row along with the rows, so a delivery that is
//! repeated after a kill adds nothing.

mod database;
mod delta;
mod following;
mod kafka;

use std::sync::Arc;

use alluvium_api::v1;
use alluvium_core::{Batches, Error, Result};
use alluvium_delta::{DataFile, Part, Reader, Snapshot};
use alluvium_flow::{Change, Isolation};
use alluvium_pipeline::Destination;
use alluvium_worker::{FlowJob, Outcome};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;

/// A delivery takes files until it has this many bytes.
const MOST_BYTES: u64 = 32 << 20;

#[async_trait]
trait Sink: Send + Sync {
    /// Makes the rows visible that the destination does not have yet, together with the last ordinal.
    async fn deliver(&self, job: &FlowJob, parcel: &Parcel) -> Result<()>;
}

/// The oldest files of a sink's table.
struct Parcel {
    /// The id of that table.
    sender: String,
    files: Vec<Arc<DataFile>>,
    reader: Reader,
}

fn last_ordinal(file: &DataFile) -> i64 {
    file.ordinals().map_or(0, |ordinals| ordinals.last)
}

impl Parcel {
    fn new(job: &FlowJob, snapshot: &Snapshot) -> Self {
        let (mut files, mut bytes) = (snapshot.files(), 0);
        files.sort_by_key(|file| last_ordinal(file));
        files.retain(|file| {
            bytes += file.size;
            bytes - file.size < MOST_BYTES
        });
        Self { sender: snapshot.id().to_owned(), files, reader: job.reader(&snapshot.shape) }
    }

    fn schema(&self) -> &SchemaRef {
        &self.reader.shape.schema
    }

    fn last(&self) -> i64 {
        self.files.last().map_or(0, |file| last_ordinal(file))
    }

    /// `reached` is the last ordinal that the destination has.
    fn rows_after(&self, reached: Option<i64>) -> Batches {
        let parts = self.files.iter().filter(|file| Some(last_ordinal(file)) > reached).cloned().map(Part::live);
        self.reader.read(parts.collect(), self.schema().clone(), Vec::new())
    }
}

/// Clones share their connections.
#[derive(Clone, Default)]
pub struct Sinks {
    producers: kafka::Producers,
}

impl Sinks {
    pub async fn batch(&self, job: &FlowJob, destination: &Destination) -> Result<Outcome> {
        let outcome = match destination {
            Destination::Database { options, keys } if !keys.is_empty() => following::batch(job, options, keys).await,
            Destination::Database { options, .. } => append(job, &database::Table(options)).await,
            Destination::Delta(table) => append(job, &delta::Table(table)).await,
            Destination::Kafka(options) => append(job, &kafka::Topics { options, producers: &self.producers }).await,
        };
        outcome.map_err(|error| job.flow().span.blame(error))
    }
}

/// Under a new name, a sink's flows have read their sources from the start.
async fn refuse_a_new_name(job: &FlowJob) -> Result<()> {
    let (lake, own) = (&job.worker.lake, job.flow());
    for name in lake.names().await?.into_iter().filter(|name| !job.pipeline.writes(name)) {
        // A table that cannot be opened stops nothing else.
        let Ok(other) = lake.checkpoint_of(&name).await else { continue };
        let is_alike = other.flows.get(&own.key).is_some_and(|flow| flow.fingerprint == own.fingerprint);
        if is_alike && other.owner.as_ref() == Some(&job.pipeline.name) {
            let error = Error::failed(format!(
                "the sink `{name}` has delivered to the same place, and this one would repeat its rows"
            ));
            return Err(
                error.with_help(format!("give it that name again; or run DROP TABLE {name}, to deliver all rows anew"))
            );
        }
    }
    Ok(())
}

async fn append(job: &FlowJob, sink: &dyn Sink) -> Result<Outcome> {
    let Some(snapshot) = job.snapshot.as_ref().filter(|snapshot| snapshot.file_count() > 0) else {
        return Ok(job.nothing());
    };
    if job.before.batches == 0 {
        refuse_a_new_name(job).await?;
    }
    let parcel = Parcel::new(job, snapshot);
    job.make_room_for(parcel.files.iter().map(|file| file.size).sum()).await?;
    sink.deliver(job, &parcel).await?;
    let removed = parcel.files.iter().map(|file| DataFile::clone(file)).collect();
    let change = Change { removed, flow: job.moving_to(job.next_state()), ..Change::new("DELIVER", Isolation::Files) };
    let backlog = snapshot.rows().unwrap_or(0).saturating_sub(change.rows_removed());
    let mut outcome =
        job.outcome(Some(change), v1::Report { strategy: "deliver".to_owned(), backlog, ..Default::default() });
    outcome.report.deleted_rows = 0;
    Ok(Outcome { more: parcel.files.len() < snapshot.file_count(), ..outcome })
}
