//! Dates and times as Spark has them: microseconds, the proleptic Gregorian calendar, and Java's zones and patterns.

mod parse;
mod pattern;
mod zone;

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime};
pub use parse::{Parsed, parse_date, parse_timestamp, parse_timestamp_or_time};
pub use pattern::Pattern;
pub use zone::Zone;

pub const SECOND: i64 = 1_000_000;
pub const DAY: i64 = 86_400 * SECOND;

const EPOCH_FROM_YEAR_ONE: i32 = 719_163;

pub fn days(date: NaiveDate) -> i32 {
    date.num_days_from_ce() - EPOCH_FROM_YEAR_ONE
}

pub fn date(days: i32) -> Option<NaiveDate> {
    NaiveDate::from_num_days_from_ce_opt(days.checked_add(EPOCH_FROM_YEAR_ONE)?)
}

pub fn clock(micros: i64) -> Option<NaiveDateTime> {
    DateTime::from_timestamp_micros(micros).map(|time| time.naive_utc())
}

/// The same day of another month, or that month's last day.
pub fn add_months(day: i32, months: i64) -> Option<i32> {
    let count = chrono::Months::new(months.unsigned_abs().try_into().ok()?);
    if months < 0 { date(day)?.checked_sub_months(count) } else { date(day)?.checked_add_months(count) }.map(days)
}

/// As [`add_months`], for a time on a wall clock.
pub fn add_months_to_time(wall: i64, months: i64) -> Option<i64> {
    i64::from(add_months(wall.div_euclid(DAY) as i32, months)?).checked_mul(DAY)?.checked_add(wall.rem_euclid(DAY))
}
