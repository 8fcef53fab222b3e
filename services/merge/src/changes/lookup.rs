//! The stored events of a CDC target, by their keys.

use std::sync::Arc;

use alluvium_cdc::{END_AT, Keys, Truncate};
use alluvium_core::{Batches, Result, rows};
use alluvium_delta::{Bound, DataFile, FILE, Lookup, Part, Place};
use arrow::array::RecordBatch;
use arrow::compute::{concat_batches, filter_record_batch, is_null};
use arrow::datatypes::{DataType, Field, SchemaRef};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

pub(super) struct Index {
    /// The table's files, and then those of its state.
    pub stored: Lookup,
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
        let bounds = Bound::any_of_rows(&self.keys.iter().map(|field| field.name().clone()).collect_vec(), &keys.0);
        let test = move |file: &DataFile, stored: &RecordBatch| keys.find(stored.columns(), file.has(DataFile::SORTED));
        let (mut searches, mut found) =
            (self.stored.find(&rows::schema(self.keys.clone()), &bounds, test)?, Vec::new());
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
        let batches: Vec<_> = self.stored.read(places, wanted, bounds).try_collect().await?;
        let found = concat_batches(&Lookup::placed(wanted), &batches)?;
        Ok((rows::conform_batch(&found, wanted)?, Place::of(&found)?.collect()))
    }

    /// The keys of the rows that a new truncate discards.
    pub fn discarded_by(&self, truncate: Truncate) -> Batches {
        self.keys_where(&self.stored.files, self.sequence.clone(), move |sequences| truncate.discards(sequences))
    }

    /// The keys that have a current row.
    pub fn current(&self) -> Batches {
        // A column that no file has is NULL in all of them.
        let end =
            if self.history { self.sequence.clone().with_name(END_AT) } else { rows::field(FILE, DataType::Boolean) };
        self.keys_where(&self.stored.files[..self.visible_files], end, |ends| Ok(is_null(ends)?))
    }

    fn keys_where(
        &self,
        files: &[Arc<DataFile>],
        column: Field,
        test: impl Fn(&arrow::array::ArrayRef) -> Result<arrow::array::BooleanArray> + Send + 'static,
    ) -> Batches {
        let batches =
            self.stored.reader.read(files.iter().cloned().map(Part::live).collect(), self.keys_and(column), Vec::new());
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
