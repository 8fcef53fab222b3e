//! Building arrays, and choosing their elements by position.

use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;

use alluvium_core::{Error, Result, rows};
use alluvium_formats::limits::{check_batch_size, check_size};
use alluvium_syntax::Facet;
use arrow::array::{Array, ArrayRef, AsArray, StringBuilder, new_empty_array};
use arrow::datatypes::DataType::{self, Int32, Int64, Utf8};
use arrow::datatypes::Fields;
use datafusion::common::ScalarValue;
use itertools::Itertools;

use super::{Call, Function, MANY, function};
use crate::kernel::Args;
use crate::lift::{In, Out, Text};
use crate::lists::{self, Lists, Shape, check_length};
use crate::{Env, Value, kernel};

pub(super) const FUNCTIONS: &[Function] = &[
    function("array", 0..=MANY, |c| array(&c.env, c.args)),
    function("array_repeat", 2..=2, |c| Ok(repeated(c.arg(0), c.typed(1, &Int64)?))),
    function("size, cardinality", 1..=1, |c| size(&c, (!c.env.ansi).then_some(-1))),
    function("array_size", 1..=1, |c| size(&c, None)),
    function("get", 2..=2, |c| at_index(c.lenient())),
    function("slice", 3..=3, slice),
    function("array_append", 2..=2, |c| insert(c.or(2, -1), 2, 1)),
    function("array_prepend", 2..=2, |c| insert(c.or(2, 1), 2, 1)),
    function("array_insert", 3..=3, |c| insert(c, 1, 2)),
    function("array_compact", 1..=1, |c| {
        let (list, _) = c.list(0)?;
        Ok(c.rearranged(vec![list], |args| {
            let lists = Lists::new(&args.array(0)?);
            let is_null = lists.null_test();
            lists.rebuild(|_, all| Ok(Some(all.filter(|index| !is_null(*index)))))
        }))
    }),
    function("flatten", 1..=1, |c| flattened(c.list(0)?.0)),
    function("arrays_zip", 0..=MANY, |c| {
        if c.args.is_empty() {
            c.env.cast(array(&c.env, Vec::new())?, &rows::list(DataType::Struct(Fields::empty())))
        } else {
            zip(c)
        }
    }),
    function("array_join", 2..=3, join),
];

impl Call<'_> {
    /// A kernel whose result has the type of its first argument.
    pub(super) fn rearranged(
        &self,
        args: Vec<Value>,
        body: impl Fn(&Args) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Value {
        let (returns, facet) = (args[0].data_type.clone(), args[0].facet.clone());
        self.kernel(args, returns, body).with_facet(facet)
    }
}

pub(crate) fn array(env: &Env, values: Vec<Value>) -> Result<Value> {
    let values = env.unify(values)?;
    let item = values.first().cloned().unwrap_or_else(|| Value::literal(ScalarValue::Null));
    let list = kernel("array", (), values, rows::list(item.data_type.clone()), |args| {
        let (shape, values) = interleave(&args.arrays()?, args.rows)?;
        shape.list(values)
    });
    Ok(list.holding([&item]))
}

/// Each row's elements are that row of each column.
pub(super) fn interleave(columns: &[ArrayRef], rows: usize) -> Result<(Shape, ArrayRef)> {
    let mut shape = Shape::default();
    (1..=rows).try_for_each(|row| shape.end_row(row * columns.len(), true))?;
    if columns.is_empty() {
        return Ok((shape, new_empty_array(&DataType::Null)));
    }
    let all = arrow::compute::concat(&columns.iter().map(AsRef::as_ref).collect_vec())?;
    let indices = (0..rows).flat_map(|row| (0..columns.len()).map(move |column| (column * rows + row) as u64));
    Ok((shape, lists::take(&all, &indices.collect())?))
}

/// An array that holds `value` as many `times` as a bigint says.
pub(crate) fn repeated(value: Value, times: Value) -> Value {
    let returns = rows::list(value.data_type.clone());
    kernel("array_repeat", (), vec![value.clone(), times], returns, |args| {
        let (counts, mut shape, mut indices) = (args.array(1)?, Shape::default(), Vec::new());
        let (values, count, mut bytes) = (args.array(0)?, i64::getter(&counts), 0);
        for row in 0..args.rows {
            let length = indices.len().saturating_add(count(row).unwrap_or(0).max(0) as usize);
            shape.end_row(length, count(row).is_some())?;
            if length - indices.len() > 100 {
                let one = lists::take(&values, &vec![row as u64].into())?;
                bytes += one.to_data().get_slice_memory_size()? * (length - indices.len());
                alluvium_formats::limits::check_batch_size(bytes)?;
            }
            indices.resize(length, row as u64);
        }
        shape.list(lists::take(&values, &indices.into())?)
    })
    .holding([&value])
}

