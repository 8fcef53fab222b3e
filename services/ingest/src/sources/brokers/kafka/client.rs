//! A librdkafka consumer, set up from Spark's options. It joins no group and commits no offsets. All its calls block.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

use alluvium_core::{Error, Result, reach};
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};
use regex::Regex;

use crate::secrets::Revealed;

const TIMEOUT: Duration = Duration::from_secs(10);

/// What exactly-once reading rests on.
const FIXED: &[(&str, &str)] = &[
    ("enable.auto.commit", "false"),
    ("auto.offset.reset", "error"),
    ("enable.partition.eof", "true"),
    ("allow.auto.create.topics", "false"),
];
/// For producers too. OpenSSL is built in, and would not know where this system keeps its authorities.
const COMMON: &[(&str, &str)] = &[("client.id", "alluvium"), ("ssl.ca.location", "probe")];

const DEFAULTS: &[(&str, &str)] = &[
    ("group.id", "alluvium"),
    ("isolation.level", "read_committed"),
    // Messages are fetched only when they are known to be there, and a fetch that waits holds up the next request.
    ("fetch.wait.max.ms", "20"),
    ("fetch.queue.backoff.ms", "10"),
    ("queued.max.messages.kbytes", "16384"),
];
/// These would let a pipeline run programs on the worker.
const REFUSED: &[&str] = &["plugin.", "sasl.kerberos.", "ssl.engine.", "ssl.providers"];

/// Options of the Java client, each with librdkafka's name for it. One without cannot change what is read.
const JAVA_NAMES: &[(&str, Option<&str>)] = &[
    ("request.timeout.ms", Some("socket.timeout.ms")),
    ("receive.buffer.bytes", Some("socket.receive.buffer.bytes")),
    ("send.buffer.bytes", Some("socket.send.buffer.bytes")),
    ("fetch.max.wait.ms", Some("fetch.wait.max.ms")),
    ("max.poll.records", None),
    ("default.api.timeout.ms", None),
    ("ssl.protocol", None),
    ("ssl.enabled.protocols", None),
    ("metric.reporters", None),
    ("exclude.internal.topics", None),
];

/// A topic and a partition.
pub type Partition = (String, i32);

/// Keeps librdkafka's last complaint, which says more than the error of the call that then times out.
#[derive(Default)]
pub struct Context(Mutex<Option<(bool, String)>>, Mutex<Option<i64>>);

impl Context {
    /// The offset at which the partition ended whose end was just polled. The crate passes it on only in the notice's text.
    pub fn take_end(&self) -> Option<i64> {
        self.1.lock().take()
    }
}

impl ClientContext for Context {
    fn log(&self, _: RDKafkaLogLevel, _: &str, _: &str) {}

    fn error(&self, error: KafkaError, reason: &str) {
        match error.rdkafka_error_code() {
            Some(Code::AllBrokersDown) => {}
            Some(Code::PartitionEOF) => {
                *self.1.lock() =
                    reason.split_once("at offset ").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok())
            }
            code => *self.0.lock() = Some((matches!(code, Some(Code::Authentication | Code::SSL)), reason.to_owned())),
        }
    }
}

impl ConsumerContext for Context {}

pub struct Client {
    pub consumer: BaseConsumer<Context>,
    servers: String,
    /// The one that last told of the partitions.
    broker: AtomicI32,
    pub timeout: Duration,
}

impl Client {
    pub fn new(options: &Revealed, timeout: Option<Duration>) -> Result<Self> {
        let config = Self::config(options, &[DEFAULTS, FIXED].concat())?;
        let consumer = config.create_with_context(Context::default()).map_err(Self::refused)?;
        let servers = config.get("bootstrap.servers").unwrap_or_default().to_owned();
        Ok(Self { consumer, servers, broker: 0.into(), timeout: timeout.unwrap_or(TIMEOUT) })
    }

    pub fn config(options: &Revealed, defaults: &[(&str, &str)]) -> Result<ClientConfig> {
        let servers = options
            .get("bootstrapServers")
            .ok_or_else(|| Error::invalid("the option `bootstrapServers` is missing"))?;
        let mut config: ClientConfig =
            COMMON.iter().chain(defaults).map(|(name, value)| (name.to_string(), value.to_string())).collect();
        check_reach("bootstrap.servers", servers)?;
        config.set("bootstrap.servers", servers);
        for (name, value) in
            options.values.iter().filter_map(|(name, value)| Some((name.strip_prefix("kafka.")?, value)))
        {
            if FIXED.iter().any(|fixed| fixed.0 == name && fixed.1 != value)
                || REFUSED.iter().any(|start| name.starts_with(start))
            {
                return Err(Error::invalid(format!("the option `kafka.{name}` cannot be set")));
            } else if name == "sasl.jaas.config" {
                config
                    .set("sasl.username", from_jaas(value, "username")?)
                    .set("sasl.password", from_jaas(value, "password")?);
            } else if let Some((_, own)) = JAVA_NAMES.iter().find(|(java, _)| *java == name) {
                // For Java, -1 is the system's default.
                own.filter(|_| value != "-1").into_iter().for_each(|own| _ = config.set(own, value));
            } else if name == "ssl.endpoint.identification.algorithm" && value.is_empty() {
                config.set(name, "none");
            } else {
                check_reach(name, value)?;
                config.set(name, value);
            }
        }
        if config.get("ssl.ca.pem").is_some() && options.get("kafka.ssl.ca.location").is_none() {
            config.remove("ssl.ca.location");
        }
        Ok(config)
    }

