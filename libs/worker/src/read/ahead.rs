//! Fetching what the next tables' batches will look up, while this batch waits for the store.
//!
//! It only fills this process's cache, so it passes over tables that the process does not know, and its errors mean nothing.

use std::sync::Arc;

use alluvium_core::{Result, rows};
use alluvium_delta::{Reader, Snapshot, Table};
use alluvium_flow::Checkpoints;
use alluvium_pipeline::TableRef;

use crate::FlowJob;

/// A table with more files is left alone, since its batch may need few of them.
const MOST_FILES: usize = 32;

/// For a batch that has rows. Returns at once.
pub(crate) fn fetch_for_readers(job: &FlowJob) {
    let (worker, own) = (&job.worker, TableRef::Named(job.dataset().name.clone()));
    if !worker.lake.root.is_remote() {
        return;
    }
    let readers = job.pipeline.tables.iter().filter(|table| table.inputs().contains(&own));
    for table in readers.filter_map(|reader| worker.lake.table(&reader.name).ok()) {
        if let Some(snapshot) = table.last_seen().filter(|_| worker.fetched.lock().insert(table.name.clone())) {
            tokio::spawn(fetch(table, snapshot));
        }
    }
}

async fn fetch(table: Arc<Table>, snapshot: Arc<Snapshot>) -> Result<()> {
    let state = &table.checkpoint(Some(&snapshot)).await?.state;
    let own_files = if state.keys.is_empty() { 0 } else { snapshot.file_count() };
    if own_files + state.files.len() > MOST_FILES {
        return Ok(());
    }
    let reader = Reader { root: table.root.clone(), shape: snapshot.shape.clone(), meter: Default::default() };
    let keys = state.keys.iter().filter_map(|key| reader.shape.schema.field_with_name(key).ok().cloned());
    let (keys, own) = (rows::schema(keys), if own_files > 0 { snapshot.files() } else { Vec::new() });
    let files = own.into_iter().chain(state.files.iter().cloned().map(Arc::new));
    futures::future::try_join_all(files.map(|file| reader.fetch_ahead(file, keys.clone()))).await?;
    Ok(())
}
