//! A change as the contract in `proto/` has it.

use std::collections::BTreeMap;

use alluvium_api::v1;
use alluvium_core::{ChangeId, CheckpointId, Error, ProgressId, Result};
use alluvium_delta::{DataFile, Snapshot, Vector};
use serde::de::DeserializeOwned;

use crate::{Change, Isolation};

impl Change {
    /// `started_from` is where the flow stood when the work began.
    pub fn propose(&self, base: Option<&Snapshot>, started_from: ProgressId) -> Result<v1::Proposal> {
        Ok(v1::Proposal {
            table_id: base.map(|base| base.id().to_owned()).unwrap_or_default(),
            base_version: base.map(|base| base.version),
            base_checkpoint: started_from.0,
            change: Some(self.to_message()?),
        })
    }

    pub fn to_message(&self) -> Result<v1::Change> {
        let files = |files: &[DataFile]| files.iter().map(file_to_message).collect();
        let isolation = match self.isolation {
            Isolation::Files => v1::Isolation::Files,
            Isolation::BlindAppends => v1::Isolation::BlindAppends,
            Isolation::Rows => v1::Isolation::Rows,
            Isolation::Table => v1::Isolation::Table,
        };
        let flow = self
            .flow
            .as_ref()
            .map(|(key, state)| serde_json::to_vec(state).map(|state| v1::FlowProgress { key: key.clone(), state }));
        Ok(v1::Change {
            id: self.id.0,
            operation: self.operation.clone(),
            isolation: isolation.into(),
            metadata: self.metadata.as_ref().map(serde_json::to_vec).transpose()?,
            added: files(&self.added),
            kept: files(&self.kept),
            removed: files(&self.removed),
            compacted: files(&self.compacted),
            compacted_into: files(&self.compacted_into),
            feed: files(&self.feed),
            flow: flow.transpose()?,
            state: self.state.as_ref().map(serde_json::to_vec).transpose()?,
            restores: self.restores,
            rewind: self.rewind.map(|id| id.0),
            quarantine: self.quarantine.as_ref().map(|staged| staged.to_message().map(Box::new)).transpose()?,
        })
    }

    pub fn from_message(message: v1::Change) -> Result<Self> {
        let files = |files: Vec<v1::DataFile>| files.into_iter().map(file_from_message).collect();
        let isolation = match message.isolation() {
            v1::Isolation::Unspecified => return Err(Error::invalid("the proposal does not say its isolation")),
            v1::Isolation::Files => Isolation::Files,
            v1::Isolation::BlindAppends => Isolation::BlindAppends,
            v1::Isolation::Rows => Isolation::Rows,
            v1::Isolation::Table => Isolation::Table,
        };
        Ok(Self {
            id: ChangeId(message.id),
            operation: message.operation,
            isolation,
            metadata: message.metadata.as_deref().map(stored).transpose()?,
            added: files(message.added),
            kept: files(message.kept),
            removed: files(message.removed),
            compacted: files(message.compacted),
            compacted_into: files(message.compacted_into),
            feed: files(message.feed),
            flow: message.flow.map(|flow| stored(&flow.state).map(|state| (flow.key, state))).transpose()?,
            state: message.state.as_deref().map(stored).transpose()?,
            restores: message.restores,
            rewind: message.rewind.map(CheckpointId),
            quarantine: message.quarantine.map(|staged| Self::from_message(*staged).map(Box::new)).transpose()?,
        })
    }
}

fn stored<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|error| Error::invalid(format!("the proposal cannot be read: {error}")))
}

pub fn file_to_message(file: &DataFile) -> v1::DataFile {
    let texts = |texts: &BTreeMap<String, Option<String>>| {
        texts.iter().map(|(name, text)| (name.clone(), v1::NullableText { text: text.clone() })).collect()
    };
    v1::DataFile {
        path: file.path.clone(),
        partition_values: texts(&file.partition_values),
        size: file.size,
        modification_time: file.modification_time,
        stats: file.stats.clone(),
        tags: texts(&file.tags),
        deletion_vector: file.deletion_vector.clone().map(|vector| v1::DeletionVector {
            storage_type: vector.storage_type,
            path_or_inline: vector.path_or_inline_dv,
            offset: vector.offset,
            size: vector.size_in_bytes,
            cardinality: vector.cardinality,
        }),
        data_change: file.data_change,
    }
}

pub fn file_from_message(file: v1::DataFile) -> DataFile {
    let texts =
        |texts: BTreeMap<String, v1::NullableText>| texts.into_iter().map(|(name, it)| (name, it.text)).collect();
    DataFile {
        path: file.path,
        partition_values: texts(file.partition_values),
        size: file.size,
        modification_time: file.modification_time,
        stats: file.stats,
        tags: texts(file.tags),
        deletion_vector: file.deletion_vector.map(|vector| Vector {
            storage_type: vector.storage_type,
            path_or_inline_dv: vector.path_or_inline,
            offset: vector.offset,
            size_in_bytes: vector.size,
            cardinality: vector.cardinality,
        }),
        data_change: file.data_change,
        ..DataFile::default()
    }
}
