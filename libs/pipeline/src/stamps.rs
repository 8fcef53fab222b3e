//! Whether a view computes something from another view's column. If that column is the clock, it cannot be a stamp.
//!
//! Columns are followed by their names alone, so the answer may be yes where it need not be. That only costs a refresh.

use std::collections::BTreeSet;

use alluvium_core::Result;
use alluvium_syntax::*;

use crate::{Pipeline, TableName, TableRef};

impl Pipeline {
    pub fn computes_from(&self, view: &TableName, column: &str) -> bool {
        let mut search = Search { names: [column.to_lowercase()].into(), is_computed: false };
        let mut holders = BTreeSet::from([TableRef::Named(view.clone())]);
        for table in self.tables.iter().filter(|table| table.kind == DatasetKind::MaterializedView) {
            for flow in
                table.flows.iter().filter(|flow| flow.inputs().any(|input| holders.contains(input))).collect::<Vec<_>>()
            {
                // An inner query may give the column a name after an outer one was looked at.
                let mut known = 0;
                while known < search.names.len() {
                    known = search.names.len();
                    let _ = search.query(&mut flow.input.query.clone());
                }
                holders.insert(TableRef::Named(table.name.clone()));
            }
        }
        search.is_computed
    }
}

struct Search {
    /// Those that the column goes by.
    names: BTreeSet<String>,
    is_computed: bool,
}

impl Search {
    fn is_column(&self, expr: &Expr) -> bool {
        matches!(&*expr.kind, ExprKind::Column(parts) if parts.last().is_some_and(|name| self.names.contains(&name.to_lowercase())))
    }
}

impl Walker for Search {
    fn query(&mut self, query: &mut Query) -> Result<()> {
        if let Body::Select(select) = &mut *query.body {
            let passed_on: Vec<_> = select.items.extract_if(.., |item| self.is_column(&item.value)).collect();
            self.is_computed |= select.distinct && !passed_on.is_empty();
            self.names.extend(passed_on.into_iter().flat_map(|item| item.aliases).map(|alias| alias.to_lowercase()));
        }
        query.descend(self)
    }

    fn expr(&mut self, expr: &mut Expr) -> Result<()> {
        self.is_computed |= self.is_column(expr);
        expr.descend(self)
    }
}
