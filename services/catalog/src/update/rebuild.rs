//! Full refresh. Batches go to a log of their own, and one commit then swaps the table's rows for theirs.
//!
//! A marker in the table's folder names that log, so a refresh that was cut short goes on in the next update.

use std::collections::{BTreeMap, BTreeSet};

use alluvium_api::v1::{self, Role, TaskKind};
use alluvium_api::{Error, Result};
use alluvium_lake::checkpoint::PUSH_FLOW;
use alluvium_lake::checkpoint::{Checkpoint, Position, TablePosition};
use alluvium_lake::{Change, Commit, DataFile, Effect, Isolation, Metadata, RebuildMarker as Marker, Snapshot};
use alluvium_pipeline::{Origin, Source, TableName, TableRef};
use futures::future::join_all;
use parking_lot::Mutex;

use super::Run;
use crate::commit::Author;
use crate::history::Level;

#[derive(Default)]
pub(super) struct Rebuilds {
    generations: BTreeMap<usize, i64>,
    /// Those that an earlier update began.
    resumed: BTreeSet<usize>,
    finished: Mutex<BTreeSet<usize>>,
}

impl Rebuilds {
    /// Begins the refreshes that were asked for and finds those under way. `None` if one is refused: then none begins.
    pub async fn prepare(run: &Run) -> Option<Self> {
        let tables: Vec<_> = run.update.selection.tables.iter().copied().collect();
        let decisions = join_all(tables.iter().map(|index| run.retrying(*index, || decide(run, *index)))).await;
        let (mut rebuilds, mut markers, mut is_refused) = (Self::default(), Vec::new(), false);
        for (index, decision) in tables.into_iter().zip(decisions) {
            match decision {
                Ok(None) => {}
                Ok(Some((marker, is_resumed))) => {
                    markers.push((index, marker));
                    rebuilds.resumed.extend(is_resumed.then_some(index));
                }
                Err(error) => {
                    is_refused |= run.update.selection.rebuilt.contains(&index);
                    run.fail(index, error);
                }
            }
        }
        // Dependants first: after a crash, no table is rebuilt without those that read it.
        for (index, marker) in markers.into_iter().rev().filter(|_| !is_refused) {
            let write = || async {
                run.catalog.lake.rebuild_marker_file(&run.table(index).name)?.write(serde_json::to_vec(&marker)?).await
            };
            run.retrying(index, write).await.map_err(|error| run.fail(index, error)).ok()?;
            rebuilds.generations.insert(index, marker.generation);
            let verb = if rebuilds.resumed.contains(&index) { "goes on" } else { "has begun" };
            run.event(
                Level::Info,
                "full_refresh",
                Some(index),
                format!("the full refresh {verb}"),
                serde_json::Value::Null,
            );
        }
        (!is_refused).then_some(rebuilds)
    }

    pub fn generation(&self, index: usize) -> Option<i64> {
        self.generations.get(&index).copied()
    }

    pub async fn finish(&self, run: &Run, index: usize) -> Result<()> {
        let (table, generation) = (run.table(index), self.generations[&index]);
        let built = run.standing(index, Some(generation)).await?;
        run.catalog.committer.publish(&built.target, &built.checkpoint).await?;
        // The table goes last, since its commit is what ends the refresh.
        for name in table.quarantine().iter().chain([&table.name]) {
            swap(run, name, generation).await?;
        }
        self.finished.lock().insert(index);
        clear(run, index).await
    }

    /// A refresh that the user's error stopped is given up, unless a table that it reads has already been replaced.
    pub async fn abandon_failed(&self, run: &Run) {
        let mut binding = self.finished.lock().clone();
        for index in self.generations.keys().filter(|_| !run.update.stopping.is_cancelled()) {
            let follows = !run.table(*index).upstream.is_disjoint(&binding);
            if binding.contains(index)
                || follows
                || self.resumed.contains(index)
                || run.update.progress.has_passing_failure(*index)
            {
                binding.insert(*index);
            } else if let Err(error) = clear(run, *index).await {
                run.warn(
                    Some(*index),
                    &format!("the full refresh could not be called off, and will go on in the next run: {error}"),
                );
            }
        }
    }
}

/// The marker that the table should have, and whether an earlier update began the refresh.
async fn decide(run: &Run, index: usize) -> Result<Option<(Marker, bool)>> {
    let (table, standing) = (run.table(index), run.standing(index, None).await?);
    let stored = run.catalog.lake.rebuild_marker(&table.name).await?;
    let pending = stored.filter(|marker| marker.generation != standing.checkpoint.generation);
    if stored.is_some() && (pending.is_none() || standing.snapshot.is_none()) {
        clear(run, index).await?;
    }
    if standing.snapshot.is_none() || (pending.is_none() && !run.update.selection.rebuilt.contains(&index)) {
        return Ok(None);
    }
    if pending.is_none() && !run.update.request.allow_data_loss {
        audit(run, index, &standing.target, &standing.checkpoint).await?;
    }
    let fingerprint = table.flows.iter().fold(0_u64, |all, flow| all.rotate_left(1) ^ flow.fingerprint);
    let fresh = Marker { generation: alluvium_lake::unique_id(), fingerprint };
    Ok(Some((pending.filter(|marker| marker.fingerprint == fingerprint).unwrap_or(fresh), pending.is_some())))
}

