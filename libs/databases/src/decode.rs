//! From lines to Arrow columns.

use std::borrow::Cow;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use alluvium_core::{Error, Result, private, rows};
use alluvium_formats::decimal::{self, Rounding};
use alluvium_formats::time::{day_of, parse_timestamp};
use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::kernels::cast_utils::Parser;
use arrow::datatypes::*;

use crate::kind::Kind;
use crate::line::{self, NULL, UNCHANGED};

/// Lines are taken apart this many at a time, so that their cells stay in the processor's cache.
const LINES_AT_ONCE: usize = 1024;

#[derive(Clone)]
pub struct Decoder {
    schema: SchemaRef,
    /// For each column, its cell's place in a line.
    columns: Vec<(usize, Kind)>,
}

impl Decoder {
    /// Each column has a name, and its cell's place in a line.
    pub fn new(columns: impl IntoIterator<Item = (String, usize, Kind)>) -> Self {
        let column = |(name, place, kind): (String, usize, Kind)| (rows::field(name, kind.data_type()), (place, kind));
        let (fields, columns): (Vec<_>, _) = columns.into_iter().map(column).unzip();
        Self { schema: rows::schema(fields), columns }
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub fn project(&self, columns: &[usize]) -> Result<Self> {
        let schema = Arc::new(self.schema.project(columns)?);
        Ok(Self { schema, columns: columns.iter().map(|column| self.columns[*column].clone()).collect() })
    }

    /// A cell that a line lacks is NULL, and so is one that is [unchanged](UNCHANGED).
    pub fn decode(&self, lines: &BinaryArray) -> Result<RecordBatch> {
        let lines = StringArray::try_from_binary(lines.clone()).map_err(|_| {
            Error::failed("the database has text that is not valid in its own character set")
                .with_help("correct it there, or change the column to a binary type")
        })?;
        let starts = (0..lines.len()).step_by(LINES_AT_ONCE);
        let parts = starts.map(|start| self.some(&lines.slice(start, LINES_AT_ONCE.min(lines.len() - start))));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        match self.columns.is_empty() {
            true => rows::batch(&self.schema, Vec::new(), lines.len()),
            false => Ok(arrow::compute::concat_batches(&self.schema, &parts)?),
        }
    }

    fn some(&self, lines: &StringArray) -> Result<RecordBatch> {
        let (count, width) = (lines.len(), self.columns.iter().map(|(place, _)| place + 1).max().unwrap_or(0));
        let mut cells = vec![None; width * count];
        let (first, offsets) = (lines.value_offsets()[0] as usize, lines.value_offsets());
        let bytes = &lines.value_data()[first..offsets[count] as usize];
        let tabs = line::tabs(bytes);
        let mut tabs = tabs.set_indices().peekable();
        for (row, offset) in offsets[..count].iter().enumerate() {
            let (line, base, mut start) = (lines.value(row), *offset as usize - first, 0);
            let ends = std::iter::from_fn(|| tabs.next_if(|tab| *tab < base + line.len()).map(|tab| tab - base));
            for (place, end) in ends.chain([line.len()]).enumerate() {
                let cell = &line[std::mem::replace(&mut start, end + 1)..end];
                if place < width && !matches!(cell.as_bytes(), NULL | UNCHANGED) {
                    cells[place * count + row] = Some(cell);
                }
            }
        }
        let has_escapes = memchr::memchr_iter(b'\\', bytes).any(|at| bytes.get(at + 1) != Some(&b'N'));
        let plain: fn(&str) -> Cow<str> = if has_escapes { line::unescape } else { |text| text.into() };
        let each = self.columns.iter().zip(self.schema.fields()).map(|((place, kind), field)| {
            column(kind, &cells[place * count..][..count], plain).map_err(|value| {
                let (value, kind) = (private::value(value), rows::type_name(field.data_type()));
                Error::failed(format!("the column `{}` has the value `{value}`, which is no {kind}", field.name()))
            })
        });
        rows::batch(&self.schema, each.collect::<Result<_>>()?, count)
    }

    /// For each line, the names of the columns that are unchanged, or NULL.
    pub fn gaps(&self, lines: &BinaryArray) -> ListArray {
        let mut gaps = ListBuilder::new(StringBuilder::new()).with_field(rows::element(DataType::Utf8));
        for line in lines.iter().map(|line| line.filter(|line| line::has_gap(line))) {
            let cells: Vec<_> = line.into_iter().flat_map(line::cells).collect();
            let columns = self.columns.iter().zip(self.schema.fields());
            let unchanged = columns.filter(|((place, _), _)| cells.get(*place) == Some(&UNCHANGED));
            gaps.append_option(line.map(|_| unchanged.map(|(_, field)| Some(field.name()))));
        }
        gaps.finish()
    }
}

/// The error is the first value that does not fit. `plain` takes the escapes out of a cell.
fn column(kind: &Kind, cells: &[Option<&str>], plain: fn(&str) -> Cow<str>) -> Result<ArrayRef, String> {
    let bytes =
        |cell: &str| data_encoding::HEXLOWER.decode(cell.trim_start_matches('\\').strip_prefix('x')?.as_bytes()).ok();
    Ok(match kind {
        Kind::Boolean => Arc::new(cells.iter().map(|cell| cell.map(|cell| cell == "t")).collect::<BooleanArray>()),
        Kind::Integer(1) => numbers::<Int8Type>(kind, cells, Int8Type::parse)?,
        Kind::Integer(2) => numbers::<Int16Type>(kind, cells, Int16Type::parse)?,
        Kind::Integer(4) => numbers::<Int32Type>(kind, cells, Int32Type::parse)?,
        Kind::Integer(_) => numbers::<Int64Type>(kind, cells, Int64Type::parse)?,
        Kind::Float => numbers::<Float32Type>(kind, cells, Float32Type::parse)?,
        Kind::Double => numbers::<Float64Type>(kind, cells, Float64Type::parse)?,
        Kind::Decimal(precision, scale) => numbers::<Decimal128Type>(kind, cells, |cell| {
            let ((digits, own), scale) = (decimal::parse(cell)?, i32::from(*scale));
            let digits = if own == scale { digits } else { decimal::rescale(digits, own, scale, Rounding::HalfUp)? };
            decimal::fit(digits, i32::from(*precision))
        })?,
        Kind::Date => numbers::<Date32Type>(kind, cells, date)?,
        Kind::Timestamp | Kind::WallTime => numbers::<TimestampMicrosecondType>(kind, cells, timestamp)?,
        Kind::Number | Kind::Text => {
            let mut texts =
                StringBuilder::with_capacity(cells.len(), cells.iter().flatten().map(|cell| cell.len()).sum());
            cells.iter().for_each(|cell| texts.append_option(cell.map(plain)));
            Arc::new(texts.finish())
        }
        Kind::Binary => Arc::new(each(cells, bytes).collect::<Result<BinaryArray, _>>()?),
        Kind::Uuid => Arc::new(each(cells, |cell| uuid(&bytes(cell)?)).collect::<Result<StringArray, _>>()?),
        Kind::Inet => Arc::new(each(cells, |cell| inet(&bytes(cell)?)).collect::<Result<StringArray, _>>()?),
        Kind::List(item) => {
            let lists = each(cells, |cell| items(&plain(cell))).collect::<Result<Vec<_>, _>>()?;
            let all: Vec<_> = lists.iter().flatten().flatten().map(Option::as_deref).collect();
            Arc::new(ListArray::new(
                rows::element(item.data_type()),
                OffsetBuffer::from_lengths(lists.iter().map(|list| list.as_ref().map_or(0, Vec::len))),
                column(item, &all, |text| text.into())?,
                Some(lists.iter().map(Option::is_some).collect()),
            ))
        }
    })
}

fn each<T>(
    cells: &[Option<&str>],
    parse: impl Fn(&str) -> Option<T>,
) -> impl Iterator<Item = Result<Option<T>, String>> {
    cells.iter().map(move |cell| cell.map(|cell| parse(cell).ok_or_else(|| cell.to_owned())).transpose())
}

fn numbers<T: ArrowPrimitiveType>(
    kind: &Kind,
    cells: &[Option<&str>],
    parse: impl Fn(&str) -> Option<T::Native>,
) -> Result<ArrayRef, String> {
    let mut values = Vec::with_capacity(cells.len());
    for value in each(cells, parse) {
        values.push(value?.unwrap_or_default());
    }
    let nulls = cells.contains(&None).then(|| cells.iter().map(Option::is_some).collect::<NullBuffer>());
    Ok(Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(kind.data_type())))
}

