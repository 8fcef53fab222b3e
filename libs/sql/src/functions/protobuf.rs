//! Protobuf messages, by a descriptor set as `protoc --descriptor_set_out` writes it.

mod write;

use std::io::Read;
use std::sync::Arc;

use alluvium_core::{Error, Result, did_you_mean, rows};
use alluvium_formats::columns::{Column, Fit, Spelling};
use alluvium_formats::json::Scanner;
use arrow::array::{Array, AsArray};
use arrow::datatypes::DataType;
use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::{DescriptorPool, DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, ReflectMessage};
use serde_json::{Value as Json, json};

use super::options::Options;
use super::serialise::Style;
use super::{Call, Function, function};
use crate::lift::Out;
use crate::{Value, kernel};

pub(super) const FUNCTIONS: &[Function] =
    &[function("from_protobuf", 3..=4, from_protobuf), function("to_protobuf", 3..=4, to_protobuf)];

const OPTIONS: &str = "mode recursive.fields.max.depth emit.default.values enums.as.ints";

const TIMESTAMP: &str = "google.protobuf.Timestamp";
const MAX_DESCRIPTOR_BYTES: u64 = 16 << 20;
/// Of the result, at all levels together.
const MAX_FIELDS: usize = 100_000;
const MAX_NESTING: usize = 30;

#[derive(Debug, Clone, Copy)]
struct Shape {
    /// How often a message may lie within itself. Deeper ones are left out. `None` refuses such a message.
    depth: Option<usize>,
    emits_defaults: bool,
    enums_as_numbers: bool,
}

fn from_protobuf(call: Call) -> Result<Value> {
    let options = Options::of(&call, 3, OPTIONS)?;
    let depth = |text: &str| {
        text.parse()
            .ok()
            .filter(|depth| (1..=10).contains(depth))
            .ok_or_else(|| call.error("takes a recursive.fields.max.depth from 1 to 10"))
    };
    let shape = Shape {
        depth: options.get("recursive.fields.max.depth").map(depth).transpose()?,
        emits_defaults: options.flag("emit.default.values", false)?,
        enums_as_numbers: options.flag("enums.as.ints", false)?,
    };
    let (message, identity) = message(&call)?;
    let returns = shape
        .message_type(&message, &mut Vec::new(), &mut 0)?
        .ok_or_else(|| call.error("needs a message with fields"))?;
    let fails_fast = options.get("mode").is_none() || options.fails_fast()?;
    let spelling = Arc::new(Spelling::new(Fit::Declared, call.env.zone, |_| None)?);
    Ok(kernel(call.name, (identity, options), vec![call.typed(0, &DataType::Binary)?], returns.clone(), move |args| {
        let (values, mut scanner) = (args.array(0)?, Scanner::default());
        let mut column = Column::new(&returns, &spelling, values.len())?;
        for bytes in values.as_binary::<i32>() {
            match bytes.map(|bytes| DynamicMessage::decode(message.clone(), bytes)) {
                Some(Ok(decoded)) => {
                    let text = shape.message(&decoded).to_string();
                    column.push_json(scanner.scan(&text).map_err(|malformed| Error::failed(malformed.why))?);
                }
                Some(Err(error)) if fails_fast => {
                    let error = Error::failed(format!("from_protobuf cannot read a value: {error}"));
                    return Err(
                        error.with_help("check the message's name, or pass map('mode', 'PERMISSIVE') to get NULL")
                    );
                }
                _ => column.push_null(),
            }
        }
        column.finish()
    }))
}

fn to_protobuf(call: Call) -> Result<Value> {
    if !matches!(call.type_of(0), DataType::Struct(_)) || alluvium_formats::variant::is_in(call.type_of(0)) {
        return Err(call.mismatch(0, "a struct"));
    }
    Options::of(&call, 3, OPTIONS)?;
    let ((message, identity), style) = (message(&call)?, Style::exact(&call)?);
    Ok(kernel(call.name, identity, vec![call.arg(0)], DataType::Binary, move |args| {
        let (values, mut scanner) = (args.array(0)?, Scanner::default());
        let write = style.json(&values)?;
        Vec::<u8>::collect(args.rows, |row| {
            if values.is_null(row) {
                return Ok(None);
            }
            let (mut text, mut bytes) = (String::new(), Vec::new());
            write(row, &mut text);
            let json = scanner.scan(&text).map_err(|malformed| Error::failed(malformed.why))?;
            write::message(&message, json, &mut bytes).map(|()| Some(bytes))
        })
    }))
}

/// The message that the second and third arguments name, and what tells it from any other.
fn message(call: &Call) -> Result<(MessageDescriptor, (String, u128))> {
    let (name, bytes) = (call.constant_text(1)?, descriptors(call)?);
    let unusable = |_| {
        call.error("needs a descriptor set").with_help("make one with protoc --include_imports --descriptor_set_out")
    };
    let pool = DescriptorPool::decode(&bytes[..]).map_err(unusable)?;
    let message =
        pool.get_message_by_name(&name).or_else(|| pool.all_messages().find(|message| message.name() == name));
    let names: Vec<_> = pool.all_messages().map(|message| message.full_name().to_owned()).collect();
    let message =
        message.ok_or_else(|| call.error(format!("finds no message `{name}`")).or_help(did_you_mean(&name, &names)))?;
    Ok((message, (name, twox_hash::XxHash3_128::oneshot(&bytes))))
}

