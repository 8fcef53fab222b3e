//! What has happened to a table's rows besides the appends of its flows. The guard of a full refresh reasons from this.
//!
//! It is kept in the checkpoint, so it outlives the log. Commits that the checkpoint has not seen, such as another engine's,
//! are added from the log, and one that is gone from there counts as the worst that it could have been.

use alluvium_core::Result;
use alluvium_delta::{Commit, Effect, Table, Version};
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

/// Each mark is the latest of its kind.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Provenance {
    /// The first version that it says nothing about.
    pub next: Version,
    /// No flow made the change, and no full refresh has undone it.
    pub edited: Option<Mark>,
    /// Rows were deleted or replaced.
    pub removed: Option<Mark>,
    /// The table was left with fewer rows.
    pub shrunk: Option<Mark>,
    /// Rows were deleted that the table's sources may still give, as by a retention rule.
    pub expired: Option<Mark>,
    pub refreshed: Option<Version>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub version: Version,
    /// `None` if the log no longer says what happened up to this version.
    pub operation: Option<String>,
}

/// One commit, as far as it matters here.
pub struct Deed<'a> {
    pub operation: &'a str,
    /// A statement or another engine made it.
    pub is_by_hand: bool,
    pub adds_rows: bool,
    pub removes_rows: bool,
    pub shrinks: bool,
}

impl Provenance {
    /// Takes in the commit of the next version.
    pub fn note(&mut self, deed: Deed<'_>) {
        let version = self.next;
        self.next += 1;
        let mark = |applies: bool| applies.then(|| Mark { version, operation: Some(deed.operation.to_owned()) });
        match deed.operation {
            Commit::RETENTION | Commit::FOLLOW_DELETE => return self.expired = mark(true),
            Commit::FULL_REFRESH => (self.edited, self.refreshed) = (None, Some(version)),
            // It brings back the `edited` of the version that it restores.
            Commit::RESTORE if !deed.is_by_hand => {}
            _ => {
                let edits = deed.adds_rows || deed.removes_rows || deed.operation == "DROP COLUMNS";
                self.edited = mark(deed.is_by_hand && edits).or(self.edited.take());
            }
        }
        self.removed = mark(deed.removes_rows).or(self.removed.take());
        self.shrunk = mark(deed.shrinks).or(self.shrunk.take());
    }

    /// Nothing is known of the versions before `next`.
    fn skip_to(&mut self, next: Version) {
        if next > self.next {
            let unknown = Mark { version: next - 1, operation: None };
            self.edited.get_or_insert(unknown.clone());
            (self.removed, self.shrunk, self.next) = (Some(unknown.clone()), Some(unknown), next);
        }
    }
}

impl<'a> Deed<'a> {
    fn of(commit: &'a Commit) -> Self {
        let is_ours = commit.info.0.contains_key(Commit::CHANGE_ID);
        // Of our commits, only those that publish a flow's quarantined rows name no checkpoint.
        let is_a_flows = commit.info.0.contains_key(Commit::FLOW) || commit.checkpoint.is_none();
        let removes_rows = matches!(commit.effect(), Effect::Deletes | Effect::Updates);
        Deed {
            operation: commit.operation(),
            is_by_hand: !is_ours || !(is_a_flows || commit.operation() == Commit::RESTORE),
            adds_rows: commit.effect() == Effect::Appends,
            removes_rows,
            shrinks: removes_rows && commit.growth().map_or(commit.effect() == Effect::Deletes, |growth| growth < 0),
        }
    }
}

impl Provenance {
    /// Brings it up to `version`, with at most so many commits read for that.
    pub async fn caught_up(mut self, table: &Table, version: Version, most: i64) -> Result<Provenance> {
        if self.next > version {
            return Ok(self);
        }
        let first = self.next.max(version.saturating_sub(most));
        let listed =
            table.log.list(first).await?.commits.into_keys().filter(|listed| *listed <= version).collect::<Vec<_>>();
        let mut commits =
            futures::stream::iter(listed).map(|version| table.read_commit(version)).buffered(table.root.at_once());
        while let Some(commit) = commits.try_next().await? {
            self.skip_to(commit.version);
            self.note(Deed::of(&commit));
        }
        self.skip_to(version + 1);
        Ok(self)
    }
}
