//! Casts to numbers and between them. Booleans, timestamps and intervals count as numbers here.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use alluvium_core::{Result, rows};
use alluvium_formats::decimal::{self, Rounding};
use alluvium_formats::scalars::{bare, parse_boolean, parse_float};
use alluvium_formats::time::{SECOND, trimmed};
use alluvium_syntax::Unit;
use arrow::array::{ArrayRef, AsArray, Decimal128Array, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Int64Type, i256};
use regex::Regex;

use crate::lift::{Out, Text, map_array};

/// Java reads a decimal in the digits of any script, up to U+FFFF.
fn with_ascii_digits(text: &str) -> Cow<'_, str> {
    static DIGIT: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"[\d&&\x80-\uFFFF]").ok());
    let Some(digit) = DIGIT.as_ref().filter(|_| !text.is_ascii()) else { return text.into() };
    // Each script has its digits in a row, from zero up.
    digit.replace_all(text, |found: &regex::Captures| {
        let below = found[0].chars().flat_map(|own| ('\0'..own).rev());
        (below.take_while(|other| digit.is_match(other.encode_utf8(&mut [0; 4]))).count() % 10).to_string()
    })
}

/// With `drops_fraction`, `12.7` is read as the integer 12.
pub(super) fn from_text(array: &ArrayRef, to: &DataType, drops_fraction: bool) -> Result<ArrayRef> {
    let whole = |text: &str| match trimmed(text).split_once('.') {
        Some((whole, fraction)) if drops_fraction && fraction.bytes().all(|byte| byte.is_ascii_digit()) => {
            if matches!(whole, "" | "-" | "+") { Some(0) } else { whole.parse::<i64>().ok() }
        }
        _ => trimmed(text).parse().ok(),
    };
    match to {
        DataType::Boolean => map_array::<Text, _>(array, parse_boolean),
        DataType::Float32 => map_array::<Text, _>(array, parse_float::<f32>),
        DataType::Float64 => map_array::<Text, _>(array, parse_float::<f64>),
        DataType::Decimal128(..) => exact(
            array.as_string::<i32>().iter().map(|text| decimal::parse(&with_ascii_digits(bare(text?)))),
            to,
            Rounding::HalfUp,
        ),
        _ => Ok(cast(&map_array::<Text, _>(array, whole)?, to)?),
    }
}

/// The integers that stand for the values: microseconds, days or months for times and intervals.
pub(crate) fn longs(array: &ArrayRef) -> Result<Int64Array> {
    let array = if *array.data_type() == rows::YEAR_MONTH { relabel(array, &DataType::Int32)? } else { array.clone() };
    Ok(cast(&array, &DataType::Int64)?.as_primitive::<Int64Type>().clone())
}

fn scaled(scale: i32) -> impl Fn(Option<i64>) -> Option<(i256, i32)> {
    move |value| Some((i256::from(value?), scale))
}

/// With `is_lenient`, NaN is the integer 0, and a double that is too large is the last timestamp.
pub(super) fn convert(array: &ArrayRef, to: &DataType, is_lenient: bool) -> Result<ArrayRef> {
    use DataType::*;
    if let (Some((precision, scale)), Decimal128(..), Some((wider, finer))) =
        (decimal::digits(array.data_type()), to, decimal::digits(to))
        && (0..=wider - precision).contains(&(finer - scale))
    {
        let factor = decimal::POWERS[(finer - scale) as usize];
        let widened: Decimal128Array = match array.as_primitive_opt::<Decimal128Type>() {
            Some(decimals) if factor == 1 => decimals.clone(),
            Some(decimals) => decimals.unary(|digits| digits.wrapping_mul(factor)),
            None => longs(array)?.unary(|whole| i128::from(whole).wrapping_mul(factor)),
        };
        return Ok(Arc::new(widened.with_data_type(to.clone())));
    }
    match (array.data_type(), to) {
        (Float32 | Float64, _) => from_floats(array, to, is_lenient),
        (Decimal128(_, scale), _) => {
            let values = array
                .as_primitive::<Decimal128Type>()
                .iter()
                .map(|value| Some((i256::from_i128(value?), i32::from(*scale))));
            exact(values, to, Rounding::Down)
        }
        (Timestamp(..) | Time64(_), _) => exact(longs(array)?.iter().map(scaled(6)), to, Rounding::Floor),
        // TRUE is one microsecond.
        (Boolean, Timestamp(..)) => relabel(&cast(array, &Int64)?, to),
        (_, Timestamp(..)) => {
            relabel(&(Arc::new(longs(array)?.unary::<_, Int64Type>(|seconds| seconds.saturating_mul(SECOND))) as _), to)
        }
        (_, Decimal128(..)) => exact(longs(array)?.iter().map(scaled(0)), to, Rounding::Down),
        _ => Ok(cast(array, to)?),
    }
}

