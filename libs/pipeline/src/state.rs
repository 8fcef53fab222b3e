//! Whether a streaming query can be run on its new rows alone.

use alluvium_api::Result;

use crate::Resolved;
use crate::syntax::*;

/// The first construct, in plain words, whose result for new rows depends on earlier ones.
pub(crate) fn needs_history(resolved: &mut Resolved) -> Result<Option<&'static str>> {
    let is_stream = resolved.sources.iter().map(|source| source.stream).collect();
    let mut search = Search { is_stream, streams: 0, looks_across_rows: None, found: None };
    search.query(&mut resolved.query)?;
    Ok(search.found)
}

struct Search {
    is_stream: Vec<bool>,
    /// How many reads of a stream have been passed.
    streams: usize,
    /// Set by an aggregate or window function of the innermost query.
    looks_across_rows: Option<&'static str>,
    found: Option<&'static str>,
}

impl Search {
    fn reads_stream(&mut self, visit: impl FnOnce(&mut Self) -> Result<()>) -> Result<bool> {
        let before = self.streams;
        visit(self).map(|()| self.streams > before)
    }
}

impl Walker for Search {
    fn query(&mut self, query: &mut Query) -> Result<()> {
        let outer = self.looks_across_rows.take();
        let streaming = self.reads_stream(|search| query.descend(search))?;
        let function = std::mem::replace(&mut self.looks_across_rows, outer);
        let construct = match &*query.body {
            _ if query.limit.is_some() || query.offset.is_some() => Some("LIMIT"),
            Body::Select(select) if select.distinct => Some("DISTINCT"),
            Body::Select(select) if select.group_by.is_some() => Some("an aggregate"),
            Body::Set { operator, all, .. } if *operator != SetOperator::Union || !all => Some("a set operation"),
            _ => function,
        };
        self.found = self.found.or(construct.filter(|_| streaming));
        Ok(())
    }

    fn relation(&mut self, relation: &mut Relation) -> Result<()> {
        let construct = match &mut *relation.kind {
            RelationKind::Source(index) => {
                self.streams += usize::from(self.is_stream[*index]);
                None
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
                    ((true, true), _) => Some("a join of two streams"),
                    ((true, _), JoinKind::Right | JoinKind::Full) => {
                        Some("an outer join that keeps the rows of a table")
                    }
                    ((_, true), kind) if !matches!(kind, JoinKind::Inner | JoinKind::Right) => {
                        Some("a join that keeps the rows of a table")
                    }
                    _ => None,
                }
            }
            RelationKind::Pivot { input, .. } => self.reads_stream(|search| search.relation(input))?.then_some("PIVOT"),
            _ => return relation.descend(self),
        };
        self.found = self.found.or(construct);
        Ok(())
    }

    fn expr(&mut self, expr: &mut Expr) -> Result<()> {
        match &*expr.kind {
            ExprKind::Call(call) if call.over.is_some() => self.looks_across_rows = Some("a window function"),
            ExprKind::Call(call) if AGGREGATES.contains(&call.name.as_str()) => {
                self.looks_across_rows = Some("an aggregate")
            }
            _ => {}
        }
        let streaming = self.reads_stream(|search| expr.descend(search))?;
        self.found = self.found.or(streaming.then_some("a subquery on a stream"));
        Ok(())
    }
}
