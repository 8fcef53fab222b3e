//! A table at one version.

use std::collections::HashMap;
use std::sync::Arc;

use alluvium_core::{CheckpointId, Error, Result};

use crate::{Action, DataFile, Metadata, Protocol, Shape, Version};

/// Snapshots share all but what differs between them, so the next one costs what its commit holds.
type Files = rpds::HashTrieMapSync<Arc<str>, Arc<DataFile>>;

#[derive(Debug, Clone)]
pub struct Snapshot {
    pub version: Version,
    pub protocol: Protocol,
    pub shape: Arc<Shape>,
    /// The live files, by their decoded path.
    files: Files,
    transactions: HashMap<String, i64>,
}

impl Snapshot {
    pub fn id(&self) -> &str {
        &self.shape.metadata.id
    }

    /// The live files in the order of their rows' arrival. Every process gets the same order.
    pub fn files(&self) -> Vec<Arc<DataFile>> {
        let mut files: Vec<_> = self.files.values().cloned().collect();
        sort_by_arrival(&mut files);
        files
    }

    pub fn is_live(&self, file: &DataFile) -> bool {
        self.files.get(&*file.key()).is_some_and(|live| live.is_same(file))
    }

    pub fn transaction(&self, app_id: &str) -> Option<i64> {
        self.transactions.get(app_id).copied()
    }

    pub fn checkpoint_id(&self) -> Option<CheckpointId> {
        self.transaction(crate::Txn::CHECKPOINT).map(CheckpointId)
    }

    pub fn file_count(&self) -> usize {
        self.files.size()
    }

    pub fn bytes(&self) -> u64 {
        self.files.values().map(|file| file.size).sum()
    }

    /// `None` if a file has no statistics.
    pub fn rows(&self) -> Option<u64> {
        self.files.values().map(|file| file.live_rows()).sum()
    }
}

pub(crate) fn sort_by_arrival(files: &mut [Arc<DataFile>]) {
    files.sort_by_cached_key(|file| {
        (file.ordinals().map(|ordinals| ordinals.first), file.modification_time, file.path.clone())
    });
}

/// Folds commits into a snapshot.
#[derive(Default)]
pub(crate) struct Replay {
    protocol: Option<Protocol>,
    shape: Option<Arc<Shape>>,
    metadata: Option<Metadata>,
    files: Files,
    transactions: HashMap<String, i64>,
}

impl Replay {
    pub fn from(snapshot: &Snapshot) -> Self {
        let Snapshot { protocol, shape, files, transactions, .. } = snapshot.clone();
        Self { protocol: Some(protocol), shape: Some(shape), metadata: None, files, transactions }
    }

    /// A commit's actions have no order, so a `remove` takes out only the very file and vector that it names.
    pub fn apply(&mut self, actions: Vec<Action>) {
        for action in actions {
            self.protocol = action.protocol.or(self.protocol.take());
            self.metadata = action.meta_data.or(self.metadata.take());
            self.transactions.extend(action.txn.map(|txn| (txn.app_id, txn.version)));
            if let Some(file) =
                action.remove.filter(|file| self.files.get(&*file.key()).is_some_and(|live| live.is_same(file)))
            {
                self.files.remove_mut(&*file.key());
            }
            if let Some(file) = action.add {
                self.files.insert_mut(file.key().into(), Arc::new(file));
            }
        }
    }

    pub fn finish(self, version: Version) -> Result<Snapshot> {
        let protocol = self.protocol.ok_or_else(|| Error::failed("its log has no protocol"))?;
        protocol.check_readable()?;
        let shape = self.metadata.map(Shape::new).transpose()?.map(Arc::new).or(self.shape);
        let shape = shape.ok_or_else(|| Error::failed("its log has no metadata"))?;
        Ok(Snapshot { version, protocol, shape, files: self.files, transactions: self.transactions })
    }
}