/// The number counts the interval's last unit.
pub(super) fn from_interval(array: &ArrayRef, unit: Unit, to: &DataType) -> Result<ArrayRef> {
    let (length, scale) = if unit == Unit::Second { (1, 6) } else { (unit.length(), 0) };
    exact(longs(array)?.iter().map(|value| Some(value? / length)).map(scaled(scale)), to, Rounding::Down)
}

pub(super) fn to_interval(array: &ArrayRef, unit: Unit, to: &DataType) -> Result<ArrayRef> {
    let (precision, scale) = decimal::digits(array.data_type()).unwrap_or_default();
    let counts = cast(array, &decimal::bounded(precision, scale))?;
    let lengths = counts.as_primitive::<Decimal128Type>().unary_opt::<_, Int64Type>(|count| {
        let length = decimal::rescale(i256::from_i128(count) * i256::from(unit.length()), scale, 0, Rounding::HalfUp)?;
        length.to_i128()?.try_into().ok()
    });
    relabel(&cast(&lengths, if *to == rows::YEAR_MONTH { &DataType::Int32 } else { &DataType::Int64 })?, to)
}

fn from_floats(array: &ArrayRef, to: &DataType, is_lenient: bool) -> Result<ArrayRef> {
    let doubles = cast(array, &DataType::Float64)?;
    let whole = |value: f64| {
        ((is_lenient && value.is_nan()) || (i64::MIN as f64..=i64::MAX as f64).contains(&value)).then_some(value as i64)
    };
    match to {
        DataType::Decimal128(..) => {
            let values = doubles
                .as_primitive::<arrow::datatypes::Float64Type>()
                .iter()
                .map(|value| decimal::parse(&format!("{:e}", value?)));
            exact(values, to, Rounding::HalfUp)
        }
        DataType::Timestamp(..) => {
            let micros = |seconds: f64| if is_lenient { Some((seconds * 1e6) as i64) } else { whole(seconds * 1e6) };
            relabel(&map_array::<f64, _>(&doubles, |seconds| micros(seconds).filter(|_| seconds.is_finite()))?, to)
        }
        _ if to.is_integer() => Ok(cast(&map_array::<f64, _>(&doubles, whole)?, to)?),
        _ => Ok(cast(&doubles, to)?),
    }
}

/// The same integers under another type.
pub(crate) fn relabel(micros: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(arrow::array::make_array(micros.to_data().into_builder().data_type(to.clone()).build()?))
}

/// From digits and their scale. `to_whole` is how a fraction is dropped for an integer type.
fn exact(
    mut values: impl ExactSizeIterator<Item = Option<(i256, i32)>>,
    to: &DataType,
    to_whole: Rounding,
) -> Result<ArrayRef> {
    let rows = values.len();
    let mut next = || values.next().flatten();
    let long = |(value, from), scale| i64::try_from(decimal::rescale(value, from, scale, to_whole)?.to_i128()?).ok();
    match *to {
        DataType::Boolean => bool::collect(rows, |_| Ok(next().map(|(value, _)| value != i256::ZERO))),
        DataType::Float32 | DataType::Float64 => {
            Ok(cast(&f64::collect(rows, |_| Ok(next().map(|(value, scale)| decimal::to_float(value, scale))))?, to)?)
        }
        DataType::Decimal128(precision, scale) => {
            let digits = |(value, from)| {
                decimal::fit(decimal::rescale(value, from, scale.into(), Rounding::HalfUp)?, precision.into())
            };
            Ok(Arc::new(
                (0..rows).map(|_| next().and_then(digits)).collect::<Decimal128Array>().with_data_type(to.clone()),
            ))
        }
        DataType::Timestamp(..) => relabel(&i64::collect(rows, |_| Ok(next().and_then(|value| long(value, 6))))?, to),
        _ => Ok(cast(&i64::collect(rows, |_| Ok(next().and_then(|value| long(value, 0))))?, to)?),
    }
}
