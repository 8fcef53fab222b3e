//! The parts of a value that are inherited one by one.

use std::sync::Arc;

use alluvium_core::Result;
use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::numeric::add_wrapping;
use arrow::compute::{cast, nullif};
use arrow::datatypes::DataType;

use crate::UNAVAILABLE;

/// A column's cells. A struct gives one that is NULL where it is, and then its fields, which are NULL there too.
pub(crate) fn leaves(column: &ArrayRef) -> Result<Vec<ArrayRef>> {
    let Some(record) = column.as_struct_opt() else { return Ok(vec![column.clone()]) };
    let presence = BooleanArray::new(BooleanBuffer::new_set(record.len()), record.nulls().cloned());
    let (mut cells, absent): (Vec<ArrayRef>, _) = (vec![Arc::new(presence)], arrow::compute::is_null(record)?);
    for field in record.columns() {
        cells.extend(leaves(&nullif(field, &absent)?)?);
    }
    Ok(cells)
}

/// The rows that hold Debezium's placeholder, if any do.
pub(crate) fn placeholders(values: &ArrayRef) -> Option<BooleanBuffer> {
    let found = match values.data_type() {
        DataType::Utf8 => BooleanArray::from_unary(values.as_string::<i32>(), |text| {
            text.len() >= UNAVAILABLE.len() && (text == UNAVAILABLE || SPELLINGS.contains(&text))
        }),
        DataType::List(_) => {
            let (list, items) = (values.as_list::<i32>(), values.as_list::<i32>().values());
            // An array of integers has the placeholder's bytes, and any other has it as its only item.
            if items.data_type().is_integer() {
                let is_bytes = |ends: &[i32]| {
                    (ends[1] - ends[0]) as usize == UNAVAILABLE.len()
                        && arrow::compute::cast(&items.slice(ends[0] as usize, UNAVAILABLE.len()), &DataType::UInt8)
                            .is_ok_and(|bytes| {
                                bytes.as_primitive::<arrow::datatypes::UInt8Type>().values() == UNAVAILABLE.as_bytes()
                            })
                };
                BooleanArray::new(list.offsets().windows(2).map(is_bytes).collect(), list.nulls().cloned())
            } else {
                BooleanArray::new(only_items(list.offsets(), &placeholders(items)?), list.nulls().cloned())
            }
        }
        DataType::Map(..) => {
            let map = values.as_map();
            BooleanArray::new(only_items(map.offsets(), &placeholders(map.keys())?), map.nulls().cloned())
        }
        DataType::Binary => {
            BooleanArray::from_unary(values.as_binary::<i32>(), |bytes| bytes == UNAVAILABLE.as_bytes())
        }
        _ => return None,
    };
    let found = found.nulls().map_or_else(|| found.values().clone(), |valid| found.values() & valid.inner());
    (found.count_set_bits() > 0).then_some(found)
}

/// The next value after each sequence. One that cannot be counted stays as it is.
pub(crate) fn successors(sequences: &ArrayRef) -> Result<ArrayRef> {
    let data_type = sequences.data_type();
    if !(data_type.is_integer() || data_type.is_temporal()) {
        return Ok(sequences.clone());
    }
    let next = add_wrapping(&cast(sequences, &DataType::Int64)?, &Int64Array::new_scalar(1))?;
    Ok(cast(&next, data_type)?)
}

/// The placeholder as bytes in base64 and in hexadecimal, as an hstore in JSON, and as an item of an array of UUIDs.
pub(crate) const SPELLINGS: [&str; 4] = [
    "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==",
    "5f5f646562657a69756d5f756e617661696c61626c655f76616c7565",
    r#"{"__debezium_unavailable_value":"__debezium_unavailable_value"}"#,
    "b68a35a7-17ad-35b3-af2a-ae46edb4545a",
];

/// The lists that have one item, which is among those `found`.
pub(crate) fn only_items(offsets: &[i32], found: &BooleanBuffer) -> BooleanBuffer {
    offsets.windows(2).map(|ends| ends[1] - ends[0] == 1 && found.value(ends[0] as usize)).collect()
}
