//! Reaching the services: on a server, or started here for the length of one command.

use std::path::PathBuf;

use alluvium_api::v1::{self, Role};
use alluvium_api::{Catalog, Network, flight};
use alluvium_catalog::{Config, Memory, Mode};
use alluvium_core::{Batches, Error, Result};
use alluvium_flow::Lake;
use alluvium_store::{CloudSettings, Stores};
use arrow::datatypes::{Schema, SchemaRef};
use arrow_flight::Ticket;
use futures::StreamExt;
use serde_json::json;

use crate::arguments::{Keys, Storage, Target};
use crate::host::{Host, Setup};

const TEST_MEMORY: usize = 1 << 30;

/// What a command's own catalog does with the storage.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    RunsPipelines,
    RunsStatements,
    WritesNothing,
    /// It only reads the catalog's database, and makes none.
    ReadsDeployments,
}

pub(super) struct Connection {
    network: Network,
    server: String,
    host: Option<Host>,
    /// The arguments with which the Python client reaches a remote server.
    client: serde_json::Value,
}

impl Connection {
    pub fn remote(server: &str, keys: &Keys) -> Result<Self> {
        let (mut credentials, mut server) = (keys.read()?, server.to_owned());
        if let Some((token, exact)) = crate::owner::find(&server).filter(|_| credentials.token.is_none()) {
            (credentials.token, server) = (Some(token), exact);
        }
        let client =
            json!({"server": server, "token": credentials.token, "tls_ca": keys.tls_ca, "tls_name": keys.tls_name});
        Ok(Self { network: Network::new(credentials)?, server, host: None, client })
    }

    pub async fn open(target: &Target, access: Access) -> Result<Self> {
        if let Some(server) = target.server.as_ref().filter(|server| !server.is_empty()) {
            return Self::remote(server, &target.keys);
        }
        Self::own(setup(&target.storage, access)?).await
    }

    /// For a command that only looks at a pipeline.
    pub async fn for_checks(target: &Target, sources: &crate::project::Sources) -> Result<Self> {
        Self::open(target, if sources.python.is_empty() { Access::WritesNothing } else { Access::ReadsDeployments })
            .await
    }

    /// Its storage is a folder that is not there, and that nothing is written to.
    pub async fn without_storage() -> Result<Self> {
        let nowhere = std::env::temp_dir().join(format!("alluvium-{}", alluvium_core::world::uuid()));
        let lake = Lake::open(Stores::default(), &nowhere.to_string_lossy())?;
        Self::own(Setup::private(lake, TEST_MEMORY, Config { mode: Mode::Guest, ..Config::default() })).await
    }

    async fn own(setup: Setup) -> Result<Self> {
        let host = Host::start(setup).await?;
        Ok(Self { network: host.network.clone(), server: host.server.clone(), host: Some(host), client: json!(null) })
    }

    pub fn is_remote(&self) -> bool {
        self.host.is_none()
    }

    /// The arguments for the Python client. It reaches services in this process through the port of their `page`.
    pub fn for_a_client(&self, page: &str) -> serde_json::Value {
        let own = page.split_once("/#token=").map(|(server, token)| json!({"server": server, "token": token}));
        own.unwrap_or_else(|| self.client.clone())
    }

    /// `None` if there is no such pipeline, or it no longer compiles.
    pub async fn deployed(&self, name: &str) -> Result<Option<v1::Definition>> {
        let answer = self.catalog()?.get_pipeline(v1::GetPipelineRequest { pipeline: name.to_owned() }).await;
        match answer.map_err(Error::from) {
            Err(error) if error.is_passing() => Err(error),
            answer => Ok(answer.ok().and_then(|answer| answer.into_inner().definition)),
        }
    }

    /// The address of the web page.
    pub async fn page(&mut self) -> Result<String> {
        match &mut self.host {
            Some(host) => host.open_page().await,
            None => Ok(format!("{}/", self.server.split(',').next().unwrap_or_default())),
        }
    }

    /// For calls that may take long, or must not be repeated.
    pub fn catalog_once(&self) -> Result<Catalog> {
        Ok(Catalog::new(self.network.channel(&self.server)?))
    }

    pub fn catalog(&self) -> Result<Catalog> {
        self.network.catalog(&self.server)
    }

    /// The transform service's answer to a ticket.
    pub async fn rows(&self, ticket: Ticket) -> Result<(SchemaRef, Batches)> {
        let address = match &self.host {
            Some(_) => self.network.peer(&self.server, Role::Transform).await?,
            None if self.server.contains(',') => {
                // A statement is never sent twice, so a call that may be is what finds a catalog that answers.
                self.catalog()?.describe_cluster(v1::DescribeClusterRequest {}).await?;
                self.server.clone()
            }
            None => self.server.clone(),
        };
        let mut messages = self.network.flight(&address)?.do_get(ticket).await?.into_inner();
        let first =
            messages.message().await?.ok_or_else(|| Error::unavailable("the transform service gave no answer"))?;
        let warn = |report: v1::Report| report.warnings.iter().for_each(|warning| crate::display::warning(warning));
        Ok((
            Schema::try_from(&first)?.into(),
            flight::decode_reported(futures::stream::iter([Ok(first)]).chain(messages), warn),
        ))
    }

    /// Passes `result` on once this process's services have ended.
    pub async fn close<T>(self, result: T) -> T {
        if let Some(host) = self.host {
            host.close().await;
        }
        result
    }
}

pub(super) fn setup(storage: &Storage, access: Access) -> Result<Setup> {
    let variables =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let stores =
        Stores::new(CloudSettings::new(variables, storage.instance_credentials)).with_cache(storage.memory / 8);
    let lake = Lake::open(stores, &storage.storage)?;
    let memory = match storage.database.clone().filter(|url| !url.is_empty()) {
        _ if access == Access::WritesNothing => Memory::Nowhere,
        Some(url) => Memory::Postgres(url),
        None => Memory::Folder(storage.catalog_dir.clone().unwrap_or_else(|| default_folder(&lake))),
    };
    let memory = match memory {
        Memory::Folder(folder) if access == Access::ReadsDeployments && !folder.is_dir() => Memory::Nowhere,
        memory => memory,
    };
    let mode = if access == Access::RunsPipelines { Mode::Run } else { Mode::Guest };
    let (retention, webhook) = (storage.history_retention, storage.webhook.clone().filter(|url| !url.is_empty()));
    Ok(Setup::private(lake, storage.memory, Config { memory, mode, retention, webhook, ..Config::default() }))
}

/// SQLite needs a disk, so a storage in the cloud has its database among the user's own files.
fn default_folder(lake: &Lake) -> PathBuf {
    if let Some(root) = lake.root.on_disk() {
        return root.join("_catalog");
    }
    let home = || std::env::home_dir().unwrap_or_default().join(".local/state");
    let name: String = url::form_urlencoded::byte_serialize(lake.root.to_string().as_bytes()).collect();
    std::env::var_os("XDG_STATE_HOME").map_or_else(home, PathBuf::from).join("alluvium").join(name)
}
