//! What a run would do to each table. Every query is bound to the columns that its sources would have; no row is read.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use alluvium_api::flight::Batches;
use alluvium_api::{Error, Kind, Result, rows, v1};
use alluvium_lake::{Meter, Shape};
use alluvium_pipeline::syntax::DatasetKind;
use alluvium_pipeline::{Action, Flow, Origin, Pipeline, Resolved, Source, Table, TableName, TableRef};
use alluvium_sql::{Binder, Env, Input, RowScope, Tally};
use alluvium_worker::inputs::Inputs;
use alluvium_worker::merging::{self, Instruction};
use alluvium_worker::{Completer, Declared, Job, Mode, Notes, Prepared, Worker, change_feed, check_edit, remote_files};
use arrow::array::StringArray;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::datasource::empty::EmptyTable;
use futures::StreamExt;

use crate::refresh;

struct Planner<'a> {
    worker: &'a Worker,
    definition: &'a v1::Definition,
    pipeline: &'a Pipeline,
    /// The columns that the pipeline's tables would have. A table that is not here waits for its first input.
    schemas: HashMap<TableName, SchemaRef>,
}

/// A table, flow by flow.
struct Outlook {
    shape: Option<Arc<Shape>>,
    action: &'static str,
    details: Vec<String>,
}

pub(crate) async fn run(worker: &Worker, definition: &v1::Definition) -> Result<(SchemaRef, Batches)> {
    let pipeline = alluvium_pipeline::compile(definition)?;
    worker.lake.check_pipeline(&pipeline).await?;
    let mut planner = Planner { worker, definition, pipeline: &pipeline, schemas: HashMap::new() };
    let mut lines: Vec<_> =
        pipeline.warnings.iter().map(|warning| ["", "", "warning", warning].map(str::to_owned)).collect();
    for table in &pipeline.tables {
        let Outlook { shape, action, details } = planner.table(table).await?;
        planner.schemas.extend(shape.map(|shape| (table.name.clone(), shape.schema.clone())));
        let kind = if table.kind == DatasetKind::MaterializedView { "materialized view" } else { "streaming table" };
        if !table.name.is_staging() || action == "refuse" {
            lines.push([table.name.as_str(), kind, action, &details.join("; ")].map(str::to_owned));
        }
    }
    for (_, view) in &pipeline.views {
        planner.check_view(view).await?;
    }
    let schema = rows::schema(["table", "kind", "action", "detail"].map(|name| rows::field(name, DataType::Utf8)));
    let column = |index: usize| Arc::new(StringArray::from_iter_values(lines.iter().map(|line| &line[index]))) as _;
    let batch = rows::batch(&schema, (0..4).map(column).collect(), lines.len());
    Ok((schema, futures::stream::iter([batch]).boxed()))
}

