//! The types that a database's columns get, and which values they cannot hold.

use alluvium_core::rows;
use alluvium_formats::time::parse_date;
use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

/// Checkpoints store it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Boolean,
    /// Of so many bytes.
    Integer(u8),
    Float,
    Double,
    Decimal(u8, u8),
    /// A number with more digits than a decimal holds, as text.
    Number,
    Date,
    Timestamp,
    WallTime,
    Text,
    Binary,
    /// MariaDB's, which come as bytes and become text.
    Uuid,
    Inet,
    List(Box<Kind>),
}

impl Kind {
    /// For `numeric(precision, scale)`, whose scale may be negative or above its precision.
    pub(crate) fn decimal(precision: i32, scale: i32) -> Self {
        match (precision - scale).max(0) + scale.max(0) {
            digits @ 1..=38 => Self::Decimal(digits as u8, scale.max(0) as u8),
            _ => Self::Number,
        }
    }

    /// For the types that can be widened, or widened to.
    pub(crate) fn of(data_type: &DataType) -> Option<Self> {
        if let DataType::Decimal128(precision, scale) = *data_type {
            return Some(Self::decimal(precision.into(), scale.into()));
        }
        let others = [Self::Float, Self::Double, Self::Date, Self::WallTime, Self::Text];
        [1, 2, 4, 8].map(Self::Integer).into_iter().chain(others).find(|kind| kind.data_type() == *data_type)
    }

    pub fn data_type(&self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Integer(1) => DataType::Int8,
            Self::Integer(2) => DataType::Int16,
            Self::Integer(4) => DataType::Int32,
            Self::Integer(_) => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal(precision, scale) => DataType::Decimal128(*precision, *scale as i8),
            Self::Date => DataType::Date32,
            Self::Timestamp => rows::timestamp(),
            Self::WallTime => rows::TIMESTAMP_NTZ,
            Self::Number | Self::Text | Self::Uuid | Self::Inet => DataType::Utf8,
            Self::Binary => DataType::Binary,
            Self::List(item) => rows::list(item.data_type()),
        }
    }

    /// The digits before and after the point.
    pub(crate) fn digits(&self) -> Option<(u8, u8)> {
        match *self {
            Self::Integer(bytes) => Some(([3, 5, 10, 19][bytes.ilog2() as usize], 0)),
            Self::Decimal(precision, scale) => Some((precision - scale, scale)),
            _ => None,
        }
    }

    /// Whether every value of `narrow` is one of this kind.
    pub(crate) fn holds(&self, narrow: &Self) -> bool {
        match (self, narrow) {
            (Self::List(wide), Self::List(narrow)) => wide.holds(narrow),
            (Self::Double, Self::Float | Self::Integer(..=4)) | (Self::WallTime, Self::Date) => true,
            (Self::Number, Self::Integer(_) | Self::Decimal(..)) | (Self::Text, Self::Number) => true,
            (Self::Integer(_), Self::Decimal(..)) => false,
            _ => {
                let digits = self.digits().zip(narrow.digits());
                self == narrow || digits.is_some_and(|(wide, narrow)| wide.0 >= narrow.0 && wide.1 >= narrow.1)
            }
        }
    }

    /// Whether the database allows values here that [`Self::fits`] refuses.
    pub(crate) fn may_misfit(&self) -> bool {
        matches!(self, Self::Decimal(..) | Self::Date | Self::Timestamp | Self::WallTime | Self::List(_))
    }

    /// False for NaN in a decimal, a day that no calendar has, and an array with several dimensions or another first index.
    pub(crate) fn fits(&self, cell: &[u8]) -> bool {
        match self {
            Self::Decimal(..) => cell != b"NaN",
            Self::Date | Self::Timestamp | Self::WallTime => match cell {
                [b'0', b'0', b'0', b'0', ..] => false,
                // Nearly every day is told from its digits alone.
                [_, _, _, _, b'-', m, n, b'-', d, e, ..]
                    if [*m, *n] != *b"00" && matches!([*d, *e], [b'0', b'1'..=b'9'] | [b'1', _] | [b'2', ..=b'8']) =>
                {
                    true
                }
                [_, _, _, _, b'-', ..] => {
                    cell.ends_with(b"BC") || str::from_utf8(cell).ok().and_then(parse_date).is_some()
                }
                _ => true,
            },
            Self::List(item) => {
                let has_nan = matches!(**item, Self::Decimal(..)) && memchr::memmem::find(cell, b"NaN").is_some();
                !(cell.starts_with(b"{{") || cell.starts_with(b"[") || has_nan)
            }
            _ => true,
        }
    }
}
