//! Looking for strings in strings, under their collation. Positions count characters, from 1.

use alluvium_core::{Error, Result};
use alluvium_formats::limits::check_size;
use arrow::datatypes::DataType::Binary;
use itertools::Itertools;

use super::{Call, Function, function};
use crate::Value;
use crate::collation::Collation;
use crate::lift::{Bytes, Inputs, Returned, Text, add};

pub(super) const FUNCTIONS: &[Function] = &[
    function("contains", 2..=2, |c| {
        let in_bytes = |all: &[u8], wanted: &[u8]| wanted.is_empty() || all.windows(wanted.len()).contains(&wanted);
        test(c, in_bytes, |by, text, wanted| by.find(text, wanted, 0).is_some())
    }),
    function("startswith", 2..=2, |c| {
        test(c, <[u8]>::starts_with, |by, text, wanted| by.match_at(text, wanted, 0).is_some())
    }),
    function("endswith", 2..=2, |c| test(c, <[u8]>::ends_with, |by, text, wanted| by.suffix(text, wanted).is_some())),
    function("instr", 2..=4, |c| {
        c.or(2, 1).or(3, 1).collated::<(Text, Text, i32, i32), _>(|by, (text, wanted, from, number)| {
            let skipped = usize::try_from(i64::from(number) - 1);
            let skipped = skipped.map_err(|_| Error::failed("instr counts occurrences from 1"))?;
            Ok(locate(by, wanted, text, from, skipped))
        })
    }),
    function("locate, position, charindex", 2..=3, |c| {
        c.or(2, 1).collated::<(Option<Text>, Option<Text>, Option<i32>), _>(|by, (wanted, text, from)| {
            from.map_or(Some(0), |from| {
                wanted.zip(text).map(|(wanted, text)| if from < 1 { 0 } else { locate(by, wanted, text, from, 0) })
            })
        })
    }),
    function("find_in_set", 2..=2, |c| {
        c.collated::<(Text, Text), _>(|by, (wanted, set)| {
            let key = (by.name() != Collation::DEFAULT).then(|| by.key(wanted));
            let is_wanted = |item| key.as_ref().map_or(item == wanted, |key| by.key(item) == *key);
            set.split(',').position(is_wanted).map_or(0, |at| at as i32 + 1)
        })
    }),
    function("replace", 2..=3, |c| {
        c.or(2, "")
            .write_collated::<(Text, Text, Text)>(|by, (text, from, to), result| replace(by, text, from, to, result))
    }),
    function("translate", 3..=3, |c| {
        c.collated::<(Text, Text, Text), _>(|by, (text, from, to)| translate(by, text, from, to))
    }),
    function("split_part", 3..=3, |c| {
        c.write_collated::<(Text, Text, i32)>(|by, (text, separator, number), result| {
            add(result, split_part(by, text, by.trimmed(separator), number)?)
        })
    }),
    function("substring_index", 3..=3, |c| {
        c.write_collated::<(Text, Text, i32)>(|by, (text, separator, count), result| {
            add(result, up_to(by, text, by.trimmed(separator), count))
        })
    }),
    function("trim", 1..=2, |c| trim(c.reversed(), true, true)),
    function("ltrim", 1..=2, |c| trim(c.reversed(), true, false)),
    function("rtrim", 1..=2, |c| trim(c.reversed(), false, true)),
    function("btrim", 1..=2, |c| trim(c, true, true)),
];

