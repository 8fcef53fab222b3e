//! The tables and views that a caller may read.

use std::collections::BTreeSet;

use alluvium_core::{Result, rows};
use alluvium_delta::schema;
use alluvium_flow::{Checkpoints, Privilege};
use alluvium_pipeline::TableName;
use alluvium_syntax::Key;
use arrow::datatypes::Field;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt};

use crate::answer::Answer;
use crate::context::Statement;
use crate::statement::quoted_table;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Table,
    StreamingTable,
    MaterializedView,
    View,
}

pub(crate) struct Entry {
    pub name: TableName,
    pub kind: Kind,
    pub comment: Option<String>,
    pub columns: Vec<Column>,
    pub keys: Vec<Key>,
    pub rows: Option<u64>,
    pub bytes: u64,
    pub pipeline: Option<String>,
    /// For a view, the statement that made it.
    pub sql: Option<String>,
}

pub(crate) struct Column {
    pub field: Field,
    pub comment: Option<String>,
    pub default: Option<String>,
}

/// A key, with the names that it leaves out filled in.
pub(crate) struct Link<'a> {
    pub name: String,
    pub columns: &'a [String],
    /// For a foreign key: the other table, the name of its primary key, and its columns.
    pub parent: Option<(&'a Entry, Option<String>, &'a [String])>,
}

impl Entry {
    /// A foreign key is left out if its table is not among `all`.
    pub fn links<'a>(&'a self, all: &'a [Self]) -> Vec<Link<'a>> {
        let link = |key: &'a Key| {
            let Some((written, columns)) = &key.references else {
                return Some(Link { name: self.name_of(key), columns: &key.columns, parent: None });
            };
            let own = self.name.whole();
            let start = own.iter().take(3_usize.saturating_sub(written.parts.len())).map(|part| (*part).to_owned());
            let wanted: Vec<_> = start.chain(written.parts.iter().map(|part| part.to_lowercase())).collect();
            let parent = all.iter().find(|other| wanted == other.name.whole())?;
            let primary = parent.keys.iter().find(|key| key.references.is_none());
            let columns = if columns.is_empty() { &primary?.columns } else { columns };
            Some(Link {
                name: self.name_of(key),
                columns: &key.columns,
                parent: Some((parent, primary.map(|key| parent.name_of(key)), columns)),
            })
        };
        self.keys.iter().filter_map(link).collect()
    }

    fn name_of(&self, key: &Key) -> String {
        let end = if key.references.is_some() { format!("{}_fk", key.columns.join("_")) } else { "pk".to_owned() };
        key.name.clone().unwrap_or(format!("{}_{end}", self.name.whole()[2]))
    }
}

/// Each catalog and schema that has one of these. The default ones are always there.
pub(crate) fn schemas(names: &[(TableName, bool)]) -> BTreeSet<[&str; 2]> {
    names
        .iter()
        .map(|(name, _)| name.whole())
        .map(|[catalog, schema, _]| [catalog, schema])
        .chain([TableName::DEFAULTS])
        .collect()
}

impl Statement {
    /// In order, each with whether it is a view.
    pub(crate) async fn names(&self) -> Result<Vec<(TableName, bool)>> {
        let (tables, saved) = tokio::try_join!(self.worker.lake.names(), self.worker.lake.saved_names())?;
        let views = saved.into_iter().filter(|(_, is_function)| !is_function).map(|(name, _)| (name, true));
        let all = tables.into_iter().map(|name| (name, false)).chain(views);
        let mut all: Vec<_> =
            all.filter(|(name, _)| !name.is_hidden() && self.rights.allow(Privilege::Select, name)).collect();
        all.sort_by(|(a, _), (b, _)| a.whole().cmp(&b.whole()));
        all.dedup_by(|(a, _), (b, _)| a.whole() == b.whole());
        Ok(all)
    }

    /// Those of `names` that are wanted. A view's columns take a plan of its query, so they are found only `with_columns`.
    pub(crate) async fn entries(
        &self,
        is_wanted: impl Fn(&TableName) -> bool,
        with_columns: bool,
    ) -> Result<Vec<Entry>> {
        let names = self.names().await?.into_iter().filter(|(name, _)| is_wanted(name));
        let looks: Vec<_> = names.map(|(name, is_view)| self.entry(name, is_view, with_columns)).collect();
        let found: Vec<_> =
            futures::stream::iter(looks).buffered(self.worker.lake.root.at_once()).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }

    /// One that cannot be read must not hide the others.
    fn entry(&self, name: TableName, is_view: bool, with_columns: bool) -> BoxFuture<'_, Result<Option<Entry>>> {
        async move {
            match if is_view { self.view_entry(name, with_columns).await } else { self.table_entry(name).await } {
                Err(error) if !error.is_passing() => Ok(None),
                entry => entry,
            }
        }
        .boxed()
    }

    async fn table_entry(&self, name: TableName) -> Result<Option<Entry>> {
        let table = self.worker.lake.table(&name)?;
        let Some(snapshot) = table.latest().await? else { return Ok(None) };
        let (checkpoint, shape) = (table.checkpoint(Some(&snapshot)).await?, &snapshot.shape);
        let shown = Answer::for_clients(&shape.schema);
        let column = |(own, field): (&schema::Column, &arrow::datatypes::FieldRef)| Column {
            field: rows::field(field.name(), field.data_type().clone()).with_nullable(own.nullable),
            comment: own.text(schema::COMMENT).map(str::to_owned),
            default: own.text(schema::DEFAULT).map(str::to_owned),
        };
        Ok(Some(Entry {
            name,
            kind: match &checkpoint.owner {
                _ if checkpoint.is_view => Kind::MaterializedView,
                Some(_) => Kind::StreamingTable,
                None => Kind::Table,
            },
            comment: shape.metadata.description.clone(),
            columns: shape.columns.iter().zip(shown.fields()).map(column).collect(),
            keys: shape.properties().get("alluvium.keys").and_then(|text| Key::all_in(text).ok()).unwrap_or_default(),
            rows: snapshot.rows(),
            bytes: snapshot.bytes(),
            pipeline: checkpoint.owner.clone(),
            sql: None,
        }))
    }

    async fn view_entry(&self, name: TableName, with_columns: bool) -> Result<Option<Entry>> {
        let Some(saved) = self.worker.lake.saved(&name, false).await? else { return Ok(None) };
        let (clauses, mut columns) = (super::saved::view_in(&saved)?.table, Vec::new());
        // A view may itself list the columns of all views.
        if with_columns && self.depth == 0 {
            let mut probe = self.another(format!("SELECT * FROM {}", quoted_table(name.as_str())))?;
            probe.context = Default::default();
            let schema = match probe.columns().await {
                Err(error) if !error.is_passing() => rows::schema([]),
                schema => schema?,
            };
            let comment = |index: usize| clauses.columns.get(index).and_then(|column| column.comment.clone());
            let column = |(index, field): (_, &arrow::datatypes::FieldRef)| Column {
                field: field.as_ref().clone(),
                comment: comment(index),
                default: None,
            };
            columns = schema.fields().iter().enumerate().map(column).collect();
        }
        let (keys, rows, bytes, pipeline) = Default::default();
        Ok(Some(Entry {
            name,
            kind: Kind::View,
            comment: clauses.comment,
            columns,
            keys,
            rows,
            bytes,
            pipeline,
            sql: Some(saved.sql),
        }))
    }
}
