//! Values as Spark writes them when they are cast to strings.

use alluvium_core::{Result, rows};
use alluvium_formats::decimal;
use alluvium_formats::scalars::float_text;
use alluvium_formats::time::{Civil, DAY, HOUR, MINUTE, SECOND, Zone};
use alluvium_syntax::{Facet, Unit};
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Decimal128Type};
use itertools::Itertools;

use super::{bytes, units};
use crate::lift::{Calendar, Date, Instant, Micros, Months, Out, Time, Wall, map_array};
use crate::lists::Lists;

/// For showing. A byte that is not UTF-8 becomes U+FFFD.
pub fn to_strings(array: &ArrayRef, zone: Zone) -> Result<ArrayRef> {
    bytes::to_readable(strings(array, zone, &Facet::Plain, false)?)
}

/// One value, cut short, for a message.
pub fn show(array: &ArrayRef, row: usize, zone: Zone) -> String {
    let text = to_strings(&array.slice(row, 1), zone)
        .ok()
        .and_then(|text| text.as_string::<i32>().iter().next().flatten().map(str::to_owned));
    let text = text.unwrap_or_else(|| "NULL".to_owned()).replace(char::is_control, " ");
    if text.len() > 120 { format!("{}...", &text[..text.floor_char_boundary(120)]) } else { text }
}

/// With `has_exponents`, a decimal below a millionth is written like `1E-7`.
pub(super) fn strings(array: &ArrayRef, zone: Zone, facet: &Facet, has_exponents: bool) -> Result<ArrayRef> {
    let wall = |micros: i64| format!("{} {}", Civil::of_wall(micros), time_of_day(micros.rem_euclid(DAY)));
    let part = |index, array: &ArrayRef| strings(array, zone, &facet.part(index), has_exponents);
    let units = units(array.data_type(), facet);
    match array.data_type() {
        DataType::Binary => bytes::to_text(array),
        DataType::Time64(arrow::datatypes::TimeUnit::Microsecond) => {
            map_array::<Time, _>(array, |time| time_of_day(time.0))
        }
        DataType::Float32 => map_array::<f32, _>(array, float_text),
        DataType::Float64 => map_array::<f64, _>(array, float_text),
        DataType::Decimal128(_, scale) => {
            Ok(decimals(array, (*scale).into(), if has_exponents { decimal::to_java_text } else { decimal::to_text }))
        }
        DataType::Date32 => map_array::<Date, _>(array, |days| Civil::new(days.0).to_string()),
        DataType::Timestamp(_, Some(_)) => map_array::<Instant, _>(array, |time| wall(zone.to_wall(time.0))),
        DataType::Timestamp(_, None) => map_array::<Wall, _>(array, |time| wall(time.0)),
        DataType::Duration(_) => map_array::<Micros, _>(array, |length| interval(length.0, units)),
        other if *other == rows::YEAR_MONTH => map_array::<Months, _>(array, |length| interval(length.0.into(), units)),
        DataType::Interval(_) => map_array::<Calendar, _>(array, calendar_interval),
        DataType::Struct(_) => {
            let fields = array
                .as_struct()
                .columns()
                .iter()
                .enumerate()
                .map(|(index, column)| part(index, column))
                .collect::<Result<Vec<_>>>()?;
            String::collect(array.len(), |row| {
                Ok(array
                    .is_valid(row)
                    .then(|| format!("{{{}}}", fields.iter().map(|field| or_null(field, row)).join(", "))))
            })
        }
        DataType::List(_) => {
            let lists = Lists::new(array);
            let items = part(0, &lists.values)?;
            String::collect(array.len(), |row| {
                Ok(lists.get(row).map(|range| format!("[{}]", range.map(|index| or_null(&items, index)).join(", "))))
            })
        }
        DataType::Map(..) => {
            let (keys, values) = (part(0, array.as_map().keys())?, part(1, array.as_map().values())?);
            let (lists, entry) =
                (Lists::new(array), |index| format!("{} -> {}", or_null(&keys, index), or_null(&values, index)));
            String::collect(array.len(), |row| {
                Ok(lists.get(row).map(|range| format!("{{{}}}", range.map(entry).join(", "))))
            })
        }
        _ => Ok(arrow::compute::cast(array, &DataType::Utf8)?),
    }
}

fn decimals(array: &ArrayRef, scale: i32, write: fn(i128, i32) -> String) -> ArrayRef {
    let texts = array.as_primitive::<Decimal128Type>().iter().map(|digits| Some(write(digits?, scale)));
    std::sync::Arc::new(texts.collect::<arrow::array::StringArray>())
}

fn or_null(strings: &ArrayRef, row: usize) -> &str {
    if strings.is_null(row) { "null" } else { strings.as_string::<i32>().value(row) }
}

fn time_of_day(micros: i64) -> String {
    format!("{:02}:{:02}:{:02}{}", micros / HOUR, micros / MINUTE % 60, micros / SECOND % 60, fraction(micros % SECOND))
}

/// Nothing for a whole second.
fn fraction(micros: i64) -> String {
    format!(".{micros:06}").trim_end_matches('0').trim_end_matches('.').to_owned()
}

fn interval(length: i64, (first, last): (Unit, Unit)) -> String {
    let (mut text, mut rest) = (if length < 0 { "-" } else { "" }.to_owned(), length.unsigned_abs());
    for unit in Unit::ALL.into_iter().filter(|unit| (first..=last).contains(unit)) {
        let length = unit.length().unsigned_abs();
        text += &format!("{:0width$}", rest / length, width = if unit > Unit::Day { 2 } else { 1 });
        text.extend(unit.separator().filter(|_| unit != last));
        rest %= length;
    }
    if last == Unit::Second {
        text += &fraction(rest as i64);
    }
    format!(
        "INTERVAL '{text}' {}",
        [first, last].iter().dedup().map(|unit| format!("{unit:?}").to_uppercase()).join(" TO ")
    )
}

fn calendar_interval(length: Calendar) -> String {
    let (months, micros) = (i64::from(length.months), length.micros);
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
