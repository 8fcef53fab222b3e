//! Values in Avro's binary encoding. The library writes only arrays that already have the schema's exact Arrow types.

use std::collections::HashMap;

use alluvium_core::{Error, Result, rows};
use alluvium_formats::decimal::{self, Rounding};
use alluvium_formats::json::excerpt;
use arrow::array::{Array, ArrayRef, AsArray, NullArray};
use arrow::compute::cast;
use arrow::datatypes::DataType::*;
use arrow::datatypes::{Decimal128Type, Float32Type, Float64Type, Int64Type};
use serde_json::Value as Json;

use crate::lists::Lists;

/// Appends one row's value.
pub(super) type Writer<'a> = Box<dyn Fn(usize, &mut Vec<u8>) -> Result<()> + 'a>;

/// The records, enums and fixed types of a schema, by their names without a namespace.
pub(super) struct Named<'a>(HashMap<&'a str, &'a Json>);

fn short(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

fn push_long(out: &mut Vec<u8>, value: i64) {
    prost_reflect::prost::encoding::encode_varint(((value << 1) ^ (value >> 63)) as u64, out);
}

fn push_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    push_long(out, bytes.len() as i64);
    out.extend(bytes);
}

fn plain<'a>(write: impl Fn(usize, &mut Vec<u8>) + 'a) -> Writer<'a> {
    Box::new(move |row, out| {
        write(row, out);
        Ok(())
    })
}

/// An array or a map, as one block and then an empty one.
fn blocks(lists: Lists, item: Writer) -> Writer {
    Box::new(move |row, out| {
        let mut items = lists.get(row).unwrap_or_default();
        if !items.is_empty() {
            push_long(out, items.len() as i64);
        }
        items.try_for_each(|index| item(index, out)).map(|()| out.push(0))
    })
}

impl<'a> Named<'a> {
    pub fn of(schema: &'a Json) -> Result<Self> {
        let (mut named, mut pending) = (HashMap::new(), vec![schema]);
        while let Some(part) = pending.pop() {
            if let (Some(name), Some("record" | "enum" | "fixed")) = (part["name"].as_str(), part["type"].as_str())
                && named.insert(short(name), part).is_some()
            {
                return Err(Error::invalid(format!("the schema has two types that are called `{}`", short(name))));
            }
            pending.extend(part.as_array().into_iter().flatten());
            pending.extend(["type", "fields", "items", "values"].iter().filter_map(|key| part.get(key)));
        }
        Ok(Self(named))
    }

