//! The rules for operators that keep their output: recompute the keys that were touched, and replace their stored rows.

use std::sync::Arc;

use alluvium_api::{Result, rows};
use alluvium_sql::{Value, kernel};
use arrow::array::{ArrayRef, BooleanArray};
use arrow::datatypes::{DataType, Field, SchemaRef};
use datafusion::logical_expr::{self as df, Expr, LogicalPlan, LogicalPlanBuilder, SortExpr, lit};

use crate::graph::{Id, Node, Recipe, Step, Stored};
use crate::keys::{Keys, Nulls, Wanted};
use crate::plans::{self, Table, column};
use crate::refresh::{Delta, Refresh};
use crate::{Among, totals};

/// The rows that one operator keeps between refreshes.
pub struct StateTable {
    pub schema: SchemaRef,
    /// The columns that its rows are looked up by, and come sorted by.
    pub keys: Vec<String>,
}

/// What a refresh does to one state table: its rows with certain keys give way to others.
#[derive(Clone)]
pub struct Replacement {
    pub number: usize,
    /// The new rows, with the table's columns.
    pub rows: LogicalPlan,
    /// For finding the old rows.
    pub among: Vec<Among>,
    pub(crate) keys: Keys,
    pub(crate) new: Table,
}

impl Replacement {
    pub fn count(&self) -> usize {
        self.new.rows.count()
    }

    pub fn covers_all(&self) -> bool {
        matches!(self.keys, Keys::All)
    }

    /// Which of some stored rows give way, judged by their key columns.
    pub fn covers(&self, keys: &[ArrayRef], rows: usize) -> Result<BooleanArray> {
        self.keys.contains(keys, rows)
    }
}

impl StateTable {
    pub(crate) fn of(node: &Node, stored: &Stored) -> Self {
        let field = |(index, field): (usize, &Field)| rows::field(plans::place(index), storable(field.data_type()));
        let place = |key: &String| node.columns.iter().position(|field| field.name() == key).map(plans::place);
        Self {
            schema: rows::schema(node.columns.iter().enumerate().map(field)),
            keys: stored.keys.iter().filter_map(place).collect(),
        }
    }
}

fn storable(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Null => DataType::Boolean,
        DataType::UInt64 | DataType::Duration(_) => DataType::Int64,
        other => rows::canonical(other),
    }
}

/// A stored value, with the type that it has in plans.
fn restored(field: &Field) -> Result<Expr> {
    let (value, data_type) = (column(field.name()), field.data_type());
    Ok(match storable(data_type) {
        _ if *data_type == DataType::Null => Value::null(data_type)?.expr,
        stored if stored == *data_type => value,
        stored => kernel("restored", (), vec![Value::new(value, stored)], data_type.clone(), |args| args.array(0)).expr,
    })
}

fn places(node: &Node) -> Vec<String> {
    (0..node.columns.len()).map(plans::place).collect()
}

/// In the order of the keys, so that a lookup reads few pages.
pub(crate) fn in_stored_order(rows: LogicalPlan, stored: &Stored) -> LogicalPlan {
    plans::sort(rows, &stored.keys.iter().map(|key| column(key).sort(true, true)).collect::<Vec<_>>())
}

/// The operator's output for all the rows of some keys.
pub(crate) fn compute(node: &Node, stored: &Stored, input: LogicalPlan) -> Result<LogicalPlan> {
    let limit =
        |input, order, skip, fetch| LogicalPlanBuilder::from(plans::sort(input, order)).limit(skip, fetch)?.build();
    let take_step = |input, step: &Step| match step {
        Step::Compute(calls) => Ok(LogicalPlan::Window(df::Window::try_new(calls.clone(), Arc::new(input))?)),
        Step::Keep(condition) => plans::filter(input, condition.clone()),
    };
    let output = match &stored.recipe {
        Recipe::Totals(all) => totals::of_rows(input, &stored.keys, all, &node.columns)?,
        Recipe::Groups(calls) => plans::aggregate(input, &stored.keys, calls.clone())?,
        Recipe::Windows(steps) => steps.iter().try_fold(input, take_step)?,
        Recipe::Top { order, count } => limit(input, order, 0, Some(*count))?,
        Recipe::Skip { order, count } => limit(input, order, *count, None)?,
    };
    plans::select(output, &node.columns)
}

