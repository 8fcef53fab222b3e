//! Spark's date and time patterns, such as `yyyy-MM-dd'T'HH:mm:ss[.SSS]XXX`, for writing and for reading.

use std::fmt::Write;

use alluvium_api::{Error, Result};
use chrono::{Datelike, NaiveDate, Timelike};

use super::parse::{fraction, number};
use super::{DAY, Parsed, SECOND, Zone, clock, days};

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// Each letter with the most times that it may be repeated.
const LETTERS: &[(char, usize)] = &[
    ('G', 4),
    ('y', 6),
    ('D', 3),
    ('M', 4),
    ('L', 4),
    ('d', 2),
    ('Q', 4),
    ('q', 4),
    ('E', 4),
    ('F', 1),
    ('a', 1),
    ('h', 2),
    ('K', 2),
    ('k', 2),
    ('H', 2),
    ('m', 2),
    ('s', 2),
    ('S', 9),
    ('V', 2),
    ('z', 3),
    ('X', 5),
    ('x', 5),
    ('Z', 5),
];

#[derive(Debug, Clone)]
enum Item {
    Text(char),
    Field(char, usize),
    Optional(Vec<Item>),
}

#[derive(Debug, Clone)]
pub struct Pattern(Vec<Item>);

#[derive(Clone, Default)]
struct Fields {
    year: Option<i64>,
    month: Option<i64>,
    day: Option<i64>,
    day_of_year: Option<i64>,
    micros: i64,
    /// The hour is on a twelve-hour clock, and whether it is after noon.
    half_day: bool,
    after_noon: bool,
    zone: Option<Zone>,
}

impl Pattern {
    pub fn new(pattern: &str) -> Result<Self> {
        let invalid = |why: String| Error::invalid(format!("the date pattern `{pattern}` {why}"));
        let (mut open, mut items, mut chars) = (Vec::new(), Vec::new(), pattern.chars().peekable());
        let mut quoted = false;
        while let Some(c) = chars.next() {
            match c {
                '\'' if chars.next_if_eq(&'\'').is_some() => items.push(Item::Text(c)),
                '\'' => quoted = !quoted,
                _ if quoted => items.push(Item::Text(c)),
                '[' if open.len() < 16 => open.push(std::mem::take(&mut items)),
                ']' => {
                    let inner = std::mem::replace(
                        &mut items,
                        open.pop().ok_or_else(|| invalid("has a `]` too many".to_owned()))?,
                    );
                    items.push(Item::Optional(inner));
                }
                _ if c.is_ascii_alphabetic() => {
                    let count = 1 + std::iter::from_fn(|| chars.next_if_eq(&c)).count();
                    if !LETTERS.iter().any(|(letter, most)| *letter == c && count <= *most) {
                        let help = "use y for the year, M month, d day, H hour, m minute, s second, and put other letters in 'quotes'";
                        return Err(invalid(format!("has `{}`, which is not supported", c.to_string().repeat(count)))
                            .with_help(help));
                    }
                    items.push(Item::Field(c, count));
                }
                _ => items.push(Item::Text(c)),
            }
        }
        if quoted || !open.is_empty() {
            Err(invalid("has a quote or bracket that is not closed".to_owned()))
        } else {
            Ok(Self(items))
        }
    }

    pub fn format(&self, instant: i64, zone: Zone) -> Option<String> {
        let mut text = String::new();
        write_items(&self.0, &mut text, instant, zone).map(|()| text)
    }

    pub fn parse(&self, mut text: &str) -> Option<Parsed> {
        let mut fields = Fields::default();
        read_items(&self.0, &mut text, &mut fields).filter(|()| text.is_empty())?;
        let year = fields.year.unwrap_or(1970) as i32;
        let date = match fields.day_of_year {
            Some(day) => NaiveDate::from_yo_opt(year, day as u32)?,
            None => NaiveDate::from_ymd_opt(year, fields.month.unwrap_or(1) as u32, fields.day.unwrap_or(1) as u32)?,
        };
        let noon = i64::from(fields.half_day && fields.after_noon) * DAY / 2;
        Some(Parsed { wall: i64::from(days(date)) * DAY + fields.micros + noon, zone: fields.zone })
    }
}

