//! What the catalog does for databases: it keeps a mirror's list of tables, and sees that no slot holds a log unnoticed.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use alluvium_api::v1::{self, Role};
use alluvium_core::Result;
use alluvium_pipeline::{Origin, Pipeline, Source, TableName};
use alluvium_telemetry::metrics::{Label, METRICS};

use crate::Catalog;
use crate::deploy::Deployed;
use crate::history::{Event, Level};

const FIRST_LOOK: Duration = Duration::from_secs(2);
const LOOK_INTERVAL: Duration = Duration::from_secs(15);
const ALERT_BYTES: u64 = 1 << 30;

impl Catalog {
    /// The definition with the tables that its mirrors' databases have now, or if they do not answer, those of the last time.
    pub(crate) async fn with_found_tables(&self, definition: v1::Definition) -> Result<v1::Definition> {
        let found = async { self.network.find_tables(&self.peer(Role::Ingest).await?, &definition).await };
        match found.await {
            Err(error) if error.is_passing() => match self.database.pipeline(&definition.name).await? {
                Some(last) if !last.found_tables.is_empty() => {
                    Ok(v1::Definition { found_tables: last.found_tables, ..definition })
                }
                _ => Err(error),
            },
            found => found,
        }
    }

    /// Before an update on a server. If the pipeline cannot do without a table that has gone, that table's flow says so.
    pub(crate) async fn with_present_tables(&self, deployed: Arc<Deployed>) -> Arc<Deployed> {
        if !deployed.pipeline.finds_tables() {
            return deployed;
        }
        let stored = self.store(deployed.definition.clone(), true).await;
        stored
            .inspect_err(|error| tracing::warn!("`{}` keeps its list of tables: {error}", deployed.pipeline.name))
            .unwrap_or(deployed)
    }

    /// A warning for each connection of `old` that has left something in its database, and that `new` does not have.
    pub(crate) async fn left_behind(&self, old: &Pipeline, new: Option<&Pipeline>) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        for (table, ..) in old.journals().filter(|(table, ..)| !new.is_some_and(|new| new.writes(&table.name))) {
            let journal = self.lake.checkpoint_of(&table.name).await?.state.journal.clone();
            warnings.extend(journal.and_then(|journal| journal.clean_up).map(|statements| {
                format!("the database of `{}` keeps its log for this pipeline until it is told not to. Run there: {statements}", table.flows[0].name)
            }));
        }
        Ok(warnings)
    }

    /// Also for pipelines that are not running, since their slots hold the most. Each spell is one event.
    pub(crate) async fn watch_retained_logs(&self) {
        let mut reported = BTreeSet::new();
        tokio::time::sleep(FIRST_LOOK).await;
        loop {
            let all = match self.config.mode {
                crate::Mode::Server => self.all_deployed().await.unwrap_or_default(),
                _ => self.updates.lock().values().map(|update| update.deployed.clone()).collect(),
            };
            for pipeline in all.iter().map(|deployed| &deployed.pipeline) {
                for (table, _, source) in pipeline.journals() {
                    if let Err(error) = self.measure_log(pipeline, &table.name, source, &mut reported).await {
                        tracing::info!("cannot measure the {}: {error}", source.key());
                    }
                }
            }
            tokio::time::sleep(LOOK_INTERVAL).await;
        }
    }

    async fn measure_log(
        &self,
        pipeline: &Pipeline,
        journal: &TableName,
        source: &Source,
        reported: &mut BTreeSet<TableName>,
    ) -> Result<()> {
        let clean_up =
            self.lake.checkpoint_of(journal).await?.state.journal.as_ref().and_then(|journal| journal.clean_up.clone());
        let (Origin::Database(database), Some(clean_up)) = (&source.origin, clean_up) else { return Ok(()) };
        let question = v1::MeasureLog { source: Some(source.origin.to_message()?) };
        let v1::RetainedLog { bytes } = self.network.ask(&self.peer(Role::Ingest).await?, &question).await?;
        let connection = database.options.require("connection")?;
        METRICS.retained_log.record(
            bytes,
            &[Label::new("pipeline", pipeline.name.clone()), Label::new("connection", connection.to_owned())],
        );
        if bytes <= database.options.bytes("retainedLogAlert")?.unwrap_or(ALERT_BYTES) {
            reported.remove(journal);
        } else if reported.insert(journal.clone()) {
            let message = format!(
                "the database of `{connection}` keeps {} MB of its log for this pipeline. Run the pipeline, or give up its mirrors with: {clean_up}",
                bytes.div_ceil(1 << 20)
            );
            self.alert(Some(pipeline), Event::new(Level::Warn, "log_retained", &pipeline.name, message));
        }
        Ok(())
    }
}
