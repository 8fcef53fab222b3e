//! Deleting the files and the log that no one needs any more.
//!
//! Kept are: every version within the retention period, every version that the slowest flow has yet to pass, a full
//! refresh under way, and any file that no commit names yet, since it may belong to a proposal that is still open. A purge
//! closes all proposals, so such a file goes if it is older than one.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use alluvium_core::{CheckpointId, Kind, Result};
use alluvium_delta::{Commit, DataFile, Effect, Snapshot, Table, Version};
use alluvium_pipeline::TableName;
use futures::{StreamExt, TryStreamExt};
use object_store::ObjectMeta;
use serde::{Deserialize, Serialize};

use crate::Lake;
use crate::checkpoint::Checkpoint;
use crate::checkpoint_files::Checkpoints;
use crate::readers::Reading;

const DAY: Duration = Duration::from_secs(86_400);
const DEFAULT_LOG_RETENTION: Duration = Duration::from_secs(30 * 86_400);
/// Holds the time of the last automatic vacuum.
const LAST_VACUUM: &str = "_alluvium/vacuumed";

/// Has a note for each shallow clone that may need files from here.
pub(crate) const CLONES: &str = "_alluvium/clones";

/// Holds how far the last vacuum came.
const PROGRESS: &str = "_alluvium/swept";

/// The files that only older versions name have been deleted.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Progress {
    table_id: String,
    version: Version,
    /// The last purge up to there.
    purged: Option<Version>,
}

/// What a vacuum would delete.
#[derive(Debug, Default)]
pub struct Sweep {
    pub files: Vec<ObjectMeta>,
    /// The flows for whose sake versions beyond the retention period are kept.
    pub held_by: Vec<Reading>,
    /// The shallow clones for whose sake files are kept.
    pub lent_to: Vec<TableName>,
    /// The log before this version goes.
    log_floor: Version,
    /// It finishes an erasure from a table whose paths hold values.
    clears_partitions: bool,
    /// Set if it comes further than the last one.
    progress: Option<Progress>,
}

fn before(now: i64, length: Duration) -> i64 {
    now.saturating_sub(length.as_millis().try_into().unwrap_or(i64::MAX))
}

impl Lake {
    /// `now` is in milliseconds.
    pub async fn plan_vacuum(&self, name: &TableName, retain: Duration, now: i64) -> Result<Sweep> {
        self.plan_vacuum_of(self.table(name)?, Some(name), retain, now).await
    }

