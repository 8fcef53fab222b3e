//! Keeping a statement's work on a target of APPLY CHANGES, and what a purge leaves of its hidden state.

use std::collections::HashSet;
use std::sync::Arc;

use alluvium_cdc::{END_AT, KIND, Kind, SEQUENCE, START_AT};
use alluvium_core::{Result, rows};
use alluvium_delta::{Bound, DataFile, Editor, Layout, Part, Reader, Snapshot, Writer};
use alluvium_flow::state::State;
use alluvium_flow::{Change, Isolation};
use alluvium_worker::Job;
use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, make_comparator, new_null_array};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{SortOptions, filter_record_batch, is_null, not};
use arrow::datatypes::{DataType, SchemaRef};
use arrow::row::{RowConverter, SortField};
use futures::TryStreamExt;
use itertools::Itertools;

use super::barriers::Barriers;
use crate::chunks::Chunks;

/// The hidden state of a target, opened for changing.
struct Hidden<'a> {
    job: &'a Job,
    state: State,
    sequence: DataType,
    reader: Reader,
    layout: Layout,
    barriers: Barriers,
}

impl<'a> Hidden<'a> {
    /// `None` for a table that APPLY CHANGES does not write.
    fn open(job: &'a Job, snapshot: &Snapshot) -> Result<Option<Self>> {
        let state = job.checkpoint.state.clone();
        let Some(sequence) = super::sequence_type(&state)? else { return Ok(None) };
        let layout = job.layout(&snapshot.shape, &state)?;
        let barriers = Barriers::open(job, &sequence)?;
        Ok(Some(Self {
            job,
            state,
            sequence,
            reader: job.reader(&snapshot.shape),
            layout: layout.of_state(),
            barriers,
        }))
    }

    fn keys(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let place = |key: &String| rows::position(rows.schema_ref().fields(), key);
        Ok(rows.project(&self.state.keys.iter().filter_map(place).collect_vec())?)
    }

    /// The keys, and the columns that place a row among its key's events.
    fn placed(&self) -> SchemaRef {
        let is_bound =
            |name: &str| self.state.history && [START_AT, END_AT].iter().any(|bound| rows::same_name(bound, name));
        let is_wanted = |name: &str| {
            [SEQUENCE, KIND].contains(&name)
                || is_bound(name)
                || self.state.keys.iter().any(|key| rows::same_name(key, name))
        };
        rows::schema(
            self.layout
                .schema()
                .fields()
                .iter()
                .filter(|field| is_wanted(field.name()))
                .map(|field| field.as_ref().clone().with_nullable(true)),
        )
    }

    /// Where visible rows start and end. In type 1 both are NULL.
    fn bounds(&self, rows: &RecordBatch) -> (ArrayRef, ArrayRef) {
        let place = |name| rows::position(rows.schema_ref().fields(), name).filter(|_| self.state.history);
        let bound = |name| {
            place(name)
                .map_or_else(|| new_null_array(&self.sequence, rows.num_rows()), |place| rows.column(place).clone())
        };
        (bound(START_AT), bound(END_AT))
    }

    /// The versions of keys that have no other row stand for the key's whole past: from NULL, up to their last sequence.
    fn stretched(&self, versions: &RecordBatch, is_whole: &BooleanArray) -> Result<RecordBatch> {
        let (_, ends) = self.bounds(versions);
        let has_ended = arrow::compute::and_not(is_whole, &is_null(&ends)?)?;
        let column = |(field, column): (&Arc<arrow::datatypes::Field>, &ArrayRef)| match field.name().as_str() {
            SEQUENCE => zip(&has_ended, &ends, column),
            name if [START_AT, END_AT].iter().any(|bound| rows::same_name(bound, name)) => {
                arrow::compute::nullif(column, is_whole)
            }
            _ => Ok(column.clone()),
        };
        let columns =
            versions.schema_ref().fields().iter().zip(versions.columns()).map(column).collect::<Result<_, _>>()?;
        rows::batch(versions.schema_ref(), columns, versions.num_rows())
    }

    fn parts(&self) -> Vec<Part> {
        self.state.files.iter().cloned().map(Arc::new).map(Part::live).collect()
    }

    /// From now on, the keys' events up to these rows' are ignored.
    async fn bar_up_to(&mut self, events: &RecordBatch) -> Result<()> {
        let (kinds, count) = (Kind::column(events)?, events.num_rows());
        let ties = kinds.iter().map(|kind| Some(!kind.is_some_and(|kind| Kind(kind).is(Kind::DELETE)))).collect();
        let (first, last) = (new_null_array(&self.sequence, count), rows::column(events, SEQUENCE)?.clone());
        self.barriers.add(self.keys(events)?.columns(), first, last, ties).await
    }

