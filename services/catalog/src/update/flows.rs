//! Running a table's tasks, one at a time: hand one out, commit what comes back, and retry what is worth it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use alluvium_api::v1::{self, Role, TaskKind, Trigger};
use alluvium_core::{Error, Generation, Kind, Result, retry};
use alluvium_delta::{Snapshot, Version};
use alluvium_flow::Checkpoints;
use alluvium_flow::checkpoint::{BatchRecord, Checkpoint};
use alluvium_pipeline::{Action, Flow};
use alluvium_syntax::{Expectation, Violation};
use tracing::Instrument;

use super::Run;
use crate::board::HandedIn;
use crate::commit::Author;
use crate::history::Level;

/// The pauses between this many attempts add up to about ten seconds. A continuous update never gives up.
const ATTEMPTS: u32 = 9;
/// A conflict means that someone else made progress, so it is tried more often and without waiting long.
const CONFLICTS: u32 = 50;
const SINK_PAUSE: std::time::Duration = std::time::Duration::from_secs(2);

pub(super) struct Standing {
    pub target: v1::Target,
    pub snapshot: Option<Arc<Snapshot>>,
    pub checkpoint: Arc<Checkpoint>,
}

/// How a flow's batches are run.
#[derive(Clone, Copy, Default)]
pub(super) struct Manner {
    /// The generation of the full refresh that they belong to.
    pub rebuild: Option<Generation>,
    pub keeps_pace: bool,
    /// In a continuous update: they take all that had landed by this time, as those of a triggered update that began then.
    pub cutoff: Option<i64>,
}

impl Run {
    /// Runs batches until the flow has no more. Returns whether it stopped short, to give other flows their turn.
    pub(super) async fn flow(&self, index: usize, flow: &Flow, pins: &Pins, manner: Manner) -> Result<bool> {
        let rebuild = manner.rebuild;
        if matches!(flow.action, Action::Deliver(_)) && self.is_continuous() && rebuild.is_none() {
            return self.deliver(index, flow, pins, manner).await;
        }
        loop {
            let span = || self.span(index, flow, pins);
            let more = self.retrying(index, || self.batch(index, flow, pins, manner).instrument(span())).await?;
            // A live outside source may never run dry.
            if !more || (self.is_continuous() && flow.may_run_on() && rebuild.is_none() && manner.cutoff.is_none()) {
                return Ok(more);
            }
            self.upkeep(index, rebuild).await;
        }
    }

    /// One batch of a sink. If its destination is down it is tried again later, and not here, where others would wait for it.
    async fn deliver(&self, index: usize, flow: &Flow, pins: &Pins, manner: Manner) -> Result<bool> {
        match self.batch(index, flow, pins, manner).instrument(self.span(index, flow, pins)).await {
            Err(error) if error.is_passing() && !self.update.stopping.is_cancelled() => {
                self.warn(Some(index), &format!("still trying: {}", error.stored()));
                self.update.progress.change(index, |progress| progress.backlog = progress.backlog.max(1));
                self.update.alarms.lock().insert(index, tokio::time::Instant::now() + SINK_PAUSE);
                Ok(false)
            }
            delivered => delivered,
        }
    }

    /// A batch goes on in the trace of the commit that it reads, so one trace follows the rows from their file to the last table.
    fn span(&self, index: usize, flow: &Flow, pins: &Pins) -> tracing::Span {
        let (pipeline, table) = (self.pipeline_name(), self.table(index).name.as_str());
        let span = tracing::info_span!(parent: None, "batch", pipeline, table, flow = flow.name);
        let cause = self.catalog.committer.last_trace(pins.keys(), self.update.began);
        cause.iter().for_each(|trace| alluvium_telemetry::continue_trace(&span, trace));
        span
    }

