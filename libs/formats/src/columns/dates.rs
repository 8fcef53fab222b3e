//! Dates and times in whatever spelling a file has, read only where they can mean one thing.

use chrono::{Month, NaiveDate, Weekday};

use crate::time::{self, DAY, Parsed, SECOND, Zone};

#[derive(Debug, Clone, Copy)]
pub enum Moment {
    /// Days since 1970.
    Day(i32),
    /// With whether microseconds hold all its digits.
    Time(Parsed, bool),
    /// The day and the month could be either way round.
    Ambiguous,
}

/// `2024-03-01`, with or without a time.
#[inline]
pub(super) fn read_iso(text: &str) -> Option<Moment> {
    with_time(iso_day(text)?, &text[10..])
}

/// The `2024-03-01` that the text starts with.
#[inline(always)]
pub(super) fn iso_day(text: &str) -> Option<i32> {
    let [a, b, c, d, b'-', e, f, b'-', g, h] = *text.as_bytes().first_chunk()? else { return None };
    day(two(a, b)? * 100 + two(c, d)?, two(e, f)?, two(g, h)?)
}

/// ISO 8601, `20240301`, `2024/03/01`, `25.03.2024`, `03/25/2024`, `1 Mar 2024` or `Friday, March 1, 2024`.
pub fn read_moment(text: &str) -> Option<Moment> {
    read_in_order(text, None)
}

/// Whether the day comes first, if the text is a date that can be read only one way round.
pub fn shows_day_first(text: &str) -> Option<bool> {
    let [day_first, month_first] = [true, false].map(|order| read_in_order(text, Some(order)).is_some());
    (day_first != month_first).then_some(day_first)
}

/// 1 for `infinity`, and -1 for `-infinity`, as PostgreSQL writes the ends of time.
pub fn infinity(text: &str) -> Option<i8> {
    [("infinity", 1), ("-infinity", -1)].into_iter().find(|(word, _)| text.trim() == *word).map(|(_, sign)| sign)
}

/// `day_first` says how a date such as `03/04/2024` is read. One that is the other way round is then no date.
pub(super) fn read_in_order(text: &str, day_first: Option<bool>) -> Option<Moment> {
    let text = text.trim();
    if let Some(moment) = read_iso(text) {
        return Some(moment);
    } else if !(8..=64).contains(&text.len()) {
        return None;
    } else if let Ok(digits @ 10_000_000..=99_999_999) = text.parse::<u32>() {
        return day(digits / 10_000, digits / 100 % 100, digits % 100).map(Moment::Day);
    }
    let mut rest = text;
    let mut first = part(&mut rest)?;
    if first.parse::<Weekday>().is_ok() {
        first = part(&mut rest)?;
    }
    let parts = [first, part(&mut rest)?, part(&mut rest)?];
    let is_spaced = text[..text.len() - rest.len()].contains([' ', ',']);
    let month =
        |name: &str| Some(name.replace("Sept", "Sep").parse::<Month>().or(name.parse()).ok()?.number_from_month());
    let (small, year) = (
        |digits: &str| digits.parse().ok().filter(|_| digits.len() <= 2),
        |digits: &str| digits.parse().ok().filter(|_| digits.len() == 4),
    );
    let found = match (parts.map(year), parts.map(small)) {
        ([Some(year), ..], [_, Some(month), Some(date)]) if !is_spaced => day(year, month, date),
        ([Some(year), ..], [_, None, Some(date)]) => day(year, month(parts[1])?, date),
        ([.., Some(year)], [Some(date), None, _]) => day(year, month(parts[1])?, date),
        ([.., Some(year)], [None, Some(date), _]) => day(year, month(parts[0])?, date),
        ([.., Some(year)], [Some(a), Some(b), _]) if !is_spaced => match (day(year, a, b), day(year, b, a)) {
            (one, other) if let Some(day_first) = day_first => {
                if day_first {
                    other
                } else {
                    one
                }
            }
            (Some(one), Some(other)) if one != other => return with_time(one, rest).map(|_| Moment::Ambiguous),
            (one, other) => one.or(other),
        },
        _ => None,
    };
    with_time(found?, rest)
}

/// The next run of digits or of letters, without the `th` of `4th`.
fn part<'a>(text: &mut &'a str) -> Option<&'a str> {
    let start = text.strip_prefix(['/', '-', '.', ',']).unwrap_or(text).trim_start();
    let is_number = start.as_bytes().first()?.is_ascii_digit();
    let belongs = |byte: &u8| if is_number { byte.is_ascii_digit() } else { byte.is_ascii_alphabetic() };
    let (part, rest) = start.split_at(start.bytes().take_while(belongs).count());
    *text = ["st", "nd", "rd", "th"].iter().find_map(|suffix| rest.strip_prefix(suffix)).unwrap_or(rest);
    (!part.is_empty()).then_some(part)
}

#[inline]
fn two(tens: u8, ones: u8) -> Option<u32> {
    (tens.is_ascii_digit() && ones.is_ascii_digit()).then(|| u32::from(tens - b'0') * 10 + u32::from(ones - b'0'))
}

#[inline]
fn day(year: u32, month: u32, day: u32) -> Option<i32> {
    NaiveDate::from_ymd_opt(year as i32, month, day).filter(|_| year > 0).map(time::days)
}

/// `text` follows a date: nothing, or `H:mm[:ss[.S]] [AM|PM] [zone]`.
#[inline]
fn with_time(day: i32, text: &str) -> Option<Moment> {
    if text.is_empty() {
        return Some(Moment::Day(day));
    }
    let text = text.strip_prefix(['T', ' ', ','])?.trim();
    let (mut hour, minute, rest) = match *text.as_bytes() {
        [a, b, b':', c, d, ..] => (two(a, b)?, two(c, d)?, &text[5..]),
        [a, b':', c, d, ..] => (two(b'0', a)?, two(c, d)?, &text[4..]),
        _ => return None,
    };
    let (second, mut rest) = match *rest.as_bytes() {
        [b':', a, b, ..] => (two(a, b)?, &rest[3..]),
        _ => (0, rest),
    };
    let (mut micros, mut is_whole) = (0, true);
    if let Some(after) = rest.strip_prefix(['.', ',']) {
        let digits = &after.as_bytes()[..after.bytes().take_while(u8::is_ascii_digit).count()];
        micros =
            (0..6).fold(0, |value, place| value * 10 + digits.get(place).map_or(0, |digit| i64::from(digit - b'0')));
        is_whole = digits.iter().skip(6).all(|digit| *digit == b'0');
        rest = &after[digits.len()..];
    }
    rest = rest.trim_start();
    let half = ["AM", "PM"].iter().position(|half| rest.get(..2).is_some_and(|start| start.eq_ignore_ascii_case(half)));
    if let Some(half) = half.filter(|_| matches!(rest.as_bytes().get(2), None | Some(b' '))) {
        hour = Some(hour).filter(|hour| (1..=12).contains(hour))? % 12 + 12 * half as u32;
        rest = rest[2..].trim_start();
    }
    let zone = if rest.is_empty() { None } else { Some(Zone::find(rest)?) };
    let wall = i64::from(day) * DAY + i64::from(hour * 3600 + minute * 60 + second) * SECOND + micros;
    (hour < 24 && minute < 60 && second < 60).then_some(Moment::Time(Parsed { wall, zone }, is_whole))
}
