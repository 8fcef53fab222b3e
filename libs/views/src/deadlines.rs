//! The rule for outer and anti joins of streams under a watermark. They only append, and keep no state.
//!
//! A pair is written when the later of its rows arrives. A row without a partner is written when the watermark reaches its
//! deadline, and the sources are pruned by time to find such rows. A partner that comes after that is dropped.

use alluvium_core::{Result, rows};
use arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, ScalarValue};
use datafusion::logical_expr::{Expr, LogicalPlan, binary_expr, lit};

use crate::context::{Delta, Refresh};
use crate::graph::{Deadline, Id, Join, TimedJoin};
use crate::keys::Wanted;
use crate::plans::{self, Table, column};

const IS_LATE: &str = "is_late";

impl Deadline {
    fn is_past(&self, watermark: Option<i64>) -> Result<Expr> {
        let (Some(_), DataType::Timestamp(_, zone)) = (watermark, &self.time_type) else { return Ok(lit(false)) };
        let time = lit(ScalarValue::TimestampMicrosecond(watermark, zone.clone()));
        let fill = |part: Expr| Ok(Transformed::yes(if part.try_as_col().is_some() { time.clone() } else { part }));
        Ok(binary_expr(self.own.clone(), self.operator, self.other.clone().transform_up(fill)?.data))
    }
}

impl TimedJoin {
    /// Each side whose rows are kept without a partner, as the left of an anti join.
    fn sides(&self) -> impl Iterator<Item = (Join, &Deadline)> {
        let right = self.right.as_ref().map(|deadline| (self.join.mirrored(JoinType::LeftAnti), deadline));
        [(Join { kind: JoinType::LeftAnti, ..self.join.clone() }, &self.left)].into_iter().chain(right)
    }

    fn inner(&self) -> Option<Join> {
        (self.join.kind != JoinType::LeftAnti).then(|| Join { kind: JoinType::Inner, ..self.join.clone() })
    }
}

impl Refresh<'_> {
    /// The rows that the join gives if none of its input was late.
    pub async fn timed_rows(&self, timed: &TimedJoin, columns: &[Field], wanted: &Wanted) -> Result<LogicalPlan> {
        let mut all = Vec::new();
        if let Some(inner) = timed.inner() {
            all.push(plans::select(self.joined_rows(&inner, wanted).await?, columns)?);
        }
        for (join, deadline) in timed.sides() {
            let is_due = deadline.is_past(self.now.watermark)?.or(deadline.own.clone().is_null());
            all.push(plans::padded(plans::filter(self.joined_rows(&join, wanted).await?, is_due)?, columns)?);
        }
        plans::union(all)
    }

    pub async fn timed_change(&mut self, id: Id, timed: &TimedJoin) -> Result<Option<Delta>> {
        let (columns, mut terms) = (&self.view.nodes[id].columns, Vec::new());
        let new = [self.held_change(timed.join.left).await?, self.held_change(timed.join.right).await?];
        if let Some(left) = new[0].as_ref().filter(|_| timed.drops_late) {
            self.late += self.count(left, timed.left.is_past(self.then.watermark)?).await?;
        }
        terms.extend(self.pairs(timed, &new, columns).await?);
        for ((join, deadline), new) in timed.sides().zip(&new) {
            let Some(due) = self.due(&join, deadline, new.as_ref(), timed.drops_late).await? else { continue };
            let partners = self.partners(&join, &[(&due, &join.left_keys())]).await?;
            terms.push(plans::padded(plans::join(&join, due.plan()?, partners)?, columns)?);
        }
        let change = || Ok(Delta::new(plans::signed(plans::union(terms.clone())?, columns, lit(1_i64))?, false));
        (!terms.is_empty()).then(change).transpose()
    }

    /// The left rows that need wait no longer.
    async fn due(
        &self,
        join: &Join,
        deadline: &Deadline,
        new: Option<&Table>,
        drops_late: bool,
    ) -> Result<Option<Table>> {
        let (was_past, own, mut all) =
            (deadline.is_past(self.then.watermark)?, &self.view.nodes[join.left].columns, Vec::new());
        if self.now.watermark > self.then.watermark {
            let is_due = deadline.is_past(self.now.watermark)?.and(was_past.clone().is_not_true());
            all.push(plans::filter(self.rows(join.left, &Wanted::default()).await?, is_due)?);
        }
        if let Some(new) = new {
            let is_due = deadline.own.clone().is_null().or(if drops_late { lit(false) } else { was_past });
            all.push(plans::select(plans::filter(new.plan()?, is_due)?, own)?);
        }
        if all.is_empty() {
            return Ok(None);
        }
        Ok(Some(Table::of(self.host, &plans::union(all)?).await?).filter(|due| !due.is_empty()))
    }

    /// The new pairs, but for those with a row that may have been written without a partner.
    async fn pairs(
        &mut self,
        timed: &TimedJoin,
        new: &[Option<Table>; 2],
        columns: &[Field],
    ) -> Result<Option<LogicalPlan>> {
        let Some(join) = timed.inner().filter(|_| new.iter().any(Option::is_some)) else { return Ok(None) };
        let (left_is_past, then) = (timed.left.is_past(self.then.watermark)?, self.then.watermark);
        let right_is_past = timed.right.as_ref().map_or(Ok(lit(false)), |deadline| deadline.is_past(then))?;
        let fields = [columns, &[rows::field(IS_LATE, DataType::Boolean)]].concat();
        let pair = |left, right, is_late: &Expr| {
            let exprs = plans::columns(columns).into_iter().chain([is_late.clone()]);
            plans::project(plans::join(&join, left, right)?, exprs, &fields)
        };
        let unsigned = |side: Id, new: &Table| plans::select(new.plan()?, &self.view.nodes[side].columns);
        let mut terms = Vec::new();
        if let Some(left) = &new[0] {
            let is_kept = if timed.drops_late { left_is_past.clone().is_not_true() } else { lit(true) };
            let kept = plans::filter(unsigned(join.left, left)?, is_kept)?;
            terms.push(pair(kept.clone(), self.old_partners(&join, left, new[1].as_ref()).await?, &right_is_past)?);
            if let Some(right) = &new[1] {
                terms.push(pair(kept, unsigned(join.right, right)?, &lit(false))?);
            }
        }
        if let Some(right) = &new[1] {
            let old = self.old_partners(&join.mirrored(JoinType::Inner), right, new[0].as_ref()).await?;
            terms.push(pair(old, unsigned(join.right, right)?, &left_is_past)?);
        }
        let pairs = Table::of(self.host, &plans::union(terms)?).await?;
        self.late += self.count(&pairs, column(IS_LATE)).await?;
        plans::select(plans::filter(pairs.plan()?, column(IS_LATE).is_not_true())?, columns).map(Some)
    }

    /// The partners that the right side had for these rows before its change.
    async fn old_partners(&self, join: &Join, rows: &Table, change: Option<&Table>) -> Result<LogicalPlan> {
        let now = self.partners(join, &[(rows, &join.left_keys())]).await?;
        let Some(change) = change else { return Ok(now) };
        self.undo(join.right, now, change).await
    }
}
