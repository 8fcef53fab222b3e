//! Reading and writing the files of a table's checkpoints.

use std::sync::Arc;

use alluvium_core::{CheckpointId, Error, Result};
use alluvium_delta::{Snapshot, Table, Txn};
use alluvium_store::Location;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::checkpoint::{Checkpoint, FORMAT};
use crate::position::LedgerEntry;

#[derive(Serialize)]
struct Stored<'a> {
    format: u32,
    #[serde(flatten)]
    checkpoint: &'a Checkpoint,
}

#[async_trait]
pub trait Checkpoints {
    fn checkpoint_file(&self, id: CheckpointId) -> Result<Location>;

    /// An empty one for a table that does not exist, or that we have never written.
    async fn checkpoint(&self, snapshot: Option<&Snapshot>) -> Result<Arc<Checkpoint>>;

    async fn read_checkpoint(&self, id: CheckpointId) -> Result<Arc<Checkpoint>>;

    /// Stores a checkpoint under a new id, and returns the action that makes it the table's.
    async fn write_checkpoint(&self, checkpoint: Checkpoint) -> Result<Txn>;

    /// The newest entry for each file comes last.
    async fn read_ledger_segment(&self, name: &str) -> Result<Vec<LedgerEntry>>;
}

const CACHED_AS: &str = "checkpoint";
/// About how many times its text a checkpoint takes in memory.
const SWELLING: usize = 4;

#[async_trait]
impl Checkpoints for Table {
    fn checkpoint_file(&self, id: CheckpointId) -> Result<Location> {
        self.root.child(&format!("_alluvium/checkpoints/{id:016x}.json"))
    }

    async fn checkpoint(&self, snapshot: Option<&Snapshot>) -> Result<Arc<Checkpoint>> {
        match snapshot.and_then(Snapshot::checkpoint_id) {
            Some(id) => self.read_checkpoint(id).await,
            None => Ok(Arc::default()),
        }
    }

    async fn read_checkpoint(&self, id: CheckpointId) -> Result<Arc<Checkpoint>> {
        let file = self.checkpoint_file(id)?;
        let load = async {
            let bytes = file.read().await?.ok_or_else(|| file.gone())?;
            Ok((Arc::new(parse(self, &file, &bytes)?), bytes.len() * SWELLING))
        };
        file.decoded(CACHED_AS, load).await
    }

    async fn write_checkpoint(&self, checkpoint: Checkpoint) -> Result<Txn> {
        let id = CheckpointId::random();
        let (file, text) =
            (self.checkpoint_file(id)?, serde_json::to_vec(&Stored { format: FORMAT, checkpoint: &checkpoint })?);
        let bytes = text.len() * SWELLING;
        file.write(text).await?;
        file.decoded(CACHED_AS, async { Ok((Arc::new(checkpoint), bytes)) }).await?;
        Ok(Txn { app_id: Txn::CHECKPOINT.to_owned(), version: id.0 })
    }

    async fn read_ledger_segment(&self, name: &str) -> Result<Vec<LedgerEntry>> {
        let file = self.root.child(name)?;
        let bytes = file.read().await?.ok_or_else(|| file.gone())?;
        serde_json::from_slice(&bytes).map_err(|error| Error::failed(format!("the ledger {file} is damaged: {error}")))
    }
}

fn parse(table: &Table, file: &Location, bytes: &[u8]) -> Result<Checkpoint> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }
    let damaged = |error| {
        Error::failed(format!("the checkpoint {file} is damaged: {error}")).with_help("restore it from a backup")
    };
    let Header { format } = serde_json::from_slice(bytes).map_err(damaged)?;
    if format > FORMAT {
        let message = format!(
            "`{}` was written by a newer Alluvium: its checkpoint has format {format}, and this release reads up to {FORMAT}",
            table.name
        );
        return Err(Error::failed(message).with_help("upgrade Alluvium"));
    }
    serde_json::from_slice(bytes).map_err(damaged)
}
