//! Running a pipeline's Python again before an update, so that it sees today's files and rows.

use std::collections::BTreeSet;
use std::sync::Arc;

use alluvium_api::v1::{self, State};
use alluvium_core::{Error, Result};

use crate::deploy::Deployed;
use crate::history::{Event, Level};
use crate::{Catalog, Mode};

impl Catalog {
    /// Returns the update's id. Other pipelines can be started and stopped meanwhile.
    pub(crate) async fn start_afresh(self, mut request: v1::StartUpdateRequest) -> Result<String> {
        let name = request.pipeline.clone();
        let mut deployed = self.deployed(&name).await?;
        let program = &request.definition.as_ref().unwrap_or(&deployed.definition).program;
        let runs_python = program.is_some() && alluvium_interpreter::check_allowed().is_ok();
        if runs_python && self.config.mode != Mode::Guest && self.running_update(&name).is_none() {
            // A run's Python has only just been run.
            if let Some(given) = request.definition.clone() {
                deployed = self.accept(given, false).await?;
            } else if self.config.mode == Mode::Server {
                deployed = self.translate_again(deployed, &mut request).await?;
            }
            let is_whole = request.refresh.is_empty() && request.full_refresh.is_empty() && !request.full_refresh_all;
            // A table that the Python looks at may itself rest on a look at another.
            let mut rounds = 0;
            while is_whole && rounds < looks_at(&deployed).len() {
                let first = v1::StartUpdateRequest {
                    pipeline: name.clone(),
                    refresh: with_inputs(&deployed),
                    definition: request.definition.clone(),
                    ..Default::default()
                };
                let id = self.step(|catalog| catalog.start(first)).await?;
                let Some(update) = self.latest_update(&name) else { break };
                match update.ended().await {
                    State::Done => {}
                    // The whole update meets the failure again, and still does all that does not rest on it.
                    State::Failed => break,
                    _ => return Ok(id),
                }
                let latest = if request.definition.is_some() { deployed.clone() } else { self.deployed(&name).await? };
                let before = std::mem::replace(&mut deployed, self.translate_again(latest, &mut request).await?);
                rounds = if before.definition == deployed.definition { usize::MAX } else { rounds + 1 };
            }
        }
        self.step(|catalog| catalog.start(request)).await
    }

    /// Gives the request a definition of its own with its parameters. Returns warnings.
    pub(crate) async fn fill_in(&self, request: &mut v1::StartUpdateRequest) -> Result<Vec<String>> {
        let mut definition = match request.definition.take() {
            Some(given) => given,
            None => self.deployed(&request.pipeline).await?.definition.clone(),
        };
        if definition.has_frozen_python {
            let error = Error::failed(
                "the pipeline is written in Python, which would have to run again to see the new parameters",
            );
            return Err(error
                .with_help("deploy it again with --set, or start the server with --allow-python and deploy it again"));
        }
        let python = definition.program.iter().flat_map(|program| &program.files);
        let is_used = |key: &str| {
            key.contains('.') || definition.files.iter().chain(python.clone()).any(|file| file.text.contains(key))
        };
        let unused = request.configuration.keys().filter(|key| !is_used(key));
        let mut warnings: Vec<_> =
            unused.map(|key| format!("the deployed pipeline does not use the parameter `{key}`")).collect();
        definition.configuration.append(&mut request.configuration);
        if definition.program.is_some() && alluvium_interpreter::check_allowed().is_ok() {
            let deployed = definition.files.clone();
            let result = self
                .run_program(v1::RunProgram { definition: Some(definition), deployed, ..Default::default() })
                .await?;
            warnings.extend(result.warnings);
            definition = result.definition.unwrap_or_default();
        }
        request.definition = Some(definition);
        Ok(warnings)
    }

    /// For a schedule, which has nobody to take an error.
    pub(crate) fn start_afresh_later(&self, request: v1::StartUpdateRequest) {
        let (catalog, name) = (self.clone(), request.pipeline.clone());
        tokio::spawn(async move {
            if let Err(error) = catalog.clone().start_afresh(request).await {
                catalog.alert_of_no_start(&name, error).await;
            }
        });
    }

    /// The result takes the place of the request's own definition, or else of the deployed one.
    async fn translate_again(&self, old: Arc<Deployed>, request: &mut v1::StartUpdateRequest) -> Result<Arc<Deployed>> {
        let (definition, deployed) = (Some(old.definition.clone()), old.definition.files.clone());
        let result = self.run_program(v1::RunProgram { definition, deployed, ..Default::default() }).await?;
        for warning in result.warnings {
            self.history.event(Event::new(Level::Warn, "warning", &old.definition.name, warning));
        }
        if let Some(own) = &mut request.definition {
            *own = result.definition.unwrap_or_default();
            return self.accept(own.clone(), false).await;
        }
        let store = async move |catalog: Self| {
            let present = catalog.deployed(&old.definition.name).await?;
            match result.definition {
                // What someone has deployed meanwhile is newer.
                Some(definition) if present.id == old.id => catalog.store(definition, true).await,
                _ => Ok(present),
            }
        };
        self.step(store).await
    }
}

fn looks_at(deployed: &Deployed) -> BTreeSet<usize> {
    let names = deployed.definition.program.iter().flat_map(|program| &program.looks_at);
    names.filter_map(|name| deployed.pipeline.find(name).ok()).collect()
}

fn with_inputs(deployed: &Deployed) -> Vec<String> {
    let (mut wanted, tables) = (looks_at(deployed), &deployed.pipeline.tables);
    for (index, table) in tables.iter().enumerate().rev() {
        if wanted.contains(&index) {
            wanted.extend(&table.upstream | &table.follows);
        }
    }
    wanted.into_iter().map(|index| tables[index].name.to_string()).collect()
}
