//! An update: one run of a pipeline, to the end of its input or until it is stopped.

mod continuous;
mod flows;
mod progress;
mod rebuild;
mod selection;
mod upkeep;
mod wave;

use std::collections::BTreeSet;
use std::sync::Arc;

use alluvium_api::v1::{self, State, Trigger};
use alluvium_api::{Error, Result};
use alluvium_pipeline::Table;
use tokio_util::sync::CancellationToken;

use self::progress::Progress;
use self::rebuild::Rebuilds;
use self::selection::Selection;
use crate::Catalog;
use crate::deploy::Deployed;
use crate::history::{Event, Level};

pub(crate) struct Update {
    pub id: String,
    pub deployed: Arc<Deployed>,
    pub progress: Progress,
    request: v1::StartUpdateRequest,
    selection: Selection,
    chores: upkeep::Chores,
    /// In microseconds.
    started: i64,
    stopping: CancellationToken,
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
    pub fn start(catalog: &Catalog, deployed: Arc<Deployed>, request: v1::StartUpdateRequest) -> Result<Arc<Self>> {
        let selection = Selection::new(&deployed.pipeline, &request)?;
        let id = uuid::Uuid::now_v7().to_string();
        let progress = Progress::new(
            &id,
            selection.tables.iter().map(|index| (*index, deployed.pipeline.tables[*index].name.to_string())),
        );
        let (started, stopping) = (chrono::Utc::now().timestamp_micros(), CancellationToken::new());
        let update = Arc::new(Self {
            id,
            deployed,
            progress,
            request,
            selection,
            started,
            stopping,
            chores: Default::default(),
            alarms: Default::default(),
        });
        let (mut updates, name) = (catalog.updates.lock(), &update.request.pipeline);
        if updates.get(name).is_some_and(|earlier| earlier.progress.state() == State::Running) {
            return Err(
                Error::failed(format!("an update of `{name}` is already running")).with_help("wait for it, or stop it")
            );
        }
        updates.insert(name.clone(), update.clone());
        tokio::spawn(Run { catalog: catalog.clone(), update: update.clone() }.to_the_end());
        Ok(update)
    }

    /// Returns once the update has ended. A commit that has begun is finished first.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.progress.ended().await;
    }
}

impl Run {
    async fn to_the_end(self) {
        let trigger = self.update.request.trigger().as_str_name();
        self.event(
            Level::Info,
            "update_started",
            None,
            format!("the update of `{}` has started", self.pipeline_name()),
            trigger.into(),
        );
        self.update.selection.warnings.iter().for_each(|warning| self.warn(None, warning));
        // In a task of its own, so that even a panic ends the update.
        let run = self.clone();
        if let Err(error) = tokio::spawn(async move { run.tables().await }).await {
            let error = Error::from(error);
            self.update.selection.tables.iter().for_each(|table| self.fail(*table, error.clone()));
        }
        let state = self.update.progress.verdict(self.update.stopping.is_cancelled());
        let (level, word) = match state {
            State::Failed => (Level::Error, "failed"),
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
        self.catalog.history.flush().await;
        self.update.progress.end(state);
    }

    async fn tables(&self) {
        let Some(rebuilds) = Rebuilds::prepare(self).await else { return };
        let all = &self.update.selection.tables;
        let first = wave::Wave::new(self, &rebuilds).run(all, |_, _| true).await;
        rebuilds.abandon_failed(self).await;
        if self.is_continuous() {
            continuous::run(self, first).await;
        }
    }

    fn is_continuous(&self) -> bool {
        self.update.request.trigger() == Trigger::Continuous
    }

    fn pipeline_name(&self) -> &str {
        &self.update.request.pipeline
    }

    fn table(&self, index: usize) -> &Table {
        &self.update.deployed.pipeline.tables[index]
    }

    /// The tables of this update that `index` reads.
    fn upstream(&self, index: usize) -> BTreeSet<usize> {
        &self.table(index).upstream & &self.update.selection.tables
    }

    fn event(
        &self,
        level: Level,
        kind: &'static str,
        table: Option<usize>,
        message: String,
        details: serde_json::Value,
    ) {
        let dataset = table.map(|index| self.table(index).name.as_str());
        self.catalog.history.event(Event { level, kind, update_id: &self.update.id, dataset, message, details });
    }

    fn warn(&self, table: Option<usize>, warning: &str) {
        let line = table.map_or_else(|| warning.to_owned(), |index| format!("{}: {warning}", self.table(index).name));
        if self.update.progress.warn(line) {
            self.event(Level::Warn, "warning", table, warning.to_owned(), serde_json::Value::Null);
        }
    }

    fn fail(&self, table: usize, error: Error) {
        self.event(Level::Error, "flow_failed", Some(table), error.to_string(), error.kind.as_str_name().into());
        self.update.progress.change(table, |progress| {
            progress.set_state(State::Failed);
            progress.problem = Some(error.into());
        });
    }
}
