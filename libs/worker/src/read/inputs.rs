//! Sources that are read whole: tables at their pinned versions, their changes, and files.

use std::sync::Arc;

use alluvium_core::{Error, Result};
use alluvium_delta::{Scan, Snapshot, Table, Version};
use alluvium_flow::position::{Position, TablePosition};
use alluvium_formats::time::{self};
use alluvium_pipeline::{AsOf, Origin, Source, TableRef};

use super::{change_feed, remote_files};
pub use crate::Inputs;
use crate::{FlowJob, Intake, News};

impl<'a> Inputs<'a> {
    pub fn of(job: &'a FlowJob) -> Self {
        Self {
            worker: &job.worker,
            pins: &job.task.pins,
            ids: &job.task.table_ids,
            zone: job.env.zone,
            read: &job.read,
            notes: &job.notes,
        }
    }

    pub async fn pinned(&self, name: &TableRef) -> Result<(Arc<Table>, Arc<Snapshot>)> {
        let table = self.worker.lake.resolve(name).await?;
        let snapshot = match self.pins.get(&name.to_string()) {
            Some(version) => table.pinned(self.ids.get(&name.to_string()).map(String::as_str), *version).await?,
            None => table.latest().await?,
        };
        let Some(snapshot) = snapshot else { return Err(self.worker.lake.no_such_table(name, []).await) };
        Ok((table, snapshot))
    }

    /// The table that a source names, at the version that it asks for.
    pub async fn snapshot(&self, name: &TableRef, as_of: Option<&AsOf>) -> Result<(Arc<Table>, Arc<Snapshot>)> {
        let (table, pinned) = self.pinned(name).await?;
        let version = match as_of {
            None => return Ok((table, pinned)),
            Some(AsOf::Version(version)) => *version,
            Some(AsOf::Timestamp(text)) => table.version_at(self.millis(text)?).await?,
        };
        let snapshot = table.at(version).await?;
        Ok((table, snapshot))
    }

    /// `None` for a folder with no files to take columns from. `before` is where the source stood when it was last read.
    pub async fn whole(&self, source: &Source, before: Option<&Position>) -> Result<Option<Intake>> {
        let (scan, snapshot) = match &source.origin {
            Origin::Table { table, as_of, .. } => {
                let (table, snapshot) = self.snapshot(table, as_of.as_ref()).await?;
                (Scan::of(&table.root, &snapshot, self.read), snapshot)
            }
            Origin::Changes { table, from, to } => {
                let (table, snapshot) = self.snapshot(table, to.as_ref()).await?;
                let first = self.first_version(&table, from).await?;
                (change_feed::between(&table, &snapshot, first, self.read).await?, snapshot)
            }
            Origin::Files(_) | Origin::Broker(..) | Origin::Database(_) | Origin::Python(_) => {
                return remote_files::open(self, source, before).await;
            }
            Origin::System(name) => return Err(Error::invalid(format!("`system.{name}` cannot be read here"))),
        };
        let bytes = scan.parts.iter().map(|part| part.file.size).sum();
        Ok(Some(Intake::new(Arc::new(scan), News::Rows, read_at(&snapshot), bytes)))
    }

    /// The first version at or after a point.
    pub(crate) async fn first_version(&self, table: &Table, from: &AsOf) -> Result<Version> {
        match from {
            AsOf::Version(version) => Ok(*version),
            AsOf::Timestamp(text) => match table.first_version_since(self.millis(text)?).await? {
                (earliest, first) if first == earliest && earliest > 0 => Err(Error::failed(format!(
                    "the log of `{}` no longer reaches back to {text}; its earliest version is {earliest}",
                    table.name
                ))),
                (_, first) => Ok(first),
            },
        }
    }

    fn millis(&self, text: &str) -> Result<i64> {
        let parsed =
            time::parse_timestamp(text).ok_or_else(|| Error::invalid(format!("`{text}` is not a timestamp")))?;
        Ok(parsed.instant(self.zone).div_euclid(1000))
    }

    /// Whether a source that is read whole still stands at `known`.
    pub async fn is_at(&self, source: &Source, known: Option<&Position>) -> Result<bool> {
        match (&source.origin, known) {
            (Origin::Files(_), Some(Position::Listing(known))) => {
                Ok(remote_files::compare(self, source, known).await?.fingerprint == *known)
            }
            (Origin::Table { table, as_of, .. } | Origin::Changes { table, to: as_of, .. }, Some(known)) => {
                Ok(read_at(&self.snapshot(table, as_of.as_ref()).await?.1) == *known)
            }
            _ => Ok(false),
        }
    }
}

pub fn read_at(snapshot: &Snapshot) -> Position {
    Position::Read(TablePosition { id: snapshot.id().to_owned(), version: snapshot.version, ..Default::default() })
}

/// Whether the flow has run, and every source that it reads whole is as it was then.
pub async fn are_unchanged(job: &FlowJob) -> Result<bool> {
    for source in job.flow().input.sources.iter().filter(|source| !source.stream) {
        let is_at = Inputs::of(job).is_at(source, job.before.sources.get(&source.key())).await;
        if !is_at.map_err(|error| source.span.blame(error))? {
            return Ok(false);
        }
    }
    Ok(job.before.batches > 0)
}
