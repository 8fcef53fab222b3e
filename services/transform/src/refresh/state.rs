//! The stored output of one of a view's operators: Parquet files with deletion vectors, which the view's checkpoint names.
//!
//! Each file is sorted by the operator's keys. A write takes in the files that are not much larger than itself, so their
//! number grows with the logarithm of the rows, and no compaction is needed.

use std::sync::Arc;

use alluvium_core::{Batches, Result, rows};
use alluvium_delta::schema::Column;
use alluvium_delta::{Bound, DataFile, Editor, FILE, Layout, Lookup, Metadata, Part, Place, Reader, Scan, Shape, exec};
use alluvium_flow::Change;
use alluvium_flow::state::State;
use alluvium_sql::Session;
use alluvium_views::{Replacement, StateTable};
use alluvium_worker::FlowJob;
use arrow::array::RecordBatch;
use arrow::compute::filter_record_batch;
use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use roaring::RoaringTreemap;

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
        let layout = job.layout(&shape, &state)?;
        let files = files.iter().filter(|file| file.text_in(DataFile::OPERATOR) == Some(&number));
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

    /// With each row's place.
    pub fn scan(&self, bounds: Vec<Bound>) -> Scan {
        let part = |(index, file)| Part::live(Arc::new(file)).with(FILE, index as u32);
        let parts = self.files().into_iter().enumerate().map(part).collect();
        Scan { schema: Lookup::placed(&self.schema()), bounds, ..Scan::new(self.reader.clone(), parts) }
    }

    pub async fn create(&self, rows: Batches) -> Result<()> {
        self.set(self.layout.write(exec::run_ahead(rows, 2), Ok).await?);
        Ok(())
    }

    /// `rows` are the replacement's own, in the order of their keys.
    pub async fn replace(&self, replacement: &Replacement, mut rows: Batches, session: &Session) -> Result<()> {
        if replacement.covers_all() {
            return self.create(rows).await;
        }
        let (files, mut old) = (self.files(), replacement.old());
        let mut gone = vec![RoaringTreemap::new(); files.len()];
        while let Some(batch) = old.try_next().await? {
            Place::of(&batch)?.for_each(|place| _ = gone[place.file as usize].insert(place.position));
        }
        let (absorbed, staying) = split(files.into_iter().zip(gone).collect(), replacement.count() as u64);
        if !absorbed.is_empty() {
            let (files, gone): (_, Vec<_>) = absorbed.into_iter().map(|(file, gone)| (Arc::new(file), gone)).unzip();
            let (schema, old) =
                (self.schema(), Lookup { reader: self.reader.clone(), files }.scan(&self.schema(), Vec::new()));
            let survivors = move |batch: Result<RecordBatch>| {
                let batch = batch?;
                let stays: Vec<_> =
                    Place::of(&batch)?.map(|place| !gone[place.file as usize].contains(place.position)).collect();
                rows::conform_batch(&filter_record_batch(&batch, &stays.into())?, &schema)
            };
            rows = session.sort(self.schema(), old.map(survivors).chain(rows).boxed(), &self.layout.keys)?;
        }
        let (mut editor, mut change) = (Editor::new(self.reader.clone(), self.layout.clone()), Change::default());
        staying.iter().for_each(|(file, gone)| editor.delete(&Arc::new(file.clone()), gone));
        while let Some(batch) = rows.try_next().await? {
            editor.insert(&batch).await?;
        }
        change.take_in(editor.finish().await?);
        let untouched = staying.into_iter().filter(|(_, gone)| gone.is_empty()).map(|(file, _)| file);
        self.set(untouched.chain(change.kept).chain(change.added).collect());
        Ok(())
    }

    fn set(&self, mut files: Vec<DataFile>) {
        for file in &mut files {
            file.tags.insert(DataFile::OPERATOR.to_owned(), Some(self.number.clone()));
        }
        *self.files.lock() = files;
    }
}

/// A file, and the positions of its rows that give way.
type Marked = (DataFile, RoaringTreemap);

/// The files that a write of so many rows takes in, and those that it leaves.
fn split(mut files: Vec<Marked>, mut written: u64) -> (Vec<Marked>, Vec<Marked>) {
    files.sort_by_cached_key(|(file, _)| file.live_rows());
    files.into_iter().partition(|(file, _)| {
        let live = file.live_rows().unwrap_or(0);
        let is_taken = file.deleted_rows() > live || (file.size < SETTLED_BYTES && live <= FEW_ROWS.max(2 * written));
        written += if is_taken { live } else { 0 };
        is_taken
    })
}
