//! Turning every subquery into joins, innermost first. Neither DataFusion nor a view ever sees one.
//!
//! A term of WHERE that is EXISTS or IN becomes a semi or an anti join. Anywhere else those are counted, which leaves only
//! subqueries that stand for a value. All of them, and LATERAL, are then one thing: a plan that is computed for each row
//! of another. `apply` makes a join of that, and `keyed` takes the correlation out of the plan.

mod apply;
mod domain;
mod key;
mod keyed;
mod on;

use std::sync::Arc;

use alluvium_core::{Error, Result, rows};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, JoinType, ScalarValue};
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::utils::{conjunction, disjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, ExprSchemable, Join, LogicalPlan, Operator, binary_expr, lit};

use self::domain::Outer;
use self::on::{blind_to_nulls, is_moved_below, unpadded};
use super::Binder;
use super::plans::{self, columns, has_expr, replace};
use super::subquery::{operands, subquery};
use crate::exprs::{contains, is_subquery};

fn has_subquery(expr: &Expr) -> bool {
    contains(expr, is_subquery)
}

/// What NOT, or `= false`, is applied to.
fn negated(expr: &Expr) -> Option<Expr> {
    let is = |side: &Expr, truth: bool| side.as_literal() == Some(&ScalarValue::Boolean(Some(truth)));
    match expr {
        Expr::Not(inner) => Some(*inner.clone()),
        Expr::Exists(Exists { negated: true, .. }) | Expr::InSubquery(InSubquery { negated: true, .. }) => {
            Some(!expr.clone())
        }
        Expr::BinaryExpr(pair) if matches!(pair.op, Operator::Eq | Operator::NotEq) => {
            let sides = [(&pair.left, &pair.right), (&pair.right, &pair.left)];
            sides.into_iter().find(|(_, other)| is(other, pair.op == Operator::NotEq)).map(|(side, _)| *side.clone())
        }
        _ => None,
    }
}

/// The operands of IN as its subquery sees them.
fn seen_from_inside(test: &InSubquery, schema: &DFSchema) -> Result<Vec<Expr>> {
    let outer = |expr: &Expr| {
        let Expr::Column(column) = expr else { return Ok(None) };
        Ok(Some(Expr::OuterReferenceColumn(rows::field(&column.name, expr.get_type(schema)?).into(), column.clone())))
    };
    operands(test).iter().map(|operand| replace(operand.clone(), outer)).collect()
}

/// The rows of the subquery that equal the operands.
fn matches(test: &InSubquery, schema: &DFSchema) -> Result<LogicalPlan> {
    let found = &*test.subquery.subquery;
    let pairs = columns(found).into_iter().zip(seen_from_inside(test, schema)?);
    plans::filter_by_all(found.clone(), pairs.map(|(found, wanted)| found.eq(wanted)).collect())
}

