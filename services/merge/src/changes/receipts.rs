//! Debezium's snapshot rows have no position that would show one to be a repeat, so each leaves a digest of itself behind.

use std::collections::HashSet;
use std::sync::Arc;

use alluvium_api::{Result, rows};
use alluvium_cdc::{Events, Kind};
use alluvium_lake::checkpoint::Memory;
use alluvium_worker::Job;
use alluvium_worker::digests::{self, Digest, Digests};
use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, RecordBatch, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Schema};

/// Of the events of a Debezium source: the digest of one that floats.
pub(super) const RECEIPT: &str = "__alluvium_receipt";

/// The columns by which a source shows that it has Debezium's events.
#[derive(Clone, Copy)]
pub(super) struct Envelope {
    operation: usize,
    source: usize,
}

impl Envelope {
    pub fn of(source: &Schema) -> Option<Self> {
        let place = |name| rows::position(source.fields(), name);
        let operation = place("_op").filter(|place| *source.field(*place).data_type() == DataType::Utf8)?;
        Some(Self { operation, source: place("_source")? })
    }

    pub fn snapshot_rows(self, rows: &RecordBatch) -> BooleanBuffer {
        rows.column(self.operation).as_string::<i32>().iter().map(|operation| operation == Some("r")).collect()
    }

    /// For the rows that are `wanted`. The time in the source tells one event of a key from another, or else its values do.
    pub fn receipts(
        self,
        salt: &str,
        rows: &RecordBatch,
        [keys, values]: [Vec<ArrayRef>; 2],
        wanted: BooleanBuffer,
    ) -> Result<ArrayRef> {
        let count = wanted.count_set_bits();
        if count == 0 {
            return Ok(new_null_array(&DataType::Binary, rows.num_rows()));
        }
        let time = rows.column(self.source).as_struct_opt().and_then(|source| source.column_by_name("ts_ms"));
        let time = time.filter(|time| time.logical_null_count() == 0).map(|time| vec![time.clone()]);
        let columns = [keys, vec![rows.column(self.operation).clone()], time.unwrap_or(values)].concat();
        let wanted = BooleanArray::new(wanted, None);
        let columns =
            columns.iter().map(|column| arrow::compute::filter(column, &wanted)).collect::<Result<Vec<_>, _>>()?;
        let mut digests = digests::of(salt, &columns, count)?.into_iter();
        let bytes = |(high, low): Digest| (i128::from(high) << 64 | i128::from(low as u64)).to_le_bytes();
        let receipts: BinaryArray =
            wanted.values().iter().map(|is_wanted| is_wanted.then(|| digests.next().map(bytes)).flatten()).collect();
        Ok(Arc::new(receipts))
    }
}

pub(super) struct Receipts {
    digests: Digests,
    memory: Memory,
}

impl Receipts {
    /// `memory` has the salt that the receipts were made with.
    pub fn open(job: &Job, memory: Memory) -> Result<Self> {
        Ok(Self { digests: Digests::open(job, &memory.applied, &[])?, memory })
    }

    /// Has the repeats among the events ignored, and keeps the receipts of the others. `may_repeat` is given a key's place.
    pub async fn sift(
        &mut self,
        rows: &RecordBatch,
        events: &mut Events,
        may_repeat: impl Fn(usize) -> bool,
    ) -> Result<()> {
        let Some(receipts) = rows.column_by_name(RECEIPT).filter(|_| events.has_floats()) else { return Ok(()) };
        let digest = |row: usize| {
            let whole = i128::from_le_bytes(
                *receipts.is_valid(row).then(|| receipts.as_binary::<i32>().value(row))?.first_chunk()?,
            );
            Some(((whole >> 64) as i64, whole as i64))
        };
        let doubtful = (0..events.key_count()).filter(|key| may_repeat(*key)).flat_map(|key| events.rows_of(key));
        let doubtful: Vec<_> = doubtful.filter_map(digest).collect();
        let (mut known, mut new) = (HashSet::<_>::from_iter(self.digests.find(&doubtful).await?.0), Vec::new());
        // Copies have one sequence, and so come in their order of arrival.
        events.ignore(|_, row, kind| {
            let Some(digest) = digest(row).filter(|_| kind.is(Kind::FLOATS)) else { return false };
            let is_new = known.insert(digest);
            new.extend(is_new.then_some(digest));
            !is_new
        });
        self.digests.add(&new, Vec::new()).await
    }

    pub async fn finish(self, memory: &mut Memory) -> Result<()> {
        let applied = self.digests.finish().await?;
        if applied != memory.applied {
            (memory.applied, memory.salt) = (applied, self.memory.salt);
        }
        Ok(())
    }
}
