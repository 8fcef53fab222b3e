//! `read_kafka(format => 'debezium')`: each message's value is a change event, and is read as one in a file is.

use std::sync::Arc;

use alluvium_core::{Batches, Error, Result, rows};
use alluvium_delta::exec;
use alluvium_flow::position::{BrokerPosition, Position};
use alluvium_formats::time::Zone;
use alluvium_pipeline::Format;
use alluvium_pipeline::options::Options;
use alluvium_worker::{FlowJob, Intake, News, Notes, Scannable};
use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{Fields, Int32Type, Int64Type, SchemaRef};
use futures::{StreamExt, TryStreamExt, stream};

use super::Spool;
use crate::decode::{Certainty, Evolution, Piece, Place, Reading, Remembered, Target};
use crate::formats::{self, Separate};
use crate::sources::attempt::Attempt;

struct Unwrapped {
    spool: Spool,
    reading: Arc<Reading>,
    fields: Fields,
    certainty: Certainty,
    notes: Notes,
}

/// `None` if the messages are to be given as they are.
pub fn reading(options: &Options, zone: Zone) -> Result<Option<Reading>> {
    let format = options.choice("format", &[("debezium", Format::Debezium)])?;
    let needs_format =
        ["schema", "schemaHints", "schemaEvolutionMode", "rescuedDataColumn", "mode", "decimalHandlingMode"];
    if let Some(name) = needs_format.iter().find(|name| format.is_none() && options.text(name).is_some()) {
        let error = Error::invalid(format!("`{name}` goes only with format => 'debezium'"));
        return Err(error.with_help("decode other values in the query, with from_json or from_avro"));
    }
    format.map(|format| crate::formats::reading(format, options, zone)).transpose()
}

/// The events of a spooled batch, which is from one partition. Tombstones have no value.
fn events(messages: &RecordBatch) -> Result<(impl Piece + use<>, String)> {
    let column = |name| rows::column(messages, name);
    let pairs = column("offset")?.as_primitive::<Int64Type>().values().iter().zip(column("value")?.as_binary::<i32>());
    let records = pairs.filter_map(|(offset, value)| {
        // Bytes that are not UTF-8 make the record one that cannot be parsed, and it is rescued.
        let bytes = value.filter(|it| !it.is_empty())?;
        Some((
            *offset as u64,
            std::str::from_utf8(bytes).map_or_else(|_| format!("not UTF-8: {}", bytes.escape_ascii()), str::to_owned),
        ))
    });
    let name = format!(
        "{}/{}",
        column("topic")?.as_string::<i32>().value(0),
        column("partition")?.as_primitive::<Int32Type>().value(0)
    );
    Ok((formats::debezium::Events(Separate { unit: "offset", records: records.collect() }), name))
}

pub async fn intake(
    attempt: &Attempt,
    job: &FlowJob,
    reading: Reading,
    spool: Spool,
    news: News,
    mut position: BrokerPosition,
) -> Result<Option<Intake>> {
    let remembered = Remembered::load(position.schema.as_ref())?;
    let mut reading = reading.recalling(remembered.as_ref());
    let (mut fields, mut certainty) = (reading.known(remembered.as_ref())?, Certainty::Final);
    if remembered.is_none() || reading.evolution == Evolution::Add {
        match attempt.guess().filter(|_| remembered.is_some()) {
            Some(flag) => certainty = Certainty::MayGrow(flag),
            None => {
                let (mut found, mut batches) = (reading.seed(&fields), spool.batches());
                while let Some(messages) = batches.try_next().await? {
                    let mut more = reading.seed(&fields);
                    events(&messages)?.0.guess(&reading, &mut more)?;
                    found.merge(more, None);
                }
                reading.warn_of_absences(&fields, &found, |_| false, &job.notes);
                fields = reading.evolve(&fields, found)?;
            }
        }
    }
    if fields.is_empty() && spool.is_empty() {
        if !super::kafka::starts_in_the_past(&reading.options) {
            let error =
                Error::invalid("a stream that starts at the latest offsets has no event to take its columns from");
            return Err(error.with_help("give a `schema`, or start at the earliest offsets"));
        }
        job.notes.warn(format!("there are no events to take the columns from yet, so `{}` waits", job.table.name));
        return Ok(None);
    }
    let (fields, bytes) = (reading.apply_hints(fields)?, spool.bytes());
    position.schema = Remembered::new(&fields, &reading)?.store()?;
    let source = Unwrapped { spool, reading: Arc::new(reading), fields, certainty, notes: job.notes.clone() };
    Ok(Some(Intake::of(source, news, Position::Broker(position), bytes)))
}

impl Scannable for Unwrapped {
    fn columns(&self) -> SchemaRef {
        rows::schema(
            self.fields
                .iter()
                .map(|field| field.as_ref().clone())
                .chain(self.reading.extra_fields())
                .chain(self.reading.lost_field()),
        )
    }

    fn rows(&self, schema: SchemaRef, projection: Vec<usize>) -> Result<Batches> {
        let target =
            Arc::new(Target::new(self.reading.clone(), self.fields.clone(), &projection, self.certainty.clone()));
        let (decoding, notes) = (target.clone(), self.notes.clone());
        let decode = Arc::new(move |order: usize, messages: RecordBatch| {
            let (events, name) = events(&messages)?;
            let place = Place { name, order };
            let decoded = events.decode(&decoding, &place).map_err(|error| error.context(&place.name))?;
            decoding.assemble(&decoded, &place, (&schema, &projection), |_| {
                Err(Error::internal("messages have no `_metadata`"))
            })
        });
        let pieces = self.spool.batches().enumerate().map(move |(order, messages)| {
            let (messages, decode) = (messages?, decode.clone());
            Ok(stream::once(async move { decode(order, messages) }).boxed())
        });
        Ok(target.reporting(exec::concat_ahead(pieces, 1), notes))
    }
}
