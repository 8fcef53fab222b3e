//! The one cache of what never changes: the bytes of a table's files, and what has been decoded from them.

use std::any::Any;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use alluvium_core::Result;
use quick_cache::{OptionsBuilder, Weighter};

/// What an entry takes besides its content.
const OVERHEAD: usize = 256;
const TYPICAL_BYTES: usize = 32 << 10;

/// Which of the things that are kept of a file.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Aspect {
    Whole,
    Bytes(Range<u64>),
    /// The whole of a file that may be replaced, while it has this ETag.
    Tagged(String),
    Decoded(&'static str),
}

/// Stands for one set of credentials and endpoints. What one has read, another may have no right to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Caller(u64);

impl Caller {
    pub fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// Starts with the file, as its location prints itself.
pub(crate) type Key = (Arc<str>, Caller, Aspect);

/// With its size in bytes.
type Entry = (Arc<dyn Any + Send + Sync>, usize);

#[derive(Clone)]
struct BySize;

impl Weighter<Key, Entry> for BySize {
    fn weight(&self, _: &Key, (_, bytes): &Entry) -> u64 {
        (bytes + OVERHEAD) as u64
    }
}

pub(crate) struct Cache(quick_cache::sync::Cache<Key, Entry, BySize>);

impl Cache {
    pub fn new(bytes: usize) -> Self {
        let (items, mut options) = (bytes / TYPICAL_BYTES + 1, OptionsBuilder::new());
        // An entry must fit in its shard.
        options.shards(1).weight_capacity(bytes as u64).estimated_items_capacity(items);
        let options = options.build().expect("every option is set");
        Self(quick_cache::sync::Cache::with_options(options, BySize, Default::default(), Default::default()))
    }

    pub fn capacity(&self) -> usize {
        self.0.capacity() as usize
    }

    pub fn get<T: Any + Clone>(&self, key: &Key) -> Option<T> {
        self.0.get(key)?.0.downcast_ref().cloned()
    }

    pub fn insert(&self, key: Key, value: impl Any + Send + Sync, bytes: usize) {
        self.0.insert(key, (Arc::new(value), bytes));
    }

    /// Those who ask for one entry at the same time wait for one `load`, which gives the value and its size.
    pub async fn get_or_load<T: Any + Clone + Send + Sync>(
        &self,
        key: &Key,
        load: impl Future<Output = Result<(T, usize)>>,
    ) -> Result<T> {
        let entry = async { load.await.map(|(value, bytes)| (Arc::new(value) as _, bytes)) };
        let (value, _) = self.0.get_or_insert_async(key, entry).await?;
        value.downcast_ref().cloned().ok_or_else(|| alluvium_core::Error::internal("a cached value has another type"))
    }

    pub fn forget(&self, files: &HashSet<String>) {
        self.0.retain(|(file, ..), _| !files.contains(&**file));
    }
}
