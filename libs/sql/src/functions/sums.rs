//! `sum` and `avg`. DataFusion's sum wraps around, so exact numbers are added in a type that cannot overflow,
//! and the total is checked when it is given Spark's type.

use std::sync::Arc;

use alluvium_core::{Result, rows};
use alluvium_formats::decimal::{self, Rounding};
use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array};
use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;
use arrow::datatypes::{Decimal128Type, Int64Type, i256};
use datafusion::functions_aggregate::sum::sum_udaf;

use super::group::Group;
use super::intervals::{holds, of_lengths};
use super::{Call, Function, function, operators};
use crate::arithmetic::{Arithmetic, overflow};
use crate::cast::{has_units, longs};
use crate::lift::Out;
use crate::{Value, kernel};

/// Decimals of more digits than this are added in two halves.
const MAX_WHOLE_DIGITS: u8 = 28;
const HALF: i128 = 10_i128.pow(19);

pub(super) const FUNCTIONS: &[Function] = &[
    function("sum", 1..=1, sum),
    function("try_sum", 1..=1, |c| sum(c.lenient())),
    function("avg, mean", 1..=1, |c| average(&c, &c.group()?, addend(&c)?)),
    function("try_avg", 1..=1, |c| {
        let call = c.lenient();
        average(&call, &call.group()?, addend(&call)?)
    }),
];

/// A timestamp counts as its seconds since 1970.
fn addend(call: &Call) -> Result<Value> {
    if *call.type_of(0) == rows::timestamp() { call.env.cast(call.arg(0), &Float64) } else { operators::signed(call) }
}

fn sum(call: Call) -> Result<Value> {
    let (group, value) = (call.group()?, addend(&call)?);
    let (env, or_null) = (call.env, call.name == "try_sum");
    match value.data_type {
        Int8 | Int16 | Int32 => Ok(group.apply(sum_udaf(), vec![env.cast(value, &Int64)?], Int64)),
        Float32 | Float64 => Ok(group.apply(sum_udaf(), vec![as_double(&call, &group, value)?], Float64)),
        Decimal128(precision, scale) => {
            let returns = decimal::bounded(i32::from(precision) + 10, scale.into());
            Ok(exact(&call, totals(&group, value)?, returns.clone(), move |totals| {
                decimals(totals.iter().copied(), &returns, || env.decimal_overflow(&returns))
            }))
        }
        _ => {
            let returns = value.data_type.clone();
            let total = exact(&call, totals(&group, value.clone())?, returns.clone(), move |totals| {
                let narrow = |total| narrowed(total, &returns, or_null);
                of_lengths(&i64::collect(totals.len(), |row| totals[row].map_or(Ok(None), narrow))?, &returns)
            });
            Ok(value.with(total.expr))
        }
    }
}

/// The total of bigints or intervals, which must fit their type.
fn narrowed(total: i256, data_type: &DataType, or_null: bool) -> Result<Option<i64>> {
    match total.to_i128().and_then(|total| i64::try_from(total).ok()).filter(|total| holds(data_type, *total)) {
        None if !or_null => Err(overflow(&format!("the sum {total}"), data_type)),
        long => Ok(long),
    }
}

pub(super) fn average(call: &Call, group: &Group, value: Value) -> Result<Value> {
    let (env, or_null) = (call.env, call.name == "try_avg");
    let count = group.count(std::slice::from_ref(&value))?;
    let (returns, shift) = match value.data_type {
        Int8 | Int16 | Int32 | Float32 | Float64 => {
            let added =
                if value.data_type.is_integer() { env.cast(value, &Int64)? } else { as_double(call, group, value)? };
            let total = group.apply(sum_udaf(), vec![added.clone()], added.data_type);
            return env.arithmetic(total, Arithmetic::Divide, count, true);
        }
        Int64 => (Float64, 0),
        Decimal128(precision, scale) => {
            let (precision, scale) = (i32::from(precision), i32::from(scale));
            (decimal::bounded(precision + 4, scale + 4), (decimal::MAX_DIGITS - scale).min(4))
        }
        ref interval => (interval.clone(), 0),
    };
    let args = totals(group, value)?.into_iter().chain([count]).collect();
    Ok(call.kernel(args, returns.clone(), move |args| {
        let mut parts = args.arrays()?;
        let counts = parts.remove(parts.len() - 1);
        let mut pairs =
            joined(&parts).into_iter().zip(counts.as_primitive::<Int64Type>()).map(|(total, count)| total.zip(count));
        let divide = |(total, count): (i256, i64)| {
            decimal::divide(total.checked_mul(decimal::power(shift)?)?, count.into(), Rounding::HalfUp)
        };
        match returns {
            Float64 => {
                let mean = |(total, count)| decimal::to_float(total, 0) / count as f64;
                Ok(Arc::new(pairs.map(|pair| pair.map(mean)).collect::<arrow::array::Float64Array>()))
            }
            Decimal128(..) => decimals(pairs.map(|pair| divide(pair?)), &returns, || env.decimal_overflow(&returns)),
            _ => {
                let mean = |(total, count)| {
                    Ok(narrowed(total, &returns, or_null)?
                        .and(divide((total, count)))
                        .map(|mean| mean.as_i128() as i64))
                };
                of_lengths(&i64::collect(counts.len(), |_| pairs.next().flatten().map_or(Ok(None), mean))?, &returns)
            }
        }
    }))
}

