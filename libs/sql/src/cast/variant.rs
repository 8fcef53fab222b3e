//! Casts from and to VARIANT.

use std::borrow::Cow;
use std::sync::Arc;

use alluvium_core::{Error, Result, rows};
use alluvium_formats::time::{self, SECOND, Zone};
use alluvium_formats::variant::{Builder, Node, Nodes, Tree, View, digits, is_in, scalar_type};
use arrow::array::ArrayRef;
use arrow::array::*;
use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;
use chrono::Timelike;
use datafusion::common::DFSchema;
use parquet_variant::Variant;

use super::{OnFailure, relabel};
use crate::lift::Out;
use crate::lists::{self, Lists, Shape};
use crate::{Env, Value, kernel};

/// For when either type holds a variant. A value that does not fit is an error even if ANSI mode is off, as in Spark.
pub fn cast(env: &Env, value: Value, to: &DataType, on_failure: OnFailure) -> Result<Value> {
    let (env, from, target) = (*env, value.data_type.clone(), to.clone());
    if from == *to {
        return Ok(value);
    } else if from.is_null() && value.expr.as_literal().is_some() {
        return Value::null(to);
    } else if *to == Utf8 && !rows::is_variant(&from) {
        let facet = value.facet.clone();
        let texts = kernel("variant_text", env.zone, vec![value], text_type(&from), move |args| {
            as_text(&args.array(0)?, env.zone)
        });
        return env.cast_with(Value { facet, ..texts }, to, on_failure);
    } else if !is_castable(&env, &from, to, on_failure) {
        let error = Error::invalid(format!("{} cannot be cast to {}", value.type_name(), rows::type_name(to)));
        let is_object = rows::is_variant(to) && check_source(&from, true);
        return Err(error.or_help(is_object.then(|| "use to_variant_object".to_owned())));
    }
    Ok(kernel("cast", (env.zone, on_failure), vec![value], to.clone(), move |args| {
        convert(&env, &args.array(0)?, &target, on_failure)
    }))
}

fn is_scalar(data_type: &DataType) -> bool {
    data_type.is_numeric()
        || matches!(data_type, Boolean | Utf8 | Binary | Date32 | Timestamp(..))
        || rows::is_variant(data_type)
}

/// Whether a variant can hold values of this type. Structs and maps lose their order, so only some callers take them.
pub(crate) fn check_source(data_type: &DataType, takes_objects: bool) -> bool {
    let is_object = matches!(data_type, Struct(_)) || rows::map_types(data_type).is_some_and(|(key, _)| *key == Utf8);
    is_scalar(data_type)
        || ((matches!(data_type, List(_)) || (is_object && takes_objects))
            && parts(data_type).iter().all(|part| check_source(part, takes_objects)))
}

/// Whether a variant can be read as this type.
pub(crate) fn check_target(data_type: &DataType) -> bool {
    let without_times = alluvium_formats::columns::with_strings(data_type, &|part| *part == rows::TIME);
    check_source(&without_times, true)
}

fn is_castable(env: &Env, from: &DataType, to: &DataType, on_failure: OnFailure) -> bool {
    match (from, to) {
        _ if from == to || from.is_null() || *to == Utf8 => true,
        _ if rows::is_variant(from) => check_target(to),
        _ if rows::is_variant(to) => check_source(from, false),
        _ if !is_in(from) && !is_in(to) => env.cast_with(Value::column("v", from.clone()), to, on_failure).is_ok(),
        (List(_), List(_)) | (Map(..), Map(..)) | (Struct(_), Struct(_)) => {
            let (from, to) = (parts(from), parts(to));
            from.len() == to.len() && from.iter().zip(&to).all(|(from, to)| is_castable(env, from, to, on_failure))
        }
        _ => false,
    }
}

/// The types of a struct's fields, of an array's element, or of a map's key and value.
pub(super) fn parts(data_type: &DataType) -> Vec<DataType> {
    match data_type {
        Struct(fields) => fields.iter().map(|field| field.data_type().clone()).collect(),
        List(item) => vec![item.data_type().clone()],
        Map(entries, _) => parts(entries.data_type()),
        _ => Vec::new(),
    }
}

/// The same structs, arrays or maps, with each of their [`parts`] changed to its type in `to`.
pub(super) fn with_parts(
    array: &ArrayRef,
    to: &[DataType],
    change: &dyn Fn(&ArrayRef, &DataType) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let part = |parent: &ArrayRef, index: usize| change(&lists::child(parent, index)?, &to[index]);
    if let Struct(fields) = array.data_type() {
        let columns = (0..fields.len()).map(|index| part(array, index)).collect::<Result<Vec<_>>>()?;
        let fields =
            fields.iter().zip(&columns).map(|(field, part)| rows::field(field.name(), part.data_type().clone()));
        return lists::structure(fields.collect(), columns, array.nulls().cloned(), array.len());
    }
    let flat = Lists::new(array).flatten()?;
    match array.data_type() {
        Map(..) => flat.shape.map(part(&flat.values, 0)?, part(&flat.values, 1)?),
        _ => flat.shape.list(change(&flat.values, &to[0])?),
    }
}

