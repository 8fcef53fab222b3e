//! The Arrow types that rows have in every service: exactly one for each Spark type.
//!
//! Nested fields are always nullable and, but for the mark of a VARIANT, carry no metadata. So two types are the same if they compare equal.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Fields, IntervalUnit, Schema, SchemaRef, TimeUnit};

use crate::{Error, Result};

/// Columns whose names start with this are ours, and users cannot have them.
pub const HIDDEN_PREFIX: &str = "__alluvium_";

/// The column that keeps the values which did not fit a file's schema.
pub const RESCUED_DATA: &str = "_rescued_data";

/// A hidden column that says which of a row's values did not fit, as a JSON object like that of [`RESCUED_DATA`].
pub const LOST: &str = "__alluvium_lost";
/// A hidden column that says which source file a row came from, by the number that the ledger has for it.
pub const ORIGIN: &str = "__alluvium_origin";
/// The hidden columns that are carried through a flow's query, which does not see them.
pub const CARRIED: [&str; 2] = [ORIGIN, LOST];
/// A hidden column that is +1 for a row which comes, and -1 for one which goes.
pub const SIGN: &str = "__alluvium_sign";
/// The key under which a record that could not be parsed is rescued.
pub const CORRUPT_RECORD: &str = "_corrupt_record";

/// Keys of a column's metadata. The first is Spark's, for the type as it was declared, such as `varchar(2)`.
pub const SIZED: &str = "__CHAR_VARCHAR_TYPE_STRING";
/// Delta's own key needs a table feature that few other engines have.
pub const COLLATIONS: &str = "alluvium.collations";

const VARIANT_MARK: &str = "alluvium.variant";

pub const TIMESTAMP_NTZ: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
pub const DAY_TIME: DataType = DataType::Duration(TimeUnit::Microsecond);
pub const YEAR_MONTH: DataType = DataType::Interval(IntervalUnit::YearMonth);
pub const CALENDAR_INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);

/// A time of day.
pub const TIME: DataType = DataType::Time64(TimeUnit::Microsecond);

/// Two binaries in Parquet's VARIANT encoding. A mark on the first tells it from a struct of the same shape.
pub fn variant() -> DataType {
    let metadata = field("metadata", DataType::Binary).with_metadata([(VARIANT_MARK.to_owned(), String::new())].into());
    DataType::Struct(vec![metadata, field("value", DataType::Binary)].into())
}

pub fn is_variant(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Struct(fields) if fields.first().is_some_and(|first| first.metadata().contains_key(VARIANT_MARK)))
}

/// Whether this type, or one inside it, passes the test.
pub fn holds(data_type: &DataType, test: &dyn Fn(&DataType) -> bool) -> bool {
    test(data_type)
        || match data_type {
            DataType::List(inner) | DataType::Map(inner, _) => holds(inner.data_type(), test),
            DataType::Struct(fields) => {
                !is_variant(data_type) && fields.iter().any(|field| holds(field.data_type(), test))
            }
            _ => false,
        }
}

pub fn timestamp() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

pub fn field(name: impl Into<String>, data_type: DataType) -> Field {
    Field::new(name, data_type, true)
}

pub fn schema(fields: impl IntoIterator<Item = Field>) -> SchemaRef {
    Arc::new(Schema::new(fields.into_iter().collect::<Fields>()))
}

pub fn element(data_type: DataType) -> Arc<Field> {
    Arc::new(field("element", data_type))
}

pub fn list(item: DataType) -> DataType {
    DataType::List(element(item))
}

pub fn map(key: DataType, value: DataType) -> DataType {
    let entries = DataType::Struct(vec![Field::new("key", key, false), field("value", value)].into());
    DataType::Map(Arc::new(Field::new("key_value", entries, false)), false)
}

/// The key and value types, if this is a map.
pub fn map_types(data_type: &DataType) -> Option<(&DataType, &DataType)> {
    let DataType::Map(entries, _) = data_type else { return None };
    let DataType::Struct(pair) = entries.data_type() else { return None };
    Some((pair.first()?.data_type(), pair.get(1)?.data_type()))
}

/// Names ignore case.
pub fn same_name(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b) || (!a.is_ascii() && a.to_lowercase() == b.to_lowercase())
}

/// The position of the field called `name`. A field in exactly that case comes first.
pub fn position(fields: &Fields, name: &str) -> Option<usize> {
    let exact = fields.iter().position(|field| field.name() == name);
    exact.or_else(|| fields.iter().position(|field| same_name(field.name(), name)))
}

/// As [`position`], and quick if the field is at `likely`. For fields whose names all differ.
pub fn position_near(fields: &Fields, name: &str, likely: usize) -> Option<usize> {
    fields.get(likely).filter(|field| field.name() == name).map(|_| likely).or_else(|| position(fields, name))
}

