//! An operator's present rows. Where only certain keys are wanted, they are passed down to the tables, which are pruned.

use alluvium_core::Result;
use alluvium_delta::rises_with;
use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::SortOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, NullEquality, ScalarValue};
use datafusion::logical_expr::{Expr, LogicalPlan, Operator, binary_expr, lit};
use futures::TryStreamExt;
use futures::future::BoxFuture;

use crate::context::Refresh;
use crate::graph::{Id, Join, Node, Op, Recipe, Stored};
use crate::keys::{Computed, Keys, Nulls, Wanted};
use crate::plans::{self, Table};
use crate::{Index, View, clock, stored};

/// A key can double in size with each projection that it passes. Beyond this, it is forgotten.
const MAX_KEY_NODES: usize = 200;

impl Refresh<'_> {
    /// All the rows that are wanted, and perhaps others of the node's rows.
    pub fn rows<'s>(&'s self, id: Id, wanted: &'s Wanted) -> BoxFuture<'s, Result<LogicalPlan>> {
        Box::pin(async move {
            let node = &self.view.nodes[id];
            match &node.op {
                Op::Source { index, names } => {
                    let (keys, values) = wanted.over(names, node)?;
                    let parts = match keys.is_empty() {
                        true => vec![self.host.source(*index)],
                        false => {
                            self.host.look_up(&Index { source: *index, keys, columns: names.clone() }, &values).await?
                        }
                    };
                    let scans = parts.into_iter().map(|part| plans::scan(part, names, &node.columns));
                    self.sifted(plans::union(scans.collect::<Result<_>>()?)?, node, wanted)
                }
                Op::Constant(plan) => Ok((**plan).clone()),
                Op::Filter { input, condition } => {
                    plans::filter(self.rows(*input, wanted).await?, clock::at(condition, self.now.clock)?)
                }
                Op::Project { input, exprs } => {
                    let exprs = exprs.iter().map(|expr| clock::at(expr, self.now.clock)).collect::<Result<Vec<_>>>()?;
                    plans::project(
                        self.rows(*input, &before_projection(wanted, node, &exprs)?).await?,
                        exprs,
                        &node.columns,
                    )
                }
                Op::Sort { input, order } if wanted.is_everything() => {
                    Ok(plans::sort(self.rows(*input, wanted).await?, order))
                }
                Op::Sort { input, .. } => self.rows(*input, wanted).await,
                Op::Explode { input, column, options } => {
                    let wanted = wanted.only(|expr, _| expr.column_refs().iter().all(|used| used.name != *column));
                    plans::explode(self.rows(*input, &wanted).await?, column, options)
                }
                Op::Union(inputs) => {
                    let mut all = Vec::new();
                    for input in inputs {
                        all.push(self.rows(*input, wanted).await?);
                    }
                    plans::union(all)
                }
                Op::Join(join) => plans::select(self.joined_rows(join, wanted).await?, &node.columns),
                Op::TimedJoin(timed) => self.timed_rows(timed, &node.columns, wanted).await,
                Op::Stored(own @ Stored { recipe: Recipe::Sessions { end, .. }, .. }) => {
                    let all = stored::compute(node, own, self.rows(own.input, &Wanted::default()).await?)?;
                    plans::filter(all, stored::has_ended(plans::column(end), node, end, self.now))
                }
                Op::Stored(stored) => self.state(id, stored, wanted),
                Op::Summary { input, keys, calls } => {
                    plans::aggregate(self.rows(*input, &Wanted::default()).await?, keys, calls.clone())
                }
            }
        })
    }

    pub fn sifted(&self, plan: LogicalPlan, node: &Node, wanted: &Wanted) -> Result<LogicalPlan> {
        if wanted.is_everything() { Ok(plan) } else { plans::filter(plan, wanted.sieve(&node.columns)?) }
    }

    /// Starts from a side that the wanted keys narrow down, and looks its partners up in the other.
    pub async fn joined_rows(&self, join: &Join, wanted: &Wanted) -> Result<LogicalPlan> {
        let part = |side: Id| wanted.only(|expr, _| expr.any_column_refs() && self.view.nodes[side].supplies(expr));
        let (left, right) = (part(join.left), part(join.right));
        // A row that an outer join has filled with NULLs is not wanted if a plain column must have a value.
        let needs_row = |side: &Wanted| {
            !side
                .only(|expr, values: &ArrayRef| expr.try_as_col().is_some() && values.logical_null_count() == 0)
                .is_everything()
        };
        let (from, wanted) = match join.kind {
            JoinType::Full if needs_row(&left) => (Join { kind: JoinType::Left, ..join.clone() }, left),
            JoinType::Full if needs_row(&right) => (join.mirrored(JoinType::Left), right),
            JoinType::Full => (join.clone(), Wanted::default()),
            JoinType::Left if left.is_everything() && needs_row(&right) => (join.mirrored(JoinType::Inner), right),
            JoinType::Inner if left.is_everything() && !right.is_everything() => {
                (join.mirrored(JoinType::Inner), right)
            }
            _ => (join.clone(), left),
        };
        let first = self.rows(from.left, &wanted).await?;
        if wanted.is_everything() || from.on.is_empty() {
            return plans::join(&from, first, self.rows(from.right, &Wanted::default()).await?);
        }
        let first = Table::of(self.host, &first).await?;
        plans::join(&from, first.plan()?, self.partners(&from, &[(&first, &from.left_keys())]).await?)
    }

    /// The rows of a join's right side that have the keys which these expressions give.
    pub async fn partners(&self, join: &Join, keys: &[(&Table, &[Expr])]) -> Result<LogicalPlan> {
        let nulls = if join.nulls == NullEquality::NullEqualsNull { Nulls::Kept } else { Nulls::Dropped };
        let wanted = Keys::of(self.host, keys, nulls).await?.wanted(&join.right_keys());
        let mut rows = self.rows(join.right, &wanted).await?;
        for (theirs, operator, ours) in join.comparisons(&self.view.nodes[join.left], &self.view.nodes[join.right]) {
            // A row of the right side that is beyond all the left values has no partner. The query itself may never
            // compute a value that fails here.
            let is_least = match operator {
                Operator::Gt | Operator::GtEq if rises_with(theirs).is_some() => true,
                Operator::Lt | Operator::LtEq if rises_with(theirs).is_some() => false,
                _ => continue,
            };
            if let Ok(Some(limit)) = extreme(keys.iter().map(|(table, _)| *table).collect(), ours, is_least).await {
                rows = plans::filter(rows, binary_expr(theirs.clone(), operator, lit(limit)))?;
            }
        }
        Ok(rows)
    }

    /// The rows of a table for which a condition holds.
    pub async fn count(&self, table: &Table, condition: Expr) -> Result<usize> {
        let computed = Computed::new(&[condition], &table.columns)?;
        let add = async |count, batch: RecordBatch| {
            Ok(count + computed.evaluate(batch.columns(), batch.num_rows())?[0].as_boolean().true_count())
        };
        table.rows.read().try_fold(0, add).await
    }
}

