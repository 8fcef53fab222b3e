//! One batch of a flow that appends or merges: take what is new, run the query on it, and write the result.

use alluvium_core::{Error, Result, rows};
use alluvium_delta::exec;
use alluvium_flow::position::FlowState;
use alluvium_pipeline::{Action, Source};
use alluvium_sql::ordered;
use futures::StreamExt;
use itertools::Itertools;

use crate::read::intake::{Intake, News, Outside, TablesOnly};
use crate::read::losses::Losses;
use crate::read::{ahead, inputs, replay, spellings, table_stream};
use crate::write::merging::{self, Instruction};
use crate::write::{origins, sharing};
use crate::{Appender, Declared, FlowJob, Mode, Outcome, Prepared, check_edit};

/// Less input than this is not worth dealing out among the cores.
const WORTH_PARTITIONS: u64 = 4 << 20;

/// How long a continuous update lets a REPLACE WHERE that goes by the clock rest, if its sources do not change.
const CLOCK_REST_MS: u64 = 600_000;

/// Does what every batch of a flow needs before and after its own work.
pub async fn around_batch(job: &FlowJob, batch: impl Future<Output = Result<Outcome>>) -> Result<Outcome> {
    check_edit(job.flow(), &job.checkpoint)?;
    let work =
        async { if job.flow().once && job.before.finished { Declared::restate(job, None) } else { batch.await } };
    let mut outcome = replay::around(job, work).await?;
    if let Some(change) = &mut outcome.change {
        crate::write::declaration::check_old_rows(job, change).await?;
    }
    Ok(outcome)
}

pub async fn run_batch(job: &FlowJob, outside: &dyn Outside) -> Result<Outcome> {
    around_batch(job, Box::pin(take_batch(job, outside))).await
}

async fn take_batch(job: &FlowJob, outside: &dyn Outside) -> Result<Outcome> {
    let flow = job.flow();
    // Streams decide whether there is a batch. Without any, the sources that are read whole do.
    let has_stream = flow.input.sources.iter().any(|source| source.stream);
    let is_timed = flow.replaces_by_the_clock();
    let is_edited = !has_stream && job.before.fingerprint != flow.fingerprint;
    if !has_stream
        && !is_edited
        && !is_timed
        && !job.before.snapshots.may_have_versions
        && inputs::are_unchanged(job).await?
    {
        return Declared::restate(job, None);
    }
    let mut intakes = vec![None; flow.input.sources.len()];
    let mut after = job.next_state();
    for (source, slot) in flow.input.sources.iter().zip(&mut intakes) {
        if source.stream != has_stream {
            continue;
        }
        let Some(intake) = open(job, source, outside).await? else { return Ok(job.nothing()) };
        if intake.is_vacant && !has_stream {
            return Declared::restate(job, None);
        }
        after.sources.insert(source.key(), intake.position.clone());
        after.has_lost_input |= intake.has_lost_input;
        *slot = Some(intake);
    }
    let news = intakes.iter().flatten().map(|intake| intake.news).max().filter(|_| has_stream).unwrap_or(News::Rows);
    let more = intakes.iter().flatten().any(|intake| intake.more);
    after.finished = flow.once && !more && !intakes.iter().flatten().any(|intake| intake.is_vacant);
    if news < News::Rows && job.snapshot.is_some() {
        // A checkpoint of format 1 learns its flow's SEQUENCE BY before that can be edited.
        let is_news = news == News::Position || (after.sequence != job.before.sequence && job.before.batches > 0);
        let outcome = Declared::restate(job, is_news.then_some(after))?;
        return Ok(Outcome { more: more && outcome.change.is_some(), ..outcome });
    }
    for (source, slot) in flow.input.sources.iter().zip(&mut intakes) {
        if slot.is_some() {
            continue;
        }
        let Some(intake) = open(job, source, outside).await? else { return Ok(job.nothing()) };
        *slot = Some(intake);
    }
    let intakes: Vec<_> = intakes.into_iter().flatten().collect();
    let mut outcome = write(job, &intakes, after).await?;
    outcome.more |= more || outcome.change.as_ref().is_some_and(|_| flow.next_version().is_some());
    outcome.report.again_in_ms = if is_timed { CLOCK_REST_MS } else { 0 };
    outcome.report.backlog = intakes.iter().map(|intake| intake.backlog).sum();
    Ok(outcome)
}

async fn open(job: &FlowJob, source: &Source, outside: &dyn Outside) -> Result<Option<Intake>> {
    let opened = match (source.stream, source.is_outside()) {
        (true, true) => outside.next(job, source).await,
        (true, false) => table_stream::next(job, source).await.map(Some),
        (false, _) => crate::Inputs::of(job).whole(source, job.before.sources.get(&source.key())).await,
    };
    opened.map_err(|error| source.span.blame(error))
}

