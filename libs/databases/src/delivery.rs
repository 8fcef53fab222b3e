//! Writing rows into a table of the database. One transaction holds the rows and the position that they bring it to.
//!
//! Rows are first loaded into temporary tables: those that are new, and the keys of those that are gone.

use alluvium_core::{Error, Result, rows};
use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
use async_trait::async_trait;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::fitting;
use crate::kind::Kind;
use crate::table::{Column, Name};

/// The table of positions, in the schema of each table that is written.
pub(crate) const POSITIONS: &str = "alluvium_sinks";
const NEW: &str = "alluvium_new";
const GONE: &str = "alluvium_gone";

/// What differs between the databases. Tables and columns are given in quotes.
#[async_trait]
pub trait Outlet: Send + Sync {
    fn quote(&self, name: &str) -> String;
    fn literal(&self, text: &str) -> String;
    /// `keys` is how many keys the table has, if the column is one.
    fn type_name(&self, data_type: &DataType, keys: Option<usize>) -> String;
    /// The condition that two values are equal or both NULL. Without `has_nulls`, it may miss the second case.
    fn same(&self, a: &str, b: &str, has_nulls: bool) -> String;
    /// The statement that gives the rows of `target`, called `t`, the values of their partners in `source`, called `n`.
    fn update(&self, target: &str, source: &str, on: &str, columns: &[String]) -> String;

    /// The clause of `ALTER TABLE` that gives a column a wider type.
    fn widening(&self, column: &str, type_name: &str) -> String;

    /// Fails unless the user may deliver to the table. It changes nothing.
    async fn check_rights(&mut self, table: &Name, has_keys: bool) -> Result<()>;
    async fn create(&mut self, table: &str, columns: &str) -> Result<()>;
    async fn execute(&mut self, statement: &str) -> Result<()>;
    async fn begin(&mut self) -> Result<()>;
    /// The first value of the first row, which is text.
    async fn value(&mut self, query: &str) -> Result<Option<String>>;
    /// Empty if there is no such table.
    async fn columns(&mut self, table: &Name) -> Result<Vec<Column>>;
    /// Makes an empty temporary table with some columns of another.
    async fn stage(&mut self, name: &str, like: &str, columns: &[String], keys: &[String]) -> Result<()>;
    async fn load(&mut self, table: &str, columns: &[String], rows: &RecordBatch) -> Result<()>;
    /// The table has all its rows.
    async fn loaded(&mut self, _table: &str) -> Result<()> {
        Ok(())
    }
}

/// An error, if there are statements that must give the user rights.
pub(crate) fn may_not_deliver(table: &Name, grants: &[String]) -> Result<()> {
    if grants.is_empty() {
        return Ok(());
    }
    let help = format!("have an administrator run: {}", grants.iter().unique().join(" "));
    Err(Error::failed(format!("the user lacks rights that the sink needs to write `{table}`")).with_help(help))
}

/// Who delivers.
pub struct Writer {
    pub id: String,
    /// The places of the key's columns. Without any, rows are only appended.
    pub keys: Vec<usize>,
    /// With keys, it takes the table over from a writer whose position starts with this.
    pub source: String,
}

/// What the table of positions has about a writer's columns. The names are in quotes.
#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
struct Columns {
    delivered: Vec<String>,
    /// These are the sink's to widen.
    made: Vec<String>,
}

/// An open transaction. It is undone unless it is committed.
pub struct Delivery<'a> {
    outlet: &'a mut dyn Outlet,
    name: Name,
    target: String,
    positions: String,
    /// The condition that picks this sink's position.
    own_row: String,
    columns: Vec<String>,
    /// The same, as the database has them.
    stored: Vec<Column>,
    keys: Vec<usize>,
    has_null_keys: bool,
    /// What the last delivery left.
    pub position: Option<String>,
}

/// A table's position under this name is that of the one writer that has keys.
const KEYED: &str = "keys ";

