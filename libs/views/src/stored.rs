//! The rules for operators that keep their output: recompute the keys that were touched, and replace their stored rows.

use alluvium_core::{Error, Kind, Result, rows};
use alluvium_delta::{Bound, FILE, POSITION};
use alluvium_sql::{Value, kernel};
use arrow::datatypes::{DataType, Field};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};

use crate::context::{Delta, Moment, Refresh};
use crate::graph::{Id, Node, Recipe, Stored};
use crate::keys::{Keys, Nulls, Wanted};
use crate::plans::{self, Table, column, sign};
use crate::state::{Replacement, Rewrite, storable};
use crate::{net, totals};

/// A stored value, with the type that it has in plans.
fn restored(field: &Field) -> Result<Expr> {
    let (value, data_type) = (column(field.name()), field.data_type());
    Ok(match storable(data_type) {
        _ if *data_type == DataType::Null => Value::null(data_type)?.expr,
        stored if stored == *data_type => value,
        stored => kernel("restored", (), vec![Value::new(value, stored)], data_type.clone(), |args| args.array(0)).expr,
    })
}

fn places(node: &Node) -> Vec<String> {
    (0..node.columns.len()).map(plans::place).collect()
}

/// In the order of the keys, so that a lookup reads few pages.
pub(crate) fn in_stored_order(rows: LogicalPlan, stored: &Stored) -> LogicalPlan {
    plans::sort(rows, &stored.order().iter().map(|key| column(key).sort(true, true)).collect::<Vec<_>>())
}

/// The operator's output for all the rows of some keys.
pub(crate) fn compute(node: &Node, stored: &Stored, input: LogicalPlan) -> Result<LogicalPlan> {
    let limit =
        |input, order, skip, fetch| LogicalPlanBuilder::from(plans::sort(input, order)).limit(skip, fetch)?.build();
    let output = match &stored.recipe {
        Recipe::Totals(all) => totals::of_rows(input, &stored.keys, all, &node.columns)?,
        Recipe::Groups(calls) => plans::aggregate(input, &stored.keys, calls.clone())?,
        Recipe::Windows { steps, .. } | Recipe::Sessions { steps, .. } => {
            steps.iter().try_fold(input, |input, calls| plans::window(input, calls))?
        }
        Recipe::Ranks { calls, keep } => plans::filter(plans::window(input, calls)?, keep.clone())?,
        Recipe::Top { order, count } => limit(input, order, 0, Some(*count))?,
        Recipe::Skip { order, count } => limit(input, order, *count, None)?,
    };
    plans::select(output, &node.columns)
}

/// For sessions: whether one that ends at this time is closed. `end` is the column of the sessions' ends.
pub(crate) fn has_ended(time: Expr, node: &Node, end: &str, moment: Moment) -> Expr {
    match (moment.watermark, node.place(end).map(|place| node.columns[place].data_type())) {
        (watermark @ Some(_), Some(DataType::Timestamp(_, zone))) => {
            time.lt_eq(lit(ScalarValue::TimestampMicrosecond(watermark, zone.clone())))
        }
        _ => lit(false),
    }
}

