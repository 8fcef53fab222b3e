//! Text and JSON values, appended straight to Arrow arrays.
//!
//! Every push adds exactly one row. A value that does not fit becomes NULL, and the caller is told.

mod dates;
mod numbers;
mod record;
mod spelling;
mod strict;
#[cfg(test)]
mod tests;
mod unions;

use std::borrow::Cow;
use std::sync::Arc;

use alluvium_core::{Error, Result, rows};
use arrow::array::*;
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, FieldRef};
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::json::{Json, Kind};
use crate::variant::{self, Tree};
pub use dates::{Moment, infinity, read_moment, shows_day_first};
pub use numbers::{Digits, plain_number};
pub use record::{Leftover, Misfit, Record};
pub use spelling::{Fit, Spelling};
pub use strict::{Fitted, csv_variant};
pub use unions::without_unions;

/// Builds one array.
pub struct Column {
    values: Values,
    data_type: DataType,
    spelling: Arc<Spelling>,
}

enum Values {
    /// Takes anything and keeps only the count.
    Ignored(usize),
    Boolean(BooleanBuilder),
    /// With the largest value of the type.
    Integer(Int64Builder, i64),
    Float(Float32Builder),
    Double(Float64Builder),
    Decimal(Decimal128Builder, u8, i8),
    Date(Date32Builder),
    /// With whether the type has a time zone.
    Timestamp(TimestampMicrosecondBuilder, bool),
    Time(Time64MicrosecondBuilder),
    Variant(Box<variant::Builder>),
    Text(StringBuilder),
    Binary(BinaryBuilder),
    List(Box<Runs>),
    /// With the keys.
    Map(Box<Runs>, Box<Column>),
    Struct(Record),
}

/// The items of all lists or maps, and how many belong to each.
struct Runs {
    field: FieldRef,
    items: Column,
    lengths: Vec<usize>,
    valid: NullBufferBuilder,
}

impl Runs {
    fn new(field: &FieldRef, items: Column) -> Box<Self> {
        Box::new(Self { field: field.clone(), items, lengths: Vec::new(), valid: NullBufferBuilder::new(0) })
    }

    fn close(&mut self, length: Option<usize>) {
        self.lengths.push(length.unwrap_or(0));
        self.valid.append(length.is_some());
    }
}

impl Column {
    /// `rows` is how many to make room for.
    pub fn new(data_type: &DataType, spelling: &Arc<Spelling>, rows: usize) -> Result<Self> {
        Self::spelled(data_type, &|_| spelling, rows)
    }

