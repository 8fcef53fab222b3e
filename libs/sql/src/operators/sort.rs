//! A sort of rows that fit in memory, several times as fast as DataFusion's. That one takes over if they do not.

use std::sync::Arc;

use alluvium_core::{rows, sorting};
use arrow::array::RecordBatch;
use arrow::compute::interleave_record_batch;
use arrow::row::{RowConverter, SortField};
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::sorts::sort::SortExec;
use futures::{StreamExt, TryStreamExt, stream};

use super::stand_in::{self, Rows, Run};

/// What a row takes beyond its values and its key.
const ROW_BYTES: usize = size_of::<u128>();
const BATCH_BYTES: usize = 8 << 20;

pub(super) fn in_memory(step: &SortExec) -> Result<Option<Run>> {
    let (order, schema) = (step.expr().clone(), step.schema());
    let field = |key: &PhysicalSortExpr| Ok(SortField::new_with_options(key.expr.data_type(&schema)?, key.options));
    let converter = RowConverter::new(order.iter().map(field).collect::<Result<_>>()?);
    let is_plain = step.fetch().is_none() && !order.iter().any(|key| is_volatile(&key.expr));
    let Some(converter) = converter.ok().filter(|_| is_plain).map(Arc::new) else { return Ok(None) };
    let step = Arc::new(SortExec::new(order, step.input().clone()));
    Ok(Some(Arc::new(move |input, context| {
        stream::once(sort(step.clone(), converter.clone(), input.boxed(), context.clone())).try_flatten().boxed()
    })))
}

async fn sort(
    step: Arc<SortExec>,
    converter: Arc<RowConverter>,
    mut input: Rows,
    context: Arc<TaskContext>,
) -> Result<Rows> {
    let memory = MemoryConsumer::new("a sort").register(context.memory_pool());
    let (mut batches, mut keys, mut widest) = (Vec::new(), Vec::new(), 1);
    while let Some(batch) = input.try_next().await? {
        let count = batch.num_rows();
        if count == 0 {
            continue;
        }
        let values = step.expr().iter().map(|key| key.expr.evaluate(&batch)?.into_array(count));
        let (own, bytes) = (converter.convert_columns(&values.collect::<Result<Vec<_>>>()?)?, rows::size_of(&batch));
        let fits = stand_in::has_room(&memory, bytes + own.size() + count * ROW_BYTES, &context);
        widest = widest.max(bytes / count);
        batches.push(batch);
        keys.push(own);
        if !fits {
            return stand_in::hand_over(step, stream::iter(batches).map(Ok).chain(input).boxed(), context);
        }
    }
    let is_sorted = keys.iter().flatten().is_sorted();
    let output: Box<dyn Iterator<Item = Result<RecordBatch>> + Send> = if is_sorted {
        Box::new(batches.into_iter().map(Ok))
    } else {
        let (mut places, most) =
            (sorting::order(&keys), (BATCH_BYTES / widest).clamp(1, context.session_config().batch_size()));
        Box::new(std::iter::from_fn(move || {
            let next: Vec<_> = places.by_ref().take(most).collect();
            (!next.is_empty()).then(|| Ok(interleave_record_batch(&batches.iter().collect::<Vec<_>>(), &next)?))
        }))
    };
    let release = stream::poll_fn(move |_| {
        memory.free();
        std::task::Poll::Ready(None)
    });
    Ok(stream::iter(output).chain(release).boxed())
}
