//! Avro schemas from a Confluent schema registry.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use alluvium_core::{Error, Result};
use parking_lot::Mutex;
use reqwest::{StatusCode, Url};
use serde_json::Value;

/// A registry's URL with a user and a password in it. They are sent to that registry and to no other.
pub(super) const REGISTRY_VARIABLE: &str = "ALLUVIUM_SCHEMA_REGISTRY";
pub(super) const ANSWER_LIFE: Duration = Duration::from_secs(60);
const TIMEOUT: Duration = Duration::from_secs(15);
/// How many other schemas one may rest on, directly or not.
const MAX_REFERENCES: usize = 200;

/// Each URL's answer, or `None` where there is none, and when that was asked.
type Answers = HashMap<Url, (Instant, Option<Value>)>;
static ANSWERS: LazyLock<Mutex<Answers>> = LazyLock::new(Mutex::default);

/// The schema at `path`, with those that it refers to written out in it. An answer up to `age` old will do.
pub(super) fn look_up(registry: &Url, path: &[&str], age: Duration) -> Result<Option<String>> {
    let Some(answer) = ask(registry, path, age)? else { return Ok(None) };
    let references = |answer: &Value| answer["references"].as_array().cloned().unwrap_or_default();
    let (mut schema, mut pending, mut named) = (parse(&answer)?, references(&answer), HashMap::new());
    while let Some(reference) = pending.pop() {
        let [name, subject] = ["name", "subject"].map(|key| reference[key].as_str().unwrap_or_default().to_owned());
        if named.contains_key(&name) {
            continue;
        } else if named.len() == MAX_REFERENCES {
            return Err(Error::failed(format!("a schema in the registry refers to more than {MAX_REFERENCES} others")));
        }
        let found = ask(registry, &["subjects", &subject, "versions", &reference["version"].to_string()], ANSWER_LIFE)?;
        let found = found
            .ok_or_else(|| Error::failed(format!("the schema registry lacks `{subject}`, which a schema refers to")))?;
        pending.extend(references(&found));
        named.insert(name, parse(&found)?);
    }
    write_out(&mut schema, "", &mut named);
    Ok(Some(schema.to_string()))
}

fn parse(answer: &Value) -> Result<Value> {
    let text = answer["schema"].as_str().filter(|_| answer["schemaType"].as_str().is_none_or(|kind| kind == "AVRO"));
    Ok(serde_json::from_str(text.ok_or_else(|| Error::failed("the registry's schema is not one of Avro"))?)?)
}

/// Replaces the first use of each name with its definition.
fn write_out(schema: &mut Value, namespace: &str, named: &mut HashMap<String, Value>) {
    match schema {
        Value::String(name) => {
            if let Some(definition) =
                named.remove(name.as_str()).or_else(|| named.remove(&format!("{namespace}.{name}")))
            {
                *schema = definition;
                write_out(schema, namespace, named);
            }
        }
        Value::Array(parts) => parts.iter_mut().for_each(|part| write_out(part, namespace, named)),
        Value::Object(members) => {
            let in_name = members.get("name").and_then(|name| Some(name.as_str()?.rsplit_once('.')?.0));
            let namespace =
                in_name.or(members.get("namespace").and_then(Value::as_str)).unwrap_or(namespace).to_owned();
            let parts =
                members.iter_mut().filter(|(key, _)| ["type", "fields", "items", "values"].contains(&key.as_str()));
            parts.for_each(|(_, part)| write_out(part, &namespace, named));
        }
        _ => {}
    }
}

fn ask(registry: &Url, path: &[&str], age: Duration) -> Result<Option<Value>> {
    alluvium_core::reach::check_host(registry.as_str(), 0)?;
    let mut url = registry.clone();
    url.path_segments_mut()
        .map_err(|()| Error::invalid("the schema registry's address has no path"))?
        .pop_if_empty()
        .extend(path);
    if let Some((_, answer)) = ANSWERS.lock().get(&url).filter(|(asked, _)| asked.elapsed() < age) {
        return Ok(answer.clone());
    }
    // Functions are not asynchronous, and the caller's runtime cannot be entered again.
    let ask = || tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(fetch(&url));
    let answer =
        std::thread::scope(|scope| scope.spawn(ask).join()).map_err(|_| Error::internal("a request panicked"))?;
    let answer = answer.map_err(|error| error.context(format!("the schema registry at {url}")))?;
    let mut answers = ANSWERS.lock();
    answers.retain(|_, (asked, _)| asked.elapsed() < ANSWER_LIFE);
    answers.insert(url, (Instant::now(), answer.clone()));
    Ok(answer)
}

async fn fetch(url: &Url) -> Result<Option<Value>> {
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
        StatusCode::NOT_FOUND => Ok(None),
        status if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
            Err(Error::unavailable(status.to_string()))
        }
        status if !status.is_success() => {
            Err(Error::failed(status.to_string()).with_help(format!("credentials go in {REGISTRY_VARIABLE}")))
        }
        _ => Ok(Some(serde_json::from_slice(&response.bytes().await.map_err(passing)?)?)),
    }
}
