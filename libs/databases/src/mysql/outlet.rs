//! Writing to MySQL. Rows go in with `INSERT`s of many rows each.

use alluvium_core::{Error, Result, rows};
use alluvium_formats::time::Zone;
use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::DataType;
use async_trait::async_trait;
use itertools::Itertools;
use mysql_async::prelude::Queryable;

use super::catalog;
use super::session::{MySql, full_name, literal, quote};
use crate::delivery::{Outlet, POSITIONS, may_not_deliver};
use crate::table::{Column, Name};

/// Well within the least `max_allowed_packet` that servers come with.
const STATEMENT_BYTES: usize = 1 << 20;
/// An index holds 3,072 bytes, and a character may have four.
const INDEX_CHARACTERS: usize = 760;

#[async_trait]
impl Outlet for MySql {
    fn quote(&self, name: &str) -> String {
        quote(name)
    }

    fn literal(&self, text: &str) -> String {
        literal(text)
    }

    fn type_name(&self, data_type: &DataType, keys: Option<usize>) -> String {
        // Other collations take `a`, `A` and `a ` for one key.
        let exact = if self.is_mariadb { "utf8mb4_nopad_bin" } else { "utf8mb4_0900_bin" };
        match (data_type, keys.map(|keys| INDEX_CHARACTERS / keys)) {
            (DataType::Utf8, Some(length)) => format!("varchar({length}) CHARACTER SET utf8mb4 COLLATE {exact}"),
            (DataType::Utf8, None) => "longtext CHARACTER SET utf8mb4".to_owned(),
            (DataType::Binary, Some(length)) => format!("varbinary({length})"),
            (DataType::Binary, None) => "longblob".to_owned(),
            (DataType::Timestamp(..), _) => "datetime(6)".to_owned(),
            (nested, _) if nested.is_nested() => "json".to_owned(),
            (other, _) => rows::type_name(other),
        }
    }

    fn same(&self, a: &str, b: &str, _: bool) -> String {
        format!("{a} <=> {b}")
    }

    fn update(&self, target: &str, source: &str, on: &str, columns: &[String]) -> String {
        let assignments = columns.iter().map(|column| format!("t.{column} = n.{column}")).join(", ");
        format!("UPDATE {target} t JOIN {source} n ON {on} SET {assignments}")
    }

    fn widening(&self, column: &str, type_name: &str) -> String {
        format!("MODIFY {column} {type_name}")
    }

    /// The server checks the rights for a statement when it is prepared.
    async fn check_rights(&mut self, table: &Name, has_keys: bool) -> Result<()> {
        const DENIED: [u16; 3] = [1044, 1142, 1143];
        let mut needs =
            vec![("CREATE TEMPORARY TABLES", "CREATE TEMPORARY TABLE t (a int)".to_owned()); has_keys.into()];
        for name in [&table.table, POSITIONS] {
            let name = Name { table: name.to_owned(), ..table.clone() };
            let full = full_name(&name);
            if self.columns(&name).await?.is_empty() {
                needs.push(("CREATE", format!("CREATE TABLE {full} (a int)")));
            }
            needs.push(("INSERT", format!("INSERT INTO {full} VALUES ()")));
            if has_keys || name.table == POSITIONS {
                needs.push(("SELECT", format!("SELECT * FROM {full}")));
                needs.push(("UPDATE", format!("UPDATE {full} SET a = NULL")));
            }
            needs.extend(has_keys.then(|| ("DELETE", format!("DELETE FROM {full}"))));
        }
        let (user, mut grants) = (catalog::account(self).await?, Vec::new());
        for (right, statement) in needs {
            let prepared = self.connection.prep(statement).await;
            if matches!(prepared, Err(mysql_async::Error::Server(error)) if DENIED.contains(&error.code)) {
                grants.push(format!("GRANT {right} ON {}.* TO {user};", quote(&table.schema)));
            }
        }
        may_not_deliver(table, &grants)
    }

    async fn create(&mut self, table: &str, columns: &str) -> Result<()> {
        self.run(&format!("CREATE TABLE {table} ({columns})")).await
    }

    async fn execute(&mut self, statement: &str) -> Result<()> {
        self.run(statement).await
    }

    async fn begin(&mut self) -> Result<()> {
        self.run("SET TRANSACTION ISOLATION LEVEL READ COMMITTED; START TRANSACTION").await
    }

    async fn value(&mut self, query: &str) -> Result<Option<String>> {
        Ok(self.rows(query).await?.concat().pop())
    }

    async fn columns(&mut self, table: &Name) -> Result<Vec<Column>> {
        catalog::columns(self, table).await
    }

    async fn stage(&mut self, name: &str, like: &str, columns: &[String], keys: &[String]) -> Result<()> {
        let (columns, keys) = (columns.join(", "), keys.join(", "));
        let create = format!("CREATE TEMPORARY TABLE {name} (INDEX ({keys})) SELECT {columns} FROM {like} LIMIT 0");
        self.run(&format!("DROP TEMPORARY TABLE IF EXISTS {name}; {create}")).await
    }

    async fn load(&mut self, table: &str, columns: &[String], rows: &RecordBatch) -> Result<()> {
        let named = rows.columns().iter().zip(columns);
        let cells = named.map(|(values, name)| literals(values, name)).collect::<Result<Vec<_>>>()?;
        let mut values = String::new();
        for row in 0..rows.num_rows() {
            values += &format!(",({})", cells.iter().map(|column| column[row].as_deref().unwrap_or("NULL")).join(","));
            if values.len() >= STATEMENT_BYTES || row + 1 == rows.num_rows() {
                self.run(&format!("INSERT INTO {table} ({}) VALUES {}", columns.join(", "), &values[1..])).await?;
                values.clear();
            }
        }
        Ok(())
    }
}

fn literals(column: &ArrayRef, name: &str) -> Result<Vec<Option<String>>> {
    if let Some(bytes) = column.as_binary_opt::<i32>() {
        return Ok(bytes
            .iter()
            .map(|bytes| bytes.map(|bytes| format!("X'{}'", data_encoding::HEXLOWER.encode(bytes))))
            .collect());
    }
    let one = |text: &str| match column.data_type() {
        DataType::Boolean => Ok(text.to_owned()),
        DataType::Float32 | DataType::Float64 if !text.ends_with(|c: char| c.is_ascii_digit()) => {
            let error = Error::failed(format!("the column {name} has NaN or an infinity, which MySQL cannot store"));
            Err(error.with_help("replace such values first"))
        }
        _ => Ok(literal(text)),
    };
    alluvium_sql::printing::texts_or_json(column, Zone::UTC)?.iter().map(|text| text.map(one).transpose()).collect()
}
