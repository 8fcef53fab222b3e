//! What a run would do to each table. Every query is bound to the columns that its sources would have; no row is read.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use alluvium_api::v1;
use alluvium_core::did_you_mean;
use alluvium_core::{Error, Kind, Result, rows};
use alluvium_delta::Shape;
use alluvium_flow::checkpoint::PUSH_FLOW;
use alluvium_pipeline::{
    Action, Database, Destination, Faults, Flow, Origin, Pipeline, Read, Resolved, Source, Table, TableName, TableRef,
};
use alluvium_sql::{Binder, Env, Input, RowScope, Tally};
use alluvium_store::Meter;
use alluvium_worker::read::{change_feed, remote_files};
use alluvium_worker::write::merging::{self, Instruction};
use alluvium_worker::{Completer, Declared, Inputs, Job, Mode, Notes, Prepared, Worker, check_edit};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::datasource::empty::EmptyTable;
use futures::StreamExt;
use itertools::Itertools;

use crate::refresh;

pub(crate) struct Planner<'a> {
    worker: &'a Worker,
    definition: &'a v1::Definition,
    pipeline: &'a Pipeline,
    /// The columns that the pipeline's tables would have. A table that is not here waits for its first input.
    schemas: HashMap<TableName, SchemaRef>,
    notes: Notes,
    faults: Faults,
}

/// The pipeline as it would run, and the definition that gives it.
pub(crate) async fn compile(worker: &Worker, mut definition: v1::Definition) -> Result<(v1::Definition, Pipeline)> {
    definition.saved.clear();
    let mut pipeline = worker.lake.compile(&definition).await?;
    if let Some(whole) = worker.lake.with_saved(&definition, &pipeline).await? {
        (pipeline, definition) = (worker.lake.compile(&whole).await?, whole);
    }
    if !pipeline.finds_tables() {
        return Ok((definition, pipeline));
    }
    definition =
        worker.network.find_tables(&worker.network.peer(&worker.catalog, v1::Role::Ingest).await?, &definition).await?;
    worker.lake.compile(&definition).await.map(|pipeline| (definition, pipeline))
}

/// A table, flow by flow.
pub(crate) struct Outlook {
    shape: Option<Arc<Shape>>,
    action: &'static str,
    details: Vec<String>,
    is_unchecked: bool,
    /// The columns that the flows give, in lower case.
    given: BTreeSet<String>,
}

/// A `thorough` check goes on after a mistake, and looks for tables that the pipeline has given up.
pub(crate) async fn check(
    worker: &Worker,
    definition: &v1::Definition,
    thorough: bool,
) -> Result<v1::CheckPipelineResponse> {
    let mut faults = if thorough { Faults::collecting() } else { Faults::default() };
    let (definition, pipeline) = match compile(worker, definition.clone()).await {
        Err(error) if thorough && !error.is_passing() => {
            let partly = alluvium_pipeline::compile_despite(definition, &Default::default(), &mut faults);
            let partly = faults.take("", partly)?.filter(|_| !faults.errors.is_empty());
            faults.errors.extend(faults.errors.is_empty().then_some(error));
            let Some(pipeline) = partly else {
                return Ok(v1::CheckPipelineResponse { problems: problems(faults), ..Default::default() });
            };
            (definition.clone(), pipeline)
        }
        compiled => compiled?,
    };
    worker.lake.check_pipeline(&pipeline, &mut faults).await?;
    let (mut planner, mut tables) = (Planner { faults, ..Planner::new(worker, &definition, &pipeline) }, Vec::new());
    for table in &pipeline.tables {
        let outlook = match planner.table(table).await {
            Err(error) => Err(with_all_statements(worker, &pipeline, error).await),
            outlook => outlook,
        };
        let Some(Outlook { action, details, is_unchecked, .. }) = planner.faults.take(table.name.as_str(), outlook)?
        else {
            continue;
        };
        if !table.name.is_staging() || action == "refuse" {
            let (name, kind) = (table.name.to_string(), table.kind_name().to_owned());
            tables.push(v1::TablePlan {
                name,
                kind,
                action: action.to_owned(),
                detail: details.join("; "),
                is_unchecked,
            });
        }
    }
    for (_, view) in &pipeline.views {
        let bound = planner.view(view, Env::of_pipeline(&view.settings)?).await;
        planner.faults.take("", bound)?;
    }
    if thorough && planner.faults.errors.is_empty() {
        tables.extend(left_behind(worker, &pipeline).await?);
    }
    let warnings = [pipeline.warnings.clone(), planner.notes.shown()].concat();
    Ok(v1::CheckPipelineResponse { tables, warnings, problems: problems(planner.faults) })
}

