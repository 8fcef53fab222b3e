//! The transform service: it runs SQL, for flows that read tables, for views, and for users' statements.

mod plan;
mod refresh;
mod statement;
mod system;

use alluvium_api::flight::{self, Handler, Messages};
use alluvium_api::v1::{self, Role};
use alluvium_api::{Error, Result};
use alluvium_pipeline::Action;
use alluvium_worker::{Job, Outcome, Service, TablesOnly, Worker};
use arrow_flight::{FlightData, Ticket};
use async_trait::async_trait;
use tonic::Status;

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
            Action::Refresh(_) | Action::CloseWindows => refresh::run(&job).await,
            _ => alluvium_worker::run_batch(&job, &TablesOnly).await,
        }
    }
}

#[async_trait]
impl Handler for Transform {
    async fn get(&self, ticket: Ticket) -> Result<Messages<FlightData>, Status> {
        let worker = self.0.clone();
        let answer = async move {
            if let Some(v1::PlanPipeline { definition }) = flight::from_ticket(&ticket) {
                return plan::run(&worker, &definition.unwrap_or_default()).await;
            }
            let v1::RunStatement { sql, context } =
                flight::from_ticket(&ticket).ok_or_else(|| Error::invalid("the ticket is not one of ours"))?;
            statement::run(&worker, &sql, &context.unwrap_or_default()).await
        };
        let (schema, rows) = self.0.compute(answer).await?;
        Ok(self.0.compute_stream(flight::encode(schema, None, rows)))
    }
}
