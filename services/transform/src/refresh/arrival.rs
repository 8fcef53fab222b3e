//! The order of the rows of a stream that only appends, such as DISTINCT or a join of two streams. It is that of their input.

use std::any::Any;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use alluvium_core::rows::digests;
use alluvium_core::{Batches, Result, rows};
use alluvium_delta::{ORDINAL, Scan};
use alluvium_pipeline::Action;
use alluvium_sql::Tally;
use alluvium_views::View;
use alluvium_worker::{FlowJob, Prepared, by_arrival};
use arrow::array::{Int64Array, RecordBatch};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::TableProvider;
use futures::{StreamExt, TryStreamExt};

use super::history::History;
use super::sources::Sources;

/// Ordering a join reads the other side once more, so it is done only for a table that leads to APPLY CHANGES.
pub(super) fn is_kept(job: &FlowJob, view: &View) -> bool {
    let own = job.pipeline.find(&job.table.name).into_iter().collect();
    let applies_changes = |index: usize| {
        job.pipeline.tables[index].flows.iter().any(|flow| matches!(flow.action, Action::ApplyChanges(_)))
    };
    job.flow().lookups.is_some() && (!view.has_join() || job.pipeline.downstream(&own).into_iter().any(applies_changes))
}

/// The query's rows in order. With a history, only those that the new rows of the stream at that place give.
pub(super) async fn rows(job: &FlowJob, sources: &Sources, only: Option<(&History, usize)>) -> Result<Batches> {
    let in_order = |(index, provider): (usize, Arc<dyn TableProvider>)| match (provider.as_ref() as &dyn Any)
        .downcast_ref::<Scan>()
    {
        Some(scan) => {
            let mut scan = Scan { by_arrival: true, ..scan.clone() };
            if let Some((history, _)) = only.filter(|(_, stream)| *stream == index) {
                scan.parts.clone_from(&history.diffs[index].inserted);
                scan.parts.sort_by_key(|part| part.file.ordinals().map(|ordinals| ordinals.first));
            }
            Arc::new(scan) as _
        }
        None => provider,
    };
    let providers: Vec<_> = sources.providers().into_iter().enumerate().map(in_order).collect();
    let bound = Prepared::new(job.dataset(), job.flow(), &providers, job.env, &Tally::default())?.bound;
    let session = job.worker.resources.engine.session(1, sources.0.iter().map(|(_, intake)| intake.bytes).sum());
    session.run(&by_arrival(job, &providers, &bound.plan)?, bound.schema).await
}

/// Sorts a change of the query's rows, which has its sign last.
pub(super) async fn sort(
    job: &FlowJob,
    sources: &Sources,
    history: &History,
    view: &View,
    schema: SchemaRef,
    change: Batches,
) -> Result<Batches> {
    let compared: Vec<_> = (0..schema.fields().len() - 1).filter(|place| !view.is_stamp(*place)).collect();
    let digests_of = move |batch: &RecordBatch| digests(batch.project(&compared)?.columns(), batch.num_rows());
    let (mut ranks, mut count) = (HashMap::<u128, VecDeque<i64>>::new(), 0..);
    for (index, source) in job.flow().input.sources.iter().enumerate() {
        if !source.accumulates || history.diffs[index].inserted.is_empty() {
            continue;
        }
        let mut ordered = rows(job, sources, Some((history, index))).await?;
        while let Some(batch) = ordered.try_next().await? {
            digests_of(&batch)?
                .into_iter()
                .zip(&mut count)
                .for_each(|(digest, rank)| ranks.entry(digest).or_default().push_back(rank));
        }
    }
    let rank = move |batch: Result<RecordBatch>| {
        let batch = batch?;
        let own = digests_of(&batch)?
            .into_iter()
            .map(|digest| ranks.get_mut(&digest).and_then(VecDeque::pop_front).unwrap_or(-1));
        rows::with_column(&batch, ORDINAL, Arc::new(Int64Array::from_iter_values(own.collect::<Vec<_>>())))
    };
    let ranked = rows::schema(
        schema.fields().iter().map(|field| field.as_ref().clone()).chain([rows::field(ORDINAL, DataType::Int64)]),
    );
    let sorted =
        job.worker.resources.engine.session(1, 0).sort(ranked, change.map(rank).boxed(), &[ORDINAL.to_owned()])?;
    Ok(sorted.map(move |batch| rows::conform_batch(&batch?, &schema)).boxed())
}
