//! Reading input anew that the table has had before: after a RESTORE, or in a full refresh above a stream that is not rebuilt.
//!
//! The flow's batches then stop exactly where it stood before, at its *ceiling*. Their files are tagged, so that the streams
//! which have had these rows can pass over them. Whatever lies beyond the ceiling follows as ordinary appends.

use alluvium_core::Result;
use alluvium_delta::DataFile;
use alluvium_flow::position::{FlowState, Position, Replay};
use alluvium_flow::{Change, Checkpoints, Isolation};
use alluvium_pipeline::{Source, TableRef};
use alluvium_syntax::DatasetKind;

use crate::{FlowJob, Outcome};

impl FlowJob {
    /// Set while the flow reads input anew. It holds the source's position, or `None` if none of the source had been read.
    pub fn ceiling(&self, source: &Source) -> Option<Option<&Position>> {
        self.replay.as_ref().map(|replay| replay.sources.get(&source.key()))
    }

    /// Finds the ceiling, and pins the streamed tables to it.
    pub(crate) async fn find_ceiling(&mut self) -> Result<()> {
        if self.dataset().kind != DatasetKind::StreamingTable {
            return Ok(());
        } else if !self.task.keeps_pace {
            self.replay = self.before.replays.last().cloned();
        } else {
            let live = self.worker.lake.checkpoint_of(&self.dataset().name).await?;
            // The furthest that the flow has ever come.
            let furthest =
                |state: &FlowState| state.replays.first().map_or(&state.sources, |replay| &replay.sources).clone();
            self.replay = Some(Replay {
                version: 0,
                fingerprint: 0,
                sources: live.flows.get(&self.flow().key).map(furthest).unwrap_or_default(),
            });
        }
        for source in self.flow().input.sources.clone().iter().filter(|source| source.is_streamed()) {
            if let (Some(name), Some(Some(Position::Stream(at) | Position::Read(at)))) =
                (source.table(), self.ceiling(source))
            {
                let version = self.version_to_replay(name, &at.id.clone(), at.version).await?;
                // A RESTORE that undoes another can leave the flow beyond its ceiling.
                let reached = match self.before.sources.get(&source.key()) {
                    Some(Position::Stream(at) | Position::Read(at)) => at.version,
                    _ => 0,
                };
                self.pin_back(name, version.max(reached));
            }
        }
        Ok(())
    }

    /// A full refresh starts from the source's rows, and must not bring back those that have been removed from there since.
    async fn version_to_replay(&self, name: &TableRef, id: &str, reached: i64) -> Result<i64> {
        let table = self.worker.lake.resolve(name).await?;
        let Some(latest) = table.latest().await?.filter(|latest| latest.id() == id) else { return Ok(i64::MAX) };
        if !self.task.keeps_pace {
            return Ok(reached);
        }
        let mut known = table.checkpoint(Some(&latest)).await?.provenance.clone();
        known.next = known.next.max(reached + 1);
        let provenance = known.caught_up(&table, latest.version, i64::MAX).await?;
        Ok(provenance.removed.map(|mark| mark.version).max(provenance.refreshed).unwrap_or(0).max(reached))
    }
}

/// Runs one batch, and tags it if it is a replay. The last one takes the ceiling away.
pub async fn around(job: &FlowJob, batch: impl Future<Output = Result<Outcome>>) -> Result<Outcome> {
    let Some(replay) = &job.replay else { return batch.await };
    if job.task.keeps_pace {
        // A flow that has never run has only new input.
        return if replay.sources.is_empty() && !job.flow().input.sources.is_empty() {
            Ok(job.nothing())
        } else {
            batch.await
        };
    }
    let mut outcome = batch.await?;
    if let Some(change) = &mut outcome.change {
        change.added.iter_mut().for_each(|file| file.tag_version(DataFile::REPLAY, replay.version));
        // A RESTORE leaves the quarantine table as it is, so these rows are there. After an edit they may be others.
        if replay.fingerprint == job.flow().fingerprint ^ job.rules() && !job.checkpoint.is_view {
            change.quarantine = None;
        }
    }
    if !std::mem::replace(&mut outcome.more, true) {
        let change = outcome.change.get_or_insert_with(|| Change::new("STREAMING UPDATE", Isolation::Files));
        let unmoved =
            || (job.flow().key.clone(), FlowState { id: alluvium_core::ProgressId::random(), ..job.before.clone() });
        let (_, state) = change.flow.get_or_insert_with(unmoved);
        state.replays.pop();
        // It may have input that it had not come to.
        state.finished &= job.flow().input.sources.iter().all(|source| !source.stream);
    }
    Ok(outcome)
}
