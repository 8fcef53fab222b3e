//! Which columns of its sources each column of a query's result is made of.

use std::cell::RefCell;
use std::collections::HashMap;

use datafusion::common::Column;
use datafusion::logical_expr::JoinType;
use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::Itertools;

use crate::Binder;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Ingredient {
    pub source: usize,
    pub column: String,
    /// The result has that column's values as they are.
    pub is_unchanged: bool,
}

/// For the result's column at `index`.
pub fn of(plan: &LogicalPlan, index: usize) -> Vec<Ingredient> {
    remembered(plan, index, &Known::default())
}

/// By a step and the place of its column. Without it, columns that share their inputs would double the work at each step.
type Known = RefCell<HashMap<(*const LogicalPlan, usize), Vec<Ingredient>>>;

fn remembered(plan: &LogicalPlan, index: usize, known: &Known) -> Vec<Ingredient> {
    let key = (std::ptr::from_ref(plan), index);
    if let Some(found) = known.borrow().get(&key) {
        return found.clone();
    }
    let found = trace(plan, index, known);
    known.borrow_mut().insert(key, found.clone());
    found
}

fn trace(plan: &LogicalPlan, index: usize, known: &Known) -> Vec<Ingredient> {
    let of = |plan: &LogicalPlan, index| remembered(plan, index, known);
    let inputs = plan.inputs();
    let named = |column: &Column| {
        let found = inputs.iter().find_map(|input| Some(of(input, input.schema().maybe_index_of_column(column)?)));
        found.unwrap_or_default()
    };
    let changed = |ingredient: Ingredient| Ingredient { is_unchanged: false, ..ingredient };
    let computed = |value: &Expr| match value.clone().unalias_nested().data {
        Expr::Column(column) => named(&column),
        other => other.column_refs().into_iter().flat_map(named).map(changed).unique().collect(),
    };
    let own = Column::from(plan.schema().qualified_field(index));
    match plan {
        LogicalPlan::TableScan(scan) => Vec::from_iter(Binder::source_of(scan).map(|source| Ingredient {
            source,
            column: own.name,
            is_unchanged: true,
        })),
        LogicalPlan::Projection(projection) => computed(&projection.expr[index]),
        LogicalPlan::Aggregate(aggregate) => {
            aggregate.group_expr.iter().chain(&aggregate.aggr_expr).nth(index).map(computed).unwrap_or_default()
        }
        LogicalPlan::Window(window) if index >= window.input.schema().fields().len() => {
            computed(&window.window_expr[index - window.input.schema().fields().len()])
        }
        LogicalPlan::Union(_) | LogicalPlan::SubqueryAlias(_) => {
            inputs.iter().flat_map(|input| of(input, index)).collect()
        }
        LogicalPlan::Unnest(unnest) => {
            of(&unnest.input, unnest.dependency_indices[index]).into_iter().map(changed).collect()
        }
        // An outer join keeps a row whose key finds no partner, with NULLs.
        LogicalPlan::Join(join) if join.join_type.is_outer() => {
            let conditions = join.on.iter().flat_map(|(left, right)| [left, right]).chain(&join.filter);
            let is_optional = join.join_type != JoinType::Left || !join.left.schema().has_column(&own);
            named(&own)
                .into_iter()
                .chain(conditions.filter(|_| is_optional).flat_map(computed).map(changed))
                .unique()
                .collect()
        }
        _ => named(&own),
    }
}