/// Fails if a source no longer holds what the table's flows have read from it.
async fn audit(run: &Run, index: usize, target: &v1::Target, checkpoint: &Checkpoint) -> Result<()> {
    if checkpoint.flows.contains_key(PUSH_FLOW) {
        let error =
            Error::failed(format!("a full refresh of `{}` would lose the rows that were pushed to it", target.table));
        return Err(error.with_help("pass --allow-data-loss to go ahead, or set pipelines.reset.allowed = false"));
    }
    let pipeline = &run.update.deployed.pipeline;
    let is_rebuilt = |name: &TableRef| {
        run.update.selection.rebuilt.iter().any(|other| *name == TableRef::Named(pipeline.tables[*other].name.clone()))
    };
    for flow in &run.table(index).flows {
        let Some(state) = checkpoint.flows.get(&flow.name) else { continue };
        if flow.ingests() {
            run.hand_out(Role::Ingest, run.task(TaskKind::Audit, &flow.name, target.clone())).await?;
        }
        for source in flow.input.sources.iter().filter(|source| source.table().is_some_and(|name| !is_rebuilt(name))) {
            if let Some(Position::Stream(position)) = state.sources.get(&source.key()) {
                audit_table(run, source, position).await?;
            }
        }
    }
    Ok(())
}

async fn audit_table(run: &Run, source: &Source, position: &TablePosition) -> Result<()> {
    let Origin::Table { table: name, options, .. } = &source.origin else { return Ok(()) };
    let table = run.catalog.lake.resolve(name)?;
    let refuse = |what: &str| {
        let error = Error::failed(format!("a full refresh would lose rows: `{name}` {what}"));
        Err(source.span.blame(error.with_help("pass --allow-data-loss to go ahead")))
    };
    let snapshot = table.existing().await?;
    if snapshot.id() != position.id {
        return refuse("was dropped and made again");
    }
    let passes_deletes = ["ignoreDeletes", "ignoreChanges", "skipChangeCommits"]
        .iter()
        .any(|option| options.is_on(option).unwrap_or(false));
    if !passes_deletes && snapshot.shape.properties().get("alluvium.retention.period").is_none() {
        return Ok(());
    }
    for version in table.listing().await?.commits.into_keys().rev() {
        let commit = table.read_commit(version).await?;
        if commit.effect() == Effect::Deletes && (passes_deletes || commit.operation() == Commit::RETENTION) {
            return refuse(&format!("had rows deleted in version {version}, which the stream has kept"));
        }
    }
    Ok(())
}

/// Gives the table the rows, columns and checkpoint that were built under `generation`, unless it has them.
async fn swap(run: &Run, name: &TableName, generation: i64) -> Result<()> {
    let (table, shadow) = (run.catalog.lake.table(name)?, run.catalog.lake.rebuild(name, generation)?);
    let (old, new) = (table.latest().await?, shadow.latest().await?);
    let before = table.checkpoint(old.as_deref()).await?;
    if before.generation == generation || (old.is_none() && new.is_none()) {
        return Ok(());
    }
    let built = shadow.checkpoint(new.as_deref()).await?;
    let checkpoint =
        Checkpoint { generation, owner: before.owner.clone().or(built.owner.clone()), ..Checkpoint::clone(&built) };
    let files = |snapshot: &Option<std::sync::Arc<Snapshot>>| {
        snapshot.iter().flat_map(|snapshot| snapshot.files()).map(|file| DataFile::clone(&file)).collect()
    };
    let metadata = new.as_ref().map(|new| {
        let identity = &old.as_ref().unwrap_or(new).shape.metadata;
        Metadata { id: identity.id.clone(), created_time: identity.created_time, ..new.shape.metadata.clone() }
    });
    let change =
        Change { metadata, removed: files(&old), kept: files(&new), ..Change::new("FULL REFRESH", Isolation::Table) };
    let target = v1::Target { table: name.to_string(), ..Default::default() };
    run.catalog
        .committer
        .commit(&target, &change.propose(old.as_deref(), 0)?, Author::Rebuild(&checkpoint))
        .await
        .map(drop)
}

/// Removes the marker and the logs. Data files that no commit names are left to vacuum.
async fn clear(run: &Run, index: usize) -> Result<()> {
    let table = run.table(index);
    run.catalog.lake.rebuild_marker_file(&table.name)?.delete().await?;
    for name in table.quarantine().iter().chain([&table.name]) {
        let logs = run.catalog.lake.folder(name)?.child("_alluvium/rebuild")?;
        logs.delete_all(logs.list().await?).await?;
    }
    Ok(())
}
