//! Reads ranges of offsets into rows. Offsets may have gaps, left by compaction and by transactions.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use alluvium_core::{Result, rows};
use arrow::array::*;
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Fields, SchemaRef};
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset, Timestamp, TopicPartitionList};
use tokio_util::sync::CancellationToken;

use super::ByTopic;
use super::client::Client;
use crate::sources::brokers::Spool;

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 2 << 20;

fn header_fields() -> Fields {
    vec![rows::field("key", DataType::Utf8), rows::field("value", DataType::Binary)].into()
}

pub fn columns(with_headers: bool) -> SchemaRef {
    let always = [
        ("key", DataType::Binary),
        ("value", DataType::Binary),
        ("topic", DataType::Utf8),
        ("partition", DataType::Int32),
        ("offset", DataType::Int64),
        ("timestamp", rows::timestamp()),
        ("timestampType", DataType::Int32),
    ];
    let headers = with_headers.then(|| ("headers", rows::list(DataType::Struct(header_fields()))));
    rows::schema(always.into_iter().chain(headers).map(|(name, data_type)| rows::field(name, data_type)))
}

/// Consecutive messages of one partition.
#[derive(Default)]
struct Run {
    partition: i32,
    keys: BinaryBuilder,
    values: BinaryBuilder,
    offsets: Vec<i64>,
    times: Vec<Option<i64>>,
    time_types: Vec<i32>,
    header_counts: Vec<usize>,
    header_keys: StringBuilder,
    header_values: BinaryBuilder,
}

impl Run {
    fn push(&mut self, message: &BorrowedMessage, with_headers: bool) {
        self.partition = message.partition();
        self.keys.append_option(message.key());
        self.values.append_option(message.payload());
        self.offsets.push(message.offset());
        self.times.push(message.timestamp().to_millis().and_then(|millis| millis.checked_mul(1000)));
        self.time_types.push(match message.timestamp() {
            Timestamp::NotAvailable => -1,
            Timestamp::CreateTime(_) => 0,
            Timestamp::LogAppendTime(_) => 1,
        });
        let mut count = 0;
        if with_headers {
            super::native::each_header(message, |name, value| {
                self.header_keys.append_value(name);
                self.header_values.append_option(value);
                count += 1;
            });
        }
        self.header_counts.push(count);
    }

    fn is_full(&self) -> bool {
        let bytes = [&self.keys, &self.values, &self.header_values].map(|column| column.values_slice().len());
        self.offsets.len() >= BATCH_ROWS || bytes.iter().sum::<usize>() >= BATCH_BYTES
    }

    fn flush(&mut self, topic: &str, spool: &mut Spool) -> Result<()> {
        let mut run = std::mem::take(self);
        let count = run.offsets.len();
        let headers = StructArray::try_new(
            header_fields(),
            vec![Arc::new(run.header_keys.finish()), Arc::new(run.header_values.finish())],
            None,
        )?;
        let (item, lengths) =
            (rows::element(headers.data_type().clone()), OffsetBuffer::from_lengths(run.header_counts));
        spool.push(vec![
            Arc::new(run.keys.finish()),
            Arc::new(run.values.finish()),
            Arc::new(StringArray::from_iter_values(std::iter::repeat_n(topic, count))),
            Arc::new(Int32Array::from_value(run.partition, count)),
            Arc::new(Int64Array::from(run.offsets)),
            Arc::new(TimestampMicrosecondArray::from(run.times)),
            Arc::new(Int32Array::from(run.time_types)),
            Arc::new(ListArray::try_new(item, lengths, Arc::new(headers), None)?),
        ])
    }
}

/// Reads until the ranges are empty or the spool is full. Each range's start moves along.
pub fn read(client: &Client, batch: &mut ByTopic, spool: &mut Spool, stop: &CancellationToken) -> Result<()> {
    for (topic, ranges) in batch {
        let outcome = read_topic(client, topic, ranges, spool, stop);
        client.consumer.unassign()?;
        outcome?;
    }
    Ok(())
}

/// One topic at a time, because librdkafka's notice of a partition's end reaches us without the topic.
fn read_topic(
    client: &Client,
    topic: &str,
    ranges: &mut BTreeMap<i32, Range<i64>>,
    spool: &mut Spool,
    stop: &CancellationToken,
) -> Result<()> {
    let list = |starts: &mut dyn Iterator<Item = (i32, i64)>| {
        TopicPartitionList::from_topic_map(
            &starts.map(|(id, start)| ((topic.to_owned(), id), Offset::Offset(start))).collect(),
        )
    };
    let (consumer, with_headers) = (&client.consumer, spool.schema().column_with_name("headers").is_some());
    let assigned =
        list(&mut ranges.iter().filter(|(_, range)| !range.is_empty()).map(|(id, range)| (*id, range.start)))?;
    consumer.assign(&assigned)?;
    let (mut open, mut run, mut heard) = (assigned.count(), Run::default(), Instant::now());
    while open > 0 && !spool.is_full() && !stop.is_cancelled() {
        let (partition, message) = match consumer.poll(Duration::from_millis(100)) {
            Some(Ok(message)) => (message.partition(), Some(message)),
            Some(Err(KafkaError::PartitionEOF(partition))) => (partition, None),
            Some(Err(error)) if !is_hiccup(&error) => return Err(client.explain(error)),
            _ if heard.elapsed() > client.timeout * 3 => {
                return Err(client.explain(format!("no message of `{topic}` arrives")));
            }
            _ => continue,
        };
        heard = Instant::now();
        let Some(range) = ranges.get_mut(&partition).filter(|range| !range.is_empty()) else { continue };
        match message {
            Some(message) if message.offset() >= range.end => range.start = range.end,
            Some(message) if message.offset() < range.start => continue,
            Some(message) => {
                if run.is_full() || run.partition != partition {
                    run.flush(topic, spool)?;
                }
                run.push(&message, with_headers);
                range.start = message.offset() + 1;
            }
            // A replica that lags ends before the offset that its leader gave, and sends the rest later.
            None => range.start = consumer.context().take_end().unwrap_or(range.start).clamp(range.start, range.end),
        }
        if range.is_empty() {
            open -= 1;
            consumer.incremental_unassign(&list(&mut [(partition, range.end)].into_iter())?)?;
        }
    }
    run.flush(topic, spool)
}

/// librdkafka connects again by itself, and no group is joined.
fn is_hiccup(error: &KafkaError) -> bool {
    matches!(
        error.rdkafka_error_code(),
        Some(Code::BrokerTransportFailure | Code::AllBrokersDown | Code::Resolve | Code::GroupAuthorizationFailed)
    )
}
