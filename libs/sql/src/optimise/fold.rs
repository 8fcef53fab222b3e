//! The rule that takes the place of DataFusion's simplifier.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{merge_schema, split_binary, split_conjunction};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Operator, binary_expr, lit};
use datafusion::optimizer::optimizer::ApplyOrder;
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

use crate::Value;
use crate::functions::balanced;

/// Computes constants, and brings conditions into the forms by which files are skipped and joins find their keys.
#[derive(Debug)]
pub(super) struct Fold;

impl OptimizerRule for Fold {
    fn name(&self) -> &str {
        "fold"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        // Two calls might become the same, and DataFusion would then try to compute them outside the window.
        if matches!(plan, LogicalPlan::Window(_)) {
            return Ok(Transformed::no(plan));
        }
        let (schema, names) = (merge_schema(&plan.inputs()), NamePreserver::new(&plan));
        plan.map_expressions(|expr| {
            if matches!(expr, Expr::Column(_)) {
                return Ok(Transformed::no(expr));
            }
            let name = names.save(&expr);
            Ok(fold_all(expr, &schema)?.update_data(|expr| name.restore(expr)))
        })
    }
}

fn fold_all(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    expr.transform_up(|expr| Ok(fold(&expr, schema).map_or(Transformed::no(expr), Transformed::yes)))
}

pub(crate) fn folded(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    Ok(fold_all(expr, schema)?.data)
}

/// The parts of the expression have been folded.
fn fold(expr: &Expr, schema: &DFSchema) -> Option<Expr> {
    let truth = |expr: &Expr| if let Some(ScalarValue::Boolean(truth)) = expr.as_literal() { *truth } else { None };
    match expr {
        _ if is_constant(expr) => {
            // One that fails stays, since no row may ever reach it.
            let value = Value::new(expr.clone(), DataType::Null).compute_once().ok()?;
            ScalarValue::try_from_array(&value, 0).ok().map(lit)
        }
        Expr::Not(inner) => match &**inner {
            Expr::Not(twice) => Some(*twice.clone()),
            Expr::IsNull(value) => Some(value.clone().is_not_null()),
            Expr::BinaryExpr(pair) if pair.op.supports_propagation() => {
                Some(binary_expr(*pair.left.clone(), pair.op.negate()?, *pair.right.clone()))
            }
            _ => None,
        },
        Expr::BinaryExpr(pair) if matches!(pair.op, Operator::And | Operator::Or) => {
            let neutral = pair.op == Operator::And;
            match (truth(&pair.left), truth(&pair.right)) {
                (Some(left), _) => Some(if left == neutral { *pair.right.clone() } else { lit(left) }),
                (_, Some(right)) if right == neutral => Some(*pair.left.clone()),
                _ if neutral || expr.is_volatile() => None,
                _ => with_common_terms_first(expr),
            }
        }
        Expr::BinaryExpr(pair) if pair.op.supports_propagation() => {
            let (value, operator, constant) = match (pair.left.as_literal(), pair.right.as_literal()) {
                (None, Some(constant)) => (&pair.left, pair.op, constant),
                (Some(constant), None) => (&pair.right, pair.op.swap()?, constant),
                _ => return None,
            };
            let (value, [constant]) =
                without_widening(value, [constant], schema).map(|(value, mut all)| (value, [all.remove(0)]))?;
            Some(binary_expr(value, operator, constant))
        }
        Expr::InList(test) => {
            let constants = test.list.iter().map(Expr::as_literal).collect::<Option<Vec<_>>>()?;
            without_widening(&test.expr, constants, schema)
                .map(|(value, constants)| value.in_list(constants, test.negated))
        }
        _ => None,
    }
}

fn is_constant(expr: &Expr) -> bool {
    use Expr::*;
    let is_computed = matches!(
        expr,
        ScalarFunction(_)
            | BinaryExpr(_)
            | Cast(_)
            | TryCast(_)
            | Case(_)
            | InList(_)
            | Not(_)
            | IsNull(_)
            | IsNotNull(_)
            | IsNotTrue(_)
            | IsNotFalse(_)
    );
    let mut has_variable = false;
    let _ = expr.apply_children(|child| {
        has_variable |= child.as_literal().is_none();
        Ok(TreeNodeRecursion::Continue)
    });
    is_computed && !has_variable && !expr.is_volatile_node()
}

/// An integer that was widened to meet constants, and those in its own type.
fn without_widening<'a>(
    value: &Expr,
    constants: impl IntoIterator<Item = &'a ScalarValue>,
    schema: &DFSchema,
) -> Option<(Expr, Vec<Expr>)> {
    let Expr::Cast(cast) = value else { return None };
    let (own, wide) = (cast.expr.get_type(schema).ok()?, value.get_type(schema).ok()?);
    let is_widened =
        own.is_signed_integer() && wide.is_signed_integer() && own.primitive_width() < wide.primitive_width();
    let narrow = |constant: &ScalarValue| is_widened.then(|| constant.cast_to(&own).ok().map(lit)).flatten();
    Some((*cast.expr.clone(), constants.into_iter().map(narrow).collect::<Option<_>>()?))
}

/// `(a AND b) OR (a AND c)` as `a AND (b OR c)`.
fn with_common_terms_first(either: &Expr) -> Option<Expr> {
    let branches: Vec<_> = split_binary(either, Operator::Or).into_iter().map(split_conjunction).collect();
    let common: Vec<_> =
        branches[0].iter().copied().filter(|term| branches.iter().all(|terms| terms.contains(term))).collect();
    if common.is_empty() {
        return None;
    }
    let rest = |terms: &Vec<&Expr>| {
        let rest: Vec<_> = terms.iter().filter(|term| !common.contains(term)).map(|term| (*term).clone()).collect();
        (!rest.is_empty()).then(|| balanced(rest, Expr::and))
    };
    let rest = branches.iter().map(rest).collect::<Option<Vec<_>>>().map(|rest| balanced(rest, Expr::or));
    Some(balanced(common.iter().map(|term| (*term).clone()).chain(rest).collect(), Expr::and))
}
