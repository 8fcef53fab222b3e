//! Correlated subqueries that DataFusion cannot turn into joins as they are written.
//!
//! It needs every mention of the outer row to be `column = value`. For any other condition, the subquery is joined to the
//! distinct values that the outer rows have, and is then correlated by being equal to those.

use std::sync::Arc;

use alluvium_api::{Error, Result};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DataFusionError, JoinType, ScalarValue};
use datafusion::logical_expr::utils::{conjunction, find_out_reference_exprs, split_conjunction};
use datafusion::logical_expr::{Expr, Filter, LogicalPlan, LogicalPlanBuilder, Operator, Subquery};

use super::subquery::{is_correlated, subquery};
use super::{Binder, Column, filter};
use crate::Value;

impl Binder<'_> {
    pub(super) fn with_equal_correlations(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let rewritten = plan.transform_up_with_subqueries(|step| {
            let outer = match &step {
                LogicalPlan::Projection(projection) => Arc::clone(&projection.input),
                LogicalPlan::Filter(filter) => Arc::clone(&filter.input),
                LogicalPlan::Aggregate(aggregate) => Arc::clone(&aggregate.input),
                _ => return Ok(Transformed::no(step)),
            };
            step.map_expressions(|expr| {
                expr.transform_up(|expr| match &expr {
                    Expr::ScalarSubquery(inner) if is_correlated(&inner.subquery) => {
                        Ok(Transformed::yes(Expr::ScalarSubquery(self.equated(inner, &outer).map_err(external)?)))
                    }
                    _ => Ok(Transformed::no(expr)),
                })
            })
        });
        Ok(rewritten?.data)
    }

    fn equated(&self, inner: &Subquery, outer: &LogicalPlan) -> Result<Subquery> {
        if is_correlated(outer) || is_volatile(outer)? {
            return Ok(inner.clone());
        }
        let rewritten = inner.subquery.as_ref().clone().transform_up(|step| match &step {
            LogicalPlan::Filter(filter) if needs_values(&filter.predicate, outer) => {
                Ok(Transformed::yes(self.joined_to_values(filter, outer).map_err(external)?))
            }
            _ => Ok(Transformed::no(step)),
        });
        Ok(subquery(rewritten?.data))
    }

    fn joined_to_values(&self, step: &Filter, outer: &LogicalPlan) -> Result<LogicalPlan> {
        let mentions = find_out_reference_exprs(&step.predicate);
        let own = |mention: &Expr| match mention {
            Expr::OuterReferenceColumn(field, column) => {
                Some(Column::bare("", Value::new(Expr::Column(column.clone()), field.data_type().clone())))
            }
            _ => None,
        };
        let mut values = self.distinct(self.project(outer.clone(), mentions.iter().filter_map(own).collect())?)?;
        let mut equalities = Vec::new();
        for (mention, Column { value, .. }) in mentions.iter().zip(&values.columns) {
            let keys = self.extend(&mut values.plan, &without_null(value)?)?;
            let wanted = without_null(&value.with(mention.clone()))?;
            equalities.extend(keys.into_iter().zip(wanted).map(|(key, wanted)| key.expr.eq(wanted.expr)));
        }
        let condition = step.predicate.clone().transform_up(|expr| {
            Ok(match mentions.iter().position(|mention| *mention == expr) {
                Some(index) => Transformed::yes(values.columns[index].value.expr.clone()),
                None => Transformed::no(expr),
            })
        });
        let pairs = LogicalPlanBuilder::from(step.input.as_ref().clone()).join_on(values.plan, JoinType::Inner, [])?;
        let matches = filter(pairs.build()?, condition?.data)?;
        match conjunction(equalities) {
            Some(is_own) => filter(matches, is_own),
            None => Ok(matches),
        }
    }
}

fn external(error: Error) -> DataFusionError {
    DataFusionError::External(error.boxed())
}

/// Two values that are never NULL, and are equal just when the given ones are equal or both NULL.
fn without_null(value: &Value) -> Result<[Value; 2]> {
    let stand_in = Value::literal(ScalarValue::new_default(&value.data_type)?);
    let is_null = value.expr.clone().is_null();
    Ok([Value::boolean(is_null.clone()), Value::case(vec![(is_null, stand_in)], value.clone())])
}

fn needs_values(condition: &Expr, outer: &LogicalPlan) -> bool {
    let is_plain = |term: &&Expr| match term {
        Expr::BinaryExpr(pair) if pair.op == Operator::Eq => [(&pair.left, &pair.right), (&pair.right, &pair.left)]
            .iter()
            .any(|(column, value)| matches!(***column, Expr::Column(_)) && !value.any_column_refs()),
        _ => false,
    };
    let is_of_outer =
        |mention: &Expr| matches!(mention, Expr::OuterReferenceColumn(_, column) if outer.schema().has_column(column));
    split_conjunction(condition).iter().any(|term| term.contains_outer() && !is_plain(term))
        && find_out_reference_exprs(condition).iter().all(is_of_outer)
}

/// Such rows would be others, or be counted twice, if they were computed a second time.
fn is_volatile(plan: &LogicalPlan) -> Result<bool> {
    let mut found = false;
    plan.apply_with_subqueries(|step| {
        found |= step.expressions().iter().any(Expr::is_volatile);
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(found)
}

/// A subquery in a grouped SELECT, with the columns that hold the keys in place of the keys.
pub(super) fn rekeyed(inner: &Subquery, keys: &[Value], columns: &[Value]) -> datafusion::common::Result<Expr> {
    let rekey = |expr: Expr| {
        let Expr::OuterReferenceColumn(field, column) = &expr else { return Ok(Transformed::no(expr)) };
        let index = keys.iter().position(|key| key.expr.try_as_col() == Some(column));
        Ok(match index.and_then(|index| columns[index].expr.try_as_col()) {
            Some(key) => Transformed::yes(Expr::OuterReferenceColumn(Arc::clone(field), key.clone())),
            None => Transformed::no(expr),
        })
    };
    let plan = inner.subquery.as_ref().clone();
    let plan = plan.transform_up_with_subqueries(|step| step.map_expressions(|expr| expr.transform_up(rekey)))?;
    Ok(Expr::ScalarSubquery(subquery(plan.data)))
}
