//! Putting DataFusion plans together, and holding their rows.

use std::sync::Arc;

use alluvium_core::{Batches, Result, rows};
use alluvium_sql::Value;
use arrow::datatypes::{DataType, Field, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::{Column, JoinConstraint, JoinType, NullEquality, UnnestOptions};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{self as df, Expr, LogicalPlan, LogicalPlanBuilder, SortExpr, lit};

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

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
    let own = provider.schema();
    let places: HashMap<_, _> = own.fields().iter().enumerate().map(|(place, field)| (field.name(), place)).collect();
    let read: Option<Vec<_>> = names.iter().map(|name| places.get(name).copied()).collect();
    let read = read.map(|read| read.into_iter().sorted().collect());
    let plan = LogicalPlanBuilder::scan("input", provider_as_source(provider), read)?.build()?;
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

/// As [`select`], with NULL for a column that the input lacks.
pub(crate) fn padded(input: LogicalPlan, fields: &[Field]) -> Result<LogicalPlan> {
    let own: HashSet<_> = input.schema().fields().iter().map(|field| field.name().clone()).collect();
    let value = |field: &Field| match own.contains(field.name()) {
        true => Ok(column(field.name())),
        false => Ok(Value::null(field.data_type())?.expr),
    };
    let exprs = fields.iter().map(value).collect::<Result<Vec<_>>>()?;
    project(input, exprs, fields)
}

/// CASE with one condition.
pub(crate) fn either(condition: Expr, then: Expr, otherwise: Expr) -> Expr {
    Value::case(vec![(condition, Value::new(then, DataType::Null))], Value::new(otherwise, DataType::Null)).expr
}

/// The value where the condition holds, and otherwise NULL.
pub(crate) fn only_if(condition: Expr, value: Expr, data_type: &DataType) -> Result<Expr> {
    Ok(either(condition, value, Value::null(data_type)?.expr))
}

/// Adds the results of window functions, which have the same partitions and order.
pub(crate) fn window(input: LogicalPlan, calls: &[Expr]) -> Result<LogicalPlan> {
    if calls.is_empty() {
        return Ok(input);
    }
    Ok(LogicalPlan::Window(df::Window::try_new(calls.to_vec(), Arc::new(input))?))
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

/// Gives each left row the other columns of the right row with its keys, which are named as [`twin`] names them there.
pub(crate) fn attach(left: LogicalPlan, right: LogicalPlan, keys: &[String]) -> Result<LogicalPlan> {
    let on = keys.iter().map(|key| (column(key), column(&twin(key)))).collect();
    let how = Join { left: 0, right: 0, kind: JoinType::Inner, on, filter: None, nulls: NullEquality::NullEqualsNull };
    join(&how, left, right)
}

/// A second name for a column.
pub(crate) fn twin(name: &str) -> String {
    format!("{name}_twin")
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

pub(crate) fn numbered(columns: &[Field]) -> SchemaRef {
    rows::schema(columns.iter().enumerate().map(|(index, field)| rows::field(place(index), field.data_type().clone())))
}