/// The least or the greatest of a value in some tables. It fails if they lack its columns.
async fn extreme(tables: Vec<&Table>, value: &Expr, is_least: bool) -> Result<Option<ScalarValue>> {
    let mut best = Vec::new();
    for table in tables {
        let (computed, mut batches) = (Computed::new(std::slice::from_ref(value), &table.columns)?, table.rows.read());
        while let Some(batch) = batches.try_next().await? {
            best.push(first(&computed.evaluate(batch.columns(), batch.num_rows())?[0], is_least)?);
        }
    }
    if best.first().is_none_or(|values| values.data_type().is_nested()) {
        return Ok(None);
    }
    let all = arrow::compute::concat(&best.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
    Ok(Some(ScalarValue::try_from_array(&first(&all, is_least)?, 0)?))
}

fn first(values: &ArrayRef, is_least: bool) -> Result<ArrayRef> {
    Ok(arrow::compute::sort_limit(values, Some(SortOptions { descending: !is_least, nulls_first: false }), Some(1))?)
}

impl View {
    /// The ways in which its joins look rows up in its sources.
    pub fn indexes(&self) -> Vec<Index> {
        let joins = self.nodes.iter().filter_map(|node| if let Op::Join(join) = &node.op { Some(join) } else { None });
        let sides = joins.flat_map(|join| [(join.left, join.left_keys()), (join.right, join.right_keys())]);
        let no_values = || arrow::array::new_empty_array(&arrow::datatypes::DataType::Null);
        let wanted = |keys: Vec<Expr>| Wanted(keys.into_iter().map(|key| (key, no_values())).collect());
        sides.filter_map(|(side, keys)| index_for(&self.nodes, side, &wanted(keys))).collect()
    }
}

/// How a source is read when a node's rows are looked up by these keys, if nothing but filters and projections lies between.
fn index_for(nodes: &[Node], id: Id, wanted: &Wanted) -> Option<Index> {
    match &nodes[id].op {
        Op::Source { index, names } => {
            Some(Index { source: *index, keys: wanted.over(names, &nodes[id]).ok()?.0, columns: names.clone() })
        }
        Op::Filter { input, .. } => index_for(nodes, *input, wanted),
        Op::Project { input, exprs } => index_for(nodes, *input, &before_projection(wanted, &nodes[id], exprs).ok()?),
        _ => None,
    }
}

/// The same keys, in terms of a projection's input.
fn before_projection(wanted: &Wanted, node: &Node, exprs: &[Expr]) -> Result<Wanted> {
    let definition = |expr: Expr| {
        let place = expr.try_as_col().and_then(|used| node.place(&used.name));
        Ok(place.map_or(Transformed::no(expr), |place| Transformed::yes(exprs[place].clone())))
    };
    let mut before = Vec::new();
    for (key, values) in &wanted.0 {
        let (key, mut size) = (key.clone().transform_up(definition)?.data, 0);
        key.apply(|_| {
            size += 1;
            Ok(TreeNodeRecursion::Continue)
        })?;
        before.extend((size <= MAX_KEY_NODES && !key.is_volatile()).then(|| (key, values.clone())));
    }
    Ok(Wanted(before))
}
