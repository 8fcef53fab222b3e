//! Kinesis, SQS and S3 notifications, against moto.

use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::servers::Server;
use super::{assert_ids, count, feed_and_kill, wait_for};
use crate::harness::{Project, reader, wait_until};

fn stream(moto: &Server, shards: u32, options: &str) -> Project {
    moto.kinesis("CreateStream", json!({ "StreamName": "events", "ShardCount": shards }));
    moto.project(&format!(
        "CREATE STREAMING TABLE t AS SELECT CAST(string(data) AS BIGINT) AS id, * EXCEPT (data)
         FROM STREAM read_kinesis(streamName => 'events', {options})"
    ))
}

fn put_records(moto: &Server, ids: Range<i64>) {
    let record =
        |id: i64| json!({ "PartitionKey": format!("key {}", id % 5), "Data": BASE64_STANDARD.encode(id.to_string()) });
    moto.kinesis("PutRecords", json!({ "StreamName": "events", "Records": ids.map(record).collect::<Vec<_>>() }));
}

#[test]
#[ignore = "needs moto"]
fn kills_lose_and_repeat_no_kinesis_record() {
    let moto = Server::moto();
    let project = stream(&moto, 3, "initialPosition => 'trim_horizon', maxRecordsPerTrigger => 7");
    let fed = feed_and_kill(&project, &[], |ids| put_records(&moto, ids));
    project.run(&[]);
    assert_ids(&project, 0..fed);
    project.sql("SELECT max(output_rows) AS n FROM system.batches").is("n\n7");
    let version = reader::version(&project.table_folder("t"));
    project.run(&[]);
    assert_eq!(reader::version(&project.table_folder("t")), version);
}

#[test]
#[ignore = "needs moto"]
fn a_kinesis_stream_starts_at_the_latest_record_and_follows_new_ones() {
    let moto = Server::moto();
    let project = stream(&moto, 2, "maxRecordsPerFetch => 3");
    put_records(&moto, 100..105);
    project.run(&[]);
    put_records(&moto, 0..10);
    let run = project.start(&["--continuous"]);
    wait_for(&project, 10);
    // The producer library packs `10` and `11` into one record.
    let packed =
        [&b"\xf3\x89\x9a\xc2\x0a\x01k\x1a\x06\x08\x00\x1a\x0210\x1a\x06\x08\x00\x1a\x0211"[..], &[0; 16]].concat();
    moto.kinesis(
        "PutRecord",
        json!({ "StreamName": "events", "PartitionKey": "a", "Data": BASE64_STANDARD.encode(packed) }),
    );
    wait_for(&project, 12);
    run.interrupt().succeeded();
    assert_ids(&project, 0..12);
    project.start(&["--full-refresh", "t"]).wait().failed("initialPosition.*--allow-data-loss");
}

#[test]
#[ignore = "needs moto"]
fn a_shard_is_read_to_its_end_before_its_children() {
    let moto = Server::moto();
    let project = stream(&moto, 2, "initialPosition => 'trim_horizon', maxRecordsPerFetch => 2");
    put_records(&moto, 0..5);
    project.run(&[]);
    put_records(&moto, 5..20);
    // Unlike Kinesis, moto fills the new shard with copies of its parents' records.
    let merge = json!({ "StreamName": "events", "ShardToMerge": "shardId-000000000000", "AdjacentShardToMerge": "shardId-000000000001" });
    moto.kinesis("MergeShards", merge);
    project.run(&[]);
    // Only our own reader gives the rows in their order of arrival.
    let table = project.sql("SELECT id, shardId FROM t");
    assert!(table.column("shardId").iter().map(|shard| shard.ends_with('2')).eq([[false; 20], [true; 20]].concat()));
    assert_eq!(table.numbers("id"), (0..40).map(|index| index / 2).collect::<Vec<_>>());
}

fn queue(moto: &Server) -> String {
    let created = moto.sqs("CreateQueue", json!({ "QueueName": "events", "Attributes": { "VisibilityTimeout": "2" } }));
    created["QueueUrl"].as_str().unwrap().to_owned()
}

