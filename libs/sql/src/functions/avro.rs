//! `from_avro`: Avro values, with a schema or in the framing of a Confluent schema registry.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use alluvium_api::rows::{self, Pairing};
use alluvium_api::{Error, Result};
use arrow::array::{Array, ArrayRef, AsArray, new_empty_array, new_null_array};
use arrow::datatypes::DataType;
use arrow_avro::reader::{Decoder, ReaderBuilder};
use arrow_avro::schema::{AvroSchema, Fingerprint, FingerprintAlgorithm, SchemaStore};
use parking_lot::Mutex;
use reqwest::{StatusCode, Url};

use super::documents::Options;
use super::{Call, Function, function};
use crate::columns::without_unions;
use crate::{Value, kernel};

pub(super) const FUNCTIONS: &[Function] = &[function("from_avro", 2..=3, from_avro)];

/// A registry's URL with a user and a password in it. They are sent to that registry and to no other.
const REGISTRY_VARIABLE: &str = "ALLUVIUM_SCHEMA_REGISTRY";
/// How soon a subject's new version gives the result its new fields.
const ANSWER_LIFE: Duration = Duration::from_secs(60);
const TIMEOUT: Duration = Duration::from_secs(15);

/// Each URL's schema, or `None` where there is none, and when that was asked.
type Answers = HashMap<Url, (Instant, Option<String>)>;
static ANSWERS: LazyLock<Mutex<Answers>> = LazyLock::new(Mutex::default);

#[derive(Debug, Clone)]
struct Reader {
    schema: String,
    registry: Option<Url>,
    returns: DataType,
    fails_fast: bool,
}

fn from_avro(call: Call) -> Result<Value> {
    let options = Options::of(&call, 2, "mode schemaRegistryAddress schemaRegistrySubject")?;
    let address = |text: &str| {
        let url =
            Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https") && url.password().is_none());
        url.ok_or_else(|| {
            call.error("needs an http or https address without a password")
                .with_help(format!("credentials go in {REGISTRY_VARIABLE}"))
        })
    };
    let registry = options.get("schemaRegistryAddress").map(address).transpose()?;
    let schema = match (&registry, options.get("schemaRegistrySubject"), call.type_of(1)) {
        (Some(registry), Some(subject), DataType::Null) => {
            look_up(registry, &["subjects", subject, "versions", "latest"])?
                .ok_or_else(|| Error::failed(format!("the schema registry has no subject `{subject}`")))?
        }
        (_, None, DataType::Utf8) => call.constant_text(1)?,
        _ => {
            return Err(
                call.error("needs either a schema, or NULL with `schemaRegistryAddress` and `schemaRegistrySubject`")
            );
        }
    };
    let fails_fast = options.get("mode").is_none() || options.fails_fast()?;
    let empty = serde_json::from_str::<serde_json::Value>(&schema)
        .map_err(Error::from)
        .and_then(|_| decoder(&schema, &schema, 1));
    let empty = empty.map_err(|error| call.error(format!("cannot use its schema: {}", error.message)))?.schema();
    let returns = rows::canonical(without_unions(&new_empty_array(empty.field(0).data_type()))?.data_type());
    let reader = Reader { schema, registry, returns: returns.clone(), fails_fast };
    Ok(kernel(call.name, reader.clone(), vec![call.typed(0, &DataType::Binary)?], returns, move |args| {
        reader.read(&args.array(0)?)
    }))
}

/// The library reads only records, each behind a schema's id. So any schema is made the one field of a record, with id 0.
fn decoder(writer: &str, reader: &str, rows: usize) -> Result<Decoder> {
    let wrap = |schema| {
        AvroSchema::new(format!(
            r#"{{"type":"record","name":"alluvium_datum","fields":[{{"name":"v","type":{schema}}}]}}"#
        ))
    };
    let mut store = SchemaStore::new_with_type(FingerprintAlgorithm::Id);
    store.set(Fingerprint::Id(0), wrap(writer))?;
    let builder = ReaderBuilder::new().with_batch_size(rows).with_writer_schema_store(store);
    Ok(if writer == reader { builder } else { builder.with_reader_schema(wrap(reader)) }.build_decoder()?)
}

