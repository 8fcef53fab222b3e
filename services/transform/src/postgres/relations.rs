//! The clauses of a query, and the tables that it reads.

use std::ops::ControlFlow;

use alluvium_core::{Error, Result};
use itertools::Itertools;
use sqlparser::ast::*;

use super::expressions::{self, last_part, raw, sort_nulls, type_of};
use super::templates::{self, Facts};
use crate::statement::quoted;

/// The name under which the templates know a table of PostgreSQL's catalog.
fn catalog_name(name: &ObjectName) -> Option<String> {
    match name.0.iter().filter_map(ObjectNamePart::as_ident).map(|part| part.value.as_str()).collect_vec()[..] {
        [own] | [.., "pg_catalog", own] if own.starts_with("pg_") => Some(own.to_owned()),
        [.., "information_schema", own] => Some(format!("information_schema.{own}")),
        _ => None,
    }
}

/// Whether it can give no row, since it joins a table that is always empty. Tools ask intricate things of those, such as
/// indexes and triggers, which then need no translating.
fn is_empty(select: &Select) -> bool {
    let has_none = |factor: &TableFactor| match factor {
        TableFactor::Table { name, .. } => catalog_name(name).is_some_and(|name| templates::is_empty(&name)),
        TableFactor::Derived { subquery, .. } => matches!(&*subquery.body, SetExpr::Select(inner) if is_empty(inner)),
        _ => false,
    };
    let joins_none = |table: &TableWithJoins| {
        table.joins.iter().fold(has_none(&table.relation), |so_far, join| match join.join_operator {
            JoinOperator::Join(_) | JoinOperator::Inner(_) | JoinOperator::CrossJoin(_) => {
                so_far || has_none(&join.relation)
            }
            JoinOperator::Left(_) | JoinOperator::LeftOuter(_) => so_far,
            _ => false,
        })
    };
    let is_grouped = !matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
    select.from.iter().any(joins_none)
        && (is_grouped || Visit::visit(&select.projection, &mut Aggregates(0)).is_continue())
}

/// Breaks at an aggregate that is in no subquery. It has the number of those that it is in.
struct Aggregates(usize);

impl Visitor for Aggregates {
    type Break = ();

    fn pre_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        self.0 += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        self.0 -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        let Expr::Function(Function { name, over: None, .. }) = expr else { return ControlFlow::Continue(()) };
        let is_aggregate = alluvium_syntax::AGGREGATES.contains(&last_part(name)) || last_part(name).ends_with("_agg");
        if is_aggregate && self.0 == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

fn folds(select: &Select) -> bool {
    is_empty(select)
        && select
            .projection
            .iter()
            .all(|item| matches!(item, SelectItem::UnnamedExpr(_) | SelectItem::ExprWithAlias { .. }))
}

pub(super) fn before_query(query: &mut Query) {
    if matches!(&*query.body, SetExpr::Select(select) if folds(select)) {
        query.order_by = None;
    }
    query.with.iter_mut().flat_map(|with| &mut with.cte_tables).for_each(|cte| cte.materialized = None);
}

/// What PostgreSQL calls a column that has no alias.
fn column_name(expr: &Expr) -> Option<String> {
    Some(match expr {
        Expr::Identifier(name) => name.value.clone(),
        Expr::CompoundIdentifier(parts) => parts.last()?.value.clone(),
        Expr::Function(call) => last_part(&call.name).to_owned(),
        Expr::Nested(inner) | Expr::Collate { expr: inner, .. } => return column_name(inner),
        Expr::CompoundFieldAccess { root, access_chain } => {
            return access_chain
                .iter()
                .rev()
                .find_map(|step| if let AccessExpr::Dot(field) = step { Some(field) } else { None })
                .map_or_else(|| column_name(root), column_name);
        }
        Expr::Cast { expr, data_type, .. } => column_name(expr).unwrap_or_else(|| type_of(data_type).short_name()),
        Expr::TypedString(TypedString { data_type, .. }) => type_of(data_type).short_name(),
        Expr::Case { .. } => "case".to_owned(),
        Expr::Extract { .. } => "extract".to_owned(),
        Expr::Exists { .. } => "exists".to_owned(),
        Expr::Array(_) => "array".to_owned(),
        Expr::Interval(_) => "interval".to_owned(),
        Expr::AtTimeZone { .. } => "timezone".to_owned(),
        Expr::Substring { .. } => "substring".to_owned(),
        _ => return None,
    })
}

pub(super) fn before_select(select: &mut Select) {
    let is_folded = folds(select);
    for item in &mut select.projection {
        match item {
            SelectItem::UnnamedExpr(Expr::Identifier(Ident { value, .. }))
                if !is_folded && value != "current_schema" => {}
            SelectItem::UnnamedExpr(Expr::CompoundIdentifier(_)) if !is_folded => {}
            SelectItem::UnnamedExpr(expr) => {
                let alias = Ident::with_quote('`', column_name(expr).unwrap_or("?column?".to_owned()));
                *item = SelectItem::ExprWithAlias { expr: std::mem::replace(expr, raw("NULL")), alias };
            }
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), _)
                if catalog_name(name).is_some() =>
            {
                drop(name.0.drain(..name.0.len() - 1))
            }
            _ => {}
        }
        if let (SelectItem::ExprWithAlias { expr, .. }, true) = (item, is_folded) {
            *expr = raw("NULL");
        }
    }
    if is_folded {
        (select.from, select.named_window, select.having, select.distinct) = Default::default();
        (select.selection, select.group_by) = (Some(raw("false")), GroupByExpr::Expressions(Vec::new(), Vec::new()));
    }
    for NamedWindowDefinition(_, window) in &mut select.named_window {
        if let NamedWindowExpr::WindowSpec(window) = window {
            sort_nulls(&mut window.order_by);
        }
    }
}

