//! How far window functions look from a row.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition};
use itertools::Itertools;

use crate::graph::{Carry, Node, Reach};
use crate::plans::column;
use crate::state::storable;

pub(crate) fn call_of(expr: &Expr) -> Option<&WindowFunction> {
    match expr {
        Expr::Alias(alias) => call_of(&alias.expr),
        Expr::WindowFunction(call) => Some(call),
        _ => None,
    }
}

/// Whether rows that tie in the order have the same result.
pub(crate) fn minds_peers(call: &WindowFunction) -> bool {
    match call.fun.name() {
        "rank" => true,
        "row_number" | "lag" | "lead" => false,
        _ => call.params.window_frame.units != WindowFrameUnits::Rows,
    }
}

/// `None` if a row added at a partition's end can change any result, or if the partition's end is not its latest time.
pub(crate) fn of(calls: &[Expr], keys: &[String], input: &Node, place: &str) -> Option<Reach> {
    let calls = calls.iter().map(call_of).collect::<Option<Vec<_>>>()?;
    let order = calls.iter().map(|call| &call.params.order_by).all_equal_value().ok()?;
    let first = order.first().filter(|first| first.asc && first.nulls_first)?;
    let time = &input.columns[input.place(&first.expr.try_as_col()?.name)?];
    let is_key = |expr: &Expr| !expr.any_column_refs() || keys.iter().any(|key| column(key) == *expr);
    let is_plain = |own: &DataType| !own.is_nested() && !own.is_floating() && storable(own) == *own;
    if keys.contains(time.name())
        || !is_plain(time.data_type())
        || !calls.iter().all(|call| call.params.partition_by.iter().all(is_key))
    {
        return None;
    }
    let (distances, carries) = Default::default();
    let mut reach =
        Reach { time: time.name().clone(), place: place.to_owned(), before: 0, after: 0, distances, carries };
    for call in &calls {
        let carry = reach.take_in(call)?;
        reach.carries.push(carry);
    }
    // The rows that are computed again would start in the middle of some peers.
    (reach.after == 0 || !calls.iter().any(|call| minds_peers(call))).then_some(reach)
}

impl Reach {
    /// It covers the row at this distance.
    fn cover(&mut self, distance: i64) {
        let side = if distance < 0 { &mut self.before } else { &mut self.after };
        *side = distance.unsigned_abs().max(*side);
    }

    fn take_in(&mut self, call: &WindowFunction) -> Option<Carry> {
        use WindowFrameBound::*;
        let (frame, name) = (&call.params.window_frame, call.fun.name());
        let is_framed = matches!(call.fun, WindowFunctionDefinition::AggregateUDF(_)) || name.ends_with("_value");
        match (name, &frame.start_bound, &frame.end_bound) {
            ("row_number" | "rank", ..) => return Some(Carry::Rank),
            ("lag" | "lead", ..) if call.params.null_treatment.is_none() => {
                let ScalarValue::Int64(Some(distance)) = call.params.args.get(1)?.as_literal()? else { return None };
                self.cover(if name == "lag" { -distance } else { *distance });
            }
            (_, _, end) if !is_framed || end.is_unbounded() => return None,
            (_, start, end) if start.is_unbounded() => {
                return match name {
                    _ if *end != CurrentRow || call.params.filter.is_some() => None,
                    "sum" => Some(Carry::Sum),
                    "count" => Some(Carry::Count),
                    "min" | "max" | "first_value" | "last_value" => Some(Carry::Choice),
                    _ => None,
                };
            }
            (_, start, end) if frame.units == WindowFrameUnits::Rows => {
                for bound in [start, end] {
                    self.cover(match bound {
                        Preceding(ScalarValue::UInt64(rows)) => -i64::from(u32::try_from((*rows)?).ok()?),
                        Following(ScalarValue::UInt64(rows)) => i64::from(u32::try_from((*rows)?).ok()?),
                        CurrentRow => 0,
                        _ => return None,
                    });
                }
            }
            (_, CurrentRow, CurrentRow) => {}
            // A month before a later time can be an earlier one.
            (_, Preceding(ScalarValue::IntervalMonthDayNano(Some(distance))), _) if distance.months != 0 => {
                return None;
            }
            (_, Preceding(distance), Preceding(_) | CurrentRow) => self.distances.push(distance.clone()),
            _ => return None,
        }
        Some(Carry::Nothing)
    }
}
