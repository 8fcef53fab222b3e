//! A part of a batch that holds all of the batch's events for some keys.

use std::ops::Range;

use alluvium_core::{Result, rows};
use arrow::array::{Array, ArrayRef, AsArray, Int8Array, Int64Array, RecordBatch, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take_arrays;

use crate::keys::Order;
use crate::{Keys, Kind, Model, SEQUENCE, values};

pub struct Events {
    pub(crate) rows: RecordBatch,
    pub(crate) kinds: Int8Array,
    pub(crate) sequences: ArrayRef,
    /// The first row of each key, and then the number of rows.
    starts: Vec<u32>,
    /// The rows that hold Debezium's placeholder, or have gaps.
    unavailable: Option<BooleanBuffer>,
    /// Set if one of the events [floats](Kind::FLOATS).
    pub(crate) arrivals: Option<Int64Array>,
}

impl Events {
    /// `rows` has the payload's columns first, and [`SEQUENCE`] and [`crate::KIND`]. It is sorted by key, sequence and arrival.
    pub fn new(model: &Model, rows: RecordBatch) -> Result<Self> {
        let keys = model.key_columns(&rows);
        let (order, count) = (Order::new(&keys, &keys)?, rows.num_rows());
        let starts = (0..count).filter(|row| *row == 0 || order.of(row - 1, *row).is_ne());
        let unavailable = match rows.column_by_name(crate::GAPS) {
            Some(gaps) => {
                gaps.logical_nulls().map_or(Some(BooleanBuffer::new_set(count)), |valid| Some(valid.into_inner()))
            }
            None => unavailable(&rows.columns()[..model.payload.fields().len()])?,
        };
        let kinds = Kind::column(&rows)?;
        let has_floats = kinds.values().iter().any(|kind| Kind(*kind).is(Kind::FLOATS));
        let arrivals = has_floats.then(|| rows::column(&rows, crate::ARRIVAL)).transpose()?;
        Ok(Self {
            starts: starts.chain([count]).map(|row| row as u32).collect(),
            arrivals: arrivals.map(|arrivals| arrivals.as_primitive().clone()),
            kinds,
            sequences: rows::column(&rows, SEQUENCE)?.clone(),
            unavailable,
            rows,
        })
    }

    /// Other functions know a key by its place among these.
    pub fn keys(&self, model: &Model) -> Result<Keys> {
        let firsts = UInt32Array::from(self.starts[..self.key_count()].to_vec());
        Ok(Keys(take_arrays(&model.key_columns(&self.rows), &firsts, None)?))
    }

    /// If so, [`crate::apply`] needs every stored row of their keys.
    pub fn has_floats(&self) -> bool {
        self.arrivals.is_some()
    }

    /// The events that `is_ignored` picks only touch their key from now on. It is given a key's place, and a row.
    pub fn ignore(&mut self, mut is_ignored: impl FnMut(usize, usize, Kind) -> bool) {
        let rows = (0..self.key_count()).flat_map(|key| self.rows_of(key).map(move |row| (key, row)));
        let kind = |(key, row)| if is_ignored(key, row, self.kind(row)) { Kind::TOUCH.0 } else { self.kind(row).0 };
        self.kinds = Int8Array::from_iter_values(rows.map(kind).collect::<Vec<_>>());
    }

    pub fn sequences(&self) -> &ArrayRef {
        &self.sequences
    }

    /// For the events of one key: the rows, without the first ones if those can no longer matter.
    pub fn trimmed(&self, model: &Model) -> RecordBatch {
        let count = self.rows.num_rows();
        let keeps_all = model.history || model.snapshots.is_some() || self.has_floats();
        let first = (0..count).rfind(|row| !keeps_all && self.stands_alone(*row)).unwrap_or(0);
        self.rows.slice(first, count - first)
    }

    /// The rows of the first half of the keys, and those of the second. `None` if there is only one key.
    pub fn halves(&self) -> Option<[RecordBatch; 2]> {
        let middle = self.starts[self.key_count() / 2] as usize;
        (middle > 0).then(|| [self.rows.slice(0, middle), self.rows.slice(middle, self.rows.num_rows() - middle)])
    }

    pub fn key_count(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn rows_of(&self, key: usize) -> Range<usize> {
        self.starts[key] as usize..self.starts[key + 1] as usize
    }

    /// Which of `count` rows leave the column as it was, if any do. The events are the first of those.
    pub(crate) fn gaps_in(&self, column: &str, count: usize) -> Option<BooleanBuffer> {
        let gaps =
            self.rows.column_by_name(crate::GAPS).filter(|gaps| gaps.null_count() < gaps.len())?.as_list::<i32>();
        let names_it =
            |row| gaps.value(row).as_string::<i32>().iter().flatten().any(|name| rows::same_name(name, column));
        let found = BooleanBuffer::collect_bool(count, |row| row < gaps.len() && gaps.is_valid(row) && names_it(row));
        Some(found).filter(|found| found.count_set_bits() > 0)
    }

    /// Whether each key has one event, a plain upsert with all its values.
    pub(crate) fn are_single_upserts(&self) -> bool {
        self.key_count() == self.rows.num_rows()
            && self.kinds.values().iter().all(|kind| Kind(*kind) == Kind::UPSERT)
            && self.unavailable.as_ref().is_none_or(|rows| rows.count_set_bits() == 0)
    }

    pub(crate) fn kind(&self, row: usize) -> Kind {
        Kind(self.kinds.value(row))
    }

    /// Whether the event takes nothing from those before it.
    pub(crate) fn stands_alone(&self, row: usize) -> bool {
        let kind = self.kind(row);
        let has_placeholder = self.unavailable.as_ref().is_some_and(|rows| rows.value(row));
        kind.is(Kind::DELETE) || !(kind.is(Kind::TOUCH | Kind::IGNORES_NULLS) || has_placeholder)
    }
}

/// The rows that hold Debezium's placeholder in one of the columns, if any do.
pub fn unavailable(columns: &[ArrayRef]) -> Result<Option<BooleanBuffer>> {
    let mut rows = None;
    for column in columns {
        let found = values::leaves(column)?.into_iter().filter_map(|leaf| values::placeholders(&leaf));
        rows = found.chain(rows).reduce(|a, b| &a | &b);
    }
    Ok(rows)
}

impl Model {
    /// For rows that have the payload's columns first.
    pub fn key_columns(&self, rows: &RecordBatch) -> Vec<ArrayRef> {
        self.keys.iter().map(|index| rows.column(*index).clone()).collect()
    }
}
