//! VARIANT in Parquet files. We write the two binaries; other engines may also shred values into typed columns.

use std::sync::Arc;

use alluvium_core::{Result, rows};
use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray};
use arrow::datatypes::{DataType, FieldRef};
use parquet_variant_compute::{VariantArray, unshred_variant};

/// The type as it is written. Spark reads a VARIANT only if both its binaries are required.
pub(crate) fn as_written(data_type: &DataType) -> DataType {
    let is_variant = rows::is_variant(data_type);
    let written = |field: &FieldRef| {
        let own = field.as_ref().clone();
        Arc::new(if is_variant { own.with_nullable(false) } else { own.with_data_type(as_written(field.data_type())) })
    };
    match data_type {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(written).collect()),
        DataType::List(item) => DataType::List(written(item)),
        DataType::Map(entries, sorted) => DataType::Map(written(entries), *sorted),
        other => other.clone(),
    }
}

/// A file's values, with everything that is a VARIANT in `wanted` as its two binaries.
pub(crate) fn unshredded(values: &ArrayRef, wanted: &DataType) -> Result<ArrayRef> {
    let retyped = |field: &FieldRef, values: &ArrayRef| {
        Arc::new(field.as_ref().clone().with_data_type(values.data_type().clone()))
    };
    Ok(match (values.data_type(), wanted) {
        _ if !rows::holds(wanted, &rows::is_variant) => values.clone(),
        (DataType::Struct(own), _) if rows::is_variant(wanted) => match own.find("typed_value") {
            Some(_) => Arc::new(unshred_variant(&VariantArray::try_new(values)?)?.into_inner()),
            None => values.clone(),
        },
        (DataType::Struct(own), DataType::Struct(fields)) => {
            let child = |(field, values): (&FieldRef, &ArrayRef)| {
                let place = rows::position(fields, field.name());
                let values = place.map_or(Ok(values.clone()), |place| unshredded(values, fields[place].data_type()))?;
                Ok((retyped(field, &values), values))
            };
            let (own, children): (Vec<_>, _) =
                own.iter().zip(values.as_struct().columns()).map(child).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new(own.into(), children, values.nulls().cloned())?)
        }
        (DataType::List(own), DataType::List(item)) => {
            let (list, nulls) = (values.as_list::<i32>(), values.nulls().cloned());
            let items = unshredded(list.values(), item.data_type())?;
            Arc::new(ListArray::try_new(retyped(own, &items), list.offsets().clone(), items, nulls)?)
        }
        (DataType::Map(own, sorted), DataType::Map(entries, _)) => {
            let (map, nulls) = (values.as_map(), values.nulls().cloned());
            let pairs = unshredded(&(Arc::new(map.entries().clone()) as ArrayRef), entries.data_type())?;
            Arc::new(MapArray::try_new(
                retyped(own, &pairs),
                map.offsets().clone(),
                pairs.as_struct().clone(),
                nulls,
                *sorted,
            )?)
        }
        _ => values.clone(),
    })
}
