//! Files as a source: finding them, remembering which were read, and scanning them.

mod choice;
mod columns;
mod connector;
mod content;
mod folder;
mod inbox;
mod judge;
mod listing;
mod logs;
mod moves;
mod notices;
mod scan;
mod shares;
mod stream;
mod unfinished;
mod watch;
mod whole;

pub use crate::listed::Listed;
pub use alluvium_flow::Ledger;
pub use connector::Folders;
pub use watch::Watcher;
