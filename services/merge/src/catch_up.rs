//! Bringing a compaction up to date with the batches that were committed while it ran.
//!
//! A copy of a row keeps its ordinal. So the rows that the old files have lost since are found in the new ones by that one
//! column, and are marked there.

use std::collections::HashMap;
use std::sync::Arc;

use alluvium_api::v1;
use alluvium_core::{Result, rows};
use alluvium_delta::{Commit, Editor, ORDINAL, Part, Snapshot};
use alluvium_flow::Change;
use alluvium_worker::Job;
use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::{DataType, Int64Type};
use futures::TryStreamExt;
use roaring::RoaringTreemap;

/// `None` if more has happened than that rows came and went. The compaction is then done again.
pub(crate) async fn catch_up(job: &Job, snapshot: &Snapshot, earlier: &v1::Proposal) -> Result<Option<Change>> {
    let mut change = Change::from_message(earlier.change.clone().unwrap_or_default())?;
    let Some(base) = earlier.base_version.filter(|_| earlier.table_id == snapshot.id()) else { return Ok(None) };
    let is_in_the_way = |commit: &Commit| {
        commit.metadata.is_some()
            || [Commit::PURGE, Commit::RESTORE, Commit::FULL_REFRESH].contains(&commit.operation())
    };
    if job.table.read_commits(base + 1..=snapshot.version).await?.iter().any(is_in_the_way) {
        return Ok(None);
    }
    let (reader, mut lost) = (job.reader(&snapshot.shape), Vec::new());
    let live: HashMap<_, _> = snapshot.files().into_iter().map(|file| (file.path.clone(), file)).collect();
    for old in std::mem::take(&mut change.compacted).into_iter().map(Arc::new) {
        let Some(now) = live.get(&old.path) else {
            lost.push(Part::live(old));
            continue;
        };
        change.compacted.push((**now).clone());
        if !now.is_same(&old) {
            let (before, after) =
                tokio::try_join!(old.deleted(&reader.root, &reader.meter), now.deleted(&reader.root, &reader.meter))?;
            if !before.is_subset(&after) {
                return Ok(None);
            }
            lost.push(Part::only(old, after - before));
        }
    }

    let (wanted, count) =
        (rows::schema([rows::field(ORDINAL, DataType::Int64)]), lost.iter().map(Part::row_count).sum::<u64>());
    let (mut batches, mut ordinals) = (reader.read(lost, wanted.clone(), Vec::new()), RoaringTreemap::new());
    while let Some(batch) = batches.try_next().await? {
        ordinals.extend(batch.column(0).as_primitive::<Int64Type>().iter().flatten().map(|ordinal| ordinal as u64));
    }
    let is_lost = |batch: &RecordBatch| {
        Ok(BooleanArray::from_unary(batch.column(0).as_primitive::<Int64Type>(), |ordinal| {
            ordinals.contains(ordinal as u64)
        }))
    };
    let copies = change.compacted_into.iter().filter(|_| count > 0).cloned().map(Arc::new).map(Part::live).collect();
    let found = reader.select(copies, &wanted, is_lost).await?;
    if change.compacted.is_empty() || [ordinals.len(), found.iter().map(Part::row_count).sum()] != [count; 2] {
        return Ok(None);
    }
    let mut editor = Editor::new(reader, job.layout(&snapshot.shape, &job.checkpoint.state)?);
    found.iter().for_each(|part| editor.delete(&part.file, part.positions()));
    let edited = editor.finish().await?;
    change.compacted_into.retain(|copy| edited.removed.iter().all(|marked| marked.path != copy.path));
    change.compacted_into.extend(edited.kept);
    Ok(Some(change))
}
