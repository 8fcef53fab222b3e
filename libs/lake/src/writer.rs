//! Writing rows to Parquet files, in order, with row groups encoded on all cores and memory bounded.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use alluvium_api::rows::{self, Pairing};
use alluvium_api::{Error, Result};
use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, UInt32Array};
use arrow::datatypes::{DataType, Field, Float32Type, Float64Type, Int64Type, SchemaRef};
use arrow::row::{RowConverter, SortField};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::runtime::SpawnedTask;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnPath;

use crate::checkpoint::State;
use crate::{DataFile, Location, Meter, ORDINAL, Ordinals, Shape, exec, stats};

const MAX_FILE_BYTES: usize = 128 << 20;
const ROW_GROUP_ROWS: usize = 256 << 10;

/// A lookup decodes one page for each key, so tables with keys have small pages.
const KEYED_PAGE_ROWS: usize = 1024;

/// How a writer lays its files out.
#[derive(Debug, Clone)]
pub struct Layout {
    pub root: Location,
    pub shape: Arc<Shape>,
    /// Below the table's folder. Empty, or without a slash at its end.
    pub folder: &'static str,
    pub partitioned: bool,
    /// Columns that the files have beyond the table's. If [`ORDINAL`] is one, the rows bring their ordinals with them.
    pub hidden: Vec<Field>,
    /// The columns that rows are looked up by. Their pages get bounds.
    pub keys: Vec<String>,
    /// The memory that the writer may hold.
    pub memory: usize,
    /// Counts the bytes written.
    pub meter: Meter,
}

impl Layout {
    pub fn new(root: &Location, shape: &Arc<Shape>, state: &State, memory: usize, meter: &Meter) -> Result<Self> {
        let hidden = state.hidden.iter().map(|column| column.field()).collect::<Result<_>>()?;
        Ok(Self {
            root: root.clone(),
            shape: shape.clone(),
            folder: "",
            partitioned: true,
            hidden,
            keys: state.keys.clone(),
            memory,
            meter: meter.clone(),
        })
    }

    /// For rows that are remembered but not shown.
    pub fn of_state(self) -> Self {
        Self { folder: "_alluvium/state", partitioned: false, ..self }
    }

    /// For rows that are moved, and must keep their place in the order of arrival.
    pub fn keeping_ordinals(mut self) -> Self {
        self.hidden.push(rows::field(ORDINAL, DataType::Int64));
        self
    }

    /// The columns that the writer takes.
    pub fn schema(&self) -> SchemaRef {
        rows::schema(
            self.shape.schema.fields().iter().map(|field| field.as_ref().clone()).chain(self.hidden.iter().cloned()),
        )
    }

    /// The size at which a file is closed.
    pub fn file_bytes(&self) -> usize {
        (self.memory / 4).clamp(1 << 20, MAX_FILE_BYTES)
    }

    fn partition_columns(&self) -> &[usize] {
        if self.partitioned { &self.shape.partition_columns } else { &[] }
    }

    fn properties(&self, stored: &SchemaRef) -> WriterProperties {
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_dictionary_page_size_limit(128 << 10);
        if !self.keys.is_empty() {
            properties = properties.set_data_page_row_count_limit(KEYED_PAGE_ROWS);
        }
        let physical = |name: &String| {
            rows::position(self.shape.schema.fields(), name)
                .map_or(name.clone(), |index| self.shape.physical.field(index).name().clone())
        };
        let (keys, clustering): (Vec<_>, Vec<_>) =
            (self.keys.iter().map(physical).collect(), self.shape.clustering().iter().map(physical).collect());
        for field in stored.fields() {
            let path = ColumnPath::new(vec![field.name().clone()]);
            if keys.contains(field.name()) || clustering.contains(field.name()) {
                properties = properties.set_column_statistics_enabled(path.clone(), EnabledStatistics::Page);
            }
            // A dictionary would have to be read with every page that a lookup touches.
            if keys.contains(field.name()) || field.name().starts_with(rows::HIDDEN_PREFIX) {
                properties = properties.set_column_dictionary_enabled(path.clone(), false);
                if field.data_type().is_integer() || field.data_type().is_temporal() {
                    properties = properties.set_column_encoding(path, Encoding::DELTA_BINARY_PACKED);
                }
            }
        }
        properties.build()
    }
}

