//! Sending rows to Kafka, a delivery in one transaction. The ordinal is the offset that a consumer group commits in it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use alluvium_core::{Error, Result, rows};
use alluvium_pipeline::options::Options;
use alluvium_worker::FlowJob;
use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, RecordBatch};
use arrow::datatypes::{DataType, Int32Type, SchemaRef};
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord, Producer};
use rdkafka::{Offset, TopicPartitionList};

use super::{Parcel, Sink};
use crate::secrets::Revealed;
use crate::sources::KafkaClient as Client;

const MESSAGES_AT_ONCE: usize = 8192;
const SETTINGS: &[(&str, &str)] = &[
    ("enable.idempotence", "true"),
    // Keys go to the partitions that Java's producer would choose.
    ("partitioner", "murmur2_random"),
    ("message.timeout.ms", "20000"),
    ("transaction.timeout.ms", "300000"),
];

/// By the id of each sink's table. One that has failed is not put back.
#[derive(Clone, Default)]
pub(super) struct Producers(Arc<Mutex<HashMap<String, Arc<Link>>>>);

struct Link {
    options: Vec<(String, String)>,
    /// In the consumer group of the sink.
    client: Client,
    producer: FutureProducer,
    has_transactions: bool,
}

pub(super) struct Topics<'a> {
    pub options: &'a Options,
    pub producers: &'a Producers,
}

impl Link {
    /// Starting transactions ends any that an earlier producer has left open.
    fn open(mut options: Revealed, id: &str, topic: &str, wants_transactions: bool) -> Result<Self> {
        let given = options.values.clone();
        let id = options.get("kafka.transactional.id").unwrap_or(id).to_owned();
        options.values.retain(|(name, _)| name != "kafka.transactional.id");
        options.values.push(("kafka.group.id".to_owned(), id.clone()));
        let (client, mut config) = (Client::new(&options, None)?, Client::config(&options, SETTINGS)?);
        client
            .partitions(Some(topic))
            .map(drop)
            .or_else(|error| if error.is_passing() { Err(error) } else { Ok(()) })?;
        config.remove("group.id");
        let create = |config: &rdkafka::ClientConfig| config.create::<FutureProducer>().map_err(Client::refused);
        if wants_transactions {
            let producer = create(config.clone().set("transactional.id", id))?;
            match producer.init_transactions(client.timeout) {
                Ok(()) => return Ok(Self { options: given, client, producer, has_transactions: true }),
                Err(error) if matches!(code(&error), Some(Code::UnsupportedFeature | Code::UnsupportedVersion)) => {}
                Err(error) => {
                    return Err(client
                        .explain(error)
                        .with_help("if it allows no transactions, set the option transactional 'false'"));
                }
            }
        }
        Ok(Self { options: given, producer: create(&config)?, client, has_transactions: false })
    }

    fn explain(&self, error: KafkaError) -> Error {
        let is_refusal = matches!(
            code(&error),
            Some(
                Code::MessageSizeTooLarge
                    | Code::UnknownPartition
                    | Code::UnknownTopic
                    | Code::UnknownTopicOrPartition
                    | Code::InvalidTopic
                    | Code::InvalidRecord
            )
        );
        if is_refusal { Error::failed(format!("Kafka refuses a message: {error}")) } else { self.client.explain(error) }
    }

    fn place(topic: &str, offset: Offset) -> Result<TopicPartitionList> {
        Ok(TopicPartitionList::from_topic_map(&[((topic.to_owned(), 0), offset)].into())?)
    }

    /// Returns the last ordinal that was delivered.
    fn begin(&self, topic: &str) -> Result<Option<i64>> {
        if !self.has_transactions {
            return Ok(None);
        }
        let stored = self.client.consumer.committed_offsets(Self::place(topic, Offset::Invalid)?, self.client.timeout);
        let stored = stored
            .and_then(|stored| self.producer.begin_transaction().map(|()| stored))
            .map_err(|error| self.explain(error))?;
        Ok(stored
            .elements()
            .iter()
            .find_map(|it| if let Offset::Offset(next) = it.offset() { Some(next - 1) } else { None }))
    }

    fn commit(&self, topic: &str, last: i64) -> Result<()> {
        let Some(group) = self.client.consumer.group_metadata().filter(|_| self.has_transactions) else {
            return Ok(());
        };
        let (place, time) = (Self::place(topic, Offset::Offset(last + 1))?, 3 * self.client.timeout);
        let sent = self.producer.send_offsets_to_transaction(&place, &group, time);
        sent.and_then(|()| self.producer.commit_transaction(time)).map_err(|error| self.explain(error))
    }
}

fn code(error: &KafkaError) -> Option<Code> {
    if let KafkaError::Transaction(error) = error { Some(error.code()) } else { error.rdkafka_error_code() }
}

async fn blocking<T: Send + 'static>(
    link: &Arc<Link>,
    work: impl FnOnce(&Link) -> Result<T> + Send + 'static,
) -> Result<T> {
    let link = link.clone();
    tokio::task::spawn_blocking(move || work(&link)).await?
}

#[async_trait]
impl Sink for Topics<'_> {
    async fn deliver(&self, job: &FlowJob, parcel: &Parcel) -> Result<()> {
        self.send(job, parcel).await.map_err(Error::without_secrets)
    }
}

