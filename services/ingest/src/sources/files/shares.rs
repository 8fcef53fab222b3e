//! Cutting a large batch of files into runs of about equal size, one for each replica, and reading such a run.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use alluvium_api::v1::Role;
use alluvium_core::{Kind, Result};
use alluvium_delta::schema::Column;
use alluvium_flow::position::Position;
use alluvium_pipeline::{Action, Files, Format};
use alluvium_worker::{FlowJob, Intake, News, Outcome, run_share};
use serde::{Deserialize, Serialize};

use super::folder::Folder;
use super::scan::FileScan;
use crate::decode::{Certainty, Reading, Traits};
use crate::listed::Listed;

#[derive(Serialize, Deserialize)]
struct Share {
    files: Vec<Listed>,
    format: Format,
    columns: Vec<Column>,
    traits: Traits,
    /// Set if the columns are a guess: whether their types are too.
    is_sampled: Option<bool>,
}

/// Each with the address of its replica. Empty if the batch is not worth sharing.
pub(super) async fn of(job: &FlowJob, scan: &FileScan) -> Result<Vec<(String, String)>> {
    if scan.files.len() < 2 || !matches!(job.flow().action, Action::Append) {
        return Ok(Vec::new());
    }
    let replicas = job.worker.helpers(Role::Ingest, scan.bytes()).await?;
    let (mut runs, mut before, total) = (vec![Vec::new(); replicas.len()], 0, scan.bytes().max(1));
    for file in scan.files.iter().filter(|_| !replicas.is_empty()) {
        let size = file.length() - file.from;
        runs[(((before + size / 2) * replicas.len() as u64 / total) as usize).min(replicas.len() - 1)]
            .push(file.clone());
        before += size;
    }
    runs.retain(|run| !run.is_empty());
    let is_sampled = match scan.certainty {
        Certainty::Final => None,
        Certainty::MayGrow(_) => Some(false),
        Certainty::Sampled(_) => Some(true),
    };
    let share = |(address, files)| {
        let columns =
            scan.fields.iter().map(|field| Column::new(field.name(), field.data_type())).collect::<Result<_>>()?;
        Ok((
            address,
            serde_json::to_string(&Share {
                files,
                format: scan.reading.format,
                columns,
                traits: scan.reading.traits.clone(),
                is_sampled,
            })?,
        ))
    };
    if runs.len() < 2 { Ok(Vec::new()) } else { replicas.into_iter().zip(runs).map(share).collect() }
}

pub async fn append(job: &FlowJob, source: &Files, share: &str) -> Result<Outcome> {
    let share: Share = serde_json::from_str(share)?;
    let source = Files { format: Some(share.format), ..source.clone() };
    let folder = Folder::open(&job.worker, &source, job.env.zone).await?;
    let refuted = Arc::new(AtomicBool::new(false));
    let scan = FileScan {
        reading: Arc::new(Reading { traits: share.traits, ..folder.reading(None)? }),
        folder,
        files: share.files.into(),
        fields: share.columns.iter().map(Column::field).collect::<Result<_>>()?,
        certainty: match share.is_sampled {
            None => Certainty::Final,
            Some(false) => Certainty::MayGrow(refuted.clone()),
            Some(true) => Certainty::Sampled(refuted.clone()),
        },
        table: Some(job.table.name.clone()),
        buffer_bytes: job.worker.resources.buffer_bytes,
        meter: job.read.clone(),
        notes: job.notes.clone(),
    };
    let bytes = scan.bytes();
    let intake = Intake::of(scan, News::Rows, Position::Listing(String::new()), bytes);
    // This kind of error makes the replica that has the batch try again without a guess.
    let outcome = run_share(job, intake, job.next_state()).await;
    outcome.map_err(|error| if refuted.load(Ordering::Relaxed) { error.with_kind(Kind::Invalid) } else { error })
}
