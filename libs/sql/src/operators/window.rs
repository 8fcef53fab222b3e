//! Window functions, computed for a few whole partitions at a time.
//!
//! For functions that need the whole partition, such as `ntile`, DataFusion's operator holds all its input. Here the rows
//! of a partition that does not fit go to disk, and only the columns that its functions read stay in memory. An aggregate
//! over the whole partition needs not even those. For other functions DataFusion's operator is slow but needs little
//! memory, so it takes over at such a partition.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use alluvium_core::rows;
use arrow::array::{Array, ArrayRef, NullArray, RecordBatch, RecordBatchOptions};
use arrow::compute::{concat, concat_batches};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::utils::evaluate_partition_ranges;
use datafusion::common::{Result, ScalarValue};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::logical_expr::{Accumulator, Expr, LogicalPlan};
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::window::{PlainAggregateWindowExpr, WindowExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::InputOrderMode;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::physical_plan::spill::SpillManager;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::frames::Function;
use super::stand_in::{self, Rows, Run};

const BATCH_ROWS: usize = 8192;
/// What computing a function takes for each row.
const FRAME_BYTES: usize = 48;

struct Window {
    functions: Vec<Arc<dyn WindowExpr>>,
    /// Our own form of each, if it has one.
    own: Vec<Option<Function>>,
    keys: Vec<PhysicalSortExpr>,
    /// DataFusion's operator, if it can do without holding a partition.
    streaming: Option<Arc<dyn ExecutionPlan>>,
    /// The input's columns, and then one for each function.
    schema: SchemaRef,
    filters: Filters,
}

/// DataFusion's operators do not show a function's FILTER or IGNORE NULLS, so those of the whole logical plan count for each.
#[derive(Clone, Default)]
pub(super) struct Filters {
    exist: bool,
    /// The names of the columns that they read.
    columns: BTreeSet<String>,
}

impl Filters {
    pub fn of(plan: &LogicalPlan) -> Result<Self> {
        let mut found = Self::default();
        let mut note = |expr: &Expr| {
            if let Expr::WindowFunction(call) = expr {
                found.exist |= call.params.filter.is_some() || call.params.null_treatment.is_some();
                let read = call.params.filter.iter().flat_map(|filter| filter.column_refs());
                found.columns.extend(read.map(|column| column.name.clone()));
            }
            Ok(TreeNodeRecursion::Continue)
        };
        plan.apply_with_subqueries(|step| match step {
            LogicalPlan::Window(_) => step.apply_expressions(|expr| expr.apply(&mut note)),
            _ => Ok(TreeNodeRecursion::Continue),
        })?;
        Ok(found)
    }
}

/// The state of one run.
struct Partitions {
    window: Arc<Window>,
    input: stream::Fuse<Rows>,
    /// Rows that were read and put back.
    ahead: Option<RecordBatch>,
    memory: MemoryReservation,
    disk: SpillManager,
    context: Arc<TaskContext>,
}

/// `None` for a step that is no window, or is better left as it is.
pub(super) fn by_partition(step: &Arc<dyn ExecutionPlan>, filters: &Filters) -> Result<Option<Run>> {
    let (functions, keys, streaming) =
        match (step.downcast_ref::<WindowAggExec>(), step.downcast_ref::<BoundedWindowAggExec>()) {
            (Some(whole), _) => (whole.window_expr().to_vec(), whole.partition_by_sort_keys()?, None),
            (_, Some(own)) if own.input_order_mode == InputOrderMode::Sorted => {
                (own.window_expr().to_vec(), own.partition_by_sort_keys()?, Some(step.clone()))
            }
            _ => return Ok(None),
        };
    let own: Vec<_> = functions.iter().map(|function| Function::of(function).filter(|_| !filters.exist)).collect();
    if streaming.is_some() && own.iter().any(Option::is_none) {
        return Ok(None);
    }
    let window = Arc::new(Window { functions, own, keys, streaming, schema: step.schema(), filters: filters.clone() });
    Ok(Some(Arc::new(move |input, context| {
        let metrics = SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0);
        let partitions = Partitions {
            window: window.clone(),
            disk: SpillManager::new(context.runtime_env(), metrics, input.schema()),
            memory: MemoryConsumer::new("a window's partition").register(context.memory_pool()),
            input: input.boxed().fuse(),
            ahead: None,
            context: context.clone(),
        };
        let next = |mut partitions: Partitions| async move {
            partitions.next().await.map(|rows| rows.map(|rows| (rows, partitions)))
        };
        stream::try_unfold(partitions, next).try_flatten().boxed()
    })))
}

