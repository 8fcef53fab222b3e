//! Avro values, with a schema or in the framing of a Confluent schema registry.

mod units;
mod write;

use std::collections::BTreeMap;
use std::time::Duration;

use alluvium_core::rows::{self, Pairing};
use alluvium_core::{Error, Result};
use alluvium_formats::columns::without_unions;
use arrow::array::{Array, ArrayRef, AsArray, new_empty_array, new_null_array};
use arrow::datatypes::DataType;
use arrow_avro::reader::{Decoder, ReaderBuilder};
use arrow_avro::schema::{AvroSchema, Fingerprint, FingerprintAlgorithm, SchemaStore};
use reqwest::Url;
use serde_json::Value as Json;

use super::options::Options;
use super::registry::{ANSWER_LIFE, REGISTRY_VARIABLE, look_up};
use super::{Call, Function, function};
use crate::lift::Out;
use crate::{Value, kernel};

pub(super) const FUNCTIONS: &[Function] = &[
    function("from_avro", 2..=3, from_avro),
    function("to_avro", 1..=2, to_avro),
    function("schema_of_avro", 1..=2, |c| {
        Options::of(&c, 1, "mode")?;
        Ok(Value::literal(super::schemas::sql_of_type(&type_of(&c, &c.constant_text(0)?)?, "STRUCT").as_str()))
    }),
];

/// When a value's schema is not the one that gave the result its shape, the subject is asked again at most this often.
const RECHECK: Duration = Duration::from_secs(1);

#[derive(Debug, Clone)]
struct Reader {
    schema: String,
    registry: Option<Url>,
    /// Set if the schema was this subject's latest.
    subject: Option<String>,
    returns: DataType,
    fails_fast: bool,
}

fn from_avro(call: Call) -> Result<Value> {
    let options = Options::of(&call, 2, "mode schemaRegistryAddress schemaRegistrySubject avroSchemaEvolutionMode")?;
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
            look_up(registry, &["subjects", subject, "versions", "latest"], ANSWER_LIFE)?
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
    let returns = type_of(&call, &schema)?;
    let subject = options.get("schemaRegistrySubject").map(str::to_owned);
    let reader = Reader { schema, registry, subject, returns: returns.clone(), fails_fast };
    Ok(kernel(call.name, reader.clone(), vec![call.typed(0, &DataType::Binary)?], returns, move |args| {
        reader.read(&args.array(0)?)
    }))
}

fn type_of(call: &Call, schema: &str) -> Result<DataType> {
    let empty = serde_json::from_str::<Json>(schema).map_err(Error::from).and_then(|_| decoder(schema, schema, 1));
    let empty = empty.map_err(|error| call.error(format!("cannot use its schema: {}", error.message)))?.schema();
    Ok(rows::canonical(datum(arrow::array::RecordBatch::new_empty(empty))?.data_type()))
}

/// The one column of what a [`decoder`] gives.
fn datum(batch: arrow::array::RecordBatch) -> Result<ArrayRef> {
    let record: ArrayRef = std::sync::Arc::new(arrow::array::StructArray::from(batch));
    Ok(without_unions(&record)?.as_struct().column(0).clone())
}

fn to_avro(call: Call) -> Result<Value> {
    if call.args.get(1).is_none_or(|schema| schema.data_type.is_null()) {
        // Spark would make one up, whose unions depend on which values it can prove not to be NULL.
        return Err(call.error("needs an Avro schema as its second argument"));
    }
    let text = call.constant_text(1)?;
    type_of(&call, &text)?;
    let schema: Json = serde_json::from_str(&text)?;
    drop(write::Named::of(&schema)?.writer(&schema, &new_empty_array(call.type_of(0)))?);
    Ok(kernel(call.name, text, vec![call.arg(0)], DataType::Binary, move |args| {
        let values = args.array(0)?;
        let (write, nulls) = (write::Named::of(&schema)?.writer(&schema, &values)?, values.logical_nulls());
        Vec::<u8>::collect(args.rows, |row| {
            let (mut bytes, is_null) = (Vec::new(), nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)));
            if is_null { Ok(None) } else { write(row, &mut bytes).map(|()| Some(bytes)) }
        })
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
                Some((id, registry)) => look_up(registry, &["schemas", "ids", &id.to_string()], ANSWER_LIFE)?,
                None => Some(self.schema.clone()),
            };
            let Some(writer) = writer else {
                self.refuse(Error::failed(format!("the registry has no schema {}", id.unwrap_or_default())))?;
                continue;
            };
            self.check_latest(&writer)?;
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

    /// A newer version may have fields that the result lacks. The error passes, since the query is then bound anew.
    fn check_latest(&self, writer: &str) -> Result<()> {
        let (Some(registry), Some(subject), true) = (&self.registry, &self.subject, writer != self.schema) else {
            return Ok(());
        };
        match look_up(registry, &["subjects", subject, "versions", "latest"], RECHECK)? {
            Some(latest) if latest != self.schema => {
                Err(Error::unavailable(format!("the subject `{subject}` has a new version")))
            }
            _ => Ok(()),
        }
    }

    fn decode(&self, writer: &str, values: &[(usize, &[u8])]) -> Result<ArrayRef> {
        // Confluent's serialiser writes plain bytes with no length before them.
        if self.registry.is_some()
            && self.returns == DataType::Binary
            && matches!(writer, r#""bytes""# | r#"{"type":"bytes"}"#)
        {
            return Ok(std::sync::Arc::new(arrow::array::BinaryArray::from_iter_values(
                values.iter().map(|(_, bytes)| bytes),
            )));
        }
        let mut reader = serde_json::from_str(&self.schema)?;
        let is_changed = writer != self.schema && units::take(&mut reader, &serde_json::from_str(writer)?)?;
        let reader = if is_changed { reader.to_string() } else { self.schema.clone() };
        let (mut decoder, mut framed) = (decoder(writer, &reader, values.len())?, Vec::new());
        for (done, (_, bytes)) in values.iter().enumerate() {
            framed.splice(.., [0; 5].iter().chain(*bytes).copied());
            if decoder.decode(&framed)? != framed.len() || decoder.capacity() != values.len() - done - 1 {
                return Err(Error::failed("its length does not match its schema"));
            }
        }
        let batch = decoder.flush()?.ok_or_else(|| Error::internal("the Avro decoder gave no rows"))?;
        rows::conform(&datum(batch)?, &self.returns, Pairing::ByName)
    }

    fn refuse(&self, error: Error) -> Result<()> {
        let help = "check the schema, or pass map('mode', 'PERMISSIVE') to get NULL";
        if self.fails_fast { Err(error.context("from_avro cannot read a value").with_help(help)) } else { Ok(()) }
    }
}
