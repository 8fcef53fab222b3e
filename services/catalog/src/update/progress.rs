//! What an update has done so far, for those who watch it.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use alluvium_api::v1::{self, State, TableProgress, Trigger};
use alluvium_core::world;
use alluvium_pipeline::{Pipeline, Table};
use alluvium_telemetry::metrics::{Label, METRICS};
use futures::Stream;
use tokio::sync::watch;

/// The least time between two messages to a watcher.
const PACE: Duration = Duration::from_millis(100);
const REMEMBERED_WARNINGS: usize = 1000;

#[derive(Clone)]
struct Status {
    id: String,
    trigger: Trigger,
    state: State,
    /// In milliseconds.
    ended: Option<i64>,
    tables: BTreeMap<usize, TableProgress>,
    /// Since when each table has had input that it has not caught up with.
    behind: BTreeMap<usize, Instant>,
    /// The latest warnings, and how many came before them.
    warnings: VecDeque<String>,
    forgotten: usize,
}

/// The second field says since when nobody has been watching a table's sources.
pub(crate) struct Progress(watch::Sender<Status>, parking_lot::Mutex<BTreeMap<usize, Instant>>);

impl Progress {
    pub(super) fn new(id: &str, trigger: Trigger, tables: impl Iterator<Item = (usize, String)>) -> Self {
        let tables = tables
            .map(|(index, name)| (index, TableProgress { name, state: State::Queued.into(), ..Default::default() }))
            .collect();
        Self(
            watch::Sender::new(Status {
                id: id.to_owned(),
                trigger,
                behind: BTreeMap::new(),
                state: State::Running,
                ended: None,
                tables,
                warnings: VecDeque::new(),
                forgotten: 0,
            }),
            Default::default(),
        )
    }

    pub fn state(&self) -> State {
        self.0.borrow().state
    }

    pub(super) fn state_of(&self, table: usize) -> State {
        self.0.borrow().tables.get(&table).map_or(State::Done, TableProgress::state)
    }

    /// Whether the table has failed, or was given up for one that has.
    pub(super) fn is_out(&self, table: usize) -> bool {
        matches!(self.state_of(table), State::Failed | State::Skipped)
    }

    pub(super) fn has_passing_failure(&self, table: usize) -> bool {
        self.problem_of(table).is_some_and(|problem| problem.into_error().is_passing())
    }

    pub(super) fn change(&self, table: usize, change: impl FnOnce(&mut TableProgress)) {
        self.0.send_modify(|status| {
            let Some(progress) = status.tables.get_mut(&table) else { return };
            change(progress);
            if matches!(progress.state(), State::Done | State::Waiting) && progress.backlog == 0 {
                status.behind.remove(&table);
            } else {
                status.behind.entry(table).or_insert_with(Instant::now);
            }
        });
    }

    pub fn tables(&self) -> Vec<TableProgress> {
        self.0.borrow().tables.values().cloned().collect()
    }

    /// It stays while the table is tried again, until that has succeeded.
    pub(super) fn problem_of(&self, table: usize) -> Option<v1::Problem> {
        self.0.borrow().tables.get(&table)?.problem.clone()
    }

    /// A table lags from when it, or any table above it, was last known to have all its input.
    pub(super) fn report(&self, pipeline: &Pipeline, is_blind: impl Fn(&Table) -> bool) {
        let (status, now, mut lags) = (self.0.borrow(), world::now_millis(), BTreeMap::new());
        let mut blind = self.1.lock();
        blind.retain(|index, _| status.ended.is_none() && is_blind(&pipeline.tables[*index]));
        for (index, table) in &status.tables {
            let declared = &pipeline.tables[*index];
            if status.ended.is_none() && is_blind(declared) {
                blind.entry(*index).or_insert_with(Instant::now);
            }
            let own = [status.behind.get(index), blind.get(index)].into_iter().flatten().map(Instant::elapsed);
            let lag = own
                .chain(declared.upstream.iter().filter_map(|input| lags.get(input).copied()))
                .max()
                .unwrap_or_default();
            lags.insert(*index, lag);
            let labels = [Label::new("pipeline", pipeline.name.clone()), Label::new("table", table.name.clone())];
            METRICS.lag.record(lag.as_secs_f64(), &labels);
            METRICS.failed.record(table.problem.is_some().into(), &labels);
            if table.state() == State::Done {
                METRICS
                    .last_success
                    .record(status.ended.unwrap_or(now - lag.as_millis() as i64) as f64 / 1000.0, &labels);
            }
        }
    }

    pub(super) fn set(&self, table: usize, state: State) {
        // Every change wakes every group of a continuous update.
        if self.state_of(table) != state {
            self.change(table, |progress| progress.set_state(state));
        }
    }

