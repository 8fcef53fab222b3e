//! Values in PostgreSQL's text and binary forms.

use std::io::Write;
use std::sync::Arc;

use alluvium_core::{Error, Result, rows};
use alluvium_formats::time::Zone;
use alluvium_sql::cast::to_strings;
use arrow::array::*;
use arrow::compute::cast;
use arrow::datatypes::*;
use bytes::{Buf, BufMut, BytesMut};
use itertools::Itertools;

use super::types::{self, *};

/// From 1970 to 2000, where PostgreSQL's dates and times start.
const EPOCH_DAYS: i32 = 10_957;
const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * DAY;
const DAY: i64 = 86_400_000_000;

/// Appends a DataRow message for each row. `is_binary` says for each column which form it takes.
pub(super) fn write_rows(batch: &RecordBatch, is_binary: &[bool], zone: Zone, out: &mut BytesMut) -> Result<()> {
    let columns = batch
        .columns()
        .iter()
        .zip(is_binary)
        .map(|(column, is_binary)| cells(column, *is_binary, zone))
        .collect::<Result<Vec<_>>>()?;
    for row in 0..batch.num_rows() {
        let length: usize = columns
            .iter()
            .map(|column| 4 + if column.is_valid(row) { column.value_length(row) as usize } else { 0 })
            .sum();
        out.reserve(length + 7);
        out.put_u8(b'D');
        out.put_i32(i32::try_from(length + 6)?);
        out.put_i16(i16::try_from(columns.len())?);
        columns.iter().for_each(|column| put_cell(column, row, out));
    }
    Ok(())
}

fn put_cell(column: &BinaryArray, row: usize, out: &mut impl BufMut) {
    if column.is_valid(row) {
        out.put_i32(column.value_length(row));
        out.put_slice(column.value(row));
    } else {
        out.put_i32(-1);
    }
}

/// `write` is given each row that is not NULL.
fn each(values: &dyn Array, mut write: impl FnMut(usize, &mut Vec<u8>) -> std::io::Result<()>) -> Result<BinaryArray> {
    let (mut bytes, mut offsets, nulls) = (Vec::new(), vec![0], values.logical_nulls());
    for row in 0..values.len() {
        if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
            write(row, &mut bytes)?;
        }
        offsets.push(i32::try_from(bytes.len())?);
    }
    Ok(BinaryArray::try_new(arrow::buffer::OffsetBuffer::new(offsets.into()), bytes.into(), nulls)?)
}

fn cells(values: &ArrayRef, is_binary: bool, zone: Zone) -> Result<BinaryArray> {
    let texts =
        |values: &ArrayRef| Ok::<_, Error>(BinaryArray::from(to_strings(values, zone)?.as_string::<i32>().clone()));
    let oid = oid_of(values.data_type());
    match (oid, is_binary) {
        (JSON, _) => {
            let (field, options) = (
                Arc::new(rows::field("value", values.data_type().clone())),
                arrow::json::EncoderOptions::default().with_explicit_nulls(true),
            );
            let mut encoder = arrow::json::writer::make_encoder(&field, values, &options)?;
            each(values, |row, out| {
                encoder.encode(row, out);
                Ok(())
            })
        }
        _ if values.data_type().is_nested() => list(values.as_list(), is_binary, zone),
        (BOOL, _) => each(values, |row, out| {
            out.write_all(&[(if is_binary { [0, 1] } else { *b"ft" })[usize::from(values.as_boolean().value(row))]])
        }),
        (BYTEA, true) => Ok(values.as_binary().clone()),
        (BYTEA, false) => {
            each(values, |row, out| write!(out, "\\x{:02x}", values.as_binary::<i32>().value(row).iter().format("")))
        }
        (INTERVAL, _) => each(values, |row, out| write_interval(interval_at(values, row), is_binary, out)),
        (TIMESTAMPTZ, false) => {
            let (texts, instants) = (texts(values)?, values.as_primitive::<TimestampMicrosecondType>());
            each(values, |row, out| {
                out.write_all(texts.value(row)).and_then(|()| write_offset(zone.offset(instants.value(row)), out))
            })
        }
        (NUMERIC, true) => {
            texts(values).and_then(|texts| each(values, |row, out| out.write_all(&numeric(texts.value(row)))))
        }
        (FLOAT4, false) => {
            each(values, |row, out| write_float(values.as_primitive::<Float32Type>().value(row), 1e6, out))
        }
        (FLOAT8, false) => {
            each(values, |row, out| write_float(values.as_primitive::<Float64Type>().value(row), 1e15, out))
        }
        (TEXT, _) | (_, false) => texts(values),
        (FLOAT4, true) => {
            each(values, |row, out| out.write_all(&values.as_primitive::<Float32Type>().value(row).to_be_bytes()))
        }
        (FLOAT8, true) => {
            each(values, |row, out| out.write_all(&values.as_primitive::<Float64Type>().value(row).to_be_bytes()))
        }
        _ => {
            let start = match oid {
                DATE => EPOCH_DAYS.into(),
                TIMESTAMP | TIMESTAMPTZ => EPOCH_MICROS,
                _ => 0,
            };
            let (numbers, length) =
                (cast(values, &DataType::Int64)?, numbered(oid).map_or(8, |(known, _)| known.length as usize));
            let numbers = numbers.as_primitive::<Int64Type>();
            each(values, |row, out| {
                out.write_all(&numbers.value(row).saturating_sub(start).to_be_bytes()[8 - length..])
            })
        }
    }
}

