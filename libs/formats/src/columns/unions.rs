//! Avro's unions and UUIDs, which Spark shows as structs and strings.

use std::sync::Arc;

use alluvium_core::{Result, rows};
use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray};
use arrow::datatypes::DataType;

/// Turns each union, at any depth, into a struct of `member0`, `member1` and so on, of which one is not NULL.
pub fn without_unions(array: &ArrayRef) -> Result<ArrayRef> {
    let structure = |members: Vec<(String, ArrayRef)>, nulls| {
        let members = members
            .into_iter()
            .map(|(name, values)| Ok((name, without_unions(&values)?)))
            .collect::<Result<Vec<_>>>()?;
        let fields = members.iter().map(|(name, values)| rows::field(name, values.data_type().clone())).collect();
        let columns = members.into_iter().map(|(_, values)| values).collect();
        Ok(Arc::new(StructArray::try_new_with_length(fields, columns, nulls, array.len())?) as ArrayRef)
    };
    match array.data_type() {
        DataType::Union(fields, _) => {
            let union = array.as_union();
            let branches = fields.iter().map(|(_, field)| field).filter(|field| !field.data_type().is_null());
            let member = |(index, field): (usize, &arrow::datatypes::FieldRef)| {
                Ok((
                    format!("member{index}"),
                    uuids_as_text(field, &arrow::compute::union_extract(union, field.name())?),
                ))
            };
            structure(branches.enumerate().map(member).collect::<Result<_>>()?, array.logical_nulls())
        }
        DataType::Struct(fields) => {
            let members = fields.iter().zip(array.as_struct().columns());
            structure(
                members.map(|(field, values)| (field.name().clone(), uuids_as_text(field, values))).collect(),
                array.nulls().cloned(),
            )
        }
        DataType::List(item) => {
            let (list, items) =
                (array.as_list::<i32>(), without_unions(&uuids_as_text(item, array.as_list::<i32>().values()))?);
            Ok(Arc::new(ListArray::try_new(
                rows::element(items.data_type().clone()),
                list.offsets().clone(),
                items,
                list.nulls().cloned(),
            )?))
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let values = without_unions(&uuids_as_text(&map.entries().fields()[1], map.values()))?;
            let DataType::Map(entry, _) = rows::map(map.key_type().clone(), values.data_type().clone()) else {
                return Ok(array.clone());
            };
            let DataType::Struct(pair) = entry.data_type().clone() else { return Ok(array.clone()) };
            let entries = StructArray::try_new(pair, vec![map.keys().clone(), values], None)?;
            Ok(Arc::new(MapArray::try_new(entry, map.offsets().clone(), entries, map.nulls().cloned(), false)?))
        }
        _ => Ok(array.clone()),
    }
}

fn uuids_as_text(field: &arrow::datatypes::Field, values: &ArrayRef) -> ArrayRef {
    let is_uuid = field.metadata().values().any(|value| value == "uuid" || value == "arrow.uuid");
    let Some(bytes) = values.as_fixed_size_binary_opt().filter(|_| is_uuid) else { return values.clone() };
    let texts = bytes.iter().map(|bytes| Some(uuid::Uuid::from_slice(bytes?).ok()?.to_string()));
    Arc::new(texts.collect::<arrow::array::StringArray>())
}
