//! Judging rows by expectations, and keeping the counts.

use std::sync::Arc;

use alluvium_api::v1::ExpectationCount;
use alluvium_core::{Error, Result, private, rows};
use alluvium_formats::time::Zone;
use alluvium_syntax::{Expectation, Violation};
use arrow::array::{BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use itertools::Itertools;
use parking_lot::Mutex;

use crate::cast::show;

/// The counts of one batch. Clones share them.
#[derive(Debug, Clone, Default)]
pub struct Tally(Arc<Mutex<Vec<ExpectationCount>>>);

impl Tally {
    /// Counts the rules of a view, or of the table if `view` is empty, and returns which rows stay.
    /// `passes` has an array without NULLs for each rule.
    pub fn judge(
        &self,
        view: &str,
        rules: &[Expectation],
        passes: &[BooleanArray],
        rows: &RecordBatch,
    ) -> Result<BooleanArray> {
        let mut stays = BooleanBuffer::new_set(rows.num_rows());
        for (rule, passes) in rules.iter().zip(passes) {
            self.count(view, &rule.name, passes.true_count(), passes.false_count());
            match (rule.action, passes.values().iter().position(|passed| !passed)) {
                (Violation::Fail, Some(row)) => {
                    let message = format!(
                        "the expectation `{}` ({}) failed for the row {}",
                        rule.name,
                        rule.condition.text,
                        describe_row(rows, row)
                    );
                    return Err(Error::failed(message).with_help(
                        "nothing was committed; correct the data, or change the rule to DROP ROW or QUARANTINE",
                    ));
                }
                (Violation::Drop | Violation::Quarantine, Some(_)) => stays = &stays & passes.values(),
                _ => {}
            }
        }
        Ok(BooleanArray::new(stays, None))
    }

    pub fn count(&self, view: &str, rule: &str, passed: usize, failed: usize) {
        let mut counts = self.0.lock();
        let index = counts.iter().position(|count| count.view == view && count.name == rule).unwrap_or_else(|| {
            counts.push(ExpectationCount { name: rule.to_owned(), view: view.to_owned(), passed: 0, failed: 0 });
            counts.len() - 1
        });
        counts[index].passed += passed as u64;
        counts[index].failed += failed as u64;
    }

    pub fn counts(&self) -> Vec<ExpectationCount> {
        self.0.lock().clone()
    }
}

/// One row, for a message. Its values are marked as [private](alluvium_core::private).
pub fn describe_row(rows: &RecordBatch, row: usize) -> String {
    let columns = rows
        .schema_ref()
        .fields()
        .iter()
        .zip(rows.columns())
        .filter(|(field, _)| !field.name().starts_with(rows::HIDDEN_PREFIX));
    format!(
        "{{{}}}",
        columns
            .take(50)
            .map(|(field, column)| format!("{}: {}", field.name(), private::value(show(column, row, Zone::UTC))))
            .join(", ")
    )
}
