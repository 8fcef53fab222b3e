//! One Parquet file while it is written: its row groups are encoded side by side, and appended in order.

use std::collections::{HashSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use alluvium_api::{Result, rows};
use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Float32Type, Float64Type, Int64Type};
use datafusion::common::runtime::SpawnedTask;
use parking_lot::Mutex;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves,
};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::writer::SerializedFileWriter;

use crate::upload::Upload;
use crate::{DataFile, Layout, ORDINAL, exec};

const ROW_GROUP_ROWS: usize = 256 << 10;
/// The least work that is worth a thread of its own.
const BYTES_FOR_A_THREAD: usize = 512 << 10;

/// Some columns of a row group, each with its place and the chunks of its leaves.
type Encoded = Vec<(usize, Vec<ArrowColumnChunk>)>;

pub(crate) struct OpenFile {
    /// Below the table's folder.
    pub path: String,
    /// The lowest and highest ordinal.
    pub ordinals: Option<(i64, i64)>,
    pub shuffled: bool,
    pub with_nan: HashSet<usize>,
    parquet: SerializedFileWriter<Vec<u8>>,
    factory: ArrowRowGroupWriterFactory,
    /// Rows for the next row group, with their count and their size.
    waiting: (Vec<RecordBatch>, usize, usize),
    /// The tasks of each row group that is not yet appended.
    encoding: VecDeque<Vec<SpawnedTask<Result<Encoded>>>>,
    groups: usize,
    upload: Upload,
}

impl OpenFile {
    pub fn new(layout: &Layout, first: &RecordBatch, path: String) -> Result<Self> {
        let options =
            ArrowWriterOptions::new().with_properties(layout.properties(first)).with_skip_arrow_metadata(true);
        let (parquet, factory) =
            ArrowWriter::try_new_with_options(Vec::new(), first.schema(), options)?.into_serialized_writer()?;
        let upload = Upload::new(DataFile::ours(path.clone(), 0).location(&layout.root)?);
        let (waiting, encoding, with_nan) = Default::default();
        Ok(Self {
            path,
            ordinals: None,
            shuffled: false,
            with_nan,
            parquet,
            factory,
            waiting,
            encoding,
            groups: 0,
            upload,
        })
    }

    /// Notes what the statistics and tags need to know. `positions` are the ordinals if the batch has none of its own.
    pub fn observe(&mut self, batch: &RecordBatch, has_ordinals: bool, positions: &Range<i64>) -> Result<()> {
        let mut span = Some((positions.start, positions.end - 1));
        if has_ordinals {
            let own = rows::column(batch, ORDINAL)?.as_primitive::<Int64Type>();
            span = arrow::compute::min(own).zip(arrow::compute::max(own));
            self.shuffled |=
                !own.values().is_sorted() || span.zip(self.ordinals).is_some_and(|(new, old)| new.0 < old.1);
        }
        self.ordinals = self.ordinals.into_iter().chain(span).reduce(|old, new| (old.0.min(new.0), old.1.max(new.1)));
        self.with_nan.extend((0..batch.num_columns()).filter(|index| has_nan(batch.column(*index))));
        Ok(())
    }

    pub async fn push(&mut self, batch: RecordBatch, group_bytes: usize) -> Result<()> {
        let (batches, count, bytes) = &mut self.waiting;
        *count += batch.num_rows();
        *bytes += rows::size_of(&batch);
        batches.push(batch);
        if *count >= ROW_GROUP_ROWS || *bytes >= group_bytes {
            self.encode(1)?;
        }
        self.drain(exec::cores()).await
    }

    /// The bytes of the row groups that are appended, and of the footer once there is one.
    pub fn size(&self) -> usize {
        self.parquet.bytes_written()
    }

    pub fn memory(&self) -> usize {
        self.waiting.2 + self.parquet.inner().len()
    }

    pub async fn finish(&mut self) -> Result<ParquetMetaData> {
        // No more row groups come to keep the other cores busy.
        self.encode((self.waiting.2 / BYTES_FOR_A_THREAD).clamp(1, exec::cores()))?;
        self.drain(0).await?;
        Ok(self.parquet.finish()?)
    }

    /// Gives the finished file its name. It is durable when this returns.
    pub async fn publish(mut self) -> Result<()> {
        self.upload.finish(std::mem::take(self.parquet.inner_mut())).await
    }

    /// Starts on a row group of the waiting rows. Each thread takes the next column whenever it is free.
    fn encode(&mut self, threads: usize) -> Result<()> {
        let batches = Arc::new(std::mem::take(&mut self.waiting).0);
        let Some(first) = batches.first() else { return Ok(()) };
        let mut columns: Vec<_> = (0..first.num_columns()).map(|index| (index, Vec::new())).collect();
        for (leaf, writer) in self.factory.create_column_writers(self.groups)?.into_iter().enumerate() {
            columns[self.parquet.schema_descr().get_column_root_idx(leaf)].1.push(writer);
        }
        self.groups += 1;
        let columns = Arc::new(Mutex::new(columns.into_iter()));
        let start = |_| {
            let (batches, columns) = (batches.clone(), columns.clone());
            SpawnedTask::spawn_blocking(move || {
                std::iter::from_fn(|| columns.lock().next())
                    .map(|(index, writers)| Ok((index, encode_column(&batches, index, writers)?)))
                    .collect()
            })
        };
        self.encoding.push_back((0..threads).map(start).collect());
        Ok(())
    }

    /// Appends finished row groups until no more than `leave` are being encoded.
    async fn drain(&mut self, leave: usize) -> Result<()> {
        while let Some(tasks) = (self.encoding.len() > leave).then(|| self.encoding.pop_front()).flatten() {
            let mut columns = Vec::new();
            for task in tasks {
                columns.append(&mut task.await??);
            }
            columns.sort_by_key(|(index, _)| *index);
            let mut group = self.parquet.next_row_group()?;
            let mut chunks = columns.into_iter().flat_map(|(_, chunks)| chunks);
            chunks.try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
            group.close()?;
            self.upload.offer(self.parquet.inner_mut()).await?;
        }
        Ok(())
    }
}

fn encode_column(
    batches: &[RecordBatch],
    index: usize,
    writers: Vec<ArrowColumnWriter>,
) -> Result<Vec<ArrowColumnChunk>> {
    let field = batches[0].schema_ref().field(index);
    let leaves =
        batches.iter().map(|batch| compute_leaves(field, batch.column(index))).collect::<Result<Vec<_>, _>>()?;
    let encode = |(leaf, mut writer): (usize, ArrowColumnWriter)| {
        leaves.iter().try_for_each(|leaves| writer.write(&leaves[leaf]))?;
        let mut chunk = writer.close()?;
        // Parquet leaves NaN out of its bounds, so a reader that trusts them would skip the row.
        if batches.iter().any(|batch| has_nan(batch.column(index))) {
            let closed = chunk.close_mut();
            closed.metadata = closed.metadata.clone().into_builder().clear_statistics().build()?;
            closed.column_index = None;
        }
        Ok(chunk)
    };
    writers.into_iter().enumerate().map(encode).collect()
}

fn has_nan(column: &ArrayRef) -> bool {
    match column.data_type() {
        DataType::Float32 => column.as_primitive::<Float32Type>().values().iter().any(|value| value.is_nan()),
        DataType::Float64 => column.as_primitive::<Float64Type>().values().iter().any(|value| value.is_nan()),
        _ => false,
    }
}
