//! `counter_diff`: the growth of a counter from row to row.

use alluvium_core::{Error, Result, rows};
use arrow::datatypes::DataType::{Float64, Int64};
use datafusion::functions_window::lead_lag::lag_udwf;
use datafusion::logical_expr::Operator;

use super::Call;
use super::group::Group;
use crate::Value;
use crate::arithmetic::Arithmetic;
use crate::lift::Instant;

/// NULL for the first value and after a reset, which shows as a lower value or a later start. Rows of NULL are passed over.
pub(super) fn difference(call: Call) -> Result<Value> {
    let (env, value) = (call.env, call.number(0)?);
    let group = Group { ignore_nulls: true, ..super::group::ordered(&call)? };
    let previous =
        |value: Value| group.windowed(lag_udwf().into(), vec![value.clone(), Value::literal(1_i64)], value.data_type);
    let start =
        if call.args.len() == 2 { call.typed(1, &rows::timestamp())? } else { Value::null(&rows::timestamp())? };
    // A start that is missing must not be passed over with the rows of NULL, so it becomes the least number.
    let marked = call.clone().with(vec![start.clone(), env.cast(value.clone(), &Float64)?]);
    let marked = marked.map::<(Option<Instant>, f64), _>(|(start, _)| start.map_or(i64::MIN, |start| start.0))?;
    let before = previous(value.clone());
    let has_grown = env.compare(value.clone(), Operator::GtEq, before.clone())?;
    let checks = vec![env.cast(value.clone(), &Float64)?, start, env.cast(previous(marked), &Int64)?, has_grown];
    let goes_on = call.with(checks).map::<(f64, Option<Instant>, Option<i64>, Option<bool>), _>(
        |(value, start, earlier, has_grown)| match start.zip(earlier.filter(|start| *start != i64::MIN)) {
            _ if value < 0.0 => Err(Error::failed("a counter is negative")),
            Some((start, earlier)) if start.0 < earlier => Err(Error::failed("a counter's start time goes back")),
            Some((start, earlier)) if start.0 > earlier => Ok(None),
            _ => Ok(has_grown),
        },
    )?;
    let growth = env.cast(env.arithmetic(value.clone(), Arithmetic::Subtract, before, false)?, &value.data_type)?;
    Ok(Value::case(vec![(goes_on.expr, growth)], Value::null(&value.data_type)?))
}