/// In the order of the text. The check of a source and the query that reads it may both find that it is missing.
fn problems(faults: Faults) -> Vec<v1::Problem> {
    let place = |error: &Error| error.location.as_ref().map(|at| (at.file.clone(), at.line, at.column));
    let errors =
        faults.errors.into_iter().sorted_by_key(place).dedup_by(|a, b| a.location.is_some() && place(a) == place(b));
    errors.map(Into::into).collect()
}

/// The tables that the pipeline has written and no longer declares.
pub(crate) async fn left_behind(worker: &Worker, pipeline: &Pipeline) -> Result<Vec<v1::TablePlan>> {
    let others = worker.lake.names().await?.into_iter().filter(|name| !name.is_hidden() && !pipeline.writes(name));
    let look = async |name: TableName| (worker.lake.checkpoint_of(&name).await.unwrap_or_default(), name);
    let mut found: Vec<_> = futures::stream::iter(others.map(look).collect_vec()).buffered(16).collect().await;
    found.retain(|(checkpoint, _)| checkpoint.owner.as_ref() == Some(&pipeline.name));
    let plan = |(checkpoint, name): (Arc<alluvium_flow::checkpoint::Checkpoint>, TableName)| v1::TablePlan {
        detail: format!(
            "the pipeline no longer has it, so it stays as it is; rename it with ALTER TABLE {name} RENAME TO, or drop it"
        ),
        name: name.to_string(),
        kind: if checkpoint.is_view { "materialized view" } else { "streaming table" }.to_owned(),
        action: "leave".to_owned(),
        is_unchecked: false,
    };
    Ok(found.into_iter().map(plan).collect())
}

/// If the error asks for a database's administrator, adds what the other mirrored tables need, so that one visit will do.
async fn with_all_statements(worker: &Worker, pipeline: &Pipeline, error: Error) -> Error {
    const ASKING: &str = "have an administrator run:";
    let statements =
        |error: &Error| Some(error.help.as_ref()?.strip_prefix(ASKING).filter(|it| it.ends_with(';'))?.to_owned());
    let Some(mut all) = statements(&error) else { return error };
    let sources = pipeline.tables.iter().flat_map(|table| &table.flows).flat_map(|flow| &flow.input.sources);
    for source in sources.filter(|source| matches!(source.origin, Origin::Database(_))) {
        let described = remote_files::describe(worker, &source.origin, &Notes::default()).await;
        all.extend(described.err().as_ref().and_then(statements));
    }
    error.with_help(format!("{ASKING}{}", all.split_inclusive(';').unique().join("")))
}

/// A flow's query, bound to the columns that its sources have now. `None` if they have none yet.
pub(crate) async fn bind(worker: &Worker, pipeline: &Pipeline, table: &Table, flow: &Flow) -> Result<Option<Prepared>> {
    let definition = v1::Definition::default();
    let mut planner = Planner::new(worker, &definition, pipeline);
    for input in flow.inputs() {
        if let (TableRef::Named(name), Some(latest)) = (input, worker.lake.resolve(input).await?.latest().await?) {
            planner.schemas.insert(name.clone(), latest.shape.schema.clone());
        }
    }
    let (providers, env) = (planner.providers(&flow.input).await?, Env::of_pipeline(&flow.input.settings)?);
    providers.map(|providers| Prepared::new(table, flow, &providers, env, &Tally::default())).transpose()
}

impl<'a> Planner<'a> {
    pub fn new(worker: &'a Worker, definition: &'a v1::Definition, pipeline: &'a Pipeline) -> Self {
        Self {
            worker,
            definition,
            pipeline,
            schemas: HashMap::new(),
            notes: Notes::default(),
            faults: Faults::default(),
        }
    }

