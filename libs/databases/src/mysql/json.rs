//! MySQL's binary JSON as the text that the server itself gives for it.

use std::io;

use itertools::Itertools;
use mysql_async::binlog::jsonb::{JsonContainer, JsonDom, JsonNumber, JsonScalar, Value};
use mysql_async::consts::ColumnType;

pub(super) fn text(document: Value) -> io::Result<String> {
    let member = |member: io::Result<(mysql_async::binlog::jsonb::ObjectKey, Value)>| {
        let (key, value) = member?;
        Ok(format!("{}: {}", quoted(&key.value()), text(value)?))
    };
    let item = |item: io::Result<Value>| text(item?);
    let joined = |parts: io::Result<Vec<String>>| parts.map(|parts| parts.join(", "));
    let is_day = document.field_type() == Some(ColumnType::MYSQL_TYPE_DATE);
    Ok(match document {
        Value::SmallObject(object) => format!("{{{}}}", joined(object.iter().map(member).collect())?),
        Value::LargeObject(object) => format!("{{{}}}", joined(object.iter().map(member).collect())?),
        Value::SmallArray(array) => format!("[{}]", joined(array.iter().map(item).collect())?),
        Value::LargeArray(array) => format!("[{}]", joined(array.iter().map(item).collect())?),
        scalar => match scalar.parse()? {
            JsonDom::Scalar(JsonScalar::Number(JsonNumber::Double(number))) => double(number),
            JsonDom::Scalar(JsonScalar::Number(JsonNumber::Decimal(number))) => number.to_string(),
            JsonDom::Scalar(JsonScalar::DateTime(day)) if is_day => {
                quoted(day.to_string().split(' ').next().unwrap_or_default())
            }
            JsonDom::Scalar(scalar) => serde_json::Value::from(scalar).to_string(),
            JsonDom::Container(JsonContainer::Array(_) | JsonContainer::Object(_)) => {
                return Err(io::Error::other("its JSON is damaged"));
            }
        },
    })
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// It has an exponent only if it would otherwise have many zeros.
fn double(number: f64) -> String {
    let short = format!("{number:e}");
    let (digits, power) = short.split('e').collect_tuple().unwrap_or_default();
    let (digits, power) = (digits.bytes().filter(u8::is_ascii_digit).count() as i32, power.parse().unwrap_or(0));
    match number.to_string() {
        _ if power < -15 || (power >= 15 && digits <= power + 1) => short,
        plain if plain.contains('.') => plain,
        whole => whole + ".0",
    }
}
