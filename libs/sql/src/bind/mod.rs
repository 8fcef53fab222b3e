//! From a resolved query to a logical plan.
//!
//! Every column of a plan has a name of its own, such as `c7`. The names that users write live in scopes beside the plan,
//! so DataFusion never resolves one.

mod calls;
mod clauses;
mod computed;
mod expectations;
mod expression;
mod flatten;
mod grouping;
mod joins;
mod lambda;
pub mod markers;
mod naming;
mod pivot;
mod plans;
mod query;
mod relation;
pub(crate) mod select;
mod sorted;
mod subquery;
mod time_windows;
mod windows;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;

use alluvium_core::{Result, rows};
use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::logical_expr::{Expr, LogicalPlan};

use self::plans::filter;
use crate::scope::Column;
use crate::{Env, Tally, Value};

/// The rows of one of a query's sources.
#[derive(Clone)]
pub struct Input {
    pub provider: Arc<dyn TableProvider>,
    /// A column called `_metadata` is left out of `*`.
    pub has_metadata: bool,
}

/// A query, ready to run.
#[derive(Debug, Clone)]
pub struct Bound {
    pub plan: LogicalPlan,
    /// The names that the user sees. The plan's columns match these by position.
    pub schema: SchemaRef,
}

/// A table of one column, and one row or none.
#[derive(Clone)]
pub struct SnapshotVersion {
    pub is_last: bool,
    pub name: String,
    pub values: arrow::array::ArrayRef,
}

pub struct Binder<'a> {
    pub(crate) env: Env,
    inputs: &'a [Input],
    /// Counts the expectations of the views that the query reads.
    pub tally: Tally,
    /// For a flow WITH VERSION: what `last_snapshot_version()` or `current_snapshot_version()` stands for.
    pub version: Option<SnapshotVersion>,
    names: Cell<usize>,
    /// How many have been bound, and how many joins have been made of them.
    subqueries: Cell<usize>,
    flattened: Cell<usize>,
    /// The random CTEs that have been bound.
    shared: RefCell<HashMap<usize, Rows>>,
    /// The recursive CTEs that are being bound, innermost last.
    levels: RefCell<Vec<Level>>,
    markers: RefCell<std::collections::BTreeMap<usize, arrow::datatypes::DataType>>,
}

/// The number of a recursive CTE, the table that stands for its last level, and its columns.
type Level = (usize, Arc<dyn TableProvider>, Vec<Column>);

/// A plan, with the names that its columns have in SQL.
#[derive(Clone)]
struct Rows {
    plan: LogicalPlan,
    columns: Vec<Column>,
}

impl<'a> Binder<'a> {
    /// The scan of input number `n` is called `source<n>`.
    pub fn new(env: Env, inputs: &'a [Input]) -> Self {
        let (tally, version, names, subqueries, flattened, shared, levels, markers) = Default::default();
        Self { env, inputs, tally, version, names, subqueries, flattened, shared, levels, markers }
    }

    /// The number of the input that a scan reads.
    pub fn source_of(scan: &datafusion::logical_expr::TableScan) -> Option<usize> {
        scan.table_name.table().strip_prefix("source")?.parse().ok()
    }

    pub fn bind(&self, query: &alluvium_syntax::Query) -> Result<Bound> {
        self.bind_with(query, Ok)
    }

    /// `finish` is applied to each column of the result.
    pub fn bind_with(
        &self,
        query: &alluvium_syntax::Query,
        mut finish: impl FnMut(Value) -> Result<Value>,
    ) -> Result<Bound> {
        let rows = self.query(query, None)?;
        let finished = rows.shown().map(|column| Ok(Column::bare(&column.name, finish(column.value.clone())?)));
        let finished = finished.collect::<Result<_>>()?;
        let Rows { plan, columns } = self.project(rows.plan, finished)?;
        Ok(Bound {
            plan: self.flatten(plan)?,
            schema: rows::schema(columns.into_iter().map(|column| column.value.as_field(&column.name))),
        })
    }

    /// The name of a query's first column, as far as its text tells.
    pub fn first_name(query: &alluvium_syntax::Query) -> String {
        match &*query.body {
            alluvium_syntax::Body::Select(select) => {
                match (&select.items[0], select.from.as_ref().map(|from| &*from.kind)) {
                    (item, Some(alluvium_syntax::RelationKind::Query { query, .. }))
                        if matches!(*item.value.kind, alluvium_syntax::ExprKind::Star { .. }) =>
                    {
                        Self::first_name(query)
                    }
                    (item, _) => item.aliases.first().cloned().unwrap_or_else(|| naming::default_name(&item.value)),
                }
            }
            alluvium_syntax::Body::Nested(inner) => Self::first_name(inner),
            alluvium_syntax::Body::Set { inputs, .. } => Self::first_name(&inputs[0]),
            alluvium_syntax::Body::Values(_) => "col1".to_owned(),
        }
    }

    /// A number that no other call gives.
    pub(crate) fn serial(&self) -> usize {
        self.names.replace(self.names.get() + 1)
    }

    /// A new column to hold `value`, and the expression that fills it.
    fn name(&self, value: &Value) -> (Value, Expr) {
        let (column, expr) = self.fresh(value.expr.clone());
        (value.with(column), expr)
    }

    /// Computes these columns and no others.
    fn project(&self, plan: LogicalPlan, mut columns: Vec<Column>) -> Result<Rows> {
        let mut exprs = Vec::new();
        for column in &mut columns {
            let (value, expr) = self.name(&column.value);
            column.value = value;
            exprs.push(expr);
        }
        Ok(Rows { plan: plans::project(plan, exprs)?, columns })
    }

    /// Adds columns to a plan, and returns the values that refer to them.
    fn extend(&self, plan: &mut LogicalPlan, values: &[Value]) -> Result<Vec<Value>> {
        let columns = self.add_columns(plan, values.iter().map(|value| value.expr.clone()))?;
        Ok(values.iter().zip(columns).map(|(value, column)| value.with(column)).collect())
    }
}

impl Rows {
    fn shown(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| column.is_shown())
    }
}
