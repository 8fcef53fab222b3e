//! DESCRIBE and SHOW, with Databricks' column names.

use alluvium_core::{Error, Result, rows};
use alluvium_delta::{Snapshot, schema};
use alluvium_syntax::{Name, Verb};
use alluvium_worker::Job;
use serde_json::{Value, json};

use crate::answer::Answer;
use crate::context::Statement;

impl Statement {
    pub(super) async fn show_tables(&self, schema: Option<&Name>, pattern: Option<&str>) -> Result<Answer> {
        let wanted = schema.map(|schema| format!(".{schema}").to_lowercase());
        let names = self.worker.lake.names().await?;
        let parts = names
            .iter()
            .filter(|name| !name.is_hidden())
            .map(|name| name.as_str().rsplit_once('.').unwrap_or(("", name.as_str())));
        let is_shown = |(own, table): &(&str, &str)| {
            let is_like =
                |pattern: &str| pattern.to_lowercase().split('|').any(|option| matches_stars(option.trim(), table));
            wanted.as_ref().is_none_or(|wanted| format!(".{own}").ends_with(wanted)) && pattern.is_none_or(is_like)
        };
        let row = |(schema, table)| json!({"database": schema, "tableName": table, "isTemporary": false});
        Answer::of("database STRING, tableName STRING, isTemporary BOOLEAN", parts.filter(is_shown).map(row))
    }
}

/// `*` stands for any text.
fn matches_stars(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    middle.split('*').try_fold(inner, |inner, part| Some(Some(inner?.split_once(part)?.1))).is_some()
}

pub(super) async fn table(job: &Job, snapshot: &Snapshot, verb: &Verb) -> Result<Answer> {
    let shape = &snapshot.shape;
    match verb {
        Verb::Describe => {
            let row = |(column, field): (&schema::Column, &arrow::datatypes::FieldRef)| json!({"col_name": column.name, "data_type": rows::type_name(field.data_type()), "comment": column.text(schema::COMMENT)});
            Answer::of(
                "col_name STRING, data_type STRING, comment STRING",
                shape.columns.iter().zip(shape.schema.fields()).map(row),
            )
        }
        Verb::ShowProperties(key) => {
            let shown = shape
                .properties()
                .0
                .iter()
                .filter(|(name, _)| key.as_ref().is_none_or(|key| name.eq_ignore_ascii_case(&key.to_string())));
            Answer::of("key STRING, value STRING", shown.map(|(key, value)| json!({"key": key, "value": value})))
        }
        Verb::DescribeDetail => detail(job, snapshot).await,
        Verb::DescribeHistory { limit } => history(job, limit.map_or(usize::MAX, |limit| limit.max(0) as usize)).await,
        _ => Err(Error::internal("the statement describes nothing")),
    }
}

async fn detail(job: &Job, snapshot: &Snapshot) -> Result<Answer> {
    let (metadata, protocol) = (&snapshot.shape.metadata, &snapshot.protocol);
    let modified = job.table.commit_time(&job.table.read_commit(snapshot.version).await?).await?;
    let row = json!({
        "format": "delta", "id": metadata.id, "name": job.table.name, "description": metadata.description, "location": job.table.root.to_string(),
        "createdAt": metadata.created_time.map(|millis| millis * 1000), "lastModified": modified * 1000,
        "partitionColumns": metadata.partition_columns, "clusteringColumns": snapshot.shape.clustering(),
        "numFiles": snapshot.file_count(), "sizeInBytes": snapshot.bytes(), "properties": metadata.configuration,
        "minReaderVersion": protocol.min_reader_version, "minWriterVersion": protocol.min_writer_version,
        "tableFeatures": protocol.writer_features.clone().unwrap_or_default(), "pipeline": job.checkpoint.owner,
    });
    let columns = "format STRING, id STRING, name STRING, description STRING, location STRING, createdAt TIMESTAMP, lastModified TIMESTAMP, \
        partitionColumns ARRAY<STRING>, clusteringColumns ARRAY<STRING>, numFiles BIGINT, sizeInBytes BIGINT, properties MAP<STRING, STRING>, \
        minReaderVersion INT, minWriterVersion INT, tableFeatures ARRAY<STRING>, pipeline STRING";
    Answer::of(columns, [row])
}

async fn history(job: &Job, limit: usize) -> Result<Answer> {
    let mut lines = Vec::new();
    for version in job.table.listing().await?.commits.into_keys().rev().take(limit) {
        let commit = job.table.read_commit(version).await?;
        let field = |name: &str| commit.info.0.get(name).cloned().unwrap_or_default();
        let texts = |name: &str| {
            let text = |(key, value): (&String, &Value)| {
                (key.clone(), value.as_str().map_or_else(|| value.to_string(), str::to_owned).into())
            };
            field(name).as_object().map(|entries| entries.iter().map(text).collect::<serde_json::Map<_, _>>())
        };
        let (flow, time) = (field("alluviumFlow"), job.table.commit_time(&commit).await? * 1000);
        lines.push(json!({
            "version": version, "timestamp": time, "operation": commit.operation(), "operationParameters": texts("operationParameters"),
            "operationMetrics": texts("operationMetrics"), "engineInfo": field("engineInfo").as_str(),
            "pipeline": flow["pipeline"], "flow": flow["flow"], "update_id": flow["updateId"],
        }));
    }
    let columns = "version BIGINT, timestamp TIMESTAMP, operation STRING, operationParameters MAP<STRING, STRING>, \
        operationMetrics MAP<STRING, STRING>, engineInfo STRING, pipeline STRING, flow STRING, update_id STRING";
    Answer::of(columns, lines)
}