/// The third argument: the descriptor set's bytes, or the path of a local file that has them.
fn descriptors(call: &Call) -> Result<Vec<u8>> {
    if *call.type_of(2) == DataType::Binary {
        let bytes = call.arg(2).constant()?.ok_or_else(|| call.error("needs its descriptor set as a constant"))?;
        return Ok(bytes.as_binary::<i32>().value(0).to_vec());
    }
    let (path, mut bytes) = (std::path::absolute(call.constant_text(2)?)?, Vec::new());
    alluvium_core::reach::check_path(&path.to_string_lossy())?;
    let read =
        alluvium_core::reach::open(&path).and_then(|file| file.take(MAX_DESCRIPTOR_BYTES).read_to_end(&mut bytes));
    read.map(|_| bytes).map_err(|error| call.error(format!("cannot read {}: {error}", path.display())))
}

impl Shape {
    /// `around` are the messages that it lies in. `None` for one that has no fields, which a table could not store.
    fn message_type(
        self,
        message: &MessageDescriptor,
        around: &mut Vec<String>,
        count: &mut usize,
    ) -> Result<Option<DataType>> {
        let name = message.full_name();
        let repeats = around.iter().filter(|outer| *outer == name).count();
        if name == TIMESTAMP {
            return Ok(Some(rows::timestamp()));
        } else if repeats > 0 && self.depth.is_none() {
            return Err(Error::invalid(format!("the message `{name}` lies within itself"))
                .with_help("set recursive.fields.max.depth"));
        } else if repeats >= self.depth.unwrap_or(1) {
            return Ok(None);
        } else if *count > MAX_FIELDS || around.len() > MAX_NESTING {
            return Err(Error::invalid(format!(
                "the message has more than {MAX_FIELDS} fields or {MAX_NESTING} levels"
            )));
        }
        around.push(name.to_owned());
        let mut fields = Vec::new();
        for field in message.fields() {
            *count += 1;
            fields
                .extend(self.field_type(&field, around, count)?.map(|data_type| rows::field(field.name(), data_type)));
        }
        around.pop();
        Ok((!fields.is_empty()).then(|| DataType::Struct(fields.into())))
    }

    fn field_type(
        self,
        field: &FieldDescriptor,
        around: &mut Vec<String>,
        count: &mut usize,
    ) -> Result<Option<DataType>> {
        let one = match field.kind() {
            Kind::Message(entry) if field.is_map() => {
                let key = self.field_type(&entry.map_entry_key_field(), around, count)?;
                let value = self.field_type(&entry.map_entry_value_field(), around, count)?;
                return Ok(key.zip(value).map(|(key, value)| rows::map(key, value)));
            }
            Kind::Message(message) => self.message_type(&message, around, count)?,
            Kind::Double => Some(DataType::Float64),
            Kind::Float => Some(DataType::Float32),
            Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => Some(DataType::Int32),
            Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 | Kind::Uint32 | Kind::Fixed32 => Some(DataType::Int64),
            Kind::Uint64 | Kind::Fixed64 => Some(DataType::Decimal128(20, 0)),
            Kind::Bool => Some(DataType::Boolean),
            Kind::Enum(_) if self.enums_as_numbers => Some(DataType::Int32),
            Kind::String | Kind::Enum(_) => Some(DataType::Utf8),
            Kind::Bytes => Some(DataType::Binary),
        };
        Ok(if field.is_list() { one.map(rows::list) } else { one })
    }

    fn message(self, message: &DynamicMessage) -> Json {
        let descriptor = message.descriptor();
        if descriptor.full_name() == TIMESTAMP {
            let seconds = message.get_field_by_name("seconds").and_then(|value| value.as_i64()).unwrap_or(0);
            let nanos = message.get_field_by_name("nanos").and_then(|value| value.as_i32()).unwrap_or(0);
            let time = chrono::DateTime::from_timestamp(seconds, nanos as u32);
            return json!(time.map(|time| time.to_rfc3339_opts(chrono::SecondsFormat::Micros, true)));
        }
        let is_shown = |field: &FieldDescriptor| {
            message.has_field(field)
                || field.is_list()
                || field.is_map()
                || (self.emits_defaults && !field.supports_presence())
        };
        let member =
            |field: FieldDescriptor| (field.name().to_owned(), self.value(&message.get_field(&field), &field.kind()));
        descriptor.fields().filter(is_shown).map(member).collect()
    }

    fn value(self, value: &prost_reflect::Value, kind: &Kind) -> Json {
        use prost_reflect::Value::*;
        match value {
            Bool(value) => json!(value),
            I32(value) => json!(value),
            I64(value) => json!(value),
            U32(value) => json!(value),
            U64(value) => json!(value),
            F32(value) => json!(format!("{value:?}")),
            F64(value) => json!(format!("{value:?}")),
            String(value) => json!(value),
            Bytes(value) => json!(BASE64_STANDARD.encode(value)),
            EnumNumber(number) => {
                let named =
                    kind.as_enum().filter(|_| !self.enums_as_numbers).and_then(|values| values.get_value(*number));
                named.map_or(json!(number), |value| json!(value.name()))
            }
            Message(message) => self.message(message),
            List(items) => items.iter().map(|item| self.value(item, kind)).collect(),
            Map(entries) => {
                let kind = kind.as_message().map_or(kind.clone(), |entry| entry.map_entry_value_field().kind());
                let key = |key: &prost_reflect::MapKey| {
                    key.as_str().map_or_else(|| self.value(&key.clone().into(), &kind).to_string(), str::to_owned)
                };
                let sorted: std::collections::BTreeMap<_, _> = entries.iter().collect();
                sorted.into_iter().map(|(name, value)| (key(name), self.value(value, &kind))).collect()
            }
        }
    }
}
