//! The configuration that changes what a query computes, or how often. A setting is followed, refused, or warned of.

use std::collections::BTreeMap;
use std::time::Duration;

use alluvium_core::{Error, Result};
use alluvium_syntax::constant::{Piece, Value};
use alluvium_syntax::quantities::{parse_duration, parse_flag};
use alluvium_syntax::{Parameters, Properties};
use serde::{Deserialize, Serialize};

use crate::credentials::{with_secrets, without_prefix};
use crate::properties::unknown;

const FOLLOWED: &[&str] = &[
    "spark.sql.ansi.enabled",
    "spark.sql.mapKeyDedupPolicy",
    "spark.sql.session.timeZone",
    "spark.sql.sources.partitionOverwriteMode",
    "spark.databricks.delta.retentionDurationCheck.enabled",
    "spark.databricks.delta.schema.autoMerge.enabled",
    "spark.databricks.delta.write.txnAppId",
    "spark.databricks.delta.write.txnVersion",
    "pipelines.trigger.interval",
];

/// Spark settings that would change results and that we do not follow, each with the one value that we behave as.
const FIXED: &[(&str, &str)] = &[
    ("spark.sql.caseSensitive", "false"),
    ("spark.sql.legacy.timeParserPolicy", "corrected"),
    ("spark.sql.timestampType", "timestamp_ltz"),
    ("spark.sql.decimalOperations.allowPrecisionLoss", "true"),
    ("spark.sql.parser.escapedStringLiterals", "false"),
    ("spark.sql.ansi.doubleQuotedIdentifiers", "false"),
];

/// How the names start of settings that only tune Spark, and cannot change a result.
const HARMLESS: &[&str] = &[
    "spark.app.",
    "spark.master",
    "spark.driver.",
    "spark.executor.",
    "spark.memory.",
    "spark.shuffle.",
    "spark.ui.",
    "spark.serializer",
    "spark.dynamicAllocation.",
    "spark.default.parallelism",
    "spark.sql.adaptive.",
    "spark.sql.timeType.enabled",
    "spark.sql.cbo.",
    "spark.sql.shuffle.partitions",
    "spark.sql.autoBroadcastJoinThreshold",
    "spark.sql.broadcastTimeout",
    "spark.sql.execution.arrow.",
    "spark.sql.files.maxPartitionBytes",
    "spark.sql.files.maxRecordsPerFile",
    "spark.sql.parquet.compression.codec",
    "spark.sql.streaming.stateStore.",
    "spark.sql.streaming.checkpointLocation",
    "spark.sql.extensions",
    "spark.sql.catalogImplementation",
    "spark.sql.catalog.",
    "spark.databricks.io.cache.",
    "spark.databricks.photon.",
    "spark.databricks.cluster.",
    "spark.databricks.delta.optimizeWrite.",
    "spark.databricks.delta.autoCompact.",
    "spark.databricks.delta.preview.enabled",
    "pipelines.clusterShutdown.delay",
    "pipelines.enzyme.",
    "pipelines.maxFlowRetryAttempts",
    "pipelines.numUpdateRetryAttempts",
    "pipelines.applyChangesPreviewEnabled",
];

/// What follows it is the name of a table property, without its `delta.`.
const DEFAULT_PROPERTY: &str = "spark.databricks.delta.properties.defaults.";

/// Hadoop's settings for stores, each with the option of a file source that it is the default of.
const STORE_OPTIONS: &[(&str, &str)] = &[
    ("fs.s3a.access.key", "awsAccessKey"),
    ("fs.s3a.secret.key", "awsSecretKey"),
    ("fs.s3a.session.token", "awsSessionToken"),
    ("fs.s3a.endpoint.region", "region"),
    ("fs.s3a.endpoint", "endpoint"),
    ("fs.azure.account.key", "azureAccountKey"),
];

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub ansi: bool,
    /// A key that a map is given twice takes its last value, and is no error.
    pub last_key_wins: bool,
    pub time_zone: String,
    pub trigger_interval: Option<Duration>,
    /// VACUUM refuses to keep less than the table's retention period.
    pub check_retention: bool,
    /// INSERT OVERWRITE replaces only the partitions that it has rows for.
    pub overwrites_dynamically: bool,
    /// INSERT and MERGE behave as with WITH SCHEMA EVOLUTION.
    pub evolves_schemas: bool,
    /// For tables that do not set these themselves.
    pub properties: Properties,
    /// For file sources that do not set these themselves.
    pub store_options: BTreeMap<String, Value>,
    /// With both, a statement is left out if its table has had that version, or a later one, under that name.
    pub app_id: Option<String>,
    pub app_version: Option<i64>,
    /// The secret that holds the address which the pipeline's alerts are posted to, as its scope and key.
    pub webhook: Option<(String, String)>,
    /// A rule that drops more than so many in a million of a batch's rows raises an alert.
    pub most_dropped: Option<u32>,
    /// No setting, but what resolving has found of the query.
    pub calls_python: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            ansi: false,
            last_key_wins: false,
            time_zone: "UTC".to_owned(),
            trigger_interval: None,
            check_retention: true,
            overwrites_dynamically: false,
            evolves_schemas: false,
            properties: Properties::default(),
            store_options: BTreeMap::new(),
            app_id: None,
            app_version: None,
            webhook: None,
            most_dropped: None,
            calls_python: false,
        }
    }
}

