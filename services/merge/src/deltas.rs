//! Applying the change of a materialized view, so that only the rows which differ are touched.
//!
//! A view may hold one row many times, so a deleted row is found by its values: first by one telling column, whose bounds
//! skip files and pages, and then, unless that column is enough to tell, by a digest of all of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use alluvium_api::v1;
use alluvium_api::v1::{DeltaKind, ViewDelta};
use alluvium_core::rows::digests;
use alluvium_core::{Batches, Error, Kind, Messages, Result, rows};
use alluvium_delta::{Bound, DataFile, Editor, Lookup, Part, Place, Reader, Sieve};
use alluvium_flow::state::State;
use alluvium_flow::{Change, Isolation};
use alluvium_views::{Digests, SIGN};
use alluvium_worker::{Job, Outcome};
use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Field, Int64Type, SchemaRef};
use foldhash::HashMap;
use futures::{StreamExt, TryStreamExt, stream};
use roaring::RoaringTreemap;

/// The memory of a deleted row's digests, beyond its values.
const ENTRY_BYTES: usize = 128;

/// A file of up to this many rows is read whole at once.
const FEW_ROWS: u64 = 8192;

/// How many files are searched at once, and how many of their rows are then read at once.
const MOST_FILES: usize = 64;
const MOST_PLACES: usize = 256 << 10;

/// How many deleted rows are looked at to find the column that tells them apart best.
const SAMPLE: usize = 1024;

pub(crate) async fn apply(job: &Job, delta: ViewDelta, given: &SchemaRef, rows: Batches) -> Result<Outcome> {
    let snapshot = job.snapshot.as_ref().ok_or_else(|| job.table.absent())?;
    let (shape, memory) = (&snapshot.shape, job.worker.resources.buffer_bytes);
    let kind = delta.kind();
    let state = State { keys: delta.indexed, ..State::default() };
    let (reader, mut layout) = (job.reader(shape), job.layout(shape, &state)?);
    layout.hidden.extend(given.field_with_name(rows::LOST).ok().cloned());
    let place = |name: &String| {
        let place = rows::position(shape.schema.fields(), name);
        place.ok_or_else(|| Error::new(Kind::NotFound, format!("`{}` has no column `{name}`", job.table.name)))
    };
    let compared = Arc::new(shape.schema.project(&delta.compared.iter().map(place).collect::<Result<Vec<_>>>()?)?);
    let editor = Editor::new(reader.clone(), layout);
    let (files, are_all_there) = (snapshot.files(), kind == DeltaKind::Changes);
    let mut edit =
        Edit { reader, editor, files, compared, indexed: state.keys, are_all_there, deleted: BTreeMap::new() };

    if kind == DeltaKind::Contents {
        edit.keep_only(rows).await?;
    } else if edit.follow(rows, memory).await? > 0 && kind == DeltaKind::Changes {
        return Err(Error::new(Kind::NotFound, format!("`{}` lacks rows that its query once gave", job.table.name)));
    }
    Ok(job.outcome(Some(edit.finish().await?), v1::Report::default()))
}

struct Edit {
    reader: Reader,
    editor: Editor,
    files: Vec<Arc<DataFile>>,
    compared: SchemaRef,
    indexed: Vec<String>,
    /// The table should have every row that is to be deleted.
    are_all_there: bool,
    /// By the file's place in `files`.
    deleted: BTreeMap<usize, RoaringTreemap>,
}

impl Edit {
    /// Inserts and deletes rows by their signs. Returns how many of those to be deleted were not there.
    async fn follow(&mut self, mut rows: Batches, memory: usize) -> Result<i64> {
        let (mut waiting, mut bytes, mut missing) = (Vec::new(), 0, 0);
        while let Some(batch) = rows.try_next().await? {
            let signs = rows::column(&batch, SIGN)?.as_primitive::<Int64Type>().values();
            let with = |sign: i64| {
                filter_record_batch(&batch, &signs.iter().map(|own| *own == sign).collect::<Vec<_>>().into())
            };
            self.insert(&with(1)?).await?;
            let gone = self.comparable(&with(-1)?)?;
            bytes += rows::size_of(&gone) + gone.num_rows() * ENTRY_BYTES;
            waiting.push(gone);
            if bytes > memory / 2 {
                missing += self.delete(std::mem::take(&mut waiting)).await?;
                bytes = 0;
            }
        }
        Ok(missing + self.delete(waiting).await?)
    }