fn send_messages(moto: &Server, queue: &str, ids: Range<i64>) {
    let attributes = json!({ "kind": { "DataType": "String", "StringValue": "order" } });
    let entries: Vec<_> = ids
        .map(|id| json!({ "Id": id.to_string(), "MessageBody": id.to_string(), "MessageAttributes": attributes }))
        .collect();
    entries
        .chunks(10)
        .for_each(|entries| drop(moto.sqs("SendMessageBatch", json!({ "QueueUrl": queue, "Entries": entries }))));
}

fn is_empty(moto: &Server, queue: &str) -> bool {
    let answer = moto.sqs("GetQueueAttributes", json!({ "QueueUrl": queue, "AttributeNames": ["All"] }));
    ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]
        .iter()
        .all(|name| answer["Attributes"][name] == "0")
}

fn from_queue(queue: &str, rules: &str) -> String {
    format!(
        "CREATE STREAMING TABLE t {rules} AS SELECT CAST(body AS BIGINT) AS id, attributes['kind'] AS kind
         FROM STREAM read_sqs(queueUrl => '{queue}', maxMessagesPerTrigger => 7)"
    )
}

#[test]
#[ignore = "needs moto"]
fn kills_lose_and_repeat_no_sqs_message() {
    let moto = Server::moto();
    let queue = queue(&moto);
    let project = moto.project(&from_queue(&queue, ""));
    let fed = feed_and_kill(&project, &[], |ids| send_messages(&moto, &queue, ids));
    let run = project.start(&["--continuous"]);
    wait_until("the queue is empty", || is_empty(&moto, &queue));
    run.interrupt().succeeded();
    assert_ids(&project, 0..fed);
    project.sql("SELECT DISTINCT kind FROM t").is("kind\norder");
    project.start(&["--full-refresh", "t"]).wait().failed("--allow-data-loss");
}

#[test]
#[ignore = "needs moto"]
fn a_message_is_deleted_only_after_its_commit() {
    let moto = Server::moto();
    let queue = queue(&moto);
    send_messages(&moto, &queue, 0..5);
    let project = moto.project(&from_queue(&queue, "(CONSTRAINT small EXPECT (id < 3) ON VIOLATION FAIL UPDATE)"));
    project.start(&[]).wait().failed("small");
    assert_eq!(count(&project), 0);
    project.edit(&from_queue(&queue, ""));
    wait_until("the messages have come again", || project.run(&[]).code.is_some() && is_empty(&moto, &queue));
    assert_ids(&project, 0..5);
    project.edit(&from_queue(&format!("{queue}-typo"), "").replace("TABLE t", "TABLE other"));
    project.start(&[]).wait().failed("events-typo");
}

#[test]
fn a_queue_without_credentials_is_refused_before_any_request() {
    let project = Project::new(&from_queue("http://127.0.0.1:1/1/events", ""));
    project.start(&[]).wait().failed("no credentials for SQS.*AWS_ACCESS_KEY_ID");
}

#[test]
#[ignore = "needs moto"]
fn notifications_take_the_place_of_listing_and_survive_kills() {
    let moto = Server::moto();
    let queue = queue(&moto);
    moto.request("PUT", "bucket", "s3", None, String::new());
    let put = |id: i64| moto.put(&format!("bucket/in/day=a b/{id}.csv"), format!("id\n{id}\n"));
    let sql = |option: &str| {
        format!(
            "CREATE STREAMING TABLE t AS SELECT * FROM STREAM read_files('s3://bucket/in', format => 'csv', queueUrl => '{queue}',
             maxFilesPerTrigger => 7 {option})"
        )
    };
    let project = moto.project(&sql(""));
    put(-2);
    project.run(&[]);
    put(-1);
    let configuration = "<NotificationConfiguration><QueueConfiguration><Queue>arn:aws:sqs:us-east-1:123456789012:events</Queue>\
                         <Event>s3:ObjectCreated:*</Event></QueueConfiguration></NotificationConfiguration>";
    moto.request("PUT", "bucket?notification", "s3", None, configuration.to_owned());
    let fed = feed_and_kill(&project, &[], |ids| ids.for_each(put));
    let run = project.start(&["--continuous"]);
    put(fed);
    wait_for(&project, fed as usize + 2);
    wait_until("the queue is empty", || is_empty(&moto, &queue));
    run.interrupt().succeeded();
    assert!(!project.table("t").numbers("id").contains(&-1), "the bucket was listed");
    project.edit(&sql(", backfillInterval => '1 second'"));
    project.run(&[]);
    assert_ids(&project, -2..fed + 1);
}
