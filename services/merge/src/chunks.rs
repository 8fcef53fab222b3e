//! Working through rows a part at a time, so that memory does not grow with the batch.

use alluvium_core::{Batches, Result, rows};
use alluvium_worker::Job;
use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use futures::TryStreamExt;

/// Well inside what one Arrow array of strings can hold.
const MAX_BYTES: usize = 32 << 20;
/// What is assumed of a row in memory, at the least and for each byte in its file.
const LEAST_ROW_BYTES: u64 = 128;
const EXPANSION: u64 = 4;

pub(crate) struct Chunks {
    schema: SchemaRef,
    rows: Batches,
    /// Rows that were read and belong to the next chunk.
    held: Vec<RecordBatch>,
    max_bytes: usize,
    pub max_rows: usize,
    /// The last chunk has been given out.
    pub is_done: bool,
}

impl Chunks {
    /// Each row may bring a row of the job's table into memory, however small it is itself.
    pub fn new(job: &Job, schema: SchemaRef, rows: Batches) -> Self {
        let max_bytes = (job.worker.resources.buffer_bytes / 4).min(MAX_BYTES);
        let stored = job.snapshot.as_ref().and_then(|snapshot| snapshot.bytes().checked_div(snapshot.rows()?));
        let max_rows = max_bytes / (stored.unwrap_or(0) * EXPANSION).max(LEAST_ROW_BYTES) as usize;
        Self { schema, rows, held: Vec::new(), max_bytes, max_rows, is_done: false }
    }

    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let mut batches = std::mem::take(&mut self.held);
        // As much again as was put back, so that a long run of one key is not copied over and over.
        let bytes_wanted = batches.iter().map(rows::size_of).sum::<usize>().max(self.max_bytes);
        let rows_wanted = batches.iter().map(RecordBatch::num_rows).sum::<usize>().max(self.max_rows).max(1);
        let (mut bytes, mut count) = (0, 0);
        while !self.is_done && bytes <= bytes_wanted && count < rows_wanted {
            match self.rows.try_next().await? {
                Some(batch) => {
                    (bytes, count) = (bytes + rows::size_of(&batch), count + batch.num_rows());
                    batches.push(batch);
                }
                None => self.is_done = true,
            }
        }
        Ok(Some(concat_batches(&self.schema, &batches)?).filter(|chunk| chunk.num_rows() > 0))
    }

    /// The rows will start the next chunk.
    pub fn put_back(&mut self, rows: RecordBatch) {
        self.held.push(rows);
    }
}