impl Refresh<'_> {
    pub async fn stored_change(&mut self, id: Id, stored: &Stored) -> Result<Option<Delta>> {
        if let (Recipe::Totals(totals), Some(change)) = (&stored.recipe, self.deltas[stored.input].clone()) {
            return self.add_up(id, stored, totals, change).await;
        }
        let change = self.held_change(stored.input).await?;
        if let Recipe::Sessions { own_end, end, .. } = &stored.recipe {
            return self.close_sessions(id, stored, change, own_end, end).await;
        }
        let Some(change) = change else { return Ok(None) };
        if let Recipe::Windows { steps, reach: Some(reach) } = &stored.recipe
            && let Some(rewrite) = self.tails(id, stored, &steps[0], reach, &change).await?
        {
            return self.replace(id, stored, rewrite).await;
        }
        let keys = Keys::of(self.host, &[(&change, &plans::named(&stored.keys))], Nulls::Kept).await?;
        let (old, node) = (self.stored_rows(id, stored, &keys).await?, &self.view.nodes[id]);
        let new = match &stored.recipe {
            Recipe::Windows { .. } => {
                compute(node, stored, self.apply(old.plan()?, &change, &self.view.nodes[stored.input].columns).await?)?
            }
            Recipe::Top { .. } | Recipe::Ranks { .. } => {
                compute(node, stored, self.contenders(stored, &old, &change).await?)?
            }
            _ => self.recompute(id, stored, &keys).await?,
        };
        let new = Table::of(self.host, &new).await?;
        self.replace(id, stored, Rewrite { by: stored.keys.clone(), keys, old, new }).await
    }

    /// These columns of some rows, after a change that deletes no others.
    pub async fn apply(&self, rows: LogicalPlan, change: &Table, columns: &[Field]) -> Result<LogicalPlan> {
        let both = plans::union(vec![plans::signed(rows, columns, lit(1_i64))?, change.plan()?])?;
        let after = net::net(self.host, Table::of(self.host, &both).await?).await?;
        if self.count(&after, sign().lt(lit(0_i64))).await? > 0 {
            return Err(Error::new(Kind::NotFound, "its state lacks rows that its sources have lost"));
        }
        plans::select(after.plan()?, columns)
    }

    /// The rows that may now be among the best: those that were and the new ones, or all of a key that has lost one.
    async fn contenders(&self, stored: &Stored, old: &Table, change: &Table) -> Result<LogicalPlan> {
        let (inputs, keys) = (&self.view.nodes[stored.input].columns, plans::named(&stored.keys));
        let known = plans::union(vec![plans::select(old.plan()?, inputs)?, plans::inserted(change.plan()?, inputs)?])?;
        let kept = Keys::of(self.host, &[(old, &plans::columns(inputs))], Nulls::Kept).await?;
        let lost = plans::filter(change.plan()?, sign().lt(lit(0_i64)).and(kept.test(plans::columns(inputs))))?;
        let lost = Table::of(self.host, &lost).await?;
        if lost.is_empty() {
            return Ok(known);
        }
        // If these are too many to list, so were the touched keys, and all the stored rows give way.
        let lost = Keys::of(self.host, &[(&lost, &keys)], Nulls::Kept).await?;
        plans::union(vec![plans::filter(known, !lost.test(keys))?, self.input_of(stored, &lost).await?])
    }

    /// Passes on the rows of the sessions that the watermark has closed, and keeps the others.
    async fn close_sessions(
        &mut self,
        id: Id,
        stored: &Stored,
        change: Option<Table>,
        own_end: &Expr,
        end: &str,
    ) -> Result<Option<Delta>> {
        let (node, inputs, names) =
            (&self.view.nodes[id], &self.view.nodes[stored.input].columns, plans::named(&stored.keys));
        let is_closed = has_ended(column(end), node, end, self.now);
        let (mut touched, mut input) = (Vec::new(), Vec::new());
        if self.now.watermark > self.then.watermark {
            let closing = plans::filter(self.state(id, stored, &Wanted::default())?, is_closed.clone())?;
            touched.push(Table::of(self.host, &closing).await?);
        }
        if let Some(change) = change {
            let is_late = has_ended(own_end.clone(), node, end, self.then);
            let fresh = Table::of(self.host, &plans::select(plans::filter(change.plan()?, !is_late)?, inputs)?).await?;
            self.late += change.rows.count() - fresh.rows.count();
            input.push(fresh.plan()?);
            touched.push(fresh);
        }
        if touched.iter().all(Table::is_empty) {
            return Ok(None);
        }
        let keys =
            Keys::of(self.host, &Vec::from_iter(touched.iter().map(|rows| (rows, &names[..]))), Nulls::Kept).await?;
        let old = self.stored_rows(id, stored, &keys).await?;
        input.insert(0, plans::select(old.plan()?, inputs)?);
        let all = Table::of(self.host, &compute(node, stored, plans::union(input)?)?).await?;
        let new = Table::of(self.host, &plans::filter(all.plan()?, !is_closed.clone())?).await?;
        self.note(stored, Rewrite { by: stored.keys.clone(), keys, old, new })?;
        Ok(Some(Delta::new(plans::signed(plans::filter(all.plan()?, is_closed)?, &node.columns, lit(1_i64))?, false)))
    }

    /// The operator's input for exactly these keys, as it is now.
    async fn input_of(&self, stored: &Stored, touched: &Keys) -> Result<LogicalPlan> {
        let keys = plans::named(&stored.keys);
        plans::filter(self.rows(stored.input, &touched.wanted(&keys)).await?, touched.test(keys))
    }

    /// The operator's output for exactly these keys, from its input as it is now.
    pub async fn recompute(&self, id: Id, stored: &Stored, touched: &Keys) -> Result<LogicalPlan> {
        compute(&self.view.nodes[id], stored, self.input_of(stored, touched).await?)
    }

    /// The rows that are stored for exactly these keys, and their places.
    pub async fn stored_rows(&self, id: Id, stored: &Stored, touched: &Keys) -> Result<Table> {
        let (node, keys) = (&self.view.nodes[id], plans::named(&stored.keys));
        let wanted = touched.wanted(&keys);
        let near = self.placed_state(id, stored, wanted.bounds(node, &stored.keys))?;
        Table::of(self.host, &plans::filter(self.sifted(near, node, &wanted)?, touched.test(keys))?).await
    }

    /// The rows that were stored before this refresh, and their places.
    pub fn placed_state(&self, id: Id, stored: &Stored, bounds: Vec<Bound>) -> Result<LogicalPlan> {
        let (node, place) =
            (&self.view.nodes[id], [rows::field(FILE, DataType::UInt32), rows::field(POSITION, DataType::Int64)]);
        let (names, fields) =
            ([places(node), [FILE, POSITION].map(str::to_owned).into()].concat(), [&node.columns[..], &place].concat());
        let exprs = node
            .columns
            .iter()
            .map(restored)
            .chain(plans::columns(&place).into_iter().map(Ok))
            .collect::<Result<Vec<_>>>()?;
        plans::project(plans::scan(self.host.state(stored.number, bounds), &names, &fields)?, exprs, &fields)
    }

    /// What the operator keeps, with what this refresh has done to it so far.
    pub fn state(&self, id: Id, stored: &Stored, wanted: &Wanted) -> Result<LogicalPlan> {
        let node = &self.view.nodes[id];
        let mut plan = plans::select(self.placed_state(id, stored, wanted.bounds(node, &stored.keys))?, &node.columns)?;
        if let Some(Replacement { rewrite, .. }) = self.replacements.iter().find(|done| done.number == stored.number) {
            let kept = plans::filter(plan, !rewrite.keys.test(plans::named(&rewrite.by)))?;
            plan = plans::union(vec![kept, rewrite.new.plan()?])?;
        }
        self.sifted(plan, node, wanted)
    }

    /// Notes that the new rows take the place of the old, and returns that as a change.
    pub async fn replace(&mut self, id: Id, stored: &Stored, rewrite: Rewrite) -> Result<Option<Delta>> {
        let has_deletes = !rewrite.old.is_empty();
        let difference = plans::difference(rewrite.new.plan()?, rewrite.old.plan()?, &self.view.nodes[id].columns)?;
        let Some(change) = self.netted(Delta::new(difference, has_deletes)).await? else { return Ok(None) };
        self.note(stored, rewrite)?;
        Delta::held(change, has_deletes).map(Some)
    }

    fn note(&mut self, stored: &Stored, rewrite: Rewrite) -> Result<()> {
        let rows = in_stored_order(rewrite.new.plan()?, stored);
        self.replacements.push(Replacement { number: stored.number, rows, rewrite });
        Ok(())
    }
}
