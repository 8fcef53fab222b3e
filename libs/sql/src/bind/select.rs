//! SELECT. Every clause is bound against the FROM clause first; then aggregates, windows and generators are lifted out
//! of the expressions into steps of the plan.

use std::sync::Arc;

use alluvium_api::{Error, Result};
use alluvium_pipeline::syntax::{self, ExprKind, Item, Literal, Select};
use datafusion::logical_expr::expr::Sort as SortExpr;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Sort};

use super::scope::Visibility;
use super::{Binder, Column, Rows, Scope, default_name, expression, filter};
use crate::Value;
use crate::functions::{self, Generator};

/// The expressions that are computed after WHERE.
pub(super) struct Clauses {
    pub items: Vec<Column>,
    pub having: Option<Expr>,
    pub qualify: Option<Expr>,
    pub order_by: Vec<SortExpr>,
    /// A generator of the select list, with the column that stands for its elements among the items.
    pub generator: Option<(Generator, Value)>,
}

impl Clauses {
    pub fn of(items: Vec<Column>) -> Self {
        Self { items, having: None, qualify: None, order_by: Vec::new(), generator: None }
    }

    pub fn exprs(&mut self) -> impl Iterator<Item = &mut Expr> {
        let items = self.items.iter_mut().map(|item| &mut item.value.expr);
        let generated = self.generator.iter_mut().map(|(generator, _)| &mut generator.list.expr);
        items
            .chain(&mut self.having)
            .chain(&mut self.qualify)
            .chain(self.order_by.iter_mut().map(|key| &mut key.expr))
            .chain(generated)
    }
}

impl Binder<'_> {
    pub(super) fn select(&self, select: &Select, order_by: &[syntax::SortKey], outer: Option<&Scope>) -> Result<Rows> {
        let Rows { mut plan, mut columns } = match &select.from {
            Some(from) => self.relation(from, outer, &[])?,
            None => Rows { plan: LogicalPlanBuilder::empty(true).build()?, columns: Vec::new() },
        };
        if let Some(condition) = &select.filter {
            plan = filter(plan, self.where_condition(condition, &Scope::new(&columns, outer))?)?;
        }
        self.add_time_window(select, &mut plan, &mut columns, outer)?;
        let input = Scope { windows: &select.windows, ..Scope::new(&columns, outer) };
        let mut clauses = self.items(&select.items, &input, None)?;
        let is_plain = select.group_by.is_none() && !clauses.exprs().any(|expr| has_aggregate(expr));
        if is_plain && clauses.exprs().any(|expr| expr.is_volatile()) {
            clauses = self.items(&select.items, &input, Some(&mut plan))?;
        }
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
        self.finish_select(plan, clauses, select.distinct)
    }

    fn finish_select(&self, mut plan: LogicalPlan, mut clauses: Clauses, distinct: bool) -> Result<Rows> {
        if let Some(condition) = clauses.having.take() {
            if expression::contains(&condition, |expr| matches!(expr, Expr::WindowFunction(_))) {
                return Err(Error::invalid("HAVING cannot hold a window function").with_help("use QUALIFY"));
            }
            plan = filter(plan, condition)?;
        }
        plan = self.lift_windows(plan, &mut clauses)?;
        if let Some(condition) = clauses.qualify.take() {
            plan = filter(plan, condition)?;
        }
        if let Some((generator, element)) = clauses.generator.take() {
            self.explode_as(&mut plan, generator.list, generator.outer, &element)?;
        }
        let Clauses { mut items, mut order_by, .. } = clauses;
        let width = items.len();
        for item in &mut items {
            item.qualifier.clear();
        }
        // A sort key that is not selected rides along as a column that no name reaches.
        let mut key_columns = Vec::new();
        for key in &order_by {
            let selected = items.iter().position(|item| item.value.as_key().is_ok_and(|item| item.expr == key.expr));
            if selected.is_none() && distinct {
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
            key.expr = rows.columns[index].value.clone().normalised().expr;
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

    /// Given the plan, it computes random values there, so that every use of their aliases sees the same value.
    fn items(&self, items: &[Item], input: &Scope, mut plan: Option<&mut LogicalPlan>) -> Result<Clauses> {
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
                    if clauses.generator.replace((generator, element)).is_some() {
                        return Err(value
                            .span
                            .error("a SELECT list can have one generator")
                            .with_help("use LATERAL VIEW for the others"));
                    }
                    columns
                }
                _ => {
                    let mut bound = self.expr(value, &scope)?;
                    if let Some(plan) = plan.as_deref_mut().filter(|plan| is_random_in_row(&bound.expr, plan)) {
                        bound = self.extend(plan, &[bound])?.remove(0);
                    }
                    vec![Column::bare(&default_name(value), bound)]
                }
            };
            if !aliases.is_empty() {
                super::relation::rename(&mut columns, aliases).map_err(|error| value.span.blame(error))?;
                aliased.extend(columns.iter().cloned());
            }
            clauses.items.extend(columns.into_iter().map(|column| Column { visibility: Visibility::Shown, ..column }));
        }
        Ok(clauses)
    }

    /// A name means one of `items` before it means a column of `input`, except inside an aggregate.
    pub(super) fn sort_keys(&self, keys: &[syntax::SortKey], items: &[Column], input: &Scope) -> Result<Vec<SortExpr>> {
        let mut bound = Vec::new();
        for key in keys {
            let is_all = matches!(&*key.value.kind, ExprKind::Column(parts) if keys.len() == 1 && parts.join(".").eq_ignore_ascii_case("all"));
            let values = match ordinal(&key.value, items)? {
                Some(item) => vec![item],
                None if is_all => items.iter().map(|item| item.value.clone()).collect(),
                None => vec![
                    self.expr(&key.value, &input.behind(items))
                        .or_else(|error| self.expr(&key.value, input).map_err(|_| error))?,
                ],
            };
            for value in values {
                bound.push(
                    value
                        .as_key()
                        .map_err(|error| key.value.span.blame(error))?
                        .expr
                        .sort(key.ascending, key.nulls_first),
                );
            }
        }
        Ok(bound)
    }
}

/// Whether it is random, and needs nothing but one row of the plan.
fn is_random_in_row(expr: &Expr, plan: &LogicalPlan) -> bool {
    expr.is_volatile()
        && expr.column_refs().iter().all(|column| plan.schema().has_column(column))
        && !expression::contains(expr, |expr| matches!(expr, Expr::WindowFunction(_)))
}

pub(super) fn has_aggregate(expr: &Expr) -> bool {
    expression::contains(expr, |expr| matches!(expr, Expr::AggregateFunction(_)))
}

/// The item that a number stands for in GROUP BY or ORDER BY.
pub(super) fn ordinal(expr: &syntax::Expr, items: &[Column]) -> Result<Option<Value>> {
    let ExprKind::Literal(Literal::Number(digits)) = &*expr.kind else { return Ok(None) };
    let Ok(number) = digits.parse::<usize>() else { return Ok(None) };
    let item = number.checked_sub(1).and_then(|index| items.get(index));
    item.map(|item| Some(item.value.clone()))
        .ok_or_else(|| expr.span.error(format!("the SELECT list has no column number {number}")))
}

pub(super) fn sort(plan: LogicalPlan, keys: Vec<SortExpr>) -> LogicalPlan {
    if keys.is_empty() { plan } else { LogicalPlan::Sort(Sort { expr: keys, input: Arc::new(plan), fetch: None }) }
}
