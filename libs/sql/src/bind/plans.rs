//! Putting DataFusion plans together.

use std::sync::Arc;

use alluvium_core::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinConstraint, JoinType, NullEquality};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Aggregate, Expr, Filter, Join, LogicalPlan, Projection, lit};

use super::Binder;

pub(super) fn columns(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}

pub(super) fn project(plan: LogicalPlan, exprs: Vec<Expr>) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(plan))?))
}

pub(super) fn filter(plan: LogicalPlan, condition: Expr) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Filter(Filter::try_new(condition, Arc::new(plan))?))
}

pub(super) fn filter_by_all(plan: LogicalPlan, terms: Vec<Expr>) -> Result<LogicalPlan> {
    if terms.is_empty() { Ok(plan) } else { filter(plan, crate::functions::balanced(terms, Expr::and)) }
}

pub(super) fn aggregate(plan: LogicalPlan, keys: Vec<Expr>, aggregates: Vec<Expr>) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(plan), keys, aggregates)?))
}

pub(super) fn join(left: LogicalPlan, right: LogicalPlan, kind: JoinType, terms: Vec<Expr>) -> Result<LogicalPlan> {
    let condition = conjunction(terms).or((kind != JoinType::Inner).then(|| lit(true)));
    let (left, right, nulls) = (Arc::new(left), Arc::new(right), NullEquality::NullEqualsNothing);
    Ok(LogicalPlan::Join(Join::try_new(left, right, Vec::new(), condition, kind, JoinConstraint::On, nulls, false)?))
}

/// Replaces the outermost parts of an expression for which `replacement` has one.
pub(super) fn replace(expr: Expr, mut replacement: impl FnMut(&Expr) -> Result<Option<Expr>>) -> Result<Expr> {
    let replaced = expr.transform_down(|expr| {
        Ok(match replacement(&expr).map_err(|error| datafusion::common::DataFusionError::External(error.boxed()))? {
            Some(new) => Transformed::new(new, true, TreeNodeRecursion::Jump),
            None => Transformed::no(expr),
        })
    });
    Ok(replaced?.data)
}

/// Whether an expression of the plan, or of a subquery in it, has a part that passes the test.
pub(super) fn has_expr(plan: &LogicalPlan, test: impl Fn(&Expr) -> bool) -> bool {
    let mut is_found = false;
    let _ = plan.apply_with_subqueries(|step| {
        step.apply_expressions(|expr| {
            is_found = crate::exprs::contains(expr, &test);
            Ok(if is_found { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
        })
    });
    is_found
}

impl Binder<'_> {
    /// A new column, and the expression that fills it.
    pub(super) fn fresh(&self, expr: Expr) -> (Expr, Expr) {
        let name = format!("c{}", self.serial());
        (Expr::Column(datafusion::common::Column::new_unqualified(&name)), expr.alias(name))
    }

    /// Adds columns to a plan, and returns them.
    pub(super) fn add_columns(
        &self,
        plan: &mut LogicalPlan,
        exprs: impl IntoIterator<Item = Expr>,
    ) -> Result<Vec<Expr>> {
        let (added, exprs): (Vec<_>, Vec<_>) = exprs.into_iter().map(|expr| self.fresh(expr)).unzip();
        if !added.is_empty() {
            let all = [columns(plan), exprs].concat();
            *plan = project(std::mem::take(plan), all)?;
        }
        Ok(added)
    }
}
