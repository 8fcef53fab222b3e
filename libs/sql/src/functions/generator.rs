//! A call that gives rows.

use alluvium_core::Result;

use crate::Value;
use crate::scope::Column;

pub(crate) struct Generator {
    pub list: Value,
    /// A row whose array is empty or NULL is kept.
    pub outer: bool,
    /// The elements are structs, whose fields become the columns.
    pub is_spread: bool,
}

impl Generator {
    pub(super) fn of_structs(list: Value) -> Self {
        Self { list, outer: false, is_spread: true }
    }

    pub fn columns(&self, element: &Value) -> Result<Vec<Column>> {
        if self.is_spread { super::access::fields(element) } else { Ok(vec![Column::bare("col", element.clone())]) }
    }
}
