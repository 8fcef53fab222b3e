//! Maps. A key is never NULL and never there twice.

use alluvium_api::{Error, Result, rows};
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType::{self, Boolean, Utf8};
use itertools::Itertools;

use super::java_regex::Regex;
use super::matching::split;
use super::{Call, Function, MANY, arrays, function};
use crate::lift::Out;
use crate::lists::{self, Lists, Shape};
use crate::{Value, kernel};

pub(super) const FUNCTIONS: &[Function] = &[
    function("map", 0..=MANY, map),
    function("map_from_arrays", 2..=2, from_arrays),
    function("map_from_entries", 1..=1, from_entries),
    function("map_concat", 0..=MANY, |c| {
        if c.args.is_empty() { c.env.cast(map(c.clone())?, &rows::map(Utf8, Utf8)) } else { concat(c) }
    }),
    function("str_to_map", 1..=3, |c| from_text(c.or(1, ",").or(2, ":"))),
    function("map_keys", 1..=1, |c| side(&c, 0)),
    function("map_values", 1..=1, |c| side(&c, 1)),
    function("map_entries", 1..=1, |c| entries(&c)),
    function("map_contains_key", 2..=2, |c| {
        Ok(c.kernel(with_key(&c)?, Boolean, |args| {
            let (maps, keys) = (args.array(0)?, args.array(1)?);
            let find = finder(&maps, &keys)?;
            bool::collect(args.rows, |row| Ok((maps.is_valid(row) && keys.is_valid(row)).then(|| find(row).is_some())))
        }))
    }),
];

/// The types of the keys and the values of an argument.
pub(super) fn types(call: &Call, index: usize) -> Result<[DataType; 2]> {
    let (key, value) = rows::map_types(call.type_of(index)).ok_or_else(|| call.mismatch(index, "a map"))?;
    Ok([key.clone(), value.clone()])
}

pub(super) fn from_pairs(shape: Shape, pairs: &ArrayRef) -> Result<ArrayRef> {
    shape.checked_map(lists::child(pairs, 0)?, lists::child(pairs, 1)?)
}

fn map(call: Call) -> Result<Value> {
    if call.args.len() % 2 == 1 {
        return Err(call.error("takes keys and values in pairs"));
    }
    let every_other =
        |first: usize| arrays::array(&call.env, call.args.iter().skip(first).step_by(2).cloned().collect());
    let args = vec![every_other(0)?, every_other(1)?];
    from_arrays(call.with(args))
}

fn from_arrays(call: Call) -> Result<Value> {
    let ((keys, key), (values, value)) = (call.list(0)?, call.list(1)?);
    Ok(call.kernel(vec![keys, values], rows::map(key, value), |args| {
        let (keys, values) = (Lists::new(&args.array(0)?), Lists::new(&args.array(1)?));
        if (0..args.rows).filter_map(|row| keys.get(row).zip(values.get(row))).any(|(a, b)| a.len() != b.len()) {
            return Err(Error::failed("a map needs as many values as keys"));
        }
        let (shape, columns) = arrays::side_by_side(&args.arrays()?)?;
        shape.checked_map(columns[0].clone(), columns[1].clone())
    }))
}

fn from_entries(call: Call) -> Result<Value> {
    let (list, returns) = match call.list(0)? {
        (list, DataType::Struct(pair)) if pair.len() == 2 => {
            (list, rows::map(pair[0].data_type().clone(), pair[1].data_type().clone()))
        }
        _ => return Err(call.mismatch(0, "an array of structs of two fields")),
    };
    Ok(call.kernel(vec![list], returns, |args| {
        let lists = Lists::new(&args.array(0)?);
        let is_null = lists.null_test();
        let (shape, pairs) = lists.select(|_, all| Ok((!all.clone().any(&is_null)).then_some(all)))?;
        from_pairs(shape, &pairs)
    }))
}

fn concat(call: Call) -> Result<Value> {
    let maps = call.env.unify(call.args.clone())?;
    let call = call.with(maps);
    types(&call, 0)?;
    Ok(call.kernel(call.args.clone(), call.type_of(0).clone(), |args| {
        let (shape, pairs) = arrays::chained(&args.arrays()?)?;
        from_pairs(shape, &pairs)
    }))
}

fn from_text(call: Call) -> Result<Value> {
    let (between, within) = (Regex::new(&call.constant_text(1)?)?, Regex::new(&call.constant_text(2)?)?);
    Ok(call.kernel(call.all_typed(&[Utf8, Utf8, Utf8])?, rows::map(Utf8, Utf8), move |args| {
        let (texts, mut shape, mut pairs) = (args.array(0)?, Shape::default(), Vec::new());
        for text in texts.as_string::<i32>() {
            for entry in text.map(|text| split(&between, text, -1)).transpose()?.unwrap_or_default() {
                pairs.push(split(&within, entry, 2)?);
            }
            shape.end_row(pairs.len(), text.is_some())?;
        }
        let side =
            |side: usize| String::collect(pairs.len(), |index| Ok(pairs[index].get(side).map(|text| text.to_string())));
        shape.checked_map(side(0)?, side(1)?)
    }))
}

fn side(call: &Call, side: usize) -> Result<Value> {
    Ok(call.kernel(vec![call.arg(0)], rows::list(types(call, 0)?[side].clone()), move |args| {
        let flat = Lists::new(&args.array(0)?).flatten()?;
        flat.shape.list(flat.values.as_struct().column(side).clone())
    }))
}

pub(super) fn entries(call: &Call) -> Result<Value> {
    let fields = ["key", "value"].into_iter().zip(types(call, 0)?).map(|(name, side)| rows::field(name, side));
    Ok(call.kernel(vec![call.arg(0)], rows::list(DataType::Struct(fields.collect())), |args| {
        Lists::new(&args.array(0)?).rebuild(|_, all| Ok(Some(all)))
    }))
}

/// The map and the key that is looked for, with keys of one type.
fn with_key(call: &Call) -> Result<Vec<Value>> {
    let [key, value] = types(call, 0)?;
    let is_wider = key.is_null() || (key.is_numeric() && call.type_of(1).is_numeric());
    let key = if is_wider { call.env.widest([&key, call.type_of(1)])? } else { key };
    Ok(vec![call.env.cast(call.arg(0), &rows::map(key.clone(), value))?, call.typed(1, &key)?])
}

pub(super) fn lookup(call: &Call) -> Result<Value> {
    let (map, key) = with_key(call)?.into_iter().collect_tuple().ok_or_else(|| Error::internal("not a pair"))?;
    map_value(map, key)
}

/// The key must have the type of the map's keys.
pub(crate) fn map_value(map: Value, key: Value) -> Result<Value> {
    let returns = rows::map_types(&map.data_type).ok_or_else(|| map.mismatch("a map"))?.1.clone();
    Ok(kernel("map_value", (), vec![map, key], returns, |args| {
        let maps = args.array(0)?;
        let find = finder(&maps, &args.array(1)?)?;
        lists::take(maps.as_map().values(), &(0..args.rows).map(|row| Some(find(row)? as u64)).collect())
    }))
}

/// For each row, where its map has its key.
fn finder(maps: &ArrayRef, keys: &ArrayRef) -> Result<impl Fn(usize) -> Option<usize> + use<>> {
    let (lists, compare) = (Lists::new(maps), lists::comparator(maps.as_map().keys(), keys)?);
    Ok(move |row| lists.get(row)?.find(|index| compare(*index, row).is_eq()))
}