    pub async fn table(&mut self, table: &Table) -> Result<Outlook> {
        let job = Job::on_latest(self.worker, &table.name).await?;
        let shape = job.snapshot.as_ref().map(|snapshot| snapshot.shape.clone());
        let mut outlook = Outlook {
            action: if shape.is_some() { "continue" } else { "create" },
            shape,
            details: Vec::new(),
            is_unchecked: false,
            given: BTreeSet::new(),
        };
        for flow in &table.flows {
            let Some(providers) = self.providers(&flow.input).await? else {
                outlook.details.push(format!("`{}` has no input yet, so its query was not checked", flow.name));
                outlook.is_unchecked = true;
                continue;
            };
            let planned = match flow.action.is_built_in() {
                true => {
                    self.built_in(table, flow, providers.first().map(|source| source.schema()), &job, &mut outlook)
                        .await
                }
                false => self.flow(table, flow, &providers, &job, &mut outlook).await,
            };
            match planned {
                Err(error) if error.kind == Kind::Failed => {
                    outlook.action = "refuse";
                    outlook.details.push(error.to_string());
                }
                other => other?,
            }
        }
        if !outlook.is_unchecked
            && !outlook.given.is_empty()
            && outlook.action != "refuse"
            && !job.checkpoint.flows.contains_key(PUSH_FLOW)
        {
            let stored = job.snapshot.iter().flat_map(|snapshot| &snapshot.shape.columns).map(|column| &column.name);
            let is_declared =
                |name: &String| table.clauses.columns.iter().any(|column| rows::same_name(&column.name, name));
            for name in stored.filter(|name| !outlook.given.contains(&name.to_lowercase()) && !is_declared(name)) {
                let stays =
                    outlook.shape.as_ref().is_some_and(|shape| rows::position(shape.schema.fields(), name).is_some());
                outlook.details.push(match stays {
                    true => format!("leaves the column `{name}` behind, which no flow fills any more"),
                    false => format!("drops the column `{name}`"),
                });
            }
        }
        if outlook.shape.is_none() && outlook.action == "create" {
            outlook.action = "wait";
        }
        // A table that only takes pushes has the columns that it lists.
        let listed =
            table.clauses.columns.iter().map(|column| Some(rows::field(&column.name, column.data_type.clone()?)));
        let listed = listed.collect::<Option<Vec<_>>>().filter(|fields| table.flows.is_empty() && !fields.is_empty());
        let schema = outlook.shape.as_ref().map(|shape| shape.schema.clone()).or(listed.map(rows::schema));
        self.schemas.extend(schema.map(|schema| (table.name.clone(), schema)));
        Ok(outlook)
    }

    /// A flow without a query. `given` are the columns of its source, if it has one.
    async fn built_in(
        &self,
        table: &Table,
        flow: &Flow,
        given: Option<SchemaRef>,
        job: &Job,
        outlook: &mut Outlook,
    ) -> Result<()> {
        check_edit(flow, &job.checkpoint)?;
        let Some(given) = given else { return Ok(()) };
        let mut fields: Vec<_> = given.fields().iter().map(|field| field.as_ref().clone()).collect();
        match &flow.action {
            Action::Mirror { history } => {
                let bounds = ["__START_AT", "__END_AT"].map(|name| rows::field(name, rows::timestamp()));
                fields.extend(bounds.into_iter().filter(|_| *history));
                // It keeps the columns that the database has dropped.
                let stored =
                    outlook.shape.iter().flat_map(|shape| shape.schema.fields()).map(|field| field.as_ref().clone());
                fields = fields.into_iter().chain(stored).unique_by(|field| field.name().to_lowercase()).collect();
            }
            Action::Deliver(Destination::Database { options, keys }) => {
                if let Some(key) = keys.iter().find(|key| rows::position(given.fields(), key).is_none()) {
                    let help = did_you_mean(key, given.fields().iter().map(|field| field.name()));
                    return Err(flow
                        .span
                        .error(format!("the table that the sink follows has no column `{key}`"))
                        .or_help(help));
                }
                let mut options = options.clone();
                options.0.insert("keyed".to_owned(), (!keys.is_empty()).to_string().into());
                let rights = Origin::Database(Database { read: Read::Rights, options, journal: None });
                // It is no edit that a run would refuse, but a mistake.
                let invalid = |error: Error| if error.is_passing() { error } else { error.with_kind(Kind::Invalid) };
                let described = remote_files::describe(self.worker, &rights, &self.notes).await;
                described.map_err(|error| flow.span.blame(invalid(error)))?;
            }
            _ => {}
        }
        let declared = Declared::of(
            table,
            None,
            &Default::default(),
            &Schema::new(fields),
            Mode::Append,
            alluvium_delta::Leeway::Exact,
        )?;
        outlook.shape = Some(declared.shape);
        Ok(())
    }

