//! The stored output of one of a view's operators: Parquet files with deletion vectors, which the view's checkpoint names.
//!
//! Each file is sorted by the operator's keys. A write takes in the files that are not much larger than itself, so their
//! number grows with the logarithm of the rows, and no compaction is needed.

use std::sync::Arc;

use alluvium_api::flight::Batches;
use alluvium_api::{Result, rows};
use alluvium_lake::checkpoint::State;
use alluvium_lake::schema::Column;
use alluvium_lake::{Change, DataFile, Editor, Layout, Metadata, POSITION, Part, Reader, Scan, Shape, Writer, exec};
use alluvium_views::{Replacement, StateTable};
use alluvium_worker::FlowJob;
use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::{filter, filter_record_batch, not};
use arrow::datatypes::{DataType, Int64Type, SchemaRef};
use datafusion::execution::TaskContext;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

use super::host::bounds;

/// Rewriting this many rows costs no more than marking some of them in a file of its own.
const FEW_ROWS: u64 = 4096;

/// A file of this size is rewritten only when most of its rows have gone.
const SETTLED_BYTES: u64 = 16 << 20;

pub(super) struct StateFiles {
    number: String,
    reader: Reader,
    layout: Layout,
    files: Mutex<Vec<DataFile>>,
}

pub(super) fn is_an_operators(file: &DataFile) -> bool {
    file.has(DataFile::OPERATOR)
}

pub(super) fn shape(table: &StateTable) -> Result<Shape> {
    let columns = table.schema.fields().iter().map(|field| Column::new(field.name(), field.data_type()));
    Shape::with_columns(Metadata::new("state"), columns.collect::<Result<_>>()?, None)
}

impl StateFiles {
    /// `files` are those of all the view's operators.
    pub fn open(job: &FlowJob, number: usize, table: StateTable, files: &[DataFile]) -> Result<Self> {
        let (shape, number) = (Arc::new(shape(&table)?), number.to_string());
        let state = State { keys: table.keys, ..State::default() };
        let layout = Layout::new(&job.table.root, &shape, &state, job.worker.resources.buffer_bytes, &job.written)?;
        let files =
            files.iter().filter(|file| file.tags.get(DataFile::OPERATOR).and_then(Option::as_ref) == Some(&number));
        Ok(Self {
            files: Mutex::new(files.cloned().collect()),
            number,
            reader: job.reader(&shape),
            layout: layout.of_state(),
        })
    }

    pub fn schema(&self) -> SchemaRef {
        self.reader.shape.schema.clone()
    }

    pub fn files(&self) -> Vec<DataFile> {
        self.files.lock().clone()
    }

    pub fn scan(&self) -> Scan {
        Scan::new(self.reader.clone(), self.files().into_iter().map(Arc::new).map(Part::live).collect())
    }

    pub async fn create(&self, rows: Batches) -> Result<()> {
        let (mut rows, mut writer) = (exec::run_ahead(rows, 2), Writer::new(self.layout.clone()));
        while let Some(batch) = rows.try_next().await? {
            writer.write(&batch).await?;
        }
        self.set(writer.finish().await?);
        Ok(())
    }

    /// `rows` are the replacement's own, in the order of their keys.
    pub async fn replace(&self, replacement: &Replacement, mut rows: Batches, context: Arc<TaskContext>) -> Result<()> {
        if replacement.covers_all() {
            return self.create(rows).await;
        }
        let (absorbed, mut staying) = split(self.files(), replacement.count() as u64);
        if !absorbed.is_empty() {
            let (replacement, keys) = (replacement.clone(), self.layout.keys.clone());
            let survivors = move |batch: Result<RecordBatch>| {
                let batch = batch?;
                Ok(filter_record_batch(&batch, &not(&covered(&replacement, &keys, &batch)?)?)?)
            };
            let old = self.reader.read(
                absorbed.into_iter().map(Arc::new).map(Part::live).collect(),
                self.schema(),
                Vec::new(),
            );
            rows = exec::sort(self.schema(), old.map(survivors).chain(rows).boxed(), &self.layout.keys, context)?;
        }
        let (mut editor, mut change) = (Editor::new(self.reader.clone(), self.layout.clone()), Change::default());
        self.mark(replacement, &staying, &mut editor).await?;
        while let Some(batch) = rows.try_next().await? {
            editor.insert(&batch).await?;
        }
        editor.finish(&mut change).await?;
        staying.retain(|file| !change.removed.iter().any(|removed| removed.path == file.path));
        self.set([staying, change.kept, change.added].concat());
        Ok(())
    }

    /// Deletes the rows that give way.
    async fn mark(&self, replacement: &Replacement, files: &[DataFile], editor: &mut Editor) -> Result<()> {
        let (schema, keys, bounds) = (self.schema(), &self.layout.keys, bounds(&replacement.among));
        let key_fields =
            schema.fields().iter().filter(|field| keys.contains(field.name())).map(|field| field.as_ref().clone());
        let wanted = rows::schema(key_fields.chain([rows::field(POSITION, DataType::Int64)]));
        for file in files.iter().cloned().map(Arc::new) {
            let mut batches = self.reader.read(vec![Part::live(file.clone())], wanted.clone(), bounds.clone());
            while let Some(batch) = batches.try_next().await? {
                let positions = filter(rows::column(&batch, POSITION)?, &covered(replacement, keys, &batch)?)?;
                editor.delete(
                    &file,
                    positions.as_primitive::<Int64Type>().values().iter().map(|position| *position as u64),
                );
            }
        }
        Ok(())
    }

    fn set(&self, mut files: Vec<DataFile>) {
        for file in &mut files {
            file.tags.insert(DataFile::OPERATOR.to_owned(), Some(self.number.clone()));
        }
        *self.files.lock() = files;
    }
}

fn covered(replacement: &Replacement, keys: &[String], batch: &RecordBatch) -> Result<BooleanArray> {
    let keys = keys.iter().map(|key| rows::column(batch, key).cloned()).collect::<Result<Vec<_>>>()?;
    replacement.covers(&keys, batch.num_rows())
}

/// The files that a write of so many rows takes in, and those that it leaves.
fn split(mut files: Vec<DataFile>, mut written: u64) -> (Vec<DataFile>, Vec<DataFile>) {
    files.sort_by_cached_key(DataFile::live_rows);
    files.into_iter().partition(|file| {
        let live = file.live_rows().unwrap_or(0);
        let is_taken = file.deleted_rows() > live || (file.size < SETTLED_BYTES && live <= FEW_ROWS.max(2 * written));
        written += if is_taken { live } else { 0 };
        is_taken
    })
}
