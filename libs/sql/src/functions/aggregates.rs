//! Aggregates of constant size, and how any aggregate is applied to a group or to a window's frame.
//!
//! `count`, `min`, `max` and `sum` are DataFusion's own, since the view planner maintains those four by name.

use std::sync::Arc;

use alluvium_core::Result;
use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::DataType::{self, Boolean, Float64, Int64};
use arrow::datatypes::{Float64Type, Int64Type};
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::{
    bit_and_or_xor as bits, correlation, covariance, first_last, min_max, regr, stddev, variance,
};
use datafusion::functions_window::nth_value;
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment, WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::{AggregateUDF, Expr, Volatility, WindowFunctionDefinition, lit};

use super::group::Group;
use super::{Call, Function, MANY, balanced, call, collecting, frames, function, structure, sums};
use crate::binding::Over;
use crate::{Kernel, Value, kernel};

/// The kernel that stands for `grouping()` until the binder knows the grouping sets. With no arguments it is `grouping_id()`.
pub(crate) const GROUPING: &str = "grouping";

pub(super) const GROUPING_FUNCTIONS: &[Function] = &[
    function("grouping", 1..=1, |c| c.env.cast(grouping(c.args), &DataType::Int8)),
    function("grouping_id", 0..=MANY, |c| Ok(grouping(c.args))),
];

pub(super) const FUNCTIONS: &[Function] = &[
    function("count", 1..=MANY, |c| c.group()?.count(&c.args)),
    function("count_if", 1..=1, |c| {
        let holds = Value::case(vec![(c.typed(0, &Boolean)?.expr, Value::literal(true))], Value::null(&Boolean)?);
        c.group()?.count(&[holds])
    }),
    function("approx_count_distinct", 1..=2, |c| match c.group()? {
        group if group.over.is_some() => collecting::count_distinct(&c),
        group => Group { distinct: true, ..group }.count(&c.args[..1]),
    }),
    function("min", 1..=1, |c| extreme(&c, min_max::min_udaf(), c.arg(0))),
    function("max", 1..=1, |c| extreme(&c, min_max::max_udaf(), c.arg(0))),
    function("bool_and, every", 1..=1, |c| extreme(&c, min_max::min_udaf(), c.typed(0, &Boolean)?)),
    function("bool_or, any, some", 1..=1, |c| extreme(&c, min_max::max_udaf(), c.typed(0, &Boolean)?)),
    function("first, first_value, any_value", 1..=2, |c| {
        end(c, first_last::first_value_udaf(), nth_value::first_value_udwf().into())
    }),
    function("last, last_value", 1..=2, |c| end(c, first_last::last_value_udaf(), nth_value::last_value_udwf().into())),
    function("max_by", 2..=3, |c| by_key(c, true, false)),
    function("min_by", 2..=3, |c| by_key(c, false, false)),
    function("bit_and", 1..=1, |c| of_bits(c, bits::bit_and_udaf())),
    function("bit_or", 1..=1, |c| of_bits(c, bits::bit_or_udaf())),
    function("bit_xor", 1..=1, |c| of_bits(c, bits::bit_xor_udaf())),
    function("stddev, stddev_samp, std", 1..=1, |c| statistic(c, stddev::stddev_udaf())),
    function("stddev_pop", 1..=1, |c| statistic(c, stddev::stddev_pop_udaf())),
    function("variance, var_samp", 1..=1, |c| statistic(c, variance::var_samp_udaf())),
    function("var_pop", 1..=1, |c| statistic(c, variance::var_pop_udaf())),
    function("covar_samp", 2..=2, |c| statistic(c, covariance::covar_samp_udaf())),
    function("covar_pop", 2..=2, |c| statistic(c, covariance::covar_pop_udaf())),
    function("corr", 2..=2, |c| statistic(c, correlation::corr_udaf())),
    function("regr_count", 2..=2, |c| c.group()?.count(&c.args)),
    function("regr_avgx", 2..=2, |c| paired_average(c, 1)),
    function("regr_avgy", 2..=2, |c| paired_average(c, 0)),
    function("regr_slope", 2..=2, |c| statistic(c, regr::regr_slope_udaf())),
    function("regr_intercept", 2..=2, |c| statistic(c, regr::regr_intercept_udaf())),
    function("regr_r2", 2..=2, r_squared),
    function("regr_sxx", 2..=2, |c| statistic(c, regr::regr_sxx_udaf())),
    function("regr_sxy", 2..=2, |c| statistic(c, regr::regr_sxy_udaf())),
    function("regr_syy", 2..=2, |c| statistic(c, regr::regr_syy_udaf())),
];

