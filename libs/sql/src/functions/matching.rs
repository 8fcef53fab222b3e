//! LIKE and regular expressions.

use std::sync::Arc;

use alluvium_core::{Result, rows};
use arrow::array::{ArrayBuilder, StringBuilder};
use arrow::compute::kernels::comparison;
use arrow::datatypes::DataType::{Boolean, Int32, Utf8};
use datafusion::logical_expr::Expr;
use itertools::Itertools;

use super::call::Prepared;
use super::java_regex::Regex;
use super::{Call, Function, MANY, balanced, function};
use crate::lift::{In, Inputs, Items, Returned, Text, add};
use crate::lists::Shape;
use crate::{Value, kernel};

pub(super) const FUNCTIONS: &[Function] = &[
    function("like, ilike", 2..=3, like),
    function("like any, ilike any", 2..=MANY, |c| like_several(c, Expr::or)),
    function("like all, ilike all", 2..=MANY, |c| like_several(c, Expr::and)),
    function("rlike, regexp, regexp_like", 2..=2, |c| search(c, Regex::is_match)),
    function("regexp_count", 2..=2, |c| {
        search(c, |regex, text| regex.ranges(text).try_fold(0, |count: i32, found| found.map(|_| count + 1)))
    }),
    function("regexp_substr", 2..=2, |c| {
        search(c, |regex, text| Ok(regex.first(text, 0)?.filter(|found| !found.is_empty()).map(str::to_owned)))
    }),
    // Spark gives the position of the whole match, whichever group is asked for.
    function("regexp_instr", 2..=3, |c| {
        search_with(c.or(2, 0), |regex, text, _| {
            let first = regex.ranges(text).next().transpose()?;
            Ok(first.map_or(0, |found| text[..found.start].chars().count() as i32 + 1))
        })
    }),
    function("regexp_extract", 2..=3, |c| {
        let regex = prepared(&c)?;
        c.or(2, 1).write::<(Text, Text, i32)>(move |(text, pattern, group), result| {
            add(result, regex.with(pattern, |regex| regex.first(text, group))??.unwrap_or_default())
        })
    }),
    function("regexp_extract_all", 2..=3, |c| {
        search_with(c.or(2, 1), |regex, text, group| {
            let all = regex.captures(text)?;
            all.iter().map(|found| regex.group(found, group).map(str::to_owned)).collect::<Result<Items<_>>>()
        })
    }),
    function("regexp_replace", 3..=4, |c| replace(c.or(3, 1))),
    function("split", 2..=3, |c| split_each(c.or(2, -1))),
];

fn like(call: Call) -> Result<Value> {
    let mut pattern = call.typed(1, &Utf8)?;
    if call.args.len() == 3 {
        let escape: char =
            call.constant_text(2)?.parse().map_err(|_| call.error("needs one character after ESCAPE"))?;
        pattern = kernel("escape", escape, vec![pattern], Utf8, move |args| {
            <(Text,)>::apply(args, &|(pattern,)| with_backslashes(pattern, escape))
        });
    }
    is_like(&call, pattern)
}

fn like_several(call: Call, join: fn(Expr, Expr) -> Expr) -> Result<Value> {
    let terms = (1..call.args.len()).map(|index| Ok(is_like(&call, call.typed(index, &Utf8)?)?.expr));
    Ok(Value::boolean(balanced(terms.collect::<Result<_>>()?, join)))
}

fn is_like(call: &Call, pattern: Value) -> Result<Value> {
    let test = if call.collation.is_bytes() { comparison::like } else { comparison::ilike };
    let mut both = vec![call.typed(0, &Utf8)?, pattern];
    // ILIKE compares in lower case, which is not the same as ignoring case.
    if call.name.starts_with("ilike") {
        let lower =
            |text| kernel("lower", (), vec![text], Utf8, |args| <(Text,)>::apply(args, &|(text,)| text.to_lowercase()));
        both = both.into_iter().map(lower).collect();
    }
    Ok(call.kernel(both, Boolean, move |args| Ok(Arc::new(test(&args.array(0)?, &*args.datum(1)?)?))))
}

fn with_backslashes(pattern: &str, escape: char) -> String {
    let (mut result, mut chars) = (String::new(), pattern.chars());
    while let Some(c) = chars.next() {
        if c == escape || c == '\\' {
            result.push('\\');
        }
        result.push(if c == escape { chars.next().unwrap_or(c) } else { c });
    }
    result
}

/// The pattern, which under UTF8_LCASE ignores case.
fn prepared(call: &Call) -> Result<Prepared<Regex>> {
    call.prepared(
        1,
        if call.collation.is_bytes() { Regex::new } else { |pattern| Regex::new(&format!("(?iu){pattern}")) },
    )
}

fn search<R: Returned + 'static>(call: Call, apply: fn(&Regex, &str) -> Result<R>) -> Result<Value> {
    let regex = prepared(&call)?;
    call.map::<(Text, Text), _>(move |(text, pattern)| regex.with(pattern, |regex| apply(regex, text)))
}

fn search_with<R: Returned + 'static>(call: Call, apply: fn(&Regex, &str, i32) -> Result<R>) -> Result<Value> {
    let regex = prepared(&call)?;
    call.map::<(Text, Text, i32), _>(move |(text, pattern, number)| {
        regex.with(pattern, |regex| apply(regex, text, number))
    })
}

fn replace(call: Call) -> Result<Value> {
    if call.constant::<Option<i32>, _>(3, |position| position.is_some_and(|position| position < 1))? {
        return Err(call.error("needs a position above 0"));
    }
    let regex = prepared(&call)?;
    call.write::<(Text, Text, Text, i32)>(move |(text, pattern, replacement, position), result| {
        let start = text.char_indices().nth(position as usize - 1).map(|(start, _)| start);
        let Some(start) = start.or((position == 1).then_some(0)) else { return add(result, text) };
        result.push_str(&text[..start]);
        regex.with(pattern, |regex| regex.replace(&text[start..], replacement, result))?
    })
}

/// The parts go straight into one array, with no string made for each.
fn split_each(call: Call) -> Result<Value> {
    let (regex, args) = (prepared(&call)?, call.all_typed(&[Utf8, Utf8, Int32])?);
    Ok(call.kernel(args, rows::list(Utf8), move |args| {
        let (texts, (patterns, stride), limits) = (args.array(0)?, args.strided(1)?, args.array(2)?);
        let (text, pattern, limit) = (Text::getter(&texts), Text::getter(&patterns), i32::getter(&limits));
        let (mut parts, mut shape) = (StringBuilder::with_capacity(2 * args.rows, 16 * args.rows), Shape::default());
        for row in 0..args.rows {
            let given = text(row).zip(pattern(row * stride)).zip(limit(row));
            if let Some(((text, pattern), limit)) = given {
                regex.with(pattern, |regex| split(regex, text, limit, |part| parts.append_value(part)))??;
            }
            shape.end_row(parts.len(), given.is_some())?;
        }
        shape.list(Arc::new(parts.finish()))
    }))
}

pub(super) fn split<'t>(regex: &Regex, text: &'t str, limit: i32, mut take: impl FnMut(&'t str)) -> Result<()> {
    let cuts = if limit > 0 { limit as usize - 1 } else { usize::MAX };
    let is_cut = |found: &std::ops::Range<usize>| found.end > 0 && !(regex.is_empty() && found.start == text.len());
    let mut start = 0;
    for found in regex.ranges(text).filter_ok(is_cut).take(cuts) {
        let found = found?;
        take(&text[std::mem::replace(&mut start, found.end)..found.start]);
    }
    take(&text[start..]);
    Ok(())
}
