//! Choosing among values, and casts that are written as functions. A branch that is not chosen cannot fail.

use std::cmp::Ordering;

use alluvium_api::{Error, Result};
use arrow::array::{Array, ArrayRef, BooleanArray, make_comparator};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{SortOptions, is_not_null};
use arrow::datatypes::DataType::{self, *};
use datafusion::logical_expr::{Expr, Operator};
use itertools::Itertools;

use super::{Call, Function, MANY, function};
use crate::compare::normalise_array;
use crate::lift::Text;
use crate::{Env, Value, kernel};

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
    function(CASTS, 1..=1, |c| c.env.cast(c.arg(0), &alluvium_pipeline::syntax::parse_type(c.name)?)),
    function("typeof", 1..=1, type_of),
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
    if data_type == Null || !values[1..].iter().all(cannot_fail) {
        let last = values.remove(values.len() - 1);
        return Ok(Value::case(
            values.into_iter().map(|value| (value.expr.clone().is_not_null(), value)).collect(),
            last,
        ));
    }
    let count = values.len();
    Ok(kernel("coalesce", (), values, data_type, move |args| {
        (1..count).try_fold(args.array(0)?, |found, next| match found.null_count() {
            0 => Ok(found),
            _ => Ok(zip(&is_not_null(&found)?, &found, &*args.datum(next)?)?),
        })
    }))
}

fn type_of(call: Call) -> Result<Value> {
    let name = Value::literal(call.args[0].type_name().as_str());
    // An aggregate has to stay in the query, since it decides how many rows there are.
    match crate::bind::contains(&call.args[0].expr, |expr| matches!(expr, Expr::AggregateFunction(_))) {
        true => Ok(call.kernel(vec![name, call.arg(0)], Utf8, |args| args.array(0))),
        false => Ok(name),
    }
}

fn null_if(call: Call) -> Result<Value> {
    let is_equal = call.env.compare(call.arg(0), Operator::Eq, call.arg(1))?;
    Ok(Value::case(vec![(is_equal.expr, Value::null(call.type_of(0))?)], call.arg(0)))
}

fn extreme(call: Call, wanted: Ordering) -> Result<Value> {
    let values = call.env.unify(call.args.clone())?;
    let data_type = values[0].as_key()?.data_type;
    Ok(call.kernel(values, data_type, move |args| {
        let better = |best: ArrayRef, next: &ArrayRef| {
            let compare = make_comparator(&normalise_array(next)?, &normalise_array(&best)?, SortOptions::default())?;
            let wins = |row| next.is_valid(row) && (best.is_null(row) || compare(row, row) == wanted);
            Ok(zip(&(0..best.len()).map(wins).collect::<BooleanArray>(), next, &best)?)
        };
        args.arrays()?[1..].iter().try_fold(args.array(0)?, better)
    }))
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
