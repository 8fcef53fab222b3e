//! RESTORE: an earlier version's rows, columns and checkpoint, as a new version.

use alluvium_api::{Error, Kind, Result};
use alluvium_lake::{Change, DataFile, Isolation, Snapshot};
use alluvium_pipeline::syntax::Reference;
use alluvium_worker::{Job, Outcome};
use futures::{StreamExt, TryStreamExt};

use super::Statement;

impl Statement {
    pub(super) async fn restore(&self, job: &Job, current: &Snapshot, reference: &Reference) -> Result<Outcome> {
        let (table, old) = self.snapshot(reference).await?;
        let only_in = |these: &Snapshot, those: &Snapshot| {
            these.files().iter().filter(|file| !those.is_live(file)).map(|file| DataFile::clone(file)).collect()
        };
        let change = Change {
            metadata: Some(old.shape.metadata.clone()).filter(|metadata| *metadata != current.shape.metadata),
            kept: only_in(&old, current),
            removed: only_in(current, &old),
            rewind: Some(old.checkpoint_id().unwrap_or(Change::NO_CHECKPOINT)),
            ..Change::new("RESTORE", Isolation::Table)
        };
        let vacuumed = |what: String| {
            Error::failed(format!("version {} of `{}` cannot be restored: {what}", old.version, table.name))
        };
        let checkpoint = table
            .checkpoint(Some(&old))
            .await
            .map_err(|error| if error.kind == Kind::NotFound { vacuumed(error.message.clone()) } else { error })?;
        let mut needed = checkpoint.segments().map(|name| table.root.child(name)).collect::<Result<Vec<_>>>()?;
        for file in change.kept.iter().chain(&checkpoint.state.files) {
            needed
                .extend([Some(file.location(&table.root)?), file.vector_location(&table.root)?].into_iter().flatten());
        }
        let find =
            |file: alluvium_lake::Location| async move { Ok::<_, Error>(file.head().await?.is_none().then_some(file)) };
        let missing: Vec<_> = futures::stream::iter(needed).map(find).buffered(16).try_collect().await?;
        match missing.into_iter().flatten().next() {
            Some(file) => Err(vacuumed(format!("{file} has been vacuumed"))),
            None => Ok(job.outcome(Some(change), Default::default())),
        }
    }
}
