//! Skipping files, row groups and pages whose bounds show that they hold no row of interest.

use std::cmp::Ordering;
use std::ops::Range;

use alluvium_api::{Result, rows};
use arrow::array::{Array, ArrayRef, UInt64Array, make_comparator};
use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;

use crate::parquet_file::ParquetFile;
use crate::reader::partition_value;
use crate::{DataFile, Shape, stats};

/// Something that every row of interest satisfies. Rows that do not may still be read.
#[derive(Debug, Clone)]
pub struct Bound {
    column: String,
    /// Sorted, without NULLs.
    values: ArrayRef,
    test: Test,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Test {
    AnyOf { or_null: bool },
    AtLeast,
    AtMost,
}

impl Bound {
    /// The column equals one of `values`, where NULL equals NULL. `None` for types whose bounds say too little.
    pub fn any_of(column: &str, values: &ArrayRef) -> Option<Self> {
        Self::new(column, values, Test::AnyOf { or_null: values.null_count() > 0 })
    }

    pub fn at_least(column: &str, value: &ArrayRef) -> Option<Self> {
        Self::new(column, value, Test::AtLeast)
    }

    pub fn at_most(column: &str, value: &ArrayRef) -> Option<Self> {
        Self::new(column, value, Test::AtMost)
    }

    fn new(column: &str, values: &ArrayRef, test: Test) -> Option<Self> {
        let data_type = values.data_type();
        if data_type.is_nested() || data_type.is_floating() || *data_type == DataType::Null {
            return None;
        }
        let values = arrow::compute::sort(values, Some(SortOptions { descending: false, nulls_first: false })).ok()?;
        Some(Self { column: column.to_owned(), values: values.slice(0, values.len() - values.null_count()), test })
    }

    /// The bound that a filter implies, if it compares a column with constants.
    pub fn from_filter(filter: &Expr) -> Option<Self> {
        let mut values = Vec::new();
        if let Some(column) = equalities(filter, &mut values) {
            return Self::new(column, &ScalarValue::iter_to_array(values).ok()?, Test::AnyOf { or_null: false });
        }
        let (column, operator, value) = comparison(filter)?;
        match operator {
            Operator::Gt | Operator::GtEq => Self::at_least(column, &value.to_array().ok()?),
            Operator::Lt | Operator::LtEq => Self::at_most(column, &value.to_array().ok()?),
            _ => None,
        }
    }

    pub(crate) fn picks_values(&self) -> bool {
        matches!(self.test, Test::AnyOf { .. })
    }

    /// For each pair of bounds, whether a row between them may pass. A NULL bound is unknown.
    fn may_pass(&self, low: &ArrayRef, high: &ArrayRef, nulls: Option<&UInt64Array>) -> Result<Vec<bool>> {
        if low.data_type() != self.values.data_type() {
            return Ok(vec![true; low.len()]);
        }
        let to_low = make_comparator(&self.values, low, SortOptions::default())?;
        let to_high = make_comparator(&self.values, high, SortOptions::default())?;
        let count = self.values.len();
        let passes = |at: usize| {
            let has_nulls = nulls.is_none_or(|nulls| nulls.is_null(at) || nulls.value(at) > 0);
            match self.test {
                _ if low.is_null(at) || high.is_null(at) => true,
                Test::AnyOf { or_null: true } if has_nulls => true,
                Test::AnyOf { .. } => {
                    let first = partition_point(count, |value| to_low(value, at) == Ordering::Less);
                    first < count && to_high(first, at) != Ordering::Greater
                }
                Test::AtLeast => count > 0 && to_high(0, at) != Ordering::Greater,
                Test::AtMost => count > 0 && to_low(0, at) != Ordering::Less,
            }
        };
        Ok((0..low.len()).map(passes).collect())
    }

    fn physical<'a>(&'a self, shape: &'a Shape) -> &'a str {
        rows::position(shape.schema.fields(), &self.column)
            .map_or(&self.column, |index| shape.physical.field(index).name())
    }
}

fn partition_point(count: usize, is_before: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (0, count);
    while low < high {
        let middle = low.midpoint(high);
        if is_before(middle) { low = middle + 1 } else { high = middle }
    }
    low
}

fn comparison(filter: &Expr) -> Option<(&str, Operator, &ScalarValue)> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = filter else { return None };
    match (&**left, &**right) {
        (Expr::Column(column), Expr::Literal(value, _)) => Some((&column.name, *op, value)),
        (Expr::Literal(value, _), Expr::Column(column)) => Some((&column.name, op.swap()?, value)),
        _ => None,
    }
}

