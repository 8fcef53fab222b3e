//! Full refresh. Batches go to a log of their own, and one commit then [swaps](super::swap) the table's rows for theirs.
//!
//! A marker in the table's folder names that log, so a refresh that was cut short goes on in the next update.

use std::collections::{BTreeMap, BTreeSet};

use alluvium_api::v1::{self, Role, TaskKind};
use alluvium_core::{Kind, Result};
use alluvium_flow::RebuildMarker as Marker;
use futures::future::join_all;
use parking_lot::Mutex;

use super::flows::Standing;
use super::{Run, swap};
use crate::history::Level;

#[derive(Default)]
pub(super) struct Rebuilds {
    markers: BTreeMap<usize, Marker>,
    /// Those that an earlier update began.
    resumed: BTreeSet<usize>,
    finished: Mutex<BTreeSet<usize>>,
}

impl Rebuilds {
    /// Begins the refreshes that were asked for and finds those under way. `None` if one is refused: then none begins.
    pub async fn prepare(run: &Run) -> Option<Self> {
        let selection = &run.update.selection;
        let found = join_all(selection.tables.iter().map(|index| run.retrying(*index, || find(run, *index)))).await;
        let paced = paced(run).await?;
        let (mut rebuilds, mut is_refused) = (Self::default(), false);
        for (index, found) in selection.tables.iter().copied().zip(found) {
            let decided = async {
                let (standing, pending) = found?;
                run.retrying(index, || rebuilds.decide(run, index, &standing, pending.clone(), paced.contains(&index)))
                    .await
            };
            match decided.await {
                Ok(None) => {}
                Ok(Some((marker, is_resumed))) => {
                    rebuilds.markers.insert(index, marker);
                    rebuilds.resumed.extend(is_resumed.then_some(index));
                }
                Err(error) => {
                    is_refused |= selection.rebuilt.contains(&index);
                    run.fail(index, error);
                }
            }
        }
        // Dependants first: after a crash, no table is rebuilt without those that read it.
        for (index, marker) in rebuilds.markers.iter().rev().filter(|_| !is_refused) {
            let write = || async {
                run.catalog.lake.rebuild_marker_file(&run.table(*index).name)?.write(serde_json::to_vec(marker)?).await
            };
            run.retrying(*index, write).await.map_err(|error| run.fail(*index, error)).ok()?;
            let verb = if rebuilds.resumed.contains(index) { "goes on" } else { "has begun" };
            run.event(
                Level::Info,
                "full_refresh",
                Some(*index),
                format!("the full refresh {verb}"),
                serde_json::Value::Null,
            );
        }
        (!is_refused).then_some(rebuilds)
    }

    /// The marker that the table should have, and whether an earlier update began the refresh. The tables above it are decided.
    async fn decide(
        &self,
        run: &Run,
        index: usize,
        standing: &Standing,
        mut pending: Option<Marker>,
        keeps_pace: bool,
    ) -> Result<Option<(Marker, bool)>> {
        let (table, is_guarded) = (run.table(index), !run.update.request.allow_data_loss);
        if let Some(marker) = &pending
            && !may_go_on(run, index, standing, marker).await?
        {
            swap::clear(run, index).await?;
            pending = None;
        }
        let is_asked_for = pending.is_some() || run.update.selection.rebuilt.contains(&index);
        if standing.snapshot.is_none()
            || !is_asked_for
            || (pending.is_some() && self.waits_for_an_input(run, index).await?)
        {
            return Ok(None);
        } else if pending.is_none() && is_guarded {
            audit(run, standing, keeps_pace).await?;
        }
        let fingerprint = table.flows.iter().fold(0_u64, |all, flow| all.rotate_left(1) ^ flow.fingerprint);
        let above = table
            .upstream
            .iter()
            .filter_map(|input| Some((run.table(*input).name.clone(), self.markers.get(input)?.generation)));
        let fresh = Marker {
            generation: alluvium_core::Generation::random(),
            fingerprint,
            keeps_pace,
            is_guarded,
            after: above.collect(),
        };
        let Some(pending) = pending else { return Ok(Some((fresh, false))) };
        // What it has built from an input is of no use once that is replaced.
        let generation = if pending.fingerprint == fingerprint && fresh.after.is_empty() {
            pending.generation
        } else {
            fresh.generation
        };
        Ok(Some((Marker { generation, fingerprint, after: Vec::new(), ..pending }, true)))
    }

