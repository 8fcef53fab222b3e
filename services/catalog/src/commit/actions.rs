//! What a change puts in the Delta log and in the table's checkpoint.

use alluvium_api::{Error, Result};
use alluvium_lake::checkpoint::{BatchRecord, Checkpoint};
use alluvium_lake::{Action, Change, CommitInfo, DataFile, Protocol, Shape, Snapshot, Txn};
use serde_json::json;

use super::Author;
use super::verdict::{CHANGE_ID, Head};

const VECTORS: &str = "delta.enableDeletionVectors";

/// `start` is the head's checkpoint, or the one that a RESTORE goes back to. Gives the change's rows their ordinals.
pub(super) fn next_checkpoint(
    table: &str,
    head: &Head,
    start: &Checkpoint,
    change: &mut Change,
    author: &Author,
) -> Result<Checkpoint> {
    let next_ordinal = change.place_rows(head.checkpoint.next_ordinal);
    let mut next = Checkpoint { next_ordinal, staged: change.quarantine.take(), batch: None, ..start.clone() };
    next.state = change.state.take().unwrap_or(next.state);
    match author {
        Author::Rebuild(built) => return Ok(Checkpoint { staged: None, ..Checkpoint::clone(built) }),
        Author::Statement if next.is_view && change.changes_rows() && change.rewind.is_none() => {
            let error = Error::invalid(format!("`{table}` is a materialized view, so its rows cannot be changed"));
            return Err(error.with_help("change the tables that it reads"));
        }
        Author::Statement | Author::Upkeep => {}
        Author::Flow { pipeline, is_view, batch, .. } => {
            head.checkpoint.check_owner(table, pipeline)?;
            if next.owner.is_none()
                && head.snapshot.as_ref().is_some_and(|snapshot| snapshot.file_count() > 0)
                && *is_view
            {
                let error =
                    Error::failed(format!("there is already a table `{table}`, whose rows the view would replace"));
                return Err(error.with_help("give the view another name, or drop the table"));
            }
            (next.owner, next.is_view) = (Some((*pipeline).to_owned()), *is_view);
            if let Some((flow, state)) = change.flow.take() {
                let batch = BatchRecord { id: change.id, number: state.batches, ..BatchRecord::clone(batch) };
                next.batch = (!batch.report.strategy.is_empty()).then_some(batch);
                next.flows.insert(flow, state);
            }
        }
    }
    Ok(next)
}

pub(super) fn of(head: Option<&Snapshot>, change: Change, txn: Txn, author: &Author) -> Result<Vec<Action>> {
    let now = alluvium_lake::now_millis();
    let mut actions = vec![Action { commit_info: Some(info(&change, author, now)), ..Action::default() }];
    let current = head.map(|head| &head.shape.metadata);
    let mut metadata =
        change.metadata.or_else(|| current.cloned()).ok_or_else(|| Error::invalid("a new table needs a schema"))?;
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
    actions.extend(changed.map(|shape| Action { meta_data: Some(shape.metadata), ..Action::default() }));
    actions.push(Action { txn: Some(txn), ..Action::default() });

    for (files, data_change) in [(change.removed, true), (change.compacted, false)] {
        actions.extend(
            files.into_iter().map(|file| Action { remove: Some(removal(file, data_change, now)), ..Action::default() }),
        );
    }
    for (files, data_change) in [(change.kept, true), (change.added, true), (change.compacted_into, false)] {
        actions.extend(
            files.into_iter().map(|file| Action { add: Some(DataFile { data_change, ..file }), ..Action::default() }),
        );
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
        ("operationParameters", json!({})),
        ("operationMetrics", metrics),
        ("engineInfo", json!(concat!("Alluvium/", env!("CARGO_PKG_VERSION")))),
        (CHANGE_ID, json!(change.id.to_string())),
    ];
    if let Author::Flow { pipeline, batch, pins, .. } = author {
        fields.push((
            "alluviumFlow",
            json!({"pipeline": pipeline, "flow": batch.flow, "updateId": batch.update_id, "inputs": pins}),
        ));
    }
    CommitInfo(fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}