    /// For an error in making a client.
    pub fn refused(error: KafkaError) -> Error {
        match error {
            KafkaError::ClientConfig(_, why, name, _) => {
                Error::invalid(format!("the option `kafka.{name}` cannot be used: {why}"))
                    .with_help("use librdkafka's names and values")
            }
            other => Error::invalid(other.to_string()),
        }
    }

    /// Refused credentials and missing rights are the user's to fix. Anything else may pass.
    pub fn explain(&self, error: impl std::fmt::Display) -> Error {
        (0..100).take_while(|_| self.consumer.poll(Duration::from_millis(1)).is_some()).for_each(drop);
        let (is_refusal, reason) =
            self.consumer.context().0.lock().take().unwrap_or_else(|| (false, error.to_string()));
        let message = format!("Kafka at {}: {reason}", self.servers);
        if is_refusal || reason.contains("uthorization") { Error::failed(message) } else { Error::unavailable(message) }
    }

    /// The partitions of one topic, or of all that can be read.
    pub fn partitions(&self, topic: Option<&str>) -> Result<Vec<Partition>> {
        let (metadata, mut found) =
            (self.consumer.fetch_metadata(topic, self.timeout).map_err(|error| self.explain(error))?, Vec::new());
        let brokers = || metadata.brokers().iter().map(|broker| broker.id());
        self.broker.store(
            brokers().find(|id| *id == metadata.orig_broker_id()).or(brokers().next()).unwrap_or(0),
            Ordering::Relaxed,
        );
        for listed in metadata.topics() {
            match listed.error().map(Code::from) {
                None => {
                    found.extend(listed.partitions().iter().map(|partition| (listed.name().to_owned(), partition.id())))
                }
                Some(_) if topic.is_none() => {}
                Some(Code::UnknownTopicOrPartition | Code::UnknownTopic | Code::InvalidTopic) => {
                    return Err(Error::failed(format!("Kafka at {} has no topic `{}`", self.servers, listed.name())));
                }
                Some(code) => return Err(self.explain(format!("the topic `{}`: {code}", listed.name()))),
            }
        }
        Ok(found)
    }

    /// The id of the cluster under the empty name, and that of each topic that has one.
    pub fn ids(&self, topics: &[&String]) -> Result<BTreeMap<String, String>> {
        let ids = if topics.is_empty() {
            Some(BTreeMap::new())
        } else {
            super::native::topic_ids(self.consumer.client(), self.timeout, self.broker.load(Ordering::Relaxed), topics)
        };
        let mut ids = ids.ok_or_else(|| self.explain("it does not say which topics it has"))?;
        ids.extend(self.consumer.client().fetch_cluster_id(Duration::ZERO).map(|id| (String::new(), id)));
        Ok(ids)
    }

    /// For each partition, the offset of its `Beginning` or `End`, or of its first message from a time on.
    /// The end is that of committed transactions. A partition with no message since the time is left out.
    pub fn offsets(&self, partitions: &[Partition], of: Offset) -> Result<BTreeMap<Partition, i64>> {
        if partitions.is_empty() {
            return Ok(BTreeMap::new());
        }
        let asked =
            TopicPartitionList::from_topic_map(&partitions.iter().map(|partition| (partition.clone(), of)).collect())?;
        let answer = self.consumer.offsets_for_times(asked, self.timeout).map_err(|error| self.explain(error))?;
        let mut found = BTreeMap::new();
        for element in answer.elements() {
            element.error().map_err(|error| self.explain(error))?;
            match (element.offset(), of) {
                (Offset::Offset(offset), _) => {
                    _ = found.insert((element.topic().to_owned(), element.partition()), offset)
                }
                (_, Offset::Offset(_)) => {}
                _ => {
                    return Err(self.explain(format!(
                        "{}/{} has no offsets yet",
                        element.topic(),
                        element.partition()
                    )));
                }
            }
        }
        Ok(found)
    }
}

/// For the settings that name hosts or files.
fn check_reach(name: &str, value: &str) -> Result<()> {
    if matches!(name, "bootstrap.servers" | "metadata.broker.list") || name.ends_with(".url") {
        value.split([',', ' ']).filter(|host| !host.is_empty()).try_for_each(|host| reach::check_host(host, 9092))
    } else if (name.ends_with(".location") && value != "probe") || name.ends_with(".file") {
        reach::check_path(&std::path::absolute(value)?.to_string_lossy())
    } else {
        Ok(())
    }
}

/// A setting of Java's `PlainLoginModule required username="a" password="b";`.
fn from_jaas(text: &str, name: &str) -> Result<String> {
    let setting = Regex::new(&format!(r#"\b{name}\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'([^']*)')"#))?;
    let value = setting.captures(text).and_then(|found| found.get(1).or(found.get(2)));
    let value = value.ok_or_else(|| {
        Error::invalid(format!("`kafka.sasl.jaas.config` has no {name}; only PLAIN and SCRAM are supported"))
    })?;
    Ok(Regex::new(r#"\\(["\\])"#)?.replace_all(value.as_str(), "$1").into_owned())
}
