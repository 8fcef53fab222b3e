//! Spark's date and time patterns, such as `yyyy-MM-dd'T'HH:mm:ss[.SSS]XXX`, for writing and for reading.

use std::fmt::Write;

use alluvium_core::{Error, Result};
use chrono::Datelike;

use super::items::{ERAS, Item, MONTHS, WEEKDAYS};
use super::names::Style;
use super::{Civil, DAY, HOUR, MINUTE, Parsed, SECOND, Zone, offsets, reading};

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
    ('z', 4),
    ('O', 4),
    ('X', 5),
    ('x', 5),
    ('Z', 5),
];

#[derive(Debug, Clone)]
pub struct Pattern {
    items: Vec<Item>,
    /// Beside an era, years count back from 1 BC, and have no sign.
    has_era: bool,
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
                    let is_known = LETTERS.iter().any(|(letter, most)| *letter == c && count <= *most);
                    if !is_known || matches!((c, count), ('O', 2 | 3)) {
                        let help = "use y for the year, M month, d day, H hour, m minute, s second, and put other letters in 'quotes'";
                        return Err(invalid(format!("has `{}`, which is not supported", c.to_string().repeat(count)))
                            .with_help(help));
                    }
                    items.push(Item::Field(c, count));
                }
                _ => items.push(Item::Text(c)),
            }
        }
        if quoted {
            return Err(invalid("has a quote that is not closed".to_owned()));
        }
        for mut outer in open.into_iter().rev() {
            outer.push(Item::Optional(items));
            items = outer;
        }
        Ok(Self { has_era: has_letter(&items, &|letter| letter == 'G'), items })
    }

    /// As [`Self::new`], but without the letters that can only be written.
    pub fn for_reading(pattern: &str) -> Result<Self> {
        let read = Self::new(pattern)?;
        match has_letter(&read.items, &|letter| "QqF".contains(letter)) {
            true => Err(Error::invalid(format!("the date pattern `{pattern}` has Q, q or F, which cannot be read"))),
            false => Ok(read),
        }
    }

    pub fn format(&self, instant: i64, zone: Zone) -> Option<String> {
        let (mut text, wall) = (String::new(), zone.to_wall(instant));
        let day = Day { date: Civil::of_wall(wall), instant, zone, has_era: self.has_era };
        write_items(&self.items, &mut text, wall.rem_euclid(DAY), Some(&day)).map(|()| text)
    }

    /// `None` if the pattern asks for more than a time of day has.
    pub fn format_time(&self, time: i64) -> Option<String> {
        let mut text = String::new();
        write_items(&self.items, &mut text, time, None).map(|()| text)
    }

    pub fn parse(&self, text: &str) -> Option<Parsed> {
        reading::read(&self.items, text)
    }

    /// Whether only the time of day is written.
    pub fn ignores_date(&self) -> bool {
        !has_letter(&self.items, &|letter| !CLOCK_LETTERS.contains(letter))
    }
}

fn has_letter(items: &[Item], test: &dyn Fn(char) -> bool) -> bool {
    items.iter().any(|item| match item {
        Item::Text(_) => false,
        Item::Field(letter, _) => test(*letter),
        Item::Optional(inner) => has_letter(inner, test),
    })
}

const CLOCK_LETTERS: &str = "ahKkHmsS";

/// What a timestamp has besides its time of day.
struct Day {
    date: Civil,
    instant: i64,
    zone: Zone,
    has_era: bool,
}

fn write_items(items: &[Item], text: &mut String, time: i64, day: Option<&Day>) -> Option<()> {
    for item in items {
        match item {
            Item::Text(c) => text.push(*c),
            Item::Field(letter, count) if CLOCK_LETTERS.contains(*letter) => {
                write_clock(*letter, *count, text, time).ok()?
            }
            Item::Field(letter, count) => write_day(*letter, *count, text, day?).ok()?,
            Item::Optional(inner) => {
                let length = text.len();
                if write_items(inner, text, time, day).is_none() {
                    text.truncate(length);
                }
            }
        }
    }
    Some(())
}

fn write_clock(letter: char, count: usize, text: &mut String, time: i64) -> std::fmt::Result {
    let hour = time / HOUR;
    let number = match letter {
        'a' => return text.write_str(if hour < 12 { "AM" } else { "PM" }),
        'S' => time % SECOND * 1000 / 10_i64.pow(9 - count as u32),
        'H' => hour,
        'h' => (hour + 11) % 12 + 1,
        'K' => hour % 12,
        'k' => (hour + 23) % 24 + 1,
        'm' => time / MINUTE % 60,
        _ => time / SECOND % 60,
    };
    write!(text, "{number:0count$}")
}

fn write_day(letter: char, count: usize, text: &mut String, day: &Day) -> std::fmt::Result {
    let (date, year, zone) = (day.date.like, day.date.year(), day.zone);
    let quarter = date.month0() / 3 + 1;
    let name = |full: &'static str| &full[..if count == 4 { full.len() } else { 3 }];
    let number = match (letter, count) {
        ('M' | 'L', 3..) => return text.write_str(name(MONTHS[date.month0() as usize])),
        ('E', _) => return text.write_str(name(WEEKDAYS[date.weekday().num_days_from_monday() as usize])),
        ('Q' | 'q', 3) => return write!(text, "Q{quarter}"),
        ('Q' | 'q', 4) => return write!(text, "{} quarter", ["1st", "2nd", "3rd", "4th"][quarter as usize - 1]),
        ('G', _) => return text.write_str(ERAS[count / 4][usize::from(year > 0)]),
        ('V', _) => return text.write_str(&zone.name()),
        ('z', _) => {
            return text.write_str(&zone.name_at(day.instant, if count == 4 { Style::Long } else { Style::Short }));
        }
        ('X' | 'x' | 'Z' | 'O', _) => return text.write_str(&offsets::write(letter, count, zone.offset(day.instant))),
        ('y', _) => {
            let year = if day.has_era && year <= 0 { 1 - year } else { year };
            if count != 2 && (year < 0 || (count >= 4 && year >= 10_i32.pow(count as u32))) {
                text.push(if year < 0 { '-' } else { '+' });
            }
            if count == 2 { year.unsigned_abs() % 100 } else { year.unsigned_abs() }
        }
        ('M' | 'L', _) => date.month(),
        ('d', _) => date.day(),
        ('D', _) => date.ordinal(),
        ('F', _) => date.day0() % 7 + 1,
        _ => quarter,
    };
    write!(text, "{number:0count$}")
}