    /// A table without a name lies outside the storage.
    pub async fn plan_vacuum_of(
        &self,
        table: Arc<Table>,
        name: Option<&TableName>,
        retain: Duration,
        now: i64,
    ) -> Result<Sweep> {
        // Listed first, so that a file which is committed meanwhile is either not seen or known to be live.
        let listed = table.root.list().await?;
        let mut needed = Names::new(&table);
        let rebuild = if let Some(name) = name { self.pending_rebuild(name).await? } else { None };
        if let Some(rebuild) = &rebuild
            && let Some(built) = rebuild.latest().await?
        {
            needed.snapshot(&built).await?;
        }
        if let Some(owner) = name.and_then(TableName::quarantine_of).map(|owner| self.table(&owner)).transpose()? {
            let checkpoint = owner.checkpoint(owner.latest().await?.as_deref()).await?;
            let files =
                checkpoint.staged.iter().flat_map(|staged| [&staged.added, &staged.kept, &staged.compacted_into]);
            let published = table.latest().await?.and_then(|snapshot| snapshot.transaction(crate::checkpoint::STAGED));
            let is_waiting = checkpoint.staged.as_ref().is_some_and(|staged| Some(staged.id.0) != published);
            files.flatten().filter(|_| is_waiting).try_for_each(|file| needed.file(file))?;
        }
        let (latest, log) = (table.existing().await?, table.listing().await?);
        // A feature that we do not know may keep files of its own in the folder, as UniForm does.
        alluvium_delta::Protocol::covering(Some(&latest.protocol), &latest.shape)?;
        let oldest = if log.commits.contains_key(&0) {
            0
        } else {
            log.checkpoints.keys().next().copied().unwrap_or(latest.version)
        };
        let as_of = async |age| {
            Ok::<_, alluvium_core::Error>(
                (table.first_version_since(before(now, age) + 1).await?.1 - 1).clamp(oldest, latest.version),
            )
        };
        let (horizon, mut sweep) = (as_of(retain).await?, Sweep::default());
        let (mut first, mut log_floor, mut up_to_date) = (horizon, latest.version, Vec::new());
        for reading in self.readers_of(name.map_or(&table.name, TableName::as_str), &latest).await? {
            let Some(position) = &reading.position else { continue };
            let needs = if position.files.is_some() {
                position.version - i64::from(!position.initial)
            } else {
                caught_up(&table, position.version, horizon).await?
            };
            (first, log_floor) =
                (first.min(needs.max(oldest)), log_floor.min(position.version + i64::from(position.files.is_none())));
            if needs < horizon { sweep.held_by.push(reading) } else { up_to_date.push((position.version + 1, reading)) }
        }

        let earlier = table.root.child(PROGRESS)?.read().await?.and_then(|text| serde_json::from_slice(&text).ok());
        let earlier =
            earlier.filter(|it: &Progress| it.table_id == latest.id() && (oldest..=first).contains(&it.version));
        let (start, mut dead) = (earlier.as_ref().map_or(oldest, |it| it.version), Names::new(&table));
        dead.snapshot(&*table.at(start).await?).await?;
        needed.snapshot(&*table.at(first).await?).await?;
        let swept = log.commits.keys().copied().filter(|version| (start..=first).contains(version));
        let purged = dead
            .commits(swept.collect())
            .await?
            .or(earlier.as_ref().and_then(|it| it.purged))
            .filter(|it| *it >= oldest);
        let progress = Progress { table_id: latest.id().to_owned(), version: first, purged };
        sweep.progress = Some(progress).filter(|progress| first > oldest && Some(progress) != earlier.as_ref());
        // A reader that has every row still needs the commits that follow its position.
        sweep
            .held_by
            .extend(up_to_date.into_iter().filter(|(next, _)| Some(*next) < purged).map(|(_, reading)| reading));
        // Statistics in the log can hold a deleted row's values, so the log before a purge goes with the files.
        let log_retention =
            latest.shape.properties().duration("delta.logRetentionDuration").unwrap_or(DEFAULT_LOG_RETENTION);
        let keeps_log = latest.shape.properties().flag("delta.enableExpiredLogCleanup") == Some(false);
        sweep.log_floor = if keeps_log { oldest } else { as_of(log_retention).await? }
            .max(purged.unwrap_or(oldest))
            .min(first)
            .min(log_floor)
            .max(oldest);
        sweep.clears_partitions = purged.is_some() && !latest.shape.partition_columns.is_empty();
        let mut fence = purged
            .and_then(|version| log.commits.get(&version))
            .map(|commit| commit.last_modified)
            .filter(|_| rebuild.is_none());
        // A quarantine table's files are proposed with those of the table that it belongs to.
        if let (Some(owner), Some(_), Some(_)) =
            (name.and_then(TableName::quarantine_of), latest.transaction(crate::checkpoint::STAGED), fence)
        {
            fence = fence.min(last_purge(&*self.table(&owner)?).await?);
        }
        let is_abandoned = |file: &ObjectMeta| {
            Some(file.last_modified) < fence || file.last_modified.timestamp_millis() < before(now, retain.max(DAY))
        };
        let is_garbage = |file: &ObjectMeta| {
            let path = table.root.relative(file);
            // A process that died at the end of a full refresh has left its log behind, and that has statistics.
            if path.starts_with("_alluvium/rebuild/") {
                return rebuild.is_none() && is_abandoned(file);
            }
            is_collected(path) && !needed.paths.contains(path) && (dead.paths.contains(path) || is_abandoned(file))
        };
        let has_clones = listed.iter().any(|file| table.root.relative(file).starts_with(CLONES));
        let lent = if let Some(name) = name.filter(|_| has_clones) { self.lent(name, true).await? } else { Vec::new() };
        // The log that named such a file may be gone, and it must still be told of.
        let is_only_lent =
            |path: &str| !needed.paths.contains(path) && lent.iter().any(|(_, paths)| paths.contains(path));
        sweep.files =
            listed.into_iter().filter(|file| is_garbage(file) || is_only_lent(table.root.relative(file))).collect();
        if !sweep.files.is_empty() {
            needed.commits((first + 1..=latest.version).collect()).await?;
            sweep.files.retain(|file| !needed.paths.contains(table.root.relative(file)));
            let Some(name) = name else { return Ok(sweep) };
            let kept = self.kept_for_undrop(name, Some(latest.id())).await?;
            sweep.files.retain(|file| !kept.contains(table.root.relative(file)));
            // A clone may have been made since the listing.
            for (clone, paths) in lent.into_iter().chain(self.lent(name, true).await?) {
                let spared = sweep.files.extract_if(.., |file| paths.contains(table.root.relative(file))).count();
                sweep.lent_to.extend((spared > 0).then_some(clone));
            }
        }
        Ok(sweep)
    }

