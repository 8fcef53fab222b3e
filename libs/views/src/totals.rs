//! The rule for counts, sums and extremes: add the change to the stored totals.
//!
//! The input's old rows are read only for a group whose least or greatest value has been deleted.

use alluvium_core::Result;
use arrow::datatypes::Field;
use datafusion::common::DFSchema;
use datafusion::functions_aggregate::expr_fn::{count, max, min, sum};
use datafusion::functions_aggregate::first_last::{first_value_udaf, last_value_udaf};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::expr_fn::cast;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, lit};

use crate::context::{Delta, Refresh};
use crate::exact;
use crate::graph::{Id, Kind, Stored, Total};
use crate::keys::{Keys, Nulls};
use crate::plans::{self, Table, column, either, sign};
use crate::state::Rewrite;

impl Total {
    fn is_extreme(&self) -> bool {
        matches!(self.kind, Kind::Min | Kind::Max)
    }

    /// For an extreme, the column with the extreme of the values that were deleted.
    fn deleted(&self) -> Field {
        self.field.clone().with_name(format!("{}_deleted", self.field.name()))
    }

    fn of_rows(&self, mut values: Vec<Expr>) -> Expr {
        match self.kind {
            Kind::Count => count(values.remove(0)),
            Kind::Sum => sum(values.remove(0)),
            Kind::Exact | Kind::Products => exact::sum([values, vec![lit(1_i64)]].concat()),
            Kind::Min => min(values.remove(0)),
            Kind::Max => max(values.remove(0)),
            Kind::At { is_max, takes_first } => {
                let (key, end) = (values.remove(1), if takes_first { first_value_udaf() } else { last_value_udaf() });
                let (order, filter) =
                    (vec![key.clone().sort(is_max != takes_first, true)], Box::new(key.is_not_null()));
                Expr::AggregateFunction(AggregateFunction::new_udf(end, values, false, Some(filter), order, None))
            }
        }
    }

    /// `before` is the column of the total before this one.
    fn of_totals(&self, total: Expr, before: Expr) -> Expr {
        match self.kind {
            Kind::Count => sum(total),
            Kind::Exact | Kind::Products => exact::sum(vec![total]),
            _ => self.of_rows(vec![total, before]),
        }
    }

    fn of_change(&self, input: &DFSchema) -> Result<Expr> {
        let value = self.values[0].clone();
        Ok(match self.kind {
            Kind::Count => sum(either(value.is_not_null(), sign(), lit(0_i64))),
            Kind::Sum => sum(either(sign().gt(lit(0_i64)), value.clone(), -value)),
            Kind::Exact | Kind::Products => exact::sum([&self.values[..], &[sign()]].concat()),
            Kind::Min | Kind::Max | Kind::At { .. } => self.of_rows_where(sign().gt(lit(0_i64)), input)?,
        })
    }

    fn of_rows_where(&self, condition: Expr, input: &DFSchema) -> Result<Expr> {
        let only = |value: &Expr| plans::only_if(condition.clone(), value.clone(), &value.get_type(input)?);
        Ok(self.of_rows(self.values.iter().map(only).collect::<Result<_>>()?))
    }

    fn is_in_doubt(&self) -> Expr {
        let (deleted, total) = (column(self.deleted().name()), column(self.field.name()));
        if self.kind == Kind::Min { deleted.lt_eq(total) } else { deleted.gt_eq(total) }
    }
}

/// `columns` are the keys and then the results of `calls`, which are cast back where a sum has widened them.
fn summarise(input: LogicalPlan, keys: &[String], calls: Vec<Expr>, columns: &[Field]) -> Result<LogicalPlan> {
    let results = &columns[keys.len()..];
    let name = |field: &Field| plans::twin(field.name());
    let calls = calls.into_iter().zip(results).map(|(call, field)| call.alias(name(field))).collect();
    let results = results.iter().map(|field| cast(column(&name(field)), field.data_type().clone()));
    plans::project(plans::aggregate(input, keys, calls)?, plans::named(keys).into_iter().chain(results), columns)
}

pub(crate) fn of_rows(input: LogicalPlan, keys: &[String], totals: &[Total], columns: &[Field]) -> Result<LogicalPlan> {
    summarise(input, keys, totals.iter().map(|total| total.of_rows(total.values.clone())).collect(), columns)
}

impl Refresh<'_> {
    pub async fn add_up(&mut self, id: Id, stored: &Stored, totals: &[Total], change: Delta) -> Result<Option<Delta>> {
        let (keys, columns) = (&stored.keys, &self.view.nodes[id].columns);
        let extremes: Vec<_> = totals.iter().filter(|total| change.has_deletes && total.is_extreme()).collect();
        let wide: Vec<_> = columns.iter().cloned().chain(extremes.iter().map(|total| total.deleted())).collect();
        let summary = if change.has_deletes {
            let input = change.plan.schema();
            let deleted = extremes.iter().map(|total| total.of_rows_where(sign().lt(lit(0_i64)), input));
            let calls = totals.iter().map(|total| total.of_change(input)).chain(deleted).collect::<Result<_>>()?;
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

        let both = plans::union(vec![plans::padded(old.plan()?, &wide)?, summary.plan()?])?;
        let own = plans::columns(&wide[keys.len()..]);
        let add =
            |(place, total): (usize, &Total)| total.of_totals(own[place].clone(), own[place.saturating_sub(1)].clone());
        let calls = totals.iter().chain(extremes.iter().copied()).enumerate().map(add).collect();
        let mut added = summarise(both, keys, calls, &wide)?;
        if !keys.is_empty() {
            added = plans::filter(added, column(totals[0].field.name()).gt(lit(0_i64)))?;
        }
        let mut new = Table::of(self.host, &added).await?;
        if let Some(is_in_doubt) = extremes.iter().map(|total| total.is_in_doubt()).reduce(Expr::or) {
            new = self.settle(id, stored, &new, is_in_doubt).await?;
        }
        self.replace(id, stored, Rewrite { by: keys.clone(), keys: touched, old, new }).await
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
