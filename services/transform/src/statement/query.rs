//! Queries, on their own or as part of a statement.

use std::collections::BTreeMap;
use std::sync::Arc;

use alluvium_api::v1;
use alluvium_core::{Error, Result, rows};
use alluvium_delta::{Snapshot, Table, Version, exec};
use alluvium_formats::variant;
use alluvium_pipeline::{Origin, Resolved, Source, TableRef, resolve_alone};
use alluvium_sql::cast::variant::as_text;
use alluvium_sql::{Binder, Bound, Input, Session};
use alluvium_store::Meter;
use alluvium_syntax::{Command, Query, Reference, Relation, RelationKind};
use alluvium_worker::{Inputs, Worker};
use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::physical_plan::ExecutionPlan;
use futures::StreamExt;

use crate::answer::Answer;
use crate::context::{Opened, Statement};
use crate::{distributed, system};

/// A smaller query is quicker in one partition, and its rows then keep their order.
const PARALLEL_BYTES: u64 = 1 << 20;

/// The rows to use for a query's first source, in place of those that it names.
pub(super) type First = Option<Arc<dyn TableProvider>>;

impl Statement {
    /// Also returns the stored size of the query's input.
    pub async fn bind(&self, query: Query, first: First) -> Result<(Bound, u64)> {
        let Opened { resolved, mut inputs, bytes, .. } = self.open_all(query, BTreeMap::new()).await?;
        inputs.iter_mut().zip(first).for_each(|(input, first)| input.provider = first);
        Ok((Binder::new(self.env, &inputs).bind(&resolved.query)?, bytes))
    }

    /// A table that the query names several times is read at one version: that in `pins`, or else its latest.
    pub async fn open_all(&self, query: Query, mut pins: BTreeMap<String, Version>) -> Result<Opened> {
        pins.extend(self.pins.clone());
        let ((mut resolved, saved), read) = (self.resolve(query, &mut pins).await?, Meter::default());
        for source in &mut resolved.sources {
            if let Origin::Files(files) = &mut source.origin {
                files
                    .options
                    .0
                    .extend(self.file_options.iter().map(|(name, value)| ((*name).to_owned(), value.clone().into())));
            }
        }
        let opener = Inputs {
            worker: &self.worker,
            pins: &pins,
            ids: const { &std::collections::BTreeMap::new() },
            zone: self.env.zone,
            read: &read,
            notes: &self.notes,
        };
        let (mut inputs, mut bytes) = (Vec::new(), 0);
        for source in &resolved.sources {
            let (provider, size) = self.open(&opener, source).await.map_err(|error| source.span.blame(error))?;
            inputs.push(Input { provider, has_metadata: source.has_metadata() });
            bytes += size;
        }
        Ok(Opened { resolved, saved, inputs, pins, bytes })
    }

    /// Only a name that is neither a table nor a built-in function costs a look at the storage's views and functions.
    async fn resolve(&self, query: Query, pins: &mut BTreeMap<String, Version>) -> Result<(Resolved, Vec<v1::Saved>)> {
        let (lake, mut saved) = (&self.worker.lake, self.context.saved.clone());
        let mut resolved = resolve_alone(query.clone(), &self.context)?;
        let mut is_whole = self.pin(&resolved, pins).await?;
        if (!is_whole || resolved.names.has_unknown_call) && saved.is_empty() {
            let files = self.context.files.iter().map(|file| &file.text);
            let texts: Vec<_> =
                files.chain(self.context.configuration.values()).chain([&self.sql]).map(String::as_str).collect();
            saved = lake.saved_in(texts).await?;
            if !saved.is_empty() {
                resolved = resolve_alone(query, &v1::Definition { saved: saved.clone(), ..self.context.clone() })?;
                is_whole = self.pin(&resolved, pins).await?;
            }
        }
        if !is_whole {
            for source in &mut resolved.sources {
                if let Origin::Table { table: TableRef::Named(name), .. }
                | Origin::Changes { table: TableRef::Named(name), .. } = &mut source.origin
                {
                    *name = lake.spelling_of(name).await?.unwrap_or(name.clone());
                }
            }
            self.pin(&resolved, pins).await?;
        }
        Ok((resolved, saved))
    }

    /// Checks the caller's rights first. Returns whether all the tables are there.
    async fn pin(&self, resolved: &Resolved, pins: &mut BTreeMap<String, Version>) -> Result<bool> {
        self.check_reads(resolved)?;
        let mut is_whole = true;
        for name in resolved.sources.iter().filter_map(Source::table) {
            match self.worker.lake.resolve(name).await?.latest().await? {
                Some(snapshot) => drop(pins.entry(name.to_string()).or_insert(snapshot.version)),
                None => is_whole = false,
            }
        }
        Ok(is_whole)
    }

