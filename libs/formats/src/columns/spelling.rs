//! How a source spells its values, and how much of a value may be lost in reading it.

use alluvium_core::Result;
use arrow::datatypes::i256;

use super::dates::{self, Moment};
use super::numbers::{Digits, plain_number, usual_integer};
use crate::decimal::{self, Rounding};
use crate::scalars::{parse_boolean, parse_float};
use crate::time::{self, DAY, Parsed, Pattern, SECOND, Zone};

/// 0001-01-01 and 9999-12-31.
const FIRST_DAY: i32 = -719_162;
const LAST_DAY: i32 = 2_932_896;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    /// As `from_json` and `from_csv` read.
    Spark,
    /// For a type that the user chose. Any unambiguous spelling is read, and rounded to the type.
    Declared,
    /// For a type that was inferred. A value that would lose digits or leading zeros does not fit.
    Lossless,
}

#[derive(Debug, Clone)]
pub struct Spelling {
    pub fit: Fit,
    pub zone: Zone,
    pub date_format: Option<Pattern>,
    pub timestamp_format: Option<Pattern>,
    /// `1,234` is a little more than one.
    pub decimal_comma: bool,
    /// Set once a column has shown which way round it writes `03/04/2024`.
    pub day_first: Option<bool>,
    /// A double or a decimal may have zeros in front, even if its type was inferred.
    pub takes_padding: bool,
    /// Words for doubles, besides `NaN`, `Inf` and `Infinity`.
    pub float_words: Vec<(String, f64)>,
    /// Members that a struct has no field for are left over, and not passed over.
    pub keeps_unknown: bool,
    /// Set for XML, where a lone value stands for a list of one, or for this field of a struct.
    pub value_tag: Option<String>,
}