fn convert(env: &Env, array: &ArrayRef, to: &DataType, on_failure: OnFailure) -> Result<ArrayRef> {
    match array.data_type() {
        from if from == to => Ok(array.clone()),
        Null => Ok(new_null_array(to, array.len())),
        from if rows::is_variant(from) => {
            extract(env, &Nodes::new(array).iter().collect::<Vec<_>>(), to, on_failure != OnFailure::AlwaysNull)
        }
        _ if rows::is_variant(to) => Builder::of_column(array),
        from if *to == Utf8 || !(is_in(from) || is_in(to)) => {
            let array = as_text(array, env.zone)?;
            evaluate(&env.cast_with(Value::column("v", array.data_type().clone()), to, on_failure)?, array)
        }
        _ => with_parts(array, &parts(to), &|part, to| convert(env, part, to, on_failure)),
    }
}

/// Computes an expression of the column `v`.
fn evaluate(value: &Value, column: ArrayRef) -> Result<ArrayRef> {
    let (schema, count) = (rows::schema([rows::field("v", column.data_type().clone())]), column.len());
    let batch = rows::batch(&schema, vec![column], count)?;
    crate::compiled::Compiled::new(&value.expr, &DFSchema::try_from(schema)?)?.evaluate(&batch)
}

/// Variants as values of a type. Unless it `must_fit`, the smallest part that does not fit is NULL.
pub(crate) fn extract(env: &Env, nodes: &[Option<Node>], to: &DataType, must_fit: bool) -> Result<ArrayRef> {
    if rows::is_variant(to) {
        return Builder::collect(nodes.iter().map(|node| Ok(node.map(Tree::Stored))));
    }
    let array = if to.is_nested() { containers(env, nodes, to, must_fit)? } else { scalars(env, nodes, to)? };
    let lost = |(row, node): (usize, &Option<_>)| node.filter(|node: &Node| array.is_null(row) && !node.is_null());
    match nodes.iter().enumerate().find_map(lost).filter(|_| must_fit) {
        Some(node) => {
            let (text, name) = (alluvium_formats::json::excerpt(&node.to_json(env.zone)?), rows::type_name(to));
            Err(Error::failed(format!("the VARIANT `{text}` cannot be cast to {name}"))
                .with_help("use try_cast or try_variant_get to get NULL"))
        }
        None => Ok(array),
    }
}

fn containers(env: &Env, nodes: &[Option<Node>], to: &DataType, must_fit: bool) -> Result<ArrayRef> {
    let (types, mut shape, mut keys, mut valid) = (parts(to), Shape::default(), Vec::new(), Vec::new());
    let mut columns = vec![Vec::new(); if let Struct(fields) = to { fields.len() } else { 1 }];
    for node in nodes {
        let mut is_valid = true;
        match (to, node.map(Node::view).transpose()?) {
            (List(_), Some(View::Array(items))) => columns[0].extend(items.into_iter().map(Some)),
            (Map(..), Some(View::Object(members))) => {
                keys.extend(members.iter().map(|member| member.0));
                columns[0].extend(members.iter().map(|member| Some(member.1)));
            }
            (Struct(fields), Some(View::Object(members))) => {
                for (field, column) in fields.iter().zip(&mut columns) {
                    column.push(members.iter().find(|(name, _)| name == field.name()).map(|member| member.1));
                }
            }
            _ => {
                columns.iter_mut().filter(|_| matches!(to, Struct(_))).for_each(|column| column.push(None));
                is_valid = false;
            }
        }
        valid.push(is_valid);
        shape.end_row(columns.first().map_or(0, Vec::len), is_valid)?;
    }
    match to {
        Struct(fields) => {
            let columns = columns.iter().zip(&types).map(|(nodes, to)| extract(env, nodes, to, must_fit));
            lists::structure(fields.clone(), columns.collect::<Result<_>>()?, Some(valid.into()), nodes.len())
        }
        Map(..) => shape.map(Arc::new(StringArray::from(keys)), extract(env, &columns[0], &types[1], must_fit)?),
        _ => shape.list(extract(env, &columns[0], &types[0], must_fit)?),
    }
}

/// Values of one type, as the columns of that type hold them. Only one of the lists is used.
#[derive(Default)]
struct Group<'a> {
    count: usize,
    integers: Vec<i64>,
    decimals: Vec<i128>,
    floats: Vec<f64>,
    bytes: Vec<Cow<'a, [u8]>>,
}