impl Window {
    fn ranges(&self, rows: &RecordBatch) -> Result<Vec<Range<usize>>> {
        let keys = self.keys.iter().map(|key| key.evaluate_to_sort_column(rows)).collect::<Result<Vec<_>>>()?;
        evaluate_partition_ranges(rows.num_rows(), &keys)
    }

    fn with_results(&self, rows: &RecordBatch, results: Vec<ArrayRef>) -> Result<RecordBatch> {
        Ok(RecordBatch::try_new(self.schema.clone(), [rows.columns(), &results].concat())?)
    }

    /// For rows that are whole partitions.
    fn compute(&self, rows: &RecordBatch) -> Result<Rows> {
        let partitions = self.ranges(rows)?;
        let results = |(function, own): (&Arc<dyn WindowExpr>, &Option<Function>)| {
            if let Some(own) = own {
                return own.evaluate(rows, &partitions);
            }
            let each = partitions.iter().map(|range| function.evaluate(&rows.slice(range.start, range.len())));
            let each = each.collect::<Result<Vec<_>>>()?;
            Ok(concat(&each.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
        };
        let all = self.with_results(rows, self.functions.iter().zip(&self.own).map(results).collect::<Result<_>>()?)?;
        let starts = (0..all.num_rows()).step_by(BATCH_ROWS);
        Ok(stream::iter(starts.map(move |start| Ok(all.slice(start, BATCH_ROWS.min(all.num_rows() - start))))).boxed())
    }
}

impl Partitions {
    async fn read(&mut self) -> Result<Option<RecordBatch>> {
        while self.ahead.as_ref().is_none_or(|rows| rows.num_rows() == 0) {
            let Some(rows) = self.input.try_next().await? else { return Ok(None) };
            self.ahead = Some(rows);
        }
        Ok(self.ahead.take())
    }

    /// The next rows, if they are in the partition of the row `member`.
    async fn more_of(&mut self, member: &RecordBatch) -> Result<Option<RecordBatch>> {
        let Some(rows) = self.read().await? else { return Ok(None) };
        let pair = concat_batches(rows.schema_ref(), [member, &rows.slice(0, 1)])?;
        let count = if self.window.ranges(&pair)?.len() == 1 { self.window.ranges(&rows)?[0].end } else { 0 };
        self.ahead = Some(rows.slice(count, rows.num_rows() - count));
        Ok((count > 0).then(|| rows.slice(0, count)))
    }

    /// The results of the next few partitions. Those before have been passed on.
    async fn next(&mut self) -> Result<Option<Rows>> {
        self.memory.free();
        let Some(first) = self.read().await? else { return Ok(None) };
        let last = self.window.ranges(&first)?.pop().unwrap_or_default();
        if last.start > 0 {
            self.ahead = Some(first.slice(last.start, last.len()));
            return self.window.compute(&first.slice(0, last.start)).map(Some);
        }
        let (member, mut held) = (first.slice(0, 1), vec![first]);
        while let Some(rows) = self.more_of(&member).await? {
            // They are copied once more, into one batch.
            let bytes = 2 * rows::size_of(&rows) + FRAME_BYTES * rows.num_rows();
            held.push(rows);
            match self.window.streaming.clone() {
                None if self.memory.try_grow(bytes).is_err() => return self.spill(member, held).await.map(Some),
                Some(step) if !stand_in::has_room(&self.memory, bytes, &self.context) => {
                    self.memory.free();
                    let rest = std::mem::replace(&mut self.input, stream::empty().boxed().fuse());
                    let rows = stream::iter(held.into_iter().chain(self.ahead.take())).map(Ok).chain(rest);
                    return stand_in::hand_over(step, rows.boxed(), self.context.clone()).map(Some);
                }
                _ => {}
            }
        }
        self.window.compute(&concat_batches(member.schema_ref(), &held)?).map(Some)
    }

    /// For a partition that starts with the rows `held`.
    async fn spill(&mut self, member: RecordBatch, held: Vec<RecordBatch>) -> Result<Rows> {
        let (window, mut file) = (self.window.clone(), self.disk.create_in_progress_file("a window's partition")?);
        let total = |function| if window.filters.exist { Ok(None) } else { Total::of(function) };
        let mut totals = window.functions.iter().map(total).collect::<Result<Vec<_>>>()?;
        let others = window.functions.iter().zip(&totals).filter(|(_, total)| total.is_none());
        let mut read: BTreeSet<_> = others.flat_map(|(function, _)| columns_of(function)).collect();
        read.extend(
            member.schema_ref().fields().iter().positions(|field| window.filters.columns.contains(field.name())),
        );
        let (mut held, mut kept, mut bytes) = (held.into_iter(), Vec::new(), 0);
        while let Some(rows) = if held.len() > 0 { held.next() } else { self.more_of(&member).await? } {
            file.append_batch(&rows)?;
            totals.iter_mut().flatten().try_for_each(|total| total.add(&rows))?;
            if totals.iter().any(Option::is_none) {
                let own = only(&rows, &read)?;
                bytes += 2 * rows::size_of(&own) + size_of::<i64>() * own.num_rows() * totals.len();
                kept.push(own);
            }
            self.memory.try_resize(bytes + totals.iter().flatten().map(|total| total.sum.size()).sum::<usize>())?;
        }
        let kept = kept.first().map(|first| concat_batches(first.schema_ref(), &kept)).transpose()?;
        let result = |(function, total): (&Arc<dyn WindowExpr>, Option<Total>)| match total {
            Some(mut total) => total.sum.evaluate().map(Results::Same),
            None => function.evaluate(kept.as_ref().unwrap_or(&member)).map(Results::Each),
        };
        let results = window.functions.iter().zip(totals).map(result).collect::<Result<Vec<_>>>()?;
        let (Some(file), mut done) = (file.finish()?, 0) else { return Ok(stream::empty().boxed()) };
        let complete = move |rows: Result<RecordBatch>| {
            let (rows, first) = (rows?, done);
            done += rows.num_rows();
            let own = results.iter().map(|results| match results {
                Results::Same(value) => value.to_array_of_size(rows.num_rows()),
                Results::Each(values) => Ok(values.slice(first, rows.num_rows())),
            });
            window.with_results(&rows, own.collect::<Result<_>>()?)
        };
        Ok(self.disk.read_spill_as_stream(file, None)?.map(complete).boxed())
    }
}

enum Results {
    Same(ScalarValue),
    Each(ArrayRef),
}

/// An aggregate whose frame is the whole partition.
struct Total<'a> {
    function: &'a PlainAggregateWindowExpr,
    sum: Box<dyn Accumulator>,
}

impl<'a> Total<'a> {
    fn of(function: &'a Arc<dyn WindowExpr>) -> Result<Option<Self>> {
        let aggregate = function.as_any().downcast_ref::<PlainAggregateWindowExpr>();
        let frame = function.get_window_frame();
        let whole = aggregate.filter(|_| frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded());
        whole
            .map(|function| Ok(Self { function, sum: function.get_aggregate_expr().create_accumulator()? }))
            .transpose()
    }

    fn add(&mut self, rows: &RecordBatch) -> Result<()> {
        self.sum.update_batch(&self.function.evaluate_args(rows)?)
    }
}

fn columns_of(function: &Arc<dyn WindowExpr>) -> Vec<usize> {
    let order = function.order_by().iter().map(|key| key.expr.clone());
    let exprs = function.expressions().into_iter().chain(order);
    exprs.flat_map(|expr| collect_columns(&expr)).map(|column| column.index()).collect()
}

/// The rows with the other columns left empty, so that each column keeps its place.
fn only(rows: &RecordBatch, read: &BTreeSet<usize>) -> Result<RecordBatch> {
    let column =
        |(index, (field, values)): (usize, (&arrow::datatypes::FieldRef, &ArrayRef))| match read.contains(&index) {
            true => (field.as_ref().clone(), values.clone()),
            false => (rows::field(field.name(), DataType::Null), Arc::new(NullArray::new(values.len())) as ArrayRef),
        };
    let (fields, columns): (Vec<_>, _) =
        rows.schema_ref().fields().iter().zip(rows.columns()).enumerate().map(column).unzip();
    let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
    Ok(RecordBatch::try_new_with_options(rows::schema(fields), columns, &options)?)
}
