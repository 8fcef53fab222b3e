//! Telling the user at once of the flows that a statement has broken.

use alluvium_core::Result;
use alluvium_delta::{Commit, Version};
use alluvium_flow::{Change, Reading};
use alluvium_pipeline::{Origin, Pipeline, TableRef};
use alluvium_worker::Job;

use crate::context::Statement;

impl Statement {
    /// The table's readers, if the change takes rows or columns away. The statement does not fail for lack of them.
    pub(super) async fn readers_at_risk(&self, job: &Job, change: &Change) -> Vec<Reading> {
        let is_harmless = change.operation == Commit::ERASE || (change.removed.is_empty() && !takes_columns(change));
        match job.name().zip(job.snapshot.as_ref()).filter(|_| !is_harmless) {
            Some((name, snapshot)) => self.worker.lake.readers(&name, snapshot).await.unwrap_or_default(),
            None => Vec::new(),
        }
    }

    /// The change has been committed as `version`.
    pub(super) async fn warn_of_breaks(&self, job: &Job, change: &Change, version: Version, readers: Vec<Reading>) {
        for reader in readers.iter().filter(|reader| reader.is_stream || takes_columns(change)) {
            let why = match self.worker.owner_of(reader.table.as_str()).await {
                Ok(pipeline) => self.why_broken(job, change, version, reader, &pipeline).await.unwrap_or_default(),
                Err(_) => (reader.is_stream && !change.removed.is_empty())
                    .then(|| format!("it streams `{}`, unless it does so with skipChangeCommits", job.table.name)),
            };
            if let Some(why) = why {
                self.notes.warn(format!("{reader} will fail at its next update: {why}"));
            }
        }
    }

    async fn why_broken(
        &self,
        job: &Job,
        change: &Change,
        version: Version,
        reader: &Reading,
        pipeline: &Pipeline,
    ) -> Result<Option<String>> {
        let (name, table) = (&job.table.name, &pipeline.tables[pipeline.find(reader.table.as_str())?]);
        let Some(flow) = table.flows.iter().find(|flow| flow.name == reader.flow) else { return Ok(None) };
        if takes_columns(change)
            && let Err(error) = crate::plan::bind(&self.worker, pipeline, table, flow).await
        {
            return Ok((!error.is_passing()).then(|| error.to_string()));
        }
        let (only_deletes, is_restore) = (change.added.is_empty(), change.restores.is_some());
        for source in flow.input.sources.iter().filter(|source| source.stream && !change.removed.is_empty()) {
            let Origin::Table { table: TableRef::Named(read), options, .. } = &source.origin else { continue };
            let passes = options.is_on("skipChangeCommits")?
                || options.is_on("ignoreChanges")?
                || options.is_on("readChangeFeed")?;
            let passes = passes
                || (only_deletes && options.is_on("ignoreDeletes")?)
                || (is_restore && read.is_input_of(&table.name));
            if read.as_str() == name && !passes {
                return Ok(Some(format!(
                    "it streams `{name}`, and a stream takes only appends. Rebuild it with --full-refresh {0} --allow-data-loss; or let it keep the rows it has, with \
                     skipChangeCommits or ALTER TABLE {0} MOVE CHECKPOINT OF FLOW `{1}` TO STARTING VERSION {2}",
                    table.name,
                    flow.name,
                    version + 1
                )));
            }
        }
        Ok(None)
    }
}

fn takes_columns(change: &Change) -> bool {
    let is_replaced = change.rewind.is_some() && change.metadata.is_some();
    is_replaced || ["DROP COLUMNS", "RENAME COLUMN"].contains(&change.operation.as_str())
}
