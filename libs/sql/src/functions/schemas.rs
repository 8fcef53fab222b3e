//! Schemas given as text, and inferred from samples.

use std::collections::BTreeMap;

use alluvium_core::{Error, Result, rows};
use alluvium_formats::columns::Spelling;
use alluvium_formats::decimal;
use alluvium_formats::json::{Json, Kind, Scanner};
use alluvium_syntax::{Facet, Parser, parse_type};
use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;
use itertools::Itertools;

use super::options::{JSON_OPTIONS, Options, sample};
use super::{Call, Function, function};
use crate::Value;

pub(super) const FUNCTIONS: &[Function] = &[function("schema_of_json", 1..=2, schema_of_json)];

/// The second argument: a type, a list of columns, or the JSON that Spark writes for a schema.
pub(super) fn schema(call: &Call) -> Result<(DataType, Facet)> {
    let (data_type, facet) = written_type(&call.constant_text(1)?)?;
    if data_type.is_nested() {
        Ok((data_type, facet))
    } else {
        Err(call.error("needs a struct, array, map or variant as its schema"))
    }
}

pub(super) fn written_type(text: &str) -> Result<(DataType, Facet)> {
    if let Some(json) = Scanner::default().scan(text).ok().filter(|json| json.kind() == Kind::Object) {
        let data_type = described(json).ok_or_else(|| Error::invalid("this JSON does not describe a Spark schema"))?;
        return Ok((data_type, Facet::Plain));
    }
    let facet = |text: &str| Parser::fragment("type", text, Parser::full_type).ok().map(|(_, facet)| facet);
    Ok((parse_type(text)?, facet(text).or_else(|| facet(&format!("STRUCT<{text}>"))).unwrap_or_default()))
}

fn described(json: Json) -> Option<DataType> {
    let part = |name| described(json.get(name)?);
    let field = |field: Json| Some(rows::field(field.get("name")?.text(), described(field.get("type")?)?));
    match json.get("type").map(Json::text).as_deref() {
        Some("struct") => json.get("fields")?.items().map(field).collect::<Option<_>>().map(Struct),
        Some("array") => part("elementType").map(rows::list),
        Some("map") => Some(rows::map(part("keyType")?, part("valueType")?)),
        _ => parse_type(&json.text()).ok(),
    }
}

fn schema_of_json(call: Call) -> Result<Value> {
    let (text, options) = (sample(&call)?, Options::of_format(&call, 1, JSON_OPTIONS)?);
    let (dialect, repairs) = options.json_syntax()?;
    let (text, mut scanner) = (repairs.apply(&text), Scanner::new(dialect));
    let json = scanner.scan_root(if text.trim_ascii().is_empty() { "null" } else { &text });
    let json = json.map_err(|malformed| call.error(format!("needs JSON, but {}", malformed.why)))?;
    let guesses = Guesses {
        only_strings: options.flag("primitivesAsString", false)?,
        decimals: options.flag("prefersDecimal", false)?,
        timestamps: options.flag("inferTimestamp", false)?.then_some(options.spelling(call.env.zone)?),
    };
    let (found, empty) = (guesses.type_of(json), Struct(Default::default()));
    let data_type = settled(&found, options.flag("dropFieldIfAllNull", false)?).unwrap_or(match found {
        Struct(_) => empty,
        List(item) if matches!(item.data_type(), Struct(_)) => rows::list(empty),
        _ => Utf8,
    });
    Ok(Value::literal(sql_of_type(&data_type, "STRUCT").as_str()))
}

struct Guesses {
    only_strings: bool,
    decimals: bool,
    timestamps: Option<Spelling>,
}

impl Guesses {
    fn type_of(&self, json: Json) -> DataType {
        match json.kind() {
            Kind::Null => Null,
            Kind::Array => rows::list(json.items().fold(Null, |all, item| common_type(all, self.type_of(item), &Utf8))),
            Kind::Object => {
                let members = json.members().sorted_by(|a, b| a.0.cmp(&b.0));
                Struct(members.map(|(name, value)| rows::field(name, self.type_of(value))).collect())
            }
            Kind::String => match (json.text(), &self.timestamps) {
                (text, _) if text.is_empty() => Null,
                (text, _) if let Some(decimal) = decimal_type(&text.replace(',', "")).filter(|_| self.decimals) => {
                    decimal
                }
                (text, Some(spelling)) if spelling.is_timestamp(&text) => rows::timestamp(),
                _ => Utf8,
            },
            _ if self.only_strings => Utf8,
            Kind::Boolean => Boolean,
            Kind::Number if json.raw().parse::<i64>().is_ok() => Int64,
            Kind::Number if self.decimals || !json.raw().contains(['.', 'e', 'E']) => {
                decimal_type(json.raw()).unwrap_or(Float64)
            }
            Kind::Number => Float64,
        }
    }
}