    /// Makes these the table's rows.
    async fn keep_only(&mut self, mut rows: Batches) -> Result<()> {
        // Equal rows are chained: the map has the last of each, and each row names the one before it.
        let (mut last, mut stored) = (HashMap::<u128, usize>::default(), Vec::new());
        let mut batches = self.among(0..self.files.len()).scan(&self.compared, Vec::new());
        while let Some(batch) = batches.try_next().await? {
            for (digest, Place { file, position }) in located(&batch)? {
                stored.push((file as usize, position, last.insert(digest, stored.len())));
                self.deleted.entry(file as usize).or_default().insert(position);
            }
        }
        while let Some(batch) = rows.try_next().await? {
            let is_new = |digest: &u128| {
                let Some((place, position, before)) = last.remove(digest).map(|row| stored[row]) else { return true };
                last.extend(before.map(|before| (*digest, before)));
                self.deleted.entry(place).or_default().remove(position);
                false
            };
            let digests = digests(comparable(&self.reader, &self.compared, &batch)?.columns(), batch.num_rows())?;
            let is_new = BooleanArray::from(digests.iter().map(is_new).collect::<Vec<_>>());
            self.insert(&filter_record_batch(&batch, &is_new)?).await?;
        }
        Ok(())
    }

    async fn insert(&mut self, rows: &RecordBatch) -> Result<()> {
        self.editor.insert(rows).await?;
        self.editor.publish(rows, "insert").await
    }

    fn comparable(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        comparable(&self.reader, &self.compared, batch)
    }

    /// Deletes one stored row for each of these. Returns for how many there was none.
    async fn delete(&mut self, rows: Vec<RecordBatch>) -> Result<i64> {
        let rows = arrow::compute::concat_batches(&self.compared, &rows)?;
        let (mut wanted, mut left) = (counted(rows.columns(), rows.num_rows())?, rows.num_rows() as i64);
        if left == 0 {
            return Ok(0);
        }

        let probe = Probe::choose(&rows, &self.indexed, &self.reader)?.map(Arc::new);
        if let Some(probe) = &probe
            && self.are_all_there
            && self.indexed.contains(probe.field.name())
            && let Some(places) = self.only_candidates(probe).await?
        {
            places
                .iter()
                .for_each(|place| _ = self.deleted.entry(place.file as usize).or_default().insert(place.position));
            return Ok(0);
        }
        // Rows that changed lately are the likeliest to change again.
        let (mut end, mut count) = (self.files.len(), 1);
        while end > 0 {
            let files = end.saturating_sub(count)..end;
            (end, count) = (files.start, (count * 4).min(MOST_FILES));
            let mut batches = self.candidates(self.among(files.clone()), probe.clone())?;
            while let Some(batch) = batches.try_next().await? {
                for (digest, place) in located(&batch)? {
                    if let Some(count) = wanted.get_mut(&digest).filter(|count| **count > 0)
                        && self.deleted.entry(files.start + place.file as usize).or_default().insert(place.position)
                    {
                        (*count, left) = (*count - 1, left - 1);
                    }
                }
                if left == 0 {
                    return Ok(0);
                }
            }
        }
        Ok(left)
    }

    /// The stored rows with the probe's values, if each value is in just as many as are to be deleted. Then these are the ones.
    async fn only_candidates(&self, probe: &Arc<Probe>) -> Result<Option<Vec<Place>>> {
        let (mut left, mut places, mut found) =
            (probe.values.clone(), Vec::new(), probe.find(&self.among(0..self.files.len()))?);
        while let Some(more) = found.try_next().await? {
            let is_new = |place: &Place| {
                !self.deleted.get(&(place.file as usize)).is_some_and(|gone| gone.contains(place.position))
            };
            for (place, digest) in more.into_iter().filter(|(place, _)| is_new(place)) {
                let Some(count) = left.get_mut(&digest).filter(|count| **count > 0) else { return Ok(None) };
                *count -= 1;
                places.push(place);
            }
        }
        Ok(left.values().all(|count| *count == 0).then_some(places))
    }

    fn among(&self, files: std::ops::Range<usize>) -> Lookup {
        Lookup { reader: self.reader.clone(), files: self.files[files].to_vec() }
    }

    /// The rows that may be among those to be deleted.
    fn candidates(&self, stored: Lookup, probe: Option<Arc<Probe>>) -> Result<Batches> {
        let Some(probe) = probe else { return Ok(stored.scan(&self.compared, Vec::new())) };
        if stored.files.iter().all(|file| file.physical_rows().is_some_and(|rows| rows <= FEW_ROWS)) {
            return Ok(stored.scan(&self.compared, probe.bounds.clone()));
        }
        let compared = self.compared.clone();
        let places = probe.find(&stored)?.map_ok(|found| stream::iter(found).map(|(place, _)| Ok::<_, Error>(place)));
        let chunks = places.try_flatten().try_chunks(MOST_PLACES).map_err(|failure| failure.1);
        Ok(chunks.map_ok(move |places| stored.read(&places, &compared, Vec::new())).try_flatten().boxed())
    }

