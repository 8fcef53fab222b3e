//! Looking after a table: compaction, vacuum and log clean-up.

use std::collections::{HashMap, HashSet};

use alluvium_api::v1::{Role, TaskKind};
use alluvium_api::{Kind, Result};
use alluvium_lake::compaction;
use alluvium_pipeline::Action;
use parking_lot::Mutex;

use super::Run;
use super::flows::Standing;
use crate::commit::Author;
use crate::history::Level;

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
    pub(super) async fn upkeep(&self, index: usize, rebuild: Option<i64>) {
        let due = |standing: &Standing| {
            standing.snapshot.as_ref().is_some_and(|snapshot| compaction::is_due(snapshot, &standing.checkpoint))
        };
        let standing = self.standing(index, rebuild).await.ok().filter(due);
        if standing.is_some() {
            // One round may lead to another.
            self.update.chores.done.lock().remove(&(index, Chore::Look));
        }
        // Appends never conflict with compaction, so they need not wait for it. Changes to rows would.
        let only_appends = self.table(index).flows.iter().all(|flow| matches!(flow.action, Action::Append));
        match standing {
            Some(standing) if !only_appends || !self.is_continuous() || rebuild.is_some() => {
                self.compact(index, standing).await
            }
            Some(standing) if self.update.chores.compacting.lock().insert(index) => {
                let run = self.clone();
                self.catalog.background.spawn(async move {
                    run.compact(index, standing).await;
                    run.update.chores.compacting.lock().remove(&index);
                });
            }
            _ => {}
        }
        if rebuild.is_none() && self.is_time_for(index, Chore::Vacuum, HOUR) {
            let run = self.clone();
            self.catalog.background.spawn(async move { run.report(index, "vacuum", run.vacuum(index).await) });
        }
    }

    async fn compact(&self, index: usize, standing: Standing) {
        self.report(index, "compaction", self.chore(index, Role::Merge, "", standing, "compacted").await);
    }

    fn report(&self, index: usize, what: &str, result: Result<()>) {
        if let Some(error) = result.err().filter(|error| error.kind != Kind::Conflict) {
            self.warn(Some(index), &format!("{what} failed, and will be tried again: {}", error.stored()));
        }
    }

    async fn vacuum(&self, index: usize) -> Result<()> {
        let (lake, table, now) = (&self.catalog.lake, self.table(index), self.catalog.now());
        for name in [table.name.clone()].into_iter().chain(table.quarantine()) {
            let Some(snapshot) = lake.table(&name)?.latest().await? else { continue };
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

    pub(super) async fn chore(
        &self,
        index: usize,
        role: Role,
        flow: &str,
        Standing { target, .. }: Standing,
        done: &str,
    ) -> Result<()> {
        let task = alluvium_api::v1::Task {
            update_start: self.catalog.now() * 1000,
            ..self.task(TaskKind::Upkeep, flow, target.clone())
        };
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
