//! The rule for count, sum, min and max: add the change to the stored totals.
//!
//! The input's old rows are read only for a group whose least or greatest value has been deleted.

use alluvium_api::Result;
use alluvium_sql::Value;
use arrow::datatypes::{DataType, Field};
use datafusion::functions_aggregate::expr_fn::{count, max, min, sum};
use datafusion::logical_expr::expr_fn::cast;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};

use crate::exact;
use crate::graph::{Id, Stored};
use crate::keys::{Keys, Nulls};
use crate::plans::{self, Table, column, sign};
use crate::refresh::{Delta, Refresh};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Count,
    Sum,
    /// A sum of doubles, without rounding.
    Exact,
    Min,
    Max,
}

pub(crate) struct Total {
    pub kind: Kind,
    /// A column of the input, or a constant.
    pub value: Expr,
    pub field: Field,
}

impl Total {
    fn is_extreme(&self) -> bool {
        matches!(self.kind, Kind::Min | Kind::Max)
    }

    /// For an extreme, the column with the extreme of the values that were deleted.
    fn deleted(&self) -> Field {
        self.field.clone().with_name(format!("{}_deleted", self.field.name()))
    }

    fn of_rows(&self, value: Expr) -> Expr {
        match self.kind {
            Kind::Count => count(value),
            Kind::Sum => sum(value),
            Kind::Exact => exact::sum(vec![value, lit(1_i64)]),
            Kind::Min => min(value),
            Kind::Max => max(value),
        }
    }

    fn of_totals(&self, total: Expr) -> Expr {
        match self.kind {
            Kind::Count => sum(total),
            Kind::Exact => exact::sum(vec![total]),
            _ => self.of_rows(total),
        }
    }

    fn of_change(&self) -> Result<Expr> {
        let value = self.value.clone();
        Ok(match self.kind {
            Kind::Count => sum(either(value.is_not_null(), sign(), lit(0_i64))),
            Kind::Sum => sum(either(sign().gt(lit(0_i64)), value.clone(), -value)),
            Kind::Exact => exact::sum(vec![value, sign()]),
            Kind::Min | Kind::Max => self.of_rows_where(sign().gt(lit(0_i64)))?,
        })
    }

    fn of_rows_where(&self, condition: Expr) -> Result<Expr> {
        Ok(self.of_rows(either(condition, self.value.clone(), Value::null(self.field.data_type())?.expr)))
    }

    fn is_in_doubt(&self) -> Expr {
        let (deleted, total) = (column(self.deleted().name()), column(self.field.name()));
        if self.kind == Kind::Min { deleted.lt_eq(total) } else { deleted.gt_eq(total) }
    }
}

fn either(condition: Expr, then: Expr, otherwise: Expr) -> Expr {
    Value::case(vec![(condition, Value::new(then, DataType::Null))], Value::new(otherwise, DataType::Null)).expr
}

/// `columns` are the keys and then the results of `calls`, which are cast back where a sum has widened them.
fn summarise(input: LogicalPlan, keys: &[String], calls: Vec<Expr>, columns: &[Field]) -> Result<LogicalPlan> {
    let results = &columns[keys.len()..];
    let name = |field: &Field| format!("{}_new", field.name());
    let calls = calls.into_iter().zip(results).map(|(call, field)| call.alias(name(field))).collect();
    let results = results.iter().map(|field| cast(column(&name(field)), field.data_type().clone()));
    plans::project(plans::aggregate(input, keys, calls)?, plans::named(keys).into_iter().chain(results), columns)
}

pub(crate) fn of_rows(input: LogicalPlan, keys: &[String], totals: &[Total], columns: &[Field]) -> Result<LogicalPlan> {
    summarise(input, keys, totals.iter().map(|total| total.of_rows(total.value.clone())).collect(), columns)
}

impl Refresh<'_> {
    pub async fn add_up(&mut self, id: Id, stored: &Stored, totals: &[Total], change: Delta) -> Result<Option<Delta>> {
        let (keys, columns) = (&stored.keys, &self.view.nodes[id].columns);
        let extremes: Vec<_> = totals.iter().filter(|total| change.has_deletes && total.is_extreme()).collect();
        let wide: Vec<_> = columns.iter().cloned().chain(extremes.iter().map(|total| total.deleted())).collect();
        let summary = if change.has_deletes {
            let deleted = extremes.iter().map(|total| total.of_rows_where(sign().lt(lit(0_i64))));
            let calls = totals.iter().map(Total::of_change).chain(deleted).collect::<Result<_>>()?;
            summarise(change.plan, keys, calls, &wide)?
        } else {
            of_rows(change.plan, keys, totals, columns)?
        };
        let summary = Table::of(self.host, &summary).await?;
        if summary.is_empty() {
            return Ok(None);
        }
        let touched = Keys::of(self.host, &[(&summary, &plans::named(keys))], Nulls::Kept).await?;
        let old = self.stored_rows(id, stored, &touched).await?;

        let none_deleted = extremes.iter().map(|total| Ok(Value::null(total.field.data_type())?.expr));
        let widened = plans::columns(columns).into_iter().map(Ok).chain(none_deleted).collect::<Result<Vec<_>>>()?;
        let both = plans::union(vec![plans::project(old.plan()?, widened, &wide)?, summary.plan()?])?;
        let sources = totals.iter().chain(extremes.iter().copied()).zip(&wide[keys.len()..]);
        let mut added = summarise(
            both,
            keys,
            sources.map(|(total, field)| total.of_totals(column(field.name()))).collect(),
            &wide,
        )?;
        if !keys.is_empty() {
            added = plans::filter(added, column(totals[0].field.name()).gt(lit(0_i64)))?;
        }
        let mut new = Table::of(self.host, &added).await?;
        if let Some(is_in_doubt) = extremes.iter().map(|total| total.is_in_doubt()).reduce(Expr::or) {
            new = self.settle(id, stored, &new, is_in_doubt).await?;
        }
        self.replace(id, stored, touched, &old, new).await
    }

    /// Recomputes the groups whose extremes are in doubt.
    async fn settle(&self, id: Id, stored: &Stored, added: &Table, is_in_doubt: Expr) -> Result<Table> {
        let (keys, columns) = (plans::named(&stored.keys), &self.view.nodes[id].columns);
        let doubtful = Table::of(self.host, &plans::filter(added.plan()?, is_in_doubt)?).await?;
        let mut plan = plans::select(added.plan()?, columns)?;
        if !doubtful.is_empty() {
            let doubtful = Keys::of(self.host, &[(&doubtful, &keys)], Nulls::Kept).await?;
            plan = plans::union(vec![
                plans::filter(plan, !doubtful.test(keys))?,
                self.recompute(id, stored, &doubtful).await?,
            ])?;
        }
        Table::of(self.host, &plan).await
    }
}