fn list(lists: &ListArray, is_binary: bool, zone: Zone) -> Result<BinaryArray> {
    let items = cells(lists.values(), is_binary, zone)?;
    each(lists, |row, out| {
        let places = lists.value_offsets()[row] as usize..lists.value_offsets()[row + 1] as usize;
        if !is_binary {
            return out.write_all(
                array_text(
                    places.map(|place| items.is_valid(place).then(|| String::from_utf8_lossy(items.value(place)))),
                )
                .as_bytes(),
            );
        }
        let head = [
            i32::from(!places.is_empty()),
            places.clone().any(|place| items.is_null(place)).into(),
            oid_of(&lists.value_type()) as i32,
            places.len() as i32,
            1,
        ];
        head[..if places.is_empty() { 3 } else { 5 }].iter().for_each(|number| out.put_i32(*number));
        places.for_each(|place| put_cell(&items, place, out));
        Ok(())
    })
}

fn array_text(items: impl Iterator<Item = Option<impl AsRef<str>>>) -> String {
    let item = |text: &str| {
        let is_plain = !text.is_empty()
            && !text.eq_ignore_ascii_case("null")
            && !text.contains(|c: char| c.is_whitespace() || "{},\"\\".contains(c));
        if is_plain { text.to_owned() } else { format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")) }
    };
    format!("{{{}}}", items.map(|text| text.map_or("NULL".to_owned(), |text| item(text.as_ref()))).join(","))
}

/// The items of an array of one dimension, such as `{a,"b c",NULL}`.
pub(super) fn array_items(text: &str) -> Result<Vec<Option<String>>> {
    let wrong = || Error::invalid("the text of an array must be like {a,\"b c\",NULL}, with one dimension");
    let inner = text.trim().strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).ok_or_else(wrong)?;
    let (mut chars, mut items, mut item) =
        (inner.chars().chain((!inner.trim().is_empty()).then_some(',')), Vec::new(), String::new());
    let (mut is_open, mut was_quoted) = (false, false);
    while let Some(c) = chars.next() {
        match c {
            '\\' => item.extend(chars.next()),
            '"' => (is_open, was_quoted) = (!is_open, true),
            '{' if !is_open => return Err(wrong()),
            ',' if !is_open => {
                let text = std::mem::take(&mut item);
                items.push(if std::mem::take(&mut was_quoted) {
                    Some(text)
                } else {
                    Some(text.trim().to_owned()).filter(|text| !text.eq_ignore_ascii_case("null"))
                });
            }
            _ if !is_open && c.is_whitespace() && (was_quoted || item.is_empty()) => {}
            _ => item.push(c),
        }
    }
    if is_open { Err(wrong()) } else { Ok(items) }
}

