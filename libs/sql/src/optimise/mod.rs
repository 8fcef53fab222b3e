//! The rules that plans are optimised by.
//!
//! Only those of DataFusion are run that move or drop work, and whose results are compared with the plain plan's by the
//! tests. Its simplifier is not among them, since it takes no care over NULLs and errors. [`Fold`] does what is needed of it.

mod arguments;
mod estimates;
mod fold;
mod joins;
mod null_safe;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Aggregate, Projection};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::optimizer::ApplyOrder;
use datafusion::optimizer::{
    OptimizerConfig, OptimizerRule, common_subexpr_eliminate, eliminate_cross_join, eliminate_filter,
    eliminate_outer_join, extract_equijoin_predicate, optimize_projections, optimize_unions, push_down_filter,
    push_down_limit, single_distinct_to_groupby,
};

use self::arguments::ComputeArguments;
use self::fold::Fold;
use crate::exprs::{self};

pub(crate) use self::fold::folded;
pub(crate) use self::joins::Joins;

/// How many nodes a condition may gain by being moved.
const MOST_GROWTH: usize = 500;

/// A plan that `is_kept` up to date leaves out the rules that help one execution, and would only hide keys or add state.
pub fn rules(is_kept: bool) -> Vec<Arc<dyn OptimizerRule + Send + Sync>> {
    let for_one_run = |rule: Arc<dyn OptimizerRule + Send + Sync>| (!is_kept).then_some(rule);
    let rules = [
        Some(Arc::new(optimize_unions::OptimizeUnions::new()) as _),
        Some(Arc::new(Fold) as _),
        Some(Arc::new(null_safe::StrictKeys) as _),
        Some(Arc::new(eliminate_filter::EliminateFilter::new()) as _),
        Some(Arc::new(eliminate_cross_join::EliminateCrossJoin::new()) as _),
        Some(Arc::new(NarrowJoins(eliminate_outer_join::EliminateOuterJoin::new())) as _),
        for_one_run(Arc::new(push_down_limit::PushDownLimit::new())),
        Some(Arc::new(PushFilters(push_down_filter::PushDownFilter::new())) as _),
        Some(Arc::new(extract_equijoin_predicate::ExtractEquijoinPredicate::new()) as _),
        Some(Arc::new(GuardRisks) as _),
        for_one_run(Arc::new(single_distinct_to_groupby::SingleDistinctToGroupBy::new())),
        for_one_run(Arc::new(common_subexpr_eliminate::CommonSubexprEliminate::new())),
        for_one_run(Arc::new(ComputeArguments)),
        Some(Arc::new(DropColumns(optimize_projections::OptimizeProjections::new())) as _),
    ];
    rules.into_iter().flatten().collect()
}

/// Drops the columns that are not needed, from a plan that has been rearranged.
pub(crate) fn narrowed(plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<LogicalPlan> {
    Ok(DropColumns(optimize_projections::OptimizeProjections::new()).rewrite(plan, config)?.data)
}

/// DataFusion's rule, kept from the places where it changes the answer.
#[derive(Debug)]
struct PushFilters(push_down_filter::PushDownFilter);

impl OptimizerRule for PushFilters {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let mut below = &plan;
        while let LogicalPlan::Filter(filter) = below {
            below = &filter.input;
        }
        // An aggregate without keys gives a row even if a filter below it leaves none.
        if matches!(below, LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty()) {
            return Ok(Transformed::no(plan));
        }
        if matches!(&plan, LogicalPlan::Filter(filter) if grows_too_much(&filter.predicate, below, 1)) {
            return Ok(Transformed::no(plan));
        }
        self.0.rewrite(plan, config)
    }
}

/// Whether the condition would be too large below so many of the projections that `plan` starts with. There it has the
/// expression of each column that it uses, which can double it at every step.
fn grows_too_much(condition: &Expr, mut plan: &LogicalPlan, steps: usize) -> bool {
    let (mut uses, mut growth) = (condition.column_refs_counts(), 0);
    for _ in 0..steps {
        let LogicalPlan::Projection(projection) = plan else { break };
        for (column, count) in std::mem::take(&mut uses) {
            let Some(index) = projection.schema.maybe_index_of_column(column) else { continue };
            growth += (exprs::size(&projection.expr[index]) - 1) * count;
            if growth > MOST_GROWTH {
                return true;
            }
            for (column, each) in projection.expr[index].column_refs_counts() {
                *uses.entry(column).or_default() += each * count;
            }
        }
        plan = &projection.input;
    }
    false
}

/// DataFusion's rule that makes an outer join inner if a filter above it drops the added rows.
#[derive(Debug)]
struct NarrowJoins(eliminate_outer_join::EliminateOuterJoin);

impl OptimizerRule for NarrowJoins {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        if matches!(&plan, LogicalPlan::Filter(filter) if grows_too_much(&filter.predicate, &filter.input, usize::MAX))
        {
            return Ok(Transformed::no(plan));
        }
        self.0.rewrite(plan, config)
    }
}

/// DataFusion's rule also drops a key of GROUP BY that it holds to follow from others, and is sometimes wrong about that.
/// So it is not told what follows from what.
#[derive(Debug)]
struct DropColumns(optimize_projections::OptimizeProjections);

impl OptimizerRule for DropColumns {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let plan = plan.transform_up(|step| match step {
            LogicalPlan::Aggregate(step) if !step.input.schema().functional_dependencies().is_empty() => {
                let schema = step.input.schema();
                let plain = schema
                    .as_ref()
                    .clone()
                    .with_functional_dependencies(datafusion::common::FunctionalDependencies::empty())?;
                let columns = schema.columns().into_iter().map(Expr::Column).collect();
                let input =
                    LogicalPlan::Projection(Projection::try_new_with_schema(columns, step.input, Arc::new(plain))?);
                let step =
                    Aggregate::try_new_with_schema(Arc::new(input), step.group_expr, step.aggr_expr, step.schema)?;
                Ok(Transformed::yes(LogicalPlan::Aggregate(step)))
            }
            other => Ok(Transformed::no(other)),
        });
        self.0.rewrite(plan?.data, config)
    }
}

/// In ANSI mode, a term that can fail is computed only for the rows that pass the filters which it has been joined with.
#[derive(Debug)]
struct GuardRisks;

impl OptimizerRule for GuardRisks {
    fn name(&self) -> &str {
        "guard_risks"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        if !matches!(plan, LogicalPlan::Filter(_)) {
            return Ok(Transformed::no(plan));
        }
        plan.map_expressions(|condition| {
            Ok(crate::functions::guard_risks(&condition).map_or(Transformed::no(condition), Transformed::yes))
        })
    }
}
