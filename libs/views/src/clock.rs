//! The clock in a query. Where it is only selected as it is, it stamps rows as they are written. Anywhere else, time is an input.

use alluvium_core::{Result, rows};
use alluvium_sql::{Kernel, Value};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, JoinType, ScalarValue};
use datafusion::logical_expr::expr::Placeholder;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, lit};

use crate::graph::{Id, Node, Op, Recipe, Stored};
use crate::plans::column;

/// It is volatile only so that it counts each row once.
const EXPECTATIONS: &str = "expectations";

/// The first function in the expression that may give another value next time, such as `rand`.
pub fn varies(expr: &Expr) -> Option<String> {
    let mut found = None;
    let _ = expr.exists(|expr| {
        let Expr::ScalarFunction(call) = expr else { return Ok(false) };
        let is_varying = call.name() == Kernel::CLOCK || (expr.is_volatile_node() && call.name() != EXPECTATIONS);
        found = is_varying.then(|| call.name()).map(str::to_owned);
        Ok(found.is_some())
    });
    found
}

/// Puts a placeholder for each reading of the clock, which the optimiser would otherwise make a constant of.
pub(crate) fn mark(plan: LogicalPlan) -> Result<LogicalPlan> {
    let field = std::sync::Arc::new(rows::field("clock", rows::timestamp()));
    let placeholder = Expr::Placeholder(Placeholder::new_with_field("$clock".to_owned(), Some(field)));
    let replace = |expr: Expr| match &expr {
        Expr::ScalarFunction(call) if call.name() == Kernel::CLOCK => Ok(Transformed::yes(placeholder.clone())),
        _ => Ok(Transformed::no(expr)),
    };
    let marked = plan.transform_up_with_subqueries(|plan| {
        let names = NamePreserver::new(&plan);
        plan.map_expressions(|expr| {
            let name = names.save(&expr);
            Ok(expr.transform_up(replace)?.update_data(|expr| name.restore(expr)))
        })
    });
    Ok(marked?.data)
}

pub(crate) fn is_in(expr: &Expr) -> bool {
    expr.exists(|expr| Ok(matches!(expr, Expr::Placeholder(_)))).unwrap_or(true)
}

/// The expression at one time. What depends on the time alone is computed, so two times in one day can compare equal.
pub(crate) fn at(expr: &Expr, micros: i64) -> Result<Expr> {
    let time = lit(ScalarValue::TimestampMicrosecond(Some(micros), Some("UTC".into())));
    let fill = |expr: Expr| {
        Ok(if matches!(expr, Expr::Placeholder(_)) { Transformed::yes(time.clone()) } else { Transformed::no(expr) })
    };
    let computed = expr.clone().transform_down(|expr| {
        if !is_stamp(&expr) {
            return Ok(Transformed::no(expr));
        }
        let filled = expr.transform_up(fill)?.data;
        let value = Value::new(filled.clone(), filled.get_type(&DFSchema::empty())?).constant().ok().flatten();
        let value = value.map(|value| ScalarValue::try_from_array(&value, 0)).transpose()?;
        Ok(Transformed::new(value.map_or(filled, lit), true, TreeNodeRecursion::Jump))
    });
    Ok(computed?.data)
}

fn is_stamp(expr: &Expr) -> bool {
    is_in(expr) && !expr.any_column_refs() && !expr.is_volatile()
}

/// Whether the expression only shows the clock, perhaps as a date or as text.
fn is_bare(expr: &Expr) -> bool {
    match expr {
        Expr::Alias(alias) => is_bare(&alias.expr),
        Expr::ScalarFunction(call) if call.name() == "cast" => call.args.iter().all(is_bare),
        other => matches!(other, Expr::Placeholder(_)),
    }
}

/// Takes the output columns that are only stamps out of the graph, where they become NULL. Returns their places and values.
/// `may_stamp` is given a column's place, and whether it is the bare clock.
pub(crate) fn lift_stamps(nodes: &mut [Node], may_stamp: &dyn Fn(usize, bool) -> bool) -> Result<Vec<(usize, Expr)>> {
    let (root, mut stamps) = (nodes.len() - 1, Vec::new());
    for (index, field) in nodes[root].columns.clone().iter().enumerate() {
        let Some(origins) = origins(nodes, root, field.name()) else { continue };
        if origins.iter().any(|origin| origin.2 != origins[0].2) || !may_stamp(index, is_bare(&origins[0].2)) {
            continue;
        }
        stamps.push((index, origins[0].2.clone()));
        for (id, place, _) in origins {
            if let Op::Project { exprs, .. } = &mut nodes[id].op {
                exprs[place] = Value::null(field.data_type())?.expr;
            }
        }
    }
    Ok(stamps)
}

/// The projections that compute a column from the clock alone, if nothing on its way up uses it or can make it NULL.
fn origins(nodes: &[Node], id: Id, name: &str) -> Option<Vec<(Id, usize, Expr)>> {
    let Node { op, columns } = &nodes[id];
    let uses =
        |name: &str| op.exprs().iter().filter(|expr| expr.column_refs().iter().any(|used| used.name == name)).count();
    match op {
        Op::Project { input, exprs } => {
            let place = columns.iter().position(|field| field.name() == name)?;
            let inner = nodes[*input].columns.iter().find(|field| column(field.name()) == exprs[place]);
            match inner {
                Some(inner) if uses(inner.name()) == 1 => origins(nodes, *input, inner.name()),
                _ => is_stamp(&exprs[place]).then(|| vec![(id, place, exprs[place].clone())]),
            }
        }
        _ if uses(name) > 0 => None,
        Op::Union(inputs) => {
            Some(inputs.iter().map(|input| origins(nodes, *input, name)).collect::<Option<Vec<_>>>()?.concat())
        }
        Op::Join(join) if join.kind == JoinType::Inner && nodes[join.right].has(name) => {
            origins(nodes, join.right, name)
        }
        Op::Join(join) if join.kind == JoinType::Full => None,
        Op::TimedJoin(_) | Op::Summary { .. } => None,
        Op::Explode { column, .. } if column == name => None,
        Op::Stored(Stored { recipe: Recipe::Totals(_) | Recipe::Groups(_), .. }) => None,
        Op::Stored(Stored { keys, .. }) if keys.iter().any(|key| key == name) => None,
        _ => origins(nodes, *op.inputs().first().filter(|input| nodes[**input].has(name))?, name),
    }
}
