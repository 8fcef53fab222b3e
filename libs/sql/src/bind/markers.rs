//! Calls that no user writes: the parameters of a prepared statement, and a choice by type for other dialects.

use std::collections::BTreeMap;

use alluvium_core::{Result, rows};
use alluvium_syntax::{Call, Expr, ExprKind, constant};
use arrow::datatypes::DataType;

use super::Binder;
use crate::Value;
use crate::scope::Scope;

/// With a number, it stands for that parameter. Its value is NULL.
pub const MARKER: &str = "parameter number";
/// Takes a value, the starts of some types' names with `|` between them, what to give for those types, and what otherwise.
pub const BY_TYPE: &str = "by type";

/// The calls whose arguments have like types.
const ALIKE: &[&str] = &[
    "=",
    "!=",
    "<",
    "<=",
    ">",
    ">=",
    "<=>",
    "in",
    "between",
    "+",
    "-",
    "*",
    "/",
    "%",
    "coalesce",
    "nvl",
    "ifnull",
    "nullif",
    "least",
    "greatest",
    "postgres /",
    "postgres +",
    "postgres -",
];

/// The number of the parameter that an expression is.
pub fn marker(expr: &Expr) -> Option<usize> {
    match &*expr.kind {
        ExprKind::Call(call) if call.name == MARKER => constant::text(call.args.first()?).ok()?.parse().ok(),
        _ => None,
    }
}

impl Binder<'_> {
    /// The types that parameters were compared with or cast to.
    pub fn marker_types(&self) -> BTreeMap<usize, DataType> {
        self.markers.borrow().clone()
    }

    pub(super) fn note_type(&self, expr: &Expr, data_type: &DataType) {
        if let Some(number) = marker(expr).filter(|_| *data_type != DataType::Null) {
            self.markers.borrow_mut().entry(number).or_insert(data_type.clone());
        }
    }

    pub(super) fn call(&self, call: &Call, scope: &Scope) -> Result<Value> {
        match (call.name.as_str(), &call.args[..]) {
            (MARKER, [_]) => return Value::null(&DataType::Null),
            (BY_TYPE, [value, starts, then, otherwise]) => {
                let name = rows::type_name(&self.expr(value, scope)?.data_type) + ";";
                let fits = constant::text(starts)?.split('|').any(|start| name.starts_with(start));
                return self.expr(if fits { then } else { otherwise }, scope);
            }
            (name, args) if ALIKE.contains(&name) && args.iter().any(|arg| marker(arg).is_some()) => {
                for other in args.iter().filter(|arg| marker(arg).is_none()) {
                    let data_type = self.expr(other, scope)?.data_type;
                    args.iter().for_each(|arg| self.note_type(arg, &data_type));
                }
            }
            _ => {}
        }
        crate::functions::bind(self, call, scope)
    }
}
