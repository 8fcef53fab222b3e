//! CREATE TABLE and INSERT.

use std::collections::HashSet;
use std::sync::Arc;

use alluvium_core::{CheckpointId, Error, Result, did_you_mean, rows};
use alluvium_delta::schema::{self, Fit};
use alluvium_delta::{DataFile, Leeway, Shape, Snapshot, Writer};
use alluvium_flow::state::State;
use alluvium_flow::{Change, Isolation};
use alluvium_pipeline::{Table, TableName, TableRef};
use alluvium_syntax::{DatasetKind, Insert, Name, Properties, Query, TableClauses};
use alluvium_worker::{Completer, Declared, Job, Mode, Outcome};
use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use futures::TryStreamExt;
use itertools::Itertools;

use super::{all_files, is_a_view, quoted};
use crate::answer::Answer;
use crate::context::Statement;

impl Statement {
    pub(super) async fn create(
        &self,
        job: &Job,
        written: &Name,
        clauses: &TableClauses,
        query: Option<&Query>,
    ) -> Result<Outcome> {
        let name = &job.name().map_or_else(|| TableName::parse("outside"), Ok)?;
        if job.checkpoint.is_view {
            return Err(is_a_view(&job.table.name));
        } else if name.is_reserved() {
            return Err(Error::invalid(format!("`{name}` is in a schema that Alluvium keeps for itself")));
        }
        let mut answer = match query {
            Some(query) => self.query(query.clone(), None).await?,
            None => Answer::nothing(),
        };
        answer.schema = alluvium_worker::named_by_list(&answer.schema, &clauses.columns);
        let (kind, properties, span) = (
            DatasetKind::StreamingTable,
            alluvium_pipeline::properties::of(&clauses.properties)?.or(&self.settings.properties),
            written.span.clone(),
        );
        self.warn_of_unknown(&properties);
        let table = Table {
            name: name.clone(),
            kind,
            span,
            clauses: clauses.clone(),
            properties,
            flows: Vec::new(),
            statements: Vec::new(),
            upstream: Default::default(),
            follows: Default::default(),
            former_names: Vec::new(),
            quarantine_is_taken: false,
        };
        // Nothing of a replaced table stays but its identity, its history and its column mapping.
        let current = job.snapshot.as_ref().map(|snapshot| {
            let mut metadata = alluvium_delta::Metadata { description: None, ..snapshot.shape.metadata.clone() };
            metadata.configuration.0.retain(|key, _| key.starts_with("delta.columnMapping."));
            Shape::new(metadata)
        });
        let mut declared = Declared::of(
            &table,
            current.transpose()?.as_ref(),
            &State::default(),
            &answer.schema,
            Mode::Replace,
            Leeway::Exact,
        )?;
        declared.state.declared.clear();
        let operation = format!(
            "CREATE {}TABLE{}",
            if job.snapshot.is_some() { "OR REPLACE " } else { "" },
            if query.is_some() { " AS SELECT" } else { "" }
        );
        let mut change = self.write(job, declared, answer, &operation, Isolation::Table).await?;
        change.removed = job.snapshot.as_ref().map(all_files).unwrap_or_default();
        change.rewind = Some(CheckpointId::NONE);
        if let Some(metadata) = change.metadata.as_mut().filter(|_| job.name().is_none()) {
            metadata.name = None;
        }
        Ok(job.outcome(Some(change), Default::default()))
    }

    pub(super) fn warn_of_unknown(&self, properties: &Properties) {
        properties
            .0
            .keys()
            .filter_map(|key| alluvium_pipeline::properties::warning(key))
            .for_each(|warning| self.notes.warn(warning));
    }

    pub(super) async fn insert(&self, job: &Job, snapshot: &Arc<Snapshot>, insert: &Insert) -> Result<Outcome> {
        let insert = &Insert { evolve_schema: insert.evolve_schema || self.settings.evolves_schemas, ..insert.clone() };
        let mut answer = self.query(insert.query.clone(), None).await?;
        answer.schema = named(&snapshot.shape, insert, &answer.schema)?;
        let (mut columns, mut widened) = (snapshot.shape.columns.clone(), false);
        for field in answer.schema.fields() {
            if insert.evolve_schema {
                // A type that cannot be admitted is cast, as without evolution.
                widened |= schema::admit(&mut columns, field, Leeway::Exact)? == Fit::Widened;
            } else if rows::position(snapshot.shape.schema.fields(), field.name()).is_none() {
                let help = did_you_mean(field.name(), columns.iter().map(|column| &column.name));
                let help =
                    help.unwrap_or_else(|| "add it with ALTER TABLE, or write INSERT WITH SCHEMA EVOLUTION".to_owned());
                return Err(
                    Error::failed(format!("`{}` has no column `{}`", job.table.name, field.name())).with_help(help)
                );
            }
        }
        let shape = Arc::new(Shape::with_columns(snapshot.shape.metadata.clone(), columns, Some(&snapshot.shape))?);
        let declared = Declared { shape, state: job.checkpoint.state.clone(), widened };
        if widened {
            return declared.widen(job).await;
        } else if insert.overwrite && snapshot.shape.properties().flag("delta.appendOnly") == Some(true) {
            return Err(Error::failed("rows cannot be replaced, because the table has delta.appendOnly set"));
        }
        let isolation = match insert.overwrite {
            true => Isolation::Table,
            false if self.reads(&insert.query, job).await? => Isolation::Rows,
            false => Isolation::Files,
        };
        let mut change = self.write(job, declared, answer, "WRITE", isolation).await?;
        if insert.overwrite {
            change.removed = all_files(snapshot);
        }
        if self.settings.overwrites_dynamically && !snapshot.shape.partition_columns.is_empty() {
            change.removed = in_partitions_of(&snapshot.shape, &change.added, change.removed)?;
        }
        Ok(job.outcome(Some(change).filter(Change::does_something), Default::default()))
    }

