//! Looking after a table: compaction, vacuum and log clean-up.

use std::collections::{HashMap, HashSet};

use alluvium_api::v1::{self, Role, TaskKind};
use alluvium_core::{Generation, Kind, Result};
use alluvium_delta::Version;
use alluvium_flow::compaction::{self, Plan};
use alluvium_pipeline::Action;
use parking_lot::Mutex;

use super::Run;
use super::flows::Standing;
use crate::commit::Author;
use crate::history::Level;

/// Looking at this many files costs about what a commit does.
const FILES_FOR_A_COMMIT: usize = 2000;
/// A batch does not wait for a compaction of more than this.
const BRIEF_BYTES: u64 = 2 << 20;
const MINUTE: i64 = 60_000;
pub(super) const HOUR: i64 = 60 * MINUTE;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Chore {
    /// Finding out whether a table that took no batch needs any of the others.
    Look,
    Expire,
    Vacuum,
}

#[derive(Default)]
pub(super) struct Chores {
    /// When each was last done for each table in this update, in milliseconds.
    pub done: Mutex<HashMap<(usize, Chore), i64>>,
    /// The tables whose retention rule waits for a stream to start.
    pub waiting: Mutex<std::collections::BTreeSet<usize>>,
    /// The tables that are being compacted beside their flows.
    compacting: Mutex<HashSet<usize>>,
    /// For those whose rows change: what such a compaction has written. It is committed between two batches.
    rewritten: Mutex<HashMap<usize, v1::Proposal>>,
    /// The last version at which each table was found to need no compaction.
    tidy: Mutex<HashMap<usize, Version>>,
}

impl Run {
    pub(super) fn is_time_for(&self, index: usize, chore: Chore, interval: i64) -> bool {
        let (now, mut done) = (self.catalog.now(), self.update.chores.done.lock());
        let is_due = done.get(&(index, chore)).is_none_or(|last| now - last >= interval);
        done.extend(is_due.then_some(((index, chore), now)));
        is_due
    }

    pub(super) fn is_time_to_look(&self, index: usize) -> bool {
        self.is_time_for(index, Chore::Look, MINUTE)
    }

    /// A failure here harms nothing, so it is only a warning.
    pub(super) async fn upkeep(&self, index: usize, rebuild: Option<Generation>) {
        if self.is_brief() {
            return;
        } else if let Ok(standing) = self.standing(index, rebuild).await {
            self.tidy(index, standing).await;
        }
        if rebuild.is_none() && self.is_time_for(index, Chore::Vacuum, HOUR) {
            let run = self.clone();
            self.catalog.background.spawn(async move { run.report(index, "vacuum", run.vacuum(index).await) });
        }
    }

    async fn tidy(&self, index: usize, standing: Standing) {
        let (chores, is_live) = (&self.update.chores, self.is_continuous() && standing.target.rebuild.is_none());
        let task = self.upkeep_task("", standing.target.clone());
        let rewritten = chores.rewritten.lock().remove(&index);
        if rewritten.is_some() {
            self.compact(index, v1::Task { compaction: rewritten, ..task }).await;
            return self.end_compaction(index);
        }
        let is_busy = is_live && chores.compacting.lock().contains(&index);
        let Some(plan) = (!is_busy).then(|| self.due_compaction(index, &standing)).flatten() else { return };
        // Appends never conflict with compaction. Changes to rows do, unless it takes them in before it is committed.
        let only_appends = self.table(index).flows.iter().all(|flow| matches!(flow.action, Action::Append));
        if !is_live || !(only_appends || plan.data_bytes() > BRIEF_BYTES) {
            self.compact(index, task).await;
            return self.look_again(index);
        }
        chores.compacting.lock().insert(index);
        let run = self.clone();
        self.catalog.background.spawn(async move {
            if only_appends {
                run.compact(index, task).await;
                return run.end_compaction(index);
            }
            match run
                .hand_out(Role::Merge, v1::Task { is_beside_batches: true, ..task })
                .await
                .map(|done| done.result.proposal)
            {
                Ok(Some(proposal)) => {
                    run.update.chores.rewritten.lock().insert(index, proposal);
                    run.look_again(index);
                }
                other => {
                    run.report(index, "compaction", other.map(drop));
                    run.end_compaction(index);
                }
            }
        });
    }

    /// One round may lead to another.
    fn look_again(&self, index: usize) {
        self.update.chores.done.lock().remove(&(index, Chore::Look));
    }

    fn end_compaction(&self, index: usize) {
        self.update.chores.compacting.lock().remove(&index);
        self.look_again(index);
    }

    /// Finding out takes a look at every file, so a table with many is looked at less often.
    fn due_compaction(&self, index: usize, standing: &Standing) -> Option<Plan> {
        let snapshot = standing.snapshot.as_ref()?;
        let (tidy, commits) = (&self.update.chores.tidy, (snapshot.file_count() / FILES_FOR_A_COMMIT) as Version);
        if tidy.lock().get(&index).is_some_and(|since| (*since..since + commits).contains(&snapshot.version)) {
            return None;
        }
        let plan = compaction::plan(snapshot, &standing.checkpoint);
        tidy.lock().extend(plan.is_empty().then_some((index, snapshot.version)));
        (!plan.is_empty()).then_some(plan)
    }

    async fn compact(&self, index: usize, task: v1::Task) {
        self.report(index, "compaction", self.chore(index, Role::Merge, task, "compacted").await);
    }

    fn report(&self, index: usize, what: &str, result: Result<()>) {
        if let Some(error) = result.err().filter(|error| error.kind != Kind::Conflict) {
            self.warn(Some(index), &format!("{what} failed, and will be tried again: {}", error.stored()));
        }
    }

    async fn vacuum(&self, index: usize) -> Result<()> {
        let (lake, table, now) = (&self.catalog.lake, self.table(index), self.catalog.now());
        for name in [table.name.clone()].into_iter().chain(table.quarantine()) {
            let Some(snapshot) = lake.table(&name)?.latest_as_of(self.update.began).await? else { continue };
            if let Some(count) = lake.vacuum_if_due(&name, &snapshot, now).await? {
                lake.forget_dropped(now).await?;
                self.event(
                    Level::Info,
                    "upkeep",
                    Some(index),
                    format!("vacuumed {count} files of `{name}`"),
                    serde_json::Value::Null,
                );
            }
        }
        Ok(())
    }

    pub(super) fn upkeep_task(&self, flow: &str, target: v1::Target) -> v1::Task {
        v1::Task { update_start: self.catalog.now() * 1000, ..self.task(TaskKind::Upkeep, flow, target) }
    }

    pub(super) async fn chore(&self, index: usize, role: Role, task: v1::Task, done: &str) -> Result<()> {
        let target = task.target.clone().unwrap_or_default();
        if let Some(proposal) = self.hand_out(role, task).await?.result.proposal {
            let version = self.catalog.committer.commit(&target, &proposal, Author::Upkeep).await?;
            self.event(
                Level::Info,
                "upkeep",
                Some(index),
                format!("{done}, as version {version}"),
                serde_json::Value::Null,
            );
        }
        Ok(())
    }
}
