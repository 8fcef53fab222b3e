//! Lambdas. The body is compiled once and computed over all the elements of a batch at a time.

use alluvium_api::{Result, rows};
use alluvium_pipeline::syntax::{self, ExprKind};
use arrow::array::{ArrayRef, UInt64Array};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, Volatility};

use super::{Binder, Column, Scope};
use crate::row::{Compiled, compile};
use crate::{Kernel, Value, lists};

#[derive(Clone)]
pub(crate) struct Lambda {
    body: Compiled,
    /// The parameters, then the captured values.
    schema: SchemaRef,
    pub returns: DataType,
    /// The values of the row that the body uses. They must be passed to the kernel.
    pub captured: Vec<Value>,
    /// Tells this lambda from any other.
    pub detail: String,
}

impl Binder<'_> {
    /// The lambda may name fewer parameters than `types`. `finish` casts its result.
    pub(crate) fn lambda(
        &self,
        expr: &syntax::Expr,
        types: &[DataType],
        scope: &Scope,
        finish: impl FnOnce(Value) -> Result<Value>,
    ) -> Result<Lambda> {
        let (names, body) = match &*expr.kind {
            ExprKind::Lambda(names, body) if names.len() <= types.len() => (names, body),
            _ => {
                return Err(expr
                    .span
                    .error(format!("expected a lambda with up to {} parameters, such as `x -> x + 1`", types.len())));
            }
        };
        let prefix = format!("p{}_", scope.depth);
        let mut fields: Vec<_> = types
            .iter()
            .enumerate()
            .map(|(index, data_type)| rows::field(format!("{prefix}{index}"), data_type.clone()))
            .collect();
        let parameters: Vec<_> = names
            .iter()
            .zip(&fields)
            .map(|(name, field)| Column::bare(name, Value::column(field.name(), field.data_type().clone())))
            .collect();
        let body = finish(self.expr(body, &Scope { depth: scope.depth + 1, ..scope.behind(&parameters) })?)
            .map_err(|error| expr.span.blame(error))?;

        let mut captured: Vec<Value> = Vec::new();
        let closed = body.expr.transform_down(|expr| {
            let data_type = match &expr {
                Expr::Column(column) if !column.name.starts_with(&prefix) => scope.type_of(&expr),
                Expr::OuterReferenceColumn(field, _) => Some(field.data_type().clone()),
                // The view planner must see that the query reads the clock.
                Expr::ScalarFunction(call) if call.name() == Kernel::CLOCK => Some(rows::timestamp()),
                _ => None,
            };
            let Some(data_type) = data_type else { return Ok(Transformed::no(expr)) };
            let index = captured.iter().position(|known| known.expr == expr).unwrap_or_else(|| {
                captured.push(Value::new(expr, data_type.clone()));
                captured.len() - 1
            });
            Ok(Transformed::new(
                Value::column(&format!("captured{index}"), data_type).expr,
                true,
                TreeNodeRecursion::Jump,
            ))
        })?;
        if closed.data.is_volatile() {
            // This argument keeps DataFusion from computing the call once for all rows.
            let nothing = |args: &crate::kernel::Args| Ok(arrow::array::new_null_array(&DataType::Boolean, args.rows));
            captured.push(
                Kernel::new("chance", self.serial(), DataType::Boolean, Volatility::Volatile, nothing).call(Vec::new()),
            );
        }
        fields.extend(
            captured
                .iter()
                .enumerate()
                .map(|(index, value)| rows::field(format!("captured{index}"), value.data_type.clone())),
        );
        let schema = rows::schema(fields);
        let compiled = compile(&closed.data, &DFSchema::try_from(schema.clone())?).map_err(|_| {
            expr.span
                .error("a lambda cannot hold an aggregate, a window function or a subquery")
                .with_help("compute that in a subquery first")
        })?;
        Ok(Lambda { body: compiled, schema, returns: body.data_type, captured, detail: format!("{:?}", closed.data) })
    }
}

impl Lambda {
    /// `rows` says which row of `captured` each set of parameters belongs to.
    pub fn apply(&self, parameters: &[ArrayRef], captured: &[ArrayRef], rows: &UInt64Array) -> Result<ArrayRef> {
        let captured = captured.iter().take(self.captured.len()).map(|values| lists::take(values, rows));
        let columns = parameters.iter().cloned().map(Ok).chain(captured).collect::<Result<_>>()?;
        rows::conform(
            &self.body.evaluate(&rows::batch(&self.schema, columns, rows.len())?)?,
            &self.returns,
            rows::Pairing::ByPosition,
        )
    }
}
