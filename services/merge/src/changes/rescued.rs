//! Events that cannot be trusted. A value that did not fit its column reads as NULL, and as a key, a sequence or the
//! ground of a delete, that NULL would change the wrong row.

use alluvium_api::rows;
use alluvium_pipeline::syntax::{ApplyChanges, Expr, ExprKind};
use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Schema};
use serde_json::{Map, Value};

/// The key under which a record that could not be parsed is rescued.
const CORRUPT_RECORD: &str = "_corrupt_record";

pub(super) struct Rescued {
    /// The place of `_rescued_data`.
    column: usize,
    /// The columns and fields that an event rests on, each with the violation that a rescued value there is.
    grounds: Vec<(Vec<String>, &'static str)>,
}

impl Rescued {
    /// `None` if the source has no rescued data.
    pub fn new(clauses: &ApplyChanges, source: &Schema) -> Option<Self> {
        let column = rows::position(source.fields(), rows::RESCUED_DATA)?;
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
        (*source.field(column).data_type() == DataType::Utf8).then_some(Self { column, grounds })
    }

    /// The rows that could not be parsed, or with `by_columns` those that rest on a rescued value, each with its violation.
    pub fn faults(&self, rows: &RecordBatch, by_columns: bool) -> Vec<(usize, &'static str)> {
        let texts = rows.column(self.column).as_string::<i32>();
        if texts.null_count() == texts.len() {
            return Vec::new();
        }
        let fault = |text: &str| {
            if !by_columns && !text.contains(CORRUPT_RECORD) {
                return None;
            }
            let values: Map<String, Value> = serde_json::from_str(text).ok()?;
            match by_columns {
                true => self.grounds.iter().find(|(path, _)| holds(&values, path)).map(|(_, violation)| *violation),
                false => values.contains_key(CORRUPT_RECORD).then_some("corrupt_record"),
            }
        };
        texts.iter().enumerate().filter_map(|(row, text)| Some((row, fault(text?)?))).collect()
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
