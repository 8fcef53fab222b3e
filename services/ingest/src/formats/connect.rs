//! How Kafka Connect and Debezium write values in JSON, and the text that our columns read them from.

use std::ops::Range;

use alluvium_core::rows;
use alluvium_formats::columns::Digits;
use alluvium_formats::json::{Json, Kind, write_name, write_string};
use alluvium_formats::time::{self, SECOND};
use arrow::datatypes::{DataType, i256};
use base64::prelude::{BASE64_STANDARD, Engine};

/// Debezium writes PostgreSQL's infinities as numbers beyond these.
const FINITE_DAYS: u64 = 2_000_000_000;
/// Its constant for the date `infinity` has overflowed, and so is negative.
const INFINITE_DAY: i64 = -2_147_472_692;
const FINITE_TIME: u64 = 9_223_372_000_000_000_000;
/// For a timestamp without a schema: the sizes that mean one unit only, and how many of that make a second.
/// They reach from 1973 to 2200 and as far back, and also hold the last month of 9999.
const UNITS: [(Range<u64>, i64); 6] = [
    (0..1, 1),
    (100_000_000_000..7_300_000_000_000, 1_000),
    (253_399_000_000_000..253_402_400_000_000, 1_000),
    (100_000_000_000_000..7_300_000_000_000_000, 1_000_000),
    (253_399_000_000_000_000..253_402_400_000_000_000, 1_000_000),
    (100_000_000_000_000_000..u64::MAX, 1_000_000_000),
];

/// How a connector writes decimals in strings.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Notation {
    /// The digits as a big-endian integer, in base64.
    Base64,
    Text,
}

#[derive(Debug, Clone)]
pub enum Encoding {
    /// As JSON has it.
    Plain(DataType),
    /// A number or a string. The notation decides for a string that could be either.
    Decimal {
        precision: i16,
        scale: i16,
        notation: Notation,
    },
    /// A struct of `scale` and `value`.
    VariableDecimal,
    /// A number for a column of booleans, and a boolean for one of numbers.
    Flag,
    Bit,
    Days,
    /// Such as `2024-03-01Z`.
    IsoDate,
    /// Since 1970, in units of which this many make a second. Without that, the number's size has to tell.
    Timestamp(Option<i64>),
    /// Since midnight, likewise.
    Time(i64),
    List(Box<Encoding>),
    Struct(Vec<(String, Encoding)>),
    /// MongoDB's extended JSON.
    Document,
}

