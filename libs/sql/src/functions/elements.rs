//! Arrays by the values of their elements: searching, sorting, and arrays as sets.

use std::collections::HashSet;
use std::ops::Range;

use alluvium_core::Result;
use alluvium_syntax::Facet;
use arrow::array::ArrayRef;
use arrow::datatypes::DataType::{self, Boolean, Int64};
use arrow::row::{Row, Rows};
use itertools::Itertools;

use super::{Call, Function, arrays, function, lambdas};
use crate::Value;
use crate::compare::{self, comparable, keys};
use crate::lift::Out;
use crate::lists::Lists;

pub(super) const FUNCTIONS: &[Function] = &[
    function("array_contains", 2..=2, |c| {
        search(&c, Boolean, |lists, found| {
            let is_null = lists.null_test();
            bool::collect(lists.len(), |row| {
                let is_found = |mut all: Range<usize>| all.any(|index| found.is_at(index, row));
                let answer = |all: Range<usize>| {
                    if is_found(all.clone()) { Some(true) } else { (!all.into_iter().any(&is_null)).then_some(false) }
                };
                Ok(found.among(lists, row).and_then(answer))
            })
        })
    }),
    function("array_position", 2..=2, |c| {
        search(&c, Int64, |lists, found| {
            let position = |mut all: Range<usize>, row| {
                all.position(|index| found.is_at(index, row)).map_or(0, |at| at as i64 + 1)
            };
            i64::collect(lists.len(), |row| Ok(found.among(lists, row).map(|all| position(all, row))))
        })
    }),
    function("array_remove", 2..=2, |c| {
        let (list, _) = arrays::with_element(&c, 1)?;
        let kept = search(&c, list.data_type, |lists, found| {
            lists.rebuild(|row, _| {
                Ok(found.among(lists, row).map(|all| all.filter(move |index| !found.is_at(*index, row))))
            })
        })?;
        Ok(kept.with_facet(list.facet))
    }),
    function("array_min", 1..=1, |c| extreme(&c, false)),
    function("array_max", 1..=1, |c| extreme(&c, true)),
    function("sort_array", 1..=2, |c| {
        let call = c.or(1, true);
        match call.constant::<Option<bool>, _>(1, |ascends| ascends)? {
            Some(ascends) => sort(&call, !ascends, false),
            None => Ok(call.args[0].with(Value::null(call.type_of(0))?.expr)),
        }
    }),
    function("array_sort", 1..=2, |c| if c.args.len() == 1 { sort(&c, false, true) } else { lambdas::sort(c) }),
    function("array_distinct", 1..=1, |c| as_sets(&c, |keys, a, _| distinct(keys, a, |_| true))),
    function("array_union", 2..=2, |c| as_sets(&c, |keys, a, b| distinct(keys, a.chain(b), |_| true))),
    function("array_intersect", 2..=2, |c| {
        as_sets(&c, |keys, a, b| {
            let others = set(keys, b);
            distinct(keys, a, |key| others.contains(&key))
        })
    }),
    function("array_except", 2..=2, |c| {
        as_sets(&c, |keys, a, b| {
            let others = set(keys, b);
            distinct(keys, a, |key| !others.contains(&key))
        })
    }),
    function("arrays_overlap", 2..=2, overlap),
];

/// The value that each row looks for.
struct Wanted {
    nulls: Option<arrow::buffer::NullBuffer>,
    compare: arrow::array::DynComparator,
}

impl Wanted {
    /// The elements of a row, unless it or the value is NULL.
    fn among(&self, lists: &Lists, row: usize) -> Option<Range<usize>> {
        lists.get(row).filter(|_| self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)))
    }

    fn is_at(&self, index: usize, row: usize) -> bool {
        (self.compare)(index, row).is_eq()
    }
}

/// The facet of an array's elements, which must have an order.
fn ordered_facet(list: &Value) -> Result<Facet> {
    list.as_key().map(|_| list.facet.part(0))
}

