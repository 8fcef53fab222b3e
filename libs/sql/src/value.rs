//! A DataFusion expression together with its Spark type.

use std::sync::Arc;

use alluvium_core::{Error, Result, rows};
use alluvium_syntax::{Facet, Unit};
use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::expr::Case;
use datafusion::logical_expr::{Expr, lit};

use crate::compiled::Compiled;
use crate::types;

pub(crate) const CLOCK: &str = "current_timestamp";

#[derive(Debug, Clone)]
pub struct Value {
    pub expr: Expr,
    pub data_type: DataType,
    pub facet: Facet,
}

impl Value {
    pub fn new(expr: Expr, data_type: DataType) -> Self {
        Self { expr, data_type, facet: Facet::Plain }
    }

    pub fn literal(value: impl Into<ScalarValue>) -> Self {
        let value = value.into();
        Self::new(lit(value.clone()), value.data_type())
    }

    pub fn null(data_type: &DataType) -> Result<Self> {
        Ok(Self::literal(ScalarValue::try_new_null(data_type)?))
    }

    pub fn column(name: &str, data_type: DataType) -> Self {
        Self::new(Expr::Column(datafusion::common::Column::new_unqualified(name)), data_type)
    }

    pub fn boolean(expr: Expr) -> Self {
        Self::new(expr, DataType::Boolean)
    }

    /// The first branch whose condition is TRUE. Only that one is computed. All must be of one type.
    pub fn case(branches: Vec<(Expr, Value)>, otherwise: Value) -> Self {
        let Some((_, first)) = branches.first() else { return otherwise };
        let is_null = otherwise.expr.as_literal().is_some_and(ScalarValue::is_null);
        let facet = if is_null && otherwise.facet == Facet::Plain { first.facet.clone() } else { otherwise.facet };
        let branches = branches.into_iter().map(|(when, then)| (Box::new(when), Box::new(then.expr))).collect();
        let expr = Expr::Case(Case::new(None, branches, Some(Box::new(otherwise.expr))));
        Self { expr, data_type: otherwise.data_type, facet }
    }

    /// The same kind of value, computed another way.
    pub(crate) fn with(&self, expr: Expr) -> Self {
        let facet = if let Expr::Column(_) = expr { types::of_column(&self.facet) } else { self.facet.clone() };
        Self { expr, data_type: self.data_type.clone(), facet }
    }

    /// For an interval, the units of its type, if they are not all that it could have.
    pub(crate) fn units(&self) -> Option<(Unit, Unit)> {
        if let Facet::Units(first, last) = self.facet { Some((first, last)) } else { None }
    }

    pub(crate) fn with_units(self, units: Option<(Unit, Unit)>) -> Self {
        Self { facet: units.map_or(Facet::Plain, |(first, last)| Facet::Units(first, last)), ..self }
    }

    pub fn type_name(&self) -> String {
        types::type_name(&self.data_type, &self.facet, false)
    }

    pub(crate) fn reads_clock(&self) -> bool {
        let is_clock = |expr: &Expr| Ok(matches!(expr, Expr::ScalarFunction(call) if call.name() == CLOCK));
        self.expr.exists(is_clock).unwrap_or(true)
    }

    pub(crate) fn is_time_alone(&self) -> bool {
        self.reads_clock() && !varies_by_row(&self.expr)
    }

    /// The value as one row, if it is the same for all rows and at all times.
    pub fn constant(&self) -> Result<Option<ArrayRef>> {
        if varies_by_row(&self.expr) || self.reads_clock() { Ok(None) } else { self.compute_once().map(Some) }
    }

    /// Computes a value that needs no row.
    pub(crate) fn compute_once(&self) -> Result<ArrayRef> {
        if let Expr::Literal(value, _) = &self.expr {
            return Ok(value.to_array()?);
        }
        let compiled = Compiled::new(&self.expr, &DFSchema::empty())
            .map_err(|_| Error::invalid("a subquery cannot be used here"))?;
        compiled.evaluate(&rows::batch(&Arc::new(Schema::empty()), Vec::new(), 1)?)
    }

    pub(crate) fn mismatch(&self, wanted: &str) -> Error {
        Error::invalid(format!("expected {wanted}, but this is {}", self.type_name()))
    }
}

pub(crate) fn varies_by_row(expr: &Expr) -> bool {
    let varies = |expr: &Expr| {
        use Expr::*;
        Ok(expr.is_volatile_node()
            || crate::exprs::is_subquery(expr)
            || matches!(expr, Column(_) | OuterReferenceColumn(..) | AggregateFunction(_) | WindowFunction(_)))
    };
    expr.exists(varies).unwrap_or(true)
}

/// An expression that a kernel computes from arrays of its own.
#[derive(Clone)]
pub(crate) struct Formula {
    body: Compiled,
    inputs: SchemaRef,
    returns: DataType,
    /// Tells it from any other.
    detail: String,
}

impl Formula {
    /// What stands for one of the arrays, which has the type of `like`.
    pub fn input(index: usize, like: &Value) -> Value {
        like.with(Value::column(&format!("input{index}"), DataType::Null).expr)
    }

    /// `inputs` are the columns that `body` may read.
    pub fn new(body: &Value, inputs: &[Value]) -> Result<Self> {
        let field = |input: &Value| rows::field(input.expr.schema_name().to_string(), input.data_type.clone());
        let inputs = rows::schema(inputs.iter().map(field));
        let compiled = Compiled::new(&body.expr, &DFSchema::try_from(inputs.clone())?)?;
        Ok(Self { body: compiled, inputs, returns: body.data_type.clone(), detail: format!("{:?}", body.expr) })
    }

    pub fn compute(&self, inputs: Vec<ArrayRef>, rows: usize) -> Result<ArrayRef> {
        let result = self.body.evaluate(&rows::batch(&self.inputs, inputs, rows)?)?;
        rows::conform(&result, &self.returns, rows::Pairing::ByPosition)
    }
}

impl std::fmt::Debug for Formula {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.detail)
    }
}
