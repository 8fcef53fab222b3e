//! Sending rows to the merge service over Arrow Flight, and receiving them there.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use alluvium_api::flight::{self, Answers};
use alluvium_api::v1::{self, Role};
use alluvium_core::{Batches, Error, Messages, Result};
use arrow::datatypes::{Schema, SchemaRef};
use arrow_flight::{FlightData, FlightDescriptor, PutResult};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};
use parking_lot::Mutex;
use prost::Message;
use tracing::Instrument;

use crate::{Job, Outcome, Worker};

pub use v1::merge_command::Instruction;

/// Of a mirror's events.
pub const COMMIT_TIME: &str = "__alluvium_commit_time";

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
    let command = v1::MergeCommand { task: Some(job.task.clone()), instruction: Some(instruction.clone()) };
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
    let answer = answer?;
    if let Some(problem) = answer.problem {
        job.absorb(&answer.report.unwrap_or_default());
        return Err(problem.into_error());
    }
    Outcome::from_message(answer)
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
        let instruction = command.instruction.ok_or_else(|| Error::invalid("the command has no instruction"))?;
        let answer = match (apply(Delivery { job: job.clone(), instruction, schema, rows }).await, job.broken_rules()) {
            (Err(error), report @ Some(_)) => {
                v1::MergeResult { problem: Some(error.into()), report, ..Default::default() }
            }
            (outcome, _) => outcome?.into_message()?,
        };
        Ok(PutResult { app_metadata: answer.encode_to_vec().into() })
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