impl Call<'_> {
    pub(super) fn group(&self) -> Result<Group> {
        let written = self.written;
        let filter = written.filter.as_ref().map(|filter| self.env.condition(self.binder.expr(filter, self.scope)?));
        let filter = filter.transpose()?.map(|filter| filter.expr);
        let is_nested = |expr: &Expr| matches!(expr, Expr::AggregateFunction(_) | Expr::WindowFunction(_));
        let mut inputs = self.args.iter().map(|arg| &arg.expr).chain(&filter);
        if written.over.is_none() && inputs.any(|expr| crate::exprs::contains(expr, is_nested)) {
            return Err(self.error("cannot hold another aggregate or a window function").with_help("use a subquery"));
        }
        let over = written.over.as_ref().map(|window| self.binder.over(window, self.scope)).transpose()?;
        Ok(Group { distinct: written.distinct, filter, order_by: Vec::new(), ignore_nulls: written.ignore_nulls, over })
    }
}

impl Group {
    pub fn apply(&self, function: Arc<AggregateUDF>, args: Vec<Value>, returns: DataType) -> Value {
        if let Some(over) = &self.over {
            return self.windowed(frames::for_frame(function, &args, &over.frame).into(), args, returns);
        }
        let (args, filter) = (args.into_iter().map(|arg| arg.expr).collect(), self.filter.clone().map(Box::new));
        let call =
            AggregateFunction::new_udf(function, args, self.distinct, filter, self.order_by.clone(), self.nulls());
        Value::new(Expr::AggregateFunction(call), returns)
    }

    pub fn windowed(&self, fun: WindowFunctionDefinition, args: Vec<Value>, returns: DataType) -> Value {
        let Over { partition_by, order_by, frame } = self.over.clone().unwrap_or_default();
        let params = WindowFunctionParams {
            args: args.into_iter().map(|arg| arg.expr).collect(),
            partition_by,
            order_by,
            window_frame: frame,
            filter: self.filter.clone().map(Box::new),
            null_treatment: self.nulls(),
            distinct: false,
        };
        Value::new(WindowFunction { fun, params }.into(), returns)
    }

    fn nulls(&self) -> Option<NullTreatment> {
        self.ignore_nulls.then_some(NullTreatment::IgnoreNulls)
    }

    /// Only those of the rows for which the condition holds.
    pub fn restricted(self, condition: Expr) -> Self {
        Self { filter: Some(self.filter.into_iter().fold(condition, Expr::and)), ..self }
    }

    /// The number of rows in which none of the values is NULL.
    pub fn count(&self, values: &[Value]) -> Result<Value> {
        let key = |value: &Value| if self.distinct { value.as_group_key() } else { Ok(value.clone()) };
        let counted = match values {
            [value] if value.data_type.is_null() => Value::null(&Boolean)?,
            [value] => key(value)?,
            _ => {
                let members = values.iter().enumerate().map(|(index, value)| Ok((index.to_string(), key(value)?)));
                let row = if self.distinct { structure(members.collect::<Result<_>>()?) } else { Value::literal(true) };
                let null = Value::null(&row.data_type)?;
                Value::case(vec![(none_is_null(values), row)], null)
            }
        };
        // DataFusion's set of nested values keeps each one's whole batch alive, so they are counted as bytes.
        let counted = if self.distinct && counted.data_type.is_nested() { as_bytes(counted) } else { counted };
        Ok(self.apply(count_udaf(), vec![counted], Int64))
    }
}

fn as_bytes(value: Value) -> Value {
    crate::kernel("as_bytes", (), vec![value], arrow::datatypes::DataType::Binary, |args| {
        let values = args.array(0)?;
        let bytes = crate::compare::comparable(&values)?.try_into_binary()?;
        Ok(arrow::compute::nullif(&bytes, &arrow::compute::is_null(&values)?)?)
    })
}

fn none_is_null(values: &[Value]) -> Expr {
    balanced(values.iter().map(|value| value.expr.clone().is_not_null()).collect(), Expr::and)
}

fn grouping(keys: Vec<Value>) -> Value {
    let misplaced = |_: &_| Err(alluvium_core::Error::invalid("grouping() needs ROLLUP, CUBE or GROUPING SETS"));
    Kernel::new(GROUPING, (), Int64, Volatility::Volatile, misplaced).call(keys)
}

