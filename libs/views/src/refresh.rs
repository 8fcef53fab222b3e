//! One refresh: the change of each operator in turn, and the rules for those that treat each row on its own.

use alluvium_core::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, LogicalPlan, lit};

use crate::context::{Delta, Moment, Refresh};
use crate::graph::{self, Id, Op, Recipe};
use crate::keys::Wanted;
use crate::plans::{self, Table};
use crate::{Host, Replacement, SIGN, View, clock, net, stored};

/// What a refresh does to a view and to its state.
pub struct Changes {
    /// The query's columns and a sign. No row is both inserted and deleted. `None` if it is known that there are no rows.
    pub rows: Option<LogicalPlan>,
    pub state: Vec<Replacement>,
    /// The rows that were dropped because the watermark had passed them.
    pub late: usize,
}

impl View {
    /// The plan of all the rows of a state table, or without a number of the view. Each reads the state tables before it.
    pub async fn whole(&self, host: &dyn Host, number: Option<usize>, now: Moment) -> Result<LogicalPlan> {
        let (refresh, everything) = (Refresh::new(self, host, now, now), Wanted::default());
        let Some((node, own)) = self.stored().find(|(_, own)| Some(own.number) == number) else {
            return refresh.stamped(refresh.rows(self.nodes.len() - 1, &everything).await?);
        };
        let mut rows = stored::compute(node, own, refresh.rows(own.input, &everything).await?)?;
        if let Recipe::Sessions { end, .. } = &own.recipe {
            rows = plans::filter(rows, !stored::has_ended(plans::column(end), node, end, now))?;
        }
        Ok(stored::in_stored_order(rows, own))
    }

    /// `then` and `now` are the last refresh and this one.
    pub async fn changes(&self, host: &dyn Host, then: Moment, now: Moment) -> Result<Changes> {
        let mut refresh = Refresh::new(self, host, then, now);
        for id in 0..self.nodes.len() {
            let delta = refresh.change_of(id).await?;
            refresh.deltas.push(delta);
            if graph::is_shared(&self.nodes, id) {
                refresh.held_change(id).await?;
            }
        }
        let rows = match refresh.deltas.pop().flatten() {
            Some(change) if change.has_deletes => {
                refresh.netted(change).await?.map(|table| table.plan()).transpose()?
            }
            other => other.map(|change| change.plan),
        };
        Ok(Changes {
            rows: rows.map(|rows| refresh.stamped(rows)).transpose()?,
            late: refresh.late,
            state: refresh.replacements,
        })
    }
}

impl<'a> Refresh<'a> {
    fn new(view: &'a View, host: &'a dyn Host, then: Moment, now: Moment) -> Self {
        Self { view, host, then, now, late: 0, deltas: Vec::new(), replacements: Vec::new() }
    }

