//! What inference keeps of the numbers, and of the dates and times, that a column has had.

use alluvium_core::rows;
use alluvium_formats::columns::Digits;
use arrow::datatypes::DataType;

#[derive(Debug, Clone, Copy, Default)]
pub struct Number {
    whole: usize,
    fraction: usize,
    fits_bigint: bool,
    fits_double: bool,
    fits_decimal: bool,
    /// Some have group marks and no fraction, and could be addresses or lists. Some have both, which settles it.
    pub is_doubtful: bool,
    pub is_grouped: bool,
    /// The column has been numbers in an earlier batch, so a stray word does not make it text.
    pub is_settled: bool,
}

impl Number {
    pub fn of(number: &str) -> Self {
        let Some(digits) = Digits::of(number) else { return Self { fits_double: true, ..Self::default() } };
        Self {
            whole: digits.whole,
            fraction: digits.fraction,
            fits_bigint: number.parse::<i64>().is_ok(),
            fits_double: Digits::fit_a_double(number),
            fits_decimal: !digits.has_exponent,
            ..Self::default()
        }
    }

    /// The values that a column of an inferred type may have had.
    pub fn settled(data_type: &DataType, is_large: bool) -> Option<Self> {
        let base = Self { is_grouped: true, is_settled: true, ..Self::default() };
        match *data_type {
            DataType::Int64 => {
                Some(Self { whole: 19, fits_bigint: true, fits_double: !is_large, fits_decimal: true, ..base })
            }
            DataType::Float64 => Some(Self { fits_double: true, ..base }),
            DataType::Decimal128(38, scale) => {
                Some(Self { whole: 19.min(38 - scale as usize), fraction: scale as usize, fits_decimal: true, ..base })
            }
            _ => None,
        }
    }

    pub fn and(self, other: Self) -> Self {
        let both = Self {
            whole: self.whole.max(other.whole),
            fraction: self.fraction.max(other.fraction),
            fits_bigint: self.fits_bigint && other.fits_bigint,
            fits_double: self.fits_double && other.fits_double,
            fits_decimal: self.fits_decimal && other.fits_decimal,
            is_doubtful: self.is_doubtful || other.is_doubtful,
            is_grouped: self.is_grouped || other.is_grouped,
            is_settled: self.is_settled || other.is_settled,
        };
        // A number that no type holds beside the earlier ones is rescued.
        match (both.is_settled && both.data_type() == DataType::Utf8, self.is_settled) {
            (false, _) => both,
            (true, true) => self,
            (true, false) => other,
        }
    }

    pub fn is_large(self) -> bool {
        self.fits_bigint && !self.fits_double
    }

    pub fn data_type(self) -> DataType {
        match self {
            Self { is_doubtful: true, is_grouped: false, .. } => DataType::Utf8,
            Self { fits_bigint: true, .. } => DataType::Int64,
            Self { fits_double: true, .. } => DataType::Float64,
            Self { fits_decimal: true, whole, fraction, .. } if whole + fraction <= 38 => {
                DataType::Decimal128(38, fraction as i8)
            }
            _ => DataType::Utf8,
        }
    }
}

/// Dates or timestamps.
#[derive(Debug, Clone, Default)]
pub struct Times {
    pub has_time: bool,
    /// Some are more than `infinity`.
    pub is_finite: bool,
    /// Some start with the year or follow the user's pattern, so the column is surely of this type.
    pub is_sure: bool,
    /// One whose day and month could be either way round.
    pub ambiguous: Option<String>,
    /// Whether some have shown that the month comes first, and some that the day does.
    pub shown: [bool; 2],
    /// The column has been of this type in an earlier batch, and had then shown this order.
    pub settled: Option<Option<bool>>,
}

impl Times {
    pub fn and(self, other: Self) -> Self {
        Self {
            has_time: self.has_time || other.has_time,
            is_finite: self.is_finite || other.is_finite,
            is_sure: self.is_sure || other.is_sure,
            ambiguous: self.ambiguous.or(other.ambiguous),
            shown: [0, 1].map(|order| self.shown[order] || other.shown[order]),
            settled: self.settled.or(other.settled),
        }
    }

    pub fn day_first(&self) -> Option<bool> {
        self.settled.flatten().or((self.shown[0] != self.shown[1]).then_some(self.shown[1]))
    }

    /// The value because of which the column stays text, as in Spark, for a query to parse with its own pattern.
    pub fn obstacle(&self) -> Option<&String> {
        self.ambiguous.as_ref().filter(|_| !self.is_sure && self.day_first().is_none())
    }

    pub fn data_type(&self) -> DataType {
        match self {
            _ if self.obstacle().is_some() || !self.is_finite => DataType::Utf8,
            Self { has_time: false, .. } => DataType::Date32,
            _ => rows::timestamp(),
        }
    }
}
