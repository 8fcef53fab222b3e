//! A large batch, shared among the merge replicas by ranges of keys.
//!
//! The replica that has the batch sorts it. The others look up, reconcile and write, and no key goes to two of them. Their
//! deletes are then joined into one vector for each file, so the batch is still one proposal.

use alluvium_api::v1::Role;
use alluvium_cdc::Model;
use alluvium_core::Result;
use alluvium_flow::Change;
use alluvium_worker::FlowJob;
use alluvium_worker::write::merging::{self, Instruction};
use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::ipc::writer::IpcWriteOptions;
use arrow_flight::{IpcMessage, SchemaAsIpc};
use futures::StreamExt;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::target::Target;
use crate::chunks::Chunks;

/// Empty if the batch is applied here. Truncates and snapshots concern all keys, and rewritten files cannot be joined.
pub(super) async fn replicas(job: &FlowJob, target: &Target, model: &Model, bytes: u64) -> Result<Vec<String>> {
    let has_vectors = target.declared.shape.properties().flag("delta.enableDeletionVectors") != Some(false);
    if model.truncated.is_some() || model.snapshots.is_some() || !has_vectors || !target.declared.is_reproducible(job) {
        return Ok(Vec::new());
    }
    job.worker.helpers(Role::Merge, bytes).await
}

/// What each replica has written.
pub(super) async fn hand_out(
    job: &FlowJob,
    replicas: &[String],
    target: &Target,
    source: &Schema,
    mut chunks: Chunks,
) -> Result<Vec<Change>> {
    let IpcMessage(source) = SchemaAsIpc::new(source, &IpcWriteOptions::default()).try_into()?;
    let (instruction, mut senders, mut calls) = (Instruction::Share(source.to_vec()), Vec::new(), Vec::new());
    for address in replicas {
        let (sender, events) = mpsc::channel(1);
        senders.push(sender);
        calls.push(merging::send_to(
            address,
            job,
            &instruction,
            target.events.clone(),
            ReceiverStream::new(events).map(Ok).boxed(),
        ));
    }
    let feed = async move {
        while let Some(events) = super::whole_keys(job, &target.model, &mut chunks).await? {
            for (sender, range) in senders.iter().zip(ranges(&target.model, &events, senders.len())?) {
                // A replica that has hung up says why in its own answer.
                let _ = sender.send(range).await;
            }
        }
        Ok(())
    };
    let ((), outcomes) = tokio::try_join!(feed, futures::future::try_join_all(calls))?;
    outcomes.iter().for_each(|outcome| job.absorb(&outcome.report));
    Ok(outcomes.into_iter().filter_map(|outcome| outcome.change).collect())
}

/// Cuts sorted events between keys, into so many runs of about equal length.
fn ranges(model: &Model, events: &RecordBatch, count: usize) -> Result<Vec<RecordBatch>> {
    let mut cuts = vec![0];
    for part in 1..count {
        let before = events.slice(0, events.num_rows() * part / count + 1);
        cuts.push(alluvium_cdc::last_key_start(&model.key_columns(&before))?);
    }
    cuts.push(events.num_rows());
    Ok(cuts.windows(2).map(|ends| events.slice(ends[0], ends[1] - ends[0])).collect())
}
