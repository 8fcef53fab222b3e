//! Values as Spark writes them when they are cast to strings.

use std::fmt::{Display, LowerExp};

use alluvium_api::{Result, rows};
use alluvium_pipeline::syntax::Unit;
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Decimal128Type, IntervalMonthDayNano};
use itertools::Itertools;

use crate::decimal;
use crate::lift::{Bytes, Date, Instant, Micros, Months, Out, Wall, map_array};
use crate::lists::Lists;
use crate::time::{self, SECOND, Zone};

/// As Java writes it: `1.0`, `1.0E7`, `NaN`, `Infinity`.
pub fn float_text<T: Display + LowerExp + Into<f64> + Copy>(value: T) -> String {
    let size = value.into().abs();
    if size.is_infinite() {
        return if value.into() < 0.0 { "-Infinity" } else { "Infinity" }.to_owned();
    }
    let text = if size == 0.0 || (1e-3..1e7).contains(&size) { value.to_string() } else { format!("{value:e}") };
    let (digits, exponent) = text.split_once('e').unwrap_or((&text, ""));
    let point = if digits.contains('.') || size.is_nan() { "" } else { ".0" };
    format!("{digits}{point}{}{exponent}", if exponent.is_empty() { "" } else { "E" })
}

pub fn to_strings(array: &ArrayRef, zone: Zone) -> Result<ArrayRef> {
    strings(array, zone, None)
}

/// One value, cut short, for a message.
pub fn show(array: &ArrayRef, row: usize, zone: Zone) -> String {
    let text = to_strings(&array.slice(row, 1), zone)
        .ok()
        .and_then(|text| text.as_string::<i32>().iter().next().flatten().map(str::to_owned));
    let text = text.unwrap_or_else(|| "NULL".to_owned()).replace(char::is_control, " ");
    if text.len() > 120 { format!("{}...", &text[..text.floor_char_boundary(120)]) } else { text }
}

pub(super) fn strings(array: &ArrayRef, zone: Zone, units: Option<(Unit, Unit)>) -> Result<ArrayRef> {
    let wall = |micros: i64| {
        Some(format!("{}{}", time::clock(micros)?.format("%Y-%m-%d %H:%M:%S"), fraction(micros.rem_euclid(SECOND))))
    };
    match array.data_type() {
        DataType::Binary => map_array::<Bytes, _>(array, |bytes| String::from_utf8_lossy(bytes).into_owned()),
        DataType::Float32 => map_array::<f32, _>(array, float_text),
        DataType::Float64 => map_array::<f64, _>(array, float_text),
        DataType::Decimal128(_, scale) => Ok(decimals(array, (*scale).into(), decimal::to_text)),
        DataType::Date32 => map_array::<Date, _>(array, |days| time::date(days.0).map(|date| date.to_string())),
        DataType::Timestamp(_, Some(_)) => map_array::<Instant, _>(array, |time| wall(zone.to_wall(time.0))),
        DataType::Timestamp(_, None) => map_array::<Wall, _>(array, |time| wall(time.0)),
        DataType::Duration(_) => {
            map_array::<Micros, _>(array, |length| interval(length.0, units.unwrap_or((Unit::Day, Unit::Second))))
        }
        other if *other == rows::YEAR_MONTH => map_array::<Months, _>(array, |length| {
            interval(length.0.into(), units.unwrap_or((Unit::Year, Unit::Month)))
        }),
        DataType::Interval(_) => map_array::<IntervalMonthDayNano, _>(array, calendar_interval),
        DataType::Struct(_) => {
            let fields = array
                .as_struct()
                .columns()
                .iter()
                .map(|column| to_strings(column, zone))
                .collect::<Result<Vec<_>>>()?;
            String::collect(array.len(), |row| {
                Ok(array
                    .is_valid(row)
                    .then(|| format!("{{{}}}", fields.iter().map(|field| or_null(field, row)).join(", "))))
            })
        }
        DataType::List(_) => {
            let lists = Lists::new(array);
            let items = to_strings(&lists.values, zone)?;
            String::collect(array.len(), |row| {
                Ok(lists.get(row).map(|range| format!("[{}]", range.map(|index| or_null(&items, index)).join(", "))))
            })
        }
        DataType::Map(..) => {
            let (keys, values) = (to_strings(array.as_map().keys(), zone)?, to_strings(array.as_map().values(), zone)?);
            let (lists, entry) =
                (Lists::new(array), |index| format!("{} -> {}", or_null(&keys, index), or_null(&values, index)));
            String::collect(array.len(), |row| {
                Ok(lists.get(row).map(|range| format!("{{{}}}", range.map(entry).join(", "))))
            })
        }
        _ => Ok(arrow::compute::cast(array, &DataType::Utf8)?),
    }
}

pub(super) fn decimals(array: &ArrayRef, scale: i32, write: fn(i128, i32) -> String) -> ArrayRef {
    let texts = array.as_primitive::<Decimal128Type>().iter().map(|digits| Some(write(digits?, scale)));
    std::sync::Arc::new(texts.collect::<arrow::array::StringArray>())
}

fn or_null(strings: &ArrayRef, row: usize) -> &str {
    if strings.is_null(row) { "null" } else { strings.as_string::<i32>().value(row) }
}

/// Nothing for a whole second.
fn fraction(micros: i64) -> String {
    format!(".{micros:06}").trim_end_matches('0').trim_end_matches('.').to_owned()
}

fn interval(length: i64, (first, last): (Unit, Unit)) -> String {
    let (mut text, mut rest) = (if length < 0 { "-" } else { "" }.to_owned(), length.saturating_abs());
    for unit in Unit::ALL.into_iter().filter(|unit| (first..=last).contains(unit)) {
        let separator = if unit == first { "" } else { ["", "-", "", " ", ":", ":"][unit as usize] };
        text += &format!("{separator}{:0width$}", rest / unit.length(), width = if unit > Unit::Day { 2 } else { 1 });
        rest %= unit.length();
    }
    if last == Unit::Second {
        text += &fraction(rest);
    }
    format!(
        "INTERVAL '{text}' {}",
        [first, last].iter().dedup().map(|unit| format!("{unit:?}").to_uppercase()).join(" TO ")
    )
}

fn calendar_interval(length: IntervalMonthDayNano) -> String {
    let (months, micros) = (i64::from(length.months), length.nanoseconds / 1000);
    let whole = [
        (months / 12, "years"),
        (months % 12, "months"),
        (length.days.into(), "days"),
        (micros / SECOND / 3600, "hours"),
        (micros / SECOND / 60 % 60, "minutes"),
    ];
    let mut parts: Vec<_> =
        whole.iter().filter(|(count, _)| *count != 0).map(|(count, unit)| format!("{count} {unit}")).collect();
    if micros % (60 * SECOND) != 0 || parts.is_empty() {
        parts.push(format!("{} seconds", (micros % (60 * SECOND)) as f64 / 1e6));
    }
    parts.join(" ")
}
