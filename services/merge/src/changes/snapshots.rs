//! Snapshots as a source: which versions a batch holds, and which of them are new.
//!
//! The flow's checkpoint lists the versions that were seen, oldest first, each with its number of rows and a digest of them.

use std::collections::HashMap;

use alluvium_cdc::{SEQUENCE, Snapshots};
use alluvium_core::{Error, Result, private, rows};
use alluvium_flow::position::FlowState;
use alluvium_sql::Value;
use alluvium_syntax::ApplyChanges;
use alluvium_worker::FlowJob;
use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray, make_comparator};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{CastOptions, SortOptions, cast, cast_with_options, partition, sort};
use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions, array_value_to_string};
use datafusion::common::ScalarValue;
use twox_hash::XxHash3_64;

/// Beyond this, VERSION BY has surely been given a column of the rows and not of the snapshot.
const MAX_VERSIONS: usize = 100_000;

pub(super) struct Seen {
    data_type: DataType,
    /// The last version that was applied.
    last: Option<ArrayRef>,
    versions: HashMap<String, Contents>,
    /// A version that was applied is read again with each later one, so a change in it can be seen.
    has_versions: bool,
    /// All the rows are of the one version that the flow's WITH VERSION has given.
    is_given: bool,
}

/// Of one version in this batch.
#[derive(Default)]
struct Contents {
    rows: u64,
    /// Of its values, in whatever order and columns. So a new column or a wider type changes nothing.
    digest: u64,
    is_new: bool,
}

/// The sum over all values that are not NULL, for each row.
fn digests(columns: &[ArrayRef], count: usize) -> Result<Vec<u64>> {
    let mut sums = vec![0_u64; count];
    for column in columns {
        let (formatter, mut text) = (ArrayFormatter::try_new(column, &FormatOptions::new())?, String::new());
        for (row, sum) in sums.iter_mut().enumerate().filter(|(row, _)| column.is_valid(*row)) {
            text.clear();
            formatter.value(row).write(&mut text)?;
            let text = if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { &text };
            *sum = sum.wrapping_add(XxHash3_64::oneshot(text.as_bytes()));
        }
    }
    Ok(sums.into_iter().map(|sum| XxHash3_64::oneshot(&sum.to_le_bytes())).collect())
}

/// The version of a snapshot that has none of its own. It grows even if the clock is set back.
pub(super) fn stamp(job: &FlowJob) -> Value {
    let last =
        job.before.snapshots.applied.last().and_then(|(text, _)| chrono::DateTime::parse_from_rfc3339(text).ok());
    let micros = last.map_or(job.env.now, |last| job.env.now.max(last.timestamp_micros() + 1));
    Value::literal(ScalarValue::TimestampMicrosecond(Some(micros), Some("UTC".into())))
}

impl Seen {
    pub fn new(job: &FlowJob, clauses: &ApplyChanges, data_type: &DataType) -> Result<Self> {
        let is_given = clauses.next_version.is_some();
        if let Some(name) =
            clauses.version_by.as_ref().filter(|_| !is_given && (data_type.is_nested() || data_type.is_binary()))
        {
            return Err(name.span.error("a version must be a number, a date, a timestamp or a string"));
        }
        let last = job.before.snapshots.applied.last().map(|(text, _)| parse([text], data_type)).transpose()?;
        let mut seen = Self {
            data_type: data_type.clone(),
            last,
            versions: HashMap::new(),
            has_versions: clauses.version_by.is_some(),
            is_given,
        };
        if clauses.version_by.is_none() {
            // It is a snapshot even if it has no rows.
            stamp(job).constant()?.iter().try_for_each(|stamp| seen.observe(stamp, &[]).map(drop))?;
        }
        Ok(seen)
    }

    pub fn has_news(&self) -> bool {
        self.is_given || self.versions.values().any(|contents| contents.is_new)
    }

    /// Which rows are not of a version that is past.
    pub fn news(&self, versions: &ArrayRef) -> Result<BooleanArray> {
        let to_last =
            self.last.as_ref().map(|last| make_comparator(versions, last, SortOptions::default())).transpose()?;
        let is_new = |row| versions.is_null(row) || to_last.as_ref().is_none_or(|order| order(row, 0).is_gt());
        Ok(BooleanArray::new(BooleanBuffer::collect_bool(versions.len(), is_new), None))
    }