impl Call<'_> {
    /// As [`Self::map`], for a function that follows the collation.
    pub(super) fn collated<I: Inputs, R: Returned>(
        &self,
        function: impl Fn(&Collation, I::Items<'_>) -> R + Send + Sync + 'static,
    ) -> Result<Value> {
        let collation = self.collation.clone();
        self.map::<I, R>(move |items| function(&collation, items))
    }

    /// The same for [`Self::write`].
    fn write_collated<I: Inputs>(
        &self,
        function: impl Fn(&Collation, I::Items<'_>, &mut String) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Value> {
        let collation = self.collation.clone();
        self.write::<I>(move |items, result| function(&collation, items, result))
    }
}

fn test(call: Call, of_bytes: fn(&[u8], &[u8]) -> bool, of_text: fn(&Collation, &str, &str) -> bool) -> Result<Value> {
    if call.args.iter().all(|arg| arg.data_type == Binary) {
        return call.map::<(Bytes, Bytes), _>(move |(all, wanted)| of_bytes(all, wanted));
    }
    call.collated::<(Text, Text), _>(move |by, (text, wanted)| of_text(by, by.trimmed(text), by.trimmed(wanted)))
}

/// From a negative position, which counts from the end, it looks backwards.
fn locate(by: &Collation, wanted: &str, text: &str, from: i32, skipped: usize) -> i32 {
    let wanted = by.trimmed(wanted);
    if wanted.is_empty() {
        return 1;
    }
    let Some(passed) = (from.unsigned_abs() as usize).checked_sub(1) else { return 0 };
    let mut starts = text.char_indices().map(|(start, _)| start);
    let found = match from {
        1.. if skipped == 0 => starts.nth(passed).and_then(|from| by.find(text, wanted, from)).map(|found| found.start),
        1.. => starts.skip(passed).filter(|start| by.match_at(text, wanted, *start).is_some()).nth(skipped),
        _ => starts.rev().skip(passed).filter(|start| by.match_at(text, wanted, *start).is_some()).nth(skipped),
    };
    found.map_or(0, |start| text[..start].chars().count() as i32 + 1)
}

fn replace(by: &Collation, text: &str, from: &str, to: &str, result: &mut String) -> Result<()> {
    let start = result.len();
    for (index, kept) in by.split(text, from).enumerate() {
        if index > 0 {
            result.push_str(to);
        }
        result.push_str(kept);
        check_size(result.len() - start)?;
    }
    Ok(())
}

/// Each character as a string.
fn characters(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive(|_| true)
}

fn translate(by: &Collation, text: &str, from: &str, to: &str) -> String {
    let (mut result, mut start) = (String::new(), 0);
    while let Some(c) = text[start..].chars().next() {
        let matches =
            characters(from).enumerate().filter_map(|(at, known)| Some((at, by.match_at(text, known, start)?)));
        let longest = matches.min_by_key(|(_, end)| std::cmp::Reverse(*end));
        result.extend(longest.map_or(Some(c), |(at, _)| to.chars().nth(at)));
        start = longest.map_or(start + c.len_utf8(), |(_, end)| end);
    }
    result
}

fn split_part<'a>(by: &Collation, text: &'a str, separator: &str, number: i32) -> Result<&'a str> {
    let skipped = (number.unsigned_abs() as usize).checked_sub(1);
    let skipped = skipped
        .ok_or_else(|| Error::failed("split_part has no part 0").with_help("the first is 1, and the last -1"))?;
    let mut parts = by.split(text, separator);
    Ok(if number > 0 { parts.nth(skipped) } else { parts.collect_vec().into_iter().nth_back(skipped) }
        .unwrap_or_default())
}

/// `substring_index`. Separators may overlap.
fn up_to<'a>(by: &Collation, text: &'a str, separator: &str, count: i32) -> &'a str {
    if count == 0 || separator.is_empty() {
        return "";
    }
    let mut found = by.overlapping(text, separator);
    match count {
        1.. => found.nth(count as usize - 1).map_or(text, |found| &text[..found.start]),
        _ => found.nth_back(count.unsigned_abs() as usize - 1).map_or(text, |found| &text[found.end..]),
    }
}

fn trim(call: Call, start: bool, end: bool) -> Result<Value> {
    let is_exact = call.args.len() == 1 || call.collation.is_bytes();
    call.or(1, " ").write_collated::<(Text, Text)>(move |by, (mut text, unwanted), result| {
        let is_unwanted = |c| match unwanted.as_bytes() {
            [only] => c == char::from(*only),
            _ => unwanted.contains(c),
        };
        if start && is_exact {
            text = text.trim_start_matches(is_unwanted);
        } else if start {
            while let Some(end) = characters(unwanted).filter_map(|c| by.match_at(text, c, 0)).max() {
                text = &text[end..];
            }
        }
        // Spaces that the collation ignores do not stop the trimming, and stay.
        let (mut text, spaces) = text.split_at(if is_unwanted(' ') { text.len() } else { by.trimmed(text).len() });
        if end && is_exact {
            text = text.trim_end_matches(is_unwanted);
        } else if end {
            while let Some(start) = characters(unwanted).filter_map(|c| by.suffix(text, c)).min() {
                text = &text[..start];
            }
        }
        result.push_str(text);
        if spaces.is_empty() { Ok(()) } else { add(result, spaces) }
    })
}
