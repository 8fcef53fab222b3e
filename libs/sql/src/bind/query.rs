//! Whole queries: VALUES, set operations, ORDER BY and LIMIT.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use alluvium_core::{Error, Result, rows};
use alluvium_syntax::{Body, Query, SetOperator};
use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::functions_aggregate::expr_fn::sum;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Union, lit};

use super::{Binder, Rows, filter, plans};
use crate::scope::{Column, Scope};
use crate::{Value, functions};

impl Binder<'_> {
    /// The names of the scans of VALUES that would be different if they were bound again.
    pub const TIMED_VALUES: &'static str = "timed_values";
    pub const RANDOM_VALUES: &'static str = "random_values";

    pub(super) fn query(&self, query: &Query, outer: Option<&Scope>) -> Result<Rows> {
        let bind = || match &query.recursion {
            Some(recursion) => self.recursive(query, recursion, outer),
            None => self.unblamed_query(query, outer),
        };
        let rows = match query.uses.as_ref().filter(|uses| uses.load(Ordering::Relaxed) > 1) {
            Some(uses) => self.shared(Arc::as_ptr(uses) as usize, bind),
            None => bind(),
        };
        rows.map_err(|error| query.span.blame(error))
    }

    fn unblamed_query(&self, query: &Query, outer: Option<&Scope>) -> Result<Rows> {
        let rows = match &*query.body {
            Body::Select(select) => return self.limited(self.select(select, &query.order_by, outer)?, query),
            Body::Values(rows) => self.values(rows, outer)?,
            Body::Nested(inner) => self.query(inner, outer)?,
            Body::Set { operator, all, inputs } => {
                let inputs = inputs.iter().map(|input| self.query(input, outer)).collect::<Result<Vec<_>>>()?;
                self.set_operation(*operator, *all, inputs)?
            }
        };
        self.ordered_and_limited(rows, query, outer)
    }

    pub(super) fn ordered_and_limited(&self, rows: Rows, query: &Query, outer: Option<&Scope>) -> Result<Rows> {
        self.limited(self.sorted(rows, &query.order_by, outer)?, query)
    }

    fn limited(&self, mut rows: Rows, query: &Query) -> Result<Rows> {
        let count = |expr: &Option<alluvium_syntax::Expr>| expr.as_ref().map(|expr| self.count(expr)).transpose();
        if count(&query.limit)? == Some(0) {
            rows.plan = filter(rows.plan, lit(false))?;
        } else if query.limit.is_some() || query.offset.is_some() {
            if !matches!(rows.plan, LogicalPlan::Sort(_)) {
                let order = self.order_of(&mut rows.plan)?;
                rows.plan = super::select::sort(rows.plan, order);
            }
            rows.plan = LogicalPlanBuilder::from(rows.plan)
                .limit(count(&query.offset)?.unwrap_or(0), count(&query.limit)?)?
                .build()?;
        }
        Ok(rows)
    }

    pub(super) fn count(&self, expr: &alluvium_syntax::Expr) -> Result<usize> {
        usize::try_from(self.whole_number(expr)?).map_err(|_| expr.span.error("this number cannot be negative"))
    }

    pub(super) fn whole_number(&self, expr: &alluvium_syntax::Expr) -> Result<i64> {
        let value = self.env.implicit(self.expr(expr, &Scope::default())?, &DataType::Int64)?.constant()?;
        value
            .and_then(|value| value.as_primitive::<Int64Type>().iter().next()?)
            .ok_or_else(|| expr.span.error("expected a constant whole number"))
    }

    fn sorted(&self, mut rows: Rows, order_by: &[alluvium_syntax::SortKey], outer: Option<&Scope>) -> Result<Rows> {
        let shown: Vec<_> = rows.shown().cloned().collect();
        let keys = self.sort_keys(order_by, &shown, &Scope::new(&[], outer))?;
        rows.plan = super::select::sort(rows.plan, keys);
        Ok(rows)
    }

    fn values(&self, rows: &[Vec<alluvium_syntax::Expr>], outer: Option<&Scope>) -> Result<Rows> {
        let width = rows[0].len();
        if let Some(odd) = rows.iter().find(|row| row.len() != width) {
            return Err(odd[0].span.error(format!("this row has {} values, but the first has {width}", odd.len())));
        }
        let (scope, mut all) = (Scope::new(&[], outer), Vec::new());
        for index in 0..width {
            let value = |row: &Vec<alluvium_syntax::Expr>| match &*row[index].kind {
                alluvium_syntax::ExprKind::Named(value, _) => self.row_expression(value, &scope),
                _ => self.row_expression(&row[index], &scope),
            };
            let name = if let alluvium_syntax::ExprKind::Named(_, name) = &*rows[0][index].kind {
                name.clone()
            } else {
                format!("col{}", index + 1)
            };
            all.push((name, self.env.unify(rows.iter().map(value).collect::<Result<_>>()?)?));
        }
        let needs_rows = |value: &Value| {
            value.expr.contains_outer() || crate::exprs::contains(&value.expr, crate::exprs::is_subquery)
        };
        if all.iter().flat_map(|(_, values)| values).any(needs_rows) {
            let row = |row: usize| {
                let columns = all.iter().map(|(name, values)| Column::bare(name, values[row].clone())).collect();
                self.project(LogicalPlanBuilder::empty(true).build()?, columns)
            };
            return self.union((0..rows.len()).map(row).collect::<Result<_>>()?);
        }
        let (mut fields, mut columns, mut facets, mut scan) = (Vec::new(), Vec::new(), Vec::new(), "values");
        for (index, (name, values)) in all.into_iter().enumerate() {
            if values.iter().any(Value::reads_clock) {
                scan = Self::TIMED_VALUES;
            } else if scan != Self::TIMED_VALUES && values.iter().any(|value| value.expr.is_volatile()) {
                scan = Self::RANDOM_VALUES;
            }
            facets.push(crate::facets::merged(&values, &values[0].data_type)?);
            let cells = values.iter().map(Value::compute_once).collect::<Result<Vec<_>>>()?;
            columns.push(arrow::compute::concat(&cells.iter().map(AsRef::as_ref).collect::<Vec<_>>())?);
            fields.push(rows::field(name, columns[index].data_type().clone()));
        }
        let batch = RecordBatch::try_new(rows::schema(fields), columns)?;
        let mut rows = self.scan(scan, Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?), false)?;
        rows.columns.iter_mut().zip(facets).for_each(|(column, facet)| column.value.facet = facet);
        Ok(rows)
    }

    pub(super) fn scan(
        &self,
        name: &str,
        provider: Arc<dyn datafusion::catalog::TableProvider>,
        has_metadata: bool,
    ) -> Result<Rows> {
        let plan = LogicalPlanBuilder::scan(name, provider_as_source(provider), None)?.build()?;
        let column =
            |(qualifier, field): (Option<&datafusion::common::TableReference>, &arrow::datatypes::FieldRef)| {
                let own = Expr::Column(datafusion::common::Column::new(qualifier.cloned(), field.name()));
                let mut column = Column::bare(field.name(), Value::stored(own, field)?);
                if (has_metadata && column.name == "_metadata") || alluvium_core::rows::CARRIED.contains(&&*column.name)
                {
                    column.visibility = crate::scope::Visibility::Hidden;
                }
                Ok(column)
            };
        let columns = plan.schema().iter().map(column).collect::<Result<_>>()?;
        self.project(plan, columns)
    }

    fn set_operation(&self, operator: SetOperator, all: bool, mut inputs: Vec<Rows>) -> Result<Rows> {
        if operator == SetOperator::Union {
            let rows = self.union(inputs)?;
            return if all { Ok(rows) } else { self.distinct(rows) };
        }
        // Each distinct row is counted on both sides, and then given as often as the operator says.
        for (side, rows) in inputs.iter_mut().enumerate() {
            rows.columns.extend([0, 1].map(|counted| Column::bare("", Value::literal(i64::from(side == counted)))));
        }
        let Rows { plan, mut columns } = self.union(inputs)?;
        let counted = columns.split_off(columns.len() - 2);
        let (counts, sums): (Vec<_>, _) =
            counted.iter().map(|column| self.name(&column.value.with(sum(column.value.expr.clone())))).unzip();
        let Rows { plan, columns } = self.grouped_by_all(Rows { plan, columns }, sums)?;
        let (left, right) = (counts[0].expr.clone(), counts[1].expr.clone());
        let times = match (operator, all) {
            (SetOperator::Intersect, false) => {
                return Ok(Rows { plan: filter(plan, left.gt(lit(0_i64)).and(right.gt(lit(0_i64))))?, columns });
            }
            (_, false) => return Ok(Rows { plan: filter(plan, right.eq(lit(0_i64)))?, columns }),
            (SetOperator::Intersect, true) => Value::case(vec![(left.lt(right), counts[0].clone())], counts[1].clone()),
            (_, true) => counts[0].with(left - right),
        };
        let mut rows = Rows { plan, columns };
        self.explode(&mut rows.plan, functions::repeated(Value::literal(true), times), false)?;
        Ok(rows)
    }

    /// As in Spark, the types widen from the left: `7 UNION 1.5D UNION 'a'` has '7.0'.
    pub(super) fn union(&self, inputs: Vec<Rows>) -> Result<Rows> {
        let first: Vec<_> = inputs[0].shown().cloned().collect();
        if let Some(odd) = inputs.iter().find(|rows| rows.shown().count() != first.len()) {
            return Err(Error::invalid(format!(
                "the two sides have {} and {} columns",
                first.len(),
                odd.shown().count()
            )));
        }
        let (mut columns, mut exprs) = (Vec::new(), vec![Vec::new(); inputs.len()]);
        for (index, column) in first.iter().enumerate() {
            let (mut values, mut common) = (Vec::new(), DataType::Null);
            let mut widen = || {
                for next in inputs.iter().filter_map(|rows| rows.shown().nth(index)) {
                    let wider = self.env.widest([&common, &next.value.data_type])?;
                    let from = if wider == common { values.len() } else { 0 };
                    values.push(next.value.clone());
                    for value in &mut values[from..] {
                        *value = self.env.cast(value.clone(), &wider)?;
                    }
                    common = wider;
                }
                Ok::<_, Error>(())
            };
            widen().map_err(|error| error.context(format!("column `{}`", column.name)))?;
            let given: Vec<_> = inputs.iter().filter_map(|rows| Some(rows.shown().nth(index)?.value.clone())).collect();
            let own = self.name(&Value { facet: crate::facets::merged(&given, &common)?, ..Value::null(&common)? }).0;
            exprs
                .iter_mut()
                .zip(values)
                .for_each(|(exprs, value)| exprs.push(value.expr.alias(own.expr.schema_name().to_string())));
            columns.push(Column::bare(&column.name, own));
        }
        let inputs = inputs.into_iter().zip(exprs).map(|(rows, exprs)| plans::project(rows.plan, exprs));
        let plan = match inputs.collect::<Result<Vec<_>>>()? {
            mut only if only.len() == 1 => only.remove(0),
            all => LogicalPlan::Union(Union::try_new_with_loose_types(all.into_iter().map(Arc::new).collect())?),
        };
        Ok(Rows { plan, columns })
    }

    /// Hidden columns are dropped.
    pub(super) fn distinct(&self, rows: Rows) -> Result<Rows> {
        self.grouped_by_all(rows, Vec::new())
    }

    fn grouped_by_all(&self, rows: Rows, mut aggregates: Vec<Expr>) -> Result<Rows> {
        let (mut columns, mut plan): (Vec<_>, _) = (rows.shown().cloned().collect(), rows.plan);
        let values: Vec<_> = columns.iter().map(|column| column.value.clone()).collect();
        values.iter().try_for_each(|value| value.as_key().map(drop))?;
        let (keys, shown) = self.add_keys(&mut plan, &values, &mut aggregates)?;
        columns.iter_mut().zip(shown).for_each(|(column, value)| column.value = value);
        Ok(Rows { plan: plans::aggregate(plan, keys, aggregates)?, columns })
    }
}
