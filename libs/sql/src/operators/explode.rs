//! Exploding an array repeats the rest of its row for each element. So rows are handed over in portions whose result fits.

use std::sync::Arc;

use alluvium_core::rows;
use arrow::array::{AsArray, ListArray, RecordBatch};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::physical_plan::unnest::UnnestExec;
use futures::{StreamExt, TryStreamExt, stream};

use super::stand_in::Run;

const PORTION_BYTES: usize = 32 << 20;

pub(super) fn portions(step: &UnnestExec) -> Option<Run> {
    let [list] = step.list_column_indices() else { return None };
    let place = list.index_in_input_schema;
    if !matches!(step.input().schema().field(place).data_type(), DataType::List(_)) {
        return None;
    }
    Some(Arc::new(move |input, _| {
        let cut = move |batch| {
            let mut pending = vec![batch];
            stream::iter(std::iter::from_fn(move || next_portion(&mut pending, place).transpose()))
        };
        input.map_ok(cut).try_flatten().boxed()
    }))
}

/// Halves the last of `pending` until it fits: first its rows, and then the array of a single row.
fn next_portion(pending: &mut Vec<RecordBatch>, place: usize) -> Result<Option<RecordBatch>> {
    while let Some(batch) = pending.pop() {
        let (lists, count) = (batch.column(place).as_list::<i32>(), batch.num_rows());
        let longest = lists.offsets().lengths().max().unwrap_or(0);
        let repeated = rows::size_of(&batch) - rows::size_of_column(lists);
        if longest <= 1 || longest.saturating_mul(repeated) <= PORTION_BYTES {
            return Ok(Some(batch));
        } else if count > 1 {
            pending.extend([batch.slice(count / 2, count - count / 2), batch.slice(0, count / 2)]);
            continue;
        }
        let ((field, _, _, nulls), items) = (lists.clone().into_parts(), lists.value(0));
        for items in [items.slice(longest / 2, longest - longest / 2), items.slice(0, longest / 2)] {
            let mut columns = batch.columns().to_vec();
            let offsets = OffsetBuffer::from_lengths([items.len()]);
            columns[place] = Arc::new(ListArray::try_new(field.clone(), offsets, items, nulls.clone())?);
            pending.push(RecordBatch::try_new(batch.schema(), columns)?);
        }
        // The array of a row that is NULL has no elements, whatever its offsets say.
        if nulls.is_some_and(|nulls| nulls.is_null(0)) {
            pending.pop();
        }
    }
    Ok(None)
}
