//! Kinesis. A shard is read only after its parents, so a key's records stay in order when a stream is resharded.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use alluvium_core::world::now_millis;
use alluvium_core::{Error, Result, rows};
use alluvium_flow::position::BrokerPosition;
use alluvium_formats::time::{Zone, parse_timestamp};
use alluvium_pipeline::options::Options;
use alluvium_worker::{FlowJob, Worker};
use arrow::array::{BinaryArray, StringArray, TimestampMicrosecondArray};
use arrow::datatypes::{DataType, SchemaRef};
use async_trait::async_trait;
use aws_sdk_kinesis::operation::get_records::{GetRecordsError, GetRecordsOutput};
use aws_sdk_kinesis::primitives::DateTime;
use aws_sdk_kinesis::types::{Record, ShardIteratorType};
use md5::{Digest, Md5};
use prost::Message;
use serde::{Deserialize, Serialize};

use super::{Connection, Fetched, Spool, Standing};
use crate::aws;
use crate::secrets::Revealed;

const HOUR: i64 = 3_600_000;
/// An idle stream commits this often, to record that nothing has been missed. Kinesis keeps records for at least a day.
const HEARTBEAT: i64 = 6 * HOUR;
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const MAX_FETCH: u64 = 10_000;
/// A shard allows five reads and 2 MB in a second, to all its readers together.
const CALL_PAUSE: Duration = Duration::from_millis(210);
const BYTES_A_SECOND: f64 = (2 << 20) as f64;
/// How long a shard may refuse to be read before the batch fails.
const THROTTLED_TIME: Duration = Duration::from_secs(120);
/// AWS refuses a client whose clock is 15 minutes off.
const CLOCK_MARGIN: i64 = HOUR / 3;
const SHARDS_AT_ONCE: usize = 8;
/// What the Kinesis Producer Library starts an aggregated record with. It ends one with an MD5 digest.
const AGGREGATE_MARK: &[u8] = &[0xf3, 0x89, 0x9a, 0xc2];

pub fn columns() -> SchemaRef {
    let names = ["partitionKey", "data", "stream", "shardId", "sequenceNumber", "approximateArrivalTimestamp"];
    let types = [DataType::Utf8, DataType::Binary, DataType::Utf8, DataType::Utf8, DataType::Utf8, rows::timestamp()];
    rows::schema(names.into_iter().zip(types).map(|(name, data_type)| rows::field(name, data_type)))
}

/// Where a shard stands, stored under `stream/shard`. Times are in milliseconds.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Mark {
    /// The last sequence number read.
    last: Option<String>,
    /// Until there is one, the time to start at. Without either, the shard is read from its beginning.
    from: Option<i64>,
    /// When the first record that was read arrived, and when the last did.
    first: Option<i64>,
    newest: Option<i64>,
    /// Everything that arrived before this time has been read.
    upto: i64,
    /// The shard was closed, and has been read to its end.
    done: bool,
    /// The shard's first sequence number, by which one of a stream that was made again is told from it.
    #[serde(skip_serializing_if = "Option::is_none")]
    origin: Option<String>,
    /// The last read came to the shard's end, at the time `upto`.
    is_current: bool,
    /// Where that read left off. It lasts five minutes, and saves walking a quiet stretch again.
    iterator: Option<String>,
}

type Marks = BTreeMap<String, Mark>;

struct Shard {
    stream: String,
    id: String,
    parents: Vec<String>,
    is_closed: bool,
    origin: Option<String>,
    /// For a shard that came from a split or a merge: the hash keys that belong in it.
    hashes: Option<RangeInclusive<u128>>,
    iterator: Option<String>,
}

impl Shard {
    fn key(&self) -> String {
        format!("{}/{}", self.stream, self.id)
    }
}

struct Page {
    records: Vec<Record>,
    is_current: bool,
}

pub struct Kinesis {
    client: aws_sdk_kinesis::Client,
    streams: Vec<String>,
    initial_position: String,
    most_records: Option<u64>,
    per_fetch: u64,
    fails_on_loss: bool,
    /// When each shard may be read again.
    rested: parking_lot::Mutex<BTreeMap<String, tokio::time::Instant>>,
}

fn parse(position: Option<&BrokerPosition>) -> Result<Marks> {
    position
        .iter()
        .flat_map(|it| &it.offsets)
        .map(|(key, mark)| Ok((key.clone(), serde_json::from_str(mark)?)))
        .collect()
}

