//! One table's part of a journal, as one reader sees it: which step it takes next, and the rows of that step.

use std::collections::HashMap;
use std::sync::Arc;

use alluvium_core::{Batches, Error, Messages, Result, rows};
use alluvium_databases::{Decoder, Structure};
use alluvium_delta::{DataFile, Part, exec};
use alluvium_flow::Checkpoints;
use alluvium_flow::position::{JournalPosition, Position};
use alluvium_pipeline::{Read, Source};
use alluvium_worker::{FlowJob, Inputs};
use arrow::array::{Array, ArrayRef, BooleanArray, Int8Array, Int64Array, RecordBatch, new_null_array};
use arrow::compute::filter_record_batch;
use arrow::datatypes::DataType;
use datafusion::common::runtime::SpawnedTask;
use futures::{StreamExt, TryFutureExt, TryStreamExt};

use super::book::{self, Book, Copy, Need, Reader};
use super::database;
use super::files::{self, Recorded, op};

#[derive(Clone)]
pub(super) enum Step {
    /// The events up to this time.
    Events(i64),
    Copy(Copy),
}

#[derive(Clone)]
pub(super) struct Reading {
    reader: alluvium_delta::Reader,
    files: Vec<Arc<DataFile>>,
    pub structure: Structure,
    /// Where the reader stands, with the columns that it is to have now.
    pub position: JournalPosition,
    pub is_first: bool,
    /// Since the reader's last step, rows have got other values without any event, or columns other names.
    pub has_other_columns: bool,
    /// The journal is held, or the copy that the reader needs is not whole.
    pub waits: bool,
    /// `None` if it waits, or has had all events.
    pub step: Option<Step>,
    /// A copy follows the step.
    pub more: bool,
}

impl Reading {
    /// `None` if the journal does not know the table yet. With `skips_to_copy`, events that a copy makes needless are left out.
    pub async fn open(job: &FlowJob, source: &Source, skips_to_copy: bool) -> Result<Option<Self>> {
        let own = database(&source.origin)?;
        let (table, journal) =
            Inputs::of(job).pinned(source.table().ok_or_else(|| Error::internal("changes need a journal"))?).await?;
        let known = Book::of_one(&table.checkpoint(Some(&journal)).await?.state, &book::spelling(&own.options))?;
        let Some((book, entry)) = known else { return Ok(None) };
        let before = match job.before.sources.get(&source.key()) {
            Some(Position::Journal(position)) => Some(position),
            _ => None,
        };
        let is_mirror = own.read == Read::Mirror;
        let need = entry.need(is_mirror, before);
        if let Some(refusal) = &entry.refusal {
            return Err(refusal.clone().into_error());
        } else if need == Need::Nothing && before.is_some() {
            let why = entry.broken.clone().filter(|_| before.is_some_and(|at| at.table != entry.id));
            let why = why.unwrap_or(format!(
                "the journal no longer has all the events of `{}` since it last read them",
                entry.name
            ));
            return Err(Error::failed(why).with_help("rebuild the table with --full-refresh, which copies it again"));
        }
        let Some(structure) = entry.structure.clone() else { return Ok(None) };
        let reader =
            Reader { table: job.dataset().name.clone(), flow: job.flow().key.clone(), source: source.key(), is_mirror };
        let rebuild = job.task.target.as_ref().and_then(|target| target.rebuild);
        let copy = entry.copy_for(need, is_mirror, &reader.id(rebuild)).filter(|copy| copy.is_whole);
        if rebuild.is_some() && need == Need::Copy && (copy.is_none() || book.is_held) {
            return Err(Error::unavailable(format!("`{}` has not been copied yet", entry.name)));
        }
        let known = before.filter(|at| at.table == entry.id).map_or(&[][..], |at| &at.columns);
        let mut own = Self {
            reader: alluvium_delta::Reader {
                root: table.root.clone(),
                shape: journal.shape.clone(),
                meter: job.read.clone(),
            },
            files: files::of_table(&journal, entry.id),
            position: JournalPosition { columns: columns(&structure, known), ..before.cloned().unwrap_or_default() },
            has_other_columns: before
                .is_some_and(|at| at.time < entry.mirrors_stale && entry.streams_stale < at.copied)
                || known
                    .iter()
                    .zip(&structure.slots)
                    .any(|(old, slot)| !slot.is_dropped && old.as_ref().is_some_and(|old| *old != slot.name)),
            structure,
            is_first: before.is_none(),
            waits: book.is_held || (need != Need::Events && copy.is_none()),
            step: None,
            more: false,
        };
        (own.step, own.more) = match (need, copy) {
            _ if book.is_held => (None, false),
            (Need::Events, _) => (own.has_events(book.clock).then_some(Step::Events(book.clock)), false),
            (Need::Repair, Some(copy)) if !skips_to_copy && own.has_events(copy.start) => {
                (Some(Step::Events(copy.start)), true)
            }
            (_, Some(copy)) => (Some(Step::Copy(copy.clone())), true),
            (_, None) => (None, false),
        };
        if own.step.is_some() {
            own.position.table = entry.id;
        }
        Ok(Some(own))
    }

