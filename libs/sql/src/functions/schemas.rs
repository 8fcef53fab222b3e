//! Schemas given as text, and inferred from a sample of JSON.

use alluvium_api::{Error, Result, rows};
use alluvium_pipeline::syntax::{parse_schema, parse_type};
use arrow::datatypes::DataType::{self, Struct, Utf8};
use itertools::Itertools;

use super::{Call, Function, function};
use crate::Value;
use crate::json::{Json, Kind, Scanner};

pub(super) const FUNCTIONS: &[Function] = &[function("schema_of_json", 1..=1, |c| {
    let (text, mut scanner) = (c.constant_text(0)?, Scanner::default());
    let json = scanner.scan(&text).map_err(|malformed| c.error(format!("needs JSON, but {}", malformed.why)))?;
    Ok(Value::literal(sql_of_type(&type_of(json)).as_str()))
})];

/// The second argument: a type, a list of columns, or the JSON that Spark writes for a schema.
pub(super) fn schema(call: &Call) -> Result<DataType> {
    let text = call.constant_text(1)?;
    let data_type = match Scanner::default().scan(&text) {
        Ok(json) => described(json).ok_or_else(|| Error::invalid("this JSON does not describe a Spark schema"))?,
        Err(_) => parse_type(&text).or_else(|_| parse_schema(&text).map(|fields| Struct(fields.into())))?,
    };
    if data_type.is_nested() {
        Ok(rows::canonical(&data_type))
    } else {
        Err(call.error("needs a struct, array or map as its schema"))
    }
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

fn type_of(json: Json) -> DataType {
    match json.kind() {
        Kind::Null => DataType::Null,
        Kind::Boolean => DataType::Boolean,
        Kind::String => Utf8,
        Kind::Number => match json.raw().trim_start_matches('-') {
            _ if json.raw().parse::<i64>().is_ok() => DataType::Int64,
            digits if digits.len() <= 38 && digits.parse::<u128>().is_ok() => {
                DataType::Decimal128(digits.len() as u8, 0)
            }
            _ => DataType::Float64,
        },
        Kind::Array => rows::list(json.items().map(type_of).fold(DataType::Null, common_type)),
        Kind::Object => struct_of(json.members().map(|(name, value)| (name.into_owned(), type_of(value)))),
    }
}

fn struct_of(members: impl Iterator<Item = (String, DataType)>) -> DataType {
    let types = members.into_grouping_map().reduce(|a, _, b| common_type(a, b));
    Struct(
        types
            .into_iter()
            .sorted()
            .filter(|(_, data_type)| *data_type != Struct(Default::default()))
            .map(|(name, data_type)| rows::field(name, data_type))
            .collect(),
    )
}

fn common_type(a: DataType, b: DataType) -> DataType {
    match (a, b) {
        (DataType::Null, other) | (other, DataType::Null) => other,
        (a, b) if a == b => a,
        (a, b) if a.is_numeric() && b.is_numeric() => DataType::Float64,
        (DataType::List(a), DataType::List(b)) => rows::list(common_type(a.data_type().clone(), b.data_type().clone())),
        (Struct(a), Struct(b)) => {
            struct_of(a.iter().chain(&b).map(|field| (field.name().clone(), field.data_type().clone())))
        }
        _ => Utf8,
    }
}

fn sql_of_type(data_type: &DataType) -> String {
    let quoted = |name: &str| match name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    {
        true => name.to_owned(),
        false => format!("`{}`", name.replace('`', "``")),
    };
    match data_type {
        DataType::Null => "STRING".to_owned(),
        DataType::List(item) => format!("ARRAY<{}>", sql_of_type(item.data_type())),
        Struct(fields) => {
            format!(
                "STRUCT<{}>",
                fields
                    .iter()
                    .map(|field| format!("{}: {}", quoted(field.name()), sql_of_type(field.data_type())))
                    .join(", ")
            )
        }
        other => rows::type_name(other).to_uppercase(),
    }
}
