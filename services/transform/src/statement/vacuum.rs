//! VACUUM.

use std::collections::BTreeSet;
use std::time::Duration;

use alluvium_core::{Error, Result, world};
use alluvium_delta::Snapshot;
use alluvium_pipeline::TableName;
use alluvium_worker::Job;
use itertools::Itertools;
use serde_json::json;

use crate::answer::Answer;
use crate::context::Statement;

const SAFE_RETENTION: Duration = Duration::from_secs(7 * 86_400);

impl Statement {
    pub(super) async fn vacuum(
        &self,
        job: &Job,
        snapshot: &Snapshot,
        retain: Option<Duration>,
        dry_run: bool,
    ) -> Result<Answer> {
        let retain = retain.unwrap_or(snapshot.retention());
        if retain < SAFE_RETENTION && self.settings.check_retention {
            let error = Error::failed(
                "keeping less than 168 hours can take files from under a query that is still reading them",
            );
            return Err(
                error.with_help("if you are sure, set spark.databricks.delta.retentionDurationCheck.enabled = false")
            );
        }
        let (name, (files, held_by)) = (
            &job.table.name,
            match job.name() {
                Some(name) => self.sweep(&name, retain, dry_run).await?,
                None => self.sweep_outside(job, retain, dry_run).await?,
            },
        );
        if let Some(readers) = &held_by {
            self.notes.warn(format!(
                "older files of `{name}` are kept for {readers}; run the pipeline, and then VACUUM again"
            ));
        }
        if dry_run {
            return Answer::of(
                "path STRING, size BIGINT",
                files.iter().map(|(path, size)| json!({"path": path, "size": size})),
            );
        }
        let row = json!({"files_deleted": files.len(), "bytes_deleted": files.iter().map(|(_, size)| size).sum::<u64>(), "held_by": held_by});
        self.worker.lake.forget_dropped(world::now_millis()).await?;
        Answer::of("files_deleted BIGINT, bytes_deleted BIGINT, held_by STRING", [row])
    }

    async fn sweep_outside(
        &self,
        job: &Job,
        retain: Duration,
        dry_run: bool,
    ) -> Result<(Vec<(String, u64)>, Option<String>)> {
        let sweep = self.worker.lake.plan_vacuum_of(job.table.clone(), None, retain, world::now_millis()).await?;
        let files =
            sweep.files.iter().map(|file| (job.table.root.at(file.location.clone()).to_string(), file.size)).collect();
        let held_by = (!sweep.held_by.is_empty()).then(|| sweep.held_by.iter().join(", "));
        if !dry_run {
            alluvium_flow::Lake::vacuum_table(job.table.clone(), sweep).await?;
        }
        Ok((files, held_by))
    }

    /// Vacuums a dataset and the tables that were made for it. Returns the files with their sizes, and for whom others are kept.
    pub(super) async fn sweep(
        &self,
        name: &TableName,
        retain: Duration,
        dry_run: bool,
    ) -> Result<(Vec<(String, u64)>, Option<String>)> {
        let (lake, now, mut files, mut held_by) = (&self.worker.lake, world::now_millis(), Vec::new(), BTreeSet::new());
        for table in lake.made_for(name).await?.iter().chain(&lake.journals_of(name).await?).chain([name]) {
            let (sweep, root) = (lake.plan_vacuum(table, retain, now).await?, lake.folder(table)?);
            files.extend(sweep.files.iter().map(|file| (root.at(file.location.clone()).to_string(), file.size)));
            held_by.extend(sweep.held_by.iter().map(ToString::to_string));
            held_by.extend(sweep.lent_to.iter().map(|clone| format!("the clone `{clone}`")));
            if !dry_run {
                lake.vacuum(table, sweep).await?;
            }
        }
        Ok((files, (!held_by.is_empty()).then(|| held_by.iter().join(", "))))
    }
}
