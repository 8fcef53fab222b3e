//! OPTIMIZE and REORG .. APPLY (PURGE).

use std::collections::BTreeMap;
use std::sync::Arc;

use alluvium_core::{Error, Result, did_you_mean, rows};
use alluvium_delta::schema::Column;
use alluvium_delta::{Commit, DataFile, Metadata, ORDINAL, ParquetFile, Shape, Snapshot};
use alluvium_flow::compaction::{Group, Plan};
use alluvium_flow::state::State;
use alluvium_flow::{Change, Isolation};
use alluvium_sql::{Env, RowScope};
use alluvium_syntax::{Expr, Name};
use alluvium_worker::{Job, Outcome};

use crate::compaction::compact;

/// A file of this size is left alone, unless it has deleted rows or is to be put in order.
const LARGE_BYTES: u64 = 96 << 20;

pub(crate) async fn optimize(
    job: &Job,
    snapshot: &Snapshot,
    env: Env,
    filter: Option<&Expr>,
    z_order: &[Name],
) -> Result<Outcome> {
    let mut order = z_order.iter().map(|name| sortable(snapshot, name)).collect::<Result<Vec<_>>>()?;
    if order.is_empty() && job.checkpoint.state.keys.is_empty() {
        order = snapshot.shape.clustering();
    }
    let is_small =
        |file: &Arc<DataFile>| file.deleted_rows() > 0 || (file.size < LARGE_BYTES && !file.has(DataFile::FULL));
    let groups = |files: Vec<Arc<DataFile>>, is_ordered: bool| {
        let mut groups = BTreeMap::<_, Group>::new();
        for file in files.iter().filter(|file| is_ordered || is_small(file)) {
            groups
                .entry((&file.partition_values, file.class(), file.ordinals().is_some()))
                .or_default()
                .push(file.clone());
        }
        groups.into_values().filter(|group| is_ordered || group.len() > 1 || group[0].deleted_rows() > 0).collect()
    };
    // A view keeps its own state compact.
    let state = if filter.is_none() && !job.checkpoint.is_view { groups(state_files(job), false) } else { Vec::new() };
    let plan = Plan { data: groups(chosen(job, snapshot, env, filter)?, !order.is_empty()), state };
    if plan.is_empty() {
        return Ok(job.nothing());
    }
    Ok(job.outcome(Some(compact(job, snapshot, plan, &order).await?), Default::default()))
}

/// It commits even if there is nothing to rewrite, since the commit is what tells VACUUM to clean the log too.
pub(crate) async fn purge(job: &Job, snapshot: &Snapshot, env: Env, filter: Option<&Expr>) -> Result<Outcome> {
    let marked = |files: Vec<Arc<DataFile>>| {
        files.into_iter().filter(|file| file.deleted_rows() > 0).map(|file| vec![file]).collect()
    };

    let plan = Plan { data: marked(chosen(job, snapshot, env, filter)?), state: Vec::new() };
    let mut change = Change { operation: Commit::PURGE.to_owned(), ..compact(job, snapshot, plan, &[]).await? };
    let state = match crate::changes::erasure::purged(job, snapshot).await? {
        Some(state) => state,
        None => {
            let mut state = job.checkpoint.state.clone();
            for files in [&mut state.files]
                .into_iter()
                .chain(state.memory.expired.values_mut().map(|expired| &mut expired.files))
            {
                *files = without_deleted_rows(job, files).await?;
            }
            state
        }
    };
    if state != job.checkpoint.state {
        (change.state, change.isolation) = (Some(state), Isolation::Table);
    }
    Ok(job.outcome(Some(change), Default::default()))
}

/// A view's state files, each of which has columns of its own.
async fn without_deleted_rows(job: &Job, old: &[DataFile]) -> Result<Vec<DataFile>> {
    let mut files = Vec::new();
    // An index has no deletion vectors, and is built again if it is still worth it.
    for file in old.iter().filter(|file| !file.has(DataFile::INDEX)).cloned().map(Arc::new) {
        if file.deleted_rows() == 0 {
            files.push(DataFile::clone(&file));
            continue;
        }
        let stored = ParquetFile::open(file.location(&job.table.root)?, file.size, true, job.read.clone()).await?;
        let fields = stored.metadata.schema().fields().iter().filter(|field| field.name() != ORDINAL);
        let columns = fields.map(|field| Column::new(field.name(), &rows::canonical(field.data_type())));
        let shape = Arc::new(Shape::with_columns(Metadata::new("state"), columns.collect::<Result<_>>()?, None)?);
        let layout = job.layout(&shape, &State { keys: stored.with_page_bounds(), ..State::default() })?;
        for mut copy in job.reader(&shape).copy(&file, &layout.of_state()).await? {
            let own =
                [DataFile::OPERATOR, DataFile::EXPIRED_IN].into_iter().filter_map(|tag| file.tags.get_key_value(tag));
            copy.tags.extend(own.map(|(key, value)| (key.clone(), value.clone())));
            copy.partition_values.clone_from(&file.partition_values);
            files.push(copy);
        }
    }
    Ok(files)
}

fn state_files(job: &Job) -> Vec<Arc<DataFile>> {
    job.checkpoint.state.files.iter().cloned().map(Arc::new).collect()
}

fn sortable(snapshot: &Snapshot, name: &Name) -> Result<String> {
    let shape = &snapshot.shape;
    match rows::position(shape.schema.fields(), &name.to_string()) {
        Some(index)
            if shape.partition_columns.contains(&index) || shape.schema.field(index).data_type().is_nested() =>
        {
            Err(name
                .span
                .error(format!("`{name}` is a partition column or has a nested type, so it cannot be in ZORDER BY")))
        }
        Some(index) => Ok(shape.columns[index].name.clone()),
        None => Err(name
            .span
            .error(format!("the table has no column `{name}`"))
            .or_help(did_you_mean(&name.to_string(), shape.columns.iter().map(|column| &column.name)))),
    }
}

/// The files of the partitions that pass the filter.
fn chosen(job: &Job, snapshot: &Snapshot, env: Env, filter: Option<&Expr>) -> Result<Vec<Arc<DataFile>>> {
    let Some(filter) = filter else { return Ok(snapshot.files()) };
    let partitions = Arc::new(snapshot.shape.schema.project(&snapshot.shape.partition_columns)?);
    let only_partitions =
        |error: Error| error.context(format!("WHERE can name only the partition columns of `{}`", job.table.name));
    let condition = RowScope::new(env, &partitions).condition(filter).map_err(only_partitions)?;
    let passes = |file: Arc<DataFile>| {
        Ok(condition.test(&rows::batch(&partitions, snapshot.shape.partition_of(&file)?, 1)?)?.value(0).then_some(file))
    };
    snapshot.files().into_iter().map(passes).filter_map(Result::transpose).collect()
}
