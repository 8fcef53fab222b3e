//! What the ingest service needs of a kind of source.

use alluvium_api::v1;
use alluvium_core::{Messages, Result};
use alluvium_pipeline::{Origin, Source};
use alluvium_worker::{FlowJob, Intake, Outcome, Worker};
use arrow_flight::{FlightData, FlightInfo};
use async_trait::async_trait;

use super::attempt::Attempt;

/// It keeps nothing but caches: where a source stands is in `job.before`, under the source's key.
#[async_trait]
pub trait Connector: Send + Sync {
    /// Plans the batch that follows that position. `None` if the source's columns cannot be known yet.
    async fn next(&self, attempt: &Attempt, job: &FlowJob, source: &Source) -> Result<Option<Intake>>;

    /// Returns once a batch would move the position.
    async fn wait(&self, job: &FlowJob, source: &Source) -> Result<()>;

    /// What a new stream could not read again of all that has been read, if anything.
    async fn lost(&self, job: &FlowJob, source: &Source) -> Result<Option<String>>;

    /// Writes one of the [shares](Intake::shares) of another replica's batch.
    async fn append_share(&self, job: &FlowJob, source: &Source, share: &str) -> Result<Outcome>;

    /// For a query: the columns, and a ticket for the rows that are there now.
    async fn describe(&self, worker: &Worker, origin: Origin, request: v1::ReadFiles) -> Result<FlightInfo>;

    /// The rows of such a ticket.
    async fn fetch(&self, worker: &Worker, request: v1::FetchRows) -> Result<Messages<FlightData>>;

    /// The batch has failed, so what was seen of the source may no longer be so.
    async fn failed(&self, _: &FlowJob, _: &Source) {}

    /// The batch of the task with this epoch is committed. After a crash it may never be told.
    async fn committed(&self, _epoch: u64) {}
}
