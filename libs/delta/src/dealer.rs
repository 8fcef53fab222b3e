//! Dealing a scan's row groups out to the partitions of a plan. Each decodes its own, and computes on a batch while that is
//! still in its core's cache.

use std::sync::Arc;

use alluvium_core::{Batches, Error, Messages, Result};
use arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use futures::stream::{self, Fuse};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

/// Rows that have been fetched, and are decoded as they are taken.
pub(crate) type Piece = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// `None` once it has given all its rows.
type Begun = Arc<Mutex<Option<Piece>>>;

#[derive(Clone)]
pub(crate) struct Dealer(Arc<tokio::sync::Mutex<Deck>>);

struct Deck {
    fresh: Fuse<Messages<Piece>>,
    begun: Vec<Begun>,
}

impl Dealer {
    pub fn new(pieces: Messages<Piece>) -> Self {
        Self(Arc::new(Deck { fresh: pieces.fuse(), begun: Vec::new() }.into()))
    }

    /// One partition's rows.
    pub fn hand(self) -> Batches {
        // In a task of its own, so that a partition which is no longer polled cannot keep the lock.
        let next = async |own: Self| Ok::<_, Error>(SpawnedTask::spawn(own.clone().next()).await??.map(|it| (it, own)));
        let rows = |piece: Begun| {
            stream::iter(std::iter::from_fn(move || {
                let mut piece = piece.lock();
                piece.as_mut()?.next().or_else(|| piece.take().and(None))
            }))
        };
        stream::try_unfold(self, next).map_ok(rows).try_flatten().boxed()
    }

    /// When no fresh piece is left, a partition helps with another's.
    async fn next(self) -> Result<Option<Begun>> {
        let mut deck = self.0.lock().await;
        let fresh = deck.fresh.try_next().await?.map(|piece| Arc::new(Mutex::new(Some(piece))));
        deck.begun.retain(|piece| piece.try_lock().is_none_or(|piece| piece.is_some()));
        deck.begun.extend(fresh);
        Ok(deck.begun.last().cloned())
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{AsArray, Int32Array};
    use arrow::datatypes::Int32Type;

    use super::*;

    fn dealer(pieces: i32, batches: i32) -> Dealer {
        let batch = |number| Ok(RecordBatch::try_from_iter([("n", Arc::new(Int32Array::from(vec![number])) as _)])?);
        let piece = move |piece| Ok(Box::new((piece * batches..(piece + 1) * batches).map(batch)) as Piece);
        Dealer::new(stream::iter(0..pieces).map(piece).boxed())
    }

    async fn numbers(rows: impl futures::Stream<Item = Result<RecordBatch>>) -> Vec<i32> {
        rows.map(|batch| batch.unwrap().column(0).as_primitive::<Int32Type>().value(0)).collect().await
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn each_batch_goes_to_one_partition() {
        let dealer = dealer(7, 50);
        let hands = futures::future::try_join_all((0..4).map(|_| tokio::spawn(numbers(dealer.clone().hand()))));
        let mut all = hands.await.unwrap().concat();
        all.sort_unstable();
        assert_eq!(all, Vec::from_iter(0..350));
    }

    #[tokio::test]
    async fn a_partition_that_stands_still_leaves_its_rows_to_the_others() {
        let dealer = dealer(2, 3);
        let mut slow = dealer.clone().hand();
        assert_eq!(numbers(slow.by_ref().take(1)).await, [0]);
        assert_eq!(numbers(dealer.hand()).await, [3, 4, 5, 1, 2]);
        assert!(numbers(slow).await.is_empty());
    }
}
