//! Which simple types hold the values of which others.

use alluvium_core::rows;
use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;

/// How far a column may change its type.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Leeway {
    /// To one that holds every value of the old type.
    Exact,
    /// Also to one that holds the usual values, such as a double for a bigint. The rewrite checks those that are stored.
    Values,
    /// Also to text, where one flow of a table gives that and another does not.
    Shared,
    /// Or as inference does: whole numbers to text, a value to an array of it, and text to whatever it spells.
    Inference,
}

/// The digits before and after the point.
fn digits(data_type: &DataType) -> Option<(i8, i8)> {
    match *data_type {
        Int8 => Some((3, 0)),
        Int16 => Some((5, 0)),
        Int32 => Some((10, 0)),
        Int64 => Some((19, 0)),
        Decimal128(precision, scale) => Some((precision as i8 - scale, scale)),
        _ => None,
    }
}

/// Whether every value of `narrow` is exactly a value of `wide`.
fn holds(wide: &DataType, narrow: &DataType) -> bool {
    match (wide, narrow) {
        (_, Null) | (Float64, Float32 | Int8 | Int16 | Int32) | (Timestamp(_, None), Date32) => true,
        _ if wide.is_integer() && !narrow.is_integer() => false,
        _ => {
            wide == narrow
                || digits(wide)
                    .zip(digits(narrow))
                    .is_some_and(|(wide, narrow)| wide.0 >= narrow.0 && wide.1 >= narrow.1)
        }
    }
}

/// The type that a column of `stored` needs to take `incoming` too.
pub(crate) fn common(stored: &DataType, incoming: &DataType, leeway: Leeway) -> Option<DataType> {
    let follows = leeway == Leeway::Inference;
    Some(match (stored, incoming) {
        _ if holds(stored, incoming) => stored.clone(),
        _ if holds(incoming, stored) => incoming.clone(),
        _ if leeway == Leeway::Exact => return None,
        (Int64, Float32 | Float64) | (Float32 | Float64, Int64) | (Float32, Int32) | (Int32, Float32) => Float64,
        (Date32, Timestamp(..)) | (Timestamp(..), Date32) => rows::timestamp(),
        // As `price * 1.1` does when its price becomes a double.
        (Decimal128(..), Float64) if follows => Float64,
        (Utf8, _) if follows => incoming.clone(),
        (_, Utf8) if leeway >= Leeway::Shared && stored.is_integer() => Utf8,
        (Utf8, _) if leeway == Leeway::Shared && !incoming.is_nested() => Utf8,
        _ => {
            let (stored, incoming) = digits(stored).zip(digits(incoming))?;
            let scale = stored.1.max(incoming.1);
            Decimal128((stored.0.max(incoming.0) + scale).min(38) as u8, scale)
        }
    })
}

#[cfg(test)]
mod tests {
    use alluvium_syntax::parse_type;

    use super::*;

    #[test]
    fn each_leeway_allows_more() {
        for (stored, incoming, wanted) in [
            ("int", "bigint", ["bigint", "bigint", "bigint"]),
            ("bigint", "double", ["", "double", "double"]),
            ("double", "bigint", ["", "double", "double"]),
            ("decimal(9,2)", "decimal(6,4)", ["", "decimal(11,4)", "decimal(11,4)"]),
            ("decimal(38,2)", "decimal(38,4)", ["", "decimal(38,4)", "decimal(38,4)"]),
            ("date", "timestamp", ["", "timestamp", "timestamp"]),
            ("bigint", "string", ["", "", "string"]),
            ("string", "date", ["", "", "date"]),
            ("boolean", "int", ["", "", ""]),
        ] {
            let found = [Leeway::Exact, Leeway::Values, Leeway::Inference].map(|leeway| {
                let common = common(&parse_type(stored).unwrap(), &parse_type(incoming).unwrap(), leeway);
                common.as_ref().map(rows::type_name).unwrap_or_default()
            });
            assert_eq!(found, wanted, "{stored} and {incoming}");
        }
    }
}
