//! A folder as a stream. Each file is read once, whatever its name or age, because the ledger alone says what is new.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use alluvium_api::{Error, Result};
use alluvium_lake::checkpoint::{FileState, FilesPosition, LedgerEntry, Position};
use alluvium_pipeline::{Files, Format, Source};
use alluvium_worker::{FlowJob, Intake, News};
use itertools::Itertools;
use tokio::sync::OwnedMutexGuard;

use super::columns::Look;
use super::folder::Folder;
use super::inbox::{Inbox, is_continuous};
use super::ledger::{Ledger, Ledgers};
use super::scan::FileScan;
use super::{Listed, Watcher};
use crate::decode::{Certainty, Evolution, Remembered};
use crate::service::{Attempt, key_of};

const MAX_FILES: u64 = 1000;
/// An inbox that no task has asked for in this long belongs to a flow that has stopped.
const INBOX_LIFE: Duration = Duration::from_secs(3600);

type Shared = Arc<tokio::sync::Mutex<Inbox>>;

#[derive(Default)]
pub struct Streams {
    pub watcher: Arc<Watcher>,
    pub ledgers: Ledgers,
    inboxes: parking_lot::Mutex<HashMap<String, (Instant, Files, Shared)>>,
}

/// What to do with a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Step {
    Read,
    /// Only the ledger changes.
    Note(FileState),
}

/// Decides by the ledger what each file means to one batch.
struct Judge<'a> {
    job: &'a FlowJob,
    folder: Arc<Folder>,
    ledger: Ledger,
    allows_overwrites: bool,
    /// The stream is new, and is not to read the files that are already there.
    skips_existing: bool,
}

impl Judge<'_> {
    fn step(&self, file: &Listed) -> Option<Step> {
        let entry = self.ledger.get(&file.path);
        let is_same = entry.is_some_and(|entry| (entry.size, entry.modified) == (file.size, file.modified));
        match entry.map(|entry| entry.state) {
            Some(FileState::Changed) if self.allows_overwrites && !self.is_skipped(&file.path) => Some(Step::Read),
            Some(_) if is_same || self.is_skipped(&file.path) => None,
            None if self.is_skipped(&file.path)
                || (self.skips_existing && file.touched <= self.job.task.update_start) =>
            {
                Some(Step::Note(FileState::Skipped))
            }
            Some(FileState::Read | FileState::Changed) if !self.allows_overwrites => {
                Some(Step::Note(FileState::Changed))
            }
            _ => Some(Step::Read),
        }
    }

    /// `SKIP FILE` takes a full path, or one from the source's folder or from any folder above it.
    fn is_skipped(&self, path: &str) -> bool {
        let is_meant = |given: &String| {
            let given = given.trim_start_matches("file://").trim_start_matches("./");
            let written = format!("{}/{path}", self.folder.files.written.trim_end_matches('/'));
            let ends =
                |full: &str| full.strip_suffix(given).is_some_and(|start| start.is_empty() || start.ends_with('/'));
            given.len() >= path.len() && (ends(&self.folder.full_path(path)) || ends(&written))
        };
        self.job.checkpoint.state.skipped.iter().any(is_meant)
    }
}

/// The files of one batch.
struct Choice {
    read: Vec<Listed>,
    noted: Vec<(Listed, FileState)>,
    /// Files that are ready and wait for the next batch, and files that are not ready.
    held_back: usize,
    waiting: usize,
}

fn stored<'a>(job: &'a FlowJob, source: &Source) -> Option<&'a FilesPosition> {
    match job.before.sources.get(&source.key()) {
        Some(Position::Files(position)) => Some(position),
        _ => None,
    }
}

impl Streams {
    async fn inbox(&self, job: &FlowJob, source: &Source, files: &Files) -> Result<OwnedMutexGuard<Inbox>> {
        let key = key_of(job, &source.key());
        let known = self.inboxes.lock().remove(&key).filter(|(_, known, _)| known == files);
        let inbox = match known {
            Some((.., inbox)) => inbox,
            None => Arc::new(
                Inbox::new(Folder::open(files, &crate::aws::stores(&job.worker, files)?, job.env.zone).await?).into(),
            ),
        };
        {
            let mut inboxes = self.inboxes.lock();
            inboxes.retain(|_, (used, ..)| used.elapsed() < INBOX_LIFE);
            inboxes.insert(key, (Instant::now(), files.clone(), inbox.clone()));
        }
        Ok(inbox.lock_owned().await)
    }

