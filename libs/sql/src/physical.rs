//! The rules that DataFusion's physical plans are optimised by.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinSide, JoinType, Result, ScalarValue, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{binary, lit};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::StatisticsArgs;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, SortMergeJoinExec};
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties};

/// Filters have been moved in the logical plan, with care for their order. The rest are short cuts that no test covers.
const UNUSED: &[&str] = &["FilterPushdown", "FilterPushdown(Post)", "WindowTopN", "TopKRepartition", "PushdownSort"];

pub(crate) fn rules(has_hash_joins: bool) -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    let mut rules = PhysicalOptimizer::new().rules;
    // A projection that is moved below a sort-merge join leaves the join's condition reading other columns.
    rules.retain(|rule| !UNUSED.contains(&rule.name()) && (has_hash_joins || rule.name() != "ProjectionPushdown"));
    let sorting = rules.iter().position(|rule| rule.name() == "EnsureRequirements");
    rules.insert(sorting.unwrap_or(0), Arc::new(ForgetValues));
    rules.insert(sorting.unwrap_or(0), Arc::new(MendMergeJoins));
    rules
}

/// About the most that the plan's hash joins hold. Filters are taken to pass every row, and joins to add none.
pub(crate) fn hashed_bytes(plan: &Arc<dyn ExecutionPlan>) -> usize {
    let own = plan.downcast_ref::<HashJoinExec>().map_or(0, |join| read_bytes(join.left()));
    plan.children().into_iter().map(hashed_bytes).fold(own, usize::saturating_add)
}

/// What the rows that the plan reads would take in a hash table.
fn read_bytes(plan: &Arc<dyn ExecutionPlan>) -> usize {
    const BYTES_FOR_A_ROW: usize = 32;
    if plan.downcast_ref::<AggregateExec>().is_some_and(|aggregate| aggregate.group_expr().is_true_no_grouping()) {
        return 0;
    } else if !plan.children().is_empty() {
        return plan.children().into_iter().map(read_bytes).fold(0, usize::saturating_add);
    }
    let Ok(known) = plan.statistics_from_inputs(&[], &StatisticsArgs::new()) else { return 0 };
    let [rows, bytes] = [known.num_rows, known.total_byte_size].map(|count| count.get_value().copied().unwrap_or(0));
    rows.saturating_mul(BYTES_FOR_A_ROW).saturating_add(bytes)
}

/// Hides which columns are constant or equal, where DataFusion would go wrong by it. It takes a column for constant even
/// after an outer join has added NULLs, and then does not sort by it. Above a union and below a window, it drops sorts
/// that its own check then asks for.
#[derive(Debug)]
struct ForgetValues;

impl PhysicalOptimizerRule for ForgetValues {
    fn name(&self) -> &str {
        "forget_values"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let forget = |step: Arc<dyn ExecutionPlan>| {
            let is_known = |side: usize| !step.children()[side].equivalence_properties().eq_group().is_empty();
            // A window above another may use its order.
            if is_window(&step) && (is_known(0) || !follows_window(step.children()[0])) {
                return step.map_children(|input| Ok(Transformed::yes(Opaque::over(input))));
            }
            let is_misled = match join_type(&*step) {
                Some(JoinType::Left) => is_known(1),
                Some(JoinType::Right) => is_known(0),
                Some(JoinType::Full) => is_known(0) || is_known(1),
                _ => step.is::<UnionExec>() && (0..step.children().len()).any(is_known),
            };
            Ok(if is_misled { Transformed::yes(Opaque::over(step)) } else { Transformed::no(step) })
        };
        Ok(plan.transform_up(forget)?.data)
    }
}

/// Gives sort-merge joins keys that they compare rightly, and conditions that they heed.
#[derive(Debug)]
struct MendMergeJoins;

impl PhysicalOptimizerRule for MendMergeJoins {
    fn name(&self) -> &str {
        "mend_merge_joins"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let mend = |step: Arc<dyn ExecutionPlan>| {
            let Some(join) = step.downcast_ref::<SortMergeJoinExec>() else { return Ok(Transformed::no(step)) };
            let (left, right, filter) = (join.left().clone(), join.right().clone(), with_a_column(join));
            let on = join.on().iter().map(|(ours, theirs)| Ok((one_zero(ours, &left)?, one_zero(theirs, &right)?)));
            let (mut on, mut order) = (on.collect::<Result<Vec<_>>>()?, join.sort_options().to_vec());
            if needs_floating_key(join)? {
                on.push((lit(0.0), lit(0.0)));
                order.push(Default::default());
            }
            if on == join.on() && filter.is_none() {
                return Ok(Transformed::no(step));
            }
            let filter = filter.or_else(|| join.filter().clone());
            let join =
                SortMergeJoinExec::try_new(left, right, on, filter, join.join_type(), order, join.null_equality())?;
            Ok(Transformed::yes(Arc::new(join) as _))
        };
        Ok(plan.transform_up(mend)?.data)
    }
}

