//! `system.batches`, `system.expectations` and `system.events`, and the metrics. They are stored off the path of commits.

use std::sync::Arc;
use std::time::Duration;

use alluvium_api::v1;
use alluvium_core::world;
use alluvium_flow::checkpoint::BatchRecord;
use alluvium_telemetry::metrics::{Label, METRICS};
use serde_json::{Value, json};
use tokio::sync::{Notify, mpsc, oneshot};

use crate::database::{Database, Entry};

pub(crate) const TABLES: [&str; 3] = ["batches", "events", "expectations"];

/// How many rows are held while the database is away, and how many are stored at once.
const MAX_HELD: usize = 100_000;
const AT_ONCE: usize = 500;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Level {
    Info,
    Warn,
    Error,
}

pub(crate) struct Event<'a> {
    pub level: Level,
    pub kind: &'static str,
    pub pipeline: &'a str,
    pub update_id: Option<&'a str>,
    pub dataset: Option<&'a str>,
    pub message: String,
    pub details: Value,
}

impl<'a> Event<'a> {
    pub fn new(level: Level, kind: &'static str, pipeline: &'a str, message: String) -> Self {
        Self { level, kind, pipeline, update_id: None, dataset: None, message, details: Value::Null }
    }
}

enum Message {
    Store(Entry),
    Flush(oneshot::Sender<()>),
}

pub(crate) struct History {
    sender: mpsc::UnboundedSender<Message>,
    /// A trial leaves nothing in the log or the metrics.
    is_quiet: bool,
    /// Wakes its waiters whenever rows have been stored.
    pub stored: Arc<Notify>,
}

impl History {
    pub fn new(database: Database, is_quiet: bool) -> Self {
        let ((sender, receiver), stored) = (mpsc::unbounded_channel(), Arc::new(Notify::new()));
        tokio::spawn(store(database, receiver, stored.clone()));
        Self { sender, is_quiet, stored }
    }

    /// Recording a batch again changes nothing.
    pub fn batch(&self, pipeline: &str, dataset: &str, batch: &BatchRecord) {
        let (report, update_id, timestamp) = (&batch.report, Some(&batch.update_id).filter(|id| !id.is_empty()), now());
        let content = json!({
            "update_id": update_id, "dataset": dataset, "flow": batch.flow, "batch": batch.number,
            "strategy": report.strategy, "reason": Some(&report.reason).filter(|reason| !reason.is_empty()),
            "input_rows": report.input_rows, "output_rows": report.output_rows,
            "bytes_read": report.bytes_read, "bytes_written": report.bytes_written, "duration_ms": batch.duration_ms,
            "deleted_rows": report.deleted_rows, "dropped_rows": report.dropped_rows, "backlog": report.backlog, "timestamp": timestamp,
        });
        self.add("batches", batch.id.to_string(), pipeline, content);
        self.rules(pipeline, dataset, batch, true, timestamp);
    }

    /// Those of a batch that failed have no number.
    pub fn expectations(&self, pipeline: &str, dataset: &str, batch: &BatchRecord, is_committed: bool) {
        self.rules(pipeline, dataset, batch, is_committed, now());
    }

    fn rules(
        &self,
        pipeline: &str,
        dataset: &str,
        batch: &BatchRecord,
        is_committed: bool,
        timestamp: impl serde::Serialize,
    ) {
        let update_id = Some(&batch.update_id).filter(|id| !id.is_empty());
        for (index, rule) in batch.report.expectations.iter().enumerate() {
            let content = json!({
                "update_id": update_id, "dataset": if rule.view.is_empty() { dataset } else { &rule.view }, "name": rule.name,
                "passed_records": rule.passed, "failed_records": rule.failed, "flow": batch.flow,
                "batch": is_committed.then_some(batch.number), "timestamp": timestamp,
            });
            self.add("expectations", format!("{}-{index}", batch.id), pipeline, content);
        }
    }

