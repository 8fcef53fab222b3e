//! The guard of a full refresh: can the table's flows make every row again?
//!
//! It goes through all that the table has taken in, as its checkpoint records that, and asks of each part whether it is
//! still to be had. Whatever it cannot show to be there counts as lost.

use alluvium_core::{Error, Result};
use alluvium_delta::{Effect, Snapshot, Table, Version};
use alluvium_flow::checkpoint::PUSH_FLOW;
use alluvium_flow::position::{FlowState, Position, TablePosition};
use alluvium_flow::{Checkpoints, Mark, Provenance};
use alluvium_pipeline::{Action, Origin, Source, TableName, TableRef};
use alluvium_syntax::DatasetKind;
use async_trait::async_trait;

use super::{remote_files, table_stream};
use crate::{FlowJob, Inputs, Job};

#[async_trait]
pub trait Outside: Send + Sync {
    /// What a new stream from files or a broker could not read again of what `job.before` has read.
    async fn lost(&self, job: &FlowJob, source: &Source) -> Result<Option<String>>;
}

pub async fn run(job: Job, outside: &dyn Outside) -> Result<()> {
    let name = job.table.name.clone();
    let Some(why) = lost(job, outside).await? else { return Ok(()) };
    let error = Error::failed(format!("a full refresh of `{name}` would lose rows or undo changes: {why}"));
    Err(error.with_help("pass --allow-data-loss to rebuild it from what its sources hold now"))
}

async fn lost(job: Job, outside: &dyn Outside) -> Result<Option<String>> {
    let pipeline = job.worker.pipeline(&job.task.definition_id).await?;
    let (table, checkpoint) = (&pipeline.tables[pipeline.find(&job.table.name)?], job.checkpoint.clone());
    if (table.kind == DatasetKind::MaterializedView && checkpoint.is_view) || table.destination().is_some() {
        return Ok(None);
    } else if let Some(why) = edited(&job, &table.name).await? {
        return Ok(Some(why));
    }
    for (key, state) in checkpoint.flows.iter().filter(|(_, state)| state.batches > 0) {
        // A table that has become a view has one flow, whatever the others were called.
        let is_heir = |flow: &&alluvium_pipeline::Flow| flow.key == *key || table.kind == DatasetKind::MaterializedView;
        let why = match table.flows.iter().find(is_heir) {
            _ if key == PUSH_FLOW => Some("rows were pushed to it".to_owned()),
            None => Some(format!("the flow `{}` wrote to it, and is no longer in the pipeline", state.name_or(key))),
            Some(flow) => {
                let mut job = job.clone();
                job.task.flow.clone_from(&flow.name);
                let mut job = job.into_flow_of(pipeline.clone())?;
                job.before = state.as_seen_by(flow);
                lost_by_flow(&job, outside).await?
            }
        };
        if why.is_some() {
            return Ok(why);
        }
    }
    Ok(None)
}

async fn edited(job: &Job, name: &TableName) -> Result<Option<String>> {
    let lake = &job.worker.lake;
    for name in [name.clone()].into_iter().chain(lake.quarantine_of(name).await?) {
        let table = lake.table(&name)?;
        let mark = provenance(&table, &*table.existing().await?, 0).await?.edited;
        // Only statements give a quarantine table a checkpoint, so a gap in its log hides none.
        if let Some(mark) = mark.filter(|mark| mark.operation.is_some() || table.name == job.table.name) {
            return Ok(Some(describe(&table, &mark, "was changed by hand")));
        }
    }
    Ok(None)
}

async fn lost_by_flow(job: &FlowJob, outside: &dyn Outside) -> Result<Option<String>> {
    let (flow, state) = (job.flow(), &job.before);
    let snapshots = if let Action::ApplyChanges(clauses) = &flow.action {
        Some(clauses).filter(|it| it.from_snapshot)
    } else {
        None
    };
    // Type 1 shows the last snapshot, which any later one replaces.
    let needs_earlier = snapshots.is_none_or(|clauses| clauses.history);
    if snapshots.is_some_and(|clauses| clauses.history && clauses.version_by.is_none()) && state.batches > 1 {
        return Ok(Some("its history comes from snapshots that have been replaced".to_owned()));
    } else if state.has_lost_input && needs_earlier {
        return Ok(Some(format!("files that `{}` has read were replaced or went away", flow.name)));
    }
    for (key, position) in &state.sources {
        let why = match (source_of(job, key), position) {
            // Whatever the stream was joined with, its own rows are what the table is made of.
            (None, Position::Read(_) | Position::Listing(_)) if job.checkpoint.is_view && flow_keeps_a_stream(job) => {
                None
            }
            (None, _) => Some(format!("`{}` has rows from the {key}, which it no longer reads", flow.name)),
            (Some(source), Position::Files(_) | Position::Broker(_) | Position::Python(_)) => {
                outside.lost(job, source).await?
            }
            (_, Position::Journal(_)) if checkpoint_is_current(job) => None,
            (_, Position::Journal(_)) => {
                Some(format!("it has the past {key}, and the database has only its present rows"))
            }
            (Some(Source { origin: Origin::Database(_) | Origin::Python(_), .. }), _) => None,
            (Some(source), Position::Listing(known)) => {
                let is_replaceable = snapshots.is_some_and(|clauses| !clauses.history && clauses.version_by.is_none());
                let files = remote_files::compare(&Inputs::of(job), source, known).await?;
                (files.is_vacant || !(files.keeps_before || is_replaceable))
                    .then(|| format!("some of the {key} went away or changed after being read"))
            }
            (Some(source), Position::Read(at) | Position::Stream(at)) if needs_earlier => {
                lost_from_table(job, source, at).await?
            }
            _ => None,
        };
        if why.is_some() {
            return Ok(why);
        }
    }
    lost_from_lookups(job).await
}