/// The join ignores a condition that reads no column, such as FALSE. This gives such a condition a column that it does not use.
fn with_a_column(join: &SortMergeJoinExec) -> Option<JoinFilter> {
    let filter = join.filter().as_ref().filter(|filter| filter.column_indices().is_empty())?;
    [(JoinSide::Left, join.left()), (JoinSide::Right, join.right())].into_iter().find_map(|(side, input)| {
        let schema = Schema::new([input.schema().fields().first()?.clone()]);
        Some(JoinFilter::new(filter.expression().clone(), vec![ColumnIndex { index: 0, side }], schema.into()))
    })
}

/// The join takes -0.0 for 0.0, but the sort below it does not, which puts the later keys out of order. Adding zero to a
/// floating key leaves only the one zero.
fn one_zero(key: &Arc<dyn PhysicalExpr>, side: &Arc<dyn ExecutionPlan>) -> Result<Arc<dyn PhysicalExpr>> {
    match key.data_type(&side.schema())? {
        kind if kind.is_floating() => {
            binary(key.clone(), Operator::Plus, lit(ScalarValue::new_zero(&kind)?), &side.schema())
        }
        _ => Ok(key.clone()),
    }
}

/// Where a key runs on into the next batch, a join that gives one side's rows can compare only a few types. If it has a
/// floating key it can compare all, even if that is a constant.
fn needs_floating_key(join: &SortMergeJoinExec) -> Result<bool> {
    use arrow::datatypes::DataType::*;
    if matches!(join.join_type(), JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full) {
        return Ok(false);
    }
    let types = join.on().iter().map(|(key, _)| key.data_type(&join.left().schema())).collect::<Result<Vec<_>>>()?;
    Ok(!types.iter().all(|kind| kind.is_integer() || matches!(kind, Boolean | Utf8 | Binary | Date32 | Decimal128(..))))
}

/// With no join, union or generator in between.
fn follows_window(step: &Arc<dyn ExecutionPlan>) -> bool {
    let passes_rows_on = !step.is::<datafusion::physical_plan::unnest::UnnestExec>();
    is_window(step) || matches!(step.children()[..], [below] if passes_rows_on && follows_window(below))
}

fn is_window(step: &Arc<dyn ExecutionPlan>) -> bool {
    step.is::<BoundedWindowAggExec>() || step.is::<WindowAggExec>()
}

fn join_type(step: &dyn ExecutionPlan) -> Option<JoinType> {
    let hashed = step.downcast_ref::<HashJoinExec>().map(|join| *join.join_type());
    let merged = || step.downcast_ref::<SortMergeJoinExec>().map(SortMergeJoinExec::join_type);
    hashed.or_else(merged).or_else(|| step.downcast_ref::<NestedLoopJoinExec>().map(|join| *join.join_type()))
}

/// The rows of its input, with nothing known about their values.
#[derive(Debug)]
pub struct Opaque {
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

impl Opaque {
    pub fn over(input: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
        let properties = PlanProperties::clone(input.properties());
        let properties = Arc::new(properties.with_eq_properties(EquivalenceProperties::new(input.schema())));
        Arc::new(Self { input, properties })
    }
}

impl DisplayAs for Opaque {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for Opaque {
    fn name(&self) -> &str {
        "Opaque"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Self::over(children.remove(0)))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        self.input.execute(partition, context)
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<datafusion::physical_plan::ChildStats> {
        vec![datafusion::physical_plan::ChildStats::At(partition)]
    }

    fn statistics_from_inputs(&self, inputs: &[Arc<Statistics>], _: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let (num_rows, total_byte_size) = (inputs[0].num_rows, inputs[0].total_byte_size);
        Ok(Arc::new(Statistics { num_rows, total_byte_size, ..Statistics::new_unknown(&self.schema()) }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rules_that_we_name_are_still_datafusions() {
        let known = PhysicalOptimizer::new().rules;
        for name in UNUSED.iter().chain(&["ProjectionPushdown", "EnsureRequirements"]) {
            assert!(known.iter().any(|rule| rule.name() == *name), "{name}");
        }
    }
}
