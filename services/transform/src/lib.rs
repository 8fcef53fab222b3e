//! The transform service: it runs SQL, for flows that read tables, for views, and for users' statements.

mod answer;
mod catalogue;
mod context;
mod describe;
mod distributed;
mod event_log;
mod first_rows;
mod flight_sql;
mod health;
mod plan;
mod postgres;
mod prepared;
mod program;
mod questions;
mod refresh;
mod session;
mod statement;
mod system;
mod trial;
mod visit;

use std::sync::Arc;
use std::time::Duration;

use alluvium_api::v1::{Role, TaskKind};
use alluvium_api::{MAX_USER_MESSAGE_BYTES, Server, flight};
use alluvium_core::Result;
use alluvium_pipeline::Action;
use alluvium_worker::{Job, Outcome, Service, TablesOnly, Worker};
use async_trait::async_trait;
use tokio::sync::Semaphore;

pub use self::visit::{OpenStage, Stage};

/// What users' statements may take of one replica.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub at_once: usize,
    pub time: Duration,
    pub statement_bytes: usize,
}

impl Limits {
    /// For a process that has one user.
    pub const NONE: Self = Self { at_once: Semaphore::MAX_PERMITS, time: Duration::MAX, statement_bytes: usize::MAX };
}

#[derive(Clone)]
pub struct Transform {
    worker: Worker,
    limits: Limits,
    room: Arc<Semaphore>,
    open_stage: OpenStage,
}

impl Transform {
    pub fn new(worker: Worker, limits: Limits, open_stage: OpenStage) -> Self {
        Self { worker, limits, open_stage, room: Arc::new(Semaphore::new(limits.at_once)) }
    }

    pub fn add_to(&self, server: Server) -> Server {
        let flight = flight::service(flight_sql::Front(self.clone()), MAX_USER_MESSAGE_BYTES);
        let bind: distributed::Bind = |worker, mut query| {
            Box::pin(async move {
                match query.build.take() {
                    Some(build) => refresh::bind_again(worker, build, query.now).await,
                    None => context::Statement::bind_again(&worker, query).await,
                }
            })
        };
        server.with(flight).with(distributed::service(self.worker.clone(), bind).into_worker_server())
    }
}

#[async_trait]
impl Service for Transform {
    fn role(&self) -> Role {
        Role::Transform
    }

    async fn run(&self, job: Job) -> Result<Outcome> {
        let job = job.into_flow().await?;
        match job.flow().action {
            _ if job.task.kind() == TaskKind::Upkeep => statement::expire(&job).await,
            Action::Refresh(_) | Action::CloseWindows => refresh::run(&job).await,
            _ => alluvium_worker::run_batch(&job, &TablesOnly).await,
        }
    }
}
