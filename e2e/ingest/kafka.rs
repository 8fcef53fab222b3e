//! Kafka, against librdkafka's mock cluster. That writes no transaction markers and never compacts, so offsets have no gaps.

use std::io::{BufRead, BufReader, Write};
use std::ops::Range;
use std::time::Duration;

use alluvium::host::Part;
use alluvium_api::v1::Role;
use alluvium_store::Stores;
use rdkafka::ClientConfig;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};

use super::{assert_ids, feed_and_kill, wait_for};
use crate::harness::cluster::{Cluster, block_on};
use crate::harness::{PATIENCE, Project, reader};

const IDS: &str = "CAST(CAST(value AS STRING) AS BIGINT) AS id";
const FROM_THE_START: &str = "subscribe => 'events', startingOffsets => 'earliest'";

struct Kafka {
    producer: BaseProducer,
    cluster: MockCluster<'static, DefaultProducerContext>,
    partitions: i32,
}

impl Kafka {
    fn start(partitions: i32) -> Self {
        let cluster = MockCluster::new(2).unwrap();
        cluster.create_topic("events", partitions, 1).unwrap();
        let producer = ClientConfig::new().set("bootstrap.servers", cluster.bootstrap_servers()).create().unwrap();
        Self { producer, cluster, partitions }
    }

    fn send<'a>(&self, records: impl IntoIterator<Item = BaseRecord<'a, str, [u8]>>) {
        records.into_iter().for_each(|record| self.producer.send(record).map_err(|(error, _)| error).unwrap());
        self.producer.flush(PATIENCE).unwrap();
    }

    fn send_values(&self, values: &[&[u8]]) {
        self.send(values.iter().map(|value| BaseRecord::to("events").partition(0).payload(*value)));
    }

    fn send_ids(&self, topic: &str, ids: Range<i64>) {
        let texts: Vec<_> = ids.map(|id| (id as i32 % self.partitions, id.to_string())).collect();
        self.send(
            texts.iter().map(|(partition, text)| BaseRecord::to(topic).partition(*partition).payload(text.as_bytes())),
        );
    }

    fn sql(&self, columns: &str, options: &str) -> String {
        let servers = self.cluster.bootstrap_servers();
        format!(
            "CREATE STREAMING TABLE t AS SELECT {columns} FROM STREAM read_kafka(bootstrapServers => '{servers}', {options})"
        )
    }
}

#[test]
fn kills_lose_and_repeat_no_message() {
    let kafka = Kafka::start(3);
    let project = Project::new(&kafka.sql(IDS, &format!("{FROM_THE_START}, maxOffsetsPerTrigger => 7")));
    let fed = feed_and_kill(&project, &[], |ids| kafka.send_ids("events", ids));
    project.run(&[]);
    assert_ids(&project, 0..fed);
    project.sql("SELECT max(output_rows) AS n FROM system.batches").is("n\n7");
    project.run(&["--full-refresh", "t"]);
    assert_ids(&project, 0..fed);
}

/// The mock shows consumers the messages of aborted transactions too, so this cannot tell whether any is repeated.
#[test]
fn a_sink_loses_no_message_through_kills() {
    let kafka = Kafka::start(3);
    kafka.cluster.create_topic("out", 2, 1).unwrap();
    let servers = kafka.cluster.bootstrap_servers();
    let project = Project::new(&format!(
        "{}; CREATE SINK alerts FORMAT kafka OPTIONS (bootstrapServers '{servers}', topic 'out');
         CREATE FLOW sent AS INSERT INTO alerts BY NAME
         SELECT string(id) AS value, 'k' AS key, array(named_struct('key', 'h', 'value', X'01')) AS headers FROM STREAM(t)",
        kafka.sql(IDS, FROM_THE_START)
    ));
    let received = |columns: &str| {
        let options = format!("bootstrapServers => '{servers}', subscribe => 'out', includeHeaders => true");
        project.sql(&format!("SELECT {columns} FROM read_kafka({options})"))
    };
    kafka.send_ids("events", 900_000..900_005);
    project.run(&[]);
    project.run(&[]);
    received("count(*) AS n, count(DISTINCT partition) AS parts, hex(max(headers[0].value)) AS h")
        .is("n | parts | h\n5 | 1 | 01");

    let fed = feed_and_kill(&project, &[], |ids| kafka.send_ids("events", ids));
    project.run(&[]);
    received("count(DISTINCT value) AS n").is(&format!("n\n{}", fed + 5));
}