    /// Bars the events that these visible rows rest on, and returns the remembered ones among them.
    async fn bar(&mut self, gone: &RecordBatch) -> Result<Vec<Part>> {
        let (keys, (starts, ends)) = (self.keys(gone)?, self.bounds(gone));
        let (is_open, own) = (is_null(&ends)?, rows::column(gone, SEQUENCE)?);
        let last = zip(&is_open, &zip(&is_null(own)?, &starts, own)?, &ends)?;
        self.barriers.add(keys.columns(), starts.clone(), last, is_open).await?;

        let converter = converter(&keys)?;
        let encoded = converter.convert_columns(keys.columns())?;
        let by_key = encoded.iter().enumerate().map(|(row, key)| (key.data(), row)).into_group_map();
        let (bounds, mut parts) = (bounds(&keys), Vec::new());
        for part in self.parts() {
            parts.extend(self.reader.may_pass(&part.file, &bounds)?.then_some(part));
        }
        // A row that stayed the same may stand for later events too, and their sequences end its barrier.
        let mut later = Vec::new();
        let is_covered = |events: &RecordBatch| {
            let order = |bounds: &ArrayRef| {
                Ok::<_, alluvium_core::Error>(make_comparator(
                    rows::column(events, SEQUENCE)?,
                    bounds,
                    SortOptions::default(),
                )?)
            };
            let (to_start, to_end, to_own) = (order(&starts)?, order(&ends)?, order(own)?);
            let covering = |(event, key): (usize, arrow::row::Row)| {
                let covers =
                    |row: &usize| to_start(event, *row).is_ge() && (ends.is_null(*row) || to_end(event, *row).is_lt());
                by_key.get(key.data())?.iter().copied().find(covers)
            };
            let rows =
                converter.convert_columns(self.keys(events)?.columns())?.iter().enumerate().map(covering).collect_vec();
            let beyond = |(event, row): (usize, &Option<usize>)| {
                row.filter(|row| ends.is_null(*row) && to_own(event, *row).is_gt())
            };
            let beyond = rows.iter().enumerate().map(beyond).collect_vec();
            let is_beyond: BooleanArray = beyond.iter().map(|row| Some(row.is_some())).collect();
            let firsts: arrow::array::UInt32Array = beyond.iter().flatten().map(|row| *row as u32).collect();
            later.push((filter_record_batch(events, &is_beyond)?, arrow::compute::take(&starts, &firsts, None)?));
            Ok(rows.iter().map(|row| Some(row.is_some())).collect())
        };
        let covered = self.reader.select(parts, &self.placed(), is_covered).await?;
        for (events, first) in later {
            let (last, ties) = (rows::column(&events, SEQUENCE)?.clone(), vec![true; events.num_rows()].into());
            self.barriers.add(self.keys(&events)?.columns(), first, last, ties).await?;
        }
        Ok(covered)
    }
}

/// The visible rows behind which these events are remembered. Each is given by its file's place in the state, and its position.
pub(crate) async fn hiding(job: &Job, snapshot: &Snapshot, events: Vec<(usize, u64)>) -> Result<Vec<Part>> {
    let Some(hidden) = Hidden::open(job, snapshot)?.filter(|_| !events.is_empty()) else { return Ok(Vec::new()) };
    let files = hidden.parts();
    let part = |(file, positions): (usize, Vec<u64>)| {
        Some(Part::only(files.get(file)?.file.clone(), positions.into_iter().collect()))
    };
    let parts = events.into_iter().into_group_map().into_iter().filter_map(part).collect();
    let found: Vec<_> = hidden.reader.read(parts, hidden.placed(), Vec::new()).try_collect().await?;
    let found = arrow::compute::concat_batches(&hidden.placed(), &found)?;
    if found.num_rows() == 0 {
        return Ok(Vec::new());
    }
    let (keys, sequences) = (hidden.keys(&found)?, rows::column(&found, SEQUENCE)?);
    let converter = converter(&keys)?;
    let encoded = converter.convert_columns(keys.columns())?;
    let by_key = encoded.iter().enumerate().map(|(event, key)| (key.data(), event)).into_group_map();
    let covers_one = |rows: &RecordBatch| {
        let (starts, ends) = hidden.bounds(rows);
        let order = |bounds: &ArrayRef| make_comparator(sequences, bounds, SortOptions::default());
        let (to_start, to_end) = (order(&starts)?, order(&ends)?);
        let covers =
            |row, event: usize| to_start(event, row).is_ge() && (ends.is_null(row) || to_end(event, row).is_lt());
        let keys = converter.convert_columns(hidden.keys(rows)?.columns())?;
        Ok(keys
            .iter()
            .enumerate()
            .map(|(row, key)| Some(by_key.get(key.data()).into_iter().flatten().any(|event| covers(row, *event))))
            .collect())
    };
    hidden.reader.select(snapshot.files().into_iter().map(Part::live).collect(), &hidden.placed(), covers_one).await
}

