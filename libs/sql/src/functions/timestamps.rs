//! Dates and times to and from text, numbers and other time zones.

use alluvium_core::{Error, Result, rows};
use alluvium_formats::time::{self, MINUTE, Pattern, SECOND, Zone};
use arrow::datatypes::DataType::{self, Date32, Timestamp};
use datafusion::logical_expr::Operator;

use super::intervals::{clock_time, in_range};
use super::{Call, Function, function, times};
use crate::cast::OnFailure;
use crate::lift::{Date, Instant, Seconds, Text, Wall};
use crate::{Env, Value};

const UNIX_PATTERN: &str = "yyyy-MM-dd HH:mm:ss";

pub(super) const FUNCTIONS: &[Function] = &[
    function("to_date", 1..=2, |c| read(&c, &Date32)),
    function("try_to_date", 1..=2, |c| read(&c.lenient(), &Date32)),
    function("to_timestamp, to_timestamp_ltz", 1..=2, |c| read(&c, &rows::timestamp())),
    function("try_to_timestamp", 1..=2, |c| read(&c.lenient(), &rows::timestamp())),
    function("to_timestamp_ntz", 1..=2, |c| read(&c, &rows::TIMESTAMP_NTZ)),
    function("date_format", 2..=2, format),
    function("unix_timestamp, to_unix_timestamp", 0..=2, |c| {
        let call = c.or(1, UNIX_PATTERN);
        let time = if call.args.is_empty() { call.env.clock() } else { read(&call, &rows::timestamp())? };
        call.with(vec![time]).map::<(Instant,), _>(|(time,)| time.0 / SECOND)
    }),
    function("from_unixtime", 1..=2, |c| {
        let call = c.or(1, UNIX_PATTERN);
        let args = vec![from_number(&call, SECOND)?, call.arg(1)];
        format(call.with(args))
    }),
    function("unix_seconds", 1..=1, |c| to_number(c, SECOND)),
    function("unix_millis", 1..=1, |c| to_number(c, 1000)),
    function("unix_micros", 1..=1, |c| to_number(c, 1)),
    function("unix_date", 1..=1, |c| c.map::<(Date,), _>(|(date,)| date.0)),
    function("timestamp_seconds", 1..=1, |c| from_seconds(&c)),
    function("timestamp_millis", 1..=1, |c| from_number(&c, 1000)),
    function("timestamp_micros", 1..=1, |c| from_number(&c, 1)),
    function("date_from_unix_date", 1..=1, |c| c.map::<(i32,), _>(|(days,)| Date(days))),
    function("make_date", 3..=3, |c| {
        let env = c.env;
        c.map::<(i32, i32, i32), _>(move |(year, month, day)| {
            match time::day_number(year.into(), month.into(), day.into()) {
                None => env.invalid(|| format!("{year}-{month}-{day} is not a date")),
                Some(day) => in_range(day.try_into().ok().map(Date)).map(Some),
            }
        })
    }),
    function("make_timestamp, make_timestamp_ltz", 1..=7, make_timestamp),
    function("try_make_timestamp, try_make_timestamp_ltz", 1..=7, |c| make_timestamp(c.lenient())),
    function("make_timestamp_ntz", 2..=6, make_wall),
    function("try_make_timestamp_ntz", 2..=6, |c| make_wall(c.lenient())),
    function("from_utc_timestamp", 2..=2, |c| shift(c, Zone::to_wall)),
    function("to_utc_timestamp", 2..=2, |c| shift(c, Zone::to_instant)),
    function("convert_timezone", 2..=3, convert_zone),
];

/// Reads text by a pattern, or else casts.
fn read(call: &Call, to: &DataType) -> Result<Value> {
    let env = call.env;
    if call.args.len() == 1 || matches!(call.type_of(0), Date32 | Timestamp(..)) {
        let is_number = call.type_of(0).is_numeric() && *to == rows::timestamp();
        let value =
            if is_number || call.type_of(0).is_temporal() { call.arg(0) } else { call.typed(0, &DataType::Utf8)? };
        return env.cast_with(value, to, if env.ansi { OnFailure::Error } else { OnFailure::AlwaysNull });
    }
    let pattern = call.prepared(1, Pattern::for_reading)?;
    let parse = move |text: &str, written: &str| match pattern.with(written, |pattern| pattern.parse(text))? {
        None => env.invalid(|| format!("`{text}` does not match the pattern `{written}`")),
        parsed => Ok(parsed),
    };
    if *to == rows::TIMESTAMP_NTZ {
        return call
            .map::<(Text, Text), _>(move |(text, pattern)| Ok(parse(text, pattern)?.map(|time| Wall(time.wall))));
    }
    let instant = call.map::<(Text, Text), _>(move |(text, pattern)| {
        Ok(parse(text, pattern)?.map(|time| Instant(time.instant(env.zone))))
    });
    env.cast(instant?, to)
}

