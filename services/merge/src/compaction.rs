//! Rewriting files without changing the table: its rows, their order of arrival and its hidden state all stay.

use alluvium_api::v1;
use alluvium_core::{Result, rows};
use alluvium_delta::{DataFile, Layout, Part, Reader, Snapshot};
use alluvium_flow::compaction::{self, Group, Plan};
use alluvium_flow::{Change, Isolation};
use alluvium_worker::{Job, Outcome};
use arrow::datatypes::DataType;
use futures::TryStreamExt;

use crate::catch_up::catch_up;
use crate::sorter::Sorter;
use crate::z_order::{Curve, Z_VALUE};

/// One round of automatic compaction.
pub(crate) async fn upkeep(job: &Job) -> Result<Outcome> {
    let Some(snapshot) = &job.snapshot else { return Ok(job.nothing()) };
    if let Some(earlier) = &job.task.compaction {
        return Ok(job.outcome(catch_up(job, snapshot, earlier).await?, v1::Report::default()));
    }
    let mut plan = compaction::plan(snapshot, &job.checkpoint);
    if job.task.is_beside_batches {
        plan.state.clear();
    }
    if plan.is_empty() {
        return Ok(job.nothing());
    }
    job.make_room_for(plan.data.iter().chain(&plan.state).flatten().map(|file| file.size).sum()).await?;
    let order = if job.checkpoint.state.keys.is_empty() { snapshot.shape.clustering() } else { Vec::new() };
    Ok(job.outcome(Some(compact(job, snapshot, plan, &order).await?), v1::Report::default()))
}

/// Rewrites each group's live rows. They are sorted by `order`, or if that is empty by the table's keys.
pub async fn compact(job: &Job, snapshot: &Snapshot, plan: Plan, order: &[String]) -> Result<Change> {
    let (state, reader) = (&job.checkpoint.state, job.reader(&snapshot.shape));
    let layout = job.layout(&snapshot.shape, state)?;
    let isolation = if plan.state.is_empty() { Isolation::Files } else { Isolation::Table };
    let mut change = Change::new("OPTIMIZE", isolation);
    for group in plan.data {
        change.compacted_into.extend(rewrite(&reader, layout.clone().keeping_ordinals(), &group, order).await?);
        change.compacted.extend(group.iter().map(|file| DataFile::clone(file)));
    }
    for group in plan.state {
        let mut copies = rewrite(&reader, layout.clone().of_state(), &group, &[]).await?;
        // Tombstones expire by the age of their file, which must not start again.
        let newest = group.iter().filter_map(|file| file.modification_time).max();
        copies.iter_mut().for_each(|copy| copy.modification_time = newest);
        let files = &mut change.state.get_or_insert_with(|| state.clone()).files;
        files.retain(|file| group.iter().all(|old| old.path != file.path));
        files.append(&mut copies);
    }
    Ok(change)
}

async fn rewrite(reader: &Reader, layout: Layout, group: &Group, order: &[String]) -> Result<Vec<DataFile>> {
    let (mut schema, by_key) = (layout.schema(), order.is_empty() && !layout.keys.is_empty());
    let names = if by_key { &layout.keys } else { order };
    let mut columns: Vec<_> = names.iter().filter_map(|name| rows::position(schema.fields(), name)).collect();
    let is_sorted = columns.is_empty() || (by_key && matches!(&group[..], [only] if only.has(DataFile::SORTED)));
    let parts: Vec<_> = group.iter().cloned().map(Part::live).collect();
    let mut rows = reader.read(parts.clone(), schema.clone(), Vec::new());
    if order.len() > 1 {
        rows = Curve::sample(reader, parts, schema.project(&columns)?.into()).await?.place(rows);
        columns = vec![schema.fields().len()];
        schema = rows::schema(
            schema.fields().iter().map(|field| field.as_ref().clone()).chain([rows::field(Z_VALUE, DataType::UInt64)]),
        );
    }
    if !is_sorted {
        let mut sorter = Sorter::new(schema, columns, layout.memory)?;
        while let Some(batch) = rows.try_next().await? {
            sorter.push(batch).await?;
        }
        rows = sorter.finish().await?;
    }
    let mut files = layout.write(rows, Ok).await?;
    for tag in group.iter().take(1).flat_map(|file| file.class()).chain(by_key.then_some(DataFile::SORTED)) {
        files.iter_mut().for_each(|file| file.tag(tag));
    }
    Ok(files)
}
