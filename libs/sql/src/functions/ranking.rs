//! Functions that exist only over a window: ranks, and the values of other rows.

use std::sync::Arc;

use alluvium_core::Result;
use arrow::datatypes::DataType::{self, Boolean, Float64, Int32, UInt64};
use datafusion::functions_window::{cume_dist, lead_lag, nth_value, ntile, rank, row_number};
use datafusion::logical_expr::{Cast, Expr, WindowUDF};

use super::group::ordered;
use super::{Call, Function, MANY, choose, coalesce, function};
use crate::Value;

pub(super) const FUNCTIONS: &[Function] = &[
    function("row_number", 0..=0, |c| number(&c, row_number::row_number_udwf(), Vec::new())),
    // Spark takes arguments for the ranks, and ignores them.
    function("rank", 0..=MANY, |c| number(&c, rank::rank_udwf(), Vec::new())),
    function("dense_rank", 0..=MANY, |c| number(&c, rank::dense_rank_udwf(), Vec::new())),
    function("ntile", 1..=1, |c| number(&c, ntile::ntile_udwf(), vec![positive(&c, 0)?])),
    function("percent_rank", 0..=MANY, |c| apply(&c, rank::percent_rank_udwf(), Vec::new(), Float64)),
    function("cume_dist", 0..=0, |c| apply(&c, cume_dist::cume_dist_udwf(), Vec::new(), Float64)),
    function("lag", 1..=3, |c| neighbour(c.or(1, 1), lead_lag::lag_udwf())),
    function("lead", 1..=3, |c| neighbour(c.or(1, 1), lead_lag::lead_udwf())),
    function("counter_diff", 1..=2, super::counters::difference),
    function("nth_value", 2..=2, |c| of_row(&c, nth_value::nth_value_udwf(), positive(&c, 1)?)),
];

fn apply(call: &Call, function: Arc<WindowUDF>, args: Vec<Value>, returns: DataType) -> Result<Value> {
    Ok(ordered(call)?.windowed(function.into(), args, returns))
}

/// The first argument, in the row that `place` chooses.
fn of_row(call: &Call, function: Arc<WindowUDF>, place: Value) -> Result<Value> {
    Ok(call.args[0].with(apply(call, function, vec![call.arg(0), place], call.type_of(0).clone())?.expr))
}

fn number(call: &Call, function: Arc<WindowUDF>, args: Vec<Value>) -> Result<Value> {
    let unsigned = apply(call, function, args, UInt64)?;
    Ok(Value::new(Expr::Cast(Cast::new(Box::new(unsigned.expr), Int32)), Int32))
}

fn positive(call: &Call, index: usize) -> Result<Value> {
    match call.constant::<i32, _>(index, i64::from)? {
        number @ 1.. => Ok(Value::literal(number)),
        _ => Err(call.error("needs a number above 0")),
    }
}

fn neighbour(call: Call, function: Arc<WindowUDF>) -> Result<Value> {
    let distance = Value::literal(call.constant::<i32, _>(1, i64::from)?);
    let found = of_row(&call, function.clone(), distance.clone())?;
    if call.args.len() == 2 {
        return Ok(found);
    }
    let default = if call.type_of(0).is_null() { call.arg(2) } else { call.typed(2, call.type_of(0))? };
    let default = if found.units().is_some() {
        call.env.cast_to(default, &found.data_type, &found.facet, false)?
    } else {
        default
    };
    if call.written.ignore_nulls {
        return coalesce(&call.env, vec![found, default]);
    }
    // DataFusion takes only a constant as the default.
    let is_there = apply(&call, function, vec![Value::boolean(call.arg(0).expr.is_null()), distance], Boolean)?;
    choose(&call.env, vec![is_there.expr.is_not_null()], vec![found, default])
}
