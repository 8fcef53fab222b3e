//! A Delta table as a stream: its snapshot, then each commit in turn. No commit is ever passed over silently.

use std::sync::Arc;

use alluvium_core::{Error, Kind, Result, rows};
use alluvium_delta::schema::Column;
use alluvium_delta::{Commit, DataFile, Effect, ORDINAL, Part, Reader, Scan, Snapshot, Table};
use alluvium_flow::position::{Position, TablePosition};
use alluvium_pipeline::options::Options;
use alluvium_pipeline::{AsOf, Origin, Source, TableRef};
use arrow::array::AsArray;
use arrow::datatypes::{DataType, Int64Type};
use futures::TryStreamExt;
use roaring::RoaringTreemap;

use super::{change_feed, fan_out};
use crate::{FlowJob, Inputs, Intake, News, Order};

const DEFAULT_MAX_FILES: u64 = 1000;
/// Commits without rows for this stream are read again by every batch, until there are this many.
const WORTH_RECORDING: i64 = 50;

struct Stream<'a> {
    table: &'a Table,
    reader: Reader,
    options: &'a Options,
    is_feed: bool,
    /// The table that the stream feeds cannot be rebuilt.
    is_protected: bool,
    /// Alluvium made the source for that table.
    is_own: bool,
    /// The flow appends what it reads, so it would keep the rows that a change feed says were erased.
    appends: bool,
    /// While the flow reads input anew, where it had come to.
    ceiling: Option<&'a TablePosition>,
}

/// The files of one batch, and the room that is left in it.
struct Selection {
    parts: Vec<Part>,
    files_left: u64,
    bytes_left: u64,
    /// Until the position moves past them, vacuum must keep the deleted rows.
    passed_deletes: bool,
    is_unordered: bool,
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
    let ceiling = match job.ceiling(source) {
        Some(Some(Position::Stream(ceiling))) => Some(ceiling),
        Some(_) => Some(&start),
        None => None,
    };
    let is_own = matches!(name, TableRef::Named(name) if name.is_input_of(&job.dataset().name));
    let stream = Stream {
        table: &table,
        reader,
        options,
        is_own,
        is_feed: options.is_on("readChangeFeed")?,
        is_protected: is_protected(job),
        appends: !job.flow().action.merges(),
        ceiling,
    };
    let mut selection = Selection::new(options, job.task.unlimited)?;
    let end = stream.advance(start.clone(), &snapshot, &mut selection).await.map_err(|error| explain(error, &table))?;

    let news = match (selection.parts.is_empty(), stored) {
        (false, _) => News::Rows,
        (true, Some(_)) if end.version - start.version < WORTH_RECORDING && !selection.passed_deletes => News::Nothing,
        (true, _) => News::Position,
    };
    let more = (end.files.is_some() || end.version < snapshot.version) && !stream.is_at_ceiling(&end);
    let order = if selection.is_unordered {
        Some(Order::Unknown)
    } else {
        selection.parts.first().map(|part| Order::of(&part.file))
    };
    let is_vacant = selection.parts.is_empty() && snapshot.file_count() == 0;
    let bytes = selection.parts.iter().map(|part| part.file.size).sum();
    let provider = match stream.is_feed {
        true => Arc::new(change_feed::scan(stream.reader, selection.parts)?),
        false => {
            let scan = Scan { by_arrival: true, ..Scan::new(stream.reader, selection.parts) };
            fan_out::share(job, name, super::losses::shown(&table, &snapshot, scan).await?).await?
        }
    };
    Ok(Intake {
        more,
        order: order.unwrap_or_default(),
        is_vacant,
        ..Intake::new(provider, news, Position::Stream(end), bytes)
    })
}

/// A hidden table is protected with the dataset that it serves.
fn is_protected(job: &FlowJob) -> bool {
    let mut own = job.dataset();
    for table in &job.pipeline.tables {
        if own.name.is_input_of(&table.name) && table.streams(&own.name) {
            own = table;
        }
    }
    own.is_protected()
}

