//! Which file each row came from, so that RELOAD FILE can replace a file's rows. It is a hidden column with one value for
//! each file, which takes almost no room.

use std::sync::Arc;

use alluvium_core::Result;
use alluvium_core::rows::{self, ORIGIN};
use alluvium_delta::schema::Column;
use alluvium_delta::{Editor, Part};
use alluvium_flow::position::FlowState;
use alluvium_flow::state::State;
use alluvium_flow::{Change, Isolation};
use alluvium_pipeline::Action;
use alluvium_sql::{Bound, ordered};
use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Int64Type, SchemaRef};
use datafusion::catalog::TableProvider;

use crate::FlowJob;

/// Adds the column to the query of a flow that appends what it streams from files.
pub(crate) fn follow(
    job: &FlowJob,
    providers: &[Arc<dyn TableProvider>],
    bound: &mut Bound,
    after: &mut FlowState,
) -> Result<()> {
    let sources: Vec<_> = providers.iter().map(|provider| is_in(&provider.schema()).then_some(ORIGIN)).collect();
    if sources.iter().all(Option::is_none) {
        return Ok(());
    }
    let appends = matches!(job.flow().action, Action::Append);
    let Some(plan) = appends.then(|| ordered::with_origins(&bound.plan, &sources)).transpose()?.flatten() else {
        after.has_untraced_rows = true;
        return Ok(());
    };
    let fields = bound.schema.fields().iter().map(|field| field.as_ref().clone());
    (bound.schema, bound.plan) = (rows::schema(fields.chain([rows::field(ORIGIN, DataType::Int64)])), plan);
    Ok(())
}

pub(crate) fn is_in(schema: &SchemaRef) -> bool {
    schema.field_with_name(ORIGIN).is_ok()
}

pub(crate) fn add_column(state: &mut State) -> Result<()> {
    if state.hidden.iter().all(|column| column.name != ORIGIN) {
        state.hidden.push(Column::new(ORIGIN, &DataType::Int64)?);
    }
    Ok(())
}

/// Has the change delete the table's rows that have one of these origins.
pub(crate) async fn remove(job: &FlowJob, origins: &[i64], change: &mut Change) -> Result<()> {
    let Some(snapshot) = job.snapshot.as_ref().filter(|_| !origins.is_empty()) else { return Ok(()) };
    let (reader, wanted) = (job.reader(&snapshot.shape), rows::schema([rows::field(ORIGIN, DataType::Int64)]));
    let is_meant = |batch: &RecordBatch| {
        let own = batch.column(0).as_primitive::<Int64Type>().iter();
        Ok(own.map(|origin| Some(origin.is_some_and(|origin| origins.contains(&origin)))).collect())
    };
    let parts = reader.select(snapshot.files().into_iter().map(Part::live).collect(), &wanted, is_meant).await?;
    let mut editor = Editor::new(reader, job.layout(&snapshot.shape, &job.checkpoint.state)?);
    parts.iter().for_each(|part| editor.delete(&part.file, part.positions()));
    change.take_in(editor.finish().await?);
    (change.operation, change.isolation) = ("RELOAD FILE".to_owned(), Isolation::BlindAppends);
    Ok(())
}