fn is_after(record: &Record, sequence: &str) -> bool {
    (record.sequence_number().len(), record.sequence_number()) > (sequence.len(), sequence)
}

fn arrival(record: &Record) -> Option<i64> {
    record.approximate_arrival_timestamp()?.to_millis().ok()
}

impl Kinesis {
    pub fn new(worker: &Worker, options: &Options, revealed: &Revealed) -> Result<Self> {
        let kinesis = Self {
            streams: options.require("streamName")?.split(',').map(|name| name.trim().to_owned()).collect(),
            initial_position: options.text("initialPosition").unwrap_or("latest").to_owned(),
            most_records: options.number("maxRecordsPerTrigger", 1)?,
            per_fetch: options.number("maxRecordsPerFetch", 1)?.unwrap_or(MAX_FETCH).min(MAX_FETCH),
            fails_on_loss: options.flag("failOnDataLoss")?.unwrap_or(true),
            rested: Default::default(),
            client: aws::kinesis(worker, revealed)?,
        };
        kinesis.start().map(|_| kinesis)
    }

    /// The time at which a new stream starts. `None` for the beginning.
    fn start(&self) -> Result<Option<i64>> {
        let at_time = || {
            let given: BTreeMap<String, String> =
                serde_json::from_str(&self.initial_position).ok().filter(|given: &BTreeMap<_, _>| given.len() == 1)?;
            Some(parse_timestamp(given.get("at_timestamp")?)?.instant(Zone::UTC) / 1000)
        };
        let invalid = || {
            Error::invalid(
                r#"`initialPosition` must be latest, trim_horizon, or like {"at_timestamp": "2024-03-01 12:00:00"}"#,
            )
        };
        match self.initial_position.to_lowercase().as_str() {
            "latest" => Ok(Some(now_millis())),
            "trim_horizon" | "earliest" => Ok(None),
            _ => at_time().map(Some).ok_or_else(invalid),
        }
    }

    async fn shards(&self) -> Result<Vec<Shard>> {
        let mut shards = Vec::new();
        for stream in &self.streams {
            let mut request = Some(self.client.list_shards().stream_name(stream));
            while let Some(next) = request {
                let page = next
                    .send()
                    .await
                    .map_err(|error| aws::error(error).context(format!("the Kinesis stream `{stream}`")))?;
                shards.extend(page.shards().iter().map(|shard| {
                    Shard {
                        stream: stream.clone(),
                        id: shard.shard_id().to_owned(),
                        parents: [shard.parent_shard_id(), shard.adjacent_parent_shard_id()]
                            .iter()
                            .flatten()
                            .map(|id| format!("{stream}/{id}"))
                            .collect(),
                        is_closed: shard
                            .sequence_number_range()
                            .is_some_and(|range| range.ending_sequence_number().is_some()),
                        origin: shard.sequence_number_range().map(|range| range.starting_sequence_number().to_owned()),
                        hashes: shard.hash_key_range().filter(|_| shard.parent_shard_id().is_some()).and_then(
                            |range| {
                                Some(range.starting_hash_key().parse().ok()?..=range.ending_hash_key().parse().ok()?)
                            },
                        ),
                        iterator: None,
                    }
                }));
                request = page.next_token().map(|token| self.client.list_shards().next_token(token));
            }
        }
        Ok(shards)
    }

    /// Of the marks that `time` gives one for, the first whose time is older than its stream's oldest records.
    async fn first_expired(
        &self,
        marks: &Marks,
        time: impl Fn(&Mark) -> Option<i64>,
    ) -> Result<Option<(String, String)>> {
        let oldest = marks
            .iter()
            .filter_map(|(key, mark)| Some((time(mark)?, key)))
            .filter(|(time, _)| *time < now_millis() - 24 * HOUR);
        let mut horizons = BTreeMap::new();
        for (time, key) in oldest.collect::<Vec<_>>() {
            let stream = key.split('/').next().unwrap_or_default();
            if !horizons.contains_key(stream) {
                let answer =
                    self.client.describe_stream_summary().stream_name(stream).send().await.map_err(aws::error)?;
                let hours = answer.stream_description_summary().map_or(24, |summary| summary.retention_period_hours());
                horizons.insert(stream, now_millis() - i64::from(hours) * HOUR);
            }
            let show = |millis: i64| DateTime::from_secs(millis / 1000).to_string();
            if time < horizons[stream] {
                return Ok(Some((key.clone(), format!("from {} to {}", show(time), show(horizons[stream])))));
            }
        }
        Ok(None)
    }

