//! Which files a batch takes. It is decided from the ledger and the options alone.

use alluvium_core::{Error, Result};
use alluvium_flow::position::{Content, FileState, LedgerEntry};
use alluvium_worker::Order;
use itertools::Itertools;

use super::Listed;
use super::inbox::{Inbox, is_continuous};
use super::judge::{Judge, Step};

const MAX_FILES: u64 = 1000;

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
    unread.iter_mut().for_each(|file| file.origin = judge.origin_of(file));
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
                origin: read.and_then(|entry| entry.origin),
                is_to_reload: read.is_some_and(|entry| entry.is_to_reload),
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
                origin: file.origin,
                is_to_reload: false,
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
                "{names} changed after being read, and will not be read again without allowOverwrites => true; \
                 ALTER TABLE .. RELOAD FILE replaces a file's rows"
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
