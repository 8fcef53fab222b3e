//! Turning proposals into Delta commits. A batch's rows and its checkpoint are one put-if-absent.

mod actions;
mod checkpoint;
mod elsewhere;
mod log_checkpoints;
mod verdict;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use alluvium_api::v1;
use alluvium_core::{CheckpointId, Error, Result};
use alluvium_delta::{Commit, Outcome, Snapshot, Table, Txn, Version};
use alluvium_flow::checkpoint::{BatchRecord, Checkpoint};
use alluvium_flow::{Change, Checkpoints, Lake};
use alluvium_pipeline::{Flow, TableName};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use tokio::sync::{OnceCell, watch};
use tokio_util::task::TaskTracker;

use self::log_checkpoints::LogCheckpoints;
use self::verdict::{Head, Verdict};
use crate::office::Office;

/// How often another writer may take the version that we wanted before the proposal is given back.
const RACES: usize = 20;
/// How many commits that its checkpoint has not seen are read before a table's next one. Older ones stay unknown.
const MOST_UNSEEN: i64 = 2000;

#[derive(Clone)]
pub(crate) enum Author<'a> {
    /// With a transaction, it is committed only if the table has not had that.
    Statement(Option<Txn>),
    Upkeep,
    /// The table is about to move, since the dataset that it is or serves gets the second of these names.
    Rename {
        dataset: (&'a TableName, &'a TableName),
    },
    Flow {
        pipeline: &'a str,
        is_view: bool,
        /// All that the table has.
        flows: &'a [Flow],
        batch: &'a BatchRecord,
        pins: &'a BTreeMap<String, Version>,
    },
    /// The end of a full refresh, which brings the checkpoint that it built.
    Rebuild {
        built: &'a Checkpoint,
        is_quarantine: bool,
    },
}

pub(crate) struct Committer {
    lake: Lake,
    /// Keeps this process from racing itself. Other processes are kept out by the store.
    turns: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
    /// For each table, how many commits this process has made to it.
    counts: watch::Sender<HashMap<String, u64>>,
    /// For each table, when its last batch was committed and the trace that it was in.
    traces: Mutex<HashMap<String, (Instant, String)>>,
    office: Office,
    store_is_sound: OnceCell<()>,
    log_checkpoints: LogCheckpoints,
}

impl Committer {
    pub fn new(lake: Lake, office: Office, background: TaskTracker) -> Self {
        Self {
            lake,
            turns: Mutex::default(),
            counts: watch::Sender::default(),
            traces: Mutex::default(),
            office,
            store_is_sound: OnceCell::new(),
            log_checkpoints: LogCheckpoints::new(background),
        }
    }

