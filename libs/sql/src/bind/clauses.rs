//! The parts of a SELECT that are computed from its rows.

use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::Sort as SortExpr;

use crate::Value;
use crate::functions::Generator;
use crate::scope::Column;

/// The expressions that are computed after WHERE.
pub(crate) struct Clauses {
    pub items: Vec<Column>,
    pub having: Option<Expr>,
    pub qualify: Option<Expr>,
    pub order_by: Vec<SortExpr>,
    /// The generators of the select list, each with the column that stands for its elements among the items.
    pub generators: Vec<(Generator, Value)>,
}

impl Clauses {
    pub fn of(items: Vec<Column>) -> Self {
        Self { items, having: None, qualify: None, order_by: Vec::new(), generators: Vec::new() }
    }

    pub fn exprs(&mut self) -> impl Iterator<Item = &mut Expr> {
        let items = self.items.iter_mut().map(|item| &mut item.value.expr);
        let generated = self.generators.iter_mut().map(|(generator, _)| &mut generator.list.expr);
        items
            .chain(&mut self.having)
            .chain(&mut self.qualify)
            .chain(self.order_by.iter_mut().map(|key| &mut key.expr))
            .chain(generated)
    }
}
