//! Dates and timestamps in the spellings that CAST takes.

use super::digits::{eat, number};
use super::{HOUR, SECOND, Zone, day_number, wall_at};

/// A time on a wall clock, and the zone that the text named, if any.
#[derive(Debug, Clone, Copy)]
pub struct Parsed {
    pub wall: i64,
    pub zone: Option<Zone>,
}

impl Parsed {
    pub fn instant(self, default: Zone) -> i64 {
        self.zone.unwrap_or(default).to_instant(self.wall)
    }
}

/// Takes the digits after a decimal point, as microseconds.
pub(super) fn fraction(text: &mut &str, least: usize, most: usize) -> Option<i64> {
    let (digits, rest) = text.split_at(text.bytes().take(most).take_while(u8::is_ascii_digit).count());
    *text = rest;
    let six = digits.bytes().chain([b'0'; 6]).take(6);
    (digits.len() >= least).then(|| six.fold(0, |value, digit| value * 10 + i64::from(digit - b'0')))
}

/// Without the spaces and control characters of ASCII at its ends. Other spaces stay, as in Spark's casts.
pub fn trimmed(text: &str) -> &str {
    text.trim_matches(|c: char| c == ' ' || c.is_ascii_control())
}

/// `[+-]yyyy[-m[m][-d[d]]]`. Only a whole date may have more text behind it.
fn leading_date(text: &mut &str, year_digits: usize) -> Option<i64> {
    let sign = if !eat(text, '+') && eat(text, '-') { -1 } else { 1 };
    let mut parts = [sign * number(text, 4, year_digits)?, 1, 1];
    for part in &mut parts[1..] {
        if text.is_empty() {
            break;
        }
        *part = eat(text, '-').then(|| number(text, 1, 2))??;
    }
    day_number(parts[0], parts[1], parts[2]).filter(|_| text.is_empty() || text.starts_with([' ', 'T']))
}

pub fn parse_date(text: &str) -> Option<i32> {
    leading_date(&mut trimmed(text), 7)?.try_into().ok()
}

pub fn parse_timestamp(text: &str) -> Option<Parsed> {
    let mut text = trimmed(text);
    let day = leading_date(&mut text, 6)?;
    let time = if text.is_empty() { Parsed { wall: 0, zone: None } } else { time_of_day(&text[1..])? };
    Some(Parsed { wall: wall_at(day, time.wall)?, ..time })
}

/// A time of day without a date, such as `10:30` or `T10`.
pub fn parse_time_alone(text: &str) -> Option<Parsed> {
    let text = trimmed(text);
    time_of_day(text.strip_prefix('T').or(text.contains(':').then_some(text))?)
}

/// A time of day alone is put on the first day of 1970.
pub fn parse_timestamp_or_time(text: &str) -> Option<Parsed> {
    parse_timestamp(text).or_else(|| parse_time_alone(text))
}

/// What can be cast to TIME: a time of day without a zone, perhaps with `AM` or `PM`.
pub fn parse_time(text: &str) -> Option<i64> {
    let text = trimmed(text);
    let (start, end) = text.split_at_checked(text.len().saturating_sub(2))?;
    let half = ["AM", "PM"].iter().position(|half| half.eq_ignore_ascii_case(end));
    let time = parse_time_alone(if half.is_some() { start } else { text }).filter(|time| time.zone.is_none())?.wall;
    match half {
        Some(half) => (HOUR..13 * HOUR).contains(&time).then(|| time % (12 * HOUR) + half as i64 * 12 * HOUR),
        None => Some(time),
    }
}

fn time_of_day(mut text: &str) -> Option<Parsed> {
    let (text, mut wall) = (&mut text, 0);
    for (unit, limit) in [(3600, 24), (60, 60), (1, 60)] {
        if unit < 3600 && !eat(text, ':') {
            return text.is_empty().then_some(Parsed { wall, zone: None });
        }
        wall += number(text, 1, 2).filter(|value| *value < limit)? * unit * SECOND;
    }
    if eat(text, '.') {
        wall += fraction(text, 0, usize::MAX)?;
    }
    Some(Parsed { wall, zone: if text.is_empty() { None } else { Some(Zone::find(trimmed(text))?) } })
}
