//! Where a query turns values into text or hashes. The result then depends on their type: 1 is `1`, and as a double `1.0`.

use std::collections::BTreeMap;

use alluvium_core::rows;
use arrow::datatypes::DataType;
use datafusion::common::Column;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::Itertools;

use crate::{Kernel, lineage};

/// For each column, how it is spelt at each of its uses. Two types that give the same result have the same entry.
#[derive(Debug, Default)]
pub struct Spellings(pub BTreeMap<String, Vec<String>>);

impl Spellings {
    /// By the columns of the plan's sources.
    pub fn see_plan(&mut self, plan: &LogicalPlan) {
        let inputs = plan.inputs();
        let names = |column: &Column| {
            let made_of =
                |input: &&LogicalPlan| Some(lineage::of(input, input.schema().maybe_index_of_column(column)?));
            inputs.iter().find_map(made_of).into_iter().flatten().map(|ingredient| ingredient.column).collect()
        };
        plan.expressions().iter().for_each(|expr| self.see(expr, &names));
        inputs.iter().for_each(|input| self.see_plan(input));
    }

    /// For a value that is stored in a column of strings.
    pub fn see_text(&mut self, column: &str, data_type: &DataType) {
        self.add(column, data_type, as_text);
    }

    pub(crate) fn see(&mut self, expr: &Expr, names: &dyn Fn(&Column) -> Vec<String>) {
        let _ = expr.apply(|expr| {
            if let Expr::ScalarFunction(call) = expr
                && let Some(kernel) = call.func.inner().downcast_ref::<Kernel>()
                && let Some(spelling) = spelling_by(call.name(), kernel.returns())
            {
                for (argument, data_type) in call.args.iter().zip(kernel.takes()) {
                    for column in argument.column_refs().into_iter().flat_map(names).unique() {
                        self.add(&column, data_type, spelling);
                    }
                }
            }
            Ok(TreeNodeRecursion::Continue)
        });
    }

    fn add(&mut self, column: &str, data_type: &DataType, spelling: Spelling) {
        match data_type {
            DataType::List(item) | DataType::Map(item, _) => self.add(column, item.data_type(), spelling),
            DataType::Struct(fields) => fields.iter().for_each(|field| self.add(column, field.data_type(), spelling)),
            _ => {
                if let Some(spelling) = spelling(data_type) {
                    self.0.entry(column.to_owned()).or_default().push(spelling);
                }
            }
        }
    }
}

type Spelling = fn(&DataType) -> Option<String>;

fn spelling_by(function: &str, returns: &DataType) -> Option<Spelling> {
    match function {
        "cast" if rows::holds(returns, &|part| *part == DataType::Utf8) => Some(as_text),
        "hash" | "xxhash64" => Some(as_hash),
        _ => None,
    }
}

fn as_text(data_type: &DataType) -> Option<String> {
    Some(match data_type {
        DataType::Utf8 | DataType::Null => return None,
        DataType::Decimal128(_, scale @ 1..) => format!("the text of a decimal with {scale} places"),
        other if other.is_numeric() && !other.is_floating() => "the text of a whole number".to_owned(),
        other => format!("the text of a {}", rows::type_name(other)),
    })
}

fn as_hash(data_type: &DataType) -> Option<String> {
    Some(match data_type {
        DataType::Null => return None,
        DataType::Int8 | DataType::Int16 | DataType::Int32 => "the hash of an int".to_owned(),
        DataType::Decimal128(..=18, scale) => format!("the hash of a short decimal with {scale} places"),
        DataType::Decimal128(_, scale) => format!("the hash of a long decimal with {scale} places"),
        other => format!("the hash of a {}", rows::type_name(other)),
    })
}

/// A spelling that has gone, and one that has come in its place.
pub fn replaced<'a>(before: &'a [String], now: &'a [String]) -> Option<(&'a str, &'a str)> {
    let count = |all: &[String], one: &String| all.iter().filter(|other| *other == one).count();
    // A string gives way to another type only if it has always been NULL.
    let could_have_values = |spelling: &&String| Some(*spelling) != as_hash(&DataType::Utf8).as_ref();
    let gone = before.iter().filter(could_have_values).find(|it| count(before, it) > count(now, it))?;
    Some((gone, now.iter().find(|it| count(now, it) > count(before, it))?))
}