    /// The trace of the latest batch that was committed to one of the tables, if that was after `since`.
    pub fn last_trace<'a>(&self, tables: impl Iterator<Item = &'a String>, since: Instant) -> Option<String> {
        let traces = self.traces.lock();
        tables
            .filter_map(|table| traces.get(table))
            .max()
            .filter(|(time, _)| *time > since)
            .map(|(_, trace)| trace.clone())
    }

    /// Fails if the store would let two commits overwrite each other.
    pub async fn check_store(&self) -> Result<()> {
        if self.lake.root.is_remote() {
            self.store_is_sound.get_or_try_init(|| self.lake.root.check_put_if_absent()).await?;
        }
        Ok(())
    }

    pub fn subscribe(&self) -> watch::Receiver<HashMap<String, u64>> {
        self.counts.subscribe()
    }

    pub async fn turn(&self, table: &str) -> tokio::sync::OwnedMutexGuard<()> {
        let turn = self.turns.lock().entry(table.to_owned()).or_default().clone();
        turn.lock_owned().await
    }

    /// Returns the version that holds the change, which may have been committed by an earlier call.
    #[tracing::instrument(skip_all, fields(table = target.table))]
    pub async fn commit(&self, target: &v1::Target, proposal: &v1::Proposal, author: Author<'_>) -> Result<Version> {
        let change = Change::from_message(proposal.change.clone().unwrap_or_default())?;
        let _turn = self.turn(&target.table).await;
        let (table, is_own) = (self.lake.table_of(target)?, target.path.is_empty());
        for race in 0..RACES {
            // The commit is tried first, and the log is looked at only if another writer has been there.
            let is_base =
                |seen: &Arc<Snapshot>| (Some(seen.version), seen.id()) == (proposal.base_version, &proposal.table_id);
            let seen = table.last_seen().filter(|seen| race == 0 && is_base(seen));
            let is_trusted = seen.is_some();
            let head = head(&table, if is_trusted { seen } else { table.latest().await? }, proposal).await?;
            if let Verdict::AlreadyIn(version) = verdict::judge(proposal, &change, &head)? {
                return Ok(version);
            }
            if let (Author::Statement(Some(once)), Some(snapshot)) = (&author, &head.snapshot)
                && snapshot.transaction(&once.app_id) >= Some(once.version)
            {
                return Ok(snapshot.version);
            }
            if is_own && head.snapshot.is_none() && target.rebuild.is_none() {
                self.lake.check_room_for(&TableName::parse(&target.table)?).await?;
            }
            if is_own && matches!(author, Author::Statement(_)) && change.changes_rows() {
                self.lake.check_not_rebuilding(&TableName::parse(&target.table)?).await?;
            }
            self.publish(target, &head.checkpoint).await?;
            let start = match change.rewind {
                Some(CheckpointId::NONE) => Arc::default(),
                Some(id) => table.read_checkpoint(id).await?,
                None => head.checkpoint.clone(),
            };
            let mut change = change.clone();
            let version = head.snapshot.as_ref().map_or(-1, |head| head.version);
            let provenance = head.checkpoint.provenance.clone().caught_up(&table, version, MOST_UNSEEN).await?;
            let checkpoint = checkpoint::next(&table.name, &head, &start, provenance, &mut change, &author)?;
            // The next version would be free in the folder of a table that another process has dropped, too.
            let is_still_there = async { Ok(!is_trusted || table.is_as_seen().await?) };
            let noted = self.lake.note_reader(&target.table, &head.checkpoint, &checkpoint);
            let (txn, true, ()) = tokio::try_join!(table.write_checkpoint(checkpoint.clone()), is_still_there, noted)?
            else {
                continue;
            };
            if let Some(version) = self.append(&table, head.snapshot.as_deref(), change, txn, &author).await? {
                // Should this fail, the rows stay staged, and no other commit is made until they are published.
                self.publish(target, &checkpoint).await?;
                return Ok(version);
            }
        }
        Err(Error::conflict(format!("other writers keep committing to `{}`", table.name)))
    }

    /// `None` if another writer took the version.
    async fn append(
        &self,
        table: &Arc<Table>,
        head: Option<&Snapshot>,
        change: Change,
        txn: Txn,
        author: &Author<'_>,
    ) -> Result<Option<Version>> {
        let version = head.map_or(0, |head| head.version + 1);
        self.check_store().await?;
        self.office.check_leads()?;
        if table.commit(version, actions::of(head, change, txn, author)?).await? == Outcome::Lost {
            return Ok(None);
        }
        if let (Author::Flow { .. }, Some(trace)) = (author, alluvium_telemetry::traceparent()) {
            self.traces.lock().insert(table.name.clone(), (Instant::now(), trace));
        }
        self.counts.send_modify(|counts| *counts.entry(table.name.clone()).or_default() += 1);
        if let Some(head) = head {
            self.log_checkpoints.write_if_due(table, head, version);
        }
        Ok(Some(version))
    }
}

async fn head(table: &Table, snapshot: Option<Arc<Snapshot>>, proposal: &v1::Proposal) -> Result<Head> {
    let checkpoint = table.checkpoint(snapshot.as_deref()).await?;
    let unseen = proposal.base_version.map_or(0, |base| base + 1)..snapshot.as_ref().map_or(0, |head| head.version + 1);
    // Only the first commit can be that of a proposal to create the table.
    let unseen = unseen.take(if proposal.base_version.is_some() { usize::MAX } else { 1 });
    let since: Vec<Commit> =
        futures::stream::iter(unseen).map(|version| table.read_commit(version)).buffered(16).try_collect().await?;
    let mut state_has_moved = false;
    if let Some(base) = proposal.base_version.filter(|_| since.iter().any(|commit| commit.checkpoint.is_some())) {
        state_has_moved = table.checkpoint(Some(&*table.at(base).await?)).await?.state != checkpoint.state;
    }
    Ok(Head { snapshot, checkpoint, since, state_has_moved })
}
