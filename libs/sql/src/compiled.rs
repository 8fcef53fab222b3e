//! An expression that is ready to be computed.

use std::sync::Arc;

use alluvium_core::Result;
use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use datafusion::common::DFSchema;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};

#[derive(Debug, Clone)]
pub struct Compiled(Arc<dyn PhysicalExpr>);

impl Compiled {
    pub fn new(expr: &Expr, schema: &DFSchema) -> Result<Self> {
        Ok(Self(create_physical_expr(expr, schema, &ExecutionProps::new(), &Default::default())?))
    }
    pub fn evaluate(&self, rows: &RecordBatch) -> Result<ArrayRef> {
        Ok(self.0.evaluate(rows)?.into_array(rows.num_rows())?)
    }

    /// For a condition: where it is TRUE. The result has no NULLs.
    pub fn test(&self, rows: &RecordBatch) -> Result<BooleanArray> {
        Ok(is_true(&self.evaluate(rows)?))
    }
}

pub(crate) fn is_true(condition: &ArrayRef) -> BooleanArray {
    let values = condition.as_boolean().values();
    BooleanArray::new(condition.nulls().map_or_else(|| values.clone(), |valid| values & valid.inner()), None)
}
