//! Opening a Parquet file in a store.

use std::ops::Range;
use std::sync::Arc;

use alluvium_core::{Error, Result, rows};
use alluvium_store::{Location, Meter};
use arrow::datatypes::{DataType, FieldRef, Schema};
use bytes::{Buf, Bytes};
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use parquet::arrow::ParquetRecordBatchStreamBuilder;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowSelection, RowSelectionPolicy};
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::errors::ParquetError;
use parquet::file::metadata::{
    ColumnChunkMetaData, PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData,
};
use parquet::file::reader::{ChunkReader, Length};

use parquet::file::page_index::column_index::ColumnIndexMetaData;

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: i64 = 8 << 20;
const FOOTER_GUESS: usize = 32 << 10;
/// A file is about this many times the size of its page index, or more.
const PAGE_INDEX_SHARE: usize = 200;

#[derive(Clone)]
pub struct ParquetFile {
    pub metadata: ArrowReaderMetadata,
    fetcher: Fetcher,
}

impl ParquetFile {
    /// For a file that may be replaced. One that no longer has the ETag is gone.
    pub async fn open_tagged(location: Location, size: u64, tag: Option<String>, meter: Meter) -> Result<Self> {
        let fetcher = Fetcher { location, meter, kind: Changes::Possibly(size, tag) };
        Ok(Self { metadata: fetcher.clone().footer(size, false).await?, fetcher })
    }

    /// For a file that never changes. A `size` of 0 is looked up. With `pages`, the page index is read too.
    pub async fn open(location: Location, size: u64, pages: bool, meter: Meter) -> Result<Self> {
        let size = if size > 0 { size } else { location.head().await?.ok_or_else(|| location.gone())?.size };
        let fetcher = Fetcher { location, meter, kind: Changes::Never(size) };
        let load = async {
            let metadata =
                fetcher.clone().footer(size, pages).await.map_err(|error| error.context(&fetcher.location))?;
            Ok((metadata.clone(), metadata.metadata().memory_size()))
        };
        let metadata = fetcher.location.decoded(if pages { "page index" } else { "footer" }, load).await?;
        Ok(Self { metadata, fetcher })
    }

    /// For a file that has been fetched whole.
    pub(crate) fn of_bytes(bytes: Bytes) -> Result<ParquetRecordBatchReaderBuilder<Bytes>> {
        let footer = ParquetMetaDataReader::new().parse_and_finish(&bytes)?;
        Ok(ParquetRecordBatchReaderBuilder::new_with_metadata(bytes, describe(Arc::new(footer))?)
            .with_batch_size(BATCH_ROWS))
    }

    pub fn builder(&self) -> ParquetRecordBatchStreamBuilder<Fetcher> {
        ParquetRecordBatchStreamBuilder::new_with_metadata(self.fetcher.clone(), self.metadata.clone())
            .with_batch_size(self.batch_rows())
    }

    /// Some columns and rows of one row group. It fetches only the pages that hold them, if the page index was read.
    ///
    /// Parquet's own asynchronous reader does the same, in a time that grows with the square of the pages.
    pub(crate) async fn select(
        &self,
        group: usize,
        columns: ProjectionMask,
        rows: RowSelection,
    ) -> Result<ParquetRecordBatchReader> {
        let (footer, mut ranges) = (self.metadata.metadata(), Vec::new());
        let chunks = footer.row_group(group).columns().iter().enumerate();
        for (leaf, chunk) in chunks.filter(|(leaf, _)| columns.leaf_included(*leaf)) {
            let (start, length) = chunk.byte_range();
            match footer.offset_index().and_then(|all| all.get(group)?.get(leaf)).map(|own| own.page_locations()) {
                Some(pages) if !pages.is_empty() => {
                    let dictionary = start..pages[0].offset as u64;
                    ranges.extend(
                        Some(dictionary).filter(|range| !range.is_empty()).into_iter().chain(rows.scan_ranges(pages)),
                    );
                }
                _ => ranges.push(start..start + length),
            }
        }
        ranges.sort_by_key(|range| range.start);
        let bytes =
            if ranges.is_empty() { Vec::new() } else { self.fetcher.clone().get_byte_ranges(ranges.clone()).await? };
        let fetched = Fetched(ranges.iter().map(|range| range.start).zip(bytes).collect());
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(fetched, self.metadata.clone());
        let builder = builder.with_batch_size(self.batch_rows()).with_projection(columns).with_row_groups(vec![group]);
        Ok(builder.with_row_selection(rows).with_row_selection_policy(RowSelectionPolicy::Selectors).build()?)
    }

    /// Fewer where rows are large.
    fn batch_rows(&self) -> usize {
        // Texts from a dictionary take far more than their pages do.
        let bytes = |column: &ColumnChunkMetaData| {
            column.unencoded_byte_array_data_bytes().unwrap_or(0).max(column.uncompressed_size())
        };
        let width = |group: &RowGroupMetaData| {
            group.columns().iter().map(bytes).fold(0, i64::saturating_add) / group.num_rows().max(1)
        };
        let widest = self.metadata.metadata().row_groups().iter().map(width).max().unwrap_or(1).max(1);
        (BATCH_BYTES / widest).clamp(1, BATCH_ROWS as i64) as usize
    }