impl Encoding {
    pub fn new(schema: Json) -> Self {
        let text = |value: Option<Json>| value.map(|value| value.text().into_owned()).unwrap_or_default();
        let parameter = |name| text(schema.get("parameters").and_then(|all| all.get(name))).parse::<i16>().ok();
        let name = text(schema.get("name"));
        let logical = ["io.debezium.time.", "io.debezium.data.", "org.apache.kafka.connect.data."];
        match (
            logical.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or_default(),
            &*text(schema.get("type")),
        ) {
            ("Decimal", _) => Self::Decimal {
                precision: parameter("connect.decimal.precision").unwrap_or(38),
                scale: parameter("scale").unwrap_or(0),
                notation: Notation::Base64,
            },
            ("VariableScaleDecimal", _) => Self::VariableDecimal,
            ("Date", _) => Self::Days,
            ("IsoDate", _) => Self::IsoDate,
            ("Timestamp", _) => Self::Timestamp(Some(1_000)),
            ("MicroTimestamp", _) => Self::Timestamp(Some(1_000_000)),
            ("NanoTimestamp", _) => Self::Timestamp(Some(1_000_000_000)),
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

    /// How Debezium would write a column that the user has declared, for events that do not say.
    pub fn assumed(data_type: &DataType, notation: Notation) -> Self {
        let assumed = |field: &arrow::datatypes::Field| Self::assumed(field.data_type(), notation);
        match data_type {
            DataType::Decimal128(precision, scale) => {
                Self::Decimal { precision: (*precision).into(), scale: (*scale).into(), notation }
            }
            DataType::Date32 => Self::Days,
            DataType::Timestamp(..) => Self::Timestamp(None),
            DataType::List(item) => Self::List(Box::new(assumed(item))),
            DataType::Struct(fields) => {
                Self::Struct(fields.iter().map(|field| (field.name().clone(), assumed(field))).collect())
            }
            other => Self::Plain(other.clone()),
        }
    }

    /// Gives the notation of each decimal in the value, or `None` for one that both would fit. `1234` is base64 too, of -2658824.
    pub fn see_notations(&self, value: Json, see: &mut dyn FnMut(Option<Notation>)) {
        match (self, value.kind()) {
            (Self::Decimal { precision, .. }, Kind::String) => {
                let text = value.text();
                let fits = |digits: String| digits.trim_start_matches('-').len() <= *precision as usize;
                match (Digits::of(&text).is_some(), decimal(&text, 0).is_some_and(fits)) {
                    (true, true) => see(None),
                    (true, false) => see(Some(Notation::Text)),
                    (false, true) => see(Some(Notation::Base64)),
                    (false, false) => {}
                }
            }
            (Self::List(item), Kind::Array) => value.items().for_each(|value| item.see_notations(value, see)),
            (Self::Struct(_), Kind::Object) => {
                for (name, value) in value.members() {
                    self.field(&name).inspect(|field| field.see_notations(value, see));
                }
            }
            _ => {}
        }
    }

    pub fn data_type(&self) -> DataType {
        match self {
            Self::Plain(data_type) => data_type.clone(),
            Self::Decimal { precision, scale, .. } => match precision.saturating_sub(*scale.min(&0)).max(*scale) {
                digits @ 1..=38 => DataType::Decimal128(digits as u8, *scale.max(&0) as i8),
                _ => DataType::Utf8,
            },
            Self::VariableDecimal | Self::Time(_) | Self::Document => DataType::Utf8,
            Self::Flag => DataType::Boolean,
            Self::Bit => DataType::Int16,
            Self::Days | Self::IsoDate => DataType::Date32,
            Self::Timestamp(_) => rows::timestamp(),
            Self::List(item) => rows::list(item.data_type()),
            Self::Struct(fields) => {
                DataType::Struct(fields.iter().map(|(name, it)| rows::field(name, it.data_type())).collect())
            }
        }
    }

    /// MySQL's BOOLEAN is a number after a snapshot, and a boolean where the connector has seen the table's definition.
    /// A row's values follow the columns that there are.
    pub fn follow(&mut self, columns: &arrow::datatypes::Fields) {
        let Self::Struct(fields) = self else { return };
        for (name, own) in fields {
            match (&*own, rows::position(columns, name).map(|place| columns[place].data_type())) {
                (Self::Plain(DataType::Int16), Some(DataType::Boolean)) => *own = Self::Flag,
                (Self::Plain(DataType::Boolean), Some(column)) if column.is_integer() => *own = Self::Bit,
                _ => {}
            }
        }
    }

    pub fn field(&self, name: &str) -> Option<&Self> {
        match self {
            Self::Struct(fields) => {
                let exact = fields.iter().find(|(known, _)| known == name);
                exact
                    .or_else(|| fields.iter().find(|(known, _)| rows::same_name(known, name)))
                    .map(|(_, encoding)| encoding)
            }
            Self::Document => Some(self),
            _ => None,
        }
    }

    /// The value as text that its column reads. `None` if it is not encoded in this way.
    fn decode(&self, value: Json) -> Option<String> {
        let number = || value.raw().parse::<i64>().ok().filter(|_| value.kind() == Kind::Number);
        let infinity = |number: i64| Some(if number > 0 { "infinity" } else { "-infinity" }.to_owned());
        match self {
            Self::Decimal { .. } | Self::VariableDecimal if value.kind() == Kind::Object => {
                decimal(&value.get("value")?.text(), value.get("scale")?.raw().parse().ok()?)
            }
            Self::Decimal { notation: Notation::Text, .. } if Digits::of(&value.text()).is_some() => None,
            Self::Decimal { scale, .. } if value.kind() == Kind::String => decimal(&value.text(), *scale),
            Self::Flag => Some(number().filter(|bit| (0..=1).contains(bit))? == 1).map(|flag| flag.to_string()),
            Self::Bit => ["false", "true"].iter().position(|word| *word == value.raw()).map(|bit| bit.to_string()),
            Self::Plain(DataType::Timestamp(..)) => {
                let text = value.text();
                let (whole, rest) = text.split_once('.')?;
                let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
                (digits > 6).then(|| format!("{whole}.{}{}", &rest[..6], &rest[digits..]))
            }
            Self::Days if number()? == INFINITE_DAY => infinity(1),
            Self::Days if number()?.unsigned_abs() > FINITE_DAYS => infinity(number()?),
            Self::Days => Some(time::date(number()?.try_into().ok()?)?.to_string()),
            Self::IsoDate => Some(value.text().strip_suffix('Z')?.to_owned()),
            Self::Timestamp(_) if number()?.unsigned_abs() > FINITE_TIME => infinity(number()?),
            Self::Timestamp(unit) => {
                let number = number()?;
                match unit
                    .or(UNITS.iter().find(|(sizes, _)| sizes.contains(&number.unsigned_abs())).map(|(_, unit)| *unit))
                {
                    Some(unit) => instant(micros(number, unit)?),
                    None => Some(format!("{number} in an unknown unit")),
                }
            }
            Self::Time(unit) => Some(time_of_day(micros(number()?, *unit)?)),
            _ => None,
        }
    }
}

fn micros(count: i64, per_second: i64) -> Option<i64> {
    (i128::from(count) * i128::from(SECOND)).div_euclid(per_second.into()).try_into().ok()
}

fn instant(micros: i64) -> Option<String> {
    Some(time::clock(micros)?.format("%Y-%m-%dT%H:%M:%S%.6fZ").to_string())
}

/// Such as `12:30:00.250`. It may be negative, or longer than a day, as in MySQL.
pub fn time_of_day(micros: i64) -> String {
    let (seconds, fraction) = (micros.unsigned_abs() / 1_000_000, micros.unsigned_abs() % 1_000_000);
    let fraction = match fraction {
        0 => String::new(),
        _ if fraction % 1000 == 0 => format!(".{:03}", fraction / 1000),
        _ => format!(".{fraction:06}"),
    };
    format!(
        "{}{:02}:{:02}:{:02}{fraction}",
        if micros < 0 { "-" } else { "" },
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60
    )
}

fn decimal(base64: &str, scale: i16) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(base64).ok()?;
    let mut wide = [if *bytes.first()? >= 0x80 { 0xff } else { 0 }; 32];
    wide[32_usize.checked_sub(bytes.len())?..].copy_from_slice(&bytes);
    let (value, fraction) = (i256::from_be_bytes(wide).to_string(), scale.max(0) as usize);
    let zeros = if value == "0" { 0 } else { scale.min(0).unsigned_abs().into() };
    let digits = format!("{:0>1$}", value.trim_start_matches('-'), fraction + 1) + &"0".repeat(zeros);
    let (whole, rest) = digits.split_at(digits.len() - fraction);
    Some(format!(
        "{}{whole}{}{rest}",
        if value.starts_with('-') { "-" } else { "" },
        if fraction > 0 { "." } else { "" }
    ))
}

pub fn write_members(out: &mut String, object: Json, encoding: Option<&Encoding>) {
    for (name, value) in object.members() {
        write_name(out, &name);
        write_value(out, value, encoding.and_then(|encoding| encoding.field(&name)));
    }
}

pub fn write_value(out: &mut String, value: Json, encoding: Option<&Encoding>) {
    match (encoding, value.kind()) {
        (Some(Encoding::Document), Kind::Object) if write_extended(out, value).is_some() => {}
        (Some(Encoding::Struct(_) | Encoding::Document), Kind::Object) => {
            out.push('{');
            write_members(out, value, encoding);
            out.push('}');
        }
        (Some(outer @ (Encoding::List(_) | Encoding::Document)), Kind::Array) => {
            out.push('[');
            for (index, value) in value.items().enumerate() {
                out.push_str(if index > 0 { "," } else { "" });
                write_value(out, value, Some(if let Encoding::List(item) = outer { item } else { outer }));
            }
            out.push(']');
        }
        _ => match encoding.and_then(|encoding| encoding.decode(value)) {
            Some(text) => write_string(out, &text),
            None => out.push_str(value.raw()),
        },
    }
}

/// Writes an object such as `{"$numberLong": "7"}` as the plain value that it stands for.
fn write_extended(out: &mut String, object: Json) -> Option<()> {
    let (name, value) = object.members().next().filter(|_| object.members().count() == 1)?;
    match &*name {
        "$oid" | "$numberDecimal" => write_string(out, &value.text()),
        "$numberLong" | "$numberInt" | "$numberDouble" => {
            out.push_str(Digits::of(&value.text()).map(|_| value.text())?.as_ref())
        }
        "$date" => match value.get("$numberLong").unwrap_or(value).text().parse() {
            Ok(millis) => write_string(out, &instant(micros(millis, 1000)?)?),
            Err(_) => write_string(out, &value.text()),
        },
        _ => return None,
    }
    Some(())
}
