//! `system.tables`: each table's size, growth and freshness, from its log alone.

use alluvium_core::{Result, world};
use alluvium_delta::{DataFile, Effect, Snapshot, Table};
use alluvium_flow::{Checkpoints, Lake};
use serde_json::{Value, json};

pub(crate) const COLUMNS: &str = "name STRING, version BIGINT, rows BIGINT, bytes BIGINT, files BIGINT, last_change TIMESTAMP, \
    freshness_seconds BIGINT, bytes_per_day BIGINT, rows_per_day BIGINT, avg_row_bytes DOUBLE, rows_per_file DOUBLE, \
    status STRING, pipeline STRING, comment STRING";

const DAY: i64 = 86_400_000;
/// Growth is taken over the last week, or over this many commits if that is less.
const WEEK: i64 = 7 * DAY;
const MOST_COMMITS: usize = 2000;

pub(crate) async fn tables(lake: &Lake) -> Result<Vec<Value>> {
    let mut lines = Vec::new();
    for name in lake.names().await?.into_iter().filter(|name| !name.is_hidden()) {
        let table = lake.table(&name)?;
        lines.push(match table.latest().await {
            Ok(Some(snapshot)) => line(&table, &snapshot, world::now_millis()).await?,
            Err(error) if !error.is_passing() => {
                json!({"name": name, "status": "unreadable", "comment": error.message})
            }
            other => other.map(|_| json!({"name": name, "status": "empty"}))?,
        });
    }
    Ok(lines)
}

async fn line(table: &Table, snapshot: &Snapshot, now: i64) -> Result<Value> {
    let (mut last_change, mut grown, mut span) = (None, (0, 0), DAY);
    for (count, version) in table.listing().await?.commits.into_keys().rev().enumerate() {
        let commit = table.read_commit(version).await?;
        let time = table.commit_time(&commit).await?;
        if commit.effect() != Effect::Nothing || version == 0 {
            last_change = last_change.or(Some(time));
        }
        if count == MOST_COMMITS {
            span = (now - time).clamp(1, WEEK);
            break;
        }
        // A table younger than a day has grown by no more in a day than it has in all.
        span = (now - time).clamp(DAY, WEEK);
        if now - time <= WEEK {
            let size = |files: &[std::sync::Arc<DataFile>]| {
                files
                    .iter()
                    .fold((0, 0), |sum, file| (sum.0 + file.size as i64, sum.1 + file.live_rows().unwrap_or(0) as i64))
            };
            let (added, removed) = (size(&commit.added), size(&commit.removed));
            grown = (grown.0 + added.0 - removed.0, grown.1 + added.1 - removed.1);
        } else if last_change.is_some() {
            break;
        }
    }
    let (rows, bytes, files) = (snapshot.rows(), snapshot.bytes(), snapshot.file_count() as u64);
    let age = last_change.map(|time| (now - time).max(0));
    let per_day = |amount: i64| (amount as f64 * DAY as f64 / span as f64).round() as i64;
    let ratio = |a: Option<u64>, b: Option<u64>| {
        a.zip(b).filter(|(_, b)| *b > 0).map(|(a, b)| (a as f64 / b as f64 * 10.0).round() / 10.0)
    };
    Ok(json!({
        "name": table.name, "version": snapshot.version, "rows": rows, "bytes": bytes, "files": files,
        "last_change": last_change.map(|millis| millis * 1000), "freshness_seconds": age.map(|millis| millis / 1000),
        "bytes_per_day": per_day(grown.0), "rows_per_day": per_day(grown.1),
        "avg_row_bytes": ratio(Some(bytes), rows), "rows_per_file": ratio(rows, Some(files)),
        "status": status(snapshot, age), "comment": snapshot.shape.metadata.description,
        "pipeline": table.checkpoint(Some(snapshot)).await.ok().and_then(|checkpoint| checkpoint.owner.clone()),
    }))
}

fn status(snapshot: &Snapshot, age_millis: Option<i64>) -> Option<&'static str> {
    if snapshot.shape.properties().flag("alluvium.complete") == Some(true) {
        return Some("complete");
    }
    let allowed = snapshot.allowed_age()?.as_millis() as i64;
    Some(if age_millis.is_some_and(|age| age <= allowed) { "fresh" } else { "stale" })
}
