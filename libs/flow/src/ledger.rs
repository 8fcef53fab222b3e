//! The record of which files a stream has read. It is part of the checkpoint, so it changes exactly when rows are committed.
//!
//! The newest entries are in the checkpoint itself. Older ones are in immutable segments, each more than twice the size of
//! the next, so an entry is rewritten, and a lookup made, only a logarithmic number of times.

use std::sync::Arc;

use alluvium_core::{Result, world};
use alluvium_delta::Table;
use itertools::Itertools;

use crate::Checkpoints;
use crate::position::{FilesPosition, LedgerEntry};

const INLINE_ENTRIES: usize = 64;
/// What an entry takes in memory, apart from its path.
const ENTRY_BYTES: usize = 200;

struct Segment {
    entries: foldhash::HashMap<String, LedgerEntry>,
    /// The paths of local files, by their identity.
    paths: foldhash::HashMap<u64, String>,
}

pub struct Ledger {
    pub position: FilesPosition,
    /// Oldest first. The last holds the inline entries.
    segments: Vec<Arc<Segment>>,
}

fn index(entries: impl IntoIterator<Item = LedgerEntry>) -> Arc<Segment> {
    let entries: foldhash::HashMap<_, _> = entries.into_iter().map(|entry| (entry.path.clone(), entry)).collect();
    let known = entries.values().filter_map(|entry| Some((entry.content?.identity, &entry.path)));
    let paths = known.filter(|(identity, _)| *identity != 0).map(|(identity, path)| (identity, path.clone())).collect();
    Arc::new(Segment { entries, paths })
}

/// Segments are kept in the cache of files, which bounds what all streams hold together.
async fn segment(table: &Table, name: &str) -> Result<Arc<Segment>> {
    let load = async {
        let entries = table.read_ledger_segment(name).await?;
        let bytes = entries.iter().map(|entry| ENTRY_BYTES + 3 * entry.path.len()).sum();
        Ok((index(entries), bytes))
    };
    table.root.child(name)?.decoded("ledger", load).await
}

impl Ledger {
    /// `table` has the segments.
    pub async fn open(table: &Table, position: FilesPosition) -> Result<Self> {
        let stored = position.segments.iter().map(|(name, _)| segment(table, name));
        let mut segments = futures::future::try_join_all(stored).await?;
        segments.push(index(position.recent.iter().cloned()));
        Ok(Self { position, segments })
    }

    pub fn get(&self, path: &str) -> Option<&LedgerEntry> {
        self.segments.iter().rev().find_map(|segment| segment.entries.get(path))
    }

    pub fn by_identity(&self, identity: u64) -> Option<&LedgerEntry> {
        let mut entries = self.segments.iter().rev().filter_map(|segment| self.get(segment.paths.get(&identity)?));
        entries.find(|entry| entry.content.is_some_and(|content| content.identity == identity))
    }

    /// The newest entry of each file.
    pub fn entries(&self) -> impl Iterator<Item = &LedgerEntry> {
        self.segments.iter().rev().flat_map(|segment| segment.entries.values()).unique_by(|entry| &entry.path)
    }

    /// The position with more entries. Where segments are merged, entries that `keeps` refuses are forgotten.
    pub async fn with(
        &self,
        table: &Table,
        added: Vec<LedgerEntry>,
        keeps: impl Fn(&LedgerEntry) -> bool,
    ) -> Result<FilesPosition> {
        let mut position = self.position.clone();
        let paths: foldhash::HashSet<_> = added.iter().map(|entry| &entry.path).collect();
        position.recent.retain(|entry| !paths.contains(&entry.path));
        position.recent.extend(added);
        if position.recent.len() <= INLINE_ENTRIES {
            return Ok(position);
        }
        let recent = std::mem::take(&mut position.recent);
        let mut merged: Vec<_> = recent.iter().collect();
        while position.segments.pop_if(|(_, count)| *count <= 2 * merged.len()).is_some() {
            merged.extend(self.segments[position.segments.len()].entries.values());
        }
        let mut merged: Vec<_> =
            merged.into_iter().unique_by(|entry| &entry.path).filter(|entry| keeps(entry)).collect();
        merged.sort_unstable_by_key(|entry| (entry.batch, &entry.path));
        let name = format!("_alluvium/ledger/{:016x}.json", world::unique_id());
        table.root.child(&name)?.write(serde_json::to_vec(&merged)?).await?;
        position.segments.push((name, merged.len()));
        Ok(position)
    }
}