/// The infinities are the greatest value that the type holds, and its negative.
fn date(cell: &str) -> Option<i32> {
    match cell {
        "infinity" => Some(i32::MAX),
        "-infinity" => Some(-i32::MAX),
        _ if cell.ends_with("BC") => timestamp(cell).map(day_of),
        _ => alluvium_formats::time::parse_date(cell),
    }
}

/// Sessions are in UTC.
fn timestamp(cell: &str) -> Option<i64> {
    let wall =
        |text: &str| parse_timestamp(text.strip_suffix("+00").unwrap_or(text)).filter(|time| time.zone.is_none());
    match (cell, cell.strip_suffix(" BC")) {
        ("infinity", _) => Some(i64::MAX),
        ("-infinity", _) => Some(-i64::MAX),
        (_, Some(early)) => {
            let (year, rest) = early.split_once('-')?;
            Some(wall(&format!("{:+05}-{rest}", 1 - year.parse::<i32>().ok()?))?.wall)
        }
        _ => Some(wall(cell)?.wall),
    }
}

fn uuid(bytes: &[u8]) -> Option<String> {
    Some(uuid::Uuid::from_slice(bytes).ok()?.to_string())
}

fn inet(bytes: &[u8]) -> Option<String> {
    let long = <[u8; 16]>::try_from(bytes).map(|bytes| Ipv6Addr::from(bytes).to_string());
    long.or_else(|_| <[u8; 4]>::try_from(bytes).map(|bytes| Ipv4Addr::from(bytes).to_string())).ok()
}

