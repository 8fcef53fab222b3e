//! The hidden state that goes with a table's rows. It is stored in the table's checkpoint.

use std::collections::{BTreeMap, BTreeSet};

use alluvium_core::Result;
use alluvium_delta::schema::Column;
use alluvium_delta::{DataFile, Layout};
use serde::{Deserialize, Serialize};

/// What belongs to the table and not to one flow.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// The columns that identify a row, which the files are sorted by.
    pub keys: Vec<String>,
    /// For a table without keys: the columns by which its rows are found when they change. Compaction sorts by them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub order: Vec<String>,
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
    pub memory: Memory,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub journal: Option<JournalState>,
    /// The files that COPY INTO has loaded, by their full paths.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copied: Option<crate::position::FilesPosition>,
}

/// What the journal of a database's log knows.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JournalState {
    /// The statements that remove what the database keeps for it, if that is anything.
    pub clean_up: Option<String>,
    /// Only the ingest service reads it.
    pub content: serde_json::Value,
}

impl State {
    /// For files with these keys and hidden columns.
    pub fn layout(&self, plain: Layout) -> Result<Layout> {
        let hidden = self.hidden.iter().map(Column::field).collect::<Result<_>>()?;
        Ok(Layout { hidden, keys: self.found_by().to_vec(), has_history: self.history, ..plain })
    }

    pub fn found_by(&self) -> &[String] {
        if self.keys.is_empty() { &self.order } else { &self.keys }
    }

    /// Every file that it names.
    pub fn all_files(&self) -> impl Iterator<Item = &DataFile> {
        let Memory { erased, applied, expired, .. } = &self.memory;
        self.files.iter().chain(erased).chain(applied).chain(expired.values().flat_map(|expired| &expired.files))
    }
}

/// State that holds whatever the table's query is, and so is kept when a view is computed anew.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// What the digests are keyed with. Empty until there is one.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub salt: String,
    /// Digests of the keys or rows that must not come back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub erased: Vec<DataFile>,
    /// The columns that those are digests of, unless they are the keys of APPLY CHANGES.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub erased_by: Vec<String>,
    /// Digests of the applied events that had no position of their own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub applied: Vec<DataFile>,
    /// For a stream that is kept like a view: what retention rules took from its sources, by the key of each.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub expired: BTreeMap<String, Expired>,
    /// For a hidden copy of a stream: the columns that a purge has blanked, since the dataset's query did not read them.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub blanked: BTreeSet<String>,
    /// Rows were deleted by hand, so the view's state has to be computed again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_stale: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Expired {
    /// They have the source's columns.
    pub files: Vec<DataFile>,
    /// Columns that the query did not read, and that are NULL in some of the files.
    pub omitted: BTreeSet<String>,
    /// The ordinals of rows that the source may still have, and whose totals were deleted by hand. In order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub forgotten: Vec<std::ops::Range<i64>>,
}

impl Expired {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.forgotten.is_empty()
    }
}