/// Whether the table has only each key's present row, as a mirror or by APPLY CHANGES.
fn checkpoint_is_current(job: &FlowJob) -> bool {
    let state = &job.checkpoint.state;
    !state.history && (!state.keys.is_empty() || matches!(job.flow().action, Action::Mirror { .. }))
}

fn source_of<'a>(job: &'a FlowJob, key: &str) -> Option<&'a Source> {
    let sources =
        job.flow().input.sources.iter().filter(|source| source.key() == key.split(" #").next().unwrap_or(key));
    sources.max_by_key(|source| source.is_streamed())
}

fn flow_keeps_a_stream(job: &FlowJob) -> bool {
    job.flow().input.sources.iter().any(|source| source.accumulates && job.before.sources.contains_key(&source.key()))
}

fn is_lookup(job: &FlowJob, source: &Source) -> bool {
    !source.is_streamed() && job.flow().input.sources.iter().any(Source::is_streamed)
}

/// A stream's row may have found its partner among rows that have since been deleted.
async fn lost_from_lookups(job: &FlowJob) -> Result<Option<String>> {
    let is_revised = job.checkpoint.is_view && job.flow().lookups.is_none();
    for name in
        job.flow().input.sources.iter().filter(|source| is_lookup(job, source) && !is_revised).filter_map(Source::table)
    {
        let (table, first) = (job.worker.lake.resolve(name).await?, first_version(&job.before, name));
        let Some(latest) = table.latest().await?.filter(|_| job.before.inputs.contains_key(&name.to_string())) else {
            continue;
        };
        let Provenance { shrunk, expired, .. } = provenance(&table, &latest, first + 1).await?;
        if let Some(mark) =
            [shrunk, expired.filter(|_| !is_rebuilt(job, name))].into_iter().flatten().find(|mark| mark.version > first)
        {
            return Ok(Some(describe(&table, &mark, "is joined with its rows, and lost some of its own")));
        }
    }
    Ok(None)
}

async fn lost_from_table(job: &FlowJob, source: &Source, at: &TablePosition) -> Result<Option<String>> {
    let Origin::Table { table: name, options, as_of: None } = &source.origin else { return Ok(None) };
    let (table, latest) = Inputs::of(job).pinned(name).await?;
    if is_lookup(job, source) {
        return Ok(None);
    } else if latest.id() != at.id {
        return Ok(Some(format!("`{name}` was dropped and made again")));
    }
    let start = table_stream::first_position(&Inputs::of(job), &table, &latest, options).await?;
    if !start.initial {
        // It reads the log again, and fails by itself if that is gone.
        let covers = start.version <= if at.began_empty { at.began } else { -1 };
        return Ok((!covers && at.version > at.began.min(start.version))
            .then(|| format!("its stream over `{name}` would now start after version {}", start.version)));
    } else if job.task.keeps_pace
        && (at.files.is_some() || (is_rebuilt(job, name) && is_behind(&table, &latest, at).await?))
    {
        return Ok(Some(format!(
            "it has yet to read rows of `{name}`, which would then not reach the streams below it that are not rebuilt; run the pipeline first"
        )));
    }
    let first = first_version(&job.before, name);
    let Provenance { removed, expired, .. } = provenance(&table, &latest, first + 1).await?;
    // Such a table follows its source, and holds nothing that the source has lost.
    let follows = match &job.flow().action {
        Action::Refresh(_) => true,
        Action::ApplyChanges(clauses) => !clauses.history && (options.is_on("readChangeFeed")? || is_staging(name)),
        _ => false,
    };
    let marks = [removed.filter(|_| !follows), expired.filter(|_| !is_rebuilt(job, name))];
    Ok(marks
        .into_iter()
        .flatten()
        .find(|mark| mark.version > first)
        .map(|mark| describe(&table, &mark, "had rows deleted or replaced")))
}

async fn is_behind(table: &Table, latest: &Snapshot, at: &TablePosition) -> Result<bool> {
    let commits = table.read_commits(at.version + 1..=latest.version).await?;
    Ok(commits.iter().any(|commit| commit.effect() == Effect::Appends))
}

fn is_staging(name: &TableRef) -> bool {
    matches!(name, TableRef::Named(name) if name.is_staging())
}

fn is_rebuilt(job: &FlowJob, name: &TableRef) -> bool {
    job.task.rebuilt.contains(&name.to_string())
}

fn first_version(state: &FlowState, name: &TableRef) -> Version {
    state.first_inputs.get(&name.to_string()).copied().unwrap_or(0)
}

/// Commits before `first` are of no interest, and are not read.
async fn provenance(table: &Table, latest: &Snapshot, first: Version) -> Result<Provenance> {
    let mut known = table.checkpoint(Some(latest)).await?.provenance.clone();
    known.next = known.next.max(first);
    known.caught_up(table, latest.version, i64::MAX).await
}

fn describe(table: &Table, Mark { version, operation }: &Mark, what: &str) -> String {
    match operation {
        Some(operation) => format!("`{}` {what} in version {version} ({operation})", table.name),
        None => format!("the log of `{}` no longer says what happened to it up to version {version}", table.name),
    }
}
