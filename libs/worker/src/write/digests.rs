//! Remembering keys and rows without their values: as digests, keyed with a secret of the table's own.
//!
//! The files are sorted by the digest's first half, whose pages have bounds, so a lookup reads little more than it finds.

use std::collections::HashSet;
use std::sync::Arc;

use alluvium_core::{Batches, Result, rows};
use alluvium_delta::schema::Column;
use alluvium_delta::{Bound, DataFile, Layout, Metadata, Part, Reader, Shape, Writer, exec};
use alluvium_flow::state::{Memory, State};
use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch};
use arrow::compute::{concat_batches, filter_record_batch};
use arrow::datatypes::{DataType, Field, Int64Type, SchemaRef};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use sha2::{Digest as _, Sha256};

use crate::Job;

const HIGH: &str = "high";
const LOW: &str = "low";

pub type Digest = (i64, i64);

impl Job {
    /// The table's memory, with a key for its digests if it has had none.
    pub fn salted_memory(&self) -> Memory {
        let mut memory = self.checkpoint.state.memory.clone();
        if memory.salt.is_empty() {
            memory.salt = alluvium_api::access::Tokens::random();
        }
        memory
    }
}

/// One for each row. A value keeps its digest when its column gets a wider type.
pub fn of(salt: &str, columns: &[ArrayRef], count: usize) -> Result<Vec<Digest>> {
    let widest = |column: &ArrayRef| match column.data_type() {
        DataType::Float32 => arrow::compute::cast(column, &DataType::Float64),
        DataType::Date32 | DataType::Timestamp(..) => arrow::compute::cast(column, &rows::TIMESTAMP_NTZ),
        _ => Ok(column.clone()),
    };
    let (columns, options) = (columns.iter().map(widest).collect::<Result<Vec<_>, _>>()?, FormatOptions::new());
    let formatters =
        columns.iter().map(|column| ArrayFormatter::try_new(column, &options)).collect::<Result<Vec<_>, _>>()?;
    let (start, mut text) = (Sha256::new_with_prefix(salt), String::new());
    let digest = |row| {
        let mut hasher = start.clone();
        for (column, formatter) in columns.iter().zip(&formatters) {
            text.clear();
            formatter.value(row).write(&mut text)?;
            let has_fraction = column.data_type().is_numeric() && text.contains('.') && !text.contains('e');
            let text = if has_fraction { text.trim_end_matches('0').trim_end_matches('.') } else { &text };
            hasher.update(if column.is_null(row) { u64::MAX } else { text.len() as u64 }.to_le_bytes());
            hasher.update(text);
        }
        let whole = hasher.finalize().iter().take(16).fold(0_u128, |whole, byte| whole << 8 | u128::from(*byte));
        Ok(((whole >> 64) as i64, whole as i64))
    };
    (0..count).map(digest).collect()
}

/// Of the named columns. One that the rows lack is NULL.
pub fn of_named(salt: &str, names: &[String], rows: &RecordBatch) -> Result<Vec<Digest>> {
    let column = |name: &String| {
        let found = rows::position(rows.schema_ref().fields(), name).map(|index| rows.column(index).clone());
        found.unwrap_or_else(|| arrow::array::new_null_array(&DataType::Utf8, rows.num_rows()))
    };
    of(salt, &names.iter().map(column).collect::<Vec<_>>(), rows.num_rows())
}

/// The rows that are not among those which were erased from the job's table.
pub fn without_erased(job: &Job, rows: Batches) -> Result<Batches> {
    let memory = &job.checkpoint.state.memory;
    if memory.erased_by.is_empty() {
        return Ok(rows);
    }
    let (mut stored, memory) = (Digests::open(job, &memory.erased, &[])?.all(), memory.clone());
    let sift = async move {
        let mut erased = HashSet::new();
        while let Some((digests, _)) = stored.try_next().await? {
            erased.extend(digests);
        }
        Ok::<Batches, alluvium_core::Error>(
            rows.map(move |rows: Result<RecordBatch>| {
                let rows = rows?;
                let own = of_named(&memory.salt, &memory.erased_by, &rows)?;
                Ok(filter_record_batch(
                    &rows,
                    &own.iter().map(|digest| Some(!erased.contains(digest))).collect::<BooleanArray>(),
                )?)
            })
            .boxed(),
        )
    };
    Ok(sift.try_flatten_stream().boxed())
}

/// Files of digests, each with the same further columns.
pub struct Digests {
    job: Job,
    reader: Reader,
    layout: Layout,
    files: Vec<DataFile>,
    writer: Writer,
}

