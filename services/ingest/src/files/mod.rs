//! Files as a source: finding them, remembering which were read, and scanning them.

mod columns;
mod folder;
mod inbox;
mod ledger;
mod listing;
mod scan;
mod stream;
mod watch;
mod whole;

pub use listing::Listed;
pub use stream::Streams;
pub use watch::Watcher;
pub use whole::Wholes;
