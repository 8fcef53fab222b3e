//! Finding runs of rows in a sorted file by the bounds of several columns together.
//!
//! The least values of a stretch's columns, read as one row, sort no later than any of its rows, and the greatest no earlier.

use std::ops::Range;

use alluvium_core::Result;
use arrow::array::{Array, ArrayRef, BooleanArray, UInt32Array};
use arrow::compute::{concat, nullif, take};
use arrow::row::{Row, RowConverter, Rows, SortField};
use roaring::RoaringTreemap;

use super::spans::{Spans, Statistics};
use crate::bound::Runs;
use crate::{ParquetFile, Shape};

/// The positions that the runs may lie in, in order. `None` if the footer does not tell.
pub(super) fn positions(
    runs: &Runs,
    file: &ParquetFile,
    shape: &Shape,
    deleted: &RoaringTreemap,
) -> Result<Option<Vec<Range<u64>>>> {
    let mut columns = Vec::new();
    for (name, starts) in runs.columns.iter().zip(&runs.starts) {
        let is_comparable = |own: &Statistics| own.groups.low.data_type() == starts.data_type();
        let known = Statistics::of(file, shape, name)?.filter(is_comparable);
        let Some(known) = known.filter(|_| !starts.data_type().is_floating() && file.rows() > 0) else { break };
        columns.push((0..known.groups.rows.len()).map(|group| known.pages(group)).collect::<Result<Vec<_>>>()?);
    }
    if columns.is_empty() {
        return Ok(None);
    }
    // The columns' pages need not start at the same rows.
    let mut edges: Vec<_> = columns.iter().flatten().flat_map(|spans| &spans.rows).map(|rows| rows.start).collect();
    edges.sort_unstable();
    edges.dedup();
    let (low, high): (Vec<_>, Vec<_>) = columns.iter().map(|pages| bounds_at(pages, &edges)).collect::<Result<_>>()?;
    let edge = |stretch: usize| edges.get(stretch).copied().unwrap_or(file.rows());

    let [greatest, starts] = encoded([&high, &runs.starts[..high.len()]])?;
    let is_known = |stretch: &usize| high.iter().all(|column| column.is_valid(*stretch));
    let mut ceilings = running((0..edges.len()).rev().map(|at| is_known(&at).then(|| greatest.row(at))), Ord::min);
    ceilings.reverse();
    let same = runs.same.min(low.len());
    let ends = (same > 0).then(|| encoded([&low[..same], &runs.starts[..same]])).transpose()?;
    let floors = ends.as_ref().map(|[least, keys]| (running(least.iter().map(Some), Ord::max), keys));

    let range = |(run, start): (usize, Row)| {
        let first = ceilings.partition_point(|ceiling| ceiling.is_some_and(|ceiling| ceiling < start));
        let end = floors
            .as_ref()
            .map_or(edges.len(), |(floors, keys)| floors.partition_point(|floor| *floor <= Some(keys.row(run))));
        further_back(edge(first), runs.before, deleted)..edge(end)
    };
    let mut ranges: Vec<_> = starts.iter().enumerate().map(range).filter(|range| !range.is_empty()).collect();
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, range| {
        let touches = next.start <= range.end;
        range.end = if touches { range.end.max(next.end) } else { range.end };
        touches
    });
    Ok(Some(ranges))
}

/// The least and greatest values of the pages that hold these rows. NULL is the least of a page that may have one.
fn bounds_at(groups: &[Spans], rows: &[u64]) -> Result<(ArrayRef, ArrayRef)> {
    let ends: Vec<_> = groups.iter().flat_map(|spans| &spans.rows).map(|rows| rows.end).collect();
    let pages = UInt32Array::from_iter_values(rows.iter().map(|row| ends.partition_point(|end| end <= row) as u32));
    let all = |part: fn(&Spans) -> &dyn Array| concat(&groups.iter().map(part).collect::<Vec<_>>());
    let has_nulls: BooleanArray =
        groups.iter().flat_map(|spans| &spans.nulls).map(|count| Some(count != Some(0))).collect();
    let low = nullif(&all(|spans| &spans.low)?, &has_nulls)?;
    Ok((take(&low, &pages, None)?, take(&all(|spans| &spans.high)?, &pages, None)?))
}

fn encoded([a, b]: [&[ArrayRef]; 2]) -> Result<[Rows; 2]> {
    let converter = RowConverter::new(a.iter().map(|column| SortField::new(column.data_type().clone())).collect())?;
    Ok([converter.convert_columns(a)?, converter.convert_columns(b)?])
}

/// For each bound, the tightest of it and those before it. In a sorted file they all hold.
fn running<'a>(
    bounds: impl Iterator<Item = Option<Row<'a>>>,
    tighter: fn(Row<'a>, Row<'a>) -> Row<'a>,
) -> Vec<Option<Row<'a>>> {
    let mut best = None;
    let next = |own: Option<Row<'a>>| {
        best = own.into_iter().chain(best).reduce(tighter);
        best
    };
    bounds.map(next).collect()
}

/// A position from which at least so many live rows lie before `end`, or the file's start.
fn further_back(end: u64, live: u64, deleted: &RoaringTreemap) -> u64 {
    let mut length = live;
    while 0 < length && length < end && length - (deleted.rank(end - 1) - deleted.rank(end - length - 1)) < live {
        length *= 2;
    }
    end.saturating_sub(length)
}
