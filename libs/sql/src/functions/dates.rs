//! The calendar: the fields of dates and times, and moving, truncating and comparing them.

use alluvium_api::{Error, Result, rows};
use arrow::datatypes::DataType::{Decimal128, Duration, Int8, Interval};
use chrono::{Datelike, NaiveDate, Weekday};
use datafusion::common::ScalarValue;

use super::intervals::{Step, add_days, in_range};
use super::{Call, Function, function};
use crate::Value;
use crate::arithmetic::Arithmetic;
use crate::lift::{Date, Instant, Micros, Months, Out, Text};
use crate::time::{self, DAY, SECOND, Zone};

const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;

pub(super) const FUNCTIONS: &[Function] = &[
    function("year", 1..=1, |c| field(c, "year")),
    function("quarter", 1..=1, |c| field(c, "quarter")),
    function("month", 1..=1, |c| field(c, "month")),
    function("day, dayofmonth", 1..=1, |c| field(c, "day")),
    function("dayofweek", 1..=1, |c| field(c, "dow")),
    function("dayofyear", 1..=1, |c| field(c, "doy")),
    function("weekofyear", 1..=1, |c| field(c, "week")),
    function("weekday", 1..=1, |c| of_date(c, |date| date.weekday().num_days_from_monday() as i32)),
    function("dayname", 1..=1, |c| of_date(c, |date| date.format("%a").to_string())),
    function("monthname", 1..=1, |c| of_date(c, |date| date.format("%b").to_string())),
    function("hour", 1..=1, |c| field(c, "hour")),
    function("minute", 1..=1, |c| field(c, "minute")),
    function("second", 1..=1, |c| of_time(c, SECOND, 60)),
    function("extract, date_part, datepart", 2..=2, |c| {
        let (name, source) = (c.constant_text(0)?.to_lowercase(), c.arg(1));
        field(Call { name: &format!("extract {name}"), ..c.with(vec![source]) }, &name)
    }),
    function("date_add, dateadd", 2..=3, |c| if c.args.len() == 2 { add_days(&c, 1) } else { add_units(c) }),
    function("date_sub", 2..=2, |c| add_days(&c, -1)),
    function("timestampadd", 3..=3, add_units),
    function("add_months", 2..=2, |c| {
        c.map::<(Date, i32), _>(|(date, months)| in_range(time::add_months(date.0, months.into()).map(Date)))
    }),
    function("datediff, date_diff", 2..=3, |c| match c.args.len() {
        2 => c.map::<(Date, Date), _>(|(end, start)| end.0.checked_sub(start.0)),
        _ => count_units(c),
    }),
    function("timestampdiff, timediff", 3..=3, count_units),
    function("months_between", 2..=3, |c| {
        let zone = c.env.zone;
        c.or(2, true).map::<(Instant, Instant, bool), _>(move |(end, start, rounds)| {
            let months = months_between(zone.to_wall(end.0), zone.to_wall(start.0))?;
            Some(if rounds { (months * 1e8 + 0.5).floor() / 1e8 } else { months })
        })
    }),
    function("last_day", 1..=1, |c| of_date(c, |date| Date(time::days(date) + days_left(date)))),
    function("next_day", 2..=2, next_day),
    function("trunc", 2..=2, |c| c.map::<(Date, Text), _>(|(date, unit)| first_day(date.0, level(unit)?).map(Date))),
    function("date_trunc", 2..=2, |c| {
        let zone = c.env.zone;
        c.map::<(Text, Instant), _>(move |(unit, time)| truncate(time.0, level(unit)?, zone).map(Instant))
    }),
];

impl Call<'_> {
    /// If the argument is a time without a zone, the function works in UTC, whose clocks never change.
    pub(super) fn on_clock_of(mut self, index: usize) -> Self {
        if *self.type_of(index) == rows::TIMESTAMP_NTZ {
            self.env.zone = Zone::UTC;
        }
        self
    }
}

fn of_date<T: Out + 'static>(call: Call, read: fn(NaiveDate) -> T) -> Result<Value> {
    call.map::<(Date,), _>(move |(date,)| in_range(time::date(date.0)).map(read))
}

fn of_time(call: Call, unit: i64, count: i64) -> Result<Value> {
    let call = call.on_clock_of(0);
    let zone = call.env.zone;
    call.map::<(Instant,), _>(move |(time,)| zone.to_wall(time.0).div_euclid(unit).rem_euclid(count) as i32)
}

