//! Avro's unions, which Spark shows as structs.

use std::sync::Arc;

use alluvium_api::{Result, rows};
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
                Ok((format!("member{index}"), arrow::compute::union_extract(union, field.name())?))
            };
            structure(branches.enumerate().map(member).collect::<Result<_>>()?, array.logical_nulls())
        }
        DataType::Struct(fields) => {
            let names = fields.iter().map(|field| field.name().clone());
            structure(names.zip(array.as_struct().columns().iter().cloned()).collect(), array.nulls().cloned())
        }
        DataType::List(_) => {
            let (list, items) = (array.as_list::<i32>(), without_unions(array.as_list::<i32>().values())?);
            Ok(Arc::new(ListArray::try_new(
                rows::element(items.data_type().clone()),
                list.offsets().clone(),
                items,
                list.nulls().cloned(),
            )?))
        }
        DataType::Map(..) => {
            let (map, values) = (array.as_map(), without_unions(array.as_map().values())?);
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
