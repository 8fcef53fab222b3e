//! The rules of APPLY CHANGES, as pure functions on Arrow arrays.
//!
//! A target's rows are a function of all the events that each key has had. The events that still matter are stored, one
//! for each key and sequence: a visible row stands for the event that it shows, and the others are *remembered* rows.
//! [`needs`] says which stored rows a batch of [`Events`] has to see, and [`apply`] gives the rows to remove and to add.

mod events;
mod floats;
mod keys;
mod kind;
mod needs;
mod reconcile;
mod sheet;
mod timeline;
mod truncate;
mod values;

use arrow::array::ArrayRef;
use arrow::datatypes::SchemaRef;

pub use events::{Events, unavailable};
pub use keys::{Keys, last_key_start, rise};
pub use kind::Kind;
pub use needs::{Hit, Need, needs};
pub use reconcile::{Edits, Stored, apply};
pub use truncate::Truncate;

/// Of events and of stored rows. It has the type of SEQUENCE BY.
pub const SEQUENCE: &str = "__alluvium_sequence";
/// Of events and of stored rows: a [`Kind`].
pub const KIND: &str = "__alluvium_kind";
/// Of events: their place in the batch.
pub const ARRIVAL: &str = "__alluvium_arrival";
/// Of [exact](Model::is_exact) events: the names of the columns that keep the value which they had.
pub const GAPS: &str = "__alluvium_gaps";
pub const START_AT: &str = "__START_AT";
pub const END_AT: &str = "__END_AT";

/// What Debezium sends for a large value that an update did not change.
pub const UNAVAILABLE: &str = "__debezium_unavailable_value";

/// A flow's clauses, in terms of its target's columns.
#[derive(Debug, Clone)]
pub struct Model {
    /// The columns that events give values for. The lists below are places in it.
    pub payload: SchemaRef,
    pub keys: Vec<usize>,
    /// SCD type 2.
    pub history: bool,
    /// A change in one of these starts a version.
    pub tracked: Vec<usize>,
    /// In these, a NULL in an event that [ignores NULLs](Kind::IGNORES_NULLS) takes the value before it.
    pub ignorable: Vec<usize>,
    /// The sequence of a truncate in this batch. It discards the stored events up to and including it.
    pub truncated: Option<ArrayRef>,
    pub snapshots: Option<Snapshots>,
    /// The events come in order and once each, so none is remembered. They say their [`GAPS`], and have no placeholders.
    pub is_exact: bool,
}

/// The events are the rows of whole snapshots, each with its version as its sequence.
#[derive(Debug, Clone)]
pub struct Snapshots {
    /// Ascending. A key that has no event at one of these is deleted there.
    pub versions: ArrayRef,
    /// Another flow writes the table too, so an event can still come late, and nothing may be forgotten.
    pub shared: bool,
    /// If not, no key is deleted for being missing.
    pub are_whole: bool,
}

#[cfg(test)]
mod tests;
