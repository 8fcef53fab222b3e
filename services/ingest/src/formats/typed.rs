//! Parquet, Avro and ORC, whose files state their types. A column of the right type passes through untouched.

use std::io::BufReader;
use std::sync::Arc;

use alluvium_core::rows::{self, Pairing};
use alluvium_core::{Error, Result};
use alluvium_delta::ParquetFile;
use alluvium_formats::columns::without_unions;
use alluvium_formats::json::{Scanner, write_name, write_string};
use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray, new_null_array};
use arrow::datatypes::{DataType, Fields};
use arrow::util::display::array_value_to_string;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{StreamExt, stream};
use parquet::arrow::ProjectionMask;

use super::{Cutter, Opening, Pieces, input};
use crate::decode::{Decoded, Members, Piece, Place, Reading, Sink, Target, excerpt};
use crate::listed::Listed;

const BATCH_ROWS: usize = 8192;

struct Typed {
    rows: RecordBatch,
    /// The number of its first row in the file, from 1.
    first: u64,
}

/// Numbers the rows of a file's batches.
fn numberer(opening: &Opening) -> impl FnMut(RecordBatch) -> Box<dyn Piece> + use<> {
    let (mut next, name, notes) = (1, opening.location.to_string(), opening.notes.clone());
    move |rows| {
        for (field, _) in
            rows.schema_ref().fields().iter().zip(rows.columns()).filter(|(_, values)| has_nanoseconds(values))
        {
            notes.warn(format!(
                "`{}` in {name} has nanoseconds, and a timestamp keeps only microseconds",
                excerpt(field.name())
            ));
        }
        let first = next;
        next += rows.num_rows() as u64;
        Box::new(Typed { rows, first })
    }
}

fn has_nanoseconds(values: &ArrayRef) -> bool {
    match values.as_primitive_opt::<arrow::datatypes::TimestampNanosecondType>() {
        Some(times) => times.iter().flatten().any(|time| time % 1000 != 0),
        None if values.data_type().is_nested() => {
            values.to_data().child_data().iter().any(|child| has_nanoseconds(&arrow::array::make_array(child.clone())))
        }
        None => false,
    }
}

pub async fn parquet(opening: Opening) -> Result<Pieces> {
    let mut number = numberer(&opening);
    let (path, listed) = (opening.location.on_disk(), opening.file.clone());
    let file = ParquetFile::open_tagged(opening.location, listed.size, opening.file.tag, opening.meter).await?;
    let schema = file.metadata.schema().clone();
    let Some(unneeded) = opening.unneeded.filter(|_| file.rows() > 0) else {
        return Ok(stream::iter([Ok(number(RecordBatch::new_empty(schema)))]).boxed());
    };
    let is_needed = |index: &usize| !unneeded.iter().any(|name| rows::same_name(name, schema.field(*index).name()));
    let columns = ProjectionMask::roots(file.metadata.parquet_schema(), (0..schema.fields().len()).filter(is_needed));
    let batches = file.builder().with_projection(columns).build()?;
    // A local file is opened anew for each range.
    let is_same = move |path: std::path::PathBuf| {
        let now = path.metadata().map(|metadata| Listed::on_disk(String::new(), &metadata));
        now.is_ok_and(|now| now.is_same(&listed) && now.identity == listed.identity)
    };
    let check = stream::once(async move { (!path.is_none_or(is_same)).then(|| Err(input::changed())) });
    let calendar = file.calendar();
    Ok(batches.map(move |rows| Ok(number(calendar.rebase(rows?)?))).chain(check.filter_map(std::future::ready)).boxed())
}

pub fn avro(opening: Opening) -> Result<Cutter> {
    let builder = arrow_avro::reader::ReaderBuilder::new().with_batch_size(BATCH_ROWS);
    let mut reader = builder.build(BufReader::with_capacity(1 << 16, input::unpacked(&opening)?))?;
    let (mut columns, mut number) = (Some(RecordBatch::new_empty(reader.schema())), numberer(&opening));
    let calendar = alluvium_delta::Calendar::of(|key| reader.avro_header().get(key), false);
    Ok(Box::new(move || {
        let rows = if opening.unneeded.is_some() { reader.next().transpose()? } else { None };
        let Some(rows) = rows.or(columns.take()) else { return Ok(None) };
        let rows = without_unions(&(Arc::new(StructArray::from(rows)) as ArrayRef))?;
        Ok(Some(number(calendar.rebase(rows.as_struct().into())?)))
    }))
}

pub fn orc(opening: Opening) -> Result<Cutter> {
    let damaged = |error| Error::failed(format!("it cannot be read as ORC: {error}"));
    let builder = orc_rust::ArrowReaderBuilder::try_new(input::seekable(&opening)?.1).map_err(damaged)?;
    let builder =
        builder.with_batch_size(BATCH_ROWS).with_timestamp_precision(orc_rust::schema::TimestampPrecision::Microsecond);
    let calendar = alluvium_delta::Calendar::of_orc(builder.file_metadata().user_custom_metadata());
    let (mut columns, mut number, mut reader) =
        (Some(RecordBatch::new_empty(builder.schema())), numberer(&opening), builder.build());
    Ok(Box::new(move || {
        let rows = if opening.unneeded.is_some() { reader.next().transpose()? } else { None };
        rows.or(columns.take()).map(|rows| Ok(number(calendar.rebase(rows)?))).transpose()
    }))
}

