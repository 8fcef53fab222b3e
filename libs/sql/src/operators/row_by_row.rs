//! Projections and filters. Batches are computed side by side and stay in order, so a stream's query uses every core.
//! A batch whose results would be too large is computed a few rows at a time.

use std::sync::Arc;

use alluvium_core::rows;
use alluvium_formats::limits;
use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::compute::{concat_batches, filter_record_batch};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DataFusionError, Result};
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use futures::{StreamExt, TryStreamExt, stream};

use super::stand_in::{Rows, Run};
use super::terms::Terms;
use crate::kernel::for_each_row;

/// What one column of a batch may take, unless that has only one row.
const COLUMN_BYTES: usize = 16 << 20;
/// Fewer rows are not worth another thread.
const ROWS_FOR_A_THREAD: usize = 1024;
/// What a filter lets through is passed on once there is this much.
const GATHERED_ROWS: usize = 4096;
const GATHERED_BYTES: usize = 2 << 20;

type Compute = Arc<dyn Fn(&RecordBatch) -> Result<RecordBatch> + Send + Sync>;

pub(super) fn project(step: &ProjectionExec, threads: usize) -> Option<Run> {
    let (exprs, schema): (Vec<_>, _) = (step.projection_expr().expr_iter().collect(), step.schema());
    if exprs.iter().all(|expr| expr.is::<Column>()) || exprs.iter().any(is_volatile) {
        return None;
    }
    let threads = if exprs.iter().all(|expr| expr.is::<Column>() || expr.is::<Literal>()) { 1 } else { threads };
    let compute: Compute = Arc::new(move |batch| {
        let columns = exprs.iter().map(|expr| evaluate(expr, batch)).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
    });
    Some(Arc::new(move |input, _| compute_all(input.boxed(), compute.clone(), threads)))
}

pub(super) fn filter(step: &FilterExec, threads: usize) -> Option<Run> {
    let (condition, projection) = (step.predicate().clone(), step.projection().clone());
    if step.fetch().is_some() {
        return None;
    }
    // Such a condition counts the rows that it sees, so it must see each once and in order.
    let is_counting = is_volatile(&condition);
    let calls = condition.exists(|part| Ok(part.is::<ScalarFunctionExpr>())).unwrap_or(true);
    let terms = Terms::of(&condition, &step.input().schema());
    let compute: Compute = Arc::new(move |batch| {
        let (batch, passes) = terms.test(batch, evaluate)?;
        let kept = projection.as_ref().map_or_else(|| Ok(batch.clone()), |columns| batch.project(columns))?;
        Ok(filter_record_batch(&kept, &passes)?)
    });
    Some(Arc::new(move |input, _| {
        let compute = compute.clone();
        gather(match is_counting {
            true => input.map(move |batch| compute(&batch?)).boxed(),
            false => compute_all(input.boxed(), compute, if calls { threads } else { 1 }),
        })
    }))
}

fn evaluate(expr: &Arc<dyn PhysicalExpr>, batch: &RecordBatch) -> Result<arrow::array::ArrayRef> {
    for_each_row(&expr.evaluate(batch)?, batch.num_rows()).map_err(|error| DataFusionError::External(error.boxed()))
}

fn compute_all(input: Rows, compute: Compute, threads: usize) -> Rows {
    let start = move |batch: Result<RecordBatch>| {
        let compute = compute.clone();
        async move {
            let batch = batch?;
            let is_shared = threads > 1 && batch.num_rows() >= ROWS_FOR_A_THREAD;
            let mut pieces = pieces(batch, compute);
            let first = async move { (pieces.next(), pieces) };
            let (first, rest) = match is_shared {
                true => SpawnedTask::spawn(first).await.map_err(|error| DataFusionError::External(error.into()))?,
                false => first.await,
            };
            Ok::<_, DataFusionError>(stream::iter(first.into_iter().chain(rest)))
        }
    };
    input.map(start).buffered(threads).try_flatten().boxed()
}

/// The results of the rows, of as many at a time as fit.
fn pieces(batch: RecordBatch, compute: Compute) -> impl Iterator<Item = Result<RecordBatch>> + Send {
    let (mut done, mut most) = (0, batch.num_rows());
    std::iter::from_fn(move || {
        while done < batch.num_rows() {
            let count = most.min(batch.num_rows() - done);
            let rows = if count == batch.num_rows() { batch.clone() } else { batch.slice(done, count) };
            let result =
                if count == 1 { Some(compute(&rows)) } else { limits::within(COLUMN_BYTES, || compute(&rows)) };
            if result.is_some() {
                done += count;
                return result;
            }
            most = count.div_ceil(4);
        }
        None
    })
}

/// Joins small batches.
fn gather(input: Rows) -> Rows {
    let next = |mut input: stream::Fuse<Rows>| async move {
        let (mut batches, mut count, mut bytes) = (Vec::new(), 0, 0);
        while count < GATHERED_ROWS
            && bytes < GATHERED_BYTES
            && let Some(batch) = input.try_next().await?
        {
            if batch.num_rows() > 0 {
                (count, bytes) = (count + batch.num_rows(), bytes + rows::size_of(&batch));
                batches.push(batch);
            }
        }
        Ok(match &batches[..] {
            [] => None,
            [only] => Some((only.clone(), input)),
            [first, ..] => Some((concat_batches(first.schema_ref(), &batches)?, input)),
        })
    };
    stream::try_unfold(input.fuse(), next).boxed()
}
