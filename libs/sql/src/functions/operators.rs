//! Arithmetic, comparison, logic and bits.

use alluvium_core::Result;
use arrow::datatypes::DataType::{self, Int64};
use datafusion::logical_expr::{Expr, Operator};

use super::call::integer;
use super::conditional::drawn_once;
use super::intervals::{self, negative};
use super::logic::any_of;
use super::{Call, Function, MANY, all_of, balanced, function};
use crate::Value;
use crate::arithmetic::Arithmetic;
use crate::arithmetic::Arithmetic::*;
use crate::compare::pad_chars;
use crate::lift::Inputs;

pub(super) const FUNCTIONS: &[Function] = &[
    function("+, try_add", 2..=2, |c| arithmetic(c, Add)),
    function("-, try_subtract", 2..=2, |c| arithmetic(c, Subtract)),
    function("*, try_multiply", 2..=2, |c| arithmetic(c, Multiply)),
    function("/, try_divide", 2..=2, |c| arithmetic(c, Divide)),
    function("%, mod, try_mod", 2..=2, |c| arithmetic(c, Remainder)),
    function("pmod", 2..=2, |c| arithmetic(c, Modulo)),
    function("div", 2..=2, |c| arithmetic(c, Quotient)),
    // As PostgreSQL has them, for its clients.
    function("postgres /", 2..=2, postgres_quotient),
    function("postgres +", 2..=2, |c| arithmetic(dates_beside_intervals(c)?, Add)),
    function("postgres -", 2..=2, |c| match (c.type_of(0), c.type_of(1)) {
        (DataType::Date32, DataType::Date32 | DataType::Utf8) => (super::REGISTRY["datediff"].1.bind)(c),
        // The time that has passed, and not the difference of two clocks.
        (DataType::Timestamp(_, Some(_)), DataType::Timestamp(_, Some(_))) => {
            let mut in_utc = c;
            in_utc.env.zone = alluvium_formats::time::Zone::UTC;
            arithmetic(in_utc, Subtract)
        }
        _ => arithmetic(dates_beside_intervals(c)?, Subtract),
    }),
    function("negative", 1..=1, |c| Ok(negative(signed(&c)?))),
    function("positive", 1..=1, |c| signed(&c)),
    function("=", 2..=2, |c| compare(c, Operator::Eq)),
    function("!=", 2..=2, |c| compare(c, Operator::NotEq)),
    function("<=>, equal_null", 2..=2, |c| compare(c, Operator::IsNotDistinctFrom)),
    function("<", 2..=2, |c| compare(c, Operator::Lt)),
    function("<=", 2..=2, |c| compare(c, Operator::LtEq)),
    function(">", 2..=2, |c| compare(c, Operator::Gt)),
    function(">=", 2..=2, |c| compare(c, Operator::GtEq)),
    function("between", 3..=3, between),
    function("in", 2..=MANY, is_in),
    function("and", 2..=MANY, |c| Ok(Value::boolean(all_of(&c.env, terms(&c)?, c.scope)))),
    function("or", 2..=MANY, |c| Ok(Value::boolean(any_of(&c.env, terms(&c)?)))),
    function("not", 1..=1, |c| Ok(Value::boolean(!c.typed(0, &DataType::Boolean)?.expr))),
    function("isnull", 1..=1, |c| Ok(Value::boolean(c.arg(0).expr.is_null()))),
    function("isnotnull", 1..=1, |c| Ok(Value::boolean(c.arg(0).expr.is_not_null()))),
    function("&", 2..=2, |c| bitwise(c, Operator::BitwiseAnd)),
    function("|", 2..=2, |c| bitwise(c, Operator::BitwiseOr)),
    function("^", 2..=2, |c| bitwise(c, Operator::BitwiseXor)),
    function("~", 1..=1, |c| bitwise(c.or(1, -1_i8), Operator::BitwiseXor)),
    function("<<, shiftleft", 2..=2, |c| shift(c, i32::wrapping_shl, i64::wrapping_shl)),
    function(">>, shiftright", 2..=2, |c| shift(c, i32::wrapping_shr, i64::wrapping_shr)),
    function(">>>, shiftrightunsigned", 2..=2, |c| {
        shift(c, |x, by| (x as u32).wrapping_shr(by) as i32, |x, by| (x as u64).wrapping_shr(by) as i64)
    }),
    function("bit_count", 1..=1, |c| {
        let long = c.env.cast(c.arg(0), &Int64)?;
        c.with(vec![long]).map::<(i64,), _>(|(x,)| x.count_ones() as i32)
    }),
    function("bit_get, getbit", 2..=2, bit_get),
];

fn arithmetic(call: Call, operator: Arithmetic) -> Result<Value> {
    if call.args.iter().any(|arg| arg.data_type.is_temporal()) {
        return intervals::arithmetic(call, operator);
    }
    call.env.arithmetic(call.arg(0), operator, call.arg(1), call.name.starts_with("try_"))
}

