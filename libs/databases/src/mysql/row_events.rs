//! The rows of the binlog as lines, with the values that a copy gives.

use std::io;
use std::sync::Arc;

use alluvium_core::{Error, Result};
use mysql_async::Value;
use mysql_async::binlog::events::{OptionalMetaExtractor, OptionalMetadataField, RowsEventData, TableMapEvent};
use mysql_async::binlog::value::BinlogValue;
use mysql_async::consts::ColumnType::{self, *};
use mysql_common::io::ParseBuf;

use super::charsets::{Charset, Charsets};
use crate::line;
use crate::log::{Event, Layout};
use crate::table::Name;

pub(super) struct RowReader {
    pub layout: Arc<Layout>,
    columns: Vec<Stored>,
}

/// How one column's values are logged.
struct Stored {
    kind: ColumnType,
    /// What its type needs besides, such as a length.
    details: Vec<u8>,
    is_unsigned: bool,
    charset: Charset,
    /// Of an enum or a set.
    labels: Vec<Vec<u8>>,
}

impl RowReader {
    pub fn new(table: &Name, map: &TableMapEvent, charsets: &Charsets) -> Result<Self> {
        let extractor = OptionalMetaExtractor::new(map.iter_optional_meta())?;
        let names =
            extractor.iter_column_name().map(|name| Ok((name?.name().into_owned(), 0))).collect::<io::Result<_>>()?;
        let (mut enums, mut sets) = (Vec::new(), Vec::new());
        for field in map.iter_optional_meta() {
            match field? {
                OptionalMetadataField::EnumStrValue(all) => {
                    for labels in all.iter_values() {
                        enums.push(labels?.values().iter().map(|label| label.value_raw().to_vec()).collect::<Vec<_>>());
                    }
                }
                OptionalMetadataField::SetStrValue(all) => {
                    for labels in all.iter_values() {
                        sets.push(labels?.values().iter().map(|label| label.value_raw().to_vec()).collect::<Vec<_>>());
                    }
                }
                _ => {}
            }
        }
        let (mut signs, mut texts) = (extractor.iter_signedness(), extractor.iter_charset());
        let (mut of_labels, mut enums, mut sets) =
            (extractor.iter_enum_and_set_charset(), enums.into_iter(), sets.into_iter());
        let mut columns = Vec::new();
        for place in 0..map.columns_count() as usize {
            // MariaDB's compressed columns have types of their own.
            let Ok(Some(kind)) = map.get_column_type(place) else { break };
            let has_charset =
                kind.is_character_type() || kind.is_vector_type() || (kind.is_geometry_type() && charsets.is_mariadb);
            let collation =
                if has_charset { texts.next() } else { kind.is_enum_or_set_type().then(|| of_labels.next()).flatten() };
            let labels =
                if kind.is_enum_type() { enums.next() } else { kind.is_set_type().then(|| sets.next()).flatten() };
            columns.push(Stored {
                kind,
                details: map.get_column_metadata(place).unwrap_or_default().to_vec(),
                is_unsigned: kind.is_numeric_type() && signs.next() == Some(true),
                charset: collation.transpose()?.map_or(Charset::Bytes, |collation| charsets.of(collation)),
                labels: labels.unwrap_or_default(),
            });
        }
        Ok(Self { layout: Arc::new(Layout { table: table.clone(), columns: names }), columns })
    }

    /// `None` if the event lacks some values or their names, as when its session had settings of its own.
    pub fn changes(&self, event: &RowsEventData) -> Result<Option<Vec<Event>>> {
        let (width, images) =
            (event.num_columns() as usize, [event.columns_before_image(), event.columns_after_image()]);
        let is_whole = images.iter().flatten().all(|image| image[..width].all());
        let is_partial = matches!(event, RowsEventData::PartialUpdateRowsEvent(_));
        if !is_whole || is_partial || self.columns.len() != width || self.layout.columns.len() != width {
            return Ok(None);
        }
        let (mut data, mut changes) = (ParseBuf(event.rows_data()), Vec::new());
        while !data.is_empty() {
            let [old, new] = images.map(|image| image.map(|_| self.row(&mut data)).transpose());
            let damaged = |error| {
                Error::failed(format!("a row of `{}` in the binlog cannot be read: {error}", self.layout.table))
            };
            changes.push(Event::Change {
                layout: self.layout.clone(),
                old: old.map_err(damaged)?,
                new: new.map_err(damaged)?,
            });
        }
        Ok(Some(changes))
    }

    fn row<'a>(&'a self, data: &mut ParseBuf<'a>) -> io::Result<Vec<u8>> {
        let (nulls, mut line): (&[u8], _) =
            (data.parse(self.columns.len().div_ceil(8))?, line::Builder::with_capacity(128));
        for (place, column) in self.columns.iter().enumerate() {
            if nulls[place / 8] >> (place % 8) & 1 == 1 {
                line.raw(line::NULL)
            } else {
                column.write(data, &mut line)?
            }
        }
        Ok(line.finish())
    }
}

fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

