//! Aggregates that need all the values of a group: the values are collected, and a function of the array gives the answer.

use std::collections::HashSet;
use std::sync::Arc;

use alluvium_api::Result;
use alluvium_api::rows::{self, Pairing};
use arrow::array::{Array, ArrayRef, AsArray, ListArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType::{self, Float64, Int64, Utf8};
use arrow::datatypes::Float64Type;
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::array_agg::array_agg_udaf;
use datafusion::logical_expr::AggregateUDF;
use itertools::Itertools;

use super::aggregates::Group;
use super::{Call, Function, frames, function, structure};
use crate::lift::Out;
use crate::lists::{self, Lists, Shape, comparable};
use crate::{Value, kernel};

pub(super) const FUNCTIONS: &[Function] = &[
    function("collect_list, array_agg", 1..=1, |c| collect(&c, c.group()?)),
    function("collect_set", 1..=1, |c| collect(&c, Group { distinct: true, ..c.group()? })),
    function("listagg, string_agg", 1..=2, |c| list_strings(c.or(1, ""))),
    function("mode", 0..=2, mode),
    function("median", 1..=1, |c| percentile(&c.or(1, 0.5), Method::Between, false)),
    function("percentile", 2..=2, |c| percentile(&c, Method::Between, false)),
    function("percentile_approx, approx_percentile", 2..=3, |c| percentile(&c, Method::Member, false)),
    function("percentile_cont", 1..=1, |c| ordered_percentile(c, Method::Between)),
    function("percentile_disc", 1..=1, |c| ordered_percentile(c, Method::MemberAsDouble)),
    function("skewness", 1..=1, |c| moments(c, |count, [m2, m3, _]| count.sqrt() * m3 / (m2 * m2 * m2).sqrt())),
    function("kurtosis", 1..=1, |c| moments(c, |count, [m2, _, m4]| count * m4 / (m2 * m2) - 3.0)),
];

/// Gives `finish` a row for each group, with those of its values that are not NULL.
fn summarise(
    call: &Call,
    group: Group,
    value: Value,
    returns: DataType,
    finish: impl Fn(&Lists) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Result<Value> {
    let detail =
        format!("{} {} {:?}", call.name, group.distinct, call.args.iter().skip(1).map(|arg| &arg.expr).collect_vec());
    let (distinct, item, to) = (group.distinct, value.data_type.clone(), returns.clone());
    let value = if distinct { value.as_key()? } else { value };
    let finish = move |groups: &ArrayRef| {
        rows::conform(&finish(&Lists::new(&present(groups, distinct)?))?, &to, Pairing::ByPosition)
    };
    let group = Group { distinct: false, ignore_nulls: false, ..group };
    if group.over.is_none() {
        let collected = group.apply(array_agg_udaf(), vec![value], rows::list(item));
        return Ok(kernel(call.name, detail, vec![collected], returns, move |args| finish(&args.array(0)?)));
    }
    let function = frames::of_frame(detail, returns.clone(), move |columns| {
        let offsets = OffsetBuffer::from_lengths([columns[0].len()]);
        let frame = ListArray::try_new(rows::element(item.clone()), offsets, columns[0].clone(), None)?;
        Ok(ScalarValue::try_from_array(&finish(&(Arc::new(frame) as _))?, 0)?)
    });
    Ok(group.windowed(function.into(), vec![value], returns))
}

/// The arrays without their NULLs, and perhaps without repeats. A group of no rows gets an empty array.
fn present(groups: &ArrayRef, distinct: bool) -> Result<ArrayRef> {
    let lists = Lists::new(groups);
    let (is_null, keys) = (lists.null_test(), distinct.then(|| comparable(&lists.values)).transpose()?);
    let (mut shape, mut kept, mut seen) = (Shape::default(), Vec::new(), HashSet::new());
    for row in 0..lists.len() {
        seen.clear();
        let is_wanted =
            |index: &usize| !is_null(*index) && keys.as_ref().is_none_or(|keys| seen.insert(keys.row(*index)));
        kept.extend(lists.get(row).unwrap_or_default().filter(is_wanted).map(|index| index as u64));
        shape.end_row(kept.len(), true)?;
    }
    shape.list(lists::take(&lists.values, &kept.into())?)
}

fn collect(call: &Call, group: Group) -> Result<Value> {
    let returns = rows::list(call.type_of(0).clone());
    // An empty frame has no accumulator, and so comes out as NULL.
    let is_framed = group.over.is_some();
    let collected =
        summarise(call, group, call.arg(0), returns.clone(), |groups| groups.rebuild(|_, all| Ok(Some(all))))?;
    Ok(if is_framed {
        kernel("or_empty", (), vec![collected], returns, |args| present(&args.array(0)?, false))
    } else {
        collected
    })
}

pub(super) fn count_distinct(call: &Call) -> Result<Value> {
    let count = summarise(call, Group { distinct: true, ..call.group()? }, call.arg(0), Int64, |groups| {
        i64::collect(groups.len(), |row| Ok(groups.get(row).map(|all| all.len() as i64)))
    })?;
    super::coalesce(&call.env, vec![count, Value::literal(0_i64)])
}

/// A statistic of DataFusion's, which it cannot compute for DISTINCT.
pub(super) fn of_distinct(call: &Call, function: Arc<AggregateUDF>) -> Result<Value> {
    if call.args.len() > 1 {
        return Err(call.error("cannot have DISTINCT"));
    }
    summarise(call, call.group()?, call.typed(0, &Float64)?, Float64, move |groups| {
        f64::collect(groups.len(), |row| {
            let all = groups.get(row).unwrap_or_default();
            Ok(match frames::run(&function, &[groups.values.slice(all.start, all.len())])? {
                ScalarValue::Float64(result) => result,
                _ => None,
            })
        })
    })
}

/// `max_by` and `min_by` over a frame.
pub(super) fn by_key(call: &Call, is_max: bool) -> Result<Value> {
    let pair = structure(vec![("value".to_owned(), call.arg(0)), ("key".to_owned(), call.arg(1))]);
    summarise(call, call.group()?, pair, call.type_of(0).clone(), move |groups| {
        let keys = groups.values.as_struct().column(1);
        let (nulls, keys) = (keys.logical_nulls(), comparable(keys)?);
        let best = groups.pick(|_, all| {
            let known = all.filter(|index| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*index)));
            Ok(if is_max {
                known.max_by_key(|index| keys.row(*index))
            } else {
                known.rev().min_by_key(|index| keys.row(*index))
            })
        })?;
        lists::child(&best, 0)
    })
}

