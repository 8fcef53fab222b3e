//! Turns files, messages and the logs of databases into rows, and delivers the rows of sinks.
//!
//! How far each source has been read is part of its table's checkpoint, which is committed with the rows. The service itself
//! keeps only caches, so a batch that is lost is simply read again, and none is ever read twice.

mod aws;
mod decode;
mod formats;
mod listed;
mod netting;
mod queue;
mod secrets;
mod service;
mod sinks;
mod sources;

pub use service::Ingest;
