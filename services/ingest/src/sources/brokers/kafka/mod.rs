//! Kafka. For each partition, the checkpoint holds the range of offsets that has been read, as `topic/0` = `5..120`.

mod bounds;
pub mod client;
mod messages;
mod native;
mod query;
mod shares;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use alluvium_api::v1::Role;
use alluvium_core::{Error, Result};
use alluvium_flow::position::{BrokerPosition, Position};
use alluvium_pipeline::Action;
use alluvium_pipeline::options::Options;
use alluvium_worker::{FlowJob, Intake, News};
use async_trait::async_trait;
use bounds::Bound;
use client::{Client, Partition};
use itertools::Itertools;
use parking_lot::Mutex;
use rdkafka::Offset;
use regex::Regex;
use shares::Stretch;
use tokio_util::sync::CancellationToken;

use super::{Connection, Fetched, Spool, Standing};
use crate::secrets::Revealed;
pub use messages::columns;
pub use query::{fetch, ticket};
pub use shares::append_share;

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// How soon a continuous stream learns of new topics and partitions.
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(5);
/// What an offset is taken to hold until a batch has shown it.
const GUESSED_MESSAGE_BYTES: u64 = 1024;

type Ranges = BTreeMap<Partition, Range<i64>>;
type ByTopic = BTreeMap<String, BTreeMap<i32, Range<i64>>>;

enum Subscription {
    Topics(Vec<String>),
    Pattern(Regex),
    Assigned(BTreeMap<String, Vec<i32>>),
}

pub fn starts_in_the_past(options: &Options) -> bool {
    Bound::start(options, true).is_ok_and(|start| start != Bound::Latest)
}

pub struct Kafka {
    reader: Arc<Mutex<Reader>>,
    options: Options,
    most_offsets: Option<u64>,
    /// The mean of the last batch that was read here.
    message_bytes: u64,
    /// Made for a batch that turned out too small to share, and kept for its fetch.
    plan: Option<Plan>,
}

/// Where the partitions stand at the start of a batch.
struct Plan {
    before: BrokerPosition,
    read: Ranges,
    /// What the update has still to read, and what the broker has.
    wanted: Ranges,
    held: Ranges,
}

struct Reader {
    client: Client,
    subscription: Subscription,
    start: Bound,
    fails_on_loss: bool,
    partitions: Option<(Instant, Vec<Partition>)>,
    /// Where the partitions ended when a triggered update first looked, with that update's id.
    ends: (String, BTreeMap<Partition, i64>),
}

fn name((topic, id): &Partition) -> String {
    format!("{topic}/{id}")
}

fn parse(position: &BrokerPosition) -> Result<Ranges> {
    let entry = |(name, range): (&String, &String)| {
        let ((topic, id), (first, next)) = (name.rsplit_once('/')?, range.split_once("..")?);
        Some(((topic.to_owned(), id.parse().ok()?), first.parse().ok()?..next.parse().ok()?))
    };
    position
        .offsets
        .iter()
        .map(entry)
        .collect::<Option<_>>()
        .ok_or_else(|| Error::failed("the checkpoint's Kafka offsets are damaged"))
}

fn connect(options: &Options, revealed: &Revealed) -> Result<Client> {
    let millis = options.number("kafkaConsumer.pollTimeoutMs", 1)?;
    Client::new(revealed, millis.map(|millis| Duration::from_millis(millis.min(3_600_000))))
}

