//! Functions that take a lambda. It is applied to the elements of all the rows of a batch at once.

use std::ops::Range;

use alluvium_core::{Error, Result, rows};
use arrow::array::{Array, ArrayRef, AsArray, UInt64Array};
use arrow::datatypes::DataType::{self, Boolean, Int32};
use arrow::datatypes::Int32Type;
use itertools::Itertools;

use super::{Call, Function, arrays, function, maps};
use crate::binding::Lambda;
use crate::compare::{self, comparable};
use crate::compiled::is_true;
use crate::lift::{In, Out};
use crate::lists::{Lists, Shape, child, take};
use crate::{Value, facets, kernel, types};

pub(super) const FUNCTIONS: &[Function] = &[
    function("transform", 2..=2, |c| {
        let lambda = of_elements(&c, Ok)?;
        let returns = list_of(&lambda.returns)?;
        each(&c, lambda, returns, |lists, results| lists.with_values(results).rebuild(|_, all| Ok(Some(all))))
    }),
    function("filter", 2..=2, |c| {
        each(&c, of_elements(&c, |test| c.env.condition(test))?, c.list(0)?.0, |lists, passes| {
            let (shape, kept) = passing(lists, &passes)?;
            shape.list(kept)
        })
    }),
    function("exists", 2..=2, |c| quantify(&c, true)),
    function("forall", 2..=2, |c| quantify(&c, false)),
    function("aggregate, reduce", 3..=4, aggregate),
    function("zip_with", 3..=3, zip_with),
    function("map_filter", 2..=2, |c| {
        each(&c, c.lambda(1, &maps::types(&c, 0)?, |test| c.env.condition(test))?, c.arg(0), |lists, passes| {
            let (shape, kept) = passing(lists, &passes)?;
            shape.map(child(&kept, 0)?, child(&kept, 1)?)
        })
    }),
    function("transform_keys", 2..=2, |c| transform_side(&c, 0)),
    function("transform_values", 2..=2, |c| transform_side(&c, 1)),
    function("map_zip_with", 3..=3, zip_maps),
];

pub(super) fn takes_lambda(name: &str) -> bool {
    name == "array_sort" || FUNCTIONS.iter().flat_map(Function::names).any(|known| known == name)
}

impl Call<'_> {
    fn lambda(&self, index: usize, types: &[Value], finish: impl FnOnce(Value) -> Result<Value>) -> Result<Lambda> {
        let written = self.written.args.get(index).ok_or_else(|| self.error("cannot take `*`"))?;
        self.binder.lambda(written, types, self.scope, Box::new(finish))
    }
}

/// A NULL array with elements like this one.
fn list_of(item: &Value) -> Result<Value> {
    Ok(Value::null(&rows::list(item.data_type.clone()))?.holding([item]))
}

