//! Producers' sequence numbers, which make a push safe to repeat.

use std::collections::BTreeMap;
use std::hash::Hasher;

use alluvium_core::{Error, Result};
use alluvium_flow::position::LedgerEntry;
use alluvium_worker::write::digests;
use arrow::array::RecordBatch;
use arrow::row::{RowConverter, SortField};
use serde::Deserialize;
use twox_hash::XxHash3_64;

const MAX_NAME_BYTES: usize = 200;
/// Each is in every checkpoint of the table.
const MAX_PRODUCERS: usize = 10_000;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Mark {
    producer: String,
    pub sequence: u64,
    /// Of the batch's rows.
    #[serde(skip)]
    digest: u64,
}

impl Mark {
    pub fn parse(app_metadata: &[u8]) -> Result<Option<Self>> {
        if app_metadata.is_empty() {
            return Ok(None);
        }
        let invalid = |problem: String| {
            Error::invalid(format!("a batch's app_metadata cannot be used: {problem}"))
                .with_help(r#"send {"producer": "NAME", "sequence": NUMBER}, or nothing"#)
        };
        let mark: Self = serde_json::from_slice(app_metadata).map_err(|error| invalid(error.to_string()))?;
        if !(1..=MAX_NAME_BYTES).contains(&mark.producer.len()) {
            return Err(invalid(format!("a producer's name has 1 to {MAX_NAME_BYTES} bytes")));
        }
        Ok(Some(mark))
    }

    /// The mark of these rows.
    pub fn of(self, rows: &RecordBatch) -> Result<Self> {
        let mut hasher = XxHash3_64::new();
        for column in rows.columns() {
            let (column, fields) = (std::slice::from_ref(column), vec![SortField::new(column.data_type().clone())]);
            if RowConverter::supports_fields(&fields) {
                RowConverter::new(fields)?.convert_columns(column)?.iter().for_each(|value| hasher.write(value.data()));
            } else {
                digests::of("", column, rows.num_rows())?.into_iter().for_each(|digest| hasher.write_i64(digest.0));
            }
        }
        Ok(Self { digest: hasher.finish(), ..self })
    }

    /// What the ledger keeps of the batch, so that a repeat can be told from other rows with its number.
    pub fn entry(&self, batch: u64, now: i64) -> LedgerEntry {
        let path = format!("{} {}", self.producer, self.sequence);
        LedgerEntry { path, size: self.digest, modified: now, batch, ..Default::default() }
    }

    pub fn reused(&self) -> Error {
        let error = Error::failed(format!(
            "the producer `{}` has already sent other rows with the sequence {}",
            self.producer, self.sequence
        ));
        error.with_help("give new rows the next number, or use another name for the producer")
    }

    /// Returns whether the batch is new, and if so notes it among the producers' last numbers.
    ///
    /// A gap is refused, since the batch that belongs there would later be taken for a duplicate, and lost.
    pub fn admit(&self, producers: &mut BTreeMap<String, u64>) -> Result<bool> {
        let Self { producer, sequence, .. } = self;
        match producers.get(producer) {
            Some(last) if sequence <= last => return Ok(false),
            Some(last) if sequence - 1 > *last => {
                let error =
                    Error::failed(format!("the producer `{producer}` sent the sequence {sequence} after {last}"));
                return Err(error.with_help(format!("send {} first", last + 1)));
            }
            None if producers.len() >= MAX_PRODUCERS => {
                let error = Error::failed(format!("the table has {MAX_PRODUCERS} producers, which is its limit"));
                return Err(error.with_help("let each producer keep its name from one run to the next"));
            }
            _ => producers.insert(producer.clone(), *sequence),
        };
        Ok(true)
    }
}
