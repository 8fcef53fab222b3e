//! Offsets from UTC as text, in the forms of the pattern letters `X`, `x`, `Z` and `O`.

use super::digits::{eat, number};

const MAX_SECONDS: i64 = 18 * 3600;

/// How one pattern letter writes an offset.
struct Form {
    prefix: &'static str,
    /// What follows the prefix for UTC, if not the usual digits.
    zero: Option<&'static str>,
    hour_digits: usize,
    separator: &'static str,
    /// Of hours, minutes and seconds, how many are always there, and how many may be.
    fields: (usize, usize),
}

impl Form {
    fn of(letter: char, count: usize) -> Self {
        let gmt =
            |hour_digits| Self { prefix: "GMT", zero: Some(""), hour_digits, separator: ":", fields: (hour_digits, 3) };
        match (letter, count) {
            ('O', 1) => gmt(1),
            ('O' | 'Z', 4) => gmt(2),
            ('Z', 5) => Self::of('X', 5),
            ('Z', _) => Self::of('x', 2),
            _ => Self {
                prefix: "",
                zero: (letter == 'X').then_some("Z"),
                hour_digits: 2,
                separator: if matches!(count, 3 | 5) { ":" } else { "" },
                fields: (count.min(2), if count > 3 { 3 } else { 2 }),
            },
        }
    }
}

pub(super) fn write(letter: char, count: usize, seconds: i32) -> String {
    let Form { prefix, zero, hour_digits, separator, fields: (least, most) } = Form::of(letter, count);
    if let Some(zero) = zero.filter(|_| seconds == 0) {
        return format!("{prefix}{zero}");
    }
    let parts = [seconds / 3600, seconds / 60 % 60, seconds % 60].map(i32::abs);
    let shown = parts[..most].iter().rposition(|part| *part != 0).map_or(0, |last| last + 1).max(least);
    let start = format!("{prefix}{}{:0hour_digits$}", if seconds < 0 { '-' } else { '+' }, parts[0]);
    parts[1..shown].iter().fold(start, |text, part| format!("{text}{separator}{part:02}"))
}

/// Takes an offset from the front of the text, and gives its seconds.
pub(super) fn read(letter: char, count: usize, text: &mut &str) -> Option<i32> {
    let Form { prefix, zero, hour_digits, separator, fields: (least, most) } = Form::of(letter, count);
    eat_word(text, prefix).then_some(())?;
    let Some(sign) = sign(text) else { return eat_word(text, zero?).then_some(0) };
    let mut parts = [number(text, hour_digits, 2)?, 0, 0];
    for (place, part) in parts.iter_mut().enumerate().take(most).skip(1) {
        let mut rest = *text;
        match eat_word(&mut rest, separator).then(|| number(&mut rest, 2, 2)).flatten() {
            Some(value) => (*part, *text) = (value, rest),
            None if place < least => return None,
            None => break,
        }
    }
    total(sign, parts)
}

/// An offset as the name of a zone: `+1`, `+0130`, `-1:30` or `+01:30:15`.
pub(super) fn parse(mut text: &str) -> Option<i32> {
    let text = &mut text;
    let sign = sign(text)?;
    let has_colons = text.contains(':');
    let mut parts = [number(text, 1, 2)?, 0, 0];
    for part in &mut parts[1..] {
        if !text.is_empty() {
            *part = if has_colons { eat(text, ':').then(|| number(text, 1, 2))? } else { number(text, 2, 2) }?;
        }
    }
    total(sign, parts).filter(|_| text.is_empty())
}

/// Takes a word from the front of the text, in any case.
pub(super) fn eat_word(text: &mut &str, word: &str) -> bool {
    let found = text.split_at_checked(word.len()).filter(|(start, _)| start.eq_ignore_ascii_case(word));
    found.map(|(_, rest)| *text = rest).is_some()
}

fn sign(text: &mut &str) -> Option<i64> {
    if eat(text, '-') { Some(-1) } else { eat(text, '+').then_some(1) }
}

fn total(sign: i64, [hours, minutes, seconds]: [i64; 3]) -> Option<i32> {
    let total = hours * 3600 + minutes * 60 + seconds;
    (minutes < 60 && seconds < 60 && total <= MAX_SECONDS).then_some((sign * total) as i32)
}
