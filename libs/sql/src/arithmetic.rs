//! `+ - * / % DIV` on numbers. Integers never wrap, and division by zero is NULL outside ANSI mode.

use std::sync::Arc;

use Arithmetic::*;
use alluvium_core::{Error, Result, rows};
use alluvium_formats::decimal::{self, Rounding};
use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array};
use arrow::buffer::NullBuffer;
use arrow::compute::kernels::numeric;
use arrow::datatypes::{DataType, Decimal128Type, i256};

use crate::cast::OnFailure;
use crate::coerce::narrow_literal;
use crate::kernel;
use crate::kernel::Args;
use crate::lift::Inputs;
use crate::{Env, Value};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    /// `pmod`: a remainder that is not negative.
    Modulo,
    /// `DIV`.
    Quotient,
}

impl Env {
    /// With `or_null`, as in `try_add`, every failure is NULL.
    pub(crate) fn arithmetic(&self, left: Value, operator: Arithmetic, right: Value, or_null: bool) -> Result<Value> {
        let env = Env { ansi: self.ansi && !or_null, ..*self };
        let read = |text: Value, to: &DataType| match or_null && self.ansi {
            true => self.cast_with(text, to, OnFailure::AlwaysNull),
            false => self.cast(text, to),
        };
        let as_number = |value: Value, other: &DataType| match value.data_type {
            DataType::Null if other.is_numeric() => self.cast(value, other),
            DataType::Null if operator == Quotient => self.cast(value, &DataType::Int64),
            DataType::Utf8 if (self.ansi && other.is_integer()) || operator == Quotient => {
                read(value, &DataType::Int64)
            }
            DataType::Utf8 => read(value, &DataType::Float64),
            _ => self.number(narrow_literal(value, other)),
        };
        let left = as_number(left, &right.data_type)?;
        let right = as_number(right, &left.data_type)?;
        let common = self.widest([&left.data_type, &right.data_type])?;
        let both = |to: &DataType| Ok::<_, Error>(vec![self.cast(left.clone(), to)?, self.cast(right.clone(), to)?]);
        let name = format!("{operator:?}").to_lowercase();
        if let DataType::Decimal128(..) = common {
            return env.on_decimals(&name, left, operator, right);
        }
        if common.is_floating() && operator == Quotient {
            return Err(Error::invalid("DIV takes integers or decimals").with_help("use floor(a / b)"));
        }
        let detail = (env.ansi, or_null);
        Ok(match operator {
            Add | Subtract | Multiply if !or_null || common.is_floating() => {
                kernel(&name, detail, both(&common)?, common.clone(), move |args| {
                    let compute = [numeric::add, numeric::sub, numeric::mul][operator as usize];
                    compute(&*args.datum(0)?, &*args.datum(1)?).map_err(|error| {
                        overflow(&error.to_string().replace("Arithmetic overflow: Overflow happened on: ", ""), &common)
                    })
                })
            }
            _ if operator == Divide || common.is_floating() => {
                let returns = if operator == Divide { DataType::Float64 } else { common };
                kernel(&name, detail, both(&DataType::Float64)?, returns, move |args| {
                    <(f64, f64)>::apply(args, &|(a, b)| env.on_floats(a, operator, b))
                })
            }
            _ => {
                let returns = if operator == Quotient { DataType::Int64 } else { common };
                kernel(&name, detail, both(&DataType::Int64)?, returns.clone(), move |args| {
                    let longs = <(i64, i64)>::apply(args, &|(a, b)| env.on_integers(a, operator, b, or_null))?;
                    Ok(arrow::compute::cast(&longs, &returns)?)
                })
            }
        })
    }

    fn by_zero<T>(&self) -> Result<Option<T>> {
        self.invalid(|| "division by zero".to_owned())
    }

    fn on_floats(&self, a: f64, operator: Arithmetic, b: f64) -> Result<Option<f64>> {
        match operator {
            _ if b == 0.0 => self.by_zero(),
            Divide => Ok(Some(a / b)),
            Modulo if a % b < 0.0 => Ok(Some((a % b + b) % b)),
            _ => Ok(Some(a % b)),
        }
    }

    fn on_integers(&self, a: i64, operator: Arithmetic, b: i64, or_null: bool) -> Result<Option<i64>> {
        let result = match operator {
            Add => a.checked_add(b),
            Subtract => a.checked_sub(b),
            Multiply => a.checked_mul(b),
            _ if b == 0 => return self.by_zero(),
            Modulo if a.wrapping_rem(b) < 0 => Some((a % b).wrapping_add(b) % b),
            Remainder | Modulo => Some(a.wrapping_rem(b)),
            Divide | Quotient => a.checked_div(b),
        };
        if result.is_none() && !or_null { Err(overflow(&format!("{a} DIV {b}"), &DataType::Int64)) } else { Ok(result) }
    }