/// Our type for values that another program or library typed as `data_type`.
pub fn canonical(data_type: &DataType) -> DataType {
    use DataType::*;
    match data_type {
        _ if is_variant(data_type) => variant(),
        UInt8 => Int16,
        UInt16 => Int32,
        UInt32 => Int64,
        UInt64 => Decimal128(20, 0),
        Float16 => Float32,
        LargeUtf8 | Utf8View | Time32(_) | Time64(_) => Utf8,
        LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        Date64 => Date32,
        Timestamp(_, Some(_)) => timestamp(),
        Timestamp(_, None) => TIMESTAMP_NTZ,
        Duration(_) => DAY_TIME,
        Decimal32(precision, scale) | Decimal64(precision, scale) => Decimal128(*precision, *scale),
        Decimal256(precision @ ..=38, scale) => Decimal128(*precision, *scale),
        Decimal256(..) => Utf8,
        Dictionary(_, values) => canonical(values),
        List(item) | LargeList(item) | FixedSizeList(item, _) | ListView(item) => list(canonical(item.data_type())),
        Struct(fields) => Struct(fields.iter().map(|f| field(f.name(), canonical(f.data_type()))).collect()),
        other => map_types(other).map_or_else(|| other.clone(), |(key, value)| map(canonical(key), canonical(value))),
    }
}

/// The type as Spark writes it, such as `array<bigint>`.
pub fn type_name(data_type: &DataType) -> String {
    use DataType::*;
    let simple = match data_type {
        _ if is_variant(data_type) => "variant",
        Null => "void",
        Time64(_) => "time(6)",
        Boolean => "boolean",
        Int8 => "tinyint",
        Int16 => "smallint",
        Int32 => "int",
        Int64 => "bigint",
        Float32 => "float",
        Float64 => "double",
        Utf8 => "string",
        Binary => "binary",
        Date32 => "date",
        Timestamp(_, Some(_)) => "timestamp",
        Timestamp(_, None) => "timestamp_ntz",
        Duration(_) => "interval day to second",
        Interval(IntervalUnit::YearMonth) => "interval year to month",
        Interval(_) => "interval",
        Decimal128(precision, scale) => return format!("decimal({precision},{scale})"),
        List(item) => return format!("array<{}>", type_name(item.data_type())),
        Struct(fields) => {
            let fields: Vec<_> = fields.iter().map(|f| format!("{}:{}", f.name(), type_name(f.data_type()))).collect();
            return format!("struct<{}>", fields.join(","));
        }
        other => match map_types(other) {
            Some((key, value)) => return format!("map<{},{}>", type_name(key), type_name(value)),
            None => return other.to_string(),
        },
    };
    simple.to_owned()
}

/// How the fields of two structs are paired.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Pairing {
    /// A field that the source lacks is NULL.
    ByName,
    ByPosition,
}

/// Rebuilds nested values in the shape of `to`, and leaves the conversion of simple values to `leaf`.
pub fn reshape(
    array: &ArrayRef,
    to: &DataType,
    pairing: Pairing,
    leaf: &dyn Fn(&ArrayRef, &DataType) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let recurse = |array: &ArrayRef, to: &Field| reshape(array, to.data_type(), pairing, leaf);
    let nulls = array.nulls().cloned();
    Ok(match (array.data_type(), to) {
        (from, to) if from == to => array.clone(),
        (DataType::Null, _) => new_null_array(to, array.len()),
        (DataType::Struct(from), DataType::Struct(fields)) => {
            let child = |(index, field): (usize, &Arc<Field>)| {
                let index = if pairing == Pairing::ByName { position(from, field.name()) } else { Some(index) };
                match index.and_then(|index| array.as_struct().columns().get(index)) {
                    Some(child) => recurse(child, field),
                    None => Ok(new_null_array(field.data_type(), array.len())),
                }
            };
            let children = fields.iter().enumerate().map(child).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(fields.clone(), children, nulls, array.len())?)
        }
        (DataType::List(_), DataType::List(item)) => {
            let list = array.as_list::<i32>();
            Arc::new(ListArray::try_new(item.clone(), list.offsets().clone(), recurse(list.values(), item)?, nulls)?)
        }
        (DataType::Map(..), DataType::Map(entries, _)) => {
            let DataType::Struct(pair) = entries.data_type() else { return leaf(array, to) };
            let map = array.as_map();
            let columns = vec![recurse(map.keys(), &pair[0])?, recurse(map.values(), &pair[1])?];
            let pairs = StructArray::try_new(pair.clone(), columns, None)?;
            Arc::new(MapArray::try_new(entries.clone(), map.offsets().clone(), pairs, nulls, false)?)
        }
        // A column that has only been NULL may become anything.
        (DataType::Utf8, _) if array.null_count() == array.len() => new_null_array(to, array.len()),
        // An XML child that came alone at first.
        (from, DataType::List(item)) if !from.is_nested() || matches!(from, DataType::Struct(_)) => {
            let offsets = arrow::buffer::OffsetBuffer::from_lengths(std::iter::repeat_n(1, array.len()));
            Arc::new(ListArray::try_new(item.clone(), offsets, recurse(array, item)?, nulls)?)
        }
        _ => leaf(array, to)?,
    })
}

