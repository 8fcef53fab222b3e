//! Which columns of a query's result can be computed from one row of a source, and how.
//!
//! That leads from a row of the result back to the source rows that it rests on: those that give the same values.

use alluvium_core::{Error, Result};
use datafusion::common::DFSchemaRef;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::{Binder, Compiled, Kernel};

/// One read of a source by the query.
pub struct Origin {
    pub source: usize,
    /// Places in the result, each with its value for a row that has the source's columns.
    pub columns: Vec<(usize, Compiled)>,
    /// A row of the source may have met rows of another.
    pub is_joined: bool,
    /// All the source's rows make one group, so it needs no column to tell them.
    pub is_one_group: bool,
}

#[derive(Clone, Default)]
struct Trail {
    columns: Vec<(usize, Expr)>,
    is_joined: bool,
    is_one_group: bool,
}

pub fn of(plan: &LogicalPlan) -> Result<Vec<Origin>> {
    let columns = plan.schema().columns().into_iter().map(Expr::Column).enumerate().collect();
    let mut found = Vec::new();
    follow(plan, Trail { columns, ..Trail::default() }, &mut found).map(|()| found)
}

/// The trail's values are in terms of the plan's own columns.
fn follow(plan: &LogicalPlan, mut trail: Trail, found: &mut Vec<Origin>) -> Result<()> {
    match plan {
        LogicalPlan::TableScan(scan) => {
            let Some(source) = Binder::source_of(scan) else { return Ok(()) };
            let compile = |(place, value): &(usize, Expr)| {
                Some((*place, crate::compiled::Compiled::new(value, plan.schema()).ok()?))
            };
            // A subquery cannot be computed from one row.
            let columns = trail.columns.iter().filter_map(compile).collect();
            found.push(Origin { source, columns, is_joined: trail.is_joined, is_one_group: trail.is_one_group });
            return Ok(());
        }
        LogicalPlan::Projection(projection) => trail.substitute(plan.schema(), &projection.expr)?,
        LogicalPlan::Aggregate(aggregate) => {
            trail.substitute(plan.schema(), &aggregate.group_expr)?;
            trail.is_one_group = aggregate.group_expr.is_empty();
        }
        // A row's rank rests on its whole partition, and another would take its place.
        LogicalPlan::Window(window) => {
            let keys = window.window_expr.iter().filter_map(|call| match call.clone().unalias() {
                Expr::WindowFunction(call) => Some(call.params.partition_by),
                _ => None,
            });
            let keys: Vec<_> = keys.flatten().collect();
            let is_key =
                |column: &datafusion::common::Column| keys.iter().any(|key| key.column_refs().contains(column));
            trail.columns.retain(|(_, value)| value.column_refs().into_iter().all(is_key));
        }
        LogicalPlan::Unnest(unnest) => {
            trail
                .columns
                .retain(|(_, value)| !value.column_refs().iter().any(|column| unnest.exec_columns.contains(column)));
        }
        LogicalPlan::Join(_) => trail.is_joined = true,
        _ => {}
    }
    for input in plan.inputs() {
        let mut trail = trail.clone();
        if let LogicalPlan::Union(_) = plan {
            trail.substitute(
                plan.schema(),
                &input.schema().columns().into_iter().map(Expr::Column).collect::<Vec<_>>(),
            )?;
        }
        trail.columns.retain(|(_, value)| value.column_refs().iter().all(|column| input.schema().has_column(column)));
        follow(input, trail, found)?;
    }
    Ok(())
}

impl Trail {
    /// `values` are those of the schema's first columns. Whatever needs another, or varies, or is the same for all rows, goes.
    fn substitute(&mut self, schema: &DFSchemaRef, values: &[Expr]) -> Result<()> {
        let value_of = |column: &_| values.get(schema.maybe_index_of_column(column)?);
        let varies = |expr: &Expr| {
            Ok(expr.is_volatile_node() || matches!(expr, Expr::ScalarFunction(call) if call.name() == Kernel::CLOCK))
        };
        for (place, value) in std::mem::take(&mut self.columns) {
            if !value.column_refs().into_iter().all(|column| value_of(column).is_some()) {
                continue;
            }
            let replace = |expr: Expr| {
                let own = expr.try_as_col().and_then(value_of).map(|value| value.clone().unalias());
                Ok(own.map_or(Transformed::no(expr), Transformed::yes))
            };
            let value = value.transform_up(replace)?.data;
            if crate::exprs::size(&value) > crate::exprs::MAX_NODES {
                let error = Error::invalid("a column's expression is too large once the query's steps are written out");
                return Err(error.with_help("keep some of the steps in a table of their own"));
            } else if value.any_column_refs() && !value.exists(varies)? {
                self.columns.push((place, value));
            }
        }
        Ok(())
    }
}
