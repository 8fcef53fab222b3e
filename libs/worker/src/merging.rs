//! Sending rows to the merge service over Arrow Flight, and receiving them there.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use alluvium_api::flight::{self, Answers, Batches, Messages};
use alluvium_api::v1::{self, Role};
use alluvium_api::{Error, Result};
use alluvium_lake::checkpoint::FlowState;
use arrow::datatypes::{Schema, SchemaRef};
use arrow_flight::{FlightData, FlightDescriptor, PutResult};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};
use parking_lot::Mutex;
use prost::Message;
use serde::{Deserialize, Serialize};
use tracing::Instrument;

use crate::Order;
use crate::{Job, Outcome, Worker};

/// What the merge service is to do with the rows.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Instruction {
    /// They are one batch of the source of the task's flow, in order of arrival, for its APPLY CHANGES or MERGE.
    /// `after` is the flow's state once they are applied.
    /// With `keeps_keys`, the rows are a snapshot that could not be read whole, so a key that it lacks is not deleted.
    Flow { after: Box<FlowState>, order: Order, keeps_keys: bool },
    /// They are the sorted events of some of a batch's keys, from the replica that has the batch. This is the schema of
    /// the flow's source, as an IPC message.
    Share(Vec<u8>),
    /// There are none. The task's flow, of this pipeline, is checked against the source's columns, and nothing is written.
    /// The answer's change has the metadata that the table would get, and `more` says that it would be widened.
    Check(v1::Definition),
    /// They are the source of a user's MERGE, or the places and new values of an UPDATE or DELETE. OPTIMIZE has none.
    Statement { sql: String, context: v1::Definition },
    /// They have the columns of a view and a sign, which is +1 for a row to insert and -1 for one to delete.
    Delta(Delta),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Delta {
    pub kind: DeltaKind,
    /// The columns that tell one row from another.
    pub compared: Vec<String>,
    /// The columns whose pages get bounds in new files.
    pub indexed: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum DeltaKind {
    /// A row to be deleted that is not there is an error of the kind `NotFound`.
    Changes,
    /// The rows are deleted as far as they are still there.
    Leftovers,
    /// The rows are all that the table is to have. Those that it has already stay where they are.
    Contents,
}

/// Follows the last row. Without it, a stream that was cut short could pass for a whole one.
const END: &[u8] = b"end";

/// The outcome includes the caller's own counters.
pub async fn send(job: &Job, instruction: &Instruction, schema: SchemaRef, rows: Batches) -> Result<Outcome> {
    let address = job.worker.network.peer(&job.worker.catalog, Role::Merge).await?;
    let Outcome { change, report, more } = send_to(&address, job, instruction, schema, rows).await?;
    Ok(Outcome { more, ..job.outcome(change, report) })
}

/// The outcome is that of the replica at `address` alone.
pub async fn send_to(
    address: &str,
    job: &Job,
    instruction: &Instruction,
    schema: SchemaRef,
    rows: Batches,
) -> Result<Outcome> {
    let command = v1::MergeCommand { task: Some(job.task.clone()), instruction: serde_json::to_string(instruction)? };
    let end = futures::stream::iter([Ok(FlightData::new().with_app_metadata(END))]);
    let messages = flight::encode(schema, Some(FlightDescriptor::new_cmd(command.encode_to_vec())), rows).chain(end);
    // A request stream cannot carry an error, so it ends early and the error is kept here.
    let failure = Arc::new(Mutex::new(None));
    let keep = failure.clone();
    let until_failure = move |(): &mut (), message: Result<_>| {
        std::future::ready(message.map_err(|error| *keep.lock() = Some(error)).ok())
    };
    let messages = job.worker.compute_stream(messages.boxed()).scan((), until_failure).boxed();
    let answer = put(&job.worker, address, Outgoing(messages)).await;
    if let Some(error) = failure.lock().take() {
        return Err(error);
    }
    Outcome::from_message(answer?)
}

async fn put(worker: &Worker, address: &str, messages: Outgoing) -> Result<v1::MergeResult> {
    let mut answers = worker.network.flight(address)?.do_put(messages).await?.into_inner();
    let answer = answers.message().await?.ok_or_else(|| Error::unavailable("the merge service gave no answer"))?;
    Ok(v1::MergeResult::decode(answer.app_metadata)?)
}

/// The compiler cannot prove a call `Send` if its argument is a boxed stream, but can once that has a name.
struct Outgoing(BoxStream<'static, FlightData>);

impl Stream for Outgoing {
    type Item = FlightData;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<FlightData>> {
        self.0.poll_next_unpin(context)
    }
}

/// One call, as the merge service gets it.
pub struct Delivery {
    pub job: Job,
    pub instruction: Instruction,
    pub schema: SchemaRef,
    /// Ends with an error if the sender did not finish.
    pub rows: Batches,
}

/// The merge service's side of [`send`]. `apply` runs on the compute threads.
pub fn receive<F: Future<Output = Result<Outcome>> + Send + 'static>(
    worker: Worker,
    descriptor: FlightDescriptor,
    messages: Answers<FlightData>,
    apply: impl FnOnce(Delivery) -> F + Send + 'static,
) -> Messages<PutResult> {
    let inner = worker.clone();
    let work = async move {
        let command = v1::MergeCommand::decode(descriptor.cmd)?;
        let (first, rest) = messages.into_future().await;
        let first = first.ok_or_else(|| Error::invalid("the stream has no schema"))??;
        let schema = Arc::new(Schema::try_from(&first)?);
        let rows = flight::decode(futures::stream::iter([Ok(first)]).chain(until_end(rest)));
        let job = Job::open(inner, command.task.unwrap_or_default()).await?;
        let outcome =
            apply(Delivery { job, instruction: serde_json::from_str(&command.instruction)?, schema, rows }).await?;
        Ok(PutResult { app_metadata: outcome.into_message()?.encode_to_vec().into() })
    };
    futures::stream::once(async move { worker.compute(work).await }.in_current_span()).boxed()
}

fn until_end(messages: Answers<FlightData>) -> Answers<FlightData> {
    let next = |mut messages: Answers<FlightData>| async move {
        let message =
            messages.try_next().await?.ok_or_else(|| Error::unavailable("the sender of the changes stopped early"))?;
        Ok((message.app_metadata != END).then_some((message, messages)))
    };
    futures::stream::try_unfold(messages, next).boxed()
}
