//! Dates and timestamps in the spellings that CAST takes.

use chrono::NaiveDate;

use super::{DAY, SECOND, Zone, days};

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

/// Takes between `least` and `most` digits from the front of `text`.
pub(super) fn number(text: &mut &str, least: usize, most: usize) -> Option<i64> {
    let length = text.bytes().take(most).take_while(u8::is_ascii_digit).count();
    let (digits, rest) = text.split_at(length);
    (length >= least).then(|| {
        *text = rest;
        digits.bytes().fold(0, |value, digit| value * 10 + i64::from(digit - b'0'))
    })
}

/// Takes the digits after a decimal point, as microseconds.
pub(super) fn fraction(text: &mut &str, least: usize, most: usize) -> Option<i64> {
    let before = text.len();
    let value = number(text, least, most)?;
    let digits = (before - text.len()) as u32;
    Some(if digits > 6 { value / 10_i64.pow(digits - 6) } else { value * 10_i64.pow(6 - digits) })
}

fn eat(text: &mut &str, c: char) -> bool {
    text.strip_prefix(c).map(|rest| *text = rest).is_some()
}

/// `yyyy[-m[m][-d[d]]]`. Only a whole date may have more text behind it.
fn leading_date(text: &mut &str) -> Option<i32> {
    eat(text, '+');
    let mut parts = [number(text, 4, 4)?, 1, 1];
    for part in &mut parts[1..] {
        if text.is_empty() {
            break;
        }
        *part = eat(text, '-').then(|| number(text, 1, 2))??;
    }
    let date = NaiveDate::from_ymd_opt(parts[0] as i32, parts[1] as u32, parts[2] as u32)?;
    (text.is_empty() || eat(text, ' ') || eat(text, 'T')).then(|| days(date))
}

pub fn parse_date(text: &str) -> Option<i32> {
    leading_date(&mut text.trim())
}

pub fn parse_timestamp(text: &str) -> Option<Parsed> {
    let text = &mut text.trim();
    let midnight = i64::from(leading_date(text)?) * DAY;
    time_of_day(midnight, text)
}

/// As [`parse_timestamp`], or a time of day alone. Spark puts that on today, and we on the first day of 1970, so that a
/// row's value does not change overnight.
pub fn parse_timestamp_or_time(text: &str) -> Option<Parsed> {
    parse_timestamp(text).or_else(|| {
        let mut text = text.trim();
        let has_colon = text.bytes().take(3).any(|byte| byte == b':');
        let is_time = (eat(&mut text, 'T') && !text.is_empty()) || has_colon;
        is_time.then(|| time_of_day(0, &mut text)).flatten()
    })
}

fn time_of_day(mut wall: i64, text: &mut &str) -> Option<Parsed> {
    let mut has_seconds = false;
    for (unit, limit) in [(3600, 24), (60, 60), (1, 60)] {
        if text.is_empty() || (unit < 3600 && !eat(text, ':')) {
            break;
        }
        wall += number(text, 1, 2).filter(|value| *value < limit)? * unit * SECOND;
        has_seconds = unit == 1;
    }
    if has_seconds && eat(text, '.') {
        wall += fraction(text, 0, 18)?;
    }
    let zone = if text.is_empty() { None } else { Some(Zone::find(text.trim_start()).filter(|_| has_seconds)?) };
    Some(Parsed { wall, zone })
}
