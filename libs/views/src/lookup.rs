//! An operator's present rows. Where only certain keys are wanted, they are passed down to the tables, which are pruned.

use alluvium_api::Result;
use arrow::array::{Array, ArrayRef};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, NullEquality};
use datafusion::logical_expr::{Expr, LogicalPlan};
use futures::future::BoxFuture;

use crate::clock;
use crate::graph::{Id, Join, Node, Op};
use crate::keys::{Keys, Nulls, Wanted};
use crate::plans::{self, Table};
use crate::refresh::Refresh;

/// A key can double in size with each projection that it passes. Beyond this, it is forgotten.
const MAX_KEY_NODES: usize = 200;

impl Refresh<'_> {
    /// All the rows that are wanted, and perhaps others of the node's rows.
    pub fn rows<'s>(&'s self, id: Id, wanted: &'s Wanted) -> BoxFuture<'s, Result<LogicalPlan>> {
        Box::pin(async move {
            let node = &self.view.nodes[id];
            match &node.op {
                Op::Source { index, names } => {
                    let provider = self.host.source(*index, &wanted.among(names, &node.columns));
                    self.sifted(plans::scan(provider, names, &node.columns)?, node, wanted)
                }
                Op::Constant(plan) => Ok((**plan).clone()),
                Op::Filter { input, condition } => {
                    plans::filter(self.rows(*input, wanted).await?, clock::at(condition, self.now)?)
                }
                Op::Project { input, exprs } => {
                    let exprs = exprs.iter().map(|expr| clock::at(expr, self.now)).collect::<Result<Vec<_>>>()?;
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
                Op::Stored(stored) => self.state(id, stored, wanted),
            }
        })
    }

    pub fn sifted(&self, plan: LogicalPlan, node: &Node, wanted: &Wanted) -> Result<LogicalPlan> {
        if wanted.is_everything() { Ok(plan) } else { plans::filter(plan, wanted.sieve(&node.columns)?) }
    }

    /// Starts from a side that the wanted keys narrow down, and looks its partners up in the other.
    async fn joined_rows(&self, join: &Join, wanted: &Wanted) -> Result<LogicalPlan> {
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
        self.rows(join.right, &wanted).await
    }
}

/// The same keys, in terms of a projection's input.
fn before_projection(wanted: &Wanted, node: &Node, exprs: &[Expr]) -> Result<Wanted> {
    let definition = |expr: Expr| {
        let place = expr.try_as_col().and_then(|used| node.columns.iter().position(|field| *field.name() == used.name));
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
