//! Debezium change events in JSON. Each becomes the row's columns, `_op` and `_source`.
//!
//! Where an event carries its Kafka Connect schema, that gives the types, and says how decimals, dates and times are encoded.

use std::fmt::Write;

use alluvium_api::{Result, rows};
use alluvium_sql::json::{Json, Kind, Scanner, write_name, write_string};
use alluvium_sql::time::{self, DAY, SECOND};
use arrow::datatypes::{DataType, Fields, i256};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::json::Records;
use crate::decode::{Decoded, Members, Piece, Place, Reading, Sink, Target};

const NO_EVENT: &str = "it is not a Debezium change event, with `op` and `before` or `after`";

pub struct Events<R>(pub R);

/// How a value is written, by its Connect schema.
#[derive(Debug, Clone)]
enum Encoding {
    /// As JSON has it.
    Plain(DataType),
    /// The digits as a big-endian integer, in base64.
    Decimal {
        precision: u8,
        scale: u8,
    },
    /// A struct of `scale` and `value`.
    VariableDecimal,
    Days,
    /// Since 1970, in units of which this many make a second.
    Timestamp(i64),
    /// Since midnight, likewise.
    Time(i64),
    List(Box<Encoding>),
    Struct(Vec<(String, Encoding)>),
}

impl Encoding {
    fn new(schema: Json) -> Self {
        let text = |value: Option<Json>| value.map(|value| value.text().into_owned()).unwrap_or_default();
        let parameter = |name| text(schema.get("parameters").and_then(|all| all.get(name))).parse::<u8>().ok();
        let name = text(schema.get("name"));
        let logical = ["io.debezium.time.", "io.debezium.data.", "org.apache.kafka.connect.data."];
        match (
            logical.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or_default(),
            &*text(schema.get("type")),
        ) {
            ("Decimal", _) => Self::Decimal {
                precision: parameter("connect.decimal.precision").unwrap_or(38),
                scale: parameter("scale").unwrap_or(0),
            },
            ("VariableScaleDecimal", _) => Self::VariableDecimal,
            ("Date", _) => Self::Days,
            ("Timestamp", _) => Self::Timestamp(1_000),
            ("MicroTimestamp", _) => Self::Timestamp(1_000_000),
            ("NanoTimestamp", _) => Self::Timestamp(1_000_000_000),
            ("Time", _) => Self::Time(1_000),
            ("MicroTime", _) => Self::Time(1_000_000),
            ("NanoTime", _) => Self::Time(1_000_000_000),
            ("ZonedTimestamp" | "IsoTimestamp", _) => Self::Plain(rows::timestamp()),
            (_, "struct") => {
                let fields = schema.get("fields").into_iter().flat_map(Json::items);
                Self::Struct(fields.map(|field| (text(field.get("field")), Self::new(field))).collect())
            }
            (_, "array") => Self::List(Box::new(schema.get("items").map_or(Self::Plain(DataType::Utf8), Self::new))),
            (_, "int8") => Self::Plain(DataType::Int8),
            (_, "int16") => Self::Plain(DataType::Int16),
            (_, "int32") => Self::Plain(DataType::Int32),
            (_, "int64") => Self::Plain(DataType::Int64),
            (_, "float" | "float32") => Self::Plain(DataType::Float32),
            (_, "double" | "float64") => Self::Plain(DataType::Float64),
            (_, "boolean") => Self::Plain(DataType::Boolean),
            (_, "bytes") => Self::Plain(DataType::Binary),
            _ => Self::Plain(DataType::Utf8),
        }
    }

    fn data_type(&self) -> DataType {
        match self {
            Self::Plain(data_type) => data_type.clone(),
            Self::Decimal { precision: precision @ 1..=38, scale } if scale <= precision => {
                DataType::Decimal128(*precision, *scale as i8)
            }
            Self::Decimal { .. } | Self::VariableDecimal | Self::Time(_) => DataType::Utf8,
            Self::Days => DataType::Date32,
            Self::Timestamp(_) => rows::timestamp(),
            Self::List(item) => rows::list(item.data_type()),
            Self::Struct(fields) => {
                DataType::Struct(fields.iter().map(|(name, it)| rows::field(name, it.data_type())).collect())
            }
        }
    }

