//! S3 event notifications on an SQS queue, which save listing a large bucket for every update.
//!
//! A notification is deleted only once the ledger has its files, so a crash loses none.

use std::time::Duration;

use alluvium_core::{Error, Result, world};
use alluvium_worker::Worker;
use serde_json::Value;

use super::folder::Folder;
use crate::queue::Queue;

/// How often the folder is listed all the same, since S3 does not promise every notification.
const BACKFILL_INTERVAL: Duration = Duration::from_secs(24 * 3600);
/// SQS lets a consumer hold only so many.
const MAX_HELD: usize = 50_000;

pub struct Notices {
    queue: Queue,
    /// The source's folder as a URL that ends in a slash.
    prefix: String,
    backfill_interval: Duration,
}

impl Notices {
    pub fn open(worker: &Worker, folder: &Folder) -> Result<Option<Self>> {
        let options = &folder.files.options;
        if options.text("queueUrl").is_none() {
            return Ok(None);
        }
        let prefix = folder.full_path("").replacen("s3a://", "s3://", 1);
        if !prefix.starts_with("s3://") || folder.marker.is_some() {
            return Err(Error::invalid("`queueUrl` needs a path in S3, and cannot be used with `requireMarker`"));
        }
        let backfill_interval = options.duration("backfillInterval")?.unwrap_or(BACKFILL_INTERVAL);
        Ok(Some(Self { queue: Queue::open(worker, options, None)?, prefix, backfill_interval }))
    }

    /// `listed` is when a listing was last read to its end, in milliseconds.
    pub fn needs_listing(&self, listed: Option<i64>) -> bool {
        listed.is_none_or(|listed| world::now_millis() - listed >= self.backfill_interval.as_millis() as i64)
    }

    /// The paths in all the notifications that have come since the last call, or with `again` in all that are held.
    pub async fn receive(&mut self, wait: Duration, again: bool) -> Result<Vec<String>> {
        let (known, mut wait) = (if again { 0 } else { self.queue.held.len() }, wait);
        while self.queue.held.len() < MAX_HELD && self.queue.receive(MAX_HELD, wait).await? > 0 {
            wait = if again { wait } else { Duration::ZERO };
        }
        Ok(self.queue.held.values().skip(known).flat_map(|message| paths(message.body(), &self.prefix)).collect())
    }

    /// Deletes the notifications that name no file which `is_pending`.
    pub async fn acknowledge(&mut self, is_pending: impl Fn(&str) -> bool) -> Result<()> {
        self.queue.delete(|_, message| !paths(message.body(), &self.prefix).iter().any(|path| is_pending(path))).await
    }
}

/// The objects below `prefix` that a message is about. It comes from S3, or from there through SNS or EventBridge.
fn paths(body: Option<&str>, prefix: &str) -> Vec<String> {
    let message: Value = body.and_then(|body| serde_json::from_str(body).ok()).unwrap_or_default();
    if let Some(inner) = message["Message"].as_str() {
        return paths(Some(inner), prefix);
    }
    let path = |event: &Value| {
        let (bucket, key) = (event["bucket"]["name"].as_str()?, event["object"]["key"].as_str()?.replace('+', " "));
        let url = format!("s3://{bucket}/{}", percent_encoding::percent_decode_str(&key).decode_utf8_lossy());
        url.strip_prefix(prefix).filter(|path| !path.is_empty() && !path.ends_with('/')).map(str::to_owned)
    };
    let records = message["Records"].as_array().into_iter().flatten().map(|record| &record["s3"]);
    records.chain([&message["detail"]]).filter_map(path).collect()
}
