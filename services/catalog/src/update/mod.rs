//! An update: one run of a pipeline, to the end of its input or until it is stopped.

mod callbacks;
mod continuous;
mod errand;
mod flows;
mod healing;
mod progress;
mod rebuild;
mod retention;
mod selection;
mod swap;
mod upkeep;
mod wave;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use alluvium_api::v1::{self, State, Trigger};
use alluvium_core::{Error, Result, private, world};
use alluvium_pipeline::Table;
use tokio_util::sync::CancellationToken;

use self::progress::Progress;
use self::rebuild::Rebuilds;
use self::selection::Selection;
use crate::Catalog;
use crate::database::Field;
use crate::deploy::Deployed;
use crate::history::{Event, Level};

/// An update goes by what its deployment saw if that began no longer ago than this.
const GLANCE_LIFE: std::time::Duration = std::time::Duration::from_secs(5);

/// The kind of the rows of history that say how updates have ended.
pub(crate) const PAST: &str = "updates";

pub(crate) struct Update {
    pub id: String,
    pub deployed: Arc<Deployed>,
    pub progress: Progress,
    request: v1::StartUpdateRequest,
    selection: Selection,
    /// It runs a few flows for a statement, and is not the pipeline's update.
    is_errand: bool,
    chores: upkeep::Chores,
    /// In microseconds.
    started: i64,
    /// It sees every commit that was made before this.
    began: Instant,
    /// Tables that were not in a full refresh at that time, as far as is known.
    unmarked: BTreeSet<alluvium_pipeline::TableName>,
    stopping: CancellationToken,
    /// It was ended by a restart, a failover or a deployment, and another update is to carry on.
    is_interrupted: AtomicBool,
    /// Its full refreshes are marked in the lake, so any later update goes on with them.
    has_marked: AtomicBool,
    /// When the views that depend on the clock ask to run again, by their index.
    alarms: parking_lot::Mutex<std::collections::BTreeMap<usize, tokio::time::Instant>>,
}

/// An update with the catalog that runs it. Tables are known by their index in the pipeline.
#[derive(Clone)]
struct Run {
    catalog: Catalog,
    update: Arc<Update>,
}

impl Update {
    pub fn new(deployed: Arc<Deployed>, request: v1::StartUpdateRequest) -> Result<Self> {
        let (selection, id) = (Selection::new(&deployed.pipeline, &request)?, world::ordered_uuid().to_string());
        let tables = selection.tables.iter().map(|index| (*index, deployed.pipeline.tables[*index].name.to_string()));
        let trigger =
            Some(request.trigger()).filter(|trigger| *trigger != Trigger::Unspecified).unwrap_or(Trigger::AvailableNow);
        let glance = deployed.glance.lock().take().filter(|glance| glance.time.elapsed() < GLANCE_LIFE);
        let (began, unmarked) = glance.map_or_else(|| (Instant::now(), BTreeSet::new()), |it| (it.time, it.unmarked));
        Ok(Self {
            is_errand: false,
            progress: Progress::new(&id, trigger, tables),
            id,
            deployed,
            request,
            selection,
            started: world::now_micros(),
            began,
            unmarked,
            stopping: CancellationToken::new(),
            is_interrupted: false.into(),
            has_marked: false.into(),
            chores: Default::default(),
            alarms: Default::default(),
        })
    }

    /// Records the metrics of its tables, and returns its pipeline's name with that of each table that the pipeline has.
    /// Without an ingest service, nobody can say that no input is waiting.
    pub fn report(&self, has_ingest: bool) -> Vec<(String, String)> {
        let is_blind =
            |table: &Table| !has_ingest && table.flows.iter().any(|flow| flow.ingests() || flow.reads_outside());
        let pipeline = &self.deployed.pipeline;
        self.progress.report(pipeline, is_blind);
        pipeline.tables.iter().map(|table| (pipeline.name.clone(), table.name.to_string())).collect()
    }

    pub fn begin(self: &Arc<Self>, catalog: &Catalog) {
        tokio::spawn(Run { catalog: catalog.clone(), update: self.clone() }.finish());
    }

    pub fn is_continuous(&self) -> bool {
        self.request.trigger() == Trigger::Continuous
    }

