//! Lambdas. The body is compiled once and computed over all the elements of a batch at a time.

use alluvium_core::{Result, rows};
use alluvium_syntax::ExprKind;
use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, ExprSchemable, Volatility};

use super::Binder;
use crate::binding::Lambda;
use crate::scope::{Column, Scope};
use crate::value::Formula;
use crate::{Kernel, Value};

impl Binder<'_> {
    /// The parameters have the types of `types`. The lambda may name fewer, or be a plain expression. `finish` casts its result.
    pub(crate) fn lambda(
        &self,
        expr: &alluvium_syntax::Expr,
        types: &[Value],
        scope: &Scope,
        finish: impl FnOnce(Value) -> Result<Value>,
    ) -> Result<Lambda> {
        let (names, body) = match &*expr.kind {
            ExprKind::Lambda(names, body) if names.len() <= types.len() => (&names[..], body),
            ExprKind::Lambda(..) => {
                return Err(expr
                    .span
                    .error(format!("expected a lambda with up to {} parameters, such as `x -> x + 1`", types.len())));
            }
            _ => (&[][..], expr),
        };
        let prefix = format!("p{}_", scope.depth);
        let named = |name: String, like: &Value| like.with(Value::column(&name, DataType::Null).expr);
        let mut inputs: Vec<_> =
            types.iter().enumerate().map(|(index, like)| named(format!("{prefix}{index}"), like)).collect();
        let parameters: Vec<_> =
            names.iter().zip(&inputs).map(|(name, input)| Column::bare(name, input.clone())).collect();
        let body = finish(self.expr(body, &Scope { depth: scope.depth + 1, ..scope.behind(&parameters) })?)
            .map_err(|error| expr.span.blame(error))?;

        let mut captured: Vec<Value> = Vec::new();
        let closed = body.expr.clone().transform_down(|expr| {
            let data_type = match &expr {
                Expr::Column(column) if !column.name.starts_with(&prefix) => scope.type_of(&expr),
                Expr::OuterReferenceColumn(field, _) => Some(field.data_type().clone()),
                Expr::AggregateFunction(_) | Expr::WindowFunction(_) => type_outside(&expr, scope),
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
        let mut random = None;
        closed.data.exists(|part| {
            random = if let Expr::ScalarFunction(call) = part {
                part.is_volatile_node().then(|| call.name().to_owned())
            } else {
                None
            };
            Ok(random.is_some())
        })?;
        if let Some(name) = random {
            // This argument stands for that function, and keeps DataFusion from computing the call once for all rows.
            let nothing = |args: &crate::kernel::Args| Ok(arrow::array::new_null_array(&DataType::Boolean, args.rows));
            captured.push(
                Kernel::new(&name, self.serial(), DataType::Boolean, Volatility::Volatile, nothing).call(Vec::new()),
            );
        }
        inputs.extend(captured.iter().enumerate().map(|(index, value)| named(format!("captured{index}"), value)));
        let formula = Formula::new(&body.with(closed.data), &inputs).map_err(|_| {
            expr.span
                .error("a lambda cannot hold a subquery, or an aggregate or a window function of its parameters")
                .with_help("compute that in a subquery first")
        })?;
        Ok(Lambda { body: formula, returns: Value::null(&body.data_type)?.with_facet(body.facet), captured })
    }
}

/// The type of an expression that reads only columns of the scope around the lambda.
fn type_outside(expr: &Expr, scope: &Scope) -> Option<DataType> {
    let field = |column: &datafusion::common::Column| {
        Some(rows::field(&column.name, scope.type_of(&Expr::Column(column.clone()))?))
    };
    let fields = expr.column_refs().into_iter().map(field).collect::<Option<Vec<_>>>()?;
    expr.get_type(&DFSchema::try_from(rows::schema(fields)).ok()?).ok()
}
