//! The mistakes in a pipeline. Usually the first ends the work, but `validate` goes on to find the others.

use std::collections::BTreeSet;

use alluvium_core::{Error, Result};

use crate::TableName;

const MOST: usize = 100;
/// Stands for every name.
pub(crate) const ANY: &str = "*";

#[derive(Debug, Default)]
pub struct Faults {
    collects: bool,
    pub errors: Vec<Error>,
    /// The last parts of the names of datasets that have a mistake.
    names: BTreeSet<String>,
}

impl Faults {
    pub fn collecting() -> Self {
        Self { collects: true, ..Self::default() }
    }

    /// Gives `None` for an error that is collected. `dataset` is where that lies, and may be empty.
    pub fn take<T>(&mut self, dataset: &str, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if self.collects && !error.is_passing() => {
                self.distrust(dataset);
                // A view's mistake shows again in each query that reads it.
                let is_known = self
                    .errors
                    .iter()
                    .any(|known| (&known.location, &known.message) == (&error.location, &error.message));
                self.errors.extend((!is_known && self.errors.len() < MOST).then_some(error));
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    pub(crate) fn distrust(&mut self, dataset: &str) {
        self.names.insert(last_part(dataset).to_lowercase());
    }

    /// Whether the table has a mistake of its own.
    pub fn blames(&self, name: &TableName) -> bool {
        self.names.contains(last_part(name.as_str()))
    }

    /// Whether a mistake may be why the pipeline has no such table.
    pub fn hides(&self, name: &TableName) -> bool {
        self.names.contains(ANY) || self.blames(name) || name.quarantine_of().is_some_and(|name| self.blames(&name))
    }
}

fn last_part(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}
