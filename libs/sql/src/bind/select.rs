//! SELECT. Every clause is bound against the FROM clause first; then aggregates, windows and generators are lifted out
//! of the expressions into steps of the plan.

use std::sync::Arc;

use alluvium_api::{Error, Result};
use alluvium_pipeline::syntax::{self, ExprKind, Item, Literal, Select, Walker};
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
        if let Some(call) = time_window(select)? {
            let windows = functions::time_windows(self, &call, &Scope::new(&columns, outer))?;
            columns.push(Column {
                visibility: Visibility::Hidden,
                ..Column::bare(functions::TIME_WINDOW, self.explode(&mut plan, windows, false)?)
            });
            columns.push(Column { name: "window".to_owned(), ..columns[columns.len() - 1].clone() });
        }
        let input = Scope { windows: &select.windows, ..Scope::new(&columns, outer) };
        let mut clauses = self.items(&select.items, &input)?;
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
        let mut rows = self.project(plan, items)?;
        if distinct {
            rows = self.distinct(rows)?;
        }
        for (key, index) in order_by.iter_mut().zip(key_columns) {
            key.expr = rows.columns[index].value.clone().normalised().expr;
        }
        rows.columns.truncate(width);
        Ok(Rows { plan: sort(rows.plan, order_by), ..rows })
    }

    fn items(&self, items: &[Item], input: &Scope) -> Result<Clauses> {
        let mut clauses =
            Clauses { items: Vec::new(), having: None, qualify: None, order_by: Vec::new(), generator: None };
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
                _ => vec![Column::bare(&default_name(value), self.expr(value, &scope)?)],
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

/// The call of `window()`, which gives each row once for every window that it falls in.
fn time_window(select: &Select) -> Result<Option<syntax::Call>> {
    struct Search(Option<(syntax::Call, String)>);
    impl Walker for Search {
        fn query(&mut self, _: &mut syntax::Query) -> Result<()> {
            Ok(())
        }

        fn expr(&mut self, expr: &mut syntax::Expr) -> Result<()> {
            let ExprKind::Call(call) = &*expr.kind else { return expr.descend(self) };
            if call.name != "window" {
                return expr.descend(self);
            }
            let arguments = call.args.iter().map(default_name).collect::<Vec<_>>().join(",").to_lowercase();
            let (_, first) = self.0.get_or_insert((call.clone(), arguments.clone()));
            if *first == arguments {
                Ok(())
            } else {
                Err(expr.span.error("a SELECT can have only one kind of window()"))
            }
        }
    }
    let keys = if let Some(syntax::GroupBy::Keys { keys, .. }) = &select.group_by { keys.as_slice() } else { &[] };
    let mut search = Search(None);
    keys.iter()
        .chain(select.items.iter().map(|item| &item.value))
        .try_for_each(|expr| search.expr(&mut expr.clone()))?;
    Ok(search.0.map(|(call, _)| call))
}
