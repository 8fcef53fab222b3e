//! An SQS queue, and the messages that were taken from it and not yet deleted.

use std::time::Duration;

use alluvium_core::{Error, Result};
use alluvium_pipeline::options::Options;
use alluvium_worker::Worker;
use aws_sdk_sqs::types::{DeleteMessageBatchRequestEntry, Message, MessageSystemAttributeName, QueueAttributeName};
use futures::{StreamExt, TryStreamExt, stream};
use indexmap::IndexMap;

use crate::aws;
use crate::secrets::Revealed;

/// The most that SQS gives or deletes in one call.
const PER_CALL: usize = 10;
const CALLS_AT_ONCE: usize = 8;

pub struct Queue {
    client: aws_sdk_sqs::Client,
    pub url: String,
    visibility: Option<Duration>,
    /// By id, in the order in which they came.
    pub held: IndexMap<String, Message>,
    /// How many calls to make at once. It is one until a call comes back full, since each call is paid for.
    calls: usize,
}

impl Queue {
    pub fn open(worker: &Worker, options: &Options, endpoint: Option<&str>) -> Result<Self> {
        let url = options.require("queueUrl")?.to_owned();
        let client = aws::sqs(worker, &Revealed::new(options)?, &url, endpoint)?;
        Ok(Self { client, url, visibility: options.duration("visibilityTimeout")?, held: IndexMap::new(), calls: 1 })
    }

    /// Takes up to `most` more messages, and returns how many of them were not held yet.
    /// Without a `wait`, SQS may give nothing although it has some.
    pub async fn receive(&mut self, most: usize, wait: Duration) -> Result<usize> {
        let call = |count: usize| {
            let request = self.client.receive_message().queue_url(&self.url).max_number_of_messages(count as i32);
            let request =
                request.message_attribute_names("All").message_system_attribute_names(MessageSystemAttributeName::All);
            let visibility = self.visibility.map(|time| time.as_secs().try_into().unwrap_or(i32::MAX));
            request.wait_time_seconds(wait.as_secs() as i32).set_visibility_timeout(visibility).send()
        };
        let calls = (0..most).step_by(PER_CALL).take(self.calls).map(|taken| call(PER_CALL.min(most - taken)));
        let answers = futures::future::try_join_all(calls).await.map_err(|error| self.blame(aws::error(error)))?;
        let is_full = answers.iter().all(|answer| answer.messages().len() == PER_CALL);
        self.calls = if is_full { CALLS_AT_ONCE.min(self.calls * 2) } else { 1 };
        let before = self.held.len();
        // A message that comes again brings the only receipt that is sure to work.
        let messages = answers.into_iter().flat_map(|answer| answer.messages.unwrap_or_default());
        self.held.extend(messages.filter_map(|message| Some((message.message_id.clone()?, message))));
        Ok(self.held.len() - before)
    }

    /// A message that cannot be deleted comes again, and is then known.
    pub async fn delete(&mut self, is_done: impl Fn(&str, &Message) -> bool) -> Result<()> {
        let done = self
            .held
            .iter()
            .filter(|(id, message)| is_done(id, message))
            .filter_map(|(_, message)| message.receipt_handle());
        let entry = |(index, receipt): (usize, &str)| {
            DeleteMessageBatchRequestEntry::builder().id((index % PER_CALL).to_string()).receipt_handle(receipt).build()
        };
        let entries = done.enumerate().map(entry).collect::<Result<Vec<_>, _>>()?;
        let request = |entries: &[_]| {
            self.client.delete_message_batch().queue_url(&self.url).set_entries(Some(entries.to_vec())).send()
        };
        let calls: Vec<_> = entries.chunks(PER_CALL).map(request).collect();
        let deleted = stream::iter(calls).buffer_unordered(CALLS_AT_ONCE).try_collect::<Vec<_>>().await;
        deleted.map_err(|error| self.blame(aws::error(error)))?;
        self.held.retain(|id, message| !is_done(id, message));
        Ok(())
    }

    /// About how many messages wait in the queue.
    pub async fn backlog(&self) -> Result<u64> {
        let name = QueueAttributeName::ApproximateNumberOfMessages;
        let answer = self.client.get_queue_attributes().queue_url(&self.url).attribute_names(name.clone()).send().await;
        let answer = answer.map_err(|error| self.blame(aws::error(error)))?;
        Ok(answer.attributes().and_then(|all| all.get(&name)?.parse().ok()).unwrap_or(0))
    }

    fn blame(&self, error: Error) -> Error {
        error.context(format!("the queue {}", self.url))
    }
}

/// When a message was sent, in microseconds.
pub fn sent(message: &Message) -> Option<i64> {
    message.attributes()?.get(&MessageSystemAttributeName::SentTimestamp)?.parse::<i64>().ok()?.checked_mul(1000)
}
