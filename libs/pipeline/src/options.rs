//! The options of sources: which there are, and their values. An option that is not listed here is an error.

use std::collections::BTreeMap;
use std::time::Duration;

use alluvium_core::{Error, Result, did_you_mean};
use alluvium_syntax::constant::Value;
use alluvium_syntax::quantities::{parse_bytes, parse_duration, parse_flag};
use alluvium_syntax::{Parameters, Span};
use serde::{Deserialize, Serialize};

/// Each entry is an option's name and then its other spellings.
pub type Known = &'static [&'static str];

pub const FILES: Known = &[
    "format",
    "schema",
    "schemaHints",
    "schemaEvolutionMode",
    "inferColumnTypes inferSchema",
    "rescuedDataColumn",
    "mode",
    "columnNameOfCorruptRecord",
    "partitionColumns",
    "pathGlobFilter fileNamePattern",
    "modifiedAfter",
    "modifiedBefore",
    "includeExistingFiles",
    "allowOverwrites",
    "maxFilesPerTrigger",
    "maxBytesPerTrigger",
    "settleTime",
    "requireMarker",
    "pollInterval",
    "encoding charset",
    "compression",
    "dateFormat",
    "timestampFormat timestampNTZFormat",
    "timeZone",
    "header",
    "sep delimiter",
    "quote",
    "escape",
    "comment",
    "nullValue",
    "emptyValue",
    "nanValue",
    "positiveInf",
    "negativeInf",
    "skipRows",
    "lineSep",
    "ignoreLeadingWhiteSpace",
    "ignoreTrailingWhiteSpace",
    "decimalSeparator",
    "decimalHandlingMode",
    "primitivesAsString",
    "singleVariantColumn",
    "inferTimestamp",
    "wholeText",
    "multiLine",
    "enforceSchema",
    "recursiveFileLookup",
    "ignoreCorruptFiles",
    "badRecordsPath",
    "dataAddress sheetName",
    "headerRows",
    "roleArn",
    "roleExternalId",
    "roleSessionName",
    "stsEndpoint",
    "rowTag",
    "attributePrefix",
    "valueTag",
    "excludeAttribute",
    "queueUrl",
    "backfillInterval",
    "visibilityTimeout",
    "region",
    "endpoint",
    "awsAccessKey",
    "awsSecretKey",
    "awsSessionToken",
];

/// Options that matter only on Databricks, or that ask for what we do anyway.
pub const FILES_IGNORED: Known = &[
    "schemaLocation",
    "checkpointLocation",
    "useIncrementalListing",
    "useNotifications",
    "useManagedFileEvents",
    "maxFileAge",
    "validateOptions",
    "fetchParallelism",
    "useStrictGlobber",
    "mergeSchema",
    "samplingRatio",
    "maxColumns",
    "maxCharsPerColumn",
    "ignoreMissingFiles",
    "subscriptionId",
    "tenantId",
    "clientId",
    "clientSecret",
    "resourceGroup",
    "connectionString",
    "queueName",
    "overwriteSchema",
    "escapeQuotes",
    "cleanSource.moveDestination cleanSource.retentionDuration",
    "databricks.serviceCredential",
    "projectId client clientEmail privateKey privateKeyId subscription",
];

/// Options of files that are accepted only with the values that ask for what happens anyway, and what that is.
const FILES_FIXED: &[(&str, &str, &str)] = &[
    ("cleanSource", "off", "no file is moved or deleted; use a lifecycle rule of the store"),
    ("latestFirst", "false", "files are read from the oldest on"),
    ("pathRewrites", "{}", "paths are mapped with --mount"),
    ("preferDate", "true", "dates are inferred; use `schemaHints` for another type"),
    ("readerCaseSensitive", "false", "names match in any case, and the exact one comes first"),
    ("ignoreSurroundingSpaces", "true", "XML text is trimmed"),
    ("locale", "en-us en us", "names of months are read in English"),
    ("allowNonNumericNumbers", "true", "NaN and Infinity are read"),
    (
        "allowComments allowUnquotedFieldNames allowNumericLeadingZeros allowBackslashEscapingAnyCharacter",
        "false",
        "JSON must be standard",
    ),
    ("dropFieldIfAllNull", "false", "a column of NULLs is kept, and gets its type from its first value"),
    ("prefersDecimal", "false", "fractions are doubles; use `schemaHints` for a decimal"),
    ("ignoreNamespace", "false", "XML names keep their prefix"),
    ("datetimeRebaseMode int96RebaseMode", "corrected exception", "old dates are rebased only where the file says so"),
];

