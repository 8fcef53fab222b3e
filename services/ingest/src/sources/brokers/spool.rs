//! The messages of one batch. They are kept, because a query may scan them twice and a broker may not give them twice.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use alluvium_core::{Batches, Error, Result, rows};
use alluvium_worker::{FlowJob, Scannable, Worker};
use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use futures::{StreamExt, stream};

#[derive(Clone)]
pub struct Spool {
    schema: SchemaRef,
    parts: Vec<Part>,
    bytes: u64,
    memory: u64,
    /// The batch takes all input. What does not fit in memory goes to a temporary file.
    is_unlimited: bool,
    file: Option<Arc<File>>,
}

#[derive(Clone)]
enum Part {
    Held(RecordBatch),
    Spilled { file: Arc<File>, start: u64, length: usize },
}

impl Spool {
    pub fn new(schema: SchemaRef, job: &FlowJob) -> Self {
        let memory = job.worker.resources.buffer_bytes as u64;
        Self { schema, parts: Vec::new(), bytes: 0, memory, is_unlimited: job.task.unlimited, file: None }
    }

    /// For a part of the messages, which is passed on as soon as it is full. A few such spools share the memory.
    pub fn at_most(schema: SchemaRef, worker: &Worker, bytes: u64) -> Self {
        let memory = bytes.min(worker.resources.buffer_bytes as u64 / 4);
        Self { schema, parts: Vec::new(), bytes: 0, memory, is_unlimited: false, file: None }
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    pub fn is_full(&self) -> bool {
        !self.is_unlimited && self.bytes >= self.memory
    }

    pub fn push(&mut self, columns: Vec<ArrayRef>) -> Result<()> {
        let conform = |(column, field): (ArrayRef, &Arc<arrow::datatypes::Field>)| {
            rows::conform(&column, field.data_type(), rows::Pairing::ByPosition)
        };
        let batch = RecordBatch::try_new(
            self.schema.clone(),
            columns.into_iter().zip(self.schema.fields()).map(conform).collect::<Result<_>>()?,
        )?;
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let fits = self.bytes < self.memory;
        self.bytes += rows::size_of(&batch) as u64;
        let part = if fits { Part::Held(batch) } else { self.spill(&batch)? };
        self.parts.push(part);
        Ok(())
    }

    fn spill(&mut self, batch: &RecordBatch) -> Result<Part> {
        let file = match &self.file {
            Some(file) => file.clone(),
            None => self.file.insert(Arc::new(tempfile::tempfile()?)).clone(),
        };
        let mut writer = StreamWriter::try_new(Vec::new(), &self.schema)?;
        writer.write(batch)?;
        let (bytes, start) = (writer.into_inner()?, file.metadata()?.len());
        file.write_all_at(&bytes, start)?;
        Ok(Part::Spilled { file, start, length: bytes.len() })
    }

    pub fn batches(&self) -> Batches {
        let load = |part| match part {
            Part::Held(batch) => Ok(batch),
            Part::Spilled { file, start, length } => {
                let mut bytes = vec![0; length];
                file.read_exact_at(&mut bytes, start)?;
                Ok(StreamReader::try_new(&bytes[..], None)?
                    .next()
                    .ok_or_else(|| Error::internal("a spilled batch is empty"))??)
            }
        };
        stream::iter(self.parts.clone()).map(load).boxed()
    }
}

impl Scannable for Spool {
    fn columns(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn rows(&self, _: SchemaRef, projection: Vec<usize>) -> Result<Batches> {
        Ok(self.batches().map(move |batch| Ok(batch?.project(&projection)?)).boxed())
    }
}
