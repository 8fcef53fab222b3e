//! Spark's implicit casts: the type that two values meet in, and what a function accepts in place of its parameter's type.

use alluvium_core::{Error, Result, rows};
use alluvium_formats::decimal;
use alluvium_syntax::Facet;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Cast, Expr};

use crate::{Env, Value, facets};

impl Env {
    /// The type of CASE, `coalesce` or UNION over these two.
    pub(crate) fn wider(&self, a: &DataType, b: &DataType) -> Option<DataType> {
        use DataType::*;
        Some(match (a, b) {
            _ if a == b => a.clone(),
            (Null, other) | (other, Null) => other.clone(),
            (Utf8, other) | (other, Utf8) => match other {
                _ if is_compound(other) => return None,
                _ if self.ansi && other.is_numeric() => {
                    if other.is_integer() {
                        Int64
                    } else {
                        Float64
                    }
                }
                _ if self.ansi => other.clone(),
                Boolean | Binary => return None,
                _ => Utf8,
            },
            _ if rows::is_variant(a) || rows::is_variant(b) => return None,
            _ if a.is_integer() && b.is_integer() => {
                if a.primitive_width() > b.primitive_width() { a } else { b }.clone()
            }
            (Float32, other) | (other, Float32) if other.is_integer() && !self.ansi => Float32,
            _ if a.is_numeric() && b.is_numeric() => match decimal::digits(a).zip(decimal::digits(b)) {
                Some((a, b)) => {
                    let (whole, scale) = ((a.0 - a.1).max(b.0 - b.1), a.1.max(b.1));
                    decimal::bounded(whole + scale, scale.min(decimal::MAX_DIGITS - whole))
                }
                None => Float64,
            },
            (Date32, Timestamp(..)) | (Timestamp(_, None), Timestamp(..)) => b.clone(),
            (Timestamp(..), Date32 | Timestamp(..)) => a.clone(),
            (List(a), List(b)) => rows::list(self.wider(a.data_type(), b.data_type())?),
            (Struct(a), Struct(b)) if a.len() == b.len() => Struct(
                a.iter()
                    .zip(b)
                    .map(|(a, b)| Some(rows::field(a.name(), self.wider(a.data_type(), b.data_type())?)))
                    .collect::<Option<_>>()?,
            ),
            _ => {
                let (a, b) = rows::map_types(a).zip(rows::map_types(b))?;
                rows::map(self.wider(a.0, b.0)?, self.wider(a.1, b.1)?)
            }
        })
    }

    pub(crate) fn widest<'a>(&self, types: impl IntoIterator<Item = &'a DataType>) -> Result<DataType> {
        // Strings go first, so that two types which meet only as strings do.
        let (strings, others): (Vec<_>, Vec<_>) =
            types.into_iter().partition(|data_type| **data_type == DataType::Utf8);
        strings.into_iter().chain(others).try_fold(DataType::Null, |widest, next| {
            self.wider(&widest, next).ok_or_else(|| no_common_type(&widest, next))
        })
    }

    /// Casts the values to the type that they meet in.
    pub fn unify(&self, values: Vec<Value>) -> Result<Vec<Value>> {
        let widest = self.widest(values.iter().map(|value| &value.data_type))?;
        let facet = facets::common(&values, &widest)?;
        values.into_iter().map(|value| self.convert(value, &widest, &facet)).collect()
    }

    /// Casts a value to a type that it meets others in.
    pub(crate) fn convert(&self, value: Value, to: &DataType, facet: &Facet) -> Result<Value> {
        // Text is read in the units of the interval beside it.
        if value.data_type == DataType::Utf8 && matches!(facet, Facet::Units(..)) {
            return self.cast_to(value, to, facet, false);
        }
        Ok(self.cast(value, to)?.with_facet(facet.clone()))
    }

    /// Casts a function's argument to its parameter's type, where Spark would.
    pub(crate) fn implicit(&self, value: Value, to: &DataType) -> Result<Value> {
        use DataType::*;
        let from = &value.data_type;
        let is_allowed = match (from, to) {
            (Null, _) | (Date32 | Timestamp(..), Date32 | Timestamp(..)) => true,
            (Utf8, _) => !to.is_nested() && (*to != Boolean || self.ansi),
            (_, Utf8) => !is_compound(from),
            (List(_), List(_)) => true,
            _ => from == to || (from.is_numeric() && to.is_numeric()),
        };
        if is_allowed { self.cast(value, to) } else { Err(value.mismatch(&rows::type_name(to))) }
    }

    /// A number of any type. A string is read as a double.
    pub(crate) fn number(&self, value: Value) -> Result<Value> {
        if value.data_type.is_numeric() { Ok(value) } else { self.implicit(value, &DataType::Float64) }
    }

    pub fn condition(&self, value: Value) -> Result<Value> {
        match value.data_type {
            DataType::Boolean | DataType::Null => self.cast(value, &DataType::Boolean),
            _ => Err(value.mismatch("a condition")),
        }
    }
}

/// An array, a map or a struct. A variant is none of these, though Arrow holds it as a struct.
fn is_compound(data_type: &DataType) -> bool {
    data_type.is_nested() && !rows::is_variant(data_type)
}

pub(crate) fn no_common_type(a: &DataType, b: &DataType) -> Error {
    Error::invalid(format!("the types {} and {} do not go together", rows::type_name(a), rows::type_name(b)))
        .with_help("CAST one of them")
}

/// Beside a decimal, an integer literal has only the digits that it is written with.
pub(crate) fn narrow_literal(value: Value, other: &DataType) -> Value {
    let number = match value.expr.as_literal() {
        Some(ScalarValue::Int16(Some(number))) => i128::from(*number),
        Some(ScalarValue::Int32(Some(number))) => i128::from(*number),
        Some(ScalarValue::Int64(Some(number))) => i128::from(*number),
        _ => return value,
    };
    let digits = number.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1;
    if matches!(other, DataType::Decimal128(..)) {
        Value::literal(ScalarValue::Decimal128(Some(number), digits, 0))
    } else {
        value
    }
}

/// For an integer that is not written as a literal: the same, in a form that [`narrow_literal`] leaves alone.
pub(crate) fn as_computed(value: Value) -> Value {
    match value.expr {
        Expr::Literal(..) if value.data_type.is_integer() => {
            Value::new(Expr::Cast(Cast::new(Box::new(value.expr), value.data_type.clone())), value.data_type)
        }
        _ => value,
    }
}
