//! A table's properties, as `TBLPROPERTIES` gives them and the Delta log keeps them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::quantities::{parse_duration, parse_flag};

/// A value that cannot be read counts as absent.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Properties(pub BTreeMap<String, String>);

impl Properties {
    /// Adds those of `defaults` that are not set.
    pub fn or(self, defaults: &Self) -> Self {
        Self(defaults.0.clone().into_iter().chain(self.0).collect())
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