/// Takes out the options of [`FILES_FIXED`], and refuses those that ask for something else.
pub(crate) fn without_fixed(mut given: Vec<(String, Value, Span)>) -> Result<Vec<(String, Value, Span)>> {
    let find = |written: &str| {
        let lower = written.to_lowercase();
        let bare = lower.strip_prefix("cloudfiles.").unwrap_or(&lower);
        FILES_FIXED.iter().find(|(names, ..)| names.split(' ').any(|name| name.eq_ignore_ascii_case(bare)))
    };
    for (written, value, span) in given.extract_if(.., |(written, ..)| find(written).is_some()) {
        let text = value.text().unwrap_or_default().trim();
        let is_other = |values: &str| !values.split(' ').any(|value| value.eq_ignore_ascii_case(text));
        if let Some((.., what)) =
            find(&written).filter(|(_, values, _)| is_other(values) && !Parameters::is_unfilled(text))
        {
            return Err(span
                .error(format!("`{written}` cannot be `{text}`"))
                .with_help(format!("take the option out: {what}")));
        }
    }
    Ok(given)
}

pub const TABLE_STREAM: Known = &[
    "startingVersion",
    "startingTimestamp",
    "maxFilesPerTrigger",
    "maxBytesPerTrigger",
    "ignoreDeletes",
    "ignoreChanges",
    "skipChangeCommits",
    "readChangeFeed readChangeData",
];
pub const TABLE_STREAM_IGNORED: Known = &["checkpointLocation", "schemaTrackingLocation", "mergeSchema"];

pub const KAFKA: Known = &[
    "bootstrapServers kafka.bootstrap.servers",
    "subscribe",
    "subscribePattern",
    "assign",
    "startingOffsets",
    "startingTimestamp",
    "startingOffsetsByTimestamp",
    "startingOffsetsByTimestampStrategy",
    "endingOffsets",
    "maxOffsetsPerTrigger",
    "failOnDataLoss",
    "includeHeaders",
    "kafkaConsumer.pollTimeoutMs",
    "format",
    "schema",
    "schemaHints",
    "schemaEvolutionMode",
    "rescuedDataColumn",
    "mode",
    "decimalHandlingMode",
];
pub const KAFKA_IGNORED: Known = &[
    "minPartitions",
    "groupIdPrefix",
    "checkpointLocation",
    "minOffsetsPerTrigger",
    "maxTriggerDelay",
    "maxRecordsPerPartition",
    "fetchOffset.numRetries",
    "fetchOffset.retryIntervalMs",
];

pub const KINESIS: Known = &[
    "streamName",
    "region",
    "endpoint",
    "initialPosition",
    "maxRecordsPerTrigger",
    "maxRecordsPerFetch",
    "roleArn",
    "roleExternalId",
    "roleSessionName",
    "stsEndpoint",
    "failOnDataLoss",
    "awsAccessKey",
    "awsSecretKey",
    "awsSessionToken",
];
pub const KINESIS_IGNORED: Known =
    &["fetchBufferSize", "shardsPerTask", "maxFetchDuration", "minFetchPeriod", "maxFetchRate"];

pub const SQS: Known = &[
    "queueUrl",
    "region",
    "endpoint",
    "maxMessagesPerTrigger",
    "roleArn",
    "roleExternalId",
    "roleSessionName",
    "stsEndpoint",
    "visibilityTimeout",
    "awsAccessKey",
    "awsSecretKey",
    "awsSessionToken",
];

pub const CONNECTION: Known = &[
    "host",
    "port",
    "database",
    "user username",
    "password",
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "maxBytesPerTrigger",
    "copyConnections",
    "retainedLogAlert",
];

pub const CONNECTION_IGNORED: Known = &["trustServerCertificate"];

/// Beside those of a connection.
pub const REMOTE_QUERY: Known = &["url", "query", "dbtable", "pollInterval"];

/// Options of Spark's JDBC source that only tune it.
pub const REMOTE_QUERY_IGNORED: Known = &[
    "driver",
    "fetchSize",
    "numPartitions",
    "partitionColumn",
    "lowerBound",
    "upperBound",
    "pushDownPredicate pushDownAggregate pushDownLimit pushDownOffset",
    "queryTimeout",
    "isolationLevel",
];