    async fn finish(mut self) -> Result<Change> {
        for (place, positions) in self.deleted.into_iter().filter(|(_, positions)| !positions.is_empty()) {
            self.editor.delete(&self.files[place], &positions);
            if self.editor.has_feed() {
                let part = Part::only(self.files[place].clone(), positions);
                let mut batches = self.reader.read(vec![part], self.reader.shape.schema.clone(), Vec::new());
                while let Some(batch) = batches.try_next().await? {
                    self.editor.publish(&batch, "delete").await?;
                }
            }
        }
        let mut change = Change::new("MERGE", Isolation::Files);
        change.take_in(self.editor.finish().await?);
        Ok(change)
    }
}

/// The compared columns as they are read back from the table, where an empty partition value is NULL.
fn comparable(reader: &Reader, compared: &SchemaRef, batch: &RecordBatch) -> Result<RecordBatch> {
    let partitions =
        reader.shape.metadata.partition_columns.iter().filter_map(|name| rows::position(compared.fields(), name));
    crate::without_empty_partitions(rows::conform_batch(batch, compared)?, &partitions.collect::<Vec<_>>())
}

/// The digest and the place of each row that a lookup gave.
fn located(batch: &RecordBatch) -> Result<impl Iterator<Item = (u128, Place)>> {
    Ok(digests(&batch.columns()[..batch.num_columns() - 2], batch.num_rows())?.into_iter().zip(Place::of(batch)?))
}

/// The column that is read first, and its values in the rows to be deleted.
struct Probe {
    field: Field,
    values: Digests,
    /// Quicker than digests, and enough to pass over nearly all rows.
    sieve: Sieve,
    bounds: Vec<Bound>,
}

fn counted(columns: &[ArrayRef], rows: usize) -> Result<Digests> {
    let mut counts = Digests::default();
    digests(columns, rows)?.into_iter().for_each(|digest| *counts.entry(digest).or_default() += 1);
    Ok(counts)
}

impl Probe {
    /// The live rows that may have one of the values, each with the digest of its own.
    fn find(self: &Arc<Self>, stored: &Lookup) -> Result<Messages<Vec<(Place, u128)>>> {
        let probe = self.clone();
        let test = move |_: &DataFile, values: &RecordBatch| {
            let rows = UInt32Array::from_iter_values(probe.sieve.test(values.columns())?.set_indices_u32());
            let own = digests(&[arrow::compute::take(values.column(0), &rows, None)?], rows.len())?;
            Ok(rows
                .values()
                .iter()
                .map(|row| *row as usize)
                .zip(own)
                .filter(|(_, own)| probe.values.contains_key(own))
                .collect())
        };
        stored.find(&rows::schema([self.field.clone()]), &self.bounds, test)
    }
    fn choose(deleted: &RecordBatch, indexed: &[String], reader: &Reader) -> Result<Option<Self>> {
        let distinct = |column: &ArrayRef| counted(std::slice::from_ref(column), column.len());
        let simple = deleted
            .schema_ref()
            .fields()
            .iter()
            .zip(deleted.columns())
            .filter(|(field, _)| !field.data_type().is_nested());
        let mut ranked = Vec::new();
        for (field, column) in simple.clone().rev() {
            let variety = distinct(&column.slice(0, column.len().min(SAMPLE)))?.len();
            // The indexed column has bounds on its pages, which makes up for some lack of variety.
            let is_indexed = indexed.contains(field.name());
            ranked.push(((variety * (1 + usize::from(is_indexed)), field.data_type().is_primitive()), field, column));
        }
        let Some((_, field, column)) = ranked.into_iter().max_by_key(|(rank, ..)| *rank) else { return Ok(None) };
        let narrows = |name: &String| {
            deleted.num_rows() <= SAMPLE
                || name == field.name()
                || indexed.contains(name)
                || reader.shape.metadata.partition_columns.contains(name)
        };
        let bounds = simple
            .filter(|(field, _)| narrows(field.name()))
            .filter_map(|(field, column)| Bound::any_of(field.name(), column));
        let (field, sieve) = (field.as_ref().clone(), Sieve::of(std::slice::from_ref(column))?);
        Ok(Some(Self { field, sieve, values: distinct(column)?, bounds: bounds.collect() }))
    }
}
