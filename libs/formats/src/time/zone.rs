//! Time zones, by Java's names and rules.

use std::sync::LazyLock;

use alluvium_core::{Error, Result};
use chrono::{Datelike, NaiveDate, NaiveDateTime, Offset, TimeZone};
use chrono_tz::Tz;

use super::{Civil, DAY, SECOND, clock, offsets};

/// Java's three-letter names that the time-zone database lacks, or means otherwise.
const SHORT_NAMES: &[(&str, &str)] = &[
    ("ACT", "Australia/Darwin"),
    ("AET", "Australia/Sydney"),
    ("AGT", "America/Argentina/Buenos_Aires"),
    ("ART", "Africa/Cairo"),
    ("AST", "America/Anchorage"),
    ("BET", "America/Sao_Paulo"),
    ("BST", "Asia/Dhaka"),
    ("CAT", "Africa/Harare"),
    ("CNT", "America/St_Johns"),
    ("CST", "America/Chicago"),
    ("CTT", "Asia/Shanghai"),
    ("EAT", "Africa/Addis_Ababa"),
    ("ECT", "Europe/Paris"),
    ("EST", "-05:00"),
    ("HST", "-10:00"),
    ("IET", "America/Indiana/Indianapolis"),
    ("IST", "Asia/Kolkata"),
    ("JST", "Asia/Tokyo"),
    ("MIT", "Pacific/Apia"),
    ("MST", "-07:00"),
    ("NET", "Asia/Yerevan"),
    ("NST", "Pacific/Auckland"),
    ("PLT", "Asia/Karachi"),
    ("PNT", "America/Phoenix"),
    ("PRT", "America/Puerto_Rico"),
    ("PST", "America/Los_Angeles"),
    ("SST", "Pacific/Guadalcanal"),
    ("VST", "Asia/Ho_Chi_Minh"),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Zone {
    /// Seconds east of UTC.
    Fixed(i32),
    Named(Tz),
}

impl Zone {
    pub const UTC: Self = Self::Fixed(0);

    pub fn parse(name: &str) -> Result<Self> {
        Self::find(name).ok_or_else(|| {
            Error::invalid(format!("`{name}` is not a time zone")).with_help("write it like `Europe/Paris` or `+01:00`")
        })
    }

    pub fn find(name: &str) -> Option<Self> {
        if matches!(name, "Z" | "UTC" | "GMT" | "UT") {
            return Some(Self::UTC);
        }
        let name = SHORT_NAMES.iter().find(|(short, _)| *short == name).map_or(name, |(_, long)| long);
        let offset = ["UTC", "GMT", "UT"].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
        match offset.starts_with(['+', '-']) {
            true => offsets::parse(offset).map(Self::Fixed),
            false => name.parse().ok().map(Self::Named),
        }
    }

    /// Seconds east of UTC at an instant.
    pub fn offset(self, instant: i64) -> i32 {
        match self {
            Self::Fixed(seconds) => seconds,
            Self::Named(zone) => zone.offset_from_utc_datetime(&in_rules(instant)).fix().local_minus_utc(),
        }
    }

    pub fn to_wall(self, instant: i64) -> i64 {
        instant.saturating_add(i64::from(self.offset(instant)) * SECOND)
    }

    /// A time that the clocks show twice is the earlier one; a time that they skip is moved on by the gap.
    pub fn to_instant(self, wall: i64) -> i64 {
        let found = match self {
            Self::Fixed(seconds) => Some(seconds),
            Self::Named(zone) => {
                zone.offset_from_local_datetime(&in_rules(wall)).earliest().map(|offset| offset.fix().local_minus_utc())
            }
        };
        wall.saturating_sub(i64::from(found.unwrap_or_else(|| self.offset(wall.saturating_sub(DAY)))) * SECOND)
    }

    /// As [`Self::to_instant`], but keeps the offset that `near` has if that is possible.
    pub fn to_instant_near(self, wall: i64, near: i64) -> i64 {
        let same_offset = wall.saturating_sub(i64::from(self.offset(near)) * SECOND);
        if self.to_wall(same_offset) == wall { same_offset } else { self.to_instant(wall) }
    }

    pub fn name(self) -> String {
        match self {
            Self::UTC => "UTC".to_owned(),
            Self::Fixed(seconds) => offsets::write('X', 5, seconds),
            Self::Named(zone) => zone.name().to_owned(),
        }
    }
}

/// The start of 2099. `chrono-tz` lists no changes of the clocks beyond that year.
const END_OF_RULES: i64 = 47_117 * DAY;
/// Long before any zone had a rule.
const START_OF_RULES: i64 = -200_000 * DAY;

/// A time at which the same rules hold. For a far year, that is in the last listed one that has the same calendar.
pub(super) fn in_rules(micros: i64) -> NaiveDateTime {
    static LAST_YEARS: LazyLock<Vec<NaiveDate>> =
        LazyLock::new(|| (2071..2099).rev().filter_map(|year| NaiveDate::from_yo_opt(year, 1)).collect());
    if micros < END_OF_RULES {
        return clock(micros.max(START_OF_RULES)).unwrap_or_default();
    }
    let day = Civil::of_wall(micros).like;
    let years = LAST_YEARS.iter().filter(|year| year.leap_year() == day.leap_year());
    let like = years.filter_map(|year| year.with_ordinal(day.ordinal())).find(|like| like.weekday() == day.weekday());
    like.unwrap_or_default().and_time(clock(micros % DAY).unwrap_or_default().time())
}