    async fn iterator(&self, shard: &Shard, mark: &Mark) -> Result<Option<String>> {
        let request = self.client.get_shard_iterator().stream_name(&shard.stream).shard_id(&shard.id);
        let quiet_since = mark
            .is_current
            .then_some(mark.upto - CLOCK_MARGIN)
            .filter(|since| mark.newest.is_none_or(|newest| newest < *since));
        let request = match (&mark.last, mark.from.max(quiet_since)) {
            (Some(last), _) if quiet_since.is_none() => {
                request.shard_iterator_type(ShardIteratorType::AfterSequenceNumber).starting_sequence_number(last)
            }
            (_, Some(from)) => {
                request.shard_iterator_type(ShardIteratorType::AtTimestamp).timestamp(DateTime::from_millis(from))
            }
            (_, None) => request.shard_iterator_type(ShardIteratorType::TrimHorizon),
        };
        Ok(request.send().await.map_err(aws::error)?.shard_iterator)
    }

    /// One read, no sooner than the shard allows.
    async fn records(&self, key: &str, iterator: Option<String>, limit: u64) -> Result<GetRecordsOutput> {
        let began = tokio::time::Instant::now();
        loop {
            let rested = self.rested.lock().get(key).copied();
            tokio::time::sleep_until(rested.unwrap_or(began)).await;
            let asked = tokio::time::Instant::now();
            let answer =
                self.client.get_records().set_shard_iterator(iterator.clone()).limit(limit as i32).send().await;
            let is_throttled = |error: &GetRecordsError| error.is_provisioned_throughput_exceeded_exception();
            let (pause, is_refused) = match &answer {
                Ok(page) => {
                    let bytes: usize = page.records.iter().map(|record| record.data.as_ref().len()).sum();
                    (Duration::from_secs_f64(bytes as f64 / BYTES_A_SECOND), false)
                }
                Err(error) if error.as_service_error().is_some_and(is_throttled) => {
                    (asked.elapsed() + POLL_INTERVAL, true)
                }
                Err(_) => (Duration::ZERO, false),
            };
            self.rested.lock().insert(key.to_owned(), asked + CALL_PAUSE + pause);
            if !is_refused || began.elapsed() > THROTTLED_TIME {
                return answer.map_err(|error| aws::error(error).context(key));
            }
        }
    }

    /// Leaves the shard without an iterator if it has ended.
    async fn page(&self, shard: &mut Shard, mark: &Mark, limit: u64) -> Result<Page> {
        let (key, known) = (shard.key(), shard.iterator.take().or_else(|| mark.iterator.clone()));
        let resumed = if known.is_some() { self.records(&key, known, limit).await.ok() } else { None };
        let mut answer = match resumed {
            Some(answer) => answer,
            None => self.records(&key, self.iterator(shard, mark).await?, limit).await?,
        };
        shard.iterator = answer.next_shard_iterator;
        // A page may be empty long before a shard's end, and a closed shard's last records must come before its children's.
        let is_short = answer.records.is_empty() || (!shard.is_closed && (answer.records.len() as u64) < limit);
        // A start by time may come before the last record that was read.
        answer.records.retain(|record| mark.last.as_ref().is_none_or(|last| is_after(record, last)));
        Ok(Page { is_current: is_short && answer.millis_behind_latest.unwrap_or(0) == 0, records: answer.records })
    }

