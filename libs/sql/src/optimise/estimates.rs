//! Guesses at how many rows a plan gives, from its tables' sizes and the least and greatest values of their columns.

use std::any::Any;
use std::collections::BTreeMap;

use arrow::array::{Array, AsArray};
use arrow::compute::{cast, max, min};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{DFSchema, JoinType, ScalarValue};
use datafusion::datasource::{MemTable, source_as_provider};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, FetchType, Join, LogicalPlan, Operator, TableScan};

/// The share of rows that is taken to pass an equality, and any other condition, where nothing is known.
const EQUAL: f64 = 0.1;
const OTHER: f64 = 0.3;
/// One stray value stretches a column's span, so no range is trusted to leave less than this.
const LEAST_SHARE: f64 = 0.002;
const ITEMS_IN_AN_ARRAY: f64 = 4.0;

#[derive(Clone)]
pub(super) struct Size {
    pub rows: f64,
    /// One for each column.
    pub domains: Vec<Domain>,
}

/// The values that a column had in its table. Filters leave it as it is, since they also leave the keys that point to it.
#[derive(Clone, Copy)]
pub(super) struct Domain {
    /// At most so many.
    pub values: f64,
    /// The least and greatest, for whole numbers and times.
    pub span: Option<(f64, f64)>,
    /// No two rows have had the same value.
    pub is_unique: bool,
}

impl Domain {
    fn new(rows: f64, span: Option<(f64, f64)>) -> Self {
        Self { values: span.map_or(rows, |(low, high)| rows.min(high - low + 1.0)).max(1.0), span, is_unique: false }
    }

    /// Whether `values` is more than a guess.
    pub fn is_known(&self) -> bool {
        self.span.is_some() || self.is_unique
    }
}

impl Size {
    fn unknown(rows: f64, columns: usize) -> Self {
        Self { rows, domains: vec![Domain::new(rows, None); columns] }
    }

    /// For a step that is no join, given the sizes of its inputs. `None` for a table that does not tell its own.
    pub fn of(step: &LogicalPlan, mut inputs: Vec<Self>) -> Option<Self> {
        let width = step.schema().fields().len();
        let total = inputs.iter().map(|input| input.rows).sum::<f64>();
        let (mut input, schema) = match step {
            LogicalPlan::TableScan(scan) => return Self::of_table(scan),
            LogicalPlan::EmptyRelation(_) | LogicalPlan::Union(_) => return Some(Self::unknown(total.max(1.0), width)),
            _ => (inputs.pop()?, step.inputs().pop()?.schema()),
        };
        match step {
            LogicalPlan::Filter(filter) => input.rows *= input.share(&filter.predicate, schema),
            LogicalPlan::Projection(step) => {
                input.domains = step.expr.iter().map(|expr| input.domain(expr, schema)).collect();
            }
            LogicalPlan::Aggregate(step) => {
                input.domains = step.group_expr.iter().map(|key| input.domain(key, schema)).collect();
                input.rows = input.domains.iter().map(|key| key.values).product::<f64>().min(input.rows);
                if let [key] = &mut input.domains[..] {
                    key.is_unique = true;
                }
            }
            LogicalPlan::Limit(limit) if let Ok(FetchType::Literal(Some(most))) = limit.get_fetch_type() => {
                input.rows = input.rows.min(most as f64);
            }
            LogicalPlan::Unnest(_) => return Some(Self::unknown(total * ITEMS_IN_AN_ARRAY, width)),
            _ => {}
        }
        input.rows = input.rows.max(1.0);
        input.domains.resize(width, Domain::new(input.rows, None));
        Some(input)
    }

    fn of_table(scan: &TableScan) -> Option<Self> {
        let provider = source_as_provider(&scan.source).ok()?;
        let columns = scan.projection.clone().unwrap_or_else(|| (0..provider.schema().fields().len()).collect());
        let (rows, spans): (usize, Vec<_>) = match (provider.as_ref() as &dyn Any).downcast_ref::<MemTable>() {
            Some(values) => {
                let batches = values.batches.first()?.try_read().ok()?;
                let [batch] = &batches[..] else { return None };
                (batch.num_rows(), columns.iter().map(|column| span(batch.column(*column))).collect())
            }
            None => {
                let known = provider.statistics()?;
                let span = |column: &usize| {
                    let own = known.column_statistics.get(*column)?;
                    number(own.min_value.get_value()?).zip(number(own.max_value.get_value()?))
                };
                (*known.num_rows.get_value()?, columns.iter().map(span).collect())
            }
        };
        let rows = rows.max(1) as f64;
        Some(Self { rows, domains: spans.into_iter().map(|span| Domain::new(rows, span)).collect() })
    }

