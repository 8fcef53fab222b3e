//! Writing to a Delta log. A commit is a put-if-absent of the next version, and is never judged by the store's answer alone.

use std::sync::Arc;

use alluvium_api::{Error, Result, layers};
use bytes::Bytes;
use deltalake_core::logstore::{StorageConfig, default_logstore};
use object_store::prefix::PrefixStore;

use crate::{Action, Location, Table, Version};

const ATTEMPTS: u32 = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Committed,
    /// Another writer has that version.
    Lost,
}

impl Table {
    /// After an error the commit may or may not be in the log, so its files must be left where they are.
    /// The actions must hold a unique id, by which we know our commit from another's.
    pub async fn commit(&self, version: Version, actions: &[Action]) -> Result<Outcome> {
        let mut text = Vec::new();
        for action in actions {
            serde_json::to_writer(&mut text, action)?;
            text.push(b'\n');
        }
        let (file, text) = (self.log.commit_file(version)?, Bytes::from(text));
        let mut attempt = 0;
        loop {
            let Err(answer) = file.create(text.clone()).await else { return Ok(Outcome::Committed) };
            // A time-out can follow a put that landed, and "exists" can follow one that did not.
            if let Some(stored) = file.read().await? {
                return Ok(if stored == text { Outcome::Committed } else { Outcome::Lost });
            }
            let error = match answer {
                object_store::Error::AlreadyExists { .. } => {
                    Error::unavailable("the store says that it exists, and has none")
                }
                other => other.into(),
            };
            attempt += 1;
            if !error.is_passing() || attempt == ATTEMPTS {
                return Err(error.context(format!("cannot commit version {version} of `{}`", self.name)));
            }
            tokio::time::sleep(layers::pause_before(attempt)).await;
        }
    }

    /// Writes a log checkpoint, so that readers need not replay the commits up to `version`.
    pub async fn write_log_checkpoint(&self, version: Version) -> Result<()> {
        let (url, root) = (self.log.0.folder_url().join("..")?, self.root.store().clone());
        let home = object_store::path::Path::from_url_path(url.path())?;
        let log =
            default_logstore(Arc::new(PrefixStore::new(root.clone(), home)), root, &url, &StorageConfig::default());
        let engine = log.engine(None);
        let write = move || {
            let snapshot =
                delta_kernel::Snapshot::builder_for(url).at_version(version as u64).build(engine.as_ref())?;
            snapshot.checkpoint(engine.as_ref(), None).map(drop)
        };
        Ok(tokio::task::spawn_blocking(write).await??)
    }
}

impl Location {
    /// Fails unless the store refuses to create one key twice, which every commit relies on.
    pub async fn check_put_if_absent(&self) -> Result<()> {
        let probe = self.child(&format!("_catalog/probe-{:016x}", crate::unique_id()))?;
        probe
            .create("first".into())
            .await
            .map_err(|error| Error::from(error).context(format!("cannot write to {self}")))?;
        let second = probe.create("second".into()).await;
        probe.delete().await?;
        match second {
            Err(object_store::Error::AlreadyExists { .. }) => Ok(()),
            Err(other) => Err(other.into()),
            Ok(()) => Err(Error::failed(format!(
                "the store at {self} lets one key be created twice, so two commits could overwrite each other"
            ))
            .with_help("use a store that honours conditional writes (If-None-Match)")),
        }
    }
}
