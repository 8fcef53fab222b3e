//! GROUP BY. Grouping sets are an ordinary aggregate over rows that are repeated once for each set.

use alluvium_core::{Error, Result, rows};
use alluvium_syntax::GroupBy;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::functions_aggregate::expr_fn::{count, first_value};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Operator, lit};

use super::clauses::Clauses;
use super::select::ordinal;
use super::{Binder, plans};
use crate::exprs::{self, has_aggregate, is_aggregate};
use crate::scope::{Column, Scope};
use crate::{Value, functions};

#[derive(Default)]
pub(super) struct Keys {
    pub values: Vec<Value>,
    /// The keys of each grouping set.
    pub sets: Option<Vec<Vec<usize>>>,
}

impl Keys {
    /// Whether the expression can be computed from keys and aggregates.
    pub fn covers(&self, expr: &Expr) -> bool {
        let mut is_covered = true;
        let _ = expr.apply(|expr| {
            let is_known =
                matches!(expr, Expr::AggregateFunction(_)) || self.values.iter().any(|key| is_same(&key.expr, expr));
            is_covered &= is_known || !matches!(expr, Expr::Column(_));
            Ok(if is_known { TreeNodeRecursion::Jump } else { TreeNodeRecursion::Continue })
        });
        is_covered
    }
}

/// Whether two expressions differ at most in the order of operands where that does not matter.
fn is_same(a: &Expr, b: &Expr) -> bool {
    match (a, b) {
        (Expr::ScalarFunction(a), Expr::ScalarFunction(b)) if a.func == b.func && a.args.len() == b.args.len() => {
            let commutes =
                a.args.len() == 2 && ["add", "multiply", "&", "|", "^", "greatest", "least"].contains(&a.name());
            a.args.iter().zip(&b.args).all(|(a, b)| is_same(a, b))
                || (commutes && a.args.iter().zip(b.args.iter().rev()).all(|(a, b)| is_same(a, b)))
        }
        (Expr::BinaryExpr(a), Expr::BinaryExpr(b)) => {
            let commutes = matches!(a.op, Operator::Plus | Operator::Multiply | Operator::And | Operator::Or);
            let swapped = if commutes { Some(a.op) } else { a.op.swap() };
            (a.op == b.op && is_same(&a.left, &b.left) && is_same(&a.right, &b.right))
                || (swapped == Some(b.op) && is_same(&a.left, &b.right) && is_same(&a.right, &b.left))
        }
        _ => a == b,
    }
}

/// Rewrites expressions of the input to use the columns of an aggregate.
struct Grouper<'a> {
    binder: &'a Binder<'a>,
    input: &'a [Column],
    plan: &'a LogicalPlan,
    keys: &'a Keys,
    /// The column that shows each key.
    shown: &'a [Value],
    /// For grouping sets: the column with the set's number, and for each key the numbers of the sets that lack it.
    sets: Option<(&'a Expr, &'a [Vec<Expr>])>,
    /// Each call, its column, and the call with that name.
    aggregates: Vec<(Expr, Expr, Expr)>,
}

