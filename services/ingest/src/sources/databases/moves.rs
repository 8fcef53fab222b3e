//! Rows whose key was changed. The log lacks their large values, so those are taken from the row of the old key.

use std::collections::{HashMap, HashSet};

use alluvium_core::{Error, Result, rows};
use alluvium_delta::{Bound, Part};
use alluvium_worker::FlowJob;
use arrow::array::{Array, AsArray, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::{concat_batches, take_record_batch};
use futures::TryStreamExt;

use super::files::{self, Recorded, op};
use super::reading::{self, Reading, Step};

#[derive(Default)]
pub(super) struct Moves {
    keys: Vec<String>,
    /// The digests of the keys that rows move away from.
    old_keys: HashSet<u128>,
    /// The row that each of those has now.
    rows: HashMap<u128, RecordBatch>,
    /// The row that the last event has taken from its key.
    moving: Option<RecordBatch>,
}

fn one_row(rows: &RecordBatch, row: usize) -> Result<RecordBatch> {
    Ok(take_record_batch(rows, &UInt32Array::from(vec![row as u32]))?)
}

impl Moves {
    pub async fn find(job: &FlowJob, reading: &Reading, step: &Step) -> Result<Self> {
        let (Step::Events(until), Some(snapshot)) = (step, &job.snapshot) else { return Ok(Self::default()) };
        if !reading.may_have(files::MOVES, *until) {
            return Ok(Self::default());
        }
        let (decoder, moves) =
            (reading.key_decoder(), reading::only(reading.rows(step), |rows, row| rows.ops()[row] == op::MOVE));
        let old: Vec<_> =
            moves.and_then(|moves| std::future::ready(decoder.decode(moves.lines()))).try_collect().await?;
        let old = concat_batches(decoder.schema(), &old)?;
        let keys = decoder.schema().fields().iter().map(|field| field.name().clone()).collect();
        let mut own = Self {
            keys,
            old_keys: rows::digests(old.columns(), old.num_rows())?.into_iter().collect(),
            ..Self::default()
        };

        let (parts, bounds) =
            (snapshot.files().into_iter().map(Part::live).collect(), Bound::any_of_rows(&own.keys, old.columns()));
        let (mut stored, mut bytes) =
            (job.reader(&snapshot.shape).read(parts, snapshot.shape.schema.clone(), bounds), 0);
        while let Some(rows) = stored.try_next().await? {
            let ends = rows.column_by_name(alluvium_cdc::END_AT).filter(|_| job.checkpoint.state.history).cloned();
            let rows = rows::conform_batch(&rows, reading.decoder().schema())?;
            for (row, digest) in own.digests(&rows)?.into_iter().enumerate() {
                if own.old_keys.contains(&digest) && ends.as_ref().is_none_or(|ends| ends.is_null(row)) {
                    bytes += rows::size_of(own.rows.entry(digest).insert_entry(one_row(&rows, row)?).get());
                }
            }
            if bytes > 2 * job.worker.resources.buffer_bytes {
                let error = Error::failed("more rows with large values have had their key changed than fit in memory");
                return Err(error.with_help(
                    "raise --memory, or rebuild the table with --full-refresh; REPLICA IDENTITY FULL avoids this",
                ));
            }
        }
        Ok(own)
    }

    fn digests(&self, rows: &RecordBatch) -> Result<Vec<u128>> {
        let keys = self.keys.iter().map(|key| rows::column(rows, key).cloned()).collect::<Result<Vec<_>>>()?;
        rows::digests(&keys, rows.num_rows())
    }

    /// The events come in order. Their last column has the names of their gaps.
    pub fn fill(&mut self, ops: &[i8], events: RecordBatch) -> Result<RecordBatch> {
        if self.old_keys.is_empty() {
            return Ok(events);
        }
        let (mut pieces, mut done) = (Vec::new(), 0);
        for (row, digest) in self.digests(&events)?.into_iter().enumerate() {
            let (moving, is_watched) = (self.moving.take(), self.old_keys.contains(&digest));
            if op::removes(ops[row]) {
                self.moving = self.rows.remove(&digest).filter(|_| ops[row] == op::MOVE);
            } else if is_watched || moving.is_some() {
                let event = filled(one_row(&events, row)?, moving.as_ref().or(self.rows.get(&digest)))?;
                self.rows.extend(is_watched.then(|| (digest, event.clone())));
                pieces.extend([events.slice(done, row - done), event]);
                done = row + 1;
            }
        }
        pieces.push(events.slice(done, events.num_rows() - done));
        Ok(concat_batches(events.schema_ref(), &pieces)?)
    }
}

fn filled(event: RecordBatch, from: Option<&RecordBatch>) -> Result<RecordBatch> {
    let (mut columns, last) = (event.columns().to_vec(), event.num_columns() - 1);
    let Some(from) = from.filter(|_| columns[last].is_valid(0)) else { return Ok(event) };
    for name in event.column(last).as_list::<i32>().value(0).as_string::<i32>().iter().flatten() {
        columns[event.schema_ref().index_of(name)?] = rows::column(from, name)?.clone();
    }
    columns[last] = new_null_array(columns[last].data_type(), 1);
    rows::batch(event.schema_ref(), columns, 1)
}
