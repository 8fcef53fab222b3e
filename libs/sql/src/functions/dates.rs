//! The calendar: moving, truncating and comparing dates and times.

mod fields;

use alluvium_core::{Result, rows};
use alluvium_formats::time::{self, Civil, DAY, HOUR, MINUTE, SECOND, Zone};
use arrow::datatypes::DataType::Timestamp;
use chrono::{Datelike, Weekday};

use self::fields::{extract, field, of_date, of_time};
use super::intervals::{Step, add_days, as_calendar, in_range};
use super::{Call, Function, function};
use crate::Value;
use crate::cast::has_units;
use crate::lift::{Calendar, Date, Instant, Text};

pub(super) const FUNCTIONS: &[Function] = &[
    function("year", 1..=1, |c| field(c, "year")),
    function("quarter", 1..=1, |c| field(c, "quarter")),
    function("month", 1..=1, |c| field(c, "month")),
    function("day, dayofmonth", 1..=1, |c| field(c, "day")),
    function("dayofweek", 1..=1, |c| field(c, "dow")),
    function("dayofyear", 1..=1, |c| field(c, "doy")),
    function("weekofyear", 1..=1, |c| field(c, "week")),
    function("weekday", 1..=1, |c| of_date(c, |date| date.like.weekday().num_days_from_monday() as i32)),
    function("dayname", 1..=1, |c| of_date(c, |date| date.like.format("%a").to_string())),
    function("monthname", 1..=1, |c| of_date(c, |date| date.like.format("%b").to_string())),
    function("hour", 1..=1, |c| field(c, "hour")),
    function("minute", 1..=1, |c| field(c, "minute")),
    function("second", 1..=1, |c| of_time(c, |time| (time / SECOND % 60) as i32)),
    function("extract, date_part, datepart", 2..=2, extract),
    function("date_add, dateadd", 2..=3, |c| if c.args.len() == 2 { add_days(&c, 1) } else { add_units(c) }),
    function("date_sub", 2..=2, |c| add_days(&c, -1)),
    function("timestampadd", 3..=3, add_units),
    function("add_months", 2..=2, |c| {
        c.map::<(Date, i32), _>(|(date, months)| in_range(time::add_months(date.0, months.into()).map(Date)))
    }),
    function("datediff, date_diff", 2..=3, |c| match c.args.len() {
        2 => c.map::<(Date, Date), _>(|(end, start)| in_range(end.0.checked_sub(start.0))),
        _ => count_units(c),
    }),
    function("timestampdiff, timediff", 3..=3, count_units),
    function("months_between", 2..=3, |c| {
        let zone = c.env.zone;
        c.or(2, true).map::<(Instant, Instant, bool), _>(move |(end, start, rounds)| {
            let months = months_between(zone.to_wall(end.0), zone.to_wall(start.0));
            if rounds { (months * 1e8 + 0.5).floor() / 1e8 } else { months }
        })
    }),
    function("last_day", 1..=1, |c| {
        c.map::<(Date,), _>(|(date,)| in_range(date.0.checked_add(days_left(Civil::new(date.0))).map(Date)))
    }),
    function("time_bucket", 2..=3, bucket),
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

fn days_left(date: Civil) -> i32 {
    i32::from(date.like.num_days_in_month()) - date.like.day() as i32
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
fn count_units(mut call: Call) -> Result<Value> {
    for time in call.args.iter_mut().filter(|arg| arg.data_type == rows::TIME) {
        *time = call.env.cast(time.clone(), &rows::timestamp())?;
    }
    let (unit, zone) = (unit(&call)?, call.env.zone);
    call.map::<(Text, Instant, Instant), _>(move |(_, start, end)| {
        let (start, end) = (zone.to_wall(start.0), zone.to_wall(end.0));
        if unit.months == 0 {
            let count = (i128::from(end) - i128::from(start)) / i128::from(unit.days * DAY + unit.micros);
            return in_range(i64::try_from(count).ok());
        }
        // As in Java, a last day that is not complete does not count.
        let (first, mut last) = (start.div_euclid(DAY), end.div_euclid(DAY));
        let by_time = (end.rem_euclid(DAY) - start.rem_euclid(DAY)).signum();
        if (last - first).signum() == -by_time {
            last += by_time;
        }
        let place = |day: i64| {
            let date = Civil::new(day as i32);
            date.month_number() * 32 + i64::from(date.like.day())
        };
        Ok((place(last) - place(first)) / 32 / unit.months)
    })
}

/// Every month counts as 31 days.
fn months_between(end: i64, start: i64) -> f64 {
    let (last, first) = (Civil::of_wall(end), Civil::of_wall(start));
    let whole = (last.month_number() - first.month_number()) as f64;
    if last.like.day() == first.like.day() || (days_left(last) == 0 && days_left(first) == 0) {
        return whole;
    }
    let seconds = |date: Civil, wall: i64| (i64::from(date.like.day()) * DAY + wall.rem_euclid(DAY)) / SECOND;
    whole + (seconds(last, end) - seconds(first, start)) as f64 / (31 * DAY / SECOND) as f64
}

/// The start of the bucket that a time falls in. Buckets are counted from the start of 1970 on the wall clock, unless an
/// origin is given.
fn bucket(call: Call) -> Result<Value> {
    let mut call = call.on_clock_of(1).or(2, "1970-01-01");
    if !has_units(call.type_of(0)) && !call.type_of(0).is_null() {
        return Err(call.mismatch(0, "an interval of either months or days"));
    } else if !matches!(call.type_of(1), Timestamp(..)) && !call.type_of(1).is_null() {
        return Err(call.mismatch(1, "a timestamp"));
    }
    call.args[0] = as_calendar(&call, 0)?;
    let is_positive = |size: Calendar| size.months > 0 || size.days > 0 || size.micros > 0;
    if !call.constant::<Option<Calendar>, _>(0, |size| size.is_none_or(is_positive))? {
        return Err(call.error("needs an interval above zero"));
    }
    let zone = call.env.zone;
    let start = call.map::<(Calendar, Instant, Instant), _>(move |(size, time, origin)| {
        in_range(bucket_start(size.into(), time.0, origin.0, zone).map(Instant))
    })?;
    if *call.type_of(1) == rows::TIMESTAMP_NTZ { call.env.cast(start, &rows::TIMESTAMP_NTZ) } else { Ok(start) }
}

fn bucket_start(size: Step, time: i64, origin: i64, zone: Zone) -> Option<i64> {
    let length = size.days * DAY + size.micros;
    let boundary = |index: i64| match length.checked_mul(index)? {
        _ if size.months != 0 => size.times(index)?.after(origin, zone),
        micros if size.days == 0 => origin.checked_add(micros),
        micros => Step { months: 0, days: micros / DAY, micros: micros % DAY }.after(origin, zone),
    };
    let month = |instant| Civil::of_wall(zone.to_wall(instant)).month_number();
    let guess = match size.months {
        0 => time.checked_sub(origin)?.div_euclid(length),
        months => (month(time) - month(origin)).div_euclid(months),
    };
    // Short months and changes of the clocks can put the guess off by a bucket or two.
    (-2..=2).rev().filter_map(|off| boundary(guess.checked_add(off)?)).find(|start| *start <= time)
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
        Ok(date.0.checked_add(7 - Civil::new(date.0).like.weekday().days_since(wanted) as i32).map(Date))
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
    let date = Civil::new(day);
    match level {
        Level::Months(count) => {
            time::day_number(date.year().into(), (date.like.month0() / count * count + 1).into(), 1)?.try_into().ok()
        }
        Level::Week => day.checked_sub(date.like.weekday().num_days_from_monday() as i32),
        Level::Time(_) => None,
    }
}

fn truncate(instant: i64, level: Level, zone: Zone) -> Option<i64> {
    let wall = zone.to_wall(instant);
    match level {
        Level::Time(unit) => Some(zone.to_instant_near(wall.checked_sub(wall.rem_euclid(unit))?, instant)),
        _ => Some(zone.to_instant(time::wall_at(first_day(time::day_of(wall), level)?, 0)?)),
    }
}
