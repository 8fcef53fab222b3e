//! A stream computes each row once. So if a type widens under a key such as `concat('k', id)`, new rows would get `k1.0`
//! where old ones have `k1`. The flow stops instead, until its query says which spelling is meant.

use alluvium_core::{Error, Result};
use alluvium_flow::position::FlowState;
use alluvium_sql::Bound;
use alluvium_sql::spellings::{Spellings, replaced};
use arrow::datatypes::DataType;

use crate::FlowJob;

/// Those of the query, and of its columns that the table declares as strings.
pub(crate) fn of_query(job: &FlowJob, query: &Bound) -> Spellings {
    let mut spellings = Spellings::default();
    spellings.see_plan(&query.plan);
    for field in query.schema.fields().iter().filter(|field| is_text(job, field.name())) {
        spellings.see_text(field.name(), field.data_type());
    }
    spellings
}

/// Whether the table declares the column as a string.
pub fn is_text(job: &FlowJob, name: &str) -> bool {
    let mut declared = job.dataset().clauses.columns.iter();
    declared
        .any(|column| alluvium_core::rows::same_name(&column.name, name) && column.data_type == Some(DataType::Utf8))
}

/// Records this batch's spellings, unless one differs from that of earlier batches.
pub fn keep(state: &mut FlowState, Spellings(spellings): Spellings) -> Result<()> {
    for (column, now) in spellings {
        if let Some((old, new)) = state.spellings.get(&column).and_then(|before| replaced(before, &now)) {
            let message =
                format!("the type of `{column}` has changed, so new rows would get {new} where old ones have {old}");
            return Err(Error::failed(message).with_help(format!(
                "CAST `{column}` in the query to the type whose spelling you want, which needs no full refresh, or rebuild the table with --full-refresh"
            )));
        }
        state.spellings.insert(column, now);
    }
    Ok(())
}
