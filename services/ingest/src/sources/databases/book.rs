//! What a journal knows of its database. It is stored in the journal's checkpoint.
//!
//! A journal has a clock of its own: the time of each transaction's commit, moved on where needed so that it always rises.
//! Every time here is on that clock, in microseconds, and so also names a place between two transactions.

use std::collections::{BTreeMap, BTreeSet};

use alluvium_api::v1;
use alluvium_core::{Result, world};
use alluvium_databases::{Handles, Name, Position, Sight, Stale, Structure};
use alluvium_flow::position::JournalPosition;
use alluvium_flow::state::State;
use alluvium_pipeline::TableName;
use alluvium_pipeline::options::Options;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Book {
    pub handles: Handles,
    /// `None` until the database keeps its log for us.
    pub position: Option<Position>,
    pub clock: i64,
    /// The last `_sequence` that was given out.
    pub sequence: i64,
    /// A table is about to be copied again. No reader moves until it has been, so that they all stay at one commit.
    pub is_held: bool,
    /// From each [spelling] of a table's name to its key in `tables`.
    pub names: BTreeMap<String, String>,
    pub tables: BTreeMap<String, Entry>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Entry {
    /// What its files and its readers know it by.
    pub id: i64,
    pub name: Name,
    /// `None` until the table can be followed.
    pub structure: Option<Structure>,
    /// Why it cannot be followed just now.
    pub refusal: Option<v1::Problem>,
    /// Why readers that know it by an earlier id cannot go on.
    pub broken: Option<String>,
    /// The log says that the catalog has something new for it.
    pub needs_look: bool,
    /// Mirrors, and streams of events, need a copy that was begun after this time.
    pub mirrors_stale: i64,
    pub streams_stale: i64,
    /// The last event that has been taken out of the journal.
    pub trimmed: i64,
    pub copy: Option<Copy>,
    pub readers: Vec<Reader>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Copy {
    /// When it was begun, which is also its id.
    pub start: i64,
    /// The time and the sequence of its rows. Those of a blurred copy are set when it is whole.
    pub time: i64,
    pub sequence: i64,
    /// Events that it has seen are marked, and passed over by the readers that take it.
    pub sight: Sight,
    /// Its ranges show different moments. The events until it is whole then replace the rows of their keys.
    pub is_blurred: bool,
    /// One of those events could not replace a row.
    pub is_fragile: bool,
    /// `None` once all its rows have been read.
    pub cursor: Option<String>,
    /// The log has come as far as its last range.
    pub is_whole: bool,
    /// The [ids](Reader::id) of the readers that had no copy yet.
    pub made_for: BTreeSet<String>,
    pub rows: u64,
    pub expected_rows: u64,
}

/// One source of one flow.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Reader {
    pub table: TableName,
    pub flow: String,
    pub source: String,
    pub is_mirror: bool,
}

impl Reader {
    /// A full refresh is a reader of its own.
    pub fn id(&self, rebuild: Option<i64>) -> String {
        format!("{} {} {}", self.table, self.flow, rebuild.unwrap_or(0))
    }
}

/// How a source names its table.
pub(super) fn spelling(options: &Options) -> String {
    ["schema", "table"].map(|name| options.text(name).unwrap_or_default()).join("\n")
}

pub(super) fn key(name: &Name) -> String {
    format!("{}\n{}", name.schema, name.table)
}

impl Book {
    pub fn of(state: &State) -> Result<Self> {
        Ok(state.journal.as_ref().map(|journal| Self::deserialize(&journal.content)).transpose()?.unwrap_or_default())
    }

    /// As [`Self::of`], with only the table of this spelling.
    pub fn of_one(state: &State, spelling: &str) -> Result<Option<(Self, Entry)>> {
        let Some(content) = state.journal.as_ref().map(|journal| &journal.content) else { return Ok(None) };
        let Some(entry) = content["names"][spelling].as_str().and_then(|key| content["tables"].get(key)) else {
            return Ok(None);
        };
        let (clock, is_held) = (i64::deserialize(&content["clock"])?, bool::deserialize(&content["is_held"])?);
        Ok(Some((Self { clock, is_held, ..Self::default() }, Entry::deserialize(entry)?)))
    }

    /// Moves the clock on, to `time` if that is later.
    pub fn tick(&mut self, time: i64) -> i64 {
        self.clock = time.max(self.clock + 1);
        self.clock
    }
}

/// What a reader needs next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    Events,
    /// It has the table as it was, and the events since then, but that is no longer enough.
    Repair,
    Copy,
    /// It has lost events, and only a full refresh mends that.
    Nothing,
}

impl Entry {
    pub fn new(name: Name) -> Self {
        Self { id: world::unique_id(), name, ..Self::default() }
    }

    /// Starts anew, without those who have read it so far.
    pub fn break_off(&mut self, why: String) {
        *self = Self { broken: Some(why), readers: std::mem::take(&mut self.readers), ..Self::new(self.name.clone()) };
    }

    pub fn make_stale(&mut self, stale: Stale, now: i64) {
        if stale >= Stale::Mirrors {
            self.mirrors_stale = now;
            self.drop_unfinished_copy();
        }
        if stale == Stale::Everybody {
            self.streams_stale = now;
        }
    }

    pub fn drop_unfinished_copy(&mut self) {
        self.copy.take_if(|copy| !copy.is_whole);
    }

    fn stale_at(&self, is_mirror: bool) -> i64 {
        if is_mirror { self.mirrors_stale } else { self.streams_stale }
    }

    pub fn need(&self, is_mirror: bool, position: Option<&JournalPosition>) -> Need {
        let has_gaps = self.structure.as_ref().is_some_and(|structure| structure.table.whole_rows.is_some());
        match position {
            None if !is_mirror && has_gaps => Need::Nothing,
            None => Need::Copy,
            Some(at) if at.table != self.id && self.broken.is_some() => Need::Nothing,
            Some(at) if at.table != self.id || at.time < self.trimmed => {
                if is_mirror {
                    Need::Copy
                } else {
                    Need::Nothing
                }
            }
            Some(at) if at.copied <= self.stale_at(is_mirror) => Need::Repair,
            Some(_) => Need::Events,
        }
    }

    /// The copy that meets a reader's need, even if it is not whole yet.
    pub fn copy_for(&self, need: Need, is_mirror: bool, id: &str) -> Option<&Copy> {
        let copy = self.copy.as_ref().filter(|copy| copy.start > self.stale_at(is_mirror));
        copy.filter(|copy| need == Need::Repair || (need == Need::Copy && copy.made_for.contains(id)))
    }
}
