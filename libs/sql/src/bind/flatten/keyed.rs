//! A correlated plan as one that is computed once, for all outer rows together.
//!
//! Each of its rows gets keys, which say for which outer values it is a row. Every step then works within the keys: they join
//! those of an aggregate, and the partitions of a window or a LIMIT. An equality with an outer value gives a key for nothing.
//! Any other use of one joins the [domain](super::domain).

use std::sync::Arc;

use alluvium_core::{Error, Result};
use arrow::array::new_empty_array;
use datafusion::common::{DFSchema, JoinType, ScalarValue};
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{
    Aggregate, Expr, ExprFunctionExt, ExprSchemable, FetchType, Join, Limit, LogicalPlan, LogicalPlanBuilder, Operator,
    SkipType, Union, Window, binary_expr, lit, when,
};
use itertools::Itertools;

use super::domain::Outer;
use super::key::{Key, Keyed};
use crate::Binder;
use crate::bind::plans::{self, columns, replace};

/// The terms by which rows agree in the keys that both sides have. `schema` is that of the right side.
pub(super) fn same_keys(left: &[Key], right: &[Key], schema: &DFSchema) -> Result<Vec<Expr>> {
    let mut terms = Vec::new();
    for (ours, theirs) in left.iter().cartesian_product(right).filter(|(ours, theirs)| ours.outer == theirs.outer) {
        let (data_type, sides) = (theirs.column.get_type(schema)?, [ours.column.clone(), theirs.column.clone()]);
        let [a, b] = sides.clone();
        if data_type.is_null() {
            continue;
        } else if ours.is_never_null || theirs.is_never_null {
            terms.push(a.eq(b));
        } else if let (false, Ok(stand_in)) = (data_type.is_nested(), ScalarValue::new_default(&data_type)) {
            // As plain equalities, which a join can hash together with any others.
            let [x, y] = sides.map(|side| when(side.clone().is_null(), lit(stand_in.clone())).otherwise(side));
            terms.extend([x?.eq(y?), a.is_null().eq(b.is_null())]);
        } else {
            terms.push(binary_expr(a, Operator::IsNotDistinctFrom, b));
        }
    }
    Ok(terms)
}

/// The aggregates' `columns` after an outer join, in which a row without partners has no `mark`.
pub(super) fn or_empty(step: &Aggregate, columns: Vec<Expr>, mark: &Expr) -> Result<Vec<Expr>> {
    let or_empty = |(call, column): (&Expr, Expr)| {
        let Expr::AggregateFunction(call) = call.clone().unalias() else { return Ok(column) };
        let nothing = call.params.args.iter().map(|arg| Ok(new_empty_array(&arg.get_type(step.input.schema())?)));
        let empty = crate::functions::aggregate_of(&call.func, &nothing.collect::<Result<Vec<_>>>()?)?;
        Ok(if empty.is_null() { column } else { when(mark.clone(), column).otherwise(lit(empty))? })
    };
    step.aggr_expr.iter().zip(columns).map(or_empty).collect()
}

