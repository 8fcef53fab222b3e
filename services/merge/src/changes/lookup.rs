//! Finding the stored rows of some keys. Files are sorted by key and have small pages, so Parquet's own page index is the
//! key index: it cannot go stale, and a lookup decodes at most one page of each key column for each key and file.

use std::sync::Arc;

use alluvium_api::flight::Batches;
use alluvium_api::{Error, Result, rows};
use alluvium_cdc::{END_AT, Keys, Truncate};
use alluvium_lake::{Bound, DataFile, FILE, POSITION, Part, Reader, exec};
use arrow::array::{AsArray, RecordBatch};
use arrow::compute::{concat_batches, filter_record_batch, is_null};
use arrow::datatypes::{DataType, Field, Int64Type, SchemaRef, UInt32Type};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use itertools::Itertools;

/// What is found in one file is small, so its search may run far ahead of those before it.
const DEPTH: usize = 128;

/// Where a stored row is. Places sort as the rows are read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub file: u32,
    pub position: u64,
}

pub(super) struct Index {
    pub reader: Reader,
    /// The table's files, and then those of its state.
    pub files: Vec<Arc<DataFile>>,
    pub visible_files: usize,
    pub keys: Vec<Field>,
    pub sequence: Field,
    pub history: bool,
}

impl Index {
    pub fn is_visible(&self, place: Place) -> bool {
        (place.file as usize) < self.visible_files
    }

    /// The live rows that have one of the keys, in order, each with that key's place. `None` if there are over `limit`.
    pub async fn find(&self, keys: Keys, limit: usize) -> Result<Option<Vec<(Place, usize)>>> {
        let bounds = self
            .keys
            .iter()
            .zip(&keys.0)
            .filter_map(|(field, values)| Bound::any_of(field.name(), values))
            .collect_vec();
        let wanted = self.keys_and(rows::field(POSITION, DataType::Int64));
        let mut searches = Vec::new();
        for (index, file) in self.files.iter().enumerate() {
            if !self.reader.may_pass(file, &bounds)? {
                continue;
            }
            let (keys, reader, file) = (keys.clone(), self.reader.clone(), file.clone());
            // Far fewer rows match than are read, so only those are checked against the deletion vector.
            let batches = reader.read(vec![Part::all(file.clone())], wanted.clone(), bounds.clone());
            let search = async move {
                let (deleted, is_sorted) =
                    (file.deleted(&reader.root, &reader.meter).await?, file.has(DataFile::SORTED));
                Ok::<_, Error>(batches.map(move |batch| {
                    let batch = batch?;
                    let (columns, positions) = batch.columns().split_at(keys.0.len());
                    let positions = positions[0].as_primitive::<Int64Type>();
                    let place = |(row, key)| (Place { file: index as u32, position: positions.value(row) as u64 }, key);
                    let found = keys.find(columns, is_sorted)?.into_iter().map(place);
                    Ok(found.filter(|(place, _)| !deleted.contains(place.position)).collect_vec())
                }))
            };
            searches.push(Ok(search.try_flatten_stream().boxed()));
        }
        let (mut searches, mut found) = (exec::concat_ahead(futures::stream::iter(searches), DEPTH), Vec::new());
        while let Some(mut more) = searches.try_next().await? {
            found.append(&mut more);
            if found.len() > limit {
                return Ok(None);
            }
        }
        Ok(Some(found))
    }

    /// Some columns of the rows at `places`, which are in order, and the places of the rows that `bounds` let through.
    pub async fn read(
        &self,
        places: &[Place],
        wanted: &SchemaRef,
        bounds: Vec<Bound>,
    ) -> Result<(RecordBatch, Vec<Place>)> {
        let part = |places: &[Place]| {
            let (file, positions) = (places[0].file, places.iter().map(|place| place.position));
            Part::only(self.files[file as usize].clone(), positions.collect()).with(FILE, file)
        };
        let parts = places.chunk_by(|a, b| a.file == b.file).map(part).collect();
        let own = wanted.fields().iter().map(|field| field.as_ref().clone());
        let placed =
            rows::schema(own.chain([rows::field(FILE, DataType::UInt32), rows::field(POSITION, DataType::Int64)]));
        let batches: Vec<_> = self.reader.read(parts, placed.clone(), bounds).try_collect().await?;
        let found = concat_batches(&placed, &batches)?;
        let files = rows::column(&found, FILE)?.as_primitive::<UInt32Type>().values();
        let positions = rows::column(&found, POSITION)?.as_primitive::<Int64Type>().values();
        let places =
            files.iter().zip(positions).map(|(file, position)| Place { file: *file, position: *position as u64 });
        Ok((rows::conform_batch(&found, wanted)?, places.collect()))
    }

    /// The keys of the rows that a new truncate discards.
    pub fn discarded_by(&self, truncate: Truncate) -> Batches {
        self.keys_where(&self.files, self.sequence.clone(), move |sequences| truncate.discards(sequences))
    }

    /// The keys that have a current row.
    pub fn current(&self) -> Batches {
        // A column that no file has is NULL in all of them.
        let end =
            if self.history { self.sequence.clone().with_name(END_AT) } else { rows::field(FILE, DataType::Boolean) };
        self.keys_where(&self.files[..self.visible_files], end, |ends| Ok(is_null(ends)?))
    }

    fn keys_where(
        &self,
        files: &[Arc<DataFile>],
        column: Field,
        test: impl Fn(&arrow::array::ArrayRef) -> Result<arrow::array::BooleanArray> + Send + 'static,
    ) -> Batches {
        let batches =
            self.reader.read(files.iter().cloned().map(Part::live).collect(), self.keys_and(column), Vec::new());
        let select = move |mut batch: RecordBatch| {
            let passes = test(&batch.remove_column(batch.num_columns() - 1))?;
            Ok(filter_record_batch(&batch, &passes)?)
        };
        batches.map(move |batch| select(batch?)).boxed()
    }

    fn keys_and(&self, column: Field) -> SchemaRef {
        rows::schema(self.keys.iter().cloned().chain([column]))
    }
}
