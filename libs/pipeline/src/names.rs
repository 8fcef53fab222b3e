//! The names of tables. A name is also a path in the storage, so it is checked before anything is built from it.

use std::fmt;

use alluvium_core::{Error, Result};
use alluvium_syntax::Name;
use serde::{Deserialize, Serialize};

/// The first part of the names of the tables that Alluvium adds to a pipeline for its own use.
const STAGING: &str = "__staging";
const JOURNAL: &str = "__journal";
const STAND_IN: &str = "__given";

/// One to three parts, in lower case, joined by dots.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct TableName(String);

impl TableName {
    pub fn new(parts: &[impl AsRef<str>]) -> Result<Self> {
        let parts: Vec<_> = parts.iter().map(|part| part.as_ref().to_lowercase()).collect();
        let name = parts.join(".");
        let is_allowed = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | ' ' | '$');
        let problem = if !(1..=3).contains(&parts.len()) {
            "has more than three parts".to_owned()
        } else if let Some(c) = parts.iter().flat_map(|part| part.chars()).find(|c| !is_allowed(*c)) {
            format!("holds `{}`, but may have only letters, digits, spaces, `_`, `-` and `$`", c.escape_debug())
        } else if parts.iter().any(|part| part.trim().is_empty() || part.len() > 240) {
            "has a part that is empty or longer than 240 bytes".to_owned()
        } else if parts.iter().any(|part| ["_delta_log", "_alluvium", "_change_data"].contains(&part.as_str())) {
            "is that of a folder which every table may need".to_owned()
        } else {
            return Ok(Self(name));
        };
        Err(Error::invalid(format!("the table name `{}` {problem}", name.escape_debug())))
    }

    pub fn parse(dotted: &str) -> Result<Self> {
        Self::new(&dotted.split('.').collect::<Vec<_>>())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The catalog and the schema of a name that has none.
    pub const DEFAULTS: [&str; 2] = ["spark_catalog", "default"];

    /// Its catalog, its schema and its own name.
    pub fn whole(&self) -> [&str; 3] {
        let mut parts = self.0.rsplit('.');
        let (own, schema) = (parts.next().unwrap_or_default(), parts.next().unwrap_or(Self::DEFAULTS[1]));
        [parts.next().unwrap_or(Self::DEFAULTS[0]), schema, own]
    }

    /// This name, and then the others that have the same [`Self::whole`] one.
    pub fn spellings(&self) -> Vec<Self> {
        let whole = self.whole();
        let spare = whole.iter().zip(Self::DEFAULTS).take_while(|(part, default)| *part == default).count();
        let others = (0..=spare).rev().map(|start| Self(whole[start..].join("."))).filter(|other| other != self);
        [self.clone()].into_iter().chain(others).collect()
    }

    /// Whether it writes out a default catalog or schema.
    pub fn names_a_default(&self) -> bool {
        self.spellings().iter().any(|other| other.0.len() < self.0.len())
    }

    pub fn quarantine(&self) -> Self {
        Self(format!("{}_quarantine", self.0))
    }

    /// The table whose bad rows this one would hold.
    pub fn quarantine_of(&self) -> Option<Self> {
        Self::parse(self.0.strip_suffix("_quarantine")?).ok()
    }

    /// For a table that is named after a dataset: its name once that is renamed.
    pub fn renamed_with(&self, old: &Self, new: &Self) -> Result<Self> {
        self.0.strip_prefix(&old.0).map_or(Ok(self.clone()), |rest| Self::parse(&format!("{new}{rest}")))
    }

    pub fn is_reserved(&self) -> bool {
        self.is_hidden() || self.0.starts_with("system.") || self.whole()[1] == "information_schema"
    }

    /// Whether lists of tables leave it out.
    pub fn is_hidden(&self) -> bool {
        self.is_staging() || self.is_journal()
    }

    pub(crate) fn staging(label: &str, fingerprint: u64) -> Self {
        Self::hidden(STAGING, label, fingerprint)
    }

    pub(crate) fn journal(connection: &str, fingerprint: u64) -> Self {
        Self::hidden(JOURNAL, connection, fingerprint)
    }

    /// For the rows that a test gives in place of an input.
    pub fn stand_in(number: usize) -> Self {
        Self(format!("{STAND_IN}.input_{number}"))
    }

    pub fn is_stand_in(&self) -> bool {
        self.0.split('.').next() == Some(STAND_IN)
    }

    pub fn is_journal(&self) -> bool {
        self.0.split('.').next() == Some(JOURNAL)
    }

    fn hidden(schema: &str, label: &str, fingerprint: u64) -> Self {
        let label: String = label.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).take(100).collect();
        Self(format!("{schema}.{label}_{:08x}", fingerprint as u32))
    }

    pub fn is_staging(&self) -> bool {
        self.0.split('.').next() == Some(STAGING)
    }

    /// Whether Alluvium made this table to hold what the dataset `reader` reads: under `__staging`, or for a step in Python.
    pub fn is_input_of(&self, reader: &Self) -> bool {
        let is_step = |rest: &str| {
            let rest = rest.trim_end_matches(|c: char| c.is_ascii_digit());
            rest.starts_with('_') && (rest.ends_with("__distinct") || rest.ends_with("__events"))
        };
        let dataset = reader.0.rsplit_once("__").map_or(&*reader.0, |(dataset, _)| dataset);
        self.is_staging() || [&*reader.0, dataset].iter().any(|name| self.0.strip_prefix(name).is_some_and(is_step))
    }

    /// Whether this table's folder would lie inside the other's.
    pub fn is_inside(&self, other: &Self) -> bool {
        self.0.strip_prefix(&other.0).is_some_and(|rest| rest.starts_with('.'))
    }
}

impl TryFrom<String> for TableName {
    type Error = Error;

    fn try_from(dotted: String) -> Result<Self> {
        Self::parse(&dotted)
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The catalog and schema that complete short names.
#[derive(Debug, Clone, Default)]
pub(crate) struct Namespace {
    pub catalog: Option<String>,
    pub schema: Option<String>,
}

impl Namespace {
    /// The value of a function such as `current_catalog`, with Spark's defaults.
    pub fn current(&self, function: &str) -> Option<&str> {
        match function {
            "current_catalog" => Some(self.catalog.as_deref().unwrap_or(TableName::DEFAULTS[0])),
            "current_schema" | "current_database" => Some(self.schema.as_deref().unwrap_or(TableName::DEFAULTS[1])),
            _ => None,
        }
    }

    pub fn qualify(&self, name: &Name) -> Result<TableName> {
        let parts = without_live(name);
        let default_schema = self.catalog.as_ref().map(|_| "default");
        let prefix = match parts.len() {
            1 => vec![self.catalog.as_deref(), self.schema.as_deref().or(default_schema)],
            2 => vec![self.catalog.as_deref()],
            _ => Vec::new(),
        };
        let all: Vec<_> = prefix.into_iter().flatten().chain(parts.iter().map(String::as_str)).collect();
        TableName::new(&all).map_err(|error| name.span.blame(error))
    }
}

pub(crate) fn without_live(name: &Name) -> &[String] {
    match &name.parts[..] {
        [live, rest @ ..] if live.eq_ignore_ascii_case("live") && !rest.is_empty() => rest,
        all => all,
    }
}
