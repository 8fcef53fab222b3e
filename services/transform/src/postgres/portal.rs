//! A statement that has its parameters, and the rows that it has yet to give.

use alluvium_core::{Batches, Error, Result};
use alluvium_formats::time::Zone;
use alluvium_worker::Notes;
use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema, SchemaRef};
use futures::{StreamExt, TryStreamExt};
use pgwire::messages::PgWireBackendMessage as Out;
use pgwire::messages::data::{FieldDescription, NoData, RowDescription};

use super::request::Request;
use super::translate::Parameter;
use super::types;
use crate::answer::Answer;

pub(super) struct Portal {
    pub request: Request,
    pub parameters: Vec<Parameter>,
    /// The forms of the columns: none for text, one for all, or one for each.
    pub formats: Vec<i16>,
    /// The types that the client was told its columns have.
    pub promised: Option<Vec<u32>>,
    pub rows: Option<Rows>,
    /// It is a cursor that stays open when its transaction ends.
    pub outlives: bool,
}

impl Portal {
    pub fn new(request: Request) -> Self {
        Self { request, parameters: Vec::new(), formats: Vec::new(), promised: None, rows: None, outlives: false }
    }
}

pub(super) struct Rows {
    pub schema: SchemaRef,
    pub zone: Zone,
    pub notes: Notes,
    /// It is never locked. The lock only lets a portal be shared.
    batches: parking_lot::Mutex<Batches>,
    rest: Option<RecordBatch>,
}

impl Rows {
    pub fn new(Answer { schema, rows }: Answer, zone: Zone, notes: Notes) -> Self {
        Self { schema, zone, notes, batches: rows.fuse().boxed().into(), rest: None }
    }

    /// No more than `most` rows.
    pub async fn next(&mut self, most: usize) -> Result<Option<RecordBatch>> {
        let batch = if self.rest.is_some() { self.rest.take() } else { self.batches.get_mut().try_next().await? };
        let Some(batch) = batch else { return Ok(None) };
        let taken = batch.num_rows().min(most);
        self.rest = Some(batch.slice(taken, batch.num_rows() - taken)).filter(|rest| rest.num_rows() > 0);
        Ok(Some(batch.slice(0, taken)))
    }
}

pub(super) fn types_of(schema: &Schema) -> Vec<u32> {
    schema.fields().iter().map(|field| types::oid_of(field.data_type())).collect()
}

/// For each of so many values, whether it is in binary form.
pub(super) fn forms(codes: &[i16], count: usize) -> Result<Vec<bool>> {
    match codes {
        [] | [_] => Ok(vec![codes == [1]; count]),
        _ if codes.len() == count => Ok(codes.iter().map(|code| *code == 1).collect()),
        _ => Err(Error::invalid(format!("there are {} formats for {count} values", codes.len()))),
    }
}

pub(super) fn description(schema: Option<&SchemaRef>, formats: &[i16]) -> Result<Out> {
    let Some(schema) = schema else { return Ok(Out::NoData(NoData::new())) };
    let column = |(field, is_binary): (&arrow::datatypes::FieldRef, bool)| {
        let oid = types::oid_of(field.data_type());
        let length = types::numbered(oid).filter(|(_, is_array)| !is_array).map_or(-1, |(known, _)| known.length);
        let modifier = match field.data_type() {
            DataType::Decimal128(precision, scale) => (i32::from(*precision) << 16) + i32::from(*scale) + 4,
            _ => -1,
        };
        FieldDescription::new(field.name().replace('\0', " "), 0, 0, oid, length, modifier, is_binary.into())
    };
    Ok(Out::RowDescription(RowDescription::new(
        schema.fields().iter().zip(forms(formats, schema.fields().len())?).map(column).collect(),
    )))
}
