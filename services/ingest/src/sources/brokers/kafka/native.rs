//! What librdkafka offers and the `rdkafka` crate does not: the ids of topics, and header names that are not UTF-8.
#![allow(unsafe_code)]

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::ptr;
use std::time::Duration;

use rdkafka::client::Client;
use rdkafka::message::BorrowedMessage;
use rdkafka::types::{RDKafkaAdminOp, RDKafkaRespErr};
use rdkafka::{ClientContext, bindings as sys};

/// Calls `visit` with each header's name and value.
pub fn each_header(message: &BorrowedMessage, mut visit: impl FnMut(Cow<str>, Option<&[u8]>)) {
    let (mut headers, mut name, mut value, mut size) = (ptr::null_mut(), ptr::null(), ptr::null(), 0);
    let is_fine = |error| error == RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR;
    // SAFETY: The headers belong to the message, which outlives this call. A name ends with a NUL, and a value has `size` bytes.
    unsafe {
        if !is_fine(sys::rd_kafka_message_headers(message.ptr(), &mut headers)) {
            return;
        }
        for index in 0.. {
            if !is_fine(sys::rd_kafka_header_get_all(headers, index, &mut name, &mut value, &mut size)) {
                break;
            }
            visit(
                CStr::from_ptr(name).to_string_lossy(),
                (!value.is_null()).then(|| std::slice::from_raw_parts(value.cast(), size)),
            );
        }
    }
}

/// Asks one broker. `None` if it does not answer. Before Kafka 2.8, topics have no id.
pub fn topic_ids<C: ClientContext>(
    client: &Client<C>,
    timeout: Duration,
    broker: i32,
    topics: &[&String],
) -> Option<BTreeMap<String, String>> {
    let names: Vec<_> = topics.iter().filter_map(|topic| CString::new(topic.as_str()).ok()).collect();
    let mut pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
    let (handle, millis, mut complaint) = (client.native_ptr(), timeout.as_millis() as i32, [0; 256]);
    // SAFETY: librdkafka copies the names. Each object that is made here is destroyed once, after its last use, and the
    // descriptions belong to the event.
    unsafe {
        let (queue, collection) = (
            sys::rd_kafka_queue_new(handle),
            sys::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len()),
        );
        let options = sys::rd_kafka_AdminOptions_new(handle, RDKafkaAdminOp::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS);
        sys::rd_kafka_AdminOptions_set_broker(options, broker, complaint.as_mut_ptr(), complaint.len());
        sys::rd_kafka_AdminOptions_set_request_timeout(options, millis, complaint.as_mut_ptr(), complaint.len());
        sys::rd_kafka_DescribeTopics(handle, collection, options, queue);

        // The request's own timeout ends the wait.
        let (event, mut ids) = (sys::rd_kafka_queue_poll(queue, -1), None);
        if !event.is_null() && sys::rd_kafka_event_error(event) == RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR {
            let (mut count, found) = (0, ids.insert(BTreeMap::new()));
            let described = sys::rd_kafka_DescribeTopics_result_topics(
                sys::rd_kafka_event_DescribeTopics_result(event),
                &mut count,
            );
            for topic in (0..count).map(|index| *described.add(index)) {
                let id = sys::rd_kafka_TopicDescription_topic_id(topic);
                let halves =
                    (sys::rd_kafka_Uuid_most_significant_bits(id), sys::rd_kafka_Uuid_least_significant_bits(id));
                if halves != (0, 0) {
                    let name = CStr::from_ptr(sys::rd_kafka_TopicDescription_name(topic)).to_string_lossy();
                    found.insert(name.into_owned(), format!("{:016x}{:016x}", halves.0, halves.1));
                }
            }
        }
        if !event.is_null() {
            sys::rd_kafka_event_destroy(event);
        }
        sys::rd_kafka_AdminOptions_destroy(options);
        sys::rd_kafka_TopicCollection_destroy(collection);
        sys::rd_kafka_queue_destroy(queue);
        ids
    }
}