    /// For when types differ in their spelling.
    pub fn spelled<'a>(
        data_type: &DataType,
        spelling: &dyn Fn(&DataType) -> &'a Arc<Spelling>,
        rows: usize,
    ) -> Result<Self> {
        let integer = |most: i64| Values::Integer(Int64Builder::with_capacity(rows), most);
        let inner = |data_type| Self::spelled(data_type, spelling, 0);
        let values = match (data_type, rows::map_types(data_type)) {
            _ if rows::is_variant(data_type) => Values::Variant(Box::new(variant::Builder::new(rows))),
            (DataType::Null, _) => Values::Ignored(0),
            (DataType::Boolean, _) => Values::Boolean(BooleanBuilder::with_capacity(rows)),
            (DataType::Int8, _) => integer(i8::MAX.into()),
            (DataType::Int16, _) => integer(i16::MAX.into()),
            (DataType::Int32, _) => integer(i32::MAX.into()),
            (DataType::Int64, _) => integer(i64::MAX),
            (DataType::Float32, _) => Values::Float(Float32Builder::with_capacity(rows)),
            (DataType::Float64, _) => Values::Double(Float64Builder::with_capacity(rows)),
            (DataType::Decimal128(precision, scale), _) => {
                Values::Decimal(Decimal128Builder::with_capacity(rows), *precision, *scale)
            }
            (DataType::Date32, _) => Values::Date(Date32Builder::with_capacity(rows)),
            (DataType::Timestamp(_, zone), _) => {
                Values::Timestamp(TimestampMicrosecondBuilder::with_capacity(rows), zone.is_some())
            }
            (DataType::Time64(_), _) => Values::Time(Time64MicrosecondBuilder::with_capacity(rows)),
            (DataType::Utf8, _) => Values::Text(StringBuilder::with_capacity(rows, rows * 16)),
            (DataType::Binary, _) => Values::Binary(BinaryBuilder::with_capacity(rows, 0)),
            (DataType::List(item), _) => Values::List(Runs::new(item, inner(item.data_type())?)),
            (DataType::Map(entries, _), Some((key, value))) => {
                Values::Map(Runs::new(entries, inner(value)?), Box::new(inner(key)?))
            }
            (DataType::Struct(fields), _) => {
                let columns = fields.iter().map(|field| Self::spelled(field.data_type(), spelling, rows));
                Values::Struct(Record::new(fields.clone(), columns.collect::<Result<_>>()?))
            }
            _ => return Err(Error::invalid(format!("{} cannot be read from text", rows::type_name(data_type)))),
        };
        Ok(Self { values, data_type: data_type.clone(), spelling: spelling(data_type).clone() })
    }

    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    pub fn push_null(&mut self) {
        match &mut self.values {
            Values::Ignored(count) => *count += 1,
            Values::Boolean(values) => values.append_null(),
            Values::Integer(values, _) => values.append_null(),
            Values::Float(values) => values.append_null(),
            Values::Double(values) => values.append_null(),
            Values::Decimal(values, ..) => values.append_null(),
            Values::Date(values) => values.append_null(),
            Values::Timestamp(values, _) => values.append_null(),
            Values::Time(values) => values.append_null(),
            Values::Variant(values) => values.push_null(),
            Values::Text(values) => values.append_null(),
            Values::Binary(values) => values.append_null(),
            Values::List(runs) | Values::Map(runs, _) => runs.close(None),
            Values::Struct(record) => record.push_null(),
        }
    }

    /// Adds a value as a CSV file spells it, and says whether it fit. Blank text is NULL for every type but strings.
    #[inline]
    pub fn push_text(&mut self, text: &str) -> bool {
        if self.append(text).is_some() {
            return true;
        }
        self.push_null();
        text.trim().is_empty()
    }

    /// As [`Self::push_text`] for many values, of which `None` is NULL. `misfit` is told the place of each that did not fit.
    #[inline]
    pub fn push_texts<'a>(&mut self, texts: impl Iterator<Item = Option<Cow<'a, str>>>, mut misfit: impl FnMut(usize)) {
        let spelling = &*self.spelling;
        match &mut self.values {
            Values::Text(values) => texts.for_each(|text| values.append_option(text)),
            Values::Double(values) => fill(values, texts, misfit, |text| spelling.double(text)),
            Values::Date(values) => fill(values, texts, misfit, |text| spelling.date(text)),
            Values::Integer(values, most) => fill(values, texts, misfit, |text| {
                spelling.integer(text).filter(|value| (-*most - 1..=*most).contains(value))
            }),
            _ => texts.enumerate().for_each(|(place, text)| match text {
                Some(text) if self.push_text(&text) => {}
                Some(_) => misfit(place),
                None => self.push_null(),
            }),
        }
    }

    /// Adds nothing unless the text fits.
    #[inline]
    fn append(&mut self, text: &str) -> Option<()> {
        let spelling = &*self.spelling;
        match &mut self.values {
            Values::Ignored(count) => *count += 1,
            Values::Text(values) => values.append_value(text),
            Values::Binary(values) => values.append_value(text),
            Values::Boolean(values) => values.append_value(spelling.boolean(text)?),
            Values::Integer(values, most) => {
                values.append_value(spelling.integer(text).filter(|value| (-*most - 1..=*most).contains(value))?);
            }
            Values::Float(values) => values.append_value(spelling.float(text)?),
            Values::Double(values) => values.append_value(spelling.double(text)?),
            Values::Decimal(values, precision, scale) => {
                values.append_value(spelling.decimal(text, *precision, *scale)?)
            }
            Values::Date(values) => values.append_value(spelling.date(text)?),
            Values::Timestamp(values, zoned) => values.append_value(spelling.timestamp(text, *zoned)?),
            Values::Time(values) => values.append_value(strict::time_of_day(spelling, text)?),
            Values::Variant(values) => values.push(csv_variant(spelling, text)).ok()?,
            Values::List(_) | Values::Map(..) | Values::Struct(_) => return None,
        }
        Some(())
    }

    /// Adds a JSON value, and returns what there was no place for.
    #[inline]
    pub fn push_json(&mut self, value: Json) -> Option<Box<Leftover>> {
        let kind = value.kind();
        if matches!(kind, Kind::Null) || matches!(self.values, Values::Ignored(_)) {
            self.push_json_null();
            return None;
        }
        if matches!(self.values, Values::List(_) | Values::Map(..) | Values::Struct(_)) {
            return self.push_nested(value);
        }
        if self.append_json(value).is_some() { None } else { self.reject(value) }
    }

    /// A variant tells JSON's null from a missing value.
    #[inline]
    fn push_json_null(&mut self) {
        if !matches!(self.values, Values::Variant(_)) || self.append_variant(Tree::NULL).is_none() {
            self.push_null();
        }
    }

    #[inline]
    pub fn append_variant(&mut self, tree: Tree) -> Option<()> {
        if let Values::Variant(values) = &mut self.values { values.push(tree).ok() } else { None }
    }

    #[inline]
    fn append_json(&mut self, value: Json) -> Option<()> {
        let (kind, fit) = (value.kind(), self.spelling.fit);
        match (&mut self.values, kind) {
            (Values::Variant(_), _) => self.append_variant(Tree::Json(value)),
            (_, Kind::Array | Kind::Object) if self.spelling.value_tag.is_some() => None,
            (Values::Text(_), _) | (Values::Boolean(_), Kind::Boolean) => self.append(&value.text()),
            (Values::Binary(values), Kind::String) => {
                BASE64_STANDARD.decode(&*value.text()).ok().map(|bytes| values.append_value(bytes))
            }
            (Values::Timestamp(values, true), Kind::Number) if fit != Fit::Lossless => {
                spelling::from_seconds(value.raw()).map(|micros| values.append_value(micros))
            }
            (Values::Integer(..) | Values::Float(_) | Values::Double(_) | Values::Decimal(..), Kind::Number) => {
                self.append(value.raw())
            }
            (_, Kind::String) => self.append(&value.text()),
            _ => None,
        }
    }

    #[cold]
    fn reject(&mut self, value: Json) -> Option<Box<Leftover>> {
        self.push_null();
        let is_blank = value.kind() == Kind::String && value.text().is_empty();
        (!is_blank).then(|| Leftover::misfit(value, &self.data_type))
    }

    /// A list or map with a misfit in it is left over whole, since a part would not show its place.
    fn push_nested(&mut self, value: Json) -> Option<Box<Leftover>> {
        let (mut leftover, value_tag) = (None, self.spelling.value_tag.as_deref());
        match (&mut self.values, value.kind()) {
            (Values::Struct(record), Kind::Object) => return record.push_object(value, self.spelling.keeps_unknown),
            (Values::Struct(record), Kind::String) if value_tag.is_some_and(|tag| record.has(tag)) => {
                return record.push_only(value_tag.unwrap_or_default(), value);
            }
            (Values::List(runs), Kind::Array) => {
                let pushed = value.items().map(|item| Leftover::join(&mut leftover, runs.items.push_json(item)));
                let length = pushed.count();
                runs.close(Some(length));
            }
            (Values::List(runs), _) if value_tag.is_some() => {
                leftover = runs.items.push_json(value);
                runs.close(Some(1));
            }
            (Values::Map(runs, keys), Kind::Object) => {
                let mut length = 0;
                for (key, item) in value.members() {
                    let fits = keys.append(&key).is_some();
                    length += usize::from(fits);
                    let more =
                        if fits { runs.items.push_json(item) } else { Some(Leftover::misfit(value, &self.data_type)) };
                    Leftover::join(&mut leftover, more);
                }
                runs.close(Some(length));
            }
            _ => return self.reject(value),
        }
        leftover.map(|leftover| Box::new(Leftover { json: value.compact(), ..*leftover }))
    }

    pub fn finish(self) -> Result<ArrayRef> {
        Ok(match self.values {
            Values::Ignored(count) => Arc::new(NullArray::new(count)),
            Values::Boolean(mut values) => Arc::new(values.finish()),
            Values::Integer(mut values, _) => arrow::compute::cast(&values.finish(), &self.data_type)?,
            Values::Float(mut values) => Arc::new(values.finish()),
            Values::Double(mut values) => Arc::new(values.finish()),
            Values::Decimal(mut values, ..) => Arc::new(values.finish().with_data_type(self.data_type)),
            Values::Date(mut values) => Arc::new(values.finish()),
            Values::Timestamp(mut values, _) => Arc::new(values.finish().with_data_type(self.data_type)),
            Values::Time(mut values) => Arc::new(values.finish()),
            Values::Variant(values) => values.finish()?,
            Values::Text(mut values) => Arc::new(values.finish()),
            Values::Binary(mut values) => Arc::new(values.finish()),
            Values::List(runs) => {
                let Runs { field, items, lengths, mut valid } = *runs;
                Arc::new(ListArray::try_new(
                    field,
                    OffsetBuffer::from_lengths(lengths),
                    items.finish()?,
                    valid.finish(),
                )?)
            }
            Values::Map(runs, keys) => {
                let Runs { field, items, lengths, mut valid } = *runs;
                let DataType::Struct(pair) = field.data_type() else {
                    return Err(Error::internal("a map has no entries"));
                };
                let entries = StructArray::try_new(pair.clone(), vec![keys.finish()?, items.finish()?], None)?;
                Arc::new(MapArray::try_new(field, OffsetBuffer::from_lengths(lengths), entries, valid.finish(), false)?)
            }
            Values::Struct(record) => Arc::new(record.finish()?),
        })
    }
}

