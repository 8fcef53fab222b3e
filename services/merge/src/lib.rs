//! The merge service: the only one that changes existing rows.
//!
//! Rows reach it over Arrow Flight, for APPLY CHANGES or MERGE, and it answers with the files that it wrote.
//! Its own tasks are upkeep. Either way nothing counts until the catalog commits it.

mod catch_up;
mod changes;
mod chunks;
mod commands;
pub mod compaction;
mod deltas;
mod mirror;
mod optimize;
mod replace;
mod sorter;
mod statement;
mod z_order;

use alluvium_api::flight::{Answers, Handler};
use alluvium_api::v1::{Role, TaskKind};
use alluvium_core::{Error, Messages, Result};
use alluvium_flow::Change;
use alluvium_pipeline::Action;
use alluvium_syntax::Body;
use alluvium_worker::write::merging::{self, Delivery, Instruction};
use alluvium_worker::{FlowJob, Job, Outcome, Service, Worker};
use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow_flight::{FlightData, FlightDescriptor, PutResult};
use async_trait::async_trait;
use tonic::Status;

#[derive(Clone)]
pub struct Merge {
    worker: Worker,
}

impl Merge {
    pub fn new(worker: Worker) -> Self {
        Self { worker }
    }
}

#[async_trait]
impl Service for Merge {
    fn role(&self) -> Role {
        Role::Merge
    }

    async fn run(&self, job: Job) -> Result<Outcome> {
        match job.task.kind() {
            TaskKind::Upkeep => compaction::upkeep(&job).await,
            other => Err(Error::internal(format!("the merge service was given a task of the kind {other:?}"))),
        }
    }
}

#[async_trait]
impl Handler for Merge {
    async fn put(
        &self,
        _: alluvium_api::access::Identity,
        descriptor: FlightDescriptor,
        messages: Answers<FlightData>,
    ) -> Result<Messages<PutResult>, Status> {
        Ok(merging::receive(self.worker.clone(), descriptor, messages, deliver))
    }
}

async fn deliver(Delivery { job, instruction, schema, rows }: Delivery) -> Result<Outcome> {
    match instruction {
        Instruction::Delta(delta) => deltas::apply(&job, delta, &schema, rows).await,
        Instruction::Flow(batch) => {
            let (after, order) =
                (serde_json::from_slice(&batch.after)?, alluvium_worker::Order::from_message(batch.order()));
            let job = job.into_flow().await?;
            let outcome = match &job.flow().action {
                Action::ApplyChanges(clauses) => {
                    let batch = changes::Batch { order, keeps_keys: batch.keeps_keys, ..Default::default() };
                    changes::apply(&job, clauses, after, batch, schema, rows).await
                }
                Action::Merge(merge) => statement::run_flow(&job, merge, after, schema, rows).await,
                Action::Replace(clauses) => replace::run(&job, clauses, after, schema, rows).await,
                _ => Err(Error::internal(format!("the flow `{}` has nothing to merge", job.flow().name))),
            };
            outcome.map_err(|error| job.flow().span.blame(error))
        }
        Instruction::Mirror(batch) => {
            let job = job.into_flow().await?;
            mirror::apply(&job, batch, schema, rows).await.map_err(|error| job.flow().span.blame(error))
        }
        Instruction::Share(source) => {
            let job = job.into_flow().await?;
            let Action::ApplyChanges(clauses) = &job.flow().action else {
                return Err(Error::internal("only APPLY CHANGES is shared"));
            };
            changes::apply_share(&job, clauses, source, rows).await
        }
        Instruction::Statement(statement) => {
            commands::run(&job, &statement.sql, &statement.context.unwrap_or_default(), schema, rows).await
        }
        Instruction::Check(definition) => {
            let pipeline = job.worker.lake.compile(&definition).await?;
            let job = job.into_flow_of(pipeline.into())?;
            let declared = match &job.flow().action {
                Action::ApplyChanges(clauses) => changes::check(&job, clauses, &schema),
                Action::Merge(merge) => statement::check_flow(&job, merge, &schema),
                Action::Replace(clauses) => replace::check(&job, clauses, &schema),
                _ => Err(Error::internal(format!("the flow `{}` has nothing to merge", job.flow().name))),
            };
            let declared = declared.map_err(|error| job.flow().span.blame(error))?;
            let change = Change { metadata: Some(declared.shape.metadata.clone()), ..Change::default() };
            Ok(Outcome { change: Some(change), more: declared.widened, ..Outcome::default() })
        }
    }
}

/// The name by which a flow's clauses know its source.
fn source_qualifier(job: &FlowJob) -> &[String] {
    let Body::Select(select) = &*job.flow().input.query.body else { return &[] };
    select.from.as_ref().and_then(|source| source.alias.as_ref()).map_or(&[], |alias| &alias.name)
}

/// The rows as they are read back from a table, where an empty partition value is NULL. Keys are compared so.
fn without_empty_partitions(rows: RecordBatch, partitions: &[usize]) -> Result<RecordBatch> {
    let mut columns = rows.columns().to_vec();
    for place in partitions {
        if let Some(texts) = columns[*place].as_string_opt::<i32>() {
            columns[*place] = arrow::compute::nullif(texts, &BooleanArray::from_unary(texts, str::is_empty))?;
        }
    }
    alluvium_core::rows::batch(rows.schema_ref(), columns, rows.num_rows())
}
