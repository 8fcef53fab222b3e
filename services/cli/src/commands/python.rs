//! Python on the user's side: a pipeline is turned into SQL, and a job is run beside the services.

use std::process::Stdio;

use alluvium_api::{flight, v1};
use alluvium_core::{Batches, Result};
use alluvium_interpreter::bridge::{self, Tables};
use arrow::datatypes::SchemaRef;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tokio::io::AsyncWriteExt;

use super::connection::Connection;
use crate::project::Sources;
use crate::{Exit, display};

/// The status with which a script says that it declares datasets, and so is no job.
const IS_A_PIPELINE: i32 = 75;

#[tonic::async_trait]
impl Tables for Connection {
    async fn describe(&self, request: v1::DescribeDatasetRequest) -> Result<v1::DescribeDatasetResponse> {
        Ok(self.catalog_once()?.describe_dataset(request).await?.into_inner())
    }

    async fn run(&self, statement: v1::RunStatement) -> Result<(SchemaRef, Batches)> {
        self.rows(flight::ticket(&statement)).await
    }
}

fn with_program(Sources { definition, python, .. }: &Sources) -> v1::Definition {
    let program =
        v1::PythonProgram { entries: python.clone(), sql_files: definition.files.len() as u32, ..Default::default() };
    v1::Definition { program: Some(program), ..definition.clone() }
}

/// Without a connection, only the syntax is looked at.
pub(super) async fn translate(sources: Sources, connection: Option<&Connection>) -> Result<v1::Definition> {
    if sources.python.is_empty() {
        return Ok(sources.definition);
    }
    let mut request = v1::RunProgram { definition: Some(with_program(&sources)), ..Default::default() };
    if let Some(connection) = connection {
        request.deployed = connection.deployed(&sources.definition.name).await?.unwrap_or_default().files;
    }
    let result = bridge::run(&request, connection.map(|connection| connection as _)).await?;
    result.warnings.iter().for_each(|warning| display::warning(warning));
    Ok(result.definition.unwrap_or_default())
}

/// `None` if the script turns out to be a pipeline. The job reaches the services as any client does.
pub(super) async fn run_job(
    sources: &Sources,
    arguments: &[String],
    connection: &mut Connection,
) -> Result<Option<Exit>> {
    let page = connection.page().await?;
    let request = json!({"definition": with_program(sources), "client": connection.for_a_client(&page), "page": page, "arguments": arguments});
    let mut command = tokio::process::Command::from(alluvium_interpreter::command("jobs")?);
    let child = command.stdin(Stdio::piped()).kill_on_drop(true).spawn();
    let mut child = child.map_err(|error| alluvium_interpreter::unusable(format!("cannot be started: {error}")))?;
    if let Some(mut input) = child.stdin.take() {
        // If it has gone, that shows in its status.
        let _ = input.write_all(request.to_string().as_bytes()).await;
    }
    let status = tokio::select! {
        status = child.wait() => status?,
        () = super::interruption()? => {
            // It stops its queries, for which it needs the services.
            let _ = child.id().and_then(|id| Pid::from_raw(id as i32)).map(|id| kill_process(id, Signal::TERM));
            tokio::select! {
                status = child.wait() => status?,
                () = super::interruption()? => return Ok(Some(Exit::Failed)),
            }
        }
    };
    Ok(match status.code() {
        Some(IS_A_PIPELINE) => None,
        Some(0) => Some(Exit::Done),
        _ => Some(Exit::Failed),
    })
}