    /// A query that is a statement of its own, and so may run on several replicas.
    pub(super) async fn select(&self, query: &Query) -> Result<Answer> {
        let (session, plan, schema) = self.plan(query).await?;
        let (rows, zone) = (session.execute(plan, schema.clone())?, self.env.zone);
        if !schema.fields().iter().any(|field| variant::is_in(field.data_type())) {
            return Ok(Answer { rows, schema });
        }
        let schema = Answer::for_clients(&schema);
        let shown = schema.clone();
        let as_text = move |batch: Result<arrow::array::RecordBatch>| {
            let batch = batch?;
            let columns = batch.columns().iter().map(|column| as_text(column, zone));
            rows::batch(&shown, columns.collect::<Result<_>>()?, batch.num_rows())
        };
        Ok(Answer { rows: rows.map(as_text).boxed(), schema })
    }

    pub(super) async fn explain(&self, query: &Query) -> Result<Answer> {
        let text = datafusion_distributed::display_plan_ascii(&*self.plan(query).await?.1, false);
        Answer::of("plan STRING", text.lines().map(|line| serde_json::json!({"plan": line})))
    }

    async fn plan(&self, query: &Query) -> Result<(Session, Arc<dyn ExecutionPlan>, SchemaRef)> {
        let opened = self.open_all(query.clone(), BTreeMap::new()).await?;
        let bound = Binder::new(self.env, &opened.inputs).bind(&opened.resolved.query)?;
        if opened.resolved.sources.iter().all(|source| matches!(source.origin, Origin::Table { .. })) {
            let context = Some(v1::Definition { saved: opened.saved.clone(), ..self.context.clone() });
            let statement = Some(v1::RunStatement { sql: self.sql.clone(), context });
            let query = v1::SharedQuery { statement, pins: opened.pins.clone(), now: self.env.now, build: None };
            let own = distributed::Bound { plan: bound.plan.clone(), bytes: opened.bytes };
            if let Some((session, plan)) = distributed::plan(&self.worker, own, query).await? {
                return Ok((session, plan, bound.schema));
            }
        }
        let session = self.worker.resources.engine.session(partitions(opened.bytes), opened.bytes);
        let plan = session.local(&bound.plan).await?;
        Ok((session, plan, bound.schema))
    }

    /// For a replica that runs stages of another's query.
    pub(crate) async fn bind_again(worker: &Worker, shared: v1::SharedQuery) -> Result<distributed::Bound> {
        let mut statement = Self::parse(worker, shared.statement.unwrap_or_default())?;
        statement.env.now = shared.now;
        let Command::Query(query) = &statement.command else { return Err(Error::internal("only a query has stages")) };
        let opened = statement.open_all(query.clone(), shared.pins).await?;
        let plan = Binder::new(statement.env, &opened.inputs).bind(&opened.resolved.query)?.plan;
        Ok(distributed::Bound { plan, bytes: opened.bytes })
    }

    async fn open(&self, opener: &Inputs<'_>, source: &Source) -> Result<(Arc<dyn TableProvider>, u64)> {
        // The query would run with all the rights of a pipeline's user in that database.
        if let Origin::Database(_) = source.origin {
            self.caller.role.require(alluvium_api::access::Caller::Admin)?;
        }
        match &source.origin {
            _ if source.stream => {
                Err(Error::invalid("a stream can only be read in a pipeline").with_help("leave STREAM out"))
            }
            Origin::System(name) => Ok((
                match name.split_once(' ') {
                    Some(("statement", sql)) => system::in_memory(self.described(sql).await?).await?,
                    Some(("information_schema", rest)) => system::in_memory(self.information(rest).await?).await?,
                    _ => system::table(&self.worker, name).await?,
                },
                0,
            )),
            _ => {
                let intake = opener
                    .whole(source, None)
                    .await?
                    .ok_or_else(|| Error::failed("there are no files there to take columns from"))?;
                Ok((intake.provider, intake.bytes))
            }
        }
    }

    pub(super) async fn query(&self, query: Query, first: First) -> Result<Answer> {
        let is_ordered = first.is_some();
        let (bound, bytes) = self.bind(query, first).await?;
        let partitions = if is_ordered { 1 } else { partitions(bytes) };
        let rows =
            self.worker.resources.engine.session(partitions, bytes).run(&bound.plan, bound.schema.clone()).await?;
        Ok(Answer { schema: bound.schema, rows })
    }

    /// The table that a reference names, at the version that it asks for.
    pub(super) async fn snapshot(&self, reference: &Reference) -> Result<(Arc<Table>, Arc<Snapshot>)> {
        let relation = Relation::new(RelationKind::Named(reference.clone()), reference.name.span.clone());
        let resolved = resolve_alone(Query::all_of(relation), &self.context)?;
        self.check_reads(&resolved)?;
        let Some(Origin::Table { table, as_of, .. }) = resolved.sources.first().map(|source| &source.origin) else {
            return Err(reference.name.span.error("this is not a Delta table"));
        };
        let (pins, read) = (BTreeMap::new(), Meter::default());
        Inputs {
            worker: &self.worker,
            pins: &pins,
            ids: const { &std::collections::BTreeMap::new() },
            zone: self.env.zone,
            read: &read,
            notes: &self.notes,
        }
        .snapshot(table, as_of.as_ref())
        .await
    }
}

fn partitions(bytes: u64) -> usize {
    if bytes < PARALLEL_BYTES { 1 } else { exec::cores() }
}
