//! What is asked of a database.

use alluvium_core::{Messages, Result};
use arrow::array::{ArrayBuilder, BinaryArray, BinaryBuilder};
use async_trait::async_trait;
use futures::channel::mpsc;
use futures::{FutureExt, SinkExt, StreamExt};
use serde::{Deserialize, Serialize};

use crate::delivery::Outlet;
use crate::log::{Log, Mark, Position, Sight};
use crate::table::{Column, Name, Table};

const BATCH_LINES: usize = 8192;
/// A batch is compressed while it is still in the processor's cache.
const BATCH_BYTES: usize = 1 << 20;

pub type Lines = Messages<BinaryArray>;

/// What a reader of the log is known by in the database. Both names have only `a-z`, digits and `_`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Handles {
    pub slot: String,
    pub publication: String,
}

#[async_trait]
pub trait Database: Outlet {
    /// Fails unless the server's settings and the user's rights allow its log to be read.
    async fn check(&mut self, handles: &Handles) -> Result<()>;

    /// Those that a mirror of everything has.
    async fn tables(&mut self) -> Result<Vec<Name>>;

    /// For each name, the table or why its changes cannot be followed.
    async fn look(&mut self, handles: &Handles, names: &[Name]) -> Result<Vec<Result<Table>>>;

    /// Has the log hold the table's changes from now on.
    async fn publish(&mut self, _: &Handles, _: &Name) -> Result<()> {
        Ok(())
    }

    /// Has the log no longer hold these tables. Returns warnings.
    async fn withdraw(&mut self, _: &Handles, _: &[Name]) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Warnings for someone who is about to [start](Self::start).
    async fn remarks(&mut self, _: &Handles) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Has the database keep its log from now on, and none from before.
    async fn start(&mut self, handles: &Handles) -> Result<Position>;

    /// An error of the kind `NotFound` says that the log no longer has all that follows the position.
    async fn log(&mut self, handles: &Handles, from: &Position) -> Result<Box<dyn Log>>;

    /// A place that the log will reach at once, after every transaction that has ended.
    async fn mark(&mut self) -> Result<Mark>;

    /// The bytes of log that the database keeps for this reader.
    async fn retained(&mut self, _: &Handles) -> Result<u64> {
        Ok(0)
    }

    /// It has seen every transaction up to `after`.
    async fn snapshot(&mut self, table: &Table, after: &Position) -> Result<Box<dyn Snapshot>>;

    /// The columns of a query's result.
    async fn describe(&mut self, query: &str) -> Result<Vec<Column>>;

    /// Those columns of the result, in a transaction that cannot write.
    fn query(self: Box<Self>, query: String, columns: Vec<Column>) -> Lines;
}

#[async_trait]
pub trait Snapshot: Send {
    fn sight(&self) -> Sight;

    /// About how many rows the table has.
    fn rows(&self) -> u64;

    /// The rows that follow a [cursor](Stretch::next), in up to `ranges` ranges of about `bytes` each.
    /// A column that is `None` gives NULL.
    async fn read(&mut self, columns: &[Option<&Column>], from: &str, ranges: usize, bytes: u64) -> Result<Stretch>;
}

pub struct Stretch {
    /// They can be read side by side, while the snapshot is kept.
    pub ranges: Vec<Lines>,
    /// Where to go on, in this snapshot or a later one. `None` at the table's end. The first cursor is empty.
    pub next: Option<String>,
}

/// Gathers lines into batches.
pub(crate) struct Collector {
    lines: BinaryBuilder,
    sender: mpsc::Sender<Result<BinaryArray>>,
}

impl Collector {
    /// The lines that `read` collects. It runs while they are taken, and ends by calling [`Self::send`].
    pub fn run<F: Future<Output = Result<()>> + Send + 'static>(read: impl FnOnce(Self) -> F) -> Lines {
        let (sender, lines) = mpsc::channel(0);
        let reading = read(Self { lines: BinaryBuilder::new(), sender }).into_stream();
        futures::stream::select(lines, reading.filter_map(|end| async { end.err().map(Err) })).boxed()
    }

    /// Returns whether it is time to send.
    pub fn push(&mut self, line: &[u8]) -> bool {
        self.lines.append_value(line);
        self.lines.len() >= BATCH_LINES || self.lines.values_slice().len() >= BATCH_BYTES
    }

    pub async fn send(&mut self) -> Result<()> {
        let next = BinaryBuilder::with_capacity(self.lines.len(), self.lines.values_slice().len() * 9 / 8);
        let lines = std::mem::replace(&mut self.lines, next).finish();
        Ok(self.sender.send(Ok(lines)).await?)
    }
}
