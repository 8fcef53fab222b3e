//! A flow's watermark: the newest event time of its slowest stream, less that stream's delay.

use std::sync::Arc;

use alluvium_core::{Result, rows};
use alluvium_flow::position::ViewProgress;
use alluvium_pipeline::{Flow, Source};
use alluvium_sql::{Binder, Input};
use alluvium_syntax::{Body, Expr, ExprKind, Item, Name, Query, Relation, RelationKind};
use alluvium_worker::FlowJob;
use arrow::array::AsArray;
use arrow::datatypes::{DataType, Int64Type};
use datafusion::catalog::TableProvider;
use futures::TryStreamExt;

pub(super) fn check(flow: &Flow) -> Result<()> {
    for (column, delay) in flow.input.sources.iter().filter_map(|source| source.watermark.as_ref()) {
        if delay.months != 0 || delay.micros < 0 {
            let error = column.span.error("a watermark's delay cannot be negative, or be counted in months");
            return Err(error.with_help("give it in days"));
        }
    }
    Ok(())
}

/// Moves the watermark by the new rows of some streams. Gives how many of those are older than `too_old`.
pub(super) async fn advance(
    job: &FlowJob,
    progress: &mut ViewProgress,
    new: Vec<(&Source, Arc<dyn TableProvider>)>,
    too_old: i64,
) -> Result<u64> {
    let mut late = 0;
    for (source, rows) in new {
        let Some((column, _)) = &source.watermark else { continue };
        let (newest, count) = event_times(job, rows, column, too_old).await?;
        let known = progress.event_times.get(&source.key()).copied();
        progress.event_times.extend(known.max(newest).map(|newest| (source.key(), newest)));
        late += count;
    }
    // There is none until each stream has had a row.
    let own = |source: &Source| {
        let (_, delay) = source.watermark.as_ref()?;
        Some(progress.event_times.get(&source.key()).map(|newest| newest.saturating_sub(delay.micros)))
    };
    progress.watermark = progress.watermark.max(job.flow().input.sources.iter().filter_map(own).min().flatten());
    Ok(late)
}

/// `why` says what had happened before they came.
pub(super) fn warn_of_late_rows(job: &FlowJob, count: u64, why: &str) {
    if count > 0 {
        job.notes
            .warn(format!("{count} late rows were dropped, because {why}; a longer WATERMARK delay would keep them"));
    }
}

/// The newest event time among a stream's new rows, and how many of them are older than `too_old`.
async fn event_times(
    job: &FlowJob,
    provider: Arc<dyn TableProvider>,
    column: &Name,
    too_old: i64,
) -> Result<(Option<i64>, u64)> {
    let mut query = Query::all_of(Relation::new(RelationKind::Source(0), column.span.clone()));
    if let Body::Select(select) = &mut *query.body {
        let value = Expr::new(ExprKind::Column(column.parts.clone()), column.span.clone());
        select.items = vec![Item { value, aliases: Vec::new() }];
    }
    let inputs = [Input { provider, has_metadata: false }];
    let bound = Binder::new(job.env, &inputs).bind(&query)?;
    let data_type = bound.schema.field(0).data_type();
    if !matches!(data_type, DataType::Timestamp(..)) {
        let error = column
            .span
            .error(format!("a WATERMARK needs a TIMESTAMP, but `{column}` is {}", rows::type_name(data_type)));
        return Err(error.with_help("CAST it in the table that this one streams from"));
    }
    let mut batches = job.worker.resources.engine.session(1, 0).run(&bound.plan, bound.schema.clone()).await?;
    let (mut newest, mut late) = (None, 0);
    while let Some(batch) = batches.try_next().await? {
        let times = arrow::compute::cast(batch.column(0), &DataType::Int64)?;
        let times = times.as_primitive::<Int64Type>();
        // A time that is far ahead comes from a wrong clock, and would make every row after it late.
        newest =
            newest.max(times.iter().flatten().filter(|time| *time <= job.env.now + alluvium_formats::time::DAY).max());
        late += times.iter().flatten().filter(|time| *time < too_old).count() as u64;
    }
    Ok((newest, late))
}
