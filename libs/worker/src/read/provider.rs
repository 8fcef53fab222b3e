//! Shows what a source gives to a batch as a DataFusion table.

use std::sync::Arc;

use alluvium_core::{Batches, Result};
use alluvium_delta::exec::RowsExec;
use alluvium_flow::position::Position;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;

use crate::{Intake, News};

/// Rows that can be read any number of times.
pub trait Scannable: Send + Sync + 'static {
    fn columns(&self) -> SchemaRef;

    /// The columns at `projection`, which make up `schema`.
    fn rows(&self, schema: SchemaRef, projection: Vec<usize>) -> Result<Batches>;

    /// `bytes` is about how large the rows are as stored.
    fn provider(self, bytes: u64) -> Arc<dyn TableProvider>
    where
        Self: Sized,
    {
        Arc::new(Provider { schema: self.columns(), source: Arc::new(self), bytes })
    }
}

struct Provider {
    source: Arc<dyn Scannable>,
    schema: SchemaRef,
    bytes: u64,
}

impl Intake {
    pub fn of(source: impl Scannable, news: News, position: Position, bytes: u64) -> Self {
        Self::new(source.provider(bytes), news, position, bytes)
    }
}

impl std::fmt::Debug for Provider {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Intake")
    }
}

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
        let projection = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let (source, schema) = (self.source.clone(), Arc::new(self.schema.project(&projection)?));
        Ok(RowsExec::plan(schema.clone(), Some((self.bytes / 64, self.bytes)), move |_| {
            source.rows(schema.clone(), projection.clone())
        }))
    }
}
