//! The terms of a filter. DataFusion copies the rows that are left after each, which takes longer than comparing numbers.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::compute::{and, filter_record_batch};
use arrow::datatypes::Schema;
use datafusion::common::Result;
use datafusion::common::cast::as_boolean_array;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, Literal};
use datafusion::physical_expr::{PhysicalExpr, conjunction_opt, split_conjunction};
use datafusion::physical_expr_common::physical_expr::is_volatile;

type Term = Arc<dyn PhysicalExpr>;

pub(super) struct Terms {
    /// Computed for all the rows. There are several only if each just compares values of a fixed width.
    first: Vec<Term>,
    rest: Option<Term>,
}

impl Terms {
    pub fn of(condition: &Term, schema: &Schema) -> Self {
        let is_plain = |value: &Term| {
            (value.is::<Column>() || value.is::<Literal>()) && value.data_type(schema).is_ok_and(|it| it.is_primitive())
        };
        let is_quick = |term: &Term| {
            term.downcast_ref::<BinaryExpr>().is_some_and(|pair| is_plain(pair.left()) && is_plain(pair.right()))
        };
        let (first, rest): (Vec<_>, Vec<_>) = split_conjunction(condition).into_iter().cloned().partition(is_quick);
        match first.is_empty() || is_volatile(condition) {
            true => Self { first: vec![condition.clone()], rest: None },
            false => Self { first, rest: conjunction_opt(rest) },
        }
    }

    /// The rows that are still in question, and which of them pass.
    pub fn test(
        &self,
        rows: &RecordBatch,
        evaluate: fn(&Term, &RecordBatch) -> Result<ArrayRef>,
    ) -> Result<(RecordBatch, BooleanArray)> {
        let holds = |term, rows: &RecordBatch| as_boolean_array(&evaluate(term, rows)?).cloned();
        let mut passes = holds(&self.first[0], rows)?;
        for term in &self.first[1..] {
            passes = and(&passes, &holds(term, rows)?)?;
        }
        let Some(rest) = &self.rest else { return Ok((rows.clone(), passes)) };
        if 2 * passes.true_count() > rows.num_rows() {
            return Ok((rows.clone(), and(&passes, &holds(rest, rows)?)?));
        }
        let left = filter_record_batch(rows, &passes)?;
        let passes = holds(rest, &left)?;
        Ok((left, passes))
    }
}
