//! Which files a batch takes. It is decided from the ledger and the options alone.

use std::sync::Arc;

use alluvium_api::Result;
use alluvium_lake::checkpoint::{FileState, LedgerEntry};
use alluvium_pipeline::Format;
use alluvium_sql::time::SECOND;
use alluvium_worker::FlowJob;
use itertools::Itertools;

use super::folder::Folder;
use super::inbox::{Inbox, is_continuous};
use super::{Ledger, Listed};

const MAX_FILES: u64 = 1000;

/// What to do with a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Read,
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
}

impl Judge<'_> {
    pub fn step(&self, file: &Listed) -> Option<Step> {
        let entry = self.ledger.get(&file.path);
        let is_same = entry.is_some_and(|entry| (entry.size, entry.modified) == (file.size, file.modified));
        match entry.map(|entry| entry.state) {
            Some(FileState::Changed) if self.allows_overwrites && !self.is_skipped(&file.path) => Some(Step::Read),
            Some(_) if is_same || self.is_skipped(&file.path) => None,
            None if self.is_skipped(&file.path) || (self.skips_existing && self.was_there(file)) => {
                Some(Step::Note(FileState::Skipped))
            }
            Some(FileState::Read | FileState::Changed) if !self.allows_overwrites => {
                Some(Step::Note(FileState::Changed))
            }
            _ => Some(Step::Read),
        }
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

/// The files of one batch.
pub struct Choice {
    pub read: Vec<Listed>,
    pub noted: Vec<(Listed, FileState)>,
    /// Files that are ready and wait for the next batch, and files that are not ready.
    pub held_back: usize,
    pub waiting: usize,
    /// Some of those that are held back, for a first batch to take columns from.
    pub following: Vec<Listed>,
}

pub fn choose(inbox: &Inbox, judge: &Judge) -> Result<Choice> {
    let (job, options) = (judge.job, &judge.folder.files.options);
    let (ready, waiting, _) = inbox.sort(job);
    if !waiting.is_empty() && !is_continuous(job) {
        let names = name_some(waiting.iter().map(|file| judge.folder.full_path(&file.path)));
        job.notes.warn(format!("{names} will be read by a later run: the Parquet footer has not been written yet"));
    }
    let (mut unread, mut noted) = (Vec::new(), Vec::new());
    for (file, is_ready) in ready.into_iter().map(|file| (file, true)).chain(waiting.iter().map(|file| (*file, false)))
    {
        match judge.step(file) {
            Some(Step::Read) if is_ready => unread.push(file),
            Some(Step::Note(state)) if is_ready || judge.skips_existing => noted.push((file.clone(), state)),
            _ => {}
        }
    }
    let total = unread.len();
    // The rows of a full load lose ties, which can be said only of a whole batch.
    if judge.folder.files.format == Some(Format::Dms) && unread.iter().any(|file| file.is_full_load()) {
        unread.retain(|file| file.is_full_load());
    }
    let (most_files, most_bytes) = (options.number("maxFilesPerTrigger", 1)?, options.bytes("maxBytesPerTrigger")?);
    let mut following = Vec::new();
    if !job.task.unlimited {
        let sums = unread.iter().scan(0, |sum, file| Some(*sum + file.size).inspect(|next| *sum = *next));
        let fitting = sums.take_while(|sum| *sum <= most_bytes.unwrap_or(u64::MAX)).count().max(1);
        let rest = unread.drain(fitting.min(most_files.unwrap_or(MAX_FILES) as usize).min(unread.len())..);
        following = rest.take(MAX_FILES as usize).filter(|_| judge.ledger.position.schema.is_none()).cloned().collect();
    }
    Ok(Choice {
        following,
        held_back: total - unread.len(),
        waiting: waiting.len(),
        read: unread.into_iter().cloned().collect(),
        noted,
    })
}

impl Choice {
    /// What the ledger gains.
    pub fn entries(&self, judge: &Judge) -> Vec<LedgerEntry> {
        let entry = |(file, state): (&Listed, FileState)| {
            let read_in = judge.ledger.get(&file.path).filter(|_| state == FileState::Changed).map(|entry| entry.batch);
            let batch = read_in.unwrap_or(judge.job.before.batches + 1);
            LedgerEntry { path: file.path.clone(), size: file.size, modified: file.modified, batch, state }
        };
        let noted = self.noted.iter().map(|(file, state)| (file, *state));
        noted.chain(self.read.iter().map(|file| (file, FileState::Read))).map(entry).collect()
    }

    pub fn warn_of_changes(&self, judge: &Judge) {
        let changed = self.noted.iter().filter(|(_, state)| *state == FileState::Changed);
        let paths = changed.map(|(file, _)| judge.folder.full_path(&file.path)).collect_vec();
        if !paths.is_empty() {
            let names = name_some(paths.into_iter());
            judge.job.notes.warn(format!(
                "{names} changed after being read, and will not be read again without allowOverwrites => true"
            ));
        }
    }
}

pub fn name_some(names: impl ExactSizeIterator<Item = String>) -> String {
    match (names.len(), names.take(3).join(", ")) {
        (..=3, shown) => shown,
        (count, shown) => format!("{shown} and {} more files", count - 3),
    }
}
