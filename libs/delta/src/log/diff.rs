//! What a commit did to a table's rows: the difference between the files and vectors that it removed and added.

use std::collections::HashMap;
use std::sync::Arc;

use alluvium_core::{CheckpointId, Error, Result};
use alluvium_store::Meter;
use futures::{StreamExt, TryStreamExt};
use roaring::RoaringTreemap;

use crate::{CommitInfo, DataFile, Metadata, Part, Table, Txn, Version};

/// The column of a change feed that says what happened to the row.
pub const CHANGE_TYPE: &str = "_change_type";

#[derive(Debug, Default)]
pub struct Commit {
    pub version: Version,
    pub info: CommitInfo,
    pub metadata: Option<Metadata>,
    /// The checkpoint that it names, if it is ours.
    pub checkpoint: Option<CheckpointId>,
    pub added: Vec<Arc<DataFile>>,
    pub removed: Vec<Arc<DataFile>>,
    pub feed: Vec<Arc<DataFile>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Nothing,
    Appends,
    Deletes,
    /// It deletes rows and adds others.
    Updates,
}

#[derive(Debug, Default)]
pub struct Diff {
    pub inserted: Vec<Part>,
    pub deleted: Vec<Part>,
}

impl Table {
    pub async fn read_commit(&self, version: Version) -> Result<Commit> {
        let mut commit = Commit { version, ..Commit::default() };
        let actions = match self.known().commit(version) {
            Some(actions) => actions.to_vec(),
            None => self.log.read_commit(version).await?.ok_or_else(|| self.log.missing(version))?.actions,
        };
        for action in actions {
            commit.info = action.commit_info.unwrap_or(commit.info);
            commit.metadata = action.meta_data.or(commit.metadata);
            commit.checkpoint = action
                .txn
                .filter(|txn| txn.app_id == Txn::CHECKPOINT)
                .map(|txn| CheckpointId(txn.version))
                .or(commit.checkpoint);
            commit.added.extend(action.add.map(Arc::new));
            commit.removed.extend(action.remove.map(Arc::new));
            commit.feed.extend(action.cdc.map(Arc::new));
        }
        Ok(commit)
    }

    /// The commits of these versions, in order.
    pub async fn read_commits(&self, versions: std::ops::RangeInclusive<Version>) -> Result<Vec<Commit>> {
        futures::stream::iter(versions)
            .map(|version| self.read_commit(version))
            .buffered(self.root.at_once())
            .try_collect()
            .await
    }

    /// When a commit was made, in milliseconds.
    pub async fn commit_time(&self, commit: &Commit) -> Result<i64> {
        if let Some(stated) =
            ["inCommitTimestamp", "timestamp"].iter().find_map(|field| commit.info.0.get(*field)?.as_i64())
        {
            return Ok(stated);
        }
        let file = self.log.commit_file(commit.version)?.head().await?;
        Ok(file.ok_or_else(|| self.log.missing(commit.version))?.last_modified.timestamp_millis())
    }

    /// The first version that the log still has, and the first that was committed at or after `millis`.
    /// The second is one past the latest if there is none.
    pub async fn first_version_since(&self, millis: i64) -> Result<(Version, Version)> {
        let commits = self.listing().await?.commits;
        let (earliest, latest) = commits.keys().next().zip(commits.keys().next_back()).ok_or_else(|| self.absent())?;
        let (mut low, mut high) = (*earliest, latest + 1);
        while low < high {
            // Most tables are younger than the time that is asked for.
            let middle = if low == *earliest { low } else { low.midpoint(high) };
            if self.commit_time(&self.read_commit(middle).await?).await? < millis {
                low = middle + 1
            } else {
                high = middle
            }
        }
        Ok((*earliest, low))
    }

    /// The last version that was committed at or before `millis`.
    pub async fn version_at(&self, millis: i64) -> Result<Version> {
        let (earliest, after) = self.first_version_since(millis + 1).await?;
        if after == earliest {
            return Err(Error::failed(format!(
                "`{}` has no version as old as that; its earliest is version {earliest}",
                self.name
            )));
        }
        Ok(after - 1)
    }
}

impl Commit {
    /// The operation's name in the commits that a retention rule makes.
    pub const RETENTION: &str = "RETENTION";
    /// The same for `REORG .. APPLY (PURGE)`.
    pub const PURGE: &str = super::known::PURGE;

    /// The files are rewritten with wider types.
    pub const CHANGE_COLUMN: &str = "CHANGE COLUMN";
    pub const RESTORE: &str = "RESTORE";
    pub const FULL_REFRESH: &str = "FULL REFRESH";
    /// A table that holds a dataset's input loses the rows behind those that were deleted from the dataset.
    pub const FOLLOW_DELETE: &str = "FOLLOW DELETE";
    /// A delete that streams pass over.
    pub const ERASE: &str = "ERASE";
    pub const RENAME: &str = "RENAME";
    /// A statement has set a flow back or forward.
    pub const MOVE_CHECKPOINT: &str = "MOVE CHECKPOINT";

    /// Fields of `commitInfo`: the id of the change in all our commits, and the flow in those of a flow.
    pub const CHANGE_ID: &str = "alluviumChange";
    pub const FLOW: &str = "alluviumFlow";

    pub fn operation(&self) -> &str {
        self.info.text("operation")
    }

    /// For a RESTORE that says which version it went back to.
    pub fn restored_version(&self) -> Option<Version> {
        let version = self.info.0.get("operationParameters")?.get("version")?;
        version.as_i64().or_else(|| version.as_str()?.parse().ok())
    }