/// The items of an array with one dimension, such as `{1,NULL,"a \"b\""}`.
fn items(text: &str) -> Option<Vec<Option<String>>> {
    let (mut rest, mut items) = (text.strip_prefix('{')?.strip_suffix('}')?.chars(), Vec::new());
    while !rest.as_str().is_empty() {
        let (mut item, mut is_quoted, was_quoted) = (String::new(), false, rest.as_str().starts_with('"'));
        while let Some(c) = rest.next() {
            match c {
                '"' => is_quoted = !is_quoted,
                '\\' => item.push(rest.next()?),
                ',' if !is_quoted => break,
                '{' if !is_quoted => return None,
                _ => item.push(c),
            }
        }
        items.push(Some(item).filter(|item| was_quoted || item != "NULL"));
    }
    Some(items)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_comes_back_as_it_was_written() {
        let texts = ["", "\\N", "\\U", "a\tb\nc\r\\", "é\u{8}"];
        let mut line = line::Builder::default();
        texts.iter().for_each(|text| line.text(text.as_bytes()));
        let decoder = Decoder::new((0..6).map(|place| (place.to_string(), place, Kind::Text)));
        let lines = BinaryArray::from_iter_values([line.finish()]);
        let row = decoder.decode(&lines).unwrap();
        let found: Vec<_> =
            row.columns().iter().map(|column| column.as_string::<i32>().iter().next().unwrap()).collect();
        assert_eq!(found, texts.map(Some).into_iter().chain([None]).collect::<Vec<_>>());
        assert!(decoder.gaps(&lines).is_null(0));
    }

    #[test]
    fn years_before_the_first_count_from_zero() {
        assert_eq!(date("0001-12-31 BC"), date("0001-01-01").map(|day| day - 1));
        assert_eq!(timestamp("0001-12-31 23:59:59.999999+00 BC"), timestamp("0001-01-01").map(|time| time - 1));
    }
}
