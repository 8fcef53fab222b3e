//! A table's log: its snapshots, what each commit did, and new commits.

pub(crate) mod commit;
pub(crate) mod diff;
pub(crate) mod freshness;
mod known;
pub(crate) mod originals;
pub(crate) mod protocol;
pub(crate) mod replay;
pub(crate) mod snapshot;
pub(crate) mod table;
#[cfg(test)]
mod tests;
pub(crate) mod traces;