    /// Where the reader stands after a step.
    pub fn after(&self, step: &Step) -> JournalPosition {
        match step {
            Step::Events(time) => JournalPosition { time: *time, ..self.position.clone() },
            Step::Copy(copy) => JournalPosition { time: copy.time, copied: copy.start, ..self.position.clone() },
        }
    }

    /// For the reader's columns.
    pub fn decoder(&self) -> Decoder {
        let slots = self.position.columns.iter().zip(&self.structure.slots).enumerate();
        Decoder::new(slots.filter_map(|(place, (name, slot))| Some((name.clone()?, place, slot.kind()))))
    }

    pub fn key_decoder(&self) -> Decoder {
        let slot =
            |place: &usize| (self.structure.slots[*place].name.clone(), *place, self.structure.slots[*place].kind());
        Decoder::new(self.structure.keys().iter().map(slot))
    }

    fn files_between(&self, after: i64, until: i64) -> impl Iterator<Item = &Arc<DataFile>> {
        let is_in = move |file: &&Arc<DataFile>| {
            file.version_in(files::LAST) > Some(after) && file.version_in(files::FIRST) <= Some(until)
        };
        self.files.iter().filter(is_in).filter(move |_| after < until)
    }

    fn has_events(&self, until: i64) -> bool {
        self.files_between(self.position.time, until).next().is_some()
    }

    /// Whether the events up to this time may have one of the kind that a tag stands for.
    pub fn may_have(&self, tag: &str, until: i64) -> bool {
        self.files_between(self.position.time, until).any(|file| file.has(tag))
    }

    pub fn bytes(&self, step: &Step) -> u64 {
        match step {
            Step::Events(until) => self.files_between(self.position.time, *until).map(|file| file.size).sum(),
            Step::Copy(copy) => self
                .files
                .iter()
                .filter(|file| file.version_in(files::COPY) == Some(copy.start))
                .map(|file| file.size)
                .sum(),
        }
    }

    /// With the journal's columns.
    pub fn rows(&self, step: &Step) -> Batches {
        match step {
            Step::Events(until) => self.events(self.position.time, *until, self.position.copied),
            Step::Copy(copy) => self.clone().copy(copy.clone()).try_flatten_stream().boxed(),
        }
    }

    fn events(&self, after: i64, until: i64, copy: i64) -> Batches {
        let parts = self.files_between(after, until).cloned().map(Part::live).collect();
        only(self.reader.read(parts, files::COLUMNS.clone(), Vec::new()), move |rows, row| {
            (after + 1..=until).contains(&rows.times()[row])
                && (rows.seen_by().is_null(row) || rows.seen_by().value(row) != copy)
        })
    }

