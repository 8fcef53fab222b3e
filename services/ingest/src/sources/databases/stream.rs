//! `read_changes`: a table's events as a stream.

use std::sync::Arc;

use alluvium_core::{Batches, Error, Result, rows};
use alluvium_databases::{Table, line};
use alluvium_flow::position::Position;
use alluvium_pipeline::Source;
use alluvium_worker::{FlowJob, Intake, News, Scannable};
use arrow::array::{ArrayRef, BinaryArray, RecordBatch, StringArray, TimestampMicrosecondArray};
use arrow::datatypes::{DataType, SchemaRef};
use futures::StreamExt;

use super::files::{Recorded, op};
use super::reading::{self, Reading, Step};

/// The table's columns, and those that describe an event.
pub(super) fn columns(own: &SchemaRef) -> Result<SchemaRef> {
    let added = [("_op", DataType::Utf8), ("_commit_time", rows::timestamp()), ("_sequence", DataType::Int64)];
    if let Some((name, _)) = added.iter().find(|(name, _)| rows::position(own.fields(), name).is_some()) {
        return Err(Error::failed(format!("read_changes needs the name `{name}` for a column of its own"))
            .with_help("mirror the table instead"));
    }
    let own = own.fields().iter().map(|field| field.as_ref().clone());
    Ok(rows::schema(own.chain(added.map(|(name, data_type)| rows::field(name, data_type)))))
}

/// An event must have all its values, since it has no row to take them from.
pub(super) fn check(table: &Table) -> Result<()> {
    let Some(statement) = &table.whole_rows else { return Ok(()) };
    let error = Error::failed(format!(
        "the log leaves out the large values of `{}` that an update has not changed",
        table.name
    ));
    Err(error.with_help(format!("mirror the table, which keeps them, or run: {statement}")))
}

pub(super) async fn next(job: &FlowJob, source: &Source) -> Result<Option<Intake>> {
    let Some(reading) = Reading::open(job, source, false).await? else { return Ok(None) };
    check(&reading.structure.table)?;
    let schema = columns(reading.decoder().schema())?;
    let Some(step) = &reading.step else {
        let before = job.before.sources.get(&source.key()).cloned();
        return Ok(before.map(|before| Intake::of(Changes { reading, schema }, News::Nothing, before, 0)));
    };
    let table = &reading.structure.table.name;
    if matches!(step, Step::Copy(_)) && !reading.is_first {
        job.notes.warn(format!("rows of `{table}` may have changed without events, so it is read anew, after a `t`"));
    } else if reading.has_other_columns {
        job.notes.warn(format!(
            "the columns of `{table}` have changed. Earlier events keep the old names, and lack any new default; a mirror follows both"
        ));
    }
    let (position, bytes, more) = (Position::Journal(reading.after(step)), reading.bytes(step), reading.more);
    Ok(Some(Intake { more, ..Intake::of(Changes { reading, schema }, News::Rows, position, bytes) }))
}

struct Changes {
    reading: Reading,
    schema: SchemaRef,
}

impl Scannable for Changes {
    fn columns(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn rows(&self, schema: SchemaRef, projection: Vec<usize>) -> Result<Batches> {
        let Some(step) = &self.reading.step else { return Ok(futures::stream::empty().boxed()) };
        // A table that is copied again is emptied first.
        let truncate = match step {
            Step::Copy(copy) if !self.reading.is_first => Some(reading::stamped(
                op::TRUNCATE,
                copy.time,
                copy.sequence - 1,
                Arc::new(BinaryArray::from_vec(vec![line::NULL])),
            )),
            _ => None,
        };
        let events = futures::stream::iter(truncate).chain(self.reading.rows(step)).boxed();
        let (decoder, width) = (self.reading.decoder(), self.schema.fields().len() - 3);
        let decoder =
            decoder.project(&projection.iter().copied().filter(|column| *column < width).collect::<Vec<_>>())?;
        let decode = move |events: RecordBatch| {
            if events.lines().iter().flatten().any(line::has_gap) {
                let error = Error::failed(
                    "the log lacks a large value, from a time when the table's replica identity was not FULL",
                );
                return Err(error.with_help("rebuild the table with --full-refresh"));
            }
            let mut own = decoder.decode(events.lines())?.columns().to_vec().into_iter();
            let letter = |op: &i8| char::from(if *op == op::MOVE { op::DELETE } else { *op } as u8).to_string();
            let column = |place: &usize| -> Option<ArrayRef> {
                Some(match place.checked_sub(width) {
                    None => own.next()?,
                    Some(0) => Arc::new(StringArray::from_iter_values(events.ops().iter().map(letter))),
                    Some(1) => Arc::new(TimestampMicrosecondArray::from(events.times().to_vec()).with_timezone("UTC")),
                    Some(_) => events.column(2).clone(),
                })
            };
            rows::batch(&schema, projection.iter().filter_map(column).collect(), events.num_rows())
        };
        Ok(reading::side_by_side(reading::only(events, |rows, row| rows.ops()[row] != op::BEFORE), decode))
    }
}