impl Stored {
    fn write<'a>(&'a self, data: &mut ParseBuf<'a>, line: &mut line::Builder) -> io::Result<()> {
        // The library misreads negative times with one or two places, and negative MEDIUMINTs.
        if self.kind == MYSQL_TYPE_TIME2 {
            return self.time(data).map(|text| line.raw(text.as_bytes()));
        } else if self.kind == MYSQL_TYPE_INT24 {
            let bytes: &[u8] = data.parse(3)?;
            let number = i32::from_le_bytes([0, bytes[0], bytes[1], bytes[2]]);
            line.raw((if self.is_unsigned { (number as u32 >> 8) as i32 } else { number >> 8 }).to_string().as_bytes());
            return Ok(());
        }
        let value = match data.parse((self.kind, &self.details[..], self.is_unsigned, false))? {
            BinlogValue::Value(value) => value,
            BinlogValue::Jsonb(document) => return super::json::text(document).map(|text| line.text(text.as_bytes())),
            BinlogValue::JsonDiff(_) => return Err(io::Error::other("it has only a part of a JSON document")),
        };
        let text = match (self.kind, value) {
            (MYSQL_TYPE_ENUM, Value::Int(number)) => {
                let label = self.labels.get((number as usize).wrapping_sub(1)).map_or(&[][..], Vec::as_slice);
                self.charset.write(label, line);
                return Ok(());
            }
            (MYSQL_TYPE_SET, Value::Bytes(bits)) => {
                let is_member = |place: &usize| bits.get(place / 8).is_some_and(|byte| byte >> (place % 8) & 1 == 1);
                let members =
                    (0..self.labels.len()).filter(is_member).map(|place| self.charset.decode(&self.labels[place]));
                let charset = if let Charset::Bytes = self.charset { Charset::Bytes } else { Charset::Utf8 };
                charset.write(&members.collect::<Vec<_>>().join(&b','), line);
                return Ok(());
            }
            (MYSQL_TYPE_BIT, Value::Bytes(bits)) => big_endian(&bits).to_string(),
            (MYSQL_TYPE_YEAR, Value::Bytes(year)) => String::from_utf8_lossy(&year).replace("1900", "0"),
            (MYSQL_TYPE_NEWDECIMAL, Value::Bytes(digits)) => String::from_utf8_lossy(&digits).into_owned(),
            (MYSQL_TYPE_TIMESTAMP, Value::Int(seconds)) => self.instant(seconds, 0),
            (MYSQL_TYPE_TIMESTAMP2, Value::Bytes(text)) => {
                let text = String::from_utf8_lossy(&text);
                let mut parts = text.split('.').map(|part| part.parse::<i64>().unwrap_or(0));
                // The library takes the seconds for signed.
                self.instant(
                    parts.next().map_or(0, |seconds| (seconds as u32).into()),
                    parts.next().unwrap_or(0) as u32,
                )
            }
            (_, Value::Bytes(mut bytes)) => {
                // The zeros at the end of a BINARY are not logged.
                if let (MYSQL_TYPE_STRING, Charset::Bytes, [_, length]) = (self.kind, self.charset, &self.details[..]) {
                    bytes.resize(bytes.len().max(usize::from(*length)), 0);
                }
                self.charset.write(&bytes, line);
                return Ok(());
            }
            (MYSQL_TYPE_NEWDATE, Value::Date(year, month, day, ..)) => format!("{year:04}-{month:02}-{day:02}"),
            (_, Value::Date(year, month, day, hour, minute, second, micros)) => {
                format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}{}", self.fraction(micros))
            }
            (_, Value::Int(number)) => number.to_string(),
            (_, Value::UInt(number)) => number.to_string(),
            (_, Value::Float(number)) => format!("{:e}", f64::from(number)),
            (_, Value::Double(number)) => format!("{number:e}"),
            _ => {
                return Err(io::Error::other(
                    "it has a time in a format from before MySQL 5.6; ALTER TABLE .. FORCE renews that",
                ));
            }
        };
        line.raw(text.as_bytes());
        Ok(())
    }

    fn places(&self) -> usize {
        self.details.first().map_or(0, |places| usize::from(*places).min(6))
    }

    fn fraction(&self, micros: u32) -> String {
        if self.places() == 0 { String::new() } else { format!(".{micros:06}")[..=self.places()].to_owned() }
    }

    fn instant(&self, seconds: i64, micros: u32) -> String {
        let time = chrono::DateTime::from_timestamp(seconds, 0).filter(|_| seconds != 0 || micros != 0);
        time.map_or("0000-00-00 00:00:00".to_owned(), |time| time.naive_utc().to_string()) + &self.fraction(micros)
    }

    /// It is one signed number: hours, minutes and seconds in 24 bits, and then a byte for every two places.
    fn time(&self, data: &mut ParseBuf) -> io::Result<String> {
        let extra = self.places().div_ceil(2);
        let packed = big_endian(data.parse(3 + extra)?) as i64 - (0x80_0000 << (8 * extra));
        let (whole, fraction) = (packed.abs() >> (8 * extra), packed.abs() & ((1 << (8 * extra)) - 1));
        let (sign, fraction) =
            (if packed < 0 { "-" } else { "" }, self.fraction(fraction as u32 * 100_u32.pow(3 - extra as u32)));
        Ok(format!("{sign}{:02}:{:02}:{:02}{fraction}", whole >> 12 & 1023, whole >> 6 & 63, whole & 63))
    }
}
