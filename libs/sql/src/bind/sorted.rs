//! The order of a sorted subquery, for what rests on the order of its input: `first`, `collect_list`, `row_number`, LIMIT.
//!
//! A plan keeps no order unless a step asks for it, so those are given the subquery's sort keys as their own.

use std::sync::Arc;

use alluvium_core::Result;
use arrow::datatypes::DataType;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::expr::Sort as SortExpr;
use datafusion::logical_expr::{Expr, ExprFunctionExt, ExprSchemable, LogicalPlan, WindowFrameUnits, cast, lit};

use super::clauses::Clauses;
use super::{Binder, plans};
use crate::Value;
use crate::exprs::contains;

const AGGREGATES: &[&str] = &["array_agg", "first_value", "last_value"];
/// These go by a row's place, whatever their frame.
const BY_PLACE: &[&str] = &["lag", "lead", "ntile", "row_number"];
const COUNTER: &str = "monotonically_increasing_id";

fn is_sorted(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::Limit(_) | LogicalPlan::Window(_) => {
            is_sorted(plan.inputs()[0])
        }
        other => matches!(other, LogicalPlan::Sort(_)),
    }
}

fn takes_order(expr: &Expr) -> bool {
    match expr {
        Expr::AggregateFunction(call) => {
            AGGREGATES.contains(&call.func.name()) && call.params.order_by.is_empty() && !call.params.distinct
        }
        // More sort keys would part the peers of a RANGE, and those of a rank.
        Expr::WindowFunction(call) => {
            let counts_rows =
                call.params.window_frame.units == WindowFrameUnits::Rows && !call.fun.name().contains("rank");
            BY_PLACE.contains(&call.fun.name()) || (counts_rows && !["cume_dist", "count"].contains(&call.fun.name()))
        }
        Expr::ScalarFunction(call) => call.name() == COUNTER,
        _ => false,
    }
}

impl Binder<'_> {
    /// Gives the plan the columns that it was sorted by, and returns the keys. There are none if it is not sorted.
    pub(super) fn order_of(&self, plan: &mut LogicalPlan) -> Result<Vec<SortExpr>> {
        if !is_sorted(plan) {
            return Ok(Vec::new());
        } else if let LogicalPlan::Sort(sort) = plan {
            let (mut input, schema) = (sort.input.as_ref().clone(), sort.input.schema().clone());
            let key = |key: &SortExpr| Ok(Value::new(key.expr.clone(), key.expr.get_type(&schema)?).as_order()?.expr);
            let columns = self.add_columns(&mut input, sort.expr.iter().map(key).collect::<Result<Vec<_>>>()?)?;
            sort.expr = sort.expr.iter().zip(columns).map(|(key, column)| key.with_expr(column)).collect();
            sort.input = Arc::new(input);
            return Ok(sort.expr.clone());
        }
        let (mut input, mut exprs) = (plan.inputs()[0].clone(), plan.expressions());
        let order = self.order_of(&mut input)?;
        *plan = if let LogicalPlan::Projection(_) = plan {
            exprs.extend(order.iter().map(|key| key.expr.clone()));
            plans::project(input, exprs)?
        } else {
            plan.with_new_exprs(exprs, vec![input])?
        };
        Ok(order)
    }

    /// In a SELECT that aggregates, only the aggregates see the order.
    pub(super) fn follow_order(&self, plan: &mut LogicalPlan, clauses: &mut Clauses, is_grouped: bool) -> Result<()> {
        let takes_order = |expr: &Expr| takes_order(expr) && is_grouped == matches!(expr, Expr::AggregateFunction(_));
        if !is_sorted(plan) || !clauses.exprs().any(|expr| contains(expr, takes_order)) {
            return Ok(());
        }
        let order = self.order_of(plan)?;
        let number =
            cast(row_number().order_by(order.clone()).build()?, DataType::Int64) + lit((self.env.batch << 33) - 1);
        let follow = |mut expr: Expr| {
            let is_changed = takes_order(&expr);
            match &mut expr {
                _ if !is_changed => {}
                Expr::AggregateFunction(call) => call.params.order_by.clone_from(&order),
                Expr::WindowFunction(call) => call.params.order_by.extend(order.clone()),
                other => *other = number.clone(),
            }
            Ok(datafusion::common::tree_node::Transformed::new_transformed(expr, is_changed))
        };
        for expr in clauses.exprs() {
            *expr = datafusion::common::tree_node::TreeNode::transform_up(std::mem::take(expr), follow)?.data;
        }
        Ok(())
    }
}
