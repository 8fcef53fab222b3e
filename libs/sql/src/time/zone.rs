//! Time zones, by Java's names and rules.

use alluvium_api::{Error, Result};
use chrono::{Offset, TimeZone};
use chrono_tz::Tz;

use super::{DAY, SECOND, clock};

/// Java's three-letter names that the time-zone database lacks.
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
    ("IST", "Asia/Kolkata"),
    ("JST", "Asia/Tokyo"),
    ("NST", "Pacific/Auckland"),
    ("PLT", "Asia/Karachi"),
    ("PNT", "America/Phoenix"),
    ("PRT", "America/Puerto_Rico"),
    ("PST", "America/Los_Angeles"),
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

    pub(crate) fn find(name: &str) -> Option<Self> {
        let offset = ["UTC", "GMT", "UT", "Z"].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
        if offset.is_empty() {
            return (!name.is_empty()).then_some(Self::UTC);
        }
        let Some(digits) = offset.strip_prefix(['+', '-']) else {
            let name = SHORT_NAMES.iter().find(|(short, _)| *short == name).map_or(name, |(_, long)| long);
            return name.parse().ok().map(Self::Named);
        };
        let (hours, minutes) = digits
            .split_once(':')
            .or(digits.split_at_checked(2).filter(|_| digits.len() == 4))
            .unwrap_or((digits, "0"));
        let (hours, minutes) = (
            hours.parse::<u8>().ok().filter(|hours| *hours <= 18)?,
            minutes.parse::<u8>().ok().filter(|minutes| *minutes < 60)?,
        );
        Some(Self::Fixed(
            (i32::from(hours) * 3600 + i32::from(minutes) * 60) * if offset.starts_with('-') { -1 } else { 1 },
        ))
    }

    /// Seconds east of UTC at an instant.
    pub fn offset(self, instant: i64) -> i32 {
        match self {
            Self::Fixed(seconds) => seconds,
            Self::Named(zone) => {
                clock(instant).map_or(0, |time| zone.offset_from_utc_datetime(&time).fix().local_minus_utc())
            }
        }
    }

    pub fn to_wall(self, instant: i64) -> i64 {
        instant.saturating_add(i64::from(self.offset(instant)) * SECOND)
    }

    /// A time that the clocks show twice is the earlier one; a time that they skip is moved on by the gap.
    pub fn to_instant(self, wall: i64) -> i64 {
        let found = match self {
            Self::Fixed(seconds) => Some(seconds),
            Self::Named(zone) => clock(wall)
                .and_then(|time| zone.offset_from_local_datetime(&time).earliest())
                .map(|offset| offset.fix().local_minus_utc()),
        };
        wall.saturating_sub(i64::from(found.unwrap_or_else(|| self.offset(wall.saturating_sub(DAY)))) * SECOND)
    }

    /// As [`Self::to_instant`], but keeps the offset that `near` has if that is possible.
    pub(crate) fn to_instant_near(self, wall: i64, near: i64) -> i64 {
        let same_offset = wall.saturating_sub(i64::from(self.offset(near)) * SECOND);
        if self.to_wall(same_offset) == wall { same_offset } else { self.to_instant(wall) }
    }

    pub fn name(self) -> String {
        match self {
            Self::UTC => "UTC".to_owned(),
            Self::Fixed(seconds) => format!(
                "{}{:02}:{:02}",
                if seconds < 0 { '-' } else { '+' },
                seconds.abs() / 3600,
                seconds.abs() / 60 % 60
            ),
            Self::Named(zone) => zone.name().to_owned(),
        }
    }

    /// Such as `CEST`.
    pub(crate) fn abbreviation(self, instant: i64) -> String {
        match (self, clock(instant)) {
            (Self::Named(zone), Some(time)) => zone.offset_from_utc_datetime(&time).to_string(),
            _ => self.name(),
        }
    }
}