    pub async fn vacuum(&self, name: &TableName, sweep: Sweep) -> Result<()> {
        Self::vacuum_table(self.table(name)?, sweep).await
    }

    pub async fn vacuum_table(table: Arc<Table>, mut sweep: Sweep) -> Result<()> {
        // Checkpoints go last: they are how a later vacuum would know the other files for dead.
        let checkpoints: Vec<_> =
            sweep.files.extract_if(.., |file| file.location.as_ref().contains("/_alluvium/checkpoints/")).collect();
        table.root.delete_all(&sweep.files).await?;
        table.root.delete_all(&checkpoints).await?;
        table.remove_empty_folders(sweep.files.iter().map(|file| table.root.relative(file)));
        Self::clean_log(&table, &sweep).await?;
        if let Some(progress) = &sweep.progress {
            table.root.child(PROGRESS)?.write(serde_json::to_vec(progress)?).await?;
        }
        if sweep.clears_partitions { table.forget_removed_files().await } else { Ok(()) }
    }

    async fn clean_log(table: &Table, sweep: &Sweep) -> Result<()> {
        let log = table.listing().await?;
        if log.commits.keys().next().is_none_or(|earliest| *earliest >= sweep.log_floor) {
            return Ok(());
        } else if !log.checkpoints.contains_key(&sweep.log_floor) {
            table.write_log_checkpoint(sweep.log_floor).await?;
        }
        let is_old = |file: &ObjectMeta| {
            file.location
                .filename()
                .and_then(|name| name.get(..20)?.parse::<Version>().ok())
                .is_some_and(|version| version < sweep.log_floor)
        };
        let mut old: Vec<_> = table.log.0.list().await?.into_iter().filter(is_old).collect();
        // Oldest first, so that a crash leaves no gap.
        old.sort_by(|a, b| a.location.cmp(&b.location));
        table.root.delete_in_order(&old).await
    }

    /// Vacuums a table at most once a day. One younger than its retention period costs nothing.
    pub async fn vacuum_if_due(&self, name: &TableName, snapshot: &Snapshot, now: i64) -> Result<Option<usize>> {
        let is_managed = snapshot.shape.properties().flag("pipelines.autoOptimize.managed") != Some(false);
        let retain = snapshot.retention().max(DAY);
        if !is_managed || snapshot.shape.metadata.created_time.is_some_and(|created| created > before(now, retain)) {
            return Ok(None);
        }
        let stamp = self.folder(name)?.child(LAST_VACUUM)?;
        let last = stamp.read().await?.and_then(|text| std::str::from_utf8(&text).ok()?.parse::<i64>().ok());
        if last.is_some_and(|last| (before(now, DAY)..=now).contains(&last)) {
            return Ok(None);
        }
        let sweep = self.plan_vacuum(name, retain, now).await?;
        let count = sweep.files.len();
        self.vacuum(name, sweep).await?;
        stamp.write(now.to_string()).await.map(|()| Some(count))
    }
}

/// The first version whose files no vacuum has deleted.
pub(crate) async fn oldest_kept(table: &Table, latest: &Snapshot) -> Result<Version> {
    let (log, swept) = (table.listing().await?, table.root.child(PROGRESS)?.read().await?);
    let swept =
        swept.and_then(|text| serde_json::from_slice::<Progress>(&text).ok()).filter(|it| it.table_id == latest.id());
    let oldest =
        if log.commits.contains_key(&0) { 0 } else { log.checkpoints.keys().next().copied().unwrap_or(latest.version) };
    Ok(swept.map_or(oldest, |swept| swept.version.clamp(oldest, latest.version)))
}

