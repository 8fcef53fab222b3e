//! What a refresh needs from the service that runs it.

use std::sync::Arc;

use alluvium_core::{Batches, Result};
use alluvium_delta::Bound;
use arrow::array::ArrayRef;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::TableProvider;
use datafusion::logical_expr::{Expr, LogicalPlan};

/// A way in which the rows of a source are looked up.
#[derive(Debug, Clone, PartialEq)]
pub struct Index {
    pub source: usize,
    /// Computed from the source's columns.
    pub keys: Vec<Expr>,
    /// The columns that are read, the keys' own among them.
    pub columns: Vec<String>,
}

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
    fn source(&self, index: usize) -> Arc<dyn TableProvider>;

    /// Together these have the source's rows whose keys are at one place of the arrays. They may have others.
    async fn look_up(&self, index: &Index, keys: &[ArrayRef]) -> Result<Vec<Arc<dyn TableProvider>>>;

    /// What has happened to a source since the last refresh, if anything.
    fn change(&self, index: usize) -> Option<SourceChange>;

    /// The rows of one of [`crate::View::state`], as they were last stored, and their [places](alluvium_delta::Place).
    fn state(&self, number: usize, bounds: Vec<Bound>) -> Arc<dyn TableProvider>;

    /// The plan's rows, with the names and types of `schema`.
    async fn run(&self, plan: &LogicalPlan, schema: SchemaRef) -> Result<Batches>;

    async fn hold(&self, schema: SchemaRef, rows: Batches) -> Result<Arc<dyn Rows>>;

    /// The bytes that one set of keys or digests may take.
    fn memory(&self) -> usize;
}
