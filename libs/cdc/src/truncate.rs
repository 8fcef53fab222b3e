//! The latest truncate. It discards every event that sorts before it, including those that arrive later.

use std::sync::Arc;

use alluvium_core::rows::{self, Pairing};
use alluvium_core::{Error, Result};
use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Int64Type};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;

use crate::keys::comparator;
use crate::{ARRIVAL, Kind, SEQUENCE};

#[derive(Debug, Clone)]
pub struct Truncate {
    /// One value.
    pub sequence: ArrayRef,
    /// Its place in this batch. `None` if it came in an earlier one.
    pub arrival: Option<i64>,
}

impl Truncate {
    /// The last of `known` and of the rows that `truncates` marks. The first row has the arrival `first`.
    pub fn latest(
        mut known: Option<Self>,
        sequences: &ArrayRef,
        truncates: &BooleanBuffer,
        first: i64,
    ) -> Result<Option<Self>> {
        let order = comparator(sequences, sequences)?;
        let Some(row) = truncates.set_indices().max_by(|a, b| order(*a, *b)) else { return Ok(known) };
        let to_known = known.as_ref().map(|known| comparator(sequences, &known.sequence)).transpose()?;
        if to_known.is_none_or(|order| order(row, 0).is_ge()) {
            let sequence = arrow::compute::take(sequences, &UInt32Array::from(vec![row as u32]), None)?;
            known = Some(Self { sequence, arrival: Some(first + row as i64) });
        }
        Ok(known)
    }

    /// Which of this batch's events it spares.
    pub fn spares(&self, events: &RecordBatch) -> Result<BooleanArray> {
        let order = comparator(rows::column(events, SEQUENCE)?, &self.sequence)?;
        let (kinds, arrivals) = (Kind::column(events)?, rows::column(events, ARRIVAL)?.as_primitive::<Int64Type>());
        let is_spared = |row| {
            let kind = Kind(kinds.value(row));
            let wins_tie = self.arrival.map_or(!kind.is(Kind::LOSES_TIES), |own| arrivals.value(row) > own);
            let is_tie = kind.is(Kind::FLOATS) || order(row, 0).is_eq();
            kind.is(Kind::TOUCH) || if is_tie { wins_tie } else { order(row, 0).is_gt() }
        };
        Ok(BooleanArray::new(BooleanBuffer::collect_bool(events.num_rows(), is_spared), None))
    }

    /// Which rows it discards, of those that were stored before it arrived.
    pub fn discards(&self, sequences: &ArrayRef) -> Result<BooleanArray> {
        let order = comparator(sequences, &self.sequence)?;
        Ok(BooleanArray::new(BooleanBuffer::collect_bool(sequences.len(), |row| order(row, 0).is_le()), None))
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        let schema = rows::schema([rows::field(SEQUENCE, self.sequence.data_type().clone())]);
        let mut writer = StreamWriter::try_new(Vec::new(), &schema)?;
        writer.write(&rows::batch(&schema, vec![Arc::clone(&self.sequence)], 1)?)?;
        Ok(writer.into_inner()?)
    }

    /// The sequence may have been widened since it was stored.
    pub fn decode(bytes: &[u8], sequence_type: &DataType) -> Result<Self> {
        let stored = StreamReader::try_new(bytes, None)?.next().transpose()?.filter(|stored| stored.num_rows() == 1);
        let stored = stored.ok_or_else(|| Error::failed("the checkpoint's record of the last truncate is damaged"))?;
        let sequence = rows::conform(rows::column(&stored, SEQUENCE)?, sequence_type, Pairing::ByPosition)?;
        Ok(Self { sequence, arrival: None })
    }
}
