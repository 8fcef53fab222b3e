//! Which files a batch takes. It is decided from the ledger and the options alone.

use std::sync::Arc;

use alluvium_api::{Error, Result};
use alluvium_lake::checkpoint::Content;
use alluvium_lake::checkpoint::{FileState, LedgerEntry};
use alluvium_worker::Order;

use alluvium_sql::time::SECOND;
use alluvium_worker::FlowJob;
use itertools::Itertools;

use super::content::{Likeness, Sequel};
use super::folder::Folder;
use super::inbox::{Inbox, is_continuous};
use super::{Ledger, Listed};

const MAX_FILES: u64 = 1000;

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
    fn part_of(&self, file: &Listed, from: u64) -> Option<Listed> {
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

/// The files of one batch.
#[derive(Default)]
pub struct Choice {
    pub order: Order,
    /// Entries that follow renamed files, and those files. A batch that has any reads nothing.
    pub moves: (Vec<LedgerEntry>, Vec<Listed>),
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
    let moves = super::moves::find(judge, ready.iter().copied().chain(waiting.iter().map(|(file, _)| *file)));
    if !moves.0.is_empty() {
        return Ok(Choice { moves, held_back: 1, ..Choice::default() });
    }
    for (why, files) in waiting.iter().filter(|_| !is_continuous(job)).into_group_map_by(|(_, why)| why) {
        let names = name_some(files.iter().map(|(file, _)| judge.folder.full_path(&file.path)));
        job.notes.warn(format!("{names} will be read by a later run: {why}"));
    }

    let (mut unread, mut noted) = (Vec::new(), Vec::new());
    for (file, is_ready) in
        ready.into_iter().map(|file| (file, true)).chain(waiting.iter().map(|(file, _)| (*file, false)))
    {
        match judge.step(file) {
            Some(Step::Read) if is_ready => unread.extend(judge.part_of(file, 0)),
            Some(Step::ReadFrom(from)) if is_ready => unread.extend(judge.part_of(file, from)),
            Some(Step::Refuse) if is_ready && judge.ceiling.is_none() => return Err(was_cut_off(judge, file)),
            Some(Step::Note(state)) if is_ready || judge.skips_existing => noted.push((file.clone(), state)),
            _ => {}
        }
    }
    let total = unread.len();
    let order = keep_one_kind(&mut unread, judge);

    let (most_files, most_bytes) = (options.number("maxFilesPerTrigger", 1)?, options.bytes("maxBytesPerTrigger")?);
    let mut following = Vec::new();
    if !job.task.unlimited {
        let sums =
            unread.iter().scan(0, |sum, file| Some(*sum + file.length() - file.from).inspect(|next| *sum = *next));
        let fitting = sums.take_while(|sum| *sum <= most_bytes.unwrap_or(u64::MAX)).count().max(1);
        let rest = unread.drain(fitting.min(most_files.unwrap_or(MAX_FILES) as usize).min(unread.len())..);
        following = rest.take(MAX_FILES as usize).filter(|_| judge.ledger.position.schema.is_none()).collect();
    }
    Ok(Choice { following, held_back: total - unread.len(), waiting: waiting.len(), read: unread, noted, order, moves })
}

/// A batch has DMS's changes, or a first full load, or one that is done again, since their rows are placed differently.
fn keep_one_kind(unread: &mut Vec<Listed>, judge: &Judge) -> Order {
    let is_load = |file: &Listed| judge.folder.is_full_load(file);
    let again = unread.iter().filter(|file| is_load(file) && judge.replaces(file)).map(|file| file.modified).min();
    let reloaded = again.or(judge.ledger.position.reloaded);
    let began = unread.iter().filter(|file| is_load(file)).map(|file| file.modified).min();
    let Some(began) = began else { return Order::Arrival };
    // Changes that arrived before a load is done again are in it already, and must not follow it.
    if reloaded.is_some() && unread.iter().any(|file| !is_load(file) && file.modified < began) {
        unread.retain(|file| !is_load(file) && file.modified < began);
        return Order::Arrival;
    }
    unread.retain(is_load);
    if reloaded.is_some() { Order::Reloaded } else { Order::LosesTies }
}

fn was_cut_off(judge: &Judge, file: &Listed) -> Error {
    let (path, table) = (judge.folder.full_path(&file.path), &judge.job.table.name);
    let error = Error::failed(format!(
        "{path} ended in the middle of a record when it was read, and that record has since been continued"
    ));
    error.with_help(format!("rebuild `{table}` with --full-refresh, or leave the rest out with ALTER TABLE .. SKIP FILE; a longer `settleTime` waits for a slow writer"))
}

impl Choice {
    /// What the ledger gains.
    pub fn entries(&self, judge: &Judge) -> Vec<LedgerEntry> {
        let (folder, batch) = (&judge.folder, judge.job.before.batches + 1);
        let noted = |(file, state): &(Listed, FileState)| {
            let read = judge.ledger.get(&file.path).filter(|_| *state != FileState::Skipped);
            let identity = |content: Content| if *state == FileState::Read { file.identity } else { content.identity };
            let content =
                read.and_then(|entry| entry.content).map(|content| Content { identity: identity(content), ..content });
            let batch = read.map_or(batch, |entry| entry.batch);
            LedgerEntry {
                path: file.path.clone(),
                size: file.size,
                modified: file.modified,
                batch,
                state: *state,
                content,
            }
        };
        let read = |file: &Listed| {
            let (size, modified) = (file.length(), if file.until.is_some() { 0 } else { file.modified });
            LedgerEntry {
                path: file.path.clone(),
                size,
                modified,
                batch,
                state: FileState::Read,
                content: folder.content(file, size),
            }
        };
        self.moves.0.iter().cloned().chain(self.noted.iter().map(noted)).chain(self.read.iter().map(read)).collect()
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
