//! When several flows stream one table, each of its batches is decoded once for all of them.

use std::sync::Arc;

use alluvium_core::{Error, Result};
use alluvium_delta::Scan;
use alluvium_pipeline::TableRef;
use datafusion::catalog::TableProvider;
use datafusion::datasource::MemTable;
use futures::TryStreamExt;

use crate::FlowJob;
use crate::runtime::decoded::REMEMBERED;

pub(crate) async fn share(job: &FlowJob, table: &TableRef, scan: Scan) -> Result<Arc<dyn TableProvider>> {
    let sources = job.pipeline.tables.iter().flat_map(|table| &table.flows).flat_map(|flow| &flow.input.sources);
    let readers = sources.filter(|source| source.stream && source.table() == Some(table)).count();
    let room = job.worker.resources.buffer_bytes / REMEMBERED;
    let stored: u64 = scan.parts.iter().map(|part| part.file.size).sum();
    let is_whole = scan.parts.iter().all(|part| matches!(part.rows, alluvium_delta::Rows::Live));
    if readers < 2 || !is_whole || scan.parts.is_empty() || stored > room as u64 / 2 {
        return Ok(Arc::new(scan));
    }
    let files: Vec<_> = scan.parts.iter().map(|part| (&part.file.path, &part.file.deletion_vector)).collect();
    let shared = job.worker.decoded.entry(format!(
        "{} {files:?} {} {}",
        scan.reader.root,
        scan.reader.shape.metadata.schema_string,
        scan.schema.fields().len()
    ));
    let decode = || async {
        let mut rows = scan.rows(scan.schema.clone(), job.worker.resources.engine.session(1, 0).context());
        let (mut batches, mut held) = (Vec::new(), 0);
        while let Some(batch) = rows.try_next().await? {
            held += batch.get_array_memory_size();
            if held > room {
                return Ok(None);
            }
            batches.push(batch);
        }
        Ok::<_, Error>(Some(Arc::new(MemTable::try_new(scan.schema.clone(), vec![batches])?) as _))
    };
    let decoded = shared.get_or_try_init(decode).await?.clone();
    Ok(decoded.unwrap_or_else(|| Arc::new(scan)))
}
