//! Where a table's flows stand, and the hidden state that goes with its rows.
//!
//! A checkpoint is an immutable file under `_alluvium/checkpoints/`. Each of our commits names one in a `txn` action, so
//! rows and checkpoint appear together or not at all. Anything that grows with history is in further files that it names.

use std::collections::BTreeMap;
use std::sync::Arc;

use alluvium_api::{Error, Result, v1};
use serde::{Deserialize, Serialize};

use crate::schema::Column;
use crate::{Change, DataFile, Location, Snapshot, Table, Txn, Version};

/// The version of the checkpoint and of every file that it names. Raise it when an older release would misread them.
pub const FORMAT: u32 = 1;

/// The flow that rows pushed over Flight belong to. No flow of a pipeline can have this name.
pub const PUSH_FLOW: &str = "Flight push";
pub(crate) const APP_ID: &str = "alluvium";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkpoint {
    /// The pipeline that writes the table.
    pub owner: Option<String>,
    /// The table is a materialized view, or is kept like one, so statements may not change its rows.
    pub is_view: bool,
    /// Changes with every full refresh.
    pub generation: i64,
    /// The arrival ordinal of the next row.
    pub next_ordinal: i64,
    pub flows: BTreeMap<String, FlowState>,
    pub state: State,
    /// Rows for the quarantine table. They are published before the table's next commit.
    pub staged: Option<Box<Change>>,
    /// The figures of the batch that this commit holds, should the catalog be killed before it has recorded them.
    pub batch: Option<BatchRecord>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct BatchRecord {
    pub id: i64,
    pub update_id: String,
    pub flow: String,
    pub number: u64,
    pub duration_ms: u64,
    pub report: v1::Report,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FlowState {
    /// New with every batch. A proposal names the one that it started from.
    pub id: i64,
    pub batches: u64,
    /// Of the query and the table's declaration, when the flow last ran.
    pub fingerprint: u64,
    /// By the key of each source.
    pub sources: BTreeMap<String, Position>,
    /// The version of each table that the flow's last batch was given, by name or path.
    pub inputs: BTreeMap<String, Version>,
    /// A ONCE flow has read all that it will.
    pub finished: bool,
    /// The last version of a snapshot source that was applied, and a digest of each version that was.
    pub snapshots: Vec<(String, String)>,
    /// Event time up to which windows have been closed, in microseconds.
    pub watermark: Option<i64>,
    /// The newest event time of each source that has a watermark, by its key.
    pub event_times: BTreeMap<String, i64>,
    /// For a view: a digest of the plan that its rows and state were made by.
    pub plan: u64,
    /// For a view that depends on the clock: the time that its rows hold for, in microseconds.
    pub clock: Option<i64>,
    /// For the flow of pushed rows: each producer's last sequence number.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub producers: BTreeMap<String, u64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Position {
    /// A table that was read whole, at this version.
    Read(TablePosition),
    /// A table that is read as a stream.
    Stream(TablePosition),
    /// Files that were read whole.
    Listing(String),
    Files(FilesPosition),
    Broker(BrokerPosition),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TablePosition {
    pub id: String,
    pub version: Version,
    /// Set if only this many files of the version have been read.
    pub files: Option<usize>,
    /// The version is being read as a snapshot, and not as one commit.
    pub initial: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FilesPosition {
    /// The columns found so far, if they are inferred.
    pub schema: Option<serde_json::Value>,
    /// The ledger's older part: files under `_alluvium/`, oldest first, each with the number of its entries.
    pub segments: Vec<(String, usize)>,
    /// The ledger's newest entries.
    pub recent: Vec<LedgerEntry>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LedgerEntry {
    /// Relative to the source's folder.
    pub path: String,
    pub size: u64,
    /// In microseconds.
    pub modified: i64,
    pub batch: u64,
    pub state: FileState,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileState {
    Read,
    /// It was read, and has changed since.
    Changed,
    Skipped,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BrokerPosition {
    /// For each partition or shard, where to go on.
    pub offsets: BTreeMap<String, String>,
    /// The columns found so far, for a format that is unwrapped.
    pub schema: Option<serde_json::Value>,
    /// The ids of queue messages that were read, kept like a ledger of files.
    pub seen: FilesPosition,
}

/// What belongs to the table and not to one flow.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// The columns that identify a row, which the files are sorted by.
    pub keys: Vec<String>,
    /// Columns that the files have and the Delta schema does not.
    pub hidden: Vec<Column>,
    /// Files of rows that are remembered but not shown, such as deletes. They have the table's columns and the hidden ones.
    /// A view's have columns of their own, and only its refresh may rewrite them.
    pub files: Vec<DataFile>,
    /// The table keeps SCD type 2 history.
    pub history: bool,
    /// The sequence of the latest truncate, as one Arrow IPC value.
    pub truncated: Option<Vec<u8>>,
    /// The next value of each identity column.
    pub identities: BTreeMap<String, i64>,
    /// The properties that the pipeline set, which go when it no longer does.
    pub declared: Vec<String>,
    /// Files that `SKIP FILE` keeps out.
    pub skipped: Vec<String>,
}

#[derive(Serialize)]
struct Stored<'a> {
    format: u32,
    #[serde(flatten)]
    checkpoint: &'a Checkpoint,
}

impl Snapshot {
    pub fn checkpoint_id(&self) -> Option<i64> {
        self.transaction(APP_ID)
    }
}

impl Table {
    pub fn checkpoint_file(&self, id: i64) -> Result<Location> {
        self.root.child(&format!("_alluvium/checkpoints/{id:016x}.json"))
    }

    /// An empty one for a table that does not exist, or that we have never written.
    pub async fn checkpoint(&self, snapshot: Option<&Snapshot>) -> Result<Arc<Checkpoint>> {
        match snapshot.and_then(Snapshot::checkpoint_id) {
            Some(id) => self.read_checkpoint(id).await,
            None => Ok(Arc::default()),
        }
    }

    pub async fn read_checkpoint(&self, id: i64) -> Result<Arc<Checkpoint>> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        if let Some((_, checkpoint)) = self.last_checkpoint.lock().as_ref().filter(|(known, _)| *known == id) {
            return Ok(checkpoint.clone());
        }
        let file = self.checkpoint_file(id)?;
        let bytes = file.read().await?.ok_or_else(|| file.gone())?;
        let damaged = |error| {
            Error::failed(format!("the checkpoint {file} is damaged: {error}")).with_help("restore it from a backup")
        };
        let Header { format } = serde_json::from_slice(&bytes).map_err(damaged)?;
        if format > FORMAT {
            let message = format!(
                "`{}` was written by a newer Alluvium: its checkpoint has format {format}, and this release reads up to {FORMAT}",
                self.name
            );
            return Err(Error::failed(message).with_help("upgrade Alluvium"));
        }
        let checkpoint = Arc::new(serde_json::from_slice::<Checkpoint>(&bytes).map_err(damaged)?);
        *self.last_checkpoint.lock() = Some((id, checkpoint.clone()));
        Ok(checkpoint)
    }

    /// Stores a checkpoint under a new id, and returns the action that makes it the table's.
    pub async fn write_checkpoint(&self, checkpoint: Checkpoint) -> Result<Txn> {
        let id = crate::unique_id();
        self.checkpoint_file(id)?
            .write(serde_json::to_vec(&Stored { format: FORMAT, checkpoint: &checkpoint })?)
            .await?;
        *self.last_checkpoint.lock() = Some((id, Arc::new(checkpoint)));
        Ok(Txn { app_id: APP_ID.to_owned(), version: id })
    }

    /// The newest entry for each file comes last.
    pub async fn read_ledger_segment(&self, name: &str) -> Result<Vec<LedgerEntry>> {
        let file = self.root.child(name)?;
        let bytes = file.read().await?.ok_or_else(|| file.gone())?;
        serde_json::from_slice(&bytes).map_err(|error| Error::failed(format!("the ledger {file} is damaged: {error}")))
    }
}

impl Checkpoint {
    /// The files of the ledgers, relative to the table.
    pub fn segments(&self) -> impl Iterator<Item = &str> {
        let ledgers =
            self.flows.values().flat_map(|flow| flow.sources.values()).filter_map(|position| match position {
                Position::Files(ledger) | Position::Broker(BrokerPosition { seen: ledger, .. }) => Some(ledger),
                _ => None,
            });
        ledgers.flat_map(|ledger| &ledger.segments).map(|(name, _)| name.as_str())
    }
}
