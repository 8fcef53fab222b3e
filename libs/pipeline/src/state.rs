//! Whether a streaming query can be run on its new rows alone.

use alluvium_core::Result;
use alluvium_syntax::*;

use crate::Resolved;

/// What the result for a query's new rows has to do with earlier ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    Nothing,
    /// It depends on earlier rows, but only adds to the result, as with DISTINCT or an inner join of two streams.
    History,
    /// It may also change rows that were written before, as with an aggregate.
    Revision,
}

pub(crate) fn need(resolved: &mut Resolved) -> Result<Need> {
    let is_stream = resolved.sources.iter().map(|source| source.stream).collect();
    let mut search = Search { is_stream, streams: 0, looks_across_rows: false, found: Need::Nothing };
    search.query(&mut resolved.query)?;
    Ok(search.found)
}

struct Search {
    is_stream: Vec<bool>,
    /// How many reads of a stream have been passed.
    streams: usize,
    /// Set by an aggregate or window function of the innermost query.
    looks_across_rows: bool,
    found: Need,
}

impl Search {
    fn reads_stream(&mut self, visit: impl FnOnce(&mut Self) -> Result<()>) -> Result<bool> {
        let before = self.streams;
        visit(self).map(|()| self.streams > before)
    }
}

impl Walker for Search {
    fn query(&mut self, query: &mut Query) -> Result<()> {
        let (outer, before) = (std::mem::take(&mut self.looks_across_rows), self.streams);
        let mut has_table = false;
        match &mut *query.body {
            Body::Set { inputs, .. } => {
                for input in inputs {
                    has_table |= !self.reads_stream(|search| search.query(input))?;
                }
            }
            _ => query.descend(self)?,
        }
        let looks_across_rows = std::mem::replace(&mut self.looks_across_rows, outer);
        let need = match &*query.body {
            _ if self.streams == before => Need::Nothing,
            _ if looks_across_rows || query.recursion.is_some() || query.limit.is_some() || query.offset.is_some() => {
                Need::Revision
            }
            Body::Select(select) if select.group_by.is_some() => Need::Revision,
            Body::Select(select) if select.distinct => Need::History,
            // The rows of a table in a union would otherwise be appended again with every batch.
            Body::Set { operator, .. } if has_table || *operator != SetOperator::Union => Need::Revision,
            Body::Set { all: false, .. } => Need::History,
            _ => Need::Nothing,
        };
        self.found = self.found.max(need);
        Ok(())
    }

    fn relation(&mut self, relation: &mut Relation) -> Result<()> {
        let need = match &mut *relation.kind {
            RelationKind::Source(index) => {
                self.streams += usize::from(self.is_stream[*index]);
                Need::Nothing
            }
            RelationKind::Join { left, right, kind, on } => {
                let sides = (
                    self.reads_stream(|search| search.relation(left))?,
                    self.reads_stream(|search| search.relation(right))?,
                );
                if let JoinOn::Condition(condition) = on {
                    self.expr(condition)?;
                }
                match (sides, kind) {
                    ((true, true), JoinKind::Inner) => Need::History,
                    ((true, true), _) | ((true, _), JoinKind::Right | JoinKind::Full) => Need::Revision,
                    ((_, true), kind) if !matches!(kind, JoinKind::Inner | JoinKind::Right) => Need::Revision,
                    _ => Need::Nothing,
                }
            }
            RelationKind::Pivot { input, .. } => match self.reads_stream(|search| search.relation(input))? {
                true => Need::Revision,
                false => Need::Nothing,
            },
            _ => return relation.descend(self),
        };
        self.found = self.found.max(need);
        Ok(())
    }

    fn expr(&mut self, expr: &mut Expr) -> Result<()> {
        if let ExprKind::Call(call) = &*expr.kind {
            self.looks_across_rows |= call.over.is_some() || AGGREGATES.contains(&call.name.as_str());
        }
        if self.reads_stream(|search| expr.descend(search))? {
            self.found = Need::Revision;
        }
        Ok(())
    }
}
