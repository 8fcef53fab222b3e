//! The TIME type: a time of day, in microseconds.

use alluvium_core::{Error, Result, rows};
use alluvium_formats::time::{self, DAY, HOUR, MINUTE, Pattern, SECOND};
use alluvium_syntax::Facet;
use arrow::datatypes::DataType::{Decimal128, Float32, Float64};

use super::intervals::{clock_time, of_day};
use super::{Call, Function, function};
use crate::cast::OnFailure;
use crate::lift::{Date, Inputs, Instant, Seconds, Text, Time, Wall};
use crate::{Env, Value, kernel};

pub(super) const FUNCTIONS: &[Function] = &[
    function("time", 1..=1, |c| c.env.cast_to_units(c.arg(0), &rows::TIME, &Facet::Plain, false)),
    function("current_time, localtime", 0..=1, |c| current(&c.or(0, 6))),
    function("make_time", 3..=3, |c| {
        c.map::<(i32, i32, Seconds), _>(|(hour, minute, second)| {
            let is_time = hour >= 0 && (0..60).contains(&minute) && (0..MINUTE).contains(&second.0);
            in_day(clock_time(hour, minute, second).filter(|_| is_time))
        })
    }),
    function("to_time, try_to_time", 1..=2, read),
    function("time_diff", 3..=3, |c| {
        c.map::<(Text, Time, Time), _>(|(name, start, end)| Ok((end.0 - start.0) / unit(name)?))
    }),
    function("time_trunc", 2..=2, |c| {
        let cut = c.map::<(Text, Time), _>(|(name, time)| Ok(Time(time.0 - time.0 % unit(name)?)))?;
        Ok(if *c.type_of(1) == rows::TIME { c.args[1].with(cut.expr) } else { cut })
    }),
    function("time_from_seconds", 1..=1, from_seconds),
    function("time_from_millis", 1..=1, |c| from_number(&c, 1000)),
    function("time_from_micros", 1..=1, |c| from_number(&c, 1)),
    function("time_to_seconds", 1..=1, |c| c.env.cast(c.typed(0, &rows::TIME)?, &Decimal128(14, 6))),
    function("time_to_millis", 1..=1, |c| c.map::<(Time,), _>(|(time,)| time.0 / 1000)),
    function("time_to_micros", 1..=1, |c| c.map::<(Time,), _>(|(time,)| time.0)),
];

impl Env {
    /// A date and a TIME as a timestamp without a zone.
    pub(crate) fn timestamp_of(&self, date: Value, time: Value) -> Value {
        kernel("timestamp_of", (), vec![date, time], rows::TIMESTAMP_NTZ, |args| {
            <(Date, Time)>::apply(args, &|(date, time)| {
                super::intervals::in_range(time::wall_at(date.0, time.0).map(Wall))
            })
        })
    }
}

fn in_day(micros: Option<i64>) -> Result<Time> {
    of_day(micros).ok_or_else(|| Error::failed("a TIME must be from 00:00:00 to 23:59:59.999999"))
}

fn current(call: &Call) -> Result<Value> {
    let facet = match call.constant::<i32, _>(0, |digits| digits)? {
        6 => Facet::Plain,
        digits @ 0..6 => Facet::Precision(digits as u8),
        _ => return Err(call.error("takes a precision from 0 to 6")),
    };
    call.env.cast_to_units(call.env.clock(), &rows::TIME, &facet, false)
}

fn unit(name: &str) -> Result<i64> {
    let units = [("hour", HOUR), ("minute", MINUTE), ("second", SECOND), ("millisecond", 1000), ("microsecond", 1)];
    units.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, length)| *length).ok_or_else(|| {
        Error::failed(format!("`{name}` is not a unit of a TIME"))
            .with_help("use HOUR, MINUTE, SECOND, MILLISECOND or MICROSECOND")
    })
}

/// Text that is no time is an error in any mode.
fn read(call: Call) -> Result<Value> {
    let or_null = call.name.starts_with("try_");
    if call.args.len() == 1 {
        let text = call.typed(0, &arrow::datatypes::DataType::Utf8)?;
        return call.env.cast_with(text, &rows::TIME, if or_null { OnFailure::AlwaysNull } else { OnFailure::Error });
    }
    let pattern = call.prepared(1, Pattern::for_reading)?;
    call.map::<(Text, Text), _>(move |(text, written)| match pattern.with(written, |pattern| pattern.parse(text))? {
        None if !or_null => Err(Error::failed(format!("`{text}` does not match the pattern `{written}`"))),
        parsed => Ok(parsed.map(|time| Time(time.wall.rem_euclid(DAY)))),
    })
}

pub(super) fn format(call: &Call) -> Result<Value> {
    let pattern = call.prepared(1, Pattern::new)?;
    call.map::<(Time, Text), _>(move |(time, written)| {
        let text = pattern.with(written, |pattern| pattern.format_time(time.0))?;
        text.ok_or_else(|| Error::failed(format!("the pattern `{written}` has fields that a TIME lacks")))
    })
}

fn from_seconds(call: Call) -> Result<Value> {
    let seconds = call.number(0)?;
    if matches!(seconds.data_type, Float32 | Float64) {
        return call.map::<(f64,), _>(|(seconds,)| in_day((seconds >= 0.0).then_some((seconds * 1e9) as i64 / 1000)));
    }
    let since_1970 = call.env.cast(seconds, &rows::timestamp())?;
    call.with(vec![since_1970]).map::<(Instant,), _>(|(time,)| in_day(Some(time.0)))
}

fn from_number(call: &Call, unit: i64) -> Result<Value> {
    super::call::integer(call, 0)?;
    call.map::<(i64,), _>(move |(count,)| in_day(count.checked_mul(unit)))
}
