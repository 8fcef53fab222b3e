//! Events that cannot be trusted. A value that did not fit its column reads as NULL. As a key, a sequence or the ground of
//! a delete, that NULL would change the wrong row, and as a stored value it would blank the right one.

use alluvium_core::rows::{self, CORRUPT_RECORD};
use alluvium_syntax::{ApplyChanges, Expr, ExprKind};
use arrow::array::{Array, AsArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, FieldRef, Schema};
use serde_json::{Map, Value};

pub(super) struct Rescued {
    /// The place of the column that says which values were lost.
    column: Option<usize>,
    /// The columns and fields that an event rests on, each with the violation that a rescued value there is.
    grounds: Vec<(Vec<String>, &'static str)>,
    stored: Vec<FieldRef>,
    /// The place of Debezium's `_op`, if no clause says what a truncate is.
    operation: Option<usize>,
    /// The place of `_op`, in any case, and those of the stored columns.
    inserts: Option<(usize, Vec<usize>)>,
}

impl Rescued {
    /// `selected` are the source's columns that go to the table.
    pub fn new(clauses: &ApplyChanges, source: &Schema, selected: &[usize]) -> Self {
        let text = |name| {
            rows::position(source.fields(), name)
                .filter(|place| *source.field(*place).data_type() == DataType::Utf8 && !clauses.are_exact)
        };
        let keys = clauses.keys.iter().map(|key| (Expr::column(key), "rescued_key"));
        let sequences = clauses.sequence.iter().cloned().chain(clauses.version_by.iter().map(Expr::column));
        let conditions = clauses.delete_when.iter().chain(&clauses.truncate_when).cloned();
        let mut pending: Vec<_> = keys
            .chain(sequences.map(|expr| (expr, "rescued_sequence")))
            .chain(conditions.map(|expr| (expr, "rescued_condition")))
            .rev()
            .collect();
        let mut grounds = Vec::new();
        while let Some((mut expr, violation)) = pending.pop() {
            if let ExprKind::Column(parts) = &*expr.kind {
                let unqualified = parts.iter().skip_while(|part| rows::position(source.fields(), part).is_none());
                grounds.push((unqualified.cloned().collect::<Vec<_>>(), violation));
            }
            pending.extend(expr.children().into_iter().map(|child| (child.clone(), violation)));
        }
        grounds.retain(|(path, _)| !path.is_empty());
        let stored = selected.iter().map(|place| source.fields()[*place].clone());
        Self {
            column: text(rows::LOST).or(text(rows::RESCUED_DATA)),
            grounds,
            stored: stored.collect(),
            inserts: text("_op").map(|place| (place, selected.to_vec())),
            operation: text("_op").filter(|_| clauses.truncate_when.is_none()),
        }
    }

    /// Whether some row has anything rescued.
    pub fn has_any(&self, rows: &RecordBatch) -> bool {
        self.column.is_some_and(|column| rows.column(column).null_count() < rows.num_rows())
    }

    /// The rows that could not be parsed, each with its violation. Given the rows whose values do not count, it
    /// finds those that have lost something instead, and truncates that would pass for rows.
    pub fn faults(&self, rows: &RecordBatch, valueless: Option<&BooleanBuffer>) -> Vec<(usize, &'static str)> {
        let mut faults = Vec::new();
        if let Some(operations) =
            self.operation.filter(|_| valueless.is_some()).map(|place| rows.column(place).as_string::<i32>())
        {
            faults.extend(
                operations.iter().enumerate().filter(|(_, it)| *it == Some("t")).map(|(row, _)| (row, "truncate")),
            );
        }
        // When a row's key changes, Debezium inserts it anew, and still leaves out the large values that stayed the same.
        if let Some((operation, stored)) = self.inserts.as_ref().filter(|_| valueless.is_some()) {
            let stored: Vec<_> = stored.iter().map(|place| rows.column(*place).clone()).collect();
            let (operations, unavailable) =
                (rows.column(*operation).as_string::<i32>(), alluvium_cdc::unavailable(&stored).ok().flatten());
            let inserted =
                unavailable.iter().flat_map(BooleanBuffer::set_indices).filter(|row| operations.value(*row) == "c");
            faults.extend(inserted.map(|row| (row, "unavailable_value")));
            faults.sort_by_key(|(row, _)| *row);
        }
        let Some(column) = self.column.filter(|_| self.has_any(rows)) else { return faults };
        let fault = |row: usize, text: &str| {
            let values: Map<String, Value> = serde_json::from_str(text).ok()?;
            let Some(valueless) = valueless else {
                return values.contains_key(CORRUPT_RECORD).then_some("corrupt_record");
            };
            let is_lost = |field: &FieldRef| {
                values.get(field.name()).and_then(|value| alluvium_worker::misfits(value, field.data_type())).is_some()
            };
            let ground = self.grounds.iter().find(|(path, _)| holds(&values, path)).map(|(_, violation)| *violation);
            ground.or((!valueless.value(row) && self.stored.iter().any(is_lost)).then_some("rescued_value"))
        };
        let texts = rows.column(column).as_string::<i32>().iter().enumerate();
        faults.extend(texts.filter_map(|(row, text)| Some((row, fault(row, text?)?))));
        faults.sort_by_key(|(row, _)| *row);
        faults.dedup_by_key(|(row, _)| *row);
        faults
    }
}

/// Whether a value was rescued at `path`, around it or inside it. A field may be nested, or named with dots.
fn holds(values: &Map<String, Value>, path: &[String]) -> bool {
    values.iter().any(|(name, value)| {
        let parts: Vec<_> =
            if rows::same_name(name, &path[0]) { vec![name.as_str()] } else { name.split('.').collect() };
        let is_on_path = parts.iter().zip(path).all(|(part, wanted)| rows::same_name(part, wanted));
        let rest = path.get(parts.len()..).filter(|rest| !rest.is_empty());
        is_on_path && rest.zip(value.as_object()).is_none_or(|(rest, inner)| holds(inner, rest))
    })
}