fn as_double(call: &Call, group: &Group, value: Value) -> Result<Value> {
    let double = call.env.cast(value, &Float64)?;
    Ok(if group.distinct { double.normalised() } else { double })
}

/// The sum of a bigint, decimal or interval as one decimal, or as its high and its low digits.
fn totals(group: &Group, value: Value) -> Result<Vec<Value>> {
    const WIDE: DataType = Decimal128(20, 0);
    let add = |value: Value| {
        let (precision, scale) = decimal::digits(&value.data_type).unwrap_or_default();
        group.apply(sum_udaf(), vec![value], decimal::bounded(precision + 10, scale))
    };
    let half = |name, part: fn(i128) -> i128| {
        add(kernel(name, (), vec![value.clone()], WIDE, move |args| {
            Ok(Arc::new(
                args.array(0)?.as_primitive::<Decimal128Type>().unary::<_, Decimal128Type>(part).with_data_type(WIDE),
            ))
        }))
    };
    Ok(match value.data_type {
        // Halves of distinct values need not be distinct.
        Decimal128(precision, scale) if precision > MAX_WHOLE_DIGITS && group.distinct => {
            let wide = Decimal256(precision + 1, scale);
            let widened = kernel("widen", (), vec![value], wide.clone(), |args| args.array(0));
            vec![group.apply(sum_udaf(), vec![widened], Decimal256(precision + 11, scale))]
        }
        Decimal128(precision, _) if precision > MAX_WHOLE_DIGITS => {
            // Dividing 128 bits is slow, and seldom needed.
            vec![
                half("high_digits", |digits| if digits.unsigned_abs() < HALF as u128 { 0 } else { digits / HALF }),
                half("low_digits", |digits| if digits.unsigned_abs() < HALF as u128 { digits } else { digits % HALF }),
            ]
        }
        Decimal128(..) => vec![add(value)],
        Interval(_) if !has_units(&value.data_type) => return Err(value.mismatch("a number")),
        _ => vec![add(kernel("widen", (), vec![value], WIDE, |args| {
            Ok(Arc::new(longs(&args.array(0)?)?.unary::<_, Decimal128Type>(i128::from).with_data_type(WIDE)))
        }))],
    })
}

/// Puts the parts that [`totals`] gives together again.
fn joined(parts: &[ArrayRef]) -> Vec<Option<i256>> {
    if let Some(wide) = parts[0].as_primitive_opt::<arrow::datatypes::Decimal256Type>() {
        return wide.iter().collect();
    }
    let total = |row| {
        parts.iter().map(|part| part.as_primitive::<Decimal128Type>()).try_fold(i256::ZERO, |total, part| {
            part.is_valid(row).then(|| total * i256::from_i128(HALF) + i256::from_i128(part.value(row)))
        })
    };
    (0..parts[0].len()).map(total).collect()
}

fn exact(
    call: &Call,
    parts: Vec<Value>,
    returns: DataType,
    finish: impl Fn(&[Option<i256>]) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Value {
    call.kernel(parts, returns, move |args| finish(&joined(&args.arrays()?)))
}

fn decimals(
    values: impl Iterator<Item = Option<i256>>,
    returns: &DataType,
    too_large: impl Fn() -> Result<Option<i128>>,
) -> Result<ArrayRef> {
    let (precision, _) = decimal::digits(returns).unwrap_or_default();
    let fit = |value| decimal::fit(value, precision).map_or_else(&too_large, |digits| Ok(Some(digits)));
    let values: Decimal128Array = values.map(|value| value.map_or(Ok(None), fit)).collect::<Result<_>>()?;
    Ok(Arc::new(values.with_data_type(returns.clone())))
}