impl Grouper<'_> {
    fn key(&self, expr: &Expr) -> Option<usize> {
        self.keys.values.iter().position(|key| is_same(&key.expr, expr))
    }

    /// The column of the aggregate that has this value, if it is a key or an aggregate.
    fn column(&mut self, expr: &Expr) -> Result<Option<Expr>> {
        if let Some(index) = self.key(expr) {
            return Ok(Some(self.shown[index].expr.clone()));
        } else if is_aggregate(expr) {
            if self.aggregates.iter().all(|(known, ..)| known != expr) {
                let (column, named) = self.binder.fresh(expr.clone());
                self.aggregates.push((expr.clone(), column, named));
            }
            return Ok(self.aggregates.iter().find(|(known, ..)| known == expr).map(|(_, column, _)| column.clone()));
        } else if expr.try_as_col().is_some_and(|column| self.plan.schema().has_column(column)) {
            let name = self.input.iter().find(|column| column.value.expr == *expr).map_or("", |column| &column.name);
            let error = Error::invalid(format!("the column `{name}` is neither in GROUP BY nor inside an aggregate"));
            return Err(error.with_help(format!("add it to GROUP BY, or write any_value({name})")));
        }
        Ok(None)
    }

    fn rewrite(&mut self, expr: Expr) -> Result<Expr> {
        plans::replace(expr, |expr| {
            if let Some(column) = self.column(expr)? {
                return Ok(Some(column));
            }
            let mut expr = match expr {
                Expr::ScalarFunction(call) if call.name() == functions::GROUPING => {
                    return self.grouping(&call.args).map(Some);
                }
                other if crate::exprs::is_subquery(other) => other.clone(),
                _ => return Ok(None),
            };
            let inner = match &mut expr {
                Expr::ScalarSubquery(inner) => inner,
                Expr::Exists(test) => &mut test.subquery,
                Expr::InSubquery(test) => {
                    *test.expr = self.rewrite(std::mem::take(&mut test.expr))?;
                    &mut test.subquery
                }
                _ => return Ok(None),
            };
            *inner = super::subquery::subquery(self.rewrite_subquery(inner.subquery.as_ref().clone())?);
            Ok(Some(expr))
        })
    }

    /// A subquery may use the keys of the query around it, and aggregates of that query's columns.
    fn rewrite_subquery(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let schema = self.plan.schema();
        let local = |expr: &Expr| {
            let Expr::OuterReferenceColumn(_, column) = expr else { return Ok(None) };
            Ok(schema.has_column(column).then(|| Expr::Column(column.clone())))
        };
        let mut rewrite = |expr: &Expr| {
            if expr.any_column_refs() || !expr.contains_outer() {
                return Ok(None);
            }
            let own = plans::replace(expr.clone(), local)?;
            let Some(Expr::Column(column)) = self.column(&own)? else { return Ok(None) };
            Ok(Some(Expr::OuterReferenceColumn(rows::field(&column.name, own.get_type(schema)?).into(), column)))
        };
        let external = |error: Error| datafusion::common::DataFusionError::External(error.boxed());
        let rewritten = plan.transform_up_with_subqueries(|step| {
            step.map_expressions(|expr| plans::replace(expr, &mut rewrite).map(Transformed::yes).map_err(external))
        });
        Ok(rewritten?.data)
    }

    fn grouping(&self, args: &[Expr]) -> Result<Expr> {
        let keys = if args.is_empty() {
            Some((0..self.keys.values.len()).collect())
        } else {
            args.iter().map(|arg| self.key(arg)).collect()
        };
        let (keys, (set, lacking)): (Vec<_>, _) = keys
            .zip(self.sets)
            .ok_or_else(|| Error::invalid("grouping() takes the keys of ROLLUP, CUBE or GROUPING SETS"))?;
        Ok(keys.into_iter().fold(lit(0_i64), |bits, key| {
            let branches = lacking[key].iter().map(|number| (set.clone().eq(number.clone()), Value::literal(1_i64)));
            bits * lit(2_i64) + Value::case(branches.collect(), Value::literal(0_i64)).expr
        }))
    }
}

