//! A step of a plan that is a function from one stream of rows to another.

use std::fmt;
use std::sync::Arc;

use alluvium_delta::exec::RowsExec;
use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::memory_pool::{MemoryLimit, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

pub(super) type Rows = BoxStream<'static, Result<RecordBatch>>;

/// Is called once for each partition.
pub(super) type Run = Arc<dyn Fn(SendableRecordBatchStream, &Arc<TaskContext>) -> Rows + Send + Sync>;

#[derive(Clone)]
struct StandIn {
    /// The step whose columns, order and partitions it has.
    like: Arc<dyn ExecutionPlan>,
    /// Unset if it is shown as that step.
    name: Option<&'static str>,
    input: Arc<dyn ExecutionPlan>,
    run: Run,
}

/// For a step with one input.
pub(super) fn in_place_of(step: Arc<dyn ExecutionPlan>, run: Run) -> Arc<dyn ExecutionPlan> {
    Arc::new(StandIn { input: step.children()[0].clone(), like: step, name: None, run })
}

pub(super) fn above(input: Arc<dyn ExecutionPlan>, name: &'static str, run: Run) -> Arc<dyn ExecutionPlan> {
    Arc::new(StandIn { like: input.clone(), name: Some(name), input, run })
}

/// What `step` itself makes of these rows of one partition. It is for a stand-in that finds them too many.
pub(super) fn hand_over(step: Arc<dyn ExecutionPlan>, rows: Rows, context: Arc<TaskContext>) -> Result<Rows> {
    let input = RowsExec::once(step.children()[0].schema(), rows.map_err(Into::into).boxed());
    // The step may rest on the order of its input.
    let input = Arc::new(StandIn {
        like: step.children()[0].clone(),
        name: None,
        input,
        run: Arc::new(|rows, _| rows.boxed()),
    });
    Ok(replace_children_if_necessary(step, vec![input])?.execute(0, context)?.boxed())
}

/// Whether the reservation can grow and leave half the pool to the operators that can do nothing but spill.
pub(super) fn has_room(memory: &MemoryReservation, bytes: usize, context: &TaskContext) -> bool {
    let pool = context.memory_pool();
    !matches!(pool.memory_limit(), MemoryLimit::Finite(limit) if pool.reserved() + bytes > limit / 2)
        && memory.try_grow(bytes).is_ok()
}

impl fmt::Debug for StandIn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl DisplayAs for StandIn {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name {
            Some(name) => f.write_str(name),
            None => self.like.fmt_as(format, f),
        }
    }
}

impl ExecutionPlan for StandIn {
    fn name(&self) -> &str {
        self.name.unwrap_or(self.like.name())
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.like.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { input: children.remove(0), ..Self::clone(&self) }))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let rows = (self.run)(self.input.execute(partition, context.clone())?, &context);
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }
}
