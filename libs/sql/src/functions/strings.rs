//! Strings. Positions count characters, from 1.

use std::ops::Range;

use alluvium_api::{Error, Result, rows};
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::kernels::concat_elements::concat_elements_utf8_many;
use arrow::datatypes::DataType::{self, Binary, Boolean, Int32, Utf8};
use datafusion::logical_expr::lit;
use datafusion_spark::function::string as spark;
use itertools::Itertools;

use super::{Call, Function, MANY, arrays, choose, function};
use crate::Value;
use crate::lift::{Bytes, In, Out, Text, check_size, joined};
use crate::lists::Lists;

pub(super) const FUNCTIONS: &[Function] = &[
    function("upper, ucase", 1..=1, |c| c.map::<(Text,), _>(|(s,)| s.to_uppercase())),
    function("lower, lcase", 1..=1, |c| c.map::<(Text,), _>(|(s,)| s.to_lowercase())),
    function("initcap", 1..=1, |c| c.map::<(Text,), _>(|(s,)| capitalise(s))),
    function("length, len, char_length, character_length", 1..=1, |c| match c.type_of(0) {
        Binary => bytes(c, 1),
        _ => c.map::<(Text,), _>(|(s,)| s.chars().count() as i32),
    }),
    function("octet_length", 1..=1, |c| bytes(c, 1)),
    function("bit_length", 1..=1, |c| bytes(c, 8)),
    function("trim", 1..=2, |c| trim(c.reversed(), true, true)),
    function("ltrim", 1..=2, |c| trim(c.reversed(), true, false)),
    function("rtrim", 1..=2, |c| trim(c.reversed(), false, true)),
    function("btrim", 1..=2, |c| trim(c, true, true)),
    function("substring, substr", 2..=3, |c| substring(c.or(2, i32::MAX))),
    function("left", 2..=2, |c| {
        let args = vec![c.arg(0), Value::literal(1), c.arg(1)];
        substring(c.with(args))
    }),
    function("right", 2..=2, |c| c.map::<(Text, i32), _>(|(s, count)| part(s, -count.max(0), count).to_owned())),
    function("lpad", 2..=3, |c| pad(c, |text, padding| padding + text)),
    function("rpad", 2..=3, |c| pad(c, |text, padding| text.to_owned() + &padding)),
    function("repeat", 2..=2, |c| c.map::<(Text, i32), _>(|(s, count)| repeat(s, count))),
    function("space", 1..=1, |c| c.map::<(i32,), _>(|(count,)| repeat(" ", count))),
    function("concat", 0..=MANY, |c| concat(c.or(0, ""))),
    function("concat_ws", 1..=MANY, concat_with_separator),
    function("reverse", 1..=1, |c| match c.type_of(0) {
        DataType::List(_) => Ok(arrays::reverse(&c)),
        _ => c.map::<(Text,), _>(|(s,)| s.chars().rev().collect::<String>()),
    }),
    function("replace", 2..=3, |c| c.or(2, "").map::<(Text, Text, Text), _>(|(s, from, to)| replace(s, from, to))),
    function("translate", 3..=3, |c| c.map::<(Text, Text, Text), _>(|(s, from, to)| translate(s, from, to))),
    function("overlay", 3..=4, |c| {
        c.or(3, -1).map::<(Text, Text, i32, i32), _>(|(s, new, at, length)| overlay(s, new, at, length))
    }),
    function("instr", 2..=2, |c| c.map::<(Text, Text), _>(|(s, wanted)| locate(wanted, s, 1))),
    function("locate, position, charindex", 2..=3, |c| {
        c.or(2, 1).map::<(Option<Text>, Option<Text>, Option<i32>), _>(|(wanted, s, from)| {
            from.map_or(Some(0), |from| Some(locate(wanted?, s?, from)))
        })
    }),
    function("contains", 2..=2, |c| c.map::<(Text, Text), _>(|(s, wanted)| s.contains(wanted))),
    function("startswith", 2..=2, |c| c.map::<(Text, Text), _>(|(s, wanted)| s.starts_with(wanted))),
    function("endswith", 2..=2, |c| c.map::<(Text, Text), _>(|(s, wanted)| s.ends_with(wanted))),
    function("find_in_set", 2..=2, |c| {
        c.map::<(Text, Text), _>(|(wanted, set)| {
            set.split(',').position(|item| item == wanted).map_or(0, |at| at as i32 + 1)
        })
    }),
    function("split_part", 3..=3, |c| {
        c.map::<(Text, Text, i32), _>(|(s, by, number)| split_part(s, by, number).map(str::to_owned))
    }),
    function("substring_index", 3..=3, |c| {
        c.map::<(Text, Text, i32), _>(|(s, by, count)| up_to(s, by, count).to_owned())
    }),
    function("ascii", 1..=1, |c| c.map::<(Text,), _>(|(s,)| s.chars().next().map_or(0, |c| c as i32))),
    function("char, chr", 1..=1, |c| {
        c.map::<(i64,), _>(|(code,)| if code < 0 { String::new() } else { char::from(code as u8).to_string() })
    }),
    function("elt", 2..=MANY, element),
    function("levenshtein", 2..=3, |c| {
        c.or(2, i32::MAX).map::<(Text, Text, i32), _>(|(a, b, most)| {
            if a.len().saturating_mul(b.len()) > 1 << 30 {
                return Err(Error::failed("levenshtein compares strings of up to about 32,000 characters"));
            }
            Ok(Some(strsim::levenshtein(a, b) as i32).filter(|distance| *distance <= most).unwrap_or(-1))
        })
    }),
    function("soundex", 1..=1, |c| c.borrow(spark::soundex(), &[Utf8], Utf8)),
    function("luhn_check", 1..=1, |c| c.borrow(spark::luhn_check(), &[Utf8], Boolean)),
    function("quote", 1..=1, |c| c.map::<(Text,), _>(|(s,)| format!("'{}'", s.replace('\'', "\\'")))),
    function("mask", 1..=5, mask),
];

