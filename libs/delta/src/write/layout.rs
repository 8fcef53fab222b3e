//! The folder, columns, size, pages and encodings of the files that a writer makes.

use std::collections::HashSet;
use std::sync::Arc;

use alluvium_core::rows;
use alluvium_store::{Location, Meter};
use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field, SchemaRef};
use arrow::row::{RowConverter, SortField};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::ColumnPath;

use crate::{ORDINAL, Shape};

const MAX_FILE_BYTES: usize = 128 << 20;

/// A lookup decodes one page for each key, so tables with keys have small pages.
const KEYED_PAGE_ROWS: usize = 1024;
/// Small pages slow a scan by a fifth. A type 1 merge seldom reads the other columns, so those have longer ones.
const PAYLOAD_PAGE_ROWS: usize = 4096;

/// In a table with history, a page ends at the first multiple of these rows at which it has these bytes.
const HISTORY_PAGE_ROWS: usize = 256;
const HISTORY_PAGE_BYTES: usize = 4 << 10;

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
    /// The table keeps SCD type 2 history. Ending a version copies its whole row, so a lookup decodes a page of every column.
    pub has_history: bool,
    /// The files are read about once, and whole, so they are written as quickly as can be.
    pub is_short_lived: bool,
    /// Such files are not even compressed, until the writer finds that it waits for its store.
    pub is_raw: bool,
    /// The memory that the writer may hold.
    pub memory: usize,
    /// Counts the bytes written.
    pub meter: Meter,
}

impl Layout {
    pub fn new(root: &Location, shape: &Arc<Shape>, memory: usize, meter: &Meter) -> Self {
        Self {
            root: root.clone(),
            shape: shape.clone(),
            folder: "",
            partitioned: true,
            hidden: Vec::new(),
            keys: Vec::new(),
            has_history: false,
            is_short_lived: false,
            is_raw: false,
            memory,
            meter: meter.clone(),
        }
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

    pub(crate) fn partition_columns(&self) -> &[usize] {
        if self.partitioned { &self.shape.partition_columns } else { &[] }
    }

    /// For a file that starts with these rows.
    pub(crate) fn properties(&self, first: &RecordBatch) -> WriterProperties {
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_dictionary_page_size_limit(128 << 10);
        if self.is_short_lived {
            let compression = if self.is_raw { Compression::UNCOMPRESSED } else { Compression::LZ4_RAW };
            properties = properties.set_compression(compression).set_dictionary_enabled(false);
            properties = properties.set_statistics_enabled(EnabledStatistics::None);
        }
        if !self.keys.is_empty() {
            let rows = if self.is_type_1() { PAYLOAD_PAGE_ROWS } else { KEYED_PAGE_ROWS };
            properties = properties.set_data_page_row_count_limit(rows);
        }
        let has_history = self.has_history && !self.keys.is_empty();
        if has_history {
            properties = properties.set_write_batch_size(HISTORY_PAGE_ROWS);
        }
        let clustering = self.shape.clustering();
        for (field, values) in first.schema_ref().fields().iter().zip(first.columns()) {
            let path = ColumnPath::new(vec![field.name().clone()]);
            if self.is_among(field, &self.keys) || self.is_among(field, &clustering) {
                properties = properties.set_column_statistics_enabled(path.clone(), EnabledStatistics::Page);
            }
            // A dictionary would have to be read with every page that a lookup touches.
            let is_looked_up = self.is_looked_up(field);
            if is_looked_up || hardly_repeats(values) {
                properties = properties.set_column_dictionary_enabled(path.clone(), false);
                // With no lengths between the values, zstd is up to three times as fast.
                if matches!(field.data_type(), DataType::Utf8 | DataType::Binary) {
                    properties = properties.set_column_encoding(path.clone(), Encoding::DELTA_LENGTH_BYTE_ARRAY);
                }
            }
            if has_history && !is_looked_up {
                properties = properties.set_column_data_page_size_limit(path.clone(), HISTORY_PAGE_BYTES);
            }
            // For values that are too many for a dictionary. It leaves zstd little to do.
            if is_stored_as_integer(field.data_type()) {
                properties = properties.set_column_encoding(path, Encoding::DELTA_BINARY_PACKED);
            }
        }
        properties.build()
    }

    /// Parquet's limit on a page's rows is one for all columns, so those that need a lower one get properties of their own.
    pub(crate) fn short_pages(
        &self,
        first: &RecordBatch,
        others: &WriterProperties,
    ) -> Option<(WriterProperties, Vec<usize>)> {
        self.is_type_1().then(|| {
            let places = (0..first.num_columns()).filter(|place| self.is_looked_up(first.schema_ref().field(*place)));
            (others.clone().into_builder().set_data_page_row_count_limit(KEYED_PAGE_ROWS).build(), places.collect())
        })
    }

    /// A view has keys too, but no hidden columns of its own.
    fn is_type_1(&self) -> bool {
        !self.keys.is_empty() && !self.has_history && self.hidden.iter().any(|field| field.name() != ORDINAL)
    }

    fn is_looked_up(&self, stored: &Field) -> bool {
        self.is_among(stored, &self.keys) || stored.name().starts_with(rows::HIDDEN_PREFIX)
    }

    fn is_among(&self, stored: &Field, columns: &[String]) -> bool {
        columns.iter().any(|name| {
            let place = rows::position(self.shape.schema.fields(), name);
            place.map_or(name, |place| self.shape.physical.field(place).name()) == stored.name()
        })
    }
}

fn is_stored_as_integer(data_type: &DataType) -> bool {
    data_type.is_integer() || data_type.is_temporal() || matches!(data_type, DataType::Decimal128(..=18, _))
}

/// Whether a sample shows more distinct values than a dictionary could hold: 3% of it repeats if there are about 33,000.
fn hardly_repeats(values: &ArrayRef) -> bool {
    const SAMPLE: usize = 2048;
    if values.len() < SAMPLE || values.data_type().is_nested() {
        return false;
    }
    let sample = RowConverter::new(vec![SortField::new(values.data_type().clone())])
        .and_then(|converter| converter.convert_columns(&[values.slice(0, SAMPLE)]));
    sample.is_ok_and(|sample| sample.iter().collect::<HashSet<_>>().len() > SAMPLE * 97 / 100)
}