impl Reader {
    fn new(options: &Options, revealed: &Revealed, is_stream: bool) -> Result<Self> {
        let subscription = match ["subscribe", "subscribePattern", "assign"].map(|name| options.text(name)) {
            [Some(topics), None, None] => {
                Subscription::Topics(topics.split(',').map(|topic| topic.trim().to_owned()).unique().collect())
            }
            [None, Some(pattern), None] => Subscription::Pattern(
                Regex::new(&format!("^(?:{pattern})$"))
                    .map_err(|_| Error::invalid(format!("`{pattern}` is not a regular expression")))?,
            ),
            [None, None, Some(text)] => Subscription::Assigned(
                serde_json::from_str(text).map_err(|_| Error::invalid(r#"`assign` must be like {"topic": [0, 1]}"#))?,
            ),
            _ => {
                return Err(Error::invalid(
                    "read_kafka needs exactly one of `subscribe`, `subscribePattern` and `assign`",
                ));
            }
        };
        Ok(Self {
            subscription,
            start: Bound::start(options, is_stream)?,
            fails_on_loss: options.flag("failOnDataLoss")?.unwrap_or(true),
            client: connect(options, revealed)?,
            partitions: None,
            ends: Default::default(),
        })
    }
}

impl Kafka {
    pub fn new(options: &Options, revealed: &Revealed) -> Result<Self> {
        if options.text("endingOffsets").is_some() {
            return Err(Error::invalid("a stream has no end, so it cannot have `endingOffsets`"));
        }
        let reader = Reader::new(options, revealed, true)?;
        Ok(Self {
            reader: Arc::new(Mutex::new(reader)),
            options: options.clone(),
            most_offsets: options.number("maxOffsetsPerTrigger", 1)?,
            message_bytes: GUESSED_MESSAGE_BYTES,
            plan: None,
        })
    }

    async fn plan(&self, job: &FlowJob, standing: &Standing) -> Result<Plan> {
        let (job, standing) = (job.clone(), standing.clone());
        self.blocking(move |reader| reader.plan(&job, standing)).await
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Reader) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let reader = self.reader.clone();
        tokio::task::spawn_blocking(move || work(&mut reader.lock())).await?
    }
}

#[async_trait]
impl Connection for Kafka {
    async fn share(&mut self, job: &FlowJob, standing: &Standing) -> Result<Option<Intake>> {
        self.plan = None;
        if !matches!(job.flow().action, Action::Append) {
            return Ok(None);
        }
        let (plan, most) = (self.plan(job, standing).await?, self.most_offsets.filter(|_| !job.task.unlimited));
        let bytes = count(&limit(&plan.wanted, most)).saturating_mul(self.message_bytes);
        let replicas = job.worker.helpers(Role::Ingest, bytes).await?;
        if replicas.is_empty() || standing.before.as_ref().is_some_and(|before| before.ids != plan.before.ids) {
            self.plan = Some(plan);
            return Ok(None);
        }
        // Each replica takes about as much as it would alone.
        let resources = &job.worker.resources;
        let each = (resources.buffer_bytes as u64).max(resources.split_bytes).div_ceil(self.message_bytes);
        let room = (!job.task.unlimited).then_some(each.saturating_mul(replicas.len() as u64));
        let batch = limit(&plan.wanted, most.into_iter().chain(room).min());
        let (position, more, backlog) = plan.after(&batch, |range| range.end);
        let (shares, bytes) = (shares::cut(&batch, replicas)?, count(&batch).saturating_mul(self.message_bytes));
        let intake = Intake::of(
            Stretch::new(&job.worker, job.read.clone(), &self.options, batch)?,
            News::Rows,
            Position::Broker(position),
            bytes,
        );
        Ok(Some(Intake { more, backlog, shares, ..intake }))
    }

    async fn fetch(&mut self, job: &FlowJob, standing: &Standing, mut spool: Spool) -> Result<Fetched> {
        let plan = match self.plan.take() {
            Some(plan) => plan,
            None => self.plan(job, standing).await?,
        };
        let mut batch = limit(&plan.wanted, self.most_offsets.filter(|_| !job.task.unlimited));
        let (offsets, stop) = (count(&batch), CancellationToken::new());
        let _stops_when_dropped = stop.clone().drop_guard();
        let read = move |reader: &mut Reader| {
            messages::read(&reader.client, &mut batch, &mut spool, &stop).map(|()| (batch, spool))
        };
        let (unread, spool) = self.blocking(read).await?;
        if let Some(mean) = spool.bytes().checked_div(offsets - count(&unread)) {
            self.message_bytes = mean.max(1);
        }
        let (position, more, backlog) = plan.after(&unread, |range| range.start);
        Ok(Fetched { spool, position, more, backlog })
    }

