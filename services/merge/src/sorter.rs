//! A stable sort of any number of rows in a fixed amount of memory. NULLs come first.
//!
//! DataFusion's sort draws on a pool that all queries share, fails if another holds it, and counts its batches in rows
//! however wide they are. A merge keeps its sorted rows for as long as it runs, so it has a budget of its own.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use alluvium_core::{Batches, Error, Result, rows, sorting};
use arrow::array::RecordBatch;
use arrow::compute::interleave_record_batch;
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::runtime::SpawnedTask;
use futures::StreamExt;

/// This many runs are merged at once, each with one block in memory.
const FAN_IN: usize = 256;
const MAX_BLOCK_ROWS: usize = 8192;
/// What sorting takes for each row, beyond its values and its key.
const BYTES_PER_ROW: usize = 32;

type Blocks = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

pub(crate) struct Sorter {
    order: Arc<Order>,
    held: Vec<(RecordBatch, Rows)>,
    held_bytes: usize,
    /// Gives the runs so far, once the last is written.
    spilling: Option<SpawnedTask<Result<Spill>>>,
}

struct Order {
    schema: SchemaRef,
    columns: Vec<usize>,
    converter: RowConverter,
    memory: usize,
}

impl Sorter {
    /// It holds about `memory` bytes: half in the run that it is writing, and half in the next.
    pub fn new(schema: SchemaRef, columns: Vec<usize>, memory: usize) -> Result<Self> {
        let fields = columns.iter().map(|index| SortField::new(schema.field(*index).data_type().clone()));
        let order = Order { converter: RowConverter::new(fields.collect())?, schema, columns, memory };
        Ok(Self { order: Arc::new(order), held: Vec::new(), held_bytes: 0, spilling: None })
    }

    pub async fn push(&mut self, batch: RecordBatch) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let keys = self.order.keys(&batch)?;
        self.held_bytes += memory_of(&batch) + keys.size() + batch.num_rows() * BYTES_PER_ROW;
        self.held.push((batch, keys));
        if self.held_bytes >= self.order.memory / 2 {
            let spill = self.spilled().await?;
            let (order, held) = (self.order.clone(), std::mem::take(&mut self.held));
            self.held_bytes = 0;
            self.spilling = Some(SpawnedTask::spawn_blocking(move || {
                spill.map_or_else(Spill::new, Ok)?.with_run(&order, sort(held, order.block_bytes()))
            }));
        }
        Ok(())
    }

    async fn spilled(&mut self) -> Result<Option<Spill>> {
        let Some(task) = self.spilling.take() else { return Ok(None) };
        task.await?.map(Some).map_err(on_disk)
    }

    pub async fn finish(mut self) -> Result<Batches> {
        let (spill, (sender, mut receiver)) = (self.spilled().await?, tokio::sync::mpsc::channel(2));
        let Self { order, held, .. } = self;
        let task = SpawnedTask::spawn_blocking(move || {
            let blocks = match spill {
                Some(spill) => {
                    spill.with_run(&order, sort(held, order.block_bytes())).and_then(|spill| spill.merge(&order))
                }
                None => Ok(sort(held, order.output_bytes())),
            };
            blocks.map_err(on_disk)?.all(|block| sender.blocking_send(block).is_ok());
            Ok::<_, Error>(())
        });
        // The blocks also end if the task fails or panics, which must not pass for the end of the rows.
        let failure = futures::stream::once(async { task.await? }).filter_map(|ended| async { ended.err().map(Err) });
        Ok(futures::stream::poll_fn(move |context| receiver.poll_recv(context)).chain(failure).boxed())
    }
}

fn on_disk(error: Error) -> Error {
    error.context(format!("cannot sort in {}, the folder for temporary files", std::env::temp_dir().display()))
}

/// A batch keeps whole buffers alive, and its columns may share one, as they do when they come from Flight.
fn memory_of(batch: &RecordBatch) -> usize {
    datafusion::common::utils::memory::get_record_batch_memory_size(batch).min(4 * rows::size_of(batch) + 1024)
}

impl Order {
    fn keys(&self, batch: &RecordBatch) -> Result<Rows> {
        let columns: Vec<_> = self.columns.iter().map(|index| batch.column(*index).clone()).collect();
        Ok(self.converter.convert_columns(&columns)?)
    }

    fn block_bytes(&self) -> usize {
        self.memory / (2 * FAN_IN)
    }

    fn output_bytes(&self) -> usize {
        (self.memory / 16).min(16 << 20)
    }
}

/// The average size of a batch's rows.
fn width(batch: &RecordBatch) -> usize {
    rows::size_of(batch).div_ceil(batch.num_rows().max(1))
}

fn sort(held: Vec<(RecordBatch, Rows)>, block_bytes: usize) -> Blocks {
    let (batches, keys): (Vec<_>, Vec<_>) = held.into_iter().unzip();
    let (mut places, widths) = (sorting::order(&keys), batches.iter().map(width).collect::<Vec<_>>());
    Box::new(std::iter::from_fn(move || {
        let (mut block, mut bytes) = (Vec::new(), 0);
        while let Some((batch, row)) =
            (bytes <= block_bytes && block.len() < MAX_BLOCK_ROWS).then(|| places.next()).flatten()
        {
            bytes += widths[batch];
            block.push((batch, row));
        }
        (!block.is_empty()).then(|| gather(&batches, &block))
    }))
}

fn gather(batches: &[RecordBatch], places: &[(usize, usize)]) -> Result<RecordBatch> {
    Ok(interleave_record_batch(&batches.iter().collect::<Vec<_>>(), places)?)
}

