//! A task with its table opened, and what a worker makes of it.

use std::ops::Deref;
use std::sync::Arc;

use alluvium_api::v1;
use alluvium_core::{Error, Result};
use alluvium_delta::{Layout, Reader, Shape, Snapshot, Table};
use alluvium_flow::checkpoint::Checkpoint;
use alluvium_flow::position::{FlowState, Replay};
use alluvium_flow::state::State;
use alluvium_flow::{Change, Checkpoints};
use alluvium_pipeline::{Flow, Pipeline, TableName, TableRef};
use alluvium_sql::{Env, Tally};
use alluvium_store::Meter;
use parking_lot::Mutex;

use super::budget::{SWELLING, Share};
use crate::Worker;

const MAX_WARNINGS: usize = 20;

/// Warnings for the user, and the records that could not be read. Clones share them.
#[derive(Debug, Clone, Default)]
pub struct Notes(Arc<Mutex<(Vec<String>, Vec<v1::Flaw>)>>);

impl Notes {
    /// Values of rows in it must be marked as [private](alluvium_core::private).
    pub fn warn(&self, warning: impl Into<String>) {
        let (warning, warnings) = (warning.into(), &mut self.0.lock().0);
        if warnings.len() < MAX_WARNINGS && !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        self.0.lock().0.clone()
    }

    /// The warnings as a statement's caller gets them.
    pub fn shown(&self) -> Vec<String> {
        self.0.lock().0.iter().map(|warning| alluvium_core::private::shown(warning)).collect()
    }

    pub fn add_flaws(&self, flaws: impl IntoIterator<Item = v1::Flaw>) {
        self.0.lock().1.extend(flaws);
    }

    pub fn flaws(&self) -> Vec<v1::Flaw> {
        self.0.lock().1.clone()
    }
}

/// Work on one table. Clones share their counters.
#[derive(Clone)]
pub struct Job {
    pub worker: Worker,
    pub task: v1::Task,
    /// The table that is written, as it was when the task was handed out.
    pub table: Arc<Table>,
    pub snapshot: Option<Arc<Snapshot>>,
    pub checkpoint: Arc<Checkpoint>,
    /// Bytes fetched and bytes written.
    pub read: Meter,
    pub written: Meter,
    pub tally: Tally,
    pub notes: Notes,
    /// Unset for work that is a part of another's task, or a statement.
    pub share: Option<Share>,
}

#[derive(Debug, Default)]
pub struct Outcome {
    /// `None` if there is nothing to commit.
    pub change: Option<Change>,
    pub report: v1::Report,
    /// The task should be handed out again at once.
    pub more: bool,
}

impl Outcome {
    /// For the replica or service that asked for the work.
    pub fn into_message(self) -> Result<v1::MergeResult> {
        Ok(v1::MergeResult {
            change: self.change.as_ref().map(Change::to_message).transpose()?,
            report: Some(self.report),
            more: self.more,
            problem: None,
        })
    }

    pub(crate) fn from_message(v1::MergeResult { change, report, more, .. }: v1::MergeResult) -> Result<Self> {
        Ok(Self { change: change.map(Change::from_message).transpose()?, report: report.unwrap_or_default(), more })
    }
}

impl Job {
    pub async fn open(worker: Worker, task: v1::Task) -> Result<Self> {
        let target = task.target.as_ref().ok_or_else(|| Error::invalid("the task names no table"))?;
        let (table, snapshot) = worker.lake.target(target).await?;
        let checkpoint = table.checkpoint(snapshot.as_deref()).await?;
        let (read, written, tally, notes) = Default::default();
        Ok(Self { worker, task, table, snapshot, checkpoint, read, written, tally, notes, share: None })
    }

    /// Work on a table's latest version that the catalog did not hand out.
    pub async fn on_latest(worker: &Worker, table: &TableName) -> Result<Self> {
        Self::on_latest_of(worker, &TableRef::Named(table.clone())).await
    }

    pub async fn on_latest_of(worker: &Worker, table: &TableRef) -> Result<Self> {
        let path = if let TableRef::Path(_, path) = table { path.clone() } else { String::new() };
        let mut target = v1::Target { table: table.to_string(), path, ..Default::default() };
        let latest = worker.lake.table_of(&target)?.latest().await?;
        (target.version, target.table_id) = latest.map(|snapshot| (snapshot.version, snapshot.id().to_owned())).unzip();
        Self::open(worker.clone(), v1::Task { target: Some(target), ..Default::default() }).await
    }

    /// `None` for a table outside the storage.
    pub fn name(&self) -> Option<TableName> {
        TableName::parse(&self.table.name).ok()
    }

    /// For a task that names a flow.
    pub async fn into_flow(self) -> Result<FlowJob> {
        let pipeline = self.worker.pipeline(&self.task.definition_id).await?;
        let mut job = self.into_flow_of(pipeline)?;
        if job.task.kind() == v1::TaskKind::Batch {
            job.find_ceiling().await?;
        }
        Ok(job)
    }

    pub fn into_flow_of(self, pipeline: Arc<Pipeline>) -> Result<FlowJob> {
        let dataset = pipeline.find(&self.table.name)?;
        let flow = pipeline.tables[dataset].flows.iter().position(|flow| flow.name == self.task.flow);
        let flow = flow.ok_or_else(|| Error::internal(format!("the pipeline has no flow `{}`", self.task.flow)))?;
        let own = &pipeline.tables[dataset].flows[flow];
        let env = Env { batch: self.checkpoint.batches, ..Env::of_pipeline(&own.input.settings)? };
        let before = self.checkpoint.flows.get(&own.key).map(|state| state.as_seen_by(own)).unwrap_or_default();
        Ok(FlowJob { job: self, pipeline, dataset, flow, env, before, replay: None })
    }

