//! An event without a position has nothing that would show it to be a repeat, so each leaves a digest of itself behind.
//!
//! Debezium's events tell themselves apart. Another source's delete may be only a key, and so be equal to a new one. It counts
//! as a repeat if it also arrives next to an event of its key that is no news, as when a file or a run of messages comes again.

use std::collections::HashSet;
use std::sync::Arc;

use alluvium_cdc::{Events, Kind};
use alluvium_core::{Result, rows};
use alluvium_flow::state::Memory;
use alluvium_worker::Job;
use alluvium_worker::write::digests::{self, Digest, Digests};
use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, RecordBatch, make_comparator, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Int64Type, Schema};

/// The digest of an event that floats.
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

    /// What tells one event at a `place` from another: its time in the source, or else its values.
    pub fn telling(self, rows: &RecordBatch, place: Vec<ArrayRef>, values: &[ArrayRef]) -> Vec<ArrayRef> {
        let time = rows.column(self.source).as_struct_opt().and_then(|source| source.column_by_name("ts_ms"));
        // MongoDB's connector used to give every row of every snapshot the time 0.
        let is_unset =
            |time: &ArrayRef| time.as_primitive_opt::<Int64Type>().is_some_and(|time| time.values().contains(&0));
        let time = time.filter(|time| time.logical_null_count() == 0 && !is_unset(time)).map(std::slice::from_ref);
        [&place, &[rows.column(self.operation).clone()][..], time.unwrap_or(values)].concat()
    }
}

/// The receipts of the rows that are `wanted`.
pub(super) fn of(salt: &str, columns: &[ArrayRef], wanted: BooleanBuffer) -> Result<ArrayRef> {
    let count = wanted.count_set_bits();
    if count == 0 {
        return Ok(new_null_array(&DataType::Binary, wanted.len()));
    }
    let wanted = BooleanArray::new(wanted, None);
    let columns =
        columns.iter().map(|column| arrow::compute::filter(column, &wanted)).collect::<Result<Vec<_>, _>>()?;
    let mut digests = digests::of(salt, &columns, count)?.into_iter();
    let bytes = |(high, low): Digest| (i128::from(high) << 64 | i128::from(low as u64)).to_le_bytes();
    let receipt = |is_wanted: bool| is_wanted.then(|| digests.next().map(bytes)).flatten();
    Ok(Arc::new(wanted.values().iter().map(receipt).collect::<BinaryArray>()))
}

/// The rows of the floating events that arrive after an outdated event of their key, or before one that is no news.
/// `stored` has the sequences that are known, and `keys` the place of each one's key.
pub(super) fn beside_old_events(
    rows: &RecordBatch,
    events: &Events,
    stored: &ArrayRef,
    keys: &[usize],
) -> Result<HashSet<usize>> {
    let (sequences, kinds) = (events.sequences(), Kind::column(rows)?);
    let arrivals = rows::column(rows, alluvium_cdc::ARRIVAL)?.as_primitive::<Int64Type>();
    let order = |a: &ArrayRef, b: &ArrayRef| make_comparator(a, b, Default::default());
    let (among_stored, to_stored, among_new) =
        (order(stored, stored)?, order(sequences, stored)?, order(sequences, sequences)?);
    let mut latest = vec![None; events.key_count()];
    for (row, key) in keys.iter().enumerate() {
        latest[*key] = latest[*key].filter(|known| among_stored(*known, row).is_ge()).or(Some(row));
    }
    let mut found = HashSet::new();
    for (key, stored) in latest.into_iter().enumerate() {
        let mut in_turn: Vec<_> = events.rows_of(key).filter(|row| !Kind(kinds.value(*row)).is(Kind::TOUCH)).collect();
        in_turn.sort_by_key(|row| arrivals.value(*row));
        let (mut newest, mut follows_old, mut waiting) = (None, false, Vec::new());
        for row in in_turn {
            if Kind(kinds.value(row)).is(Kind::FLOATS) {
                found.extend(follows_old.then_some(row));
                waiting.push(row);
                continue;
            }
            let orders = stored
                .map(|stored| to_stored(row, stored))
                .into_iter()
                .chain(newest.map(|newest| among_new(row, newest)));
            let to_latest = orders.min().unwrap_or(std::cmp::Ordering::Greater);
            found.extend(waiting.drain(..).filter(|_| to_latest.is_le()));
            follows_old = to_latest.is_lt();
            newest = if to_latest.is_gt() { Some(row) } else { newest };
        }
    }
    Ok(found)
}

pub(super) struct Receipts {
    /// Equal receipts prove a repeat.
    pub are_proof: bool,
    digests: Digests,
    memory: Memory,
}

impl Receipts {
    /// `memory` has the salt that the receipts were made with.
    pub fn open(job: &Job, memory: Memory, are_proof: bool) -> Result<Self> {
        Ok(Self { are_proof, digests: Digests::open(job, &memory.applied, &[])?, memory })
    }

    /// Has the repeats among the events ignored, and keeps the receipts of the others. `may_repeat` is given a key's place.
    /// Where receipts are no proof, only the `suspects` can be repeats.
    pub async fn sift(
        &mut self,
        rows: &RecordBatch,
        events: &mut Events,
        suspects: Option<HashSet<usize>>,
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
            !is_new && suspects.as_ref().is_none_or(|suspects| suspects.contains(&row))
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
