//! What is asked of users' functions and sources.

use std::fs::File;
use std::io::{BufReader, Cursor};
use std::sync::Arc;

use alluvium_core::python::Function;
use alluvium_core::rows::{self, Pairing};
use alluvium_core::{Batches, Error, Result};
use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use futures::StreamExt;
use serde_json::json;
use tempfile::TempPath;

use crate::pool;

/// Gives a value for each row. Times without a zone are in `zone`.
pub fn apply(function: &Function, arguments: Vec<ArrayRef>, count: usize, zone: &str) -> Result<ArrayRef> {
    if count == 0 {
        return Ok(arrow::array::new_empty_array(&function.returns));
    }
    let field = |(place, values): (usize, &ArrayRef)| rows::field(format!("_{place}"), values.data_type().clone());
    let schema = rows::schema(arguments.iter().enumerate().map(field));
    let mut writer = StreamWriter::try_new(Vec::new(), &schema)?;
    writer.write(&rows::batch(&schema, arguments, count)?)?;
    let answer = pool::call(function, json!({"zone": zone}), &writer.into_inner()?)?;
    let result = StreamReader::try_new(Cursor::new(answer.body), None)?.next().transpose()?;
    let result = result.filter(|result| (result.num_columns(), result.num_rows()) == (1, count));
    let result =
        result.ok_or_else(|| Error::failed(format!("`{}` did not give one value for each row", function.label)))?;
    rows::conform(result.column(0), &function.returns, Pairing::ByName)
}

/// The rows that a source has given. They are in a file, so that they can be read again and need not fit in memory.
#[derive(Clone)]
pub struct Read {
    file: Arc<TempPath>,
    pub schema: SchemaRef,
    /// Where a stream stands after them, as JSON.
    pub offset: Option<String>,
    pub bytes: u64,
}

/// `range` is unset for all the rows. For a stream it has the offset to start after and the one to stop at, if there are any.
pub fn read(function: &Function, range: Option<[Option<&str>; 2]>, zone: &str) -> Result<Read> {
    let file = tempfile::NamedTempFile::new_in(crate::policy::temporary_folder()?)?.into_temp_path();
    let offset = pool::call(function, json!({"zone": zone, "range": range, "file": file.to_str()}), &[])?.offset;
    Ok(Read { bytes: std::fs::metadata(&file)?.len(), file: file.into(), schema: function.columns(), offset })
}

impl Read {
    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    /// The columns at `projection`, which make up `schema`.
    pub fn rows(&self, schema: SchemaRef, projection: Vec<usize>) -> Result<Batches> {
        if self.is_empty() {
            return Ok(futures::stream::empty().boxed());
        }
        let conform = move |batch: RecordBatch| {
            let columns = projection.iter().zip(schema.fields());
            let columns =
                columns.map(|(place, to)| rows::conform(batch.column(*place), to.data_type(), Pairing::ByName));
            rows::batch(&schema, columns.collect::<Result<_>>()?, batch.num_rows())
        };
        let reader = StreamReader::try_new(BufReader::new(File::open(&*self.file)?), None)?;
        Ok(futures::stream::iter(reader.map(move |batch| conform(batch?))).boxed())
    }
}