    /// The table's rows at the copy's time.
    async fn copy(self, copy: Copy) -> Result<Batches> {
        let parts =
            self.files.iter().filter(|file| file.version_in(files::COPY) == Some(copy.start)).cloned().map(Part::live);
        let mut rows = self.reader.read(parts.collect(), files::COLUMNS.clone(), Vec::new());
        let (keys, events) = (self.key_decoder(), || self.events(copy.start, copy.time, copy.start));
        let digests = move |rows: &RecordBatch| rows::digests(keys.decode(rows.lines())?.columns(), rows.num_rows());
        // In a blurred copy, the last event of each key stands for whatever the ranges have seen of it.
        let (mut last, mut batches) = (HashMap::new(), events());
        while let Some(batch) = batches.try_next().await? {
            last.extend(digests(&batch)?.into_iter().zip(batch.sequences().iter().copied()));
        }
        if !last.is_empty() {
            let stands = move |rows: Result<RecordBatch>| {
                let rows = rows?;
                let stands = |(row, digest)| match last.get(&digest) {
                    Some(sequence) => {
                        rows.column(0).is_valid(row)
                            && rows.sequences()[row] == *sequence
                            && !op::removes(rows.ops()[row])
                    }
                    None => true,
                };
                Ok(filter_record_batch(
                    &rows,
                    &digests(&rows)?.into_iter().enumerate().map(stands).map(Some).collect(),
                )?)
            };
            rows = rows.chain(events()).map(stands).boxed();
        }
        Ok(rows.map(move |rows| stamped(op::READ, copy.time, copy.sequence, rows?.column(4).clone())).boxed())
    }
}

/// Events that differ only in their lines.
pub(super) fn stamped(op: i8, time: i64, sequence: i64, lines: ArrayRef) -> Result<RecordBatch> {
    let count = lines.len();
    let [time, sequence] = [time, sequence].map(|value| Arc::new(Int64Array::from_value(value, count)) as ArrayRef);
    let columns = vec![
        Arc::new(Int8Array::from_value(op, count)),
        time,
        sequence,
        new_null_array(&DataType::Int64, count),
        lines,
    ];
    rows::batch(&files::COLUMNS, columns, count)
}

pub(super) fn only(rows: Batches, test: impl Fn(&RecordBatch, usize) -> bool + Send + 'static) -> Batches {
    let sift = move |rows: Result<RecordBatch>| {
        let rows = rows?;
        let passes = arrow::buffer::BooleanBuffer::collect_bool(rows.num_rows(), |row| test(&rows, row));
        Ok(filter_record_batch(&rows, &BooleanArray::new(passes, None))?)
    };
    rows.map(sift).boxed()
}

/// Keeps the order.
pub(super) fn side_by_side<A: Send + 'static, B: Send + 'static>(
    items: Messages<A>,
    work: impl Fn(A) -> Result<B> + Send + Sync + 'static,
) -> Messages<B> {
    let work = Arc::new(work);
    let start = move |item| {
        let work = work.clone();
        SpawnedTask::spawn(async move { work(item) }).map_err(Error::from).and_then(std::future::ready)
    };
    items.map_ok(start).try_buffered(exec::cores()).boxed()
}

/// A reader's name for each slot. It keeps a dropped column that it has `known`, under another name if its own is taken.
fn columns(structure: &Structure, known: &[Option<String>]) -> Vec<Option<String>> {
    let is_taken =
        |name: &str| structure.slots.iter().any(|slot| !slot.is_dropped && rows::same_name(&slot.name, name));
    let name = |(place, slot): (usize, &alluvium_databases::Slot)| match known.get(place).cloned().flatten() {
        _ if !slot.is_dropped => Some(slot.name.clone()),
        Some(old) if is_taken(&old) => Some(format!("{old}_dropped_{}", place + 1)),
        old => old,
    };
    structure.slots.iter().enumerate().map(name).collect()
}