    fn field(&self, name: &str) -> Option<&Self> {
        let Self::Struct(fields) = self else { return None };
        fields.iter().find(|(known, _)| known == name).map(|(_, encoding)| encoding)
    }

    /// The value as text that its column reads. `None` if it is not encoded as its schema says.
    fn decode(&self, value: Json) -> Option<String> {
        let micros = |per_second: i64| {
            i64::try_from(
                (i128::from(value.raw().parse::<i64>().ok()?) * i128::from(SECOND)).div_euclid(per_second.into()),
            )
            .ok()
        };
        match self {
            Self::Decimal { scale, .. } if value.kind() == Kind::String => decimal(&value.text(), (*scale).into()),
            Self::VariableDecimal => decimal(&value.get("value")?.text(), value.get("scale")?.raw().parse().ok()?),
            Self::Days => Some(time::date(value.raw().parse().ok()?)?.to_string()),
            Self::Timestamp(unit) => Some(time::clock(micros(*unit)?)?.format("%Y-%m-%dT%H:%M:%S%.6fZ").to_string()),
            Self::Time(unit) => {
                Some(time::clock(micros(*unit).filter(|it| (0..DAY).contains(it))?)?.format("%H:%M:%S%.f").to_string())
            }
            _ => None,
        }
    }
}

fn decimal(base64: &str, scale: i16) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(base64).ok()?;
    let mut wide = [if *bytes.first()? >= 0x80 { 0xff } else { 0 }; 32];
    wide[32_usize.checked_sub(bytes.len())?..].copy_from_slice(&bytes);
    let (value, fraction) = (i256::from_be_bytes(wide).to_string(), scale.max(0) as usize);
    let digits = format!("{:0>1$}", value.trim_start_matches('-'), fraction + 1)
        + &"0".repeat(scale.min(0).unsigned_abs().into());
    let (whole, rest) = digits.split_at(digits.len() - fraction);
    Some(format!(
        "{}{whole}{}{rest}",
        if value.starts_with('-') { "-" } else { "" },
        if fraction > 0 { "." } else { "" }
    ))
}

fn write_members(out: &mut String, object: Json, encoding: Option<&Encoding>) {
    for (name, value) in object.members() {
        write_name(out, &name);
        write_value(out, value, encoding.and_then(|encoding| encoding.field(&name)));
    }
}

fn write_value(out: &mut String, value: Json, encoding: Option<&Encoding>) {
    match (encoding, value.kind()) {
        (Some(Encoding::Struct(_)), Kind::Object) => {
            out.push('{');
            write_members(out, value, encoding);
            out.push('}');
        }
        (Some(Encoding::List(item)), Kind::Array) => {
            out.push('[');
            for (index, value) in value.items().enumerate() {
                out.push_str(if index > 0 { "," } else { "" });
                write_value(out, value, Some(item));
            }
            out.push(']');
        }
        _ => match encoding.and_then(|encoding| encoding.decode(value)) {
            Some(text) => write_string(out, &text),
            None => out.push_str(value.raw()),
        },
    }
}

/// Rewrites events as flat objects. Neighbouring events nearly always have one schema, so the last is remembered.
#[derive(Default)]
struct Unwrapper {
    schema: String,
    envelope: Option<Encoding>,
    row: String,
}

enum Event {
    /// A tombstone, or a message that is about no row.
    Nothing,
    /// Its row has been written. With whether its schema differs from the last one's.
    Row(bool),
    Foreign,
}

