//! When a pipeline is due to run.

use alluvium_api::v1;
use alluvium_core::{Error, Result, did_you_mean};
use chrono::{DateTime, SecondsFormat};
use chrono_tz::Tz;
use croner::Cron;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(crate) struct Timetable {
    pub schedule: v1::Schedule,
    /// No time up to this one is still to be taken. In milliseconds.
    pub since: i64,
}

impl Timetable {
    pub(crate) fn next(&self) -> Result<DateTime<Tz>> {
        let v1::Schedule { cron, time_zone } = &self.schedule;
        let zone: Tz = if time_zone.is_empty() { Ok(Tz::UTC) } else { time_zone.parse() }.map_err(|_| {
            let help = did_you_mean(time_zone, chrono_tz::TZ_VARIANTS.iter().map(|zone| zone.name()));
            Error::invalid(format!("`{time_zone}` is not a time zone")).or_help(help)
        })?;
        if cron.len() > MAX_CRON_BYTES {
            return Err(Error::invalid(format!("a cron expression may have up to {MAX_CRON_BYTES} characters")));
        }
        let invalid = |error| {
            Error::invalid(format!("`{cron}` is not a cron expression with a next time: {error}"))
                .with_help("write minute, hour, day, month and day of the week, as in \"30 2 * * MON-FRI\"")
        };
        let since = DateTime::from_timestamp(self.since / 1000, 0).unwrap_or_default().with_timezone(&zone);
        cron.parse::<Cron>().and_then(|cron| cron.find_next_occurrence(&since, false)).map_err(invalid)
    }

    /// In RFC 3339.
    pub fn next_run(&self) -> Result<String> {
        Ok(self.next()?.to_rfc3339_opts(SecondsFormat::Secs, true))
    }
}

pub(crate) const MAX_CRON_BYTES: usize = 500;

#[cfg(test)]
mod tests {
    use super::*;

    fn after(cron: &str, time: &str) -> String {
        let schedule = v1::Schedule { cron: cron.to_owned(), time_zone: "Europe/Paris".to_owned() };
        Timetable { schedule, since: DateTime::parse_from_rfc3339(time).unwrap().timestamp_millis() }
            .next_run()
            .unwrap()
    }

    #[test]
    fn a_daily_time_comes_once_on_the_days_when_clocks_change() {
        assert_eq!(after("30 2 * * *", "2026-03-28T02:30:00+01:00"), "2026-03-29T03:00:00+02:00");
        assert_eq!(after("30 2 * * *", "2026-10-24T02:30:00+02:00"), "2026-10-25T02:30:00+02:00");
        assert_eq!(after("30 2 * * *", "2026-10-25T02:30:00.4+02:00"), "2026-10-26T02:30:00+01:00");
    }
}
