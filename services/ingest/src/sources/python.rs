//! Sources that users have written in Python. A stream's offset is committed with its rows.

use std::sync::Arc;
use std::time::Duration;

use alluvium_api::{flight, v1};
use alluvium_core::python::Function;
use alluvium_core::{Batches, Error, Messages, Result, world};
use alluvium_flow::position::Position;
use alluvium_interpreter::Read;
use alluvium_pipeline::{Origin, Source};
use alluvium_worker::{FlowJob, Intake, News, Outcome, Scannable, Worker};
use arrow::datatypes::SchemaRef;
use arrow_flight::{FlightData, FlightEndpoint, FlightInfo, Ticket};
use async_trait::async_trait;
use prost::Message;

use super::Connector;
use super::attempt::Attempt;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// Its size is not known, so a join must not count on its being small.
const ASSUMED_BYTES: i64 = 64 << 20;

pub(super) struct Python;

struct Rows(SchemaRef, Option<Read>);

impl Scannable for Rows {
    fn columns(&self) -> SchemaRef {
        self.0.clone()
    }

    fn rows(&self, schema: SchemaRef, projection: Vec<usize>) -> Result<Batches> {
        self.1
            .as_ref()
            .map_or_else(|| Ok(Box::pin(futures::stream::empty()) as _), |read| read.rows(schema, projection))
    }
}

fn function_of(origin: &Origin) -> Result<&Arc<Function>> {
    let Origin::Python(source) = origin else { return Err(Error::internal("the source is not in Python")) };
    alluvium_interpreter::check_allowed().map(|()| &source.function)
}

fn offset_of(position: Option<&Position>) -> Option<&str> {
    if let Some(Position::Python(offset)) = position { offset.as_deref() } else { None }
}

#[async_trait]
impl Connector for Python {
    async fn next(&self, _: &Attempt, job: &FlowJob, source: &Source) -> Result<Option<Intake>> {
        let (function, start) = (function_of(&source.origin)?, offset_of(job.before.sources.get(&source.key())));
        let read = match job.ceiling(source).map(offset_of) {
            Some(end) if end.is_none() || end == start => None,
            end => Some(alluvium_interpreter::read(function, Some([start, end.flatten()]), &job.env.zone.name())?),
        };
        let (end, bytes) = read.as_ref().map_or((start, 0), |read| (read.offset.as_deref(), read.bytes));
        let news = match bytes {
            0 if end == start => News::Nothing,
            0 => News::Position,
            _ => News::Rows,
        };
        let position = Position::Python(end.map(str::to_owned));
        Ok(Some(Intake::of(Rows(function.columns(), read), news, position, bytes)))
    }

    async fn wait(&self, _: &FlowJob, _: &Source) -> Result<()> {
        tokio::time::sleep(POLL_INTERVAL).await;
        Ok(())
    }

    async fn lost(&self, _: &FlowJob, source: &Source) -> Result<Option<String>> {
        Ok(Some(format!("the {} cannot say whether it still has the rows that it gave", source.key())))
    }

    async fn append_share(&self, _: &FlowJob, _: &Source, _: &str) -> Result<Outcome> {
        Err(Error::internal("a source in Python has no shares"))
    }

    async fn describe(&self, _: &Worker, origin: Origin, _: v1::ReadFiles) -> Result<FlightInfo> {
        // Nothing tells whether the rows are the same as before.
        let summary =
            v1::FilesRead { fingerprint: world::uuid().to_string(), keeps_before: true, ..Default::default() };
        let endpoint = FlightEndpoint::new().with_ticket(Ticket::new(origin.to_message()?.encode_to_vec()));
        let info = FlightInfo::new().try_with_schema(&function_of(&origin)?.columns())?.with_total_bytes(ASSUMED_BYTES);
        Ok(info.with_endpoint(endpoint).with_app_metadata(summary.encode_to_vec()))
    }

    async fn fetch(&self, _: &Worker, request: v1::FetchRows) -> Result<Messages<FlightData>> {
        let origin = Origin::from_message(v1::OutsideSource::decode(&request.ticket[..])?)?;
        let read = alluvium_interpreter::read(function_of(&origin)?, None, "UTC")?;
        let projection: Vec<_> = request.columns.iter().map(|place| *place as usize).collect();
        let schema = Arc::new(read.schema.project(&projection)?);
        Ok(flight::encode(schema.clone(), None, read.rows(schema, projection)?))
    }
}