    async fn flow(
        &mut self,
        table: &Table,
        flow: &Flow,
        providers: &[Arc<dyn TableProvider>],
        job: &Job,
        outlook: &mut Outlook,
    ) -> Result<()> {
        let (env, checkpoint) = (Env::of_pipeline(&flow.input.settings)?, &job.checkpoint);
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
        let (shape, widened) = if flow.action.merges() {
            self.merged(flow, &prepared, job).await?
        } else {
            let scope = RowScope::new(env, &prepared.bound.schema);
            prepared.rules.iter().try_for_each(|rule| scope.condition(&rule.condition.expr).map(drop))?;
            let mode = if is_view { Mode::Replace } else { Mode::Append };
            let leeway = alluvium_worker::leeway(
                table,
                flow,
                checkpoint.flows.get(&flow.key),
                Some(&prepared.bound).zip(outlook.shape.as_deref()),
            );
            let declared =
                Declared::of(table, outlook.shape.as_deref(), &checkpoint.state, &prepared.visible(), mode, leeway)?;
            Completer::new(env, &declared.shape, &declared.state, &prepared.bound.schema)
                .map_err(|error| table.span.blame(error))?;
            (declared.shape, declared.widened)
        };

        let is_edited = checkpoint.flows.get(&flow.key).is_some_and(|state| state.fingerprint != flow.fingerprint);
        if is_view && is_edited {
            outlook.action = "rebuild";
            outlook.details.push("its query was edited".to_owned());
        } else if is_edited {
            outlook.details.push(format!("the edit of `{}` applies to new rows only", flow.name));
        }
        let given = match flow.action.merges() && job.snapshot.is_some() {
            true => {
                let target =
                    job.task.target.clone().map(|target| v1::Target { version: None, table_id: None, ..target });
                let unbuilt = Job::open(self.worker.clone(), v1::Task { target, ..job.task.clone() }).await?;
                self.merged(flow, &prepared, &unbuilt)
                    .await
                    .map_or(shape.schema.clone(), |(shape, _)| shape.schema.clone())
            }
            false => prepared.visible(),
        };
        outlook.given.extend(given.fields().iter().map(|field| field.name().to_lowercase()));
        if let Some(before) = outlook.shape.as_ref().filter(|_| outlook.action != "create" && job.snapshot.is_some()) {
            let added =
                shape.columns.iter().filter(|column| rows::position(before.schema.fields(), &column.name).is_none());
            outlook.details.extend(added.map(|column| format!("adds the column `{}`", column.name)));
        }
        outlook.details.extend(widened.then(|| "is rewritten with a wider type".to_owned()));
        if is_view || matches!(flow.action, Action::CloseWindows) {
            outlook.details.push(refresh::explain(self.pipeline, table, flow, &prepared)?);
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

    pub async fn view(&self, view: &Resolved, env: Env) -> Result<Option<alluvium_sql::Bound>> {
        let Some(providers) = self.providers(view).await? else { return Ok(None) };
        let sources = view.sources.iter().zip(providers);
        let inputs: Vec<_> =
            sources.map(|(source, provider)| Input { provider, has_metadata: source.has_metadata() }).collect();
        Binder::new(env, &inputs).bind(&view.query).map(Some)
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
            outside => return remote_files::describe(self.worker, outside, &self.notes).await,
        };
        let schema = match name {
            TableRef::Named(own) if self.faults.blames(own) => None,
            TableRef::Named(own) if self.pipeline.writes(own) => self.schemas.get(own).cloned(),
            TableRef::Named(own) if self.faults.hides(own) && !self.worker.lake.has_table(own).await? => None,
            _ => {
                let (pins, zone, read, notes) =
                    (BTreeMap::new(), Env::new(&input.settings)?.zone, Meter::default(), Notes::default());
                let inputs = Inputs {
                    worker: self.worker,
                    pins: &pins,
                    ids: const { &std::collections::BTreeMap::new() },
                    zone,
                    read: &read,
                    notes: &notes,
                };
                Some(inputs.pinned(name).await?.1.shape.schema.clone())
            }
        };
        schema.map(|schema| if is_feed { change_feed::schema(&schema) } else { Ok(schema) }).transpose()
    }
}

pub(crate) fn columns(schema: &Schema) -> Vec<v1::Column> {
    let fields = schema.fields().iter();
    fields.map(|field| v1::Column { name: field.name().clone(), r#type: rows::type_name(field.data_type()) }).collect()
}
