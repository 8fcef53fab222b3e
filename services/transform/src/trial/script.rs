//! A file of tests, in YAML.

use std::collections::BTreeMap;

use alluvium_api::v1;
use alluvium_core::{Error, Result, rows};
use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Field, Schema};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Map, Value};

const MAX_FILE_BYTES: usize = 4 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    columns: BTreeMap<String, String>,
    tests: Vec<Test>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Test {
    pub name: String,
    /// For an input: the types of columns, as in `id INT, at TIMESTAMP`.
    #[serde(default)]
    pub columns: BTreeMap<String, String>,
    #[serde(default)]
    pub batches: Vec<Batch>,
    // A test with one batch may have its fields itself.
    #[serde(default)]
    given: Tables,
    #[serde(default)]
    expect: Tables,
    fails: Option<String>,
}

#[derive(Deserialize, Default)]
#[serde(deny_unknown_fields, default)]
pub(super) struct Batch {
    /// Rows that are added to inputs.
    pub given: Tables,
    /// Rows that take the place of all that an input has.
    pub replace: Tables,
    pub expect: Tables,
    /// A part of the message that the update must fail with.
    pub fails: Option<String>,
}

pub(super) type Tables = BTreeMap<String, Rows>;

/// Written as CSV with a header, or as a list of maps.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Rows {
    /// With the types that the values suggest.
    pub columns: Vec<Field>,
    /// A nested value is JSON.
    pub cells: Vec<Vec<Option<String>>>,
}

pub(super) fn parse(file: &v1::SourceFile) -> Result<Vec<Test>> {
    let invalid = |problem: &dyn std::fmt::Display| Error::invalid(format!("{}: {problem}", file.path));
    if file.text.len() > MAX_FILE_BYTES {
        return Err(invalid(&"a file of tests may have up to 4 MB").with_help("split it into several"));
    }
    let File { columns, mut tests } =
        serde_norway::from_str(file.text.trim_start_matches('\u{feff}')).map_err(|error| invalid(&error))?;
    for test in &mut tests {
        let (given, expect, fails) =
            (std::mem::take(&mut test.given), std::mem::take(&mut test.expect), test.fails.take());
        if !given.is_empty() {
            test.batches.insert(0, Batch { given, ..Batch::default() });
        }
        match test.batches.last_mut().filter(|last| last.expect.is_empty() && last.fails.is_none()) {
            Some(last) => (last.expect, last.fails) = (expect, fails),
            None => test.batches.extend((!expect.is_empty() || fails.is_some()).then(|| Batch {
                expect,
                fails,
                ..Batch::default()
            })),
        }
        if test.batches.iter().all(|batch| batch.expect.is_empty() && batch.fails.is_none()) {
            return Err(
                invalid(&format!("the test `{}` expects nothing", test.name)).with_help("add `expect` or `fails`")
            );
        }
        test.columns = columns.clone().into_iter().chain(std::mem::take(&mut test.columns)).collect();
    }
    Ok(tests)
}

impl TryFrom<Value> for Rows {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let maps = |rows: &[Value]| rows.iter().map(|row| row.as_object().cloned()).collect::<Option<Vec<_>>>();
        match &value {
            Value::String(text) => Self::of_csv(text),
            Value::Array(rows) if let Some(rows) = maps(rows) => Self::of_maps(&rows),
            _ => return Err("rows must be CSV text with a header, or a list of maps".to_owned()),
        }
        .map_err(|error| error.message.clone())
    }
}

impl Rows {
    fn of_csv(text: &str) -> Result<Self> {
        let format = arrow::csv::reader::Format::default().with_header(true);
        let inferred = format.infer_schema(text.as_bytes(), None)?.0;
        let texts =
            Schema::new(inferred.fields().iter().map(|field| rows::field(field.name(), DataType::Utf8)).collect_vec());
        let mut cells = Vec::new();
        for batch in arrow::csv::ReaderBuilder::new(texts.into()).with_format(format).build(text.as_bytes())? {
            let batch = batch?;
            let cell =
                |column: &dyn Array, row| column.is_valid(row).then(|| column.as_string::<i32>().value(row).to_owned());
            cells.extend(
                (0..batch.num_rows()).map(|row| batch.columns().iter().map(|column| cell(column, row)).collect_vec()),
            );
        }
        // As in a file, `007` is text.
        let is_padded = |index: usize| {
            cells
                .iter()
                .filter_map(|row| row[index].as_deref())
                .any(|text| matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..]))
        };
        let column = |(index, field): (usize, &std::sync::Arc<Field>)| match field.data_type() {
            DataType::Timestamp(..) => rows::field(field.name().trim(), rows::timestamp()),
            DataType::Int64 | DataType::Float64 if is_padded(index) => rows::field(field.name().trim(), DataType::Utf8),
            other => rows::field(field.name().trim(), other.clone()),
        };
        Ok(Self { columns: inferred.fields().iter().enumerate().map(column).collect(), cells })
    }

    fn of_maps(maps: &[Map<String, Value>]) -> Result<Self> {
        let inferred = arrow::json::reader::infer_json_schema_from_iterator(
            maps.iter().map(|map| Ok(Value::Object(map.clone()))),
        )?;
        let columns = inferred
            .fields()
            .iter()
            .map(|field| rows::field(field.name(), rows::canonical(field.data_type())))
            .collect_vec();
        let cell = |map: &Map<String, Value>, column: &Field| match map.get(column.name())? {
            Value::Null => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        };
        Ok(Self {
            cells: maps.iter().map(|map| columns.iter().map(|column| cell(map, column)).collect()).collect(),
            columns,
        })
    }

    /// A query that gives the rows with these columns. One that they lack is NULL, and a value that does not fit is an error.
    pub fn query(&self, wanted: &[Field]) -> String {
        let literal = |cell: &Option<String>| match cell {
            Some(text) => format!(", CAST(X'{}' AS STRING)", text.bytes().map(|byte| format!("{byte:02x}")).join("")),
            None => ", CAST(NULL AS STRING)".to_owned(),
        };
        let value = |field: &Field| {
            let (to, place) = (
                rows::type_name(field.data_type()),
                self.columns.iter().position(|own| rows::same_name(own.name(), field.name())),
            );
            let value = match place.map(|place| format!("c{place}")) {
                None => format!("CAST(NULL AS {to})"),
                Some(cell) if to.eq_ignore_ascii_case("variant") => format!("parse_json({cell})"),
                Some(cell) if field.data_type().is_nested() => format!(
                    "from_json({cell}, '{}', map('mode', 'FAILFAST'))",
                    to.replace('\\', "\\\\").replace('\'', "\\'")
                ),
                Some(cell) => format!("CAST({cell} AS {to})"),
            };
            format!("{value} AS {}", crate::statement::quoted(field.name()))
        };
        // The first row is there because VALUES needs one.
        let rows = [&vec![None; self.columns.len()]]
            .into_iter()
            .chain(&self.cells)
            .enumerate()
            .map(|(number, row)| format!("({number}{})", row.iter().map(literal).join("")))
            .join(", ");
        let names = (0..self.columns.len()).map(|place| format!(", c{place}")).join("");
        format!(
            "SELECT {} FROM (VALUES {rows}) AS given(number{names}) WHERE number > 0",
            wanted.iter().map(value).join(", ")
        )
    }
}
