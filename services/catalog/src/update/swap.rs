//! The end of a full refresh: the table and its quarantine table take the rows that were built for them.
//!
//! These are two commits, and the table's is the one that ends the refresh. If the process dies between them, the refresh goes
//! on and may quarantine more rows, so the first commit must be safe to make again.

use std::sync::Arc;

use alluvium_api::v1;
use alluvium_core::{ProgressId, Result};
use alluvium_delta::{Commit, DataFile, Metadata, Snapshot};
use alluvium_flow::checkpoint::Checkpoint;
use alluvium_flow::{Change, Checkpoints, Isolation, RebuildMarker as Marker};
use alluvium_pipeline::TableName;

use super::Run;
use crate::commit::Author;

pub(super) async fn all(run: &Run, index: usize, marker: &Marker) -> Result<()> {
    // Rows that the old table still has staged must not reach the new quarantine table.
    for rebuild in [None, Some(marker.generation)] {
        let standing = run.standing(index, rebuild).await?;
        run.catalog.committer.publish(&standing.target, &standing.checkpoint).await?;
    }
    let table = run.table(index);
    if let Some(quarantine) = table.quarantine() {
        one(run, &quarantine, marker, true).await?;
    }
    one(run, &table.name, marker, false).await
}

/// Whether the quarantine table has been swapped already.
pub(super) async fn has_begun(run: &Run, index: usize, marker: &Marker) -> Result<bool> {
    let Some(quarantine) = run.table(index).quarantine() else { return Ok(false) };
    Ok(run.catalog.lake.checkpoint_of(&quarantine).await?.generation == marker.generation)
}

/// Gives the table the rows, columns and checkpoint that were built, unless it has them.
async fn one(run: &Run, name: &TableName, marker: &Marker, is_quarantine: bool) -> Result<()> {
    let generation = marker.generation;
    let (table, shadow) = (run.catalog.lake.table(name)?, run.catalog.lake.rebuild(name, generation)?);
    let (old, new) = (table.latest().await?, shadow.latest().await?);
    let before = table.checkpoint(old.as_deref()).await?;
    let (removed, mut kept) = (only_in(&old, &new), only_in(&new, &old));
    let is_done = before.generation == generation && (!is_quarantine || (removed.is_empty() && kept.is_empty()));
    if is_done || (old.is_none() && new.is_none()) {
        return Ok(());
    }
    let version = old.as_ref().map_or(0, |old| old.version + 1);
    kept.iter_mut().filter(|_| marker.keeps_pace).for_each(|file| file.tag_version(DataFile::REPLAY, version));
    let built = shadow.checkpoint(new.as_deref()).await?;
    let checkpoint =
        Checkpoint { generation, owner: before.owner.clone().or(built.owner.clone()), ..Checkpoint::clone(&built) };
    let metadata = new.as_ref().map(|new| {
        let identity = &old.as_ref().unwrap_or(new).shape.metadata;
        Metadata { id: identity.id.clone(), created_time: identity.created_time, ..new.shape.metadata.clone() }
    });
    let change = Change { metadata, removed, kept, ..Change::new(Commit::FULL_REFRESH, Isolation::Table) };
    let (target, author) = (
        v1::Target { table: name.to_string(), ..Default::default() },
        Author::Rebuild { built: &checkpoint, is_quarantine },
    );
    run.catalog.committer.commit(&target, &change.propose(old.as_deref(), ProgressId::NONE)?, author).await.map(drop)
}

fn only_in(these: &Option<Arc<Snapshot>>, those: &Option<Arc<Snapshot>>) -> Vec<DataFile> {
    let files = these.iter().flat_map(|snapshot| snapshot.files());
    files
        .filter(|file| !those.as_ref().is_some_and(|those| those.is_live(file)))
        .map(|file| DataFile::clone(&file))
        .collect()
}

/// Removes the marker and the logs. Data files that no commit names are left to vacuum.
pub(super) async fn clear(run: &Run, index: usize) -> Result<()> {
    let table = run.table(index);
    run.catalog.lake.rebuild_marker_file(&table.name)?.delete().await?;
    for name in table.quarantine().iter().chain([&table.name]) {
        let logs = run.catalog.lake.folder(name)?.child("_alluvium/rebuild")?;
        logs.delete_all(&logs.list().await?).await?;
    }
    Ok(())
}
