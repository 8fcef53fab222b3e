//! GROUP BY. Grouping sets are an ordinary aggregate over rows that are repeated once for each set.

use std::sync::Arc;

use alluvium_api::{Error, Result};
use alluvium_pipeline::syntax::GroupBy;
use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, lit};

use super::select::{Clauses, has_aggregate, ordinal};
use super::{Binder, Column, Scope, expression};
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
                matches!(expr, Expr::AggregateFunction(_)) || self.values.iter().any(|key| key.expr == *expr);
            is_covered &= is_known || !matches!(expr, Expr::Column(_));
            Ok(if is_known { TreeNodeRecursion::Jump } else { TreeNodeRecursion::Continue })
        });
        is_covered
    }
}

impl Binder<'_> {
    pub(super) fn group_keys(&self, group_by: Option<&GroupBy>, items: &[Column], scope: &Scope) -> Result<Keys> {
        let is_key = |expr: &Expr| {
            !has_aggregate(expr) && !expression::contains(expr, |expr| matches!(expr, Expr::WindowFunction(_)))
        };
        let (written, sets) = match group_by {
            None => return Ok(Keys::default()),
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
            values.iter().position(|known| known.expr == value.expr).unwrap_or_else(|| {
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
        let mut computed = keys.values.iter().map(Value::as_key).collect::<Result<Vec<_>>>()?;
        let mut is_absent = Vec::new();
        if let Some(sets) = &keys.sets {
            let numbers = functions::array(&self.env, (0..sets.len() as i32).map(Value::literal).collect())?;
            let set = self.explode(&mut plan, numbers, false)?;
            let without = |key: usize| {
                (0..sets.len()).filter(|set| !sets[*set].contains(&key)).map(|set| lit(set as i32)).collect::<Vec<_>>()
            };
            is_absent = (0..computed.len()).map(without).collect();
            for (value, sets) in computed.iter_mut().zip(&is_absent).filter(|(_, sets)| !sets.is_empty()) {
                *value = Value::case(
                    vec![(set.expr.clone().in_list(sets.clone(), false), Value::null(&value.data_type)?)],
                    value.clone(),
                );
            }
            computed.push(set);
        }
        let key_columns = self.extend(&mut plan, &computed)?;
        let grouping = |args: &[Expr]| {
            let all: Vec<_> = keys.values.iter().map(|key| key.expr.clone()).collect();
            let set = key_columns.last().filter(|_| keys.sets.is_some())?;
            (if args.is_empty() { &all[..] } else { args }).iter().try_fold(lit(0_i64), |bits, arg| {
                let sets = is_absent[all.iter().position(|key| key == arg)?].clone();
                let bit = Value::case(
                    sets.into_iter().map(|number| (set.expr.clone().eq(number), Value::literal(1_i64))).collect(),
                    Value::literal(0_i64),
                );
                Some(bits * lit(2_i64) + bit.expr)
            })
        };

        let generated = clauses.generator.as_ref().map(|(_, element)| element.expr.clone());
        let (mut aggregates, mut problem) = (Vec::<(Expr, Value, Expr)>::new(), None);
        for expr in clauses.exprs() {
            let rewritten = std::mem::take(expr).transform_down(|expr| {
                let replacement = match &expr {
                    _ if let Some(index) = keys.values.iter().position(|key| key.expr == expr) => {
                        Some(key_columns[index].expr.clone())
                    }
                    Expr::AggregateFunction(_) => {
                        if aggregates.iter().all(|(known, ..)| *known != expr) {
                            let (column, named) = self.name(&Value::new(expr.clone(), DataType::Null));
                            aggregates.push((expr.clone(), column, named));
                        }
                        aggregates.iter().find(|(known, ..)| *known == expr).map(|(_, column, _)| column.expr.clone())
                    }
                    Expr::ScalarFunction(call) if call.name() == functions::GROUPING => {
                        grouping(&call.args).or_else(|| {
                            problem =
                                Some(Error::invalid("grouping() takes the keys of ROLLUP, CUBE or GROUPING SETS"));
                            None
                        })
                    }
                    Expr::ScalarSubquery(inner) if !inner.outer_ref_columns.is_empty() => {
                        Some(super::correlation::rekeyed(inner, &keys.values, &key_columns)?)
                    }
                    Expr::Column(_) if Some(&expr) != generated.as_ref() => {
                        let name =
                            input.iter().find(|column| column.value.expr == expr).map_or("", |column| &column.name);
                        let error = Error::invalid(format!(
                            "the column `{name}` is neither in GROUP BY nor inside an aggregate"
                        ));
                        problem = Some(error.with_help(format!("add it to GROUP BY, or write any_value({name})")));
                        None
                    }
                    _ => None,
                };
                Ok(replacement
                    .map_or(Transformed::no(expr), |column| Transformed::new(column, true, TreeNodeRecursion::Jump)))
            })?;
            *expr = rewritten.data;
        }
        if let Some(error) = problem {
            return Err(error);
        }
        let mut named: Vec<_> = aggregates.into_iter().map(|(.., named)| named).collect();
        if named.is_empty() && key_columns.is_empty() {
            named.push(
                self.name(&Value::new(datafusion::functions_aggregate::expr_fn::count(lit(1)), DataType::Int64)).1,
            );
        }
        Ok(LogicalPlan::Aggregate(Aggregate::try_new(
            Arc::new(plan),
            key_columns.into_iter().map(|key| key.expr).collect(),
            named,
        )?))
    }
}
