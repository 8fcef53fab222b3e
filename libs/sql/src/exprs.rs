//! Questions about DataFusion's expressions.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::Expr;

/// Some forms repeat an operand, so an expression can be far larger than its text.
pub(crate) const MAX_NODES: usize = 100_000;

/// Its nodes, but for aliases. They are counted only until there are too many.
pub(crate) fn size(expr: &Expr) -> usize {
    let mut nodes = 0;
    let _ = expr.apply(|node| {
        nodes += usize::from(!matches!(node, Expr::Alias(_)));
        Ok(if nodes > MAX_NODES { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    });
    nodes
}

pub(crate) fn contains(expr: &Expr, test: impl Fn(&Expr) -> bool) -> bool {
    expr.exists(|expr| Ok(test(expr))).unwrap_or(false)
}

pub(crate) fn is_subquery(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarSubquery(_) | Expr::Exists(_) | Expr::InSubquery(_))
}

pub(crate) fn has_aggregate(expr: &Expr) -> bool {
    contains(expr, is_aggregate)
}

/// An aggregate of only the columns of a query around this one belongs to that query.
pub(crate) fn is_aggregate(expr: &Expr) -> bool {
    matches!(expr, Expr::AggregateFunction(_)) && (expr.any_column_refs() || !expr.contains_outer())
}
