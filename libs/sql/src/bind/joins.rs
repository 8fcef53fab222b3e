//! Joins, with ON, USING and NATURAL, and with a right side that looks at the left.

use std::sync::Arc;

use alluvium_api::{Error, Result, rows};
use alluvium_pipeline::syntax::{Body, JoinKind, JoinOn, Relation, RelationKind};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinConstraint, JoinType, NullEquality};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, Join, LogicalPlan, Operator};

use super::scope::Visibility;
use super::subquery::{is_correlated, subquery};
use super::{Binder, Column, Rows, Scope, filter};
use crate::functions;

impl Binder<'_> {
    pub(super) fn join(
        &self,
        left: Rows,
        right: &Relation,
        kind: JoinKind,
        on: &JoinOn,
        outer: Option<&Scope>,
    ) -> Result<Rows> {
        let is_lateral = matches!(&*right.kind, RelationKind::Query { lateral: true, .. });
        if let Some(rows) = self.row_by_row(&left, right, kind, on, outer)? {
            return Ok(rows);
        }
        let mut right = self.relation(right, outer, &left.columns)?;
        if is_lateral && is_correlated(&right.plan) {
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
        let condition =
            conjunction(conditions).or((kind != JoinKind::Inner).then(|| datafusion::logical_expr::lit(true)));
        let join = Join::try_new(
            Arc::new(left.plan),
            Arc::new(right.plan),
            Vec::new(),
            condition,
            join_type,
            JoinConstraint::On,
            NullEquality::NullEqualsNothing,
            false,
        )?;
        let mut plan = LogicalPlan::Join(join);
        if kind == JoinKind::Full && !merged.is_empty() {
            let computed =
                self.extend(&mut plan, &merged.iter().map(|column| column.value.clone()).collect::<Vec<_>>())?;
            merged.iter_mut().zip(computed).for_each(|(column, value)| column.value = value);
        }
        Ok(Rows { plan, columns: merged.into_iter().chain(all).collect() })
    }

    /// A right side that is a generator, or a SELECT without FROM, is computed from each left row and needs no join.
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
        let mut rows = match &*right.kind {
            RelationKind::Generator(call) if functions::is_generator(&call.name) => {
                if !(kind == JoinKind::Inner && matches!(on, JoinOn::Condition(_))
                    || matches!(kind, JoinKind::Inner | JoinKind::Left) && is_always(on))
                {
                    return Err(Error::invalid(format!(
                        "`{}` can be joined with CROSS JOIN, JOIN ... ON, or LEFT JOIN ... ON true",
                        call.name
                    )));
                }
                self.lateral_view(left.clone(), call, kind == JoinKind::Left, right.alias.as_ref(), outer)?
            }
            RelationKind::Query { query, lateral: true, .. }
                if kind == JoinKind::Inner && matches!(&*query.body, Body::Select(select) if select.from.is_none()) =>
            {
                let Rows { plan: LogicalPlan::Projection(projection), columns } =
                    self.relation(right, outer, &left.columns)?
                else {
                    return Ok(None);
                };
                if !matches!(*projection.input, LogicalPlan::EmptyRelation(_)) {
                    return Ok(None);
                }
                let local = |expr: Expr| {
                    expr.transform_up(|expr| {
                        Ok(match expr {
                            Expr::OuterReferenceColumn(_, column) if left.plan.schema().has_column(&column) => {
                                Transformed::yes(Expr::Column(column))
                            }
                            other => Transformed::no(other),
                        })
                    })
                };
                let added =
                    projection.expr.into_iter().map(|expr| Ok(local(expr)?.data)).collect::<Result<Vec<_>>>()?;
                let exprs = left.plan.schema().columns().into_iter().map(Expr::Column).chain(added).collect();
                let plan = LogicalPlan::Projection(datafusion::logical_expr::Projection::try_new(
                    exprs,
                    Arc::new(left.plan.clone()),
                )?);
                Rows { plan, columns: left.columns.iter().cloned().chain(columns).collect() }
            }
            _ => return Ok(None),
        };
        if let JoinOn::Condition(condition) = on {
            rows.plan = filter(rows.plan, self.condition(condition, &Scope::new(&rows.columns, outer))?)?;
        }
        Ok(Some(rows))
    }
}
