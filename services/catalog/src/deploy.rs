//! Accepting a pipeline: it must compile, its inputs must exist, and its tables must be its own.

use std::collections::BTreeSet;
use std::sync::Arc;

use alluvium_api::v1;
use alluvium_core::{Error, Kind, Result, did_you_mean, world};
use alluvium_flow::{Checkpoints, Glance, Lake};
use alluvium_pipeline::{FlowKeys, Pipeline, Source, Table, TableName, TableRef};
use itertools::Itertools;

use crate::history::{Event, Level};
use crate::{Catalog, Mode};

const MAX_NAME_BYTES: usize = 200;

pub(crate) struct Deployed {
    /// What workers ask for the definition by, and cache it under.
    pub id: String,
    pub definition: v1::Definition,
    pub pipeline: Pipeline,
    flow_keys: FlowKeys,
    /// What its deployment saw of the lake, for an update that follows at once.
    pub glance: parking_lot::Mutex<Option<Glance>>,
}

impl Deployed {
    /// With `runs_at_once`, it also looks at all that the first update needs.
    async fn compile(definition: v1::Definition, lake: &Lake, runs_at_once: bool) -> Result<Arc<Self>> {
        let compile = async |definition, flow_keys| {
            let compile = move || {
                let pipeline = alluvium_pipeline::compile_with_keys(&definition, &flow_keys)?;
                Ok::<_, Error>(Self {
                    id: world::uuid().to_string(),
                    definition,
                    pipeline,
                    flow_keys,
                    glance: None.into(),
                })
            };
            tokio::task::spawn_blocking(compile).await?
        };
        let plain = compile(definition, FlowKeys::new()).await?;
        let glance = if runs_at_once { Some(lake.glance(&plain.pipeline).await) } else { None };
        let keys = lake.flow_keys(&plain.pipeline).await?;
        let compiled = if keys.is_empty() { plain } else { compile(plain.definition, keys).await? };
        Ok(Arc::new(Self { glance: glance.into(), ..compiled }))
    }

    pub fn for_workers(&self) -> v1::GetDefinitionResponse {
        v1::GetDefinitionResponse { definition: Some(self.definition.clone()), flow_keys: self.flow_keys.clone() }
    }

    fn all_sources(&self) -> impl Iterator<Item = &Source> {
        self.pipeline.tables.iter().flat_map(|table| &table.flows).flat_map(|flow| &flow.input.sources)
    }

    /// The graph as users see it, without the hidden tables between theirs.
    pub fn describe(&self) -> v1::GetPipelineResponse {
        let dataset = |table: &Table| {
            let sources = self.sources(table);
            v1::Dataset {
                name: table.name.to_string(),
                kind: table.kind_name().to_owned(),
                sql: table.statements.iter().map(|statement| format!("{};", statement.source())).join("\n\n"),
                inputs: sources.iter().filter_map(|source| source.table()).map(ToString::to_string).unique().collect(),
                sources: sources
                    .iter()
                    .filter(|source| source.is_outside() && source.table().is_none())
                    .map(|source| source.key())
                    .unique()
                    .collect(),
                quarantine: table.quarantine().map(|name| name.to_string()).unwrap_or_default(),
            }
        };
        let tables = self.pipeline.tables.iter().filter(|table| !table.name.is_staging()).map(dataset).collect();
        v1::GetPipelineResponse { definition: Some(self.definition.clone()), tables }
    }

    fn sources<'a>(&'a self, table: &'a Table) -> Vec<&'a Source> {
        let hidden = |source: &Source| match source.table()? {
            TableRef::Named(name) if name.is_staging() => self.pipeline.tables.iter().find(|table| table.name == *name),
            _ => None,
        };
        let sources = table.flows.iter().flat_map(|flow| &flow.input.sources);
        sources.flat_map(|source| hidden(source).map_or_else(|| vec![source], |table| self.sources(table))).collect()
    }
}

impl Catalog {
    /// Compiles and checks it, and stores nothing.
    pub(crate) async fn accept(&self, mut definition: v1::Definition, replaces: bool) -> Result<Arc<Deployed>> {
        definition.trial.take_if(|_| self.config.mode != Mode::Trial);
        // A test has no storage to find them in.
        if self.config.mode != Mode::Trial {
            definition.saved.clear();
        }
        if definition.name.trim().is_empty()
            || definition.name.len() > MAX_NAME_BYTES
            || definition.name.contains(char::is_control)
        {
            return Err(Error::invalid(format!(
                "a pipeline needs a name of up to {MAX_NAME_BYTES} bytes, on one line"
            )));
        }
        let lake = self.lake.trusting(std::time::Instant::now());
        let compile = Deployed::compile(definition, &lake, self.config.mode == Mode::Run);
        let (mut deployed, ()) = tokio::try_join!(compile, self.committer.check_store())?;
        if let Some(definition) = lake.with_saved(&deployed.definition, &deployed.pipeline).await? {
            deployed = Deployed::compile(definition, &lake, false).await?;
        }
        if deployed.pipeline.finds_tables() {
            deployed =
                Deployed::compile(self.with_found_tables(deployed.definition.clone()).await?, &lake, false).await?;
        }
        lake.check_pipeline(&deployed.pipeline, &mut Default::default()).await?;
        self.check_queues(&deployed).await?;
        if self.config.mode == Mode::Server && !replaces {
            self.check_same_project(&deployed).await?;
        }
        Ok(deployed)
    }

