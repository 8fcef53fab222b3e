//! Mathematical functions. Most take and give doubles. `libm` descends from the library that Java uses, and rounds as it does.

use std::f64::consts;

use alluvium_core::{Error, Result};
use arrow::compute::kernels::zip::zip;
use arrow::compute::kernels::{cmp, numeric};
use arrow::datatypes::DataType::{Float32, Float64, Null};
use datafusion::common::ScalarValue;

use super::{Call, Function, function, intervals, operators};
use crate::Value;
use crate::cast::has_units;
use crate::lift::Text;

pub(super) const FUNCTIONS: &[Function] = &[
    function("abs", 1..=1, absolute),
    function("sign, signum", 1..=1, |c| unary(by_length(c, 1)?, |x| if x == 0.0 { x } else { x.signum() })),
    function("sqrt", 1..=1, |c| unary(c, f64::sqrt)),
    function("cbrt", 1..=1, |c| unary(c, libm::cbrt)),
    function("exp", 1..=1, |c| unary(c, libm::exp)),
    function("expm1", 1..=1, |c| unary(c, libm::expm1)),
    function("pow, power", 2..=2, |c| {
        c.map::<(f64, f64), _>(|(x, y)| {
            if y.is_nan() || (y.is_infinite() && x.abs() == 1.0) { f64::NAN } else { libm::pow(x, y) }
        })
    }),
    function("ln", 1..=1, |c| logarithm(c, libm::log)),
    function("log10", 1..=1, |c| logarithm(c, f64::log10)),
    function("log2", 1..=1, |c| logarithm(c, |x| libm::log(x) / consts::LN_2)),
    function("log1p", 1..=1, |c| c.map::<(f64,), _>(|(x,)| has_logarithm(x + 1.0).then(|| libm::log1p(x)))),
    function("log", 1..=2, |c| match c.args.len() {
        1 => logarithm(c, libm::log),
        _ => c.map::<(f64, f64), _>(|(base, x)| {
            (has_logarithm(base) && has_logarithm(x)).then(|| libm::log(x) / libm::log(base))
        }),
    }),
    function("sin", 1..=1, |c| unary(c, f64::sin)),
    function("cos", 1..=1, |c| unary(c, f64::cos)),
    function("tan", 1..=1, |c| unary(c, f64::tan)),
    function("cot", 1..=1, |c| unary(c, |x| 1.0 / x.tan())),
    function("sec", 1..=1, |c| unary(c, |x| 1.0 / x.cos())),
    function("csc", 1..=1, |c| unary(c, |x| 1.0 / x.sin())),
    function("asin", 1..=1, |c| unary(c, f64::asin)),
    function("acos", 1..=1, |c| unary(c, f64::acos)),
    function("atan", 1..=1, |c| unary(c, f64::atan)),
    function("atan2", 2..=2, |c| c.map::<(f64, f64), _>(|(y, x)| (y + 0.0).atan2(x + 0.0))),
    function("sinh", 1..=1, |c| unary(c, f64::sinh)),
    function("cosh", 1..=1, |c| unary(c, f64::cosh)),
    function("tanh", 1..=1, |c| unary(c, f64::tanh)),
    function("asinh", 1..=1, |c| unary(c, libm::asinh)),
    function("acosh", 1..=1, |c| unary(c, libm::acosh)),
    function("atanh", 1..=1, |c| unary(c, |x| 0.5 * (x.ln_1p() - (-x).ln_1p()))),
    function("hypot", 2..=2, |c| c.map::<(f64, f64), _>(|(x, y)| x.hypot(y))),
    function("degrees", 1..=1, |c| unary(c, f64::to_degrees)),
    function("radians", 1..=1, |c| unary(c, f64::to_radians)),
    function("rint", 1..=1, |c| unary(c, f64::round_ties_even)),
    function("pi", 0..=0, |_| Ok(Value::literal(consts::PI))),
    function("e", 0..=0, |_| Ok(Value::literal(consts::E))),
    function("factorial", 1..=1, |c| {
        c.map::<(i32,), _>(|(n,)| (0..=20).contains(&n).then(|| (1..=i64::from(n)).product::<i64>()))
    }),
    function("isnan", 1..=1, |c| c.map::<(Option<f64>,), _>(|(x,)| x.is_some_and(f64::is_nan))),
    function("nanvl", 2..=2, unless_nan),
    function("width_bucket", 4..=4, |c| {
        by_length(c, 3)?.map::<(f64, f64, f64, i64), _>(|(x, start, end, count)| width_bucket(x, start, end, count))
    }),
    function("bin", 1..=1, |c| c.map::<(i64,), _>(|(x,)| format!("{x:b}"))),
    function("conv", 3..=3, |c| c.map::<(Text, i32, i32), _>(|(digits, from, to)| convert_base(digits, from, to))),
];