fn field(call: Call, name: &str) -> Result<Value> {
    let name = match name {
        "y" | "years" | "yr" | "yrs" => "year",
        "mon" | "mons" | "months" => "month",
        "d" | "days" => "day",
        "h" | "hours" | "hr" | "hrs" => "hour",
        "m" | "min" | "mins" | "minutes" => "minute",
        "s" | "sec" | "seconds" | "secs" => "second",
        other => other,
    };
    let (env, source) = (call.env, call.type_of(0).clone());
    let small = |value: Result<Value>| env.cast(value?, &Int8);
    let of_length = |unit: i64, count: i64| call.map::<(Micros,), _>(move |(length,)| (length.0 / unit % count) as i32);
    let seconds = |micros: Value| {
        let scaled =
            env.arithmetic(micros, Arithmetic::Multiply, Value::literal(ScalarValue::Decimal128(Some(1), 6, 6)), false);
        env.cast(scaled?, &Decimal128(8, 6))
    };
    match (name, source) {
        ("year", Interval(_)) => call.map::<(Months,), _>(|(length,)| length.0 / 12),
        ("month", Interval(_)) => small(call.map::<(Months,), _>(|(length,)| length.0 % 12)),
        ("day", Duration(_)) => of_length(DAY, i64::MAX),
        ("hour", Duration(_)) => small(of_length(HOUR, 24)),
        ("minute", Duration(_)) => small(of_length(MINUTE, 60)),
        ("second", Duration(_)) => seconds(of_length(1, MINUTE)?),
        ("year", _) => of_date(call, |date| date.year()),
        ("yearofweek", _) => of_date(call, |date| date.iso_week().year()),
        ("quarter" | "qtr", _) => of_date(call, |date| date.quarter() as i32),
        ("month", _) => of_date(call, |date| date.month() as i32),
        ("week" | "w" | "weeks", _) => of_date(call, |date| date.iso_week().week() as i32),
        ("day", _) => of_date(call, |date| date.day() as i32),
        ("dayofweek" | "dow", _) => of_date(call, |date| date.weekday().number_from_sunday() as i32),
        ("dayofweek_iso" | "dow_iso", _) => of_date(call, |date| date.weekday().number_from_monday() as i32),
        ("doy", _) => of_date(call, |date| date.ordinal() as i32),
        ("hour", _) => of_time(call, HOUR, 24),
        ("minute", _) => of_time(call, MINUTE, 60),
        ("second", _) => seconds(of_time(call, 1, MINUTE)?),
        _ => Err(Error::invalid(format!("`{name}` is not a field of a date or time"))
            .with_help("use YEAR, YEAROFWEEK, QUARTER, MONTH, WEEK, DAY, DOW, DOW_ISO, DOY, HOUR, MINUTE or SECOND")),
    }
}

fn days_left(date: NaiveDate) -> i32 {
    i32::from(date.num_days_in_month()) - date.day() as i32
}

/// The unit that the first argument names.
fn unit(call: &Call) -> Result<Step> {
    let name = call.constant_text(0)?;
    let (months, days, micros) = match name.to_lowercase().as_str() {
        "year" => (12, 0, 0),
        "quarter" => (3, 0, 0),
        "month" => (1, 0, 0),
        "week" => (0, 7, 0),
        "day" | "dayofyear" => (0, 1, 0),
        "hour" => (0, 0, HOUR),
        "minute" => (0, 0, MINUTE),
        "second" => (0, 0, SECOND),
        "millisecond" => (0, 0, 1000),
        "microsecond" => (0, 0, 1),
        _ => {
            let help = "use YEAR, QUARTER, MONTH, WEEK, DAY, HOUR, MINUTE, SECOND, MILLISECOND or MICROSECOND";
            return Err(call.error(format!("has no unit `{name}`")).with_help(help));
        }
    };
    Ok(Step { months, days, micros })
}

fn add_units(call: Call) -> Result<Value> {
    let call = call.on_clock_of(2);
    let (unit, zone) = (unit(&call)?, call.env.zone);
    let moved = call.map::<(Text, i64, Instant), _>(move |(_, count, time)| {
        in_range(unit.times(count).and_then(|step| step.after(time.0, zone)).map(Instant))
    })?;
    if *call.type_of(2) == rows::TIMESTAMP_NTZ { call.env.cast(moved, &rows::TIMESTAMP_NTZ) } else { Ok(moved) }
}