    fn on_decimals(self, name: &str, left: Value, operator: Arithmetic, right: Value) -> Result<Value> {
        let digits = |value: &Value| decimal::digits(&value.data_type).ok_or_else(|| value.mismatch("a decimal"));
        let ((p1, s1), (p2, s2)) = (digits(&left)?, digits(&right)?);
        let scale = s1.max(s2);
        let returns = match operator {
            Add | Subtract => decimal::adjusted((p1 - s1).max(p2 - s2) + scale + 1, scale),
            Multiply => decimal::adjusted(p1 + p2 + 1, s1 + s2),
            Divide => decimal::adjusted(p1 - s1 + s2 + (s1 + p2 + 1).max(6), (s1 + p2 + 1).max(6)),
            Remainder | Modulo => decimal::adjusted((p1 - s1).min(p2 - s2) + scale, scale),
            Quotient => decimal::bounded(decimal::MAX_DIGITS, 0),
        };
        let (precision, to) = decimal::digits(&returns).unwrap_or_default();
        let compute = move |a: i256, b: i256| {
            let aligned =
                || decimal::rescale(a, s1, scale, Rounding::Down).zip(decimal::rescale(b, s2, scale, Rounding::Down));
            let (exact, from) = match operator {
                Add => (aligned().map(|(a, b)| a + b)?, scale),
                Subtract => (aligned().map(|(a, b)| a - b)?, scale),
                Multiply => (a.checked_mul(b)?, s1 + s2),
                Divide => {
                    let shift = to - s1 + s2;
                    (
                        decimal::divide(
                            a.checked_mul(decimal::power(shift.max(0))?)?,
                            b.checked_mul(decimal::power((-shift).max(0))?)?,
                            Rounding::HalfUp,
                        )?,
                        to,
                    )
                }
                Remainder => (aligned().map(|(a, b)| a % b)?, scale),
                Modulo => (aligned().map(|(a, b)| if (a % b).is_negative() { (a % b + b) % b } else { a % b })?, scale),
                Quotient => (aligned().map(|(a, b)| a / b)?, 0),
            };
            decimal::fit(decimal::rescale(exact, from, to, Rounding::HalfUp)?, precision)
        };
        // Most values fit in 64 bits, and most results lose no digit.
        let [a_factor, b_factor] = [s1, s2].map(|own| i64::try_from(decimal::POWERS[(scale - own) as usize]).ok());
        let (factors, limit) = (a_factor.zip(b_factor), decimal::POWERS[precision as usize] as u128);
        let is_exact = to == if operator == Multiply { s1 + s2 } else { scale };
        let quickly = move |a: i128, b: i128| {
            let (a, b, (a_factor, b_factor)) =
                (i64::try_from(a).ok()?, i64::try_from(b).ok()?, factors.filter(|_| is_exact)?);
            let times = |a: i64, b: i64| i128::from(a) * i128::from(b);
            let exact = match operator {
                Add => times(a, a_factor) + times(b, b_factor),
                Subtract => times(a, a_factor) - times(b, b_factor),
                Multiply => times(a, b),
                _ => return None,
            };
            (exact.unsigned_abs() < limit).then_some(exact)
        };
        let operands = vec![self.cast(left, &decimal::bounded(p1, s1))?, self.cast(right, &decimal::bounded(p2, s2))?];
        let result = kernel(name, self.ansi, operands, returns.clone(), move |args| {
            map_decimals(args, &returns, quickly, |a, b| match b {
                0 if !matches!(operator, Add | Subtract | Multiply) => self.by_zero(),
                _ => compute(i256::from_i128(a), i256::from_i128(b))
                    .map_or_else(|| self.decimal_overflow(&returns), |digits| Ok(Some(digits))),
            })
        });
        if operator == Quotient { self.cast(result, &DataType::Int64) } else { Ok(result) }
    }

    pub(crate) fn decimal_overflow<T>(&self, data_type: &DataType) -> Result<Option<T>> {
        self.invalid(|| format!("a result does not fit in {}", rows::type_name(data_type)))
    }
}

/// `function` is used only if `quickly` has no result for some row.
fn map_decimals(
    args: &Args,
    returns: &DataType,
    quickly: impl Fn(i128, i128) -> Option<i128>,
    function: impl Fn(i128, i128) -> Result<Option<i128>>,
) -> Result<ArrayRef> {
    let ((a, a_stride), (b, b_stride)) = (args.strided(0)?, args.strided(1)?);
    let (a, b) = (a.as_primitive::<Decimal128Type>(), b.as_primitive::<Decimal128Type>());
    let mut is_done = true;
    let quick = (0..args.rows).map(|row| {
        let result = quickly(a.values()[row * a_stride], b.values()[row * b_stride]);
        is_done &= result.is_some();
        result.unwrap_or_default()
    });
    let (quick, is_null) = (quick.collect::<Vec<_>>(), |own: &Decimal128Array, stride| stride == 0 && own.is_null(0));
    if is_done && !is_null(a, a_stride) && !is_null(b, b_stride) {
        let nulls = NullBuffer::union(a.nulls().filter(|_| a_stride > 0), b.nulls().filter(|_| b_stride > 0));
        return Ok(Arc::new(Decimal128Array::new(quick.into(), nulls).with_data_type(returns.clone())));
    }
    let row = |row: usize| match a.is_valid(row * a_stride) && b.is_valid(row * b_stride) {
        true => function(a.value(row * a_stride), b.value(row * b_stride)),
        false => Ok(None),
    };
    Ok(Arc::new((0..args.rows).map(row).collect::<Result<Decimal128Array>>()?.with_data_type(returns.clone())))
}

pub(crate) fn overflow(what: &str, data_type: &DataType) -> Error {
    Error::failed(format!("integer overflow: {what} does not fit in {}", rows::type_name(data_type)))
        .with_help("CAST to a wider type first")
}