/// Writes a part of another replica's batch, given that part of the flow's one stream.
pub async fn run_share(job: &FlowJob, share: Intake, after: FlowState) -> Result<Outcome> {
    let mut intakes = Vec::new();
    for source in &job.flow().input.sources {
        let intake = if source.stream { Some(share.clone()) } else { open(job, source, &TablesOnly).await? };
        intakes.push(intake.ok_or_else(|| Error::conflict(format!("the {} went away", source.key())))?);
    }
    write(job, &intakes, after).await
}

async fn write(job: &FlowJob, intakes: &[Intake], mut after: FlowState) -> Result<Outcome> {
    let bytes = intakes.iter().map(|intake| intake.bytes).sum();
    job.make_room_for(bytes).await?;
    ahead::fetch_for_readers(job);
    let providers: Vec<_> = intakes.iter().map(|intake| intake.provider.clone()).collect();
    let mut version = None;
    if let Some(query) = job.flow().next_version() {
        version = crate::read::versions::next(job, query, &providers, &mut after).await?;
        if version.is_none() {
            after.finished &= after.snapshots.version.is_some();
            return Declared::restate(job, Some(after));
        }
    }
    let mut prepared = Prepared::at_version(job.dataset(), job.flow(), &providers, job.env, &job.tally, version)?;
    spellings::keep(&mut after, spellings::of_query(job, &prepared.bound))?;
    origins::follow(job, &providers, &mut prepared.bound, &mut after)?;
    let losses = Losses::follow(job, &providers, &mut prepared.bound)?;
    let order = intakes.iter().map(|intake| intake.order).max().unwrap_or_default();
    let plan = crate::read::order::by_arrival(job, &providers, &prepared.bound.plan)?;
    // Rows that are sorted at the end may be joined in any order.
    let is_spread = bytes > WORTH_PARTITIONS && ordered::may_be_partitioned(&plan, &prepared.bound.plan);
    // A join holds its smaller side, so the largest table that the stream is joined with may be of any size.
    let tables = intakes.iter().zip(&job.flow().input.sources).filter(|(_, source)| !source.stream);
    let held = bytes - tables.map(|(intake, _)| intake.bytes).max().unwrap_or(0);
    let session = job.worker.resources.engine.session(if is_spread { exec::cores() } else { 1 }, held);
    let rows = || session.run(&plan, prepared.bound.schema.clone());
    if !matches!(job.flow().action, Action::Append) {
        let send = async |after: FlowState, keeps_keys| {
            let (after, order) = (serde_json::to_vec(&after)?, order.to_message().into());
            let instruction = Instruction::Flow(alluvium_api::v1::FlowBatch { after, order, keeps_keys });
            let mut rows = rows().await?;
            if let Some(losses) = losses.clone() {
                rows = rows.map(move |batch| losses.translate(batch?)).boxed();
            }
            merging::send(job, &instruction, prepared.bound.schema.clone(), rows).await
        };
        // Whether a snapshot can be read whole shows only once it has been read.
        let outcome = send(after.clone(), false).await;
        let Some(flawed) = flawed_files(job) else { return outcome };
        job.notes.warn("the snapshot has a record that cannot be read, so no key is deleted for being missing from it");
        after.snapshots.flawed = flawed;
        return send(after, true).await;
    }
    let declared = Declared::appending(job, &prepared)?;
    if declared.widened {
        return declared.widen_for(job, Some(&prepared.bound)).await;
    }
    let mut outcome = match sharing::shares(job, &declared, intakes) {
        Some(shares) => sharing::append(job, shares).await?,
        None => {
            Appender::new(job, declared, &prepared, Mode::Append)?.following(losses)?.write_all(rows().await?).await?
        }
    };
    if let Some(change) = &mut outcome.change {
        change.flow = job.moving_to(after);
        change.added.iter_mut().for_each(|file| order.tag(file));
        let replaced: Vec<_> = intakes.iter().flat_map(|intake| &intake.replaces).copied().collect();
        origins::remove(job, &replaced, change).await?;
    }
    Ok(outcome)
}

/// For snapshots: the files in which a key could not be read, if one of them is part of a snapshot that is applied now.
fn flawed_files(job: &FlowJob) -> Option<Vec<String>> {
    let Action::ApplyChanges(clauses) = &job.flow().action else { return None };
    let is_key =
        |column: &str| clauses.keys.iter().any(|key| key.parts.last().is_some_and(|key| rows::same_name(key, column)));
    let flaws = job.notes.flaws().into_iter().filter(|flaw| flaw.column.is_empty() || is_key(&flaw.column));
    let files: Vec<_> = flaws.map(|flaw| flaw.file).unique().collect();
    let is_new = |file: &String| clauses.version_by.is_none() || !job.before.snapshots.flawed.contains(file);
    (clauses.from_snapshot && files.iter().any(is_new)).then_some(files)
}