    pub(crate) async fn store(&self, definition: v1::Definition, replaces: bool) -> Result<Arc<Deployed>> {
        let deployed = self.accept(definition, replaces).await?;
        let name = &deployed.definition.name;
        // A run brings its Python each time, and the database may lie in the lake, where a key in the code must not go.
        let mut kept = deployed.definition.clone();
        if let Some(program) = kept.program.as_mut().filter(|_| self.config.mode == Mode::Run) {
            program.files.clear();
        }
        if self.database.pipeline(name).await?.as_ref() != Some(&kept) {
            self.database.store_pipeline(&kept).await?;
            self.history.event(Event::new(Level::Info, "deployed", name, format!("`{name}` has a new definition")));
        }
        let mut pipelines = self.pipelines.lock();
        let same = pipelines
            .get(name)
            .filter(|known| known.definition == deployed.definition && known.flow_keys == deployed.flow_keys)
            .cloned();
        Ok(pipelines.entry(name.clone()).insert_entry(same.unwrap_or(deployed)).get().clone())
    }

    /// Two projects may well have files of the same name. One that was only moved keeps most of its tables.
    async fn check_same_project(&self, new: &Deployed) -> Result<()> {
        let old = match self.deployed(&new.definition.name).await {
            Err(error) if !error.is_passing() => return Ok(()),
            old => old?,
        };
        let names: Vec<_> =
            old.pipeline.tables.iter().map(|table| &table.name).filter(|name| !name.is_hidden()).collect();
        let kept = names.iter().filter(|name| new.pipeline.writes(name)).count();
        if old.definition.base_path == new.definition.base_path || 2 * kept > names.len() || names.is_empty() {
            return Ok(());
        }
        let v1::Definition { name, base_path, .. } = &old.definition;
        let error = Error::failed(format!("there is already a pipeline `{name}`, from {base_path}, with other tables"));
        Err(error.with_help("give this one another name with --name, or deploy it with --replace"))
    }

    async fn check_queues(&self, new: &Deployed) -> Result<()> {
        let queues: BTreeSet<_> = new.all_sources().filter_map(Source::queue).collect();
        let all = if queues.is_empty() { Vec::new() } else { self.all_deployed().await? };
        let shares =
            |other: &&Arc<Deployed>| other.all_sources().filter_map(Source::queue).any(|queue| queues.contains(queue));
        let Some(other) = all.iter().filter(|other| other.definition.name != new.definition.name).find(shares) else {
            return Ok(());
        };
        let error = Error::invalid(format!(
            "the pipeline `{}` reads the same queue, and each would take the other's messages",
            other.definition.name
        ));
        Err(error.with_help("give every flow a queue of its own, or delete that pipeline"))
    }

    /// One that no longer compiles is left out.
    pub(crate) async fn all_deployed(&self) -> Result<Vec<Arc<Deployed>>> {
        let mut all = Vec::new();
        for name in self.database.names().await? {
            match self.deployed(&name).await {
                Err(error) if !error.is_passing() => {}
                deployed => all.push(deployed?),
            }
        }
        Ok(all)
    }

    /// The pipeline that declares a table. Of several, the one that has written it.
    pub(crate) async fn owner(&self, name: &TableName) -> Result<Arc<Deployed>> {
        let all = self.all_deployed().await?;
        let mut declaring: Vec<_> =
            all.iter().filter(|deployed| deployed.pipeline.tables.iter().any(|table| table.name == *name)).collect();
        if declaring.len() > 1 {
            let table = self.lake.table(name)?;
            let checkpoint = table.checkpoint(table.latest().await?.as_deref()).await?;
            declaring.sort_by_key(|deployed| checkpoint.owner.as_ref() != Some(&deployed.pipeline.name));
        }
        declaring.first().map(|deployed| Arc::clone(deployed)).ok_or_else(|| {
            let known = all.iter().flat_map(|deployed| &deployed.pipeline.tables).map(|table| table.name.as_str());
            let help =
                did_you_mean(name.as_str(), known).unwrap_or(format!("deploy one with CREATE STREAMING TABLE {name}"));
            Error::new(Kind::NotFound, format!("no deployed pipeline has a table `{name}`")).with_help(help)
        })
    }

    pub(crate) async fn deployed(&self, name: &str) -> Result<Arc<Deployed>> {
        if let Some(deployed) = self.pipelines.lock().get(name) {
            return Ok(deployed.clone());
        }
        let Some(definition) = self.database.pipeline(name).await? else {
            let help = did_you_mean(name, self.database.names().await?).unwrap_or_else(|| "deploy it first".to_owned());
            return Err(Error::new(Kind::NotFound, format!("there is no pipeline `{name}`")).with_help(help));
        };
        let deployed = Deployed::compile(definition, &self.lake, false).await?;
        // A guest is not told of deployments, so it must not remember any.
        if self.config.mode == Mode::Guest {
            return Ok(deployed);
        }
        Ok(self.pipelines.lock().entry(name.to_owned()).or_insert(deployed).clone())
    }
}
