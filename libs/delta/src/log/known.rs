//! What a process knows of one log: its last few versions, each with the commit that made it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use alluvium_core::Result;
use alluvium_store::Tag;

use super::replay::Entry;
use super::snapshot::Replay;
use crate::{Action, Snapshot, Version};

pub(super) const REMEMBERED: usize = 16;
/// A commit with more actions is read again when it is needed.
const MOST_ACTIONS: usize = 500;
/// The operation of a commit that erases rows for good.
pub(super) const PURGE: &str = "REORG";

#[derive(Clone, Default)]
pub(super) struct Known {
    /// The newest last.
    pub snapshots: VecDeque<Arc<Snapshot>>,
    pub commits: VecDeque<(Version, Arc<[Action]>)>,
    /// Of the newest version's commit. If that changes, the table was dropped and made again.
    pub witness: Option<Tag>,
    /// There was no newer version at this time.
    pub checked: Option<Instant>,
    pub listed: Option<Instant>,
}

impl Known {
    /// `replay` has all but the `last` commits up to `version`.
    pub fn new(replay: Replay, version: Version, last: Vec<Entry>) -> Result<Self> {
        let mut known = Self::default();
        known.take_in(replay, version, last).map(|()| known)
    }

    pub fn newest(&self) -> Option<&Arc<Snapshot>> {
        self.snapshots.back()
    }

    pub fn snapshot(&self, version: Version) -> Option<Arc<Snapshot>> {
        self.snapshots.iter().find(|snapshot| snapshot.version == version).cloned()
    }

    pub fn commit(&self, version: Version) -> Option<Arc<[Action]>> {
        self.commits.iter().find(|(own, _)| *own == version).map(|(_, actions)| actions.clone())
    }

    /// With the commits that follow the newest version.
    pub fn advanced(mut self, entries: Vec<Entry>) -> Result<Self> {
        if !entries.is_empty() {
            let (replay, version) = self.newest().map_or((Replay::default(), -1), |it| (Replay::from(it), it.version));
            self.take_in(replay, version + entries.len() as Version, entries)?;
        }
        Ok(self)
    }

    fn take_in(&mut self, mut replay: Replay, version: Version, last: Vec<Entry>) -> Result<()> {
        for (own, Entry { actions, tag }) in (version + 1 - last.len() as Version..).zip(last) {
            // A vacuum takes the log before a purge away, and what we remember must not bring its rows back.
            if actions
                .iter()
                .filter_map(|action| action.commit_info.as_ref())
                .any(|info| info.text("operation") == PURGE)
            {
                (self.snapshots, self.commits) = Default::default();
            }
            self.commits.extend((actions.len() <= MOST_ACTIONS).then(|| (own, actions.as_slice().into())));
            replay.apply(actions);
            self.witness = tag;
        }
        self.snapshots.push_back(Arc::new(replay.finish(version)?));
        self.snapshots.drain(..self.snapshots.len().saturating_sub(REMEMBERED));
        self.commits.retain(|(own, _)| version - own < REMEMBERED as Version);
        Ok(())
    }
}
