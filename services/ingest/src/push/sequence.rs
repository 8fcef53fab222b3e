//! Producers' sequence numbers, which make a push safe to repeat.

use std::collections::BTreeMap;

use alluvium_api::{Error, Result};
use serde::Deserialize;

const MAX_NAME_BYTES: usize = 200;
/// Each is in every checkpoint of the table.
const MAX_PRODUCERS: usize = 10_000;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Mark {
    producer: String,
    pub sequence: u64,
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

    /// Returns whether the batch is new, and if so notes it among the producers' last numbers.
    ///
    /// A gap is refused, since the batch that belongs there would later be taken for a duplicate, and lost.
    pub fn admit(&self, producers: &mut BTreeMap<String, u64>) -> Result<bool> {
        let Self { producer, sequence } = self;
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
