//! Accepting a pipeline: it must compile, its inputs must exist, and its tables must be its own.

use std::sync::Arc;

use alluvium_api::{Error, Kind, Result, did_you_mean, v1};
use alluvium_pipeline::Pipeline;

use crate::Catalog;

const MAX_NAME_BYTES: usize = 200;

pub(crate) struct Deployed {
    /// What workers ask for the definition by, and cache it under.
    pub id: String,
    pub definition: v1::Definition,
    pub pipeline: Pipeline,
}

impl Deployed {
    async fn compile(definition: v1::Definition) -> Result<Arc<Self>> {
        let compile = move || {
            let pipeline = alluvium_pipeline::compile(&definition)?;
            Ok(Arc::new(Self { id: uuid::Uuid::new_v4().to_string(), definition, pipeline }))
        };
        tokio::task::spawn_blocking(compile).await?
    }
}

impl Catalog {
    pub(crate) async fn store(&self, definition: v1::Definition) -> Result<Arc<Deployed>> {
        if definition.name.trim().is_empty()
            || definition.name.len() > MAX_NAME_BYTES
            || definition.name.contains(char::is_control)
        {
            return Err(Error::invalid(format!(
                "a pipeline needs a name of up to {MAX_NAME_BYTES} bytes, on one line"
            )));
        }
        let deployed = Deployed::compile(definition).await?;
        self.lake.check_pipeline(&deployed.pipeline).await?;
        self.database.store_pipeline(&deployed.definition).await?;
        self.pipelines.lock().insert(deployed.definition.name.clone(), deployed.clone());
        Ok(deployed)
    }

    pub(crate) async fn deployed(&self, name: &str) -> Result<Arc<Deployed>> {
        if let Some(deployed) = self.pipelines.lock().get(name) {
            return Ok(deployed.clone());
        }
        let Some(definition) = self.database.pipeline(name).await? else {
            let help = did_you_mean(name, self.database.pipeline_names().await?)
                .unwrap_or_else(|| "deploy it first".to_owned());
            return Err(Error::new(Kind::NotFound, format!("there is no pipeline `{name}`")).with_help(help));
        };
        let deployed = Deployed::compile(definition).await?;
        Ok(self.pipelines.lock().entry(name.to_owned()).or_insert(deployed).clone())
    }
}
