//! The fields of dates, times and intervals.

use alluvium_core::{Error, Result, rows};
use alluvium_formats::time::{Civil, DAY, HOUR, MINUTE};
use alluvium_syntax::Unit;
use arrow::datatypes::DataType::{Decimal128, Float64, Int8, Utf8};
use chrono::Datelike;

use crate::Value;
use crate::cast::{has_units, precision, units};
use crate::functions::Call;
use crate::functions::intervals::{as_calendar, is_interval};
use crate::lift::{Calendar, Date, Instant, Out, Seconds, Text, Time};

pub(super) fn extract(call: Call) -> Result<Value> {
    let Some(name) = call.constant::<Option<Text>, _>(0, |name| name.map(str::to_lowercase))? else {
        return Value::null(&Float64);
    };
    let source = call.arg(1);
    field(Call { name: &format!("extract {name}"), ..call.with(vec![source]) }, &name)
}

pub(super) fn of_date<T: Out + 'static>(call: Call, read: fn(Civil) -> T) -> Result<Value> {
    call.map::<(Date,), _>(move |(date,)| read(Civil::new(date.0)))
}

/// `read` gets the microseconds since midnight.
pub(super) fn of_time<T: Out + 'static>(mut call: Call, read: fn(i64) -> T) -> Result<Value> {
    if *call.type_of(0) == rows::TIME {
        return call.map::<(Time,), _>(move |(time,)| read(time.0));
    } else if *call.type_of(0) == Utf8 {
        call.args[0] = call.env.cast_for_clock(call.arg(0))?;
    }
    let call = call.on_clock_of(0);
    let zone = call.env.zone;
    call.map::<(Instant,), _>(move |(time,)| read(zone.to_wall(time.0).rem_euclid(DAY)))
}

pub(super) fn field(call: Call, name: &str) -> Result<Value> {
    let name = match name {
        "y" | "years" | "yr" | "yrs" => "year",
        "mon" | "mons" | "months" => "month",
        "d" | "days" => "day",
        "h" | "hours" | "hr" | "hrs" => "hour",
        "m" | "min" | "mins" | "minutes" => "minute",
        "s" | "sec" | "seconds" | "secs" => "second",
        other => other,
    };
    match name {
        _ if is_interval(call.type_of(0)) => of_interval(call, name),
        "year" => of_date(call, Civil::year),
        "yearofweek" => of_date(call, |date| date.like.iso_week().year() + date.years_later),
        "quarter" | "qtr" => of_date(call, |date| date.like.quarter() as i32),
        "month" => of_date(call, |date| date.like.month() as i32),
        "week" | "w" | "weeks" => of_date(call, |date| date.like.iso_week().week() as i32),
        "day" => of_date(call, |date| date.like.day() as i32),
        "dayofweek" | "dow" => of_date(call, |date| date.like.weekday().number_from_sunday() as i32),
        "dayofweek_iso" | "dow_iso" => of_date(call, |date| date.like.weekday().number_from_monday() as i32),
        "doy" => of_date(call, |date| date.like.ordinal() as i32),
        "hour" => of_time(call, |time| (time / HOUR) as i32),
        "minute" => of_time(call, |time| (time / MINUTE % 60) as i32),
        "second" => {
            let (env, digits) = (call.env, precision(&call.args[0].facet));
            env.cast(of_time(call, |time| Seconds(time % MINUTE))?, &Decimal128(2 + digits, digits as i8))
        }
        _ => Err(Error::invalid(format!("`{name}` is not a field of a date or time"))
            .with_help("use YEAR, YEAROFWEEK, QUARTER, MONTH, WEEK, DAY, DOW, DOW_ISO, DOY, HOUR, MINUTE or SECOND")),
    }
}

fn of_interval(call: Call, name: &str) -> Result<Value> {
    let (source, env) = (call.arg(0), call.env);
    let (first, last) = units(&source.data_type, &source.facet);
    let unit = Unit::named(name).filter(|unit| !has_units(&source.data_type) || (first..=last).contains(unit));
    let unit = unit.ok_or_else(|| Error::invalid(format!("`{name}` is not a field of {}", source.type_name())))?;
    let args = vec![as_calendar(&call, 0)?];
    let call = call.with(args);
    let whole = |read: fn(Calendar) -> i32| call.map::<(Calendar,), _>(move |(length,)| read(length));
    match unit {
        Unit::Year => whole(|length| length.months / 12),
        Unit::Month => env.cast(whole(|length| length.months % 12)?, &Int8),
        Unit::Day => whole(|length| length.days.saturating_add((length.micros / DAY) as i32)),
        Unit::Hour => env.cast(whole(|length| (length.micros / HOUR % 24) as i32)?, &Int8),
        Unit::Minute => env.cast(whole(|length| (length.micros / MINUTE % 60) as i32)?, &Int8),
        Unit::Second => {
            env.cast(call.map::<(Calendar,), _>(|(length,)| Seconds(length.micros % MINUTE))?, &Decimal128(8, 6))
        }
    }
}
