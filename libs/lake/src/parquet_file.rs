//! Opening a Parquet file in a store.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use alluvium_api::{Error, Result, rows};
use arrow::datatypes::{DataType, FieldRef, Schema};
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use parking_lot::Mutex;
use parquet::arrow::ParquetRecordBatchStreamBuilder;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::errors::ParquetError;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader};

use crate::{Location, Meter};

const BATCH_ROWS: usize = 8192;
const FOOTER_GUESS: usize = 32 << 10;
const CACHE_BYTES: usize = 64 << 20;

/// The footers of table files, which never change, with the memory that they take.
type Footers = (HashMap<(String, bool), ArrowReaderMetadata>, usize);
static FOOTERS: LazyLock<Mutex<Footers>> = LazyLock::new(Mutex::default);

#[derive(Clone)]
pub struct ParquetFile {
    pub metadata: ArrowReaderMetadata,
    fetcher: Fetcher,
}

impl ParquetFile {
    /// A `size` of 0 is looked up. With `pages`, the page index is read too.
    pub async fn open(location: Location, size: u64, pages: bool, meter: Meter) -> Result<Self> {
        let size = if size > 0 { size } else { location.head().await?.ok_or_else(|| location.gone())?.size };
        Self::load(Fetcher { location, meter, tag: None }, size, pages).await
    }

    /// For a file that may be replaced. One that no longer has the [tag](Location::read_tagged) is gone.
    pub async fn open_tagged(location: Location, size: u64, tag: Option<String>, meter: Meter) -> Result<Self> {
        Self::load(Fetcher { location, meter, tag }, size, false).await
    }

    async fn load(mut fetcher: Fetcher, size: u64, pages: bool) -> Result<Self> {
        let policy = if pages { PageIndexPolicy::Optional } else { PageIndexPolicy::Skip };
        let reader = ParquetMetaDataReader::new().with_page_index_policy(policy).with_prefetch_hint(Some(FOOTER_GUESS));
        let footer = Arc::new(reader.load_and_finish(&mut fetcher, size).await?);
        Ok(Self { metadata: describe(footer)?, fetcher })
    }

    /// As [`Self::open`], for a file that never changes.
    pub(crate) async fn open_cached(location: Location, size: u64, pages: bool, meter: Meter) -> Result<Self> {
        let key = (location.to_string(), pages);
        if let Some(metadata) = FOOTERS.lock().0.get(&key).cloned() {
            return Ok(Self { metadata, fetcher: Fetcher { location, meter, tag: None } });
        }
        let file = Self::open(location, size, pages, meter).await.map_err(|error| error.context(&key.0))?;
        let (known, bytes) = &mut *FOOTERS.lock();
        if *bytes > CACHE_BYTES {
            (*known, *bytes) = Footers::default();
        }
        *bytes += file.metadata.metadata().memory_size();
        known.insert(key, file.metadata.clone());
        Ok(file)
    }

    pub fn builder(&self) -> ParquetRecordBatchStreamBuilder<Fetcher> {
        ParquetRecordBatchStreamBuilder::new_with_metadata(self.fetcher.clone(), self.metadata.clone())
            .with_batch_size(BATCH_ROWS)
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

    pub fn rows(&self) -> u64 {
        self.metadata.metadata().file_metadata().num_rows() as u64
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
    tag: Option<String>,
}

impl AsyncFileReader for Fetcher {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, parquet::errors::Result<Bytes>> {
        self.get_byte_ranges(vec![range]).map_ok(|mut found| found.pop().unwrap_or_default()).boxed()
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, parquet::errors::Result<Vec<Bytes>>> {
        let wrap = |error: Error| ParquetError::External(error.boxed());
        let Self { location, meter, tag } = &*self;
        let read = async move {
            let Some(tag) = tag else { return location.read_ranges(&ranges, meter).await };
            let fetch = |range| location.read_tagged(range, tag, meter);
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
