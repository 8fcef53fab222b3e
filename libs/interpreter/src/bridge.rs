//! Running the program of a pipeline, to turn it into SQL or to call it back.
//!
//! It holds no token. Whatever it needs to know it asks, in lines of JSON over its standard input and output.

use std::process::Stdio;

use alluvium_api::v1;
use alluvium_core::{Batches, Error, Kind, Result};
use arrow::datatypes::SchemaRef;
use arrow::ipc::writer::StreamWriter;
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::TryStreamExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::policy::{command, unusable};

const MAX_RESULT_BYTES: usize = 256 << 20;

#[async_trait]
pub trait Tables: Sync {
    async fn describe(&self, request: v1::DescribeDatasetRequest) -> Result<v1::DescribeDatasetResponse>;
    async fn run(&self, statement: v1::RunStatement) -> Result<(SchemaRef, Batches)>;
}

/// A question, or the end.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    Describe(v1::DescribeDatasetRequest),
    Statement(v1::RunStatement),
    Problem(v1::Problem),
    Done(v1::RunProgramResult),
}

/// Without `tables`, only the syntax is looked at.
pub async fn run(request: &v1::RunProgram, tables: Option<&dyn Tables>) -> Result<v1::RunProgramResult> {
    let mut command = tokio::process::Command::from(command("bridge")?);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().map_err(|error| unusable(format!("cannot be started: {error}")))?;
    let (mut input, output) =
        child.stdin.take().zip(child.stdout.take()).ok_or_else(|| Error::internal("a pipe is missing"))?;
    let (mut lines, mut reply) = (BufReader::new(output).lines(), json!(request));
    reply["syntax_only"] = json!(tables.is_none());
    loop {
        // If it has gone, that shows in its output.
        let _ = input.write_all(format!("{reply}\n").as_bytes()).await;
        let Some(line) = lines.next_line().await? else {
            return Err(unusable(format!("ended with {}", child.wait().await?)));
        };
        let answer = match (serde_json::from_str(&line).map_err(|_| unusable("has another release of it"))?, tables) {
            (Line::Done(result), _) => return Ok(result),
            (Line::Problem(problem), _) => return Err(problem.into_error().with_kind(Kind::Invalid)),
            (Line::Describe(request), Some(tables)) => tables.describe(request).await.map(|columns| json!(columns)),
            (Line::Statement(statement), Some(tables)) => rows(tables, statement).await,
            (_, None) => Err(Error::invalid("no data is read when only the syntax is checked")),
        };
        reply = match answer {
            // The program might catch these, and go on as if a table were not there.
            Err(error) if error.is_passing() || matches!(error.kind, Kind::Unauthenticated | Kind::Forbidden) => {
                return Err(error);
            }
            answer => answer.unwrap_or_else(|error| json!({"problem": alluvium_api::problem_json(error)})),
        };
    }
}

async fn rows(tables: &dyn Tables, statement: v1::RunStatement) -> Result<Value> {
    let (schema, mut rows) = tables.run(statement).await?;
    let mut writer = StreamWriter::try_new(Vec::new(), &schema)?;
    while let Some(batch) = rows.try_next().await? {
        writer.write(&batch)?;
        if writer.get_ref().len() > MAX_RESULT_BYTES {
            let error = Error::invalid(format!("a pipeline's Python may fetch up to {} MB", MAX_RESULT_BYTES >> 20));
            return Err(error.with_help("use a join, or a UDF"));
        }
    }
    Ok(json!({"arrow": BASE64_STANDARD.encode(writer.into_inner()?)}))
}