    async fn batch(&self, index: usize, flow: &Flow, pins: &Pins, manner: Manner) -> Result<bool> {
        let Manner { rebuild, keeps_pace, cutoff } = manner;
        let Standing { target, checkpoint, .. } = self.standing(index, rebuild).await?;
        self.check_name(index, &target, &checkpoint).await?;
        // Finishes what a crash may have cut short after the table's last commit.
        self.catalog.committer.publish(&target, &checkpoint).await?;
        self.record(index, &checkpoint);
        let role = if flow.ingests() { Role::Ingest } else { Role::Transform };
        let mut task = v1::Task {
            pins: pins.clone(),
            table_ids: self.table_ids(flow).await?,
            keeps_pace,
            ..self.task(TaskKind::Batch, &flow.name, target.clone())
        };
        task.unlimited |= flow.takes_all_at_once();
        if let Some(cutoff) = cutoff {
            (task.continuous, task.update_start, task.update_id) =
                (false, cutoff, format!("{}@{cutoff}", task.update_id));
        }
        let handed_in = self.hand_out_batch(index, flow, role, task).await;
        // What another process has committed, such as a SKIP FILE, may be just what the batch lacked.
        if handed_in.as_ref().is_err_and(|error| !error.is_passing())
            && self.standing_as_of(index, rebuild, Instant::now()).await.is_ok_and(|now| now.target != target)
        {
            return Err(Error::conflict("the table changed while its batch ran"));
        }
        let HandedIn { result, took, reply } = handed_in?;
        let report = result.report.unwrap_or_default();
        report.warnings.iter().for_each(|warning| self.warn(Some(index), warning));
        if report.has_other_tables && self.is_continuous() && rebuild.is_none() {
            self.catalog.follow_tables(self.update.clone());
        }
        if report.again_in_ms > 0 {
            let rest = std::time::Duration::from_millis(report.again_in_ms);
            self.update.alarms.lock().insert(index, tokio::time::Instant::now() + rest);
        }
        let Some(proposal) = result.proposal else { return Ok(result.more) };

        let (update_id, duration_ms) = (self.update.id.clone(), took.as_millis() as u64);
        let report = v1::Report { warnings: Vec::new(), ..report };
        let batch = BatchRecord {
            update_id,
            flow: flow.name.clone(),
            duration_ms,
            report: report.clone(),
            ..Default::default()
        };
        let author = Author::Flow {
            pipeline: self.pipeline_name(),
            is_view: matches!(flow.action, Action::Refresh(_)),
            batch: &batch,
            flows: &self.table(index).flows,
            pins,
        };
        self.catalog.committer.commit(&target, &proposal, author).await?;
        // A broker must not hear that a trial has had its messages.
        let is_real = self.catalog.config.mode != crate::Mode::Trial;
        let _ = reply.send(is_real);
        if !report.strategy.is_empty() {
            self.update.progress.add_batch(index, &report, duration_ms);
            if is_real {
                crate::history::measure(self.pipeline_name(), &target.table, &report, duration_ms);
                self.watch_dropped_rows(index, flow, &report);
            }
        } else if let Action::Record(_) = flow.action {
            self.update
                .progress
                .change(index, |progress| (progress.backlog, progress.reason) = (report.backlog, report.reason));
        }
        self.record(index, &self.standing(index, rebuild).await?.checkpoint);
        Ok(result.more)
    }

    /// A definition from before a rename would build the table anew, or take its flows for new ones.
    async fn check_name(&self, index: usize, target: &v1::Target, checkpoint: &Checkpoint) -> Result<()> {
        let table = self.table(index);
        if target.rebuild.is_some() {
            return Ok(());
        } else if target.version.is_none() && self.catalog.config.mode == crate::Mode::Server {
            return self.catalog.lake.check_not_renamed(&table.name, &self.update.deployed.pipeline).await;
        } else if target.version.is_some() && checkpoint.former_names.first() != table.former_names.first() {
            let error = Error::failed(format!("`{}` has been renamed since its pipeline was deployed", table.name));
            return Err(error.with_help("deploy or run the pipeline again"));
        }
        Ok(())
    }

    /// Raises an alert when a rule begins to drop more than the flow's settings allow.
    fn watch_dropped_rows(&self, index: usize, flow: &Flow, report: &v1::Report) {
        let (Some(most), table) = (flow.input.settings.most_dropped, self.table(index)) else { return };
        for count in report.expectations.iter().filter(|count| count.passed + count.failed > 0) {
            let drops = |rule: &Expectation| {
                rule.name == count.name && matches!(rule.action, Violation::Drop | Violation::Quarantine)
            };
            let has_dropped = if count.view.is_empty() {
                table.clauses.expectations.iter().any(drops)
            } else {
                flow.view_rules(&count.view).iter().any(drops)
            };
            let (all, subject) =
                (count.passed + count.failed, format!("{}\n{}\n{}", table.name, count.view, count.name));
            let is_over = has_dropped && u128::from(count.failed) * 1_000_000 > u128::from(all) * u128::from(most);
            if self.catalog.set_alert(self.pipeline_name(), &subject, is_over) && is_over {
                let message = format!(
                    "the rule `{}` dropped {} of {all} rows, which is more than {}%",
                    count.name,
                    count.failed,
                    f64::from(most) / 1e4
                );
                self.alert(self.event_of(Level::Warn, "rows_dropped", Some(index), message));
            }
        }
    }

