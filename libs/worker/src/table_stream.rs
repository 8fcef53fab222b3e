//! A Delta table as a stream: its snapshot, then each commit in turn. No commit is ever passed over silently.

use std::sync::Arc;

use alluvium_api::{Error, Kind, Result};
use alluvium_lake::checkpoint::{Position, TablePosition};
use alluvium_lake::{Commit, DataFile, Effect, Part, Reader, Scan, Snapshot, Table};
use alluvium_pipeline::options::Options;
use alluvium_pipeline::{AsOf, Origin, Source};

use crate::inputs::Inputs;
use crate::{FlowJob, Intake, News, change_feed, fan_out};

const DEFAULT_MAX_FILES: u64 = 1000;
/// Commits without rows for this stream are read again by every batch, until there are this many.
const WORTH_RECORDING: i64 = 50;

struct Stream<'a> {
    table: &'a Table,
    reader: Reader,
    options: &'a Options,
    is_feed: bool,
}

/// The files of one batch, and the room that is left in it.
struct Selection {
    parts: Vec<Part>,
    files_left: u64,
    bytes_left: u64,
    /// Until the position moves past them, vacuum must keep the deleted rows.
    passed_deletes: bool,
}

pub async fn next(job: &FlowJob, source: &Source) -> Result<Intake> {
    let Origin::Table { table: name, options, .. } = &source.origin else {
        return Err(Error::invalid("this source cannot be read as a stream")
            .with_help("use STREAM t WITH (readChangeFeed = true)"));
    };
    let inputs = Inputs::of(job);
    let (table, snapshot) = inputs.pinned(name).await?;
    let stored = match job.before.sources.get(&source.key()) {
        Some(Position::Stream(position)) => Some(position),
        _ => None,
    };
    let start = match stored {
        Some(position) => check_same_table(position, &table, &snapshot).map(|()| position.clone())?,
        None => first_position(&inputs, &table, &snapshot, options).await?,
    };
    let reader = Reader { root: table.root.clone(), shape: snapshot.shape.clone(), meter: job.read.clone() };
    let stream = Stream { table: &table, reader, options, is_feed: options.is_on("readChangeFeed")? };
    let mut selection = Selection::new(options, job.task.unlimited)?;
    let end = stream.advance(start.clone(), &snapshot, &mut selection).await.map_err(|error| explain(error, &table))?;

    let news = match (selection.parts.is_empty(), stored) {
        (false, _) => News::Rows,
        (true, Some(_)) if end.version - start.version < WORTH_RECORDING && !selection.passed_deletes => News::Nothing,
        (true, _) => News::Position,
    };
    let more = end.files.is_some() || end.version < snapshot.version;
    let loses_ties = selection.parts.first().is_some_and(|part| part.file.has(DataFile::LOSES_TIES));
    let bytes = selection.parts.iter().map(|part| part.file.size).sum();
    let provider = match stream.is_feed {
        true => Arc::new(change_feed::scan(stream.reader, selection.parts)?),
        false => {
            fan_out::share(job, name, Scan { by_arrival: true, ..Scan::new(stream.reader, selection.parts) }).await?
        }
    };
    Ok(Intake { more, loses_ties, ..Intake::new(provider, news, Position::Stream(end), bytes) })
}

fn check_same_table(position: &TablePosition, table: &Table, snapshot: &Snapshot) -> Result<()> {
    if position.id == snapshot.id() && position.version <= snapshot.version {
        return Ok(());
    }
    let error = Error::failed(format!("`{}` was dropped and made again since this stream last read it", table.name));
    Err(error.with_help("rebuild the table that reads it, with --full-refresh"))
}

async fn first_position(
    inputs: &Inputs<'_>,
    table: &Table,
    snapshot: &Snapshot,
    options: &Options,
) -> Result<TablePosition> {
    let whole = TablePosition { id: snapshot.id().to_owned(), version: snapshot.version, files: None, initial: false };
    let from = match (options.text("startingVersion"), options.text("startingTimestamp")) {
        (Some(_), Some(_)) => return Err(Error::invalid("give startingVersion or startingTimestamp, not both")),
        (None, None) => return Ok(TablePosition { files: Some(0), initial: true, ..whole }),
        (Some(latest), _) if latest.eq_ignore_ascii_case("latest") => return Ok(whole),
        (Some(_), _) => AsOf::Version(options.number("startingVersion", 0)?.unwrap_or(0).try_into()?),
        (_, Some(time)) => AsOf::Timestamp(time.to_owned()),
    };
    match inputs.first_version(table, &from).await? {
        first if first > snapshot.version + 1 => {
            Err(Error::failed(format!("`{}` has no version {first}; its latest is {}", table.name, snapshot.version)))
        }
        first => Ok(TablePosition { version: first - 1, ..whole }),
    }
}

