//! Files as a source: finding them, remembering which were read, and scanning them.

mod choice;
mod columns;
mod content;
mod folder;
mod inbox;
mod ledger;
mod listing;
mod logs;
mod moves;
mod notices;
mod scan;
pub mod shares;
mod stream;
mod unfinished;
mod watch;
mod whole;

pub use ledger::{Ledger, Ledgers};
pub use listing::Listed;
pub use stream::Streams;
pub use watch::Watcher;
pub use whole::Wholes;