fn list_strings(call: Call) -> Result<Value> {
    let separator = call.constant::<Option<crate::lift::Text>, _>(1, |text| text.unwrap_or_default().to_owned())?;
    let mut group = call.group()?;
    for key in &call.written.within_group {
        group
            .order_by
            .push(call.binder.expr(&key.value, call.scope)?.as_key()?.expr.sort(key.ascending, key.nulls_first));
    }
    if group.over.is_some() && !group.order_by.is_empty() {
        return Err(call.error("cannot have both WITHIN GROUP and OVER").with_help("put ORDER BY inside OVER"));
    }
    summarise(&call, group, call.typed(0, &Utf8)?, Utf8, move |groups| {
        let strings = groups.values.as_string::<i32>();
        String::collect(groups.len(), |row| {
            Ok(groups
                .get(row)
                .filter(|all| !all.is_empty())
                .map(|all| all.map(|index| strings.value(index)).join(&separator)))
        })
    })
}

/// The one key of WITHIN GROUP, and whether it descends.
fn within_group(call: &Call) -> Result<(Value, bool)> {
    match &call.written.within_group[..] {
        [key] => Ok((call.binder.expr(&key.value, call.scope)?, !key.ascending)),
        _ => Err(call.error("needs WITHIN GROUP (ORDER BY ...) with one key")),
    }
}

