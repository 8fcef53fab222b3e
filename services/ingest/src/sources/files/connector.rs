//! Files as the ingest service sees them: streamed, or read whole.

use alluvium_api::v1;
use alluvium_core::{Error, Messages, Result};
use alluvium_flow::position::Position;
use alluvium_pipeline::{Files, Origin, Source};
use alluvium_worker::{FlowJob, Intake, Outcome, Worker};
use arrow_flight::{FlightData, FlightInfo};
use async_trait::async_trait;

use super::shares;
use super::stream::Streams;
use super::whole::Wholes;
use crate::sources::attempt::Attempt;
use crate::sources::connector::Connector;

#[derive(Default)]
pub struct Folders {
    streams: Streams,
    wholes: Wholes,
}

fn files(origin: &Origin) -> Result<&Files> {
    if let Origin::Files(files) = origin { Ok(files) } else { Err(Error::internal("the source has no files")) }
}

#[async_trait]
impl Connector for Folders {
    async fn next(&self, attempt: &Attempt, job: &FlowJob, source: &Source) -> Result<Option<Intake>> {
        self.streams.next(attempt, job, source, files(&source.origin)?).await
    }

    async fn wait(&self, job: &FlowJob, source: &Source) -> Result<()> {
        let known = match job.before.sources.get(&source.key()) {
            _ if source.stream => return self.streams.wait(job, source, files(&source.origin)?).await,
            Some(Position::Listing(known)) => Some(known.as_str()),
            _ => None,
        };
        Wholes::wait(&job.worker, &self.streams.watcher, files(&source.origin)?, known).await
    }

    async fn lost(&self, job: &FlowJob, source: &Source) -> Result<Option<String>> {
        self.streams.lost(job, source, files(&source.origin)?).await
    }

    async fn append_share(&self, job: &FlowJob, source: &Source, share: &str) -> Result<Outcome> {
        shares::append(job, files(&source.origin)?, share).await
    }

    async fn describe(&self, worker: &Worker, origin: Origin, request: v1::ReadFiles) -> Result<FlightInfo> {
        self.wholes.describe(worker, files(&origin)?.clone(), request).await
    }

    async fn fetch(&self, worker: &Worker, request: v1::FetchRows) -> Result<Messages<FlightData>> {
        Wholes::fetch(worker, request).await
    }

    async fn failed(&self, job: &FlowJob, source: &Source) {
        self.streams.forget(job, source).await
    }
}
