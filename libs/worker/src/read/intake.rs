//! What a source gives to a batch.

use std::collections::BTreeMap;
use std::sync::Arc;

use alluvium_core::{Error, Result};
use alluvium_delta::Version;
use alluvium_flow::position::Position;
use alluvium_formats::time::Zone;
use alluvium_pipeline::{Files, Flow, Origin, Source};
use alluvium_store::Meter;
use async_trait::async_trait;
use datafusion::catalog::TableProvider;

use crate::{FlowJob, Notes, Order, Worker};

/// How far a source has moved since the flow's checkpoint.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum News {
    Nothing,
    /// It has no rows, but its position is worth a commit.
    Position,
    Rows,
}

/// What one source gives to one batch.
#[derive(Clone)]
pub struct Intake {
    /// The rows, in order of arrival, in one partition. It may be scanned more than once, or not at all.
    /// For files, its columns include `_metadata`.
    pub provider: Arc<dyn TableProvider>,
    pub news: News,
    /// Where the source stands once these rows are committed.
    pub position: Position,
    /// The stored size of the rows, by which joins choose between memory and disk.
    pub bytes: u64,
    /// Input that belongs to this update was held back for another batch.
    pub more: bool,
    /// Files or messages that are known and not in this batch.
    pub backlog: u64,
    pub order: Order,
    /// The source has never had anything to read, so a ONCE flow is not spent on it.
    pub is_vacant: bool,
    /// Files that were read before have been replaced or have gone, and `position` no longer tells of them.
    pub has_lost_input: bool,
    /// The same rows in parts, in order, each for the replica at an address. Empty if they are not worth sharing.
    pub shares: Vec<(String, String)>,
    /// The rows take the place of those with these [origins](alluvium_core::rows::ORIGIN).
    pub replaces: Vec<i64>,
}

impl Intake {
    pub fn new(provider: Arc<dyn TableProvider>, news: News, position: Position, bytes: u64) -> Self {
        let (more, backlog, order, is_vacant, has_lost_input, shares, replaces) = Default::default();
        Self { provider, news, position, bytes, more, backlog, order, is_vacant, has_lost_input, shares, replaces }
    }
}

/// Streams from files and brokers.
#[async_trait]
pub trait Outside: Send + Sync {
    /// What follows the position that `job.before` has under the source's key.
    /// `None` if the source's columns cannot be known yet, as for an empty folder; the flow then waits.
    async fn next(&self, job: &FlowJob, source: &Source) -> Result<Option<Intake>>;
}

/// For a service that is given no flow which streams from outside.
pub struct TablesOnly;

#[async_trait]
impl Outside for TablesOnly {
    async fn next(&self, _: &FlowJob, source: &Source) -> Result<Option<Intake>> {
        Err(Error::internal(format!("only the ingest service can stream {}", source.key())))
    }
}

pub(crate) fn has_option(flow: &Flow, name: &str) -> bool {
    flow.input.sources.iter().any(|source| match &source.origin {
        Origin::Files(Files { options, .. }) | Origin::Broker(_, options) => options.text(name).is_some(),
        _ => false,
    })
}

/// Opens the sources of one query.
pub struct Inputs<'a> {
    pub worker: &'a Worker,
    /// A table that is not here is read at its latest version.
    pub pins: &'a BTreeMap<String, Version>,
    /// The ids of pinned tables, where the catalog has given them.
    pub ids: &'a BTreeMap<String, String>,
    pub zone: Zone,
    pub read: &'a Meter,
    pub notes: &'a Notes,
}
