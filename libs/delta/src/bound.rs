//! Bounds: what the rows of interest are known to satisfy, in a form that least and greatest values can be judged by.

use std::cmp::Ordering;
use std::sync::{Arc, OnceLock};

use alluvium_core::{Result, rows};
use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, Float64Array, UInt64Array, make_comparator,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{SortColumn, SortOptions, cast, concat, lexsort, nullif};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::sort_properties::{ExprProperties, SortProperties};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use datafusion::physical_expr::create_physical_expr;

use crate::Sieve;

/// Something that every row of interest satisfies. Rows that do not may still be read.
#[derive(Debug, Clone)]
pub enum Bound {
    Values(Values),
    Runs(Runs),
}

/// With fewer rows for each key, so many match that reading them one by one is slower than reading all.
pub(crate) const ROWS_FOR_A_KEY: u64 = 32;

/// A test of one column.
#[derive(Debug, Clone)]
pub struct Values {
    pub(crate) column: String,
    /// What is computed from the column before it is tested.
    through: Option<Arc<Expr>>,
    /// Sorted, without NULLs.
    values: ArrayRef,
    test: Test,
    or_null: bool,
    sieve: Arc<OnceLock<Option<Sieve>>>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Test {
    AnyOf,
    AtLeast,
    AtMost,
}

#[derive(Debug, Clone)]
pub struct Runs {
    pub(crate) columns: Vec<String>,
    /// In order.
    pub(crate) starts: Vec<ArrayRef>,
    pub(crate) same: usize,
    pub(crate) before: u64,
}

impl Bound {
    /// Runs of neighbouring rows, in files that are sorted by `columns`. It says nothing about other files.
    /// Each starts at one row of `starts`, and lasts while the first `same` columns keep those values. So many live
    /// rows `before` each are of interest too.
    pub fn runs(columns: &[String], starts: &[ArrayRef], same: usize, before: u64) -> Option<Self> {
        let keys: Vec<_> = starts.iter().map(|values| SortColumn { values: values.clone(), options: None }).collect();
        Some(Self::Runs(Runs { columns: columns.to_vec(), starts: lexsort(&keys, None).ok()?, same, before }))
    }

    /// The column equals one of `values`, where NULL equals NULL. `None` for types whose bounds say too little.
    pub fn any_of(column: &str, values: &ArrayRef) -> Option<Self> {
        Values::new(column, values, Test::AnyOf, values.null_count() > 0).map(Self::Values)
    }

    /// The same for a value that [rises with](rises_with) a column.
    pub fn computed_any_of(value: &Expr, values: &ArrayRef) -> Option<Self> {
        Self::computed(value, values, Test::AnyOf, values.null_count() > 0)
    }

    /// The columns have, together, the values at one place of the arrays. A sorted file must be sorted by them.
    pub fn any_of_rows(columns: &[String], values: &[ArrayRef]) -> Vec<Self> {
        let each = columns.iter().zip(values).filter_map(|(column, values)| Self::any_of(column, values));
        each.chain((columns.len() > 1).then(|| Self::runs(columns, values, values.len(), 0)).flatten()).collect()
    }

    pub fn at_least(column: &str, value: &ArrayRef) -> Option<Self> {
        Values::new(column, value, Test::AtLeast, false).map(Self::Values)
    }

    fn computed(value: &Expr, values: &ArrayRef, test: Test, or_null: bool) -> Option<Self> {
        let plain = Values::new(&rises_with(value)?.name, values, test, or_null)?;
        Some(Self::Values(Values { through: value.try_as_col().is_none().then(|| value.clone().into()), ..plain }))
    }

    /// The bound that a filter implies, if it compares a column with constants.
    pub fn from_filter(filter: &Expr) -> Option<Self> {
        let mut values = Vec::new();
        if let Some(value) = equalities(filter, &mut values) {
            return Self::computed(value, &ScalarValue::iter_to_array(values).ok()?, Test::AnyOf, false);
        }
        let (filter, is_negated) = if let Expr::IsNotTrue(inner) = filter { (&**inner, true) } else { (filter, false) };
        let (value, operator, constant) = comparison(filter).filter(|(.., constant)| !constant.is_null())?;
        let test = match if is_negated { operator.negate()? } else { operator } {
            Operator::Gt | Operator::GtEq => Test::AtLeast,
            Operator::Lt | Operator::LtEq => Test::AtMost,
            _ => return None,
        };
        Self::computed(value, &constant.to_array().ok()?, test, is_negated)
    }