fn size(call: &Call, of_null: Option<i32>) -> Result<Value> {
    let value = if let DataType::Map(..) = call.type_of(0) { call.arg(0) } else { call.list(0)?.0 };
    Ok(call.kernel(vec![value], Int32, move |args| {
        let lists = Lists::new(&args.array(0)?);
        i32::collect(args.rows, |row| Ok(lists.get(row).map(|all| all.len() as i32).or(of_null)))
    }))
}

/// Counts from 0.
pub(super) fn at_index(call: Call) -> Result<Value> {
    pick(&call, |all, index| Ok(usize::try_from(index).ok().and_then(|index| all.clone().nth(index))))
}

/// Counts from 1, or from the end if the position is negative.
pub(crate) fn at_position(mut all: Range<usize>, position: i32) -> Result<Option<usize>> {
    match position {
        0 => Err(no_position_zero()),
        1.. => Ok(all.nth(position as usize - 1)),
        _ => Ok(all.nth_back(position.unsigned_abs() as usize - 1)),
    }
}

fn no_position_zero() -> Error {
    Error::failed("an array has no position 0").with_help("the first is 1, and the last -1")
}

pub(crate) fn pick(call: &Call, find: fn(Range<usize>, i32) -> Result<Option<usize>>) -> Result<Value> {
    let ((list, item), env) = (call.list(0)?, call.env);
    let facet = list.facet.part(0);
    let picked = call.kernel(vec![list, call.typed(1, &Int32)?], item, move |args| {
        let numbers = args.array(1)?;
        let number = i32::getter(&numbers);
        Lists::new(&args.array(0)?).pick(|row, all| {
            let Some(number) = number(row) else { return Ok(None) };
            let outside = || env.invalid(|| format!("an array of {} elements has none at {number}", all.len()));
            find(all.clone(), number)?.map_or_else(outside, |index| Ok(Some(index)))
        })
    });
    Ok(picked.with_facet(facet))
}

fn slice(call: Call) -> Result<Value> {
    let (list, _) = call.list(0)?;
    Ok(call.rearranged(vec![list, call.typed(1, &Int32)?, call.typed(2, &Int32)?], |args| {
        let (starts, lengths) = (args.array(1)?, args.array(2)?);
        let (start, length) = (i32::getter(&starts), i32::getter(&lengths));
        Lists::new(&args.array(0)?).rebuild(|row, all| {
            let Some((start, length)) = start(row).zip(length(row)) else { return Ok(None) };
            let length = usize::try_from(length).map_err(|_| Error::failed("a slice's length cannot be negative"))?;
            Ok(Some((at_position(all.clone(), start)?.unwrap_or(all.end)..all.end).take(length)))
        })
    }))
}

/// An array and a value, cast so that the value could be one of the elements.
pub(super) fn with_element(call: &Call, index: usize) -> Result<(Value, Value)> {
    let (list, _) = call.list(0)?;
    let value = call.env.unify(vec![list.part(0)?, call.arg(index)])?.remove(1);
    Ok((call.env.cast(list, &rows::list(value.data_type.clone()))?.holding([&value]), value))
}

fn insert(call: Call, position: usize, value: usize) -> Result<Value> {
    let (list, value) = with_element(&call, value)?;
    Ok(call.rearranged(vec![list, value, call.typed(position, &Int32)?], |args| {
        let (mut lists, positions) = (Lists::new(&args.array(0)?), args.array(2)?);
        let (first_new, position) = (lists.extend(&args.array(1)?)?, i32::getter(&positions));
        lists.rebuild(|row, all| {
            let Some(position) = position(row) else { return Ok(None) };
            let before = (position.unsigned_abs() as usize).checked_sub(1).ok_or_else(no_position_zero)?;
            check_length(before)?;
            // From the end, it is the same with the array turned round.
            let turn = |items: &mut Vec<_>| {
                if position < 0 {
                    items.reverse()
                }
            };
            let mut items = all.map(Some).collect_vec();
            turn(&mut items);
            items.resize(items.len().max(before), None);
            items.insert(before, Some(first_new + row));
            turn(&mut items);
            Ok(Some(items))
        })
    }))
}

