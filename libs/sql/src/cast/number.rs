//! Casts to numbers and between them. Booleans, timestamps and intervals count as numbers here.

use std::sync::Arc;

use alluvium_api::{Error, Result, rows};
use alluvium_pipeline::syntax::{Interval, Unit};
use arrow::array::{ArrayRef, AsArray, Decimal128Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Int64Type, i256};

use crate::decimal::{self, Rounding};
use crate::lift::{Micros, Out, Text, map_array};

pub fn parse_boolean(text: &str) -> Option<bool> {
    let is_any = |words: [&str; 5]| words.iter().any(|word| text.trim().eq_ignore_ascii_case(word));
    if is_any(["true", "t", "yes", "y", "1"]) {
        Some(true)
    } else {
        is_any(["false", "f", "no", "n", "0"]).then_some(false)
    }
}

/// Takes Java's suffixes, as in `1.5d`.
pub fn parse_float<T: std::str::FromStr>(text: &str) -> Option<T> {
    let text = text.trim();
    let bare = || {
        text.strip_suffix(['d', 'D', 'f', 'F']).filter(|bare| bare.ends_with(|c: char| c.is_ascii_digit() || c == '.'))
    };
    text.parse().ok().or_else(|| bare()?.parse().ok())
}

/// With `drops_fraction`, `12.7` is read as the integer 12.
pub(super) fn from_text(array: &ArrayRef, to: &DataType, drops_fraction: bool) -> Result<ArrayRef> {
    let whole = |text: &str| match text.trim().split_once('.') {
        Some((whole, fraction)) if drops_fraction && fraction.bytes().all(|byte| byte.is_ascii_digit()) => {
            if matches!(whole, "" | "-" | "+") { Some(0) } else { whole.parse::<i64>().ok() }
        }
        _ => text.trim().parse().ok(),
    };
    match to {
        DataType::Boolean => map_array::<Text, _>(array, parse_boolean),
        DataType::Float32 => map_array::<Text, _>(array, parse_float::<f32>),
        DataType::Float64 => map_array::<Text, _>(array, parse_float::<f64>),
        DataType::Duration(_) => map_array::<Text, _>(array, |text| Interval::parse(text).ok()?.micros().map(Micros)),
        DataType::Decimal128(..) => {
            exact(array.as_string::<i32>().iter().map(|text| decimal::parse(text?.trim())), to, Rounding::HalfUp)
        }
        _ => Ok(cast(&map_array::<Text, _>(array, whole)?, to)?),
    }
}

/// `unit` is the smallest unit of an interval, which is what its number counts.
pub(super) fn convert(array: &ArrayRef, to: &DataType, unit: Option<Unit>) -> Result<ArrayRef> {
    use DataType::*;
    let from = array.data_type();
    let longs = || {
        Ok::<_, Error>(
            cast(&if *from == rows::YEAR_MONTH { cast(array, &Int32)? } else { array.clone() }, &Int64)?
                .as_primitive::<Int64Type>()
                .clone(),
        )
    };
    let scaled = |scale: i32| move |value: Option<i64>| Some((i256::from(value?), scale));
    match (from, to) {
        (Float32 | Float64, _) => from_floats(array, to),
        (Decimal128(_, scale), _) => {
            let values = array
                .as_primitive::<Decimal128Type>()
                .iter()
                .map(|value| Some((i256::from_i128(value?), i32::from(*scale))));
            exact(values, to, Rounding::Down)
        }
        (Timestamp(..), _) => exact(longs()?.iter().map(scaled(6)), to, Rounding::Floor),
        (Duration(_) | Interval(_), _) => {
            match unit.unwrap_or(if *from == rows::YEAR_MONTH { Unit::Month } else { Unit::Second }) {
                Unit::Second => exact(longs()?.iter().map(scaled(6)), to, Rounding::Down),
                unit => {
                    exact(longs()?.iter().map(|value| Some(value? / unit.length())).map(scaled(0)), to, Rounding::Down)
                }
            }
        }
        (_, Decimal128(..) | Timestamp(..) | Duration(_)) => exact(longs()?.iter().map(scaled(0)), to, Rounding::Down),
        _ => Ok(cast(array, to)?),
    }
}

fn from_floats(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let doubles = cast(array, &DataType::Float64)?;
    let whole =
        |value: f64| (value.is_nan() || (i64::MIN as f64..=i64::MAX as f64).contains(&value)).then_some(value as i64);
    match to {
        DataType::Decimal128(..) => {
            let values = doubles
                .as_primitive::<arrow::datatypes::Float64Type>()
                .iter()
                .map(|value| decimal::parse(&format!("{:e}", value?)));
            exact(values, to, Rounding::HalfUp)
        }
        DataType::Timestamp(..) | DataType::Duration(_) => {
            relabel(&map_array::<f64, _>(&doubles, |seconds| whole(seconds * 1e6).filter(|_| seconds.is_finite()))?, to)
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
        DataType::Timestamp(..) | DataType::Duration(_) => {
            relabel(&i64::collect(rows, |_| Ok(next().and_then(|value| long(value, 6))))?, to)
        }
        _ => Ok(cast(&i64::collect(rows, |_| Ok(next().and_then(|value| long(value, 0))))?, to)?),
    }
}