/// The smallest decimal that holds the number as it is written.
pub(super) fn decimal_type(number: &str) -> Option<DataType> {
    let (digits, scale) = decimal::parse(number)?;
    let precision = (digits.wrapping_abs().to_string().len() as i32).max(scale);
    (scale >= 0 && precision <= decimal::MAX_DIGITS).then(|| decimal::bounded(precision, scale))
}

/// The type without structs that have no fields. What has only been NULL is a string, or is left out as well.
pub(super) fn settled(data_type: &DataType, drops_nulls: bool) -> Option<DataType> {
    match data_type {
        Null => (!drops_nulls).then_some(Utf8),
        List(item) => settled(item.data_type(), drops_nulls).map(rows::list),
        Struct(fields) => {
            let named = fields.iter().filter(|field| !field.name().is_empty());
            let kept =
                named.filter_map(|field| Some(rows::field(field.name(), settled(field.data_type(), drops_nulls)?)));
            Some(kept.collect_vec()).filter(|kept| !kept.is_empty()).map(|kept| Struct(kept.into()))
        }
        other => Some(other.clone()),
    }
}

/// The type that holds the values of both, which is `widest` if no other does.
pub(super) fn common_type(a: DataType, b: DataType, widest: &DataType) -> DataType {
    let is_moment = |data_type: &DataType| matches!(data_type, Date32 | Timestamp(..));
    match (a, b) {
        (Null, other) | (other, Null) => other,
        (a, b) if a == b => a,
        (a, b) if a == *widest || b == *widest => widest.clone(),
        (Float32, Int64) | (Int64, Float32) => Float32,
        (a, b) if a.is_numeric() && b.is_numeric() => {
            let size = |((p, s), (q, t)): ((i32, i32), (i32, i32))| ((p - s).max(q - t) + s.max(t), s.max(t));
            match decimal::digits(&a).zip(decimal::digits(&b)).map(size) {
                Some((precision @ ..=decimal::MAX_DIGITS, scale)) => decimal::bounded(precision, scale),
                _ => Float64,
            }
        }
        (Date32, other) | (other, Date32) if is_moment(&other) => other,
        (Timestamp(..), Timestamp(..)) => rows::timestamp(),
        (List(a), List(b)) => rows::list(common_type(a.data_type().clone(), b.data_type().clone(), widest)),
        (Struct(a), Struct(b)) => {
            let members = a.iter().chain(&b).map(|field| (field.name().as_str(), field.data_type().clone()));
            struct_of(members, |a, b| common_type(a, b, widest))
        }
        _ => widest.clone(),
    }
}

/// A struct with its names in order, and each only once.
pub(super) fn struct_of<'a>(
    members: impl Iterator<Item = (&'a str, DataType)>,
    merge: impl Fn(DataType, DataType) -> DataType,
) -> DataType {
    let mut types = BTreeMap::new();
    for (name, data_type) in members {
        let merged = match types.remove(name) {
            Some(known) => merge(known, data_type),
            None => data_type,
        };
        types.insert(name, merged);
    }
    Struct(types.into_iter().map(|(name, data_type)| rows::field(name, data_type)).collect())
}

/// `keyword` is what a struct is called.
pub(super) fn sql_of_type(data_type: &DataType, keyword: &str) -> String {
    let quoted = |name: &str| match name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    {
        true => name.to_owned(),
        false => format!("`{}`", name.replace('`', "``")),
    };
    match data_type {
        List(item) => format!("ARRAY<{}>", sql_of_type(item.data_type(), keyword)),
        Struct(fields) if !rows::is_variant(data_type) => {
            let mut fields = fields
                .iter()
                .map(|field| format!("{}: {}", quoted(field.name()), sql_of_type(field.data_type(), keyword)));
            format!("{keyword}<{}>", fields.join(", "))
        }
        Map(..) if let Some((key, value)) = rows::map_types(data_type) => {
            format!("MAP<{}, {}>", sql_of_type(key, keyword), sql_of_type(value, keyword))
        }
        FixedSizeBinary(16) => "UUID".to_owned(),
        other => rows::type_name(other).to_uppercase(),
    }
}
