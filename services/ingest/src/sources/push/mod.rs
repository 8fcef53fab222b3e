//! Rows that clients push over Flight. Each record batch is acknowledged once it is committed.
//!
//! A table has one commit under way at a time, and all that arrives meanwhile shares the next. Batches that wait hold a part
//! of a fixed amount of memory; when that is used up no more is read, and HTTP/2 passes the pressure on to the client.

mod commit;
mod fit;
mod sequence;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use alluvium_api::flight::Answers;
use alluvium_core::rows::{self, Pairing};
use alluvium_core::{Error, Messages, Result};
use alluvium_pipeline::TableName;
use alluvium_worker::Worker;
use arrow::array::RecordBatch;
use arrow_flight::decode::{DecodedFlightData, DecodedPayload, FlightDataDecoder};
use arrow_flight::error::FlightError;
use arrow_flight::{FlightData, FlightDescriptor, PutResult};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tracing::Instrument;

use self::commit::Committer;
use self::sequence::Mark;

/// How many batches of one stream may await their acknowledgement.
const IN_FLIGHT: usize = 4096;
/// Memory is counted in units of this many bytes.
const UNIT: usize = 4096;

pub struct Pushes {
    committer: Committer,
    room: Arc<Semaphore>,
    capacity: usize,
    /// A table is here while a task is committing to it.
    waiting: Mutex<HashMap<TableName, Vec<Waiting>>>,
}

#[derive(Clone)]
struct Push {
    rows: RecordBatch,
    mark: Option<Mark>,
    /// Raised for a whole stream when one of its batches fails, so that no later one can take that one's place.
    is_broken: Arc<AtomicBool>,
}

struct Waiting {
    push: Push,
    reply: oneshot::Sender<Result<Receipt>>,
    _room: OwnedSemaphorePermit,
}

#[derive(Serialize)]
struct Receipt {
    sequence: Option<u64>,
    rows: usize,
    version: Option<i64>,
    duplicate: bool,
}

impl Pushes {
    pub fn new(worker: Worker) -> Self {
        let capacity = worker.resources.buffer_bytes / UNIT;
        Self {
            committer: Committer::new(worker),
            room: Arc::new(Semaphore::new(capacity)),
            capacity,
            waiting: Mutex::default(),
        }
    }

    pub fn receive(
        self: Arc<Self>,
        descriptor: &FlightDescriptor,
        messages: Answers<FlightData>,
    ) -> Result<Messages<PutResult>> {
        if descriptor.path.is_empty() {
            return Err(Error::invalid("a push needs a descriptor whose path is the name of a table"));
        }
        let (table, is_broken) = (TableName::parse(&descriptor.path.join("."))?, Arc::new(AtomicBool::new(false)));
        let messages = messages.try_filter(|message| std::future::ready(!message.data_header.is_empty()));
        let decoded = FlightDataDecoder::new(messages.map_err(FlightError::from)).map_err(|error| match error {
            FlightError::Tonic(status) => Error::from(*status),
            other => Error::invalid(format!("the pushed rows cannot be decoded: {other}")),
        });
        let queued = decoded.then(move |message| self.clone().enqueue(table.clone(), message, is_broken.clone()));
        // Nothing is read after a message that cannot be used.
        let queued = futures::stream::unfold(Some(queued.boxed()), |queued| async {
            let mut queued = queued?;
            let next = queued.next().await?;
            let rest = next.is_ok().then_some(queued);
            Some((next, rest))
        });
        let acknowledge = |queued: Result<Option<oneshot::Receiver<Result<Receipt>>>>| async {
            let Some(reply) = queued? else { return Ok(None) };
            Ok(Some(PutResult { app_metadata: serde_json::to_vec(&reply.await??)?.into() }))
        };
        Ok(queued.map(acknowledge).buffered(IN_FLIGHT).try_filter_map(|result| std::future::ready(Ok(result))).boxed())
    }

    /// `None` for a message that holds no rows.
    async fn enqueue(
        self: Arc<Self>,
        table: TableName,
        message: Result<DecodedFlightData>,
        is_broken: Arc<AtomicBool>,
    ) -> Result<Option<oneshot::Receiver<Result<Receipt>>>> {
        let Some(push) = Push::new(message?, &is_broken)? else { return Ok(None) };
        let units = (rows::size_of(&push.rows) / UNIT + 1).min(self.capacity);
        let (room, (reply, replied)) = (self.room.clone().acquire_many_owned(units as u32).await?, oneshot::channel());
        let mut waiting = self.waiting.lock();
        if !waiting.contains_key(&table) {
            tokio::spawn(self.clone().drain(table.clone()));
        }
        waiting.entry(table).or_default().push(Waiting { push, reply, _room: room });
        Ok(Some(replied))
    }

    async fn drain(self: Arc<Self>, table: TableName) {
        while let Some(group) = self.next_group(&table) {
            let pushes: Vec<_> = group.iter().map(|waiting| waiting.push.clone()).collect();
            let span = tracing::info_span!(parent: None, "push", table = table.as_str());
            let receipts = self.committer.commit(&table, &pushes).instrument(span).await;
            group.into_iter().zip(receipts).for_each(|(waiting, receipt)| drop(waiting.reply.send(receipt)));
        }
    }

    /// The first batches that have the same columns.
    fn next_group(&self, table: &TableName) -> Option<Vec<Waiting>> {
        let mut waiting = self.waiting.lock();
        let mut queue = waiting.remove(table)?;
        let schema = queue.first()?.push.rows.schema();
        let rest = queue.split_off(queue.iter().take_while(|next| next.push.rows.schema() == schema).count());
        waiting.insert(table.clone(), rest);
        Some(queue)
    }
}

impl Push {
    fn new(message: DecodedFlightData, is_broken: &Arc<AtomicBool>) -> Result<Option<Self>> {
        let DecodedPayload::RecordBatch(given) = message.payload else { return Ok(None) };
        if given.num_columns() == 0 {
            return Err(Error::invalid("the pushed rows have no columns"));
        }
        let fields = given.schema_ref().fields().iter();
        let schema = rows::schema(fields.map(|field| rows::field(field.name(), rows::canonical(field.data_type()))));
        let columns = given.columns().iter().zip(schema.fields()).map(|(column, field)| {
            fit::check(field.name(), column, field.data_type())?;
            let conformed = rows::conform(column, field.data_type(), Pairing::ByPosition);
            conformed
                .map_err(|error| Error::invalid(format!("the pushed column `{}`: {}", field.name(), error.message)))
        });
        let rows = rows::batch(&schema, columns.collect::<Result<_>>()?, given.num_rows())?;
        let mark = Mark::parse(&message.inner.app_metadata)?.map(|mark| mark.of(&rows)).transpose()?;
        Ok(Some(Self { rows, mark, is_broken: is_broken.clone() }))
    }
}
