//! A push never cuts a value to fit its column.

use alluvium_core::{Error, Result, private, rows};
use arrow::array::{Array, ArrayRef, AsArray, make_comparator};
use arrow::compute::{SortOptions, cast};
use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;

/// Fails if a number or a time would be another as a value of the type `to`. A FLOAT may be given a DOUBLE, as near as it can hold it.
pub(super) fn check(name: &str, values: &ArrayRef, to: &DataType) -> Result<()> {
    let (from, is_scalar) = (values.data_type(), |kind: &DataType| kind.is_numeric() || kind.is_temporal());
    match (from, to) {
        _ if from == to || (from.is_floating() && to.is_floating()) => Ok(()),
        (DataType::Struct(_), DataType::Struct(fields)) => {
            let record = values.as_struct();
            let pairs = record
                .fields()
                .iter()
                .zip(record.columns())
                .filter_map(|(field, values)| Some((values, &fields[rows::position(fields, field.name())?])));
            pairs.into_iter().try_for_each(|(values, field)| check(name, values, field.data_type()))
        }
        (DataType::List(_), DataType::List(item)) => check(name, values.as_list::<i32>().values(), item.data_type()),
        (DataType::Map(..), DataType::Map(entries, _)) => {
            check(name, &(std::sync::Arc::new(values.as_map().entries().clone()) as _), entries.data_type())
        }
        _ if is_scalar(from) && is_scalar(to) && from.is_numeric() == to.is_numeric() => {
            let Ok(again) = cast(values, to).and_then(|stored| cast(&stored, from)) else { return Ok(()) };
            let order = make_comparator(values, &again, SortOptions::default())?;
            let text = |values, row| array_value_to_string(values, row).unwrap_or_default();
            let Some(row) = (0..values.len()).find(|row| order(*row, *row).is_ne() && text(values, *row) != "-0.0")
            else {
                return Ok(());
            };
            let error = Error::invalid(format!(
                "the pushed value {} does not fit {}, the type of `{name}`",
                private::value(text(values, row)),
                rows::type_name(to)
            ));
            Err(error.with_help("round it before you push it, or declare a wider type"))
        }
        _ => Ok(()),
    }
}
