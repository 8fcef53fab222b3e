//! Storing a file while it is still being made.
//!
//! On a disk its start is written and synced early, so it takes no memory and little is left to wait for at the end. A cloud
//! store gets one request, because the parts of an upload that a killed process began would be kept, unseen, and billed.

use alluvium_api::{Error, Result};
use datafusion::common::runtime::SpawnedTask;
use object_store::{MultipartUpload, ObjectStoreExt};
use parking_lot::Mutex;

use crate::Location;

const PART_BYTES: usize = 2 << 20;

pub(crate) struct Upload {
    target: Location,
    /// The lock only lets a writer be shared between threads.
    parts: Mutex<Option<Box<dyn MultipartUpload>>>,
    sending: Option<SpawnedTask<object_store::Result<()>>>,
}

impl Upload {
    pub fn new(target: Location) -> Self {
        Self { target, parts: Mutex::new(None), sending: None }
    }

    /// Takes the next bytes of the file, if they are worth storing now.
    pub async fn offer(&mut self, bytes: &mut Vec<u8>) -> Result<()> {
        if bytes.len() < PART_BYTES || self.target.on_disk().is_none() {
            return Ok(());
        }
        self.send(std::mem::take(bytes)).await.map_err(|error| self.blame(error))
    }

    /// The file appears whole, and is durable when this returns.
    pub async fn finish(mut self, rest: Vec<u8>) -> Result<()> {
        if self.parts.get_mut().is_none() {
            return self.target.write(rest).await;
        }
        self.complete(rest).await.map_err(|error| self.blame(error))
    }

    async fn complete(&mut self, rest: Vec<u8>) -> Result<()> {
        self.send(rest).await?;
        self.wait().await?;
        if let Some(parts) = self.parts.get_mut() {
            parts.complete().await?;
        }
        Ok(())
    }

    async fn send(&mut self, bytes: Vec<u8>) -> Result<()> {
        self.wait().await?;
        let parts = match self.parts.get_mut() {
            Some(parts) => parts,
            none => none.insert(self.target.store().put_multipart(self.target.path()).await?),
        };
        self.sending = Some(SpawnedTask::spawn(parts.put_part(bytes.into())));
        Ok(())
    }

    async fn wait(&mut self) -> Result<()> {
        if let Some(part) = self.sending.take() {
            part.await??;
        }
        Ok(())
    }

    fn blame(&self, error: Error) -> Error {
        error.context(format!("cannot write {}", self.target))
    }
}
