//! Telling rows apart, and cancelling each deleted row against an equal one that was inserted.

use std::sync::Arc;

use alluvium_core::rows::digests;
use alluvium_core::{Batches, Result};
use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::Int64Type;
use futures::{StreamExt, TryStreamExt};

use crate::plans::Table;
use crate::{Host, Rows};

/// How many rows there are with each digest.
pub type Digests = foldhash::HashMap<u128, i64>;

/// The memory of an entry of [`Digests`], with the room that a hash table leaves free.
const ENTRY_BYTES: usize = 64;

/// The same change, in which no row is both inserted and deleted. One too large for memory takes several passes.
pub(crate) async fn net(host: &dyn Host, change: Table) -> Result<Table> {
    let passes = (change.rows.count() * ENTRY_BYTES).div_ceil(host.memory()) as u64;
    let rows = change.rows;
    let shares = futures::stream::iter(0..passes).then(move |pass| net_share(rows.clone(), pass, passes));
    Table::hold(host, shares.try_flatten().boxed(), change.columns).await
}

/// What is left of the rows whose digests fall to this pass.
async fn net_share(rows: Arc<dyn Rows>, pass: u64, passes: u64) -> Result<Batches> {
    let (mut balances, mut batches) = (Digests::default(), rows.read());
    while let Some(batch) = batches.try_next().await? {
        for (digest, sign) in signed_digests(&batch)?.filter(|(digest, _)| *digest as u64 % passes == pass) {
            *balances.entry(digest).or_default() += sign;
        }
    }
    let remaining = move |batch: Result<RecordBatch>| {
        let batch = batch?;
        let stays = signed_digests(&batch)?.map(|(digest, sign)| {
            let balance = balances.get_mut(&digest).filter(|balance| **balance * sign > 0);
            balance.map(|balance| *balance -= sign).is_some()
        });
        Ok(filter_record_batch(&batch, &BooleanArray::from(stays.collect::<Vec<_>>()))?)
    };
    Ok(rows.read().map(remaining).boxed())
}

fn signed_digests(change: &RecordBatch) -> Result<impl Iterator<Item = (u128, i64)>> {
    let (values, signs) = change.columns().split_at(change.num_columns() - 1);
    Ok(digests(values, change.num_rows())?
        .into_iter()
        .zip(signs[0].as_primitive::<Int64Type>().values().iter().copied()))
}
