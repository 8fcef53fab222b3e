//! Delta tables: reading their logs and rows, writing files and deletion vectors, and committing.
//!
//! Anyone may write files, which have unique names and mean nothing until a commit names them.

mod bound;
mod dealer;
pub mod exec;
mod file;
mod log;
mod lookup;
mod scan;
pub mod schema;
mod sieve;
mod widening;
mod write;

pub use bound::{Bound, comparison, rises_with};
pub use file::actions::{Action, CommitInfo, DataFile, Metadata, Ordinals, Protocol, Txn, Vector};
pub use file::calendar::Calendar;
pub use file::parquet_file::ParquetFile;
pub use file::part::{Part, Rows};
pub use log::commit::Outcome;
pub use log::diff::{CHANGE_TYPE, Commit, Diff, Effect};
pub use log::originals::Originals;
pub use log::snapshot::Snapshot;
pub use log::table::Table;
pub use lookup::{Lookup, Place};
pub use scan::decoder::{ORDINAL, POSITION};
pub use scan::provider::Scan;
pub use scan::reader::{FILE, Reader};
pub use schema::Shape;
pub use sieve::Sieve;
pub use widening::Leeway;
pub use write::editor::{Edited, Editor};
pub use write::layout::Layout;
pub use write::writer::Writer;

/// Versions count a table's commits from 0.
pub type Version = i64;
