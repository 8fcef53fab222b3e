//! PIVOT, as filtered aggregates, and UNPIVOT, as a generator.

use std::collections::HashSet;

use alluvium_core::{Error, Result};
use alluvium_syntax::{Item, Name};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, Operator, lit};

use super::clauses::Clauses;
use super::grouping::Keys;
use super::naming::default_name;
use super::{Binder, Rows, filter};
use crate::Value;
use crate::exprs::has_aggregate;
use crate::functions::{self, access};
use crate::scope::{Column, Scope};

impl Binder<'_> {
    pub(super) fn pivot(
        &self,
        input: Rows,
        aggregates: &[Item],
        key: &alluvium_syntax::Expr,
        values: &[Item],
    ) -> Result<Rows> {
        let scope = Scope::new(&input.columns, None);
        let name = |item: &Item| item.aliases.first().cloned().unwrap_or_else(|| default_name(&item.value));
        let key = self.row_expression(key, &scope)?;
        let computed = aggregates.iter().map(|item| self.expr(&item.value, &scope)).collect::<Result<Vec<_>>>()?;
        if let Some(index) = computed.iter().position(|value| !has_aggregate(&value.expr)) {
            return Err(aggregates[index].value.span.error("PIVOT needs an aggregate here"));
        }
        let used: HashSet<_> = computed.iter().chain([&key]).flat_map(|value| value.expr.column_refs()).collect();
        let mut items: Vec<_> =
            input.shown().filter(|column| column.value.expr.column_refs().is_disjoint(&used)).cloned().collect();
        let keys = Keys { values: items.iter().map(|column| column.value.clone()).collect(), sets: None };

        let are_numbers = computed.iter().all(|value| value.data_type.is_numeric());
        for value in values {
            let wanted = self.env.cast(self.row_expression(&value.value, &Scope::default())?, &key.data_type)?;
            let is_chosen = self.env.compare(key.clone(), Operator::IsNotDistinctFrom, wanted)?.expr;
            let restrict = |expr: Expr| {
                expr.transform_up(|mut expr| {
                    if let Expr::AggregateFunction(call) = &mut expr {
                        call.params.filter = Some(Box::new(
                            call.params.filter.take().map_or(is_chosen.clone(), |own| own.and(is_chosen.clone())),
                        ));
                    }
                    Ok(Transformed::yes(expr))
                })
            };
            // If all aggregates are numbers, a cell that no row falls in is NULL, even for count.
            let has_rows = restrict(datafusion::functions_aggregate::expr_fn::count(lit(1)))?.data.gt(lit(0_i64));
            for (item, aggregate) in aggregates.iter().zip(&computed) {
                let mut cell = aggregate.with(restrict(aggregate.expr.clone())?.data);
                if are_numbers {
                    cell = Value::case(vec![(has_rows.clone(), cell)], Value::null(&aggregate.data_type)?);
                }
                items.push(Column::bare(
                    &if aggregates.len() == 1 { name(value) } else { format!("{}_{}", name(value), name(item)) },
                    cell,
                ));
            }
        }
        let mut clauses = Clauses::of(items);
        let plan = self.group(input.plan, &keys, &mut clauses, &input.columns)?;
        self.project(plan, clauses.items)
    }

    pub(super) fn unpivot(
        &self,
        input: Rows,
        values: &[String],
        name: &str,
        sets: &[(Vec<Name>, String)],
        keep_nulls: bool,
    ) -> Result<Rows> {
        let scope = Scope::new(&input.columns, None);
        let (mut used, mut structs) = (Vec::new(), Vec::new());
        for (columns, label) in sets {
            if columns.len() != values.len() {
                return Err(Error::invalid(format!(
                    "`{label}` has {} columns for {} values",
                    columns.len(),
                    values.len()
                )));
            }
            let columns = columns
                .iter()
                .map(|column| self.expr(&alluvium_syntax::Expr::column(column), &scope))
                .collect::<Result<Vec<_>>>()?;
            used.extend(columns.iter().map(|column| column.expr.clone()));
            let label = (name.to_owned(), Value::literal(label.as_str()));
            structs
                .push(functions::structure([label].into_iter().chain(values.iter().cloned().zip(columns)).collect()));
        }
        let mut columns: Vec<_> = input.shown().filter(|column| !used.contains(&column.value.expr)).cloned().collect();
        let mut plan = input.plan;
        let added = access::fields(&self.explode(&mut plan, functions::array(&self.env, structs)?, false)?)?;
        if !keep_nulls {
            plan = filter(
                plan,
                added[1..].iter().map(|column| column.value.expr.clone().is_not_null()).fold(lit(false), Expr::or),
            )?;
        }
        columns.extend(added);
        self.project(plan, columns)
    }
}