impl<'a> Delivery<'a> {
    /// Makes the table or the columns that are missing, and waits for any other delivery of the `writer` to end.
    pub async fn begin(outlet: &'a mut dyn Outlet, name: &Name, writer: &Writer, schema: &SchemaRef) -> Result<Self> {
        let full = |table: &str| format!("{}.{}", outlet.quote(&name.schema), outlet.quote(table));
        let (target, positions, keys) = (full(&name.table), full(POSITIONS), writer.keys.clone());
        let id = if keys.is_empty() { writer.id.clone() } else { format!("{KEYED}{}", writer.id) };
        let own_row = format!("table_name = {} AND writer = {}", outlet.literal(&name.table), outlet.literal(&id));
        let (name, (columns, stored, has_null_keys, position)) = (name.clone(), Default::default());
        let mut own = Self { outlet, name, target, positions, own_row, columns, stored, keys, has_null_keys, position };

        let before = own.enrol(&id, &writer.source).await?;
        let now = own.prepare(schema, &before).await?;
        if !own.keys.is_empty() {
            let keys = own.key_names();
            own.outlet.stage(NEW, &own.target, &own.columns, &keys).await?;
            own.outlet.stage(GONE, &own.target, &keys, &keys).await?;
        }
        own.outlet.begin().await?;
        let read = format!("SELECT reached FROM {} WHERE {} FOR UPDATE", own.positions, own.own_row);
        own.position = own.outlet.value(&read).await?.filter(|text| !text.is_empty());
        // A table that someone has emptied, or dropped, needs all its rows again. Appended ones are no longer to be had.
        if !own.keys.is_empty() && !own.has_rows().await? {
            own.position = None;
        }
        own.empty_former_columns(&before, &now).await.map(|()| own)
    }

    async fn has_rows(&mut self) -> Result<bool> {
        Ok(self.outlet.value(&format!("SELECT '' FROM {} LIMIT 1", self.target)).await?.is_some())
    }

    /// Gives the writer a row in the table of positions, unless it would delete rows that are not its own.
    async fn enrol(&mut self, id: &str, source: &str) -> Result<Columns> {
        let (positions, own_row) = (self.positions.clone(), self.own_row.clone());
        let name = Name { table: POSITIONS.to_owned(), ..self.name.clone() };
        if self.outlet.columns(&name).await?.is_empty() {
            let [key, text] = [Some(2), None].map(|keys| self.outlet.type_name(&DataType::Utf8, keys));
            let columns = format!(
                "table_name {key}, writer {key}, reached {text}, written {text}, PRIMARY KEY (table_name, writer)"
            );
            // Another sink may be making it too. PostgreSQL then fails the later one, even with IF NOT EXISTS.
            let made = self.outlet.execute(&format!("CREATE TABLE {positions} ({columns})")).await;
            if made.is_err() && self.outlet.columns(&name).await?.is_empty() {
                made?;
            }
        }
        let read = format!("SELECT written FROM {positions} WHERE {own_row}");
        if let Some(written) = self.outlet.value(&read).await? {
            return Ok(serde_json::from_str(&written)?);
        }
        let [table, id, source] = [&self.name.table, id, &format!("{source}%")].map(|text| self.outlet.literal(text));
        if !self.keys.is_empty() {
            let others = format!("table_name = {table} AND writer LIKE '{KEYED}%'");
            self.outlet
                .execute(&format!("UPDATE {positions} SET writer = {id} WHERE {others} AND reached LIKE {source}"))
                .await?;
            if let Some(written) = self.outlet.value(&read).await? {
                return Ok(serde_json::from_str(&written)?);
            } else if !self.outlet.columns(&self.name).await?.is_empty() && self.has_rows().await? {
                let error = Error::failed(format!(
                    "`{}` has rows that this pipeline did not write, and that the sink would delete",
                    self.name
                ));
                return Err(error.with_help("empty that table, or name another"));
            }
            self.outlet.execute(&format!("DELETE FROM {positions} WHERE {others}")).await?;
        }
        let none = self.outlet.literal(&serde_json::to_string(&Columns::default())?);
        self.outlet.execute(&format!("INSERT INTO {positions} VALUES ({table}, {id}, '', {none})")).await?;
        Ok(Columns::default())
    }