/// PostgreSQL takes the rows of two such functions in step, where Spark takes every pair.
pub(super) fn after_select(select: &Select) -> Result<()> {
    if select.projection.iter().filter(|item| item.to_string().starts_with("(explode(")).count() > 1 {
        return Err(
            Error::invalid("a SELECT list can have only one function that gives rows").with_help("put them in FROM")
        );
    }
    Ok(())
}

pub(super) fn after_query(query: &mut Query) -> Result<()> {
    let mut none = Vec::new();
    let keys = if let Some(OrderBy { kind: OrderByKind::Expressions(keys), .. }) = &mut query.order_by {
        keys
    } else {
        &mut none
    };
    sort_nulls(keys);
    if let SetExpr::Select(select) = &mut *query.body
        && let Some(Distinct::On(distinct)) = select.distinct.take_if(|distinct| matches!(distinct, Distinct::On(_)))
    {
        // A number or a bare name means one of the query's own columns, if it can.
        let meant = |key: &Expr| {
            let found = select.projection.iter().zip(1..).find_map(|(item, number): (_, usize)| match (item, key) {
                (SelectItem::ExprWithAlias { expr, alias }, Expr::Identifier(name)) if alias.value == name.value => {
                    Some(expr)
                }
                (SelectItem::ExprWithAlias { expr, .. } | SelectItem::UnnamedExpr(expr), Expr::Value(_))
                    if key.to_string() == number.to_string() =>
                {
                    Some(expr)
                }
                _ => None,
            });
            let has_star = select
                .projection
                .iter()
                .any(|item| matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..)));
            match key {
                Expr::Value(_) if has_star => {
                    Err(Error::invalid("beside a `*`, DISTINCT ON and its ORDER BY take no numbers"))
                }
                _ => Ok(found.unwrap_or(key).to_string()),
            }
        };
        let distinct = distinct.iter().map(meant).collect::<Result<Vec<_>>>()?.join(", ");
        let order = keys
            .iter()
            .map(|key| Ok(format!("{}{}", meant(&key.expr)?, key.options)))
            .collect::<Result<Vec<_>>>()?
            .join(", ");
        select.qualify = Some(raw(format!(
            "row_number() OVER (PARTITION BY {distinct} ORDER BY {}) = 1",
            if order.is_empty() { &distinct } else { &order }
        )));
    }
    let (mut limit, offset) = match query.limit_clause.take() {
        Some(LimitClause::LimitOffset { limit, offset, .. }) => (limit, offset.map(|offset| offset.value)),
        Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(limit), Some(offset)),
        None => (None, None),
    };
    if let Some(fetch) = query.fetch.take_if(|fetch| !fetch.with_ties && !fetch.percent) {
        limit = fetch.quantity.or(Some(raw("1")));
    }
    let count = |count: Expr, none: i32| {
        if matches!(count, Expr::Value(_)) && count.to_string() != "NULL" {
            count
        } else {
            raw(format!("coalesce(CAST({count} AS INT), {none})"))
        }
    };
    let (limit, offset) = (
        limit.map(|limit| count(limit, 1 << 30)),
        offset.map(|offset| Offset { value: count(offset, 0), rows: OffsetRows::None }),
    );
    query.limit_clause = (limit.is_some() || offset.is_some()).then_some(LimitClause::LimitOffset {
        limit,
        offset,
        limit_by: Vec::new(),
    });
    Ok(())
}

pub(super) fn after_table(factor: &mut TableFactor, facts: &Facts) -> Result<()> {
    // The one column of such a function has the name of its alias.
    let generator = |name: &str, args: Vec<String>, alias: &Option<TableAlias>| {
        let Some(call) = facts.call(name, &args)? else { return Ok::<_, Error>(None) };
        let (call, own) = (&call[1..call.len() - 1], alias.as_ref().map_or(name, |alias| &alias.name.value));
        let column = alias.as_ref().and_then(|alias| alias.columns.first()).map_or(own, |column| &column.name.value);
        let rows = if call.starts_with("explode(") { call.to_owned() } else { format!("(SELECT {call})") };
        Ok(Some(format!("{rows} AS {}({})", quoted(own), quoted(column))))
    };
    let text = match &*factor {
        TableFactor::Table { name, args: None, alias, .. } => {
            let Some(query) = catalog_name(name).map(|name| facts.table(&name)).transpose()?.flatten() else {
                return Ok(());
            };
            Some(format!(
                "{query} {}",
                alias.as_ref().map_or_else(|| format!("AS {}", last_part(name)), ToString::to_string)
            ))
        }
        TableFactor::Table {
            name, args: Some(TableFunctionArgs { args, .. }), alias, with_ordinality: false, ..
        }
        | TableFactor::Function { name, args, alias, with_ordinality: false, .. } => {
            generator(last_part(name), expressions::texts(args), alias)?
        }
        TableFactor::UNNEST { alias, array_exprs, with_ordinality: false, .. } => {
            generator("unnest", array_exprs.iter().map(ToString::to_string).collect(), alias)?
        }
        _ => None,
    };
    if let Some(text) = text {
        let (alias, args, with_hints, version, with_ordinality, partitions, json_path, sample, index_hints) =
            Default::default();
        *factor = TableFactor::Table {
            name: Ident::new(text).into(),
            alias,
            args,
            with_hints,
            version,
            with_ordinality,
            partitions,
            json_path,
            sample,
            index_hints,
        };
    }
    Ok(())
}
