//! Dates that Spark 2 wrote, or Spark 3 in its legacy mode. Before 15 October 1582 they count days of the Julian calendar.

use std::sync::Arc;

use alluvium_core::Result;
use alluvium_core::rows::{self, Pairing};
use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Date32Type, TimeUnit, TimestampMicrosecondType};
use chrono::NaiveDate;

const FIRST_GREGORIAN_DAY: i32 = -141_427;
const DAY: i64 = 86_400_000_000;
const SPARK_VERSION: &str = "org.apache.spark.version";

/// Which of a file's values are in the legacy calendar.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Calendar {
    dates: bool,
    timestamps: bool,
}

impl Calendar {
    /// `note` looks a key up in the file's metadata. INT96 timestamps have a mark of their own.
    pub fn of<'a>(note: impl Fn(&str) -> Option<&'a [u8]>, has_int96: bool) -> Self {
        let is_legacy = |mark: &str, since: &str| {
            note(mark).is_some() || note(SPARK_VERSION).is_some_and(|version| version < since.as_bytes())
        };
        let dates = is_legacy("org.apache.spark.legacyDateTime", "3.0.0");
        Self { dates, timestamps: if has_int96 { is_legacy("org.apache.spark.legacyINT96", "3.1.0") } else { dates } }
    }

    /// Every release of Spark writes ORC in the legacy calendar.
    pub fn of_orc(notes: &std::collections::HashMap<String, Vec<u8>>) -> Self {
        let is_legacy = notes.contains_key(SPARK_VERSION);
        Self { dates: is_legacy, timestamps: is_legacy }
    }

    pub fn is_legacy(self) -> bool {
        self.dates || self.timestamps
    }

    /// The same dates, as they read in the Gregorian calendar.
    pub fn rebase(self, batch: RecordBatch) -> Result<RecordBatch> {
        if !self.is_legacy() {
            return Ok(batch);
        }
        let columns = batch.columns().iter().map(|column| self.column(column)).collect::<Result<_>>()?;
        rows::batch(batch.schema_ref(), columns, batch.num_rows())
    }

    fn column(self, array: &ArrayRef) -> Result<ArrayRef> {
        Ok(match array.data_type() {
            DataType::Date32 if self.dates => Arc::new(array.as_primitive::<Date32Type>().unary::<_, Date32Type>(day)),
            DataType::Timestamp(unit, zone) if self.timestamps && *unit != TimeUnit::Nanosecond => {
                let in_micros = DataType::Timestamp(TimeUnit::Microsecond, zone.clone());
                let micros = rows::conform(array, &in_micros, Pairing::ByName)?;
                let moved =
                    micros.as_primitive::<TimestampMicrosecondType>().unary::<_, TimestampMicrosecondType>(|at| {
                        let days = at.div_euclid(DAY) as i32;
                        at.saturating_add(i64::from(day(days) - days) * DAY)
                    });
                arrow::compute::cast(&moved.with_data_type(in_micros), array.data_type())?
            }
            nested if nested.is_nested() => {
                let data = array.to_data();
                let child = |data: &arrow::array::ArrayData| {
                    Ok(self.column(&arrow::array::make_array(data.clone()))?.to_data())
                };
                let children = data.child_data().iter().map(child).collect::<Result<_>>()?;
                arrow::array::make_array(data.into_builder().child_data(children).build()?)
            }
            _ => array.clone(),
        })
    }
}

fn day(days: i32) -> i32 {
    if days >= FIRST_GREGORIAN_DAY {
        return days;
    }
    // Counted from 1 March of the Julian year 0, every four years have 1,461 days, and a leap day comes last.
    let since = i64::from(days) + 719_470;
    let year = (4 * since + 3).div_euclid(1461);
    let march = NaiveDate::from_ymd_opt(year as i32, 3, 1).map(|march| (march - NaiveDate::default()).num_days());
    march.map_or(days, |march| (march + since - (1461 * year).div_euclid(4)) as i32)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_julian_date_keeps_its_name() {
        for (stored, wanted) in
            [(-719_164, "0001-01-01"), (-354_280, "1000-01-01"), (-141_428, "1582-10-04"), (-141_427, "1582-10-15")]
        {
            let date = chrono::NaiveDate::default() + chrono::Duration::days(super::day(stored).into());
            assert_eq!(date.to_string(), wanted);
        }
    }
}
