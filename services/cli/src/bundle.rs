//! The `databricks.yml` of an asset bundle, as the project of one of its pipelines.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use alluvium_core::{Error, Result};
use alluvium_pipeline::Project;
use itertools::Itertools;
use serde_json::{Value, json};

const MAX_FILE_BYTES: usize = 256 << 10;
/// A value may refer to another, and that to a third.
const MAX_DEPTH: usize = 16;

/// What the command line says about a bundle.
#[derive(Default)]
pub struct Choice {
    pub pipeline: Option<String>,
    pub target: Option<String>,
    pub variables: BTreeMap<String, String>,
}

pub(crate) struct Bundle {
    /// Its folder, as an absolute path.
    root: PathBuf,
    document: Value,
}

impl Bundle {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), document: json!({}) }
    }

    /// Takes in one of its files, which is in `folder` of the bundle. Returns the files or globs that it includes.
    pub fn add(&mut self, folder: &Path, text: &str) -> Result<Vec<String>> {
        if text.len() > MAX_FILE_BYTES {
            return Err(Error::invalid("the file is larger than 256 kB"));
        }
        let invalid = |error: serde_norway::Error| Error::invalid(error.to_string());
        let mut document: serde_norway::Value = serde_norway::from_str(text).map_err(invalid)?;
        document.apply_merge().map_err(invalid)?;
        let mut document = serde_json::to_value(document)?;
        anchor(&mut document, folder);
        let includes = items(&document["include"]).filter_map(Value::as_str).map(str::to_owned).collect();
        merge(&mut self.document, document);
        Ok(includes)
    }

    /// `None` if it has no pipeline. `warn` is told what is left out.
    pub fn project(mut self, choice: &Choice, warn: impl Fn(&str)) -> Result<Option<Project>> {
        self.take_target(choice)?;
        let pipelines = entries(&self.document["resources"]["pipelines"]).collect_vec();
        let name_of = |key: &str, pipeline: &Value| self.text(&pipeline["name"], 0).unwrap_or(key.to_owned());
        let is_chosen = |(key, pipeline): &&(&String, &Value)| {
            choice.pipeline.as_ref().is_some_and(|chosen| chosen == *key || *chosen == name_of(key, pipeline))
        };
        let (key, pipeline) = match (&pipelines[..], pipelines.iter().find(is_chosen)) {
            ([], _) => return Ok(None),
            ([one], _) | (_, Some(one)) => *one,
            _ => {
                let names = pipelines.iter().map(|(key, _)| key).join(", ");
                return Err(Error::invalid("the bundle has several pipelines")
                    .with_help(format!("pass --name with one of {names}")));
            }
        };
        let optional = |value: &Value| (!value.is_null()).then(|| self.text(value, 0)).transpose();
        let mut project = Project {
            name: Some(key.clone()),
            catalog: optional(&pipeline["catalog"])?,
            schema: optional(&pipeline["schema"])?.or(optional(&pipeline["target"])?),
            ..Project::default()
        };
        for (name, value) in
            entries(&pipeline["configuration"]).filter(|(name, _)| !choice.variables.contains_key(*name))
        {
            match self.text(value, 0) {
                Ok(text) => drop(project.configuration.insert(name.clone(), text)),
                Err(error) => warn(&format!("the setting `{name}` is left out: {}", error.message)),
            }
        }
        for library in items(&pipeline["libraries"]) {
            match [&library["notebook"]["path"], &library["file"]["path"], &library["glob"]["include"]]
                .into_iter()
                .find(|it| !it.is_null())
            {
                Some(path) => project.includes.push(self.text(path, 0)?),
                None => warn(&format!(
                    "the library {library} is not installed; install it for the Python that runs the pipeline"
                )),
            }
        }
        Ok(Some(project))
    }

    /// Lays the target over the rest, and gives each variable its value as `var.name`.
    fn take_target(&mut self, choice: &Choice) -> Result<()> {
        let targets = entries(&self.document["targets"]).collect_vec();
        let is_it = |(name, target): &&(&String, &Value)| match &choice.target {
            Some(chosen) => chosen == *name,
            None => target["default"] == true || targets.len() == 1,
        };
        let (name, mut target) = match targets.iter().find(is_it) {
            Some((name, target)) => ((*name).clone(), (*target).clone()),
            None if targets.is_empty() && choice.target.is_none() => ("default".to_owned(), json!({})),
            None => {
                let names = targets.iter().map(|(name, _)| name).join(", ");
                return Err(Error::invalid("the bundle has no such target, or no default one")
                    .with_help(format!("pass --target with one of {names}")));
            }
        };
        let own = target.get_mut("variables").map(Value::take).unwrap_or_default();
        let mut values = serde_json::Map::new();
        for (variable, declared) in entries(&self.document["variables"]).chain(entries(&own)) {
            let given =
                choice.variables.get(variable).cloned().or(std::env::var(format!("BUNDLE_VAR_{variable}")).ok());
            let declared = if declared.is_object() { &declared["default"] } else { declared };
            values.extend(
                given
                    .map(Value::from)
                    .or((!declared.is_null()).then(|| declared.clone()))
                    .map(|it| (variable.clone(), it)),
            );
        }
        let root = self.root.display().to_string();
        let known =
            json!({"var": values, "bundle": {"target": name, "environment": name}, "workspace": {"file_path": root}});
        merge(&mut self.document, target);
        merge(&mut self.document, known);
        Ok(())
    }

    /// With each `${a.b}` filled in from the document.
    fn text(&self, value: &Value, depth: usize) -> Result<String> {
        let mut rest = match value {
            _ if depth > MAX_DEPTH => return Err(Error::invalid("the bundle's values refer to each other")),
            Value::String(text) => text.as_str(),
            Value::Null => return Err(Error::invalid("it has no value")),
            other => return Ok(other.to_string()),
        };
        let mut filled = String::new();
        while let Some((before, (path, after))) =
            rest.split_once("${").and_then(|(before, it)| Some((before, it.split_once('}')?)))
        {
            let found = path.split('.').fold(&self.document, |value, part| &value[part]);
            if found.is_null() {
                let help = path.strip_prefix("var.").map(|name| format!("pass --set {name}=VALUE"));
                return Err(Error::invalid(format!("`${{{path}}}` has no value here")).or_help(help));
            }
            (filled, rest) = (filled + before + &self.text(found, depth + 1)?, after);
            if filled.len() > MAX_FILE_BYTES {
                return Err(Error::invalid("a value of the bundle is larger than 256 kB"));
            }
        }
        Ok(filled + rest)
    }
}

fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// A library's path starts at the file that names it.
fn anchor(value: &mut Value, folder: &Path) {
    for (key, inner) in value.as_object_mut().into_iter().flatten() {
        let libraries = inner.as_array_mut().filter(|_| key == "libraries").into_iter().flatten();
        for path in libraries
            .filter_map(Value::as_object_mut)
            .flat_map(|it| it.values_mut())
            .filter_map(Value::as_object_mut)
            .flat_map(|it| it.values_mut())
        {
            if let Some(own) = path.as_str().filter(|own| !own.starts_with("${workspace.")) {
                *path = folder.join(own).display().to_string().into();
            }
        }
        anchor(inner, folder);
    }
}

/// Maps are joined, and lists follow each other.
fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.into_iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value))
        }
        (Value::Array(base), Value::Array(over)) => base.extend(over),
        (_, Value::Null) => {}
        (base, over) => *base = over,
    }
}