impl Piece for Typed {
    fn guess(&self, _: &Reading, found: &mut Members) -> Result<()> {
        let fields = self
            .rows
            .schema_ref()
            .fields()
            .iter()
            .map(|field| rows::field(field.name(), rows::canonical(field.data_type())));
        found.merge(Members::of_fields(&fields.collect()), None);
        Ok(())
    }

    fn decode(&self, target: &Target, place: &Place) -> Result<Decoded> {
        let (count, mut columns) = (self.rows.num_rows(), vec![None; target.fields.len()]);
        let (stated, mut unusual) = (self.rows.schema_ref().fields(), Vec::new());
        target.meet_types(stated)?;
        target.meet_absence(|index| {
            !target.needed[index] || rows::position(stated, target.fields[index].name()).is_some()
        })?;
        for (field, array) in self.rows.schema_ref().fields().iter().zip(self.rows.columns()) {
            let index = rows::position(&target.fields, field.name().trim());
            let array = rows::conform(array, &rows::canonical(field.data_type()), Pairing::ByName)?;
            match index.map(|index| (index, convert(&array, target.fields[index].data_type(), target))) {
                Some((index, Some(converted))) if columns[index].is_none() => columns[index] = Some(converted),
                None if !target.heeds_unknown() => {}
                None => unusual.push((target.meet_unknown(field.name()).map(|()| field.name())?, array)),
                Some(_) => unusual.push((field.name(), array)),
            }
        }
        let mut decoded =
            Decoded::clean(target.fields.iter().map(|field| new_null_array(field.data_type(), 0)).collect(), count);
        if !unusual.is_empty() {
            decoded = self.decode_as_json(&unusual, target, place)?;
        }
        for (slot, column) in decoded.columns.iter_mut().zip(columns) {
            match column {
                Some(column) => *slot = column,
                None if unusual.is_empty() => *slot = new_null_array(slot.data_type(), count),
                None => {}
            }
        }
        Ok(decoded)
    }
}

impl Typed {
    /// The slow way, for columns of which some values may have to be rescued.
    fn decode_as_json(&self, columns: &[(&String, ArrayRef)], target: &Target, place: &Place) -> Result<Decoded> {
        let locate = |row: usize| ("row", self.first + row as u64);
        let mut sink = Sink::new(target, place, &locate, false, self.rows.num_rows())?;
        let (mut json, mut scanner) = (String::new(), Scanner::default());
        for row in 0..self.rows.num_rows() {
            json.clear();
            write_object(&mut json, columns.iter().map(|(name, array)| (name.as_str(), array)), row)?;
            sink.push_object(scanner.scan(&json).map_err(|malformed| Error::failed(malformed.why))?, row)?;
        }
        sink.finish()
    }
}

/// The array in another type, if that is sure to lose nothing.
fn convert(array: &ArrayRef, to: &DataType, target: &Target) -> Option<ArrayRef> {
    keeps_all(array.data_type(), to, target).then(|| rows::conform(array, to, Pairing::ByName).ok())?
}

fn keeps_all(from: &DataType, to: &DataType, target: &Target) -> bool {
    use DataType::*;
    let has_place = |known: &Fields, field: &arrow::datatypes::Field| match rows::position(known, field.name()) {
        Some(index) => keeps_all(field.data_type(), known[index].data_type(), target),
        None => !target.heeds_unknown(),
    };
    match (from, to) {
        _ if from == to => true,
        (Struct(from), Struct(to)) => from.iter().all(|field| has_place(to, field)),
        (List(from), List(to)) => keeps_all(from.data_type(), to.data_type(), target),
        (Decimal128(_, from), Decimal128(_, to)) => from <= to,
        (Timestamp(_, None), Timestamp(..)) => target.reading.spelling.zone == alluvium_formats::time::Zone::UTC,
        (Null, _) | (Float32 | Int8 | Int16 | Int32, Float64) | (Binary, Utf8) | (Utf8, Binary) => true,
        // A value that is too large makes the conversion fail.
        _ => from.is_integer() && (to.is_integer() || matches!(to, Decimal128(..))),
    }
}

fn write_object<'a>(
    out: &mut String,
    members: impl Iterator<Item = (&'a str, &'a ArrayRef)>,
    row: usize,
) -> Result<()> {
    out.push('{');
    for (name, array) in members {
        write_name(out, name);
        write_value(out, array, row)?;
    }
    out.push('}');
    Ok(())
}

fn write_value(out: &mut String, array: &ArrayRef, row: usize) -> Result<()> {
    match array.data_type() {
        data_type if data_type.is_null() || array.is_null(row) => out.push_str("null"),
        DataType::Struct(fields) => {
            write_object(out, fields.iter().map(|field| field.name().as_str()).zip(array.as_struct().columns()), row)?;
        }
        DataType::List(_) => {
            let items = array.as_list::<i32>().value(row);
            out.push('[');
            for index in 0..items.len() {
                out.push_str(if index > 0 { "," } else { "" });
                write_value(out, &items, index)?;
            }
            out.push(']');
        }
        DataType::Map(..) => {
            let entries = array.as_map().value(row);
            out.push('{');
            for index in 0..entries.len() {
                write_name(out, &array_value_to_string(entries.column(0), index)?);
                write_value(out, entries.column(1), index)?;
            }
            out.push('}');
        }
        DataType::Binary => write_string(out, &BASE64_STANDARD.encode(array.as_binary::<i32>().value(row))),
        data_type => match array_value_to_string(array, row)? {
            text if data_type.is_numeric() && text.ends_with(|c: char| c.is_ascii_digit()) => out.push_str(&text),
            text if *data_type == DataType::Boolean => out.push_str(&text),
            text => write_string(out, &text),
        },
    }
    Ok(())
}
