//! Finding the live rows that have certain keys, and reading them by their places.
//!
//! Where files are sorted by key and have small pages, Parquet's own page index is the key index: it cannot go stale, and a
//! lookup decodes at most one page of each key column for each key and file.

use std::sync::Arc;

use alluvium_core::{Batches, Error, Messages, Result, rows};
use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Int64Type, SchemaRef, UInt32Type};
use futures::{StreamExt, TryFutureExt};

use crate::{Bound, DataFile, FILE, POSITION, Part, Reader, exec};

/// What is found in one file is small, so its search may run far ahead of those before it.
const DEPTH: usize = 128;

/// Where a stored row is. Places sort as the rows are read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// Among those of the lookup.
    pub file: u32,
    pub position: u64,
}

impl Place {
    /// Of each row that [`Lookup::scan`] or [`Lookup::read`] gave.
    pub fn of(rows: &RecordBatch) -> Result<impl Iterator<Item = Self>> {
        let files = rows::column(rows, FILE)?.as_primitive::<UInt32Type>().values();
        let positions = rows::column(rows, POSITION)?.as_primitive::<Int64Type>().values();
        Ok(files.iter().zip(positions).map(|(file, position)| Self { file: *file, position: *position as u64 }))
    }
}

#[derive(Debug, Clone)]
pub struct Lookup {
    pub reader: Reader,
    pub files: Vec<Arc<DataFile>>,
}

impl Lookup {
    pub fn file(&self, place: Place) -> &Arc<DataFile> {
        &self.files[place.file as usize]
    }

    /// The live rows that `test` picks, in order, with what it says of each. All files are searched side by side.
    /// It is shown the `keys` columns of the pages that the bounds let through, and names rows by their index.
    pub fn find<T: Send + 'static>(
        &self,
        keys: &SchemaRef,
        bounds: &[Bound],
        test: impl Fn(&DataFile, &RecordBatch) -> Result<Vec<(usize, T)>> + Send + Sync + 'static,
    ) -> Result<Messages<Vec<(Place, T)>>> {
        let own = keys.fields().iter().map(|field| field.as_ref().clone());
        let wanted = rows::schema(own.chain([rows::field(POSITION, DataType::Int64)]));
        let (test, mut searches) = (Arc::new(test), Vec::new());
        for (index, file) in self.files.iter().enumerate() {
            if !self.reader.may_pass(file, bounds)? {
                continue;
            }
            let (test, reader, file) = (test.clone(), self.reader.clone(), file.clone());
            // Far fewer rows match than are read, so only those are checked against the deletion vector.
            let mut batches = reader.read(vec![Part::all(file.clone())], wanted.clone(), bounds.to_vec()).peekable();
            let search = async move {
                let first = std::pin::Pin::new(&mut batches).peek();
                let deleted = tokio::join!(file.deleted(&reader.root, &reader.meter), first).0?;
                Ok::<_, Error>(batches.map(move |batch| {
                    let mut batch = batch?;
                    let positions = batch.remove_column(batch.num_columns() - 1);
                    let positions = positions.as_primitive::<Int64Type>();
                    let place = |(row, it)| (Place { file: index as u32, position: positions.value(row) as u64 }, it);
                    let found = test(&file, &batch)?.into_iter().map(place);
                    Ok(found.filter(|(place, _)| !deleted.contains(place.position)).collect())
                }))
            };
            searches.push(Ok(search.try_flatten_stream().boxed()));
        }
        Ok(exec::concat_ahead_by(futures::stream::iter(searches), DEPTH, self.reader.widths(true).1))
    }

    /// The `wanted` columns of the live rows that the bounds let through, and then their [places](Place::of).
    pub fn scan(&self, wanted: &SchemaRef, bounds: Vec<Bound>) -> Batches {
        let part = |(index, file): (usize, &Arc<DataFile>)| Part::live(file.clone()).with(FILE, index as u32);
        self.reader.read(self.files.iter().enumerate().map(part).collect(), Self::placed(wanted), bounds)
    }

    /// The same of the rows at `places`, which are in order.
    pub fn read(&self, places: &[Place], wanted: &SchemaRef, bounds: Vec<Bound>) -> Batches {
        let part = |places: &[Place]| {
            let positions = places.iter().map(|place| place.position).collect();
            Part::only(self.file(places[0]).clone(), positions).with(FILE, places[0].file)
        };
        self.reader.read(places.chunk_by(|a, b| a.file == b.file).map(part).collect(), Self::placed(wanted), bounds)
    }

    /// The columns that are read for `wanted`.
    pub fn placed(wanted: &SchemaRef) -> SchemaRef {
        let own = wanted.fields().iter().map(|field| field.as_ref().clone());
        rows::schema(own.chain([rows::field(FILE, DataType::UInt32), rows::field(POSITION, DataType::Int64)]))
    }
}
