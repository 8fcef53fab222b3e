//! The rule for joins.
//!
//! Every kind but the full join treats each left row on its own. Its change is therefore the left side's change joined to
//! the old right side, plus what the right side's change does to the left rows that are there now. The old right side
//! is the new one with its change undone. Only rows with the changed keys are read, on either side.

use alluvium_core::Result;

use arrow::datatypes::Field;
use datafusion::common::JoinType;
use datafusion::logical_expr::{LogicalPlan, lit};

use crate::context::{Delta, Refresh};
use crate::graph::{Id, Join};
use crate::plans::{self, Table, sign};

impl Refresh<'_> {
    pub async fn join_change(&mut self, id: Id, join: &Join) -> Result<Option<Delta>> {
        let has_deletes = |side: Id| self.deltas[side].as_ref().is_some_and(|change| change.has_deletes);
        let had_deletes = has_deletes(join.left) || has_deletes(join.right);
        let (left, right) = (self.held_change(join.left).await?, self.held_change(join.right).await?);
        let (left, right, columns) = (left.as_ref(), right.as_ref(), &self.view.nodes[id].columns);
        let mut terms = Vec::new();
        if join.kind == JoinType::Full {
            terms.extend(self.terms(&Join { kind: JoinType::Left, ..join.clone() }, left, right, columns).await?);
            let own = &self.view.nodes[join.right].columns;
            for unmatched in self.terms(&join.mirrored(JoinType::LeftAnti), right, left, own).await? {
                terms.push(plans::padded(unmatched, &plans::with_sign(columns))?);
            }
        } else {
            terms = self.terms(join, left, right, columns).await?;
        }
        if terms.is_empty() {
            return Ok(None);
        }
        let is_plain = match join.kind {
            JoinType::Inner => left.is_none() || right.is_none() || !had_deletes,
            JoinType::Full => false,
            _ => right.is_none(),
        };
        let change = Delta::new(plans::union(terms)?, had_deletes || !is_plain);
        // The terms may pair rows that never existed together, which no expression above must see.
        if is_plain {
            Ok(Some(change))
        } else {
            self.netted(change).await?.map(|table| Delta::held(table, true)).transpose()
        }
    }

    async fn terms(
        &self,
        join: &Join,
        left: Option<&Table>,
        right: Option<&Table>,
        columns: &[Field],
    ) -> Result<Vec<LogicalPlan>> {
        let (left_keys, right_keys) = (join.left_keys(), join.right_keys());
        let joined = |left, right| plans::select(plans::join(join, left, right)?, &plans::with_sign(columns));
        let Some(right) = right else {
            let Some(left) = left else { return Ok(Vec::new()) };
            return Ok(vec![joined(left.plan()?, self.partners(join, &[(left, &left_keys)]).await?)?]);
        };
        let affected = self.partners(&join.mirrored(JoinType::Inner), &[(right, &right_keys)]).await?;
        let mut keys: Vec<_> = left.iter().map(|left| (*left, &left_keys[..])).collect();
        if join.kind == JoinType::Inner {
            let mut terms = vec![joined(affected, right.plan()?)?];
            if let Some(left) = left {
                terms.push(joined(
                    left.plan()?,
                    self.undo(join.right, self.partners(join, &keys).await?, right).await?,
                )?);
            }
            return Ok(terms);
        }
        keys.push((right, &right_keys));
        let (affected, new) =
            (Table::of(self.host, &affected).await?, Table::of(self.host, &self.partners(join, &keys).await?).await?);
        let old = self.undo(join.right, new.plan()?, right).await?;
        let (now, before) =
            (plans::join(join, affected.plan()?, new.plan()?)?, plans::join(join, affected.plan()?, old.clone())?);
        let mut terms = vec![plans::difference(now, before, columns)?];
        terms.extend(left.map(|left| joined(left.plan()?, old)).transpose()?);
        Ok(terms)
    }

    /// Some of a node's rows as they were. An inserted row that is not among them has a key that nothing asks for.
    pub async fn undo(&self, id: Id, rows: LogicalPlan, change: &Table) -> Result<LogicalPlan> {
        let columns = &self.view.nodes[id].columns;
        let both = plans::union(vec![
            plans::signed(rows, columns, lit(1_i64))?,
            plans::signed(change.plan()?, columns, -sign())?,
        ])?;
        plans::inserted(crate::net::net(self.host, Table::of(self.host, &both).await?).await?.plan()?, columns)
    }
}