    pub fn calendar(&self) -> crate::Calendar {
        let notes = self.metadata.metadata().file_metadata().key_value_metadata();
        let note = |key: &str| {
            let note = notes?.iter().find(|note| note.key == key)?;
            Some(note.value.as_deref().unwrap_or_default().as_bytes())
        };
        let leaves = self.metadata.parquet_schema().columns();
        crate::Calendar::of(note, leaves.iter().any(|leaf| leaf.physical_type() == parquet::basic::Type::INT96))
    }

    /// The columns whose pages have bounds. The page index must have been read.
    pub fn with_page_bounds(&self) -> Vec<String> {
        let first = self.metadata.metadata().column_index().and_then(|groups| groups.first());
        let leaves = first.into_iter().flatten().zip(self.metadata.parquet_schema().columns());
        leaves
            .filter(|(index, _)| !matches!(index, ColumnIndexMetaData::NONE))
            .map(|(_, leaf)| leaf.path().string())
            .collect()
    }

    pub fn rows(&self) -> u64 {
        self.metadata.metadata().file_metadata().num_rows() as u64
    }
}

/// Parts of a file, each with its offset. They are in order.
struct Fetched(Vec<(u64, Bytes)>);

impl Fetched {
    /// The rest of the part that has this offset, which must be at least so long.
    fn rest(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        let part = self.0[..self.0.partition_point(|(offset, _)| *offset <= start)].last();
        let rest = part.and_then(|(offset, bytes)| Some(bytes.slice_ref(bytes.get((start - offset) as usize..)?)));
        rest.filter(|rest| rest.len() >= length)
            .ok_or_else(|| ParquetError::EOF("a page is not where the footer says".to_owned()))
    }
}

impl Length for Fetched {
    fn len(&self) -> u64 {
        self.0.last().map_or(0, |(offset, bytes)| offset + bytes.len() as u64)
    }
}

impl ChunkReader for Fetched {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(self.rest(start, 0)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        Ok(self.rest(start, length)?.slice(..length))
    }
}

/// INT96 timestamps are read as microseconds: as nanoseconds they would wrap outside the years 1677 to 2262.
fn describe(footer: Arc<ParquetMetaData>) -> Result<ArrowReaderMetadata> {
    fn retype(field: &FieldRef, is_int96: &mut impl Iterator<Item = bool>) -> FieldRef {
        let data_type = match field.data_type() {
            DataType::Struct(fields) => DataType::Struct(fields.iter().map(|field| retype(field, is_int96)).collect()),
            DataType::List(item) => DataType::List(retype(item, is_int96)),
            DataType::Map(entries, sorted) => DataType::Map(retype(entries, is_int96), *sorted),
            _ if is_int96.next() == Some(true) => rows::timestamp(),
            other => other.clone(),
        };
        Arc::new(field.as_ref().clone().with_data_type(data_type))
    }
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let plain = ArrowReaderMetadata::try_new(footer.clone(), options.clone())?;
    let mut is_int96 =
        plain.parquet_schema().columns().iter().map(|leaf| leaf.physical_type() == parquet::basic::Type::INT96);
    if !is_int96.clone().any(|found| found) {
        return Ok(plain);
    }
    let fields: Vec<_> = plain.schema().fields().iter().map(|field| retype(field, &mut is_int96)).collect();
    Ok(ArrowReaderMetadata::try_new(footer, options.with_schema(Arc::new(Schema::new(fields))))?)
}

#[derive(Clone)]
pub struct Fetcher {
    location: Location,
    meter: Meter,
    kind: Changes,
}

/// Whether a file may change while it is read.
#[derive(Clone)]
enum Changes {
    /// With its size.
    Never(u64),
    /// With its size. It is gone once it has lost this ETag.
    Possibly(u64, Option<String>),
}

impl Fetcher {
    async fn footer(mut self, size: u64, pages: bool) -> Result<ArrowReaderMetadata> {
        let policy = if pages { PageIndexPolicy::Optional } else { PageIndexPolicy::Skip };
        // In the cloud a second request costs more than a guess that is too long.
        let share = if pages && self.location.is_remote() { size as usize / PAGE_INDEX_SHARE } else { 0 };
        let reader =
            ParquetMetaDataReader::new().with_page_index_policy(policy).with_prefetch_hint(Some(FOOTER_GUESS + share));
        describe(Arc::new(reader.load_and_finish(&mut self, size).await?))
    }
}

impl AsyncFileReader for Fetcher {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, parquet::errors::Result<Bytes>> {
        self.get_byte_ranges(vec![range]).map_ok(|mut found| found.pop().unwrap_or_default()).boxed()
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, parquet::errors::Result<Vec<Bytes>>> {
        let wrap = |error: Error| ParquetError::External(error.boxed());
        let Self { location, meter, kind } = &*self;
        let read = async move {
            let (size, tag) = match kind {
                Changes::Never(size) => return location.read_immutable(Some(*size), &ranges, meter).await,
                Changes::Possibly(_, None) => return location.read_ranges(&ranges, meter).await,
                Changes::Possibly(size, Some(tag)) => (*size, tag),
            };
            let fetch = |range| location.read_version(size, range, tag, meter);
            object_store::coalesce_ranges(&ranges, fetch, object_store::OBJECT_STORE_COALESCE_DEFAULT).await
        };
        read.map_err(wrap).boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, parquet::errors::Result<Arc<ParquetMetaData>>> {
        async { Err(ParquetError::General("the footer is read when the file is opened".to_owned())) }.boxed()
    }
}
