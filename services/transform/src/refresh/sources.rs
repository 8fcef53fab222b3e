//! A view's sources, at the versions that one refresh reads.

use std::collections::BTreeMap;
use std::sync::Arc;

use alluvium_api::Result;
use alluvium_lake::checkpoint::Position;
use alluvium_pipeline::Source;
use alluvium_worker::inputs::Inputs;
use alluvium_worker::{FlowJob, Intake};
use datafusion::catalog::TableProvider;

/// Each with the key of its position, in the flow's order.
pub(super) struct Sources(pub Vec<(String, Intake)>);

impl Sources {
    /// `None` if one is a folder without files, whose columns cannot be known yet.
    pub async fn open(job: &FlowJob) -> Result<Option<Self>> {
        let mut opened = Vec::new();
        for (key, source) in keyed(job) {
            let intake = Inputs::of(job).whole(source).await.map_err(|error| source.span.blame(error))?;
            let Some(intake) = intake else { return Ok(None) };
            opened.push((key, intake));
        }
        Ok(Some(Self(opened)))
    }

    pub fn providers(&self) -> Vec<Arc<dyn TableProvider>> {
        self.0.iter().map(|(_, intake)| intake.provider.clone()).collect()
    }

    pub fn positions(&self) -> BTreeMap<String, Position> {
        self.0.iter().map(|(key, intake)| (key.clone(), intake.position.clone())).collect()
    }
}

/// Whether the flow has run, and every source is as it was then.
pub(super) async fn are_unchanged(job: &FlowJob) -> Result<bool> {
    for (key, source) in keyed(job) {
        let is_at = Inputs::of(job).is_at(source, job.before.sources.get(&key)).await;
        if !is_at.map_err(|error| source.span.blame(error))? {
            return Ok(false);
        }
    }
    Ok(job.before.batches > 0)
}

/// A query may read one table at two versions, or one folder with two sets of options. Each has a position of its own.
fn keyed(job: &FlowJob) -> Vec<(String, &Source)> {
    let sources = &job.flow().input.sources;
    let key = |index: usize, key: String| {
        if sources[..index].iter().any(|earlier| earlier.key() == key) { format!("{key} #{index}") } else { key }
    };
    sources.iter().enumerate().map(|(index, source)| (key(index, source.key()), source)).collect()
}
