//! RESTORE: an earlier version's rows, columns and checkpoint, as a new version.

use alluvium_core::{CheckpointId, Error, Kind, Result};
use alluvium_delta::{Commit, DataFile, Snapshot};
use alluvium_flow::checkpoint::Checkpoint;
use alluvium_flow::{Change, Checkpoints, Isolation};
use alluvium_syntax::Reference;
use alluvium_worker::{Job, Outcome};
use futures::{StreamExt, TryStreamExt};

use crate::context::Statement;

impl Statement {
    pub(super) async fn restore(&self, job: &Job, current: &Snapshot, reference: &Reference) -> Result<Outcome> {
        self.restore_to(job, current, &self.snapshot(reference).await?.1).await
    }

    /// A stream that is kept like a view would lose its rows again if its hidden input stayed without them.
    async fn restore_inputs(&self, job: &Job, checkpoint: &Checkpoint) -> Result<()> {
        let Some(own) = job.name() else { return Ok(()) };
        for name in checkpoint.inputs_made_for(&own) {
            let input = Job::on_latest(&self.worker, &name).await?;
            let reached = checkpoint.flows.values().filter_map(|flow| flow.inputs.get(name.as_str())).min();
            let Some((latest, reached)) = input.snapshot.as_ref().zip(reached) else { continue };
            let commits = input.table.read_commits(reached + 1..=latest.version).await?;
            let mut deletes = commits.iter().filter(|commit| commit.operation() == Commit::FOLLOW_DELETE);
            // In a stale version, the first is the one that the stream has had itself.
            if let Some(first) = deletes.nth(checkpoint.state.memory.is_stale.into()) {
                let outcome =
                    Box::pin(self.restore_to(&input, latest, &*input.table.at(first.version - 1).await?)).await?;
                self.propose(&input, &outcome.change.unwrap_or_default()).await?;
            }
        }
        Ok(())
    }

    async fn restore_to(&self, job: &Job, current: &Snapshot, old: &Snapshot) -> Result<Outcome> {
        let table = &job.table;
        let only_in = |these: &Snapshot, those: &Snapshot| {
            these.files().iter().filter(|file| !those.is_live(file)).map(|file| DataFile::clone(file)).collect()
        };
        let change = Change {
            metadata: Some(old.shape.metadata.clone()).filter(|metadata| *metadata != current.shape.metadata),
            kept: only_in(old, current),
            removed: only_in(current, old),
            restores: Some(old.version),
            rewind: Some(old.checkpoint_id().unwrap_or(CheckpointId::NONE)),
            ..Change::new(Commit::RESTORE, Isolation::Table)
        };
        let vacuumed = |what: String| {
            Error::failed(format!("version {} of `{}` cannot be restored: {what}", old.version, table.name))
        };
        let checkpoint = table
            .checkpoint(Some(old))
            .await
            .map_err(|error| if error.kind == Kind::NotFound { vacuumed(error.message.clone()) } else { error })?;
        let mut needed = checkpoint.segments().map(|name| table.root.child(name)).collect::<Result<Vec<_>>>()?;
        for file in change.kept.iter().chain(checkpoint.state.all_files()) {
            needed
                .extend([Some(file.location(&table.root)?), file.vector_location(&table.root)?].into_iter().flatten());
        }
        let find = |file: alluvium_store::Location| async move {
            Ok::<_, Error>(file.head().await?.is_none().then_some(file))
        };
        let missing: Vec<_> = futures::stream::iter(needed).map(find).buffered(16).try_collect().await?;
        if let Some(file) = missing.into_iter().flatten().next() {
            return Err(vacuumed(format!("{file} has been vacuumed")));
        } else if checkpoint.is_view {
            self.restore_inputs(job, &checkpoint).await?;
        }
        Ok(job.outcome(Some(change), Default::default()))
    }
}
