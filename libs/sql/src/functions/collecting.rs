//! Aggregates that collect the values of a group, whatever their type. A function of the array then gives the answer.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::sync::Arc;

use alluvium_core::Result;
use alluvium_core::rows::{self, Pairing};
use alluvium_formats::limits::check_size;
use alluvium_syntax::Facet;
use arrow::array::{Array, ArrayRef, AsArray, ListArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType::{self, Binary, Int64, Null, Utf8};
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::array_agg::array_agg_udaf;
use datafusion::logical_expr::AggregateUDF;
use itertools::Itertools;

use super::group::Group;
use super::{Call, Function, arrays, frames, function, structure};
use crate::compare::{comparable, keys};
use crate::lift::{Bytes, In, Out};
use crate::lists::{self, Lists, Shape};
use crate::{Value, kernel};

const MAX_BEST_ROWS: usize = 100_000;

pub(super) const FUNCTIONS: &[Function] = &[
    function("collect_list, array_agg", 1..=1, |c| collect(&c, c.group()?, c.arg(0))),
    function("collect_set", 1..=1, |c| collect(&c, Group { distinct: true, ..c.group()? }, member(c.arg(0))?)),
    function("collect_union", 1..=1, |c| {
        let all = arrays::flattened(collect(&c, c.group()?, member(c.list(0)?.0)?)?)?;
        let distinct = c.kernel(vec![all.clone()], all.data_type, |args| present(&args.array(0)?, Some(&Facet::Plain)));
        Ok(distinct.with_facet(all.facet))
    }),
    function("listagg, string_agg", 1..=2, |c| list_strings(c.or(1, ScalarValue::Null))),
    function("mode", 0..=2, mode),
];

/// Gives `finish` a row for each group, with those of its values that are not NULL.
pub(super) fn summarise(
    call: &Call,
    group: Group,
    value: Value,
    returns: DataType,
    finish: impl Fn(&Lists) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Result<Value> {
    let constants = call.args.iter().skip(1).map(|arg| &arg.expr).collect_vec();
    let detail = format!("{} {} {constants:?} {:?}", call.name, group.distinct, value.facet);
    let (item, to) = (value.data_type.clone(), returns.clone());
    let distinct = group.distinct.then(|| value.facet.clone());
    let value = if group.distinct && value.is_own_key() { value.normalised() } else { value };
    let finish = move |groups: &ArrayRef| {
        rows::conform(&finish(&Lists::new(&present(groups, distinct.as_ref())?))?, &to, Pairing::ByPosition)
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

/// The arrays without their NULLs, and given the elements' facet without repeats. A group of no rows gets an empty array.
fn present(groups: &ArrayRef, distinct: Option<&Facet>) -> Result<ArrayRef> {
    let lists = Lists::new(groups);
    let (is_null, keys) =
        (lists.null_test(), distinct.map(|facet| comparable(&keys(&lists.values, facet)?)).transpose()?);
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

/// A value for a set. Variants are told apart by their bytes.
fn member(value: Value) -> Result<Value> {
    match rows::holds(&value.data_type, &|data_type| rows::map_types(data_type).is_some()) {
        true => Err(value.mismatch("a value without maps")),
        false => Ok(value.normalised()),
    }
}

fn collect(call: &Call, group: Group, value: Value) -> Result<Value> {
    let (returns, is_framed) = (rows::list(value.data_type.clone()), group.over.is_some());
    if call.written.respect_nulls {
        // A struct is never NULL, whatever it holds.
        let written = alluvium_syntax::Call { respect_nulls: false, ..call.written.clone() };
        let boxed = collect(&Call { written: &written, ..call.clone() }, group, together(vec![value.clone()]))?;
        let unboxed = kernel("unboxed", (), vec![boxed], returns, |args| {
            let lists = Lists::new(&args.array(0)?);
            lists.clone().with_values(lists::child(&lists.values, 0)?).rebuild(|_, all| Ok(Some(all)))
        });
        return Ok(unboxed.holding([&value]));
    }
    let mut collected =
        summarise(call, group, value.clone(), returns.clone(), |groups| groups.rebuild(|_, all| Ok(Some(all))))?;
    if is_framed {
        // An empty frame has no accumulator, and so comes out as NULL.
        collected = kernel("or_empty", (), vec![collected], returns, |args| present(&args.array(0)?, None));
    }
    Ok(collected.holding([&value]))
}

pub(super) fn count_distinct(call: &Call) -> Result<Value> {
    let count = summarise(call, Group { distinct: true, ..call.group()? }, call.arg(0), Int64, |groups| {
        i64::collect(groups.len(), |row| Ok(groups.get(row).map(|all| all.len() as i64)))
    })?;
    super::coalesce(&call.env, vec![count, Value::literal(0_i64)])
}

fn together(values: Vec<Value>) -> Value {
    structure(values.into_iter().enumerate().map(|(index, value)| (index.to_string(), value)).collect())
}

/// An aggregate of DataFusion's, which it cannot compute for DISTINCT.
pub(super) fn of_distinct(call: &Call, function: Arc<AggregateUDF>, args: Vec<Value>, to: DataType) -> Result<Value> {
    summarise(call, call.group()?, together(args), to.clone(), move |groups| {
        let of_row = |row| {
            let all = groups.get(row).unwrap_or_default();
            frames::run(&function, groups.values.slice(all.start, all.len()).as_struct().columns())
        };
        let results = (0..groups.len()).map(of_row).collect::<Result<Vec<_>, _>>()?;
        Ok(if results.is_empty() { arrow::array::new_empty_array(&to) } else { ScalarValue::iter_to_array(results)? })
    })
}

/// `max_by` and `min_by` over a frame.
pub(super) fn by_key(call: &Call, key: Value, is_max: bool, takes_first: bool) -> Result<Value> {
    summarise(call, call.group()?, together(vec![call.arg(0), key]), call.type_of(0).clone(), move |groups| {
        let keys = groups.values.as_struct().column(1);
        let (nulls, keys) = (keys.logical_nulls(), comparable(keys)?);
        let best = groups.pick(|_, all| {
            let known = all.filter(|index| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*index)));
            let wanted = if is_max { Ordering::Greater } else { Ordering::Less };
            let wins = |order: Ordering| order == wanted || (order.is_eq() && !takes_first);
            Ok(known.reduce(|best, next| if wins(keys.row(next).cmp(&keys.row(best))) { next } else { best }))
        })?;
        lists::child(&best, 0)
    })
}

/// `max_by` and `min_by` with a count: the values of that many rows, the best first.
pub(super) fn best_rows(call: &Call, is_max: bool) -> Result<Value> {
    let count = call.constant::<i32, _>(2, |count| count as usize)?;
    if !(1..=MAX_BEST_ROWS).contains(&count) {
        return Err(call.error("gives between 1 and 100,000 values"));
    }
    let (value, key) = (call.arg(0), call.args[1].as_key()?);
    let group = call.group()?.restricted(key.expr.clone().is_not_null());
    let best = summarise(
        call,
        group,
        together(vec![value.clone(), key]),
        rows::list(value.data_type.clone()),
        move |groups| {
            let keys = comparable(groups.values.as_struct().column(1))?;
            let order = |a: &usize, b: &usize| {
                if is_max { keys.row(*b).cmp(&keys.row(*a)) } else { keys.row(*a).cmp(&keys.row(*b)) }
            };
            let values = groups.clone().with_values(lists::child(&groups.values, 0)?);
            values.rebuild(|_, all| Ok((!all.is_empty()).then(|| all.sorted_by(order).take(count))))
        },
    )?;
    Ok(best.holding([&value]))
}

fn list_strings(mut call: Call) -> Result<Value> {
    let is_binary = *call.type_of(0) == Binary && matches!(call.type_of(1), Binary | Null);
    let returns = if is_binary { Binary } else { Utf8 };
    call.args[1] = call.typed(1, &returns)?;
    let separator = call.constant::<Option<Bytes>, _>(1, |bytes| bytes.unwrap_or_default().to_vec())?;
    let mut group = call.group()?;
    for key in &call.written.within_group {
        group.order_by.push(call.binder.expr(&key.value, call.scope)?.as_sort_key(key)?);
    }
    if group.over.is_some() && !group.order_by.is_empty() {
        return Err(call.error("cannot have both WITHIN GROUP and OVER").with_help("put ORDER BY inside OVER"));
    }
    summarise(&call, group, call.typed(0, &returns)?, returns, move |groups| {
        let values = arrow::compute::cast(&groups.values, &Binary)?;
        let value = Bytes::getter(&values);
        Vec::<u8>::collect(groups.len(), |row| {
            let parts = groups.get(row).unwrap_or_default().filter_map(&value).collect_vec();
            check_size(parts.iter().map(|part| part.len() + separator.len()).sum())?;
            Ok((!parts.is_empty()).then(|| parts.join(&separator[..])))
        })
    })
}

/// The one key of WITHIN GROUP, and whether it descends.
pub(super) fn within_group(call: &Call) -> Result<(Value, bool)> {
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
    if call.args.len() == 2 {
        call.constant::<bool, _>(1, drop)?;
    }
    let (call, facet) = (call.with(vec![value.clone(), Value::literal(descends)]), value.facet.clone());
    let collected = if value.data_type.is_floating() { value.as_key()? } else { value.clone() };
    let found = summarise(&call, call.group()?, collected, value.data_type.clone(), move |groups| {
        let keys = comparable(&keys(&groups.values, &facet)?)?;
        groups.pick(|_, all| {
            let sorted = all.sorted_by_key(|index| keys.row(*index));
            let runs = sorted.dedup_by_with_count(|a, b| keys.row(*a) == keys.row(*b));
            let best =
                if descends { runs.max_by_key(|run| run.0) } else { runs.min_by_key(|run| std::cmp::Reverse(run.0)) };
            Ok(best.map(|(_, index)| index))
        })
    })?;
    Ok(value.with(found.expr))
}
