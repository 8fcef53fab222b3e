//! Rows that a refresh has computed and will read again: in memory while there is room, and then in a temporary file.

use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use alluvium_core::{Batches, Error, Result, rows};
use alluvium_delta::exec::RowsExec;
use alluvium_views::Rows;
use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt};
use tempfile::NamedTempFile;

/// The bytes that are left to all the rows which one refresh holds. Clones share them.
#[derive(Debug, Clone)]
pub(super) struct Room(Arc<AtomicUsize>);

impl Room {
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(bytes.into()))
    }

    fn take(&self, bytes: usize) -> bool {
        self.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(bytes)).is_ok()
    }
}

#[derive(Debug)]
struct Content {
    batches: Vec<RecordBatch>,
    room: Room,
    taken: usize,
    /// The rows that follow the batches.
    overflow: Option<NamedTempFile>,
}

impl Drop for Content {
    fn drop(&mut self) {
        self.room.0.fetch_add(self.taken, Ordering::Relaxed);
    }
}

#[derive(Debug, Clone)]
pub(super) struct Held {
    schema: SchemaRef,
    content: Arc<Content>,
    count: usize,
    pub bytes: u64,
}

pub(super) struct Holder {
    schema: SchemaRef,
    content: Content,
    writer: Option<StreamWriter<BufWriter<File>>>,
    count: usize,
    bytes: u64,
}

impl Holder {
    pub fn new(schema: SchemaRef, room: &Room) -> Self {
        let content = Content { batches: Vec::new(), room: room.clone(), taken: 0, overflow: None };
        Self { schema, content, writer: None, count: 0, bytes: 0 }
    }

    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let bytes = rows::size_of(&batch);
        self.count += batch.num_rows();
        self.bytes += bytes as u64;
        let writer = match &mut self.writer {
            Some(writer) => writer,
            None if self.content.room.take(bytes) => {
                self.content.taken += bytes;
                self.content.batches.push(batch);
                return Ok(());
            }
            None => {
                let file = self.content.overflow.insert(NamedTempFile::with_prefix("alluvium-view-")?).reopen()?;
                self.writer.insert(StreamWriter::try_new_buffered(file, &self.schema)?)
            }
        };
        Ok(writer.write(&batch)?)
    }

    pub fn finish(self) -> Result<Held> {
        if let Some(mut writer) = self.writer {
            writer.finish()?;
            writer.flush()?;
        }
        Ok(Held { schema: self.schema, content: Arc::new(self.content), count: self.count, bytes: self.bytes })
    }
}

impl Rows for Held {
    fn count(&self) -> usize {
        self.count
    }

    fn read(&self) -> Batches {
        let open = |file: &NamedTempFile| {
            let batches = StreamReader::try_new(BufReader::new(file.reopen()?), None)?;
            Ok::<_, Error>(futures::stream::iter(batches).map_err(Error::from))
        };
        let overflow = futures::stream::iter(self.content.overflow.as_ref().map(open)).try_flatten();
        futures::stream::iter(self.content.batches.clone()).map(Ok).chain(overflow).boxed()
    }
}

#[async_trait]
impl TableProvider for Held {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
        let columns = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let (held, wanted) = (self.clone(), Arc::new(self.schema.project(&columns)?));
        Ok(RowsExec::plan(wanted, Some((self.count as u64, self.bytes)), move |_| {
            let columns = columns.clone();
            Ok(held.read().map(move |batch| Ok(batch?.project(&columns)?)).boxed())
        }))
    }
}
