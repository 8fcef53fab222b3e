//! Copying a table in ranges of its pages. One connection holds a snapshot, and each range is read in it by another.
//!
//! No lock outlasts a range. A statement that rewrites the table in between changes its file, and the copy then starts again.

use std::time::Duration;

use alluvium_core::{Error, Kind, Result};
use async_trait::async_trait;
use itertools::Itertools;
use serde::Deserialize;

use super::catalog::LEAVES;
use super::session::{Postgres, quote};
use crate::address::Address;
use crate::database::{Collector, Snapshot, Stretch};
use crate::log::Sight;
use crate::table::{Column, Table};

const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
const WAITS_FOR_WRITERS: u32 = 500;
/// Fewer are not worth a connection of their own.
const FEW_PAGES: u64 = 1024;

pub(super) struct Exported {
    holder: Postgres,
    id: String,
    sight: Sight,
    leaves: Vec<Leaf>,
}

#[derive(Deserialize)]
struct Leaf {
    name: String,
    pages: u64,
    /// With the large values that are kept apart.
    bytes: u64,
    rows: u64,
}

impl Exported {
    pub async fn take(address: &Address, table: &Table) -> Result<Self> {
        #[derive(Deserialize)]
        struct Taken {
            id: String,
            next: u64,
            open: Vec<u64>,
        }
        let (mut holder, oid) = (Postgres::connect(address).await?, table.oid.to_string());
        wait_for_writers(&mut holder, table, &oid).await?;
        holder.run(BEGIN).await?;
        let query = "SELECT pg_export_snapshot() AS id, pg_snapshot_xmax(pg_current_snapshot())::text::int8 AS next,
            ARRAY(SELECT pg_snapshot_xip(pg_current_snapshot())::text::int8) AS open";
        let Taken { id, next, open } = holder.row(query, &[]).await?;
        let query = format!(
            "SELECT l.* FROM pg_class c, LATERAL (
                SELECT l.oid::regclass AS name, coalesce(pg_relation_size(l.oid), 0) / current_setting('block_size')::int AS pages,
                    coalesce(pg_table_size(l.oid), 0) AS bytes, greatest(l.reltuples, 0)::int8 AS rows
                FROM {LEAVES} ORDER BY l.oid) l
            WHERE c.oid = $1::oid"
        );
        let leaves = holder.rows(&query, &[&oid]).await?;
        let sight = Sight::Snapshot { next: next as u32, open: open.into_iter().map(|xid| xid as u32).collect() };
        Ok(Self { holder, id, sight, leaves })
    }
}

/// A transaction that wrote to the table before it was published is not in the log, and one that waits for a standby is in the
/// log before it can be seen. Both still hold their locks.
async fn wait_for_writers(session: &mut Postgres, table: &Table, oid: &str) -> Result<()> {
    let query = format!(
        "SELECT DISTINCT virtualtransaction FROM pg_locks, pg_class c WHERE c.oid = $1::oid AND granted
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
            AND mode NOT IN ('AccessShareLock', 'RowShareLock', 'ShareUpdateExclusiveLock', 'ShareLock', 'SIReadLock')
            AND (relation = c.oid OR relation IN (SELECT l.oid FROM {LEAVES}))"
    );
    let mut writers: Vec<String> = session.values(&query, &[oid]).await?;
    for _ in 0..WAITS_FOR_WRITERS {
        if writers.is_empty() {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
        let now: Vec<String> = session.values(&query, &[oid]).await?;
        writers.retain(|writer| now.contains(writer));
    }
    let error = Error::unavailable(format!(
        "the copy of `{}` waits for an open transaction that has written to it",
        table.name
    ));
    Err(error.with_help("pg_stat_activity shows which"))
}

#[async_trait]
impl Snapshot for Exported {
    fn sight(&self) -> Sight {
        self.sight.clone()
    }

    fn rows(&self) -> u64 {
        self.leaves.iter().map(|leaf| leaf.rows).sum()
    }

    async fn read(&mut self, columns: &[Option<&Column>], from: &str, ranges: usize, bytes: u64) -> Result<Stretch> {
        let list =
            columns.iter().map(|column| column.map_or("NULL".to_owned(), |column| quote(&column.name))).join(", ");
        let cursor = from.split_once(' ').and_then(|(leaf, page)| leaf.parse().ok().zip(page.parse().ok()));
        let ((mut place, mut page), mut queries): ((usize, u64), _) = (cursor.unwrap_or_default(), Vec::new());
        while let Some(leaf) = self.leaves.get(place).filter(|_| queries.len() < ranges) {
            // What is left of a large table is shared evenly, so that no connection stands idle.
            let even = leaf.pages.saturating_sub(page).div_ceil((ranges - queries.len()) as u64).max(FEW_PAGES);
            let end = page + (bytes.saturating_mul(leaf.pages) / leaf.bytes.max(1)).clamp(1, even);
            let before = if end < leaf.pages { format!(" AND ctid < '({end},0)'") } else { String::new() };
            queries.push(format!("SELECT {list} FROM ONLY {} WHERE ctid >= '({page},0)'{before}", leaf.name));
            (place, page) = if end < leaf.pages { (place, end) } else { (place + 1, 0) };
        }
        let range = |query: String| {
            let (address, id) = (self.holder.address.clone(), self.id.clone());
            Collector::run(async move |lines| {
                let mut session = Postgres::connect(&address).await?;
                let copy = async {
                    session
                        .run(&format!("{BEGIN}; SET TRANSACTION SNAPSHOT '{id}'; SET LOCAL synchronize_seqscans = off"))
                        .await?;
                    session.copy_out(&query, lines).await
                };
                // The snapshot has gone, or the table has changed. The next look at the catalog tells if it is worse.
                copy.await.map_err(|error| error.with_kind(Kind::Unavailable))
            })
        };
        let next = (place < self.leaves.len()).then(|| format!("{place} {page}"));
        Ok(Stretch { ranges: queries.into_iter().map(range).collect(), next })
    }
}
