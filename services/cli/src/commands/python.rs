//! Pipelines in Python. The `alluvium` package runs them on the user's side and turns them into SQL; no service sees Python.
//!
//! It needs to know tables' columns as it goes, so it asks for them, in lines of JSON over its standard input and output.

use std::process::Stdio;

use alluvium_api::v1;
use alluvium_core::{Error, Kind, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;

use super::connection::Connection;
use crate::display;
use crate::project::Sources;

/// A question, or the end.
#[derive(Deserialize)]
#[serde(untagged)]
enum Line {
    Describe { describe: Describe },
    Query { query: String },
    Failed { problem: v1::Problem },
    Done { files: Vec<v1::SourceFile>, warnings: Vec<String> },
}

#[derive(Deserialize)]
struct Describe {
    name: String,
    files: Vec<v1::SourceFile>,
}

/// Without a connection, only the syntax is looked at.
pub(super) async fn translate(
    Sources { mut definition, python }: Sources,
    connection: Option<&Connection>,
) -> Result<v1::Definition> {
    if python.is_empty() {
        return Ok(definition);
    }
    let program = std::env::var("ALLUVIUM_PYTHON").unwrap_or_else(|_| "python3".to_owned());
    let unusable = |why: String| {
        Error::invalid(format!("{} needs Python with the `alluvium` package, and `{program}` {why}", python[0]))
            .with_help(
                "install the package with pip from libs/python, or set ALLUVIUM_PYTHON to an interpreter that has it",
            )
    };
    let mut command = Command::new(&program);
    // A folder called `alluvium` where the command is run must not pass for the package.
    command.env("PYTHONSAFEPATH", "1").args(["-m", "alluvium.bridge"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child =
        command.kill_on_drop(true).spawn().map_err(|error| unusable(format!("cannot be started: {error}")))?;
    let (mut input, output) =
        child.stdin.take().zip(child.stdout.take()).ok_or_else(|| Error::internal("a pipe is missing"))?;
    let mut lines = BufReader::new(output).lines();
    let mut reply = json!({"definition": definition, "python": python, "syntax_only": connection.is_none()});
    loop {
        // If it has gone, that shows in its output.
        let _ = input.write_all(format!("{reply}\n").as_bytes()).await;
        let Some(line) = lines.next_line().await? else {
            return Err(unusable(format!("ended with {}", child.wait().await?)));
        };
        let line = serde_json::from_str(&line).map_err(|_| unusable("has another release of it".to_owned()))?;
        let answer = match (line, connection) {
            (Line::Done { files, warnings }, _) => {
                warnings.iter().for_each(|warning| display::warning(warning));
                definition.files.extend(files);
                return Ok(definition);
            }
            (Line::Failed { problem }, _) => return Err(problem.into_error().with_kind(Kind::Invalid)),
            (Line::Describe { describe }, Some(connection)) => columns(connection, &definition, describe).await,
            (Line::Query { query }, Some(connection)) => rows(connection, &definition, query).await,
            (_, None) => Err(Error::invalid("no data is read when only the syntax is checked")),
        };
        reply = match answer {
            Err(error) if matches!(error.kind, Kind::Unavailable | Kind::Unauthenticated | Kind::Forbidden) => {
                return Err(error);
            }
            answer => answer.unwrap_or_else(|error| json!({"problem": alluvium_api::problem_json(error)})),
        };
    }
}

async fn columns(
    connection: &Connection,
    definition: &v1::Definition,
    Describe { name, files }: Describe,
) -> Result<Value> {
    let definition = Some(v1::Definition { files: [definition.files.clone(), files].concat(), ..definition.clone() });
    Ok(json!(
        connection.catalog_once()?.describe_dataset(v1::DescribeDatasetRequest { definition, name }).await?.get_ref()
    ))
}

async fn rows(connection: &Connection, definition: &v1::Definition, sql: String) -> Result<Value> {
    let request = v1::QueryRequest {
        sql,
        max_rows: u32::MAX,
        context: Some(v1::Definition { files: Vec::new(), ..definition.clone() }),
    };
    let answer = connection.catalog_once()?.query(request).await?.into_inner();
    if answer.truncated {
        return Err(Error::invalid("a pipeline's Python may fetch up to 100,000 rows, or 4 MB, at a time"));
    }
    let rows: Vec<Vec<_>> =
        answer.rows.into_iter().map(|row| row.cells.into_iter().map(|cell| cell.text).collect()).collect();
    Ok(json!({"columns": answer.columns, "rows": rows}))
}
