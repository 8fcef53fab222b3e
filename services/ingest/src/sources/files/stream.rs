//! A folder as a stream. Each file is read once, whatever its name or age, because the ledger alone says what is new.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use alluvium_core::{Error, Result};
use alluvium_flow::position::{FileState, FilesPosition, LedgerEntry, Position};
use alluvium_pipeline::{Files, Format, Source};
use alluvium_worker::{FlowJob, Intake, News, Order};
use itertools::Itertools;
use tokio::sync::OwnedMutexGuard;

use super::choice::{Choice, choose, name_some};
use super::columns::Look;
use super::content::Likeness;
use super::folder::Folder;
use super::inbox::{Inbox, is_continuous};
use super::judge::{Judge, Step};
use super::scan::FileScan;
use super::{Ledger, Listed, Watcher};
use crate::decode::{Certainty, Evolution, Remembered};
use crate::sources::attempt::{Attempt, key_of};

/// An inbox that no task has asked for in this long belongs to a flow that has stopped.
const INBOX_LIFE: Duration = Duration::from_secs(3600);

/// How much the files may hold that a first batch infers its columns from, if they are not all its own.
const LOOK_AHEAD_BYTES: u64 = 16 << 20;

/// How many renamed files that the source's pattern leaves out are still followed.
const ROTATED_FILES: usize = 16;

type Shared = Arc<tokio::sync::Mutex<Inbox>>;

#[derive(Default)]
pub struct Streams {
    pub watcher: Arc<Watcher>,

