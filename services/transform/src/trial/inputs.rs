//! The inputs that a test gives rows for: which of the pipeline's sources each stands for, and its columns.

use std::collections::{BTreeMap, BTreeSet};

use alluvium_api::v1;
use alluvium_core::{Error, Result, did_you_mean, rows};
use alluvium_pipeline::{Origin, Pipeline, Source, TableName, TableRef};
use arrow::datatypes::{DataType, Field};
use itertools::Itertools;

use super::script::{Rows, Test};

const METADATA: &str =
    "_metadata STRUCT<file_path: STRING, file_name: STRING, file_size: BIGINT, file_modification_time: TIMESTAMP>";

pub(super) struct Input {
    /// That of the source.
    pub key: String,
    /// The table that is read in its place.
    pub table: TableName,
    pub columns: Vec<Field>,
}

/// By the name that the test gives each.
pub(super) fn of(test: &Test, definition: &v1::Definition, pipeline: &Pipeline) -> Result<BTreeMap<String, Input>> {
    let given = test.batches.iter().flat_map(|batch| batch.given.iter().chain(&batch.replace)).into_group_map();
    let mut inputs = BTreeMap::new();
    for (number, (name, batches)) in given.into_iter().sorted_by_key(|(name, _)| *name).enumerate() {
        let key = key_of(name, definition, pipeline)?;
        let columns = columns(pipeline, &key, test.columns.get(name), &batches)
            .map_err(|error| error.context(format!("`{name}`")))?;
        inputs.insert(name.clone(), Input { key, table: TableName::stand_in(number), columns });
    }
    Ok(inputs)
}

/// What a test calls the source with this key.
fn subject(key: &str) -> &str {
    key.strip_prefix("changes of ")
        .or(key.strip_prefix("Python source "))
        .or(key.split_once(' ').map(|(_, rest)| rest))
        .unwrap_or(key)
}

fn key_of(name: &str, definition: &v1::Definition, pipeline: &Pipeline) -> Result<String> {
    let filled = definition
        .configuration
        .iter()
        .fold(name.to_owned(), |name, (key, value)| name.replace(&format!("${{{key}}}"), value));
    let reads = pipeline.tables.iter().flat_map(|table| &table.flows).flat_map(|flow| flow.reads.keys().cloned());
    let views = pipeline
        .views
        .iter()
        .flat_map(|(name, view)| view.sources.iter().map(Source::key).chain([format!("table {name}")]));
    let keys: BTreeSet<_> = reads.chain(views).collect();
    let filled = filled.trim_end_matches('/');
    let is_exact =
        |key: &&String| subject(key) == filled || *key == filled || **key == format!("table {}", filled.to_lowercase());
    let is_end = |key: &&String| {
        key.ends_with(&format!("/{filled}"))
            || (key.starts_with("table ") && key.ends_with(&format!(".{}", filled.to_lowercase())))
    };
    let exact = keys.iter().filter(is_exact).sorted_by_key(|key| !key.starts_with("table ")).take(1).collect_vec();
    match &if exact.is_empty() { keys.iter().filter(is_end).collect_vec() } else { exact }[..] {
        [only] => Ok((*only).clone()),
        [] => {
            let help = did_you_mean(filled, keys.iter().map(|key| subject(key)))
                .unwrap_or(format!("it reads {}", keys.iter().map(|key| subject(key)).join(", ")));
            Err(Error::invalid(format!("the pipeline does not read `{name}`")).with_help(help))
        }
        several => {
            Err(Error::invalid(format!("`{name}` could be {}", several.iter().map(|key| subject(key)).join(" or "))))
        }
    }
}

