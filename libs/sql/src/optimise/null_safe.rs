//! Joins on `<=>`. A join of DataFusion says once for all its keys whether NULL equals NULL, and its rules mix up keys of the two
//! kinds when they add one or rearrange joins. So those rules only ever see `<=>` as a condition, and it becomes a key after them.

use datafusion::common::tree_node::Transformed;
use datafusion::common::{NullEquality, Result};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{LogicalPlan, Operator, binary_expr};
use datafusion::optimizer::extract_equijoin_predicate::ExtractEquijoinPredicate;
use datafusion::optimizer::optimizer::ApplyOrder;
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

/// Makes keys of a join's `=` alone, and turns any others back into conditions.
#[derive(Debug)]
pub(super) struct StrictKeys;

impl OptimizerRule for StrictKeys {
    fn name(&self) -> &str {
        "strict_keys"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let strict = |plan| {
            Ok(match plan {
                LogicalPlan::Join(mut join) if join.null_equality == NullEquality::NullEqualsNull => {
                    let keys =
                        join.on.drain(..).map(|(left, right)| binary_expr(left, Operator::IsNotDistinctFrom, right));
                    join.filter = conjunction(keys.chain(join.filter.take()));
                    join.null_equality = NullEquality::NullEqualsNothing;
                    Transformed::yes(LogicalPlan::Join(join))
                }
                other => Transformed::no(other),
            })
        };
        strict(plan)?
            .transform_data(|plan| ExtractEquijoinPredicate::new().rewrite(plan, config))?
            .transform_data(strict)
    }
}
