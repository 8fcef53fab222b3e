//! What SET and USE have changed for one client.

use std::collections::BTreeMap;

use alluvium_api::v1;
use alluvium_core::Result;
use alluvium_pipeline::{Settings, TableName};
use alluvium_sql::Env;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Session {
    /// Empty for the default ones.
    pub catalog: String,
    pub schema: String,
    pub configuration: BTreeMap<String, String>,
}

impl Session {
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let mut configuration = self.configuration.clone();
        configuration.insert(key.to_owned(), value.to_owned());
        Env::new(&Settings::from_configuration(&configuration)?)?;
        self.configuration = configuration;
        Ok(())
    }

    /// Its catalog and schema.
    pub fn place(&self) -> [String; 2] {
        let or = |own: &str, default: &str| if own.is_empty() { default.to_owned() } else { own.to_lowercase() };
        [or(&self.catalog, TableName::DEFAULTS[0]), or(&self.schema, TableName::DEFAULTS[1])]
    }

    /// The defaults are left out, so that a table which is made in them has a name of one part.
    pub fn statement(&self, sql: String) -> v1::RunStatement {
        let unless = |own: String, default: &str| if own == default { String::new() } else { own };
        let [catalog, schema] = self.place();
        let (default_catalog, default_schema) =
            (unless(catalog, TableName::DEFAULTS[0]), unless(schema, TableName::DEFAULTS[1]));
        let context = v1::Definition {
            default_catalog,
            default_schema,
            configuration: self.configuration.clone(),
            ..Default::default()
        };
        v1::RunStatement { sql, context: Some(context) }
    }
}