    async fn refresh<'a>(
        &self,
        job: &'a FlowJob,
        source: &Source,
        files: &Files,
    ) -> Result<(OwnedMutexGuard<Inbox>, Judge<'a>)> {
        let (mut inbox, stored) = (self.inbox(job, source, files).await?, stored(job, source));
        let judge = Judge {
            job,
            folder: inbox.folder.clone(),
            ledger: self.ledgers.open(job, &source.key(), stored.cloned().unwrap_or_default()).await?,
            allows_overwrites: files.options.is_on("allowOverwrites")?,
            skips_existing: stored.is_none() && files.options.flag("includeExistingFiles")? == Some(false),
        };
        inbox.refresh(job, &self.watcher, |file| judge.step(file).is_some()).await?;
        Ok((inbox, judge))
    }

    /// After a failure, what was listed may no longer be so.
    pub async fn forget(&self, job: &FlowJob, source: &Source) {
        let inbox = self.inboxes.lock().get(&key_of(job, &source.key())).map(|(.., inbox)| inbox.clone());
        if let Some(inbox) = inbox {
            inbox.lock().await.forget_listing();
        }
    }

    pub async fn next(
        &self,
        attempt: &Attempt<'_>,
        job: &FlowJob,
        source: &Source,
        files: &Files,
    ) -> Result<Option<Intake>> {
        let (inbox, judge) = self.refresh(job, source, files).await?;
        let choice = choose(&inbox, &judge)?;
        drop(inbox);
        let remembered = Remembered::load(judge.ledger.position.schema.as_ref())?;
        let example =
            judge.ledger.entries().find(|entry| entry.state != FileState::Skipped).map(|entry| entry.path.as_str());
        let candidates = choice.read.iter().chain(choice.noted.iter().map(|(file, _)| file));
        let reading = judge.folder.reading(example.or(candidates.map(|file| file.path.as_str()).next()))?;
        let mut scan = FileScan {
            folder: judge.folder.clone(),
            files: choice.read.clone().into(),
            fields: reading.known(remembered.as_ref())?,
            reading,
            certainty: Certainty::Final,
            table: Some(job.table.name.clone()),
            buffer_bytes: job.worker.resources.buffer_bytes,
            meter: job.read.clone(),
            notes: job.notes.clone(),
        };
        if remembered.is_none() && choice.read.is_empty() {
            if !start_without_rows(&mut scan, &choice, &judge).await? {
                return Ok(None);
            }
        } else {
            find_columns(&mut scan, attempt, remembered.is_none()).await?;
        }
        if scan.fields.is_empty() && scan.reading.rescued_column.is_none() {
            job.notes.warn(format!("the files in {} have no columns yet, so `{}` waits", files.path, job.table.name));
            return Ok(None);
        }
        let changed =
            choice.noted.iter().filter(|(_, state)| *state == FileState::Changed).map(|(file, _)| file).collect_vec();
        if !changed.is_empty() {
            let names = name_some(changed.iter().map(|file| judge.folder.full_path(&file.path)));
            job.notes.warn(format!(
                "{names} changed after being read, and will not be read again without allowOverwrites => true"
            ));
        }
        let noted = choice.noted.iter().map(|(file, state)| (file, *state));
        let entries = noted.chain(choice.read.iter().map(|file| (file, FileState::Read))).map(|(file, state)| {
            let read_in = judge.ledger.get(&file.path).filter(|_| state == FileState::Changed).map(|entry| entry.batch);
            LedgerEntry {
                path: file.path.clone(),
                size: file.size,
                modified: file.modified,
                batch: read_in.unwrap_or(job.before.batches + 1),
                state,
            }
        });
        let position = judge.ledger.with(&job.table, entries.collect(), |_| true).await?;
        let position = FilesPosition { schema: Remembered::new(&scan.fields, &scan.reading)?.store()?, ..position };
        let news = match (choice.read.is_empty(), choice.noted.is_empty() && !judge.skips_existing) {
            (false, _) => News::Rows,
            (true, false) => News::Position,
            (true, true) => News::Nothing,
        };
        let (bytes, loses_ties) =
            (scan.bytes(), scan.reading.format == Format::Dms && choice.read.iter().any(Listed::is_full_load));
        let intake = crate::provider::intake(scan, news, Position::Files(position), bytes);
        Ok(Some(Intake {
            more: choice.held_back > 0,
            backlog: (choice.held_back + choice.waiting) as u64,
            loses_ties,
            ..intake
        }))
    }

    /// Returns once there is a file that the ledger lacks.
    pub async fn wait(&self, job: &FlowJob, source: &Source, files: &Files) -> Result<()> {
        loop {
            let (inbox, judge) = self.refresh(job, source, files).await?;
            let (ready, _, due) = inbox.sort(job);
            // A stream that has no table yet cannot note that it skips a file, and need not.
            let counts = |file: &&Listed| judge.step(file) == Some(Step::Read) || stored(job, source).is_some();
            if ready.iter().any(counts) {
                return Ok(());
            }
            let feed = inbox.feed.clone();
            drop(inbox);
            match feed {
                Some(feed) => drop(tokio::time::timeout_at(due.into(), feed.woken.notified()).await),
                None => tokio::time::sleep_until(due.into()).await,
            }
        }
    }

    /// Fails if a file that was read is gone, or is no longer what it was.
    pub async fn audit(&self, job: &FlowJob, source: &Source, files: &Files) -> Result<()> {
        let Some(position) = stored(job, source) else { return Ok(()) };
        let (ledger, folder) = (
            self.ledgers.open(job, &source.key(), position.clone()).await?,
            self.inbox(job, source, files).await?.folder.clone(),
        );
        let sizes: foldhash::HashMap<_, _> =
            folder.list_all().await?.into_iter().map(|file| (file.path, file.size)).collect();
        let is_lost = |entry: &&LedgerEntry| match entry.state {
            FileState::Read => sizes.get(&entry.path) != Some(&entry.size),
            FileState::Changed => true,
            FileState::Skipped => false,
        };
        let lost = ledger.entries().filter(is_lost).map(|entry| folder.full_path(&entry.path)).sorted().collect_vec();
        if lost.is_empty() {
            return Ok(());
        }
        Err(crate::service::would_lose(
            job,
            format!("{} went away or changed after being read", name_some(lost.into_iter())),
        ))
    }
}

