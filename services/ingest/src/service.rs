//! The ingest service: its tasks from the catalog, and its Flight calls from other workers and from users.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use alluvium_api::access::{Caller, Identity};
use alluvium_api::flight::{self, Answers, Handler};
use alluvium_api::v1::{self, Role, TaskKind};
use alluvium_core::{Error, Kind, Messages, Result};
use alluvium_delta::Commit;
use alluvium_flow::Privilege;
use alluvium_pipeline::TableName;
use alluvium_pipeline::{Action, Origin, Source};
use alluvium_worker::read::audit;
use alluvium_worker::{FlowJob, Intake, Job, Outcome, Outside, Service, Worker, run_batch};
use arrow_flight::{FlightData, FlightDescriptor, FlightInfo, PutResult, Ticket};
use async_trait::async_trait;
use futures::{FutureExt, StreamExt, TryFutureExt};
use parking_lot::Mutex;
use prost::Message;
use tonic::Status;

use crate::sinks::Sinks;
use crate::sources::Connectors;
use crate::sources::attempt::{Attempt, key_of};
use crate::sources::databases::{self, Databases};
use crate::sources::push::Pushes;

const STALLED_PAUSE: Duration = Duration::from_secs(1);

/// Clones share their caches.
#[derive(Clone)]
pub struct Ingest {
    worker: Worker,
    connectors: Arc<Connectors>,
    databases: Databases,
    sinks: Sinks,
    pushes: Arc<Pushes>,
    /// Where each flow stood when a watch last woke it.
    woken: Arc<Mutex<HashMap<String, alluvium_core::ProgressId>>>,
}

struct Sources<'a>(&'a Ingest, &'a Attempt);

#[async_trait]
impl Outside for Sources<'_> {
    async fn next(&self, job: &FlowJob, source: &Source) -> Result<Option<Intake>> {
        self.0.connectors.of(&source.origin)?.next(self.1, job, source).await
    }
}

#[async_trait]
impl audit::Outside for Ingest {
    async fn lost(&self, job: &FlowJob, source: &Source) -> Result<Option<String>> {
        if source.is_outside() { self.connectors.of(&source.origin)?.lost(job, source).await } else { Ok(None) }
    }
}

impl Ingest {
    pub fn new(worker: Worker) -> Self {
        let databases = Databases::default();
        Self {
            pushes: Arc::new(Pushes::new(worker.clone())),
            worker,
            connectors: Arc::new(Connectors::new(databases.clone())),
            databases,
            sinks: Sinks::default(),
            woken: Arc::default(),
        }
    }

    async fn batch(&self, job: &FlowJob) -> Result<Outcome> {
        match &job.flow().action {
            Action::Record(_) => Box::pin(self.databases.record(job)).await,
            Action::Mirror { history } => Box::pin(databases::mirror::batch(job, *history)).await,
            Action::Deliver(destination) => Box::pin(self.sinks.batch(job, destination)).await,
            _ => self.query(job).await,
        }
    }

