//! The configuration that changes what a query computes, or how often.

use std::collections::BTreeMap;
use std::time::Duration;

use alluvium_api::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::options::{parse_duration, parse_flag};
use crate::syntax::Parameters;

/// Spark settings that would change results and that we do not follow, each with the one value that we behave as.
const FIXED: &[(&str, &str)] = &[
    ("spark.sql.casesensitive", "false"),
    ("spark.sql.legacy.timeparserpolicy", "corrected"),
    ("spark.sql.timestamptype", "timestamp_ltz"),
    ("spark.sql.mapkeydeduppolicy", "exception"),
    ("spark.sql.decimaloperations.allowprecisionloss", "true"),
    ("spark.sql.parser.escapedstringliterals", "false"),
    ("spark.sql.ansi.doublequotedidentifiers", "false"),
];

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub ansi: bool,
    pub time_zone: String,
    pub trigger_interval: Option<Duration>,
    /// VACUUM refuses to keep less than the table's retention period.
    pub check_retention: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { ansi: false, time_zone: "UTC".to_owned(), trigger_interval: None, check_retention: true }
    }
}

impl Settings {
    pub fn from_configuration(configuration: &BTreeMap<String, String>) -> Result<Self> {
        let mut settings = Self::default();
        configuration.iter().try_for_each(|(key, value)| settings.set(key, value))?;
        Ok(settings)
    }

    /// Keys that mean nothing to us are parameters, or tuning for Spark.
    pub(crate) fn set(&mut self, key: &str, value: &str) -> Result<()> {
        if Parameters::is_unfilled(value) {
            return Ok(());
        }
        match key.to_lowercase().as_str() {
            "spark.sql.ansi.enabled" | "ansi_mode" => self.ansi = parse_flag(key, value)?,
            "spark.sql.session.timezone" | "timezone" => self.time_zone = value.to_owned(),
            "pipelines.trigger.interval" => self.trigger_interval = Some(parse_duration(key, value)?),
            "spark.databricks.delta.retentiondurationcheck.enabled" => self.check_retention = parse_flag(key, value)?,
            other => {
                let fixed = FIXED.iter().find(|(name, only)| *name == other && !only.eq_ignore_ascii_case(value));
                if let Some((_, only)) = fixed {
                    let error = Error::invalid(format!("`{key} = {value}` is not supported"));
                    return Err(error.with_help(format!("Alluvium behaves as with `{only}`; remove the setting")));
                }
            }
        }
        Ok(())
    }

    /// The part that results depend on.
    pub(crate) fn semantics(&self) -> (bool, &str) {
        (self.ansi, &self.time_zone)
    }
}
