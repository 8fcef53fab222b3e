//! Lowering window functions: to partitions that are kept whole, to the best rows of each, or to open sessions.

use alluvium_core::Result;
use alluvium_sql::Kernel;
use arrow::datatypes::DataType;
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::{WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{self as df, Expr, Operator};
use itertools::Itertools;

use crate::graph::{Id, Node, Op, Reach, Recipe, Stored};
use crate::lower::{Graph, Lowered, names_of};
use crate::plans::column;
use crate::reach::{self, call_of};

impl Graph {
    pub fn window(&mut self, window: &df::Window) -> Result<Lowered> {
        let input = self.lower(&window.input, None)?;
        let mut calls = input.translate_all(&window.window_expr, window.input.schema())?;
        let partitions = calls.iter().filter_map(call_of).map(|call| call.params.partition_by.clone());
        let shared = partitions.reduce(|a, b| a.into_iter().filter(|key| b.contains(key)).collect());
        let mut keys: Vec<_> = shared.unwrap_or_default().into_iter().filter(Expr::any_column_refs).unique().collect();
        let results = window.schema.fields().iter().skip(input.names.len());
        let mut added: Vec<_> = results.map(|field| self.field(field.data_type())).collect();
        let names = [input.names.clone(), names_of(&added)].concat();
        let named = |calls: Vec<Expr>| {
            calls.into_iter().zip(&added).map(|(call, field)| call.alias(field.name())).collect_vec()
        };

        let session = calls.first().and_then(session_of);
        let has_its_keys = |own: &[String]| {
            own.iter().all(|key| keys.contains(&column(key))) && (session.is_some() || own.len() == keys.len())
        };
        if matches!(&self.nodes[input.id].op, Op::Stored(Stored { keys, recipe: Recipe::Windows { .. }, .. }) if has_its_keys(keys))
        {
            let closes = session.filter(|(time, _)| self.is_event_time(self.nodes[input.id].op.inputs()[0], time));
            self.has_sessions = closes.is_some();
            self.rewrite(input.id, |mut steps| {
                steps.push(named(calls));
                match closes {
                    Some((_, own_end)) => Recipe::Sessions { steps, own_end, end: added[0].name().clone() },
                    None => Recipe::Windows { steps, reach: None },
                }
            });
            self.nodes[input.id].columns.extend(added);
            return Ok(Lowered { names, ..input });
        }

        // State is looked up and sorted by columns.
        let mut id = self.narrow(input)?.id;
        let time =
            calls.first().and_then(call_of).and_then(|call| call.params.order_by.first()).map(|key| key.expr.clone());
        let computed = keys.iter().chain(&time).filter(|key| key.try_as_col().is_none() && key.any_column_refs());
        let computed = computed.unique().cloned().collect_vec();
        if !computed.is_empty() {
            let extended = self.compute(id, computed.clone(), true)?;
            let rename = |key: &mut Expr| {
                if let Some(place) = computed.iter().position(|known| known == key) {
                    *key = column(&extended.names[place]);
                }
            };
            for call in &mut calls {
                let Expr::WindowFunction(call) = call else { continue };
                let WindowFunctionParams { partition_by, order_by, .. } = &mut call.params;
                partition_by.iter_mut().chain(order_by.iter_mut().map(|key| &mut key.expr)).for_each(rename);
            }
            keys.iter_mut().for_each(rename);
            id = extended.id;
        }
        let keys = keys.iter().filter_map(|key| Some(key.try_as_col()?.name.clone())).collect_vec();
        let (place, mut calls) = (self.field(&DataType::UInt64), named(calls));
        let reach = reach::of(&calls, &keys, &self.nodes[id], place.name());
        if let Some(first) = calls.first().and_then(call_of).filter(|_| reach.is_some()) {
            calls.push(like(first, WindowFunction::new(row_number_udwf(), Vec::new())).alias(place.name()));
            added.push(place);
        }
        let columns = [self.nodes[id].columns.clone(), added].concat();
        Ok(Lowered { id: self.store(id, keys, Recipe::Windows { steps: vec![calls], reach }, columns), names })
    }

    /// Makes another recipe of a node's steps of window functions. Nothing may have been built on the node yet.
    fn rewrite(&mut self, id: Id, recipe_of: impl FnOnce(Vec<Vec<Expr>>) -> Recipe) {
        let Node { op: Op::Stored(Stored { recipe, .. }), columns } = &mut self.nodes[id] else { return };
        let Recipe::Windows { steps, reach } = recipe else { return };
        if let Some(Reach { .. }) = reach {
            steps[0].pop();
            columns.pop();
        }
        *recipe = recipe_of(std::mem::take(steps));
    }

    /// If the condition keeps only the rows that rank first, no others are stored. Gives what is left of it.
    pub fn keep_best(&mut self, id: Id, condition: Expr) -> Option<Expr> {
        let Op::Stored(Stored { recipe: Recipe::Windows { steps, reach }, .. }) = &self.nodes[id].op else {
            return Some(condition);
        };
        let is_rank = |call: &Expr| {
            call_of(call).is_some_and(|call| ["row_number", "rank", "dense_rank"].contains(&call.fun.name()))
        };
        let layouts =
            steps.iter().flatten().filter_map(call_of).map(|call| (&call.params.partition_by, &call.params.order_by));
        if steps.len() > 1 || !steps[0].iter().all(is_rank) || !layouts.into_iter().all_equal() {
            return Some(condition);
        }
        let own = self.nodes[id].columns.iter().rev().take(steps[0].len()).skip(usize::from(reach.is_some()));
        let ranks = own.map(|field| column(field.name())).collect_vec();
        let (best, rest): (Vec<_>, Vec<_>) =
            split_conjunction_owned(condition).into_iter().partition(|term| is_cut(term, &ranks));
        if let Some(keep) = conjunction(best) {
            self.rewrite(id, |mut steps| Recipe::Ranks { calls: steps.remove(0), keep });
        }
        conjunction(rest)
    }
}

/// The function, over the partitions and in the order of another.
fn like(other: &WindowFunction, mut function: WindowFunction) -> Expr {
    (function.params.partition_by, function.params.order_by) =
        (other.params.partition_by.clone(), other.params.order_by.clone());
    function.into()
}

/// For the call that ends a `session_window`: the column of its time, and the end that a row would have alone.
fn session_of(call: &Expr) -> Option<(String, Expr)> {
    let params = &call_of(call)?.params;
    let Expr::ScalarFunction(mark) = params.args.first()? else { return None };
    let time = params.order_by.first()?.expr.try_as_col()?;
    (mark.name() == Kernel::SESSION_END).then(|| (time.name.clone(), mark.args[0].clone()))
}

/// Whether the term lets a rank pass only if all lower ones do.
fn is_cut(term: &Expr, ranks: &[Expr]) -> bool {
    let Expr::BinaryExpr(pair) = term else { return false };
    let (mut rank, operator, constant) = match (pair.left.as_literal(), pair.right.as_literal()) {
        (None, Some(constant)) => (&*pair.left, Some(pair.op), constant),
        (Some(constant), None) => (&*pair.right, pair.op.swap(), constant),
        _ => return false,
    };
    while let Expr::Cast(cast) = rank {
        rank = &cast.expr;
    }
    let is_one = datafusion::common::ScalarValue::new_one(&constant.data_type()).is_ok_and(|one| one == *constant);
    ranks.contains(rank)
        && (matches!(operator, Some(Operator::Lt | Operator::LtEq)) || (operator == Some(Operator::Eq) && is_one))
}