    /// The request for an update that carries on from this one, without doing its full refreshes again.
    pub fn remainder(&self) -> v1::StartUpdateRequest {
        if !self.has_marked.load(Ordering::Relaxed) {
            return self.request.clone();
        }
        let all = &self.deployed.pipeline.tables;
        let chosen = self.selection.tables.iter().filter(|_| self.selection.tables.len() < all.len());
        let refresh = chosen.map(|index| all[*index].name.to_string()).collect();
        v1::StartUpdateRequest { refresh, full_refresh: Vec::new(), full_refresh_all: false, ..self.request.clone() }
    }

    /// Starting a continuous update again is how its failed flows are tried at once.
    pub fn gives_way_to(&self, request: &v1::StartUpdateRequest) -> bool {
        self.is_continuous()
            && request.trigger() == Trigger::Continuous
            && self.selection.tables.iter().any(|table| self.progress.problem_of(*table).is_some())
    }

    pub async fn interrupt(&self) {
        self.is_interrupted.store(true, Ordering::Relaxed);
        self.stop().await;
    }

    pub async fn ended(&self) -> State {
        self.progress.ended().await;
        self.progress.state()
    }

    /// Returns once the update has ended. A commit that has begun is finished first.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.progress.ended().await;
    }
}

impl Run {
    async fn finish(self) {
        let trigger = self.update.request.trigger().as_str_name();
        self.event(
            Level::Info,
            "update_started",
            None,
            format!("the update of `{}` has started", self.pipeline_name()),
            trigger.into(),
        );
        self.update.selection.warnings.iter().for_each(|warning| self.warn(None, warning));
        if self.update.request.definition.is_some() {
            self.update.deployed.pipeline.warnings.iter().for_each(|warning| self.warn(None, warning));
        }
        // In a task of its own, so that even a panic ends the update.
        let run = self.clone();
        let (ended, told) = self.with_callbacks(tokio::spawn(async move { run.tables().await })).await;
        if let Err(error) = ended {
            let error = Error::from(error);
            self.update.selection.tables.iter().for_each(|table| self.fail(*table, error.clone()));
        }
        let state = self.update.progress.verdict(self.update.stopping.is_cancelled());
        let (level, word) = match state {
            State::Failed => (Level::Error, "failed"),
            State::Stopped if self.update.is_interrupted.load(Ordering::Relaxed) => (Level::Info, "was interrupted"),
            State::Stopped => (Level::Info, "was stopped"),
            _ => (Level::Info, "is done"),
        };
        self.event(
            level,
            "update_ended",
            None,
            format!("the update of `{}` {word}", self.pipeline_name()),
            state.as_str_name().into(),
        );
        self.tell_hooks(told, Some(self.update.progress.outcome(state))).await;
        let past = self.update.progress.past(state, self.update.started);
        self.catalog.history.add(
            PAST,
            format!("update {}", self.update.id),
            self.pipeline_name(),
            serde_json::json!(past),
        );
        self.catalog.history.flush().await;
        if let Err(error) = self.store_outcome(state).await {
            tracing::warn!("the end of an update of `{}` could not be stored: {error}", self.pipeline_name());
        }
        self.update.progress.end(state);
    }

    async fn store_outcome(&self, state: State) -> Result<()> {
        self.catalog.office.check_leads()?;
        let is_over = !self.update.is_interrupted.load(Ordering::Relaxed);
        if is_over {
            self.catalog.remember_running(self.pipeline_name(), None).await?;
        }
        self.catalog
            .database
            .set(self.pipeline_name(), Field::Outcome, Some(&self.update.progress.outcome(state)))
            .await
    }

    async fn note_marked(&self) {
        self.update.has_marked.store(true, Ordering::Relaxed);
        let remainder = self.update.remainder();
        if remainder != self.update.request
            && !self.update.stopping.is_cancelled()
            && let Err(error) = self.catalog.remember_running(self.pipeline_name(), Some(&remainder)).await
        {
            self.warn(None, &format!("after a restart, the full refresh would be done again: {error}"));
        }
    }

