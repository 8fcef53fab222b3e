//! Text whose date depends on the day on which it is read: `today`, `now` or `10:30`.

use alluvium_core::{Error, Result, rows};
use alluvium_formats::time::{self, Parsed, Zone};
use arrow::array::Array;
use arrow::datatypes::DataType::{self, Date32};
use datafusion::common::ScalarValue;

use super::OnFailure;
use crate::lift::{Date, In, Inputs, Instant, Text};
use crate::{Env, Value, kernel};

impl Env {
    /// A literal such as `DATE '2024-03-09'`.
    pub(crate) fn typed_literal(&self, text: &str, to: &DataType) -> Result<Value> {
        let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
        if *to == rows::TIME && fraction.bytes().take_while(u8::is_ascii_digit).count() > 6 {
            return Err(Error::invalid("a TIME has up to 6 digits after the seconds"));
        }
        let value = self.cast_with(Value::literal(text), to, OnFailure::AlwaysNull)?;
        match value.constant()? {
            None => Ok(value),
            Some(found) if found.is_valid(0) => Ok(Value::literal(ScalarValue::try_from_array(&found, 0)?)),
            Some(_) => Err(Error::invalid(format!("`{text}` is not a {}", rows::type_name(to)))),
        }
    }

    /// A constant's value as a date or timestamp, if it is a word such as `epoch` or a time of day alone.
    pub(super) fn special_time(&self, value: &Value, to: &DataType) -> Result<Option<Value>> {
        let Ok(Some(constant)) = value.constant() else { return Ok(None) };
        let Some(text) = Text::getter(&constant)(0).map(str::trim) else { return Ok(None) };
        let zone = self.zone;
        if let Some(time) = time::parse_time_alone(text).filter(|_| *to == rows::timestamp()) {
            return Ok(Some(kernel("today_at", (time, zone), vec![self.clock()], to.clone(), move |args| {
                <(Instant,)>::apply(args, &|(now,)| today_at(time, now.0, zone))
            })));
        }
        let (word, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_alphabetic).count());
        let found = match word.to_lowercase().as_str() {
            _ if !rest.is_empty() && Zone::find(rest.trim_start()).is_none() => return Ok(None),
            "epoch" => {
                return Env { zone: Zone::UTC, ..*self }
                    .cast(Value::literal(ScalarValue::Date32(Some(0))), to)
                    .map(Some);
            }
            "now" if rest.is_empty() => self.clock(),
            "yesterday" => self.days_from_today(-1)?,
            "today" => self.days_from_today(0)?,
            "tomorrow" => self.days_from_today(1)?,
            _ => return Ok(None),
        };
        self.cast(found, to).map(Some)
    }

    fn days_from_today(&self, days: i32) -> Result<Value> {
        Ok(kernel("from_today", days, vec![self.cast(self.clock(), &Date32)?], Date32, move |args| {
            <(Date,)>::apply(args, &|(today,)| Date(today.0 + days))
        }))
    }

    /// The day for a time of day that comes from a column. A pipeline has none, since a row must give the same value
    /// whenever it is computed.
    pub(super) fn now_for_rows(&self) -> Option<i64> {
        (!self.may_use_secrets).then_some(self.now)
    }

    /// Reads text as a timestamp of which only the time of day is used, so that it needs no date.
    pub(crate) fn cast_for_clock(&self, text: Value) -> Result<Value> {
        self.conversion(text, &rows::timestamp(), &Default::default(), self.on_failure(), Some(0))
    }
}

pub(super) fn today_at(time: Parsed, now: i64, zone: Zone) -> Option<Instant> {
    let today = time::day_of(time.zone.unwrap_or(zone).to_wall(now));
    Some(Instant(Parsed { wall: time::wall_at(today, time.wall)?, ..time }.instant(zone)))
}

pub(super) fn needs_a_date(text: &str) -> Error {
    Error::failed(format!("`{text}` has no date, so as a timestamp it would change from day to day"))
        .with_help("put a date in front of it, or cast it to TIME")
}