/// The type with STRING for each type in it that passes the test.
pub fn with_strings(data_type: &DataType, test: &dyn Fn(&DataType) -> bool) -> DataType {
    match (data_type, rows::map_types(data_type)) {
        _ if test(data_type) => DataType::Utf8,
        _ if rows::is_variant(data_type) => data_type.clone(),
        (DataType::List(item), _) => rows::list(with_strings(item.data_type(), test)),
        (DataType::Struct(fields), _) => DataType::Struct(
            fields.iter().map(|field| rows::field(field.name(), with_strings(field.data_type(), test))).collect(),
        ),
        (_, Some((key, value))) => rows::map(with_strings(key, test), with_strings(value, test)),
        _ => data_type.clone(),
    }
}

#[inline]
fn fill<'a, T: ArrowPrimitiveType>(
    values: &mut PrimitiveBuilder<T>,
    texts: impl Iterator<Item = Option<Cow<'a, str>>>,
    mut misfit: impl FnMut(usize),
    read: impl Fn(&str) -> Option<T::Native>,
) {
    for (place, text) in texts.enumerate() {
        match text.as_deref().and_then(&read) {
            Some(value) => values.append_value(value),
            None => {
                values.append_null();
                text.filter(|text| !text.trim().is_empty()).inspect(|_| misfit(place));
            }
        }
    }
}