    /// The columns by which it can judge single rows, with their types, if that is likely to leave few of so many.
    pub(crate) fn telling_columns(&self, rows: u64) -> Option<Vec<(&str, &DataType)>> {
        match self {
            Self::Values(own @ Values { test: Test::AnyOf, through: None, or_null: false, .. }) => {
                (own.values.len() as u64 * ROWS_FOR_A_KEY < rows)
                    .then(|| vec![(own.column.as_str(), own.values.data_type())])
            }
            // A lookup of whole keys drops the other rows as quickly by itself.
            Self::Runs(runs) if runs.before > 0 => Some(
                runs.columns.iter().map(String::as_str).zip(runs.starts.iter().map(|own| own.data_type())).collect(),
            ),
            _ => None,
        }
    }

    /// The rows that may pass, given [those columns](Self::telling_columns) of some live rows in their stored order.
    pub(crate) fn test(&self, columns: &[ArrayRef]) -> Result<BooleanBuffer> {
        match self {
            Self::Values(own) => match own.sieve.get_or_init(|| Sieve::of(std::slice::from_ref(&own.values)).ok()) {
                Some(sieve) => sieve.test(columns),
                None => Ok(BooleanBuffer::new_set(columns[0].len())),
            },
            Self::Runs(runs) => runs.test(columns),
        }
    }

    /// Whether it is likely to leave only some pages.
    pub(crate) fn picks_values(&self) -> bool {
        matches!(self, Self::Runs(_) | Self::Values(Values { test: Test::AnyOf, .. }))
    }
}

/// The column that a value is computed from, if the value never falls as the column rises, and is NULL only where that is.
pub fn rises_with(value: &Expr) -> Option<&Column> {
    match value {
        Expr::Column(column) => Some(column),
        // Only integers are cast in this way.
        Expr::Cast(cast) if cast.field.data_type().is_numeric() => cast.expr.try_as_col(),
        Expr::ScalarFunction(call) => {
            let (first, others) = call.args.split_first()?;
            let rising = SortProperties::Ordered(SortOptions::default());
            let of = |arg: &Expr| {
                if arg.as_literal().is_some() { SortProperties::Singleton } else { SortProperties::Unordered }
            };
            let orders = [rising].into_iter().chain(others.iter().map(of));
            let given: Vec<_> = orders.map(|order| ExprProperties::new_unknown().with_order(order)).collect();
            let is_ours = call.func.signature().type_signature == datafusion::logical_expr::TypeSignature::UserDefined;
            (is_ours && call.func.output_ordering(&given).ok()? == rising).then(|| rises_with(first))?
        }
        _ => None,
    }
}

impl Runs {
    /// If a run starts after these rows, the last of them may be the ones before it, and pass.
    fn test(&self, columns: &[ArrayRef]) -> Result<BooleanBuffer> {
        let pairs =
            columns.iter().zip(&self.starts).map(|(own, starts)| make_comparator(own, starts, SortOptions::default()));
        let (orders, count, runs) = (pairs.collect::<Result<Vec<_>, _>>()?, columns[0].len(), self.starts[0].len());
        let order = |width: usize, row, run| {
            orders[..width].iter().map(|column| column(row, run)).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
        };
        let mut passing = BooleanBufferBuilder::new(count);
        if let Some(last) = count.checked_sub(1) {
            let first = partition_point(runs, |run| order(self.same, 0, run).is_gt());
            for run in (first..runs).take_while(|run| order(self.same, last, *run).is_ge()) {
                let start = partition_point(count, |row| order(orders.len(), row, run).is_lt());
                let end = partition_point(count, |row| order(self.same, row, run).is_le());
                passing.append_n(start.saturating_sub(self.before as usize).saturating_sub(passing.len()), false);
                passing.append_n(end.saturating_sub(passing.len()), true);
            }
        }
        passing.append_n(count - passing.len(), false);
        Ok(passing.finish())
    }
}

impl Values {
    fn new(column: &str, values: &ArrayRef, test: Test, or_null: bool) -> Option<Self> {
        let values = match values.data_type() {
            other if other.is_nested() || other.is_null() => return None,
            other if !other.is_floating() => values.clone(),
            // Bounds leave NaN out, and may have either zero for the other.
            _ if test != Test::AnyOf || holds(values, f64::is_nan).ok()?.true_count() > 0 => return None,
            _ if holds(values, |value| value == 0.0).ok()?.true_count() == 0 => values.clone(),
            other => concat(&[values, &cast(&Float64Array::from(vec![-0.0, 0.0]), other).ok()?]).ok()?,
        };
        let values = arrow::compute::sort(&values, Some(SortOptions { descending: false, nulls_first: false })).ok()?;
        let values = values.slice(0, values.len() - values.null_count());
        Some(Self { column: column.to_owned(), through: None, values, test, or_null, sieve: Arc::default() })
    }

