//! A hash join tells the scan on its other side which keys it holds, so that pages without any of them are skipped.
//!
//! This is how a stream looks its rows up in a large table. The join reads its held side first. A scan that starts earlier
//! all the same finds no keys, and reads everything.

use std::sync::Arc;

use alluvium_delta::Bound;
use alluvium_delta::exec::RowsExec;
use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Field;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{JoinType, Result};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::{StreamExt, stream};
use parking_lot::Mutex;

use super::stand_in;

type Plan = Arc<dyn ExecutionPlan>;

/// Keys are of use only if the table has many rows for each.
const ROWS_FOR_A_KEY: u64 = 32;
const MOST_KEYS: u64 = 128 << 10;
const FEW_ROWS: u64 = 16 << 10;

/// One key column of a join's held side.
#[derive(Default)]
struct Keys {
    chunks: Vec<ArrayRef>,
    /// How many more are worth having. `None` once there were more than that.
    room: Option<u64>,
    /// The partitions that have yet to end.
    open: usize,
}

type Shared = Arc<Mutex<Keys>>;

impl Keys {
    fn add(&mut self, key: &dyn PhysicalExpr, rows: &RecordBatch) {
        self.room = self.room.and_then(|room| room.checked_sub(rows.num_rows() as u64));
        match self.room.and_then(|_| key.evaluate(rows).ok()?.into_array(rows.num_rows()).ok()) {
            Some(values) => self.chunks.push(values),
            None => (self.room, self.chunks) = (None, Vec::new()),
        }
    }

    fn bound(&self, column: &Field) -> Option<Bound> {
        self.room.filter(|_| self.open == 0)?;
        let all = arrow::compute::concat(&self.chunks.iter().map(AsRef::as_ref).collect::<Vec<_>>()).ok()?;
        let is_exact =
            all.data_type() == column.data_type() || (all.data_type().is_integer() && column.data_type().is_integer());
        // A key that does not fit the column becomes NULL.
        Bound::any_of(column.name(), &is_exact.then(|| arrow::compute::cast(&all, column.data_type()))?.ok()?)
    }
}

pub(super) fn pass_keys(step: Plan) -> Result<Transformed<Plan>> {
    use JoinType::*;
    let drops_unmatched =
        |join: &&HashJoinExec| matches!(join.join_type(), Inner | Left | LeftSemi | LeftAnti | RightSemi);
    let Some(join) = step.downcast_ref::<HashJoinExec>().filter(drops_unmatched).filter(|join| !join.null_aware) else {
        return Ok(Transformed::no(step));
    };
    let (mut held, mut other, mut is_changed) = (join.left().clone(), join.right().clone(), false);
    for (ours, theirs) in join.on().iter().filter(|(ours, _)| !is_volatile(ours)) {
        let keys = Shared::default();
        if let Some(narrowed) = column_of(theirs).and_then(|column| narrow(&other, column, &keys)) {
            (held, other, is_changed) = (collect(held, ours.clone(), keys)?, narrowed, true);
        }
    }
    Ok(if is_changed {
        Transformed::yes(replace_children_if_necessary(step, vec![held, other])?)
    } else {
        Transformed::no(step)
    })
}

/// Casts of DataFusion's own only widen integers.
fn column_of(expr: &Arc<dyn PhysicalExpr>) -> Option<usize> {
    let cast = expr.downcast_ref::<CastExpr>().filter(|cast| cast.cast_type().is_integer());
    cast.map_or(expr, CastExpr::expr).downcast_ref::<Column>().map(Column::index)
}

fn collect(held: Plan, key: Arc<dyn PhysicalExpr>, keys: Shared) -> Result<Plan> {
    // The other side starts when any one partition is built, and by then all that were dealt out have ended.
    if held.is::<RepartitionExec>() {
        let input = collect(held.children()[0].clone(), key, keys)?;
        return replace_children_if_necessary(held, vec![input]);
    }
    keys.lock().open = held.output_partitioning().partition_count();
    let run: stand_in::Run = Arc::new(move |rows, _| {
        let (key, adding, ending) = (key.clone(), keys.clone(), keys.clone());
        let rows = rows.inspect(move |rows| rows.iter().for_each(|rows| adding.lock().add(&*key, rows)));
        let end = stream::once(async move { ending.lock().open -= 1 }).filter_map(|()| async { None });
        rows.chain(end).boxed()
    });
    Ok(stand_in::above(held, "Keys", run))
}

/// The plan with a bound on the large scan that one of its columns comes from.
fn narrow(plan: &Plan, column: usize, keys: &Shared) -> Option<Plan> {
    if let Some(scan) = plan.downcast_ref::<RowsExec>().filter(|scan| scan.rows() > FEW_ROWS) {
        keys.lock().room = Some((scan.rows() / ROWS_FOR_A_KEY).min(MOST_KEYS));
        let (keys, schema) = (keys.clone(), plan.schema());
        return scan.within(move || keys.lock().bound(schema.field(column)));
    }
    let (input, column) = origin(plan, column).filter(|_| plan.fetch().is_none())?;
    let mut inputs: Vec<_> = plan.children().into_iter().cloned().collect();
    inputs[input] = narrow(&inputs[input], column, keys)?;
    replace_children_if_necessary(plan.clone(), inputs).ok()
}

/// The input and the column there, if a row that it loses only takes rows with the same value from the step's output.
fn origin(step: &Plan, column: usize) -> Option<(usize, usize)> {
    let chosen = |projection: Option<&[usize]>| projection.map_or(column, |columns| columns[column]);
    if let Some(projection) = step.downcast_ref::<ProjectionExec>() {
        let is_plain = !projection.expr().iter().any(|own| is_volatile(&own.expr));
        Some((0, column_of(&projection.expr()[column].expr).filter(|_| is_plain)?))
    } else if let Some(filter) = step.downcast_ref::<FilterExec>() {
        (!is_volatile(filter.predicate())).then(|| (0, chosen(filter.projection().as_deref())))
    } else if let Some(groups) = step.downcast_ref::<AggregateExec>().map(AggregateExec::group_expr) {
        Some((0, column_of(&groups.expr().get(column).filter(|_| groups.is_single())?.0)?))
    } else if let Some(join) = step.downcast_ref::<HashJoinExec>() {
        let (column, width) = (chosen(join.projection.as_deref()), join.left().schema().fields().len());
        match join.join_type() {
            JoinType::Inner | JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti if column < width => {
                Some((0, column))
            }
            JoinType::Inner | JoinType::Right if column >= width => Some((1, column - width)),
            JoinType::RightSemi | JoinType::RightAnti => Some((1, column)),
            _ => None,
        }
    } else {
        (step.is::<RepartitionExec>() || step.is::<CooperativeExec>()).then_some((0, column))
    }
}
