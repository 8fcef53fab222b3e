//! COPY INTO. The table's state has a ledger of the files that were loaded, so each is loaded once.

use std::sync::Arc;

use alluvium_core::{Error, Result};
use alluvium_delta::Snapshot;
use alluvium_flow::position::LedgerEntry;
use alluvium_flow::{Change, Isolation, Ledger};
use alluvium_pipeline::options::{ONLY, SNAPSHOT};
use alluvium_syntax::CopyInto;
use alluvium_worker::{Job, Outcome};
use arrow::array::AsArray;
use futures::TryStreamExt;

use crate::context::Statement;

impl Statement {
    pub(super) async fn copy_into(&self, job: &Job, snapshot: &Arc<Snapshot>, copy: &CopyInto) -> Result<Outcome> {
        let ledger = Ledger::open(&job.table, job.checkpoint.state.copied.clone().unwrap_or_default()).await?;
        let mut paths = self.complete_files(copy).await?;
        paths.retain(|path| copy.force || ledger.get(path).is_none());
        if paths.is_empty() {
            return Ok(job.nothing());
        }
        let only = paths.iter().map(|path| format!("{path}\0")).collect();
        let outcome =
            Self { file_options: vec![(ONLY, only)], ..self.clone() }.insert(job, snapshot, &copy.insert).await?;
        if outcome.more {
            return Ok(outcome);
        }
        let mut change = outcome.change.unwrap_or_else(|| Change::new("", Isolation::Files));
        let entries = paths.into_iter().map(|path| LedgerEntry { path, ..Default::default() }).collect();
        let state = change.state.get_or_insert_with(|| job.checkpoint.state.clone());
        state.copied = Some(ledger.with(&job.table, entries, |_| true).await?);
        "COPY INTO".clone_into(&mut change.operation);
        Ok(Outcome { change: Some(change), ..outcome })
    }

    /// A folder in which a file is still being written waits for a later statement, as a snapshot does.
    async fn complete_files(&self, copy: &CopyInto) -> Result<Vec<String>> {
        let lister = Self { file_options: vec![(SNAPSHOT, "versions".to_owned())], ..self.clone() };
        let (mut batches, mut paths) = (lister.query(copy.listing.clone(), None).await?.rows, Vec::new());
        while let Some(batch) = batches.try_next().await? {
            paths.extend(batch.column(0).as_string::<i32>().iter().flatten().map(str::to_owned));
        }
        let is = |path: &String, name: &String| {
            path.strip_suffix(name.trim_start_matches('/')).is_some_and(|folder| folder.ends_with('/'))
        };
        let named = |name: &String| {
            let nearest = paths.iter().filter(|path| is(path, name)).min_by_key(|path| path.len());
            nearest.cloned().ok_or_else(|| {
                Error::failed(format!("there is no file `{name}` to load")).with_help("check FILES and the path")
            })
        };
        if copy.files.is_empty() { Ok(paths) } else { copy.files.iter().map(named).collect() }
    }
}
