//! Table properties: all are stored in the Delta log, and some change what we do.

use alluvium_core::{Error, Result, did_you_mean};
use alluvium_syntax::quantities::{parse_duration, parse_flag};
use alluvium_syntax::{Expr, Name, Parameters, Properties, constant};

use crate::credentials::without_prefix;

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

/// On a journal or a sink. Its files wait for one flow to take them away, so they are neither compacted nor edited.
pub const QUEUE: &str = "alluvium.queue";
/// On a mirror: the version at which its files were last rewritten with a column under another name.
pub const RENAMED_IN: &str = "alluvium.renamedIn";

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

/// Refuses values that cannot be read, and credentials.
pub fn of(pairs: &[(Name, Expr)]) -> Result<Properties> {
    let pair = |(key, value): &(Name, Expr)| {
        let (name, value) = (key.to_string(), constant::text(value)?);
        crate::credentials::check_setting(&name, &value, &key.span)?;
        checked(&name, value).map_err(|error| key.span.blame(error))
    };
    Ok(Properties(pairs.iter().map(pair).collect::<Result<_>>()?))
}

pub(crate) fn set(properties: &mut Properties, key: &str, value: String) -> Result<()> {
    checked(key, value).map(|pair| properties.0.extend([pair]))
}

/// For a property that looks like Delta's or a pipeline's, and that we do not know.
pub fn warning(key: &str) -> Option<String> {
    let known = || KNOWN.iter().map(|(known, _)| known);
    let is_known = known().any(|known| known.eq_ignore_ascii_case(key));
    (!is_known).then(|| unknown("table property", key, known(), &[HARMLESS, HINTS].concat())).flatten()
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

/// `None` for a name that is the user's own, or that starts like one of the `harmless`.
pub(crate) fn unknown<S: AsRef<str>>(
    what: &str,
    key: &str,
    known: impl Iterator<Item = S>,
    harmless: &[&str],
) -> Option<String> {
    let starts_with = |prefixes: &[&str]| prefixes.iter().any(|prefix| without_prefix(key, prefix).is_some());
    let nearest = || did_you_mean(key, known).map(|help| format!("; {help}")).unwrap_or_default();
    (starts_with(&["spark.", "delta.", "pipelines."]) && !starts_with(harmless))
        .then(|| format!("the {what} `{key}` is not known, and changes nothing{}", nearest()))
}
