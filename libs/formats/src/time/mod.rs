//! Dates and times as Spark has them: microseconds, the proleptic Gregorian calendar, and Java's zones and patterns.

mod digits;
mod items;
mod names;
mod offsets;
mod parse;
mod pattern;
mod reading;
mod zone;

use std::fmt;

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime};
pub use parse::{Parsed, parse_date, parse_timestamp};
pub use parse::{parse_time, parse_time_alone, parse_timestamp_or_time, trimmed};
pub use pattern::Pattern;
pub use zone::Zone;

pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

const EPOCH_FROM_YEAR_ONE: i32 = 719_163;

/// After 400 years the calendar repeats, with its weekdays.
const CYCLE_YEARS: i64 = 400;
const CYCLE_DAYS: i32 = 146_097;

pub fn days(date: NaiveDate) -> i32 {
    date.num_days_from_ce() - EPOCH_FROM_YEAR_ONE
}

pub fn date(days: i32) -> Option<NaiveDate> {
    NaiveDate::from_num_days_from_ce_opt(days.checked_add(EPOCH_FROM_YEAR_ONE)?)
}

pub fn clock(micros: i64) -> Option<NaiveDateTime> {
    DateTime::from_timestamp_micros(micros).map(|time| time.naive_utc())
}

/// Any day that a DATE can hold, which is more than `chrono` can.
#[derive(Clone, Copy)]
pub struct Civil {
    /// A day that differs from this one in nothing but its year.
    pub like: NaiveDate,
    pub years_later: i32,
}

impl Civil {
    pub fn new(days: i32) -> Self {
        let years_later = days / CYCLE_DAYS * CYCLE_YEARS as i32;
        Self { like: date(days % CYCLE_DAYS).unwrap_or_default(), years_later }
    }

    pub fn of_wall(wall: i64) -> Self {
        Self::new(day_of(wall))
    }

    pub fn year(self) -> i32 {
        self.like.year() + self.years_later
    }

    /// Months since the start of the year 0.
    pub fn month_number(self) -> i64 {
        i64::from(self.year()) * 12 + i64::from(self.like.month0())
    }
}

impl fmt::Display for Civil {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (year, month, day) = (self.year(), self.like.month(), self.like.day());
        if (0..=9999).contains(&year) { write!(f, "{year:04}") } else { write!(f, "{year:+05}") }?;
        write!(f, "-{month:02}-{day:02}")
    }
}

/// Days since 1970, if the calendar has such a day.
pub fn day_number(year: i64, month: i64, day: i64) -> Option<i64> {
    let like = NaiveDate::from_ymd_opt((year % CYCLE_YEARS) as i32, month.try_into().ok()?, day.try_into().ok()?)?;
    (year / CYCLE_YEARS).checked_mul(CYCLE_DAYS.into())?.checked_add(days(like).into())
}

pub fn day_of(wall: i64) -> i32 {
    wall.div_euclid(DAY) as i32
}

/// A day and a time of that day, if a timestamp can hold them.
pub fn wall_at(day: impl Into<i64>, micros: i64) -> Option<i64> {
    (i128::from(day.into()) * i128::from(DAY) + i128::from(micros)).try_into().ok()
}

/// The same day of another month, or that month's last day.
pub fn add_months(day: i32, months: i64) -> Option<i32> {
    let start = Civil::new(day);
    let number = start.month_number().checked_add(months)?;
    let in_month = |day: u32| day_number(number.div_euclid(12), number.rem_euclid(12) + 1, day.into());
    (1..=start.like.day()).rev().find_map(in_month)?.try_into().ok()
}

/// As [`add_months`], for a time on a wall clock.
pub fn add_months_to_time(wall: i64, months: i64) -> Option<i64> {
    wall_at(add_months(day_of(wall), months)?, wall.rem_euclid(DAY))
}