impl Settings {
    pub fn from_configuration(configuration: &BTreeMap<String, String>) -> Result<Self> {
        let mut settings = Self::default();
        for (key, value) in configuration {
            crate::credentials::check_setting(key, value, &"the configuration")?;
            settings.set(key, value)?;
        }
        Ok(settings)
    }

    /// Keys that mean nothing to us are parameters, or tuning for Spark.
    pub(crate) fn set(&mut self, key: &str, value: &str) -> Result<()> {
        if Parameters::is_unfilled(value) {
            return Ok(());
        }
        let invalid = |help: String| Error::invalid(format!("`{key} = {value}` is not supported")).with_help(help);
        match key.to_lowercase().as_str() {
            "spark.sql.ansi.enabled" | "ansi_mode" => self.ansi = parse_flag(key, value)?,
            "spark.sql.session.timezone" | "timezone" => self.time_zone = value.to_owned(),
            "pipelines.trigger.interval" => self.trigger_interval = Some(parse_duration(key, value)?),
            "spark.databricks.delta.retentiondurationcheck.enabled" => self.check_retention = parse_flag(key, value)?,
            "spark.databricks.delta.schema.automerge.enabled" => self.evolves_schemas = parse_flag(key, value)?,
            "spark.databricks.delta.write.txnappid" => self.app_id = Some(value.to_owned()),
            "spark.databricks.delta.write.txnversion" => {
                self.app_version = Some(value.parse().map_err(|_| invalid("give a whole number".to_owned()))?)
            }
            "alluvium.notify.webhook" => match &Vec::from_iter(
                with_secrets(value).0.into_iter().filter(|piece| *piece != Piece::Text(String::new())),
            )[..]
            {
                [Piece::Secret { scope, key }] => self.webhook = Some((scope.clone(), key.clone())),
                _ => {
                    let error = Error::invalid(format!(
                        "`{key}` must name a secret, since whoever knows the address can post to it"
                    ));
                    return Err(error.with_help("write {{secrets/scope/key}} for it"));
                }
            },
            "alluvium.notify.dropped" => {
                let share = value.trim().strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
                let share = share.filter(|share| (0.0..100.0).contains(share));
                self.most_dropped =
                    Some((share.ok_or_else(|| invalid("give a share such as 5%".to_owned()))? * 1e4).round() as u32);
            }
            other if other.starts_with("alluvium.notify.") => {
                return Err(Error::invalid(format!("there is no setting `{key}`"))
                    .with_help("use alluvium.notify.webhook or alluvium.notify.dropped"));
            }
            "spark.sql.mapkeydeduppolicy" => match value.to_lowercase().as_str() {
                policy @ ("exception" | "last_win") => self.last_key_wins = policy == "last_win",
                _ => return Err(invalid("use `EXCEPTION` or `LAST_WIN`".to_owned())),
            },
            "spark.sql.sources.partitionoverwritemode" => match value.to_lowercase().as_str() {
                mode @ ("static" | "dynamic") => self.overwrites_dynamically = mode == "dynamic",
                _ => return Err(invalid("use `static` or `dynamic`".to_owned())),
            },
            _ => {}
        }
        if let Some(name) = without_prefix(key, DEFAULT_PROPERTY) {
            crate::properties::set(&mut self.properties, &format!("delta.{name}"), value.to_owned())?;
        } else if let Some(option) = store_option(key) {
            let has_no_scheme = option == "endpoint" && !value.contains("://");
            let value = if has_no_scheme { format!("https://{value}").into() } else { with_secrets(value) };
            self.store_options.insert(option.to_owned(), value);
        }
        match FIXED.iter().find(|(name, only)| name.eq_ignore_ascii_case(key) && !only.eq_ignore_ascii_case(value)) {
            Some((_, only)) => Err(invalid(format!("Alluvium behaves as with `{only}`; remove the setting"))),
            None => Ok(()),
        }
    }

    /// For a setting that looks like Spark's, Delta's or a pipeline's, and that we do not know.
    pub fn warning(key: &str) -> Option<String> {
        if let Some(name) = without_prefix(key, DEFAULT_PROPERTY) {
            return crate::properties::warning(&format!("delta.{name}"));
        }
        let known = || FOLLOWED.iter().chain(FIXED.iter().map(|(name, _)| name));
        let is_known = known().any(|name| name.eq_ignore_ascii_case(key)) || store_option(key).is_some();
        (!is_known).then(|| unknown("setting", key, known(), HARMLESS)).flatten()
    }

    /// The part that results depend on.
    pub(crate) fn semantics(&self) -> (bool, &str) {
        (self.ansi, &self.time_zone)
    }
}

fn store_option(key: &str) -> Option<&'static str> {
    let key = without_prefix(key, "spark.hadoop.").unwrap_or(key);
    let is_meant = |name: &str| without_prefix(key, name).is_some_and(|rest| rest.is_empty() || name.contains("azure"));
    STORE_OPTIONS.iter().find(|(name, _)| is_meant(name)).map(|(_, option)| *option)
}
