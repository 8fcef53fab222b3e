//! Strings. Positions count characters, from 1.

use std::ops::Range;

use alluvium_core::{Error, Result, rows};
use alluvium_formats::limits::check_size;
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::kernels::concat_elements::concat_elements_utf8_many;
use arrow::datatypes::DataType::{self, Binary, Boolean, Int32, Utf8};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::lit;
use datafusion_spark::function::string as spark;
use itertools::Itertools;

use super::{Call, Function, MANY, arrays, choose, function};
use crate::Value;
use crate::collation::Collation;
use crate::lift::{Bytes, In, Inputs, Out, Text, add, joined, map_ascii};
use crate::lists::Lists;

pub(super) const FUNCTIONS: &[Function] = &[
    function("upper, ucase", 1..=1, |c| in_case(c, <[u8]>::make_ascii_uppercase, Collation::upper)),
    function("lower, lcase", 1..=1, |c| in_case(c, <[u8]>::make_ascii_lowercase, Collation::lower)),
    function("initcap", 1..=1, |c| c.collated::<(Text,), _>(|by, (s,)| by.capitalised(s))),
    function("length, len, char_length, character_length", 1..=1, |c| match c.type_of(0) {
        Binary => bytes(c, 1),
        _ => c.map::<(Text,), _>(|(s,)| crate::cast::length(s) as i32),
    }),
    function("octet_length", 1..=1, |c| bytes(c, 1)),
    function("bit_length", 1..=1, |c| bytes(c, 8)),
    function("substring, substr", 2..=3, |c| substring(c.or(2, i32::MAX))),
    function("left", 2..=2, |c| {
        let args = vec![c.arg(0), Value::literal(1), c.arg(1)];
        substring(c.with(args))
    }),
    function("right", 2..=2, |c| c.write::<(Text, i32)>(|(s, count), to| add(to, part(s, -count.max(0), count)))),
    function("lpad", 2..=3, |c| pad(c, true)),
    function("rpad", 2..=3, |c| pad(c, false)),
    function("repeat", 2..=2, |c| c.map::<(Text, i32), _>(|(s, count)| repeat(s, count))),
    function("space", 1..=1, |c| c.map::<(i32,), _>(|(count,)| repeat(" ", count))),
    function("concat", 0..=MANY, |c| concat(c.or(0, ""))),
    function("concat_ws", 1..=MANY, concat_with_separator),
    function("reverse", 1..=1, |c| match c.type_of(0) {
        DataType::List(_) => Ok(arrays::reverse(&c)),
        Binary => c.map::<(Bytes,), _>(|(bytes,)| bytes.iter().rev().copied().collect_vec()),
        _ => c.map::<(Text,), _>(|(s,)| s.chars().rev().collect::<String>()),
    }),
    function("overlay", 3..=4, |c| overlay(c.or(3, -1))),
    function("ascii", 1..=1, |c| c.map::<(Text,), _>(|(s,)| s.chars().next().map_or(0, |c| c as i32))),
    function("char, chr", 1..=1, |c| {
        c.map::<(i64,), _>(|(code,)| if code < 0 { String::new() } else { char::from(code as u8).to_string() })
    }),
    function("elt", 2..=MANY, element),
    function("levenshtein", 2..=3, |c| {
        c.or(2, i32::MAX).map::<(Text, Text, i32), _>(|(a, b, most)| {
            check_pair(a, b)?;
            Ok(Some(strsim::levenshtein(a, b) as i32).filter(|distance| *distance <= most).unwrap_or(-1))
        })
    }),
    function("jaro_winkler_similarity", 2..=2, |c| c.map::<(Text, Text), _>(|(a, b)| similarity(a, b))),
    function("soundex", 1..=1, |c| c.borrow(spark::soundex(), &[Utf8], Utf8)),
    function("luhn_check", 1..=1, |c| c.borrow(spark::luhn_check(), &[Utf8], Boolean)),
    function("quote", 1..=1, |c| c.map::<(Text,), _>(|(s,)| format!("'{}'", s.replace('\'', "\\'")))),
    function("mask", 1..=5, mask),
];

/// A language may have a case of its own for a letter of ASCII, as Turkish has for `i`.
fn in_case(call: Call, of_ascii: fn(&mut [u8]), of_any: fn(&Collation, &str) -> String) -> Result<Value> {
    let by = call.collation.clone();
    Ok(call.kernel(call.all_typed(&[Utf8])?, Utf8, move |args| {
        let quickly = if by.is_unicode() { None } else { map_ascii(&args.array(0)?, of_ascii) };
        quickly.map_or_else(|| <(Text,)>::apply(args, &|(text,)| of_any(&by, text)), Ok)
    }))
}