    /// A column that is no longer delivered would show old values. Others may still read it, so it is not dropped.
    async fn empty_former_columns(&mut self, before: &Columns, now: &Columns) -> Result<()> {
        if before == now {
            return Ok(());
        }
        for column in self.outlet.columns(&self.name).await?.iter().filter(|_| !self.keys.is_empty()) {
            let name = self.outlet.quote(&column.name);
            if before.delivered.contains(&name) && !now.delivered.contains(&name) {
                self.outlet.execute(&format!("UPDATE {} SET {name} = NULL", self.target)).await?;
            }
        }
        self.remember(now).await
    }

    async fn remember(&mut self, columns: &Columns) -> Result<()> {
        let written = self.outlet.literal(&serde_json::to_string(columns)?);
        self.outlet.execute(&format!("UPDATE {} SET written = {written} WHERE {}", self.positions, self.own_row)).await
    }

    fn key_names(&self) -> Vec<String> {
        self.keys.iter().map(|key| self.columns[*key].clone()).collect()
    }

    fn type_name(&self, schema: &SchemaRef, place: usize) -> String {
        self.outlet.type_name(schema.field(place).data_type(), self.keys.contains(&place).then_some(self.keys.len()))
    }

    /// Gives the table its columns.
    async fn prepare(&mut self, schema: &SchemaRef, before: &Columns) -> Result<Columns> {
        let (there, mut made) = (self.outlet.columns(&self.name).await?, before.made.clone());
        let (mut missing, mut widened) = (Vec::new(), Vec::new());
        for (place, field) in schema.fields().iter().enumerate() {
            let alike = || there.iter().find(|column| rows::same_name(&column.name, field.name()));
            let column = there.iter().find(|column| column.name == *field.name()).or_else(alike);
            let name = self.outlet.quote(column.map_or(field.name(), |column| &column.name));
            let is_wider = |(given, column): (Kind, &Column)| {
                !column.kind.holds(&given) && (given.holds(&column.kind) || given == Kind::Text)
            };
            let type_name = self.type_name(schema, place);
            let is_widened = made.contains(&name) && Kind::of(field.data_type()).zip(column).is_some_and(is_wider);
            widened.extend(is_widened.then(|| self.outlet.widening(&name, &type_name)));
            missing.extend(column.is_none().then(|| format!("{name} {type_name}")));
            made.extend((column.is_none() && !made.contains(&name)).then(|| name.clone()));
            // One that is made or widened here keeps every value.
            self.stored.push(column.filter(|_| !is_widened).cloned().unwrap_or(Column::new(String::new(), Kind::Text)));
            self.columns.push(name);
        }
        if made != before.made {
            self.remember(&Columns { made: made.clone(), ..before.clone() }).await?;
        }
        if there.is_empty() {
            missing.extend((!self.keys.is_empty()).then(|| format!("UNIQUE ({})", self.key_names().join(", "))));
            if let Err(error) = self.outlet.create(&self.target, &missing.join(", ")).await {
                if self.outlet.columns(&self.name).await?.is_empty() {
                    return Err(error);
                }
                // Another sink that appends to this table has just made it.
                (self.stored, self.columns) = Default::default();
                return Box::pin(self.prepare(schema, before)).await;
            }
        } else if !missing.is_empty() || !widened.is_empty() {
            let changes = missing.iter().map(|column| format!("ADD COLUMN {column}")).chain(widened).join(", ");
            self.outlet.execute(&format!("ALTER TABLE {} {changes}", self.target)).await?;
        }
        Ok(Columns { delivered: self.columns.clone(), made })
    }

