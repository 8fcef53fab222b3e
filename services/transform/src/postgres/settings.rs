//! A connection's settings, under PostgreSQL's names.

use std::collections::BTreeMap;
use std::time::Duration;

use alluvium_core::{Error, Result};
use alluvium_syntax::quantities::parse_duration;

use crate::session::Session;

const MAX_SETTINGS: usize = 200;
const MAX_VALUE_BYTES: usize = 4096;

/// A client is told of these when it connects, and when they change.
pub(super) const REPORTED: [&str; 9] = [
    "server_version",
    "server_encoding",
    "client_encoding",
    "DateStyle",
    "IntervalStyle",
    "TimeZone",
    "integer_datetimes",
    "standard_conforming_strings",
    "application_name",
];

/// Those that have one value, each with the starts of the values that mean the same. Any other is refused.
const FIXED: &[(&str, &str, &[&str])] = &[
    ("server_version", "16.0", &[]),
    ("server_version_num", "160000", &[]),
    ("server_encoding", "UTF8", &[]),
    ("client_encoding", "UTF8", &["utf", "unicode", "sql_ascii", "'utf"]),
    ("datestyle", "ISO, MDY", &["iso"]),
    ("intervalstyle", "postgres", &["postgres"]),
    ("integer_datetimes", "on", &[]),
    ("standard_conforming_strings", "on", &["on", "true"]),
    ("bytea_output", "hex", &["hex"]),
    ("max_identifier_length", "240", &[]),
    ("max_index_keys", "32", &[]),
    ("lc_collate", "C", &[]),
    ("is_superuser", "off", &[]),
    ("role", "none", &["none"]),
    ("transaction_isolation", "read committed", &["read"]),
    ("default_transaction_isolation", "read committed", &["read"]),
    ("transaction_read_only", "on", &[""]),
    ("default_transaction_read_only", "on", &[""]),
];

#[derive(Clone, Default)]
pub(super) struct Settings {
    pub session: Session,
    pub timeout: Option<Duration>,
    /// As they were given, under names in lower case.
    given: BTreeMap<String, String>,
}

impl Settings {
    pub fn all(&self) -> BTreeMap<&str, String> {
        let defaults =
            [("timezone", "UTC"), ("application_name", ""), ("statement_timeout", "0"), ("extra_float_digits", "1")];
        let plain = defaults
            .into_iter()
            .chain(FIXED.iter().map(|(name, value, _)| (*name, *value)))
            .map(|(name, value)| (name, value.to_owned()));
        let [_, schema] = self.session.place();
        plain
            .chain(self.given.iter().map(|(name, value)| (name.as_str(), value.clone())))
            .chain([("search_path", schema)])
            .collect()
    }

    pub fn get(&self, name: &str) -> Result<String> {
        self.all()
            .remove(name.to_lowercase().as_str())
            .ok_or_else(|| Error::invalid(format!("there is no setting `{name}`")))
    }

    /// One that is neither followed nor fixed only tunes PostgreSQL, and is just kept.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let name = name.to_lowercase();
        if self.given.len() >= MAX_SETTINGS || name.len() + value.len() > MAX_VALUE_BYTES {
            return Err(Error::invalid("a connection may have 200 settings, of up to 4 KB each"));
        } else if let Some((_, only, same)) = FIXED.iter().find(|(known, ..)| *known == name) {
            let is_same = same.iter().any(|start| value.to_lowercase().starts_with(start));
            return if is_same {
                Ok(())
            } else {
                Err(Error::invalid(format!("`{name}` is always `{only}`, and cannot be `{value}`")))
            };
        }
        match name.as_str() {
            "timezone" => self.session.set("spark.sql.session.timeZone", &zone(value))?,
            "search_path" => {
                let mut schemas = value.split(',').map(|schema| schema.trim().trim_matches('"'));
                schemas
                    .find(|schema| !["$user", "pg_catalog", "pg_temp"].contains(schema))
                    .unwrap_or_default()
                    .clone_into(&mut self.session.schema);
            }
            "statement_timeout" => {
                let length = value.parse().map(Duration::from_millis).or_else(|_| parse_duration(&name, value))?;
                self.timeout = Some(length).filter(|length| !length.is_zero());
            }
            _ if name.starts_with("spark.") => self.session.set(&name, value)?,
            _ => {}
        }
        self.given.insert(name, value.to_owned());
        Ok(())
    }

    /// Gives a setting the value that it has in `other`.
    pub fn take_from(&mut self, other: &Self, name: &str) -> Result<()> {
        match other.get(name) {
            Ok(value) if value != self.get(name).unwrap_or_default() => self.set(name, &value),
            Ok(_) => Ok(()),
            Err(_) => {
                self.given.remove(&name.to_lowercase());
                self.session.configuration.remove(&name.to_lowercase());
                Ok(())
            }
        }
    }
}

/// PostgreSQL counts the hours of `GMT+3` and of `+03:00` to the west, and those of a bare number to the east.
pub(super) fn zone(value: &str) -> String {
    let rest = ["GMT", "UTC"].iter().find_map(|start| value.strip_prefix(start)).unwrap_or(value);
    match (value.parse::<i8>(), rest.split_at_checked(1)) {
        (Ok(hours), _) => format!("{hours:+03}:00"),
        (_, Some(("+", size))) => format!("-{size}"),
        (_, Some(("-", size))) => format!("+{size}"),
        _ => value.to_owned(),
    }
}
