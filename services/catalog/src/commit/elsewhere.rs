//! Commits to tables that have no checkpoint to go with them. A `txn` action makes each land once.

use alluvium_api::v1;
use alluvium_core::{Error, Result};
use alluvium_delta::{DataFile, Snapshot, Txn, Version};
use alluvium_flow::Change;
use alluvium_flow::checkpoint::{Checkpoint, STAGED};
use alluvium_pipeline::{TableName, TableRef};

use super::verdict::{self, Verdict};
use super::{Author, Committer, RACES, head};

/// These rows have no order of arrival, and their table has no checkpoint to count one in.
fn unordered(mut change: Change) -> Change {
    change.added.iter_mut().for_each(DataFile::forget_ordinals);
    change
}

impl Committer {
    /// Gives the quarantine table the rows that a checkpoint has staged, unless it has them.
    ///
    /// That is done after the table's commit and again before its next, so a crash in between neither loses nor repeats them.
    pub async fn publish(&self, target: &v1::Target, checkpoint: &Checkpoint) -> Result<()> {
        let Some(staged) = &checkpoint.staged else { return Ok(()) };
        let table = TableName::parse(&target.table)?.quarantine().to_string();
        let table = self.lake.table_of(&v1::Target { table, rebuild: target.rebuild, ..Default::default() })?;
        let is_in = |snapshot: Option<&Snapshot>| {
            snapshot.and_then(|snapshot| snapshot.transaction(STAGED)) == Some(staged.id.0)
        };
        // This is asked before every batch, so it makes no request.
        if is_in(table.last_seen().as_deref()) {
            return Ok(());
        }
        for _ in 0..RACES {
            let head = table.latest().await?;
            let is_dropped = head.is_none() && staged.metadata.is_none();
            let (change, txn) =
                (unordered(Change::clone(staged)), Txn { app_id: STAGED.to_owned(), version: staged.id.0 });
            if is_dropped
                || is_in(head.as_deref())
                || self.append(&table, head.as_deref(), change, txn, &Author::Upkeep).await?.is_some()
            {
                return Ok(());
            }
        }
        Err(Error::conflict(format!("other writers keep committing to `{}`", table.name)))
    }

    /// Appends a sink's rows to the table of this name, or else to that at their path.
    pub async fn deliver(&self, name: &str, proposal: &v1::Proposal, delivered: v1::Delivered) -> Result<Version> {
        let v1::Delivered { path, app_id, ordinal, after } = delivered;
        let own = if path.is_empty() { Some(TableName::parse(name)?) } else { None };
        let table =
            self.lake.resolve(&own.clone().map_or_else(|| TableRef::Path(path.clone(), path), TableRef::Named)).await?;
        let (change, _turn) = (
            unordered(Change::from_message(proposal.change.clone().unwrap_or_default())?),
            self.turn(&table.name).await,
        );
        for _ in 0..RACES {
            let head = head(&table, table.latest().await?, proposal).await?;
            match (verdict::judge(proposal, &change, &head)?, &head.snapshot, &own) {
                (Verdict::AlreadyIn(version), ..) => return Ok(version),
                (_, Some(snapshot), _) if snapshot.transaction(&app_id) != after => {
                    return Err(Error::conflict("the sink has moved on"));
                }
                (_, None, Some(own)) => self.lake.check_room_for(own).await?,
                _ => {}
            }
            let txn = Txn { app_id: app_id.clone(), version: ordinal };
            if let Some(version) =
                self.append(&table, head.snapshot.as_deref(), change.clone(), txn, &Author::Upkeep).await?
            {
                return Ok(version);
            }
        }
        Err(Error::conflict(format!("other writers keep committing to `{}`", table.name)))
    }
}
