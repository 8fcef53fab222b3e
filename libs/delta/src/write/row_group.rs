//! Encoding one row group while its rows are still arriving, so that they need not all be held.
//!
//! The columns are dealt out to lanes, which work side by side. A lane has a thread only while it has rows to encode.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;

use alluvium_core::{Result, rows};
use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use datafusion::common::runtime::SpawnedTask;
use parking_lot::Mutex;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, compute_leaves};

/// Some columns, each with its place and the chunks of its leaves.
type Encoded = Vec<(usize, Vec<ArrowColumnChunk>)>;

pub(crate) struct RowGroup(Vec<Lane>);

struct Lane {
    work: Arc<Mutex<Work>>,
    /// The latest. Only the one that meets the end returns any columns.
    task: Option<SpawnedTask<Result<Encoded>>>,
}

struct Work {
    /// `None` is the end of the rows.
    queue: VecDeque<Option<RecordBatch>>,
    /// They are here while no task has them. One that fails does not put them back, so it stays the latest.
    idle: Option<Vec<Column>>,
}

struct Column {
    place: usize,
    leaves: Vec<ArrowColumnWriter>,
    has_nan: bool,
}

impl RowGroup {
    /// `writers` has those of each column's leaves. The lanes get about equal shares of the bytes of `sample`.
    pub fn new(writers: Vec<Vec<ArrowColumnWriter>>, sample: &RecordBatch, lanes: usize) -> Result<Self> {
        let mut columns = Vec::new();
        for (place, leaves) in writers.into_iter().enumerate() {
            columns.push((rows::size_of_column(sample.column(place)), Column { place, leaves, has_nan: false }));
        }
        columns.sort_by_key(|(bytes, _)| Reverse(*bytes));
        let mut shares: Vec<(usize, Vec<Column>)> = (0..lanes.min(columns.len())).map(|_| Default::default()).collect();
        for (bytes, column) in columns {
            if let Some((total, share)) = shares.iter_mut().min_by_key(|(total, _)| *total) {
                *total += bytes;
                share.push(column);
            }
        }
        let lane = |(_, columns)| Lane {
            work: Arc::new(Mutex::new(Work { queue: VecDeque::new(), idle: Some(columns) })),
            task: None,
        };
        Ok(Self(shares.into_iter().map(lane).collect()))
    }

    /// Does not wait for the rows to be encoded.
    pub fn push(&mut self, batches: &[RecordBatch], are_last: bool) {
        for lane in &mut self.0 {
            let mut work = lane.work.lock();
            work.queue.extend(batches.iter().cloned().map(Some).chain(are_last.then_some(None)));
            if let Some(columns) = work.idle.take() {
                let work = lane.work.clone();
                lane.task = Some(SpawnedTask::spawn_blocking(move || encode(&work, columns)));
            }
        }
    }

    /// Waits until the rows so far are encoded, and gives about how many bytes they make. More must be pushed afterwards.
    pub async fn catch_up(&mut self) -> Result<usize> {
        let mut bytes = 0;
        for lane in &mut self.0 {
            if let Some(task) = lane.task.take() {
                task.await??;
            }
            let work = lane.work.lock();
            let leaves = work.idle.iter().flatten().flat_map(|column| &column.leaves);
            bytes += leaves.map(ArrowColumnWriter::get_estimated_total_bytes).sum::<usize>();
        }
        Ok(bytes)
    }

    /// The chunks of all the leaves, in order. The last rows must have been pushed.
    pub async fn chunks(self) -> Result<impl Iterator<Item = ArrowColumnChunk>> {
        let mut columns = Vec::new();
        for task in self.0.into_iter().filter_map(|lane| lane.task) {
            columns.append(&mut task.await??);
        }
        columns.sort_by_key(|(place, _)| *place);
        Ok(columns.into_iter().flat_map(|(_, chunks)| chunks))
    }
}

fn encode(work: &Mutex<Work>, mut columns: Vec<Column>) -> Result<Encoded> {
    loop {
        let next = {
            let mut work = work.lock();
            let Some(next) = work.queue.pop_front() else {
                work.idle = Some(columns);
                return Ok(Vec::new());
            };
            next
        };
        match next {
            Some(batch) => columns.iter_mut().try_for_each(|column| column.write(&batch))?,
            None => return columns.into_iter().map(Column::close).collect(),
        }
    }
}

impl Column {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let values = batch.column(self.place);
        self.has_nan |= has_nan(values);
        let leaves = compute_leaves(batch.schema_ref().field(self.place), values)?;
        Ok(self.leaves.iter_mut().zip(&leaves).try_for_each(|(writer, leaf)| writer.write(leaf))?)
    }

    fn close(self) -> Result<(usize, Vec<ArrowColumnChunk>)> {
        let close = |writer: ArrowColumnWriter| {
            let mut chunk = writer.close()?;
            // Parquet leaves NaN out of its bounds, so a reader that trusts them would skip the row.
            if self.has_nan {
                let closed = chunk.close_mut();
                closed.metadata = closed.metadata.clone().into_builder().clear_statistics().build()?;
                closed.column_index = None;
            }
            Ok(chunk)
        };
        Ok((self.place, self.leaves.into_iter().map(close).collect::<Result<_>>()?))
    }
}

pub(crate) fn has_nan(column: &ArrayRef) -> bool {
    // Without an early exit, the loop takes several values at a time.
    match column.data_type() {
        DataType::Float32 => {
            column.as_primitive::<Float32Type>().values().iter().fold(false, |any, v| any | v.is_nan())
        }
        DataType::Float64 => {
            column.as_primitive::<Float64Type>().values().iter().fold(false, |any, v| any | v.is_nan())
        }
        _ => false,
    }
}
