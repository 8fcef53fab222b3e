//! The rows that an aggregate is computed over.

use alluvium_core::Result;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::Sort;

use super::Call;
use crate::binding::Over;

/// The rows that an aggregate is computed from.
#[derive(Clone)]
pub(super) struct Group {
    pub distinct: bool,
    pub filter: Option<Expr>,
    pub order_by: Vec<Sort>,
    pub ignore_nulls: bool,
    pub over: Option<Over>,
}

pub(crate) fn ordered(call: &Call) -> Result<Group> {
    let group = call.group()?;
    match &group.over {
        Some(over) if !over.order_by.is_empty() => Ok(group),
        _ => Err(call.error("needs OVER (... ORDER BY ...)")),
    }
}