/// Of values that are equally frequent, the first in order.
fn mode(call: Call) -> Result<Value> {
    let (value, descends) = match call.args.first() {
        Some(_) if !call.written.within_group.is_empty() => return Err(call.error("takes an argument or WITHIN GROUP")),
        Some(value) => (value.clone(), false),
        None => within_group(&call)?,
    };
    let call = call.with(vec![value.clone(), Value::literal(descends)]);
    summarise(&call, call.group()?, value.as_key()?, value.data_type, move |groups| {
        let keys = comparable(&groups.values)?;
        groups.pick(|_, all| {
            let sorted = all.sorted_by_key(|index| keys.row(*index));
            let runs = sorted.dedup_by_with_count(|a, b| keys.row(*a) == keys.row(*b));
            let best =
                if descends { runs.max_by_key(|run| run.0) } else { runs.min_by_key(|run| std::cmp::Reverse(run.0)) };
            Ok(best.map(|(_, index)| index))
        })
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Method {
    /// Interpolates between the two nearest values.
    Between,
    Member,
    MemberAsDouble,
}

fn ordered_percentile(call: Call, method: Method) -> Result<Value> {
    let (value, descends) = within_group(&call)?;
    let args = vec![value, call.arg(0), Value::literal(descends)];
    percentile(&call.with(args), method, descends)
}

fn percentile(call: &Call, method: Method, descends: bool) -> Result<Value> {
    let (fractions, is_list) = (fractions(call)?, call.type_of(1).is_nested());
    let value = match method {
        Method::Member if call.type_of(0).is_temporal() => call.arg(0),
        Method::Member => call.number(0)?,
        _ => call.typed(0, &Float64)?,
    };
    let returns = if is_list { rows::list(value.data_type.clone()) } else { value.data_type.clone() };
    summarise(call, call.group()?, value, returns, move |groups| {
        let keys = comparable(&groups.values)?;
        let (mut shape, mut places) = (Shape::default(), Vec::new());
        for row in 0..groups.len() {
            let mut sorted = groups.get(row).unwrap_or_default().collect_vec();
            sorted.sort_unstable_by_key(|index| keys.row(*index));
            if descends {
                sorted.reverse();
            }
            if !sorted.is_empty() || !is_list {
                places.extend(fractions.iter().map(|fraction| place(&sorted, *fraction, method)));
            }
            shape.end_row(places.len(), !sorted.is_empty())?;
        }
        let found = match method {
            Method::Between => interpolate(&groups.values, &places)?,
            _ => lists::take(&groups.values, &places.iter().map(|place| Some(place.as_ref()?.below as u64)).collect())?,
        };
        if is_list { shape.list(found) } else { Ok(found) }
    })
}

fn fractions(call: &Call) -> Result<Vec<f64>> {
    let list = if call.type_of(1).is_nested() {
        call.arg(1)
    } else {
        super::array(&call.env, vec![call.typed(1, &Float64)?])?
    };
    let list = call.env.implicit(list, &rows::list(Float64))?.constant()?;
    let fractions = list.and_then(|list| list.as_list::<i32>().value(0).as_primitive::<Float64Type>().iter().collect());
    fractions
        .filter(|fractions: &Vec<f64>| fractions.iter().all(|fraction| (0.0..=1.0).contains(fraction)))
        .ok_or_else(|| call.error("needs constant fractions between 0 and 1"))
}

/// Two neighbours among the sorted values, and the rank that lies between them.
struct Place {
    below: usize,
    above: usize,
    rank: f64,
}

fn place(sorted: &[usize], fraction: f64, method: Method) -> Option<Place> {
    let last = sorted.len().checked_sub(1)?;
    let rank = match method {
        Method::Between => last as f64 * fraction,
        _ => ((sorted.len() as f64 * fraction).ceil() - 1.0).max(0.0),
    };
    Some(Place { below: sorted[rank as usize], above: sorted[rank.ceil() as usize], rank })
}

fn interpolate(values: &ArrayRef, places: &[Option<Place>]) -> Result<ArrayRef> {
    let values = values.as_primitive::<Float64Type>();
    let between = |Place { below, above, rank }: &Place| match (values.value(*below), values.value(*above)) {
        (low, high) if below == above || low == high => low,
        (low, high) => low + (rank - rank.floor()) * (high - low),
    };
    f64::collect(places.len(), |index| Ok(places[index].as_ref().map(between)))
}

/// `finish` gets the count, and the sums of the second to fourth powers of the distances from the mean.
fn moments(call: Call, finish: fn(f64, [f64; 3]) -> f64) -> Result<Value> {
    summarise(&call, call.group()?, call.typed(0, &Float64)?, Float64, move |groups| {
        let values = groups.values.as_primitive::<Float64Type>().values();
        f64::collect(groups.len(), |row| {
            let values = &values[groups.get(row).unwrap_or_default()];
            let mean = values.iter().sum::<f64>() / values.len() as f64;
            let sums = [2, 3, 4].map(|power| values.iter().map(|value| (value - mean).powi(power)).sum::<f64>());
            Ok((sums[0] != 0.0).then(|| finish(values.len() as f64, sums)))
        })
    })
}
