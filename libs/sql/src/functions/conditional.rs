//! Choosing among values, and casts that are written as functions. A branch that is not chosen cannot fail.

use std::cmp::Ordering;

use alluvium_core::{Error, Result};
use alluvium_syntax::{Facet, parse_type};
use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::compute::is_not_null;
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;
use datafusion::logical_expr::{Expr, Operator};
use itertools::Itertools;

use super::{Call, Function, MANY, function};
use crate::compare::{self};
use crate::lift::Text;
use crate::value::Formula;
use crate::{Env, Value, kernel, types};

const CASTS: &str = "bigint, binary, boolean, date, decimal, double, float, int, smallint, string, timestamp, tinyint";

pub(super) const FUNCTIONS: &[Function] = &[
    function("if, iff", 3..=3, |c| choose(&c.env, vec![c.typed(0, &Boolean)?.expr], c.args[1..].to_vec())),
    function("coalesce", 1..=MANY, |c| coalesce(&c.env, c.args)),
    function("nvl, ifnull", 2..=2, |c| coalesce(&c.env, c.args)),
    function("nvl2", 3..=3, |c| choose(&c.env, vec![c.arg(0).expr.is_not_null()], c.args[1..].to_vec())),
    function("nullif", 2..=2, null_if),
    function("nullifzero", 1..=1, |c| null_if(c.or(1, 0))),
    function("zeroifnull", 1..=1, |c| coalesce(&c.env, vec![c.arg(0), Value::literal(0)])),
    function("greatest", 2..=MANY, |c| extreme(c, Ordering::Greater)),
    function("least", 2..=MANY, |c| extreme(c, Ordering::Less)),
    function("decode", 2..=MANY, |c| if c.args.len() == 2 { super::encodings::decode(c) } else { decode(c) }),
    function(CASTS, 1..=1, |c| c.env.cast_to(c.arg(0), &parse_type(c.name)?, &Facet::Plain, false)),
    function("typeof", 1..=1, |c| Ok(description(&c, &types::type_name(c.type_of(0), &c.args[0].facet, true)))),
    function("raise_error", 1..=1, |c| raise(&c, 0)),
    function("assert_true", 1..=2, |c| {
        let call = c.or(1, "the condition of assert_true does not hold");
        Ok(Value::case(vec![(call.typed(0, &Boolean)?.expr, Value::null(&Null)?)], raise(&call, 1)?))
    }),
];

pub(crate) fn is_cast(name: &str) -> bool {
    CASTS.split(", ").contains(&name)
}

/// CASE. `results` has one value for each condition, and perhaps one more for ELSE.
pub(crate) fn choose(env: &Env, conditions: Vec<Expr>, results: Vec<Value>) -> Result<Value> {
    let mut results = env.unify(results)?;
    let otherwise = if results.len() > conditions.len() {
        results.remove(conditions.len())
    } else {
        Value::null(&results[0].data_type)?
    };
    Ok(Value::case(conditions.into_iter().zip(results).collect(), otherwise))
}

pub(crate) fn coalesce(env: &Env, values: Vec<Value>) -> Result<Value> {
    let mut values = env.unify(values)?;
    let data_type = values[0].data_type.clone();
    let cannot_fail = |value: &Value| matches!(value.expr, Expr::Column(_)) || matches!(value.constant(), Ok(Some(_)));
    // CASE would draw a random value once to test it and again to give it.
    let is_random = values.iter().rev().skip(1).any(|value| value.expr.is_volatile());
    if data_type == Null || !(is_random || values[1..].iter().all(cannot_fail)) {
        let last = values.remove(values.len() - 1);
        return Ok(Value::case(
            values.into_iter().map(|value| (value.expr.clone().is_not_null(), value)).collect(),
            last,
        ));
    }
    let (count, facet) = (values.len(), values[0].facet.clone());
    Ok(kernel("coalesce", (), values, data_type, move |args| {
        (1..count).try_fold(args.array(0)?, |found, next| match found.null_count() {
            0 => Ok(found),
            _ => Ok(zip(&is_not_null(&found)?, &found, &*args.datum(next)?)?),
        })
    })
    .with_facet(facet))
}

/// Text about the type of the first argument.
pub(super) fn description(call: &Call, text: &str) -> Value {
    let name = Value::literal(text);
    // An aggregate has to stay in the query, since it decides how many rows there are.
    match crate::exprs::contains(&call.args[0].expr, |expr| matches!(expr, Expr::AggregateFunction(_))) {
        true => call.kernel(vec![name, call.arg(0)], Utf8, |args| args.array(0)),
        false => name,
    }
}

/// For a form that uses its first operand several times. If that is random, it is still drawn once.
pub(super) fn drawn_once(operands: Vec<Value>, build: impl FnOnce(Vec<Value>) -> Result<Value>) -> Result<Value> {
    if !operands[0].expr.is_volatile() {
        return build(operands);
    }
    let inputs = operands.iter().enumerate().map(|(index, operand)| Formula::input(index, operand)).collect_vec();
    let stand_in = |(operand, input): (&Value, &Value)| operand.expr.as_literal().map_or(input, |_| operand).clone();
    let body = build(operands.iter().zip(&inputs).map(stand_in).collect())?;
    let formula = Formula::new(&body, &inputs)?;
    let drawn = kernel("once", formula.clone(), operands, body.data_type, move |args| {
        formula.compute(args.arrays()?, args.rows)
    });
    Ok(drawn.with_facet(body.facet))
}

fn null_if(call: Call) -> Result<Value> {
    drawn_once(vec![call.arg(0).without_lengths(), call.arg(1)], |both| {
        let is_equal = call.env.compare(both[0].clone(), Operator::Eq, both[1].clone())?;
        Ok(Value::case(vec![(is_equal.expr, Value::null(call.type_of(0))?)], both[0].clone()))
    })
}

fn extreme(call: Call, wanted: Ordering) -> Result<Value> {
    let values = call.env.unify(call.args.clone())?;
    let (data_type, facet) = (values[0].as_key()?.data_type, values[0].facet.clone());
    let result = facet.clone();
    let best = call.kernel(values, data_type, move |args| {
        let better = |best: ArrayRef, next: &ArrayRef| {
            let compare = compare::comparator(next, &best, &facet)?;
            let wins = |row| next.is_valid(row) && (best.is_null(row) || compare(row, row) == wanted);
            Ok(zip(&(0..best.len()).map(wins).collect::<BooleanArray>(), next, &best)?)
        };
        args.arrays()?[1..].iter().try_fold(args.array(0)?, better)
    });
    Ok(best.with_facet(result))
}

fn decode(call: Call) -> Result<Value> {
    let (mut conditions, mut results) = (Vec::new(), Vec::new());
    for branch in call.args[1..].chunks(2) {
        if let [search, _] = branch {
            conditions.push(call.env.compare(call.arg(0), Operator::IsNotDistinctFrom, search.clone())?.expr);
        }
        results.extend(branch.last().cloned());
    }
    if conditions.len() == results.len() {
        // Spark's missing default is a NULL string, which makes every result a string.
        results.push(Value::null(&DataType::Utf8)?);
    }
    choose(&call.env, conditions, results)
}

fn raise(call: &Call, index: usize) -> Result<Value> {
    Ok(call.kernel(vec![call.typed(index, &Utf8)?], Null, |args| {
        let messages = args.array(0)?;
        match args.rows {
            0 => Ok(arrow::array::new_empty_array(&Null)),
            _ => {
                Err(Error::failed(<Text as crate::lift::In>::getter(&messages)(0).unwrap_or("raise_error was called")))
            }
        }
    }))
}
