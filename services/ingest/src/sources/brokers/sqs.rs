//! SQS. A message is deleted only after its row is committed, and its id is committed with the row.
//! So a message that comes again, after a crash or because SQS repeats it, is known and dropped.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use alluvium_core::{Result, rows, world};
use alluvium_flow::position::{BrokerPosition, LedgerEntry};
use alluvium_formats::time::DAY;
use alluvium_pipeline::options::Options;
use alluvium_worker::{FlowJob, Worker};
use arrow::array::{MapBuilder, StringArray, StringBuilder, TimestampMicrosecondArray};
use arrow::datatypes::{DataType, SchemaRef};
use async_trait::async_trait;
use aws_sdk_sqs::types::{Message, MessageSystemAttributeName};
use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;

use super::{Connection, Fetched, Spool, Standing};
use crate::queue::{Queue, sent};
use crate::sources::files::Ledger;

const MAX_MESSAGES: u64 = 10_000;
/// SQS lets a consumer hold only about 120,000.
const MAX_UNLIMITED: u64 = 100_000;
/// SQS keeps a message for at most 14 days.
const MEMORY: i64 = 15 * DAY;
/// Messages carry the time of another clock, and need not come in order.
const CLOCK_SLACK: i64 = 5_000_000;
const LONG_POLL: Duration = Duration::from_secs(20);

pub fn columns() -> SchemaRef {
    let names = ["messageId", "body", "attributes", "sentTimestamp", "messageGroupId"];
    let types =
        [DataType::Utf8, DataType::Utf8, rows::map(DataType::Utf8, DataType::Utf8), rows::timestamp(), DataType::Utf8];
    rows::schema(names.into_iter().zip(types).map(|(name, data_type)| rows::field(name, data_type)))
}

pub struct Sqs {
    queue: Queue,
    most_messages: u64,
    /// The epoch of the last batch, and the ids in it.
    proposed: (u64, HashSet<String>),
}

impl Sqs {
    pub fn new(worker: &Worker, options: &Options) -> Result<Self> {
        let most_messages = options.number("maxMessagesPerTrigger", 1)?.unwrap_or(MAX_MESSAGES).min(MAX_UNLIMITED);
        let queue = Queue::open(worker, options, options.text("endpoint"))?;
        Ok(Self { queue, most_messages, proposed: Default::default() })
    }

    /// The ids that are committed. Messages with those are deleted on the way.
    async fn seen(&mut self, job: &FlowJob, before: Option<&BrokerPosition>) -> Result<Ledger> {
        let ledger = Ledger::open(&job.table, before.map(|before| before.seen.clone()).unwrap_or_default()).await?;
        self.drop_repeats(&ledger).await.map(|()| ledger)
    }

    async fn drop_repeats(&mut self, ledger: &Ledger) -> Result<()> {
        self.queue.delete(|id, _| ledger.get(id).is_some()).await
    }
}

