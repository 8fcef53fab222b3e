//! Whether a column of the database keeps the values that it is given. It would round them in silence.

use alluvium_core::Result;
use alluvium_formats::decimal;
use alluvium_formats::time::{DAY, Zone};
use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{TimestampMicrosecondType, i256};

use crate::kind::Kind;
use crate::table::Column;

pub(crate) fn keeps(column: &Column, values: &ArrayRef) -> Result<bool> {
    if let Some(times) = values.as_primitive_opt::<TimestampMicrosecondType>() {
        let unit = match column.places {
            _ if column.kind == Kind::Date => DAY,
            places => 10_i64.pow(6 - u32::from(places.unwrap_or(6).min(6))),
        };
        return Ok(times.iter().flatten().all(|time| time % unit == 0 || time.unsigned_abs() == i64::MAX as u64));
    }
    let is_number = matches!(column.kind, Kind::Float | Kind::Double) || column.kind.digits().is_some();
    if !is_number || Kind::of(values.data_type()).is_some_and(|given| column.kind.holds(&given)) {
        return Ok(true);
    }
    let texts = alluvium_sql::printing::texts_or_json(values, Zone::UTC)?;
    Ok(texts.iter().flatten().all(|text| keeps_number(&column.kind, text)))
}

/// What is no number is left for the database to judge.
fn keeps_number(kind: &Kind, text: &str) -> bool {
    let Some(given @ (digits, scale)) = shortest(text) else { return true };
    match (kind, kind.digits()) {
        (_, Some((before, after))) => {
            let length = digits.wrapping_abs().to_string().len() as i32;
            digits == i256::ZERO || (scale <= after.into() && length - scale <= before.into())
        }
        (Kind::Float, _) => text.parse::<f32>().is_ok_and(|near| shortest(&format!("{near:e}")) == Some(given)),
        _ => text.parse::<f64>().is_ok_and(|near| shortest(&format!("{near:e}")) == Some(given)),
    }
}

/// A number's digits without the zeros at their end, and its scale.
fn shortest(text: &str) -> Option<(i256, i32)> {
    let ((mut digits, mut scale), ten) = (decimal::parse(text)?, i256::from(10));
    while digits != i256::ZERO && digits % ten == i256::ZERO {
        (digits, scale) = (digits / ten, scale - 1);
    }
    Some((digits, if digits == i256::ZERO { 0 } else { scale }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_kept_if_it_reads_back_the_same() {
        for (kind, kept, lost) in [
            (Kind::Decimal(5, 1), ["1.20", "-9999.9", "0.000", "1.0E3"], ["1.26", "10000"]),
            (Kind::Integer(4), ["7.0", "2147483647", "NaN", "0"], ["0.5", "1099511627776"]),
            (Kind::Float, ["1.26", "16777216", "1.100000000000000000", "0.0"], ["16777217", "1.23456789012"]),
            (
                Kind::Double,
                ["0.1", "9007199254740992", "1.0E300", "-0.0"],
                ["9007199254740993", "0.1000000000000000001"],
            ),
        ] {
            assert_eq!(kept.map(|text| keeps_number(&kind, text)), [true; 4], "{kind:?}");
            assert_eq!(lost.map(|text| keeps_number(&kind, text)), [false; 2], "{kind:?}");
        }
    }
}
