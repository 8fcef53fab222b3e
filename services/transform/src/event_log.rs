//! `event_log()`: the events, batches and expectations, with the columns and the event types that Databricks gives them.

use alluvium_core::{Error, Result};
use alluvium_pipeline::{TableName, TableRef};
use alluvium_worker::Worker;
use futures::TryStreamExt;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::answer::Answer;

const COLUMNS: &str = "id STRING, sequence STRUCT<control_plane_seq_no: BIGINT>, \
    origin STRUCT<pipeline_id: STRING, pipeline_name: STRING, update_id: STRING, table_name: STRING, dataset_name: STRING, \
    flow_id: STRING, flow_name: STRING, batch_id: BIGINT>, timestamp TIMESTAMP, message STRING, level STRING, maturity_level STRING, \
    error STRUCT<fatal: BOOLEAN, exceptions: ARRAY<STRUCT<class_name: STRING, message: STRING>>>, details STRING, event_type STRING";

/// The rows of one of the catalog's tables.
pub(crate) async fn history(worker: &Worker, name: &str) -> Result<Vec<Value>> {
    let request = alluvium_api::v1::ReadHistoryRequest { table: name.to_owned() };
    let pages = worker.network.catalog(&worker.catalog)?.read_history(request).await?;
    let lines = pages.into_inner().map_ok(|page| page.rows).try_concat().await?;
    Ok(lines.iter().map(|line| serde_json::from_str(line)).collect::<Result<_, _>>()?)
}

/// `subject` is empty, `pipeline NAME` or `table NAME`.
pub(crate) async fn of(worker: &Worker, subject: &str) -> Result<Answer> {
    let pipeline = match subject.split_once(' ') {
        Some(("table", name)) => Some(owner(worker, TableName::parse(name)?).await?),
        other => other.map(|(_, name)| name.to_owned()),
    };
    let (events, batches, rules) =
        tokio::try_join!(history(worker, "events"), history(worker, "batches"), history(worker, "expectations"))?;
    let batch_of = |row: &Value| ["pipeline", "update_id", "flow", "batch"].map(|name| row[name].to_string());
    let rules = rules.iter().into_group_map_by(|rule| batch_of(rule));
    let is_wanted = |row: &&Value| pipeline.as_ref().is_none_or(|name| row["pipeline"] == **name);
    let progress = batches
        .iter()
        .filter(is_wanted)
        .map(|batch| of_batch(batch, rules.get(&batch_of(batch)).map_or(&[], Vec::as_slice)));
    let all = events
        .iter()
        .filter(is_wanted)
        .map(of_event)
        .chain(progress)
        .sorted_by_cached_key(|row| row["timestamp"].to_string());
    Answer::of(COLUMNS, all)
}

async fn owner(worker: &Worker, table: TableName) -> Result<String> {
    match worker.lake.checkpoint_of(&table).await?.owner.clone() {
        Some(pipeline) => Ok(pipeline),
        None if worker.lake.has_table(&table).await? => {
            Err(Error::invalid(format!("no pipeline writes `{table}`, so it has no event log")))
        }
        None => Err(worker.lake.no_such_table(&TableRef::Named(table), []).await),
    }
}

/// `row` is one of a history table's.
fn line(row: &Value, level: &Value, message: Value, kind: &str, details: Value) -> Value {
    let flow = if row["flow"].is_null() { &row["dataset"] } else { &row["flow"] };
    let time = row["timestamp"]
        .as_str()
        .and_then(|time| arrow::compute::kernels::cast_utils::string_to_timestamp_nanos(time).ok());
    json!({
        "id": format!("{:032x}", twox_hash::XxHash3_128::oneshot(row.to_string().as_bytes())),
        "sequence": {"control_plane_seq_no": time},
        "origin": {
            "pipeline_id": row["pipeline"], "pipeline_name": row["pipeline"], "update_id": row["update_id"], "table_name": row["dataset"],
            "dataset_name": row["dataset"], "flow_id": flow, "flow_name": flow, "batch_id": row["batch"],
        },
        "timestamp": row["timestamp"], "message": message, "level": level, "maturity_level": "STABLE",
        "details": json!({kind: details}).to_string(), "event_type": kind,
    })
}

fn of_event(event: &Value) -> Value {
    let own: Value = event["details"].as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let (kind, details) = match (event["event_type"].as_str().unwrap_or_default(), own.as_str().unwrap_or_default()) {
        ("deployed", _) => ("user_action", json!({"action": "EDIT"})),
        ("update_started", _) => ("create_update", json!({"cause": "API_CALL"})),
        ("update_ended", "STATE_DONE") => ("update_progress", json!({"state": "COMPLETED"})),
        ("update_ended", "STATE_FAILED") => ("update_progress", json!({"state": "FAILED"})),
        ("update_ended", _) => ("update_progress", json!({"state": "CANCELED"})),
        ("flow_failed", _) => ("flow_progress", json!({"status": "FAILED"})),
        ("flow_recovered", _) => ("flow_progress", json!({"status": "RUNNING"})),
        (other, _) => (other, json!({})),
    };
    let mut line = line(event, &event["level"], event["message"].clone(), kind, details);
    if event["level"] == "ERROR" {
        line["error"] = json!({"fatal": kind == "update_progress", "exceptions": [{"class_name": own, "message": event["message"]}]});
    }
    line
}

fn of_batch(batch: &Value, rules: &[&Value]) -> Value {
    let rule = |rule: &&Value| json!({"name": rule["name"], "dataset": rule["dataset"], "passed_records": rule["passed_records"], "failed_records": rule["failed_records"]});
    let mut details = json!({
        "status": "COMPLETED",
        "metrics": {"num_output_rows": batch["output_rows"], "num_deleted_rows": batch["deleted_rows"], "num_output_bytes": batch["bytes_written"], "backlog_files": batch["backlog"]},
    });
    if batch["strategy"] == "merge" {
        details["metrics"]["num_upserted_rows"] = batch["output_rows"].clone();
    }
    if !rules.is_empty() {
        details["data_quality"] =
            json!({"dropped_records": batch["dropped_rows"], "expectations": rules.iter().map(rule).collect_vec()});
    }
    let message = format!("Flow '{}' has COMPLETED a batch.", batch["flow"].as_str().unwrap_or_default());
    line(batch, &json!("INFO"), message.into(), "flow_progress", details)
}
