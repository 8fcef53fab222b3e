//! When a table's retention rule is applied.
//!
//! A stream that has started reads each commit's rows even if they are deleted later. One that has not would begin with the
//! rows that are left, so the rule waits for it.

use alluvium_api::v1::Role;
use alluvium_core::Result;
use alluvium_pipeline::{Source, Table, TableName, TableRef};

use super::Run;
use super::rebuild::Rebuilds;
use super::upkeep::{Chore, HOUR};
use super::wave::Wave;

impl Run {
    /// Deletes the rows that have outlived the table's retention rule: once in an update, and then daily.
    pub(super) async fn expire(&self, index: usize) -> Result<()> {
        let standing = self.retrying(index, || self.standing(index, None)).await?;
        let has_rule = standing.snapshot.filter(|_| !self.is_brief()).is_some_and(|snapshot| {
            snapshot.shape.properties().0.keys().any(|key| key.starts_with("alluvium.retention."))
        });
        let Some(flow) =
            self.table(index).flows.first().filter(|_| has_rule && self.is_time_for(index, Chore::Expire, 24 * HOUR))
        else {
            return Ok(());
        };
        if let Some(reader) = self.retrying(index, || self.unstarted_reader(self.table(index))).await? {
            self.update.chores.done.lock().remove(&(index, Chore::Expire));
            if !self.update.chores.waiting.lock().insert(index) {
                self.warn(
                    Some(index),
                    &format!("the retention rule waits until `{reader}` has begun to read the table"),
                );
            }
            return Ok(());
        }
        let attempt = || async {
            let task = self.upkeep_task(&flow.name, self.standing(index, None).await?.target);
            self.chore(index, Role::Transform, task, "applied the retention rule").await
        };
        self.retrying(index, attempt).await
    }

    /// After an update's first wave, in which the streams have started. The views below then follow.
    pub(super) async fn expire_what_had_to_wait(&self) {
        let waiting = self.update.chores.waiting.lock().clone();
        let tables = &self.update.deployed.pipeline.downstream(&waiting) & &self.update.selection.tables;
        self.update.chores.done.lock().retain(|(index, chore), _| *chore != Chore::Look || !waiting.contains(index));
        let is_view = |index: usize| self.table(index).kind == alluvium_syntax::DatasetKind::MaterializedView;
        Wave::new(self, &Rebuilds::default()).run(&tables, |(index, _), _| is_view(index)).await;
    }

    async fn unstarted_reader(&self, table: &Table) -> Result<Option<TableName>> {
        let names: Vec<_> = table.quarantine().into_iter().chain([table.name.clone()]).map(TableRef::Named).collect();
        let streams_it =
            |source: &&Source| source.is_streamed() && source.table().is_some_and(|name| names.contains(name));
        let mut pipelines = self.catalog.all_deployed().await?;
        pipelines.retain(|other| other.pipeline.name != self.pipeline_name());
        for reader in pipelines.iter().chain([&self.update.deployed]).flat_map(|deployed| &deployed.pipeline.tables) {
            for flow in &reader.flows {
                let Some(source) = flow.input.sources.iter().find(streams_it) else { continue };
                let checkpoint = self.catalog.lake.checkpoint_of(&reader.name).await?;
                let has_started =
                    checkpoint.flows.get(&flow.key).is_some_and(|state| state.sources.contains_key(&source.key()));
                if !has_started || self.catalog.lake.rebuild_marker(&reader.name).await?.is_some() {
                    return Ok(Some(reader.name.clone()));
                }
            }
        }
        Ok(None)
    }
}
