//! File statistics in the log. Every bound is exact, widened or absent: a wrong one would make a reader skip rows.

use std::collections::HashSet;

use alluvium_core::Result;
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Schema};
use chrono::{DateTime, Datelike};
use datafusion::common::ScalarValue;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::file::metadata::ParquetMetaData;
use serde_json::{Map, Value, json};

use crate::DataFile;

const INDEXED_COLUMNS: usize = 32;

/// Readers take numbers as doubles, which hold this many digits.
const EXACT_DIGITS: u8 = 15;

/// The statistics of the first `visible` columns. Parquet leaves NaN out of its bounds, so `with_nan` columns get none.
pub(crate) fn collect(
    schema: &Schema,
    visible: usize,
    file: &ParquetMetaData,
    with_nan: &HashSet<usize>,
) -> Result<String> {
    let (mut least, mut greatest, mut nulls) = (Map::new(), Map::new(), Map::new());
    let simple = schema
        .fields()
        .iter()
        .enumerate()
        .take(visible)
        .filter(|(_, field)| !field.data_type().is_nested() && !field.data_type().is_null());
    for (_, field) in simple.take(INDEXED_COLUMNS).filter(|(index, _)| !with_nan.contains(index)) {
        let converter = StatisticsConverter::try_new(field.name(), schema, file.file_metadata().schema_descr())?;
        let counts = converter.row_group_null_counts(file.row_groups())?;
        nulls.insert(field.name().clone(), counts.iter().flatten().sum::<u64>().into());
        let low = extreme(&converter.row_group_mins(file.row_groups())?, false)?;
        let high = extreme(&converter.row_group_maxes(file.row_groups())?, true)?;
        if let (Some(low), Some(high)) = (low, high) {
            least.insert(field.name().clone(), low);
            greatest.insert(field.name().clone(), high);
        }
    }
    Ok(json!({"numRecords": file.file_metadata().num_rows(), "minValues": least, "maxValues": greatest, "nullCount": nulls}).to_string())
}

fn extreme(bounds: &ArrayRef, upper: bool) -> Result<Option<Value>> {
    let order = arrow::compute::SortOptions { descending: upper, nulls_first: false };
    let sorted = arrow::compute::sort_limit(bounds, Some(order), Some(1))?;
    if sorted.is_empty() || sorted.is_null(0) {
        return Ok(None);
    }
    let number = |value: f64| serde_json::Number::from_f64(value).map(Value::Number);
    let in_range = |time: &DateTime<chrono::Utc>| (1..=9999).contains(&time.year());
    let value = ScalarValue::try_from_array(&sorted, 0)?;
    Ok(match value {
        ScalarValue::Utf8(text) => text.map(Value::from),
        ScalarValue::Float32(value) => value.map(f64::from).and_then(number),
        ScalarValue::Float64(value) => value.and_then(number),
        // Tiny numbers would be written with an exponent, which not every reader takes for a decimal.
        ScalarValue::Decimal128(Some(_), ..=EXACT_DIGITS, ..=5) => {
            arrow::util::display::array_value_to_string(&sorted, 0)?.parse().ok().map(Value::Number)
        }
        ScalarValue::Date32(Some(days)) => DateTime::from_timestamp(i64::from(days) * 86_400, 0)
            .filter(in_range)
            .map(|day| day.format("%Y-%m-%d").to_string().into()),
        ScalarValue::TimestampMicrosecond(Some(micros), zone) => {
            let millis = micros.div_euclid(1000) + i64::from(upper && micros.rem_euclid(1000) > 0);
            let pattern = if zone.is_some() { "%Y-%m-%dT%H:%M:%S%.3fZ" } else { "%Y-%m-%dT%H:%M:%S%.3f" };
            DateTime::from_timestamp_millis(millis).filter(in_range).map(|time| time.format(pattern).to_string().into())
        }
        _ if value.data_type().is_integer() => value.to_string().parse().ok().map(Value::Number),
        _ => None,
    })
}

impl DataFile {
    /// With a deletion vector, the bounds may lie beyond the rows that are left.
    pub(crate) fn loosen_stats(&mut self, physical_rows: u64) {
        let mut stats: Map<String, Value> =
            self.stats.as_deref().and_then(|stats| serde_json::from_str(stats).ok()).unwrap_or_default();
        if !self.is_ours() {
            // Passing another writer's decimals through a double could change them.
            stats.clear();
        }
        stats.insert("numRecords".to_owned(), physical_rows.into());
        stats.insert("tightBounds".to_owned(), false.into());
        self.stats = Some(Value::Object(stats).to_string());
    }
}

/// NULL if the file has none that can be read.
pub(crate) fn of(file: &DataFile) -> Value {
    file.stats.as_deref().and_then(|stats| serde_json::from_str(stats).ok()).unwrap_or_default()
}

/// A column's bounds in a file's statistics, as far as any writer's can be trusted.
pub(crate) fn bounds(stats: &Value, field: &Field) -> Option<(ArrayRef, ArrayRef)> {
    let text = |side: &str| match stats.get(side)?.get(field.name())? {
        Value::String(text) => Some(text.clone()),
        // The file may be from before its column became text, which has another order.
        Value::Number(number) if field.data_type().is_integer() => Some(number.to_string()),
        _ => None,
    };
    let (low, mut high) = (text("minValues")?, text("maxValues")?);
    match field.data_type() {
        // The upper bound may be a prefix of the greatest value.
        DataType::Utf8 => high.push(char::MAX),
        DataType::Date32 | DataType::Timestamp(..) => {}
        other if other.is_integer() => {}
        _ => return None,
    }
    let both = cast_with_options(
        &arrow::array::StringArray::from(vec![low, high]),
        field.data_type(),
        &CastOptions::default(),
    )
    .ok()?;
    let mut high = both.slice(1, 1);
    if let Some(times) = high.as_primitive_opt::<arrow::datatypes::TimestampMicrosecondType>() {
        // It may have been cut to milliseconds.
        let widened = times.unary::<_, arrow::datatypes::TimestampMicrosecondType>(|micros| micros.saturating_add(999));
        high = std::sync::Arc::new(widened.with_data_type(field.data_type().clone()));
    }
    Some((both.slice(0, 1), high))
}
