//! What a change puts in the Delta log.

use alluvium_core::{Error, Result, world};
use alluvium_delta::{Action, Commit, CommitInfo, DataFile, Protocol, Shape, Snapshot, Txn};
use alluvium_flow::Change;
use alluvium_flow::checkpoint::STAGED;
use serde_json::json;

use super::Author;

const VECTORS: &str = "delta.enableDeletionVectors";

pub(super) fn of(head: Option<&Snapshot>, change: Change, txn: Txn, author: &Author) -> Result<Vec<Action>> {
    let now = world::now_millis();
    let mut actions = vec![Action { commit_info: Some(info(&change, author, now)), ..Action::default() }];
    let current = head.map(|head| &head.shape.metadata);
    let mut metadata =
        change.metadata.or_else(|| current.cloned()).ok_or_else(|| Error::invalid("a new table needs a schema"))?;
    current.inspect(|current| metadata.keep_column_ids_of(current));
    let only_appends = current.is_some_and(|current| current.configuration.flag("delta.appendOnly") == Some(true));
    if only_appends && !change.removed.is_empty() && !matches!(author, Author::Flow { .. } | Author::Rebuild { .. }) {
        return Err(Error::failed("rows cannot be changed or deleted, because the table has delta.appendOnly set"));
    }
    // Only a table whose rows change asks its readers to understand deletion vectors.
    let files = change.added.iter().chain(&change.kept).chain(&change.compacted_into);
    if files.clone().any(|file| file.deletion_vector.is_some()) {
        metadata.configuration.0.insert(VECTORS.to_owned(), "true".to_owned());
    }
    let changed = (current != Some(&metadata)).then(|| Shape::new(metadata)).transpose()?;
    let shape =
        changed.as_ref().or(head.map(|head| &*head.shape)).ok_or_else(|| Error::internal("a table has no shape"))?;
    let protocol = Protocol::covering(head.map(|head| &head.protocol), shape)?;
    if head.is_none_or(|head| head.protocol != protocol) {
        actions.push(Action { protocol: Some(protocol), ..Action::default() });
    }
    actions
        .extend(changed.as_ref().map(|shape| Action { meta_data: Some(shape.metadata.clone()), ..Action::default() }));
    actions.push(Action { txn: Some(txn), ..Action::default() });
    if let Author::Statement(Some(once)) = author {
        actions.push(Action { txn: Some(once.clone()), ..Action::default() });
    }
    // It is what marks a quarantine table.
    if matches!(author, Author::Rebuild { is_quarantine: true, .. })
        && head.and_then(|head| head.transaction(STAGED)).is_none()
    {
        actions.push(Action { txn: Some(Txn { app_id: STAGED.to_owned(), version: 0 }), ..Action::default() });
    }

    for (files, data_change) in [(change.removed, true), (change.compacted, false)] {
        actions.extend(files.into_iter().map(|file| Action {
            remove: Some(removal(head.map_or(shape, |head| &head.shape).with_all_partitions(file), data_change, now)),
            ..Action::default()
        }));
    }
    for (files, data_change) in [(change.kept, true), (change.added, true), (change.compacted_into, false)] {
        actions.extend(files.into_iter().map(|file| Action {
            add: Some(DataFile { data_change, ..shape.with_all_partitions(file) }),
            ..Action::default()
        }));
    }
    let feed = |file: DataFile| DataFile {
        path: file.path,
        partition_values: file.partition_values,
        size: file.size,
        ..DataFile::default()
    };
    actions.extend(change.feed.into_iter().map(|file| Action { cdc: Some(feed(file)), ..Action::default() }));
    Ok(actions)
}

fn removal(file: DataFile, data_change: bool, now: i64) -> DataFile {
    let stats = file.physical_rows().map(|rows| json!({"numRecords": rows}).to_string());
    DataFile {
        data_change,
        stats,
        deletion_timestamp: Some(now),
        extended_file_metadata: Some(true),
        modification_time: None,
        ..file
    }
}

fn info(change: &Change, author: &Author, now: i64) -> CommitInfo {
    let bytes: u64 = change.added.iter().map(|file| file.size).sum();
    let rows = |files: &[DataFile]| files.iter().filter_map(DataFile::live_rows).sum::<u64>();
    // A RESTORE or a full refresh brings back files that are not new.
    let brought_back = rows(&change.kept).saturating_sub(rows(&change.removed));
    let metrics = json!({ "numOutputRows": (change.rows_added() + brought_back).to_string(),
        "numDeletedRows": change.rows_removed().to_string(),
        "numOutputBytes": bytes.to_string(),
        "numAddedFiles": (change.added.len() + change.compacted_into.len()).to_string(),
    });
    let mut fields = vec![
        ("timestamp", json!(now)),
        ("operation", json!(change.operation)),
        ("operationParameters", change.restores.map_or(json!({}), |version| json!({"version": version.to_string()}))),
        ("isBlindAppend", json!(change.is_blind_append())),
        ("operationMetrics", metrics),
        ("engineInfo", json!(concat!("Alluvium/", env!("CARGO_PKG_VERSION")))),
        (Commit::CHANGE_ID, json!(change.id.to_string())),
    ];
    if let Author::Flow { pipeline, batch, pins, .. } = author {
        fields.push((
            Commit::FLOW,
            json!({"pipeline": pipeline, "flow": batch.flow, "updateId": batch.update_id, "inputs": pins}),
        ));
    }
    CommitInfo(fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}
