//! Files that a query reads whole. The ingest service decodes them and sends their rows over Flight.

use std::sync::Arc;

use alluvium_api::flight::{self, Batches};
use alluvium_api::v1::{self, Role};
use alluvium_api::{Error, Result, rows};
use alluvium_lake::Meter;
use alluvium_lake::checkpoint::Position;
use alluvium_pipeline::{Files, Origin};
use arrow::datatypes::SchemaRef;
use arrow_flight::{FlightDescriptor, FlightInfo, Ticket};
use futures::{StreamExt, TryFutureExt};
use prost::Message;

use crate::inputs::Inputs;
use crate::{Intake, News, Notes, Scannable, Worker};

#[derive(Clone)]
struct RemoteFiles {
    worker: Worker,
    schema: SchemaRef,
    ticket: Vec<u8>,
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

pub(crate) async fn open(inputs: &Inputs<'_>, files: &Files) -> Result<Option<Intake>> {
    let mut files = files.clone();
    files.options.0.entry("timeZone".to_owned()).or_insert_with(|| inputs.zone.name().into());
    let request = v1::ReadFiles { source: serde_json::to_string(&files)?, ..Default::default() };
    let (info, summary) = ask(inputs.worker, request).await?;
    record(summary.report, inputs.read, inputs.notes);
    let ticket = info.endpoint.first().and_then(|endpoint| endpoint.ticket.clone()).unwrap_or_default().ticket.to_vec();
    let bytes = info.total_bytes.max(0) as u64;
    let Some(schema) = schema_of(info)? else { return Ok(None) };
    let (worker, read, notes) = (inputs.worker.clone(), inputs.read.clone(), inputs.notes.clone());
    let source = RemoteFiles { worker, schema, ticket, read, notes };
    Ok(Some(Intake::of(source, News::Rows, Position::Listing(summary.fingerprint), bytes)))
}

pub(crate) async fn is_unchanged(inputs: &Inputs<'_>, files: &Files, known: &str) -> Result<bool> {
    let (source, unless) = (serde_json::to_string(files)?, known.to_owned());
    let (_, summary) =
        ask(inputs.worker, v1::ReadFiles { source, unless, describe: true, ..Default::default() }).await?;
    Ok(summary.fingerprint == known)
}

/// The columns of files or of a broker's messages. `None` if nothing has arrived to take them from.
pub async fn describe(worker: &Worker, origin: &Origin) -> Result<Option<SchemaRef>> {
    let mut request = v1::ReadFiles { describe: true, ..Default::default() };
    match origin {
        Origin::Files(files) => request.source = serde_json::to_string(files)?,
        Origin::Broker(broker, options) => request.broker = serde_json::to_string(&(broker, options))?,
        _ => return Err(Error::internal("a table is not described by the ingest service")),
    }
    schema_of(ask(worker, request).await?.0)
}

fn record(report: Option<v1::Report>, read: &Meter, notes: &Notes) {
    let report = report.unwrap_or_default();
    read.add(report.bytes_read);
    report.warnings.into_iter().for_each(|warning| notes.warn(warning));
}

impl RemoteFiles {
    async fn fetch(self, columns: Vec<u32>) -> Result<Batches> {
        let ticket = Ticket::new(v1::FetchRows { ticket: self.ticket, columns }.encode_to_vec());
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
