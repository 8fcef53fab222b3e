//! Full refreshes that are under way.

use alluvium_core::{Generation, Result};
use alluvium_delta::Table;
use alluvium_pipeline::TableName;
use alluvium_store::Location;
use serde::{Deserialize, Serialize};

use crate::Lake;

/// In the folder of a table whose full refresh is under way.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RebuildMarker {
    pub generation: Generation,
    /// Of the table's flows. A refresh starts again if they are edited before it ends.
    pub fingerprint: u64,
    /// A stream that is not rebuilt lies below, so the refresh reads no further than the table had.
    #[serde(default)]
    pub keeps_pace: bool,
    /// It was begun without --allow-data-loss.
    #[serde(default)]
    pub is_guarded: bool,
    /// The refreshes of its inputs that it counts on. If one never began, this one is called off.
    #[serde(default)]
    pub after: Vec<(TableName, Generation)>,
}

impl Lake {
    pub fn rebuild_marker_file(&self, name: &TableName) -> Result<Location> {
        self.folder(name)?.child("_alluvium/rebuild.json")
    }

    pub async fn rebuild_marker(&self, name: &TableName) -> Result<Option<RebuildMarker>> {
        Ok(self.rebuild_marker_file(name)?.read().await?.map(|bytes| serde_json::from_slice(&bytes)).transpose()?)
    }

    /// The end of the refresh would undo what a statement does now.
    pub async fn check_not_rebuilding(&self, name: &TableName) -> Result<()> {
        if self.pending_rebuild(name).await?.is_none() {
            return Ok(());
        }
        let error =
            alluvium_core::Error::failed(format!("`{name}` is in a full refresh, which would undo this change"));
        Err(error.with_help("wait for the refresh to end, or run the pipeline to finish it"))
    }

    /// The table as a full refresh is building it, if one is. A quarantine table is rebuilt with its own table.
    pub async fn pending_rebuild(&self, name: &TableName) -> Result<Option<std::sync::Arc<Table>>> {
        for owner in [name.clone()].into_iter().chain(name.quarantine_of()) {
            if let Some(marker) = self.rebuild_marker(&owner).await? {
                return self.rebuild(name, marker.generation).map(Some);
            }
        }
        Ok(None)
    }
}
