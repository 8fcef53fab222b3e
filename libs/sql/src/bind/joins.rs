//! Joins, with ON, USING and NATURAL, and with a right side that looks at the left.

use alluvium_core::{Error, Result, rows};
use alluvium_syntax::{JoinKind, JoinOn, Relation, RelationKind};
use datafusion::common::JoinType;
use datafusion::logical_expr::{Expr, LogicalPlan, Operator};

use super::subquery::{is_correlated, subquery};
use super::{Binder, Rows, filter, plans};
use crate::functions;
use crate::scope::{Column, Scope, Visibility};

impl Binder<'_> {
    pub(super) fn join(
        &self,
        left: Rows,
        right: &Relation,
        kind: JoinKind,
        on: &JoinOn,
        outer: Option<&Scope>,
    ) -> Result<Rows> {
        let is_lateral = matches!(&*right.kind, RelationKind::Query { lateral: true, .. } | RelationKind::Generator(_));
        if let Some(rows) = self.row_by_row(&left, right, kind, on, outer)? {
            return Ok(rows);
        }
        let mut right = self.relation(right, outer, &left.columns)?;
        if is_lateral && is_correlated(&right.plan) {
            let is_left = |expr: &Expr| matches!(expr, Expr::OuterReferenceColumn(_, column) if left.plan.schema().has_column(column));
            if matches!(kind, JoinKind::Right | JoinKind::Full) && plans::has_expr(&right.plan, is_left) {
                return Err(Error::invalid(
                    "the right side of a RIGHT or FULL JOIN cannot use the columns of the left",
                ));
            }
            self.subqueries.update(|count| count + 1);
            right.plan = LogicalPlan::Subquery(subquery(right.plan));
        }
        let is_shared = |column: &&Column| right.shown().any(|other| rows::same_name(&other.name, &column.name));
        let using: Vec<_> = match on {
            JoinOn::Using(names) => names.iter().map(|name| name.parts.clone()).collect(),
            JoinOn::Natural => left.shown().filter(is_shared).map(|column| vec![column.name.clone()]).collect(),
            _ => Vec::new(),
        };
        let mut all: Vec<_> = left.columns.iter().chain(&right.columns).cloned().collect();
        let (mut conditions, mut merged) = (Vec::new(), Vec::new());
        if let JoinOn::Condition(condition) = on {
            conditions.push(
                self.env
                    .condition(self.row_expression(condition, &Scope::new(&all, outer))?)
                    .map_err(|error| condition.span.blame(error))?
                    .expr,
            );
        }
        for name in &using {
            let side = |rows: &Rows| {
                let scope = Scope::new(&rows.columns, None);
                scope.find(name)?.map(|(value, _)| value).ok_or_else(|| scope.unknown(name).context("in USING"))
            };
            let (ours, theirs) = (side(&left)?, side(&right)?);
            conditions.push(self.env.compare(ours.clone(), Operator::Eq, theirs.clone())?.expr);
            let mut sides = all
                .iter_mut()
                .filter(|column| {
                    column.is_shown() && (column.value.expr == ours.expr || column.value.expr == theirs.expr)
                })
                .peekable();
            let spelt = sides.peek().map(|column| column.name.clone()).unwrap_or_default();
            sides.for_each(|column| column.visibility = Visibility::Qualified);
            merged.push(Column::bare(
                &spelt,
                match kind {
                    JoinKind::Right => theirs,
                    JoinKind::Full => functions::coalesce(&self.env, vec![ours, theirs])?,
                    _ => ours,
                },
            ));
        }
        let join_type = match kind {
            JoinKind::Inner => JoinType::Inner,
            JoinKind::Left => JoinType::Left,
            JoinKind::Right => JoinType::Right,
            JoinKind::Full => JoinType::Full,
            JoinKind::Semi => JoinType::LeftSemi,
            JoinKind::Anti => JoinType::LeftAnti,
        };
        if matches!(kind, JoinKind::Semi | JoinKind::Anti) {
            all.truncate(left.columns.len());
        }
        let mut plan = plans::join(left.plan, right.plan, join_type, conditions)?;
        if kind == JoinKind::Full && !merged.is_empty() {
            let computed =
                self.extend(&mut plan, &merged.iter().map(|column| column.value.clone()).collect::<Vec<_>>())?;
            merged.iter_mut().zip(computed).for_each(|(column, value)| column.value = value);
        }
        Ok(Rows { plan, columns: merged.into_iter().chain(all).collect() })
    }

    /// A right side that is a generator is computed from each left row and needs no join.
    fn row_by_row(
        &self,
        left: &Rows,
        right: &Relation,
        kind: JoinKind,
        on: &JoinOn,
        outer: Option<&Scope>,
    ) -> Result<Option<Rows>> {
        let is_always = |on: &JoinOn| {
            matches!(on, JoinOn::Nothing)
                || matches!(on, JoinOn::Condition(condition) if condition.span.source().eq_ignore_ascii_case("true"))
        };
        let RelationKind::Generator(call) = &*right.kind else { return Ok(None) };
        let is_filtered = kind == JoinKind::Inner && matches!(on, JoinOn::Condition(_));
        if !functions::is_generator(&call.name)
            || !(is_filtered || (matches!(kind, JoinKind::Inner | JoinKind::Left) && is_always(on)))
        {
            return Ok(None);
        }
        let mut rows = self.lateral_view(left.clone(), call, kind == JoinKind::Left, right.alias.as_ref(), outer)?;
        if let JoinOn::Condition(condition) = on {
            rows.plan = filter(rows.plan, self.condition(condition, &Scope::new(&rows.columns, outer))?)?;
        }
        Ok(Some(rows))
    }
}