/// The number of whole units between two times on the wall clock.
fn count_units(call: Call) -> Result<Value> {
    let (unit, zone) = (unit(&call)?, call.env.zone);
    call.map::<(Text, Instant, Instant), _>(move |(_, start, end)| {
        let (start, end) = (zone.to_wall(start.0), zone.to_wall(end.0));
        if unit.months == 0 {
            return Some(end.checked_sub(start)? / (unit.days * DAY + unit.micros));
        }
        // As in Java, a last day that is not complete does not count.
        let (first, mut last) = (start.div_euclid(DAY), end.div_euclid(DAY));
        let by_time = (end.rem_euclid(DAY) - start.rem_euclid(DAY)).signum();
        if (last - first).signum() == -by_time {
            last += by_time;
        }
        let place = |day: i64| time::date(day as i32).map(|date| month_number(date) * 32 + i64::from(date.day()));
        Some((place(last)? - place(first)?) / 32 / unit.months)
    })
}

fn month_number(date: NaiveDate) -> i64 {
    i64::from(date.year()) * 12 + i64::from(date.month())
}

/// Every month counts as 31 days.
fn months_between(end: i64, start: i64) -> Option<f64> {
    let (last, first) = (time::clock(end)?.date(), time::clock(start)?.date());
    let whole = (month_number(last) - month_number(first)) as f64;
    if last.day() == first.day() || (days_left(last) == 0 && days_left(first) == 0) {
        return Some(whole);
    }
    let seconds = |date: NaiveDate, wall: i64| (i64::from(date.day()) * DAY + wall.rem_euclid(DAY)) / SECOND;
    Some(whole + (seconds(last, end) - seconds(first, start)) as f64 / (31 * DAY / SECOND) as f64)
}

fn next_day(call: Call) -> Result<Value> {
    let env = call.env;
    call.map::<(Date, Text), _>(move |(date, name)| {
        let by_two_letters = || {
            (0..7)
                .filter_map(|day| Weekday::try_from(day).ok())
                .find(|day| day.to_string()[..2].eq_ignore_ascii_case(name))
        };
        let Some(wanted) = name.parse().ok().or_else(by_two_letters) else {
            return env.invalid(|| format!("`{name}` is not a day of the week"));
        };
        Ok(time::date(date.0).map(|day| Date(date.0 + 7 - day.weekday().days_since(wanted) as i32)))
    })
}

#[derive(Clone, Copy)]
enum Level {
    Months(u32),
    Week,
    Time(i64),
}

fn level(unit: &str) -> Option<Level> {
    const LEVELS: &[(&str, Level)] = &[
        ("day", Level::Time(DAY)),
        ("month", Level::Months(1)),
        ("hour", Level::Time(HOUR)),
        ("week", Level::Week),
        ("year", Level::Months(12)),
        ("quarter", Level::Months(3)),
        ("minute", Level::Time(MINUTE)),
        ("second", Level::Time(SECOND)),
        ("millisecond", Level::Time(1000)),
        ("microsecond", Level::Time(1)),
        ("dd", Level::Time(DAY)),
        ("mm", Level::Months(1)),
        ("mon", Level::Months(1)),
        ("yy", Level::Months(12)),
        ("yyyy", Level::Months(12)),
    ];
    LEVELS.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit)).map(|(_, level)| *level)
}

fn first_day(day: i32, level: Level) -> Option<i32> {
    let date = time::date(day)?;
    match level {
        Level::Months(count) => {
            NaiveDate::from_ymd_opt(date.year(), date.month0() / count * count + 1, 1).map(time::days)
        }
        Level::Week => Some(day - date.weekday().num_days_from_monday() as i32),
        Level::Time(_) => None,
    }
}

fn truncate(instant: i64, level: Level, zone: Zone) -> Option<i64> {
    let wall = zone.to_wall(instant);
    match level {
        Level::Time(unit) => Some(zone.to_instant_near(wall.checked_sub(wall.rem_euclid(unit))?, instant)),
        _ => Some(zone.to_instant(i64::from(first_day(wall.div_euclid(DAY) as i32, level)?) * DAY)),
    }
}