    pub fn is_blind_append(&self) -> bool {
        self.info.0.get("isBlindAppend").and_then(serde_json::Value::as_bool) == Some(true)
    }

    /// The rows that the table gained, or with a minus lost, if the log says.
    pub fn growth(&self) -> Option<i64> {
        let rows = |files| Self::changed(files).map(|file| file.live_rows()).sum::<Option<u64>>();
        Some(rows(&self.added)? as i64 - rows(&self.removed)? as i64)
    }

    fn changed(files: &[Arc<DataFile>]) -> impl Iterator<Item = &Arc<DataFile>> {
        files.iter().filter(|file| file.data_change)
    }

    /// The files that hold rows which the table did not have, as far as the log can tell, in order of arrival.
    pub fn new_files(&self) -> Vec<Arc<DataFile>> {
        let before: HashMap<_, _> = Self::changed(&self.removed).map(|file| (file.key(), file)).collect();
        let is_new = |file: &&Arc<DataFile>| !before.contains_key(&file.key()) && !file.has(DataFile::SURVIVORS);
        let mut files: Vec<_> = Self::changed(&self.added).filter(is_new).cloned().collect();
        files.sort_by_key(|file| file.ordinals().map(|ordinals| ordinals.first));
        files
    }

    pub fn effect(&self) -> Effect {
        match (Self::changed(&self.removed).next().is_some(), !self.new_files().is_empty()) {
            (false, false) => Effect::Nothing,
            (false, true) => Effect::Appends,
            _ if self.operation() == Self::RESTORE => Effect::Updates,
            // Another writer's DELETE may copy the rows that stay into new files.
            (true, true) if self.operation() != "DELETE" => Effect::Updates,
            (true, _) => Effect::Deletes,
        }
    }

    /// Whether [`Self::diff`] may hold rows on both sides that were only copied.
    pub fn copies_rows(&self) -> bool {
        let is_copy = |file: &Arc<DataFile>| {
            !file.is_ours() || (file.has(DataFile::SURVIVORS) && self.original_of(file).is_none())
        };
        let (before, after): (Vec<_>, Vec<_>) =
            (Self::changed(&self.removed).map(|file| file.key()).collect(), Self::changed(&self.added).collect());
        before.iter().any(|path| after.iter().all(|file| file.key() != *path))
            && after.iter().any(|file| is_copy(file) && !before.contains(&file.key()))
    }

    /// For a copy of some rows of a file that this commit removes: that file, and the positions that the copy lacks.
    fn original_of(&self, copy: &DataFile) -> Option<(&Arc<DataFile>, RoaringTreemap)> {
        let (path, gone) = copy.survivors_of()?;
        Some((Self::changed(&self.removed).find(|file| file.path == path)?, gone))
    }

    /// The table after the commit is the table before it, less `deleted`, plus `inserted`.
    pub async fn diff(&self, table: &Table, meter: &Meter) -> Result<Diff> {
        let mut before: HashMap<_, _> = Self::changed(&self.removed).map(|file| (file.key(), file)).collect();
        let (mut diff, mut marked) = (Diff::default(), Vec::new());
        for file in Self::changed(&self.added) {
            marked.push(
                match self.original_of(file).filter(|(original, _)| before.remove(&original.key()).is_some()) {
                    Some((original, gone)) => with_vectors(original, Some(original), Some(gone), table, meter),
                    None => with_vectors(file, before.remove(&file.key()), None, table, meter),
                },
            );
        }
        let mut marked = futures::stream::iter(marked).buffered(table.root.at_once());
        while let Some((file, vectors)) = marked.try_next().await? {
            let Some((old, new)) = vectors else {
                diff.inserted.push(Part::live(file.clone()));
                continue;
            };
            for (side, positions) in [(&mut diff.deleted, &new - &old), (&mut diff.inserted, &old - &new)] {
                side.extend((!positions.is_empty()).then(|| Part::only(file.clone(), positions)));
            }
        }
        diff.deleted.extend(
            Self::changed(&self.removed).filter(|file| before.contains_key(&file.key())).cloned().map(Part::live),
        );
        // A `remove` need not repeat its file's partition values.
        let is_bare =
            |part: &Part| part.file.partition_values.is_empty() && part.file.extended_file_metadata != Some(true);
        if diff.deleted.iter().any(is_bare) && !table.at(self.version).await?.shape.partition_columns.is_empty() {
            let files = table.at(self.version - 1).await?.files();
            for part in &mut diff.deleted {
                part.file = files.iter().find(|file| file.key() == part.file.key()).unwrap_or(&part.file).clone();
            }
        }
        Ok(diff)
    }
}

/// The file, and if it was in the table before, its deleted rows as they were and as they are.
/// The second are `gone` if the others have moved to a copy.
async fn with_vectors<'a>(
    file: &'a Arc<DataFile>,
    old: Option<&Arc<DataFile>>,
    gone: Option<RoaringTreemap>,
    table: &Table,
    meter: &Meter,
) -> Result<(&'a Arc<DataFile>, Option<(RoaringTreemap, RoaringTreemap)>)> {
    let Some(old) = old else { return Ok((file, None)) };
    if let Some(gone) = gone {
        return Ok((file, Some((old.deleted(&table.root, meter).await?, gone))));
    }
    Ok((file, Some(tokio::try_join!(old.deleted(&table.root, meter), file.deleted(&table.root, meter))?)))
}