    /// Counts some rows by their version, and returns which belong to a new one.
    pub fn observe(&mut self, versions: &ArrayRef, values: &[ArrayRef]) -> Result<BooleanArray> {
        if self.is_given {
            return self.news(versions);
        } else if versions.null_count() > 0 {
            let error = Error::failed("a row of the snapshot has NULL for its version");
            return Err(error.with_help("correct the data, or leave such rows out with WHERE"));
        }
        let news = self.news(versions)?;
        let digests = digests(if self.has_versions { values } else { &[] }, versions.len())?;
        for run in partition(std::slice::from_ref(versions))?.ranges() {
            let is_new = news.value(run.start);
            let text = cast(&versions.slice(run.start, 1), &DataType::Utf8)?.as_string::<i32>().value(0).to_owned();
            let contents = self.versions.entry(text).or_insert(Contents { is_new, ..Contents::default() });
            contents.rows += run.len() as u64;
            contents.digest = digests[run].iter().fold(contents.digest, |sum, digest| sum.wrapping_add(*digest));
        }
        if self.versions.len() > MAX_VERSIONS {
            let error = Error::failed(format!("the source has more than {MAX_VERSIONS} versions"));
            return Err(error.with_help("VERSION BY needs a column that is the same for all the rows of a snapshot"));
        }
        Ok(news)
    }

    /// Checks the versions that were applied before, and records the others in `after`.
    pub fn finish(self, job: &FlowJob, after: &mut FlowState, are_whole: bool) -> Result<Snapshots> {
        let shared = job.dataset().flows.len() > 1;
        if let Some(version) = alluvium_worker::read::versions::of(after)?.filter(|_| self.is_given) {
            return Ok(Snapshots {
                versions: rows::conform(&version, &self.data_type, rows::Pairing::ByPosition)?,
                shared,
                are_whole,
            });
        }
        let known: HashMap<_, _> = job.before.snapshots.applied.iter().map(|(text, record)| (text, record)).collect();
        let is_edited = job.before.fingerprint != job.flow().fingerprint;
        for (text, contents) in self.versions.iter().filter(|(_, contents)| !contents.is_new) {
            let version = private::value(text);
            let Some(record) = known.get(text) else {
                job.notes.warn(format!("the snapshot {version} is not applied, because a newer one already was"));
                continue;
            };
            // Format 1 has the number of rows alone.
            let (applied, digest) =
                record.split_once(' ').map_or((record.as_str(), None), |(rows, digest)| (rows, digest.parse().ok()));
            let applied = applied.parse().unwrap_or(u64::MAX);
            if contents.rows > applied && job.before.snapshots.flawed.is_empty() {
                return Err(has_grown(&version, applied, contents.rows));
            } else if !is_edited
                && (contents.rows != applied || digest.is_some_and(|digest: u64| digest != contents.digest))
            {
                job.notes.warn(format!("the snapshot {version} has changed since it was applied, and is not applied again; deliver it as a new version, or rebuild the table with --full-refresh"));
            }
        }

        let new = self.versions.iter().filter(|(_, contents)| contents.is_new).map(|(text, _)| text);
        let versions = sort(&parse(new, &self.data_type)?, None)?;
        let texts = cast(&versions, &DataType::Utf8)?;
        let record =
            |text: &str| self.versions.get(text).map(|contents| format!("{} {}", contents.rows, contents.digest));
        let counted = |text: &str| (text.to_owned(), record(text).unwrap_or_default());
        after.snapshots.applied.iter_mut().for_each(|(text, known)| *known = record(text).unwrap_or(known.clone()));

        // A version that has left the source is forgotten, unless it is still the last.
        let last = after.snapshots.applied.last().filter(|_| versions.is_empty()).map(|(text, _)| text.clone());
        after.snapshots.applied.retain(|(text, _)| self.versions.contains_key(text) || last.as_ref() == Some(text));
        after.snapshots.applied.extend(texts.as_string::<i32>().iter().flatten().map(counted));
        Ok(Snapshots { versions, shared, are_whole })
    }
}

fn parse<'a>(texts: impl IntoIterator<Item = &'a String>, data_type: &DataType) -> Result<ArrayRef> {
    let texts: StringArray = texts.into_iter().map(Some).collect();
    Ok(cast_with_options(&texts, data_type, &CastOptions { safe: false, ..Default::default() })?)
}

fn has_grown(version: &str, applied: u64, rows: u64) -> Error {
    let message = format!(
        "the snapshot {version} has grown from {applied} rows to {rows} since it was applied, so its deletes were wrong"
    );
    Error::failed(message).with_help(
        "rebuild the table with --full-refresh; requireMarker => '_SUCCESS' hides a folder until it is complete",
    )
}

pub(super) fn duplicate(key: &str, events: &RecordBatch, row: usize, clauses: &ApplyChanges) -> Error {
    let version = rows::column(events, SEQUENCE).ok().and_then(|versions| array_value_to_string(versions, row).ok());
    let version = version
        .filter(|_| clauses.version_by.is_some())
        .map(|text| format!(" {}", private::value(text)))
        .unwrap_or_default();
    Error::failed(format!("the snapshot{version} has the duplicate key {key}"))
        .with_help("nothing was committed; correct the data, or add columns to KEYS")
}
