//! Looking after a table: its retention rule, compaction, vacuum and log clean-up.

use std::collections::HashMap;

use alluvium_api::v1::{Role, TaskKind};
use alluvium_api::{Kind, Result};
use alluvium_lake::compaction;
use parking_lot::Mutex;

use super::Run;
use super::flows::Standing;
use crate::commit::Author;
use crate::history::Level;

const HOUR: i64 = 3_600_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Chore {
    Expire,
    Vacuum,
}

/// When each chore was last done for each table in this update, in milliseconds.
#[derive(Default)]
pub(super) struct Chores(Mutex<HashMap<(usize, Chore), i64>>);

impl Run {
    fn is_time_for(&self, index: usize, chore: Chore, interval: i64) -> bool {
        let (now, mut done) = ((self.catalog.clock)(), self.update.chores.0.lock());
        let is_due = done.get(&(index, chore)).is_none_or(|last| now - last >= interval);
        done.extend(is_due.then_some(((index, chore), now)));
        is_due
    }

    /// Deletes the rows that have outlived the table's retention rule: once in an update, and then daily.
    pub(super) async fn expire(&self, index: usize) -> Result<()> {
        let standing = self.retrying(index, || self.standing(index, None)).await?;
        let has_rule = standing.snapshot.is_some_and(|snapshot| {
            snapshot.shape.properties().0.keys().any(|key| key.starts_with("alluvium.retention."))
        });
        let Some(flow) =
            self.table(index).flows.first().filter(|_| has_rule && self.is_time_for(index, Chore::Expire, 24 * HOUR))
        else {
            return Ok(());
        };
        let attempt = || async {
            self.chore(
                index,
                Role::Transform,
                &flow.name,
                self.standing(index, None).await?,
                "applied the retention rule",
            )
            .await
        };
        self.retrying(index, attempt).await
    }

    /// A failure here harms nothing, so it is only a warning.
    pub(super) async fn upkeep(&self, index: usize, rebuild: Option<i64>) {
        if let Err(error) = self.tidy(index, rebuild).await
            && error.kind != Kind::Conflict
        {
            self.warn(Some(index), &format!("upkeep failed, and will be tried again: {error}"));
        }
    }

    async fn tidy(&self, index: usize, rebuild: Option<i64>) -> Result<()> {
        let standing = self.standing(index, rebuild).await?;
        if standing.snapshot.as_ref().is_some_and(|snapshot| compaction::is_due(snapshot, &standing.checkpoint)) {
            self.chore(index, Role::Merge, "", standing, "compacted").await?;
        }
        if rebuild.is_none() && self.is_time_for(index, Chore::Vacuum, HOUR) {
            // It changes nothing that a flow uses, so none waits for it.
            let run = self.clone();
            self.catalog.background.spawn(async move {
                if let Err(error) = run.vacuum(index).await {
                    run.warn(Some(index), &format!("vacuum failed, and will be tried again: {error}"));
                }
            });
        }
        Ok(())
    }

    async fn vacuum(&self, index: usize) -> Result<()> {
        let (lake, table, now) = (&self.catalog.lake, self.table(index), (self.catalog.clock)());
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

    async fn chore(
        &self,
        index: usize,
        role: Role,
        flow: &str,
        Standing { target, .. }: Standing,
        done: &str,
    ) -> Result<()> {
        let task = alluvium_api::v1::Task {
            update_start: (self.catalog.clock)() * 1000,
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
