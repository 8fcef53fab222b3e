//! One user's call, held to that user's role and to the server's limits.

use std::sync::Arc;

use alluvium_api::access::{Caller, Identity};
use alluvium_api::v1;
use alluvium_core::{Error, Kind, Messages, Result};
use alluvium_flow::Lake;
use alluvium_worker::Worker;
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt};
use tempfile::TempDir;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio::time::Instant;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::DropGuard;
use tokio_util::task::AbortOnDropHandle;

use crate::context::Statement;
use crate::{Limits, Transform};

/// Services that end, and whose folder is deleted, when `stop` is dropped.
pub struct Stage {
    pub worker: Worker,
    pub stop: DropGuard,
    pub stopped: tokio::task::JoinHandle<()>,
}

/// Starts the services on a lake that writes only to this folder.
pub type OpenStage = Arc<dyn Fn(Lake, TempDir) -> BoxFuture<'static, Result<Stage>> + Send + Sync>;

/// It takes up a place until its last clone is dropped.
#[derive(Clone)]
pub(crate) struct Visit {
    pub worker: Worker,
    pub caller: Identity,
    pub open_stage: OpenStage,
    limits: Limits,
    started: Instant,
    _place: Arc<OwnedSemaphorePermit>,
}

impl Transform {
    pub(crate) fn admit(&self, caller: Identity) -> Result<Visit> {
        let place = self.room.clone().try_acquire_owned().map_err(|_| {
            Error::new(
                Kind::Busy,
                format!("the server is running {} statements, which is its limit", self.limits.at_once),
            )
            .with_help("try again later, or raise --max-queries")
        })?;
        Ok(Visit {
            worker: self.worker.clone(),
            caller,
            open_stage: self.open_stage.clone(),
            limits: self.limits,
            started: Instant::now(),
            _place: place.into(),
        })
    }
}

impl Visit {
    /// Even planning a query can run a function.
    pub fn admit_code(&self, definition: Option<&v1::Definition>) -> Result<()> {
        match definition.is_some_and(|definition| !definition.functions.is_empty()) {
            true => self.caller.role.require(Caller::Admin),
            false => Ok(()),
        }
    }

    pub async fn statement(&self, mut request: v1::RunStatement) -> Result<Statement> {
        if request.sql.trim_start().len() > self.limits.statement_bytes {
            let error = Error::invalid(format!("a statement may have up to {} MB", self.limits.statement_bytes >> 20));
            return Err(error.with_help("put the data in a file, or push it"));
        }
        self.admit_code(request.context.as_ref())?;
        if let Some(context) = &mut request.context {
            context.saved.clear();
            // They could take the place of those that a trusted view rests on.
            if !context.files.is_empty() {
                self.caller.require_all_tables("views and functions of its own")?;
            }
        }
        let statement = Statement::parse(&self.worker, request)?;
        self.caller.role.require(if statement.command.only_reads() { Caller::Reader } else { Caller::Writer })?;
        Ok(Statement { caller: self.caller.clone(), rights: self.worker.lake.rights(&self.caller).await?, ..statement })
    }

    /// On the compute threads. A refusal is stored as an event.
    pub async fn run<T: Send + 'static>(self, work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
        let left = self.limits.time.saturating_sub(self.started.elapsed());
        let result = tokio::time::timeout(left, self.worker.compute(work)).await.map_err(|_| {
            Error::failed(format!(
                "the statement was stopped after {} seconds, which is the limit",
                self.limits.time.as_secs()
            ))
            .with_help("raise --query-seconds; a change was either committed whole or not at all")
        })?;
        self.worker.audited(&self.caller, result).await
    }

    /// The time runs out even if the client has stopped reading.
    pub fn stream<T: Send + 'static>(self, mut items: Messages<T>) -> Messages<T> {
        let (sender, receiver) = mpsc::channel(2);
        let pump = AbortOnDropHandle::new(tokio::spawn(self.run(async move {
            while let Some(item) = items.try_next().await? {
                let Ok(()) = sender.send(item).await else { break };
            }
            Ok(())
        })));
        let failure = futures::stream::once(async { pump.await? }).try_filter_map(|()| std::future::ready(Ok(None)));
        ReceiverStream::new(receiver).map(Ok).chain(failure).boxed()
    }
}
