//! Finding keys among rows. NULL equals NULL and sorts first.

use std::cmp::Ordering;
use std::ops::Range;

use alluvium_core::Result;
use arrow::array::{Array, ArrayRef, DynComparator, make_comparator};
use arrow::compute::SortOptions;

/// Distinct keys in ascending order, as one array for each of their columns.
#[derive(Debug, Clone)]
pub struct Keys(pub Vec<ArrayRef>);

impl Keys {
    /// Each row of `columns` that has one of the keys, with that key's place. `sorted` says that the rows are in order.
    pub fn find(&self, columns: &[ArrayRef], sorted: bool) -> Result<Vec<(usize, usize)>> {
        let (keys, count) = (self.0[0].len(), columns[0].len());
        let order = Order::new(columns, &self.0)?;
        let first_key_from = |row| first_where(0..keys, |key| order.of(row, key).is_le());
        if !sorted || count == 0 {
            let pairs = (0..count).map(|row| (row, first_key_from(row)));
            return Ok(pairs.filter(|(row, key)| *key < keys && order.of(*row, *key).is_eq()).collect());
        }
        let (mut found, mut row) = (Vec::new(), 0);
        for key in first_key_from(0)..keys {
            row = gallop(row..count, |row| order.of(row, key).is_ge());
            while row < count && order.of(row, key).is_eq() {
                found.push((row, key));
                row += 1;
            }
            if row == count {
                break;
            }
        }
        Ok(found)
    }
}

/// The first of the rows that have the last row's key. The rows are sorted, and there is at least one.
pub fn last_key_start(columns: &[ArrayRef]) -> Result<usize> {
    let (order, last) = (Order::new(columns, columns)?, columns[0].len() - 1);
    Ok(first_where(0..last, |row| order.of(row, last).is_eq()))
}

/// Whether there are keys, and each is above the one before it. The first must be above the `last` ones, whose place they then take.
pub fn rise(last: &mut Option<Vec<ArrayRef>>, keys: Vec<ArrayRef>) -> Result<bool> {
    let (order, count) = (Order::new(&keys, &keys)?, keys[0].len());
    let mut rises = count > 0 && (1..count).all(|row| order.of(row - 1, row).is_lt());
    if let Some(last) = last.as_ref().filter(|_| rises) {
        rises = Order::new(last, &keys)?.of(last[0].len() - 1, 0).is_lt();
    }
    if rises {
        *last = Some(keys);
    }
    Ok(rises)
}

/// Compares the rows of two sets of columns.
pub(crate) struct Order(Vec<DynComparator>);

impl Order {
    pub fn new(left: &[ArrayRef], right: &[ArrayRef]) -> Result<Self> {
        let columns = left.iter().zip(right).map(|(left, right)| comparator(left, right));
        Ok(Self(columns.collect::<Result<_>>()?))
    }

    pub fn of(&self, left: usize, right: usize) -> Ordering {
        self.0.iter().map(|column| column(left, right)).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }
}

pub(crate) fn comparator(left: &dyn Array, right: &dyn Array) -> Result<DynComparator> {
    Ok(make_comparator(left, right, SortOptions::default())?)
}

/// Where `holds` turns true, or the end of the range.
fn first_where(Range { mut start, mut end }: Range<usize>, holds: impl Fn(usize) -> bool) -> usize {
    while start < end {
        let middle = start.midpoint(end);
        if holds(middle) { end = middle } else { start = middle + 1 }
    }
    start
}

/// As [`first_where`], and quicker if the answer is near the start.
fn gallop(Range { mut start, end }: Range<usize>, holds: impl Fn(usize) -> bool) -> usize {
    let mut step = 1;
    while start + step < end && !holds(start + step - 1) {
        start += step;
        step *= 2;
    }
    first_where(start..end.min(start + step), holds)
}
