//! Putting DataFusion plans together, and holding their rows.

use std::sync::Arc;

use alluvium_api::flight::Batches;
use alluvium_api::{Result, rows};
use arrow::datatypes::{DataType, Field, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::{Column, JoinConstraint, JoinType, UnnestOptions};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{self as df, Expr, LogicalPlan, LogicalPlanBuilder, SortExpr, lit};

use crate::graph::Join;
use crate::{Host, Rows, SIGN};

pub(crate) fn column(name: &str) -> Expr {
    Expr::Column(Column::new_unqualified(name))
}

pub(crate) fn columns(fields: &[Field]) -> Vec<Expr> {
    fields.iter().map(|field| column(field.name())).collect()
}

pub(crate) fn named(names: &[String]) -> Vec<Expr> {
    names.iter().map(|name| column(name)).collect()
}

pub(crate) fn sign() -> Expr {
    column(SIGN)
}

pub(crate) fn with_sign(fields: &[Field]) -> Vec<Field> {
    fields.iter().cloned().chain([rows::field(SIGN, DataType::Int64)]).collect()
}

/// The provider's columns that are called `names`, as `fields`.
pub(crate) fn scan(provider: Arc<dyn TableProvider>, names: &[String], fields: &[Field]) -> Result<LogicalPlan> {
    let plan = LogicalPlanBuilder::scan("input", provider_as_source(provider), None)?.build()?;
    project(plan, names.iter().map(|name| Expr::Column(Column::new(Some("input"), name))), fields)
}

/// Computes each of `fields` by the expression in its place.
pub(crate) fn project(
    input: LogicalPlan,
    exprs: impl IntoIterator<Item = Expr>,
    fields: &[Field],
) -> Result<LogicalPlan> {
    let name =
        |(expr, field): (Expr, &Field)| if expr == column(field.name()) { expr } else { expr.alias(field.name()) };
    let exprs = exprs.into_iter().zip(fields).map(name).collect();
    Ok(LogicalPlan::Projection(df::Projection::try_new(exprs, Arc::new(input))?))
}

pub(crate) fn select(input: LogicalPlan, fields: &[Field]) -> Result<LogicalPlan> {
    project(input, columns(fields), fields)
}

/// `fields` of the input, followed by this sign.
pub(crate) fn signed(input: LogicalPlan, fields: &[Field], sign: Expr) -> Result<LogicalPlan> {
    project(input, columns(fields).into_iter().chain([sign]), &with_sign(fields))
}

/// The change that leads from the rows of `old` to those of `new`.
pub(crate) fn difference(new: LogicalPlan, old: LogicalPlan, fields: &[Field]) -> Result<LogicalPlan> {
    union(vec![signed(new, fields, lit(1_i64))?, signed(old, fields, lit(-1_i64))?])
}

/// The rows that a change inserts.
pub(crate) fn inserted(change: LogicalPlan, fields: &[Field]) -> Result<LogicalPlan> {
    select(filter(change, sign().gt(lit(0_i64)))?, fields)
}

pub(crate) fn filter(input: LogicalPlan, condition: Expr) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Filter(df::Filter::try_new(condition, Arc::new(input))?))
}

/// There must be at least one input.
pub(crate) fn union(mut inputs: Vec<LogicalPlan>) -> Result<LogicalPlan> {
    if inputs.len() == 1 {
        return Ok(inputs.remove(0));
    }
    Ok(LogicalPlan::Union(df::Union::try_new_with_loose_types(inputs.into_iter().map(Arc::new).collect())?))
}

pub(crate) fn sort(input: LogicalPlan, order: &[SortExpr]) -> LogicalPlan {
    if order.is_empty() {
        return input;
    }
    LogicalPlan::Sort(df::Sort { expr: order.to_vec(), input: Arc::new(input), fetch: None })
}

pub(crate) fn explode(input: LogicalPlan, name: &str, options: &UnnestOptions) -> Result<LogicalPlan> {
    Ok(LogicalPlanBuilder::from(input)
        .unnest_column_with_options(Column::new_unqualified(name), options.clone())?
        .build()?)
}

pub(crate) fn aggregate(input: LogicalPlan, keys: &[String], aggregates: Vec<Expr>) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Aggregate(df::Aggregate::try_new(Arc::new(input), named(keys), aggregates)?))
}

pub(crate) fn join(join: &Join, left: LogicalPlan, right: LogicalPlan) -> Result<LogicalPlan> {
    let needs_condition = join.on.is_empty() && join.kind != JoinType::Inner;
    let filter = join.filter.clone().or(needs_condition.then(|| lit(true)));
    let (left, right, on) = (Arc::new(left), Arc::new(right), join.on.clone());
    Ok(LogicalPlan::Join(df::Join::try_new(left, right, on, filter, join.kind, JoinConstraint::On, join.nulls, false)?))
}

/// Rows that have been computed, with the names that plans know their columns by.
#[derive(Clone)]
pub(crate) struct Table {
    pub rows: Arc<dyn Rows>,
    pub columns: Vec<Field>,
}

impl Table {
    pub async fn of(host: &dyn Host, plan: &LogicalPlan) -> Result<Self> {
        let fields = plan.schema().fields().iter();
        let columns: Vec<_> = fields.map(|field| rows::field(field.name(), field.data_type().clone())).collect();
        Self::hold(host, host.run(plan, numbered(&columns)).await?, columns).await
    }

    pub async fn hold(host: &dyn Host, rows: Batches, columns: Vec<Field>) -> Result<Self> {
        Ok(Self { rows: host.hold(numbered(&columns), rows).await?, columns })
    }

    pub fn is_empty(&self) -> bool {
        self.rows.count() == 0
    }

    pub fn plan(&self) -> Result<LogicalPlan> {
        scan(self.rows.clone(), &(0..self.columns.len()).map(place).collect::<Vec<_>>(), &self.columns)
    }
}

/// The name of a column that is held or stored. It differs from every name in a plan, which keeps those unambiguous.
pub(crate) fn place(index: usize) -> String {
    format!("f{index}")
}

fn numbered(columns: &[Field]) -> SchemaRef {
    rows::schema(columns.iter().enumerate().map(|(index, field)| rows::field(place(index), field.data_type().clone())))
}