    /// REPLACE WHERE is a MERGE that matches nothing.
    pub(super) async fn replace(&self, table: &TableRef, written: &Name, insert: &Insert) -> Result<Answer> {
        let Some(snapshot) = self.worker.lake.resolve(table).await?.latest().await? else {
            return Err(self.worker.lake.no_such_table(table, []).await);
        };
        let (condition, query) = insert.replacing.clone().unwrap_or_default();
        let given = named(&snapshot.shape, insert, &self.bind(insert.query.clone(), None).await?.0.schema)?;
        let list = |before: &str| given.fields().iter().map(|it| format!("{before}{}", quoted(it.name()))).join(", ");
        let (name, columns, values) =
            (written.parts.iter().map(|part| quoted(part)).join("."), list(""), list("_new."));
        let alias = quoted(written.parts.last().map_or("", String::as_str));
        let evolution = if insert.evolve_schema { "WITH SCHEMA EVOLUTION" } else { "" };
        let sql = format!(
            "MERGE {evolution} INTO {name} AS {alias} USING (SELECT *, ({condition}) AS _fits FROM ({query}) AS {alias}({columns})) AS _new ON FALSE
             WHEN NOT MATCHED AND assert_true(_new._fits, 'a new row does not meet the condition of REPLACE WHERE') IS NULL
               THEN INSERT ({columns}) VALUES ({values})
             WHEN NOT MATCHED BY SOURCE AND ({condition}) THEN DELETE"
        );
        Box::pin(self.another(sql)?.run()).await
    }

    /// Whether the query reads the job's table, by its name or by its path.
    async fn reads(&self, query: &Query, job: &Job) -> Result<bool> {
        let sources = alluvium_pipeline::resolve_alone(query.clone(), &self.context)?.sources;
        for source in &sources {
            if let Some(name) = source.table()
                && self.worker.lake.resolve(name).await?.root.to_string() == job.table.root.to_string()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The rows are taken to have the answer's column names.
    async fn write(
        &self,
        job: &Job,
        mut declared: Declared,
        mut answer: Answer,
        operation: &str,
        isolation: Isolation,
    ) -> Result<Change> {
        let mut completer = Completer::new(self.env, &declared.shape, &declared.state, &answer.schema)?;
        let mut writer = Writer::new(declared.layout(job)?);
        while let Some(batch) = answer.rows.try_next().await? {
            writer.write(&completer.complete(&batch)?).await?;
        }
        declared.state.identities = completer.identities;
        Ok(Change { added: writer.finish().await?, ..declared.change(job, operation, isolation) })
    }
}

/// The query's columns, under the names of the table's columns that they fill.
fn named(shape: &Shape, insert: &Insert, given: &SchemaRef) -> Result<SchemaRef> {
    let count = given.fields().len();
    let all = shape.columns.iter().map(|column| column.name.clone());
    let is_computed =
        |column: &&schema::Column| [schema::GENERATED, schema::IDENTITY].iter().any(|key| column.text(key).is_some());
    let names: Vec<String> = match &insert.columns[..] {
        _ if insert.by_name => given.fields().iter().map(|field| field.name().clone()).collect(),
        [] if count > shape.columns.len() && insert.evolve_schema => {
            all.chain(given.fields()[shape.columns.len()..].iter().map(|field| field.name().clone())).collect()
        }
        [] if count < shape.columns.len() => {
            shape.columns.iter().filter(|column| !is_computed(column)).map(|column| column.name.clone()).collect()
        }
        [] => all.collect(),
        listed => listed.iter().map(Name::to_string).collect(),
    };
    if names.len() != count {
        let error =
            Error::failed(format!("{count} values are given for the {} columns {}", names.len(), names.join(", ")));
        return Err(
            error.with_help("list the columns, or write BY NAME; a new column needs INSERT WITH SCHEMA EVOLUTION")
        );
    } else if let Some(twice) = names.iter().duplicates_by(|name| name.to_lowercase()).next() {
        return Err(Error::invalid(format!("the column `{twice}` is given twice")));
    }
    Ok(rows::schema(given.fields().iter().zip(names).map(|(field, name)| field.as_ref().clone().with_name(name))))
}

/// Those of `files` that lie in a partition which one of `written` does.
fn in_partitions_of(shape: &Shape, written: &[DataFile], files: Vec<DataFile>) -> Result<Vec<DataFile>> {
    let partition = |file: &DataFile| {
        shape
            .partition_of(file)?
            .iter()
            .map(|value| Ok(ScalarValue::try_from_array(value, 0)?))
            .collect::<Result<Vec<_>>>()
    };
    let replaced = written.iter().map(partition).collect::<Result<HashSet<_>>>()?;
    files
        .into_iter()
        .filter_map(|file| partition(&file).map(|own| replaced.contains(&own).then_some(file)).transpose())
        .collect()
}
