//! SELECT. Every clause is bound against the FROM clause first; then aggregates, windows and generators are lifted out
//! of the expressions into steps of the plan.

use std::sync::Arc;

use alluvium_core::{Error, Result};
use alluvium_syntax::{ExprKind, Item, Literal, PipeStep, Select};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::expr::Sort as SortExpr;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Sort};

use super::clauses::Clauses;
use super::naming::default_name;
use super::{Binder, Rows, filter, plans};
use crate::Value;
use crate::exprs::{self, has_aggregate};
use crate::functions::{self};
use crate::scope::{Column, Scope, Visibility};

impl Binder<'_> {
    pub(super) fn select(
        &self,
        select: &Select,
        order_by: &[alluvium_syntax::SortKey],
        outer: Option<&Scope>,
    ) -> Result<Rows> {
        let Rows { mut plan, mut columns } = match &select.from {
            Some(from) => self.relation(from, outer, &[])?,
            None => Rows { plan: LogicalPlanBuilder::empty(true).build()?, columns: Vec::new() },
        };
        if let Some(condition) = &select.filter {
            let bound = self.env.condition(self.row_expression(condition, &Scope::new(&columns, outer))?);
            let bound = bound.map_err(|error| condition.span.blame(error))?.expr;
            let is_guarded = self.env.guards_terms && plan.exists(|step| Ok(matches!(step, LogicalPlan::Filter(_))))?;
            let bound = if is_guarded { functions::mark_risks(bound, &plan) } else { bound };
            plan = filter(plan, bound)?;
        }
        self.add_time_window(select, &mut plan, &mut columns, outer)?;
        let input = Scope { windows: &select.windows, ..Scope::new(&columns, outer) };
        let mut clauses = self.items(&select.items, &input, select.step == Some(PipeStep::Replaces))?;
        let items = clauses.items.clone();
        let aliases = Scope::new(&items, outer);
        let with_aliases = Scope { fallback: Some(&aliases), outer: None, ..input };

        let keys = self.group_keys(select.group_by.as_ref(), &items, &with_aliases)?;
        // In HAVING, a name means an alias unless it is a key or stands inside an aggregate.
        let having = |condition| match self.condition(condition, &with_aliases) {
            Ok(bound) if keys.covers(&bound) => Ok(bound),
            first => self.condition(condition, &input.behind(&items)).or(first),
        };
        clauses.having = select.having.as_ref().map(having).transpose()?;
        clauses.qualify =
            select.qualify.as_ref().map(|condition| self.condition(condition, &with_aliases)).transpose()?;
        clauses.order_by = self.sort_keys(order_by, &items, &input)?;

        let is_grouped =
            select.group_by.is_some() || select.having.is_some() || clauses.exprs().any(|expr| has_aggregate(expr));
        self.follow_order(&mut plan, &mut clauses, is_grouped)?;
        if is_grouped {
            plan = self.group(plan, &keys, &mut clauses, &columns)?;
        } else if !select.distinct {
            clauses.items.extend(
                columns
                    .iter()
                    .filter(|column| column.visibility == Visibility::Hidden && column.name == "_metadata")
                    .cloned(),
            );
        }
        clauses.items.iter_mut().for_each(|item| item.qualifier.clear());
        if select.step.is_some() && !is_grouped {
            let named =
                columns.iter().filter(|column| !column.qualifier.is_empty() && column.visibility != Visibility::Hidden);
            clauses.items.extend(named.map(|column| Column { visibility: Visibility::Qualified, ..column.clone() }));
        }
        self.finish_select(plan, clauses, select.distinct)
    }

    /// Computes a random value once if an alias or a form repeats it, or if a window is laid out by it.
    fn pin_random(&self, plan: &mut LogicalPlan, clauses: &mut Clauses) -> Result<()> {
        let (mut seen, mut pinned) = (Vec::new(), Vec::new());
        for expr in clauses.exprs().filter(|expr| expr.is_volatile()) {
            let in_window = exprs::contains(expr, is_window);
            expr.apply(|part| {
                if !part.is_volatile() {
                    return Ok(TreeNodeRecursion::Jump);
                } else if is_random_in_row(part, plan) && (in_window || seen.contains(part)) {
                    pinned.extend((!pinned.contains(part)).then(|| part.clone()));
                    return Ok(TreeNodeRecursion::Jump);
                }
                seen.push(part.clone());
                Ok(TreeNodeRecursion::Continue)
            })?;
        }
        // The smallest first, since one may be a part of another.
        pinned.sort_by_cached_key(|expr| expr.to_string().len());
        for index in 0..pinned.len() {
            let random = pinned[index].clone();
            let column = self.add_columns(plan, [random.clone()])?.remove(0);
            for expr in clauses.exprs().chain(&mut pinned) {
                *expr = plans::replace(std::mem::take(expr), |part| Ok((*part == random).then(|| column.clone())))?;
            }
        }
        Ok(())
    }

    fn finish_select(&self, mut plan: LogicalPlan, mut clauses: Clauses, distinct: bool) -> Result<Rows> {
        if let Some(condition) = clauses.having.take() {
            if exprs::contains(&condition, |expr| matches!(expr, Expr::WindowFunction(_))) {
                return Err(Error::invalid("HAVING cannot hold a window function").with_help("use QUALIFY"));
            }
            plan = filter(plan, condition)?;
        }
        // Windows and random values are computed for the generated rows, unless a generator needs their results.
        if clauses.generators.iter().any(|(generator, _)| exprs::contains(&generator.list.expr, is_window)) {
            plan = self.lift_windows(plan, &mut clauses)?;
        }
        for (generator, element) in std::mem::take(&mut clauses.generators) {
            self.explode_as(&mut plan, generator.list, generator.outer, &element)?;
        }
        self.pin_random(&mut plan, &mut clauses)?;
        plan = self.lift_windows(plan, &mut clauses)?;
        if let Some(condition) = clauses.qualify.take() {
            plan = filter(plan, condition)?;
        }
        let Clauses { mut items, mut order_by, .. } = clauses;
        let width = items.len();

        // A sort key that is not selected rides along as a column that no name reaches.
        let mut key_columns = Vec::new();
        for key in &order_by {
            let selected = items.iter().position(|item| item.value.as_key().is_ok_and(|item| item.expr == key.expr));
            let follows = |item: &Column| item.value.as_order().is_ok_and(|item| item.expr == key.expr);
            if selected.is_none() && distinct && !items.iter().any(follows) {
                return Err(Error::invalid("with DISTINCT, ORDER BY can only use what is selected"));
            }
            key_columns.push(selected.unwrap_or(items.len()));
            items.extend(
                selected
                    .is_none()
                    .then(|| Column::bare("", Value::new(key.expr.clone(), arrow::datatypes::DataType::Null))),
            );
        }
        let mut rows = if distinct { self.project_distinct(plan, items)? } else { self.project(plan, items)? };
        for (key, index) in order_by.iter_mut().zip(key_columns) {
            key.expr = rows.columns[index].value.as_key()?.expr;
        }
        rows.columns.truncate(width);
        Ok(Rows { plan: sort(rows.plan, order_by), ..rows })
    }

    /// The time is the same in all rows, so it is filled in afterwards. In a view it then only stamps the rows.
    fn project_distinct(&self, plan: LogicalPlan, mut items: Vec<Column>) -> Result<Rows> {
        let mut stamps = Vec::new();
        for (index, item) in items.iter_mut().enumerate().filter(|(_, item)| item.value.is_time_alone()) {
            let null = Value::null(&item.value.data_type)?;
            stamps.push((index, std::mem::replace(&mut item.value, null)));
        }
        let mut rows = self.distinct(self.project(plan, items)?)?;
        if stamps.is_empty() {
            return Ok(rows);
        }
        stamps.into_iter().for_each(|(index, stamp)| rows.columns[index].value = stamp);
        self.project(rows.plan, rows.columns)
    }

    /// With `replaces`, an item with an alias takes the place of the column of that name.
    fn items(&self, items: &[Item], input: &Scope, replaces: bool) -> Result<Clauses> {
        let mut clauses = Clauses::of(Vec::new());
        let mut aliased = Vec::new();
        for Item { value, aliases } in items {
            let earlier = Scope::new(&aliased, input.outer);
            let scope = Scope { fallback: Some(&earlier), outer: None, ..*input };
            let mut columns = match &*value.kind {
                ExprKind::Star { qualifier, except } => {
                    self.star(qualifier, except, input).map_err(|error| value.span.blame(error))?
                }
                ExprKind::Call(call) if functions::is_generator(&call.name) => {
                    let generator =
                        functions::generator(self, call, &scope).map_err(|error| value.span.blame(error))?;
                    let element = self.element_of(&generator.list)?;
                    let columns = generator.columns(&element)?;
                    clauses.generators.push((generator, element));
                    columns
                }
                ExprKind::Call(call) if call.name == alluvium_syntax::NTH_COLUMN => {
                    let shown: Vec<_> = input.columns.iter().filter(|column| column.is_shown()).cloned().collect();
                    Vec::from_iter(place(&call.args[0], &shown)?.map(|place| shown[place].clone()))
                }
                _ => vec![Column::bare(&default_name(value), self.expr(value, &scope)?)],
            };
            if let ([name], true) = (&aliases[..], replaces) {
                let mut same = clauses.items.iter_mut().filter(|item| alluvium_core::rows::same_name(&item.name, name));
                let (Some(item), None, Some(new)) = (same.next(), same.next(), columns.pop()) else {
                    return Err(value.span.error(format!("SET needs exactly one column called `{name}`")));
                };
                item.value = new.value;
                continue;
            }
            if !aliases.is_empty() {
                super::relation::rename(&mut columns, aliases).map_err(|error| value.span.blame(error))?;
                aliased.extend(columns.iter().cloned());
            }
            clauses.items.extend(columns.into_iter().map(|column| Column { visibility: Visibility::Shown, ..column }));
        }
        Ok(clauses)
    }

    /// A name means one of `items` before it means a column of `input`, except inside an aggregate.
    pub(super) fn sort_keys(
        &self,
        keys: &[alluvium_syntax::SortKey],
        items: &[Column],
        input: &Scope,
    ) -> Result<Vec<SortExpr>> {
        // Two constants that are both named after a column do not hide it.
        let is_twice = |item: &Column| {
            items.iter().filter(|other| alluvium_core::rows::same_name(&other.name, &item.name)).count() > 1
        };
        let named: Vec<_> =
            items.iter().filter(|item| item.value.expr.as_literal().is_none() || !is_twice(item)).cloned().collect();
        let (scope, mut bound) = (input.behind(&named), Vec::new());
        for key in keys {
            let is_all = matches!(&*key.value.kind, ExprKind::Column(parts) if keys.len() == 1 && parts.join(".").eq_ignore_ascii_case( "all") && scope.find(parts)?.is_none());
            let values = match ordinal(&key.value, items)? {
                Some(item) => vec![item],
                None if is_all => items.iter().map(|item| item.value.clone()).collect(),
                None => vec![
                    self.expr(&key.value, &scope).or_else(|error| self.expr(&key.value, input).map_err(|_| error))?,
                ],
            };
            for value in values {
                bound.push(value.as_sort_key(key).map_err(|error| key.value.span.blame(error))?);
            }
        }
        Ok(bound)
    }
}