/// Makes a statement's change last: the events behind the rows that it changed or deleted are forgotten, and are ignored if
/// they come again.
pub(crate) async fn keep(job: &Job, snapshot: &Snapshot, gone: Vec<Part>, change: &mut Change) -> Result<()> {
    let Some(mut hidden) = Hidden::open(job, snapshot)?.filter(|_| !gone.is_empty()) else { return Ok(()) };
    let (mut editor, mut edited) = (Editor::new(hidden.reader.clone(), hidden.layout.clone()), Change::default());
    let mut chunks = Chunks::new(job, hidden.placed(), hidden.reader.read(gone, hidden.placed(), Vec::new()));
    let untouched =
        snapshot.files().into_iter().filter(|file| !change.removed.iter().any(|removed| removed.is_same(file)));
    let left: Vec<_> = untouched.chain(change.kept.iter().cloned().map(Arc::new)).collect();
    while let Some(mut gone) = chunks.next().await? {
        if hidden.state.history {
            gone = hidden.stretched(&gone, &not(&is_shown(&hidden.reader, &left, &hidden.keys(&gone)?).await?)?)?;
        }
        hidden.bar(&gone).await?.iter().for_each(|part| editor.delete(&part.file, part.positions()));
    }
    edited.take_in(editor.finish().await?);

    let mut state = change.state.take().unwrap_or(hidden.state);
    state.files.retain(|file| edited.removed.iter().all(|removed| removed.path != file.path));
    state.files.append(&mut edited.kept);
    state.memory = hidden.barriers.finish(hidden.job).await?;
    (change.state, change.isolation) = (Some(state), Isolation::Rows);
    Ok(())
}

/// The state after a purge, in which a key that the table no longer shows is only a barrier. `None` for any other table.
pub(crate) async fn purged(job: &Job, snapshot: &Snapshot) -> Result<Option<State>> {
    let Some(mut hidden) = Hidden::open(job, snapshot)? else { return Ok(None) };
    let mut files = Vec::new();
    for part in hidden.parts() {
        let (file, schema) = (part.file.clone(), hidden.layout.schema());
        let mut chunks = Chunks::new(job, schema.clone(), hidden.reader.read(vec![part], schema, Vec::new()));
        let mut writer = Writer::new(hidden.layout.clone());
        while let Some(events) = chunks.next().await? {
            let is_shown = is_shown(&hidden.reader, &snapshot.files(), &hidden.keys(&events)?).await?;
            writer.write(&filter_record_batch(&events, &is_shown)?).await?;
            hidden.bar_up_to(&filter_record_batch(&events, &not(&is_shown)?)?).await?;
        }
        for mut copy in writer.finish().await? {
            file.class()
                .into_iter()
                .chain(file.has(DataFile::SORTED).then_some(DataFile::SORTED))
                .for_each(|tag| copy.tag(tag));
            files.push(DataFile { modification_time: file.modification_time, ..copy });
        }
    }
    Ok(Some(State { files, memory: hidden.barriers.finish(job).await?, ..hidden.state }))
}

/// For each key, whether the files have a row with it.
async fn is_shown(reader: &Reader, files: &[Arc<DataFile>], keys: &RecordBatch) -> Result<BooleanArray> {
    let converter = converter(keys)?;
    let wanted = converter.convert_columns(keys.columns())?;
    let mut missing: HashSet<&[u8]> = wanted.iter().map(|key| key.data()).collect();
    let mut shown = reader.read(files.iter().cloned().map(Part::live).collect(), keys.schema(), bounds(keys));
    while let Some(batch) = shown.try_next().await? {
        for key in converter.convert_columns(batch.columns())?.iter() {
            missing.remove(key.data());
        }
    }
    Ok(wanted.iter().map(|key| Some(!missing.contains(key.data()))).collect())
}

fn converter(keys: &RecordBatch) -> Result<RowConverter> {
    Ok(RowConverter::new(keys.columns().iter().map(|key| SortField::new(key.data_type().clone())).collect())?)
}

fn bounds(keys: &RecordBatch) -> Vec<Bound> {
    keys.schema_ref()
        .fields()
        .iter()
        .zip(keys.columns())
        .filter_map(|(field, values)| Bound::any_of(field.name(), values))
        .collect()
}