impl Digests {
    pub fn open(job: &Job, files: &[DataFile], details: &[Field]) -> Result<Self> {
        let fields =
            [HIGH, LOW].map(|name| rows::field(name, DataType::Int64)).into_iter().chain(details.iter().cloned());
        let columns = fields.map(|field| Column::new(field.name(), field.data_type())).collect::<Result<_>>()?;
        let shape = Arc::new(Shape::with_columns(Metadata::new("digests"), columns, None)?);
        let state = State { keys: vec![HIGH.to_owned()], ..State::default() };
        let layout = job.layout(&shape, &state)?.of_state();
        Ok(Self {
            job: job.clone(),
            reader: job.reader(&shape),
            writer: Writer::new(layout.clone()),
            layout,
            files: files.to_vec(),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    fn schema(&self) -> SchemaRef {
        self.reader.shape.schema.clone()
    }

    /// Those of the digests that were stored when it was opened, and their further columns. One may be there twice.
    pub async fn find(&self, wanted: &[Digest]) -> Result<(Vec<Digest>, Vec<ArrayRef>)> {
        let highs = Arc::new(Int64Array::from_iter_values(wanted.iter().map(|digest| digest.0))) as ArrayRef;
        let (wanted, bounds) =
            (HashSet::<_>::from_iter(wanted.iter().copied()), Vec::from_iter(Bound::any_of(HIGH, &highs)));
        let files = if wanted.is_empty() { &[] } else { &self.files[..] };
        let matching = |batch: Result<RecordBatch>| {
            let batch = batch?;
            let is_wanted: Vec<_> = digests_in(&batch).map(|digest| wanted.contains(&digest)).collect();
            Ok::<_, alluvium_core::Error>(filter_record_batch(&batch, &is_wanted.into())?)
        };
        let found: Vec<_> = self.reader.read(parts(files), self.schema(), bounds).map(matching).try_collect().await?;
        let found = concat_batches(&self.schema(), &found)?;
        Ok((digests_in(&found).collect(), found.columns()[2..].to_vec()))
    }

    pub async fn add(&mut self, digests: &[Digest], details: Vec<ArrayRef>) -> Result<()> {
        let half =
            |half: fn(&Digest) -> i64| Arc::new(Int64Array::from_iter_values(digests.iter().map(half))) as ArrayRef;
        let columns = [half(|digest| digest.0), half(|digest| digest.1)].into_iter().chain(details).collect();
        self.writer.write(&rows::batch(&self.schema(), columns, digests.len())?).await
    }

    /// All the files. New digests are sorted together with the files that are not much larger, so there are few.
    pub async fn finish(mut self) -> Result<Vec<DataFile>> {
        let (schema, mut joined) = (self.schema(), self.writer.finish().await?);
        let bytes = |files: &[DataFile]| files.iter().map(|file| file.size).sum::<u64>();
        if joined.is_empty() {
            return Ok(self.files);
        }
        while let Some(file) = self.files.pop_if(|file| file.size <= 2 * bytes(&joined) && !file.has(DataFile::FULL)) {
            joined.push(file);
        }
        let rows = self.reader.read(parts(&joined), schema.clone(), Vec::new());
        let context = self.job.worker.resources.engine.session(1, 0).context();
        self.files.extend(self.layout.write(exec::sort(schema, rows, &self.layout.keys, context)?, Ok).await?);
        Ok(self.files)
    }

    /// Every stored row, with its further columns.
    pub fn all(&self) -> alluvium_core::Messages<(Vec<Digest>, Vec<ArrayRef>)> {
        let batches = self.reader.read(parts(&self.files), self.schema(), Vec::new());
        batches.map_ok(|batch| (digests_in(&batch).collect(), batch.columns()[2..].to_vec())).boxed()
    }
}

fn parts(files: &[DataFile]) -> Vec<Part> {
    files.iter().cloned().map(Arc::new).map(Part::live).collect()
}

fn digests_in(batch: &RecordBatch) -> impl Iterator<Item = Digest> {
    let half = |index| batch.column(index).as_primitive::<Int64Type>().values().iter().copied();
    half(0).zip(half(1))
}

#[cfg(test)]
mod tests {
    use arrow::array::{Int32Array, StringArray};

    use super::*;

    #[test]
    fn a_digest_outlives_a_wider_type_and_tells_null_from_empty() {
        let narrow: ArrayRef = Arc::new(Int32Array::from(vec![Some(100), Some(-1), None]));
        let digests = of("salt", std::slice::from_ref(&narrow), 3).unwrap();
        for wider in [DataType::Int64, DataType::Float64, DataType::Decimal128(20, 2)] {
            assert_eq!(of("salt", &[arrow::compute::cast(&narrow, &wider).unwrap()], 3).unwrap(), digests);
        }
        assert_ne!(of("other", &[narrow], 3).unwrap(), digests);
        let texts = of("salt", &[Arc::new(StringArray::from(vec![Some(""), None]))], 2).unwrap();
        assert_ne!(texts[0], texts[1]);
    }
}
