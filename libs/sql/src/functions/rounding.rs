//! Rounding. A double is rounded as the decimal number that it is written as, so 2.675 becomes 2.68.

use std::sync::Arc;

use alluvium_core::Result;
use alluvium_formats::decimal::{self, Rounding};
use arrow::array::{AsArray, Decimal128Array};
use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;
use arrow::datatypes::{Decimal128Type, i256};

use super::{Call, Function, function};
use crate::{Env, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    function("round", 1..=2, |c| round(c.or(1, 0), Rounding::HalfUp)),
    function("bround", 1..=2, |c| round(c.or(1, 0), Rounding::HalfEven)),
    function("floor", 1..=2, |c| to_bound(c, Rounding::Floor, f64::floor)),
    function("ceil, ceiling", 1..=2, |c| to_bound(c, Rounding::Ceiling, f64::ceil)),
];

/// More places than this, either way, change nothing more.
const MAX_PLACES: i32 = 400;

fn round(call: Call, rounding: Rounding) -> Result<Value> {
    let value = call.number(0)?;
    let data_type = value.data_type.clone();
    let Some(places) = call.constant::<Option<i32>, _>(1, |places| places)? else {
        return Value::null(&round(call.with(vec![value, Value::literal(0)]), rounding)?.data_type);
    };
    let places = places.clamp(-MAX_PLACES, MAX_PLACES);
    match data_type {
        Decimal128(..) => Ok(round_decimal(&call, value, places, rounding)),
        Float32 | Float64 => {
            call.env.cast(call.map::<(f64, i32), _>(move |(x, _)| round_double(x, places, rounding))?, &data_type)
        }
        _ if places >= 0 => Ok(value),
        _ => {
            call.env.cast(round_decimal(&call, call.env.cast(value, &Decimal128(20, 0))?, places, rounding), &data_type)
        }
    }
}

fn round_double(x: f64, places: i32, rounding: Rounding) -> f64 {
    let factor = 10_f64.powi(places);
    let scaled = x * factor;
    // Away from a tie, the digits that a double is written with make no difference.
    if (0..=15).contains(&places) && scaled.abs() < 1e11 && (scaled.abs().fract() - 0.5).abs() > 1e-3 {
        return scaled.round() / factor + 0.0;
    }
    decimal::from_float(x, places, rounding).map_or(x, |digits| decimal::to_float(digits, places))
}

fn to_bound(call: Call, rounding: Rounding, of_double: fn(f64) -> f64) -> Result<Value> {
    let value = call.number(0)?;
    match (&value.data_type, call.args.len()) {
        (Decimal128(_, 0), 1) => Ok(value),
        (Decimal128(..), 1) => Ok(round_decimal(&call, value, 0, rounding)),
        (Float32 | Float64, 1) => call.env.cast(call.map::<(f64,), _>(move |(x,)| of_double(x))?, &Int64),
        (_, 1) => call.env.cast(value, &Int64),
        (data_type, _) => {
            let places = call.constant::<i32, _>(1, |places| places.clamp(-MAX_PLACES, MAX_PLACES))?;
            let exact = as_decimal(data_type);
            Ok(round_decimal(&call, call.env.cast(value, &exact)?, places, rounding))
        }
    }
}

/// The decimal type that Spark casts a number to for a function that takes only decimals.
pub(super) fn as_decimal(data_type: &DataType) -> DataType {
    let (precision, scale) =
        decimal::digits(data_type).unwrap_or(if *data_type == Float32 { (14, 7) } else { (30, 15) });
    decimal::bounded(precision, scale)
}

fn round_decimal(call: &Call, value: Value, places: i32, rounding: Rounding) -> Value {
    let (precision, scale) = decimal::digits(&value.data_type).unwrap_or_default();
    let (whole, kept, strict) = (precision - scale + 1, places.min(scale), Env { ansi: true, ..call.env });
    let returns =
        if places < 0 { decimal::bounded(whole.max(1 - places), 0) } else { decimal::bounded(whole + kept, kept) };
    let (precision, new_scale) = decimal::digits(&returns).unwrap_or_default();
    let round = move |digits: i128| {
        let rounded = decimal::rescale(i256::from_i128(digits), scale, kept, rounding)?;
        decimal::fit(decimal::rescale(rounded, kept, new_scale, rounding)?, precision)
    };
    call.kernel(vec![value, Value::literal(places)], returns.clone(), move |args| {
        let checked =
            |digits| round(digits).map_or_else(|| strict.decimal_overflow(&returns), |digits| Ok(Some(digits)));
        let values = args.array(0)?;
        let rounded = values.as_primitive::<Decimal128Type>().iter().map(|digits| digits.map_or(Ok(None), checked));
        Ok(Arc::new(rounded.collect::<Result<Decimal128Array>>()?.with_data_type(returns.clone())))
    })
}
