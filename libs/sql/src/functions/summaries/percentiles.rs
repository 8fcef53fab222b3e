//! Percentiles, of numbers, intervals and times.

use alluvium_core::{Error, Result, rows};
use alluvium_syntax::Facet;
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType::{Float64, Int64};
use arrow::datatypes::Float64Type;
use itertools::Itertools;

use crate::Value;
use crate::cast::{has_units, longs};
use crate::compare::comparable;
use crate::functions::collecting::{summarise, within_group};
use crate::functions::intervals::{length, of_lengths};
use crate::functions::{Call, array, call, structure};
use crate::lift::{In, Out};
use crate::lists::{self, Lists, Shape};

/// Spark sorts this many values before it thins them out. Beyond that its estimate depends on their order.
const ESTIMATED_VALUES: usize = 50_000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Method {
    /// Interpolates between the two nearest values.
    Between,
    Member,
}

/// `percentile_cont` and `percentile_disc`.
pub(super) fn ordered(call: Call, method: Method) -> Result<Value> {
    let (value, descends) = within_group(&call)?;
    let args = vec![value, call.arg(0), Value::literal(1_i64), Value::literal(descends)];
    exact(&call.with(args), method, descends)
}

/// The third argument says how many times each value counts.
pub(super) fn exact(call: &Call, method: Method, descends: bool) -> Result<Value> {
    let (fractions, is_list) = (fractions(call)?, call.type_of(1).is_nested());
    let is_length = has_units(call.type_of(0)) || *call.type_of(0) == rows::TIME;
    let item = if is_length { call.type_of(0).clone() } else { Float64 };
    let value = if is_length { call.env.cast(length(call.arg(0)), &Float64)? } else { call.typed(0, &Float64)? };
    let weight = call.env.cast(call::integer(call, 2)?, &Int64)?;
    let is_weighted =
        weight.constant()?.is_none_or(|weight| longs(&weight).ok().is_none_or(|one| one.iter().ne([Some(1)])));
    let value =
        if is_weighted { structure(vec![("value".to_owned(), value), ("weight".to_owned(), weight)]) } else { value };
    let returns = if is_list { rows::list(item.clone()) } else { item.clone() };
    summarise(call, call.group()?, value, returns, move |groups| {
        let (mut shape, mut found) = (Shape::default(), Vec::new());
        let ranked = ranking(groups, descends)?;
        for row in 0..groups.len() {
            let (ranks, before) = (ranked(row)?, found.len());
            if !ranks.is_empty() || !is_list {
                found.extend(fractions.iter().map(|fraction| at(&ranks, *fraction, method)));
            }
            shape.end_row(found.len(), found.len() > before)?;
        }
        let found = match is_length {
            true => of_lengths(&i64::collect(found.len(), |index| Ok(found[index].map(|x| x as i64)))?, &item)?,
            false => f64::collect(found.len(), |index| Ok(found[index]))?,
        };
        if is_list { shape.list(found) } else { Ok(found) }
    })
}

/// For each group its values in order, each with the total weight up to and including it.
fn ranking(groups: &Lists, descends: bool) -> Result<impl Fn(usize) -> Result<Vec<(f64, i64)>>> {
    let (values, weights) = match groups.values.as_struct_opt() {
        Some(pairs) => (pairs.column(0), Some(longs(pairs.column(1))?)),
        None => (&groups.values, None),
    };
    let values = crate::compare::normalise_array(values)?;
    Ok(move |row| {
        let value = f64::getter(&values);
        let weight = |index| weights.as_ref().map_or(Some(1), |all| all.is_valid(index).then(|| all.value(index)));
        let pairs = groups.get(row).unwrap_or_default().filter_map(|index| value(index).zip(weight(index)));
        let mut pairs = pairs.filter(|(_, weight)| *weight != 0).collect_vec();
        pairs.sort_unstable_by(|a, b| if descends { b.0.total_cmp(&a.0) } else { a.0.total_cmp(&b.0) });
        let mut total = 0_i64;
        for (_, weight) in &mut pairs {
            total = total.checked_add(*weight).filter(|_| *weight > 0).ok_or_else(|| {
                Error::failed("the frequencies of a percentile must not be negative, and their sum must fit in bigint")
            })?;
            *weight = total;
        }
        Ok(pairs)
    })
}