fn extreme(call: &Call, function: Arc<AggregateUDF>, value: Value) -> Result<Value> {
    let (group, data_type) = (Group { distinct: false, ..call.group()? }, value.data_type.clone());
    if data_type.is_null() {
        let count = group.count(&[value])?;
        return Ok(call.kernel(vec![count], data_type, |args| Ok(Arc::new(arrow::array::NullArray::new(args.rows)))));
    } else if data_type.is_nested() || !value.is_own_key() {
        return by_key(call.clone().with(vec![value.clone(), value]), function.name() == "max", true);
    } else if !data_type.is_floating() {
        return Ok(value.with(group.apply(function, vec![value.as_key()?], data_type).expr));
    }
    // DataFusion's answer for NaN depends on the order of the rows, so floats are compared as integers of the same order.
    let flip = |bits: i64| bits ^ ((bits >> 63) & i64::MAX);
    let ordered = kernel("float_order", (), vec![call.env.cast(value, &Float64)?], Int64, move |args| {
        let order = |x: f64| flip(if x.is_nan() { f64::NAN } else { x }.to_bits() as i64);
        Ok(Arc::new(args.array(0)?.as_primitive::<Float64Type>().unary::<_, Int64Type>(order)) as ArrayRef)
    });
    Ok(kernel("float_of_order", (), vec![group.apply(function, vec![ordered], Int64)], data_type, move |args| {
        let float = |order: i64| f64::from_bits(flip(order) as u64);
        Ok(Arc::new(args.array(0)?.as_primitive::<Int64Type>().unary::<_, Float64Type>(float)))
    }))
}

/// The value of the first or the last row.
fn end(call: Call, of_group: Arc<AggregateUDF>, of_frame: WindowFunctionDefinition) -> Result<Value> {
    let call = call.or(1, false);
    let (group, value) = (call.group()?, call.arg(0));
    let ignore_nulls = group.ignore_nulls || call.constant::<bool, _>(1, |ignores| ignores)?;
    let group = Group { distinct: false, ignore_nulls, ..group };
    let found = match group.over.is_some() && group.filter.is_none() {
        true => group.windowed(of_frame, vec![value.clone()], value.data_type.clone()),
        false => group.apply(of_group, vec![value.clone()], value.data_type.clone()),
    };
    Ok(value.with(found.expr))
}

/// Of rows with equal keys, `max` and `min` take the first, while `max_by` and `min_by` take the last.
fn by_key(call: Call, is_max: bool, takes_first: bool) -> Result<Value> {
    if call.args.len() == 3 {
        return collecting::best_rows(&call, is_max);
    }
    let (group, key, value) = (call.group()?, call.args[1].as_order()?, call.arg(0));
    if group.over.is_some() {
        return Ok(value.with(collecting::by_key(&call, key, is_max, takes_first)?.expr));
    }
    let order_by = vec![key.expr.clone().sort(is_max != takes_first, true)];
    let group = Group { distinct: false, order_by, ..group }.restricted(key.expr.is_not_null());
    let end = if takes_first { first_last::first_value_udaf() } else { first_last::last_value_udaf() };
    Ok(value.with(group.apply(end, vec![value.clone()], value.data_type.clone()).expr))
}

fn of_bits(call: Call, function: Arc<AggregateUDF>) -> Result<Value> {
    let value = call::integer(&call, 0)?;
    let group = call.group()?;
    if group.distinct {
        return collecting::of_distinct(&call, function, vec![value.clone()], value.data_type);
    }
    Ok(group.apply(function, vec![value.clone()], value.data_type))
}

fn statistic(call: Call, function: Arc<AggregateUDF>) -> Result<Value> {
    let (group, args) = (call.group()?, call.all_typed(&[Float64, Float64][..call.args.len()])?);
    if group.distinct {
        return collecting::of_distinct(&call, function, args, Float64);
    }
    Ok(group.apply(function, args, Float64))
}

/// A level line fits perfectly, where DataFusion gives NULL.
fn r_squared(call: Call) -> Result<Value> {
    let [sxx, syy, fit] = [regr::regr_sxx_udaf(), regr::regr_syy_udaf(), regr::regr_r2_udaf()]
        .map(|function| statistic(call.clone(), function));
    let is_level = sxx?.expr.not_eq(lit(0.0)).and(syy?.expr.eq(lit(0.0)));
    Ok(Value::case(vec![(is_level, Value::literal(1.0))], fit?))
}

fn paired_average(call: Call, index: usize) -> Result<Value> {
    sums::average(&call, &call.group()?.restricted(none_is_null(&call.args)), call.number(index)?)
}