    pub fn writer(&self, schema: &'a Json, values: &ArrayRef) -> Result<Writer<'a>> {
        let branches = schema.as_array().map_or(std::slice::from_ref(schema), Vec::as_slice);
        let is_null = |branch: &Json| branch == "null" || branch["type"] == "null";
        let others: Vec<_> = (0..).zip(branches).filter(|(_, branch)| !is_null(branch)).collect();
        let mut choices = Vec::new();
        for (member, (index, branch)) in others.iter().enumerate().filter(|_| !values.data_type().is_null()) {
            // A union of several types is a struct with a member for each.
            let part = match values.as_struct_opt().filter(|members| members.num_columns() == others.len()) {
                _ if others.len() == 1 => values.clone(),
                Some(_) => crate::lists::child(values, member)?,
                None => return Err(Error::invalid("a union of several types needs a struct with a field for each")),
            };
            choices.push((*index, part.logical_nulls(), self.of_value(branch, &part)?));
        }
        let (null, is_union) = (branches.iter().position(is_null), schema.is_array());
        Ok(Box::new(move |row, out| {
            let choice = choices.iter().find(|(_, nulls, _)| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)));
            let index = choice.map(|choice| choice.0).or(null.map(|index| index as i64));
            let index = index.ok_or_else(|| Error::failed("to_avro has a NULL where the schema allows none"))?;
            if is_union {
                push_long(out, index);
            }
            choice.map_or(Ok(()), |(_, _, write)| write(row, out))
        }))
    }

    /// For values that are not NULL.
    fn of_value(&self, schema: &'a Json, values: &ArrayRef) -> Result<Writer<'a>> {
        let name = schema.as_str().or(schema["type"].as_str()).unwrap_or_default();
        let schema = self.0.get(short(name)).copied().unwrap_or(schema);
        let (kind, array) = (schema["type"].as_str().unwrap_or(name), values.clone());
        let logical = schema["logicalType"].as_str().unwrap_or_default();
        let size = schema["size"].as_u64().filter(|_| kind == "fixed").map(|size| size as usize);
        let longs = |unit: i64| {
            let longs = cast(values, &Int64)?.as_primitive::<Int64Type>().clone();
            Ok(plain(move |row, out| push_long(out, longs.value(row).div_euclid(unit))))
        };
        Ok(match (kind, values.data_type()) {
            (_, Null) => plain(|_, _| {}),
            ("boolean", Boolean) => plain(move |row, out| out.push(array.as_boolean().value(row).into())),
            ("int", Int8 | Int16 | Int32 | Date32) | ("long", Int8 | Int16 | Int32 | Int64) => return longs(1),
            ("long", Timestamp(..) | Time64(_)) if logical.ends_with("-micros") => return longs(1),
            ("long", Timestamp(..)) if logical.is_empty() || logical.ends_with("-millis") => return longs(1000),
            ("float", Float32) => {
                plain(move |row, out| out.extend(array.as_primitive::<Float32Type>().value(row).to_le_bytes()))
            }
            ("double", Float64) => {
                plain(move |row, out| out.extend(array.as_primitive::<Float64Type>().value(row).to_le_bytes()))
            }
            ("string", Utf8) => plain(move |row, out| push_bytes(out, array.as_string::<i32>().value(row).as_bytes())),
            ("bytes", Binary) => plain(move |row, out| push_bytes(out, array.as_binary::<i32>().value(row))),
            ("fixed", Binary) => Box::new(move |row, out| match array.as_binary::<i32>().value(row) {
                bytes if Some(bytes.len()) == size => {
                    out.extend(bytes);
                    Ok(())
                }
                bytes => {
                    Err(Error::failed(format!("{} bytes are not the size of the schema's fixed type", bytes.len())))
                }
            }),
            ("bytes" | "fixed", Decimal128(_, scale)) if logical == "decimal" => decimals(array, *scale, schema, size),
            ("enum", Utf8) => Box::new(move |row, out| {
                let text = array.as_string::<i32>().value(row);
                let index =
                    schema["symbols"].as_array().and_then(|symbols| symbols.iter().position(|symbol| symbol == text));
                let unknown = || Error::failed(format!("the schema's enum has no symbol `{}`", excerpt(text)));
                index.map(|index| push_long(out, index as i64)).ok_or_else(unknown)
            }),
            ("array", List(_)) => {
                blocks(Lists::new(values), self.writer(&schema["items"], values.as_list::<i32>().values())?)
            }
            ("map", Map(..)) if *values.as_map().key_type() == Utf8 => {
                let value = self.writer(&schema["values"], values.as_map().values())?;
                let entry = move |index, out: &mut Vec<u8>| {
                    push_bytes(out, array.as_map().keys().as_string::<i32>().value(index).as_bytes());
                    value(index, out)
                };
                blocks(Lists::new(values), Box::new(entry))
            }
            ("record", Struct(_)) if !rows::is_variant(values.data_type()) => self.record(schema, values)?,
            (_, other) => {
                return Err(Error::invalid(format!("{} cannot be written as Avro's {kind}", rows::type_name(other))));
            }
        })
    }

    /// Fields are paired by name. One that the struct lacks is NULL.
    fn record(&self, schema: &'a Json, values: &ArrayRef) -> Result<Writer<'a>> {
        let (own, fields) = (values.as_struct(), schema["fields"].as_array().map_or(&[][..], Vec::as_slice));
        let name = |field: &'a Json| field["name"].as_str().unwrap_or_default();
        let is_unknown = |own: &&str| !fields.iter().any(|field| rows::same_name(name(field), own));
        if let Some(unknown) = own.column_names().into_iter().find(is_unknown) {
            return Err(Error::invalid(format!("the schema has no field `{unknown}`")));
        }
        let nulls: ArrayRef = std::sync::Arc::new(NullArray::new(values.len()));
        let writer = |field: &'a Json| {
            let column = rows::position(own.fields(), name(field)).map_or(&nulls, |index| own.column(index));
            self.writer(&field["type"], column).map_err(|error| error.context(format!("the field `{}`", name(field))))
        };
        let writers = fields.iter().map(writer).collect::<Result<Vec<_>>>()?;
        Ok(Box::new(move |row, out| writers.iter().try_for_each(|write| write(row, out))))
    }
}

/// In two's complement, with the highest byte first. `size` is that of a fixed type.
fn decimals<'a>(values: ArrayRef, scale: i8, schema: &Json, size: Option<usize>) -> Writer<'a> {
    let [precision, wanted] = ["precision", "scale"].map(|key| schema[key].as_u64().unwrap_or(0).min(38) as i32);
    Box::new(move |row, out| {
        let own = arrow::datatypes::i256::from_i128(values.as_primitive::<Decimal128Type>().value(row));
        let digits = decimal::rescale(own, scale.into(), wanted, Rounding::Down)
            .filter(|digits| decimal::rescale(*digits, wanted, scale.into(), Rounding::Down) == Some(own))
            .and_then(|digits| decimal::fit(digits, precision));
        let misfit = || Error::failed("a decimal does not fit the schema's precision and scale");
        let digits = digits.ok_or_else(misfit)?;
        let needed = (136 - (digits ^ (digits >> 127)).leading_zeros() as usize) / 8;
        match size.map(|size| size.checked_sub(needed).filter(|padding| *padding < 256)) {
            Some(padding) => out.extend(std::iter::repeat_n((digits >> 127) as u8, padding.ok_or_else(misfit)?)),
            None => push_long(out, needed as i64),
        }
        out.extend(&digits.to_be_bytes()[16 - needed..]);
        Ok(())
    })
}