pub(super) fn format(mut call: Call) -> Result<Value> {
    let ignores_date = || call.constant_text(1).and_then(|text| Pattern::new(&text)).is_ok_and(|it| it.ignores_date());
    if *call.type_of(0) == rows::TIME {
        return times::format(&call);
    } else if *call.type_of(0) == DataType::Utf8 && ignores_date() {
        call.args[0] = call.env.cast_for_clock(call.arg(0))?;
    }
    let call = call.on_clock_of(0);
    let (pattern, zone) = (call.prepared(1, Pattern::new)?, call.env.zone);
    call.map::<(Instant, Text), _>(move |(time, written)| {
        in_range(pattern.with(written, |pattern| pattern.format(time.0, zone))?)
    })
}

fn to_number(call: Call, unit: i64) -> Result<Value> {
    call.on_clock_of(0).map::<(Instant,), _>(move |(time,)| time.0.div_euclid(unit))
}

fn from_number(call: &Call, unit: i64) -> Result<Value> {
    call.map::<(i64,), _>(move |(count,)| in_range(count.checked_mul(unit).map(Instant)))
}

/// Unlike a cast, this loses no digit of an exact number.
fn from_seconds(call: &Call) -> Result<Value> {
    let (env, seconds) = (call.env, call.number(0)?);
    if seconds.data_type.is_integer() {
        return from_number(call, SECOND);
    }
    if seconds.data_type.is_floating() {
        return Env { ansi: false, ..env }.cast(seconds, &rows::timestamp());
    }
    let time = env.cast(seconds.clone(), &rows::timestamp())?;
    if !matches!(seconds.data_type, DataType::Decimal128(_, 7..)) {
        return Ok(time);
    }
    let is_exact = env.compare(env.cast(time.clone(), &DataType::Decimal128(19, 6))?, Operator::Eq, seconds)?;
    call.clone().with(vec![time, is_exact]).map::<(Instant, bool), _>(|(time, is_exact)| {
        is_exact.then_some(time).ok_or_else(|| Error::failed("a timestamp has no more than 6 digits after the seconds"))
    })
}

/// From six numbers, or from a date and a time.
fn make_wall(call: Call) -> Result<Value> {
    let env = call.env;
    match call.args.len() {
        1 => return env.cast(call.typed(0, &Date32)?, &rows::TIMESTAMP_NTZ),
        2 => return Ok(env.timestamp_of(call.typed(0, &Date32)?, call.typed(1, &rows::TIME)?)),
        6 => {}
        _ => return Err(call.error("takes a date and a time, or six numbers")),
    }
    call.map::<(i32, i32, i32, i32, i32, Seconds), _>(move |(year, month, day, hour, minute, second)| {
        let is_time = (0..24).contains(&hour) && (0..60).contains(&minute) && (0..=MINUTE).contains(&second.0);
        let date = time::day_number(year.into(), month.into(), day.into()).filter(|_| is_time);
        let Some((date, time)) = date.zip(clock_time(hour, minute, second)) else {
            return env
                .invalid(|| format!("{year}-{month}-{day} {hour}:{minute}:{} is not a time", second.0 as f64 / 1e6));
        };
        in_range(time::wall_at(date, time).map(Wall)).map(Some)
    })
}

fn make_timestamp(mut call: Call) -> Result<Value> {
    let zone = matches!(call.args.len(), 3 | 7).then(|| call.args.pop()).flatten();
    let zone = zone.unwrap_or_else(|| Value::literal(call.env.zone.name().as_str()));
    let call = call.clone().with(vec![make_wall(call)?, zone]);
    let zones = call.prepared(1, Zone::parse)?;
    call.map::<(Wall, Text), _>(move |(time, zone)| zones.with(zone, |zone| Instant(zone.to_instant(time.0))))
}

fn shift(call: Call, apply: fn(Zone, i64) -> i64) -> Result<Value> {
    let zones = call.prepared(1, Zone::parse)?;
    call.map::<(Instant, Text), _>(move |(time, zone)| zones.with(zone, |zone| Instant(apply(*zone, time.0))))
}

fn convert_zone(mut call: Call) -> Result<Value> {
    if call.args.len() == 2 {
        call.args.insert(0, Value::literal(call.env.zone.name().as_str()));
    }
    let (sources, targets) = (call.prepared(0, Zone::parse)?, call.prepared(1, Zone::parse)?);
    call.map::<(Text, Text, Wall), _>(move |(from, to, time)| {
        let instant = sources.with(from, |zone| zone.to_instant(time.0))?;
        targets.with(to, |zone| Wall(zone.to_wall(instant)))
    })
}