    async fn change_of(&mut self, id: Id) -> Result<Option<Delta>> {
        let node = &self.view.nodes[id];
        let signed = plans::with_sign(&node.columns);
        let through = |input: Id, step: &dyn Fn(LogicalPlan) -> Result<LogicalPlan>| {
            self.deltas[input].as_ref().map(|change| change.map(step)).transpose()
        };
        match &node.op {
            Op::Source { index, names } => self.source_change(*index, names, id).await,
            Op::Constant(_) => Ok(None),
            Op::Sort { input, .. } => Ok(self.deltas[*input].clone()),
            Op::Filter { input, condition } => {
                let (then, now) = (clock::at(condition, self.then.clock)?, clock::at(condition, self.now.clock)?);
                let change = through(*input, &|plan| plans::filter(plan, then.clone()))?;
                if then == now {
                    return Ok(change);
                }
                let rows = self.rows(*input, &Wanted::default()).await?;
                let only = |holds: &Expr, fails: &Expr| {
                    // With only the terms that differ, the source can be pruned to the rows between the two times.
                    let same = split_conjunction(holds);
                    let others = split_conjunction(fails).into_iter().filter(|term| !same.contains(term)).cloned();
                    plans::filter(
                        rows.clone(),
                        holds.clone().and(conjunction(others).map_or(lit(false), Expr::is_not_true)),
                    )
                };
                self.with_time(change, plans::difference(only(&now, &then)?, only(&then, &now)?, &node.columns)?).await
            }
            Op::Project { input, exprs } => {
                let at = |time| exprs.iter().map(|expr| clock::at(expr, time)).collect::<Result<Vec<_>>>();
                let (then, now) = (at(self.then.clock)?, at(self.now.clock)?);
                let change = through(*input, &|plan| {
                    plans::project(plan, then.iter().cloned().chain([plans::sign()]), &signed)
                })?;
                if then == now {
                    return Ok(change);
                }
                let rows = self.rows(*input, &Wanted::default()).await?;
                let (new, old) =
                    (plans::project(rows.clone(), now, &node.columns)?, plans::project(rows, then, &node.columns)?);
                self.with_time(change, plans::difference(new, old, &node.columns)?).await
            }
            Op::Explode { input, column, options } => through(*input, &|plan| plans::explode(plan, column, options)),
            Op::Union(inputs) => {
                let changes: Vec<_> = inputs.iter().filter_map(|input| self.deltas[*input].clone()).collect();
                let has_deletes = changes.iter().any(|change| change.has_deletes);
                let plans: Vec<_> = changes.into_iter().map(|change| change.plan).collect();
                (!plans.is_empty()).then(|| Ok(Delta::new(plans::union(plans)?, has_deletes))).transpose()
            }
            Op::Join(join) => self.join_change(id, join).await,
            Op::TimedJoin(timed) => self.timed_change(id, timed).await,
            Op::Stored(stored) => self.stored_change(id, stored).await,
            Op::Summary { input, keys, calls } => through(*input, &|plan| {
                plans::signed(plans::aggregate(plan, keys, calls.clone())?, &node.columns, lit(1_i64))
            }),
        }
    }

    /// Rows that came and went, were only copied, or changed in other columns are cancelled before any expression sees them.
    async fn source_change(&self, index: usize, names: &[String], id: Id) -> Result<Option<Delta>> {
        let Some(source) = self.host.change(index) else { return Ok(None) };
        let names = [names, &[SIGN.to_owned()]].concat();
        let change = Delta::new(
            plans::scan(source.rows, &names, &plans::with_sign(&self.view.nodes[id].columns))?,
            source.has_deletes,
        );
        if !(source.has_inserts && source.has_deletes) {
            return Ok(Some(change));
        }
        self.netted(change).await?.map(|table| Delta::held(table, true)).transpose()
    }

    /// The input's change as it would have come out at the old time, and then what the passing of time does to all rows.
    async fn with_time(&self, change: Option<Delta>, passing: LogicalPlan) -> Result<Option<Delta>> {
        let both = plans::union(change.map(|change| change.plan).into_iter().chain([passing]).collect())?;
        self.netted(Delta::new(both, true)).await?.map(|table| Delta::held(table, true)).transpose()
    }

    /// A change's rows, with those that cancel taken out. `None` if none is left.
    pub async fn netted(&self, change: Delta) -> Result<Option<Table>> {
        let table = match change.table {
            Some(table) => table,
            None if change.has_deletes => net::net(self.host, Table::of(self.host, &change.plan).await?).await?,
            None => Table::of(self.host, &change.plan).await?,
        };
        Ok((!table.is_empty()).then_some(table))
    }

    /// The same for a node, whose change is then not computed again.
    pub async fn held_change(&mut self, id: Id) -> Result<Option<Table>> {
        let Some(change) = self.deltas[id].take() else { return Ok(None) };
        let has_deletes = change.has_deletes;
        let table = self.netted(change).await?;
        self.deltas[id] = table.clone().map(|table| Delta::held(table, has_deletes)).transpose()?;
        Ok(table)
    }

    fn stamped(&self, output: LogicalPlan) -> Result<LogicalPlan> {
        let fields: Vec<_> = output.schema().fields().iter().map(|field| field.as_ref().clone()).collect();
        let mut exprs = plans::columns(&fields);
        for (place, stamp) in &self.view.stamps {
            exprs[*place] = clock::at(stamp, self.now.clock)?;
        }
        plans::project(output, exprs, &fields)
    }
}
