//! The events that someone has to act on. Each is posted to the server's webhook and to its pipeline's own.
//!
//! A trouble that lasts is posted once, however many updates meet it. The database knows which are open.

use std::collections::{BTreeSet, HashMap};

use alluvium_core::{Result, reach};
use alluvium_pipeline::Pipeline;
use parking_lot::Mutex;
use serde::Deserialize;

use crate::history::Event;
use crate::webhook::Webhook;
use crate::{Catalog, Mode};

pub(crate) const KIND: &str = "alerts";

/// For each pipeline, the subjects of its open alerts.
#[derive(Default)]
pub(crate) struct Alerts(Mutex<HashMap<String, BTreeSet<String>>>);

impl Catalog {
    /// Before each update, since another catalog may have run the last one.
    pub(crate) async fn recall_alerts(&self, pipeline: &str) -> Result<()> {
        #[derive(Deserialize)]
        struct Open {
            subject: String,
        }
        self.history.flush().await;
        let open: Vec<Open> = self.database.latest(KIND, pipeline, i64::MAX).await?;
        self.alerts.0.lock().insert(pipeline.to_owned(), open.into_iter().map(|open| open.subject).collect());
        Ok(())
    }

    /// Opens or closes the alert about a subject, and returns whether that has changed anything.
    pub(crate) fn set_alert(&self, pipeline: &str, subject: &str, is_open: bool) -> bool {
        let mut all = self.alerts.0.lock();
        let open = all.entry(pipeline.to_owned()).or_default();
        let is_news = if is_open { open.insert(subject.to_owned()) } else { open.remove(subject) };
        if is_news {
            let content = if is_open { serde_json::json!({"subject": subject}) } else { serde_json::Value::Null };
            self.history.add(KIND, format!("alert of {pipeline}\n{subject}"), pipeline, content);
        }
        is_news
    }

    /// Stores the event and posts it.
    pub(crate) fn alert(&self, pipeline: Option<&Pipeline>, event: Event) {
        let (name, event) = (event.pipeline, self.history.event(event));
        if self.config.mode == Mode::Trial {
            return;
        }
        let own = pipeline.map(own_webhook).transpose().unwrap_or_else(|error| {
            let message = format!("the pipeline's webhook cannot be used: {}", error.stored());
            self.history.event(Event::new(crate::history::Level::Warn, "warning", name, message));
            None
        });
        for webhook in self.webhook.clone().into_iter().chain(own.flatten()) {
            self.background.spawn(webhook.post(event.clone()));
        }
    }

    /// For an update that nobody is waiting for.
    pub(crate) async fn alert_of_no_start(&self, pipeline: &str, error: alluvium_core::Error) {
        let event = Event::new(
            crate::history::Level::Error,
            "flow_failed",
            pipeline,
            format!("the update cannot start: {}", error.stored()),
        );
        if self.set_alert(pipeline, "", true) {
            self.alert(self.deployed(pipeline).await.ok().as_ref().map(|deployed| &deployed.pipeline), event);
        } else {
            self.history.event(event);
        }
    }
}

fn own_webhook(pipeline: &Pipeline) -> Result<Option<Webhook>> {
    let mut flows = pipeline.tables.iter().flat_map(|table| &table.flows);
    let Some((scope, key)) = flows.find_map(|flow| flow.input.settings.webhook.as_ref()) else { return Ok(None) };
    let address = reach::secret(scope, key)?;
    reach::check_host(&address, 443)?;
    Webhook::new(&address).map(Some)
}
