//! Taking tasks, and sharing the machine among them.

mod audit;
pub(crate) mod budget;
pub(crate) mod decoded;
pub(crate) mod edits;
pub(crate) mod job;
pub(crate) mod tasks;
pub(crate) mod worker;
