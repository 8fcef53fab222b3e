//! PostgreSQL's types, and which of them each of ours is shown as.

use alluvium_core::rows;
use arrow::datatypes::DataType;

pub(super) struct Type {
    pub oid: u32,
    /// That of an array of it.
    pub array: u32,
    /// Its name in the catalog, its name in SQL, and any others.
    pub names: &'static [&'static str],
    /// In bytes, or -1.
    pub length: i16,
    pub category: char,
    /// What a cast to it gives.
    pub ours: &'static str,
}

const fn of(
    oid: u32,
    array: u32,
    names: &'static [&'static str],
    length: i16,
    category: char,
    ours: &'static str,
) -> Type {
    Type { oid, array, names, length, category, ours }
}

pub(super) const BOOL: u32 = 16;
pub(super) const BYTEA: u32 = 17;
pub(super) const INT8: u32 = 20;
pub(super) const INT2: u32 = 21;
pub(super) const INT4: u32 = 23;
pub(super) const TEXT: u32 = 25;
pub(super) const OID: u32 = 26;
pub(super) const JSON: u32 = 114;
pub(super) const FLOAT4: u32 = 700;
pub(super) const FLOAT8: u32 = 701;
pub(super) const DATE: u32 = 1082;
pub(super) const TIME: u32 = 1083;
pub(super) const TIMESTAMP: u32 = 1114;
pub(super) const TIMESTAMPTZ: u32 = 1184;
pub(super) const INTERVAL: u32 = 1186;
pub(super) const NUMERIC: u32 = 1700;
pub(super) const UUID: u32 = 2950;
pub(super) const JSONB: u32 = 3802;

pub(super) const ALL: &[Type] = &[
    of(BOOL, 1000, &["bool", "boolean"], 1, 'B', "BOOLEAN"),
    of(BYTEA, 1001, &["bytea", "bytea"], -1, 'U', "BINARY"),
    of(18, 1002, &["char", "\"char\""], 1, 'Z', "STRING"),
    of(19, 1003, &["name", "name"], 64, 'S', "STRING"),
    of(INT8, 1016, &["int8", "bigint"], 8, 'N', "BIGINT"),
    of(INT2, 1005, &["int2", "smallint"], 2, 'N', "SMALLINT"),
    of(INT4, 1007, &["int4", "integer", "int"], 4, 'N', "INT"),
    of(TEXT, 1009, &["text", "text"], -1, 'S', "STRING"),
    of(OID, 1028, &["oid", "oid"], 4, 'N', "BIGINT"),
    of(JSON, 199, &["json", "json"], -1, 'U', "STRING"),
    of(FLOAT4, 1021, &["float4", "real"], 4, 'N', "FLOAT"),
    of(FLOAT8, 1022, &["float8", "double precision", "float"], 8, 'N', "DOUBLE"),
    of(1042, 1014, &["bpchar", "character"], -1, 'S', "STRING"),
    of(1043, 1015, &["varchar", "character varying"], -1, 'S', "STRING"),
    of(DATE, 1182, &["date", "date"], 4, 'D', "DATE"),
    of(TIME, 1183, &["time", "time without time zone"], 8, 'D', "TIME"),
    of(TIMESTAMP, 1115, &["timestamp", "timestamp without time zone"], 8, 'D', "TIMESTAMP_NTZ"),
    of(TIMESTAMPTZ, 1185, &["timestamptz", "timestamp with time zone"], 8, 'D', "TIMESTAMP"),
    of(INTERVAL, 1187, &["interval", "interval"], 16, 'T', "INTERVAL"),
    of(NUMERIC, 1231, &["numeric", "numeric", "decimal", "dec"], -1, 'N', "DECIMAL(38, 15)"),
    of(UUID, 2951, &["uuid", "uuid"], 16, 'U', "STRING"),
    of(JSONB, 3807, &["jsonb", "jsonb"], -1, 'U', "STRING"),
];

pub(super) fn named(name: &str) -> Option<&'static Type> {
    ALL.iter().find(|known| known.names.contains(&name))
}

/// With whether the number is that of its array.
pub(super) fn numbered(oid: u32) -> Option<(&'static Type, bool)> {
    ALL.iter().find(|known| [known.oid, known.array].contains(&oid)).map(|known| (known, known.array == oid))
}

/// What is nested, other than an array of plain values, is JSON.
pub(crate) fn oid_of(data_type: &DataType) -> u32 {
    match data_type {
        DataType::Boolean => BOOL,
        DataType::Int8 | DataType::Int16 => INT2,
        DataType::Int32 => INT4,
        DataType::Int64 => INT8,
        DataType::Float32 => FLOAT4,
        DataType::Float64 => FLOAT8,
        DataType::Decimal128(..) => NUMERIC,
        DataType::Binary => BYTEA,
        DataType::Date32 => DATE,
        DataType::Time64(_) => TIME,
        DataType::Timestamp(_, None) => TIMESTAMP,
        DataType::Timestamp(..) => TIMESTAMPTZ,
        DataType::Duration(_) | DataType::Interval(_) => INTERVAL,
        DataType::List(item) if !item.data_type().is_nested() => {
            numbered(oid_of(item.data_type())).map_or(JSON, |(known, _)| known.array)
        }
        other if other.is_nested() || rows::is_variant(other) => JSON,
        _ => TEXT,
    }
}
