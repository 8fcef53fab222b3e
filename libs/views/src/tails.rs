//! The rule for window functions with a [`Reach`]: a partition is computed again only from its earliest change on.
//!
//! The stored rows are numbered within their partition. Those up to some number, the *cut*, are final. The last few of them
//! are computed along with the rest, since frames reach them, and running functions go on from their stored results.

use alluvium_core::{Result, rows};
use alluvium_delta::Bound;
use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::compute::kernels::{cmp, numeric, zip};
use arrow::datatypes::{DataType, Field};
use datafusion::functions_aggregate::expr_fn::{bool_or, max, min};
use datafusion::functions_aggregate::{min_max::min_udaf, sum::sum_udaf};
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, WindowFrame, cast, lit};
use futures::{StreamExt, TryStreamExt};

use crate::context::Refresh;
use crate::graph::{Carry, Id, Reach, Stored};
use crate::keys::{Keys, Nulls};
use crate::plans::{self, Table, column, either, twin};
use crate::reach::{call_of, minds_peers};
use crate::state::Rewrite;

/// Of a partition: the time of its earliest change, and the earliest that a frame reaches from there.
const FROM: &str = "from";
const SINCE: &str = "since";
const CUT: &str = "cut";
/// The memory of a touched partition.
const START_BYTES: usize = 256;

/// One use of the rule.
struct Tails<'a> {
    keys: &'a [String],
    reach: &'a Reach,
    /// The input's columns and then the results, the last of which is the place.
    columns: &'a [Field],
    inputs: &'a [Field],
}

impl Refresh<'_> {
    /// `None` if whole partitions have to be computed.
    pub async fn tails(
        &self,
        id: Id,
        stored: &Stored,
        calls: &[Expr],
        reach: &Reach,
        change: &Table,
    ) -> Result<Option<Rewrite>> {
        let (node, inputs) = (&self.view.nodes[id], &self.view.nodes[stored.input].columns);
        let tails = Tails { keys: &stored.keys, reach, columns: &node.columns, inputs };
        let Some((starts, firsts)) = self.starts(&tails, change).await? else { return Ok(None) };

        let sorted_by = stored.order().iter().filter_map(|name| node.place(name)).map(plans::place).collect::<Vec<_>>();
        let (same, before) = (stored.keys.len(), reach.before + reach.after + 1);
        let mut bounds =
            Vec::from_iter(sorted_by.iter().zip(&firsts[..same]).filter_map(|(name, keys)| Bound::any_of(name, keys)));
        bounds.extend(Bound::runs(&sorted_by[..=same], &firsts, same, before));
        let near = plans::attach(self.placed_state(id, stored, bounds)?, starts.plan()?, &stored.keys)?;
        let needed = Table::of(self.host, &tails.needed(&Table::of(self.host, &near).await?)?).await?;

        let old = Table::of(self.host, &plans::filter(needed.plan()?, tails.place().gt(column(CUT)))?).await?;
        let by = [&stored.keys[..], std::slice::from_ref(&reach.place)].concat();
        let keys @ Keys::Listed { .. } = Keys::of(self.host, &[(&old, &plans::named(&by))], Nulls::Kept).await? else {
            return Ok(None);
        };
        let later = self.apply(plans::filter(needed.plan()?, !tails.is_earlier())?, change, inputs).await?;
        let new = tails.computed(plans::filter(needed.plan()?, tails.is_earlier())?, later, calls)?;
        Ok(Some(Rewrite { by, keys, old, new: Table::of(self.host, &new).await? }))
    }

    /// Each touched partition's keys with [`FROM`] and [`SINCE`], and the same as arrays but for [`FROM`].
    async fn starts(&self, tails: &Tails<'_>, change: &Table) -> Result<Option<(Table, Vec<ArrayRef>)>> {
        let calls = vec![min(tails.time()).alias(FROM), bool_or(tails.time().is_null()).alias("has_null")];
        let found = Table::of(self.host, &plans::aggregate(change.plan()?, tails.keys, calls)?).await?;
        if found.rows.count() * START_BYTES > self.host.memory() {
            return Ok(None);
        }
        let batches: Vec<_> = found.rows.read().try_collect().await?;
        let mut values = arrow::compute::concat_batches(&found.rows.schema(), &batches)?.columns().to_vec();
        let (has_null, from) = (values.remove(tails.keys.len() + 1), values.remove(tails.keys.len()));
        let has_null = arrow::array::AsArray::as_boolean(&has_null).true_count() > 0;
        let Some(since) = tails.since(&from).ok().filter(|_| !has_null) else { return Ok(None) };

        let names = tails.keys.iter().map(|key| twin(key)).chain([FROM, SINCE].map(str::to_owned));
        let arrays = [&values[..], &[from, since.clone()]].concat();
        let columns: Vec<_> =
            names.zip(&arrays).map(|(name, own)| rows::field(name, own.data_type().clone())).collect();
        let batch = RecordBatch::try_new(plans::numbered(&columns), arrays)?;
        values.push(since);
        Ok(Some((Table::hold(self.host, futures::stream::iter([Ok(batch)]).boxed(), columns).await?, values)))
    }
}