impl Unwrapper {
    fn unwrap(&mut self, record: Json) -> Event {
        let payload = record.get("payload").filter(|_| record.get("op").is_none()).unwrap_or(record);
        let part = |name| payload.get(name).filter(|part| !part.is_null());
        let is_notice = part("ddl").is_some()
            || part("tableChanges").is_some()
            || payload.members().map(|(name, _)| name).eq(["ts_ms"]);
        let (op, side) = (part("op").map(Json::text), if part("after").is_some() { "after" } else { "before" });
        let row = part(side).filter(|row| row.kind() == Kind::Object);
        let op = match op.as_deref() {
            _ if payload.is_null() || is_notice => return Event::Nothing,
            Some("m") => return Event::Nothing,
            Some(op @ ("c" | "r" | "u" | "d" | "t")) if row.is_some() || op == "t" => op,
            _ => return Event::Foreign,
        };
        let schema = record.get("schema").filter(|schema| schema.kind() == Kind::Object);
        let is_new = self.schema != schema.map_or("", Json::raw);
        if is_new {
            (self.schema, self.envelope) = (schema.map_or("", Json::raw).to_owned(), schema.map(Encoding::new));
        }
        let encoding = |name| self.envelope.as_ref().and_then(|envelope| envelope.field(name));
        self.row.replace_range(.., "{");
        row.inspect(|row| write_members(&mut self.row, *row, encoding(side)));
        write_name(&mut self.row, "_op");
        let _ = write!(self.row, "\"{op}\"");
        if let Some(source) = part("source") {
            write_name(&mut self.row, "_source");
            write_value(&mut self.row, source, encoding("source"));
        }
        self.row.push('}');
        Event::Row(is_new)
    }

    /// The columns that the last event's schema states.
    fn fields(&self) -> Option<Fields> {
        let envelope = self.envelope.as_ref()?;
        let DataType::Struct(row) = envelope.field("after").or(envelope.field("before"))?.data_type() else {
            return None;
        };
        let source = envelope.field("source").map(|source| rows::field("_source", source.data_type()));
        Some(
            row.iter()
                .cloned()
                .chain([rows::field("_op", DataType::Utf8)].into_iter().chain(source).map(Into::into))
                .collect(),
        )
    }
}

impl<R: Records> Piece for Events<R> {
    fn guess(&self, reading: &Reading, found: &mut Members) {
        let (mut unwrapper, mut scanner) = (Unwrapper::default(), Scanner::default());
        // `_source` has to be a struct, so types are inferred whatever the options say.
        let reading = Reading { infers_types: true, ..reading.clone() };
        // Nothing here fails.
        let _ = self.0.each(&mut |record, _| {
            match record.map(|record| unwrapper.unwrap(record)) {
                Ok(Event::Row(true)) if let Some(fields) = unwrapper.fields() => {
                    found.merge(Members::of_fields(&fields), None)
                }
                Ok(Event::Row(_)) if unwrapper.envelope.is_none() => {
                    scanner.scan(&unwrapper.row).into_iter().for_each(|row| found.see_json(row, &reading, 0));
                }
                Ok(Event::Foreign) | Err(_) => found.has_corrupt = true,
                _ => {}
            }
            Ok(())
        });
    }

    fn decode(&self, target: &Target, place: &Place) -> Result<Decoded> {
        let (locate, mut unwrapper, mut scanner) = (|at| self.0.locate(at), Unwrapper::default(), Scanner::default());
        let mut sink = Sink::new(target, place, &locate, false, self.0.count())?;
        self.0.each(&mut |record, at| match record.map(|record| (unwrapper.unwrap(record), record.raw())) {
            Ok((Event::Nothing, _)) => Ok(()),
            Ok((Event::Row(_), text)) => match scanner.scan(&unwrapper.row) {
                Ok(row) => sink.push_object(row, at),
                Err(malformed) => sink.push_corrupt(text, malformed.why, at),
            },
            Ok((Event::Foreign, text)) => sink.push_corrupt(text, NO_EVENT, at),
            Err((text, why)) => sink.push_corrupt(text, why, at),
        })?;
        sink.finish()
    }
}
