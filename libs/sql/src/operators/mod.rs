//! Operators of our own, for the steps where DataFusion's keep to no limit of memory, use only one core or are slow.
//!
//! They are put in once a plan is optimised, and give the same rows in the same order.

mod explode;
mod frames;
mod row_by_row;
mod sideways;
mod sort;
mod stand_in;
mod window;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::unnest::UnnestExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

/// `logical` is the optimised plan that `plan` was made from.
pub(crate) fn put_in(
    plan: Arc<dyn ExecutionPlan>,
    logical: &LogicalPlan,
    cores: usize,
) -> Result<Arc<dyn ExecutionPlan>> {
    let filters = window::Filters::of(logical)?;
    let replace = |step: Arc<dyn ExecutionPlan>| {
        let threads = cores.div_ceil(step.output_partitioning().partition_count().max(1));
        let own = if let Some(projection) = step.downcast_ref::<ProjectionExec>() {
            row_by_row::project(projection, threads)
        } else if let Some(filter) = step.downcast_ref::<FilterExec>() {
            row_by_row::filter(filter, threads)
        } else if let Some(sort) = step.downcast_ref::<SortExec>() {
            sort::in_memory(sort)?
        } else if let Some(unnest) = step.downcast_ref::<UnnestExec>() {
            let Some(cut) = explode::portions(unnest) else { return Ok(Transformed::no(step)) };
            return step.map_children(|input| Ok(Transformed::yes(stand_in::above(input, "Portions", cut.clone()))));
        } else {
            window::by_partition(&step, &filters)?
        };
        Ok(match own {
            Some(run) => Transformed::yes(stand_in::in_place_of(step, run)),
            None => Transformed::no(step),
        })
    };
    Ok(plan.transform_down(sideways::pass_keys)?.data.transform_up(replace)?.data)
}
