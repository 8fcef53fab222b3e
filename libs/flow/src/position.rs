//! Where a flow stands in each of its sources. It is stored in its table's checkpoint.

use std::collections::BTreeMap;

use alluvium_delta::Version;
use alluvium_delta::schema::Column;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FlowState {
    /// New with every batch. A proposal names the one that it started from.
    pub id: alluvium_core::ProgressId,
    pub batches: u64,
    /// Of the query, when the flow last ran.
    pub fingerprint: u64,
    /// The same of its table's expectations. 0 if there were none.
    pub rules: u64,
    /// By the key of each source.
    pub sources: BTreeMap<String, Position>,
    /// The version of each table that the flow's last batch was given, by name or path.
    pub inputs: BTreeMap<String, Version>,
    /// A ONCE flow has read all that it will.
    pub finished: bool,
    #[serde(flatten)]
    pub snapshots: SnapshotProgress,
    #[serde(flatten)]
    pub view: ViewProgress,
    /// For the flow of pushed rows: each producer's last sequence number.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub producers: BTreeMap<String, u64>,
    /// What the flow was called when it last ran. Empty in format 1, where that is its key.
    pub name: String,
    /// The pipeline no longer had the flow at the table's last batch.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_left: bool,
    /// The version of each table when the flow first read it. One that is missing was read from version 0 on.
    pub first_inputs: BTreeMap<String, Version>,
    /// Files that the flow has read were replaced or went away, and its sources' positions no longer tell of them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_lost_input: bool,
    /// It has written rows of files without noting in them which file each came from.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_untraced_rows: bool,
    /// How far the flow had come before each RESTORE that it has yet to catch up with. The nearest is last.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub replays: Vec<Replay>,
    /// The [signature](alluvium_pipeline::sequence::signature) of its SEQUENCE BY.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sequence: Option<String>,
    /// The columns of files that are read whole, by the key of their source, for when there are none left.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub columns: BTreeMap<String, Vec<Column>>,
    /// For each column that the query turns into text or hashes: how it has spelt it since the query was last edited.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub spellings: BTreeMap<String, Vec<String>>,
}

/// For a flow FROM SNAPSHOT.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SnapshotProgress {
    /// The last version of the source that was applied, and a digest of each version that was.
    #[serde(rename = "snapshots")]
    pub applied: Vec<(String, String)>,
    /// The files of applied snapshots that have a record which cannot be read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub flawed: Vec<String>,
    /// For a flow WITH VERSION: the last one that was applied, as an Arrow stream in base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// That flow has yet to be told that there is no further version.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub may_have_versions: bool,
}

/// For a view, or a stream that keeps state as one does.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ViewProgress {
    /// Event time up to which windows have been closed, in microseconds.
    pub watermark: Option<i64>,
    /// The newest event time of each source that has a watermark, by its key.
    pub event_times: BTreeMap<String, i64>,
    /// A digest of the plan that its rows and state were made by.
    pub plan: u64,
    /// The [edition](alluvium_pipeline::editions) of the answers that it holds.
    pub edition: u32,
    /// If it depends on the clock: the time that its rows hold for, in microseconds.
    pub clock: Option<i64>,
    /// Its last recompute, with the rows that its sources held.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub full_cost: Option<Cost>,
    /// Its last incremental refresh, with the rows that its sources had gained and lost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub incremental_cost: Option<Cost>,
    /// For each index that it could have: the rows which its lookups have read for lack of it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub scanned: BTreeMap<String, u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    pub millis: u64,
    pub rows: u64,
}

impl FlowState {
    pub fn name_or<'a>(&'a self, key: &'a str) -> &'a str {
        if self.name.is_empty() { key } else { &self.name }
    }

    /// The same state, with the versions of renamed tables under the names that the flow now reads them by.
    pub fn as_seen_by(&self, flow: &alluvium_pipeline::Flow) -> Self {
        let mut state = self.clone();
        for source in &flow.input.sources {
            let Some(name) = source.table().map(ToString::to_string).filter(|name| !self.inputs.contains_key(name))
            else {
                continue;
            };
            for versions in [&mut state.inputs, &mut state.first_inputs] {
                let known = source.former_names.iter().rev().find_map(|former| versions.remove(former.as_str()));
                versions.extend(known.map(|version| (name.clone(), version)));
            }
        }
        state
    }
}

/// Input up to these positions has been in the table before, so the streams that read the table have had its rows.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Replay {
    /// Of the commit that took the rows away.
    pub version: Version,
    /// Of the flow that read them, and of its table's expectations.
    pub fingerprint: u64,
    pub sources: BTreeMap<String, Position>,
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
    Journal(JournalPosition),
    /// The offset of a source in Python, as JSON. `None` before it has given one.
    Python(Option<String>),
}

/// Where a flow stands among the events of one table of a database. Times are those of the journal, in microseconds.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JournalPosition {
    /// The id that the journal has for the table.
    pub table: i64,
    /// It has had every transaction up to this one.
    pub time: i64,
    /// When the last copy that it took was begun.
    pub copied: i64,
    /// For a mirror: its name for the column in each of the table's slots, if it has one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<Option<String>>,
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
    /// For a stream: it has had every row that the table held at this version or later.
    pub began: Version,
    /// The stream began after that version, and was not to have its rows.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub began_empty: bool,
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
    /// The last few files that were renamed to something which the source's pattern leaves out. They may still grow.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rotated: Vec<String>,
    /// When the latest DMS full load that was not the first began, in microseconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reloaded: Option<i64>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct LedgerEntry {
    /// Relative to the source's folder.
    pub path: String,
    pub size: u64,
    /// In microseconds.
    pub modified: i64,
    pub batch: u64,
    pub state: FileState,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<Content>,
    /// What the file's rows have in their hidden column. `None` if some were written before there was one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<i64>,
    /// RELOAD FILE has asked for it to be read again, in place of its rows.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_to_reload: bool,
}

/// What was read of a file, by which it is known again after it was touched, has grown or was renamed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Content {
    /// Of a local file, whatever its name. 0 for an object in a store.
    pub identity: u64,
    pub length: u64,
    pub digest: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileState {
    #[default]
    Read,
    /// It was read, and has changed since.
    Changed,
    Skipped,
    /// It was read and then renamed, so a file of this name is a new one.
    Moved,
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
    /// The id of the cluster under the empty name, and that of each topic under its own, where the broker gives them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub ids: BTreeMap<String, String>,
}