    inboxes: parking_lot::Mutex<HashMap<String, (Instant, Files, Shared)>>,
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
            None => {
                let read =
                    stored(job, source).and_then(|ledger| ledger.recent.first()).map(|entry| entry.path.as_str());
                Arc::new(
                    Inbox::new(&job.worker, Folder::open_again(&job.worker, files, job.env.zone, read).await?)?.into(),
                )
            }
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
            ledger: Ledger::open(&job.table, stored.cloned().unwrap_or_default()).await?,
            allows_overwrites: files.options.is_on("allowOverwrites")?,
            skips_existing: stored.is_none() && files.options.flag("includeExistingFiles")? == Some(false),
            first_skips: if stored.is_none() { job.first_skips().await? } else { Vec::new() },
            ceiling: self.ceiling(job, source).await?,
        };
        let listed = Remembered::load(judge.ledger.position.schema.as_ref())?.and_then(|remembered| remembered.listed);
        // The notifications of files that are read anew have long been deleted.
        let (listed, rotated) = (listed.filter(|_| judge.ceiling.is_none()), &judge.ledger.position.rotated);
        inbox.refresh(job, &self.watcher, listed, rotated, |file| judge.step(file).is_some()).await?;
        let reloads = judge.ledger.position.recent.iter().filter(|entry| entry.is_to_reload && judge.ceiling.is_none());
        inbox.look_for(reloads.map(|entry| entry.path.clone()).collect()).await?;
        Ok((inbox, judge))
    }

    async fn ceiling(&self, job: &FlowJob, source: &Source) -> Result<Option<Ledger>> {
        let Some(ceiling) = job.ceiling(source) else { return Ok(None) };
        let position =
            if let Some(Position::Files(position)) = ceiling { position.clone() } else { Default::default() };
        Ledger::open(&*job.worker.lake.table(&job.dataset().name)?, position).await.map(Some)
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
        attempt: &Attempt,
        job: &FlowJob,
        source: &Source,
        files: &Files,
    ) -> Result<Option<Intake>> {
        let (inbox, judge) = self.refresh(job, source, files).await?;
        let choice = choose(&inbox, &judge)?;
        let backfill = inbox.backfill.filter(|_| choice.held_back == 0 && judge.ceiling.is_none());
        let has_to_acknowledge =
            inbox.has_notices() && !choice.read.is_empty() && !is_continuous(job) && !job.task.unlimited;
        drop(inbox);
        let remembered = Remembered::load(judge.ledger.position.schema.as_ref())?;
        let Some(scan) = plan_scan(attempt, &judge, &choice, remembered.as_ref()).await? else { return Ok(None) };
        choice.warn_of_changes(&judge);
        let mut entries = choice.entries(&judge);
        // A damaged file that was passed over is read once it has been replaced.
        for file in choice.read.iter().filter(|_| scan.files.len() < choice.read.len()) {
            let is_left_out =
                !judge.replaces(file) && file.from == 0 && scan.files.iter().all(|read| read.path != file.path);
            for entry in entries.iter_mut().filter(|entry| is_left_out && entry.path == file.path) {
                (entry.state, entry.content) = (FileState::Skipped, None);
            }
        }
        let position = judge.ledger.with(&job.table, entries, |_| true).await?;
        let mut memory = Remembered::new(&scan.fields, &scan.reading)?;
        memory.listed =
            backfill.or(remembered.and_then(|remembered| remembered.listed)).filter(|_| judge.ceiling.is_none());
        let mut position = FilesPosition { schema: memory.store()?, ..position };
        position.reloaded = choice
            .read
            .first()
            .filter(|_| choice.order == Order::Reloaded)
            .map(|file| file.modified)
            .or(position.reloaded);
        let left_out = choice.moves.1.iter().filter(|file| !judge.folder.accepts(file)).map(|file| file.path.clone());
        position.rotated = left_out.chain(position.rotated).unique().take(ROTATED_FILES).collect();
        let news = match (
            choice.read.is_empty(),
            choice.noted.is_empty()
                && choice.moves.0.is_empty()
                && !judge.skips_existing
                && (backfill.is_none() || job.before.batches == 0),
        ) {
            (false, _) => News::Rows,
            (true, false) => News::Position,
            (true, true) => News::Nothing,
        };
        let replaces = scan.files.iter().filter(|file| judge.reloads(file)).filter_map(|file| file.origin).collect();
        let bytes = scan.bytes();
        let shares = super::shares::of(job, &scan).await?;
        let intake = Intake::of(scan, news, Position::Files(position), bytes);
        Ok(Some(Intake {
            more: choice.held_back > 0 || has_to_acknowledge,
            backlog: (choice.held_back + choice.waiting) as u64,
            shares,
            order: choice.order,
            is_vacant: choice.waiting > 0 || (choice.read.is_empty() && judge.ledger.entries().next().is_none()),
            has_lost_input: choice.read.iter().any(|file| judge.replaces(file) && !judge.reloads(file)),
            replaces,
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
            if ready.iter().any(counts) || (inbox.backfill.is_some() && stored(job, source).is_some()) {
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

    /// Which of the files that were read are gone, or are no longer what they were.
    pub async fn lost(&self, job: &FlowJob, source: &Source, files: &Files) -> Result<Option<String>> {
        let Some(position) = stored(job, source) else { return Ok(None) };
        let ledger = Ledger::open(&job.table, position.clone()).await?;
        let folder = Folder::open(&job.worker, files, job.env.zone).await?;
        let read = || ledger.entries().filter(|entry| matches!(entry.state, FileState::Read | FileState::Changed));
        if files.options.flag("includeExistingFiles")? == Some(false) && read().next().is_some() {
            return Ok(Some("includeExistingFiles => false would skip the files that were read".to_owned()));
        }

        let there = folder.list().await?;
        let by_path: foldhash::HashMap<_, _> = there.iter().map(|file| (&file.path, file)).collect();
        let by_identity: foldhash::HashMap<_, _> =
            there.iter().filter(|file| file.identity != 0).map(|file| (file.identity, file)).collect();
        let is_there = |entry: &LedgerEntry| match entry.content {
            Some(read) => {
                [by_path.get(&entry.path), by_identity.get(&read.identity)].into_iter().flatten().any(|file| {
                    let is_untouched = (file.size, file.modified, &file.tag) == (entry.size, entry.modified, &None);
                    (is_untouched && entry.state == FileState::Read) || folder.likeness(file, &read) != Likeness::Other
                })
            }
            None => {
                entry.state == FileState::Read && by_path.get(&entry.path).is_some_and(|file| file.size == entry.size)
            }
        };
        let lost =
            read().filter(|entry| !is_there(entry)).map(|entry| folder.full_path(&entry.path)).sorted().collect_vec();
        Ok((!lost.is_empty()).then(|| format!("{} went away or changed after being read", name_some(lost.into_iter()))))
    }
}

/// `None` if the columns cannot be known yet.
async fn plan_scan(
    attempt: &Attempt,
    judge: &Judge<'_>,
    choice: &Choice,
    remembered: Option<&Remembered>,
) -> Result<Option<FileScan>> {
    let job = judge.job;
    job.make_room_for(choice.read.iter().map(Listed::length).sum()).await?;
    let example =
        judge.ledger.entries().find(|entry| entry.state != FileState::Skipped).map(|entry| entry.path.as_str());
    let candidate = choice.read.first().or(choice.noted.first().map(|(file, _)| file)).map(|file| file.path.as_str());
    let reading = Arc::new(judge.folder.reading(example.or(candidate))?.recalling(remembered));
    let mut scan = FileScan {
        folder: judge.folder.clone(),
        files: choice.read.clone().into(),
        fields: reading.known(remembered)?,
        reading,
        certainty: Certainty::Final,
        table: Some(job.table.name.clone()),
        buffer_bytes: job.worker.resources.buffer_bytes,
        meter: job.read.clone(),
        notes: job.notes.clone(),
    };
    scan.leave_out_corrupt().await?;
    if remembered.is_none() && choice.read.is_empty() {
        return Ok(start_without_rows(&mut scan, choice, judge).await?.then_some(scan));
    } else if let Some(FileScan { fields, reading, .. }) = look_ahead(&scan, choice).await {
        return Ok(Some(FileScan { fields, reading, ..scan }));
    } else if find_columns(&mut scan, attempt, remembered.is_none()).await? || remembered.is_some() {
        return Ok(Some(scan));
    }
    let mut following = FileScan { files: choice.following.clone().into(), ..scan.clone() };
    if following.find_columns(Look::Everything, true).await? {
        return Ok(Some(FileScan { fields: following.fields, reading: following.reading, ..scan }));
    }
    let names = name_some(choice.read.iter().map(|file| judge.folder.full_path(&file.path)));
    job.notes.warn(format!("there is no record to take columns from in {names}, so `{}` waits", job.table.name));
    Ok(None)
}

/// A rate limit must not decide the types, so a small first batch takes them from the files behind it too.
/// If one of those cannot be read, that is left for its own batch to say.
async fn look_ahead(scan: &FileScan, choice: &Choice) -> Option<FileScan> {
    let mut bytes = scan.bytes();
    let fits = |file: &&Listed| {
        bytes += file.size;
        bytes <= LOOK_AHEAD_BYTES
    };
    let files = choice.read.iter().chain(choice.following.iter().take_while(fits)).cloned().collect_vec();
    if files.len() == choice.read.len() || !scan.reading.needs_inference() || scan.reading.format == Format::Dms {
        return None;
    }
    let mut all = FileScan { files: files.into(), ..scan.clone() };
    all.find_columns(Look::Everything, true).await.ok()?.then_some(all)
}

/// A first attempt trusts a sample, or the columns that there are. Only if that fails is everything looked at.
async fn find_columns(scan: &mut FileScan, attempt: &Attempt, is_first: bool) -> Result<bool> {
    let infers = is_first && scan.reading.needs_inference();
    // A column that is dropped from the database shifts those after it, which shows only in the number of fields.
    if scan.reading.format == Format::Dms && !infers && scan.reading.evolution != Evolution::Add {
        let is_known = scan.reading.given.as_ref().is_none_or(|given| scan.reading.traits.width.1 >= given.len());
        return scan.find_columns(if is_known { Look::Outside } else { Look::Starts }, is_first).await;
    } else if scan.files.is_empty() || !(infers || scan.reading.evolution == Evolution::Add) {
        return scan.find_columns(Look::Outside, is_first).await;
    }
    let states_types = matches!(scan.reading.format, Format::Parquet | Format::Avro | Format::Orc);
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
        (scan.fields, scan.reading) = (sample.fields, sample.reading);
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