pub const KAFKA_SINK: Known = &["bootstrapServers kafka.bootstrap.servers", "topic", "transactional"];
pub const DELTA_SINK: Known = &["path", "tableName"];
pub const SINK_IGNORED: Known = &["checkpointLocation", "mergeSchema"];

pub const EXPORT: Known = &["format", "path", "header", "sep delimiter", "escapeFormulas"];

/// Set by the compiler on files that are taken for a complete set: those of a ONCE flow, or of APPLY CHANGES FROM SNAPSHOT.
/// It is `versions` if VERSION BY tells several snapshots apart, and otherwise `whole`.
pub const SNAPSHOT: &str = "snapshot";

/// Set by COPY INTO: the full paths of the files to read, with a NUL after each.
pub const ONLY: &str = "only";

/// Options under their first spelling.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Options(pub BTreeMap<String, Value>);

impl Options {
    /// `passed_on` is the prefix of options that go to a client library, which checks them itself.
    pub(crate) fn new(
        given: Vec<(String, Value, Span)>,
        known: &[&'static str],
        ignored: Known,
        passed_on: Option<&str>,
    ) -> Result<Self> {
        let mut options = Self::default();
        for (written, value, span) in given {
            let lower = written.to_lowercase();
            let bare = lower.strip_prefix("cloudfiles.").unwrap_or(&lower);
            let find = |list: &[&'static str]| {
                list.iter().copied().find(|entry| entry.split(' ').any(|name| name.eq_ignore_ascii_case(bare)))
            };
            if find(known).or(find(ignored)).is_some() || passed_on.is_some() {
                crate::credentials::check(&written, &value, &span)?;
            }
            let name = match find(known).and_then(|entry| entry.split(' ').next()) {
                Some(name) => name.to_owned(),
                None if find(ignored).is_some() || Parameters::is_unfilled(bare) => continue,
                None if passed_on.is_some_and(|prefix| lower.starts_with(prefix)) => lower.clone(),
                None => {
                    let help = did_you_mean(bare, known.iter().chain(ignored).flat_map(|entry| entry.split(' ')));
                    return Err(span.error(format!("`{written}` is not an option here")).or_help(help));
                }
            };
            let is_login =
                name.starts_with("aws") || ["host", "port", "database", "user", "password", "url"].contains(&&*name);
            if value.text().is_none() && passed_on.is_none() && !is_login {
                return Err(span.error(format!("`{written}` cannot be a secret")));
            }
            // `inferSchema` and `cloudFiles.inferColumnTypes` are often both given, and either asks for types.
            let keep_earlier = name == "inferColumnTypes" && options.flag(&name)? == Some(true);
            if !keep_earlier {
                options.0.insert(name, value);
            }
        }
        Ok(options)
    }

    pub(crate) fn with(mut self, name: &str, text: impl Into<String>) -> Self {
        self.0.insert(name.to_owned(), text.into().into());
        self
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.text()
    }

    pub fn require(&self, name: &str) -> Result<&str> {
        self.text(name).ok_or_else(|| Error::invalid(format!("the option `{name}` is missing")))
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        self.text(name).map(|text| parse_flag(name, text)).transpose()
    }

    /// Off unless it is given.
    pub fn is_on(&self, name: &str) -> Result<bool> {
        Ok(self.flag(name)?.unwrap_or(false))
    }

    /// A whole number that is at least `least`.
    pub fn number(&self, name: &str, least: u64) -> Result<Option<u64>> {
        let parse = |text: &str| {
            let number = text.trim().parse().ok().filter(|number| *number >= least);
            number
                .ok_or_else(|| Error::invalid(format!("`{name}` must be a whole number from {least} up, not `{text}`")))
        };
        self.text(name).map(parse).transpose()
    }

    pub fn bytes(&self, name: &str) -> Result<Option<u64>> {
        self.text(name).map(|text| parse_bytes(name, text)).transpose()
    }

    pub fn duration(&self, name: &str) -> Result<Option<Duration>> {
        self.text(name).map(|text| parse_duration(name, text)).transpose()
    }

    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(text) = self.text(name) else { return Ok(None) };
        let chosen = choices.iter().find(|(choice, _)| choice.eq_ignore_ascii_case(text));
        let names: Vec<_> = choices.iter().map(|(choice, _)| *choice).collect();
        let unknown = || {
            Error::invalid(format!("`{name}` cannot be `{text}`")).with_help(format!("use one of {}", names.join(", ")))
        };
        chosen.map(|(_, value)| Some(*value)).ok_or_else(unknown)
    }
}
