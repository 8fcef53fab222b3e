//! Writing a flow's table.

pub(crate) mod append;
pub(crate) mod complete;
pub(crate) mod declaration;
pub mod digests;
pub(crate) mod first_skips;
pub(crate) mod marks;
pub mod merging;
pub(crate) mod mode;
pub(crate) mod origins;
pub(crate) mod quarantine;
pub(crate) mod rules;
pub mod sharing;
pub(crate) mod widening;