    pub fn of_join(join: &Join, left: Self, right: Self) -> Self {
        let pair = |(ours, theirs): &(Expr, Expr)| {
            [left.domain(ours, join.left.schema()), right.domain(theirs, join.right.schema())]
        };
        let keys = key_values(&join.on.iter().map(pair).collect::<Vec<_>>(), [left.table_rows(), right.table_rows()]);
        let passing = if join.filter.is_some() { OTHER } else { 1.0 };
        let (pairs, both) = (left.rows * right.rows / keys * passing, [&left.domains[..], &right.domains].concat());
        let (rows, domains) = match join.join_type {
            JoinType::Inner => (pairs, both),
            JoinType::Left => (pairs.max(left.rows), both),
            JoinType::Right => (pairs.max(right.rows), both),
            JoinType::Full => (pairs.max(left.rows).max(right.rows), both),
            JoinType::LeftSemi => (pairs.min(left.rows), left.domains),
            JoinType::RightSemi => (pairs.min(right.rows), right.domains),
            JoinType::LeftAnti | JoinType::LeftMark => (left.rows, left.domains),
            JoinType::RightAnti | JoinType::RightMark => (right.rows, right.domains),
        };
        let mut size = Self { rows: rows.max(1.0), domains };
        size.domains.resize(join.schema.fields().len(), Domain::new(2.0, None));
        size
    }

    /// About how many rows there were before any filter.
    pub fn table_rows(&self) -> f64 {
        self.domains.iter().map(|domain| domain.values).fold(self.rows, f64::max)
    }

    pub fn domain(&self, value: &Expr, schema: &DFSchema) -> Domain {
        match value {
            Expr::Column(column) if let Some(place) = schema.maybe_index_of_column(column) => self.domains[place],
            Expr::Alias(alias) => self.domain(&alias.expr, schema),
            // Casts of DataFusion's own only widen integers.
            Expr::Cast(cast) => self.domain(&cast.expr, schema),
            Expr::Literal(..) => Domain::new(1.0, None),
            _ => Domain::new(self.table_rows(), None),
        }
    }

    /// The share of rows that pass.
    fn share(&self, condition: &Expr, schema: &DFSchema) -> f64 {
        // For each value, the shares of rows that are above its range and below it.
        let (mut outside, mut share) = (BTreeMap::<String, [f64; 2]>::new(), 1.0);
        for term in split_conjunction(condition) {
            match self.cut(term, schema) {
                Some((value, is_floor, lost)) => {
                    let known = &mut outside.entry(value.to_string()).or_default()[usize::from(is_floor)];
                    *known = known.max(lost);
                }
                None => share *= self.share_of_term(term, schema),
            }
        }
        outside.values().fold(share, |share, [above, below]| share * (1.0 - above - below).max(LEAST_SHARE))
    }

    /// For a comparison with a constant: the value, whether that is its floor, and the share of rows that fail.
    fn cut<'a>(&self, term: &'a Expr, schema: &DFSchema) -> Option<(&'a Expr, bool, f64)> {
        let (value, operator, constant) = alluvium_delta::comparison(term)?;
        let (low, high) = self.domain(value, schema).span?;
        let below = ((number(constant)? - low + 0.5) / (high - low + 1.0)).clamp(0.0, 1.0);
        match operator {
            Operator::Gt | Operator::GtEq => Some((value, true, below)),
            Operator::Lt | Operator::LtEq => Some((value, false, 1.0 - below)),
            _ => None,
        }
    }

    fn share_of_term(&self, term: &Expr, schema: &DFSchema) -> f64 {
        let equal = |value: &Expr| {
            let domain = self.domain(value, schema);
            if domain.is_known() { 1.0 / domain.values } else { EQUAL }
        };
        match (term, alluvium_delta::comparison(term)) {
            (_, Some((value, Operator::Eq, _))) => equal(value),
            (_, Some((value, Operator::NotEq, _))) => (1.0 - equal(value)).max(OTHER),
            (Expr::BinaryExpr(pair), _) if pair.op == Operator::Or => {
                (self.share(&pair.left, schema) + self.share(&pair.right, schema)).min(1.0)
            }
            (Expr::InList(test), _) if !test.negated => (test.list.len() as f64 * equal(&test.expr)).min(1.0),
            (Expr::IsNull(_), _) => EQUAL,
            (Expr::IsNotNull(_) | Expr::InList(_) | Expr::Not(_), _) => 1.0 - EQUAL,
            _ => OTHER,
        }
    }
}

/// How many values the keys of a join have together. Each is taken to point from its larger domain into its smaller.
pub(super) fn key_values(keys: &[[Domain; 2]], table_rows: [f64; 2]) -> f64 {
    let all = keys.iter().map(|[ours, theirs]| ours.values.min(theirs.values)).product::<f64>();
    all.min(table_rows[0]).min(table_rows[1]).max(1.0)
}

fn span(values: &dyn Array) -> Option<(f64, f64)> {
    let kind = values.data_type();
    let whole = (kind.is_integer() || kind.is_temporal()).then(|| cast(values, &DataType::Int64))?.ok()?;
    let numbers = cast(&whole, &DataType::Float64).ok()?;
    min(numbers.as_primitive::<Float64Type>()).zip(max(numbers.as_primitive::<Float64Type>()))
}

fn number(value: &ScalarValue) -> Option<f64> {
    Some(span(&value.to_array().ok()?)?.0)
}
