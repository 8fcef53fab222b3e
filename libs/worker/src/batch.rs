//! One batch of a flow that appends or merges: take what is new, run the query on it, and write the result.

use std::collections::BTreeSet;
use std::sync::Arc;

use alluvium_api::{Error, Result};
use alluvium_lake::DataFile;
use alluvium_lake::checkpoint::{Checkpoint, FlowState, Position, State};
use alluvium_pipeline::syntax::ApplyChanges;
use alluvium_pipeline::{Action, Flow, Source};
use async_trait::async_trait;
use datafusion::catalog::TableProvider;

use crate::merging::{self, Instruction};
use crate::{Appender, Declared, FlowJob, Mode, Outcome, Prepared, inputs, sharing, table_stream};

/// How far a source has moved since the flow's checkpoint.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum News {
    Nothing,
    /// It has no rows, but its position is worth a commit.
    Position,
    Rows,
}

/// What one source gives to one batch.
#[derive(Clone)]
pub struct Intake {
    /// The rows, in order of arrival, in one partition. It may be scanned more than once, or not at all.
    /// For files, its columns include `_metadata`.
    pub provider: Arc<dyn TableProvider>,
    pub news: News,
    /// Where the source stands once these rows are committed.
    pub position: Position,
    /// The stored size of the rows, by which joins choose between memory and disk.
    pub bytes: u64,
    /// Input that belongs to this update was held back for another batch.
    pub more: bool,
    /// Files or messages that are known and not in this batch.
    pub backlog: u64,
    /// The rows lose ties in APPLY CHANGES, as those of a DMS full load do. A batch never mixes both kinds.
    pub loses_ties: bool,
    /// The same rows in parts, in order, each for the replica at an address. Empty if they are not worth sharing.
    pub shares: Vec<(String, String)>,
}

impl Intake {
    pub fn new(provider: Arc<dyn TableProvider>, news: News, position: Position, bytes: u64) -> Self {
        Self { provider, news, position, bytes, more: false, backlog: 0, loses_ties: false, shares: Vec::new() }
    }
}

/// Streams from files and brokers.
#[async_trait]
pub trait Outside: Send + Sync {
    /// What follows the position that `job.before` has under the source's key.
    /// `None` if the source's columns cannot be known yet, as for an empty folder; the flow then waits.
    async fn next(&self, job: &FlowJob, source: &Source) -> Result<Option<Intake>>;
}

/// For a service that is given no flow which streams from outside.
pub struct TablesOnly;

#[async_trait]
impl Outside for TablesOnly {
    async fn next(&self, _: &FlowJob, source: &Source) -> Result<Option<Intake>> {
        Err(Error::internal(format!("only the ingest service can stream {}", source.key())))
    }
}

