//! Reading text by a pattern, as Java does. Fields that repeat or overlap must agree.

use chrono::Datelike;

use super::digits::{eat, number};
use super::items::{ERAS, Item, MONTHS, WEEKDAYS};
use super::names::{self, Style};
use super::offsets::{self, eat_word};
use super::parse::fraction;
use super::{Civil, HOUR, MINUTE, Parsed, SECOND, Zone, day_number, wall_at};

#[derive(Clone, Copy, Default)]
struct Fields {
    era: Option<i64>,
    year: Option<i64>,
    month: Option<i64>,
    day: Option<i64>,
    day_of_year: Option<i64>,
    /// 1 after noon.
    half: Option<i64>,
    hour_of_half: Option<i64>,
    hour: Option<i64>,
    minute: Option<i64>,
    second: Option<i64>,
    micros: Option<i64>,
    offset: Option<i64>,
    zone: Option<Zone>,
}

pub(super) fn read(items: &[Item], mut text: &str) -> Option<Parsed> {
    let mut fields = Fields::default();
    read_items(items, &mut text, &mut fields).filter(|()| text.is_empty())?;
    let zone = fields.zone.or(fields.offset.map(|seconds| Zone::Fixed(seconds as i32)));
    Some(Parsed { wall: wall_at(fields.date()?, fields.time()?)?, zone })
}

fn agrees(field: Option<i64>, value: i64) -> bool {
    field.is_none_or(|known| known == value)
}

impl Fields {
    fn date(&self) -> Option<i64> {
        let year = match (self.year, self.era) {
            (None, _) => 1970,
            (Some(..=0), Some(_)) => return None,
            (Some(year), Some(0)) => 1 - year,
            (Some(year), _) => year,
        };
        let Some(ordinal) = self.day_of_year else {
            return day_number(year, self.month.unwrap_or(1), self.day.unwrap_or(1));
        };
        let day = day_number(year, 1, 1)?.checked_add(ordinal - 1)?;
        let date = Civil::new(day.try_into().ok()?);
        let is_named = agrees(self.month, date.like.month().into()) && agrees(self.day, date.like.day().into());
        (is_named && i64::from(date.year()) == year).then_some(day)
    }

    fn time(&self) -> Option<i64> {
        let hour = self.hour.unwrap_or(self.half.unwrap_or(0) * 12 + self.hour_of_half.unwrap_or(0));
        let rest = self.minute.unwrap_or(0) * MINUTE + self.second.unwrap_or(0) * SECOND + self.micros.unwrap_or(0);
        (agrees(self.half, hour / 12) && agrees(self.hour_of_half, hour % 12)).then_some(hour * HOUR + rest)
    }
}

fn read_items(items: &[Item], text: &mut &str, fields: &mut Fields) -> Option<()> {
    for (index, item) in items.iter().enumerate() {
        match item {
            Item::Text(c) => *text = text.strip_prefix(|found: char| found.eq_ignore_ascii_case(c))?,
            Item::Optional(inner) => {
                let (mut rest, mut more) = (*text, *fields);
                if read_items(inner, &mut rest, &mut more).is_some() {
                    (*text, *fields) = (rest, more);
                }
            }
            Item::Field('V', _) => fields.zone = Some(read_zone(text, Style::Id)?),
            Item::Field('z', 4) => fields.zone = Some(read_zone(text, Style::Long)?),
            Item::Field('z', _) => fields.zone = Some(read_zone(text, Style::Short)?),
            Item::Field(letter, count) => read_field(*letter, *count, &items[index + 1..], text, fields)?,
        }
    }
    Some(())
}

fn read_field(letter: char, count: usize, following: &[Item], text: &mut &str, fields: &mut Fields) -> Option<()> {
    let length = if count == 4 { usize::MAX } else { 3 };
    let mut name = |names: &[&str]| {
        names.iter().position(|name| eat_word(text, &name[..length.min(name.len())])).map(|place| place as i64)
    };
    let (field, value) = match (letter, count) {
        ('M' | 'L', 3..) => (&mut fields.month, name(&MONTHS)? + 1),
        ('E', _) => return name(&WEEKDAYS).map(drop),
        ('G', _) => (&mut fields.era, name(&ERAS[count / 4])?),
        ('a', _) => (&mut fields.half, name(&["AM", "PM"])?),
        ('S', _) => (&mut fields.micros, fraction(text, 1, count)?),
        ('X' | 'x' | 'Z' | 'O', _) => (&mut fields.offset, offsets::read(letter, count, text)?.into()),
        ('y', 2) => (&mut fields.year, 2000 + number(text, 2, 2)?),
        ('y', _) => (&mut fields.year, read_year(count, following, text)?),
        _ => {
            let most = if count == 1 {
                spare_digits(text, following)
            } else if letter == 'D' {
                3
            } else {
                count
            };
            let value = number(text, count, most.max(count))?;
            let (field, first, size) = match letter {
                'M' | 'L' => (&mut fields.month, 1, 12),
                'd' => (&mut fields.day, 1, 31),
                'D' => (&mut fields.day_of_year, 1, 366),
                'H' | 'k' => (&mut fields.hour, i64::from(letter == 'k'), 24),
                'K' | 'h' => (&mut fields.hour_of_half, i64::from(letter == 'h'), 12),
                'm' => (&mut fields.minute, 0, 60),
                's' => (&mut fields.second, 0, 60),
                _ => return None,
            };
            (first..first + size).contains(&value).then_some(())?;
            (field, if matches!(letter, 'k' | 'h') { value % size } else { value })
        }
    };
    agrees(*field, value).then(|| *field = Some(value))
}

/// A number of varying width leaves room for the numbers that follow it without a separator.
fn spare_digits(text: &str, following: &[Item]) -> usize {
    let width = |item: &Item| match item {
        Item::Field('y' | 'M' | 'L' | 'd' | 'H' | 'k' | 'K' | 'h' | 'm' | 's', count @ 2)
        | Item::Field('y', count @ 4)
        | Item::Field('D', count @ 3)
        | Item::Field('S', count) => Some(*count),
        _ => None,
    };
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    digits.saturating_sub(following.iter().map_while(width).sum()).min(18)
}

/// From four letters on, a year that has more digits than there are letters needs a sign.
fn read_year(count: usize, following: &[Item], text: &mut &str) -> Option<i64> {
    if eat(text, '-') {
        return number(text, count, spare_digits(text, following).max(count))
            .filter(|year| *year > 0)
            .map(|year| -year);
    } else if count >= 4 && eat(text, '+') {
        return number(text, count + 1, spare_digits(text, following));
    }
    number(text, count, if count >= 4 { count } else { spare_digits(text, following).max(count) })
}

fn read_zone(text: &mut &str, style: Style) -> Option<Zone> {
    let mut rest = *text;
    let has_prefix = ["UTC", "UT", "GMT"].iter().any(|prefix| eat_word(&mut rest, prefix));
    let mut after_offset = rest;
    if rest.starts_with(['+', '-'])
        && let Some(seconds) = offsets::read('X', 5, &mut after_offset)
    {
        *text = after_offset;
        return Some(Zone::Fixed(seconds));
    } else if has_prefix && !rest.starts_with('0') {
        *text = rest;
        return Some(Zone::UTC);
    }
    names::read(text, style).or_else(|| eat_word(text, "Z").then_some(Zone::UTC))
}