    /// Reads the shards in turn, a page at a time. Returns how many were left before their end.
    async fn read(
        &self,
        job: &FlowJob,
        shards: Vec<Shard>,
        ceiling: Option<&Marks>,
        marks: &mut Marks,
        spool: &mut Spool,
    ) -> Result<usize> {
        let mut left = self.most_records.filter(|_| !job.task.unlimited).unwrap_or(u64::MAX);
        let mut open: VecDeque<_> = shards.into_iter().filter(|shard| !marks[&shard.key()].done).collect();
        open.make_contiguous().sort_by_key(|shard| marks[&shard.key()].upto);
        let until = if job.task.continuous { now_millis() } else { job.task.update_start / 1000 };
        while !open.is_empty() && left > 0 && !spool.is_full() {
            let keys: Vec<_> = open.iter().map(Shard::key).collect();
            let (mut free, waiting): (Vec<_>, Vec<_>) =
                open.drain(..).partition(|shard| !shard.parents.iter().any(|it| keys.contains(it)));
            open.extend(free.drain(free.len().min(SHARDS_AT_ONCE).min(left as usize)..).chain(waiting));
            let (limit, now) = (self.per_fetch.min(left / free.len().max(1) as u64), now_millis());
            let pages = futures::future::try_join_all(
                free.iter_mut().map(|shard| self.page(shard, &marks[&shard.key()], limit)),
            )
            .await?;
            for (shard, mut page) in free.into_iter().zip(pages) {
                let (mark, fetched) = (marks.entry(shard.key()).or_default(), page.records.len());
                if let Some(ceiling) = ceiling {
                    let last = ceiling.get(&shard.key()).and_then(|mark| mark.last.as_deref()).unwrap_or_default();
                    page.records.retain(|record| !is_after(record, last));
                }
                let is_at_ceiling = page.records.len() < fetched;
                let newest = page.records.last().and_then(arrival);
                mark.last = page.records.last().map(|record| record.sequence_number().to_owned()).or(mark.last.take());
                mark.first = mark.first.or(page.records.first().and_then(arrival));
                mark.upto = if page.is_current && !is_at_ceiling { now } else { newest.unwrap_or(mark.upto) };
                mark.done = shard.iterator.is_none() && !is_at_ceiling;
                mark.newest = newest.or(mark.newest);
                mark.is_current = page.is_current && !is_at_ceiling && (mark.last.is_none() || mark.newest.is_some());
                mark.iterator = shard.iterator.clone().filter(|_| !is_at_ceiling);
                left = left.saturating_sub(page.records.len() as u64);
                add_rows(&shard, &page.records, spool)?;
                if !mark.done
                    && !page.is_current
                    && !is_at_ceiling
                    && (shard.is_closed || newest.is_none_or(|newest| newest <= until))
                {
                    open.push_back(shard);
                }
            }
        }
        Ok(open.len())
    }
}

#[async_trait]
impl Connection for Kinesis {
    async fn fetch(&mut self, job: &FlowJob, standing: &Standing, mut spool: Spool) -> Result<Fetched> {
        let before = standing.before.as_ref();
        let ceiling = standing.ceiling.as_ref().map(|ceiling| parse(Some(ceiling))).transpose()?;
        let (mut known, shards) = (parse(before)?, self.shards().await?);
        for shard in &shards {
            let is_other = |mark: &Mark| {
                (mark.done && !shard.is_closed)
                    || mark.origin.as_ref().is_some_and(|own| shard.origin.as_ref() != Some(own))
            };
            if known.get(&shard.key()).is_some_and(is_other) {
                let problem = format!("the Kinesis stream `{}` was deleted and made again", shard.stream);
                if self.fails_on_loss {
                    return Err(Error::failed(problem)
                        .with_help("set failOnDataLoss => false to read the new one from its start"));
                }
                job.notes.warn(problem);
                known.retain(|key, _| key.split('/').next() != Some(&shard.stream));
            }
        }
        if let Some((shard, range)) = self.first_expired(&known, |mark| (!mark.done).then_some(mark.upto)).await? {
            let problem = format!("any records that reached {shard} {range} expired before they were read");
            if self.fails_on_loss {
                return Err(
                    Error::failed(problem).with_help("set failOnDataLoss => false to go on from the oldest record")
                );
            }
            job.notes.warn(problem);
        }
        let new =
            Mark { from: if before.is_some() { None } else { self.start()? }, upto: now_millis(), ..Mark::default() };
        let mut marks: Marks = shards
            .iter()
            .map(|shard| {
                (shard.key(), Mark { origin: shard.origin.clone(), ..known.get(&shard.key()).unwrap_or(&new).clone() })
            })
            .collect();
        let behind = self.read(job, shards, ceiling.as_ref(), &mut marks, &mut spool).await?;
        let is_idle = |(key, mark): (&String, &Mark)| {
            known.get(key).is_some_and(|old| old.done == mark.done && mark.upto - old.upto < HEARTBEAT)
        };
        let mut position = before.cloned().unwrap_or_default();
        if !spool.is_empty() || !marks.iter().all(is_idle) {
            // A shard that has expired is forgotten, unless a full refresh would miss its records.
            let expired = known.iter().filter(|(key, mark)| !marks.contains_key(*key) && mark.first.is_some()).take(1);
            let expired: Vec<_> =
                expired.map(|(key, mark)| (key.clone(), Mark { done: true, ..mark.clone() })).collect();
            position.offsets = marks
                .into_iter()
                .chain(expired)
                .map(|(key, mark)| Ok((key, serde_json::to_string(&mark)?)))
                .collect::<Result<_>>()?;
        }
        Ok(Fetched { spool, position, more: behind > 0, backlog: behind as u64 })
    }

