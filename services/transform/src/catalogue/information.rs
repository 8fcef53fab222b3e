//! `information_schema`.

use alluvium_core::{Error, Result, did_you_mean, rows};
use alluvium_pipeline::TableName;
use arrow::datatypes::DataType;
use itertools::Itertools;
use serde_json::{Value, json};

use super::listing::{self, Column, Entry, Kind};
use crate::answer::Answer;
use crate::context::Statement;
use crate::postgres::types;

/// `@` stands for the three columns that name a table, and `#` for those that name a constraint.
const TABLES: &[(&str, &str)] = &[
    ("catalogs", "catalog_name STRING"),
    ("schemata", "catalog_name STRING, schema_name STRING"),
    (
        "tables",
        "@, table_type STRING, is_insertable_into STRING, comment STRING, row_count BIGINT, size_in_bytes BIGINT, pipeline STRING",
    ),
    ("views", "@, view_definition STRING"),
    (
        "columns",
        "@, column_name STRING, ordinal_position INT, column_default STRING, is_nullable STRING, data_type STRING, full_data_type STRING, \
         character_maximum_length INT, numeric_precision INT, numeric_scale INT, datetime_precision INT, comment STRING, postgres_type INT",
    ),
    ("table_constraints", "#, @, constraint_type STRING, enforced STRING"),
    ("key_column_usage", "#, @, column_name STRING, ordinal_position INT, position_in_unique_constraint INT"),
    ("constraint_column_usage", "@, column_name STRING, #"),
    (
        "referential_constraints",
        "#, unique_constraint_catalog STRING, unique_constraint_schema STRING, unique_constraint_name STRING",
    ),
    (
        "routines",
        "routine_catalog STRING, routine_schema STRING, routine_name STRING, routine_type STRING, routine_definition STRING",
    ),
];

impl Statement {
    /// `wanted` is the table's name, a space, and the catalog if the query names one.
    pub(crate) async fn information(&self, wanted: &str) -> Result<Answer> {
        let (name, catalog) = wanted.split_once(' ').unwrap_or((wanted, ""));
        let Some((_, columns)) = TABLES.iter().find(|(known, _)| *known == name) else {
            let known = || TABLES.iter().map(|(known, _)| *known);
            let help = did_you_mean(name, known()).unwrap_or_else(|| format!("it has {}", known().join(", ")));
            return Err(Error::invalid(format!("there is no table `information_schema.{name}`")).with_help(help));
        };
        let is_in = |own: &str| catalog.is_empty() || own == catalog;
        let lines = match name {
            "catalogs" | "schemata" => {
                let names = self.names().await?;
                let schemas = listing::schemas(&names).into_iter().filter(|[own, _]| name == "catalogs" || is_in(own));
                let schemas = schemas.dedup_by(|a, b| name == "catalogs" && a[0] == b[0]);
                schemas.map(|[catalog, schema]| json!({"catalog_name": catalog, "schema_name": schema})).collect()
            }
            "routines" => self.routines(is_in).await?,
            _ => {
                let all = self.entries(|table| is_in(table.whole()[0]), name == "columns").await?;
                all.iter().flat_map(|entry| lines_of(name, entry, &all)).collect()
            }
        };
        let three = |start: &str| ["catalog", "schema", "name"].map(|end| format!("{start}_{end} STRING")).join(", ");
        Answer::of(&columns.replace('@', &three("table")).replace('#', &three("constraint")), lines)
    }

    async fn routines(&self, is_in: impl Fn(&str) -> bool) -> Result<Vec<Value>> {
        let mut lines = Vec::new();
        for name in self.functions().await?.into_iter().filter(|name| is_in(name.whole()[0])) {
            let sql = self.worker.lake.saved(&name, true).await?.map(|saved| saved.sql);
            lines.push(naming("routine", name.whole(), json!({"routine_type": "FUNCTION", "routine_definition": sql})));
        }
        Ok(lines)
    }
}

fn naming(start: &str, parts: [&str; 3], mut line: Value) -> Value {
    for (end, part) in ["catalog", "schema", "name"].into_iter().zip(parts) {
        line[format!("{start}_{end}")] = part.into();
    }
    line
}

fn yes_if(holds: bool) -> &'static str {
    if holds { "YES" } else { "NO" }
}

fn lines_of(table: &str, entry: &Entry, all: &[Entry]) -> Vec<Value> {
    let lines = match table {
        "tables" => vec![json!({
            "table_type": (["MANAGED", "STREAMING_TABLE", "MATERIALIZED_VIEW", "VIEW"][entry.kind as usize]),
            "is_insertable_into": yes_if(matches!(entry.kind, Kind::Table | Kind::StreamingTable)),
            "comment": entry.comment, "row_count": entry.rows, "size_in_bytes": entry.bytes, "pipeline": entry.pipeline,
        })],
        "views" => entry.sql.iter().map(|sql| json!({"view_definition": super::saved::query_in(sql)})).collect(),
        "columns" => entry.columns.iter().enumerate().map(column).collect(),
        _ => return keys(table, entry, all),
    };
    lines.into_iter().map(|line| naming("table", entry.name.whole(), line)).collect()
}

fn column((index, Column { field, comment, default }): (usize, &Column)) -> Value {
    let name = rows::type_name(field.data_type());
    let (precision, scale) = match field.data_type() {
        DataType::Decimal128(precision, scale) => (Some(*precision), Some(*scale)),
        _ => (None, None),
    };
    json!({
        "column_name": field.name(), "ordinal_position": index + 1, "column_default": default, "is_nullable": yes_if(field.is_nullable()),
        "data_type": name.split(['(', '<']).next().map(str::to_uppercase), "full_data_type": name,
        "numeric_precision": precision, "numeric_scale": scale, "datetime_precision": matches!(field.data_type(), DataType::Timestamp(..)).then_some(6),
        "comment": comment, "postgres_type": types::oid_of(field.data_type()),
    })
}

fn keys(table: &str, entry: &Entry, all: &[Entry]) -> Vec<Value> {
    fn beside<'a>(table: &'a TableName, name: &'a str) -> [&'a str; 3] {
        [table.whole()[0], table.whole()[1], name]
    }
    let mut found = Vec::new();
    for link in entry.links(all) {
        let of = |owner: &Entry, line| {
            naming("constraint", beside(&entry.name, &link.name), naming("table", owner.name.whole(), line))
        };
        match (table, &link.parent) {
            ("table_constraints", parent) => {
                found.push(of(entry, json!({"constraint_type": if parent.is_some() { "FOREIGN KEY" } else { "PRIMARY KEY" }, "enforced": "NO"})));
            }
            ("key_column_usage", parent) => found.extend(link.columns.iter().zip(1..).map(|(name, place)| {
                of(entry, json!({"column_name": name, "ordinal_position": place, "position_in_unique_constraint": parent.as_ref().map(|_| place)}))
            })),
            ("constraint_column_usage", parent) => {
                let (owner, columns) = parent.as_ref().map_or((entry, link.columns), |(owner, _, columns)| (*owner, *columns));
                found.extend(columns.iter().map(|name| of(owner, json!({"column_name": name}))));
            }
            (_, Some((parent, Some(key), _))) => found.push(naming("unique_constraint", beside(&parent.name, key), of(entry, json!({})))),
            _ => {}
        }
    }
    found
}
