//! The transform service: it runs SQL, for flows that read tables, for views, and for users' statements.

mod flight_sql;
mod health;
mod plan;
mod refresh;
mod statement;
mod system;

use alluvium_api::Result;
use alluvium_api::v1::{Role, TaskKind};
use alluvium_pipeline::Action;
use alluvium_worker::{Job, Outcome, Service, TablesOnly, Worker};
use async_trait::async_trait;

#[derive(Clone)]
pub struct Transform(Worker);

impl Transform {
    pub fn new(worker: Worker) -> Self {
        Self(worker)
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