    async fn wait(&mut self, _: &FlowJob, before: Option<&BrokerPosition>) -> Result<()> {
        let (marks, mut shards) = (parse(before)?, self.shards().await?);
        shards.retain(|shard| !marks.get(&shard.key()).is_some_and(|mark| mark.done));
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            for shard in &mut shards {
                let Some(mark) = marks.get(&shard.key()).filter(|mark| now_millis() - mark.upto < HEARTBEAT) else {
                    return Ok(());
                };
                if !self.page(shard, mark, 1).await?.records.is_empty() || shard.iterator.is_none() {
                    return Ok(());
                }
            }
        }
    }

    async fn lost(&mut self, before: &BrokerPosition) -> Result<Option<String>> {
        let (marks, start) = (parse(Some(before))?, self.start()?);
        if let Some((shard, _)) = marks.iter().find(|(_, mark)| mark.first.is_some() && mark.first < start) {
            return Ok(Some(format!("records of {shard} were read that lie before `initialPosition`")));
        }
        Ok(self
            .first_expired(&marks, |mark| mark.first)
            .await?
            .map(|(shard, range)| format!("the records of {shard} {range} have expired")))
    }
}

#[derive(Message)]
struct Aggregate {
    #[prost(string, repeated, tag = "1")]
    keys: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    hashes: Vec<String>,
    #[prost(message, repeated, tag = "3")]
    parts: Vec<Part>,
}

#[derive(Message)]
struct Part {
    #[prost(uint64, tag = "1")]
    key: u64,
    #[prost(uint64, optional, tag = "2")]
    hash: Option<u64>,
    #[prost(bytes = "vec", tag = "3")]
    data: Vec<u8>,
}

/// A record's partition key and data, or those of the records that it aggregates.
fn parts(shard: &Shard, record: &Record) -> Vec<(String, Vec<u8>)> {
    let data = record.data().as_ref();
    let unpack = || {
        let body = data.strip_prefix(AGGREGATE_MARK)?.split_last_chunk::<16>()?.0;
        let Aggregate { keys, hashes, mut parts } =
            Aggregate::decode(body).ok().filter(|aggregate| !aggregate.parts.is_empty())?;
        // After a reshard an aggregate may land in a shard that some of its records do not belong in. The library, whose
        // aggregates have the key `a`, sends those again.
        if let Some(range) = shard.hashes.as_ref().filter(|_| record.partition_key() == "a") {
            let hash = |part: &Part| match part.hash {
                Some(place) => hashes.get(place as usize)?.parse().ok(),
                None => Some(u128::from_be_bytes(Md5::digest(keys.get(part.key as usize)?).into())),
            };
            parts.retain(|part| hash(part).is_none_or(|hash| range.contains(&hash)));
        }
        parts
            .into_iter()
            .map(|part| Some((keys.get(part.key as usize)?.clone(), part.data)))
            .collect::<Option<Vec<_>>>()
    };
    unpack().unwrap_or_else(|| vec![(record.partition_key().to_owned(), data.to_vec())])
}

fn add_rows(shard: &Shard, records: &[Record], spool: &mut Spool) -> Result<()> {
    let rows: Vec<_> =
        records.iter().flat_map(|record| parts(shard, record).into_iter().map(move |part| (record, part))).collect();
    let repeated = |text: &str| Arc::new(StringArray::from_iter_values(std::iter::repeat_n(text, rows.len())));
    spool.push(vec![
        Arc::new(StringArray::from_iter_values(rows.iter().map(|(_, (key, _))| key))),
        Arc::new(BinaryArray::from_iter_values(rows.iter().map(|(_, (_, data))| data))),
        repeated(&shard.stream),
        repeated(&shard.id),
        Arc::new(StringArray::from_iter_values(rows.iter().map(|(record, _)| record.sequence_number()))),
        Arc::new(
            rows.iter().map(|(record, _)| arrival(record)?.checked_mul(1000)).collect::<TimestampMicrosecondArray>(),
        ),
    ])
}