fn explain(error: Error, table: &Table) -> Error {
    if error.kind != Kind::NotFound {
        return error;
    }
    let error = error.with_kind(Kind::Failed).context(format!("the stream over `{}` cannot go on", table.name));
    error.with_help("history that it still needs is gone; rebuild the table that reads it, with --full-refresh")
}

impl Stream<'_> {
    /// Adds files to the selection until it is full or the snapshot is reached, and returns the position after them.
    async fn advance(
        &self,
        mut at: TablePosition,
        snapshot: &Snapshot,
        selection: &mut Selection,
    ) -> Result<TablePosition> {
        while at.files.is_some() || (at.version < snapshot.version && selection.has_room()) {
            let version = at.version + i64::from(at.files.is_none());
            let parts = match self.parts(version, at.initial, &mut selection.passed_deletes).await {
                Ok(parts) => parts,
                // The rows before a commit that cannot be read are delivered first.
                Err(error) if !error.is_passing() && !selection.parts.is_empty() => break,
                Err(error) => return Err(error),
            };
            let done = at.files.unwrap_or(0).min(parts.len());
            // A change feed is cut only between commits, so that an update's two images stay together.
            let taken = done + selection.take(&parts[done..], !self.is_feed || at.initial);
            if taken < parts.len() {
                return Ok(if taken == 0 { at } else { TablePosition { version, files: Some(taken), ..at } });
            }
            at = TablePosition { version, files: None, initial: false, ..at };
        }
        Ok(at)
    }

    async fn parts(&self, version: i64, initial: bool, deletes: &mut bool) -> Result<Vec<Part>> {
        if initial {
            let parts = self.table.at(version).await?.files().into_iter().map(Part::live).collect();
            return if self.is_feed { change_feed::as_inserts(self.table, version, parts).await } else { Ok(parts) };
        }
        let commit = self.table.read_commit(version).await?;
        *deletes |= matches!(commit.effect(), Effect::Deletes | Effect::Updates) || commit.operation() == Commit::PURGE;
        if self.is_feed {
            return change_feed::of_commit(self.table, &self.reader, &commit).await;
        }
        let (skips, ignores) = (self.options.is_on("skipChangeCommits")?, self.options.is_on("ignoreChanges")?);
        match commit.effect() {
            Effect::Appends => {}
            Effect::Nothing => return Ok(Vec::new()),
            _ if skips || commit.operation() == Commit::RETENTION => return Ok(Vec::new()),
            Effect::Deletes if ignores || self.options.is_on("ignoreDeletes")? => return Ok(Vec::new()),
            Effect::Updates if ignores => {}
            effect => return Err(self.not_an_append(&commit, effect)),
        }
        Ok(commit.new_files().into_iter().map(Part::live).collect())
    }

    fn not_an_append(&self, commit: &Commit, effect: Effect) -> Error {
        let (verb, also) =
            if effect == Effect::Deletes { ("deletes", "ignoreDeletes") } else { ("updates", "ignoreChanges") };
        let (name, version, operation) = (&self.table.name, commit.version, commit.operation());
        Error::failed(format!("version {version} of `{name}` ({operation}) {verb} rows, and a stream takes only appends")).with_help(format!(
            "write STREAM {name} WITH (option = true): skipChangeCommits passes over such commits, {also} takes only their new \
             rows, and readChangeFeed gives their changes. A materialized view follows them; --full-refresh starts again"
        ))
    }
}

impl Selection {
    fn new(options: &Options, unlimited: bool) -> Result<Self> {
        let files = options.number("maxFilesPerTrigger", 1)?.unwrap_or(DEFAULT_MAX_FILES);
        let bytes = options.bytes("maxBytesPerTrigger")?.unwrap_or(u64::MAX);
        let (files_left, bytes_left) = if unlimited { (u64::MAX, u64::MAX) } else { (files, bytes) };
        Ok(Self { parts: Vec::new(), files_left, bytes_left, passed_deletes: false })
    }

    fn has_room(&self) -> bool {
        self.files_left > 0 && self.bytes_left > 0
    }

    /// Takes as many of the parts as fit, and returns their number. Files whose rows are interleaved go together.
    fn take(&mut self, parts: &[Part], may_split: bool) -> usize {
        let runs: Vec<_> = if may_split { Scan::runs(parts).collect() } else { parts.chunks(usize::MAX).collect() };
        let before = self.parts.len();
        for run in runs {
            let loses_ties = |part: &Part| part.file.has(DataFile::LOSES_TIES);
            let fits = self.has_room() && run.len() as u64 <= self.files_left;
            if self.parts.first().is_some_and(|first| !fits || loses_ties(first) != loses_ties(&run[0])) {
                break;
            }
            self.files_left = self.files_left.saturating_sub(run.len() as u64);
            self.bytes_left = self.bytes_left.saturating_sub(run.iter().map(|part| part.file.size).sum());
            self.parts.extend_from_slice(run);
        }
        self.parts.len() - before
    }
}
