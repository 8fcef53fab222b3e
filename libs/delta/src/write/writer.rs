//! Writing rows to Parquet files, in order, with row groups encoded on all cores and memory bounded.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use alluvium_core::rows::{self, Pairing};
use alluvium_core::{Error, Result, world};
use arrow::array::{Array, ArrayRef, Int64Array, RecordBatch, UInt32Array};
use arrow::datatypes::{DataType, Field, SchemaRef};
use arrow::row::{RowConverter, SortField};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::runtime::SpawnedTask;

use super::open_file::OpenFile;
use crate::file::stats;
use crate::{DataFile, Layout, ORDINAL, Ordinals, exec};

/// A shorter wait may be one slow sync on a quick disk.
const NOTICEABLE_WAIT: Duration = Duration::from_millis(250);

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
    /// Since when it has been at work, and how much of that it has waited for the store.
    started: Instant,
    waited: Duration,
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
            started: Instant::now(),
            waited: Duration::ZERO,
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
            let mut file = self.open.remove(&partition).map_or_else(|| self.open_file(&partition, &batch), Ok)?;
            file.observe(&batch, self.stores_ordinals, &ordinals)?;
            file.push(batch, self.layout.memory / (4 * (exec::cores() + 1))).await?;
            if file.size() >= self.layout.file_bytes() {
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

    /// Later rows go to other files.
    pub async fn end_files(&mut self) -> Result<()> {
        for (partition, file) in std::mem::take(&mut self.open) {
            self.close(partition, file).await?;
        }
        Ok(())
    }

    /// The files are durable when this returns. They are in order of their first row.
    pub async fn finish(mut self) -> Result<Vec<DataFile>> {
        self.end_files().await?;
        for upload in self.uploads {
            upload.await??;
        }
        self.closed.sort_by_key(|file| file.ordinals().map(|ordinals| ordinals.first));
        Ok(self.closed)
    }

    fn partition_names(&self) -> impl Iterator<Item = &String> {
        self.layout.partition_columns().iter().map(|index| self.layout.shape.physical.field(*index).name())
    }

    fn open_file(&self, partition: &[Option<String>], first: &RecordBatch) -> Result<OpenFile> {
        let folders = self.partition_names().zip(partition).map(|(name, value)| {
            format!("{}={}", in_path(name), value.as_deref().map_or("__HIVE_DEFAULT_PARTITION__".to_owned(), in_path))
        });
        let name = format!("part-{}.zstd.parquet", world::ordered_uuid());
        let path = [self.layout.folder.to_owned()]
            .into_iter()
            .filter(|folder| !folder.is_empty())
            .chain(folders)
            .chain([name]);
        OpenFile::new(&self.layout, first, path.collect::<Vec<_>>().join("/"))
    }

    async fn close(&mut self, partition: Vec<Option<String>>, mut open: OpenFile) -> Result<()> {
        let footer = open.finish().await?;
        let mut file = DataFile::ours(open.path.clone(), open.size() as u64);
        file.partition_values = BTreeMap::from_iter(self.partition_names().cloned().zip(partition));
        let visible = self.layout.shape.columns.len() - self.layout.partition_columns().len();
        file.stats = Some(stats::collect(&self.stored, visible, &footer, &open.with_nan)?);
        if let Some((first, last)) = open.ordinals {
            file.set_ordinals(Ordinals { first, last, base: self.stores_ordinals.then_some(0) });
        }
        if open.shuffled {
            file.tag(DataFile::SHUFFLED);
        }

        if open.size() >= self.layout.file_bytes() {
            file.tag(DataFile::FULL);
        }
        let in_flight = if open.size() < 1 << 20 { self.layout.root.at_once() } else { 1 };
        let queued = Instant::now();
        while let Some(upload) = (self.uploads.len() >= in_flight).then(|| self.uploads.pop_front()).flatten() {
            upload.await??;
        }
        self.waited += open.waited + queued.elapsed();
        self.layout.is_raw &= self.waited < NOTICEABLE_WAIT.max(self.started.elapsed() / 4);
        self.layout.meter.add(file.size);
        self.uploads.push_back(SpawnedTask::spawn(open.publish()));
        self.closed.push(file);
        Ok(())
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
    let options =
        FormatOptions::new().with_timestamp_format(pattern).with_timestamp_tz_format(Some("%Y-%m-%dT%H:%M:%S%.6fZ"));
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