fn check_same_table(position: &TablePosition, table: &Table, snapshot: &Snapshot) -> Result<()> {
    if position.id == snapshot.id() && position.version <= snapshot.version {
        return Ok(());
    }
    let error = Error::failed(format!("`{}` was dropped and made again since this stream last read it", table.name));
    Err(error.with_help("rebuild the table that reads it, with --full-refresh"))
}

pub(crate) async fn first_position(
    inputs: &Inputs<'_>,
    table: &Table,
    snapshot: &Snapshot,
    options: &Options,
) -> Result<TablePosition> {
    let (id, version) = (snapshot.id().to_owned(), snapshot.version);
    let whole = TablePosition { id, version, files: None, initial: false, began: version, began_empty: true };
    let from = match (options.text("startingVersion"), options.text("startingTimestamp")) {
        (Some(_), Some(_)) => return Err(Error::invalid("give startingVersion or startingTimestamp, not both")),
        (None, None) => return Ok(TablePosition { files: Some(0), initial: true, began_empty: false, ..whole }),
        (Some(latest), _) if latest.eq_ignore_ascii_case("latest") => return Ok(whole),
        (Some(_), _) => AsOf::Version(options.number("startingVersion", 0)?.unwrap_or(0).try_into()?),
        (_, Some(time)) => AsOf::Timestamp(time.to_owned()),
    };
    match inputs.first_version(table, &from).await? {
        first if first > snapshot.version + 1 => {
            Err(Error::failed(format!("`{}` has no version {first}; its latest is {}", table.name, snapshot.version)))
        }
        first => Ok(TablePosition { version: first - 1, began: first - 1, ..whole }),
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
        while (at.files.is_some() || (at.version < snapshot.version && selection.has_room()))
            && !self.is_at_ceiling(&at)
        {
            let (version, mut began) = (at.version + i64::from(at.files.is_none()), at.began);
            let parts = if at.initial {
                self.initial_parts(&at, selection).await
            } else {
                self.parts(version, &at, &mut began, selection).await
            };
            let parts = match parts {
                Ok(parts) => parts,
                // The rows before a commit that cannot be read are delivered first.
                Err(error) if !error.is_passing() && !selection.parts.is_empty() => break,
                Err(error) => return Err(error),
            };
            let ceiling = self.ceiling.filter(|ceiling| (ceiling.version, ceiling.initial) == (version, at.initial));
            let end = ceiling.and_then(|ceiling| ceiling.files).unwrap_or(usize::MAX).min(parts.len());
            let done = at.files.unwrap_or(0).min(end);
            // A change feed is cut only between commits, so that an update's two images stay together.
            let taken = done + selection.take(&parts[done..end], !self.is_feed || at.initial);
            if taken < parts.len() {
                return Ok(if taken == 0 { at } else { TablePosition { version, files: Some(taken), ..at } });
            }
            at = TablePosition { version, files: None, initial: false, began, ..at };
        }
        Ok(at)
    }

    fn is_at_ceiling(&self, at: &TablePosition) -> bool {
        let place = |at: &TablePosition| (at.version, at.initial, at.files);
        self.ceiling.is_some_and(|ceiling| place(ceiling) == place(at))
    }

    async fn initial_parts(&self, at: &TablePosition, selection: &mut Selection) -> Result<Vec<Part>> {
        let snapshot = self.table.at(at.version).await?;
        let (mut files, originals) = (snapshot.files(), self.table.originals(&snapshot).await?);
        let is_replaced = originals.files.iter().any(|file| !snapshot.is_live(file));
        selection.is_unordered = originals.is_unordered || (is_replaced && at.files != Some(0));
        // They may be vacuumed before another batch, which could then not go on among them.
        if is_replaced && at.files == Some(0) {
            (files, selection.files_left, selection.bytes_left) = (originals.files, u64::MAX, u64::MAX);
        }
        let parts = files.into_iter().map(Part::live).collect();
        if self.is_feed { change_feed::as_inserts(self.table, at.version, parts).await } else { Ok(parts) }
    }

    /// The rows that a commit has for this stream.
    async fn parts(
        &self,
        version: i64,
        at: &TablePosition,
        began: &mut i64,
        selection: &mut Selection,
    ) -> Result<Vec<Part>> {
        let commit = self.table.read_commit(version).await?;
        let (effect, operation) = (commit.effect(), commit.operation());
        selection.passed_deletes |= matches!(effect, Effect::Deletes | Effect::Updates) || operation == Commit::PURGE;
        let renamed_in = self.reader.shape.properties().count(alluvium_pipeline::properties::RENAMED_IN);
        if effect != Effect::Nothing && renamed_in.is_some_and(|renamed_in| version < renamed_in as i64) {
            let name = &self.table.name;
            let error = Error::failed(format!(
                "a column of `{name}` was renamed after version {version}, which this stream has yet to read"
            ));
            return Err(error.with_help("rebuild the table that reads it, with --full-refresh"));
        } else if operation == Commit::ERASE && (self.appends || !self.is_feed) {
            return Ok(Vec::new());
        } else if self.is_feed {
            return change_feed::of_commit(self.table, &self.reader, &commit).await;
        }
        let (skips, ignores) = (self.options.is_on("skipChangeCommits")?, self.options.is_on("ignoreChanges")?);
        let passes_deletes = skips || ignores || self.options.is_on("ignoreDeletes")?;
        // A refresh that kept pace holds only input that the table had before.
        let is_paced = operation == Commit::FULL_REFRESH && commit.added.iter().all(|file| file.has(DataFile::REPLAY));
        match effect {
            Effect::Nothing => return Ok(Vec::new()),
            _ if operation == Commit::RESTORE && (passes_deletes || self.is_own || effect == Effect::Appends) => {
                return self.brought_back(&commit, at, began).await;
            }
            Effect::Appends => {}
            _ if passes_deletes
                && !commit.added.is_empty()
                && commit.new_files().iter().all(|file| file.has(DataFile::ARRIVED)) => {}
            _ if skips
                || [Commit::RETENTION, Commit::FOLLOW_DELETE].contains(&operation)
                || (is_paced && self.is_protected) =>
            {
                return Ok(Vec::new());
            }
            Effect::Deletes if passes_deletes => return Ok(Vec::new()),
            Effect::Updates if ignores => {}
            effect => return Err(self.not_an_append(&commit, effect)),
        }
        self.check_columns(version).await?;
        let is_new =
            |file: &Arc<DataFile>| file.version_in(DataFile::REPLAY).is_none_or(|taken_away| taken_away <= at.began);
        Ok(commit.new_files().into_iter().filter(is_new).map(Part::live).collect())
    }

    /// Under a column mapping, a column that was replaced by another of its name would read as NULL from older files.
    async fn check_columns(&self, version: i64) -> Result<()> {
        if !self.reader.shape.has_mapping() {
            return Ok(());
        }
        let stored_as =
            |column: &Column| column.text("delta.columnMapping.physicalName").unwrap_or(&column.name).to_owned();
        let (then, now) = (self.table.at(version).await?.shape.clone(), &self.reader.shape.columns);
        let is_replaced = |old: &&Column| {
            now.iter().any(|column| column.name == old.name)
                && now.iter().all(|column| stored_as(column) != stored_as(old))
        };
        let Some(column) = then.columns.iter().find(is_replaced) else { return Ok(()) };
        let error = Error::failed(format!(
            "the column `{}` of `{}` was replaced after version {version}, which this stream has yet to read",
            column.name, self.table.name
        ));
        Err(error.with_help("rebuild the table that reads it, with --full-refresh"))
    }

    /// Of the rows that a RESTORE brings back, those that were gone before the stream began.
    async fn brought_back(&self, commit: &Commit, at: &TablePosition, began: &mut i64) -> Result<Vec<Part>> {
        let Some(restored) = commit.restored_version().filter(|restored| *restored < at.began && !at.began_empty)
        else {
            return Ok(Vec::new());
        };
        let (start, wanted) =
            (self.table.at(at.began).await?.files(), rows::schema([rows::field(ORDINAL, DataType::Int64)]));
        let mut parts = commit.diff(self.table, &self.reader.meter).await?.inserted;
        parts.retain(|part| part.file.ordinals().is_some() || start.iter().all(|file| file.key() != part.file.key()));
        parts.sort_by_key(|part| part.file.ordinals().map(|ordinals| ordinals.first));
        let (mut batches, mut had) = (
            self.reader.read(start.into_iter().map(Part::live).collect(), wanted.clone(), Vec::new()),
            RoaringTreemap::new(),
        );
        while let Some(batch) = batches.try_next().await? {
            had.extend(batch.column(0).as_primitive::<Int64Type>().iter().flatten().map(|ordinal| ordinal as u64));
        }
        *began = restored;
        let is_new = |ordinal: Option<i64>| Some(ordinal.is_none_or(|ordinal| !had.contains(ordinal as u64)));
        self.reader
            .select(parts, &wanted, |batch| {
                Ok(batch.column(0).as_primitive::<Int64Type>().iter().map(is_new).collect())
            })
            .await
    }

    fn not_an_append(&self, commit: &Commit, effect: Effect) -> Error {
        let (verb, also) =
            if effect == Effect::Deletes { ("deletes", "ignoreDeletes") } else { ("updates", "ignoreChanges") };
        let (name, version, operation) = (&self.table.name, commit.version, commit.operation());
        Error::failed(format!("version {version} of `{name}` ({operation}) {verb} rows, and a stream takes only appends")).with_help(format!(
            "write STREAM {name} WITH (option = true): skipChangeCommits passes over such commits, {also} takes only their new \
             rows, and readChangeFeed gives their changes. A materialized view follows them; --full-refresh starts again, and \
             ALTER TABLE .. MOVE CHECKPOINT TO STARTING VERSION {} passes over this one commit", version + 1
        ))
    }
}