impl Topics<'_> {
    async fn send(&self, job: &FlowJob, parcel: &Parcel) -> Result<()> {
        let (options, fixed) = (Revealed::new(self.options)?, self.options.text("topic"));
        check(parcel.schema(), fixed.is_some())?;
        // A delivery that is repeated starts with the same row.
        let Some(first) = parcel.rows_after(None).next().await.transpose()? else { return Ok(()) };
        let first = Messages::new(&first, fixed)?.topic(0)?.to_owned();
        let known = self.producers.0.lock().remove(&parcel.sender).filter(|link| link.options == options.values);
        let (id, topic, wants_transactions) =
            (format!("alluvium-{}", parcel.sender), first.clone(), self.options.flag("transactional")? != Some(false));
        let link = match known {
            Some(link) => link,
            None => {
                tokio::task::spawn_blocking(move || Link::open(options, &id, &topic, wants_transactions)).await??.into()
            }
        };
        if wants_transactions && !link.has_transactions {
            job.notes.warn("the broker has no transactions, so a message may be sent again after a crash");
        }
        let topic = first.clone();
        let reached = blocking(&link, move |link| link.begin(&topic)).await?;
        let mut rows = parcel.rows_after(reached);
        while let Some(rows) = rows.try_next().await? {
            let messages = Messages::new(&rows, fixed)?;
            for start in (0..rows.num_rows()).step_by(MESSAGES_AT_ONCE) {
                let send =
                    |row| link.producer.send_result(messages.record(row)?).map_err(|(error, _)| link.explain(error));
                let sent =
                    (start..rows.num_rows().min(start + MESSAGES_AT_ONCE)).map(send).collect::<Result<Vec<_>>>()?;
                for answer in sent {
                    tokio::time::timeout(Duration::from_secs(600), answer)
                        .await??
                        .map_err(|(error, _)| link.explain(error))?;
                }
            }
        }
        let last = parcel.last().max(reached.unwrap_or(0));
        blocking(&link, move |link| link.commit(&first, last)).await?;
        self.producers.0.lock().insert(parcel.sender.clone(), link);
        Ok(())
    }
}

/// The columns are those of Spark's Kafka sink. Any others are left out.
fn check(schema: &SchemaRef, has_topic: bool) -> Result<()> {
    let header =
        DataType::Struct(vec![rows::field("key", DataType::Utf8), rows::field("value", DataType::Binary)].into());
    let bytes = [DataType::Utf8, DataType::Binary];
    let wanted: [(_, &[DataType], _); 5] = [
        ("value", &bytes, true),
        ("key", &bytes, false),
        ("topic", &bytes[..1], !has_topic),
        ("partition", &[DataType::Int32], false),
        ("headers", &[rows::list(header)], false),
    ];
    for (name, types, is_needed) in wanted {
        let given = rows::position(schema.fields(), name).map(|place| schema.field(place).data_type());
        if given.map_or(is_needed, |given| !types.contains(given)) {
            let types: Vec<_> = types.iter().map(rows::type_name).collect();
            let error = Error::invalid(format!("a Kafka sink needs its column `{name}` to be {}", types.join(" or ")));
            return Err(error.with_help("select to_json(struct(*)) AS value, and give the sink the option `topic`"));
        }
    }
    Ok(())
}

struct Messages<'a> {
    fixed_topic: Option<&'a str>,
    value: Option<BinaryArray>,
    key: Option<BinaryArray>,
    /// The topic, the partition and the headers.
    others: [Option<&'a ArrayRef>; 3],
}

impl<'a> Messages<'a> {
    fn new(rows: &'a RecordBatch, fixed_topic: Option<&'a str>) -> Result<Self> {
        let bytes = |name| {
            let bytes = rows::column(rows, name)
                .ok()
                .map(|column| arrow::compute::cast(column, &DataType::Binary))
                .transpose()?;
            Ok::<_, Error>(bytes.map(|bytes| bytes.as_binary().clone()))
        };
        let others = ["topic", "partition", "headers"].map(|name| rows::column(rows, name).ok());
        Ok(Self { fixed_topic, value: bytes("value")?, key: bytes("key")?, others })
    }

    fn topic(&self, row: usize) -> Result<&'a str> {
        let own =
            self.others[0].filter(|topics| topics.is_valid(row)).map(|topics| topics.as_string::<i32>().value(row));
        self.fixed_topic
            .or(own)
            .ok_or_else(|| Error::failed("a row has NULL for its topic").with_help("give the sink the option `topic`"))
    }

    fn record(&self, row: usize) -> Result<FutureRecord<'_, [u8], [u8]>> {
        let [_, partition, headers] = self.others.map(|column| column.filter(|column| column.is_valid(row)));
        let [payload, key] =
            [&self.value, &self.key].map(|bytes| bytes.as_ref().filter(|it| it.is_valid(row)).map(|it| it.value(row)));
        let headers = headers.map(|headers| {
            let pairs = headers.as_list::<i32>().value(row);
            let pairs = pairs
                .as_struct()
                .column(0)
                .as_string::<i32>()
                .iter()
                .zip(pairs.as_struct().column(1).as_binary::<i32>());
            pairs.fold(OwnedHeaders::new(), |all, (key, value)| {
                all.insert(Header { key: key.unwrap_or_default(), value })
            })
        });
        let partition = partition.map(|numbers| numbers.as_primitive::<Int32Type>().value(row));
        Ok(FutureRecord { topic: self.topic(row)?, partition, payload, key, timestamp: None, headers })
    }
}