fn capitalise(text: &str) -> String {
    let (mut result, mut starts_word) = (String::new(), true);
    for c in text.to_lowercase().chars() {
        result.push(if starts_word { c.to_uppercase().exactly_one().unwrap_or(c) } else { c });
        starts_word = c == ' ';
    }
    result
}

fn bytes(call: Call, factor: i32) -> Result<Value> {
    match call.type_of(0) {
        Binary => call.map::<(Bytes,), _>(move |(bytes,)| (bytes.len() as i32).checked_mul(factor)),
        _ => call.map::<(Text,), _>(move |(text,)| (text.len() as i32).checked_mul(factor)),
    }
}

fn trim(call: Call, start: bool, end: bool) -> Result<Value> {
    call.or(1, " ").map::<(Text, Text), _>(move |(text, unwanted)| {
        let text = if start { text.trim_start_matches(|c| unwanted.contains(c)) } else { text };
        if end { text.trim_end_matches(|c| unwanted.contains(c)) } else { text }.to_owned()
    })
}

fn substring(call: Call) -> Result<Value> {
    match call.type_of(0) {
        Binary => call.map::<(Bytes, i32, i32), _>(|(bytes, at, length)| bytes[span(bytes.len(), at, length)].to_vec()),
        _ => call.map::<(Text, i32, i32), _>(|(text, at, length)| part(text, at, length).to_owned()),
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

fn pad(call: Call, join: fn(&str, String) -> String) -> Result<Value> {
    if *call.type_of(0) == Binary {
        return Err(call.mismatch(0, "a string"));
    }
    call.or(2, " ").map::<(Text, i32, Text), _>(move |(text, length, padding)| {
        let missing = (length.max(0) as usize).saturating_sub(text.chars().count());
        check_size(missing).map(|()| join(part(text, 1, length), padding.chars().cycle().take(missing).collect()))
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
        crate::lift::check_batch_size(strings.iter().map(|strings| used(strings.value_offsets())).sum())?;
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

fn replace(text: &str, from: &str, to: &str) -> Result<String> {
    if from.is_empty() {
        return Ok(text.to_owned());
    } else if to.len() > from.len() {
        check_size(text.len() + text.matches(from).count() * (to.len() - from.len()))?;
    }
    Ok(text.replace(from, to))
}

fn translate(text: &str, from: &str, to: &str) -> String {
    text.chars()
        .filter_map(|c| from.chars().position(|known| known == c).map_or(Some(c), |at| to.chars().nth(at)))
        .collect()
}

fn overlay(text: &str, new: &str, position: i32, length: i32) -> String {
    let length = if length < 0 { new.chars().count() as i32 } else { length };
    [part(text, 1, position.saturating_sub(1)), new, part(text, position.saturating_add(length), i32::MAX)].concat()
}

fn locate(wanted: &str, text: &str, from: i32) -> i32 {
    if from < 1 || wanted.is_empty() {
        return i32::from(from >= 1);
    }
    let rest = part(text, from, i32::MAX);
    rest.find(wanted).map_or(0, |offset| from + rest[..offset].chars().count() as i32)
}

fn split_part<'a>(text: &'a str, separator: &str, number: i32) -> Result<&'a str> {
    let skipped = (number.unsigned_abs() as usize).checked_sub(1);
    let skipped = skipped
        .ok_or_else(|| Error::failed("split_part has no part 0").with_help("the first is 1, and the last -1"))?;
    let found = match number {
        _ if separator.is_empty() => (skipped == 0).then_some(text),
        1.. => text.split(separator).nth(skipped),
        _ => text.split(separator).collect_vec().into_iter().nth_back(skipped),
    };
    Ok(found.unwrap_or_default())
}

/// `substring_index`. Separators may overlap.
fn up_to<'a>(text: &'a str, separator: &str, count: i32) -> &'a str {
    if count == 0 || separator.is_empty() {
        return "";
    }
    let mut starts =
        text.char_indices().map(|(offset, _)| offset).filter(|offset| text[*offset..].starts_with(separator));
    match count {
        1.. => starts.nth(count as usize - 1).map_or(text, |start| &text[..start]),
        _ => starts.nth_back(count.unsigned_abs() as usize - 1).map_or(text, |start| &text[start + separator.len()..]),
    }
}

fn element(call: Call) -> Result<Value> {
    let (index, count, env) = (call.typed(0, &Int32)?, call.args.len() - 1, call.env);
    let mut results = (1..=count).map(|index| call.typed(index, &Utf8)).collect::<Result<Vec<_>>>()?;
    results.push(
        call.map::<(i32,), _>(move |(index,)| env.invalid::<String>(|| format!("elt has no value number {index}")))?,
    );
    choose(&env, (1..=count as i32).map(|number| index.expr.clone().eq(lit(number))).collect(), results)
}

fn mask(call: Call) -> Result<Value> {
    let mut call = call.or(1, "X").or(2, "x").or(3, "n").or(4, None::<&str>);
    for (name, value) in &call.written.named {
        let known = ["upperChar", "lowerChar", "digitChar", "otherChar"];
        let index = known.iter().position(|known| rows::same_name(known, &name.to_string()));
        let index = index.ok_or_else(|| call.error(format!("has no parameter `{name}`")))?;
        call.args[index + 1] = call.binder.expr(value, call.scope)?;
    }
    let mut masks = [None; 4];
    for (index, mask) in masks.iter_mut().enumerate() {
        let parsed = call.constant::<Option<Text>, _>(index + 1, |text| text.map(str::parse::<char>))?;
        *mask = parsed.transpose().map_err(|_| call.error("takes single characters as masks"))?;
    }
    call.map::<(Text, Option<Text>, Option<Text>, Option<Text>, Option<Text>), _>(move |(text, ..)| {
        let class =
            |c: char| [c.is_uppercase(), c.is_lowercase(), c.is_numeric()].iter().position(|is| *is).unwrap_or(3);
        text.chars().map(|c| masks[class(c)].unwrap_or(c)).collect::<String>()
    })
}