fn search(call: &Call, returns: DataType, answer: fn(&Lists, &Wanted) -> Result<ArrayRef>) -> Result<Value> {
    let (list, value) = arrays::with_element(call, 1)?;
    let facet = ordered_facet(&list)?;
    Ok(call.kernel(vec![list, value], returns, move |args| {
        let (lists, values) = (Lists::new(&args.array(0)?), args.array(1)?);
        answer(
            &lists,
            &Wanted { nulls: values.logical_nulls(), compare: compare::comparator(&lists.values, &values, &facet)? },
        )
    }))
}

fn extreme(call: &Call, is_max: bool) -> Result<Value> {
    let (list, item) = call.list(0)?;
    let (facet, element) = (ordered_facet(&list)?, list.part(0)?);
    let best = call.kernel(vec![list], item, move |args| {
        let lists = Lists::new(&args.array(0)?);
        let (is_null, compare) = (lists.null_test(), compare::comparator(&lists.values, &lists.values, &facet)?);
        lists.pick(|_, all| {
            let known = all.filter(|index| !is_null(*index));
            Ok(known.min_by(|a, b| if is_max { compare(*b, *a) } else { compare(*a, *b) }))
        })
    });
    Ok(element.with(best.expr))
}

fn sort(call: &Call, descends: bool, nulls_last: bool) -> Result<Value> {
    let (list, _) = call.list(0)?;
    let facet = ordered_facet(&list)?;
    Ok(call.rearranged(vec![list, Value::literal(descends)], move |args| {
        let lists = Lists::new(&args.array(0)?);
        let (is_null, compare) = (lists.null_test(), compare::comparator(&lists.values, &lists.values, &facet)?);
        let order = |a: &usize, b: &usize| match nulls_last && is_null(*a) != is_null(*b) || descends {
            true => compare(*b, *a),
            false => compare(*a, *b),
        };
        lists.rebuild(|_, all| Ok(Some(all.sorted_by(order))))
    }))
}

fn set(keys: &Rows, indices: Range<usize>) -> HashSet<Row<'_>> {
    indices.map(|index| keys.row(index)).collect()
}

fn distinct<'a>(
    keys: &'a Rows,
    indices: impl Iterator<Item = usize>,
    is_wanted: impl Fn(Row<'a>) -> bool,
) -> Vec<usize> {
    indices.filter(|index| is_wanted(keys.row(*index))).unique_by(|index| keys.row(*index)).collect()
}

fn unified(call: &Call) -> Result<Vec<Value>> {
    call.env.unify((0..call.args.len()).map(|index| Ok(call.list(index)?.0)).collect::<Result<_>>()?)
}

fn as_sets(call: &Call, combine: fn(&Rows, Range<usize>, Range<usize>) -> Vec<usize>) -> Result<Value> {
    let lists = unified(call)?;
    let facet = ordered_facet(&lists[0])?;
    let lists = lists.into_iter().map(|list| if list.is_own_key() { list.normalised() } else { list }).collect();
    Ok(call.rearranged(lists, move |args| {
        let lists = Lists::joined(&args.arrays()?)?;
        let keys = comparable(&keys(&lists[0].values, &facet)?)?;
        lists[0].rebuild(|row, first| Ok(lists[lists.len() - 1].get(row).map(|second| combine(&keys, first, second))))
    }))
}

fn overlap(call: Call) -> Result<Value> {
    let lists = unified(&call)?;
    let facet = ordered_facet(&lists[0])?;
    Ok(call.kernel(lists, Boolean, move |args| {
        let lists = Lists::joined(&args.arrays()?)?;
        let (keys, is_null) = (comparable(&keys(&lists[0].values, &facet)?)?, lists[0].null_test());
        let answer = |(a, b): (Range<usize>, Range<usize>)| {
            let others = set(&keys, b.clone());
            let is_shared = a.clone().any(|index| !is_null(index) && others.contains(&keys.row(index)));
            (is_shared || a.is_empty() || b.is_empty() || !a.chain(b).any(&is_null)).then_some(is_shared)
        };
        bool::collect(args.rows, |row| Ok(lists[0].get(row).zip(lists[1].get(row)).and_then(answer)))
    }))
}
