//! Storing a file while it is still being made, so that it takes little memory and little is left to wait for at the end.

use std::collections::VecDeque;

use alluvium_core::{Error, Kind, Result};
use object_store::{MultipartUpload, ObjectStoreExt};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::Location;

const DISK_PART_BYTES: usize = 2 << 20;
/// Some stores want all parts but the last to have one size.
const CLOUD_PART_BYTES: usize = 8 << 20;
const CLOUD_PARTS_AT_ONCE: usize = 3;

pub struct Upload {
    target: Location,
    /// The lock only lets a writer be shared between threads.
    parts: Mutex<Option<Box<dyn MultipartUpload>>>,
    sending: VecDeque<AbortOnDropHandle<object_store::Result<()>>>,
}

impl Upload {
    pub fn new(target: Location) -> Self {
        Self { target, parts: Mutex::new(None), sending: VecDeque::new() }
    }

    /// Takes those of the file's next bytes that are worth storing now.
    pub async fn offer(&mut self, bytes: &mut Vec<u8>) -> Result<()> {
        let sent = self.send_whole_parts(bytes).await;
        self.unless_failed(sent).await
    }

    /// The file appears whole, and is durable when this returns.
    pub async fn finish(mut self, mut rest: Vec<u8>) -> Result<()> {
        if self.target.is_remote() {
            self.offer(&mut rest).await?;
        }
        if self.parts.get_mut().is_none() {
            return self.target.write_immutable(rest).await;
        }
        let completed = self.complete(rest).await;
        self.unless_failed(completed).await
    }

    async fn send_whole_parts(&mut self, bytes: &mut Vec<u8>) -> Result<()> {
        if !self.target.is_remote() && bytes.len() >= DISK_PART_BYTES {
            self.send(std::mem::take(bytes)).await?;
        }
        let whole = bytes.len() - bytes.len() % CLOUD_PART_BYTES;
        for part in bytes[..whole].chunks(CLOUD_PART_BYTES) {
            self.send(part.to_vec()).await?;
        }
        bytes.drain(..whole);
        Ok(())
    }

    async fn complete(&mut self, rest: Vec<u8>) -> Result<()> {
        if !rest.is_empty() {
            self.send(rest).await?;
        }
        self.wait(0).await?;
        if let Some(parts) = self.parts.get_mut() {
            parts.complete().await?;
        }
        Ok(())
    }

    async fn send(&mut self, bytes: Vec<u8>) -> Result<()> {
        self.wait(if self.target.is_remote() { CLOUD_PARTS_AT_ONCE - 1 } else { 0 }).await?;
        let Self { target, parts, sending } = self;
        let parts = match parts.get_mut() {
            Some(parts) => parts,
            none => {
                none.insert(target.persist(|| async { Ok(target.store.put_multipart(&target.path).await?) }).await?)
            }
        };
        sending.push_back(AbortOnDropHandle::new(tokio::spawn(parts.put_part(bytes.into()))));
        Ok(())
    }

    /// Until no more than `leave` parts are on their way.
    async fn wait(&mut self, leave: usize) -> Result<()> {
        while let Some(part) = (self.sending.len() > leave).then(|| self.sending.pop_front()).flatten() {
            part.await??;
        }
        Ok(())
    }

    /// A store keeps the parts of an upload that has failed until it is told to drop them.
    async fn unless_failed(&mut self, result: Result<()>) -> Result<()> {
        let Err(mut error) = result else { return Ok(()) };
        self.sending.clear();
        if let Some(mut parts) = self.parts.get_mut().take().filter(|_| self.target.is_remote()) {
            let _ = parts.abort().await;
            // The store took the first request, so it allows the write. When a reply is lost, it no longer knows the upload.
            error = Error::with_kind(error, Kind::Unavailable);
        }
        Err(error.context(format!("cannot write {}", self.target)))
    }
}

impl Location {
    /// Copies an object of this size to a place in any store.
    pub async fn copy_across(&self, size: u64, target: &Self) -> Result<()> {
        const PIECE: u64 = 8 << 20;
        if self.is_remote() && self.base == target.base {
            return self.copy_to(target).await;
        }
        let (mut upload, mut bytes) = (Upload::new(target.clone()), Vec::new());
        for start in (0..size).step_by(PIECE as usize) {
            let piece = start..size.min(start + PIECE);
            bytes.extend_from_slice(&self.read_ranges(&[piece], &Default::default()).await?[0]);
            upload.offer(&mut bytes).await?;
        }
        upload.finish(bytes).await
    }
}