#[test]
fn replicas_share_a_large_batch_and_a_table_that_numbers_its_rows_takes_it_alone() {
    let kafka = Kafka::start(3);
    let shared = kafka.sql(&format!("{IDS}, partition"), FROM_THE_START);
    let alone =
        shared.replace("TABLE t", "TABLE numbered (n BIGINT GENERATED ALWAYS AS IDENTITY, id BIGINT, partition INT)");
    let project = Project::new(&format!("{shared}; {alone}"));
    kafka.send_ids("events", 0..9001);
    let project = block_on(async move {
        let others = [Part::Catalog, Part::Transform, Part::Merge];
        let cluster = Cluster::with(&project, Stores::default(), &others, Duration::from_secs(60)).await;
        let _replicas = [cluster.add_ingest(8 << 10).await, cluster.add_ingest(8 << 10).await];
        let count = async || cluster.host.network.replicas(&cluster.host.server, Role::Ingest).await.unwrap().len();
        let both = async {
            while count().await < 2 {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::time::timeout(PATIENCE, both).await.unwrap();
        cluster.run().await;
        cluster.host.close().await;
        project
    });
    // Three batches, since each replica takes 2 MB at the 1 KB that a message is guessed to have. Each has two writers.
    let folder = project.table_folder("t");
    let names = std::fs::read_dir(&folder).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
    assert_eq!((reader::version(&folder), names.filter(|name| name.ends_with(".parquet")).count()), (Some(2), 6));

    kafka.send_ids("events", 9001..9010);
    project.run(&[]);
    assert_ids(&project, 0..9010);
    project
        .sql("SELECT count(*) AS n, count(DISTINCT id) AS ids, max(n) AS last FROM numbered")
        .is("n | ids | last\n9010 | 9010 | 9010");
}

#[test]
fn messages_have_the_columns_of_spark() {
    let kafka = Kafka::start(2);
    let headers = OwnedHeaders::new().insert(Header { key: "h", value: Some("x") });
    let full =
        BaseRecord::to("events").partition(1).key("k").payload(&b"v"[..]).timestamp(1_709_294_400_123).headers(headers);
    kafka.send([full, BaseRecord::to("events").partition(1).timestamp(1000)]);
    let project = Project::new(
        &kafka
            .sql("*", r#"assign => '{"events":[1]}', startingOffsets => '{"events":{"1":0}}', includeHeaders => true"#),
    );
    project.run(&[]);
    let query = "SELECT string(key) k, string(value) v, topic, partition, offset, unix_millis(timestamp) ms, timestampType, headers[0].key h FROM t";
    project.sql(query).is("k | v | topic | partition | offset | ms | timestampType | h
         k | v | events | 1 | 0 | 1709294400123 | 0 | h
         NULL | NULL | events | 1 | 1 | 1000 | 0 | NULL");
}

#[test]
fn a_stored_offset_of_zero_is_not_taken_for_none() {
    let kafka = Kafka::start(2);
    kafka.send_values(&[b"-1"]);
    let project = Project::new(&kafka.sql(IDS, "subscribe => 'events'"));
    project.run(&[]).says("warning:[^\n]*startingOffsets");
    let version = reader::version(&project.table_folder("t"));
    project.run(&[]);
    assert_eq!(reader::version(&project.table_folder("t")), version);
    kafka.send_ids("events", 0..6);
    project.run(&[]);
    assert_ids(&project, 0..6);
    project.start(&["--full-refresh", "t"]).wait().failed("events/0.*--allow-data-loss");
}

#[test]
fn another_cluster_is_refused() {
    let kafka = Kafka::start(1);
    let project = Project::new(&kafka.sql(IDS, "subscribePattern => '.*'"));
    project.run(&[]);
    kafka.send_values(&[b"0", b"2"]);
    project.run(&[]);
    let other = Kafka::start(2);
    other.send_ids("events", 0..6);
    project.edit(&other.sql(IDS, "subscribePattern => '.*'"));
    project.start(&[]).wait().failed("another Kafka cluster");
    project.start(&["--full-refresh", "t"]).wait().failed("--allow-data-loss");
    project.table("t").is("id\n0\n2");
}

#[test]
fn a_continuous_stream_finds_new_topics_and_outlasts_a_broker() {
    let kafka = Kafka::start(1);
    kafka.send_ids("events", 0..5);
    let project = Project::new(&kafka.sql(IDS, "subscribePattern => 'ev.*', startingOffsets => 'earliest'"));
    let run = project.start(&["--continuous"]);
    wait_for(&project, 5);
    ["even_more", "other"].iter().for_each(|topic| kafka.cluster.create_topic(topic, 1, 1).unwrap());
    kafka.send_ids("other", 100..101);
    kafka.send_ids("even_more", 5..10);
    wait_for(&project, 10);
    kafka.cluster.broker_down(-1).unwrap();
    std::thread::sleep(Duration::from_millis(500));
    kafka.cluster.broker_up(-1).unwrap();
    kafka.send_ids("events", 10..15);
    wait_for(&project, 15);
    run.interrupt().succeeded();
    assert_ids(&project, 0..15);
}

#[test]
fn expired_offsets_are_named() {
    let kafka = Kafka::start(1);
    let project = Project::new(&kafka.sql("offset", FROM_THE_START));
    kafka.send_values(&[b"first"]);
    project.run(&[]);
    // The mock keeps about 5 MB of a partition.
    (0..10).for_each(|_| kafka.send_values(&[&vec![0; 900_000]]));
    project.start(&[]).wait().failed(r"offsets 1 to \d+ of events/0 expired.*failOnDataLoss");
    project.table("t").is("offset\n0");
    project.edit(&kafka.sql("offset", &format!("{FROM_THE_START}, failOnDataLoss => false")));
    project.run(&[]).says("warning:[^\n]*expired");
    assert_eq!(project.table("t").numbers("offset").last(), Some(&10));
    project.start(&["--full-refresh", "t"]).wait().failed("--allow-data-loss");
}

#[test]
fn more_than_fits_in_memory_makes_several_batches_or_one_that_spills() {
    let (kafka, value) = (Kafka::start(8), vec![7; 500_000]);
    kafka.send((0..64).map(|index| BaseRecord::to("events").partition(index % 8).payload(&value[..])));
    for (flags, batches) in [(&[][..], 2..64), (&["--once"][..], 1..2)] {
        let project = Project::new(&kafka.sql("length(value) AS n", FROM_THE_START));
        project.run(&[&["--memory", "64MB"], flags].concat());
        assert_eq!(project.table("t").numbers("n"), [500_000; 64]);
        assert!(batches.contains(&project.sql("SELECT count(*) AS n FROM system.batches").numbers("n")[0]));
    }
}

#[test]
fn debezium_events_are_unwrapped_and_may_bring_new_columns() {
    let kafka = Kafka::start(1);
    let changes = "; CREATE STREAMING TABLE users; APPLY CHANGES INTO users FROM STREAM(t) KEYS (id) APPLY AS DELETE WHEN _op = 'd' \
                   SEQUENCE BY _source.lsn COLUMNS * EXCEPT (_op, _source, _rescued_data)";
    let project = Project::new(&(kafka.sql("*", "subscribe => 'events', format => 'debezium'") + changes));
    project.run(&[]).says("warning:[^\n]*waits");
    kafka.send_values(&[
        br#"{"after":{"id":1},"source":{"lsn":1},"op":"r"}"#,
        br#"{"after":{"id":2},"source":{"lsn":2},"op":"c"}"#,
    ]);
    project.run(&[]);
    kafka.send_values(&[br#"{"before":{"id":2},"source":{"lsn":3},"op":"d"}"#]);
    kafka.send([BaseRecord::to("events").key("2")]);
    kafka.send_values(&[b"{broken", br#"{"after":{"id":1,"city":"Gent"},"source":{"lsn":4},"op":"u"}"#]);
    project.run(&[]).says("warning:[^\n]*events/0, offset 4");
    project.table("users").is("id | city\n1 | Gent");
    assert_eq!(project.table("users_quarantine").rows.len(), 1);
}

/// A schema registry that knows two versions of one subject, and wants the user `reader` with the password `open`.
fn registry() -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let schema = |more: &str| serde_json::json!({ "schema": format!(r#"{{"type":"record","name":"r","fields":[{{"name":"id","type":"int"}}{more}]}}"#) });
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let request: Vec<_> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let (status, body) = match request[0].split(' ').nth(1).unwrap() {
                _ if !request.iter().any(|line| line.ends_with("Basic cmVhZGVyOm9wZW4=")) => (401, Default::default()),
                "/schemas/ids/1" => (200, schema("")),
                "/schemas/ids/2" | "/subjects/events-value/versions/latest" => {
                    (200, schema(r#",{"name":"city","type":"string","default":"none"}"#))
                }
                _ => (404, Default::default()),
            };
            write!(stream, "HTTP/1.1 {status} -\r\nconnection: close\r\n\r\n{body}").unwrap();
        }
    });
    address
}

#[test]
fn from_avro_reads_each_version_in_a_schema_registry() {
    let (kafka, registry) = (Kafka::start(1), registry());
    kafka.send_values(&[
        b"\0\0\0\0\x01\x02",
        b"\0\0\0\0\x02\x04\x08Gent",
        b"\0\0\0\0\x02\x06\x08G",
        b"\0\0\0\0\x09\x02",
        b"\0\0\0\0\x02\x0a\x00",
    ]);
    let sql = |mode: &str| {
        let options = format!(
            "'schemaRegistryAddress', 'http://{registry}', 'schemaRegistrySubject', 'events-value', 'mode', '{mode}'"
        );
        kafka.sql(&format!("offset, from_avro(value, NULL, map({options})) AS v"), FROM_THE_START)
    };
    let mut project = Project::new(&sql("FAILFAST"));
    project.start(&[]).wait().failed("401.*ALLUVIUM_SCHEMA_REGISTRY");
    project.env.push(("ALLUVIUM_SCHEMA_REGISTRY".to_owned(), format!("http://reader:open@{registry}")));
    project.start(&[]).wait().failed("from_avro cannot read.*PERMISSIVE");
    project.edit(&sql("PERMISSIVE"));
    project.run(&[]);
    let rows = project.sql("SELECT offset, v.id, length(v.city) AS n FROM t");
    rows.is("offset | id | n\n0 | 1 | 4\n1 | 2 | 4\n2 | NULL | NULL\n3 | NULL | NULL\n4 | 5 | 0");
    project.sql(r#"SELECT from_avro(X'0461E9', '"bytes"') = X'61E9' AS same"#).is("same\ntrue");
}

#[test]
fn secrets_come_from_variables_and_files_and_are_never_shown_or_stored() {
    let kafka = Kafka::start(1);
    kafka.send_ids("events", 0..2);
    let with = |option: &str| {
        kafka.sql(IDS, &format!("{FROM_THE_START}, `kafka.client.id` => secret('my-app', 'id'), {option}"))
    };
    let mut project = Project::new(&with("`kafka.sasl.password` => 'in the open'"));
    project.start(&[]).wait().failed("secret\\(");
    project.edit(&with("`kafka.security.protocol` => secret('my-app', 'password')"));
    project.env.push(("ALLUVIUM_SECRETS_DIR".to_owned(), project.path("secrets").display().to_string()));
    project.start(&[]).wait().failed("ALLUVIUM_SECRET_MY_APP_ID");
    project.env.push(("ALLUVIUM_SECRET_MY_APP_ID".to_owned(), "hush-one".to_owned()));
    std::fs::create_dir_all(project.path("secrets/my-app")).unwrap();
    std::fs::write(project.path("secrets/my-app/password"), "hush-two\n").unwrap();
    assert!(!project.start(&[]).wait().failed("kafka.security.protocol").output().contains("hush"));
    project.edit(&with(r#"`kafka.sasl.jaas.config` => concat('Plain required username="me" password="', secret('my-app', 'password'), '";')"#));
    project.run(&[]);
    assert_ids(&project, 0..2);
    let mut paths = vec![project.path("lake")];
    while let Some(path) = paths.pop() {
        paths.extend(std::fs::read_dir(&path).into_iter().flatten().map(|entry| entry.unwrap().path()));
        assert!(!std::fs::read(&path).unwrap_or_default().windows(5).any(|bytes| bytes == b"hush-"), "{path:?}");
    }
}

#[test]
fn bad_options_are_refused_by_name() {
    let kafka = Kafka::start(1);
    let refusals = [
        ("subscribe => 'events', assign => '{}'", "exactly one of"),
        ("assign => '{\"events\":[4]}'", "no partition events/4"),
        ("subscribe => 'events', startingOffsets => 'soon'", "startingOffsets"),
        ("subscribe => 'events', `kafka.enable.auto.commit` => 'true'", "enable.auto.commit"),
        ("subscribe => 'events', `kafka.ssl.truststore.location` => 'a.jks'", "ssl.truststore.location"),
        ("subscribe => 'events', schema => 'id INT'", "from_json"),
    ];
    for (options, message) in refusals {
        Project::new(&kafka.sql(IDS, options)).start(&[]).wait().failed(message);
    }
}