fn unary(call: Call, function: fn(f64) -> f64) -> Result<Value> {
    call.map::<(f64,), _>(move |(x,)| function(x))
}

/// If the first `count` arguments are intervals of one kind, their lengths take their places.
fn by_length(mut call: Call, count: usize) -> Result<Call> {
    let kind = call.type_of(0).clone();
    if has_units(&kind) {
        for index in 0..count {
            call.args[index] = intervals::length(call.typed(index, &kind)?);
        }
    }
    Ok(call)
}

/// The second argument is computed only where it is needed.
fn unless_nan(call: Call) -> Result<Value> {
    let is_float = *call.type_of(0) == Float32 && matches!(call.type_of(1), Float32 | Null);
    let returns = if is_float { Float32 } else { Float64 };
    let (value, other) = (call.typed(0, &returns)?, call.typed(1, &returns)?);
    let is_nan = call.map::<(f64,), _>(|(x,)| x.is_nan())?;
    Ok(Value::case(vec![(is_nan.expr, other)], value))
}

/// Bucket 0 is before the start, and the one after the last is from the end on.
fn width_bucket(x: f64, start: f64, end: f64, count: i64) -> Option<i64> {
    if !(1..i64::MAX).contains(&count) || x.is_nan() || start == end || !start.is_finite() || !end.is_finite() {
        return None;
    }
    let [x, start, end] = [x, start, end].map(|value| if start < end { value } else { -value });
    Some(match x {
        _ if x < start => 0,
        _ if x >= end => count + 1,
        _ => ((count as f64 * (x - start) / (end - start)) as i64).saturating_add(1),
    })
}

fn has_logarithm(x: f64) -> bool {
    x > 0.0 || x.is_nan()
}

fn logarithm(call: Call, function: fn(f64) -> f64) -> Result<Value> {
    call.map::<(f64,), _>(move |(x,)| has_logarithm(x).then(|| function(x)))
}

fn absolute(call: Call) -> Result<Value> {
    let value = operators::signed(&call)?;
    let data_type = value.data_type.clone();
    let zero = ScalarValue::new_zero(&data_type)?.to_scalar()?;
    let result = call.kernel(vec![value.clone()], data_type.clone(), move |args| {
        let values = args.array(0)?;
        let too_large = |_| crate::arithmetic::overflow("the absolute value of the smallest number", &data_type);
        Ok(zip(&cmp::lt(&values, &zero)?, &numeric::neg(&values).map_err(too_large)?, &values)?)
    });
    Ok(value.with(result.expr))
}

/// Numbers are unsigned and have 64 bits, unless the new base is given as a negative number.
fn convert_base(digits: &str, from: i32, to: i32) -> Result<Option<String>> {
    let (digits, base) = (digits.trim_matches(' '), to.unsigned_abs());
    if !(2..=36).contains(&from) || !(2..=36).contains(&base) || digits.is_empty() {
        return Ok(None);
    }
    let mut valid = digits.strip_prefix('-').unwrap_or(digits).chars().map_while(|c| c.to_digit(from as u32));
    let size = valid.try_fold(0_u64, |size, digit| size.checked_mul(from as u64)?.checked_add(digit.into()));
    let size = size.ok_or_else(|| Error::failed("integer overflow: the number given to conv has more than 64 bits"))?;
    let bits = if digits.starts_with('-') { size.wrapping_neg() } else { size };
    let (sign, size) = if to < 0 && (bits as i64) < 0 { ("-", bits.wrapping_neg()) } else { ("", bits) };
    let rests = std::iter::successors(Some(size), |rest| Some(rest / u64::from(base)).filter(|rest| *rest > 0));
    let digits: Vec<_> = rests.filter_map(|rest| char::from_digit((rest % u64::from(base)) as u32, base)).collect();
    Ok(Some(sign.chars().chain(digits.into_iter().rev()).collect::<String>().to_uppercase()))
}