/// The same step with other expressions and inputs.
pub(super) fn rebuilt(step: &LogicalPlan, exprs: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<LogicalPlan> {
    Ok(match step {
        LogicalPlan::Unnest(unnest) => LogicalPlanBuilder::from(inputs.remove(0))
            .unnest_columns_with_options(unnest.exec_columns.clone(), unnest.options.clone())?
            .build()?,
        LogicalPlan::Union(_) => {
            LogicalPlan::Union(Union::try_new_with_loose_types(inputs.into_iter().map(Arc::new).collect())?)
        }
        _ => step.with_new_exprs(exprs, inputs)?,
    })
}

impl Binder<'_> {
    pub(super) fn keyed(&self, plan: &LogicalPlan, outer: &Outer) -> Result<Keyed> {
        if !outer.is_used_in(plan) {
            return Ok(Keyed { plan: plan.clone(), keys: Vec::new() });
        }
        match plan {
            LogicalPlan::Filter(step) => self.keyed_filter(
                self.keyed(&step.input, outer)?,
                split_conjunction_owned(step.predicate.clone()),
                outer,
            ),
            LogicalPlan::Projection(step) => {
                let (input, exprs) = self.keyed_for(&step.input, step.expr.clone(), outer)?;
                let exprs = [exprs, input.key_columns()].concat();
                input.map(|plan| plans::project(plan, exprs))
            }
            LogicalPlan::Aggregate(step) if step.group_expr.is_empty() => {
                let groups = self.grouped(step, outer)?;
                let (all, own, mut found) = (self.domain(outer, groups.values())?, columns(plan), groups.plan);
                let mark = self.add_columns(&mut found, [lit(true)])?.remove(0);
                let terms = same_keys(&all.keys, &groups.keys, found.schema())?;
                let values = or_empty(step, own.clone(), &mark)?.into_iter().zip(&own);
                let exprs = values
                    .map(|(value, column)| value.alias(column.schema_name().to_string()))
                    .chain(all.key_columns())
                    .collect();
                all.map(|all| plans::project(plans::join(all, found, JoinType::Left, terms)?, exprs))
            }
            LogicalPlan::Aggregate(step) => self.grouped(step, outer),
            LogicalPlan::Window(step) => {
                let (input, calls) = self.keyed_for(&step.input, step.window_expr.clone(), outer)?;
                partitioned(input, calls)
            }
            LogicalPlan::Sort(step) => self.keyed(&step.input, outer),
            LogicalPlan::Limit(step) => self.keyed_limit(step, outer),
            LogicalPlan::Unnest(step) => {
                self.keyed(&step.input, outer)?.map(|input| rebuilt(plan, Vec::new(), vec![input]))
            }
            LogicalPlan::Union(_) => self.keyed_union(plan, outer),
            LogicalPlan::Join(step) => self.keyed_join(step, outer),
            _ => Err(Error::internal("a correlated subquery has a step that has no rule")),
        }
    }

    /// The plan with the keys that the expressions need, and the expressions in terms of those.
    fn keyed_for(&self, plan: &LogicalPlan, exprs: Vec<Expr>, outer: &Outer) -> Result<(Keyed, Vec<Expr>)> {
        let keyed = self.with_keys(self.keyed(plan, outer)?, outer.used_by(&exprs), outer)?;
        let exprs = keyed.resolve(exprs, outer)?;
        Ok((keyed, exprs))
    }

    fn with_keys(&self, mut keyed: Keyed, values: Vec<Expr>, outer: &Outer) -> Result<Keyed> {
        if values.iter().all(|value| keyed.key(value).is_some()) {
            return Ok(keyed);
        }
        let domain = self.domain(outer, keyed.values().into_iter().chain(values).unique().collect())?;
        let terms = same_keys(&keyed.keys, &domain.keys, domain.plan.schema())?;
        keyed.keys.extend(domain.keys.into_iter().skip(keyed.keys.len()));
        keyed.map(|plan| plans::join(plan, domain.plan, JoinType::Inner, terms))
    }

    fn keyed_filter(&self, input: Keyed, terms: Vec<Expr>, outer: &Outer) -> Result<Keyed> {
        let (own, correlated): (Vec<_>, Vec<_>) = terms.into_iter().partition(|term| outer.used_by([term]).is_empty());
        let (mut keyed, mut rest) = (input.map(|plan| plans::filter_by_all(plan, own))?, Vec::new());
        for term in correlated {
            let Some((inner, value)) = outer.equality(&term) else {
                rest.push(term);
                continue;
            };
            let value = outer.local(value.clone())?;
            if let Some(key) = keyed.key(&value) {
                rest.push(inner.clone().eq(key.column.clone()));
                continue;
            }
            let column = self.add_columns(&mut keyed.plan, [inner.clone()])?.remove(0);
            rest.insert(0, column.clone().is_not_null());
            keyed.keys.push(Key { outer: value, column, is_never_null: true });
        }
        let keyed = self.with_keys(keyed, outer.used_by(&rest), outer)?;
        let rest = keyed.resolve(rest, outer)?;
        keyed.map(|plan| plans::filter_by_all(plan, rest))
    }

    /// An aggregate for each key that has rows.
    pub(super) fn grouped(&self, step: &Aggregate, outer: &Outer) -> Result<Keyed> {
        let (input, aggregates) = self.keyed_for(&step.input, step.aggr_expr.clone(), outer)?;
        let keys = [step.group_expr.clone(), input.key_columns()].concat();
        input.map(|plan| plans::aggregate(plan, keys, aggregates))
    }

    fn keyed_limit(&self, step: &Limit, outer: &Outer) -> Result<Keyed> {
        let (SkipType::Literal(skip), FetchType::Literal(fetch)) = (step.get_skip_type()?, step.get_fetch_type()?)
        else {
            return Err(Error::internal("a LIMIT is not a constant"));
        };
        let order = if let LogicalPlan::Sort(sort) = &*step.input { sort.expr.clone() } else { Vec::new() };
        let (number, call) =
            self.fresh(if order.is_empty() { row_number() } else { row_number().order_by(order).build()? });
        let (input, calls) = self.keyed_for(&step.input, vec![call], outer)?;
        let last = fetch.map(|fetch| number.clone().lt_eq(lit(skip.saturating_add(fetch) as u64)));
        let terms = last.into_iter().chain((skip > 0).then(|| number.gt(lit(skip as u64)))).collect();
        partitioned(input, calls)?.map(|plan| plans::filter_by_all(plan, terms))
    }

    fn keyed_union(&self, union: &LogicalPlan, outer: &Outer) -> Result<Keyed> {
        let branches = union.inputs().into_iter().map(|input| self.keyed(input, outer)).collect::<Result<Vec<_>>>()?;
        let values: Vec<_> = branches.iter().flat_map(Keyed::values).unique().collect();
        let key = |value: &Expr| Key { outer: value.clone(), column: self.fresh(lit(0)).0, is_never_null: true };
        let (mut keys, mut inputs): (Vec<_>, _) = (values.iter().map(key).collect(), Vec::new());
        for (branch, input) in branches.into_iter().zip(union.inputs()) {
            let (branch, mut exprs) = (self.with_keys(branch, values.clone(), outer)?, columns(input));
            for key in &mut keys {
                let own = branch.key(&key.outer).ok_or_else(|| Error::internal("a branch of a union lacks a key"))?;
                key.is_never_null &= own.is_never_null;
                exprs.push(own.column.clone().alias(key.column.schema_name().to_string()));
            }
            inputs.push(plans::project(branch.plan, exprs)?);
        }
        Ok(Keyed { plan: rebuilt(union, Vec::new(), inputs)?, keys })
    }

    fn keyed_join(&self, step: &Join, outer: &Outer) -> Result<Keyed> {
        let (mut left, mut right, kind) =
            (self.keyed(&step.left, outer)?, self.keyed(&step.right, outer)?, step.join_type);
        let on = step.filter.clone().map(split_conjunction_owned).unwrap_or_default();
        // A side whose rows stay without a partner must be there for every key.
        let all: Vec<_> = [left.values(), right.values(), outer.used_by(&on)].concat();
        if !matches!(kind, JoinType::Inner | JoinType::Right) {
            left = self.with_keys(left, all.clone(), outer)?;
        }
        if matches!(kind, JoinType::Right | JoinType::Full) {
            right = self.with_keys(right, all, outer)?;
        }
        let mut terms = same_keys(&left.keys, &right.keys, right.plan.schema())?;
        if kind == JoinType::Inner {
            let more: Vec<_> = right.keys.into_iter().filter(|key| left.key(&key.outer).is_none()).collect();
            left.keys.extend(more);
            return self.keyed_filter(left.map(|left| plans::join(left, right.plan, kind, terms))?, on, outer);
        }
        let kept = if kind == JoinType::Right { &right } else { &left };
        terms.extend(kept.resolve(on, outer)?);
        let mut keys = kept.keys.clone();
        let either = |key: &Key| {
            let theirs = right.key(&key.outer).map_or_else(|| key.column.clone(), |key| key.column.clone());
            when(key.column.clone().is_null(), theirs).otherwise(key.column.clone())
        };
        let merged = keys.iter().filter(|_| kind == JoinType::Full).map(either).collect::<Result<Vec<_>, _>>()?;
        let mut plan = plans::join(left.plan, right.plan, kind, terms)?;
        for (key, column) in keys.iter_mut().zip(self.add_columns(&mut plan, merged)?) {
            (key.column, key.is_never_null) = (column, false);
        }
        Ok(Keyed { plan, keys })
    }
}