fn choose(inbox: &Inbox, judge: &Judge) -> Result<Choice> {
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
    if !job.task.unlimited {
        let sums = unread.iter().scan(0, |sum, file| Some(*sum + file.size).inspect(|next| *sum = *next));
        let fitting = sums.take_while(|sum| *sum <= most_bytes.unwrap_or(u64::MAX)).count().max(1);
        unread.truncate(fitting.min(most_files.unwrap_or(MAX_FILES) as usize));
    }
    Ok(Choice {
        held_back: total - unread.len(),
        waiting: waiting.len(),
        read: unread.into_iter().cloned().collect(),
        noted,
    })
}

/// A first attempt trusts a sample, or the columns that there are. Only if that fails is everything looked at.
async fn find_columns(scan: &mut FileScan, attempt: &Attempt<'_>, is_first: bool) -> Result<()> {
    let infers = is_first && scan.reading.needs_inference();
    if scan.files.is_empty() || !(infers || scan.reading.evolution == Evolution::Add) {
        return scan.find_columns(Look::Outside, is_first).await;
    }
    let states_types = matches!(scan.reading.format, Format::Parquet | Format::Avro);
    let look = match attempt.guess() {
        Some(flag) if infers && !states_types => (Look::Sample, Certainty::Sampled(flag)),
        Some(flag) if !infers => (Look::Outside, Certainty::MayGrow(flag)),
        _ => (Look::Everything, Certainty::Final),
    };
    scan.certainty = look.1;
    scan.find_columns(look.0, is_first).await
}

/// For a stream that has read nothing and has nothing to read. Returns whether its columns can be known all the same.
async fn start_without_rows(scan: &mut FileScan, choice: &Choice, judge: &Judge<'_>) -> Result<bool> {
    let (job, infers) = (judge.job, scan.reading.needs_inference());
    let has_others = job.flow().input.sources.iter().filter(|source| source.stream).count() > 1;
    let existing = choice.noted.iter().map(|(file, _)| file).filter(|file| !judge.is_skipped(&file.path));
    let mut sample = FileScan { files: existing.cloned().collect(), ..scan.clone() };
    if !sample.files.is_empty() || (!infers && (has_others || judge.skips_existing)) {
        sample.find_columns(if infers { Look::Sample } else { Look::Outside }, true).await?;
        scan.fields = sample.fields;
        return Ok(true);
    }
    let path = &judge.folder.files.path;
    if judge.skips_existing && !is_continuous(job) {
        // Nothing could be committed, so the next run would take its new files for existing ones.
        let error =
            Error::invalid(format!("{path} is empty, so with includeExistingFiles => false its stream cannot start"));
        return Err(error.with_help("give a `schema`, or take the option away"));
    }
    if choice.waiting == 0 {
        job.notes.warn(format!("there are no files to read in {path} yet, so `{}` waits", job.table.name));
    }
    Ok(false)
}

fn name_some(names: impl ExactSizeIterator<Item = String>) -> String {
    match (names.len(), names.take(3).join(", ")) {
        (..=3, shown) => shown,
        (count, shown) => format!("{shown} and {} more files", count - 3),
    }
}
