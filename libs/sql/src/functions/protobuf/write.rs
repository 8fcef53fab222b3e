//! Protobuf messages, from the JSON of a struct. Fields come in the order of their numbers, and a map's entries in its own.

use alluvium_core::{Error, Result, rows};
use alluvium_formats::json::{self, Json, excerpt};
use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::prost::Message;
use prost_reflect::prost::encoding::{WireType, encode_key, encode_varint};
use prost_reflect::{DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, Value};

use super::TIMESTAMP;

pub(super) fn message(descriptor: &MessageDescriptor, json: Json, out: &mut Vec<u8>) -> Result<()> {
    let misfit = || Error::failed(format!("`{}` is not a {}", excerpt(json.raw()), descriptor.full_name()));
    if descriptor.full_name() == TIMESTAMP && json.kind() == json::Kind::String {
        let time = chrono::DateTime::parse_from_rfc3339(&json.text()).map_err(|_| misfit())?;
        let parts = [(1, time.timestamp()), (2, time.timestamp_subsec_nanos().into())];
        for (number, value) in parts.into_iter().filter(|(_, value)| *value != 0) {
            encode_key(number, WireType::Varint, out);
            encode_varint(value as u64, out);
        }
        return Ok(());
    } else if json.kind() != json::Kind::Object {
        return Err(misfit());
    }
    let mut members = Vec::new();
    for (name, value) in json.members() {
        let in_any_case = || descriptor.fields().find(|field| rows::same_name(field.name(), &name));
        let unknown = || Error::failed(format!("the message `{}` has no field `{name}`", descriptor.full_name()));
        members.push((descriptor.get_field_by_name(&name).or_else(in_any_case).ok_or_else(unknown)?, value));
    }
    members.sort_by_key(|(field, _)| field.number());
    members.into_iter().try_for_each(|(descriptor, value)| field(&descriptor, value, out))
}

fn field(descriptor: &FieldDescriptor, json: Json, out: &mut Vec<u8>) -> Result<()> {
    let misfit = || Error::failed(format!("`{}` does not fit the field `{}`", excerpt(json.raw()), descriptor.name()));
    let values: Vec<_> = match json.kind() {
        json::Kind::Array if descriptor.is_list() => json.items().collect(),
        json::Kind::Object if descriptor.is_map() => Vec::new(),
        _ if descriptor.is_list() || descriptor.is_map() => return Err(misfit()),
        _ => vec![json],
    };
    let Kind::Message(inner) = descriptor.kind() else {
        let read = |value: &Json| scalar(&descriptor.kind(), &value.text()).filter(|_| is_scalar(*value));
        let mut values = values.iter().map(read).collect::<Option<Vec<_>>>().ok_or_else(misfit)?;
        return alone(descriptor, if descriptor.is_list() { Some(Value::List(values)) } else { values.pop() }, out);
    };
    let mut nested = |write: &dyn Fn(&mut Vec<u8>) -> Result<()>| {
        let mut bytes = Vec::new();
        write(&mut bytes)?;
        if descriptor.is_group() {
            encode_key(descriptor.number(), WireType::StartGroup, out);
            encode_key(descriptor.number(), WireType::EndGroup, &mut bytes);
        } else {
            encode_key(descriptor.number(), WireType::LengthDelimited, out);
            encode_varint(bytes.len() as u64, out);
        }
        out.append(&mut bytes);
        Ok::<_, Error>(())
    };
    for (key, value) in json.members().filter(|_| descriptor.is_map()) {
        let (keys, values) = (inner.map_entry_key_field(), inner.map_entry_value_field());
        nested(&|out| alone(&keys, scalar(&keys.kind(), &key), out).and_then(|()| field(&values, value, out)))?;
    }
    values.into_iter().try_for_each(|value| nested(&|out| message(&inner, value, out)))
}

fn is_scalar(json: Json) -> bool {
    matches!(json.kind(), json::Kind::Boolean | json::Kind::Number | json::Kind::String)
}

/// Writes a message that has only this field. Such messages, one after the other, are the whole.
fn alone(field: &FieldDescriptor, value: Option<Value>, out: &mut Vec<u8>) -> Result<()> {
    let mut message = DynamicMessage::new(field.parent_message().clone());
    let is_set = value.is_some_and(|value| message.try_set_field(field, value).is_ok());
    if is_set {
        Ok(message.encode(out)?)
    } else {
        Err(Error::failed(format!("a value does not fit the field `{}`", field.name())))
    }
}

fn scalar(kind: &Kind, text: &str) -> Option<Value> {
    Some(match kind {
        Kind::Double => Value::F64(text.parse().ok()?),
        Kind::Float => Value::F32(text.parse().ok()?),
        Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => Value::I32(text.parse().ok()?),
        Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => Value::I64(text.parse().ok()?),
        Kind::Uint32 | Kind::Fixed32 => Value::U32(text.parse().ok()?),
        Kind::Uint64 | Kind::Fixed64 => Value::U64(text.parse().ok()?),
        Kind::Bool => Value::Bool(text.parse().ok()?),
        Kind::String => Value::String(text.to_owned()),
        Kind::Bytes => Value::Bytes(BASE64_STANDARD.decode(text).ok()?.into()),
        Kind::Enum(values) => {
            Value::EnumNumber(values.get_value_by_name(text).or_else(|| values.get_value(text.parse().ok()?))?.number())
        }
        Kind::Message(_) => return None,
    })
}
