//! Values that are needed before any query runs: paths, options and properties.

use alluvium_api::Result;

use crate::options::{Piece, Value};
use crate::syntax::{Expr, ExprKind, Literal, Parameters};

/// The text of a literal, or of literals joined by `||` or `concat`.
pub(crate) fn text(expr: &Expr) -> Result<String> {
    let value = value(expr)?;
    value
        .text()
        .map(str::to_owned)
        .ok_or_else(|| expr.span.error("secret() cannot be used in a path, a name or a property"))
}

/// As [`text`], but parts of it may be `secret(scope, key)`.
pub(crate) fn value(expr: &Expr) -> Result<Value> {
    match &*expr.kind {
        ExprKind::Literal(Literal::String(text) | Literal::Number(text) | Literal::Typed(_, text)) => {
            Ok(Value::with_secrets(text))
        }
        ExprKind::Literal(Literal::Boolean(flag)) => Ok(flag.to_string().into()),
        ExprKind::Column(parts) if parts.iter().any(|part| Parameters::is_unfilled(part)) => Ok(parts.join(".").into()),
        ExprKind::Call(call) if call.name == "concat" => {
            Ok(Value::join(call.args.iter().map(value).collect::<Result<_>>()?))
        }
        ExprKind::Call(call) if call.name == "secret" && call.args.len() == 2 => {
            Ok(Piece::Secret { scope: text(&call.args[0])?, key: text(&call.args[1])? }.into())
        }
        _ => Err(expr.span.error("expected a constant here").with_help("write a string in quotes, or a ${parameter}")),
    }
}
