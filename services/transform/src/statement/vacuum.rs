//! VACUUM.

use std::time::Duration;

use alluvium_api::{Error, Result};
use alluvium_lake::Snapshot;
use alluvium_pipeline::TableName;
use itertools::Itertools;
use serde_json::json;

use super::{Answer, Statement};

const SAFE_RETENTION: Duration = Duration::from_secs(7 * 86_400);

impl Statement {
    pub(super) async fn vacuum(
        &self,
        name: &TableName,
        snapshot: &Snapshot,
        retain: Option<Duration>,
        dry_run: bool,
    ) -> Result<Answer> {
        let (lake, retain, now) =
            (&self.worker.lake, retain.unwrap_or(snapshot.retention()), alluvium_lake::now_millis());
        if retain < SAFE_RETENTION && self.settings.check_retention {
            let error = Error::failed(
                "keeping less than 168 hours can take files from under a query that is still reading them",
            );
            return Err(
                error.with_help("if you are sure, set spark.databricks.delta.retentionDurationCheck.enabled = false")
            );
        }
        let sweep = lake.plan_vacuum(name, retain, now).await?;
        let held_by = (!sweep.held_by.is_empty()).then(|| sweep.held_by.iter().join(", "));
        if let Some(readers) = &held_by {
            self.notes.warn(format!(
                "older files of `{name}` are kept for {readers}; run the pipeline, and then VACUUM again"
            ));
        }
        if dry_run {
            let root = lake.folder(name)?;
            return Answer::of(
                "path STRING, size BIGINT",
                sweep
                    .files
                    .iter()
                    .map(|file| json!({"path": root.at(file.location.clone()).to_string(), "size": file.size})),
            );
        }
        let row = json!({"files_deleted": sweep.files.len(), "bytes_deleted": sweep.files.iter().map(|file| file.size).sum::<u64>(), "held_by": held_by});
        lake.vacuum(name, sweep).await?;
        lake.forget_dropped(now).await?;
        Answer::of("files_deleted BIGINT, bytes_deleted BIGINT, held_by STRING", [row])
    }
}