/// Sorted runs, one after the other in a file that has no name and goes when it is closed.
struct Spill {
    file: Arc<File>,
    starts: Vec<u64>,
}

impl Spill {
    fn new() -> Result<Self> {
        Ok(Self { file: Arc::new(tempfile::tempfile()?), starts: Vec::new() })
    }

    fn with_run(mut self, order: &Order, blocks: Blocks) -> Result<Self> {
        self.starts.push(self.file.stream_position()?);
        let mut writer = StreamWriter::try_new_buffered(&*self.file, &order.schema)?;
        for block in blocks {
            writer.write(&block?)?;
        }
        writer.finish()?;
        writer.flush()?;
        drop(writer);
        Ok(self)
    }

    fn merge(self, order: &Arc<Order>) -> Result<Blocks> {
        if self.starts.len() <= FAN_IN {
            return self.merge_runs(&self.starts, order, order.output_bytes());
        }
        let mut longer = Self::new()?;
        for starts in self.starts.chunks(FAN_IN) {
            longer = longer.with_run(order, self.merge_runs(starts, order, order.block_bytes())?)?;
        }
        drop(self);
        longer.merge(order)
    }

    fn merge_runs(&self, starts: &[u64], order: &Arc<Order>, block_bytes: usize) -> Result<Blocks> {
        let mut merger = Merger { order: order.clone(), heap: BinaryHeap::new(), blocks: Vec::new(), block_bytes };
        for (run, start) in starts.iter().enumerate() {
            let mut rest = StreamReader::try_new_buffered(Section { file: self.file.clone(), offset: *start }, None)?;
            let Some(block) = rest.next().transpose()? else { continue };
            let (keys, width) = (order.keys(&block)?, width(&block));
            merger.heap.push(Reverse(Box::new(Cursor { run, rest, block: merger.blocks.len(), keys, width, row: 0 })));
            merger.blocks.push(block);
        }
        Ok(Box::new(std::iter::from_fn(move || merger.next().transpose())))
    }
}

/// The file from some place on.
struct Section {
    file: Arc<File>,
    offset: u64,
}

impl Read for Section {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.offset).inspect(|count| self.offset += *count as u64)
    }
}

struct Merger {
    order: Arc<Order>,
    heap: BinaryHeap<Reverse<Box<Cursor>>>,
    /// Those that a cursor stands in, or that the next output takes rows from.
    blocks: Vec<RecordBatch>,
    block_bytes: usize,
}

/// The next row of one run.
struct Cursor {
    run: usize,
    rest: StreamReader<BufReader<Section>>,
    /// Its block's place among the merger's.
    block: usize,
    keys: Rows,
    width: usize,
    row: usize,
}

impl Merger {
    fn next(&mut self) -> Result<Option<RecordBatch>> {
        let (mut places, mut bytes) = (Vec::new(), 0);
        while bytes <= self.block_bytes && places.len() < MAX_BLOCK_ROWS {
            let Some(mut least) = self.heap.peek_mut() else { break };
            let cursor = &mut least.0;
            places.push((cursor.block, cursor.row));
            bytes += cursor.width;
            cursor.row += 1;
            if cursor.row < cursor.keys.num_rows() {
                continue;
            }
            let Some(block) = cursor.rest.next().transpose()? else {
                PeekMut::pop(least);
                continue;
            };
            (cursor.block, cursor.row, cursor.width) = (self.blocks.len(), 0, width(&block));
            cursor.keys = self.order.keys(&block)?;
            self.blocks.push(block);
        }
        let output = (!places.is_empty()).then(|| gather(&self.blocks, &places)).transpose()?;
        let (mut cursors, passed) = (std::mem::take(&mut self.heap).into_vec(), std::mem::take(&mut self.blocks));
        for Reverse(cursor) in &mut cursors {
            self.blocks.push(passed[cursor.block].clone());
            cursor.block = self.blocks.len() - 1;
        }
        self.heap = cursors.into();
        Ok(output)
    }
}

/// Ties go to the earlier run.
impl Ord for Cursor {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.keys.row(self.row), self.run).cmp(&(other.keys.row(other.row), other.run))
    }
}

impl PartialOrd for Cursor {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Cursor {}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, AsArray, Int32Array};
    use arrow::datatypes::Int32Type;
    use futures::TryStreamExt;

    use super::*;

    #[tokio::test]
    async fn ties_keep_their_order_in_memory_on_disk_and_over_two_passes() {
        let key = |number: i32| Some(number * 7919 % 50).filter(|key| *key > 0);
        let batch = |numbers: std::ops::Range<i32>| {
            let (keys, numbers) =
                (Int32Array::from_iter(numbers.clone().map(key)), Int32Array::from_iter_values(numbers));
            RecordBatch::try_from_iter_with_nullable([
                ("k", Arc::new(keys) as ArrayRef, true),
                ("n", Arc::new(numbers), true),
            ])
            .unwrap()
        };
        let mut wanted = Vec::from_iter(0..1200);
        wanted.sort_by_key(|number| key(*number));
        for memory in [1 << 30, 40_000, 1] {
            let mut sorter = Sorter::new(batch(0..0).schema(), vec![0], memory).unwrap();
            for first in (0..1200).step_by(4) {
                sorter.push(batch(first..first + 4)).await.unwrap();
            }
            let sorted: Vec<_> = sorter.finish().await.unwrap().try_collect().await.unwrap();
            let numbers = sorted.iter().flat_map(|batch| batch.column(1).as_primitive::<Int32Type>().values());
            assert_eq!(Vec::from_iter(numbers.copied()), wanted);
        }
    }
}
