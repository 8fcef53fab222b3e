//! From a query's plan to the plan of its change.
//!
//! A change is a bag of rows, each with a sign: +1 if it was inserted and -1 if it was deleted. There is one rule for each
//! operator, which gives the change of its output from the changes of its inputs. Aggregates, window functions and LIMIT
//! keep their output as state. So no rule needs a source's old version, and a row is always retracted exactly as it was
//! written, even where computing it again could give another.
//!
//! Nothing here does I/O: rows are read, held and stored by a [`Host`].

mod clock;
pub mod closing;
mod context;
mod deadlines;
mod exact;
mod graph;
mod host;
mod join;
mod keys;
mod lookup;
mod lower;
mod net;
mod partitions;
mod plans;
mod reach;
mod refresh;
mod state;
mod stored;
mod streams;
mod summarise;
mod tails;
mod totals;
mod view;

pub use clock::varies;
pub use context::Moment;
pub use graph::Feed;
pub use host::{Host, Index, Rows, SourceChange};
pub use net::Digests;
pub use refresh::Changes;
pub use state::{Replacement, StateTable};
pub use view::View;

pub use alluvium_core::rows::SIGN;
