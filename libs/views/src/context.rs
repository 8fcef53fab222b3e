//! What the steps of one refresh share.

use alluvium_core::Result;
use datafusion::logical_expr::LogicalPlan;

use crate::plans::Table;
use crate::{Host, Replacement, View};

/// The change of one operator's output.
#[derive(Clone)]
pub(crate) struct Delta {
    /// The operator's columns and a sign.
    pub plan: LogicalPlan,
    /// If not, every sign is +1.
    pub has_deletes: bool,
    /// Its rows, once they have been computed and netted.
    pub table: Option<Table>,
}

impl Delta {
    pub fn new(plan: LogicalPlan, has_deletes: bool) -> Self {
        Self { plan, has_deletes, table: None }
    }

    pub fn held(table: Table, has_deletes: bool) -> Result<Self> {
        Ok(Self { plan: table.plan()?, has_deletes, table: Some(table) })
    }

    pub(crate) fn map(&self, step: impl FnOnce(LogicalPlan) -> Result<LogicalPlan>) -> Result<Self> {
        Ok(Self::new(step(self.plan.clone())?, self.has_deletes))
    }
}

/// The times that a view's rows hold for, in microseconds.
#[derive(Debug, Clone, Copy)]
pub struct Moment {
    pub clock: i64,
    /// `None` until each stream that has one has had a row.
    pub watermark: Option<i64>,
}

pub(crate) struct Refresh<'a> {
    pub view: &'a View,
    pub host: &'a dyn Host,
    /// The last refresh and this one.
    pub then: Moment,
    pub now: Moment,
    /// The rows that were dropped because the watermark had passed them.
    pub late: usize,
    /// For each node so far. `None` if it has not changed.
    pub deltas: Vec<Option<Delta>>,
    pub replacements: Vec<Replacement>,
}
