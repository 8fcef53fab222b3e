//! SHALLOW CLONE and DEEP CLONE. The clone is a plain table, with the rows, columns and properties of its original.

use std::sync::Arc;

use alluvium_core::{CheckpointId, Error, Result};
use alluvium_delta::{DataFile, Metadata};
use alluvium_flow::state::State;
use alluvium_flow::{Change, Checkpoints, Isolation};
use alluvium_pipeline::properties;
use alluvium_syntax::{Expr, Name, Reference};
use alluvium_worker::{Job, Outcome};

use super::{all_files, is_a_view, needs_a_name};
use crate::context::Statement;

impl Statement {
    pub(super) async fn clone_from_table(
        &self,
        job: &Job,
        source: &Reference,
        is_shallow: bool,
        given: &[(Name, Expr)],
    ) -> Result<Outcome> {
        let name = job.name().ok_or_else(needs_a_name)?;
        if job.checkpoint.is_view {
            return Err(is_a_view(&name));
        } else if name.is_reserved() {
            return Err(Error::invalid(format!("`{name}` is in a schema that Alluvium keeps for itself")));
        }
        let (table, snapshot) = self.snapshot(source).await?;
        // Nothing keeps another engine's vacuum from the files of a table outside the storage, so those are copied.
        let shares = is_shallow && !source.is_path && table.name != name.as_str();
        let mut added = snapshot.cloned(&table.root, &job.table.root, shares).await?;
        self.worker.lake.note_lenders(&name, &added.iter().cloned().map(Arc::new).collect::<Vec<_>>()).await?;

        let own = job.snapshot.as_ref().map_or_else(|| Metadata::new(name.as_str()), |own| own.shape.metadata.clone());
        let mut metadata =
            Metadata { id: own.id, name: own.name, created_time: own.created_time, ..snapshot.shape.metadata.clone() };
        let given = properties::of(given)?;
        self.warn_of_unknown(&given);
        metadata.configuration.0.retain(|key, _| ![properties::QUEUE, properties::RENAMED_IN].contains(&key.as_str()));
        metadata.configuration.0.extend(given.0);

        // One commit cannot both remove and add the same file.
        let mut removed = job.snapshot.as_ref().map(all_files).unwrap_or_default();
        let staying: Vec<DataFile> =
            removed.extract_if(.., |old| old.is_borrowed() && added.iter().any(|new| new.is_same(old))).collect();
        added.retain(|new| !staying.iter().any(|old| old.is_same(new)));
        let identities =
            table.checkpoint(Some(&snapshot)).await.map(|own| own.state.identities.clone()).unwrap_or_default();
        let (metadata, state, rewind) =
            (Some(metadata), Some(State { identities, ..State::default() }), Some(CheckpointId::NONE));
        let change = Change { metadata, added, removed, state, rewind, ..Change::new("CLONE", Isolation::Table) };
        Ok(job.outcome(Some(change), Default::default()))
    }
}
