//! Interval literals, in all of Spark's spellings.

use alluvium_api::{Error, Result};

use super::lexer::Token;
use super::{Parameters, Parser};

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
}

impl Interval {
    /// Reads text such as `1 day 2 hours` or `interval 30 seconds`.
    pub fn parse(text: &str) -> Result<Self> {
        let lower = text.to_lowercase();
        let mut words = lower.split_whitespace().skip_while(|word| *word == "interval");
        let mut sum = None;
        while let Some(amount) = words.next() {
            let digits = amount.find(char::is_alphabetic).unwrap_or(amount.len());
            let unit = if digits < amount.len() { Some(&amount[digits..]) } else { words.next() };
            let term = unit.and_then(|unit| Self::of(&amount[..digits], unit));
            sum = Some(add(sum, term).ok_or_else(|| unreadable(text))?);
        }
        sum.ok_or_else(|| unreadable(text))
    }

    /// Reads what CAST takes for a type with these units: `3`, `1 02:03` or `INTERVAL '3' DAY`.
    pub fn of_units(text: &str, first: Unit, last: Unit) -> Option<Self> {
        let amount = text.split('\'').nth(1).unwrap_or(text);
        Self::ranged(amount, &format!("{first:?}"), &format!("{last:?}"))
    }

    /// The length, if it does not depend on the month.
    pub fn micros(self) -> Option<i64> {
        (self.months == 0).then_some(self.micros)
    }

    fn of(amount: &str, unit: &str) -> Option<Self> {
        let name = unit.to_lowercase();
        let (unit, length) = match name.strip_suffix('s').unwrap_or(&name) {
            "week" => (Unit::Day, 7 * Unit::Day.length()),
            "millisecond" => (Unit::Second, 1000),
            "microsecond" => (Unit::Second, 1),
            name => Unit::ALL
                .into_iter()
                .map(|unit| (unit, unit.length()))
                .find(|(unit, _)| format!("{unit:?}").eq_ignore_ascii_case(name))?,
        };
        let total = match amount.trim().parse::<i64>() {
            Ok(whole) => whole.checked_mul(length)?,
            Err(_) if length == Unit::Second.length() => {
                (amount.trim().parse::<f64>().ok().filter(|seconds| seconds.abs() < 1e9)? * 1e6).round() as i64
            }
            Err(_) => return None,
        };
        let (months, micros) = if unit <= Unit::Month { (total.try_into().ok()?, 0) } else { (0, total) };
        Some(Self { months, micros, units: (unit, unit) })
    }

    /// The standard form, such as `'1 02:03:04' DAY TO SECOND`.
    fn ranged(text: &str, from: &str, to: &str) -> Option<Self> {
        let units = ["year", "month", "day", "hour", "minute", "second"];
        let place = |unit: &str| units.iter().position(|known| unit.eq_ignore_ascii_case(known));
        let units = units.get(place(from)?..=place(to)?)?;
        let (sign, body) = text.trim().strip_prefix('-').map_or(("", text.trim()), |body| ("-", body));
        let amounts: Vec<_> = body.split(['-', ' ', ':']).collect();
        let mut terms = amounts.iter().zip(units).map(|(amount, unit)| Self::of(&format!("{sign}{amount}"), unit));
        terms.try_fold(None, |sum, term| add(sum, term).map(Some))?.filter(|_| amounts.len() == units.len())
    }
}

fn add(sum: Option<Interval>, term: Option<Interval>) -> Option<Interval> {
    let Some(sum) = sum else { return term };
    let term = term?;
    let units = (sum.units.0.min(term.units.0), sum.units.1.max(term.units.1));
    Some(Interval { months: sum.months.checked_add(term.months)?, micros: sum.micros.checked_add(term.micros)?, units })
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
        matches!(self.peek(ahead), Token::Word(unit) if Interval::of("1", unit).is_some())
    }

    /// What follows the word INTERVAL.
    pub(super) fn interval(&mut self) -> Result<Interval> {
        let start = self.here();
        let mut sum = None;
        loop {
            let negative = self.eat_any(&["-", "+"]) == Some("-");
            let (Token::Number(amount) | Token::String(amount) | Token::Word(amount)) = self.advance() else {
                return Err(start.error("expected the interval's length"));
            };
            let unfilled = Parameters::is_unfilled(&amount);
            let amount = format!("{}{}", if negative { "-" } else { "" }, if unfilled { "1" } else { &amount });
            if !self.is_unit(0) {
                return Interval::parse(if unfilled { "1 day" } else { &amount }).map_err(|error| start.blame(error));
            }
            let unit = self.identifier()?;
            let term = match self.after("TO", Self::identifier)? {
                Some(last) => Interval::ranged(&amount, &unit, &last),
                None => Interval::of(&amount, &unit),
            };
            let span = self.since(&start);
            let total = add(sum, term).ok_or_else(|| span.blame(unreadable(span.source())))?;
            let signed = usize::from(self.is_at(0, "-") || self.is_at(0, "+"));
            if !self.is_amount(0) || !self.is_unit(1 + signed) {
                return Ok(total);
            }
            sum = Some(total);
        }
    }
}
