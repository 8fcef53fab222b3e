//! A plan whose rows say which outer row they are for.

use datafusion::logical_expr::{Expr, LogicalPlan};

#[derive(Clone)]
pub(crate) struct Key {
    /// A value of an outer row, and the column that has it here.
    pub outer: Expr,
    pub column: Expr,
    pub is_never_null: bool,
}

/// It has the columns of the plan that it stands for, and those of the keys.
pub(crate) struct Keyed {
    pub plan: LogicalPlan,
    pub keys: Vec<Key>,
}