fn check_pair(a: &str, b: &str) -> Result<()> {
    match a.len().saturating_mul(b.len()) > 1 << 30 {
        true => Err(Error::failed("a distance is measured between strings of up to about 32,000 characters")),
        false => Ok(()),
    }
}

/// Unlike `strsim`, Spark counts UTF-16 units and half transpositions, and always rewards a common start.
fn similarity(a: &str, b: &str) -> Result<f64> {
    check_pair(a, b)?;
    let mut both = [a, b].map(|text| text.encode_utf16().collect_vec());
    both.sort_by_key(Vec::len);
    let [short, long] = &both;
    let (reach, mut is_taken) = ((long.len() / 2).saturating_sub(1), vec![false; long.len()]);
    let mut matched = Vec::new();
    for (index, unit) in short.iter().enumerate() {
        let mut near = index.saturating_sub(reach)..long.len().min(index + reach + 1);
        if let Some(at) = near.find(|at| !is_taken[*at] && long[*at] == *unit) {
            is_taken[at] = true;
            matched.push(unit);
        }
    }
    if matched.is_empty() {
        return Ok(f64::from(a == b));
    }
    let partners = long.iter().zip(is_taken).filter(|(_, is_taken)| *is_taken);
    let moved = partners.zip(&matched).filter(|((a, _), b)| a != *b).count() as f64;
    let count = matched.len() as f64;
    let jaro = (count / short.len() as f64 + count / long.len() as f64 + (count - moved / 2.0) / count) / 3.0;
    let start = short.iter().zip(long).take(4).take_while(|(a, b)| a == b).count() as f64;
    Ok(jaro + 0.1 * start * (1.0 - jaro))
}

fn bytes(call: Call, factor: i32) -> Result<Value> {
    super::encodings::as_bytes(call)?.map::<(Bytes,), _>(move |(bytes,)| (bytes.len() as i32).checked_mul(factor))
}

fn substring(call: Call) -> Result<Value> {
    match call.type_of(0) {
        Binary => call.map::<(Bytes, i32, i32), _>(|(bytes, at, length)| bytes[span(bytes.len(), at, length)].to_vec()),
        _ => call.write::<(Text, i32, i32)>(|(text, at, length), to| add(to, part(text, at, length))),
    }
}

/// A negative position counts from the end.
fn span(size: usize, position: i32, length: i32) -> Range<usize> {
    let (size, position) = (size as i64, i64::from(position));
    let start = if position < 0 { size + position } else { (position - 1).max(0) };
    start.clamp(0, size) as usize..(start + i64::from(length.max(0))).clamp(0, size) as usize
}

fn part(text: &str, position: i32, length: i32) -> &str {
    if text.is_ascii() {
        return &text[span(text.len(), position, length)];
    }
    let wanted = span(text.chars().count(), position, length);
    let offset = |index| text.char_indices().nth(index).map_or(text.len(), |(offset, _)| offset);
    &text[offset(wanted.start)..offset(wanted.end)]
}

fn pad(call: Call, is_left: bool) -> Result<Value> {
    if call.args.iter().step_by(2).all(|arg| arg.data_type == Binary) {
        return call.or(2, ScalarValue::Binary(Some(vec![0]))).map::<(Bytes, i32, Bytes), _>(
            move |(bytes, length, padding)| {
                let missing = (length.max(0) as usize).saturating_sub(bytes.len());
                check_size(missing)?;
                let (kept, added) =
                    (&bytes[span(bytes.len(), 1, length)], padding.iter().copied().cycle().take(missing).collect_vec());
                Ok(if is_left { [&added, kept] } else { [kept, &added] }.concat())
            },
        );
    }
    call.or(2, " ").map::<(Text, i32, Text), _>(move |(text, length, padding)| {
        let missing = (length.max(0) as usize).saturating_sub(text.chars().count());
        check_size(missing)?;
        let (kept, added) = (part(text, 1, length), padding.chars().cycle().take(missing).collect::<String>());
        Ok(if is_left { added + kept } else { kept.to_owned() + &added })
    })
}

fn repeat(text: &str, count: i32) -> Result<String> {
    let count = count.max(0) as usize;
    check_size(text.len() * count).map(|()| text.repeat(count))
}