fn partitioned(input: Keyed, calls: Vec<Expr>) -> Result<Keyed> {
    let within_keys = |expr: &Expr| {
        let Expr::WindowFunction(mut call) = expr.clone() else { return Ok(None) };
        call.params.partition_by.splice(..0, input.key_columns());
        Ok(Some(Expr::WindowFunction(call)))
    };
    let calls = calls.into_iter().map(|call| replace(call, within_keys)).collect::<Result<_>>()?;
    input.map(|plan| Ok(LogicalPlan::Window(Window::try_new(calls, Arc::new(plan))?)))
}

impl Keyed {
    pub(crate) fn key(&self, outer: &Expr) -> Option<&Key> {
        self.keys.iter().find(|key| key.outer == *outer)
    }

    pub(crate) fn values(&self) -> Vec<Expr> {
        self.keys.iter().map(|key| key.outer.clone()).collect()
    }

    pub(crate) fn key_columns(&self) -> Vec<Expr> {
        self.keys.iter().map(|key| key.column.clone()).collect()
    }

    /// The expressions with keys in place of the outer columns.
    pub(crate) fn resolve(&self, exprs: impl IntoIterator<Item = Expr>, outer: &Outer) -> Result<Vec<Expr>> {
        let column = |expr: &Expr| Ok(outer.column(expr).and_then(|used| Some(self.key(&used)?.column.clone())));
        exprs.into_iter().map(|expr| replace(expr, column)).collect()
    }

    pub(crate) fn map(self, step: impl FnOnce(LogicalPlan) -> Result<LogicalPlan>) -> Result<Self> {
        Ok(Self { plan: step(self.plan)?, ..self })
    }
}
