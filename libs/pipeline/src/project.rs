//! The `spark-pipeline.yml` of Spark Declarative Pipelines.

use std::collections::BTreeMap;

use alluvium_core::{Error, Result};
use serde::Deserialize;
use serde_norway::Value;

#[derive(Debug, Default)]
pub struct Project {
    pub name: Option<String>,
    pub catalog: Option<String>,
    pub schema: Option<String>,
    pub configuration: BTreeMap<String, String>,
    /// Files, folders or globs, relative to the project's folder.
    pub includes: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    name: Option<String>,
    catalog: Option<String>,
    #[serde(alias = "database", alias = "target")]
    schema: Option<String>,
    /// Where Spark keeps its checkpoints. Ours are in the tables.
    #[serde(rename = "storage")]
    _storage: Option<String>,
    configuration: Option<BTreeMap<String, Value>>,
    #[serde(alias = "definitions")]
    libraries: Vec<Library>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Library {
    #[serde(alias = "file", alias = "notebook")]
    glob: Include,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Include {
    #[serde(alias = "path")]
    include: String,
}

impl Project {
    pub fn parse(path: &str, text: &str) -> Result<Self> {
        let invalid = |problem: String| Error::invalid(format!("{path}: {problem}"));
        if text.len() > 64 << 10 {
            return Err(invalid("the file is larger than 64 kB".to_owned()));
        }
        let document: Document = serde_norway::from_str(text).map_err(|error| invalid(error.to_string()))?;
        let setting = |(key, value): (String, Value)| match value {
            Value::String(text) => Ok((key, text)),
            Value::Bool(flag) => Ok((key, flag.to_string())),
            Value::Number(number) => Ok((key, number.to_string())),
            _ => Err(invalid(format!("the configuration `{key}` must be a string, a number or a boolean"))),
        };
        Ok(Self {
            name: document.name,
            catalog: document.catalog,
            schema: document.schema,
            configuration: document.configuration.into_iter().flatten().map(setting).collect::<Result<_>>()?,
            includes: document.libraries.into_iter().map(|library| library.glob.include).collect(),
        })
    }
}
