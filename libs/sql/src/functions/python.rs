//! Calls of users' functions in Python.

use alluvium_core::python::Function;
use alluvium_core::{Error, Result};
use datafusion::logical_expr::Volatility;

use super::call::Call;
use crate::{Kernel, Value};

pub(super) fn bind(call: &Call, function: &std::sync::Arc<Function>) -> Result<Value> {
    alluvium_interpreter::check_allowed()?;
    if !call.written.named.is_empty() {
        return Err(Error::invalid(format!("`{}` takes its arguments by position", function.label)));
    }
    // One that takes nothing from its row is mostly there to make ids, and Spark calls it for each row too.
    let is_steady = function.is_deterministic
        && call.args.iter().any(|arg| arg.expr.any_column_refs() || crate::exprs::has_aggregate(&arg.expr));
    let (volatility, serial) =
        if is_steady { (Volatility::Immutable, 0) } else { (Volatility::Volatile, call.binder.serial()) };
    let (own, zone) = (function.clone(), call.env.zone);
    let kernel = Kernel::new("python", (function, zone, serial), function.returns.clone(), volatility, move |args| {
        alluvium_interpreter::apply(&own, args.arrays()?, args.rows, &zone.name())
    });
    Ok(kernel.call(call.args.clone()))
}
