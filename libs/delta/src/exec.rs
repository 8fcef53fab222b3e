//! Streams of rows inside DataFusion plans, and the other way round.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use alluvium_core::{Batches, Error, Messages, Result};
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
use futures::{FutureExt, Stream, StreamExt, TryStreamExt};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use crate::Bound;
use crate::dealer::{Dealer, Piece};

type DataFusionResult<T> = Result<T, DataFusionError>;
type Open = dyn Fn(Arc<TaskContext>) -> Result<Batches> + Send + Sync;
/// Gives the bounds that are known by then.
type Bounds = dyn Fn() -> Vec<Bound> + Send + Sync;

/// A table's rows, of which those outside the bounds may be left out.
pub(crate) trait Table: Send + Sync {
    fn in_order(&self, wanted: SchemaRef, bounds: Vec<Bound>, context: Arc<TaskContext>) -> Batches;

    fn in_pieces(&self, wanted: SchemaRef, bounds: Vec<Bound>) -> Messages<Piece>;
}

pub fn to_datafusion(error: Error) -> DataFusionError {
    DataFusionError::External(error.boxed())
}

/// A thread that decodes or encodes rows keeps about a quarter of this in use, and two tasks may each have one of both.
const BYTES_FOR_A_CORE: usize = 64 << 20;

static MOST_CORES: AtomicUsize = AtomicUsize::new(usize::MAX);

/// From now on, the process uses only as many cores as this much memory can keep busy.
pub fn fit_cores_to(memory: usize) {
    MOST_CORES.store((memory / BYTES_FOR_A_CORE).max(2), Ordering::Relaxed);
}

/// How many threads one piece of work is spread over.
pub fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    CORES.min(MOST_CORES.load(Ordering::Relaxed))
}

/// A leaf of a plan that gives one stream of rows, in order, unless it has been [dealt out](Self::dealt_out).
/// Whatever runs in parallel does so inside the stream.
#[derive(Clone)]
pub struct RowsExec {
    open: Arc<Open>,
    /// Set if it reads a table.
    table: Option<(Arc<dyn Table>, Arc<Bounds>)>,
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
        Arc::new(Self::new(schema, size, 1, Arc::new(open)))
    }

    fn new(schema: SchemaRef, size: Option<(u64, u64)>, partitions: usize, open: Arc<Open>) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self { open, table: None, size, properties: Arc::new(properties) }
    }

    /// The bounds are asked for when the first row is.
    pub(crate) fn of_table(
        schema: SchemaRef,
        size: Option<(u64, u64)>,
        table: Arc<dyn Table>,
        bounds: Arc<Bounds>,
    ) -> Arc<dyn ExecutionPlan> {
        let own = (table.clone(), bounds.clone(), schema.clone());
        let open = move |context| {
            let (table, bounds, wanted) = own.clone();
            Ok(async move { table.in_order(wanted, bounds(), context) }.flatten_stream().boxed())
        };
        Arc::new(Self { table: Some((table, bounds)), ..Self::new(schema, size, 1, Arc::new(open)) })
    }

    /// The same rows of a table, but perhaps not those outside a bound. It is asked for when the first row is.
    pub fn within(&self, bound: impl Fn() -> Option<Bound> + Send + Sync + 'static) -> Option<Arc<dyn ExecutionPlan>> {
        let (table, others) = self.table.clone()?;
        let bounds = move || bound().into_iter().chain(others()).collect();
        Some(Self::of_table(self.schema(), self.size, table, Arc::new(bounds)))
    }

    /// The same rows of a table in several partitions, and in no order. The plan can be run once.
    pub fn dealt_out(&self, partitions: usize) -> Option<Arc<dyn ExecutionPlan>> {
        let ((table, bounds), wanted) = (self.table.clone()?, self.schema());
        let dealer = Dealer::new(async move { table.in_pieces(wanted, bounds()) }.flatten_stream().boxed());
        Some(Arc::new(Self::new(self.schema(), self.size, partitions, Arc::new(move |_| Ok(dealer.clone().hand())))))
    }

    /// An estimate.
    pub fn rows(&self) -> u64 {
        self.size.map_or(0, |(rows, _)| rows)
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
    Ok(sorted(schema, rows, columns)?.execute(0, context)?.map_err(Error::from).boxed())
}

/// The same as a plan.
pub fn sorted(schema: SchemaRef, rows: Batches, columns: &[String]) -> Result<Arc<dyn ExecutionPlan>> {
    let keys = columns
        .iter()
        .map(|name| Ok(PhysicalSortExpr::new_default(col(name, &schema)?)))
        .collect::<Result<Vec<_>>>()?;
    let rows = RowsExec::once(schema, rows);
    Ok(LexOrdering::new(keys).into_iter().fold(rows, |rows, ordering| Arc::new(SortExec::new(ordering, rows))))
}

/// The items of all the streams, in order. The next few streams run ahead on other threads, each by up to `depth` items.
pub fn concat_ahead<T: Send + 'static>(
    streams: impl Stream<Item = Result<BoxStream<'static, Result<T>>>> + Send + 'static,
    depth: usize,
) -> BoxStream<'static, Result<T>> {
    concat_ahead_by(streams, depth, cores() + 1)
}

/// The same, with `width` streams running ahead.
pub fn concat_ahead_by<T: Send + 'static>(
    streams: impl Stream<Item = Result<BoxStream<'static, Result<T>>>> + Send + 'static,
    depth: usize,
    width: usize,
) -> BoxStream<'static, Result<T>> {
    let start = move |stream: Result<_>| std::future::ready(stream.map(|stream| run_ahead(stream, depth)));
    streams.map(start).buffered(width).try_flatten().boxed()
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
