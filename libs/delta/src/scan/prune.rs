//! Skipping files, row groups and pages whose bounds show that they hold no row of interest.

use std::ops::Range;

use alluvium_core::{Result, rows};
use arrow::array::UInt64Array;
use arrow::datatypes::{DataType, Field};
use datafusion::common::ScalarValue;
use roaring::RoaringTreemap;

use super::runs;
use super::spans::{Spans, Statistics};
use crate::bound::{Bound, Values};
use crate::file::stats;
use crate::{DataFile, ParquetFile, Shape};

/// Judges a file by what the log says about it.
pub(crate) fn file_may_pass(file: &DataFile, shape: &Shape, bounds: &[Bound]) -> Result<bool> {
    if bounds.is_empty() {
        return Ok(true);
    }
    let stats = stats::of(file);
    for bound in bounds {
        let Bound::Values(bound) = bound else { continue };
        let Some(index) = rows::position(shape.schema.fields(), &bound.column) else { continue };
        let field = shape.physical.field(index);
        let (range, nulls) = match file.partition_values.get(field.name()) {
            Some(text) => {
                (partition_value(text.as_deref(), field)?.to_array().ok().map(|value| (value.clone(), value)), Some(0))
            }
            None => (stats::bounds(&stats, field), stats["nullCount"][field.name()].as_u64()),
        };
        if let Some((low, high)) = range
            && !bound.may_pass(&low, &high, &UInt64Array::from(vec![nulls]))?[0]
        {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The positions of the rows that may pass, judged by the bounds of row groups and then of pages.
pub(super) fn rows_that_may_pass(
    (entry, file): (&DataFile, &ParquetFile),
    shape: &Shape,
    bounds: &[Bound],
    deleted: &RoaringTreemap,
) -> Result<Vec<Range<u64>>> {
    let mut kept = Vec::from_iter(Some(0..file.rows()));
    for bound in bounds {
        let passing = match bound {
            _ if kept.is_empty() => break,
            Bound::Values(bound) => with_values(bound, file, shape, &kept)?,
            Bound::Runs(runs) if entry.is_sorted() => runs::positions(runs, file, shape, deleted)?,
            Bound::Runs(_) => None,
        };
        if let Some(passing) = passing {
            kept = intersect(&kept, passing.into_iter());
        }
    }
    Ok(kept)
}

/// Row groups that have none of `among` are not looked into.
fn with_values(
    bound: &Values,
    file: &ParquetFile,
    shape: &Shape,
    among: &[Range<u64>],
) -> Result<Option<Vec<Range<u64>>>> {
    let Some(known) = Statistics::of(file, shape, &bound.column)? else { return Ok(None) };
    let passing = |spans: &Spans| {
        let passes = bound.may_pass(&spans.low, &spans.high, &spans.nulls)?;
        Ok::<_, alluvium_core::Error>((0..passes.len()).filter(move |span| passes[*span]))
    };
    let mut found = Vec::new();
    for group in passing(&known.groups)? {
        if !overlapping(among, &known.groups.rows[group]).is_empty() {
            let pages = known.pages(group)?;
            found.extend(passing(&pages)?.map(|page| pages.rows[page].clone()));
        }
    }
    Ok(Some(found))
}

/// Of ranges that are in order.
pub(super) fn overlapping<'a>(ranges: &'a [Range<u64>], with: &Range<u64>) -> &'a [Range<u64>] {
    let ranges = &ranges[ranges.partition_point(|range| range.end <= with.start)..];
    &ranges[..ranges.partition_point(|range| range.start < with.end)]
}

/// Both are sorted and free of overlaps, and so is the result.
pub(crate) fn intersect(mut a: &[Range<u64>], b: impl Iterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let mut both: Vec<Range<u64>> = Vec::new();
    for range in b {
        a = &a[a.iter().take_while(|other| other.end <= range.start).count()..];
        for other in a.iter().take_while(|other| other.start < range.end) {
            let common = range.start.max(other.start)..range.end.min(other.end);
            match both.last_mut() {
                Some(last) if last.end == common.start => last.end = common.end,
                _ => both.push(common),
            }
        }
    }
    both
}

pub(crate) fn partition_value(text: Option<&str>, column: &Field) -> Result<ScalarValue> {
    match text.filter(|text| !text.is_empty()) {
        // Java writes a small decimal with an exponent.
        Some(text) if let DataType::Decimal128(precision, scale) = *column.data_type() => {
            let value = arrow::compute::kernels::cast_utils::parse_decimal::<arrow::datatypes::Decimal128Type>(
                text, precision, scale,
            )?;
            Ok(ScalarValue::Decimal128(Some(value), precision, scale))
        }
        Some(text) => Ok(ScalarValue::try_from_string(text.to_owned(), column.data_type())?),
        None => Ok(ScalarValue::try_new_null(column.data_type())?),
    }
}
