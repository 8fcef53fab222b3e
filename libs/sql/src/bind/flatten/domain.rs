//! The rows that a subquery is computed for, and their domain: the distinct values that they give it.

use std::cell::Cell;

use alluvium_core::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, JoinType};
use datafusion::logical_expr::{Expr, LogicalPlan, Operator, lit};
use itertools::Itertools;

use super::key::{Key, Keyed};
use crate::Binder;
use crate::bind::plans::{self, has_expr, replace};
use crate::exprs::contains;

pub(super) struct Outer {
    pub plan: LogicalPlan,
    has_random_domain: Cell<bool>,
}

pub(super) fn is_random(plan: &LogicalPlan) -> bool {
    has_expr(plan, Expr::is_volatile_node)
}

impl Outer {
    pub fn new(plan: &LogicalPlan) -> Self {
        Self { plan: plan.clone(), has_random_domain: Cell::new(false) }
    }

    /// The column of these rows that the expression refers to. One of a query further out is none of theirs.
    pub fn column(&self, expr: &Expr) -> Option<Expr> {
        let Expr::OuterReferenceColumn(_, column) = expr else { return None };
        self.plan.schema().has_column(column).then(|| Expr::Column(column.clone()))
    }

    pub fn is_used_in(&self, plan: &LogicalPlan) -> bool {
        has_expr(plan, |expr| self.column(expr).is_some())
    }

    pub fn used_by<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Vec<Expr> {
        let mut used = Vec::new();
        for expr in exprs {
            let _ = expr.apply(|expr| {
                used.extend(self.column(expr));
                Ok(TreeNodeRecursion::Continue)
            });
        }
        used.into_iter().unique().collect()
    }

    /// The expression as it is computed beside these rows.
    pub fn local(&self, expr: Expr) -> Result<Expr> {
        replace(expr, |expr| Ok(self.column(expr)))
    }

    /// The two sides of an equality between a value of the subquery alone and one of these rows alone.
    pub fn equality<'e>(&self, term: &'e Expr) -> Option<(&'e Expr, &'e Expr)> {
        let Expr::BinaryExpr(pair) = term else { return None };
        let is_foreign = |expr: &Expr| {
            matches!(expr, Expr::Column(_) | Expr::OuterReferenceColumn(..)) && self.column(expr).is_none()
        };
        let fits = |(inner, outer): &(&Expr, &Expr)| {
            self.used_by([*inner]).is_empty() && outer.contains_outer() && !contains(outer, is_foreign)
        };
        let sides = [(&*pair.left, &*pair.right), (&*pair.right, &*pair.left)];
        sides.into_iter().find(fits).filter(|_| pair.op == Operator::Eq && !term.is_volatile())
    }

    /// The same keys, as these rows have them.
    pub fn as_keys(&self, keys: &[Key]) -> Vec<Key> {
        keys.iter()
            .map(|key| Key { outer: key.outer.clone(), column: key.outer.clone(), is_never_null: false })
            .collect()
    }

    pub fn has_random_domain(&self) -> bool {
        self.has_random_domain.get()
    }
}

/// A plan that has at least the values that `plan` has in these columns, and leaves out what they do not rest on.
fn narrowed(plan: &LogicalPlan, wanted: &[&Column]) -> Result<LogicalPlan> {
    let supplies = |side: &LogicalPlan| wanted.iter().all(|column| side.schema().has_column(column));
    match plan {
        LogicalPlan::Projection(step) => {
            let places =
                wanted.iter().map(|column| step.schema.index_of_column(column)).collect::<Result<Vec<_>, _>>()?;
            let exprs: Vec<_> = places.into_iter().unique().map(|place| step.expr[place].clone()).collect();
            let needed: Vec<_> = exprs.iter().flat_map(Expr::column_refs).sorted().dedup().collect();
            let input = narrowed(&step.input, &needed)?;
            plans::project(input, if exprs.is_empty() { vec![lit(true)] } else { exprs })
        }
        LogicalPlan::Filter(step) if is_random(plan) => narrowed(&step.input, wanted),
        LogicalPlan::Filter(step) => {
            let needed: Vec<_> = wanted.iter().copied().chain(step.predicate.column_refs()).sorted().dedup().collect();
            plans::filter(narrowed(&step.input, &needed)?, step.predicate.clone())
        }
        LogicalPlan::Sort(_) | LogicalPlan::Limit(_) => narrowed(plan.inputs()[0], wanted),
        LogicalPlan::Join(join)
            if supplies(&join.left) && !matches!(join.join_type, JoinType::Right | JoinType::Full) =>
        {
            narrowed(&join.left, wanted)
        }
        LogicalPlan::Join(join)
            if supplies(&join.right) && matches!(join.join_type, JoinType::Inner | JoinType::Right) =>
        {
            narrowed(&join.right, wanted)
        }
        _ => Ok(plan.clone()),
    }
}

impl Binder<'_> {
    /// One row for each combination of these values among the outer rows. It may have more.
    pub(super) fn domain(&self, outer: &Outer, values: Vec<Expr>) -> Result<Keyed> {
        let wanted: Vec<_> = values.iter().flat_map(Expr::column_refs).sorted().dedup().collect();
        let source = narrowed(&outer.plan, &wanted)?;
        outer.has_random_domain.set(outer.has_random_domain() || is_random(&source));
        let (columns, exprs): (Vec<_>, _) = values.iter().map(|value| self.fresh(value.clone())).unzip();
        let plan = plans::aggregate(plans::project(source, exprs)?, columns.clone(), Vec::new())?;
        let keys = values.into_iter().zip(columns).map(|(outer, column)| Key { outer, column, is_never_null: false });
        Ok(Keyed { plan, keys: keys.collect() })
    }
}