#[async_trait]
impl Connection for Sqs {
    async fn fetch(&mut self, job: &FlowJob, standing: &Standing, mut spool: Spool) -> Result<Fetched> {
        // Messages that were read once are gone, and those in the queue are new.
        if let Some(ceiling) = &standing.ceiling {
            let position = standing.before.as_ref().filter(|_| !job.task.keeps_pace).map(|_| ceiling.clone());
            return Ok(Fetched { spool, position: position.unwrap_or_default(), more: false, backlog: 0 });
        }
        let before = standing.before.as_ref();
        let (ledger, task) = (self.seen(job, before).await?, &job.task);
        let most = if task.unlimited { MAX_UNLIMITED } else { self.most_messages } as usize;
        let size = |message: &Message| message.body().map_or(0, str::len) + 1024;
        let (mut bytes, mut is_drained) = (self.queue.held.values().map(size).sum::<usize>(), false);
        let mut has_reached_the_start = false;
        while self.queue.held.len() < most
            && bytes < job.worker.resources.buffer_bytes
            && !is_drained
            && !has_reached_the_start
        {
            // Only an answer that waited shows that the queue is empty, and only an empty batch ends a triggered update.
            let (held, wait) = (
                self.queue.held.len(),
                Duration::from_secs(u64::from(!task.continuous && (task.unlimited || self.queue.held.is_empty()))),
            );
            is_drained = self.queue.receive(most - held, wait).await? == 0;
            let new = self.queue.held.values().skip(held);
            bytes += new.clone().map(size).sum::<usize>();
            has_reached_the_start = !task.continuous
                && !is_drained
                && new.map(sent).all(|sent| sent > Some(task.update_start + CLOCK_SLACK));
            self.drop_repeats(&ledger).await?;
        }
        let messages = self.queue.held.iter().take(most).sorted_by_key(|(_, message)| sent(message)).collect_vec();
        for chunk in messages.chunks(1024) {
            add_rows(chunk, &mut spool)?;
        }
        let (now, batch) = (world::now_micros(), job.before.batches + 1);
        let entry =
            |(id, _): &(&String, _)| LedgerEntry { path: id.to_string(), modified: now, batch, ..Default::default() };
        let seen = ledger
            .with(&job.table, messages.iter().map(entry).collect(), |entry| entry.modified > now - MEMORY)
            .await?;
        self.proposed = (task.epoch, messages.iter().map(|(id, _)| id.to_string()).collect());
        // A FIFO queue gives no more of a group until what it gave is deleted.
        let more = !spool.is_empty() && !has_reached_the_start && (!is_drained || !(task.continuous || task.unlimited));
        let backlog = if is_drained { 0 } else { self.queue.backlog().await? };
        Ok(Fetched { spool, position: BrokerPosition { seen, ..BrokerPosition::default() }, more, backlog })
    }

    async fn wait(&mut self, job: &FlowJob, before: Option<&BrokerPosition>) -> Result<()> {
        let ledger = self.seen(job, before).await?;
        // What is still held went unused, as when another replica took the batch. It will come again.
        self.queue.held.clear();
        while self.queue.held.is_empty() {
            self.queue.receive(self.most_messages.min(10) as usize, LONG_POLL).await?;
            self.drop_repeats(&ledger).await?;
        }
        Ok(())
    }

    async fn lost(&mut self, before: &BrokerPosition) -> Result<Option<String>> {
        let has_read = !before.seen.recent.is_empty() || !before.seen.segments.is_empty();
        Ok(has_read.then(|| format!("the messages of {} were deleted once they had been read", self.queue.url)))
    }

    async fn committed(&mut self, epoch: u64) -> Result<()> {
        let (proposed, ids) = &self.proposed;
        if *proposed == epoch { self.queue.delete(|id, _| ids.contains(id)).await } else { Ok(()) }
    }
}

fn add_rows(messages: &[(&String, &Message)], spool: &mut Spool) -> Result<()> {
    let mut attributes = MapBuilder::new(None, StringBuilder::new(), StringBuilder::new());
    for (_, message) in messages {
        for (name, value) in message.message_attributes().into_iter().flatten().sorted_by_key(|(name, _)| *name) {
            attributes.keys().append_value(name);
            let text = value.string_value().map(str::to_owned);
            attributes.values().append_option(text.or(value.binary_value().map(|bytes| BASE64_STANDARD.encode(bytes))));
        }
        attributes.append(true)?;
    }
    let groups =
        messages.iter().map(|(_, message)| message.attributes()?.get(&MessageSystemAttributeName::MessageGroupId));
    spool.push(vec![
        Arc::new(StringArray::from_iter_values(messages.iter().map(|(id, _)| id))),
        Arc::new(messages.iter().map(|(_, message)| message.body()).collect::<StringArray>()),
        Arc::new(attributes.finish()),
        Arc::new(messages.iter().map(|(_, message)| sent(message)).collect::<TimestampMicrosecondArray>()),
        Arc::new(groups.collect::<StringArray>()),
    ])
}