    /// Waits until there is memory to work on so many stored bytes.
    pub async fn make_room_for(&self, input_bytes: u64) -> Result<()> {
        let Some(share) = &self.share else { return Ok(()) };
        share.grow_for(input_bytes).await
    }

    /// The same for input whose size shows only once it has been buffered.
    pub async fn make_room_for_a_buffer(&self) -> Result<()> {
        self.make_room_for(self.worker.resources.buffer_bytes as u64 / SWELLING).await
    }

    /// Reads the table's own files as having this shape.
    pub fn reader(&self, shape: &Arc<Shape>) -> Reader {
        Reader { root: self.table.root.clone(), shape: shape.clone(), meter: self.read.clone() }
    }

    /// Writes into the table's folder, with this shape and the keys and hidden columns of `state`.
    pub fn layout(&self, shape: &Arc<Shape>, state: &State) -> Result<Layout> {
        state.layout(Layout::new(&self.table.root, shape, self.worker.resources.buffer_bytes, &self.written))
    }

    /// Adds this job's counters and the change's row counts to `report`.
    pub fn outcome(&self, change: Option<Change>, mut report: v1::Report) -> Outcome {
        report.output_rows = change.as_ref().map_or(0, Change::rows_added);
        report.deleted_rows = change.as_ref().map_or(0, Change::rows_removed);
        report.bytes_read += self.read.get();
        report.bytes_written += self.written.get();
        report.expectations.extend(self.tally.counts());
        report.warnings.extend(self.notes.warnings());
        Outcome { change, report, more: false }
    }

    /// Counts another replica's work on this job as its own.
    pub fn absorb(&self, report: &v1::Report) {
        self.read.add(report.bytes_read);
        self.written.add(report.bytes_written);
        report
            .expectations
            .iter()
            .for_each(|rule| self.tally.count(&rule.view, &rule.name, rule.passed as _, rule.failed as _));
        report.warnings.iter().for_each(|warning| self.notes.warn(warning));
    }

    /// For work that has failed: the counts of its expectations, if rows have broken one.
    pub(crate) fn broken_rules(&self) -> Option<v1::Report> {
        let expectations = self.tally.counts();
        expectations.iter().any(|rule| rule.failed > 0).then(|| v1::Report { expectations, ..Default::default() })
    }

    pub fn nothing(&self) -> Outcome {
        self.outcome(None, v1::Report::default())
    }
}

/// Work on one flow.
#[derive(Clone)]
pub struct FlowJob {
    job: Job,
    pub pipeline: Arc<Pipeline>,
    dataset: usize,
    flow: usize,
    pub env: Env,
    /// Where the flow stood when the task was handed out.
    pub before: FlowState,
    /// Set while it [reads input anew](crate::read::replay).
    pub(crate) replay: Option<Replay>,
}

impl Deref for FlowJob {
    type Target = Job;

    fn deref(&self) -> &Job {
        &self.job
    }
}

impl FlowJob {
    /// The table as the pipeline declares it.
    pub fn dataset(&self) -> &alluvium_pipeline::Table {
        &self.pipeline.tables[self.dataset]
    }

    pub fn flow(&self) -> &Flow {
        &self.dataset().flows[self.flow]
    }

    /// The state after one more batch, with its sources' positions still to be moved.
    pub fn next_state(&self) -> FlowState {
        let (id, batches) = (alluvium_core::ProgressId::random(), self.before.batches + 1);
        let mut first_inputs = self.before.first_inputs.clone();
        first_inputs.extend(
            self.task
                .pins
                .iter()
                .filter(|(name, _)| !self.before.inputs.contains_key(*name))
                .map(|(name, version)| (name.clone(), *version)),
        );
        let is_as_it_was = self.before.fingerprint == self.flow().fingerprint;
        FlowState {
            spellings: if is_as_it_was { self.before.spellings.clone() } else { Default::default() },
            id,
            batches,
            first_inputs,
            name: self.flow().name.clone(),
            sequence: super::edits::sequence_of(self.flow()),
            fingerprint: self.flow().fingerprint,
            rules: self.rules(),
            inputs: self.task.pins.clone(),
            ..self.before.clone()
        }
    }

    /// A fingerprint of the table's expectations.
    pub(crate) fn rules(&self) -> u64 {
        let rules = self.dataset().clauses.expectations.iter();
        let texts = rules.map(|rule| format!("{} {} {:?}", rule.name, rule.condition.text, rule.action));
        texts.fold(0, |seed, text| twox_hash::XxHash3_64::oneshot_with_seed(seed, text.as_bytes()))
    }

    /// What a change holds to give the flow this state.
    pub fn moving_to(&self, after: FlowState) -> Option<(String, FlowState)> {
        Some((self.flow().key.clone(), after))
    }

    /// Reads the table no further than this version.
    pub(crate) fn pin_back(&mut self, table: &TableRef, version: alluvium_delta::Version) {
        self.job.task.pins.entry(table.to_string()).and_modify(|pinned| *pinned = version.min(*pinned));
    }

    /// The same job with no rules counted and no warnings, for another attempt.
    pub fn afresh(&self) -> Self {
        Self { job: Job { tally: Tally::default(), notes: Notes::default(), ..self.job.clone() }, ..self.clone() }
    }
}