    /// The column's own least or greatest values, as they are tested.
    fn tested(&self, own: &ArrayRef) -> Option<ArrayRef> {
        let own = without_nan(own).ok()?;
        let Some(through) = &self.through else { return Some(own) };
        let schema = rows::schema([rows::field(&self.column, own.data_type().clone())]);
        let mut casts = false;
        let unqualified = Expr::clone(through).transform_up(|part| {
            casts |= matches!(part, Expr::Cast(_));
            let column = part.try_as_col().map(|column| Column::new_unqualified(&column.name).into());
            Ok(Transformed::yes(column.unwrap_or(part)))
        });
        let (value, known) = (unqualified.ok()?.data, DFSchema::try_from(schema.clone()).ok()?);
        if casts && !own.data_type().is_integer() {
            return None;
        }
        let compiled = create_physical_expr(&value, &known, &ExecutionProps::new(), &Default::default()).ok()?;
        compiled.evaluate(&rows::batch(&schema, vec![own.clone()], own.len()).ok()?).ok()?.into_array(own.len()).ok()
    }

    /// For each pair of bounds, whether a row between them may pass. A NULL bound is unknown.
    pub(crate) fn may_pass(&self, low: &ArrayRef, high: &ArrayRef, nulls: &UInt64Array) -> Result<Vec<bool>> {
        let both = self.tested(low).zip(self.tested(high));
        let Some((low, high)) = both.filter(|(low, _)| low.data_type() == self.values.data_type()) else {
            return Ok(vec![true; low.len()]);
        };
        let to_low = make_comparator(&self.values, &low, SortOptions::default())?;
        let to_high = make_comparator(&self.values, &high, SortOptions::default())?;
        let count = self.values.len();
        let passes = |at: usize| match self.test {
            _ if low.is_null(at) || high.is_null(at) => true,
            _ if self.or_null && (nulls.is_null(at) || nulls.value(at) > 0) => true,
            Test::AnyOf => {
                let first = partition_point(count, |value| to_low(value, at) == Ordering::Less);
                first < count && to_high(first, at) != Ordering::Greater
            }
            Test::AtLeast => count > 0 && to_high(0, at) != Ordering::Greater,
            Test::AtMost => count > 0 && to_low(0, at) != Ordering::Less,
        };
        Ok((0..low.len()).map(passes).collect())
    }
}

fn holds(floats: &ArrayRef, test: fn(f64) -> bool) -> Result<BooleanArray> {
    Ok(BooleanArray::from_unary(cast(floats, &DataType::Float64)?.as_primitive::<Float64Type>(), test))
}

/// Some writers give NaN as a bound, which says nothing.
fn without_nan(bounds: &ArrayRef) -> Result<ArrayRef> {
    Ok(if bounds.data_type().is_floating() { nullif(bounds, &holds(bounds, f64::is_nan)?)? } else { bounds.clone() })
}

fn partition_point(count: usize, is_before: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (0, count);
    while low < high {
        let middle = low.midpoint(high);
        if is_before(middle) { low = middle + 1 } else { high = middle }
    }
    low
}

/// The value, the operator and the constant, if the filter has that form or its mirror image.
pub fn comparison(filter: &Expr) -> Option<(&Expr, Operator, &ScalarValue)> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = filter else { return None };
    match (&**left, &**right) {
        (value, Expr::Literal(constant, _)) => Some((value, *op, constant)),
        (Expr::Literal(constant, _), value) => Some((value, op.swap()?, constant)),
        _ => None,
    }
}

/// The value, if the filter says only that it equals one of some constants, which are added to `values`.
fn equalities<'a>(filter: &'a Expr, values: &mut Vec<ScalarValue>) -> Option<&'a Expr> {
    match filter {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            equalities(left, values).filter(|value| equalities(right, values) == Some(value))
        }
        Expr::InList(list) if !list.negated => {
            values.extend(list.list.iter().map(|value| value.as_literal().cloned()).collect::<Option<Vec<_>>>()?);
            Some(&list.expr)
        }
        _ => comparison(filter).filter(|(_, operator, _)| *operator == Operator::Eq).map(|(value, _, constant)| {
            values.push(constant.clone());
            value
        }),
    }
}