impl Selection {
    fn new(options: &Options, unlimited: bool) -> Result<Self> {
        let files = options.number("maxFilesPerTrigger", 1)?.unwrap_or(DEFAULT_MAX_FILES);
        let bytes = options.bytes("maxBytesPerTrigger")?.unwrap_or(u64::MAX);
        let (files_left, bytes_left) = if unlimited { (u64::MAX, u64::MAX) } else { (files, bytes) };
        Ok(Self { parts: Vec::new(), files_left, bytes_left, passed_deletes: false, is_unordered: false })
    }

    fn has_room(&self) -> bool {
        self.files_left > 0 && self.bytes_left > 0
    }

    /// Takes as many of the parts as fit, and returns their number. Files whose rows are interleaved go together.
    fn take(&mut self, parts: &[Part], may_split: bool) -> usize {
        let runs: Vec<_> = if may_split { Scan::runs(parts).collect() } else { parts.chunks(usize::MAX).collect() };
        let before = self.parts.len();
        for run in runs {
            let fits = self.has_room() && run.len() as u64 <= self.files_left;
            if self.parts.first().is_some_and(|first| !fits || Order::of(&first.file) != Order::of(&run[0].file)) {
                break;
            }
            self.files_left = self.files_left.saturating_sub(run.len() as u64);
            self.bytes_left = self.bytes_left.saturating_sub(run.iter().map(|part| part.file.size).sum());
            self.parts.extend_from_slice(run);
        }
        self.parts.len() - before
    }
}
