//! Structs.

use alluvium_core::{Result, rows};
use arrow::datatypes::{DataType, Fields};

use super::{Call, Function, MANY, function};
use crate::{Value, kernel, lists};

pub(super) const FUNCTIONS: &[Function] = &[
    function("struct", 0..=MANY, |c| {
        let name = |(index, label): (usize, Option<String>)| label.unwrap_or_else(|| format!("col{}", index + 1));
        Ok(structure(c.labels.into_iter().enumerate().map(name).zip(c.args).collect()))
    }),
    function("named_struct", 0..=MANY, named_struct),
];

fn named_struct(call: Call) -> Result<Value> {
    if call.args.len() % 2 == 1 {
        return Err(call.error("takes names and values in pairs"));
    }
    let member = |index| Ok((call.constant_text(index)?, call.arg(index + 1)));
    Ok(structure((0..call.args.len()).step_by(2).map(member).collect::<Result<_>>()?))
}

pub(crate) fn structure(members: Vec<(String, Value)>) -> Value {
    let fields: Fields = members.iter().map(|(name, value)| rows::field(name, value.data_type.clone())).collect();
    let values: Vec<_> = members.into_iter().map(|(_, value)| value).collect();
    kernel("struct", (), values.clone(), DataType::Struct(fields.clone()), move |args| {
        lists::structure(fields.clone(), args.arrays()?, None, args.rows)
    })
    .holding(&values)
}
