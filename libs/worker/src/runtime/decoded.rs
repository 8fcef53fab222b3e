//! The last few batches that were decoded for several flows.

use std::collections::VecDeque;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

pub(crate) const REMEMBERED: usize = 4;

/// `None` for rows that turned out too large to hold.
type Shared = Arc<OnceCell<Option<Arc<dyn TableProvider>>>>;

/// The last few batches, by their files.
#[derive(Clone, Default)]
pub(crate) struct Decoded(Arc<Mutex<VecDeque<(String, Shared)>>>);

impl Decoded {
    pub(crate) fn entry(&self, key: String) -> Shared {
        let mut known = self.0.lock();
        if let Some((_, shared)) = known.iter().find(|(other, _)| *other == key) {
            return shared.clone();
        }
        let shared = Shared::default();
        known.push_front((key, shared.clone()));
        known.truncate(REMEMBERED);
        shared
    }
}
