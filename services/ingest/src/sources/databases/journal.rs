//! One batch of a journal: whole transactions from the log, then a look at the catalog, then a part of the copies that are due.

use std::sync::Arc;
use std::time::Duration;

use alluvium_api::v1;
use alluvium_core::{Error, Kind, Result, world};
use alluvium_databases::{Engine, Event, Handles, Mark};
use alluvium_delta::Shape;
use alluvium_flow::state::JournalState;
use alluvium_flow::{Change, Isolation};
use alluvium_pipeline::Action;
use alluvium_pipeline::options::Options;
use alluvium_worker::{Declared, FlowJob, Mode, Outcome};
use itertools::Itertools;
use tokio::time::Instant;

use super::book::{Book, Entry};
use super::limits::Limits;
use super::recorder::Recorder;
use super::session::{LOOK_INTERVAL, Session, Sessions};
use super::standings::{self, Standings};
use super::{address, copying, database, files, looking, publication};

/// While only other tables change, the position is recorded this often, so that the database can discard its log.
const IDLE_INTERVAL: Duration = Duration::from_secs(10);
/// A continuous batch ends when the log pauses, or else after this long.
const PAUSE: Duration = Duration::from_millis(1);
const LONGEST_BATCH: Duration = Duration::from_secs(1);

struct Batch<'a> {
    job: &'a FlowJob,
    limits: Limits,
    shape: Arc<Shape>,
    book: Book,
    session: Session,
    change: Change,
    report: v1::Report,
    more: bool,
}

pub(super) async fn batch(sessions: &Sessions, job: &FlowJob) -> Result<Outcome> {
    let source = &job.flow().input.sources[0];
    run(sessions, job, &database(&source.origin)?.options).await.map_err(|error| source.span.blame(error))
}

async fn run(sessions: &Sessions, job: &FlowJob, options: &Options) -> Result<Outcome> {
    let (address, before) = (address(options)?, Book::of(&job.checkpoint.state)?);
    let (mut declared, limits) =
        (Declared::new(job, &files::COLUMNS, Mode::Append)?, Limits::new(options, &job.worker)?);
    let ((session, is_new), mut book) = (sessions.open(job, &address).await?, before.clone());
    if before.handles.slot.is_empty() {
        let publication = publication(&job.worker, options)?;
        book.handles = Handles { slot: format!("{publication}_{:08x}", world::random() as u32), publication };
    }
    let (shape, change, report) = (declared.shape.clone(), Change::default(), v1::Report::default());
    let mut batch = Batch { job, limits, shape, book, session, change, report, more: false };
    if is_new {
        batch.session.database.check(&batch.book.handles).await?;
    }
    // The slot's name is stored before the slot is made, so that no kill leaves one behind that nobody knows.
    if before.handles.slot.is_empty() {
        batch.session.database.remarks(&batch.book.handles).await?.into_iter().for_each(|it| job.notes.warn(it));
        batch.more = true
    } else {
        batch.take().await?
    }

    let Batch { book, mut session, change, report, more, .. } = batch;
    let has_news = change.changes_rows() || Book { position: before.position.clone(), ..book.clone() } != before;
    let is_due = !job.task.continuous || session.recorded.elapsed() > IDLE_INTERVAL || before.position.is_none();
    let is_last = !job.task.continuous && !more && !job.task.update_id.contains('@');
    if !has_news && (book.position == before.position || !is_due) {
        if let Some((log, position)) = session.log.as_mut().zip(before.position.as_ref()).filter(|_| is_last) {
            log.confirm(position, true).await;
        } else {
            sessions.park(job, session, job.before.id);
        }
        return Ok(Outcome { more, ..job.outcome(None, v1::Report { strategy: String::new(), ..report }) });
    }
    let Handles { slot, publication } = &book.handles;
    let clean_up = format!("SELECT pg_drop_replication_slot('{slot}'); DROP PUBLICATION IF EXISTS {publication};");
    let clean_up = (address.engine == Engine::Postgres).then_some(clean_up);
    declared.state.journal = Some(JournalState { clean_up, content: serde_json::to_value(&book)? });
    let (after, base) = (job.next_state(), declared.change(job, "STREAMING UPDATE", Isolation::Table));
    session.recorded = Instant::now();
    sessions.park(job, session, after.id);
    let change = Change { added: change.added, removed: change.removed, flow: job.moving_to(after), ..base };
    let mut outcome = job.outcome(Some(change), report);
    outcome.report.deleted_rows = 0;
    // The next batch tells the database of this one.
    Ok(Outcome { more: more || is_last, ..outcome })
}