/// Changes how values are held, or widens them. A value that does not fit is an error.
pub fn conform(array: &ArrayRef, to: &DataType, pairing: Pairing) -> Result<ArrayRef> {
    reshape(array, to, pairing, &|array, to| {
        let exact = CastOptions { safe: false, ..Default::default() };
        if let (DataType::Timestamp(_, None), DataType::Timestamp(_, Some(zone))) = (array.data_type(), to) {
            // These are instants that lost their label, so no time zone is applied.
            let micros = cast_with_options(array, &TIMESTAMP_NTZ, &exact)?;
            let micros = micros.as_primitive::<arrow::datatypes::TimestampMicrosecondType>();
            return Ok(Arc::new(micros.clone().with_timezone(zone.clone())));
        }
        Ok(cast_with_options(array, to, &exact)?)
    })
}

/// Gives a batch the schema `to`, matching columns by name. A column that it lacks is NULL.
pub fn conform_batch(rows: &RecordBatch, to: &SchemaRef) -> Result<RecordBatch> {
    if rows.schema_ref() == to {
        return Ok(rows.clone());
    }
    let column =
        |(index, field): (usize, &Arc<Field>)| match position_near(rows.schema_ref().fields(), field.name(), index) {
            Some(index) => conform(rows.column(index), field.data_type(), Pairing::ByName)
                .map_err(|error| error.context(format!("column `{}`", field.name()))),
            None => Ok(new_null_array(field.data_type(), rows.num_rows())),
        };
    batch(to, to.fields().iter().enumerate().map(column).collect::<Result<_>>()?, rows.num_rows())
}

/// A batch, which may have no columns.
pub fn batch(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}

/// The batch with one more column at its end.
pub fn with_column(rows: &RecordBatch, name: &str, values: ArrayRef) -> Result<RecordBatch> {
    let fields = rows.schema_ref().fields().iter().map(|field| field.as_ref().clone());
    let schema = schema(fields.chain([field(name, values.data_type().clone())]));
    batch(&schema, rows.columns().iter().cloned().chain([values]).collect(), rows.num_rows())
}

/// A column that the caller knows to be there.
pub fn column<'a>(rows: &'a RecordBatch, name: &str) -> Result<&'a ArrayRef> {
    let index = position(rows.schema_ref().fields(), name);
    index.map(|index| rows.column(index)).ok_or_else(|| Error::internal(format!("a batch lacks the column `{name}`")))
}

/// For each of `rows` rows, a number that another row has only if all its values are the same, NULLs included.
pub fn digests(columns: &[ArrayRef], rows: usize) -> Result<Vec<u128>> {
    if columns.is_empty() {
        return Ok(vec![0; rows]);
    }
    let fields = columns.iter().map(|column| arrow::row::SortField::new(column.data_type().clone())).collect();
    let encoded = arrow::row::RowConverter::new(fields)?.convert_columns(columns)?;
    Ok(encoded.iter().map(|row| twox_hash::XxHash3_128::oneshot(row.data())).collect())
}

/// The memory that a batch's own rows take, without the rest of any buffer that it is a slice of.
pub fn size_of(rows: &RecordBatch) -> usize {
    rows.columns().iter().map(|column| size_of_column(column)).sum()
}

pub fn size_of_column(array: &dyn Array) -> usize {
    let with_items = |offsets: &[i32], items: &dyn Array| {
        let (first, end) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
        size_of_val(offsets) + size_of_column(&items.slice(first, end - first))
    };
    match array.data_type() {
        DataType::List(_) => with_items(array.as_list::<i32>().offsets(), array.as_list::<i32>().values()),
        DataType::Map(..) => with_items(array.as_map().offsets(), array.as_map().entries()),
        DataType::Struct(_) => array.as_struct().columns().iter().map(|field| size_of_column(field)).sum(),
        other if let Some(width) = other.primitive_width() => width * array.len(),
        _ => array.to_data().get_slice_memory_size().unwrap_or_else(|_| array.get_array_memory_size()),
    }
}
