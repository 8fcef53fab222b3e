//! Comparisons. As in Spark, -0.0 equals 0.0, NaN equals itself and is above every number, and strings follow their collation.

mod keys;
mod search;

pub(crate) use self::search::find_byte;

use alluvium_core::{Result, rows};
use alluvium_formats::limits::check_size;
use alluvium_syntax::Facet;
use arrow::datatypes::DataType;
use datafusion::logical_expr::{Expr, Operator, binary_expr};
use itertools::Itertools;

use crate::coerce::{narrow_literal, no_common_type};
use crate::lift::{In, Inputs, Text};
use crate::{Env, Value, facets, kernel};
pub use keys::key_bound;
pub(crate) use keys::{comparable, comparator, keys, normalise_array};

impl Env {
    pub fn compare(&self, left: Value, operator: Operator, right: Value) -> Result<Value> {
        let (left, right) = self.comparable(left, right)?;
        Ok(Value::boolean(binary_expr(left.expr, operator, right.expr)))
    }

    pub(crate) fn comparable(&self, left: Value, right: Value) -> Result<(Value, Value)> {
        use DataType::*;
        let is_unordered = |data_type: &DataType| rows::is_variant(data_type) || *data_type == rows::CALENDAR_INTERVAL;
        if let Some(odd) = [&left, &right].into_iter().find(|value| rows::holds(&value.data_type, &is_unordered)) {
            return Err(odd.mismatch("a value that can be compared"));
        }
        let left = narrow_literal(left, &right.data_type);
        let right = narrow_literal(right, &left.data_type);
        let common = match (&left.data_type, &right.data_type) {
            (Null, Null) => Some(Boolean),
            (Utf8, Decimal128(..)) | (Decimal128(..), Utf8) => Some(Float64),
            (Utf8, other) | (other, Utf8) if !self.ansi && !other.is_nested() && *other != Null => Some(other.clone()),
            (Boolean, other) | (other, Boolean) if !self.ansi && other.is_numeric() => Some(other.clone()),
            (a, b) => self.wider(a, b),
        };
        let common = common.ok_or_else(|| no_common_type(&left.data_type, &right.data_type))?;
        let mut both = [left, right];
        pad_chars(&mut both)?;
        let facet = facets::common(&both, &common)?;
        let [left, right] = both.map(|value| self.convert(value, &common, &facet)?.as_key());
        Ok((left?, right?))
    }
}

/// Where CHAR columns are compared with each other or with constants, all are padded to the longest.
pub(crate) fn pad_chars(values: &mut [Value]) -> Result<()> {
    let declared = |value: &Value| match (&value.facet, &value.expr) {
        (Facet::Char(length), Expr::Column(_) | Expr::OuterReferenceColumn(..)) => Some(*length),
        _ => None,
    };
    if values.iter().all(|value| declared(value).is_none()) {
        return Ok(());
    }
    let length = |value: &Value| match value.data_type {
        DataType::Null => Some(0),
        DataType::Utf8 => declared(value)
            .or_else(|| Some(Text::getter(&value.constant().ok()??)(0).map_or(0, |text| text.chars().count()))),
        _ => None,
    };
    let Some(lengths) = values.iter().map(length).collect::<Option<Vec<_>>>() else { return Ok(()) };
    let longest = lengths.iter().copied().max().unwrap_or(0);
    check_size(longest)?;
    for (value, length) in values.iter_mut().zip_eq(lengths) {
        if length < longest && value.data_type == DataType::Utf8 {
            let spaces = " ".repeat(longest - length);
            let padded = kernel("pad", spaces.len(), vec![value.clone()], DataType::Utf8, move |args| {
                <(Text,)>::apply(args, &|(text,)| text.to_owned() + &spaces)
            });
            *value = value.with(padded.expr);
        }
    }
    Ok(())
}