impl Binder<'_> {
    /// Gives the plan a column to group by for each value. Also returns what shows the value in a group: that column, or
    /// one of `aggregates` where the key is not the value itself, as under a collation.
    pub(super) fn add_keys(
        &self,
        plan: &mut LogicalPlan,
        values: &[Value],
        aggregates: &mut Vec<Expr>,
    ) -> Result<(Vec<Expr>, Vec<Value>)> {
        let keys = values.iter().map(|value| Ok(value.as_group_key()?.expr)).collect::<Result<Vec<_>>>()?;
        let keys = self.add_columns(plan, keys)?;
        let show = |(value, key): (&Value, &Expr)| {
            if value.is_own_key() {
                return value.with(key.clone());
            }
            let (column, named) = self.name(&value.with(first_value(value.expr.clone(), Vec::new())));
            aggregates.push(named);
            column
        };
        let shown = values.iter().zip(&keys).map(show).collect();
        Ok((keys, shown))
    }

    pub(super) fn group_keys(&self, group_by: Option<&GroupBy>, items: &[Column], scope: &Scope) -> Result<Keys> {
        let is_key = |expr: &Expr| {
            !has_aggregate(expr) && !exprs::contains(expr, |expr| matches!(expr, Expr::WindowFunction(_)))
        };
        let (written, sets) = match group_by {
            None => return Ok(Keys::default()),
            Some(GroupBy::All) if let Some((column, _)) = scope.find(&["all".to_owned()])? => (vec![column], &None),
            Some(GroupBy::All) => (
                items
                    .iter()
                    .map(|item| item.value.clone())
                    .filter(|item| is_key(&item.expr) && item.expr.any_column_refs())
                    .collect(),
                &None,
            ),
            Some(GroupBy::Keys { keys, sets }) => {
                let key = |key| {
                    let value = ordinal(key, items)?.map_or_else(|| self.expr(key, scope), Ok)?;
                    if is_key(&value.expr) {
                        Ok(value)
                    } else {
                        Err(key.span.error("GROUP BY cannot hold an aggregate or a window function"))
                    }
                };
                (keys.iter().map(key).collect::<Result<Vec<_>>>()?, sets)
            }
        };
        let mut values: Vec<Value> = Vec::new();
        let mut place = |value: &Value| {
            values.iter().position(|known| is_same(&known.expr, &value.expr)).unwrap_or_else(|| {
                values.push(value.clone());
                values.len() - 1
            })
        };
        let places: Vec<_> = written.iter().map(&mut place).collect();
        let sets =
            sets.as_ref().map(|sets| sets.iter().map(|set| set.iter().map(|index| places[*index]).collect()).collect());
        Ok(Keys { values, sets })
    }

    /// Adds the aggregate to the plan, and rewrites the clauses to use its columns.
    pub(super) fn group(
        &self,
        mut plan: LogicalPlan,
        keys: &Keys,
        clauses: &mut Clauses,
        input: &[Column],
    ) -> Result<LogicalPlan> {
        let mut computed = keys.values.clone();
        let mut is_absent = Vec::new();
        if let Some(sets) = &keys.sets {
            let numbers = functions::array(&self.env, (0..sets.len() as i32).map(Value::literal).collect())?;
            let set = self.explode(&mut plan, numbers, false)?;
            let without = |key: usize| {
                (0..sets.len()).filter(|set| !sets[*set].contains(&key)).map(|set| lit(set as i32)).collect::<Vec<_>>()
            };
            is_absent = (0..computed.len()).map(without).collect();
            for (value, sets) in computed.iter_mut().zip(&is_absent).filter(|(_, sets)| !sets.is_empty()) {
                *value = value.with(
                    Value::case(
                        vec![(set.expr.clone().in_list(sets.clone(), false), Value::null(&value.data_type)?)],
                        value.clone(),
                    )
                    .expr,
                );
            }
            computed.push(set);
        }
        let mut named = Vec::new();
        let (key_columns, shown) = self.add_keys(&mut plan, &computed, &mut named)?;
        let sets = key_columns.last().filter(|_| keys.sets.is_some()).map(|set| (set, &is_absent[..]));
        let mut grouper =
            Grouper { binder: self, input, plan: &plan, keys, shown: &shown, sets, aggregates: Vec::new() };
        for expr in clauses.exprs() {
            *expr = grouper.rewrite(std::mem::take(expr))?;
        }
        named.extend(grouper.aggregates.into_iter().map(|(.., named)| named));
        if named.is_empty() && key_columns.is_empty() {
            named.push(self.fresh(count(lit(1))).1);
        }
        plans::aggregate(plan, key_columns, named)
    }
}
