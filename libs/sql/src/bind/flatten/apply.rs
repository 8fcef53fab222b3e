//! A plan that is computed for each row of another, as a join.
//!
//! The filters and projections at its top become the join's condition and the columns above the join. That is all that most
//! subqueries need. What is left is [keyed](super::keyed), and joined on its keys.

use alluvium_core::{Error, Result};
use datafusion::common::JoinType;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, LogicalPlan, lit, when};

use super::domain::{Outer, is_random};
use super::key::Keyed;
use super::keyed::same_keys;
use crate::bind::plans::{self, columns, replace};
use crate::{Binder, exprs};

/// NOT IN reads its subquery twice, so one inside another doubles the joins at each level.
const MOST_JOINS: usize = 500;
const JOINS_FOR_A_SUBQUERY: usize = 8;

fn too_large() -> Error {
    Error::invalid("the query is too large once its subqueries are written as joins")
        .with_help("keep an inner subquery in a view, or write NOT EXISTS for NOT IN")
}

/// A plan without the filters and projections at its top.
struct Peeled {
    plan: LogicalPlan,
    /// The columns that it had, and what a row must meet to be one of its rows.
    values: Vec<Expr>,
    conditions: Vec<Expr>,
}

fn substitute(expr: Expr, from: &[Expr], to: &[Expr]) -> Result<Expr> {
    let value = |expr: &Expr| from.iter().position(|column| column == expr).map(|place| to[place].clone().unalias());
    replace(expr, |expr| Ok(expr.try_as_col().and_then(|_| value(expr))))
}

impl Peeled {
    fn of(plan: LogicalPlan, outer: &Outer) -> Result<Self> {
        let mut peeled = Self { values: columns(&plan), conditions: Vec::new(), plan };
        while outer.is_used_in(&peeled.plan) {
            peeled.plan = match peeled.plan.clone() {
                LogicalPlan::Projection(step) if !step.expr.iter().any(Expr::is_volatile) => {
                    peeled.substitute(&columns(&peeled.plan), &step.expr)?;
                    step.input.as_ref().clone()
                }
                LogicalPlan::Filter(step) if !step.predicate.is_volatile() => {
                    let is_last = !outer.is_used_in(&step.input);
                    let stays = |term: &Expr| is_last && outer.used_by([term]).is_empty();
                    let (own, lifted): (Vec<_>, Vec<_>) =
                        split_conjunction_owned(step.predicate).into_iter().partition(stays);
                    peeled.conditions.splice(..0, lifted);
                    plans::filter_by_all(step.input.as_ref().clone(), own)?
                }
                LogicalPlan::Sort(step) => step.input.as_ref().clone(),
                _ => break,
            };
        }
        Ok(peeled)
    }

    fn substitute(&mut self, from: &[Expr], to: &[Expr]) -> Result<()> {
        for expr in self.values.iter_mut().chain(&mut self.conditions) {
            *expr = substitute(std::mem::take(expr), from, to)?;
            if exprs::size(expr) > exprs::MAX_NODES {
                return Err(too_large());
            }
        }
        Ok(())
    }
}

fn is_one_row(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(step) => is_one_row(&step.input),
        LogicalPlan::Aggregate(step) => step.group_expr.is_empty(),
        LogicalPlan::EmptyRelation(step) => step.produce_one_row,
        _ => false,
    }
}

