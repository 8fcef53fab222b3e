//! Table properties: all are stored in the Delta log, and some change what we do.

use std::collections::BTreeMap;
use std::time::Duration;

use alluvium_api::{Error, Result, did_you_mean};
use serde::{Deserialize, Serialize};

use crate::constant;
use crate::options::{parse_duration, parse_flag};
use crate::syntax::{Expr, Name, Parameters};

#[derive(Clone, Copy)]
enum Takes {
    Flag,
    Duration,
    Count,
    Text,
}

/// The properties that we act on, in the spelling that other engines look for.
const KNOWN: &[(&str, Takes)] = &[
    ("alluvium.complete", Takes::Flag),
    ("alluvium.freshness", Takes::Duration),
    ("alluvium.retention.column", Takes::Text),
    ("alluvium.retention.period", Takes::Duration),
    ("delta.appendOnly", Takes::Flag),
    ("delta.checkpointInterval", Takes::Count),
    ("delta.columnMapping.mode", Takes::Text),
    ("delta.deletedFileRetentionDuration", Takes::Duration),
    ("delta.enableChangeDataFeed", Takes::Flag),
    ("delta.enableDeletionVectors", Takes::Flag),
    ("delta.logRetentionDuration", Takes::Duration),
    ("pipelines.autoOptimize.managed", Takes::Flag),
    ("pipelines.autoOptimize.zOrderCols", Takes::Text),
    ("pipelines.cdc.tombstoneGCThresholdInSeconds", Takes::Count),
    ("pipelines.reset.allowed", Takes::Flag),
    ("pipelines.trigger.interval", Takes::Duration),
];

/// These would tell other engines that the table has a feature which it lacks, so they are stored under this prefix.
const HINT_PREFIX: &str = "alluvium.hint.";
const HINTS: &[&str] = &[
    "delta.checkpointpolicy",
    "delta.enableicebergcompat",
    "delta.enableincommittimestamps",
    "delta.enablerowtracking",
    "delta.enabletypewidening",
    "delta.feature.",
    "delta.minreaderversion",
    "delta.minwriterversion",
    "delta.universalformat",
];

/// How the names start of properties that only tune other engines.
const HARMLESS: &[&str] = &[
    "delta.autoOptimize.",
    "delta.checkpoint.",
    "delta.dataSkipping",
    "delta.isolationLevel",
    "delta.parquet.compression.codec",
    "delta.randomizeFilePrefixes",
    "delta.randomPrefixLength",
    "delta.setTransactionRetentionDuration",
    "delta.targetFileSize",
    "delta.tuneFileSizesForRewrites",
    "delta.checkpointRetentionDuration",
    "delta.enableExpiredLogCleanup",
    "pipelines.channel",
];

/// Checked properties, so their values can be read without errors.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Properties(pub BTreeMap<String, String>);

impl Properties {
    pub fn new(pairs: &[(Name, Expr)]) -> Result<Self> {
        let pair = |(key, value): &(Name, Expr)| {
            let (name, value) = (key.to_string(), constant::text(value)?);
            crate::Settings::check_for_credential(&name, &value, &key.span)?;
            checked(&name, value).map_err(|error| key.span.blame(error))
        };
        Ok(Self(pairs.iter().map(pair).collect::<Result<_>>()?))
    }

    pub(crate) fn set(&mut self, key: &str, value: String) -> Result<()> {
        checked(key, value).map(|pair| self.0.extend([pair]))
    }

    /// Adds those of `defaults` that are not set.
    pub fn or(self, defaults: &Self) -> Self {
        Self(defaults.0.clone().into_iter().chain(self.0).collect())
    }

    /// For a property that looks like Delta's or a pipeline's, and that we do not know.
    pub fn warning(key: &str) -> Option<String> {
        let known = || KNOWN.iter().map(|(known, _)| known);
        let is_known = known().any(|known| known.eq_ignore_ascii_case(key));
        (!is_known)
            .then(|| crate::settings::unknown("table property", key, known(), &[HARMLESS, HINTS].concat()))
            .flatten()
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        parse_flag(key, self.get(key)?).ok()
    }

    pub fn duration(&self, key: &str) -> Option<Duration> {
        parse_duration(key, self.get(key)?).ok()
    }

    pub fn count(&self, key: &str) -> Option<u64> {
        self.get(key)?.parse().ok()
    }
}

fn checked(key: &str, value: String) -> Result<(String, String)> {
    let lower = key.to_lowercase();
    let Some((key, takes)) = KNOWN.iter().find(|(known, _)| known.eq_ignore_ascii_case(key)) else {
        if lower.starts_with("alluvium.") || lower.starts_with("delta.constraints.") {
            let help = did_you_mean(key, KNOWN.iter().map(|(known, _)| known));
            return Err(Error::invalid(format!("the table property `{key}` cannot be set")).or_help(help));
        }
        let prefix = if HINTS.iter().any(|hint| lower.starts_with(hint)) { HINT_PREFIX } else { "" };
        return Ok((format!("{prefix}{key}"), value));
    };
    let value = match takes {
        _ if Parameters::is_unfilled(&value) => value,
        Takes::Flag => parse_flag(key, &value)?.to_string(),
        Takes::Duration if key.starts_with("delta.") => {
            format!("interval {} seconds", parse_duration(key, &value)?.as_secs())
        }
        Takes::Duration => parse_duration(key, &value).map(|_| value)?,
        Takes::Count if value.parse::<u64>().is_err() => {
            return Err(Error::invalid(format!("`{key}` must be a whole number, not `{value}`")));
        }
        Takes::Text if *key == "delta.columnMapping.mode" => match value.to_lowercase().as_str() {
            mode @ ("none" | "name" | "id") => mode.to_owned(),
            _ => return Err(Error::invalid(format!("`{key}` must be `none`, `name` or `id`"))),
        },
        Takes::Count | Takes::Text => value,
    };
    Ok(((*key).to_owned(), value))
}