fn at(ranks: &[(f64, i64)], fraction: f64, method: Method) -> Option<f64> {
    let (last, count) = *ranks.last()?;
    let value =
        |rank: f64| ranks.get(ranks.partition_point(|(_, total)| *total <= rank as i64)).map_or(last, |pair| pair.0);
    if method == Method::Member {
        return Some(value((count as f64 * fraction).ceil() - 1.0));
    }
    let rank = (count - 1) as f64 * fraction;
    let (low, high) = (value(rank), value(rank.ceil()));
    Some(if low == high || rank.fract() == 0.0 { low } else { low + rank.fract() * (high - low) })
}

/// `percentile_approx`, which gives one of the values.
pub(super) fn approximate(call: &Call) -> Result<Value> {
    let (fractions, is_list) = (fractions(call)?, call.type_of(1).is_nested());
    let accuracy = call.constant::<i64, _>(2, |accuracy| accuracy)?;
    if !(1..=i32::MAX.into()).contains(&accuracy) {
        return Err(call.error("needs an accuracy from 1 to 2147483647"));
    }
    let value = if call.type_of(0).is_temporal() { call.arg(0) } else { call.number(0)? };
    let facet = if is_list { Facet::of_parts(vec![value.facet.clone()]) } else { value.facet.clone() };
    let returns = if is_list { rows::list(value.data_type.clone()) } else { value.data_type.clone() };
    let found = summarise(call, call.group()?, value, returns, move |groups| -> Result<ArrayRef> {
        let keys = comparable(&groups.values)?;
        let (mut shape, mut places) = (Shape::default(), Vec::new());
        for row in 0..groups.len() {
            let sorted =
                groups.get(row).unwrap_or_default().sorted_unstable_by_key(|index| keys.row(*index)).collect_vec();
            let (ranks, before) = (estimates(sorted.len(), 1.0 / accuracy as f64, &fractions), places.len());
            if !sorted.is_empty() || !is_list {
                places.extend(ranks.into_iter().map(|rank| sorted.get(rank).map(|index| *index as u64)));
            }
            shape.end_row(places.len(), places.len() > before)?;
        }
        let found = lists::take(&groups.values, &places.into())?;
        if is_list { shape.list(found) } else { Ok(found) }
    })?;
    Ok(Value { facet, ..found })
}

/// The places among `count` sorted values that Greenwald and Khanna's summary gives, as Spark builds it.
fn estimates(count: usize, error: f64, fractions: &[f64]) -> Vec<usize> {
    let wanted = |fraction: f64| (fraction * count as f64).ceil() as usize;
    if !(2..ESTIMATED_VALUES).contains(&count) {
        return fractions.iter().map(|fraction| wanted(*fraction).saturating_sub(1)).collect();
    }
    let doubt = |rank: usize| if rank == 1 || rank == count { 0 } else { (2.0 * error * rank as f64) as usize };
    // From the top down, a value is dropped while the one that stands for it stays within the error.
    let (mut kept, mut head) = (vec![count], count);
    for rank in (1..count).rev() {
        if rank == 1 || (head - rank + 1 + doubt(head)) as f64 >= 2.0 * error * count as f64 {
            head = rank;
            kept.push(rank);
        }
    }
    kept.reverse();
    let slack = kept.iter().tuple_windows().map(|(before, rank)| rank - before + doubt(*rank)).max().unwrap_or(0) / 2;
    let estimate = |fraction: f64| match wanted(fraction) {
        _ if fraction <= error => 1,
        _ if fraction >= 1.0 - error => count,
        wanted => {
            let is_near = |rank: &usize| rank + doubt(*rank) <= wanted + slack && wanted <= rank + slack;
            kept.iter().copied().find(is_near).unwrap_or(count)
        }
    };
    fractions.iter().map(|fraction| estimate(*fraction) - 1).collect()
}

fn fractions(call: &Call) -> Result<Vec<f64>> {
    let list =
        if call.type_of(1).is_nested() { call.arg(1) } else { array(&call.env, vec![call.typed(1, &Float64)?])? };
    let list = call.env.implicit(list, &rows::list(Float64))?.constant()?.filter(|list| list.is_valid(0));
    let fractions = list.and_then(|list| list.as_list::<i32>().value(0).as_primitive::<Float64Type>().iter().collect());
    fractions
        .filter(|fractions: &Vec<f64>| fractions.iter().all(|fraction| (0.0..=1.0).contains(fraction)))
        .ok_or_else(|| call.error("needs constant fractions between 0 and 1"))
}
