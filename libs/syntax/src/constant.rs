//! Values that are needed before any query runs: paths, options and properties.

use alluvium_core::Result;
use serde::{Deserialize, Serialize};

use crate::{Expr, ExprKind, Literal, Parameters};

/// The text of a literal, or of literals joined by `||` or `concat`.
pub fn text(expr: &Expr) -> Result<String> {
    let value = value(expr)?;
    value
        .text()
        .map(str::to_owned)
        .ok_or_else(|| expr.span.error("secret() cannot be used in a path, a name or a property"))
}

/// As [`text`], but parts of it may be `secret(scope, key)`.
pub fn value(expr: &Expr) -> Result<Value> {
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

/// In one value.
const MAX_SECRETS: usize = 100;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Piece {
    Text(String),
    Secret { scope: String, key: String },
}

/// Text, parts of which may be secrets that only the worker that needs them looks up.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Value(pub Vec<Piece>);

impl From<Piece> for Value {
    fn from(piece: Piece) -> Self {
        Self(vec![piece])
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Piece::Text(text).into()
    }
}

impl Value {
    /// Text in which Databricks' `{{secrets/scope/key}}` stands for a secret.
    pub fn with_secrets(text: &str) -> Self {
        let first = || {
            let (before, rest) = text.split_once("{{secrets/")?;
            let (name, after) = rest.split_once("}}")?;
            let (scope, key) = name.split_once('/')?;
            let secret = Piece::Secret { scope: scope.to_owned(), key: key.to_owned() };
            Some(Self::join(vec![before.to_owned().into(), secret.into(), Self::with_secrets(after)]))
        };
        let is_bounded = text.matches("{{secrets/").count() <= MAX_SECRETS;
        is_bounded.then(first).flatten().unwrap_or_else(|| text.to_owned().into())
    }

    pub fn join(values: Vec<Value>) -> Self {
        let mut pieces = vec![Piece::Text(String::new())];
        for piece in values.into_iter().flat_map(|value| value.0) {
            match (pieces.last_mut(), piece) {
                (Some(Piece::Text(before)), Piece::Text(text)) => *before += &text,
                (_, piece) => pieces.push(piece),
            }
        }
        Self(pieces)
    }

    /// The value, if no part of it is a secret.
    pub fn text(&self) -> Option<&str> {
        if let [Piece::Text(text)] = &self.0[..] { Some(text) } else { None }
    }
}