impl Reader {
    fn read(&self, values: &ArrayRef) -> Result<ArrayRef> {
        // For each writer's schema, its values and their rows.
        let mut groups: BTreeMap<Option<u32>, Vec<(usize, &[u8])>> = BTreeMap::new();
        for (row, bytes) in values.as_binary::<i32>().iter().enumerate() {
            match (bytes, &self.registry) {
                (None, _) => {}
                (Some(bytes), None) => groups.entry(None).or_default().push((row, bytes)),
                (Some([0, a, b, c, d, rest @ ..]), _) => {
                    groups.entry(Some(u32::from_be_bytes([*a, *b, *c, *d]))).or_default().push((row, rest))
                }
                _ => self.refuse(Error::failed("it does not start with a schema's id"))?,
            }
        }
        let (mut parts, mut places) = (vec![new_null_array(&self.returns, 1)], vec![(0, 0); values.len()]);
        for (id, group) in groups {
            let writer = match id.zip(self.registry.as_ref()) {
                Some((id, registry)) => look_up(registry, &["schemas", "ids", &id.to_string()])?,
                None => Some(self.schema.clone()),
            };
            let Some(writer) = writer else {
                self.refuse(Error::failed(format!("the registry has no schema {}", id.unwrap_or_default())))?;
                continue;
            };
            // A bad value spoils the decoder, so a run that has one is halved until it stands alone.
            let mut runs = vec![&group[..]];
            while let Some(run) = runs.pop() {
                match self.decode(&writer, run) {
                    Ok(part) => {
                        run.iter().enumerate().for_each(|(index, (row, _))| places[*row] = (parts.len(), index));
                        parts.push(part);
                    }
                    Err(error) if run.len() == 1 || self.fails_fast => self.refuse(error)?,
                    Err(_) => runs.extend(run.chunks(run.len().div_ceil(2))),
                }
            }
        }
        Ok(arrow::compute::interleave(&parts.iter().map(|part| &**part).collect::<Vec<&dyn Array>>(), &places)?)
    }

    fn decode(&self, writer: &str, values: &[(usize, &[u8])]) -> Result<ArrayRef> {
        let (mut decoder, mut framed) = (decoder(writer, &self.schema, values.len())?, Vec::new());
        for (done, (_, bytes)) in values.iter().enumerate() {
            framed.splice(.., [0; 5].iter().chain(*bytes).copied());
            if decoder.decode(&framed)? != framed.len() || decoder.capacity() != values.len() - done - 1 {
                return Err(Error::failed("its length does not match its schema"));
            }
        }
        let batch = decoder.flush()?.ok_or_else(|| Error::internal("the Avro decoder gave no rows"))?;
        rows::conform(&without_unions(batch.column(0))?, &self.returns, Pairing::ByName)
    }

    fn refuse(&self, error: Error) -> Result<()> {
        let help = "check the schema, or pass map('mode', 'PERMISSIVE') to get NULL";
        if self.fails_fast { Err(error.context("from_avro cannot read a value").with_help(help)) } else { Ok(()) }
    }
}

fn look_up(registry: &Url, path: &[&str]) -> Result<Option<String>> {
    alluvium_api::reach::check_host(registry.as_str(), 0)?;
    let mut url = registry.clone();
    url.path_segments_mut()
        .map_err(|()| Error::invalid("the schema registry's address has no path"))?
        .pop_if_empty()
        .extend(path);
    if let Some((_, schema)) = ANSWERS.lock().get(&url).filter(|(asked, _)| asked.elapsed() < ANSWER_LIFE) {
        return Ok(schema.clone());
    }
    // Functions are not asynchronous, and the caller's runtime cannot be entered again.
    let ask = || tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(fetch(&url));
    let schema =
        std::thread::scope(|scope| scope.spawn(ask).join()).map_err(|_| Error::internal("a request panicked"))?;
    let schema = schema.map_err(|error| error.context(format!("the schema registry at {url}")))?;
    let mut answers = ANSWERS.lock();
    answers.retain(|_, (asked, _)| asked.elapsed() < ANSWER_LIFE);
    answers.insert(url, (Instant::now(), schema.clone()));
    Ok(schema)
}

async fn fetch(url: &Url) -> Result<Option<String>> {
    let mut target = url.clone();
    let account = std::env::var(REGISTRY_VARIABLE).ok().and_then(|text| Url::parse(&text).ok());
    if let Some(account) = account.filter(|account| account.origin() == url.origin()) {
        // The client takes these out of the URL, and sends them as basic authentication.
        let _ = (target.set_username(account.username()), target.set_password(account.password()));
    }
    let passing = |error: reqwest::Error| Error::unavailable(error.without_url().to_string());
    let client = reqwest::Client::builder().timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none()).build()?;
    let response = client.get(target).send().await.map_err(passing)?;
    match response.status() {
        StatusCode::NOT_FOUND => return Ok(None),
        status if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
            return Err(Error::unavailable(status.to_string()));
        }
        status if !status.is_success() => {
            return Err(Error::failed(status.to_string()).with_help(format!("credentials go in {REGISTRY_VARIABLE}")));
        }
        _ => {}
    }
    let answer: serde_json::Value = serde_json::from_slice(&response.bytes().await.map_err(passing)?)?;
    let is_plain = answer["schemaType"].as_str().is_none_or(|kind| kind == "AVRO")
        && answer["references"].as_array().is_none_or(Vec::is_empty);
    let schema = answer["schema"].as_str().filter(|_| is_plain);
    Ok(Some(schema.ok_or_else(|| Error::failed("it is not an Avro schema, or it refers to other schemas"))?.to_owned()))
}