/// The column, if the filter says only that it equals one of some constants, which are added to `values`.
fn equalities<'a>(filter: &'a Expr, values: &mut Vec<ScalarValue>) -> Option<&'a str> {
    match filter {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            equalities(left, values).filter(|column| equalities(right, values) == Some(column))
        }
        Expr::InList(list) if !list.negated => {
            values.extend(list.list.iter().map(|value| value.as_literal().cloned()).collect::<Option<Vec<_>>>()?);
            list.expr.try_as_col().map(|column| column.name.as_str())
        }
        _ => comparison(filter).filter(|(_, operator, _)| *operator == Operator::Eq).map(|(column, _, value)| {
            values.push(value.clone());
            column
        }),
    }
}

/// Judges a file by what the log says about it.
pub(crate) fn file_may_pass(file: &DataFile, shape: &Shape, bounds: &[Bound]) -> Result<bool> {
    if bounds.is_empty() {
        return Ok(true);
    }
    let stats: serde_json::Value =
        file.stats.as_deref().and_then(|stats| serde_json::from_str(stats).ok()).unwrap_or_default();
    for bound in bounds {
        let Some(index) = rows::position(shape.schema.fields(), &bound.column) else { continue };
        let field = shape.physical.field(index);
        let (range, nulls) = match file.partition_values.get(field.name()) {
            Some(text) => {
                (partition_value(text.as_deref(), field)?.to_array().ok().map(|value| (value.clone(), value)), Some(0))
            }
            None => (stats::bounds(&stats, field), stats["nullCount"][field.name()].as_u64()),
        };
        if let Some((low, high)) = range
            && !bound.may_pass(&low, &high, Some(&UInt64Array::from(vec![nulls])))?[0]
        {
            return Ok(false);
        }
    }
    Ok(true)
}

/// For each row group, the ranges of its rows that may pass, judged by its own bounds and then by its pages'.
pub(crate) fn rows_that_may_pass(file: &ParquetFile, shape: &Shape, bounds: &[Bound]) -> Result<Vec<Vec<Range<u64>>>> {
    let footer = file.metadata.metadata();
    let groups = footer.row_groups();
    let mut kept: Vec<_> =
        groups.iter().map(|group| std::iter::once(0..group.num_rows() as u64).collect::<Vec<_>>()).collect();
    for bound in bounds {
        let converter =
            StatisticsConverter::try_new(bound.physical(shape), file.metadata.schema(), file.metadata.parquet_schema());
        let Ok(converter) = converter.map(|converter| converter.with_missing_null_counts_as_zero(false)) else {
            continue;
        };
        let Some(leaf) = converter.parquet_column_index() else { continue };
        // Old writers compared bytes as signed, and INT96 has no order.
        let is_ordered = |group: &parquet::file::metadata::RowGroupMetaData| {
            group.column(leaf).statistics().is_some_and(|stats| !stats.is_min_max_deprecated())
        };
        if !groups.iter().all(is_ordered)
            || file.metadata.parquet_schema().column(leaf).physical_type() == parquet::basic::Type::INT96
        {
            continue;
        }
        let nulls = converter.row_group_null_counts(groups)?;
        let passes =
            bound.may_pass(&converter.row_group_mins(groups)?, &converter.row_group_maxes(groups)?, Some(&nulls))?;
        for (group, ranges) in kept.iter_mut().enumerate() {
            if !passes[group] {
                ranges.clear();
            } else if let (Some(columns), Some(offsets), false) =
                (footer.column_index(), footer.offset_index(), ranges.is_empty())
            {
                let pages = offsets[group][leaf].page_locations();
                let (low, high) = (
                    converter.data_page_mins(columns, offsets, [&group])?,
                    converter.data_page_maxes(columns, offsets, [&group])?,
                );
                let nulls = converter.data_page_null_counts(columns, offsets, [&group])?;
                if [low.len(), high.len(), nulls.len()] == [pages.len(); 3] {
                    let start = |page: usize| {
                        pages.get(page).map_or(groups[group].num_rows(), |page| page.first_row_index) as u64
                    };
                    let passing = bound
                        .may_pass(&low, &high, Some(&nulls))?
                        .into_iter()
                        .enumerate()
                        .filter(|(_, passes)| *passes);
                    *ranges = intersect(ranges, passing.map(|(page, _)| start(page)..start(page + 1)));
                }
            }
        }
    }
    Ok(kept)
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
