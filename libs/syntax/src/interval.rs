//! Interval literals, in all of Spark's spellings.

use std::ops::RangeInclusive;

use alluvium_core::{Error, Result};

use crate::lexer::Token;
use crate::{Parameters, Parser};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    Year,
    Month,
    Day,
    Hour,
    Minute,
    Second,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Interval {
    pub months: i32,
    pub micros: i64,
    /// The largest and smallest unit that it was written in, which are part of its type in Spark.
    pub units: (Unit, Unit),
}

impl Unit {
    pub const ALL: [Self; 6] = [Self::Year, Self::Month, Self::Day, Self::Hour, Self::Minute, Self::Second];

    /// In months for years and months, and otherwise in microseconds.
    pub fn length(self) -> i64 {
        [12, 1, 86_400_000_000, 3_600_000_000, 60_000_000, 1_000_000][self as usize]
    }

    /// What stands between this field and the next in the standard form.
    pub fn separator(self) -> Option<char> {
        [Some('-'), None, Some(' '), Some(':'), Some(':'), None][self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        let names = ["year", "month", "day", "hour", "minute", "second"];
        names.iter().position(|known| known.eq_ignore_ascii_case(name)).map(|place| Self::ALL[place])
    }
}

/// An amount of one unit, in months or microseconds.
#[derive(Clone, Copy)]
struct Term {
    unit: Unit,
    length: i128,
}

impl Interval {
    /// Reads text such as `1 day 2 hours`, `interval 30 seconds` or `5days`.
    pub fn parse(text: &str) -> Result<Self> {
        terms(text, true).and_then(|terms| Self::sum(&terms)).ok_or_else(|| unreadable(text))
    }

    /// Reads text such as `1 month 36 hours` as its months, days and microseconds, none of which is turned into another.
    pub fn parse_parts(text: &str) -> Option<(i32, i32, i64)> {
        let terms = terms(text, false)?;
        let months = total(&terms, Unit::Year..=Unit::Month).try_into().ok()?;
        let days = total(&terms, Unit::Day..=Unit::Day) / i128::from(Unit::Day.length());
        Some((months, days.try_into().ok()?, total(&terms, Unit::Hour..=Unit::Second).try_into().ok()?))
    }

    /// Reads what CAST takes for a type with these units: `3`, `1 02:03` or `INTERVAL '3' DAY`.
    pub fn of_units(text: &str, first: Unit, last: Unit) -> Option<Self> {
        let text = text.trim_matches(|c: char| c <= ' ');
        let Some((before, rest)) = text.split_once('\'') else { return Self::sum(&ranged(text, first, last, 1)?) };
        let (amount, after) = rest.split_once('\'')?;
        let (word, sign) = before.split_once(char::is_whitespace)?;
        let (sign, rest) = signed(sign.trim_start());
        let units: Vec<_> = after.split_whitespace().collect();
        let written = match units[..] {
            [only] => (Unit::named(only)?, Unit::named(only)?),
            [first, to, last] if to.eq_ignore_ascii_case("to") => (Unit::named(first)?, Unit::named(last)?),
            _ => return None,
        };
        let fits = word.eq_ignore_ascii_case("interval") && rest.is_empty() && written == (first, last);
        Self::sum(&ranged(amount, first, last, sign).filter(|_| fits)?)
    }

    /// The length, if it does not depend on the month.
    pub fn micros(self) -> Option<i64> {
        (self.months == 0).then_some(self.micros)
    }