/// A kernel with the type of `returns`, which is given the lambda, the arrays of `args`, and those of the values that the lambda uses.
fn with_lambda(
    call: &Call,
    lambda: Lambda,
    args: Vec<Value>,
    returns: Value,
    body: impl Fn(&Lambda, &[ArrayRef], &[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Value {
    let (count, all) = (args.len(), args.into_iter().chain(lambda.captured.clone()).collect());
    let detail = format!("{:?} {:?}", lambda.body, returns.facet);
    kernel(call.name, detail, all, returns.data_type, move |args| {
        let arrays = args.arrays()?;
        body(&lambda, &arrays[..count], &arrays[count..])
    })
    .with_facet(returns.facet)
}

fn of_elements(call: &Call, finish: impl FnOnce(Value) -> Result<Value>) -> Result<Lambda> {
    call.lambda(1, &[call.list(0)?.0.part(0)?, Value::literal(0)], finish)
}

/// Applies the lambda to each element and its index, or to each key and value. `finish` gets a result for each element.
fn each(
    call: &Call,
    lambda: Lambda,
    returns: Value,
    finish: impl Fn(Lists, ArrayRef) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Result<Value> {
    let is_map = matches!(call.type_of(0), DataType::Map(..));
    let input = if is_map { call.arg(0) } else { call.list(0)?.0 };
    Ok(with_lambda(call, lambda, vec![input], returns, move |lambda, args, captured| {
        let flat = Lists::new(&args[0]).flatten()?;
        let parameters =
            if is_map { flat.values.as_struct().columns().to_vec() } else { vec![flat.values.clone(), flat.positions] };
        let results = lambda.apply(&parameters, captured, &flat.parents)?;
        finish(Lists::new(&flat.shape.list(flat.values)?), results)
    }))
}

fn passing(lists: Lists, passes: &ArrayRef) -> Result<(Shape, ArrayRef)> {
    let passes = is_true(passes);
    lists.select(|_, all| Ok(Some(all.filter(|index| passes.value(*index)))))
}

/// One element with the `deciding` answer decides. Otherwise a NULL answer leaves it open.
fn quantify(call: &Call, deciding: bool) -> Result<Value> {
    each(call, of_elements(call, |test| call.env.condition(test))?, Value::null(&Boolean)?, move |lists, answers| {
        let answer = bool::getter(&answers);
        let decide = |mut all: Range<usize>| match all.clone().any(|index| answer(index) == Some(deciding)) {
            true => Some(deciding),
            false => all.all(|index| answer(index).is_some()).then_some(!deciding),
        };
        bool::collect(lists.len(), |row| Ok(lists.get(row).and_then(decide)))
    })
}

fn transform_side(call: &Call, side: usize) -> Result<Value> {
    let mut types = maps::types(call, 0)?;
    let lambda = call.lambda(1, &types, Ok)?;
    types[side] = lambda.returns.clone();
    let (facet, last_wins) = (types[0].facet.clone(), call.env.last_key_wins);
    each(call, lambda, maps::map_of(&types)?, move |lists, results| {
        let (shape, pairs) = lists.select(|_, all| Ok(Some(all)))?;
        let [keys, values] = [0, 1].map(|index| if index == side { &results } else { pairs.as_struct().column(index) });
        shape.checked_map(keys.clone(), values.clone(), &facet, last_wins)
    })
}

fn aggregate(call: Call) -> Result<Value> {
    let ((list, _), start) = (call.list(0)?, call.arg(1));
    let state = &start.data_type;
    let merge = call.lambda(2, &[start.clone(), list.part(0)?], |next| {
        let facet = facets::merged(&[start.clone(), next.clone()], state)?;
        let has_same_type = types::type_name(state, &facet, false) == start.type_name();
        match call.env.wider(state, &next.data_type) {
            Some(wider) if wider == *state && has_same_type => call.env.cast(next, state),
            _ => Err(next.mismatch(&start.type_name()).with_help("CAST the start value to the type of the result")),
        }
    })?;
    // Each result is an array of one element, so that `finish` is not applied where the array is NULL.
    let mut folded = with_lambda(&call, merge, vec![list, start.clone()], list_of(&start)?, fold);
    if call.args.len() == 4 {
        let finish = call.lambda(3, &[start], Ok)?;
        let returns = list_of(&finish.returns)?;
        folded = with_lambda(&call, finish, vec![folded], returns, |finish, args, captured| {
            let flat = Lists::new(&args[0]).flatten()?;
            flat.shape.list(finish.apply(&[flat.values], captured, &flat.parents)?)
        });
    }
    let returns = folded.part(0)?;
    let only = kernel("only_element", (), vec![folded], returns.data_type, |args| {
        Lists::new(&args.array(0)?).pick(|_, mut all| Ok(all.next()))
    });
    Ok(only.with_facet(returns.facet))
}

/// Merges the first element of every row, then the second, and so on. A row drops out when it has no more.
fn fold(merge: &Lambda, args: &[ArrayRef], captured: &[ArrayRef]) -> Result<ArrayRef> {
    let lists = Lists::new(&args[0]);
    let elements = |row: usize| lists.get(row).unwrap_or_default();
    let longest_first = (0..lists.len()).sorted_by_key(|row| std::cmp::Reverse(elements(*row).len())).collect_vec();
    let rows: UInt64Array = longest_first.iter().map(|row| *row as u64).collect();
    let (mut states, mut finished) = (take(&args[1], &rows)?, Vec::new());
    for step in 0.. {
        let active = longest_first.partition_point(|row| elements(*row).len() > step);
        if active < states.len() || active == 0 {
            finished.push(states.slice(active, states.len() - active));
        }
        if active == 0 {
            break;
        }
        let next = longest_first[..active].iter().map(|row| (elements(*row).start + step) as u64).collect();
        states =
            merge.apply(&[states.slice(0, active), take(&lists.values, &next)?], captured, &rows.slice(0, active))?;
    }
    let results = arrow::compute::concat(&finished.iter().rev().map(AsRef::as_ref).collect_vec())?;
    let mut places = vec![0; lists.len()];
    longest_first.iter().enumerate().for_each(|(place, row)| places[*row] = place);
    lists.with_values(results).rebuild(|row, _| Ok(Some([places[row]])))
}

fn zip_with(call: Call) -> Result<Value> {
    let ((left, _), (right, _)) = (call.list(0)?, call.list(1)?);
    let lambda = call.lambda(2, &[left.part(0)?, right.part(0)?], Ok)?;
    let returns = list_of(&lambda.returns)?;
    Ok(with_lambda(&call, lambda, vec![left, right], returns, |lambda, args, captured| {
        let (shape, columns) = arrays::side_by_side(args)?;
        let results = lambda.apply(&columns, captured, &shape.parents())?;
        shape.list(results)
    }))
}

fn zip_maps(call: Call) -> Result<Value> {
    let ([first_key, a], [second_key, b]) = (maps::types(&call, 0)?, maps::types(&call, 1)?);
    let common = call.env.widest([&first_key.data_type, &second_key.data_type])?;
    let facet = facets::merged(&[first_key, second_key], &common)?;
    let key = Value::null(&common)?.with_facet(facet.clone());
    let with_key =
        |index, value: &Value| call.env.cast(call.arg(index), &rows::map(common.clone(), value.data_type.clone()));
    let args = vec![with_key(0, &a)?, with_key(1, &b)?];
    let lambda = call.lambda(2, &[key.clone(), a, b], Ok)?;
    let returns = maps::map_of(&[key, lambda.returns.clone()])?;
    Ok(with_lambda(&call, lambda, args, returns, move |lambda, args, captured| {
        let (left, right) = (args[0].as_map(), args[1].as_map());
        let keys = arrow::compute::concat(&[left.keys(), right.keys()])?;
        let (known, shift, others) =
            (comparable(&compare::keys(&keys, &facet)?)?, left.keys().len(), Lists::new(&args[1]));
        let mut sides = Vec::new();
        let (shape, keys) = Lists::new(&args[0]).with_values(keys).select(|row, own| {
            let Some(others) = others.get(row) else { return Ok(None) };
            let mut found = indexmap::IndexMap::new();
            for index in own.chain(others.map(|index| index + shift)) {
                let (_, places) = found.entry(known.row(index)).or_insert((index, [None, None]));
                places[usize::from(index >= shift)] = Some(index.checked_sub(shift).unwrap_or(index) as u64);
            }
            sides.extend(found.values().map(|(_, places)| *places));
            Ok(Some(found.into_values().map(|(index, _)| index)))
        })?;
        let side = |values, side: usize| take(values, &sides.iter().map(|places| places[side]).collect());
        let parameters = [keys.clone(), side(left.values(), 0)?, side(right.values(), 1)?];
        let results = lambda.apply(&parameters, captured, &shape.parents())?;
        shape.map(keys, results)
    }))
}

pub(super) fn sort(call: Call) -> Result<Value> {
    let (list, _) = call.list(0)?;
    let compare = call.lambda(1, &[list.part(0)?, list.part(0)?], |order| call.env.implicit(order, &Int32))?;
    Ok(with_lambda(&call, compare, vec![list.clone()], list, |compare, args, captured| {
        let flat = Lists::new(&args[0]).flatten()?;
        let lists = Lists::new(&flat.shape.clone().list(flat.values.clone())?);
        let parts = (0..lists.len()).filter_map(|row| lists.get(row));
        let order = super::sorting::order(flat.values.len(), parts, |left, right| {
            let rows = left.iter().map(|at| flat.parents.value(*at as usize)).collect();
            let pairs = [take(&flat.values, &left.into())?, take(&flat.values, &right.into())?];
            let signs = compare.apply(&pairs, captured, &rows)?;
            if signs.null_count() > 0 {
                return Err(Error::failed("the comparison of array_sort gave NULL"));
            }
            Ok(signs.as_primitive::<Int32Type>().values().iter().map(|sign| sign.signum()).collect())
        })?;
        flat.shape.list(take(&flat.values, &order.into())?)
    }))
}