/// From `large` on it has an exponent.
fn write_float<F: Into<f64> + Copy + std::fmt::Display + std::fmt::LowerExp>(
    value: F,
    large: f64,
    out: &mut Vec<u8>,
) -> std::io::Result<()> {
    match value.into() {
        number if number.is_infinite() => write!(out, "{}Infinity", if number < 0.0 { "-" } else { "" }),
        number if number == 0.0 || number.is_nan() || (1e-4..large).contains(&number.abs()) => write!(out, "{value}"),
        _ => {
            let text = format!("{value:e}");
            let (digits, power) = text.split_once('e').unwrap_or_default();
            write!(out, "{digits}e{:+03}", power.parse::<i32>().unwrap_or_default())
        }
    }
}

fn write_offset(seconds: i32, out: &mut Vec<u8>) -> std::io::Result<()> {
    let size = seconds.abs();
    let parts = [size / 3600, size / 60 % 60, size % 60];
    let shown = 1 + usize::from(size % 3600 != 0) + usize::from(size % 60 != 0);
    write!(out, "{}{:02}", if seconds < 0 { '-' } else { '+' }, parts[..shown].iter().format(":"))
}

/// Months, days and microseconds.
fn interval_at(values: &ArrayRef, row: usize) -> (i32, i32, i64) {
    match values.data_type() {
        DataType::Duration(_) => {
            let micros = values.as_primitive::<DurationMicrosecondType>().value(row);
            (0, (micros / DAY) as i32, micros % DAY)
        }
        DataType::Interval(IntervalUnit::YearMonth) => {
            (values.as_primitive::<IntervalYearMonthType>().value(row), 0, 0)
        }
        _ => {
            let IntervalMonthDayNano { months, days, nanoseconds } =
                values.as_primitive::<IntervalMonthDayNanoType>().value(row);
            (months, days, nanoseconds / 1000)
        }
    }
}