impl Refresh<'_> {
    pub async fn stored_change(&mut self, id: Id, stored: &Stored, change: Delta) -> Result<Option<Delta>> {
        if let Recipe::Totals(totals) = &stored.recipe {
            return self.add_up(id, stored, totals, change).await;
        }
        let Some(change) = self.netted(change).await? else { return Ok(None) };
        let touched = Keys::of(self.host, &[(&change, &plans::named(&stored.keys))], Nulls::Kept).await?;
        let old = self.stored_rows(id, stored, &touched).await?;
        let node = &self.view.nodes[id];
        let new = match &stored.recipe {
            Recipe::Top { order, .. } if !self.may_lose_rows(&old, &change, order).await? => compute(
                node,
                stored,
                plans::union(vec![old.plan()?, plans::inserted(change.plan()?, &node.columns)?])?,
            )?,
            _ => self.recompute(id, stored, &touched).await?,
        };
        let new = Table::of(self.host, &new).await?;
        self.replace(id, stored, touched, &old, new).await
    }

    /// Whether a deleted row has the same place in the order as one of the first rows.
    async fn may_lose_rows(&self, top: &Table, change: &Table, order: &[SortExpr]) -> Result<bool> {
        let exprs: Vec<_> = order.iter().map(|key| key.expr.clone()).collect();
        let places = Keys::of(self.host, &[(top, &exprs)], Nulls::Kept).await?;
        let deleted = plans::filter(change.plan()?, plans::sign().lt(lit(0_i64)).and(places.test(exprs)))?;
        Ok(!Table::of(self.host, &plans::select(deleted, &[])?).await?.is_empty())
    }

    /// The operator's output for exactly these keys, from its input as it is now.
    pub async fn recompute(&self, id: Id, stored: &Stored, touched: &Keys) -> Result<LogicalPlan> {
        let keys = plans::named(&stored.keys);
        let input = self.rows(stored.input, &touched.wanted(&keys)).await?;
        compute(&self.view.nodes[id], stored, plans::filter(input, touched.test(keys))?)
    }

    /// The rows that are stored for exactly these keys.
    pub async fn stored_rows(&self, id: Id, stored: &Stored, touched: &Keys) -> Result<Table> {
        let keys = plans::named(&stored.keys);
        Table::of(self.host, &plans::filter(self.state(id, stored, &touched.wanted(&keys))?, touched.test(keys))?).await
    }

    /// The operator's output, with what this refresh has done to it so far.
    pub fn state(&self, id: Id, stored: &Stored, wanted: &Wanted) -> Result<LogicalPlan> {
        let node = &self.view.nodes[id];
        let provider = self.host.state(stored.number, &wanted.among(&places(node), &node.columns));
        let exprs = node.columns.iter().map(restored).collect::<Result<Vec<_>>>()?;
        let mut plan = plans::project(plans::scan(provider, &places(node), &node.columns)?, exprs, &node.columns)?;
        if let Some(done) = self.replacements.iter().find(|done| done.number == stored.number) {
            let kept = plans::filter(plan, !done.keys.test(plans::named(&stored.keys)))?;
            plan = plans::union(vec![kept, done.new.plan()?])?;
        }
        self.sifted(plan, node, wanted)
    }

    /// Notes that `new` takes the place of `old`, and returns that as a change.
    pub async fn replace(
        &mut self,
        id: Id,
        stored: &Stored,
        keys: Keys,
        old: &Table,
        new: Table,
    ) -> Result<Option<Delta>> {
        let node = &self.view.nodes[id];
        let difference = Delta::new(plans::difference(new.plan()?, old.plan()?, &node.columns)?, !old.is_empty());
        let Some(change) = self.netted(difference).await? else { return Ok(None) };
        let among = keys.wanted(&plans::named(&stored.keys)).among(&places(node), &node.columns);
        self.replacements.push(Replacement {
            number: stored.number,
            rows: in_stored_order(new.plan()?, stored),
            among,
            keys,
            new,
        });
        Delta::held(change, !old.is_empty()).map(Some)
    }
}