pub(super) fn concat(call: &Call) -> Result<Value> {
    Ok(call.rearranged(call.env.unify(call.args.clone())?, |args| {
        let (shape, values) = chained(&args.arrays()?)?;
        shape.list(values)
    }))
}

/// The elements of several arrays or maps, one after the other.
pub(super) fn chained(columns: &[ArrayRef]) -> Result<(Shape, ArrayRef)> {
    let all = Lists::joined(columns)?;
    all[0].select(|row, _| {
        Ok(all.iter().map(|lists| lists.get(row)).collect::<Option<Vec<_>>>().map(|parts| parts.into_iter().flatten()))
    })
}

pub(super) fn reverse(call: &Call) -> Value {
    call.rearranged(vec![call.arg(0)], |args| Lists::new(&args.array(0)?).rebuild(|_, all| Ok(Some(all.rev()))))
}

pub(super) fn flattened(list: Value) -> Result<Value> {
    let inner = list.part(0)?;
    if !matches!(inner.data_type, DataType::List(_)) {
        return Err(list.mismatch("an array of arrays"));
    }
    let flat = kernel("flatten", (), vec![list], inner.data_type, |args| {
        let mut outer = Lists::new(&args.array(0)?);
        let inner = Lists::new(&outer.values);
        outer.values = inner.values.clone();
        outer.rebuild(|_, all| {
            Ok(all.map(|index| inner.get(index)).collect::<Option<Vec<_>>>().map(|parts| parts.into_iter().flatten()))
        })
    });
    Ok(flat.with_facet(inner.facet))
}

fn zip(call: Call) -> Result<Value> {
    let (lists, items): (Vec<_>, Vec<_>) = (0..call.args.len()).map(|index| call.list(index)).collect::<Result<_>>()?;
    let name = |index: usize| call.labels[index].clone().unwrap_or_else(|| index.to_string());
    let fields: Fields = items.into_iter().enumerate().map(|(index, item)| rows::field(name(index), item)).collect();
    let facet = Facet::of_parts(vec![Facet::of_parts(lists.iter().map(|list| list.facet.part(0)).collect())]);
    let zipped = call.kernel(lists, rows::list(DataType::Struct(fields.clone())), move |args| {
        let (shape, columns) = side_by_side(&args.arrays()?)?;
        let length = columns[0].len();
        shape.list(lists::structure(fields.clone(), columns, None, length)?)
    });
    Ok(zipped.with_facet(facet))
}

/// The elements of each array, with NULLs added to make it as long as the longest of its row.
pub(super) fn side_by_side(columns: &[ArrayRef]) -> Result<(Shape, Vec<ArrayRef>)> {
    let all = columns.iter().map(Lists::new).collect_vec();
    let longest = |row| all.iter().try_fold(0, |longest, lists| Some(lists.get(row)?.len().max(longest)));
    let padded = |lists: &Lists| {
        lists.select(|row, own| Ok(longest(row).map(|length| own.map(Some).pad_using(length, |_| None))))
    };
    let (mut shapes, values): (Vec<_>, _) = all.iter().map(padded).collect::<Result<_>>()?;
    Ok((shapes.remove(0), values))
}

fn join(call: Call) -> Result<Value> {
    let (list, _) = call.list(0)?;
    let mut values = vec![call.env.cast(list, &rows::list(Utf8))?];
    for index in 1..call.args.len() {
        values.push(call.typed(index, &Utf8)?);
    }
    Ok(call.kernel(values, Utf8, |args| {
        let columns = args.arrays()?;
        let (lists, texts) =
            (Lists::new(&columns[0]), columns[1..].iter().map(|own| own.as_string::<i32>()).collect_vec());
        let (item, mut joined) = (Text::getter(&lists.values), StringBuilder::new());
        for row in 0..args.rows {
            let Some(items) = lists.get(row).filter(|_| texts.iter().all(|own| own.is_valid(row))) else {
                joined.append_null();
                continue;
            };
            let (separator, mut length) = (texts[0].value(row), 0);
            let items = items.filter_map(|index| item(index).or(texts.get(1).map(|own| own.value(row))));
            for part in Itertools::intersperse(items, separator) {
                length += part.len();
                check_size(length).and(check_batch_size(joined.values_slice().len() + part.len()))?;
                let _ = joined.write_str(part);
            }
            joined.append_value("");
        }
        Ok(Arc::new(joined.finish()))
    }))
}