    /// Whether an input is in a full refresh that this update does not go on with.
    async fn waits_for_an_input(&self, run: &Run, index: usize) -> Result<bool> {
        for input in run.table(index).upstream.iter().filter(|input| !self.markers.contains_key(input)) {
            if run.catalog.lake.rebuild_marker(&run.table(*input).name).await?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn marker(&self, index: usize) -> Option<&Marker> {
        self.markers.get(&index)
    }

    pub async fn finish(&self, run: &Run, index: usize) -> Result<()> {
        swap::all(run, index, &self.markers[&index]).await?;
        self.finished.lock().insert(index);
        swap::clear(run, index).await
    }

    /// A refresh that the user's error stopped is given up, unless a table that it reads has already been replaced.
    pub async fn abandon_failed(&self, run: &Run) {
        let mut binding = self.finished.lock().clone();
        for index in self.markers.keys().filter(|_| !run.update.stopping.is_cancelled()) {
            let follows = !run.table(*index).upstream.is_disjoint(&binding);
            if binding.contains(index)
                || follows
                || self.resumed.contains(index)
                || run.update.progress.has_passing_failure(*index)
            {
                binding.insert(*index);
            } else if let Err(error) = swap::clear(run, *index).await {
                run.warn(
                    Some(*index),
                    &format!("the full refresh could not be called off, and will go on in the next run: {error}"),
                );
            }
        }
    }
}

/// The table, and the marker of a refresh that has not ended.
async fn find(run: &Run, index: usize) -> Result<(Standing, Option<Marker>)> {
    let standing = run.standing(index, None).await?;
    let name = &run.table(index).name;
    let stored = if run.update.unmarked.contains(name) { None } else { run.catalog.lake.rebuild_marker(name).await? };
    let is_over = |marker: &Marker| marker.generation == standing.checkpoint.generation || standing.snapshot.is_none();
    if stored.as_ref().is_some_and(is_over) {
        return swap::clear(run, index).await.map(|()| (standing, None));
    }
    Ok((standing, stored))
}

/// A refresh that was cut short is called off if one above it never began, or if its input has gone meanwhile.
async fn may_go_on(run: &Run, index: usize, standing: &Standing, marker: &Marker) -> Result<bool> {
    let lake = &run.catalog.lake;
    for (input, generation) in &marker.after {
        let is_under_way = lake.rebuild_marker(input).await?.is_some_and(|marker| marker.generation == *generation);
        if !is_under_way && lake.checkpoint_of(input).await?.generation != *generation {
            return Ok(false);
        }
    }
    if !marker.is_guarded
        || run.update.request.allow_data_loss
        || !run.table(index).upstream.is_empty()
        || swap::has_begun(run, index, marker).await?
    {
        return Ok(true);
    }
    match audit(run, standing, marker.keeps_pace).await {
        Err(error) if error.kind == Kind::Failed => {
            run.warn(Some(index), &format!("the unfinished full refresh is called off: {}", error.message));
            Ok(false)
        }
        audited => audited.map(|()| true),
    }
}

/// Fails unless the table's flows can make all its rows again.
async fn audit(run: &Run, standing: &Standing, keeps_pace: bool) -> Result<()> {
    let task =
        v1::Task { keeps_pace, rebuilt: rebuilt_names(run), ..run.task(TaskKind::Audit, "", standing.target.clone()) };
    run.hand_out(Role::Ingest, task).await.map(drop)
}

fn rebuilt_names(run: &Run) -> Vec<String> {
    let tables = run.update.selection.rebuilt.iter().map(|index| run.table(*index));
    tables
        .flat_map(|table| table.quarantine().into_iter().chain([table.name.clone()]))
        .map(|name| name.to_string())
        .collect()
}

/// The rebuilt tables whose rows reach a stream that is not rebuilt. `None` if that cannot be found out.
async fn paced(run: &Run) -> Option<BTreeSet<usize>> {
    let (lake, rebuilt) = (&run.catalog.lake, &run.update.selection.rebuilt);
    let Some(first) = rebuilt.first().copied() else { return Some(BTreeSet::new()) };
    let search = || async {
        let (streamed, mut paced) = (lake.streamed_beside(&rebuilt_names(run)).await?, BTreeSet::new());
        for (index, table) in rebuilt.iter().rev().map(|index| (*index, run.table(*index))) {
            for name in table.quarantine().iter().chain([&table.name]) {
                let latest = lake.table(name)?.latest().await?;
                paced.extend(latest.filter(|latest| streamed.contains(latest.id())).map(|_| index));
            }
            if paced.contains(&index) {
                paced.extend(&table.upstream);
            }
        }
        Ok(paced)
    };
    run.retrying(first, search).await.map_err(|error| run.fail(first, error)).ok()
}