impl Batch<'_> {
    async fn take(&mut self) -> Result<()> {
        let (job, session) = (self.job, &mut self.session);
        if session.update != job.task.update_id {
            let earlier = std::mem::replace(&mut session.update, job.task.update_id.clone());
            session.target = None;
            // A full refresh begins with an update. Its waves that cut their input off add a time to its id.
            let own = |update: &str| update.split('@').next().map(str::to_owned);
            session.looked.take_if(|_| own(&earlier) != own(&job.task.update_id));
        }
        let is_due = session.looked.is_none_or(|looked| looked.elapsed() >= LOOK_INTERVAL);
        let standings = match session.standings.take().filter(|_| !is_due) {
            Some(standings) => standings,
            None => self.look_at_pipeline().await?,
        };
        let before = self.book.clone();
        match self.read(&standings, is_due).await {
            Err(error) if error.kind == Kind::NotFound && standings.allow_a_gap() => {
                (self.book, self.change, self.session.log) =
                    (Book { position: None, ..before }, Change::default(), None);
                job.notes.warn(format!("the log is read anew: {}", error.message));
                self.book.tables.values_mut().for_each(|entry| entry.break_off(error.message.clone()));
                (self.session.pending, self.session.looked, self.more) = (None, None, true);
            }
            Err(error) if error.kind == Kind::NotFound => {
                let error = error.with_kind(Kind::Failed).context("the log cannot be read on without a gap");
                return Err(
                    error.with_help("rebuild the tables that read it with --full-refresh, which copies them again")
                );
            }
            read => read?,
        }
        self.change.removed = standings.trim(&mut self.book, standings::live_files(job));
        // A snapshot that is kept holds the database's old rows.
        let mut copies = self.book.tables.values().filter_map(|entry| entry.copy.as_ref());
        self.session.snapshot.take_if(|(start, _)| !copies.any(|copy| copy.start == *start));
        let needs_look = self.book.tables.values().any(|entry| entry.needs_look);
        self.book.is_held = needs_look || standings.await_copies(&self.book, true);
        self.more |= needs_look || standings.await_copies(&self.book, false);
        self.session.standings = Some(standings);
        Ok(())
    }

    async fn look_at_pipeline(&mut self) -> Result<Standings> {
        let job = self.job;
        let found = if let Action::Record(journal) = &job.flow().action { journal.found.as_ref() } else { None };
        let known = looking::list_tables(job, &mut self.book, &mut self.session, found.is_some()).await?;
        let known = known.into_iter().map(|name| (name.schema, name.table));
        self.report.has_other_tables = found.is_some_and(|found| !known.eq(found.iter().cloned()));
        self.session.looked = None;
        Standings::look(&job.worker.lake, &self.book).await
    }

    /// With `is_due`, the catalog is asked for every table.
    async fn read(&mut self, standings: &Standings, is_due: bool) -> Result<()> {
        let is_mysql = self.session.address.engine == Engine::MySql;
        if self.book.position.is_none() {
            self.look(|_| true).await?;
            self.book.position = Some(self.session.database.start(&self.book.handles).await?);
        }
        self.open_log().await?;
        let has_copies = standings.await_copies(&self.book, false);
        // MySQL's catalog must not be ahead of its log, which alone tells a rename.
        let must_catch_up =
            has_copies || (is_mysql && (is_due || self.book.tables.values().any(|entry| entry.needs_look)));
        let is_first = !self.job.task.continuous && self.session.target.is_none();
        let mark = if must_catch_up || is_first { Some(self.session.database.mark().await?) } else { None };
        self.session.target = mark.map(|mark| mark.place).or(self.session.target).filter(|_| !self.job.task.continuous);

        let (touched, is_caught_up) = self.drain(mark.map(|mark| mark.place).or(self.session.target)).await?;
        self.more = !is_caught_up && (!self.job.task.continuous || must_catch_up);
        self.report.backlog = u64::from(!is_caught_up);
        if is_mysql && !(is_caught_up && must_catch_up) {
            return Ok(());
        }
        let is_copying = |entry: &Entry| entry.copy.as_ref().is_some_and(|copy| !copy.is_whole);
        self.look(|entry| {
            is_due || entry.needs_look || is_copying(entry) || (!is_mysql && touched.contains(&entry.id))
        })
        .await?;
        self.session.looked = if is_due { Some(Instant::now()) } else { self.session.looked };
        match mark.filter(|_| is_caught_up && has_copies) {
            Some(mark) => self.copy(standings, mark).await,
            None => Ok(()),
        }
    }

    async fn look(&mut self, is_wanted: impl Fn(&Entry) -> bool) -> Result<()> {
        let names =
            self.book.tables.values().filter(|entry| is_wanted(entry)).map(|entry| entry.name.clone()).collect_vec();
        looking::look(&self.job.notes, &mut self.book, &mut self.session, &names).await
    }

    async fn open_log(&mut self) -> Result<()> {
        let Self { book, session, .. } = self;
        let position = book.position.as_ref().ok_or_else(|| Error::internal("the journal has no position"))?;
        let log = match &mut session.log {
            Some(log) => log,
            none => none.insert(session.database.log(&book.handles, position).await?),
        };
        log.confirm(position, false).await;
        if !log.position().is_on_server_of(position) {
            book.tables.values_mut().for_each(Entry::drop_unfinished_copy);
        }
        looking::want(book, session);
        Ok(())
    }

    /// Records transactions up to a place, or else until the log pauses. Returns the ids of their tables, and whether it came
    /// that far.
    async fn drain(&mut self, target: Option<u64>) -> Result<(Vec<i64>, bool)> {
        let Self { job, book, session, limits, shape, .. } = self;
        let (mut recorder, started) =
            (Recorder::new(files::layout(job, shape)?, session.address.engine), Instant::now());
        let is_caught_up = loop {
            let log = session.log.as_mut().ok_or_else(|| Error::internal("the log is not open"))?;
            let event = match session.pending.take() {
                Some(event) => event,
                None if recorder.is_open() => log.next().await?,
                None if target.is_some_and(|target| log.position().place >= target) => break true,
                None if recorder.bytes >= limits.bytes && !job.task.unlimited => break false,
                None if target.is_some() => log.next().await?,
                None if started.elapsed() > LONGEST_BATCH => break false,
                None => match tokio::time::timeout(PAUSE, log.next()).await {
                    Ok(event) => event?,
                    Err(_) => break true,
                },
            };
            if let Event::Begin(_) = event
                && recorder.bytes == 0
            {
                job.make_room_for_a_buffer().await?;
            }
            if let Some(table) =
                recorder.unknown_layout(book, &event).filter(|_| session.address.engine == Engine::Postgres)
            {
                looking::look(&job.notes, book, session, &[table]).await?;
            }
            recorder.take(book, event).await?;
        };
        book.position = session.log.as_ref().map(|log| log.position().clone());
        job.read.add(recorder.bytes);
        let (touched, files) = recorder.finish(book, &job.notes).await?;
        self.add(files, "log");
        Ok((touched, is_caught_up))
    }

    async fn copy(&mut self, standings: &Standings, mark: Mark) -> Result<()> {
        let layout = files::layout(self.job, &self.shape)?;
        let mut copier = copying::Copier {
            job: self.job,
            layout,
            limits: &self.limits,
            book: &mut self.book,
            session: &mut self.session,
        };
        let files = copier.go_on(standings, mark).await?;
        self.add(files, "copy");
        (self.report.reason, self.report.backlog) = copying::progress(&self.book);
        Ok(())
    }

    /// Each list is of one writer.
    fn add(&mut self, files: Vec<Vec<alluvium_delta::DataFile>>, strategy: &str) {
        for added in files.into_iter().filter(|files| !files.is_empty()) {
            self.change.append(Change { added, ..Change::default() });
            strategy.clone_into(&mut self.report.strategy);
        }
        self.report.input_rows = self.change.rows_added();
    }
}