fn write_interval((months, days, micros): (i32, i32, i64), is_binary: bool, out: &mut Vec<u8>) -> std::io::Result<()> {
    if is_binary {
        return out.write_all(&[&micros.to_be_bytes()[..], &days.to_be_bytes(), &months.to_be_bytes()].concat());
    }
    let counts =
        [(months / 12, "year"), (months % 12, "mon"), (days, "day")].into_iter().filter(|(count, _)| *count != 0);
    let mut parts =
        counts.map(|(count, unit)| format!("{count} {unit}{}", if count == 1 { "" } else { "s" })).collect_vec();
    if micros != 0 || parts.is_empty() {
        let (seconds, fraction) =
            (micros.unsigned_abs() / 1_000_000, format!(".{:06}", micros.unsigned_abs() % 1_000_000));
        let (sign, fraction) =
            (if micros < 0 { "-" } else { "" }, fraction.trim_end_matches('0').trim_end_matches('.'));
        parts.push(format!("{sign}{:02}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60));
    }
    out.write_all(parts.join(" ").as_bytes())
}

/// Its binary form has digits of base 10,000, with the place of the first of them.
fn numeric(text: &[u8]) -> Vec<u8> {
    let text = String::from_utf8_lossy(text);
    let (whole, fraction) = text.trim_start_matches('-').split_once('.').unwrap_or((text.trim_start_matches('-'), ""));
    let (before, after) = (whole.len().next_multiple_of(4), fraction.len().next_multiple_of(4));
    let padded = format!("{whole:0>before$}{fraction:0<after$}");
    let all = padded
        .as_bytes()
        .chunks(4)
        .map(|four| four.iter().fold(0, |sum, digit| sum * 10 + i16::from(digit - b'0')))
        .collect_vec();
    let first = all.iter().position(|digit| *digit != 0).unwrap_or(all.len());
    let digits = &all[first..all.iter().rposition(|digit| *digit != 0).map_or(first, |last| last + 1)];
    let weight = if digits.is_empty() { 0 } else { (before / 4) as i16 - 1 - first as i16 };
    let head = [digits.len() as i16, weight, if text.starts_with('-') { 0x4000 } else { 0 }, fraction.len() as i16];
    head.iter().chain(digits).flat_map(|number| number.to_be_bytes()).collect()
}

fn numeric_text(mut bytes: &[u8]) -> Option<String> {
    let mut next = || bytes.try_get_i16().ok();
    let (count, weight, sign, scale) =
        (next()?, i32::from(next()?), next().filter(|sign| [0, 0x4000].contains(sign))?, next()?);
    let digits =
        (0..count).map(|_| next()).collect::<Option<Vec<_>>>().filter(|_| weight < 20 && (0..80).contains(&scale))?;
    let four =
        |place: i32| format!("{:04}", usize::try_from(place).ok().and_then(|place| digits.get(place)).unwrap_or(&0));
    let (whole, fraction): (String, String) =
        ((0..=weight).map(four).collect(), (weight + 1..weight + 21).map(four).collect());
    let text = format!(
        "{}{:0>1}.{}",
        if sign == 0 { "" } else { "-" },
        whole.trim_start_matches('0'),
        fraction.get(..scale as usize)?
    );
    Some(text.trim_end_matches('.').to_owned())
}

/// The text of a parameter that came in binary form.
pub(super) fn parameter_text(bytes: &[u8], oid: u32) -> Result<String> {
    binary_text(bytes, oid).ok_or_else(|| {
        Error::invalid(format!("a parameter of the type {oid} cannot be read")).with_help("send it as text")
    })
}

fn binary_text(mut bytes: &[u8], oid: u32) -> Option<String> {
    let shown = |value: ArrayRef| Some(to_strings(&value, Zone::UTC).ok()?.as_string::<i32>().value(0).to_owned());
    let time = |micros: i64| shown(Arc::new(TimestampMicrosecondArray::from(vec![micros.checked_add(EPOCH_MICROS)?])));
    Some(match oid {
        BOOL => (bytes.try_get_u8().ok()? != 0).to_string(),
        INT2 | INT4 | INT8 | OID if [2, 4, 8].contains(&bytes.len()) => bytes.get_int(bytes.len()).to_string(),
        FLOAT4 => shown(Arc::new(Float32Array::from(vec![bytes.try_get_f32().ok()?])))?,
        FLOAT8 => shown(Arc::new(Float64Array::from(vec![bytes.try_get_f64().ok()?])))?,
        NUMERIC => numeric_text(bytes)?,
        JSONB => String::from_utf8(bytes.strip_prefix(&[1])?.to_vec()).ok()?,
        BYTEA => format!("\\x{:02x}", bytes.iter().format("")),
        UUID => format!("{:02x}", bytes.iter().format("")),
        DATE => shown(Arc::new(Date32Array::from(vec![bytes.try_get_i32().ok()?.checked_add(EPOCH_DAYS)?])))?,
        TIME => shown(Arc::new(Time64MicrosecondArray::from(vec![
            bytes.try_get_i64().ok().filter(|micros| (0..DAY).contains(micros))?,
        ])))?,
        TIMESTAMP => time(bytes.try_get_i64().ok()?)?,
        TIMESTAMPTZ => time(bytes.try_get_i64().ok()?)? + "+00:00",
        INTERVAL => {
            let (micros, days, months) =
                (bytes.try_get_i64().ok()?, bytes.try_get_i32().ok()?, bytes.try_get_i32().ok()?);
            [(months.into(), "months"), (days.into(), "days"), (micros, "microseconds")]
                .iter()
                .filter(|(count, unit)| *count != 0 || (months == 0 && *unit == "days"))
                .map(|(count, unit)| format!("{count} {unit}"))
                .join(" ")
        }
        _ => match types::numbered(oid) {
            Some((item, true)) => {
                let (dimensions, _, _) = (
                    bytes.try_get_i32().ok().filter(|count| *count <= 1)?,
                    bytes.try_get_i32().ok()?,
                    bytes.try_get_i32().ok()?,
                );
                let count = if dimensions == 1 { (bytes.try_get_i32().ok()?, bytes.try_get_i32().ok()?).0 } else { 0 };
                let next = |_| match usize::try_from(bytes.try_get_i32().ok()?) {
                    Ok(length) => binary_text(bytes.split_off(..length)?, item.oid).map(Some),
                    Err(_) => Some(None),
                };
                array_text((0..count).map(next).collect::<Option<Vec<_>>>()?.into_iter())
            }
            Some((known, _)) if known.ours != "STRING" => return None,
            _ => String::from_utf8(bytes.to_vec()).ok()?,
        },
    })
}