impl Binder<'_> {
    /// Joins `right`, which may use the columns of `left`. The result has the columns that such a join has, by name.
    pub(super) fn apply(
        &self,
        left: LogicalPlan,
        right: LogicalPlan,
        kind: JoinType,
        on: Vec<Expr>,
    ) -> Result<LogicalPlan> {
        self.flattened.update(|count| count + 1);
        if self.flattened.get() > MOST_JOINS + JOINS_FOR_A_SUBQUERY * self.subqueries.get() {
            return Err(too_large());
        }
        let outer = Outer::new(&left);
        if !outer.is_used_in(&right) {
            // A cross join holds its left side in memory.
            let is_value = kind == JoinType::Left && on.is_empty() && is_one_row(&right);
            return if is_value {
                plans::join(right, left, JoinType::Inner, on)
            } else {
                plans::join(left, right, kind, on)
            };
        }
        let joined = self.correlated(&outer, right.clone(), kind, on.clone())?;
        // Random rows would be others when they are computed a second time, for their domain.
        if outer.has_random_domain() && is_random(&left) {
            return self.correlated(&Outer::new(&self.once(left)?), right, kind, on);
        }
        Ok(joined)
    }

    fn correlated(&self, outer: &Outer, right: LogicalPlan, kind: JoinType, on: Vec<Expr>) -> Result<LogicalPlan> {
        let (own, left) = (columns(&right), outer.plan.clone());
        let mut peeled = Peeled::of(right, outer)?;
        for term in on {
            peeled.conditions.push(substitute(term, &own, &peeled.values)?);
        }
        // An aggregate without keys has its one row for every outer row, even if that has no partners.
        let (keyed, is_single) = match &peeled.plan {
            LogicalPlan::Aggregate(step) if step.group_expr.is_empty() => (Some(self.grouped(step, outer)?), true),
            LogicalPlan::EmptyRelation(step) if step.produce_one_row => (None, true),
            other => (Some(self.keyed(other, outer)?), false),
        };
        let (mut joined, mut is_there) = (left, None);
        let mut partners = None;
        if let Some(Keyed { plan, mut keys }) = keyed {
            // New names, since one subquery may be joined twice.
            let inner = columns(&peeled.plan);
            let all = inner.iter().chain(keys.iter().map(|key| &key.column)).cloned().chain([lit(true)]);
            let (mut renamed, exprs): (Vec<_>, _) = all.map(|expr| self.fresh(expr)).unzip();
            let mark = renamed.pop().unwrap_or_default();
            keys.iter_mut().zip(renamed.split_off(inner.len())).for_each(|(key, column)| key.column = column);
            if let (LogicalPlan::Aggregate(step), true) = (&peeled.plan, is_single) {
                renamed = super::keyed::or_empty(step, renamed, &mark)?;
            }
            peeled.substitute(&inner, &renamed)?;
            let plan = plans::project(plan, exprs)?;
            let terms = same_keys(&outer.as_keys(&keys), &keys, plan.schema())?;
            (partners, is_there) = (Some((plan, terms)), Some(mark));
        }
        let local = |exprs: Vec<Expr>| exprs.into_iter().map(|expr| outer.local(expr)).collect::<Result<Vec<_>>>();
        let (values, mut conditions) = (local(peeled.values)?, local(peeled.conditions)?);
        if let Some((plan, mut terms)) = partners {
            terms.extend(if is_single { Vec::new() } else { std::mem::take(&mut conditions) });
            joined = plans::join(joined, plan, if is_single { JoinType::Left } else { kind }, terms)?;
        }
        let holds = if is_single { conjunction(conditions) } else { is_there.filter(|_| kind == JoinType::Left) };
        joined = match (kind, holds.clone()) {
            (JoinType::LeftAnti, holds) if is_single => {
                plans::filter(joined, holds.map_or(lit(false), Expr::is_not_true))?
            }
            (JoinType::Inner | JoinType::LeftSemi, Some(holds)) => plans::filter(joined, holds)?,
            _ => joined,
        };
        let mut exprs = columns(&outer.plan);
        for (column, value) in own.iter().zip(values).filter(|_| matches!(kind, JoinType::Inner | JoinType::Left)) {
            let is_padded =
                !is_single && value.try_as_col().is_some_and(|column| !outer.plan.schema().has_column(column));
            let value = match holds.clone().filter(|_| kind == JoinType::Left && !is_padded) {
                Some(holds) => when(holds, value).end()?,
                None => value,
            };
            exprs.push(value.alias(column.schema_name().to_string()));
        }
        plans::project(joined, exprs)
    }
}
