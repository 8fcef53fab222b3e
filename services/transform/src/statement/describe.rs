//! DESCRIBE and SHOW, with Databricks' column names.

use alluvium_core::{Error, Result, rows};
use alluvium_delta::{Snapshot, schema};
use alluvium_syntax::Verb;
use alluvium_worker::Job;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::answer::Answer;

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
        Verb::ShowColumns => {
            Answer::of("col_name STRING", shape.columns.iter().map(|column| json!({"col_name": column.name})))
        }
        Verb::ShowCreate => Answer::of("createtab_stmt STRING", [json!({"createtab_stmt": creation(job, snapshot)})]),
        Verb::DescribeDetail => detail(job, snapshot).await,
        Verb::DescribeHistory { limit } => history(job, limit.map_or(usize::MAX, |limit| limit.max(0) as usize)).await,
        _ => Err(Error::internal("the statement describes nothing")),
    }
}

/// A statement that makes an empty table like this one.
fn creation(job: &Job, snapshot: &Snapshot) -> String {
    use super::{literal, quoted};
    let (shape, properties) = (&snapshot.shape, snapshot.shape.properties());
    let column = |(column, field): (&schema::Column, &arrow::datatypes::FieldRef)| {
        let identity =
            column.text(schema::IDENTITY).and_then(|text| serde_json::from_str::<alluvium_syntax::Identity>(text).ok());
        let clauses = [
            (!column.nullable).then(|| " NOT NULL".to_owned()),
            column.text(schema::DEFAULT).map(|value| format!(" DEFAULT {value}")),
            column.text(schema::GENERATED).map(|value| format!(" GENERATED ALWAYS AS ({value})")),
            identity.map(|it| {
                format!(
                    " GENERATED {} AS IDENTITY (START WITH {} INCREMENT BY {})",
                    if it.always { "ALWAYS" } else { "BY DEFAULT" },
                    it.start,
                    it.step
                )
            }),
            column.text(schema::COMMENT).map(|text| format!(" COMMENT {}", literal(text))),
        ];
        let data_type =
            column.text(rows::SIZED).map_or_else(|| super::type_in_sql(field.data_type()), str::to_uppercase);
        format!("{} {data_type}{}", quoted(&column.name), clauses.into_iter().flatten().join(""))
    };
    let checks = properties.0.iter().filter_map(|(key, text)| {
        Some(format!("CONSTRAINT {} CHECK ({text})", quoted(key.strip_prefix("delta.constraints.")?)))
    });
    let keys =
        properties.get("alluvium.keys").and_then(|text| alluvium_syntax::Key::all_in(text).ok()).unwrap_or_default();
    let list = |names: &[String]| names.iter().map(|name| quoted(name)).join(", ");
    let key = |key: &alluvium_syntax::Key| {
        let name = key.name.iter().map(|name| format!("CONSTRAINT {} ", quoted(name))).join("");
        let Some((table, columns)) = &key.references else {
            return format!("{name}PRIMARY KEY ({})", list(&key.columns));
        };
        let columns = if columns.is_empty() { String::new() } else { format!(" ({})", list(columns)) };
        format!(
            "{name}FOREIGN KEY ({}) REFERENCES {}{columns}",
            list(&key.columns),
            super::quoted_table(&table.to_string())
        )
    };
    let lines = shape
        .columns
        .iter()
        .zip(shape.schema.fields())
        .map(column)
        .chain(checks)
        .chain(keys.iter().map(key))
        .join(",\n  ");
    let is_shown = |key: &str| {
        !key.starts_with("delta.constraints.")
            && !["alluvium.keys", schema::CLUSTER_BY, "delta.columnMapping.maxColumnId"].contains(&key)
    };
    let shown = properties
        .0
        .iter()
        .filter(|(key, _)| is_shown(key))
        .map(|(key, value)| format!("{} = {}", literal(key), literal(value)))
        .join(", ");
    let lists = [
        ("PARTITIONED BY", list(&shape.metadata.partition_columns)),
        ("CLUSTER BY", list(&shape.clustering())),
        ("TBLPROPERTIES", shown),
    ];
    let clauses = lists
        .iter()
        .filter(|(_, items)| !items.is_empty())
        .map(|(words, items)| format!("\n{words} ({items})"))
        .join("");
    let comment = shape.metadata.description.iter().map(|text| format!("\nCOMMENT {}", literal(text))).join("");
    let name = job.name().map_or_else(|| job.table.name.clone(), |name| super::quoted_table(name.as_str()));
    format!("CREATE TABLE {name} (\n  {lines})\nUSING delta{comment}{clauses}")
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