/// A column has the type that the test says, or else the one that the pipeline declares, or else the one that its values suggest.
fn columns(pipeline: &Pipeline, key: &str, said: Option<&String>, batches: &[&Rows]) -> Result<Vec<Field>> {
    let table = pipeline.tables.iter().find(|table| key == format!("table {}", table.name));
    let all = pipeline
        .tables
        .iter()
        .flat_map(|table| &table.flows)
        .map(|flow| &flow.input)
        .chain(pipeline.views.iter().map(|(_, view)| view));
    let own = all.flat_map(|input| &input.sources).filter(|source| source.key() == key);
    let read = table.into_iter().flat_map(|table| &table.flows).flat_map(|flow| &flow.input.sources);
    let files =
        |source: &'_ Source| if let Origin::Files(files) = &source.origin { Some(files.options.clone()) } else { None };

    let mut columns = said.map(|text| alluvium_syntax::parse_schema(text)).transpose()?.unwrap_or_default();
    columns.extend(
        table
            .iter()
            .flat_map(|table| &table.clauses.columns)
            .filter_map(|column| Some(rows::field(&column.name, column.data_type.clone()?))),
    );
    for options in own.clone().filter_map(files) {
        // A hint may name a field of a struct.
        columns.extend(
            ["schema", "schemaHints"]
                .iter()
                .filter_map(|name| alluvium_syntax::parse_schema(options.text(name)?).ok())
                .flatten(),
        );
    }
    let suggested =
        batches.iter().flat_map(|rows| &rows.columns).into_group_map_by(|column| column.name().to_lowercase());
    for column in batches.iter().flat_map(|rows| &rows.columns) {
        let types = suggested[&column.name().to_lowercase()]
            .iter()
            .map(|column| column.data_type())
            .filter(|kind| **kind != DataType::Null)
            .unique()
            .collect_vec();
        columns.push(rows::field(
            column.name(),
            match &types[..] {
                [only] => (*only).clone(),
                [_, ..] if types.iter().all(|kind| kind.is_numeric()) => DataType::Float64,
                _ => DataType::Utf8,
            },
        ));
    }
    if own
        .clone()
        .chain(read)
        .filter_map(files)
        .any(|options| options.text("schema").is_none() && options.text("rescuedDataColumn").is_none())
    {
        columns.push(rows::field(rows::RESCUED_DATA, DataType::Utf8));
    }
    if own.filter_map(files).next().is_some() {
        columns.extend(alluvium_syntax::parse_schema(METADATA)?);
    }
    let place = |column: &Field| {
        batches.iter().flat_map(|rows| &rows.columns).position(|given| rows::same_name(given.name(), column.name()))
    };
    let columns = columns
        .into_iter()
        .unique_by(|column| column.name().to_lowercase())
        .sorted_by_key(|column| place(column).unwrap_or(usize::MAX))
        .collect_vec();
    if columns.is_empty() {
        return Err(Error::invalid("it has neither rows nor columns").with_help("list them under `columns`"));
    }
    Ok(columns)
}

/// Fails if the pipeline, as it is cut down for a test, would still read something that the test does not give.
pub(super) fn check_all_given(pipeline: &Pipeline) -> Result<()> {
    let is_inside = |source: &&Source| matches!(&source.origin, Origin::Table { table: TableRef::Named(name), .. } if name.is_stand_in() || pipeline.writes(name));
    let sources = pipeline
        .tables
        .iter()
        .flat_map(|table| table.flows.iter().flat_map(|flow| &flow.input.sources).map(move |source| (table, source)));
    let missing = sources.filter(|(_, source)| !is_inside(source)).map(|(table, source)| (table, source.key()));
    let pushed = pipeline.tables.iter().filter(|table| table.flows.is_empty()).map(|table| (table, String::new()));
    match missing.chain(pushed).next() {
        None => Ok(()),
        Some((table, key)) if key.is_empty() => {
            Err(Error::invalid(format!("the test gives no rows for `{}`", table.name)))
        }
        Some((table, key)) => Err(Error::invalid(format!("the test gives no rows for the {key}")).with_help(format!(
            "give some for `{}`, or for `{}`, which reads it",
            subject(&key),
            table.name
        ))),
    }
}