    /// As [`Self::hand_out`]. If rows have failed the batch, their counts are recorded.
    async fn hand_out_batch(&self, index: usize, flow: &Flow, role: Role, task: v1::Task) -> Result<HandedIn> {
        let mut handed_in = self.wait_for(role, task).await?;
        let Some(error) = handed_in.result.problem.take().map(v1::Problem::into_error) else { return Ok(handed_in) };
        let is_known = self.update.progress.problem_of(index).is_some_and(|problem| problem.message == error.message);
        if let Some(report) = handed_in.result.report.filter(|_| !error.is_passing() && !is_known) {
            let (id, update_id) = (alluvium_core::ChangeId::random(), self.update.id.clone());
            let batch = BatchRecord { id, update_id, flow: flow.name.clone(), report, ..Default::default() };
            self.catalog.history.expectations(self.pipeline_name(), self.table(index).name.as_str(), &batch, false);
        }
        Err(error)
    }

    async fn wait_for(&self, role: Role, task: v1::Task) -> Result<HandedIn> {
        self.update.stopping.run_until_cancelled(self.catalog.board.run(role, task)).await.ok_or_else(stopped)?
    }

    fn record(&self, index: usize, checkpoint: &Checkpoint) {
        checkpoint
            .batch
            .iter()
            .for_each(|batch| self.catalog.history.batch(self.pipeline_name(), self.table(index).name.as_str(), batch));
    }

    /// The store is asked once in an update. After that, another writer's commit shows when one of ours meets it.
    pub(super) async fn standing(&self, index: usize, rebuild: Option<Generation>) -> Result<Standing> {
        self.standing_as_of(index, rebuild, self.update.began).await
    }

    pub(super) async fn standing_as_of(
        &self,
        index: usize,
        rebuild: Option<Generation>,
        time: Instant,
    ) -> Result<Standing> {
        let rebuild = rebuild.map(|generation| generation.0);
        let mut target = v1::Target { table: self.table(index).name.to_string(), rebuild, ..Default::default() };
        let (table, _) = self.catalog.lake.target(&target).await?;
        let snapshot = table.latest_as_of(time).await?;
        (target.version, target.table_id) = snapshot.as_ref().map(|it| (it.version, it.id().to_owned())).unzip();
        Ok(Standing { target, checkpoint: table.checkpoint(snapshot.as_deref()).await?, snapshot })
    }

    /// The ids that the flow's tables have, as far as is known.
    async fn table_ids(&self, flow: &Flow) -> Result<BTreeMap<String, String>> {
        let mut ids = BTreeMap::new();
        for source in &flow.input.sources {
            let Some(name) = source.table() else { continue };
            let seen = self.catalog.lake.resolve(name).await?.last_seen();
            ids.extend(seen.map(|snapshot| (name.to_string(), snapshot.id().to_owned())));
        }
        Ok(ids)
    }

    pub(super) fn task(&self, kind: TaskKind, flow: &str, target: v1::Target) -> v1::Task {
        v1::Task {
            kind: kind.into(),
            update_id: self.update.id.clone(),
            definition_id: self.update.deployed.id.clone(),
            flow: flow.to_owned(),
            target: Some(target),
            unlimited: self.update.request.trigger() == Trigger::Once,
            continuous: self.is_continuous(),
            update_start: self.update.started,
            traceparent: alluvium_telemetry::traceparent().unwrap_or_default(),
            ..Default::default()
        }
    }

    /// A task that failed is an error here.
    pub(super) async fn hand_out(&self, role: Role, task: v1::Task) -> Result<HandedIn> {
        let mut handed_in = self.wait_for(role, task).await?;
        handed_in.result.problem.take().map_or(Ok(handed_in), |problem| Err(problem.into_error()))
    }

    /// Tries again after passing faults, and never after the user's errors.
    pub(super) async fn retrying<T, F: Future<Output = Result<T>>>(
        &self,
        index: usize,
        attempt: impl Fn() -> F,
    ) -> Result<T> {
        let (mut faults, mut conflicts) = (0, 0);
        loop {
            let error = match attempt().await {
                Err(error) if error.is_passing() && !self.update.stopping.is_cancelled() => error,
                result => return result,
            };
            // A limit such as a full disk takes someone to lift it, which only a continuous update waits for.
            if error.kind == Kind::Busy && !self.is_continuous() {
                return Err(error);
            }
            let pause = retry::pause_before(if error.kind == Kind::Conflict { conflicts.min(3) } else { faults });
            *if error.kind == Kind::Conflict { &mut conflicts } else { &mut faults } += 1;
            if !self.is_continuous() && (faults == ATTEMPTS || conflicts == CONFLICTS) {
                return Err(error.context(format!("gave up after {} attempts", faults + conflicts)));
            }
            if faults == ATTEMPTS {
                self.warn(Some(index), &format!("still trying: {error}"));
            }
            self.event(Level::Warn, "retry", Some(index), error.to_string(), error.kind.name().into());
            self.update.stopping.run_until_cancelled(tokio::time::sleep(pause)).await.ok_or_else(stopped)?;
        }
    }
}

fn stopped() -> Error {
    Error::conflict("the update was stopped")
}

/// The version of each of a flow's inputs.
pub(crate) type Pins = BTreeMap<String, Version>;
