//! Trying a pipeline out: its tests, a preview of a table, and what an edit would change.
//!
//! A trial has four services of its own, inside this process, on a lake that is thrown away.

mod compare;
mod inputs;
mod script;
mod testing;

use std::collections::BTreeMap;

use alluvium_api::access::Caller;
use alluvium_api::v1::{self, State};
use alluvium_core::{Error, Result};
use alluvium_delta::Version;
use alluvium_flow::Lake;
use alluvium_pipeline::{Pipeline, TableName};
use futures::TryStreamExt;
use tempfile::TempDir;

pub(crate) use self::compare::diff;
pub(crate) use self::testing::test;
use crate::context::Statement;
use crate::statement::quoted_table;
use crate::visit::{Stage, Visit};

/// The name under which a view that stores nothing is built for a trial.
const STORED_VIEW: &str = "__view";

struct Trial {
    stage: Stage,
    definition: v1::Definition,
    warnings: Vec<String>,
}

/// The definition as a trial runs it. Its Python is SQL by now, and no hook or batch sink of it may be called.
fn admit(visit: &Visit, definition: Option<v1::Definition>) -> Result<v1::Definition> {
    // Flows run with the pipeline's secrets.
    visit.caller.role.require(Caller::Admin)?;
    let definition = definition.ok_or_else(|| Error::invalid("the request has no definition"))?;
    Ok(v1::Definition { program: None, trial: None, ..definition })
}

/// The name of the table that has a dataset's rows. For a view that stores nothing, one is added to the definition.
fn stored_as(definition: &mut v1::Definition, pipeline: &Pipeline, name: &str) -> Result<TableName> {
    let error = match pipeline.find(name) {
        Ok(index) => return Ok(pipeline.tables[index].name.clone()),
        Err(error) => error,
    };
    let ends = |(own, _): &(TableName, _)| format!(".{own}").ends_with(&format!(".{}", name.to_lowercase()));
    let index = pipeline.views.iter().position(ends).ok_or(error)?;
    let (stored, view) =
        (format!("{STORED_VIEW}.{STORED_VIEW}.v{index}"), quoted_table(pipeline.views[index].0.as_str()));
    let file = v1::SourceFile {
        path: name.to_owned(),
        text: format!("CREATE MATERIALIZED VIEW {stored} AS SELECT * FROM {view}"),
    };
    if definition.files.iter().all(|other| other.text != file.text) {
        definition.files.push(file);
    }
    TableName::parse(&stored)
}

impl Trial {
    /// On a clone of the storage. Also returns the versions that the pipeline's tables have in it.
    async fn on_clone(
        visit: &Visit,
        definition: v1::Definition,
        pipeline: &Pipeline,
        lacks: impl Fn(&TableName) -> bool,
    ) -> Result<(Self, BTreeMap<TableName, Version>)> {
        let scratch = TempDir::with_prefix("alluvium-trial-")?;
        let (lake, versions) = visit.worker.lake.for_trial(pipeline, lacks, scratch.path()).await?;
        Ok((Self { stage: (visit.open_stage)(lake, scratch).await?, definition, warnings: Vec::new() }, versions))
    }

    async fn on_empty_lake(visit: &Visit, definition: v1::Definition) -> Result<Self> {
        let scratch = TempDir::with_prefix("alluvium-trial-")?;
        let lake = Lake::open(visit.worker.lake.stores.clone(), &scratch.path().to_string_lossy())?;
        Ok(Self { stage: (visit.open_stage)(lake, scratch).await?, definition, warnings: Vec::new() })
    }

    /// Runs one update to its end.
    async fn update(&mut self, request: v1::StartUpdateRequest) -> Result<Vec<v1::TableProgress>> {
        let (worker, pipeline) = (&self.stage.worker, self.definition.name.clone());
        let mut catalog = alluvium_api::Catalog::new(worker.network.channel(&worker.catalog)?);
        let deployed =
            catalog.deploy(v1::DeployRequest { definition: Some(self.definition.clone()), replace: true }).await?;
        self.warnings.extend(deployed.into_inner().warnings);
        catalog.start_update(v1::StartUpdateRequest { pipeline: pipeline.clone(), ..request }).await?;
        let (mut messages, mut tables) =
            (catalog.watch_update(v1::WatchUpdateRequest { pipeline }).await?.into_inner(), Vec::new());
        while let Some(message) = messages.try_next().await? {
            self.warnings.extend(message.warnings);
            tables = message.tables;
        }
        Ok(tables)
    }

    /// Its names are whole, and it has the pipeline's time zone.
    fn statement(&self, sql: String) -> Result<Statement> {
        let is_zone = |(key, _): &(String, String)| key.to_lowercase().ends_with("timezone");
        let configuration = self.definition.configuration.clone().into_iter().filter(is_zone).collect();
        Statement::parse(
            &self.stage.worker,
            v1::RunStatement { sql, context: Some(v1::Definition { configuration, ..Default::default() }) },
        )
    }

    async fn end<T>(self, result: T) -> T {
        drop(self.stage.stop);
        let _ = self.stage.stopped.await;
        result
    }
}

/// The first table that has failed.
fn failure(tables: &[v1::TableProgress]) -> Result<()> {
    let failed = tables
        .iter()
        .find_map(|table| Some(table.problem.clone()?.into_error().context(format!("`{}` failed", table.name))));
    failed.map_or(Ok(()), Err)
}

/// The tables above go on from where they stand. The table itself is built from the start, so that it shows an edit.
pub(crate) async fn preview(visit: &Visit, request: v1::PreviewTableRequest) -> Result<v1::PreviewTableResponse> {
    let (mut definition, pipeline) = crate::plan::compile(&visit.worker, admit(visit, request.definition)?).await?;
    let name = stored_as(&mut definition, &pipeline, &request.table)?;
    definition.trial = Some(v1::Trial { wanted: vec![name.to_string()], ..Default::default() });
    let own = pipeline.tables.iter().find(|table| table.name == name);
    let mut lacking = vec![name.clone()];
    for (index, table) in pipeline.tables.iter().enumerate().rev() {
        let serves =
            |reader: &alluvium_pipeline::Table| lacking.contains(&reader.name) && reader.upstream.contains(&index);
        if own.is_some() && table.name.is_input_of(&name) && pipeline.tables.iter().any(serves) {
            lacking.push(table.name.clone());
        }
    }
    let (mut trial, _) = Trial::on_clone(visit, definition, &pipeline, |name| lacking.contains(name)).await?;
    let result = async {
        let tables = trial.update(Default::default()).await?;
        failure(&tables)?;
        if let Some(waiting) =
            tables.iter().find(|table| table.state() == State::Waiting && table.name == name.as_str())
        {
            let error = Error::failed(format!(
                "`{}` has no input yet",
                if own.is_some() { &waiting.name } else { &request.table }
            ));
            return Err(error.or_help(trial.warnings.last().cloned()));
        }
        let query = trial.statement(format!("SELECT * FROM {}", quoted_table(name.as_str())))?;
        let rows = crate::first_rows::first_rows(&query, request.max_rows).await?;
        Ok(v1::PreviewTableResponse { result: Some(v1::QueryResponse { warnings: trial.warnings.clone(), ..rows }) })
    };
    let result = result.await;
    trial.end(result).await
}