pub struct Writer {
    layout: Layout,
    input: SchemaRef,
    /// The columns of the files, and which input column each is.
    stored: SchemaRef,
    stored_from: Vec<usize>,
    /// The files have a column of ordinals, and whether the writer makes it.
    stores_ordinals: bool,
    numbers_rows: bool,
    open: HashMap<Vec<Option<String>>, OpenFile>,
    uploads: VecDeque<SpawnedTask<Result<()>>>,
    closed: Vec<DataFile>,
    rows: i64,
}

struct OpenFile {
    parquet: SerializedFileWriter<Vec<u8>>,
    factory: ArrowRowGroupWriterFactory,
    /// Rows for the next row group, with their count and their size.
    waiting: (Vec<RecordBatch>, usize, usize),
    encoding: VecDeque<SpawnedTask<Result<Vec<ArrowColumnChunk>>>>,
    groups: usize,
    /// The lowest and highest ordinal.
    ordinals: Option<(i64, i64)>,
    shuffled: bool,
    with_nan: HashSet<usize>,
}

impl Writer {
    pub fn new(layout: Layout) -> Self {
        let brings_ordinals = layout.hidden.iter().any(|field| field.name() == ORDINAL);
        // Partitioning spreads neighbouring rows over files, so their positions no longer tell their order.
        let numbers_rows = !brings_ordinals && !layout.partition_columns().is_empty() && layout.folder.is_empty();
        let numbers = numbers_rows.then(|| rows::field(ORDINAL, DataType::Int64));
        let all = layout
            .shape
            .physical
            .fields()
            .iter()
            .map(|field| field.as_ref().clone())
            .chain(layout.hidden.clone())
            .chain(numbers);
        let (stored_from, stored): (_, Vec<_>) =
            all.enumerate().filter(|(index, _)| !layout.partition_columns().contains(index)).unzip();
        let (open, uploads, closed) = Default::default();
        let stores_ordinals = brings_ordinals || numbers_rows;
        Self {
            input: layout.schema(),
            layout,
            stored: rows::schema(stored),
            stored_from,
            stores_ordinals,
            numbers_rows,
            open,
            uploads,
            closed,
            rows: 0,
        }
    }

