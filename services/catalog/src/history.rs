//! `system.batches`, `system.expectations` and `system.events`. They are stored off the path of commits.

use alluvium_lake::checkpoint::BatchRecord;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};

use crate::database::{Database, Entry};

pub(crate) const TABLES: [&str; 3] = ["batches", "events", "expectations"];

#[derive(Debug, Clone, Copy)]
pub(crate) enum Level {
    Info,
    Warn,
    Error,
}

pub(crate) struct Event<'a> {
    pub level: Level,
    pub kind: &'static str,
    pub update_id: &'a str,
    pub dataset: Option<&'a str>,
    pub message: String,
    pub details: serde_json::Value,
}

enum Message {
    Store(Entry),
    Flush(oneshot::Sender<()>),
}

pub(crate) struct History(mpsc::UnboundedSender<Message>);

impl History {
    pub fn new(database: Database) -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        tokio::spawn(store(database, receiver));
        Self(sender)
    }

    /// Recording a batch again changes nothing.
    pub fn batch(&self, dataset: &str, batch: &BatchRecord) {
        let (report, update_id, timestamp) = (&batch.report, &batch.update_id, now());
        let content = json!({
            "update_id": update_id, "dataset": dataset, "flow": batch.flow, "batch": batch.number,
            "strategy": report.strategy, "reason": Some(&report.reason).filter(|reason| !reason.is_empty()),
            "input_rows": report.input_rows, "output_rows": report.output_rows,
            "bytes_read": report.bytes_read, "bytes_written": report.bytes_written, "duration_ms": batch.duration_ms,
            "deleted_rows": report.deleted_rows, "dropped_rows": report.dropped_rows, "backlog": report.backlog, "timestamp": timestamp,
        });
        self.add(Entry { kind: "batches", id: batch.id.to_string(), content });
        for (index, rule) in report.expectations.iter().enumerate() {
            let content = json!({
                "update_id": update_id, "dataset": if rule.view.is_empty() { dataset } else { &rule.view }, "name": rule.name,
                "passed_records": rule.passed, "failed_records": rule.failed, "flow": batch.flow, "batch": batch.number, "timestamp": timestamp,
            });
            self.add(Entry { kind: "expectations", id: format!("{}-{index}", batch.id), content });
        }
    }

    pub fn event(&self, Event { level, kind, update_id, dataset, message, details }: Event) {
        tracing::info!(update_id, dataset, kind, "{message}");
        let content = json!({
            "timestamp": now(), "level": format!("{level:?}").to_uppercase(), "update_id": update_id, "dataset": dataset,
            "event_type": kind, "message": message, "details": (!details.is_null()).then(|| details.to_string()),
        });
        self.add(Entry { kind: "events", id: uuid::Uuid::new_v4().to_string(), content });
    }

    fn add(&self, entry: Entry) {
        let _ = self.0.send(Message::Store(entry));
    }

    /// Waits until all that was recorded so far is stored.
    pub async fn flush(&self) {
        let (done, wait) = oneshot::channel();
        let _ = self.0.send(Message::Flush(done));
        let _ = wait.await;
    }
}

fn now() -> String {
    chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Micros, true)
}

async fn store(database: Database, mut receiver: mpsc::UnboundedReceiver<Message>) {
    let mut messages = Vec::new();
    while receiver.recv_many(&mut messages, 1000).await > 0 {
        let (mut entries, mut waiting) = (Vec::new(), Vec::new());
        for message in messages.drain(..) {
            match message {
                Message::Store(entry) => entries.push(entry),
                Message::Flush(done) => waiting.push(done),
            }
        }
        if !entries.is_empty()
            && let Err(error) = database.append(&entries).await
        {
            tracing::warn!("{} rows of history could not be stored: {error}", entries.len());
        }
        waiting.into_iter().for_each(|done| done.send(()).unwrap_or_default());
    }
}
