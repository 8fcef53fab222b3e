//! Turns files and messages into rows.
//!
//! How far each source has been read is part of its table's checkpoint, which is committed with the rows. The service itself
//! keeps only caches, so a batch that is lost is simply read again, and none is ever read twice.

mod aws;
mod brokers;
mod decode;
mod files;
mod formats;
mod push;
mod queue;
mod secrets;
mod service;

pub use service::Ingest;
