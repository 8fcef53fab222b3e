//! Flight SQL's metadata calls. A name of fewer than three parts has an empty catalog, or an empty schema too.

use std::collections::BTreeSet;

use alluvium_core::Result;
use alluvium_flow::{Checkpoints, Lake};
use alluvium_pipeline::TableName;
use arrow::array::RecordBatch;
use arrow_flight::sql::metadata::SqlInfoDataBuilder;
use arrow_flight::sql::{self as wire, SqlInfo};

const TYPES: [&str; 2] = ["TABLE", "MATERIALIZED VIEW"];

/// Each table with its catalog, schema and own name.
async fn names(lake: &Lake) -> Result<Vec<(TableName, [String; 3])>> {
    let split = |name: TableName| {
        let mut parts = name.as_str().rsplit('.').map(str::to_owned);
        let [table, schema, catalog] = std::array::from_fn(|_| parts.next().unwrap_or_default());
        (name.clone(), [catalog, schema, table])
    };
    Ok(lake.names().await?.into_iter().filter(|name| !name.is_hidden()).map(split).collect())
}

pub(super) async fn catalogs(lake: &Lake, command: wire::CommandGetCatalogs) -> Result<RecordBatch> {
    let mut builder = command.into_builder();
    let catalogs: BTreeSet<_> = names(lake).await?.into_iter().map(|(_, [catalog, ..])| catalog).collect();
    catalogs.into_iter().for_each(|catalog| builder.append(catalog));
    Ok(builder.build()?)
}

pub(super) async fn schemas(lake: &Lake, command: wire::CommandGetDbSchemas) -> Result<RecordBatch> {
    let mut builder = command.into_builder();
    let schemas: BTreeSet<_> =
        names(lake).await?.into_iter().map(|(_, [catalog, schema, _])| (catalog, schema)).collect();
    schemas.into_iter().for_each(|(catalog, schema)| builder.append(catalog, schema));
    Ok(builder.build()?)
}

pub(super) async fn tables(lake: &Lake, command: wire::CommandGetTables) -> Result<RecordBatch> {
    let mut builder = command.into_builder();
    for (name, [catalog, schema, own]) in names(lake).await? {
        let table = lake.table(&name)?;
        // One table that cannot be read must not hide the others.
        let Some(snapshot) =
            table.latest().await.or_else(|error| if error.is_passing() { Err(error) } else { Ok(None) })?
        else {
            continue;
        };
        let is_view = table.checkpoint(Some(&snapshot)).await?.is_view;
        builder.append(catalog, schema, own, TYPES[usize::from(is_view)], &snapshot.shape.schema)?;
    }
    Ok(builder.build()?)
}

pub(super) fn table_types(command: wire::CommandGetTableTypes) -> Result<RecordBatch> {
    let mut builder = command.into_builder();
    TYPES.into_iter().for_each(|kind| builder.append(kind));
    Ok(builder.build()?)
}

pub(super) fn server(command: wire::CommandGetSqlInfo) -> Result<RecordBatch> {
    let mut facts = SqlInfoDataBuilder::new();
    facts.append(SqlInfo::FlightSqlServerName, "Alluvium");
    facts.append(SqlInfo::FlightSqlServerVersion, env!("CARGO_PKG_VERSION"));
    facts.append(SqlInfo::FlightSqlServerArrowVersion, arrow::ARROW_VERSION);
    facts.append(SqlInfo::FlightSqlServerReadOnly, false);
    facts.append(SqlInfo::FlightSqlServerSql, true);
    facts.append(SqlInfo::FlightSqlServerSubstrait, false);
    facts.append(SqlInfo::FlightSqlServerTransaction, wire::SqlSupportedTransaction::None as i32);
    facts.append(SqlInfo::SqlIdentifierQuoteChar, "`");
    Ok(command.into_builder(&facts.build()?).build()?)
}