impl Binder<'_> {
    pub(super) fn flatten(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        if self.subqueries.get() == 0 {
            return Ok(plan);
        }
        let plan = self.flat(plan)?;
        let is_misplaced = |step: &LogicalPlan| {
            let is_aggregate = |expr: &Expr| contains(expr, |expr| matches!(expr, Expr::AggregateFunction(_)));
            Ok(!matches!(step, LogicalPlan::Aggregate(_)) && step.expressions().iter().any(is_aggregate))
        };
        if plan.exists(is_misplaced)? {
            let error = Error::invalid("a subquery has an aggregate of only the columns of the query around it");
            return Err(
                error.with_help("that can stand in a subquery of HAVING; elsewhere, compute it outside the subquery")
            );
        }
        Ok(plan)
    }

    fn flat(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let is_lateral = |step: &LogicalPlan| Ok(matches!(step, LogicalPlan::Subquery(_)));
        if !has_expr(&plan, is_subquery) && !plan.exists(is_lateral)? {
            return Ok(plan);
        }
        let own = columns(&plan);
        let flat = match &plan {
            LogicalPlan::Join(join) => self.flat_join(join)?,
            LogicalPlan::Filter(filter) => {
                self.flat_filter(self.flat(unpadded(&filter.input, &filter.predicate)?)?, filter.predicate.clone())?
            }
            _ => {
                let mut inputs =
                    plan.inputs().into_iter().map(|input| self.flat(input.clone())).collect::<Result<Vec<_>>>()?;
                let (mut known, mut exprs) = (Vec::new(), plan.expressions());
                for expr in exprs.iter_mut().filter(|expr| has_subquery(expr)) {
                    *expr = self.joined_in(std::mem::take(expr), &mut inputs, &mut known)?;
                }
                keyed::rebuilt(&plan, exprs, inputs)?
            }
        };
        if columns(&flat) == own { Ok(flat) } else { plans::project(flat, own) }
    }

    fn flat_join(&self, join: &Join) -> Result<LogicalPlan> {
        let right = if let LogicalPlan::Subquery(lateral) = &*join.right { &lateral.subquery } else { &join.right };
        let mut sides = [self.flat(join.left.as_ref().clone())?, self.flat(right.as_ref().clone())?];
        let terms = join.filter.clone().map(split_conjunction_owned).unwrap_or_default();
        let (mut later, mut on): (Vec<_>, Vec<_>) = terms.into_iter().partition(has_subquery);
        for term in &mut later {
            if !is_moved_below(term, join.join_type, &sides, &on) {
                *term = replace(std::mem::take(term), |expr| Ok(blind_to_nulls(expr, &sides)))?;
            }
        }
        if join.join_type != JoinType::Inner {
            let mut known = Vec::new();
            for term in std::mem::take(&mut later) {
                on.push(self.joined_in(term, &mut sides, &mut known)?);
            }
        }
        let [left, right] = sides;
        let joined = self.apply(left, right, join.join_type, on)?;
        conjunction(later).into_iter().try_fold(joined, |joined, condition| self.flat_filter(joined, condition))
    }

    fn flat_filter(&self, input: LogicalPlan, condition: Expr) -> Result<LogicalPlan> {
        let (terms, plain): (Vec<_>, _) = split_conjunction_owned(condition).into_iter().partition(has_subquery);
        let (mut plan, mut rest) = (plans::filter_by_all(input, plain)?, Vec::new());
        for term in terms {
            let (kind, test) =
                negated(&term).map_or((JoinType::LeftSemi, term.clone()), |inner| (JoinType::LeftAnti, inner));
            let partners = match &test {
                _ if negated(&test).is_some() => {
                    rest.push(term);
                    continue;
                }
                Expr::Exists(exists) => exists.subquery.subquery.as_ref().clone(),
                Expr::InSubquery(test) => {
                    rest.extend(
                        (kind == JoinType::LeftAnti)
                            .then(|| self.may_match(test, plan.schema()))
                            .transpose()?
                            .map(|it| !it),
                    );
                    matches(test, plan.schema())?
                }
                _ => {
                    rest.push(term);
                    continue;
                }
            };
            plan = self.apply(plan, self.flat(partners)?, kind, Vec::new())?;
        }
        let mut known = Vec::new();
        let rest = rest.into_iter().map(|term| self.joined_in(term, std::slice::from_mut(&mut plan), &mut known));
        let rest = rest.collect::<Result<_>>()?;
        plans::filter_by_all(plan, rest)
    }

    /// Joins each subquery of the expression to the input whose columns it uses. `known` has those that are joined already.
    fn joined_in(&self, expr: Expr, inputs: &mut [LogicalPlan], known: &mut Vec<(Expr, Expr)>) -> Result<Expr> {
        let mut schema = DFSchema::empty();
        inputs.iter().for_each(|input| schema.merge(input.schema()));
        replace(self.counted(expr, false, &schema)?, |expr| {
            let Expr::ScalarSubquery(inner) = expr else { return Ok(None) };
            if let Some((_, column)) = known.iter().find(|(same, _)| same == expr) {
                return Ok(Some(column.clone()));
            }
            let inner = self.flat(inner.subquery.as_ref().clone())?;
            let used: Vec<_> = (0..inputs.len()).filter(|side| Outer::new(&inputs[*side]).is_used_in(&inner)).collect();
            if used.len() > 1 {
                let error =
                    Error::invalid("a subquery in the ON of an outer, semi or anti join uses columns of both sides");
                return Err(error.with_help("move the condition into a LATERAL subquery"));
            }
            let (column, named) = self.fresh(columns(&inner).swap_remove(0));
            let input = &mut inputs[used.first().copied().unwrap_or(0)];
            *input =
                self.apply(std::mem::take(input), plans::project(inner, vec![named])?, JoinType::Left, Vec::new())?;
            known.push((expr.clone(), column.clone()));
            Ok(Some(column))
        })
    }

    /// Writes EXISTS and IN with counts. As in Spark, IN is then never NULL: where it is not known, both it and NOT IN are false.
    fn counted(&self, expr: Expr, is_negated: bool, schema: &DFSchema) -> Result<Expr> {
        if !has_subquery(&expr) {
            return Ok(expr);
        } else if let Some(inner) = negated(&expr) {
            return Ok(!self.counted(inner, !is_negated, schema)?);
        }
        match expr {
            Expr::Exists(exists) => self.has_rows(Arc::unwrap_or_clone(exists.subquery.subquery)),
            Expr::InSubquery(test) if is_negated => Ok(self.has_rows(matches(&test, schema)?)?.or(self.counted(
                self.may_match(&test, schema)?,
                false,
                schema,
            )?)),
            Expr::InSubquery(test) => self.has_rows(matches(&test, schema)?),
            Expr::BinaryExpr(pair) if matches!(pair.op, Operator::And | Operator::Or) => Ok(binary_expr(
                self.counted(*pair.left, is_negated, schema)?,
                pair.op,
                self.counted(*pair.right, is_negated, schema)?,
            )),
            other => {
                let child = |child| self.counted(child, false, schema).map(Transformed::yes);
                let external = |error: Error| datafusion::common::DataFusionError::External(error.boxed());
                Ok(other.map_children(|expr| child(expr).map_err(external))?.data)
            }
        }
    }

    /// Whether NULLs leave it open if the operands of IN equal a row of its subquery.
    fn may_match(&self, test: &InSubquery, schema: &DFSchema) -> Result<Expr> {
        let plan = &*test.subquery.subquery;
        let (found, wanted) = (columns(plan), seen_from_inside(test, schema)?);
        if let ([found], [operand]) = (&found[..], operands(test)) {
            // 0 for no rows, 2 if one is NULL, and otherwise 1. It seldom changes, so a view seldom looks at all rows again.
            let ((all, named_all), (known, named_known)) =
                (self.fresh(count(lit(1))), self.fresh(count(found.clone())));
            let state = datafusion::logical_expr::when(all.clone().gt(known), lit(2))
                .when(all.gt(lit(0_i64)), lit(1))
                .otherwise(lit(0))?;
            let state =
                self.scalar(plans::aggregate(plan.clone(), Vec::new(), vec![named_all, named_known])?, state)?;
            return Ok(state.clone().eq(lit(2)).or(state.eq(lit(1)).and(operand.clone().is_null())));
        }
        // Few rows have a NULL, so few pairs are compared for either side.
        let is_open: Vec<_> =
            found.iter().zip(&wanted).map(|(found, wanted)| found.clone().eq(wanted.clone()).is_not_false()).collect();
        let through = |side: &[Expr]| {
            let has_null = disjunction(side.iter().map(|value| value.clone().is_null()));
            self.has_rows(plans::filter_by_all(plan.clone(), has_null.into_iter().chain(is_open.clone()).collect())?)
        };
        Ok(through(&found)?.or(through(&wanted)?))
    }

    fn has_rows(&self, plan: LogicalPlan) -> Result<Expr> {
        let (rows, named) = self.fresh(count(lit(1)));
        self.scalar(plans::aggregate(plan, Vec::new(), vec![named])?, rows.gt(lit(0_i64)))
    }

    pub(super) fn scalar(&self, plan: LogicalPlan, value: Expr) -> Result<Expr> {
        Ok(Expr::ScalarSubquery(subquery(plans::project(plan, vec![self.fresh(value).1])?)))
    }
}
