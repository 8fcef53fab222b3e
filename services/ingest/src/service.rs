//! The ingest service: its tasks from the catalog, and its Flight calls from other workers and from users.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use alluvium_api::access::Caller;
use alluvium_api::flight::{self, Answers};
use alluvium_api::flight::{Handler, Messages};
use alluvium_api::v1::{self, Role, TaskKind};
use alluvium_api::{Error, Kind, Result};
use alluvium_lake::Commit;
use alluvium_lake::checkpoint::Position;
use alluvium_pipeline::{Origin, Source};
use alluvium_worker::audit;
use alluvium_worker::{FlowJob, Intake, Job, Outcome, Outside, Service, Worker, run_batch};
use arrow_flight::PutResult;
use arrow_flight::{FlightData, FlightDescriptor, FlightInfo, Ticket};
use async_trait::async_trait;
use futures::{FutureExt, StreamExt, TryFutureExt};
use parking_lot::Mutex;
use prost::Message;
use tonic::Status;

use crate::brokers::{self, Brokers};
use crate::files::{Streams, Wholes};
use crate::push::Pushes;

const STALLED_PAUSE: Duration = Duration::from_secs(1);

/// Clones share their caches.
#[derive(Clone)]
pub struct Ingest {
    worker: Worker,
    streams: Arc<Streams>,
    wholes: Arc<Wholes>,
    brokers: Arc<Brokers>,
    pushes: Arc<Pushes>,
    /// Where each flow stood when a watch last woke it.
    woken: Arc<Mutex<HashMap<String, i64>>>,
}

/// One try at a batch. The first may guess at the columns, which saves reading the input twice.
pub struct Attempt<'a> {
    ingest: &'a Ingest,
    /// `None` if guessing is not allowed. It is raised when a guess turns out wrong.
    refuted: Option<Arc<AtomicBool>>,
    guessed: AtomicBool,
}

impl Attempt<'_> {
    /// Allows a guess, if it can, by giving the flag to raise should it be wrong.
    pub fn guess(&self) -> Option<Arc<AtomicBool>> {
        self.guessed.store(true, Ordering::Relaxed);
        self.refuted.clone()
    }
}

#[async_trait]
impl Outside for Attempt<'_> {
    async fn next(&self, job: &FlowJob, source: &Source) -> Result<Option<Intake>> {
        match &source.origin {
            Origin::Files(files) => self.ingest.streams.next(self, job, source, files).await,
            Origin::Broker(broker, options) => self.ingest.brokers.next(self, job, source, *broker, options).await,
            _ => Err(Error::internal(format!("{} is not outside", source.key()))),
        }
    }
}

/// What caches know one source of one flow by.
pub fn key_of(job: &FlowJob, source: &str) -> String {
    format!("{}\n{}\n{source}", job.table.root, job.task.flow)
}

#[async_trait]
impl audit::Outside for Ingest {
    async fn lost(&self, job: &FlowJob, source: &Source) -> Result<Option<String>> {
        match &source.origin {
            Origin::Files(files) => self.streams.lost(job, source, files).await,
            Origin::Broker(broker, options) => self.brokers.lost(job, source, *broker, options).await,
            _ => Ok(None),
        }
    }
}

impl Ingest {
    pub fn new(worker: Worker) -> Self {
        Self {
            pushes: Arc::new(Pushes::new(worker.clone())),
            worker,
            streams: Arc::default(),
            wholes: Arc::default(),
            brokers: Arc::default(),
            woken: Arc::default(),
        }
    }

    async fn batch(&self, job: &FlowJob) -> Result<Outcome> {
        let refuted = Arc::new(AtomicBool::new(false));
        let first = Attempt { ingest: self, refuted: Some(refuted.clone()), guessed: false.into() };
        let mut outcome = run_batch(job, &first).await;
        // The query may name a column that the guess lacks. And just after a table was widened, its types are ahead of the guess.
        let may_be_guess = match &outcome {
            Ok(outcome) => outcome.change.as_ref().is_some_and(|change| change.operation == Commit::CHANGE_COLUMN),
            Err(error) => refuted.load(Ordering::Relaxed) || matches!(error.kind, Kind::Invalid | Kind::Failed),
        };
        if first.guessed.into_inner() && may_be_guess {
            outcome = run_batch(&job.afresh(), &Attempt { ingest: self, refuted: None, guessed: false.into() }).await;
        }
        for source in job.flow().input.sources.iter().filter(|_| outcome.is_err()) {
            self.streams.forget(job, source).await;
        }
        outcome
    }

