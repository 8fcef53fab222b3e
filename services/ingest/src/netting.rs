//! Cancelling rows that both came and went. It takes about 32 bytes of memory for each row that went.

use std::sync::Arc;

use alluvium_core::{Batches, Result, rows};
use arrow::array::{BooleanArray, RecordBatch};
use foldhash::HashMap;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

/// The rows that are new, and those that are gone. The first stream must be read to its end before the second.
pub async fn net(came: Batches, went: impl Fn() -> Batches) -> Result<(Batches, Batches)> {
    let (mut unmatched, mut batches) = (HashMap::<u128, u64>::default(), went());
    while let Some(batch) = batches.try_next().await? {
        rows::digests(batch.columns(), batch.num_rows())?
            .into_iter()
            .for_each(|digest| *unmatched.entry(digest).or_default() += 1);
    }
    if unmatched.is_empty() {
        return Ok((came, futures::stream::empty().boxed()));
    }
    let unmatched = Arc::new(Mutex::new(unmatched));
    let sift = |rows: Batches, keeps_counted: bool| {
        let unmatched = unmatched.clone();
        let sift = move |batch: Result<RecordBatch>| {
            let (batch, mut unmatched) = (batch?, unmatched.lock());
            let count = |digest| {
                unmatched.get_mut(&digest).filter(|left| **left > 0).map(|left| *left -= 1).is_some() == keeps_counted
            };
            let kept = rows::digests(batch.columns(), batch.num_rows())?.into_iter().map(count).collect::<Vec<_>>();
            Ok(arrow::compute::filter_record_batch(&batch, &BooleanArray::from(kept))?)
        };
        rows.map(sift).boxed()
    };
    Ok((sift(came, false), sift(went(), true)))
}