fn write_items(items: &[Item], text: &mut String, instant: i64, zone: Zone) -> Option<()> {
    let time = clock(zone.to_wall(instant))?;
    let quarter = time.month0() as usize / 3;
    for item in items {
        let (letter, count) = match item {
            Item::Field(letter, count) => (*letter, *count),
            Item::Text(c) => {
                text.push(*c);
                continue;
            }
            Item::Optional(inner) => {
                write_items(inner, text, instant, zone)?;
                continue;
            }
        };
        let name = |full: &str| full[..if count == 4 { full.len() } else { 3 }].to_owned();
        let word = match (letter, count) {
            ('M' | 'L', 3..) => Some(name(MONTHS[time.month0() as usize])),
            ('E', _) => Some(name(WEEKDAYS[time.weekday().num_days_from_monday() as usize])),
            ('Q' | 'q', 3) => Some(format!("Q{}", quarter + 1)),
            ('Q' | 'q', 4) => Some(format!("{} quarter", ["1st", "2nd", "3rd", "4th"][quarter])),
            ('G', _) => Some(if count == 4 { "Anno Domini" } else { "AD" }.to_owned()),
            ('a', _) => Some(if time.hour() < 12 { "AM" } else { "PM" }.to_owned()),
            ('S', _) => Some(format!("{:09}", time.nanosecond())[..count].to_owned()),
            ('V', _) => Some(zone.name()),
            ('z', _) => Some(zone.abbreviation(instant)),
            ('X' | 'x' | 'Z', _) => Some(offset(letter, count, zone.offset(instant))),
            _ => None,
        };
        let number = match letter {
            'y' if count == 2 => time.year().unsigned_abs() % 100,
            'y' => time.year().unsigned_abs(),
            'M' | 'L' => time.month(),
            'd' => time.day(),
            'D' => time.ordinal(),
            'F' => time.day0() % 7 + 1,
            'H' => time.hour(),
            'h' => time.hour12().1,
            'K' => time.hour() % 12,
            'k' => (time.hour() + 23) % 24 + 1,
            'm' => time.minute(),
            's' => time.second(),
            _ => quarter as u32 + 1,
        };
        if letter == 'y' && count != 2 && (time.year() < 0 || (count >= 4 && number >= 10_u32.pow(count as u32))) {
            text.push(if time.year() < 0 { '-' } else { '+' });
        }
        match word {
            Some(word) => text.push_str(&word),
            None => write!(text, "{number:0count$}").ok()?,
        }
    }
    Some(())
}

fn offset(letter: char, count: usize, seconds: i32) -> String {
    let (sign, hours, minutes) = (if seconds < 0 { '-' } else { '+' }, seconds.abs() / 3600, seconds.abs() / 60 % 60);
    match (letter, count) {
        ('X', _) | ('Z', 5) if seconds == 0 => "Z".to_owned(),
        ('Z', 4) if seconds == 0 => "GMT".to_owned(),
        ('Z', 4) => format!("GMT{sign}{hours:02}:{minutes:02}"),
        ('X' | 'x', 1) if minutes == 0 => format!("{sign}{hours:02}"),
        ('X' | 'x', 3) | (_, 5) => format!("{sign}{hours:02}:{minutes:02}"),
        _ => format!("{sign}{hours:02}{minutes:02}"),
    }
}

