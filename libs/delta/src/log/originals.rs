//! The files that another engine's OPTIMIZE has joined. Its copies lack the order of arrival and our hidden columns, but the
//! log says what they were made of, and those files stay until they are vacuumed.

use std::sync::Arc;

use alluvium_core::{Kind, Result};

use crate::{DataFile, Snapshot, Table};

/// How far back the log is searched.
const MOST_COMMITS: i64 = 10_000;

#[derive(Debug, Default)]
pub struct Originals {
    /// The snapshot's rows in order of arrival, with each copy replaced by its originals where that is possible.
    pub files: Vec<Arc<DataFile>>,
    /// Some copy could not be replaced.
    pub is_unordered: bool,
}

/// A checkpoint of the log says of every file that it changed no data, so only the file's commit can settle it.
fn may_be_copy(file: &DataFile) -> bool {
    file.ordinals().is_none() && !file.data_change
}

impl Table {
    pub async fn originals(&self, snapshot: &Snapshot) -> Result<Originals> {
        let mut found = Originals { files: snapshot.files(), is_unordered: false };
        let mut doubtful: Vec<_> = found.files.iter().filter(|file| may_be_copy(file)).cloned().collect();
        for version in ((snapshot.version - MOST_COMMITS).max(0)..=snapshot.version).rev() {
            if doubtful.is_empty() {
                break;
            }
            let Some(commit) = unless_gone(self.read_commit(version).await)? else { break };
            let is_new = |file: &DataFile| {
                commit.added.iter().any(|added| added.key() == file.key())
                    && commit.removed.iter().all(|old| old.key() != file.key())
            };
            let settled = doubtful.extract_if(.., |file| is_new(file)).count();
            let copies: Vec<_> = commit.added.iter().filter(|file| may_be_copy(file)).collect();
            if settled == 0 || copies.is_empty() {
                continue;
            }
            let is_intact = copies.iter().all(|copy| found.files.iter().any(|file| file.is_same(copy)));
            match self.still_there(&commit.removed, version - 1).await?.filter(|_| is_intact) {
                Some(originals) => {
                    found.files.retain(|file| !copies.iter().any(|copy| file.is_same(copy)));
                    doubtful.extend(originals.iter().filter(|file| may_be_copy(file)).cloned());
                    found.files.extend(originals);
                }
                None => found.is_unordered = true,
            }
        }
        found.is_unordered |= !doubtful.is_empty();
        super::snapshot::sort_by_arrival(&mut found.files);
        Ok(found)
    }

    /// The files with all that `version` said of them, unless one has been vacuumed.
    async fn still_there(&self, removed: &[Arc<DataFile>], version: i64) -> Result<Option<Vec<Arc<DataFile>>>> {
        let Some(before) = unless_gone(self.at(version).await)? else { return Ok(None) };
        let mut files = before.files();
        files.retain(|file| removed.iter().any(|removed| removed.key() == file.key()));
        for file in &files {
            for place in [Some(file.location(&self.root)?), file.vector_location(&self.root)?].iter().flatten() {
                if place.head().await?.is_none() {
                    return Ok(None);
                }
            }
        }
        Ok(Some(files))
    }
}

fn unless_gone<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind == Kind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
