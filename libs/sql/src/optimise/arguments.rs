//! The rule that keeps large values out of aggregates' own expressions.

use std::sync::Arc;

use alluvium_core::rows;
use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Aggregate, Projection};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};
use datafusion::optimizer::optimizer::ApplyOrder;
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

use crate::exprs::contains;

/// Has a projection compute the keys and arguments of an aggregate that build strings or arrays. Unlike the aggregate, it
/// takes fewer rows at a time if those are large.
#[derive(Debug)]
pub(super) struct ComputeArguments;

impl OptimizerRule for ComputeArguments {
    fn name(&self) -> &str {
        "compute_arguments"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Aggregate(step) = &plan else { return Ok(Transformed::no(plan)) };
        let (schema, names, mut moved) = (step.input.schema(), NamePreserver::new(&plan), Vec::new());
        let builds = |expr: &Expr| {
            matches!(expr, Expr::ScalarFunction(_))
                && expr.get_type(schema).is_ok_and(|built| !built.is_primitive() && built != DataType::Boolean)
        };
        let mut take = |expr: Expr| match &expr {
            // A filter keeps rows from the arguments, on which those might fail.
            Expr::AggregateFunction(call) if call.params.filter.is_none() => Transformed::no(expr),
            Expr::Alias(_) => Transformed::no(expr),
            Expr::AggregateFunction(_) | Expr::GroupingSet(_) => Transformed::new(expr, false, TreeNodeRecursion::Jump),
            _ if expr.is_volatile() || !contains(&expr, builds) => {
                Transformed::new(expr, false, TreeNodeRecursion::Jump)
            }
            _ => {
                let name = format!("{}argument_{}", rows::HIDDEN_PREFIX, moved.len());
                moved.push(expr.alias(&name));
                Transformed::new(Column::new_unqualified(name).into(), true, TreeNodeRecursion::Jump)
            }
        };
        let mut rewrite = |exprs: &[Expr]| {
            let one =
                |expr: &Expr| Ok(names.save(expr).restore(expr.clone().transform_down(|part| Ok(take(part)))?.data));
            exprs.iter().map(one).collect::<Result<Vec<_>>>()
        };
        let (keys, calls) = (rewrite(&step.group_expr)?, rewrite(&step.aggr_expr)?);
        if moved.is_empty() {
            return Ok(Transformed::no(plan));
        }
        let columns = schema.columns().into_iter().map(Expr::Column).chain(moved).collect();
        let input = Arc::new(LogicalPlan::Projection(Projection::try_new(columns, step.input.clone())?));
        let step = Aggregate::try_new_with_schema(input, keys, calls, step.schema.clone())?;
        Ok(Transformed::yes(LogicalPlan::Aggregate(step)))
    }
}
