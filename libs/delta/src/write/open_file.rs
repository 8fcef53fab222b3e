//! One Parquet file while it is written: its row groups are encoded side by side, and appended in order.

use std::collections::{HashSet, VecDeque};
use std::ops::Range;
use std::time::{Duration, Instant};

use alluvium_core::{Result, rows};
use alluvium_store::Upload;
use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, ArrowWriterOptions};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::writer::SerializedFileWriter;

use super::row_group::{RowGroup, has_nan};
use crate::{DataFile, Layout, ORDINAL, exec};

const ROW_GROUP_ROWS: usize = 256 << 10;
/// Starting a column of a row group costs about as much as encoding this much.
const CHUNK_BYTES: usize = 128 << 10;
/// The least work that is worth a thread of its own.
const BYTES_FOR_A_THREAD: usize = 512 << 10;
/// More would mostly wait for the one with the widest column. Further cores go to the next row groups.
const MOST_LANES: usize = 4;

pub(crate) struct OpenFile {
    /// Below the table's folder.
    pub path: String,
    /// The lowest and highest ordinal.
    pub ordinals: Option<(i64, i64)>,
    pub shuffled: bool,
    pub with_nan: HashSet<usize>,
    /// For the store to take its bytes.
    pub waited: Duration,
    parquet: SerializedFileWriter<Vec<u8>>,
    factory: ArrowRowGroupWriterFactory,
    /// For some columns whose pages are shorter than the file's, with their places.
    short_pages: Option<(ArrowRowGroupWriterFactory, Vec<usize>)>,
    /// Encoders take memory of their own, too much to have them at work for every partition.
    encodes_early: bool,
    open: OpenGroup,
    /// Those that have all their rows, and are not yet appended.
    encoding: VecDeque<RowGroup>,
    groups: usize,
    upload: Upload,
}

/// The row group that takes the next rows.
#[derive(Default)]
struct OpenGroup {
    encoder: Option<RowGroup>,
    /// Rows that the encoder has yet to get, and their size.
    waiting: (Vec<RecordBatch>, usize),
    rows: usize,
    bytes: usize,
    /// How many of those bytes the encoder is known to be done with.
    encoded: usize,
}

impl OpenFile {
    pub fn new(layout: &Layout, first: &RecordBatch, path: String) -> Result<Self> {
        let writer = |properties| {
            let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
            ArrowWriter::try_new_with_options(Vec::new(), first.schema(), options)?.into_serialized_writer()
        };
        let properties = layout.properties(first);
        let short_pages = match layout.short_pages(first, &properties) {
            Some((properties, places)) => Some((writer(properties)?.1, places)),
            None => None,
        };
        let (parquet, factory) = writer(properties)?;
        let upload = Upload::new(DataFile::ours(path.clone(), 0).location(&layout.root)?);
        let (open, encoding, with_nan) = Default::default();
        Ok(Self {
            path,
            ordinals: None,
            shuffled: false,
            with_nan,
            waited: Duration::ZERO,
            parquet,
            factory,
            short_pages,
            encodes_early: layout.partition_columns().is_empty(),
            open,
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
        let (open, bytes, lanes) = (&mut self.open, rows::size_of(&batch), exec::cores().min(MOST_LANES));
        open.rows += batch.num_rows();
        open.bytes += bytes;
        open.waiting.1 += bytes;
        open.waiting.0.push(batch);
        let is_thin = self.encodes_early && open.bytes < self.parquet.schema_descr().num_columns() * CHUNK_BYTES;
        if open.rows >= ROW_GROUP_ROWS || (open.bytes >= group_bytes && !is_thin) {
            self.encode(1, true)?;
        } else if open.bytes - open.encoded >= group_bytes {
            // Once they are encoded, the rows of a wide table may take so little that there is room for more.
            open.encoded = open.bytes;
            self.encode(lanes, false)?;
            if let Some(encoder) = &mut self.open.encoder
                && encoder.catch_up().await? >= 2 * group_bytes
            {
                self.encode(1, true)?;
            }
        } else if self.encodes_early && open.waiting.1 >= lanes * BYTES_FOR_A_THREAD {
            self.encode(lanes, false)?;
        }
        // The open row group takes a core too, once it is being encoded.
        self.drain(exec::cores() - usize::from(self.open.encoder.is_some())).await
    }

    /// The bytes of the row groups that are appended, and of the footer once there is one.
    pub fn size(&self) -> usize {
        self.parquet.bytes_written()
    }

    pub fn memory(&self) -> usize {
        self.open.bytes + self.parquet.inner().len()
    }

    pub async fn finish(&mut self) -> Result<ParquetMetaData> {
        // No more row groups come to keep the other cores busy.
        self.encode((self.open.bytes / BYTES_FOR_A_THREAD).clamp(1, exec::cores()), true)?;
        self.drain(0).await?;
        Ok(self.parquet.finish()?)
    }

    /// Gives the finished file its name. It is durable when this returns.
    pub async fn publish(mut self) -> Result<()> {
        self.upload.finish(std::mem::take(self.parquet.inner_mut())).await
    }

    /// Hands the waiting rows to the open row group. `lanes` matters only if they are its first.
    fn encode(&mut self, lanes: usize, are_last: bool) -> Result<()> {
        let (batches, _) = std::mem::take(&mut self.open.waiting);
        let mut encoder = match (self.open.encoder.take(), batches.first()) {
            (Some(encoder), _) => encoder,
            (None, Some(first)) => RowGroup::new(self.writers(first.num_columns())?, first, lanes)?,
            (None, None) => return Ok(()),
        };
        encoder.push(&batches, are_last);
        if are_last {
            self.encoding.push_back(encoder);
            (self.open, self.groups) = (OpenGroup::default(), self.groups + 1);
        } else {
            self.open.encoder = Some(encoder);
        }
        Ok(())
    }

    /// For each column, those of its leaves.
    fn writers(&self, count: usize) -> Result<Vec<Vec<ArrowColumnWriter>>> {
        let from = |factory: &ArrowRowGroupWriterFactory| -> Result<_> {
            let mut columns: Vec<_> = (0..count).map(|_| Vec::new()).collect();
            for (leaf, writer) in factory.create_column_writers(self.groups)?.into_iter().enumerate() {
                columns[self.parquet.schema_descr().get_column_root_idx(leaf)].push(writer);
            }
            Ok(columns)
        };
        let mut columns = from(&self.factory)?;
        if let Some((factory, places)) = &self.short_pages {
            let mut short = from(factory)?;
            places.iter().for_each(|place| columns[*place] = std::mem::take(&mut short[*place]));
        }
        Ok(columns)
    }

    /// Appends finished row groups until no more than `leave` are being encoded.
    async fn drain(&mut self, leave: usize) -> Result<()> {
        while let Some(encoder) = (self.encoding.len() > leave).then(|| self.encoding.pop_front()).flatten() {
            let mut chunks = encoder.chunks().await?;
            let mut group = self.parquet.next_row_group()?;
            chunks.try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
            group.close()?;
            let offered = Instant::now();
            self.upload.offer(self.parquet.inner_mut()).await?;
            self.waited += offered.elapsed();
        }
        Ok(())
    }
}