fn concat(call: Call) -> Result<Value> {
    if call.args.iter().any(|arg| matches!(arg.data_type, DataType::List(_))) {
        return arrays::concat(&call);
    }
    if call.args.iter().all(|arg| arg.data_type == Binary) {
        return Ok(call.kernel(call.args.clone(), Binary, |args| {
            let columns = args.arrays()?;
            Vec::<u8>::collect(args.rows, |row| {
                let parts: Option<Vec<_>> = columns.iter().map(|column| Bytes::getter(column)(row)).collect();
                parts
                    .map(|parts| check_size(parts.iter().map(|part| part.len()).sum()).map(|()| parts.concat()))
                    .transpose()
            })
        }));
    }
    Ok(call.kernel(call.all_typed(&vec![Utf8; call.args.len()])?, Utf8, |args| {
        let columns = args.arrays()?;
        let strings = columns.iter().map(|column| column.as_string::<i32>()).collect_vec();
        let used = |offsets: &[i32]| (offsets[offsets.len() - 1] - offsets[0]) as usize;
        alluvium_formats::limits::check_batch_size(strings.iter().map(|strings| used(strings.value_offsets())).sum())?;
        Ok(std::sync::Arc::new(concat_elements_utf8_many(&strings)?) as ArrayRef)
    }))
}

fn concat_with_separator(call: Call) -> Result<Value> {
    let typed = |(index, arg): (usize, &Value)| match arg.data_type {
        DataType::List(_) if index > 0 => call.typed(index, &rows::list(Utf8)),
        _ => call.typed(index, &Utf8),
    };
    Ok(call.kernel(call.args.iter().enumerate().map(typed).collect::<Result<_>>()?, Utf8, |args| {
        let columns = args.arrays()?;
        let lists =
            columns.iter().map(|column| column.data_type().is_nested().then(|| Lists::new(column))).collect_vec();
        let (separator, mut parts) = (Text::getter(&columns[0]), Vec::new());
        String::collect(args.rows, |row| {
            parts.clear();
            for (column, lists) in columns.iter().zip(&lists).skip(1) {
                match lists {
                    Some(lists) => {
                        parts.extend(lists.get(row).unwrap_or_default().filter_map(Text::getter(&lists.values)))
                    }
                    None => parts.extend(Text::getter(column)(row)),
                }
            }
            separator(row).map(|separator| joined(&parts, separator)).transpose()
        })
    }))
}

fn overlay(call: Call) -> Result<Value> {
    let resumes =
        |position: i32, length: i32, new: usize| position.saturating_add(if length < 0 { new as i32 } else { length });
    if call.args[..2].iter().all(|arg| arg.data_type == Binary) {
        return call.map::<(Bytes, Bytes, i32, i32), _>(move |(bytes, new, at, length)| {
            let part = |position, length| &bytes[span(bytes.len(), position, length)];
            [part(1, at.saturating_sub(1)), new, part(resumes(at, length, new.len()), i32::MAX)].concat()
        });
    }
    call.map::<(Text, Text, i32, i32), _>(move |(text, new, at, length)| {
        [part(text, 1, at.saturating_sub(1)), new, part(text, resumes(at, length, new.chars().count()), i32::MAX)]
            .concat()
    })
}

fn element(call: Call) -> Result<Value> {
    let (index, count, env) = (call.typed(0, &Int32)?, call.args.len() - 1, call.env);
    let to = if call.args[1..].iter().all(|arg| arg.data_type == Binary) { Binary } else { Utf8 };
    let mut results = (1..=count).map(|index| call.typed(index, &to)).collect::<Result<Vec<_>>>()?;
    let outside =
        call.map::<(i32,), _>(move |(index,)| env.invalid::<String>(|| format!("elt has no value number {index}")))?;
    results.push(env.cast(outside, &to)?);
    choose(&env, (1..=count as i32).map(|number| index.expr.clone().eq(lit(number))).collect(), results)
}

fn mask(call: Call) -> Result<Value> {
    let call = call.or(1, "X").or(2, "x").or(3, "n").or(4, None::<&str>);
    let mut masks = [None; 4];
    for (index, mask) in masks.iter_mut().enumerate() {
        let parsed = call.constant::<Option<Text>, _>(index + 1, |text| text.map(str::parse::<char>))?;
        *mask = parsed.transpose().map_err(|_| call.error("takes single characters as masks"))?;
    }
    let classes = regex::RegexSet::new([r"\p{Lu}", r"\p{Ll}", r"\p{Nd}"])?;
    call.map::<(Text, Option<Text>, Option<Text>, Option<Text>, Option<Text>), _>(move |(text, ..)| {
        let class = |c: char| match c.is_ascii() {
            true => [c.is_uppercase(), c.is_lowercase(), c.is_numeric()].iter().position(|is| *is),
            false => classes.matches(c.encode_utf8(&mut [0; 4])).into_iter().next(),
        };
        text.chars().map(|c| masks[class(c).unwrap_or(3)].unwrap_or(c)).collect::<String>()
    })
}
