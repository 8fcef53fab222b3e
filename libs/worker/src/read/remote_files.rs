//! Files and topics that a query reads whole. The ingest service decodes them and sends their rows over Flight.

use std::sync::Arc;

use alluvium_api::flight;
use alluvium_api::v1::{self, Role};
use alluvium_core::{Batches, Result, rows};
use alluvium_flow::position::Position;
use alluvium_pipeline::{Origin, Source};
use alluvium_store::Meter;
use arrow::datatypes::SchemaRef;
use arrow_flight::{FlightDescriptor, FlightInfo, Ticket};
use futures::{StreamExt, TryFutureExt};
use prost::Message;

use crate::{Inputs, Intake, News, Notes, Scannable, Worker};

#[derive(Clone)]
struct RemoteFiles {
    worker: Worker,
    schema: SchemaRef,
    ticket: Vec<u8>,
    kind: &'static str,
    read: Meter,
    notes: Notes,
}

async fn ask(worker: &Worker, request: v1::ReadFiles) -> Result<(FlightInfo, v1::FilesRead)> {
    let descriptor = FlightDescriptor::new_cmd(request.encode_to_vec());
    let info = worker.peer(Role::Ingest).await?.get_flight_info(descriptor).await?.into_inner();
    let summary = v1::FilesRead::decode(info.app_metadata.clone())?;
    Ok((info, summary))
}

fn schema_of(info: FlightInfo) -> Result<Option<SchemaRef>> {
    Ok((!info.schema.is_empty()).then(|| info.try_decode_schema()).transpose()?.map(Arc::new))
}

fn request_for(origin: &Origin) -> Result<v1::ReadFiles> {
    Ok(v1::ReadFiles { source: Some(origin.to_message()?), ..Default::default() })
}

pub(crate) async fn open(inputs: &Inputs<'_>, source: &Source, before: Option<&Position>) -> Result<Option<Intake>> {
    let mut origin = source.origin.clone();
    if let Origin::Files(files) = &mut origin {
        files.options.0.entry("timeZone".to_owned()).or_insert_with(|| inputs.zone.name().into());
    }
    let before = if let Some(Position::Listing(known)) = before { known.clone() } else { String::new() };
    let (is_first, kind) = (before.is_empty(), origin.kind());
    let request = v1::ReadFiles { before, ..request_for(&origin)? };
    let (info, summary) = ask(inputs.worker, request).await?;
    record(summary.report, inputs.read, inputs.notes);
    let ticket = info.endpoint.first().and_then(|endpoint| endpoint.ticket.clone()).unwrap_or_default().ticket.to_vec();
    let bytes = info.total_bytes.max(0) as u64;
    let Some(schema) = schema_of(info)? else { return Ok(None) };
    let (worker, read, notes) = (inputs.worker.clone(), inputs.read.clone(), inputs.notes.clone());
    let source = RemoteFiles { worker, schema, ticket, kind, read, notes };
    let intake = Intake::of(source, News::Rows, Position::Listing(summary.fingerprint), bytes);
    Ok(Some(Intake { is_vacant: summary.is_vacant, has_lost_input: !is_first && !summary.keeps_before, ..intake }))
}

/// How the files stand to those that had the fingerprint `known`.
pub async fn compare(inputs: &Inputs<'_>, source: &Source, known: &str) -> Result<v1::FilesRead> {
    let request = v1::ReadFiles {
        unless: known.to_owned(),
        before: known.to_owned(),
        describe: true,
        ..request_for(&source.origin)?
    };
    Ok(ask(inputs.worker, request).await?.1)
}

/// The columns of a source outside the lake. `None` if nothing has arrived to take them from.
pub async fn describe(worker: &Worker, origin: &Origin, notes: &Notes) -> Result<Option<SchemaRef>> {
    let (info, summary) = ask(worker, v1::ReadFiles { describe: true, ..request_for(origin)? }).await?;
    if let Origin::Database(_) = origin {
        record(summary.report, &Meter::default(), notes);
    }
    schema_of(info)
}

fn record(report: Option<v1::Report>, read: &Meter, notes: &Notes) {
    let report = report.unwrap_or_default();
    read.add(report.bytes_read);
    notes.add_flaws(report.flaws);
    report.warnings.into_iter().for_each(|warning| notes.warn(warning));
}

impl RemoteFiles {
    async fn fetch(self, columns: Vec<u32>) -> Result<Batches> {
        let ticket =
            Ticket::new(v1::FetchRows { ticket: self.ticket, columns, kind: self.kind.to_owned() }.encode_to_vec());
        let messages = self.worker.peer(Role::Ingest).await?.do_get(ticket).await?.into_inner();
        Ok(flight::decode_reported(messages, move |report| record(Some(report), &self.read, &self.notes)))
    }
}

impl Scannable for RemoteFiles {
    fn columns(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn rows(&self, schema: SchemaRef, projection: Vec<usize>) -> Result<Batches> {
        let fetched = self.clone().fetch(projection.iter().map(|column| *column as u32).collect());
        Ok(fetched.try_flatten_stream().map(move |batch| rows::conform_batch(&batch?, &schema)).boxed())
    }
}