impl Spelling {
    /// `option` gives the reader options, by names such as `dateFormat`.
    pub fn new<'a>(fit: Fit, zone: Zone, option: impl Fn(&str) -> Option<&'a str>) -> Result<Self> {
        let words = [("nanValue", f64::NAN), ("positiveInf", f64::INFINITY), ("negativeInf", f64::NEG_INFINITY)];
        Ok(Self {
            fit,
            zone: option("timeZone").map_or(Ok(zone), Zone::parse)?,
            date_format: option("dateFormat").map(Pattern::new).transpose()?,
            timestamp_format: option("timestampFormat").map(Pattern::new).transpose()?,
            decimal_comma: false,
            day_first: None,
            takes_padding: false,
            float_words: words.iter().filter_map(|(name, value)| Some((option(name)?.to_owned(), *value))).collect(),
            keeps_unknown: false,
            value_tag: None,
        })
    }

    pub fn boolean(&self, text: &str) -> Option<bool> {
        let is_word = || ["true", "false"].iter().any(|word| text.eq_ignore_ascii_case(word));
        parse_boolean(text.trim()).filter(|_| self.fit != Fit::Spark || is_word())
    }

    #[inline]
    pub fn integer(&self, text: &str) -> Option<i64> {
        usual_integer(text).or_else(|| self.unusual_integer(text))
    }

    #[inline(never)]
    fn unusual_integer(&self, text: &str) -> Option<i64> {
        match text.parse() {
            Ok(value) => (self.fit != Fit::Lossless || !Digits::is_a_code(text)).then_some(value),
            Err(_) if self.fit == Fit::Spark => None,
            Err(_) => self.exact(text, 0, true)?.to_i128()?.try_into().ok(),
        }
    }

    pub fn float(&self, text: &str) -> Option<f32> {
        let double = self.double(text)?;
        let float = text.parse().unwrap_or(double as f32);
        (self.fit == Fit::Spark || float.is_finite() == double.is_finite()).then_some(float)
    }

    #[inline]
    pub fn double(&self, text: &str) -> Option<f64> {
        match text.parse::<f64>() {
            Ok(value) if value.is_normal() && self.float_words.is_empty() && !self.groups_with_points(text) => {
                let is_whole = self.fit != Fit::Lossless || text.len() <= 15 || Digits::fit_a_double(text);
                (is_whole && !self.loses_its_start(text)).then_some(value)
            }
            _ => self.unusual_double(text),
        }
    }

    fn unusual_double(&self, text: &str) -> Option<f64> {
        if let Some((_, value)) = self.float_words.iter().find(|(word, _)| word == text) {
            return Some(*value);
        } else if self.fit == Fit::Spark {
            return parse_float(text);
        }
        let Some(number) = plain_number(text, self.decimal_comma) else {
            return text.trim().parse().ok().filter(|_| !text.contains(|c: char| c.is_ascii_digit()));
        };
        let is_whole = self.fit != Fit::Lossless || Digits::fit_a_double(&number);
        number.parse().ok().filter(|value: &f64| value.is_finite() && is_whole && !self.loses_its_start(&number))
    }

    pub fn decimal(&self, text: &str, precision: u8, scale: i8) -> Option<i128> {
        decimal::fit(self.exact(text, scale.into(), self.fit == Fit::Lossless)?, precision.into())
    }

    /// The digits of a number at `scale`. With `whole`, none may be rounded away.
    fn exact(&self, text: &str, scale: i32, whole: bool) -> Option<i256> {
        let number = match self.fit {
            Fit::Spark => text.trim().replace(',', "").into(),
            _ => plain_number(text, self.decimal_comma).filter(|number| !self.loses_its_start(number))?,
        };
        let (digits, from) = decimal::parse(&number)?;
        let value = decimal::rescale(digits, from, scale, Rounding::HalfUp)?;
        (!whole || from <= scale || decimal::rescale(value, scale, from, Rounding::Down)? == digits).then_some(value)
    }

    #[inline]
    fn loses_its_start(&self, number: &str) -> bool {
        self.fit == Fit::Lossless && !self.takes_padding && Digits::is_a_code(number)
    }

    /// Where the comma is the decimal mark, `1.234` may well be a thousand and more.
    #[inline]
    fn groups_with_points(&self, text: &str) -> bool {
        self.decimal_comma && text.contains('.')
    }

    #[inline]
    pub fn date(&self, text: &str) -> Option<i32> {
        let usual = (text.len() == 10 && self.date_format.is_none()).then(|| dates::iso_day(text)).flatten();
        usual.or_else(|| self.unusual_date(text))
    }

    #[inline(never)]
    fn unusual_date(&self, text: &str) -> Option<i32> {
        let by_pattern = self.date_format.as_ref().map(|pattern| pattern.parse(text.trim()));
        let wall = match by_pattern {
            Some(Some(parsed)) => parsed.wall,
            Some(None) if self.fit == Fit::Spark => return None,
            _ if self.fit == Fit::Spark => return time::parse_date(text),
            _ => match self.moment(text, by_pattern.is_some())? {
                Moment::Day(day) => return Some(day),
                Moment::Time(time, _) if self.fit == Fit::Declared || time.wall % DAY == 0 => time.wall,
                _ => return None,
            },
        };
        i32::try_from(wall.div_euclid(DAY)).ok()
    }

    /// An instant if `zoned`, and otherwise the time on a wall clock.
    #[inline]
    pub fn timestamp(&self, text: &str, zoned: bool) -> Option<i64> {
        let by_pattern = self.timestamp_format.as_ref().map(|pattern| pattern.parse(text.trim()));
        let midnight = |day: i32| Parsed { wall: i64::from(day) * DAY, zone: None };
        let parsed = match by_pattern {
            Some(Some(parsed)) => parsed,
            Some(None) if self.fit == Fit::Spark => return None,
            _ if self.fit == Fit::Spark => time::parse_timestamp(text)?,
            _ => match self.moment(text, by_pattern.is_some() || self.date_format.is_some()) {
                Some(Moment::Day(LAST_DAY)) if dates::infinity(text).is_some() => {
                    return Some(i64::from(LAST_DAY + 1) * DAY - 1);
                }
                Some(Moment::Day(FIRST_DAY)) if dates::infinity(text).is_some() => {
                    return Some(i64::from(FIRST_DAY) * DAY);
                }
                Some(Moment::Day(day)) => midnight(day),
                Some(Moment::Time(time, is_whole)) if is_whole || self.fit == Fit::Declared => time,
                _ => self.date_format.as_ref()?.parse(text.trim())?,
            },
        };
        Some(if zoned { parsed.instant(self.zone) } else { parsed.wall })
    }

    /// Beside a pattern, only ISO 8601 is read too: any other spelling would contradict it.
    #[inline]
    fn moment(&self, text: &str, has_pattern: bool) -> Option<Moment> {
        dates::read_iso(text).or_else(|| match dates::infinity(text) {
            Some(sign) => Some(Moment::Day(if sign > 0 { LAST_DAY } else { FIRST_DAY })),
            None if has_pattern => None,
            None => dates::read_in_order(text, self.day_first),
        })
    }
}

/// Seconds since 1970, in the years 1 to 9999.
pub(super) fn from_seconds(number: &str) -> Option<i64> {
    number.parse().ok().filter(|seconds| (-62_135_596_800..253_402_300_800_i64).contains(seconds)).map(|s| s * SECOND)
}