    async fn wait(&mut self, _: &FlowJob, before: Option<&BrokerPosition>) -> Result<()> {
        let read = before.map(parse).transpose()?;
        loop {
            let ends = self
                .blocking(|reader| {
                    reader.partitions(DISCOVERY_INTERVAL).and_then(|all| reader.client.offsets(&all, Offset::End))
                })
                .await?;
            let has_moved = |(partition, end): (&Partition, &i64)| {
                *end != read.as_ref().and_then(|read| read.get(partition)).map_or(0, |range| range.end)
            };
            if ends.iter().any(has_moved) {
                return Ok(());
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    async fn lost(&mut self, before: &BrokerPosition) -> Result<Option<String>> {
        let (read, known) = (parse(before)?, before.ids.clone());
        let find = move |reader: &mut Reader| {
            let mut held = reader.held(Duration::ZERO)?;
            let ids = reader.ids(&held)?;
            held.retain(|(topic, _), _| !differs(&known, &ids, "") && !differs(&known, &ids, topic));
            let starts = reader.starts(&held)?;
            let is_kept = |partition, range: &Range<i64>| {
                held.get(partition)
                    .is_some_and(|held| starts[partition].max(held.start) <= range.start && held.end >= range.end)
            };
            let lost = read.iter().filter(|(partition, range)| !range.is_empty() && !is_kept(partition, range));
            let lost = lost
                .map(|(partition, range)| format!("{} to {} of {}", range.start, range.end - 1, name(partition)))
                .take(3)
                .join(", ");
            Ok((!lost.is_empty()).then(|| {
                format!("the offsets {lost} were read, and some have expired or lie before `startingOffsets`")
            }))
        };
        self.blocking(find).await
    }
}

impl Reader {
    /// They are asked for again if they are older than `age`.
    fn partitions(&mut self, age: Duration) -> Result<Vec<Partition>> {
        if let Some((_, known)) = self.partitions.as_ref().filter(|(at, _)| at.elapsed() < age) {
            return Ok(known.clone());
        }
        let client = &self.client;
        let found: Vec<_> = match &self.subscription {
            Subscription::Topics(topics) => {
                topics.iter().map(|topic| client.partitions(Some(topic))).flatten_ok().try_collect()?
            }
            Subscription::Pattern(pattern) => client
                .partitions(None)?
                .into_iter()
                .filter(|(topic, _)| pattern.is_match(topic) && !topic.starts_with("__"))
                .collect(),
            Subscription::Assigned(topics) => {
                let there: Vec<_> =
                    topics.keys().map(|topic| client.partitions(Some(topic))).flatten_ok().try_collect()?;
                let wanted = topics.iter().flat_map(|(topic, ids)| ids.iter().map(|id| (topic.clone(), *id)));
                let missing = |partition| Error::failed(format!("there is no partition {}", name(&partition)));
                wanted
                    .map(|partition| if there.contains(&partition) { Ok(partition) } else { Err(missing(partition)) })
                    .try_collect()?
            }
        };
        Ok(self.partitions.insert((Instant::now(), found)).1.clone())
    }

    /// The offsets that the broker has.
    fn held(&mut self, age: Duration) -> Result<Ranges> {
        let partitions = self.partitions(age)?;
        let (lows, highs) =
            (self.client.offsets(&partitions, Offset::Beginning)?, self.client.offsets(&partitions, Offset::End)?);
        Ok(lows.into_iter().zip(highs.into_values()).map(|((partition, low), high)| (partition, low..high)).collect())
    }

    /// Where a new stream starts.
    fn starts(&self, held: &Ranges) -> Result<BTreeMap<Partition, i64>> {
        self.start.offsets(&self.client, held, |held| held.start)
    }

    fn ids(&self, held: &Ranges) -> Result<BTreeMap<String, String>> {
        self.client.ids(&held.keys().map(|(topic, _)| topic).dedup().collect_vec())
    }

    /// An error, unless the options say to go on.
    fn lose(&self, job: &FlowJob, problem: String) -> Result<()> {
        if self.fails_on_loss {
            return Err(
                Error::failed(problem).with_help("set failOnDataLoss => false to go on from the earliest offset")
            );
        }
        job.notes.warn(problem);
        Ok(())
    }

    /// Forgets what was read of topics that have been made again, and brings the ids in `before` up to date.
    fn check_ids(&self, job: &FlowJob, held: &Ranges, before: &mut BrokerPosition, read: &mut Ranges) -> Result<()> {
        let ids = self.ids(held)?;
        if differs(&before.ids, &ids, "") {
            let error = Error::failed(
                "`bootstrapServers` now leads to another Kafka cluster, where the stream's offsets mean nothing",
            );
            return Err(error.with_help("undo the edit, or rebuild the table with --full-refresh"));
        }
        for topic in read.keys().map(|(topic, _)| topic.clone()).dedup().collect_vec() {
            if differs(&before.ids, &ids, &topic) {
                self.lose(job, format!("the topic `{topic}` was deleted and made again, and any messages that it had left unread are gone"))?;
                read.retain(|(own, _), _| *own != topic);
            } else if held.keys().all(|(own, _)| *own != topic) {
                self.lose(
                    job,
                    format!("the topic `{topic}` was deleted, and any messages that it had left unread are gone"),
                )?;
            }
        }
        before.ids.extend(ids);
        Ok(())
    }

    /// Where to go on, given that `next` is the first offset not yet read.
    fn resume(&self, job: &FlowJob, partition: &Partition, next: i64, held: &Range<i64>) -> Result<i64> {
        let problem = if next < held.start {
            format!("the offsets {next} to {} of {} expired before they were read", held.start - 1, name(partition))
        } else if next > held.end {
            format!(
                "{} is to be read from offset {next}, but ends at {}; the topic may have been made again",
                name(partition),
                held.end
            )
        } else {
            return Ok(next);
        };
        self.lose(job, problem).map(|()| held.start)
    }

    fn plan(&mut self, job: &FlowJob, Standing { before, ceiling }: Standing) -> Result<Plan> {
        let is_new_update = self.ends.0 != job.task.update_id;
        let held = self.held(if is_new_update { Duration::ZERO } else { DISCOVERY_INTERVAL })?;
        if is_new_update || job.task.continuous {
            self.ends = (
                job.task.update_id.clone(),
                held.iter().map(|(partition, held)| (partition.clone(), held.end)).collect(),
            );
        }
        let mut read = match &before {
            Some(before) => parse(before)?,
            None => self.starts(&held)?.into_iter().map(|(partition, start)| (partition, start..start)).collect(),
        };
        if before.is_none() && self.start == Bound::Latest && held.values().any(|held| !held.is_empty()) {
            job.notes.warn("the stream starts after the messages that Kafka already has; startingOffsets => 'earliest' would read them");
        }
        let (mut before, mut wanted) = (before.unwrap_or_default(), Ranges::new());
        self.check_ids(job, &held, &mut before, &mut read)?;
        let has_same_topic = |ceiling: &BrokerPosition, topic: &str| !differs(&ceiling.ids, &before.ids, topic);
        let reached = ceiling.as_ref().map(parse).transpose()?;
        for (partition, held) in &held {
            // A partition that was added later is read from its beginning.
            let range = read.entry(partition.clone()).or_insert(0..0);
            let was_empty = range.is_empty();
            range.end = self.resume(job, partition, range.end, held)?;
            range.start = if was_empty { range.end } else { range.start.min(range.end) };
            let mut end = self.ends.1.get(partition).map_or(0, |end| held.end.min(*end));
            if let Some((ceiling, reached)) = ceiling.as_ref().zip(reached.as_ref()) {
                end = end.min(
                    reached
                        .get(partition)
                        .filter(|_| has_same_topic(ceiling, &partition.0))
                        .map_or(0, |reached| reached.end),
                );
            }
            wanted.insert(partition.clone(), range.end..end.max(range.end));
        }
        Ok(Plan { before, read, wanted, held })
    }
}

impl Plan {
    /// The position once each range is read up to `reached`, whether the update has more to read, and the backlog.
    fn after(mut self, batch: &ByTopic, reached: fn(&Range<i64>) -> i64) -> (BrokerPosition, bool, u64) {
        for (topic, ranges) in batch {
            for (id, range) in ranges {
                self.read.entry((topic.clone(), *id)).and_modify(|read| read.end = reached(range));
            }
        }
        let behind = |ends: &Ranges| {
            ends.iter().map(|(partition, range)| (range.end - self.read[partition].end).max(0) as u64).sum::<u64>()
        };
        let offsets = self.read.iter().map(|(partition, range)| (name(partition), format!("{range:?}"))).collect();
        let (more, backlog) = (behind(&self.wanted) > 0, behind(&self.held));
        (BrokerPosition { offsets, ..self.before }, more, backlog)
    }
}

/// Whether both have an id under this name, and not the same.
fn differs(known: &BTreeMap<String, String>, now: &BTreeMap<String, String>, name: &str) -> bool {
    known.get(name).zip(now.get(name)).is_some_and(|(known, now)| known != now)
}

fn count(batch: &ByTopic) -> u64 {
    batch.values().flat_map(BTreeMap::values).map(|range| (range.end - range.start) as u64).sum()
}

/// Shares out `most` offsets in proportion to each partition's lag, and groups the ranges by topic.
fn limit(wanted: &Ranges, most: Option<u64>) -> ByTopic {
    let mut lag: u128 = wanted.values().map(|range| (range.end - range.start) as u128).sum();
    let (mut left, mut topics) = (most.map_or(lag, |most| lag.min(most.into())), ByTopic::new());
    for ((topic, id), range) in wanted.iter().filter(|(_, range)| !range.is_empty()) {
        let own = (range.end - range.start) as u128;
        let share = (own * left).div_ceil(lag);
        (lag, left) = (lag - own, left - share);
        topics.entry(topic.clone()).or_default().insert(*id, range.start..range.start + share as i64);
    }
    topics
}