pub async fn run_batch(job: &FlowJob, outside: &dyn Outside) -> Result<Outcome> {
    let flow = job.flow();
    check_edit(flow, &job.checkpoint)?;
    if flow.once && job.before.finished {
        return Declared::restate(job, None);
    }
    // Streams decide whether there is a batch. Without any, the sources that are read whole do.
    let has_stream = flow.input.sources.iter().any(|source| source.stream);
    let is_edited = !has_stream && job.before.fingerprint != flow.fingerprint;
    if !has_stream && !is_edited && inputs::are_unchanged(job).await? {
        return Declared::restate(job, None);
    }
    let mut intakes = vec![None; flow.input.sources.len()];
    let mut after = job.next_state();
    for (source, slot) in flow.input.sources.iter().zip(&mut intakes) {
        if source.stream != has_stream {
            continue;
        }
        let Some(intake) = open(job, source, outside).await? else { return Ok(job.nothing()) };
        after.sources.insert(source.key(), intake.position.clone());
        *slot = Some(intake);
    }
    let news = intakes.iter().flatten().map(|intake| intake.news).max().filter(|_| has_stream).unwrap_or(News::Rows);
    let more = intakes.iter().flatten().any(|intake| intake.more);
    after.finished = flow.once && !more;
    if news < News::Rows && job.snapshot.is_some() {
        let outcome = Declared::restate(job, (news == News::Position).then_some(after))?;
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
    outcome.more |= more;
    outcome.report.backlog = intakes.iter().map(|intake| intake.backlog).sum();
    Ok(outcome)
}

async fn open(job: &FlowJob, source: &Source, outside: &dyn Outside) -> Result<Option<Intake>> {
    let opened = match (source.stream, source.is_outside()) {
        (true, true) => outside.next(job, source).await,
        (true, false) => table_stream::next(job, source).await.map(Some),
        (false, _) => inputs::Inputs::of(job).whole(source).await,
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

async fn write(job: &FlowJob, intakes: &[Intake], after: FlowState) -> Result<Outcome> {
    let providers: Vec<_> = intakes.iter().map(|intake| intake.provider.clone()).collect();
    let prepared = Prepared::new(job.dataset(), job.flow(), &providers, job.env, &job.tally)?;
    let loses_ties = intakes.iter().any(|intake| intake.loses_ties);
    // One partition keeps the rows in order of arrival.
    let session = job.worker.resources.engine.session(1, intakes.iter().map(|intake| intake.bytes).sum());
    let rows = || session.run(&prepared.bound.plan, prepared.bound.schema.clone());
    if !matches!(job.flow().action, Action::Append) {
        let instruction = Instruction::Flow { after, loses_ties };
        return merging::send(job, &instruction, prepared.bound.schema.clone(), rows().await?).await;
    }
    let declared = Declared::new(job, &prepared.visible(), Mode::Append)?;
    if declared.widened {
        return declared.widen(job).await;
    }
    let mut outcome = match sharing::shares(job, &declared, intakes) {
        Some(shares) => sharing::append(job, shares).await?,
        None => Appender::new(job, declared, &prepared, Mode::Append)?.write_all(rows().await?).await?,
    };
    if let Some(change) = &mut outcome.change {
        change.flow = Some((job.flow().name.clone(), after));
        change.added.iter_mut().filter(|_| loses_ties).for_each(|file| file.tag(DataFile::LOSES_TIES));
    }
    Ok(outcome)
}

/// Refuses an edit after which the flow's checkpoint would no longer describe its table.
pub fn check_edit(flow: &Flow, checkpoint: &Checkpoint) -> Result<()> {
    let refuse = |problem: String| {
        let error = flow.span.blame(Error::failed(problem));
        Err(error.with_help("undo the edit, or rebuild the table with --full-refresh"))
    };
    let is_view = matches!(flow.action, Action::Refresh(_));
    if !checkpoint.flows.is_empty() && checkpoint.is_view != is_view {
        let (was, is) = if is_view { ("a stream", "a query") } else { ("a query", "a stream") };
        return refuse(format!("the table was kept from {was}, and `{}` now keeps it from {is}", flow.name));
    }
    let is_cdc = matches!(flow.action, Action::ApplyChanges(_));
    if !is_view && !is_cdc && !checkpoint.state.keys.is_empty() && !matches!(flow.action, Action::CloseWindows) {
        return refuse(format!("the table was written by APPLY CHANGES, and `{}` is not", flow.name));
    }
    if let Action::ApplyChanges(clauses) = &flow.action
        && let Some(problem) = cdc_edit(clauses, &checkpoint.state)
    {
        return refuse(problem);
    }
    let is_stream = |position: &Position| !matches!(position, Position::Read(_) | Position::Listing(_));
    let streamed = checkpoint.flows.get(&flow.name).into_iter().flat_map(|state| &state.sources);
    for (key, _) in streamed.filter(|(_, position)| is_stream(position)) {
        if !flow.input.sources.iter().any(|source| source.stream && source.key() == *key) {
            return refuse(format!("`{}` has been reading the {key}, and now has another source", flow.name));
        }
    }
    Ok(())
}

fn cdc_edit(clauses: &ApplyChanges, state: &State) -> Option<String> {
    let keys: Vec<_> = clauses.keys.iter().filter_map(|key| key.parts.last().cloned()).collect();
    let spelt = |keys: &[String]| keys.iter().map(|key| key.to_lowercase()).collect::<BTreeSet<_>>();
    if state.keys.is_empty() {
        None
    } else if spelt(&keys) != spelt(&state.keys) {
        Some(format!("the table has the keys ({}), and the flow now has ({})", state.keys.join(", "), keys.join(", ")))
    } else {
        let kind = 1 + u8::from(state.history);
        (state.history != clauses.history)
            .then(|| format!("the table is stored as SCD type {kind}, and the flow now asks for the other"))
    }
}
