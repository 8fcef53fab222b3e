//! Writing to PostgreSQL. Rows go in with `COPY`.

use alluvium_core::{Result, rows};
use alluvium_formats::time::{Civil, DAY, Zone, day_of};
use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Date32Type, TimestampMicrosecondType};
use async_trait::async_trait;
use itertools::Itertools;

use super::catalog;
use super::session::{Postgres, explain, quote};
use crate::delivery::{Outlet, POSITIONS, may_not_deliver};
use crate::line;
use crate::table::{Column, Name};

#[async_trait]
impl Outlet for Postgres {
    fn quote(&self, name: &str) -> String {
        quote(name)
    }

    fn literal(&self, text: &str) -> String {
        format!("'{}'", text.replace('\'', "''"))
    }

    fn type_name(&self, data_type: &DataType, _: Option<usize>) -> String {
        match data_type {
            DataType::Int8 => "smallint",
            DataType::Float32 => "real",
            DataType::Float64 => "double precision",
            DataType::Utf8 => "text",
            DataType::Binary => "bytea",
            DataType::Timestamp(_, Some(_)) => "timestamptz",
            DataType::Timestamp(..) => "timestamp",
            nested if nested.is_nested() => "jsonb",
            other => return rows::type_name(other),
        }
        .to_owned()
    }

    /// Unlike `IS NOT DISTINCT FROM`, arrays can be joined by their hashes.
    fn same(&self, a: &str, b: &str, has_nulls: bool) -> String {
        if has_nulls { format!("ARRAY[{a}] = ARRAY[{b}]") } else { format!("{a} = {b}") }
    }

    fn update(&self, target: &str, source: &str, on: &str, columns: &[String]) -> String {
        let assignments = columns.iter().map(|column| format!("{column} = n.{column}")).join(", ");
        let differs =
            columns.iter().map(|column| format!("t.{column}::text IS DISTINCT FROM n.{column}::text")).join(" OR ");
        format!("UPDATE {target} t SET {assignments} FROM {source} n WHERE {on} AND ({differs})")
    }

    fn widening(&self, column: &str, type_name: &str) -> String {
        format!("ALTER {column} TYPE {type_name}")
    }

    async fn check_rights(&mut self, table: &Name, has_keys: bool) -> Result<()> {
        let query = "SELECT format('GRANT %s ON %s %s TO %I;', needed, kind, name, current_user) FROM (
                SELECT 'TEMPORARY' AS needed, 'DATABASE' AS kind, quote_ident(current_database()) AS name
                WHERE $4::bool AND NOT has_database_privilege(current_database(), 'TEMPORARY')
                UNION SELECT needed, 'SCHEMA', quote_ident($1) FROM unnest(ARRAY['USAGE', 'CREATE']) needed
                WHERE NOT has_schema_privilege($1, needed)
                    AND (needed = 'USAGE' OR (SELECT count(*) < 2 FROM pg_tables WHERE schemaname = $1 AND tablename IN ($2, $3)))
                UNION SELECT needed, 'TABLE', format('%I.%I', nspname, relname)
                FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace, unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) needed
                WHERE nspname = $1 AND relname IN ($2, $3) AND NOT has_table_privilege(c.oid, needed)
                    AND ($4::bool OR needed = 'INSERT' OR (relname = $3 AND needed <> 'DELETE'))
            ) missing ORDER BY 1";
        let grants: Vec<String> =
            self.values(query, &[&table.schema, &table.table, POSITIONS, &has_keys.to_string()]).await?;
        may_not_deliver(table, &grants)
    }

    /// Without a replica identity, a publication of all tables would make its updates fail.
    async fn create(&mut self, table: &str, columns: &str) -> Result<()> {
        self.run(&format!("CREATE TABLE {table} ({columns}); ALTER TABLE {table} REPLICA IDENTITY FULL")).await
    }

    async fn execute(&mut self, statement: &str) -> Result<()> {
        self.run(statement).await
    }

    async fn begin(&mut self) -> Result<()> {
        self.run("BEGIN ISOLATION LEVEL READ COMMITTED").await
    }

    async fn value(&mut self, query: &str) -> Result<Option<String>> {
        Ok(self.values(query, &[]).await?.pop())
    }

    async fn columns(&mut self, table: &Name) -> Result<Vec<Column>> {
        catalog::columns(self, table).await
    }

    async fn stage(&mut self, name: &str, like: &str, columns: &[String], _: &[String]) -> Result<()> {
        let columns = columns.join(", ");
        self.run(&format!(
            "DROP TABLE IF EXISTS pg_temp.{name}; CREATE TEMP TABLE {name} AS SELECT {columns} FROM {like} LIMIT 0"
        ))
        .await
    }

    async fn load(&mut self, table: &str, columns: &[String], rows: &RecordBatch) -> Result<()> {
        let (texts, mut lines) = (rows.columns().iter().map(texts).collect::<Result<Vec<_>>>()?, Vec::new());
        for row in 0..rows.num_rows() {
            let mut line = line::Builder::default();
            for column in &texts {
                if column.is_null(row) { line.raw(line::NULL) } else { line.text(column.value(row).as_bytes()) }
            }
            lines.extend(line.finish());
            lines.push(b'\n');
        }
        let copy = async {
            let mut copy =
                self.connection.copy_in_raw(&format!("COPY {table} ({}) FROM STDIN", columns.join(", "))).await?;
            copy.send(lines).await?;
            copy.finish().await
        };
        copy.await.map(drop).map_err(|error| explain(&self.address, error))
    }

    async fn loaded(&mut self, table: &str) -> Result<()> {
        self.run(&format!("ANALYZE {table}")).await
    }
}

fn texts(column: &ArrayRef) -> Result<StringArray> {
    Ok(match column.data_type() {
        DataType::Binary => {
            let hex = |bytes| format!("\\x{}", data_encoding::HEXLOWER.encode(bytes));
            column.as_binary::<i32>().iter().map(|bytes| bytes.map(hex)).collect()
        }
        DataType::Date32 => {
            let text = |day: i32| infinity(day.into(), i32::MAX.into()).unwrap_or_else(|| in_era(day, ""));
            column.as_primitive::<Date32Type>().iter().map(|day| day.map(text)).collect()
        }
        DataType::Timestamp(..) => {
            let clock = |micros: i64| {
                let seconds = micros / 1_000_000;
                format!(" {:02}:{:02}:{:02}.{:06}", seconds / 3600, seconds / 60 % 60, seconds % 60, micros % 1_000_000)
            };
            let text =
                |time| infinity(time, i64::MAX).unwrap_or_else(|| in_era(day_of(time), &clock(time.rem_euclid(DAY))));
            column.as_primitive::<TimestampMicrosecondType>().iter().map(|time| time.map(text)).collect()
        }
        _ => alluvium_sql::printing::texts_or_json(column, Zone::UTC)?,
    })
}

fn infinity(value: i64, greatest: i64) -> Option<String> {
    (value.unsigned_abs() == greatest as u64).then(|| if value < 0 { "-infinity" } else { "infinity" }.to_owned())
}

fn in_era(day: i32, time: &str) -> String {
    let (year, text) = (Civil::new(day).year(), Civil::new(day).to_string());
    let month_and_day = &text[text.len() - "-01-01".len()..];
    if year < 1 {
        format!("{:04}{month_and_day}{time} BC", 1 - year)
    } else {
        format!("{year:04}{month_and_day}{time}")
    }
}
