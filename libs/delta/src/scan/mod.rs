//! Reading rows.

pub(crate) mod decoder;
pub(crate) mod provider;
pub(crate) mod prune;
pub(crate) mod reader;
mod runs;
mod spans;
