//! What is to be done with one file, given what has been read.

use std::sync::Arc;

use alluvium_flow::position::{Content, FileState, LedgerEntry};
use alluvium_formats::time::SECOND;
use alluvium_worker::FlowJob;

use super::content::{Likeness, Sequel};
use super::folder::Folder;
use super::inbox::is_continuous;
use super::{Ledger, Listed};

/// What to do with a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Read,
    /// Only the text from this offset on is new.
    ReadFrom(u64),
    /// It has grown, and what was read of it ended in the middle of a record.
    Refuse,
    /// Only the ledger changes.
    Note(FileState),
}

/// Decides by the ledger what each file means to one batch.
pub struct Judge<'a> {
    pub job: &'a FlowJob,
    pub folder: Arc<Folder>,
    pub ledger: Ledger,
    pub allows_overwrites: bool,
    /// The stream is new, and is not to read the files that are already there.
    pub skips_existing: bool,
    /// The paths that `SKIP FILE` was given before the table had a checkpoint.
    pub first_skips: Vec<String>,
    /// While the flow reads input anew: the ledger that it had come to.
    pub ceiling: Option<Ledger>,
}

impl Judge<'_> {
    pub fn step(&self, file: &Listed) -> Option<Step> {
        let Some(entry) = self.ledger.get(&file.path).filter(|entry| entry.state != FileState::Moved) else {
            let is_skipped = self.is_skipped(&file.path) || (self.skips_existing && self.was_there(file));
            return Some(if is_skipped { Step::Note(FileState::Skipped) } else { Step::Read });
        };
        let is_in_place = |read: Content| match entry.state {
            FileState::Read if file.tag.is_some() => self.folder.likeness(file, &read) == Likeness::Same,
            _ => true,
        };
        let is_same =
            (entry.size, entry.modified) == (file.size, file.modified) && entry.content.is_none_or(is_in_place);
        match entry.state {
            _ if self.reloads(file) => Some(Step::Read),
            FileState::Changed if self.allows_overwrites && !self.is_skipped(&file.path) => Some(Step::Read),
            _ if is_same || self.is_skipped(&file.path) => None,
            FileState::Skipped => Some(Step::Read),
            _ => Some(self.step_after_change(file, entry)),
        }
    }

    fn step_after_change(&self, file: &Listed, entry: &LedgerEntry) -> Step {
        let (folder, length) = (&self.folder, entry.content.map_or(entry.size, |read| read.length));
        // A replay may have read only the start of the file, and then leaves no time in the entry.
        let reads_again = self.allows_overwrites && entry.modified != 0;
        match entry.content.map(|read| folder.likeness(file, &read)) {
            Some(Likeness::Same) if !reads_again || folder.is_digested_whole(file, length) => {
                Step::Note(FileState::Read)
            }
            _ if reads_again => Step::Read,
            likeness if folder.is_full_load(file) && (likeness.is_some() || file.size != length) => Step::Read,
            Some(Likeness::Longer) => match folder.sequel(file, length) {
                Some(Sequel::At(from)) => Step::ReadFrom(from),
                Some(Sequel::Broken) => Step::Refuse,
                None => Step::Note(FileState::Changed),
            },
            _ => Step::Note(FileState::Changed),
        }
    }

    /// The file as a batch reads it. `None` if that has to wait for the end of a replay.
    pub(crate) fn part_of(&self, file: &Listed, from: u64) -> Option<Listed> {
        let Some(ceiling) = &self.ceiling else { return Some(Listed { from, ..file.clone() }) };
        let is_read = |entry: &&LedgerEntry| matches!(entry.state, FileState::Read | FileState::Changed);
        let length = |entry: &LedgerEntry| match entry.content {
            Some(read) => (self.folder.likeness(file, &read) != Likeness::Other).then_some(read.length),
            None => Some(file.size),
        };
        let length = [ceiling.get(&file.path), ceiling.by_identity(file.identity)]
            .into_iter()
            .flatten()
            .filter(is_read)
            .find_map(length)?;
        let reached = self.ledger.get(&file.path).and_then(|entry| entry.content).filter(|_| from > 0);
        let until = Some(length).filter(|length| *length < file.size);
        reached.is_none_or(|reached| reached.length < length).then(|| Listed { from, until, ..file.clone() })
    }

    /// Whether RELOAD FILE has asked for it. That waits for the end of a replay.
    pub fn reloads(&self, file: &Listed) -> bool {
        self.ceiling.is_none() && self.ledger.get(&file.path).is_some_and(|entry| entry.is_to_reload)
    }

    /// A file keeps its origin for as long as rows are read under its name.
    pub fn origin_of(&self, file: &Listed) -> Option<i64> {
        match self.ledger.get(&file.path) {
            Some(entry) if matches!(entry.state, FileState::Read | FileState::Changed) => entry.origin,
            _ => Some((alluvium_core::world::random() >> 12) as i64 + 1),
        }
    }

    /// Whether reading the file takes the place of what was read under its name.
    pub fn replaces(&self, file: &Listed) -> bool {
        file.from == 0
            && self
                .ledger
                .get(&file.path)
                .is_some_and(|entry| matches!(entry.state, FileState::Read | FileState::Changed))
    }

    /// When the update began. An object's time is cut to whole seconds, and in doubt it counts as new.
    fn was_there(&self, file: &Listed) -> bool {
        let arrived = if file.touched > 0 { file.touched } else { file.modified + SECOND };
        !is_continuous(self.job) || arrived <= self.job.task.update_start
    }

    /// `SKIP FILE` takes a full path, or one from the source's folder or from any folder above it.
    pub fn is_skipped(&self, path: &str) -> bool {
        let is_meant = |given: &String| {
            let given = given.trim_start_matches("file://").trim_start_matches("./");
            let written = format!("{}/{path}", self.folder.files.written.trim_end_matches('/'));
            let ends =
                |full: &str| full.strip_suffix(given).is_some_and(|start| start.is_empty() || start.ends_with('/'));
            given.len() >= path.len() && (ends(&self.folder.full_path(path)) || ends(&written))
        };
        self.job.checkpoint.state.skipped.iter().chain(&self.first_skips).any(is_meant)
    }
}