/// When the store took the last purge's commit.
async fn last_purge(table: &Table) -> Result<Option<chrono::DateTime<chrono::Utc>>> {
    for (version, file) in table.listing().await?.commits.into_iter().rev() {
        if table.read_commit(version).await?.operation() == Commit::PURGE {
            return Ok(Some(file.last_modified));
        }
    }
    Ok(None)
}

/// A reader needs nothing of a version that is followed only by commits which change no row.
async fn caught_up(table: &Table, mut version: Version, horizon: Version) -> Result<Version> {
    while version < horizon {
        match table.read_commit(version + 1).await {
            Ok(commit) if commit.effect() == Effect::Nothing && commit.metadata.is_none() => version += 1,
            Err(error) if error.kind != Kind::NotFound => return Err(error),
            _ => break,
        }
    }
    Ok(version)
}

/// Delta leaves other hidden files and folders alone, and so do we.
fn is_collected(path: &str) -> bool {
    let path = ["_change_data/", "_alluvium/"]
        .iter()
        .find_map(|folder| path.strip_prefix(folder).map(|rest| (*folder, rest)))
        .unwrap_or(("", path));
    let is_hidden = |part: &str| part.starts_with(['_', '.']) && !part.contains('=') && !part.ends_with(".tmp");
    match path {
        ("_alluvium/", rest) => {
            !rest.starts_with("rebuild")
                && !rest.starts_with("clones/")
                && !LAST_VACUUM.ends_with(rest)
                && !PROGRESS.ends_with(rest)
        }
        (_, rest) => !rest.split('/').any(is_hidden),
    }
}

/// Files of one table, by their path in its folder.
struct Names<'a> {
    table: &'a Table,
    paths: HashSet<String>,
}

impl<'a> Names<'a> {
    fn new(table: &'a Table) -> Self {
        Self { table, paths: HashSet::new() }
    }

    /// Returns whether it is new.
    fn add(&mut self, file: &alluvium_store::Location) -> bool {
        let below = file.path().as_ref().strip_prefix(self.table.root.path().as_ref()).unwrap_or_default();
        self.paths.insert(below.trim_start_matches('/').to_owned())
    }

    fn file(&mut self, file: &DataFile) -> Result<()> {
        for place in [Some(file.location(&self.table.root)?), file.vector_location(&self.table.root)?].iter().flatten()
        {
            self.add(place);
        }
        Ok(())
    }

    async fn snapshot(&mut self, snapshot: &Snapshot) -> Result<()> {
        snapshot.files().iter().try_for_each(|file| self.file(file))?;
        self.checkpoint(stored(self.table, snapshot.checkpoint_id()).await?)
    }

    /// Returns the last of them that is a purge.
    async fn commits(&mut self, versions: Vec<Version>) -> Result<Option<Version>> {
        let (table, mut purged) = (self.table, None);
        let read = move |version| async move {
            let commit = table.read_commit(version).await?;
            Ok::<_, alluvium_core::Error>((stored(table, commit.checkpoint).await?, commit))
        };
        let mut commits = futures::stream::iter(versions).map(read).buffered(table.root.at_once());
        while let Some((checkpoint, commit)) = commits.try_next().await? {
            commit.added.iter().chain(&commit.removed).chain(&commit.feed).try_for_each(|file| self.file(file))?;
            self.checkpoint(checkpoint)?;
            purged = (commit.operation() == Commit::PURGE).then_some(commit.version).or(purged);
        }
        Ok(purged)
    }

    fn checkpoint(&mut self, stored: Stored) -> Result<()> {
        let Some((id, checkpoint)) = stored else { return Ok(()) };
        self.add(&self.table.checkpoint_file(id)?);
        self.paths.extend(checkpoint.segments().map(str::to_owned));
        checkpoint.state.all_files().try_for_each(|file| self.file(file))
    }
}

/// A checkpoint with its id, unless there is none or an earlier vacuum has deleted it.
type Stored = Option<(CheckpointId, Arc<Checkpoint>)>;

async fn stored(table: &Table, id: Option<CheckpointId>) -> Result<Stored> {
    let Some(id) = id else { return Ok(None) };
    match table.read_checkpoint(id).await {
        Err(error) if error.kind == Kind::NotFound => Ok(None),
        found => found.map(|checkpoint| Some((id, checkpoint))),
    }
}