    pub async fn add(&mut self, rows: &RecordBatch) -> Result<()> {
        for (place, name) in self.columns.iter().enumerate() {
            if !fitting::keeps(&self.stored[place], rows.column(place))? {
                let widening = self.outlet.widening(name, &self.type_name(rows.schema_ref(), place));
                let error = Error::failed(format!("the column {name} of `{}` cannot keep a value as it is", self.name));
                return Err(
                    error.with_help(format!("CAST the values first, or run: ALTER TABLE {} {widening};", self.target))
                );
            }
        }
        self.has_null_keys |= self.keys.iter().any(|key| rows.column(*key).null_count() > 0);
        self.outlet.load(if self.keys.is_empty() { &self.target } else { NEW }, &self.columns, rows).await
    }

    /// The rows have all the columns.
    pub async fn remove(&mut self, rows: &RecordBatch) -> Result<()> {
        self.has_null_keys |= self.keys.iter().any(|key| rows.column(*key).null_count() > 0);
        let keys = self.key_names();
        self.outlet.load(GONE, &keys, &rows.project(&self.keys)?).await
    }

    /// With `is_whole`, the rows that were added are all that the table is to have. Otherwise this returns false, and commits
    /// nothing, if the table has a key that it should not.
    pub async fn commit(mut self, position: &str, is_whole: bool) -> Result<bool> {
        if !self.keys.is_empty() && !self.merge(is_whole).await? {
            return self.outlet.execute("ROLLBACK").await.map(|()| false);
        }
        let position = self.outlet.literal(position);
        self.outlet
            .execute(&format!("UPDATE {} SET reached = {position} WHERE {}", self.positions, self.own_row))
            .await?;
        self.outlet.execute("COMMIT").await.map(|()| true)
    }

    async fn merge(&mut self, is_whole: bool) -> Result<bool> {
        let (keys, target, all) = (self.key_names(), &self.target, self.columns.join(", "));
        let on = |a: &str, b: &str| {
            let same =
                |key| self.outlet.same(&format!("{a}.{key}"), &format!("{b}.{key}"), is_whole || self.has_null_keys);
            keys.iter().map(same).join(" AND ")
        };
        let (new, gone, stored) = (on("n", "t"), on("g", "t"), on(target, "n"));
        let has_gone = format!("EXISTS (SELECT 1 FROM {GONE} g WHERE {gone})");
        let deleted = match is_whole {
            true => String::new(),
            false => format!("EXISTS (SELECT 1 FROM {GONE} g WHERE {}) AND", on(target, "g")),
        };
        let outlet = &mut *self.outlet;
        outlet.loaded(NEW).await?;
        outlet.loaded(GONE).await?;
        let twice = format!("SELECT '' FROM {NEW} GROUP BY {} HAVING count(*) > 1 LIMIT 1", keys.join(", "));
        if outlet.value(&twice).await?.is_some() {
            let error = Error::failed(format!("two rows for `{}` have the same key ({})", self.name, keys.join(", ")));
            return Err(error.with_help("add columns to KEYS until they tell all rows apart"));
        }
        let unexpected = format!("SELECT '' FROM {NEW} n JOIN {target} t ON {new} WHERE NOT {has_gone} LIMIT 1");
        if !is_whole && outlet.value(&unexpected).await?.is_some() {
            return Ok(false);
        }
        outlet
            .execute(&format!("DELETE FROM {target} WHERE {deleted} NOT EXISTS (SELECT 1 FROM {NEW} n WHERE {stored})"))
            .await?;
        let others: Vec<_> = self.columns.iter().filter(|column| !keys.contains(column)).cloned().collect();
        if !others.is_empty() {
            outlet.execute(&outlet.update(target, NEW, &new, &others)).await?;
        }
        let absent = format!("NOT EXISTS (SELECT 1 FROM {target} t WHERE {new})");
        outlet
            .execute(&format!("INSERT INTO {target} ({all}) SELECT {all} FROM {NEW} n WHERE {absent}"))
            .await
            .map(|()| true)
    }
}