/// Whether it is random, and needs nothing but one row of the plan.
fn is_random_in_row(expr: &Expr, plan: &LogicalPlan) -> bool {
    expr.is_volatile()
        && expr.column_refs().iter().all(|column| plan.schema().has_column(column))
        && !exprs::contains(expr, is_window)
}

fn is_window(expr: &Expr) -> bool {
    matches!(expr, Expr::WindowFunction(_))
}

/// The item that a number stands for in GROUP BY or ORDER BY.
pub(super) fn ordinal(expr: &alluvium_syntax::Expr, items: &[Column]) -> Result<Option<Value>> {
    Ok(place(expr, items)?.map(|place| items[place].value.clone()))
}

fn place(expr: &alluvium_syntax::Expr, items: &[Column]) -> Result<Option<usize>> {
    let ExprKind::Literal(Literal::Number(digits)) = &*expr.kind else { return Ok(None) };
    let Ok(number) = digits.parse::<i32>() else { return Ok(None) };
    usize::try_from(number)
        .ok()
        .and_then(|number| number.checked_sub(1))
        .filter(|place| *place < items.len())
        .map(Some)
        .ok_or_else(|| expr.span.error(format!("the SELECT list has no column number {number}")))
}

pub(super) fn sort(plan: LogicalPlan, keys: Vec<SortExpr>) -> LogicalPlan {
    if keys.is_empty() { plan } else { LogicalPlan::Sort(Sort { expr: keys, input: Arc::new(plan), fetch: None }) }
}
