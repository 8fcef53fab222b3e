//! Queries whose `window()` groups are written once, when a watermark has passed their end.
//!
//! They need no state. A window's rows are read from the source when it closes, and rows that come later are never read.

use std::collections::HashSet;
use std::sync::Arc;

use alluvium_core::{Error, Result};
use alluvium_sql::Value;
use arrow::array::AsArray;
use arrow::datatypes::{DataType, TimestampMicrosecondType};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{self as df, Expr, ExprSchemable, LogicalPlan, lit};

use crate::plans;

/// The step of a plan that gives each row once for every window that it falls in.
struct Windowing<'a> {
    unnest: &'a df::Unnest,
    projection: &'a df::Projection,
    call: &'a ScalarFunction,
    time_type: DataType,
}

impl<'a> Windowing<'a> {
    fn of(plan: &'a LogicalPlan) -> Option<Self> {
        let LogicalPlan::Unnest(unnest) = plan else { return None };
        let LogicalPlan::Projection(projection) = &*unnest.input else { return None };
        let Expr::Alias(alias) = projection.expr.last()? else { return None };
        let Expr::ScalarFunction(call) = &*alias.expr else { return None };
        let time_type =
            call.args.first().filter(|_| call.name() == "window")?.get_type(projection.input.schema()).ok()?;
        Some(Self { unnest, projection, call, time_type })
    }

    fn time(&self, micros: i64) -> Expr {
        let zone = if let DataType::Timestamp(_, zone) = &self.time_type { zone.clone() } else { None };
        lit(ScalarValue::TimestampMicrosecond(Some(micros), zone))
    }

    /// The start of the earliest window that has not ended by then.
    fn first_open(&self, watermark: i64) -> Result<i64> {
        let windows = Value::new(self.call.func.call(vec![self.time(watermark)]), DataType::Null).constant()?;
        let windows =
            windows.ok_or_else(|| Error::internal("window() is not a function of its time"))?.as_list::<i32>().value(0);
        let starts = windows.as_struct().column(0).as_primitive::<TimestampMicrosecondType>();
        Ok(arrow::compute::min(starts).unwrap_or(watermark))
    }

    fn closed_between(&self, from: Option<i64>, to: i64) -> Result<LogicalPlan> {
        let (time, name) = (self.call.args[0].clone(), &self.unnest.exec_columns[0].name);
        let end = Value::column(name, DataType::Null).child(1, &self.time_type).expr;
        // The conditions on the time follow from those on the end, and let the source be pruned.
        let (mut rows, mut windows) = (time.clone().lt(self.time(to)), end.clone().lt_eq(self.time(to)));
        if let Some(from) = from {
            rows = rows.and(time.gt_eq(self.time(self.first_open(from)?)));
            windows = windows.and(end.gt(self.time(from)));
        }
        let input = Arc::new(plans::filter((*self.projection.input).clone(), rows)?);
        let listed = LogicalPlan::Projection(df::Projection::try_new(self.projection.expr.clone(), input)?);
        plans::filter(plans::explode(listed, name, &self.unnest.options)?, windows)
    }
}

/// The query's rows for the windows that end after `from` and no later than `to`.
pub fn closed_between(plan: &LogicalPlan, from: Option<i64>, to: i64) -> Result<LogicalPlan> {
    let restricted = plan.clone().transform_down(|step| {
        let Some(windowing) = Windowing::of(&step) else { return Ok(Transformed::no(step)) };
        let closed = windowing
            .closed_between(from, to)
            .map_err(|error| datafusion::common::DataFusionError::External(error.boxed()))?;
        Ok(Transformed::new(closed, true, TreeNodeRecursion::Jump))
    });
    Ok(restricted?.data)
}

/// For each `window()` of the query, the time before which a row is in no window that is still open.
pub fn first_open(plan: &LogicalPlan, watermark: i64) -> Result<Vec<i64>> {
    match Windowing::of(plan) {
        Some(windowing) => Ok(vec![windowing.first_open(watermark)?]),
        None => Ok(plan
            .inputs()
            .into_iter()
            .map(|input| first_open(input, watermark))
            .collect::<Result<Vec<_>>>()?
            .concat()),
    }
}

/// Fails unless each of the query's rows depends on one window alone, and so is final when that window is.
pub fn check(plan: &LogicalPlan) -> Result<()> {
    match window_columns(plan)? {
        Some(_) => Ok(()),
        None => Err(not_final("has its window() in a subquery of an expression")),
    }
}

fn not_final(problem: &str) -> Error {
    Error::invalid(format!("a query with a WATERMARK writes each window once, but this one {problem}"))
        .with_help("compute that in another table, or leave the WATERMARK out")
}

/// The columns that tell a row's window. `None` for rows that have none.
fn window_columns(plan: &LogicalPlan) -> Result<Option<HashSet<String>>> {
    if let Some(windowing) = Windowing::of(plan) {
        return Ok(Some([windowing.unnest.exec_columns[0].name.clone()].into()));
    }
    let inputs = plan.inputs().into_iter().map(window_columns).collect::<Result<Vec<_>>>()?;
    if inputs.iter().all(Option::is_none) {
        return Ok(None);
    }
    let mut known: HashSet<_> = inputs.iter().flatten().flatten().cloned().collect();
    let tells = |expr: &Expr| expr.column_refs().iter().any(|column| known.contains(&column.name));
    let is_partitioned = |call: &Expr| matches!(call.clone().unalias(), Expr::WindowFunction(call) if call.params.partition_by.iter().any(tells));
    let keeps_other_side = |join: &df::Join| match join.join_type {
        df::JoinType::Inner => false,
        df::JoinType::Right => inputs[1].is_none(),
        df::JoinType::Full => inputs.iter().any(Option::is_none),
        _ => inputs[0].is_none(),
    };
    match plan {
        LogicalPlan::Projection(projection) => {
            let named = projection.expr.iter().zip(projection.schema.fields());
            known = named.filter(|(expr, _)| tells(expr)).map(|(_, field)| field.name().clone()).collect();
        }
        LogicalPlan::Aggregate(aggregate) if !aggregate.group_expr.iter().any(tells) => {
            return Err(not_final("aggregates across windows"));
        }
        LogicalPlan::Window(window) if !window.window_expr.iter().all(is_partitioned) => {
            return Err(not_final("has a window function across windows"));
        }
        LogicalPlan::Limit(_) => return Err(not_final("has a LIMIT")),
        LogicalPlan::Union(_) if inputs.iter().any(Option::is_none) => {
            return Err(not_final("has a UNION with rows of no window"));
        }
        LogicalPlan::Join(join) if keeps_other_side(join) => {
            return Err(not_final("has a join that keeps rows of no window"));
        }
        _ => {}
    }
    Ok(Some(known))
}
