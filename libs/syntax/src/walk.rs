//! Visiting every node of a query.

use alluvium_core::Result;

use crate::ast::*;

/// Each method's default visits the node's children; an override calls `descend` if it wants that too.
pub trait Walker: Sized {
    fn query(&mut self, query: &mut Query) -> Result<()> {
        query.descend(self)
    }

    fn relation(&mut self, relation: &mut Relation) -> Result<()> {
        relation.descend(self)
    }

    fn expr(&mut self, expr: &mut Expr) -> Result<()> {
        expr.descend(self)
    }
}

impl Expr {
    /// The expressions directly below this one. Subqueries are not entered.
    pub fn children(&mut self) -> Vec<&mut Expr> {
        match &mut *self.kind {
            ExprKind::Call(call) => call.children(),
            ExprKind::Case { subject, branches, otherwise } => subject
                .iter_mut()
                .chain(branches.iter_mut().flat_map(|(when, then)| [when, then]))
                .chain(otherwise)
                .collect(),
            ExprKind::Inlined { arguments, body, .. } => {
                arguments.iter_mut().map(|argument| &mut argument.value).chain([body]).collect()
            }
            ExprKind::Cast { value, .. }
            | ExprKind::Field(value, _)
            | ExprKind::Lambda(_, value)
            | ExprKind::Named(value, _)
            | ExprKind::InQuery(value, _) => vec![value],
            _ => Vec::new(),
        }
    }

    pub fn descend(&mut self, walker: &mut impl Walker) -> Result<()> {
        self.children().into_iter().try_for_each(|child| walker.expr(child))?;
        match &mut *self.kind {
            ExprKind::Subquery(query) | ExprKind::Exists(query) | ExprKind::InQuery(_, query) => walker.query(query),
            _ => Ok(()),
        }
    }
}

impl Call {
    fn children(&mut self) -> Vec<&mut Expr> {
        let named = self.named.iter_mut().map(|(_, value)| value);
        let ordered = self.within_group.iter_mut().map(|key| &mut key.value);
        let window = self.over.iter_mut().flat_map(Window::children);
        self.args.iter_mut().chain(named).chain(&mut self.filter).chain(ordered).chain(window).collect()
    }
}

impl Window {
    fn children(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.partition_by.iter_mut().chain(self.order_by.iter_mut().map(|key| &mut key.value))
    }
}

impl Query {
    pub fn descend(&mut self, walker: &mut impl Walker) -> Result<()> {
        self.ctes.iter_mut().try_for_each(|cte| walker.query(&mut cte.query))?;
        match &mut *self.body {
            Body::Select(select) => select.descend(walker)?,
            Body::Values(rows) => rows.iter_mut().flatten().try_for_each(|value| walker.expr(value))?,
            Body::Set { inputs, .. } => inputs.iter_mut().try_for_each(|input| walker.query(input))?,
            Body::Nested(query) => walker.query(query)?,
        }
        self.order_by.iter_mut().try_for_each(|key| walker.expr(&mut key.value))
    }
}

impl Select {
    fn descend(&mut self, walker: &mut impl Walker) -> Result<()> {
        self.from.iter_mut().try_for_each(|from| walker.relation(from))?;
        let keys = match &mut self.group_by {
            Some(GroupBy::Keys { keys, .. }) => keys.as_mut_slice(),
            _ => &mut [],
        };
        let items = self.items.iter_mut().map(|item| &mut item.value);
        let windows = self.windows.iter_mut().flat_map(|(_, window)| window.children());
        let conditions = [&mut self.filter, &mut self.having, &mut self.qualify].into_iter().flatten();
        items.chain(keys).chain(windows).chain(conditions).try_for_each(|expr| walker.expr(expr))
    }
}

impl Relation {
    pub fn descend(&mut self, walker: &mut impl Walker) -> Result<()> {
        let expressions = match &mut *self.kind {
            RelationKind::Named(_) | RelationKind::Source(_) | RelationKind::LastLevel(_) => Vec::new(),
            RelationKind::Query { query, arguments, .. } => {
                walker.query(query)?;
                arguments.iter_mut().map(|argument| &mut argument.value).collect()
            }
            RelationKind::Checked { input, expectations, .. } => {
                walker.relation(input)?;
                expectations.iter_mut().map(|rule| &mut rule.condition.expr).collect()
            }
            RelationKind::Generator(call) => call.children(),
            RelationKind::Join { left, right, on, .. } => {
                walker.relation(left)?;
                walker.relation(right)?;
                if let JoinOn::Condition(condition) = on { vec![condition] } else { Vec::new() }
            }
            RelationKind::LateralView { input, call, .. } => {
                walker.relation(input)?;
                call.children()
            }
            RelationKind::Pivot { input, aggregates, key, .. } => {
                walker.relation(input)?;
                aggregates.iter_mut().map(|item| &mut item.value).chain([key]).collect()
            }
            RelationKind::Unpivot { input, .. } => return walker.relation(input),
        };
        expressions.into_iter().try_for_each(|expr| walker.expr(expr))
    }
}
