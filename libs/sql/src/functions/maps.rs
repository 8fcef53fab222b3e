//! Maps. A key is never NULL and never there twice.

use alluvium_core::{Error, Result, rows};
use alluvium_syntax::Facet;
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType::{self, Boolean, Utf8};

use super::call::Prepared;
use super::java_regex::Regex;
use super::matching::split;
use super::{Call, Function, MANY, arrays, function, structure};
use crate::collation::Collation;
use crate::compare::{self};
use crate::lift::{In, Out, Text};
use crate::lists::{self, Lists, Shape};
use crate::{Value, facets, kernel, types};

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
        let (map, key) = with_key(&c)?;
        let facet = key.facet.clone();
        Ok(c.kernel(vec![map, key], Boolean, move |args| {
            let (maps, keys) = (args.array(0)?, args.array(1)?);
            let find = finder(&maps, &keys, &facet)?;
            bool::collect(args.rows, |row| Ok((maps.is_valid(row) && keys.is_valid(row)).then(|| find(row).is_some())))
        }))
    }),
];

/// NULLs with the types of the keys and the values of an argument.
pub(super) fn types(call: &Call, index: usize) -> Result<[Value; 2]> {
    match call.type_of(index) {
        DataType::Map(..) => Ok([call.args[index].part(0)?, call.args[index].part(1)?]),
        _ => Err(call.mismatch(index, "a map")),
    }
}

/// A NULL map with keys and values like these.
pub(super) fn map_of([key, value]: &[Value; 2]) -> Result<Value> {
    key.as_key().map_err(|error| error.context("the key of a map"))?;
    Ok(Value::null(&rows::map(key.data_type.clone(), value.data_type.clone()))?.holding([key, value]))
}

/// A kernel that gives a map like `like`. `body` gives its rows, keys and values.
fn build(
    call: &Call,
    args: Vec<Value>,
    like: Value,
    body: impl Fn(&[ArrayRef]) -> Result<(Shape, Vec<ArrayRef>)> + Send + Sync + 'static,
) -> Value {
    let (facet, last_wins) = (like.facet.part(0), call.env.last_key_wins);
    let built = call.kernel(args, like.data_type, move |args| {
        let (shape, sides) = body(&args.arrays()?)?;
        shape.checked_map(sides[0].clone(), sides[1].clone(), &facet, last_wins)
    });
    built.with_facet(like.facet)
}

fn sides((shape, pairs): (Shape, ArrayRef)) -> Result<(Shape, Vec<ArrayRef>)> {
    Ok((shape, vec![lists::child(&pairs, 0)?, lists::child(&pairs, 1)?]))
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
    let ((keys, _), (values, _)) = (call.list(0)?, call.list(1)?);
    let like = map_of(&[keys.part(0)?, values.part(0)?])?;
    Ok(build(&call, vec![keys, values], like, |args| {
        let (keys, values) = (Lists::new(&args[0]), Lists::new(&args[1]));
        if (0..keys.len()).filter_map(|row| keys.get(row).zip(values.get(row))).any(|(a, b)| a.len() != b.len()) {
            return Err(Error::failed("a map needs as many values as keys"));
        }
        arrays::side_by_side(args)
    }))
}

fn from_entries(call: Call) -> Result<Value> {
    let (list, item) = call.list(0)?;
    if !matches!(item, DataType::Struct(_)) || types::parts(&item).len() != 2 {
        return Err(call.mismatch(0, "an array of structs of two fields"));
    }
    let pair = list.part(0)?;
    Ok(build(&call, vec![list], map_of(&[pair.part(0)?, pair.part(1)?])?, |args| {
        let lists = Lists::new(&args[0]);
        let is_null = lists.null_test();
        sides(lists.select(|_, all| Ok((!all.clone().any(&is_null)).then_some(all)))?)
    }))
}

fn concat(call: Call) -> Result<Value> {
    let maps = call.env.unify(call.args.clone())?;
    let call = call.with(maps);
    Ok(build(&call, call.args.clone(), map_of(&types(&call, 0)?)?, |args| sides(arrays::chained(args)?)))
}

/// What `str_to_map` splits at: a regular expression, but plain text under a collation.
enum Separator {
    Pattern(Box<Prepared<Regex>>),
    Text(Collation),
}

impl Separator {
    fn of(call: &Call, index: usize) -> Result<Self> {
        Ok(match call.collation.is_bytes() {
            true => Self::Pattern(Box::new(call.prepared(index, Regex::new)?)),
            false => Self::Text(call.collation.clone()),
        })
    }