impl Planner<'_> {
    async fn table(&mut self, table: &Table) -> Result<Outlook> {
        let version = self.worker.lake.table(&table.name)?.latest().await?.map(|snapshot| snapshot.version);
        let target = Some(v1::Target { table: table.name.to_string(), version, rebuild: None });
        let job = Job::open(self.worker.clone(), v1::Task { target, ..Default::default() }).await?;
        let shape = job.snapshot.as_ref().map(|snapshot| snapshot.shape.clone());
        let mut outlook =
            Outlook { action: if shape.is_some() { "continue" } else { "create" }, shape, details: Vec::new() };
        for flow in &table.flows {
            let Some(providers) = self.providers(&flow.input).await? else {
                outlook.details.push(format!("`{}` has no input yet, so its query was not checked", flow.name));
                continue;
            };
            match self.flow(table, flow, &providers, &job, &mut outlook).await {
                Err(error) if error.kind == Kind::Failed => {
                    outlook.action = "refuse";
                    outlook.details.push(error.to_string());
                }
                other => other?,
            }
        }
        if outlook.shape.is_none() && outlook.action == "create" {
            outlook.action = "wait";
        }
        Ok(outlook)
    }

    async fn flow(
        &mut self,
        table: &Table,
        flow: &Flow,
        providers: &[Arc<dyn TableProvider>],
        job: &Job,
        outlook: &mut Outlook,
    ) -> Result<()> {
        let (env, checkpoint) = (Env::new(&flow.input.settings)?, &job.checkpoint);
        let prepared = Prepared::new(table, flow, providers, env, &Tally::default())?;
        if let Some(quarantine) = table.quarantine() {
            let own = prepared.visible().fields().iter().map(|field| field.as_ref().clone()).collect::<Vec<_>>();
            self.schemas.insert(
                quarantine,
                rows::schema(own.into_iter().chain([rows::field("_violations", rows::list(DataType::Utf8))])),
            );
        }
        check_edit(flow, checkpoint)?;
        let is_view = matches!(flow.action, Action::Refresh(_));
        let (shape, widened) = if matches!(flow.action, Action::ApplyChanges(_) | Action::Merge(_)) {
            self.merged(flow, &prepared, job).await?
        } else {
            let scope = RowScope::new(env, &prepared.bound.schema);
            prepared.rules.iter().try_for_each(|rule| scope.condition(&rule.condition.expr).map(drop))?;
            let mode = if is_view { Mode::Replace } else { Mode::Append };
            let declared = Declared::of(table, outlook.shape.as_deref(), &checkpoint.state, &prepared.visible(), mode)?;
            Completer::new(env, &declared.shape, &declared.state, &prepared.bound.schema)
                .map_err(|error| table.span.blame(error))?;
            (declared.shape, declared.widened)
        };

        let is_edited = checkpoint.flows.get(&flow.name).is_some_and(|state| state.fingerprint != flow.fingerprint);
        if is_view && is_edited {
            outlook.action = "rebuild";
            outlook.details.push("its query was edited".to_owned());
        } else if is_edited {
            outlook.details.push(format!("the edit of `{}` applies to new rows only", flow.name));
        }
        if let Some(before) = outlook.shape.as_ref().filter(|_| outlook.action == "continue") {
            let added =
                shape.columns.iter().filter(|column| rows::position(before.schema.fields(), &column.name).is_none());
            outlook.details.extend(added.map(|column| format!("adds the column `{}`", column.name)));
        }
        outlook.details.extend(widened.then(|| "is rewritten with a wider type".to_owned()));
        if is_view || matches!(flow.action, Action::CloseWindows) {
            outlook.details.push(refresh::explain(flow, &prepared)?);
        }
        outlook.shape = Some(shape);
        Ok(())
    }

    /// The merge service knows what its flows do to a table's columns.
    async fn merged(&self, flow: &Flow, prepared: &Prepared, job: &Job) -> Result<(Arc<Shape>, bool)> {
        let job = Job { task: v1::Task { flow: flow.name.clone(), ..job.task.clone() }, ..job.clone() };
        let (check, no_rows) = (Instruction::Check(self.definition.clone()), futures::stream::empty().boxed());
        let outcome = merging::send(&job, &check, prepared.bound.schema.clone(), no_rows).await?;
        let metadata = outcome
            .change
            .and_then(|change| change.metadata)
            .ok_or_else(|| Error::internal("a check gave no metadata"))?;
        Ok((Arc::new(Shape::new(metadata)?), outcome.more))
    }

    async fn check_view(&self, view: &Resolved) -> Result<()> {
        let Some(providers) = self.providers(view).await? else { return Ok(()) };
        let sources = view.sources.iter().zip(providers);
        let inputs: Vec<_> =
            sources.map(|(source, provider)| Input { provider, has_metadata: source.has_metadata() }).collect();
        Binder::new(Env::new(&view.settings)?, &inputs).bind(&view.query).map(drop)
    }

    /// Tables without rows. `None` if the columns of a source cannot be known yet.
    async fn providers(&self, input: &Resolved) -> Result<Option<Vec<Arc<dyn TableProvider>>>> {
        let mut providers = Vec::new();
        for source in &input.sources {
            let Some(schema) = self.schema(input, source).await.map_err(|error| source.span.blame(error))? else {
                return Ok(None);
            };
            providers.push(Arc::new(EmptyTable::new(schema)) as _);
        }
        Ok(Some(providers))
    }

    async fn schema(&self, input: &Resolved, source: &Source) -> Result<Option<SchemaRef>> {
        let (name, is_feed) = match &source.origin {
            Origin::Table { table, options, .. } => (table, options.is_on("readChangeFeed")?),
            Origin::Changes { table, .. } => (table, true),
            Origin::System(_) => return Err(Error::invalid("a pipeline cannot read the system tables")),
            outside => return remote_files::describe(self.worker, outside).await,
        };
        let schema = match name {
            TableRef::Named(own) if self.pipeline.writes(own) => self.schemas.get(own).cloned(),
            _ => {
                let (pins, zone, read, notes) =
                    (BTreeMap::new(), Env::new(&input.settings)?.zone, Meter::default(), Notes::default());
                let inputs = Inputs { worker: self.worker, pins: &pins, zone, read: &read, notes: &notes };
                Some(inputs.pinned(name).await?.1.shape.schema.clone())
            }
        };
        schema.map(|schema| if is_feed { change_feed::schema(&schema) } else { Ok(schema) }).transpose()
    }
}
