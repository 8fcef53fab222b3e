//! What a worker proposes: files that it has written, and what they mean for the table.

use alluvium_core::{ChangeId, CheckpointId};
use alluvium_delta::{DataFile, Edited, Metadata, Ordinals};
use serde::{Deserialize, Serialize};

use crate::position::FlowState;
use crate::state::State;

/// What may have been committed between the version that a change was made against and its own commit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Isolation {
    /// Anything that leaves the metadata, and the files that it removes, alone. For appends and compaction.
    #[default]
    Files,
    /// Compaction, and appends that did not read the table. For a statement that keeps losing to those.
    BlindAppends,
    /// Anything that leaves the rows as they are. For statements that read the table.
    Rows,
    /// Nothing. For changes that rest on all of the table's rows or state.
    Table,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Change {
    /// Recorded in the commit, so that a change which is sent twice is committed once.
    pub id: ChangeId,
    /// The name in the table's history, such as `MERGE`.
    pub operation: String,
    pub isolation: Isolation,
    /// Set if the table is created, or its schema or properties change.
    pub metadata: Option<Metadata>,
    /// Files of new rows. Their ordinals start at 0, and the catalog moves them behind the table's.
    pub added: Vec<DataFile>,
    /// Files of rows that the table had already: under a new deletion vector, or copied.
    pub kept: Vec<DataFile>,
    pub removed: Vec<DataFile>,
    /// Files whose rows were only moved, and the files that they were moved to.
    pub compacted: Vec<DataFile>,
    pub compacted_into: Vec<DataFile>,
    /// Change data files.
    pub feed: Vec<DataFile>,
    /// A flow's name and where it now stands.
    pub flow: Option<(String, FlowState)>,
    pub state: Option<State>,
    /// For RESTORE: the version that is restored.
    pub restores: Option<alluvium_delta::Version>,
    /// For RESTORE: the checkpoint to go back to.
    pub rewind: Option<CheckpointId>,
    pub quarantine: Option<Box<Change>>,
}

impl Change {
    pub fn new(operation: &str, isolation: Isolation) -> Self {
        Self { id: ChangeId::random(), operation: operation.to_owned(), isolation, ..Self::default() }
    }

    pub fn take_in(&mut self, Edited { added, kept, removed, feed }: Edited) {
        self.added.extend(added);
        self.kept.extend(kept);
        self.removed.extend(removed);
        self.feed.extend(feed);
    }

    pub fn changes_rows(&self) -> bool {
        !(self.added.is_empty() && self.kept.is_empty() && self.removed.is_empty())
    }

    /// It only adds rows, and they do not rest on those that the table has.
    pub fn is_blind_append(&self) -> bool {
        self.isolation == Isolation::Files
            && self.kept.is_empty()
            && self.removed.is_empty()
            && self.compacted.is_empty()
    }

    pub fn does_something(&self) -> bool {
        self.changes_rows() || self.metadata.is_some() || self.state.is_some()
    }

    pub fn rows_added(&self) -> u64 {
        self.added.iter().filter_map(DataFile::live_rows).sum()
    }

    pub fn rows_removed(&self) -> u64 {
        let rows = |files: &[DataFile]| files.iter().filter_map(DataFile::live_rows).sum::<u64>();
        rows(&self.removed).saturating_sub(rows(&self.kept))
    }

    /// Moves the new rows' ordinals to start at `first`. Returns the ordinal after them.
    pub fn place_rows(&mut self, first: i64) -> i64 {
        let mut next = first;
        for file in &mut self.added {
            let Some(own) = file.ordinals() else { continue };
            next = next.max(first + own.last + 1);
            file.set_ordinals(Ordinals {
                first: first + own.first,
                last: first + own.last,
                base: own.base.map(|base| first + base),
            });
        }
        next
    }

    /// Takes in the new files of a change that was written beside this one. Their rows arrive after this one's.
    pub fn append(&mut self, mut other: Change) {
        other.place_rows(self.place_rows(0));
        self.added.append(&mut other.added);
        self.feed.append(&mut other.feed);
        match (&mut self.quarantine, other.quarantine) {
            (Some(own), Some(mut other)) => {
                // One may have needed a column for rescued data.
                let both = own.metadata.take().into_iter().chain(other.metadata.take());
                own.metadata = both.reduce(|a, b| if b.schema_string.len() > a.schema_string.len() { b } else { a });
                own.append(*other);
            }
            (own, other) => *own = own.take().or(other),
        }
    }
}