    fn split<'t>(&self, text: &'t str, separator: &str, only_once: bool) -> Result<Vec<&'t str>> {
        match self {
            Self::Pattern(regex) => {
                let (limit, mut parts) = (if only_once { 2 } else { -1 }, Vec::new());
                regex.with(separator, |regex| split(regex, text, limit, |part| parts.push(part)))??;
                Ok(parts)
            }
            Self::Text(by) if only_once => {
                Ok(by.find(text, separator, 0).map_or(vec![text], |at| vec![&text[..at.start], &text[at.end..]]))
            }
            Self::Text(by) => Ok(by.split(text, separator).collect()),
        }
    }
}

fn from_text(call: Call) -> Result<Value> {
    let (between, within) = (Separator::of(&call, 1)?, Separator::of(&call, 2)?);
    let (facet, last_wins) = (call.collation.facet(false), call.env.last_key_wins);
    Ok(call.kernel(call.all_typed(&[Utf8, Utf8, Utf8])?, rows::map(Utf8, Utf8), move |args| {
        let (columns, mut shape, mut pairs) = (args.arrays()?, Shape::default(), Vec::new());
        let [text, first, second] = [0, 1, 2].map(|index| Text::getter(&columns[index]));
        for row in 0..args.rows {
            let given = text(row).zip(first(row)).zip(second(row));
            if let Some(((text, first), second)) = given {
                for entry in between.split(text, first, false)? {
                    pairs.push(within.split(entry, second, true)?);
                }
            }
            shape.end_row(pairs.len(), given.is_some())?;
        }
        let side =
            |side: usize| String::collect(pairs.len(), |index| Ok(pairs[index].get(side).map(|text| text.to_string())));
        shape.checked_map(side(0)?, side(1)?, &facet, last_wins)
    }))
}

fn side(call: &Call, side: usize) -> Result<Value> {
    if call.type_of(0).is_null() {
        return Ok(call.list(0)?.0);
    }
    let item = &types(call, 0)?[side];
    let list = call.kernel(vec![call.arg(0)], rows::list(item.data_type.clone()), move |args| {
        let flat = Lists::new(&args.array(0)?).flatten()?;
        flat.shape.list(flat.values.as_struct().column(side).clone())
    });
    Ok(list.holding([item]))
}

pub(super) fn entries(call: &Call) -> Result<Value> {
    let pair = structure(["key", "value"].map(str::to_owned).into_iter().zip(types(call, 0)?).collect());
    let list = call.kernel(vec![call.arg(0)], rows::list(pair.data_type.clone()), |args| {
        Lists::new(&args.array(0)?).rebuild(|_, all| Ok(Some(all)))
    });
    Ok(list.holding([&pair]))
}

/// The map and the key that is looked for, with keys of one type.
fn with_key(call: &Call) -> Result<(Value, Value)> {
    let [key, value] = types(call, 0)?;
    let is_wider = key.data_type.is_null() || (key.data_type.is_numeric() && call.type_of(1).is_numeric());
    let to = if is_wider { call.env.widest([&key.data_type, call.type_of(1)])? } else { key.data_type.clone() };
    let wanted = call.typed(1, &to)?;
    if (!key.is_own_key() || !wanted.is_own_key()) && wanted.expr.as_literal().is_none() {
        facets::merged(&[key.clone(), wanted.clone()], &to)?;
    }
    let map = call.env.cast(call.arg(0), &rows::map(to, value.data_type.clone()))?;
    Ok((map.holding([&key, &value]), wanted.with_facet(key.facet)))
}

pub(super) fn lookup(call: &Call) -> Result<Value> {
    with_key(call).and_then(|(map, key)| map_value(map, key))
}

/// The key must have the type of the map's keys.
pub(crate) fn map_value(map: Value, key: Value) -> Result<Value> {
    let (facet, value) = (map.facet.part(0), map.part(1)?);
    let found = kernel("map_value", facet.clone(), vec![map, key], value.data_type, move |args| {
        let maps = args.array(0)?;
        let find = finder(&maps, &args.array(1)?, &facet)?;
        lists::take(maps.as_map().values(), &(0..args.rows).map(|row| Some(find(row)? as u64)).collect())
    });
    Ok(found.with_facet(value.facet))
}

/// For each row, where its map has its key.
fn finder(maps: &ArrayRef, keys: &ArrayRef, facet: &Facet) -> Result<impl Fn(usize) -> Option<usize> + use<>> {
    let (lists, compare) = (Lists::new(maps), compare::comparator(maps.as_map().keys(), keys, facet)?);
    Ok(move |row| lists.get(row)?.find(|index| compare(*index, row).is_eq()))
}
