//! Files that were skipped before their table's first batch, when it had no checkpoint to note them in.
//!
//! That batch enters them in its ledger, and a later vacuum clears this list away.

use alluvium_core::Result;

use crate::Job;

const LIST: &str = "_alluvium/skipped.json";

impl Job {
    pub async fn first_skips(&self) -> Result<Vec<String>> {
        let stored = self.table.root.child(LIST)?.read().await?;
        Ok(stored.map(|bytes| serde_json::from_slice(&bytes)).transpose()?.unwrap_or_default())
    }

    pub async fn add_first_skip(&self, path: &str) -> Result<()> {
        let mut paths = self.first_skips().await?;
        paths.push(path.to_owned());
        self.table.root.child(LIST)?.write(serde_json::to_vec(&paths)?).await
    }
}
