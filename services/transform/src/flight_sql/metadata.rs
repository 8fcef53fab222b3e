//! Flight SQL's lists of what the storage holds.

use std::collections::HashMap;
use std::sync::Arc;

use alluvium_core::{Result, rows};
use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use arrow::json::ReaderBuilder;
use arrow_flight::sql as wire;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::catalogue::{self, Entry, Kind, Link};
use crate::context::Statement;

const TYPES: [&str; 3] = ["TABLE", "MATERIALIZED VIEW", "VIEW"];
/// Of a foreign key's rules for updates and deletes.
const NO_ACTION: u8 = 3;

/// A table that keys are asked for. A part that is not given fits any.
pub(super) struct Wanted(pub Option<String>, pub Option<String>, pub String);

impl Wanted {
    fn is(&self, entry: &Entry) -> bool {
        let given = [self.0.as_deref(), self.1.as_deref(), Some(&self.2)];
        given
            .into_iter()
            .zip(entry.name.whole())
            .all(|(given, own)| given.is_none_or(|given| given.is_empty() || rows::same_name(given, own)))
    }
}

pub(super) async fn catalogs(caller: Statement, command: wire::CommandGetCatalogs) -> Result<RecordBatch> {
    let (mut builder, names) = (command.into_builder(), caller.names().await?);
    catalogue::schemas(&names)
        .into_iter()
        .map(|[catalog, _]| catalog)
        .dedup()
        .for_each(|catalog| builder.append(catalog));
    Ok(builder.build()?)
}

pub(super) async fn schemas(caller: Statement, mut command: wire::CommandGetDbSchemas) -> Result<RecordBatch> {
    or_default(&mut command.catalog, 0);
    let (mut builder, names) = (command.into_builder(), caller.names().await?);
    catalogue::schemas(&names).into_iter().for_each(|[catalog, schema]| builder.append(catalog, schema));
    Ok(builder.build()?)
}

/// An empty name asks for what has no catalog, or no schema.
fn or_default(name: &mut Option<String>, part: usize) {
    *name = name
        .take()
        .map(|name| if name.is_empty() { alluvium_pipeline::TableName::DEFAULTS[part].to_owned() } else { name });
}

pub(super) async fn tables(caller: Statement, mut command: wire::CommandGetTables) -> Result<RecordBatch> {
    or_default(&mut command.catalog, 0);
    or_default(&mut command.db_schema_filter_pattern, 1);
    // The builder applies the pattern. This spares a look at tables that cannot fit it.
    let start = command
        .table_name_filter_pattern
        .iter()
        .flat_map(|pattern| pattern.chars())
        .take_while(|c| !"%_\\".contains(*c))
        .collect::<String>();
    let entries = caller.entries(|name| name.whole()[2].starts_with(&start), command.include_schema).await?;
    let mut builder = command.into_builder();
    for entry in entries {
        let kind = match entry.kind {
            Kind::Table | Kind::StreamingTable => TYPES[0],
            Kind::MaterializedView => TYPES[1],
            Kind::View => TYPES[2],
        };
        let [catalog, schema, own] = entry.name.whole();
        let columns = entry.columns.iter().map(|column| described(&column.field, column.comment.clone()));
        builder.append(catalog, schema, own, kind, &Schema::new(columns.collect_vec()))?;
    }
    Ok(builder.build()?)
}

/// With what JDBC shows of a column.
fn described(field: &Field, comment: Option<String>) -> Field {
    let name = rows::type_name(field.data_type()).to_uppercase();
    let mut facts = vec![("TYPE_NAME", name.split('(').next().unwrap_or_default().to_owned())];
    if let DataType::Decimal128(precision, scale) = field.data_type() {
        facts.extend([("PRECISION", precision.to_string()), ("SCALE", scale.to_string())]);
    }
    facts.extend(comment.map(|text| ("REMARKS", text)));
    field.clone().with_metadata(
        facts.into_iter().map(|(key, text)| (format!("ARROW:FLIGHT:SQL:{key}"), text)).collect::<HashMap<_, _>>(),
    )
}

pub(super) fn table_types(command: wire::CommandGetTableTypes) -> Result<RecordBatch> {
    let mut builder = command.into_builder();
    TYPES.into_iter().for_each(|kind| builder.append(kind));
    Ok(builder.build()?)
}

pub(super) async fn primary_keys(caller: Statement, wanted: Wanted) -> Result<RecordBatch> {
    let (all, mut lines) =
        (caller.entries(|name| rows::same_name(name.whole()[2], &wanted.2), false).await?, Vec::new());
    for entry in all.iter().filter(|entry| wanted.is(entry)) {
        let [catalog, schema, table] = entry.name.whole();
        for Link { name, columns, .. } in entry.links(&all).into_iter().filter(|link| link.parent.is_none()) {
            lines.extend(
                columns.iter().zip(1..).map(|(column, place)| json!([catalog, schema, table, column, name, place])),
            );
        }
    }
    batch("catalog_name? db_schema_name? table_name column_name key_name? key_sequence", lines)
}

/// Those between the tables that are given.
pub(super) async fn foreign_keys(
    caller: Statement,
    parent: Option<Wanted>,
    child: Option<Wanted>,
) -> Result<RecordBatch> {
    let (all, mut lines) = (caller.entries(|_| true, false).await?, Vec::new());
    for entry in all.iter().filter(|entry| child.as_ref().is_none_or(|child| child.is(entry))) {
        for Link { name, columns, parent: other } in entry.links(&all) {
            let Some((other, key, theirs)) =
                other.filter(|(other, ..)| parent.as_ref().is_none_or(|parent| parent.is(other)))
            else {
                continue;
            };
            let (to, from) = (other.name.whole(), entry.name.whole());
            let line = |((own, their), place)| {
                json!([
                    to[0], to[1], to[2], their, from[0], from[1], from[2], own, place, name, key, NO_ACTION, NO_ACTION
                ])
            };
            lines.extend(columns.iter().zip(theirs).zip(1..).map(line));
        }
    }
    let names = "pk_catalog_name? pk_db_schema_name? pk_table_name pk_column_name fk_catalog_name? fk_db_schema_name? fk_table_name fk_column_name \
        key_sequence fk_key_name? pk_key_name? update_rule delete_rule";
    batch(names, lines)
}

/// A name with a `?` may be NULL. Each line is an array.
fn batch(names: &str, lines: Vec<Value>) -> Result<RecordBatch> {
    let field = |name: &str| {
        let data_type = if name.ends_with("sequence") {
            DataType::Int32
        } else if name.ends_with("rule") {
            DataType::UInt8
        } else {
            DataType::Utf8
        };
        Field::new(name.trim_end_matches('?'), data_type, name.ends_with('?'))
    };
    let schema = Arc::new(Schema::new(names.split_whitespace().map(field).collect_vec()));
    let builder = ReaderBuilder::new(schema.clone()).with_struct_mode(arrow::json::StructMode::ListOnly);
    let mut decoder = builder.with_batch_size(lines.len().max(1)).build_decoder()?;
    decoder.serialize(&lines)?;
    Ok(decoder.flush()?.unwrap_or(RecordBatch::new_empty(schema)))
}