    async fn watch(&self, job: &FlowJob) -> Result<()> {
        let sources = &job.flow().input.sources;
        // Beside a stream, files that are read whole start no batch, unless the flow has been waiting for them.
        let counts =
            |source: &&Source| source.stream || job.before.batches == 0 || !sources.iter().any(|other| other.stream);
        let waits = sources.iter().filter(|source| source.is_outside()).filter(counts);
        let waits: Vec<_> =
            waits.map(|source| self.wait(job, source).map_err(|error| source.span.blame(error)).boxed()).collect();
        if waits.is_empty() {
            return std::future::pending().await;
        }
        futures::future::select_all(waits).await.0?;
        // The last news led to no commit, as when another source has no columns yet. It must not make the flow spin.
        if self.woken.lock().insert(key_of(job, ""), job.before.id) == Some(job.before.id) {
            tokio::time::sleep(STALLED_PAUSE).await;
        }
        Ok(())
    }

    async fn wait(&self, job: &FlowJob, source: &Source) -> Result<()> {
        match (&source.origin, job.before.sources.get(&source.key())) {
            (Origin::Files(files), _) if source.stream => self.streams.wait(job, source, files).await,
            (Origin::Files(files), Some(Position::Listing(known))) => {
                Wholes::wait(&self.worker, &self.streams.watcher, files, Some(known)).await
            }
            (Origin::Files(files), _) => Wholes::wait(&self.worker, &self.streams.watcher, files, None).await,
            (Origin::Broker(broker, options), _) => self.brokers.wait(job, source, *broker, options).await,
            _ => std::future::pending().await,
        }
    }
}

#[async_trait]
impl Service for Ingest {
    fn role(&self) -> Role {
        Role::Ingest
    }

    async fn run(&self, job: Job) -> Result<Outcome> {
        if job.task.kind() == TaskKind::Audit {
            return audit::run(job.clone(), self).await.map(|()| job.nothing());
        }
        let job = job.into_flow().await?;
        match job.task.kind() {
            TaskKind::Batch => self.batch(&job).await,
            TaskKind::Watch => self.watch(&job).await.map(|()| job.nothing()),

            other => Err(Error::internal(format!("the ingest service was given a task of the kind {other:?}"))),
        }
    }

    async fn committed(&self, task: &v1::Task) {
        self.brokers.committed(task.epoch).await;
    }
}

#[async_trait]
impl Handler for Ingest {
    const PUT: Caller = Caller::Writer;

    async fn put(
        &self,
        descriptor: FlightDescriptor,
        messages: Answers<FlightData>,
    ) -> Result<Messages<PutResult>, Status> {
        Ok(self.pushes.clone().receive(&descriptor, messages)?)
    }

    async fn info(&self, descriptor: FlightDescriptor) -> Result<FlightInfo, Status> {
        let (request, ingest) = (v1::ReadFiles::decode(descriptor.cmd).map_err(Error::from)?, self.clone());
        if !request.broker.is_empty() {
            let (broker, options) = serde_json::from_str(&request.broker).map_err(Error::from)?;
            return Ok(brokers::describe(broker, options, request.describe).await?);
        }
        Ok(self.worker.compute(async move { ingest.wholes.describe(&ingest.worker, request).await }).await?)
    }

    async fn get(&self, ticket: Ticket) -> Result<Messages<FlightData>, Status> {
        if let Some(share) = flight::from_ticket(&ticket) {
            let outcome = self.worker.compute(append_share(self.worker.clone(), share)).await?;
            return Ok(flight::answer(&outcome.into_message()?));
        }
        let (request, worker) = (v1::FetchRows::decode(ticket.ticket).map_err(Error::from)?, self.worker.clone());
        let messages = async move {
            if request.is_broker { brokers::fetch(&worker, request) } else { Wholes::fetch(&worker, request).await }
        };
        Ok(self.worker.compute_stream(messages.try_flatten_stream().boxed()))
    }
}

/// Writes a part of another replica's batch.
async fn append_share(worker: Worker, request: v1::AppendShare) -> Result<Outcome> {
    let mut job = Job::open(worker, request.task.unwrap_or_default()).await?.into_flow().await?;
    job.env.now = request.now;
    match job.flow().input.sources.iter().find(|source| source.stream).map(|source| &source.origin) {
        Some(Origin::Files(files)) => crate::files::shares::append(&job, files, &request.share).await,
        Some(Origin::Broker(_, options)) => brokers::append_share(&job, options, &request.share).await,
        _ => Err(Error::internal("the flow streams nothing that can be shared")),
    }
}
