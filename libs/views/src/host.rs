//! What a refresh needs from the service that runs it.

use std::sync::Arc;

use alluvium_api::Result;
use alluvium_api::flight::Batches;
use arrow::array::ArrayRef;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::TableProvider;
use datafusion::logical_expr::LogicalPlan;

/// A column, and the values in it that are of interest. Rows with other values may be left out, and need not be.
pub type Among = (String, ArrayRef);

/// Rows that have been computed, and can be read many times.
pub trait Rows: TableProvider {
    fn count(&self) -> usize;

    fn read(&self) -> Batches;
}

/// The rows that a source has gained and lost. It has the source's columns and [`crate::SIGN`].
pub struct SourceChange {
    pub rows: Arc<dyn TableProvider>,
    pub has_inserts: bool,
    pub has_deletes: bool,
}

#[async_trait]
pub trait Host: Send + Sync {
    /// A source as it is now.
    fn source(&self, index: usize, among: &[Among]) -> Arc<dyn TableProvider>;

    /// What has happened to a source since the last refresh, if anything.
    fn change(&self, index: usize) -> Option<SourceChange>;

    /// The rows of one of [`crate::View::state`], as they were last stored.
    fn state(&self, number: usize, among: &[Among]) -> Arc<dyn TableProvider>;

    /// Gives one of the state tables its first rows.
    async fn store(&self, number: usize, rows: &LogicalPlan) -> Result<()>;

    /// The plan's rows, with the names and types of `schema`.
    async fn run(&self, plan: &LogicalPlan, schema: SchemaRef) -> Result<Batches>;

    async fn hold(&self, schema: SchemaRef, rows: Batches) -> Result<Arc<dyn Rows>>;

    /// The bytes that one set of keys or digests may take.
    fn memory(&self) -> usize;
}
