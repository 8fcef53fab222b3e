//! Calls of functions that neither Alluvium nor the pipeline has.

use alluvium_core::{Result, did_you_mean};
use alluvium_syntax::{Expr, ExprKind, Parameters, Relation, RelationKind, Span, Walker};

use crate::declarations::Declarations;

/// Fails at the first such call in a resolved query.
pub(crate) struct Unknown<'a>(pub &'a Declarations);

impl Unknown<'_> {
    fn check(&self, name: &str, span: &Span) -> Result<()> {
        let is_operator = !name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '.');
        let last = name.rsplit('.').next().unwrap_or(name);
        let is_declared = self.0.functions.keys().any(|known| known.as_str().rsplit('.').next() == Some(last));
        if is_operator || is_declared || alluvium_syntax::is_built_in(name) || Parameters::is_unfilled(name) {
            return Ok(());
        }
        Err(span
            .error(format!("there is no function `{name}`"))
            .or_help(did_you_mean(name, alluvium_syntax::built_in_functions())))
    }
}

impl Walker for Unknown<'_> {
    fn relation(&mut self, relation: &mut Relation) -> Result<()> {
        if let RelationKind::Generator(call) | RelationKind::LateralView { call, .. } = &*relation.kind
            && call.name != "range"
            && !alluvium_syntax::VERSION_FUNCTIONS.contains(&call.name.as_str())
        {
            self.check(&call.name, &relation.span)?;
        }
        relation.descend(self)
    }

    fn expr(&mut self, expr: &mut Expr) -> Result<()> {
        if let ExprKind::Call(call) = &*expr.kind {
            self.check(&call.name, &expr.span)?;
        }
        expr.descend(self)
    }
}