    async fn tables(&self) {
        // All at once, and not each when its turn comes. Its flows will meet any error again.
        futures::future::join_all(self.update.selection.tables.iter().map(|index| self.standing(*index, None))).await;
        let Some(rebuilds) = Rebuilds::prepare(self).await else { return };
        self.note_marked().await;
        let all = &self.update.selection.tables;
        let joining = if self.is_continuous() { self.joining(all) } else { BTreeSet::new() };
        // No other table is to wait for a sink that is slow to answer.
        let can_wait = |index: &&usize| {
            self.is_continuous() && self.table(**index).destination().is_some() && rebuilds.marker(**index).is_none()
        };
        let now = all.iter().filter(|index| !can_wait(index)).copied().collect();
        let first = wave::Wave::first(self, &rebuilds).cutting_off(joining).run(&now, |_, _| true).await;
        rebuilds.abandon_failed(self).await;
        self.expire_what_had_to_wait().await;
        if self.is_continuous() {
            // An ordinary batch would pass for the full refresh that has failed.
            let is_lost = |index: &usize| rebuilds.marker(*index).is_some() && self.update.progress.is_out(*index);
            continuous::run(self, first, &all.iter().copied().filter(is_lost).collect()).await;
        }
    }

    fn is_continuous(&self) -> bool {
        self.update.is_continuous()
    }

    /// Whether it leaves compaction, vacuum and retention rules to the pipeline's real updates.
    fn is_brief(&self) -> bool {
        self.update.is_errand || self.catalog.config.mode == crate::Mode::Trial
    }

    fn pipeline_name(&self) -> &str {
        &self.update.request.pipeline
    }

    fn table(&self, index: usize) -> &Table {
        &self.update.deployed.pipeline.tables[index]
    }

    /// Of these tables, the streams that look rows up in the pipeline's own tables, and all that those rest on.
    fn joining(&self, tables: &BTreeSet<usize>) -> BTreeSet<usize> {
        let with_lookups = |index: &usize| {
            let found = self.update.deployed.pipeline.looked_up(*index);
            (!found.is_empty()).then_some(*index).into_iter().chain(found)
        };
        tables.iter().flat_map(with_lookups).filter(|index| tables.contains(index)).collect()
    }

    /// The tables of this update that `index` reads.
    fn upstream(&self, index: usize) -> BTreeSet<usize> {
        &(&self.table(index).upstream | &self.table(index).follows) & &self.update.selection.tables
    }

    fn event(
        &self,
        level: Level,
        kind: &'static str,
        table: Option<usize>,
        message: String,
        details: serde_json::Value,
    ) {
        self.catalog.history.event(Event { details, ..self.event_of(level, kind, table, message) });
    }

    fn event_of(&self, level: Level, kind: &'static str, table: Option<usize>, message: String) -> Event<'_> {
        let dataset = table.map(|index| self.table(index).name.as_str());
        Event { update_id: Some(&self.update.id), dataset, ..Event::new(level, kind, self.pipeline_name(), message) }
    }

    fn alert(&self, event: Event) {
        self.catalog.alert(Some(&self.update.deployed.pipeline), event);
    }

    fn warn(&self, table: Option<usize>, warning: &str) {
        let shown = private::shown(warning);
        let line = table.map_or_else(|| shown.clone(), |index| format!("{}: {shown}", self.table(index).name));
        if self.update.progress.warn(line) {
            self.event(Level::Warn, "warning", table, private::stored(warning), serde_json::Value::Null);
        }
    }

    fn succeed(&self, table: usize, state: State) {
        let (progress, name) = (&self.update.progress, self.table(table).name.as_str());
        if progress.problem_of(table).is_some() && !progress.is_out(table) {
            progress.change(table, |progress| progress.problem = None);
        }
        if !progress.is_out(table)
            && !self.update.is_errand
            && self.catalog.set_alert(self.pipeline_name(), name, false)
        {
            self.alert(self.event_of(Level::Info, "flow_recovered", Some(table), format!("`{name}` is running again")));
        }
        progress.set(table, state);
    }

    fn fail(&self, table: usize, error: Error) {
        let message = error.clone().stored().to_string();
        let earlier = self.update.progress.problem_of(table).map(|problem| problem.into_error().stored().to_string());
        let is_other = earlier.as_ref() != Some(&message);
        let event = Event {
            details: error.kind.name().into(),
            ..self.event_of(Level::Error, "flow_failed", Some(table), message)
        };
        if self.catalog.set_alert(self.pipeline_name(), self.table(table).name.as_str(), true) {
            self.alert(event);
        } else if is_other {
            self.catalog.history.event(event);
        }
        self.update.progress.change(table, |progress| {
            progress.set_state(State::Failed);
            progress.problem = Some(error.into());
        });
    }
}