    pub fn add_batch(&self, table: usize, report: &v1::Report, duration_ms: u64) {
        self.change(table, |progress| {
            progress.batches += 1;
            progress.input_rows += report.input_rows;
            progress.output_rows += report.output_rows;
            progress.deleted_rows += report.deleted_rows;
            progress.dropped_rows += report.dropped_rows;
            progress.duration_ms += duration_ms;
            (progress.last_batch_ms, progress.last_batch_time) = (duration_ms, crate::history::now());
            progress.rows_per_second = report.input_rows as f64 * 1000.0 / duration_ms.max(1) as f64;
            (progress.strategy, progress.reason, progress.backlog) =
                (report.strategy.clone(), report.reason.clone(), report.backlog);
        });
    }

    /// Returns whether the warning is new.
    pub(super) fn warn(&self, warning: String) -> bool {
        self.0.send_if_modified(|status| {
            let is_new = !status.warnings.contains(&warning);
            status.warnings.extend(is_new.then_some(warning));
            if status.warnings.len() > REMEMBERED_WARNINGS {
                status.warnings.pop_front();
                status.forgotten += 1;
            }
            is_new
        })
    }

    pub(super) fn verdict(&self, was_stopped: bool) -> State {
        match self.0.borrow().tables.values().any(|table| table.problem.is_some()) {
            true => State::Failed,
            false if was_stopped => State::Stopped,
            false => State::Done,
        }
    }

    pub(super) fn end(&self, state: State) {
        self.0.send_modify(|status| status.end(state));
    }

    /// The last message that watchers will get, without its warnings and the values in its errors.
    pub(super) fn outcome(&self, state: State) -> v1::WatchUpdateResponse {
        let mut status = self.0.borrow().clone();
        status.end(state);
        for table in status.tables.values_mut() {
            table.problem = table.problem.take().map(|problem| problem.into_error().stored().into());
        }
        status.message(usize::MAX).0
    }

    /// `started` is in microseconds.
    pub(super) fn past(&self, state: State, started: i64) -> v1::PastUpdate {
        let (status, time) = (self.0.borrow(), chrono::DateTime::from_timestamp_micros(started).unwrap_or_default());
        v1::PastUpdate {
            update_id: status.id.clone(),
            state: state.into(),
            started: time.to_rfc3339_opts(chrono::SecondsFormat::Millis, true),
            duration_ms: (world::now_micros() - started).max(0) as u64 / 1000,
            output_rows: status.tables.values().map(|table| table.output_rows).sum(),
        }
    }

    pub(super) async fn ended(&self) {
        let _ = self.0.subscribe().wait_for(|status| status.state != State::Running).await;
    }

    /// Resolves when one of the tables is out.
    pub(super) async fn any_out(&self, tables: &[usize]) {
        let is_out = |table: &TableProgress| matches!(table.state(), State::Failed | State::Skipped);
        let _ = self
            .0
            .subscribe()
            .wait_for(|status| tables.iter().filter_map(|index| status.tables.get(index)).any(is_out))
            .await;
    }

    pub fn watch(&self) -> impl Stream<Item = v1::WatchUpdateResponse> + use<> {
        futures::stream::unfold(Some((self.0.subscribe(), None)), |watcher| async move {
            let (mut receiver, seen): (watch::Receiver<Status>, Option<usize>) = watcher?;
            if seen.is_some() {
                let mut ending = receiver.clone();
                let _ = tokio::time::timeout(PACE, async {
                    ending.wait_for(|status| status.state != State::Running).await.is_ok()
                })
                .await;
                receiver.changed().await.ok()?;
            }
            let (message, seen) = receiver.borrow_and_update().message(seen.unwrap_or(0));
            let next = (message.state() == State::Running).then_some((receiver, Some(seen)));
            Some((message, next))
        })
    }
}

impl Status {
    fn end(&mut self, state: State) {
        (self.state, self.ended) = (state, Some(world::now_millis()));
        self.tables.values_mut().filter(|table| table.problem.is_some()).for_each(|it| it.set_state(State::Failed));
        let unfinished =
            self.tables.values_mut().filter(|table| matches!(table.state(), State::Queued | State::Running));
        unfinished.for_each(|table| table.set_state(if state == State::Stopped { state } else { State::Skipped }));
    }

    /// With the warnings after the first `seen`. Also returns how many there are in all.
    fn message(&self, seen: usize) -> (v1::WatchUpdateResponse, usize) {
        let warnings = self.warnings.iter().skip(seen.saturating_sub(self.forgotten)).cloned().collect();
        let tables = self.tables.values().cloned().collect();
        (
            v1::WatchUpdateResponse {
                update_id: self.id.clone(),
                state: self.state.into(),
                tables,
                warnings,
                trigger: self.trigger.into(),
            },
            self.forgotten + self.warnings.len(),
        )
    }
}