fn read_items(items: &[Item], text: &mut &str, fields: &mut Fields) -> Option<()> {
    for (index, item) in items.iter().enumerate() {
        match item {
            Item::Text(c) => *text = text.strip_prefix(|found: char| found.eq_ignore_ascii_case(c))?,
            Item::Optional(inner) => {
                let (mut rest, mut more) = (*text, fields.clone());
                if read_items(inner, &mut rest, &mut more).is_some() {
                    (*text, *fields) = (rest, more);
                }
            }
            Item::Field(letter, count) => {
                // A number of varying width leaves room for the numbers that follow it without a separator.
                let width = |item: &Item| match item {
                    Item::Field('y' | 'M' | 'd' | 'H' | 'h' | 'm' | 's', count @ (2 | 4)) => Some(*count),
                    _ => None,
                };
                let reserved: usize = items[index + 1..].iter().map_while(width).sum();
                read_field(
                    *letter,
                    *count,
                    text.bytes().take_while(u8::is_ascii_digit).count().saturating_sub(reserved),
                    text,
                    fields,
                )?;
            }
        }
    }
    Some(())
}

fn read_field(letter: char, count: usize, spare_digits: usize, text: &mut &str, fields: &mut Fields) -> Option<()> {
    let mut name = |names: &[&str], length: usize| {
        let matches = |name: &str| text.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name));
        let (index, name) =
            names.iter().map(|name| &name[..length.min(name.len())]).enumerate().find(|(_, name)| matches(name))?;
        *text = &text[name.len()..];
        Some(index as i64)
    };
    let length = if count == 4 { usize::MAX } else { 3 };
    match (letter, count) {
        ('M' | 'L', 3..) => fields.month = Some(name(&MONTHS, length)? + 1),
        ('E', _) => drop(name(&WEEKDAYS, length)?),
        ('G', _) => drop(name(&["AD", "Anno Domini"], usize::MAX)?),
        ('a', _) => fields.after_noon = name(&["AM", "PM"], 2)? == 1,
        ('S', _) => fields.micros += fraction(text, 1, count)?,
        ('V' | 'z' | 'X' | 'x' | 'Z', _) => fields.zone = Some(read_zone(letter, count, text)?),
        _ => {
            let most =
                if count == 1 || letter == 'D' || (letter, count) == ('y', 3) { spare_digits.min(9) } else { count };
            let value = number(text, count, most)?;
            let mut add = |range: std::ops::RangeInclusive<i64>, wrap: i64, unit: i64| {
                range.contains(&value).then(|| fields.micros += value % wrap * unit * SECOND)
            };
            match letter {
                'y' => fields.year = Some(if count == 2 { 2000 + value } else { value }),
                'M' | 'L' => fields.month = Some(value),
                'd' => fields.day = Some(value),
                'D' => fields.day_of_year = Some(value),
                'H' => add(0..=23, 24, 3600)?,
                'k' => add(1..=24, 24, 3600)?,
                'h' => add(1..=12, 12, 3600)?,
                'K' => add(0..=11, 12, 3600)?,
                'm' => add(0..=59, 60, 60)?,
                's' => add(0..=59, 60, 1)?,
                _ => return None,
            }
            fields.half_day |= matches!(letter, 'h' | 'K');
        }
    }
    Some(())
}

fn read_zone(letter: char, count: usize, text: &mut &str) -> Option<Zone> {
    let length = text.find(|c: char| !c.is_ascii_alphanumeric() && !"/_+-:".contains(c)).unwrap_or(text.len());
    let (name, rest) = text.split_at(length);
    let zone = Zone::find(name)?;
    let is_as_written = |seconds| {
        [offset(letter, count, seconds), offset('x', if count == 1 { 2 } else { count }, seconds)]
            .iter()
            .any(|form| form == name)
    };
    let fits = match (letter, zone) {
        ('V' | 'z', _) => true,
        ('Z', Zone::Fixed(seconds)) => offset(letter, count, seconds) == name,
        (_, Zone::Fixed(seconds)) => is_as_written(seconds),
        _ => false,
    };
    *text = rest;
    fits.then_some(zone)
}