    /// Columns are matched by name, and one that the rows lack is NULL.
    pub async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let count = batch.num_rows();
        if count == 0 {
            return Ok(());
        }
        let mut columns = rows::conform_batch(batch, &self.input)?.columns().to_vec();
        let ordinals = self.rows..self.rows + count as i64;
        self.rows = ordinals.end;
        if self.numbers_rows {
            columns.push(Arc::new(Int64Array::from_iter_values(ordinals.clone())));
        }
        let rename = |(index, field): (&usize, &Arc<Field>)| {
            rows::conform(&columns[*index], field.data_type(), Pairing::ByPosition)
        };
        let stored = rows::batch(
            &self.stored,
            self.stored_from.iter().zip(self.stored.fields()).map(rename).collect::<Result<_>>()?,
            count,
        )?;
        let partition_values: Vec<_> =
            self.layout.partition_columns().iter().map(|index| columns[*index].clone()).collect();
        for (partition, batch) in split(stored, &partition_values)? {
            let mut file = self.open.remove(&partition).map_or_else(|| self.open_file(), Ok)?;
            file.observe(&batch, self.stores_ordinals, &ordinals)?;
            file.push(batch, self.layout.memory / (4 * (exec::cores() + 1))).await?;
            if file.parquet.bytes_written() >= self.layout.file_bytes() {
                self.close(partition, file).await?;
            } else {
                self.open.insert(partition, file);
            }
        }
        while self.open.len() > 1 && self.open.values().map(OpenFile::memory).sum::<usize>() > self.layout.memory {
            let largest =
                self.open.iter().max_by_key(|(_, file)| file.memory()).map(|(partition, _)| partition.clone());
            if let Some((partition, file)) = largest.and_then(|partition| self.open.remove_entry(&partition)) {
                self.close(partition, file).await?;
            }
        }
        Ok(())
    }

    /// The files are durable when this returns. They are in order of their first row.
    pub async fn finish(mut self) -> Result<Vec<DataFile>> {
        for (partition, file) in std::mem::take(&mut self.open) {
            self.close(partition, file).await?;
        }
        for upload in self.uploads {
            upload.await??;
        }
        self.closed.sort_by_key(|file| file.ordinals().map(|ordinals| ordinals.first));
        Ok(self.closed)
    }

    fn open_file(&self) -> Result<OpenFile> {
        let options = ArrowWriterOptions::new()
            .with_properties(self.layout.properties(&self.stored))
            .with_skip_arrow_metadata(true);
        let (parquet, factory) =
            ArrowWriter::try_new_with_options(Vec::new(), self.stored.clone(), options)?.into_serialized_writer()?;
        let (waiting, encoding, with_nan) = Default::default();
        Ok(OpenFile { parquet, factory, waiting, encoding, groups: 0, ordinals: None, shuffled: false, with_nan })
    }

    async fn close(&mut self, partition: Vec<Option<String>>, mut open: OpenFile) -> Result<()> {
        open.encode()?;
        open.drain(0).await?;
        let footer = open.parquet.finish()?;
        let bytes = std::mem::take(open.parquet.inner_mut());

        let names =
            self.layout.partition_columns().iter().map(|index| self.layout.shape.physical.field(*index).name().clone());
        let partition: Vec<_> = names.zip(partition).collect();
        let folders = partition.iter().map(|(name, value)| {
            format!("{}={}", in_path(name), value.as_deref().map_or("__HIVE_DEFAULT_PARTITION__".to_owned(), in_path))
        });
        let name = format!("part-{}.zstd.parquet", uuid::Uuid::now_v7());
        let path = [self.layout.folder.to_owned()]
            .into_iter()
            .filter(|folder| !folder.is_empty())
            .chain(folders)
            .chain([name]);
        let mut file = DataFile::ours(path.collect::<Vec<_>>().join("/"), bytes.len() as u64);
        file.partition_values = BTreeMap::from_iter(partition);
        let visible = self.layout.shape.columns.len() - self.layout.partition_columns().len();
        file.stats = Some(stats::collect(&self.stored, visible, &footer, &open.with_nan)?);
        if let Some((first, last)) = open.ordinals {
            file.set_ordinals(Ordinals { first, last, base: self.stores_ordinals.then_some(0) });
        }
        if open.shuffled {
            file.tag(DataFile::SHUFFLED);
        }

        if bytes.len() >= self.layout.file_bytes() {
            file.tag(DataFile::FULL);
        }
        let in_flight = if bytes.len() < 1 << 20 { 16 } else { 1 };
        while let Some(upload) = (self.uploads.len() >= in_flight).then(|| self.uploads.pop_front()).flatten() {
            upload.await??;
        }
        self.layout.meter.add(file.size);
        let target = file.location(&self.layout.root)?;
        self.uploads.push_back(SpawnedTask::spawn(async move { target.write(bytes).await }));
        self.closed.push(file);
        Ok(())
    }
}