impl<'a> Group<'a> {
    fn push(&mut self, scalar: Variant<'a, 'a>) {
        use Variant::*;
        match scalar {
            Float(value) => self.floats.push(value.into()),
            Double(value) => self.floats.push(value),
            Decimal4(_) | Decimal8(_) | Decimal16(_) => self.decimals.push(digits(&scalar).unwrap_or_default().0),
            Binary(bytes) => self.bytes.push(bytes.into()),
            String(text) => self.bytes.push(text.as_bytes().into()),
            ShortString(text) => self.bytes.push(text.as_str().as_bytes().into()),
            BooleanTrue | BooleanFalse => self.integers.push(matches!(scalar, BooleanTrue).into()),
            Date(day) => self.integers.push(time::days(day).into()),
            TimestampMicros(time) | TimestampNanos(time) => self.integers.push(time.timestamp_micros()),
            TimestampNtzMicros(time) | TimestampNtzNanos(time) => self.integers.push(time.and_utc().timestamp_micros()),
            Time(time) => self
                .integers
                .push(i64::from(time.num_seconds_from_midnight()) * SECOND + i64::from(time.nanosecond() / 1000)),
            _ => self.integers.push(scalar.as_int64().unwrap_or_default()),
        }
    }

    fn finish(self, data_type: &DataType) -> Result<ArrayRef> {
        let integers = Arc::new(Int64Array::from(self.integers)) as ArrayRef;
        Ok(match data_type {
            Float32 | Float64 => arrow::compute::cast(&Float64Array::from(self.floats), data_type)?,
            Decimal128(..) => Arc::new(Decimal128Array::from(self.decimals).with_data_type(data_type.clone())),
            Utf8 | Binary => {
                alluvium_formats::limits::check_batch_size(self.bytes.iter().map(|bytes| bytes.len()).sum())?;
                arrow::compute::cast(&BinaryArray::from_iter_values(self.bytes), data_type)?
            }
            Boolean => arrow::compute::cast(&integers, data_type)?,
            Date32 => relabel(&arrow::compute::cast(&integers, &Int32)?, data_type)?,
            _ => relabel(&integers, data_type)?,
        })
    }
}

/// The values are sorted by their own types, and each type is cast as `try_cast` would.
fn scalars(env: &Env, nodes: &[Option<Node>], to: &DataType) -> Result<ArrayRef> {
    let mut groups: Vec<(DataType, Group)> = vec![(Null, Group::default())];
    let mut places = vec![(0, 0); nodes.len()];
    for (place, node) in places.iter_mut().zip(nodes) {
        let Some(node) = node.filter(|node| !node.is_null()) else { continue };
        let scalar = match node.is_scalar().then(|| node.view()).transpose()? {
            Some(View::Scalar(scalar)) if !matches!(scalar, Variant::Uuid(_)) => Some(scalar),
            _ if *to == Utf8 => None,
            _ => continue,
        };
        let from = match scalar.as_ref().map_or(Utf8, scalar_type) {
            Decimal128(_, scale) => Decimal128(38, scale),
            other => other,
        };
        let index = groups.iter().position(|(known, _)| *known == from).unwrap_or_else(|| {
            groups.push((from, Group::default()));
            groups.len() - 1
        });
        let group = &mut groups[index].1;
        match scalar {
            Some(scalar) => group.push(scalar),
            None => group.bytes.push(node.to_json(env.zone)?.trim_matches('"').as_bytes().to_vec().into()),
        }
        *place = (index, group.count);
        group.count += 1;
    }
    let cast = |(from, group): (DataType, Group)| {
        let is_refused =
            matches!((&from, to), (Null, _) | (Boolean, Timestamp(..)) | (Timestamp(..), Boolean) | (Int64, Binary));
        match env.cast_with(Value::column("v", from.clone()), to, OnFailure::AlwaysNull) {
            Ok(_) if from == *to => group.finish(to),
            Ok(cast) if !is_refused => evaluate(&cast, group.finish(&from)?),
            _ => Ok(new_null_array(to, group.count.max(1))),
        }
    };
    let parts = groups.into_iter().map(cast).collect::<Result<Vec<_>>>()?;
    Ok(arrow::compute::interleave(&parts.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>(), &places)?)
}

/// Replaces every variant, at any depth, with its JSON.
pub fn as_text(array: &ArrayRef, zone: Zone) -> Result<ArrayRef> {
    if rows::is_variant(array.data_type()) {
        let nodes = Nodes::new(array);
        String::collect(array.len(), |row| nodes.get(row).map(|node| node.to_json(zone)).transpose())
    } else if is_in(array.data_type()) {
        with_parts(array, &parts(&text_type(array.data_type())), &|part, _| as_text(part, zone))
    } else {
        Ok(array.clone())
    }
}

/// The type with STRING for every VARIANT in it.
pub fn text_type(data_type: &DataType) -> DataType {
    alluvium_formats::columns::with_strings(data_type, &rows::is_variant)
}
