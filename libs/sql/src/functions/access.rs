//! Taking a part of a nested value, as `value[key]` and `value.field` do.

use alluvium_core::{Error, Result, did_you_mean, rows};
use arrow::datatypes::DataType;

use super::arrays::{self, at_position, pick};
use super::{Call, Function, function, maps};
use crate::lists::{self, Lists};
use crate::scope::Column;
use crate::{Value, functions, kernel};

pub(super) const FUNCTIONS: &[Function] = &[
    function("element_at", 2..=2, element_at),
    function("try_element_at", 2..=2, |c| element_at(c.lenient())),
    function("[]", 2..=2, |c| match c.type_of(0) {
        DataType::Struct(_) => field(c.arg(0), &c.constant_text(1)?),
        DataType::Map(..) => maps::lookup(&c),
        DataType::List(item) if item.data_type().is_nested() && *c.type_of(1) == DataType::Utf8 => {
            field(c.arg(0), &c.constant_text(1)?)
        }
        _ => arrays::at_index(c),
    }),
];

/// `value.name`: a struct's field, that field of each element of an array, or a map's value.
pub(crate) fn field(value: Value, name: &str) -> Result<Value> {
    let find = |fields: &arrow::datatypes::Fields| {
        let unknown = || {
            Error::invalid(format!("there is no field `{name}`"))
                .or_help(did_you_mean(name, fields.iter().map(|field| field.name())))
        };
        rows::position(fields, name).map(|index| (index, fields[index].data_type().clone())).ok_or_else(unknown)
    };
    match &value.data_type {
        DataType::Null => Ok(value),
        variant if rows::is_variant(variant) => Err(value.mismatch("a struct").with_help(format!("write `:{name}`"))),
        DataType::Struct(fields) => find(fields).map(|(index, data_type)| value.clone().child(index, &data_type)),
        DataType::List(item) if let DataType::Struct(fields) = item.data_type() => {
            let (index, data_type) = find(fields)?;
            let facet = alluvium_syntax::Facet::of_parts(vec![value.facet.part(0).part(index)]);
            let fields = kernel("fields", index, vec![value], rows::list(data_type), move |args| {
                let flat = Lists::new(&args.array(0)?).flatten()?;
                flat.shape.list(lists::child(&flat.values, index)?)
            });
            Ok(Value { facet, ..fields })
        }
        DataType::Map(..) if rows::map_types(&value.data_type).is_some_and(|(key, _)| *key == DataType::Utf8) => {
            functions::map_value(value, Value::literal(name))
        }
        DataType::Utf8 => {
            Err(value.mismatch("a struct").with_help(format!("for JSON in a string, write `:{name}` or use from_json")))
        }
        _ => Err(value.mismatch(&format!("a struct with the field `{name}`"))),
    }
}

pub(crate) fn fields(value: &Value) -> Result<Vec<Column>> {
    let (DataType::Struct(fields), false) = (&value.data_type, rows::is_variant(&value.data_type)) else {
        return Err(value.mismatch("a struct"));
    };
    Ok(fields
        .iter()
        .enumerate()
        .map(|(index, field)| Column::bare(field.name(), value.clone().child(index, field.data_type())))
        .collect())
}

fn element_at(call: Call) -> Result<Value> {
    if let DataType::Map(..) = call.type_of(0) { maps::lookup(&call) } else { pick(&call, at_position) }
}
