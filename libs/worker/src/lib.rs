//! What the ingest, transform and merge services share: the task loop, reading a flow's sources, and writing its table.
//!
//! A worker holds nothing but caches. It writes files and proposes them; nothing counts until the catalog commits it.

mod batch;
pub mod read;
mod runtime;
pub mod write;

pub use batch::{around_batch, run_batch, run_share};
pub use read::intake::Inputs;
pub use read::intake::{Intake, News, Outside, TablesOnly};
pub use read::losses::misfits;
pub use read::order::{Order, by_arrival};
pub use read::provider::Scannable;
pub use read::query::{Prepared, named_by_list};
pub use runtime::edits::check_edit;
pub use runtime::job::{FlowJob, Job, Notes, Outcome};
pub use runtime::tasks::{Service, Shift, work};
pub use runtime::worker::{Resources, Worker};
pub use write::append::Appender;
pub use write::complete::Completer;
pub use write::declaration::Declared;
pub use write::declaration::leeway;
pub use write::marks::Marks;
pub use write::mode::Mode;
pub use write::quarantine::Quarantine;
pub use write::rules::Rules;
