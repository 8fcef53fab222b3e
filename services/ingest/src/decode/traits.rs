//! What a stream has learnt of its inferred columns that their types do not say.
//!
//! A batch is decoded without inference, and only starts again with it if its rows would change a type or one of these.

use std::collections::{BTreeMap, BTreeSet};

use alluvium_core::rows;
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Int64Type};
use serde::{Deserialize, Serialize};

/// The largest whole number that a double is sure to hold.
const EXACT_IN_A_DOUBLE: u64 = 1 << 53;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Trait {
    /// It has only been NULL, and is a string until it has a value.
    Blank,
    /// It has had whole numbers that a double would round.
    Large,
    DayFirst,
    MonthFirst,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Traits {
    /// By [`path`].
    pub columns: BTreeMap<String, Trait>,
    /// The columns that some record has lacked, in lower case. If another stops arriving, that is worth a warning.
    pub optional: BTreeSet<String>,
    /// For DMS with a schema, the most fields that a row has had: before this batch, and with it.
    pub width: (usize, usize),
    /// Some CSV file has shown that its decimal mark is a comma.
    pub decimal_comma: bool,
}

/// Names a field of the struct at `above`. The items of an array have the path of the array.
pub fn path(above: &str, name: &str) -> String {
    format!("{above}/{}", name.trim().to_lowercase())
}

impl Traits {
    pub fn day_first(&self, path: &str) -> Option<bool> {
        match self.columns.get(path)? {
            Trait::DayFirst => Some(true),
            Trait::MonthFirst => Some(false),
            Trait::Blank | Trait::Large => None,
        }
    }

    /// Whether the values say something new of the column at `at`. Sizes matter only where types are inferred.
    pub fn are_outgrown(&self, at: &str, values: &ArrayRef, minds_sizes: bool) -> bool {
        match values.data_type() {
            DataType::Struct(fields) => fields
                .iter()
                .zip(values.as_struct().columns())
                .any(|(field, values)| self.are_outgrown(&path(at, field.name()), values, minds_sizes)),
            DataType::List(_) => self.are_outgrown(at, values.as_list::<i32>().values(), minds_sizes),
            DataType::Utf8 if self.columns.get(at) == Some(&Trait::Blank) => {
                values.null_count() < values.len()
                    && values.as_string::<i32>().iter().flatten().any(|text| !text.trim().is_empty())
            }
            DataType::Int64 if minds_sizes && self.columns.get(at) != Some(&Trait::Large) => {
                let all =
                    values.as_primitive::<Int64Type>().values().iter().fold(0, |all, value| all | value.unsigned_abs());
                all >= 2 * EXACT_IN_A_DOUBLE
                    || (all > EXACT_IN_A_DOUBLE && {
                        values
                            .as_primitive::<Int64Type>()
                            .values()
                            .iter()
                            .any(|value| value.unsigned_abs() > EXACT_IN_A_DOUBLE)
                    })
            }
            _ => false,
        }
    }

    /// The type with void in the place of the strings that have only been NULL.
    pub fn unsettled(&self, at: &str, data_type: &DataType) -> DataType {
        match data_type {
            DataType::Struct(fields) => DataType::Struct(
                fields
                    .iter()
                    .map(|field| rows::field(field.name(), self.unsettled(&path(at, field.name()), field.data_type())))
                    .collect(),
            ),
            DataType::List(item) => rows::list(self.unsettled(at, item.data_type())),
            DataType::Utf8 if self.columns.get(at) == Some(&Trait::Blank) => DataType::Null,
            other => other.clone(),
        }
    }
}