    fn sum(terms: &[Term]) -> Option<Self> {
        let units = || terms.iter().map(|term| term.unit);
        Some(Self {
            months: total(terms, Unit::Year..=Unit::Month).try_into().ok()?,
            micros: total(terms, Unit::Day..=Unit::Second).try_into().ok()?,
            units: (units().min()?, units().max()?),
        })
    }
}

fn total(terms: &[Term], units: RangeInclusive<Unit>) -> i128 {
    terms.iter().filter(|term| units.contains(&term.unit)).fold(0, |sum, term| sum.saturating_add(term.length))
}

/// 1 or -1, and the text after the sign.
fn signed(text: &str) -> (i128, &str) {
    (if text.starts_with('-') { -1 } else { 1 }, text.strip_prefix(['-', '+']).unwrap_or(text))
}

/// Amounts with their units. With `may_touch`, they need no space between them.
fn terms(text: &str, may_touch: bool) -> Option<Vec<Term>> {
    let mut words = text.split(|c: char| c.is_whitespace() || c <= ' ').filter(|word| !word.is_empty()).peekable();
    words.next_if(|word| word.eq_ignore_ascii_case("interval"));
    let mut terms = Vec::new();
    while let Some(word) = words.next() {
        let (sign, amount) = signed(word);
        let amount = if amount.is_empty() { words.next()? } else { amount };
        let (amount, unit) = match amount.find(char::is_alphabetic).filter(|_| may_touch) {
            Some(digits) => amount.split_at(digits),
            None => (amount, words.next()?),
        };
        terms.push(term(sign, amount, unit_of(unit)?)?);
    }
    (!terms.is_empty()).then_some(terms)
}

/// The unit that a word belongs to, and the word's own length.
fn unit_of(word: &str) -> Option<(Unit, i64)> {
    let word = word.to_lowercase();
    match word.strip_suffix('s').unwrap_or(&word) {
        "week" => Some((Unit::Day, 7 * Unit::Day.length())),
        "millisecond" => Some((Unit::Second, 1000)),
        "microsecond" => Some((Unit::Second, 1)),
        name => Unit::named(name).map(|unit| (unit, unit.length())),
    }
}

/// Only seconds may have a fraction. It has up to nine digits, of which six are kept.
fn term(sign: i128, amount: &str, (unit, length): (Unit, i64)) -> Option<Term> {
    let (whole, fraction) = amount.split_once('.').filter(|_| length == Unit::Second.length()).unwrap_or((amount, ""));
    let is_number = whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    if !is_number || whole.len() + fraction.len() == 0 || fraction.len() > 9 {
        return None;
    }
    let whole = if whole.is_empty() { 0 } else { whole.parse::<u64>().ok()? };
    let digits = fraction.bytes().chain([b'0'; 6]).take(6);
    let micros = digits.fold(0, |value, digit| value * 10 + i128::from(digit - b'0'));
    Some(Term { unit, length: sign * (i128::from(whole) * i128::from(length) + micros) })
}

/// The standard form, such as `1 02:03:04` for DAY TO SECOND. Only the first field may exceed the next larger unit.
fn ranged(text: &str, first: Unit, last: Unit, outer_sign: i128) -> Option<Vec<Term>> {
    let (sign, mut rest) = signed(text);
    let mut terms = Vec::new();
    for &unit in Unit::ALL.get(first as usize..=last as usize)? {
        let amount;
        (amount, rest) = if unit == last { (rest, "") } else { rest.split_once(unit.separator()?)? };
        let term = term(sign * outer_sign, amount, (unit, unit.length()))?;
        if unit != first && term.length.abs() >= Unit::ALL[unit as usize - 1].length().into() {
            return None;
        }
        terms.push(term);
    }
    Some(terms)
}

fn unreadable(text: &str) -> Error {
    Error::invalid(format!("`{text}` is not an interval")).with_help("write it like `10 minutes` or `1 day 2 hours`")
}

impl Parser {
    /// Whether an amount comes `ahead` tokens from here, so that the word INTERVAL before it is not a column.
    pub(super) fn is_amount(&self, ahead: usize) -> bool {
        let signed = self.is_at(ahead, "-") || self.is_at(ahead, "+");
        match self.peek(ahead + usize::from(signed)) {
            Token::Word(word) => Parameters::is_unfilled(word),
            token => matches!(token, Token::Number(_) | Token::String(_)),
        }
    }

    fn is_unit(&self, ahead: usize) -> bool {
        matches!(self.peek(ahead), Token::Word(unit) if unit_of(unit).is_some())
    }

    /// What follows the word INTERVAL.
    pub(super) fn interval(&mut self) -> Result<Interval> {
        let start = self.here();
        let mut terms = Vec::new();
        loop {
            let sign = if self.eat_any(&["-", "+"]) == Some("-") { -1 } else { 1 };
            let is_text = !matches!(self.peek(0), Token::Number(_));
            let (Token::Number(amount) | Token::String(amount) | Token::Word(amount)) = self.advance() else {
                return Err(start.error("expected the interval's length"));
            };
            let unfilled = Parameters::is_unfilled(&amount);
            let amount = if unfilled { "1" } else { amount.trim() };
            if !self.is_unit(0) {
                let text = format!("{}{}", if sign < 0 { "-" } else { "" }, if unfilled { "1 day" } else { amount });
                return Interval::parse(&text).map_err(|error| start.blame(error));
            }
            let (unit, last) = (self.identifier()?, self.after("TO", Self::identifier)?);
            let found = match &last {
                Some(last) => Unit::named(&unit)
                    .zip(Unit::named(last))
                    .filter(|(first, last)| first < last && is_text && terms.is_empty())
                    .and_then(|(first, last)| ranged(amount, first, last, sign)),
                None => {
                    let (inner_sign, amount) = signed(amount);
                    unit_of(&unit).and_then(|unit| term(sign * inner_sign, amount.trim(), unit)).map(|term| vec![term])
                }
            };
            let span = self.since(&start);
            let invalid = || span.blame(unreadable(span.source()));
            terms.extend(found.ok_or_else(invalid)?);
            let signed = usize::from(self.is_at(0, "-") || self.is_at(0, "+"));
            if last.is_some() || !self.is_amount(0) || !self.is_unit(1 + signed) {
                return Interval::sum(&terms).ok_or_else(invalid);
            }
        }
    }
}
