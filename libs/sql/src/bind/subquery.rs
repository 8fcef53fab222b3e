//! Subqueries in expressions. DataFusion turns them into joins.

use std::sync::Arc;

use alluvium_api::{Error, Result};
use alluvium_pipeline::syntax::{self, ExprKind, Query};
use arrow::datatypes::DataType;
use datafusion::functions_aggregate::expr_fn::{count, first_value};
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Aggregate, Expr, FetchType, LogicalPlan, Operator, SkipType, SortExpr, Subquery, lit};

use super::{Binder, Column, Rows, Scope, expression, filter};
use crate::{Value, kernel};

impl Binder<'_> {
    /// The condition of WHERE. Its EXISTS and IN terms become semi and anti joins; anywhere else they are counted.
    pub(super) fn where_condition(&self, expr: &syntax::Expr, scope: &Scope) -> Result<Expr> {
        let (negated, term) = match &*expr.kind {
            ExprKind::Call(call) if call.name == "and" => {
                let terms =
                    call.args.iter().map(|term| self.where_condition(term, scope)).collect::<Result<Vec<_>>>()?;
                return Ok(crate::functions::balanced(terms, Expr::and));
            }
            ExprKind::Call(call) if call.name == "not" && call.args.len() == 1 => (true, &call.args[0]),
            _ => (false, expr),
        };
        let joined = match &*term.kind {
            ExprKind::Exists(query) => self.exists(query, scope, true),
            ExprKind::InQuery(value, query) => {
                // DataFusion's anti join minds NULLs only if it has one key.
                let as_join = !negated || !is_correlated(&self.query(query, Some(scope))?.plan);
                self.in_subquery(value, query, scope, as_join)
            }
            _ => {
                return Ok(self
                    .env
                    .condition(self.row_expression(expr, scope)?)
                    .map_err(|error| expr.span.blame(error))?
                    .expr);
            }
        };
        Ok(match joined.map_err(|error| expr.span.blame(error))?.expr {
            Expr::Exists(exists) => Expr::Exists(Exists { negated, ..exists }),
            Expr::InSubquery(test) => Expr::InSubquery(InSubquery { negated, ..test }),
            other => {
                if negated {
                    !other
                } else {
                    other
                }
            }
        })
    }

    pub(super) fn scalar_subquery(&self, query: &Query, scope: &Scope) -> Result<Value> {
        let rows = self.query(query, Some(scope))?;
        let [column] = &rows.shown().cloned().collect::<Vec<_>>()[..] else {
            return Err(Error::invalid("this subquery must give exactly one column"));
        };
        if let Some((input, order)) = first_row(&rows.plan).filter(|_| is_correlated(&rows.plan)) {
            let first = column.value.with(first_value(column.value.expr.clone(), order));
            let (plan, mut found) = self.summarise(input, &[first])?;
            return self.as_scalar(plan, found.remove(0));
        }
        if rows.plan.max_rows().is_none_or(|rows| rows > 1) {
            // Only a subquery that is known to give one row can become a join, as correlated ones and those of views do.
            let first = Value::new(first_value(column.value.expr.clone(), Vec::new()), column.value.data_type.clone());
            let (plan, found) = self.summarise(rows.plan, &[first, Value::new(count(lit(1)), DataType::Int64)])?;
            let only = kernel("only_row", (), found, column.value.data_type.clone(), |args| {
                let counts = args.array(1)?;
                match arrow::compute::max(arrow::array::AsArray::as_primitive::<arrow::datatypes::Int64Type>(&counts)) {
                    Some(2..) => Err(Error::failed("a subquery that stands for a value gave more than one row")),
                    _ => args.array(0),
                }
            });
            return self.as_scalar(plan, only);
        }
        self.as_scalar(rows.plan, column.value.clone())
    }

    pub(super) fn exists(&self, query: &Query, scope: &Scope, as_join: bool) -> Result<Value> {
        let plan = self.query(query, Some(scope))?.plan;
        Ok(Value::boolean(if as_join {
            Expr::Exists(Exists::new(subquery(plan), false))
        } else {
            self.has_rows(plan)?
        }))
    }

    pub(super) fn in_subquery(
        &self,
        value: &syntax::Expr,
        query: &Query,
        scope: &Scope,
        as_join: bool,
    ) -> Result<Value> {
        let value = self.expr(value, scope)?;
        let rows = self.query(query, Some(scope))?;
        let wanted = if rows.shown().count() > 1 { expression::fields(&value)? } else { vec![Column::bare("", value)] };
        if wanted.len() != rows.shown().count() {
            return Err(Error::invalid(format!(
                "{} values are looked for among {} columns",
                wanted.len(),
                rows.shown().count()
            )));
        }
        if let ([wanted], Some(column), true) = (&wanted[..], rows.shown().next(), as_join) {
            let (wanted, found) = self.env.comparable(wanted.value.clone(), column.value.clone())?;
            let plan = self.project(rows.plan.clone(), vec![Column::bare("", found)])?.plan;
            return Ok(Value::boolean(Expr::InSubquery(InSubquery::new(Box::new(wanted.expr), subquery(plan), false))));
        }
        // TRUE if a row is equal, otherwise NULL if a row might be.
        let equal = |rows: &Rows| {
            let pairs = wanted.iter().zip(rows.shown()).map(|(wanted, found)| {
                Ok(self.env.compare(scope.correlate(wanted.value.clone())?, Operator::Eq, found.value.clone())?.expr)
            });
            Ok::<_, Error>(conjunction(pairs.collect::<Result<Vec<_>>>()?).unwrap_or(lit(true)))
        };
        let is_found = self.has_rows(filter(rows.plan.clone(), equal(&rows)?)?)?;
        let again = self.query(query, Some(scope))?;
        let unknown = match (&wanted[..], again.shown().next()) {
            ([wanted], Some(column)) => {
                let has_null = self.has_rows(filter(again.plan.clone(), column.value.expr.clone().is_null())?)?;
                has_null.or(wanted
                    .value
                    .expr
                    .clone()
                    .is_null()
                    .and(self.has_rows(self.query(query, Some(scope))?.plan)?))
            }
            _ => wanted.iter().map(|wanted| wanted.value.expr.clone().is_null()).fold(lit(false), Expr::or),
        };
        Ok(Value::case(
            vec![(is_found, Value::literal(true)), (unknown, Value::null(&DataType::Boolean)?)],
            Value::literal(false),
        ))
    }

    fn has_rows(&self, plan: LogicalPlan) -> Result<Expr> {
        let (plan, mut found) = self.summarise(plan, &[Value::new(count(lit(1)), DataType::Int64)])?;
        Ok(self.as_scalar(plan, found.remove(0))?.expr.gt(lit(0_i64)))
    }

    fn summarise(&self, plan: LogicalPlan, aggregates: &[Value]) -> Result<(LogicalPlan, Vec<Value>)> {
        let (columns, exprs) = aggregates.iter().map(|value| self.name(value)).unzip();
        Ok((LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(plan), Vec::new(), exprs)?), columns))
    }

    fn as_scalar(&self, plan: LogicalPlan, value: Value) -> Result<Value> {
        let plan = self.project(plan, vec![Column::bare("", value.clone())])?.plan;
        Ok(value.with(Expr::ScalarSubquery(subquery(plan))))
    }
}

/// For a plan that ends in `LIMIT 1`, the rows that it chooses from and their order. An aggregate can do the same in a join.
fn first_row(plan: &LogicalPlan) -> Option<(LogicalPlan, Vec<SortExpr>)> {
    let LogicalPlan::Limit(limit) = plan else { return None };
    let (Ok(SkipType::Literal(0)), Ok(FetchType::Literal(Some(1)))) = (limit.get_skip_type(), limit.get_fetch_type())
    else {
        return None;
    };
    Some(match &*limit.input {
        LogicalPlan::Sort(sort) => (sort.input.as_ref().clone(), sort.expr.clone()),
        other => (other.clone(), Vec::new()),
    })
}

pub(super) fn is_correlated(plan: &LogicalPlan) -> bool {
    !plan.all_out_ref_exprs().is_empty()
}

pub(super) fn subquery(plan: LogicalPlan) -> Subquery {
    Subquery { outer_ref_columns: plan.all_out_ref_exprs(), subquery: Arc::new(plan), spans: Default::default() }
}