    pub fn event(&self, Event { level, kind, pipeline, update_id, dataset, message, details }: Event) -> v1::Event {
        if !self.is_quiet {
            tracing::info!(pipeline, update_id, table = dataset, kind, "{}", message.replace(char::is_control, " "));
        }
        let (level, details) = (format!("{level:?}").to_uppercase(), (!details.is_null()).then(|| details.to_string()));
        let timestamp = now();
        let content = json!({
            "timestamp": timestamp, "level": level, "update_id": update_id, "dataset": dataset,
            "event_type": kind, "message": message, "details": details,
        });
        self.add("events", world::uuid().to_string(), pipeline, content);
        let [pipeline, update_id, dataset, event_type] =
            [Some(pipeline), update_id, dataset, Some(kind)].map(|text| text.unwrap_or_default().to_owned());
        let details = details.unwrap_or_default();
        v1::Event { position: 0, timestamp, level, pipeline, update_id, dataset, event_type, message, details }
    }

    /// NULL takes the row with this id away.
    pub fn add(&self, kind: &'static str, id: String, pipeline: &str, mut content: Value) {
        if !content.is_null() {
            content["pipeline"] = pipeline.into();
        }
        let _ = self.sender.send(Message::Store(Entry { kind, id, pipeline: pipeline.to_owned(), content }));
    }

    /// Waits until all that was recorded so far is stored, or has failed to be.
    pub async fn flush(&self) {
        let (done, wait) = oneshot::channel();
        let _ = self.sender.send(Message::Flush(done));
        let _ = wait.await;
    }
}

/// Logs and counts a batch that this process has just committed.
pub(crate) fn measure(pipeline: &str, table: &str, report: &v1::Report, duration_ms: u64) {
    tracing::info!(pipeline, table, rows = report.output_rows, duration_ms, "committed a batch");
    let labels = [Label::new("pipeline", pipeline.to_owned()), Label::new("table", table.to_owned())];
    let with = |name: &'static str, value: &str| [&labels[..], &[Label::new(name, value.to_owned())]].concat();
    let rows = [report.input_rows, report.output_rows, report.deleted_rows, report.dropped_rows];
    for (kind, count) in ["input", "output", "deleted", "dropped"].into_iter().zip(rows) {
        METRICS.rows.add(count, &with("kind", kind));
    }
    METRICS.bytes.add(report.bytes_read, &with("kind", "read"));
    METRICS.bytes.add(report.bytes_written, &with("kind", "written"));
    report
        .expectations
        .iter()
        .for_each(|rule| METRICS.expectation_failures.add(rule.failed, &with("expectation", &rule.name)));
    METRICS.batch_duration.record(duration_ms as f64 / 1000.0, &labels);
    METRICS.backlog.record(report.backlog, &labels);
}

pub(crate) fn now() -> String {
    world::now().to_rfc3339_opts(chrono::SecondsFormat::Micros, true)
}

async fn store(database: Database, mut receiver: mpsc::UnboundedReceiver<Message>, stored: Arc<Notify>) {
    let (mut messages, mut held) = (Vec::new(), Vec::new());
    loop {
        let retry = if held.is_empty() { Duration::MAX } else { Duration::from_secs(1) };
        if tokio::time::timeout(retry, receiver.recv_many(&mut messages, MAX_HELD)).await == Ok(0) {
            return;
        }
        let mut waiting = Vec::new();
        for message in messages.drain(..) {
            match message {
                Message::Store(entry) => held.push(entry),
                Message::Flush(done) => waiting.push(done),
            }
        }
        while !held.is_empty() {
            let count = held.len().min(AT_ONCE);
            if let Err(error) = database.append(&held[..count]).await {
                tracing::warn!("{} rows of history are not stored yet: {error}", held.len());
                held.drain(..held.len().saturating_sub(MAX_HELD));
                break;
            }
            held.drain(..count);
            stored.notify_waiters();
        }
        waiting.into_iter().for_each(|done| done.send(()).unwrap_or_default());
    }
}