/// The first argument, as a number or an interval.
pub(super) fn signed(call: &Call) -> Result<Value> {
    if intervals::is_interval(call.type_of(0)) { Ok(call.arg(0)) } else { call.number(0) }
}

fn compare(call: Call, operator: Operator) -> Result<Value> {
    call.env.compare(call.arg(0), operator, call.arg(1))
}

fn between(call: Call) -> Result<Value> {
    drawn_once(call.args.iter().cloned().map(Value::without_lengths).collect(), |operands| {
        let bound = |index: usize, operator| call.env.compare(operands[0].clone(), operator, operands[index].clone());
        Ok(Value::boolean(bound(1, Operator::GtEq)?.expr.and(bound(2, Operator::LtEq)?.expr)))
    })
}

fn is_in(mut call: Call) -> Result<Value> {
    if call.args[1..].iter().all(|item| !item.expr.any_column_refs()) {
        pad_chars(&mut call.args)?;
    }
    let keys = call.env.unify(call.args)?.iter().map(Value::as_key).collect::<Result<_>>()?;
    drawn_once(keys, |mut list| {
        let value = list.remove(0);
        if value.data_type.is_null() {
            return Ok(Value::boolean(call.env.compare(value.clone(), Operator::Eq, value)?.expr));
        }
        // DataFusion tries a list on no rows to see if it is constant, and a CASE then passes for its ELSE.
        let varies = list.iter().any(|item| crate::value::varies_by_row(&item.expr));
        let items = list.into_iter().map(|item| item.expr);
        Ok(Value::boolean(match varies || value.data_type.is_nested() {
            true => balanced(items.map(|item| value.expr.clone().eq(item)).collect(), Expr::or),
            false => value.expr.in_list(items.collect(), false),
        }))
    })
}

fn terms(call: &Call) -> Result<Vec<Expr>> {
    (0..call.args.len()).map(|index| Ok(call.typed(index, &DataType::Boolean)?.expr)).collect()
}

fn bitwise(call: Call, operator: Operator) -> Result<Value> {
    let both = call.env.unify(vec![integer(&call, 0)?, integer(&call, 1)?])?;
    // As a kernel, since DataFusion would simplify `x ^ x` to 0 even for NULL.
    let compute: fn(i64, i64) -> i64 = match operator {
        Operator::BitwiseAnd => |a, b| a & b,
        Operator::BitwiseOr => |a, b| a | b,
        _ => |a, b| a ^ b,
    };
    Ok(call.kernel(call.all_typed(&[Int64, Int64])?, both[0].data_type.clone(), move |args| {
        <(i64, i64)>::apply(args, &|(a, b)| compute(a, b))
    }))
}

fn shift(call: Call, int: fn(i32, u32) -> i32, long: fn(i64, u32) -> i64) -> Result<Value> {
    if *call.type_of(0) == Int64 {
        call.map::<(i64, i32), _>(move |(x, by)| long(x, by as u32))
    } else {
        call.map::<(i32, i32), _>(move |(x, by)| int(x, by as u32))
    }
}

fn bit_get(call: Call) -> Result<Value> {
    let bits = integer(&call, 0)?.data_type.primitive_width().unwrap_or(8) as i32 * 8;
    let bit = call.map::<(i64, i32), _>(move |(x, place)| match (0..bits).contains(&place) {
        true => Ok((x >> place) as i32 & 1),
        false => Err(alluvium_core::Error::failed(format!("a number of {bits} bits has no bit {place}"))),
    })?;
    call.env.cast(bit, &DataType::Int8)
}

/// Whole numbers give a whole number, and decimals get up to 20 digits after the point.
fn postgres_quotient(mut call: Call) -> Result<Value> {
    let is_exact = |index| call.type_of(index).is_integer() || call.type_of(index).is_decimal();
    let whole_digits = match call.type_of(0) {
        left if left.is_integer() && call.type_of(1).is_integer() => return arithmetic(call, Quotient),
        _ if !is_exact(0) || !is_exact(1) => return arithmetic(call, Divide),
        DataType::Decimal128(precision, scale) => *precision as i8 - scale,
        _ => 19,
    };
    let env = call.env;
    call.args[0] = env.cast(call.arg(0), &DataType::Decimal128(38, 38 - whole_digits))?;
    let quotient = arithmetic(call, Divide)?;
    match quotient.data_type {
        DataType::Decimal128(precision, scale @ 21..) => {
            env.cast(quotient, &DataType::Decimal128(precision + 21 - scale as u8, 20))
        }
        _ => Ok(quotient),
    }
}

/// PostgreSQL takes such a date for its midnight, in no time zone.
fn dates_beside_intervals(mut call: Call) -> Result<Call> {
    if call.args.iter().any(|arg| matches!(arg.data_type, DataType::Duration(_) | DataType::Interval(_))) {
        for arg in call.args.iter_mut().filter(|arg| arg.data_type == DataType::Date32) {
            *arg = call.env.cast(arg.clone(), &alluvium_core::rows::TIMESTAMP_NTZ)?;
        }
    }
    Ok(call)
}
