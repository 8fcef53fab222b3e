//! Whether a proposal may be committed, given all that was committed since its work began.

use std::sync::Arc;

use alluvium_api::v1;
use alluvium_core::{Error, Result};
use alluvium_delta::{Commit, Effect, Snapshot, Version};
use alluvium_flow::checkpoint::Checkpoint;
use alluvium_flow::{Change, Isolation};

/// The table as it is now.
#[derive(Default)]
pub(super) struct Head {
    pub snapshot: Option<Arc<Snapshot>>,
    pub checkpoint: Arc<Checkpoint>,
    /// The commits after the proposal's base version.
    pub since: Vec<Commit>,
    pub state_has_moved: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Commit,
    AlreadyIn(Version),
}

pub(super) fn judge(proposal: &v1::Proposal, change: &Change, head: &Head) -> Result<Verdict> {
    if let Some(commit) = head.since.iter().find(|commit| commit.info.text(Commit::CHANGE_ID) == change.id.to_string())
    {
        return Ok(Verdict::AlreadyIn(commit.version));
    }
    let stands_at = |flow: &String| head.checkpoint.flows.get(flow).map_or(0, |state| state.id.0);
    let is_live = |file| head.snapshot.as_ref().is_some_and(|snapshot| snapshot.is_live(file));
    let is_in_the_way = |commit: &Commit| match change.isolation {
        Isolation::Files => false,
        Isolation::BlindAppends => commit.effect() != Effect::Nothing && !commit.is_blind_append(),
        Isolation::Rows => commit.effect() != Effect::Nothing,
        Isolation::Table => true,
    };
    let reason = if proposal.table_id != head.snapshot.as_ref().map_or("", |snapshot| snapshot.id()) {
        "the table was created or dropped"
    } else if change.flow.as_ref().is_some_and(|(flow, _)| stands_at(flow) != proposal.base_checkpoint) {
        "the flow's checkpoint moved on"
    } else if head.since.iter().any(|commit| commit.metadata.is_some()) {
        "the table's schema or properties changed"
    } else if change.state.is_some() && head.state_has_moved {
        "the table's hidden state changed"
    } else if !change.removed.iter().chain(&change.compacted).all(is_live) {
        "a file that it changes was replaced"
    } else if head.since.iter().any(is_in_the_way) {
        "the table changed"
    } else if head.since.iter().any(|commit| commit.operation() == Commit::PURGE) {
        // A vacuum after the purge deletes every older file that no commit names.
        "the table was purged"
    } else {
        return Ok(Verdict::Commit);
    };
    Err(Error::conflict(format!("{reason} while this change was being made")))
}

#[cfg(test)]
#[path = "verdict_tests.rs"]
mod tests;
