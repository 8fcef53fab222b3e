//! When a table's rows last changed, and whether that is longer ago than the table allows.

use std::time::Duration;

use alluvium_core::Result;

use crate::{Effect, Snapshot, Table};

impl Snapshot {
    /// Only a table that says how fresh it should be, and is not complete, can be stale.
    pub fn allowed_age(&self) -> Option<Duration> {
        let properties = self.shape.properties();
        properties.duration("alluvium.freshness").filter(|_| properties.flag("alluvium.complete") != Some(true))
    }
}

impl Table {
    /// In milliseconds. `None` if the log no longer reaches back to a change of the rows.
    pub async fn last_change(&self) -> Result<Option<i64>> {
        for version in self.listing().await?.commits.into_keys().rev() {
            let commit = self.read_commit(version).await?;
            if commit.effect() != Effect::Nothing || version == 0 {
                return self.commit_time(&commit).await.map(Some);
            }
        }
        Ok(None)
    }
}

impl Snapshot {
    /// How long old versions stay readable.
    pub fn retention(&self) -> Duration {
        self.shape.properties().duration("delta.deletedFileRetentionDuration").unwrap_or(DEFAULT_RETENTION)
    }
}

const DEFAULT_RETENTION: Duration = Duration::from_secs(7 * 86_400);
