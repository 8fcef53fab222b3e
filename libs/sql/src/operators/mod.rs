//! Operators of our own, for the steps where DataFusion's keep to no limit of memory, use only one core or are slow.
//!
//! They are put in once a plan is optimised, and give the same rows, in the same order where the plan has one.

mod explode;
mod frames;
mod row_by_row;
mod sideways;
mod sort;
mod stand_in;
mod terms;
mod window;

use std::sync::Arc;

use alluvium_delta::exec::RowsExec;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::unnest::UnnestExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, Partitioning};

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
    let plan = plan.transform_down(sideways::pass_keys)?.data.transform_up(deal_out)?.data;
    Ok(plan.transform_up(replace)?.data)
}

/// Where a table's batches would be handed to the partitions in turn, those read the table themselves.
fn deal_out(step: Arc<dyn ExecutionPlan>) -> Result<Transformed<Arc<dyn ExecutionPlan>>> {
    fn dealt_out(input: &Arc<dyn ExecutionPlan>, partitions: usize) -> Option<Arc<dyn ExecutionPlan>> {
        let Some(renaming) = input.downcast_ref::<ProjectionExec>() else {
            return input.downcast_ref::<RowsExec>()?.dealt_out(partitions);
        };
        let is_plain = renaming.expr().iter().all(|own| own.expr.is::<Column>());
        let below = is_plain.then(|| dealt_out(renaming.input(), partitions))??;
        replace_children_if_necessary(input.clone(), vec![below]).ok()
    }
    let own = step.downcast_ref::<RepartitionExec>().and_then(|step| match step.partitioning() {
        Partitioning::RoundRobinBatch(partitions) => dealt_out(step.input(), *partitions),
        _ => None,
    });
    Ok(own.map_or(Transformed::no(step), Transformed::yes))
}
