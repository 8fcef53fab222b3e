//! Streams of rows inside DataFusion plans, and the other way round.

use std::fmt;
use std::sync::Arc;

use alluvium_api::flight::Batches;
use alluvium_api::{Error, Result};
use arrow::datatypes::SchemaRef;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::col;
use datafusion::physical_expr::{EquivalenceProperties, LexOrdering, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};
use parking_lot::Mutex;
use tokio::sync::mpsc;

type DataFusionResult<T> = Result<T, DataFusionError>;
type Open = dyn Fn(Arc<TaskContext>) -> Result<Batches> + Send + Sync;

pub fn to_datafusion(error: Error) -> DataFusionError {
    DataFusionError::External(error.boxed())
}

pub fn cores() -> usize {
    static CORES: std::sync::LazyLock<usize> =
        std::sync::LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// A leaf of a plan that gives one stream of rows, in order. Whatever runs in parallel does so inside the stream.
#[derive(Clone)]
pub struct RowsExec {
    open: Arc<Open>,
    /// Estimates of the rows and their bytes, by which a join picks the side to hold in memory.
    size: Option<(u64, u64)>,
    properties: Arc<PlanProperties>,
}

impl RowsExec {
    pub fn plan(
        schema: SchemaRef,
        size: Option<(u64, u64)>,
        open: impl Fn(Arc<TaskContext>) -> Result<Batches> + Send + Sync + 'static,
    ) -> Arc<dyn ExecutionPlan> {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Arc::new(Self { open: Arc::new(open), size, properties: Arc::new(properties) })
    }

    /// A plan that can be run once.
    pub fn once(schema: SchemaRef, rows: Batches) -> Arc<dyn ExecutionPlan> {
        let rows = Mutex::new(Some(rows));
        Self::plan(schema, None, move |_| rows.lock().take().ok_or_else(|| Error::internal("a stream was read twice")))
    }
}

impl fmt::Debug for RowsExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl DisplayAs for RowsExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for RowsExec {
    fn name(&self) -> &str {
        "RowsExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> DataFusionResult<TreeNodeRecursion>,
    ) -> DataFusionResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> DataFusionResult<SendableRecordBatchStream> {
        let rows = (self.open)(context).map_err(to_datafusion)?;
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows.map_err(to_datafusion))))
    }

    fn partition_statistics(&self, _: Option<usize>) -> DataFusionResult<Arc<Statistics>> {
        Ok(statistics(&self.schema(), self.size).into())
    }
}

pub(crate) fn statistics(schema: &SchemaRef, size: Option<(u64, u64)>) -> Statistics {
    let mut statistics = Statistics::new_unknown(schema);
    if let Some((rows, bytes)) = size {
        statistics.num_rows = Precision::Inexact(rows as usize);
        statistics.total_byte_size = Precision::Inexact(bytes as usize);
    }
    statistics
}

/// Sorts rows by `columns`, NULLs first, spilling to disk if they do not fit in the context's memory.
pub fn sort(schema: SchemaRef, rows: Batches, columns: &[String], context: Arc<TaskContext>) -> Result<Batches> {
    let keys = columns
        .iter()
        .map(|name| Ok(PhysicalSortExpr::new_default(col(name, &schema)?)))
        .collect::<Result<Vec<_>>>()?;
    let Some(ordering) = LexOrdering::new(keys) else { return Ok(rows) };
    Ok(SortExec::new(ordering, RowsExec::once(schema, rows)).execute(0, context)?.map_err(Error::from).boxed())
}

/// The items of all the streams, in order. The next few streams run ahead on other threads, each by up to `depth` items.
pub fn concat_ahead<T: Send + 'static>(
    streams: impl Stream<Item = Result<BoxStream<'static, Result<T>>>> + Send + 'static,
    depth: usize,
) -> BoxStream<'static, Result<T>> {
    let start = move |stream: Result<_>| std::future::ready(stream.map(|stream| run_ahead(stream, depth)));
    streams.map(start).buffered(cores() + 1).try_flatten().boxed()
}

/// Runs a stream in a task of its own, which ends when the result is dropped. A panic there becomes an error here.
pub fn run_ahead<T: Send + 'static>(
    mut stream: BoxStream<'static, Result<T>>,
    depth: usize,
) -> BoxStream<'static, Result<T>> {
    let (sender, receiver) = mpsc::channel(depth);
    let task = datafusion::common::runtime::SpawnedTask::spawn(async move {
        while let Some(item) = stream.next().await {
            if sender.send(item).await.is_err() {
                break;
            }
        }
    });
    let next = |(mut receiver, task): (mpsc::Receiver<Result<T>>, datafusion::common::runtime::SpawnedTask<()>)| async move {
        match receiver.recv().await {
            Some(item) => Ok(Some((item?, (receiver, task)))),
            None => task.await.map(|()| None).map_err(Error::from),
        }
    };
    futures::stream::try_unfold((receiver, task), next).boxed()
}