    async fn query(&self, job: &FlowJob) -> Result<Outcome> {
        let refuted = Arc::new(AtomicBool::new(false));
        let first = Attempt { refuted: Some(refuted.clone()), guessed: false.into() };
        let mut outcome = run_batch(job, &Sources(self, &first)).await;
        // The query may name a column that the guess lacks. And just after a table was widened, its types are ahead of the guess.
        let may_be_guess = match &outcome {
            Ok(outcome) => outcome.change.as_ref().is_some_and(|change| change.operation == Commit::CHANGE_COLUMN),
            Err(error) => refuted.load(Ordering::Relaxed) || matches!(error.kind, Kind::Invalid | Kind::Failed),
        };
        if first.guessed.into_inner() && may_be_guess {
            outcome = run_batch(&job.afresh(), &Sources(self, &Attempt { refuted: None, guessed: false.into() })).await;
        }
        for source in job.flow().input.sources.iter().filter(|source| outcome.is_err() && source.is_outside()) {
            self.connectors.of(&source.origin)?.failed(job, source).await;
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
        // A journal also wakes to look around, and paces that itself.
        if self.woken.lock().insert(key_of(job, ""), job.before.id) == Some(job.before.id)
            && !job.flow().action.is_built_in()
        {
            tokio::time::sleep(STALLED_PAUSE).await;
        }
        Ok(())
    }

    async fn wait(&self, job: &FlowJob, source: &Source) -> Result<()> {
        self.connectors.of(&source.origin)?.wait(job, source).await
    }

    /// `None` if the ticket is no question about a database.
    async fn answer(self, ticket: Ticket) -> Result<Option<Messages<FlightData>>> {
        Ok(Some(if let Some(v1::FindTables { definition }) = flight::from_ticket(&ticket) {
            flight::answer(&databases::find_tables(definition.unwrap_or_default()).await?)
        } else if let Some(v1::MeasureLog { source }) = flight::from_ticket(&ticket) {
            let origin = Origin::from_message(source.unwrap_or_default())?;
            flight::answer(&v1::RetainedLog { bytes: databases::retained(&self.worker, &origin).await? })
        } else if let Some(v1::TrimJournal { target }) = flight::from_ticket(&ticket) {
            let job = Job::open(self.worker, v1::Task { target, ..Default::default() }).await?;
            flight::answer(&databases::trim_alone(&job).await?.into_message()?)
        } else {
            return Ok(None);
        }))
    }

    /// Writes a part of another replica's batch.
    async fn append_share(self, request: v1::AppendShare) -> Result<Outcome> {
        let mut job = Job::open(self.worker, request.task.unwrap_or_default()).await?.into_flow().await?;
        job.env.now = request.now;
        let stream = job.flow().input.sources.iter().find(|source| source.stream);
        let source = stream.ok_or_else(|| Error::internal("the flow streams nothing that can be shared"))?;
        self.connectors.of(&source.origin)?.append_share(&job, source, &request.share).await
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
        for connector in self.connectors.all() {
            connector.committed(task.epoch).await;
        }
    }
}

#[async_trait]
impl Handler for Ingest {
    const TAKES_USERS: bool = true;

    async fn put(
        &self,
        identity: Identity,
        descriptor: FlightDescriptor,
        messages: Answers<FlightData>,
    ) -> Result<Messages<PutResult>, Status> {
        let (worker, path) = (self.worker.clone(), descriptor.path.join("."));
        let check = move || {
            let (worker, path, identity) = (worker.clone(), path.clone(), identity.clone());
            async move {
                let rights = worker.lake.rights(&identity).await?;
                let granted = TableName::parse(&path).map_or(Ok(()), |table| rights.check(Privilege::Modify, &table));
                worker.audited(&identity, identity.role.require(Caller::Writer).and(granted)).await
            }
        };
        check().await?;
        // One call may go on for days, so a REVOKE must reach it.
        let checked = futures::TryStreamExt::and_then(messages, move |message| {
            check().map_ok(|()| message).map_err(Status::from)
        });
        Ok(self.pushes.clone().receive(&descriptor, checked.boxed())?)
    }

    async fn info(&self, descriptor: FlightDescriptor) -> Result<FlightInfo, Status> {
        let (request, ingest) = (v1::ReadFiles::decode(descriptor.cmd).map_err(Error::from)?, self.clone());
        let origin = Origin::from_message(request.source.clone().unwrap_or_default())?;
        let describe = async move { ingest.connectors.of(&origin)?.describe(&ingest.worker, origin, request).await };
        Ok(self.worker.compute(describe).await?)
    }

    async fn get(&self, ticket: Ticket) -> Result<Messages<FlightData>, Status> {
        if let Some(share) = flight::from_ticket(&ticket) {
            let outcome = self.worker.compute(self.clone().append_share(share)).await?;
            return Ok(flight::answer(&outcome.into_message()?));
        } else if let Some(answer) = self.worker.compute(self.clone().answer(ticket.clone())).await? {
            return Ok(answer);
        }
        let (request, ingest) = (v1::FetchRows::decode(ticket.ticket).map_err(Error::from)?, self.clone());
        let messages = async move { ingest.connectors.called(&request.kind)?.fetch(&ingest.worker, request).await };
        Ok(self.worker.compute_stream(messages.try_flatten_stream().boxed()))
    }
}
