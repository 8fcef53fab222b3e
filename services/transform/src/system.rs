//! The system tables. History comes from the catalog, and everything else from the lake.

use std::collections::BTreeMap;
use std::sync::Arc;

use alluvium_core::{Error, Result, did_you_mean};
use alluvium_flow::position::Position;
use alluvium_flow::{Checkpoints, Lake};
use alluvium_worker::Worker;
use datafusion::catalog::TableProvider;
use datafusion::datasource::MemTable;
use futures::TryStreamExt;
use serde_json::{Value, json};

use crate::answer::Answer;
use crate::event_log::history;
use crate::health;

const TABLES: &[(&str, &str)] = &[
    (
        "batches",
        "update_id STRING, dataset STRING, flow STRING, batch BIGINT, strategy STRING, reason STRING, input_rows BIGINT, \
         output_rows BIGINT, bytes_read BIGINT, bytes_written BIGINT, duration_ms BIGINT, deleted_rows BIGINT, \
         dropped_rows BIGINT, backlog BIGINT, timestamp TIMESTAMP, pipeline STRING",
    ),
    (
        "events",
        "timestamp TIMESTAMP, level STRING, update_id STRING, dataset STRING, event_type STRING, message STRING, details STRING, \
         pipeline STRING",
    ),
    (
        "expectations",
        "update_id STRING, dataset STRING, name STRING, passed_records BIGINT, failed_records BIGINT, flow STRING, \
         batch BIGINT, timestamp TIMESTAMP, pipeline STRING",
    ),
    ("files", "dataset STRING, path STRING, size BIGINT, modified TIMESTAMP, state STRING, batch BIGINT, flow STRING"),
    ("tables", health::COLUMNS),
];

pub(crate) async fn table(worker: &Worker, name: &str) -> Result<Arc<dyn TableProvider>> {
    if let Some(of) = name.strip_prefix("event_log").filter(|of| of.is_empty() || of.starts_with(' ')) {
        return in_memory(crate::event_log::of(worker, of.trim_start()).await?).await;
    }
    let Some((_, columns)) = TABLES.iter().find(|(known, _)| *known == name) else {
        let names: Vec<_> = TABLES.iter().map(|(known, _)| *known).collect();
        let help = did_you_mean(name, &names).unwrap_or_else(|| format!("the system tables are {}", names.join(", ")));
        return Err(Error::invalid(format!("there is no table `system.{name}`")).with_help(help));
    };
    let lines = match name {
        "files" => files(&worker.lake).await?,
        "tables" => health::tables(&worker.lake).await?,
        _ => history(worker, name).await?,
    };
    in_memory(Answer::of(columns, lines)?).await
}

pub(crate) async fn in_memory(Answer { schema, rows }: Answer) -> Result<Arc<dyn TableProvider>> {
    Ok(Arc::new(MemTable::try_new(schema, vec![rows.try_collect().await?])?))
}

async fn files(lake: &Lake) -> Result<Vec<Value>> {
    let mut lines = Vec::new();
    for name in lake.names().await? {
        let table = lake.table(&name)?;
        let checkpoint = table.checkpoint(table.latest().await?.as_deref()).await?;
        for (flow, state) in &checkpoint.flows {
            for (key, position) in &state.sources {
                let Position::Files(ledger) = position else { continue };
                let mut entries = Vec::new();
                for (segment, _) in &ledger.segments {
                    entries.extend(table.read_ledger_segment(segment).await?);
                }
                let newest: BTreeMap<_, _> =
                    entries.iter().chain(&ledger.recent).map(|entry| (&entry.path, entry)).collect();
                lines.extend(newest.into_values().map(|entry| {
                    let (path, size, modified) = (full_path(key, &entry.path), entry.size, entry.modified);
                    json!({"dataset": name, "path": path, "size": size, "modified": modified, "state": entry.state, "batch": entry.batch, "flow": state.name_or(flow)})
                }));
            }
        }
    }
    Ok(lines)
}

/// A ledger's paths start at the last folder of the source's path that has no wildcard.
pub(crate) fn full_path(source_key: &str, relative: &str) -> String {
    let written = source_key.strip_prefix("files ").unwrap_or(source_key);
    let folders: Vec<_> = written.split('/').take_while(|part| !part.contains(['*', '?', '[', '{'])).collect();
    match folders.last() {
        Some(last) if *last == relative || relative.is_empty() => written.to_owned(),
        _ => folders.into_iter().chain([relative]).collect::<Vec<_>>().join("/"),
    }
}
