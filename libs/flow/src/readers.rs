//! Who reads a table. Each reader records that in its own checkpoint, so the lake alone can tell.
//!
//! To spare opening every table, an empty file `_readers/<digest of a source's name or id>/<reader>` is written before a
//! checkpoint first names that source. None is ever deleted, since a reader may be restored or undropped.

use std::collections::BTreeSet;
use std::sync::Arc;

use alluvium_core::Result;
use alluvium_delta::Snapshot;
use alluvium_pipeline::TableName;
use alluvium_store::Location;
use futures::{StreamExt, TryStreamExt};

use crate::Lake;
use crate::checkpoint::Checkpoint;
use crate::checkpoint_files::Checkpoints;
use crate::position::{FlowState, Position, TablePosition};

/// Is there once every checkpoint that is older than the folder has its files in it.
const COMPLETE: &str = "_readers/complete";

#[derive(Debug)]
pub struct Reading {
    /// The table that the flow writes.
    pub table: TableName,
    pub flow: String,
    /// `None` if the flow only looks rows up, and so needs no history.
    pub position: Option<TablePosition>,
    /// It takes the table's commits one by one, and does not read it whole.
    pub is_stream: bool,
}

impl std::fmt::Display for Reading {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.flow == self.table.as_str() {
            write!(f, "`{}`", self.table)
        } else {
            write!(f, "`{}` (flow `{}`)", self.table, self.flow)
        }
    }
}

impl Lake {
    /// The ids of the tables that are streamed into tables other than these.
    pub async fn streamed_beside(&self, these: &[String]) -> Result<BTreeSet<String>> {
        let mut ids = BTreeSet::new();
        for name in self.names().await?.iter().filter(|name| !these.contains(&name.to_string())) {
            let checkpoint = match self.checkpoint_of(name).await {
                Err(error) if !error.is_passing() => continue,
                checkpoint => checkpoint?,
            };
            let positions =
                checkpoint.flows.values().filter(|flow| !flow.finished).flat_map(|flow| flow.sources.values());
            ids.extend(
                positions.filter_map(
                    |position| if let Position::Stream(at) = position { Some(at.id.clone()) } else { None },
                ),
            );
        }
        Ok(ids)
    }

    fn readers_folder(&self, source: &str) -> Result<Location> {
        self.root.child(&format!("_readers/{:016x}", twox_hash::XxHash3_64::oneshot(source.as_bytes())))
    }

    /// To be called before a table's checkpoint becomes `after`.
    pub async fn note_reader(&self, table: &str, before: &Checkpoint, after: &Checkpoint) -> Result<()> {
        let note = async |source: &str| self.readers_folder(source)?.child(table)?.write("").await;
        futures::future::try_join_all((&sources(after) - &sources(before)).into_iter().map(note)).await.map(drop)
    }

    /// Those of the table, and of its full refresh if one is under way.
    async fn checkpoints_of(&self, name: &TableName) -> Result<Vec<Arc<Checkpoint>>> {
        let (own, rebuild) = tokio::try_join!(self.checkpoint_of(name), self.pending_rebuild(name))?;
        let Some(rebuild) = rebuild else { return Ok(vec![own]) };
        Ok(vec![own, rebuild.checkpoint(rebuild.latest().await?.as_deref()).await?])
    }

    /// A table that cannot be opened may be another engine's. If it is one of ours, it is noted once it has been mended.
    async fn note_all_readers(&self) -> Result<()> {
        let names = self.names().await?;
        let notes: Vec<_> = names.iter().map(|name| self.note_old_reader(name)).collect();
        let noted: Vec<_> = futures::stream::iter(notes).buffer_unordered(self.root.at_once()).try_collect().await?;
        if noted.contains(&false) { Ok(()) } else { self.root.child(COMPLETE)?.write("").await }
    }

    async fn note_old_reader(&self, name: &TableName) -> Result<bool> {
        let checkpoints = match self.checkpoints_of(name).await {
            Err(error) if !error.is_passing() => return Ok(false),
            checkpoints => checkpoints?,
        };
        for checkpoint in checkpoints {
            self.note_reader(name.as_str(), &Checkpoint::default(), &checkpoint).await?;
        }
        Ok(true)
    }

    /// The flows in this storage that have read the table.
    pub async fn readers(&self, name: &TableName, snapshot: &Snapshot) -> Result<Vec<Reading>> {
        self.readers_of(name.as_str(), snapshot).await
    }

    pub(crate) async fn readers_of(&self, name: &str, snapshot: &Snapshot) -> Result<Vec<Reading>> {
        if self.root.child(COMPLETE)?.head().await?.is_none() {
            self.note_all_readers().await?;
        }
        let noted = async |source: &str| self.readers_folder(source)?.list().await;
        let (by_name, by_id) = tokio::try_join!(noted(name), noted(snapshot.id()))?;
        let others: BTreeSet<_> =
            by_name.iter().chain(&by_id).filter_map(|file| TableName::parse(file.location.filename()?).ok()).collect();
        let opened = futures::future::try_join_all(others.iter().map(|other| self.checkpoints_of(other))).await?;
        let mut found = Vec::new();
        for (other, checkpoints) in others.iter().zip(opened) {
            for (flow, state) in checkpoints.iter().flat_map(|it| &it.flows).filter(|(_, state)| !state.finished) {
                let position = positions(state).find(|at| at.id == snapshot.id()).cloned();
                if position.is_some() || state.inputs.contains_key(name) {
                    let is_stream =
                        state.sources.values().any(|at| matches!(at, Position::Stream(at) if at.id == snapshot.id()));
                    found.push(Reading {
                        table: other.clone(),
                        flow: state.name_or(flow).to_owned(),
                        position,
                        is_stream,
                    });
                }
            }
        }
        Ok(found)
    }
}

fn positions(flow: &FlowState) -> impl Iterator<Item = &TablePosition> {
    flow.sources.values().filter_map(|position| match position {
        Position::Read(at) | Position::Stream(at) => Some(at),
        _ => None,
    })
}

/// The names and the ids of the tables that its flows read.
fn sources(checkpoint: &Checkpoint) -> BTreeSet<&str> {
    let flows = checkpoint.flows.values();
    flows.flat_map(|flow| flow.inputs.keys().chain(positions(flow).map(|at| &at.id))).map(String::as_str).collect()
}