impl Tails<'_> {
    fn time(&self) -> Expr {
        column(&self.reach.time)
    }

    fn place(&self) -> Expr {
        cast(column(&self.reach.place), DataType::Int64)
    }

    /// Whether a stored row comes before every change of its partition.
    fn is_earlier(&self) -> Expr {
        self.time().gt_eq(column(FROM)).is_not_true()
    }

    /// Fails if that is before the first time that there is.
    fn since(&self, from: &ArrayRef) -> Result<ArrayRef> {
        self.reach.distances.iter().try_fold(from.clone(), |since, distance| {
            let own = rows::conform(
                &numeric::sub(from, &distance.to_scalar()?)?,
                from.data_type(),
                rows::Pairing::ByPosition,
            )?;
            Ok(zip::zip(&cmp::lt(&own, &since)?, &own, &since)?)
        })
    }

    /// Of the stored rows that were read, those that are computed again or that a frame reaches. Each has its [`CUT`].
    fn needed(&self, near: &Table) -> Result<LogicalPlan> {
        let last = max(either(self.is_earlier(), self.place(), lit(0_i64))).alias("last");
        let first = min(either(self.time().gt_eq(column(SINCE)), self.place(), lit(i64::MAX))).alias("first");
        let marks = plans::aggregate(near.plan()?, self.keys, vec![last, first])?;
        let keys = self.keys.iter().map(|key| column(key).alias(twin(key)));
        let exprs = keys.chain([(column("last") - lit(self.reach.after as i64)).alias(CUT), column("first")]);
        let marks = datafusion::logical_expr::LogicalPlanBuilder::from(marks).project(exprs)?.build()?;
        let is_own = |field: &&Field| !self.keys.iter().any(|key| twin(key) == *field.name());
        let own: Vec<_> = near.columns.iter().filter(is_own).cloned().collect();
        let marked = plans::attach(plans::select(near.plan()?, &own)?, marks, self.keys)?;
        let is_near = self.place().gt(column(CUT) - lit(self.reach.before.max(1) as i64));
        plans::filter(marked, is_near.or(self.place().gt_eq(column("first"))))
    }

    /// The rows after the cut. `earlier` are stored rows, and `later` has only the input's columns.
    fn computed(&self, earlier: LogicalPlan, later: LogicalPlan, calls: &[Expr]) -> Result<LogicalPlan> {
        let results = &self.columns[self.inputs.len()..];
        let both = [self.columns, &[rows::field(CUT, DataType::Int64)]].concat();
        let input = plans::union(vec![plans::select(earlier, &both)?, plans::padded(later, &both)?])?;
        let is_final = self.place().lt_eq(column(CUT));
        // The first row has the lowest number, and so tells how many come before it.
        let skipped = either(column("lowest").is_null(), lit(0_i64), column("lowest") - lit(1_i64));

        let (mut steps, mut outputs) = ([Vec::new(), Vec::new()], plans::columns(self.inputs));
        let carries = self.reach.carries.iter().copied().chain([Carry::Rank]);
        for ((call, carry), field) in calls.iter().filter_map(call_of).zip(carries).zip(results) {
            let (mut call, was, data_type) = (call.clone(), column(field.name()), field.data_type());
            let added = |value: Expr| {
                let seed = plans::only_if(self.place().eq(column(CUT)), was.clone(), data_type);
                seed.map(|seed| either(is_final.clone(), seed, value))
            };
            let args = &mut call.params.args;
            match carry {
                Carry::Nothing | Carry::Rank => {}
                Carry::Sum => args[0] = added(cast(args[0].clone(), data_type.clone()))?,
                Carry::Count => {
                    args[0] = added(either(args[0].clone().is_null(), lit(0_i64), lit(1_i64)))?;
                    call.fun = sum_udaf().into();
                }
                Carry::Choice => args[0] = either(is_final.clone(), was, args[0].clone()),
            }
            let (name, is_tied) = (twin(field.name()), minds_peers(&call));
            let result = if carry == Carry::Rank {
                cast(column(&name), DataType::Int64) + skipped.clone()
            } else {
                column(&name)
            };
            outputs.push(result);
            // Earlier rows that tie keep the order in which they were numbered.
            call.params.order_by.extend((!is_tied).then(|| column(&self.reach.place).sort(true, false)));
            if *field.name() == self.reach.place {
                let mut lowest = WindowFunction { fun: min_udaf().into(), params: call.params.clone() };
                (lowest.params.args, lowest.params.window_frame) = (vec![self.place()], WindowFrame::new(Some(true)));
                steps[0].push(Expr::from(lowest).alias("lowest"));
            }
            steps[usize::from(is_tied)].push(Expr::from(call).alias(name));
        }
        let computed =
            plans::filter(plans::window(plans::window(input, &steps[0])?, &steps[1])?, is_final.is_not_true())?;
        let typed = |(output, field): (Expr, &Field)| output.cast_to(field.data_type(), computed.schema());
        let outputs = outputs.into_iter().zip(self.columns).map(typed).collect::<Result<Vec<_>, _>>()?;
        plans::project(computed, outputs, self.columns)
    }
}
