//! Running a deployed pipeline's Python, for the catalog.

use alluvium_api::v1;
use alluvium_core::{Batches, Result};
use alluvium_interpreter::bridge::{self, Tables};
use alluvium_worker::Worker;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;

use crate::context::Statement;
use crate::{describe, plan};

struct Own<'a>(&'a Worker);

#[async_trait]
impl Tables for Own<'_> {
    async fn describe(&self, request: v1::DescribeDatasetRequest) -> Result<v1::DescribeDatasetResponse> {
        describe::dataset(self.0, request).await
    }

    async fn run(&self, statement: v1::RunStatement) -> Result<(SchemaRef, Batches)> {
        Statement::parse(self.0, statement)?.run().await.map(|answer| (answer.schema, answer.rows))
    }
}

pub(crate) async fn run(worker: &Worker, request: &v1::RunProgram) -> Result<v1::RunProgramResult> {
    let result = bridge::run(request, Some(&Own(worker))).await?;
    if let Some(definition) = result.definition.as_ref().filter(|new| Some(*new) != request.definition.as_ref()) {
        plan::check(worker, definition, false).await?;
    }
    Ok(result)
}