impl OpenFile {
    /// Notes what the statistics and tags need to know. `positions` are the ordinals if the batch has none of its own.
    fn observe(&mut self, batch: &RecordBatch, has_ordinals: bool, positions: &std::ops::Range<i64>) -> Result<()> {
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

    async fn push(&mut self, batch: RecordBatch, group_bytes: usize) -> Result<()> {
        let (batches, count, bytes) = &mut self.waiting;
        *count += batch.num_rows();
        *bytes += rows::size_of(&batch);
        batches.push(batch);
        if *count >= ROW_GROUP_ROWS || *bytes >= group_bytes {
            self.encode()?;
            self.drain(exec::cores()).await?;
        }
        Ok(())
    }

    fn memory(&self) -> usize {
        self.waiting.2 + self.parquet.bytes_written()
    }

    fn encode(&mut self) -> Result<()> {
        let (batches, ..) = std::mem::take(&mut self.waiting);
        if batches.is_empty() {
            return Ok(());
        }
        let mut writers = self.factory.create_column_writers(self.groups)?.into_iter();
        self.groups += 1;
        self.encoding.push_back(SpawnedTask::spawn_blocking(move || {
            let mut chunks = Vec::new();
            for (index, field) in batches[0].schema_ref().fields().iter().enumerate() {
                let leaves = batches
                    .iter()
                    .map(|batch| compute_leaves(field, batch.column(index)))
                    .collect::<Result<Vec<_>, _>>()?;
                for (leaf, mut writer) in (0..leaves[0].len()).zip(writers.by_ref()) {
                    leaves.iter().try_for_each(|leaves| writer.write(&leaves[leaf]))?;
                    let mut chunk = writer.close()?;
                    // Parquet leaves NaN out of its bounds, so a reader that trusts them would skip the row.
                    if batches.iter().any(|batch| has_nan(batch.column(index))) {
                        let closed = chunk.close_mut();
                        closed.metadata = closed.metadata.clone().into_builder().clear_statistics().build()?;
                        closed.column_index = None;
                    }
                    chunks.push(chunk);
                }
            }
            Ok(chunks)
        }));
        Ok(())
    }

    /// Appends finished row groups until no more than `leave` are being encoded.
    async fn drain(&mut self, leave: usize) -> Result<()> {
        while let Some(task) = (self.encoding.len() > leave).then(|| self.encoding.pop_front()).flatten() {
            let chunks = task.await??;
            let mut group = self.parquet.next_row_group()?;
            chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
            group.close()?;
        }
        Ok(())
    }
}

fn has_nan(column: &ArrayRef) -> bool {
    match column.data_type() {
        DataType::Float32 => column.as_primitive::<Float32Type>().values().iter().any(|value| value.is_nan()),
        DataType::Float64 => column.as_primitive::<Float64Type>().values().iter().any(|value| value.is_nan()),
        _ => false,
    }
}

/// The log holds the true value, so the folder's name need only be safe and recognisable.
fn in_path(text: &str) -> String {
    text.chars().take(64).map(|c| if c.is_ascii_alphanumeric() || matches!(c, '-' | '.') { c } else { '_' }).collect()
}

/// The rows of each partition, with its values as the log writes them.
fn split(batch: RecordBatch, values: &[ArrayRef]) -> Result<Vec<(Vec<Option<String>>, RecordBatch)>> {
    if values.is_empty() {
        return Ok(vec![(Vec::new(), batch)]);
    }
    let keys = RowConverter::new(values.iter().map(|column| SortField::new(column.data_type().clone())).collect())?
        .convert_columns(values)?;
    let mut groups = indexmap::IndexMap::<_, Vec<u32>>::new();
    for (index, key) in keys.iter().enumerate() {
        groups.entry(key).or_default().push(index as u32);
    }
    let pattern = Some("%Y-%m-%d %H:%M:%S%.6f");
    let options = FormatOptions::new().with_timestamp_format(pattern).with_timestamp_tz_format(pattern);
    let text = |column: &ArrayRef, row: usize| match column.data_type() {
        _ if column.is_null(row) => Ok(None),
        DataType::Binary => Err(Error::invalid("a table cannot be partitioned by a BINARY column")),
        _ => Ok(Some(ArrayFormatter::try_new(column, &options)?.value(row).try_to_string()?)
            .filter(|text| !text.is_empty())),
    };
    let partition = |indices: Vec<u32>| {
        let values = values.iter().map(|column| text(column, indices[0] as usize)).collect::<Result<_>>()?;
        Ok((values, arrow::compute::take_record_batch(&batch, &UInt32Array::from(indices))?))
    };
    groups.into_values().map(partition).collect()
}
