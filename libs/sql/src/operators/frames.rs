//! The common window functions, computed for many partitions in one loop. DataFusion makes a call for each row or partition.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::*;
use arrow::compute::take;
use arrow::datatypes::{ArrowNativeTypeOp, DataType, Decimal128Type, Float64Type, Int64Type};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::window::{
    PlainAggregateWindowExpr, SlidingAggregateWindowExpr, StandardWindowExpr, WindowExpr,
};
use datafusion::physical_plan::windows::WindowUDFExpr;

/// It has no FILTER, and does not ignore NULLs.
pub(super) struct Function {
    expr: Arc<dyn WindowExpr>,
    kind: Kind,
    frame: [Edge; 2],
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    RowNumber,
    Rank,
    DenseRank,
    First,
    Last,
    Count,
    Sum,
    /// The value that compares in this way with the others.
    Extreme(Ordering),
}

/// Where a frame starts or ends.
#[derive(Clone, Copy, PartialEq)]
enum Edge {
    Partition,
    Peers,
    /// With the row at this distance.
    Row(i64),
}

impl Function {
    pub fn of(expr: &Arc<dyn WindowExpr>) -> Option<Self> {
        let (any, frame) = (expr.as_any(), expr.get_window_frame());
        let edge = |bound: &WindowFrameBound| match (frame.units, bound) {
            _ if bound.is_unbounded() => Some(Edge::Partition),
            (WindowFrameUnits::Range, WindowFrameBound::CurrentRow) => Some(Edge::Peers),
            (WindowFrameUnits::Rows, WindowFrameBound::CurrentRow) => Some(Edge::Row(0)),
            (WindowFrameUnits::Rows, WindowFrameBound::Preceding(ScalarValue::UInt64(rows))) => {
                Some(Edge::Row(-i64::try_from((*rows)?).ok()?))
            }
            (WindowFrameUnits::Rows, WindowFrameBound::Following(ScalarValue::UInt64(rows))) => {
                Some(Edge::Row(i64::try_from((*rows)?).ok()?))
            }
            _ => None,
        };
        let framed = |kind| Some((kind, [edge(&frame.start_bound)?, edge(&frame.end_bound)?]));
        let (kind, frame) = if let Some(standard) = any.downcast_ref::<StandardWindowExpr>() {
            let function = standard.get_standard_func_expr();
            match function.as_any().downcast_ref::<WindowUDFExpr>()?.fun().name() {
                "row_number" => (Kind::RowNumber, [Edge::Partition, Edge::Row(0)]),
                "rank" => (Kind::Rank, [Edge::Peers; 2]),
                "dense_rank" => (Kind::DenseRank, [Edge::Peers; 2]),
                "first_value" => framed(Kind::First)?,
                "last_value" => framed(Kind::Last)?,
                // The plan may have reversed it, and only the evaluator tells which rows it then reads.
                "lag" | "lead" => {
                    let row = u32::MAX as usize;
                    let read = function.create_evaluator().ok()?.get_range(row, usize::MAX).ok()?;
                    let other = if read.start < row { read.start } else { read.end };
                    let is_itself =
                        function.as_any().downcast_ref::<WindowUDFExpr>()?.args().get(1).is_some_and(is_zero);
                    (Kind::First, [Edge::Row(if is_itself { 0 } else { other as i64 - row as i64 }); 2])
                }
                _ => return None,
            }
        } else {
            let plain = any.downcast_ref::<PlainAggregateWindowExpr>().map(|own| own.get_aggregate_expr());
            let aggregate =
                plain.or(any.downcast_ref::<SlidingAggregateWindowExpr>().map(|own| own.get_aggregate_expr()))?;
            framed(match (aggregate.fun().name(), aggregate.field().data_type()) {
                _ if aggregate.is_distinct() || expr.expressions().len() != 1 => return None,
                ("count", _) => Kind::Count,
                ("sum", DataType::Int64 | DataType::Decimal128(..)) => Kind::Sum,
                ("sum", DataType::Float64) if frame.start_bound.is_unbounded() => Kind::Sum,
                (_, other) if other.is_nested() || other.is_floating() => return None,
                ("min", _) => Kind::Extreme(Ordering::Less),
                ("max", _) => Kind::Extreme(Ordering::Greater),
                _ => return None,
            })?
        };
        Some(Self { expr: expr.clone(), kind, frame })
    }

    /// `rows` are whole partitions.
    pub fn evaluate(&self, rows: &RecordBatch, partitions: &[Range<usize>]) -> Result<ArrayRef> {
        let (frames, values) = (self.frames(rows, partitions)?, self.expr.evaluate_args(rows)?);
        let numbers = |number: &mut dyn FnMut(&Range<usize>, usize) -> usize| {
            let all = partitions.iter().flat_map(|own| own.clone().map(move |row| (own, row)));
            Arc::new(UInt64Array::from_iter_values(all.map(|(own, row)| number(own, row) as u64).collect::<Vec<_>>()))
        };
        let pick = |rows: UInt32Array| take(&values[0], &rows, None);
        Ok(match self.kind {
            Kind::RowNumber => numbers(&mut |partition, row| row - partition.start + 1),
            Kind::Rank => numbers(&mut |partition, row| frames[row].start - partition.start + 1),
            Kind::DenseRank => {
                let mut rank = 0;
                numbers(&mut |partition, row| {
                    rank = if row == partition.start { 1 } else { rank + usize::from(frames[row].start == row) };
                    rank
                })
            }
            Kind::First => pick(frames.iter().map(|frame| frame.clone().next().map(|row| row as u32)).collect())?,
            Kind::Last => pick(frames.iter().map(|frame| frame.clone().next_back().map(|row| row as u32)).collect())?,
            Kind::Extreme(best) => pick(extremes(&values[0], &frames, best)?)?,
            Kind::Count => {
                let ones = Int64Array::new(vec![1; rows.num_rows()].into(), values[0].logical_nulls());
                Arc::new(Int64Array::from_iter_values(sums(&ones, &frames).iter().map(Option::unwrap_or_default)))
            }
            Kind::Sum => match self.expr.field()?.data_type() {
                DataType::Int64 => Arc::new(sums(values[0].as_primitive::<Int64Type>(), &frames)),
                DataType::Float64 => Arc::new(sums(values[0].as_primitive::<Float64Type>(), &frames)),
                decimal => {
                    Arc::new(sums(values[0].as_primitive::<Decimal128Type>(), &frames).with_data_type(decimal.clone()))
                }
            },
        })
    }

    /// Each row's frame. Neither their starts nor their ends ever move back.
    fn frames(&self, rows: &RecordBatch, partitions: &[Range<usize>]) -> Result<Vec<Range<usize>>> {
        let keys = if self.frame.contains(&Edge::Peers) { self.expr.order_by_columns(rows)? } else { Vec::new() };
        let ties = datafusion::common::utils::evaluate_partition_ranges(rows.num_rows(), &keys)?;
        let (mut frames, mut tie) = (Vec::with_capacity(rows.num_rows()), 0);
        for partition in partitions {
            let inside = |row: i64| (row.max(0) as usize).clamp(partition.start, partition.end);
            for row in partition.clone() {
                tie += usize::from(ties[tie].end <= row);
                let place = |edge: Edge, is_end: bool| match edge {
                    Edge::Partition => {
                        if is_end {
                            partition.end
                        } else {
                            partition.start
                        }
                    }
                    Edge::Peers => inside(if is_end { ties[tie].end } else { ties[tie].start } as i64),
                    Edge::Row(distance) => inside(distance.saturating_add(row as i64 + i64::from(is_end))),
                };
                let start = place(self.frame[0], false);
                frames.push(start..place(self.frame[1], true).max(start));
            }
        }
        Ok(frames)
    }
}

fn is_zero(expr: &Arc<dyn PhysicalExpr>) -> bool {
    expr.downcast_ref::<Literal>().is_some_and(|constant| *constant.value() == ScalarValue::Int64(Some(0)))
}

/// Takes out what leaves the frame, which only exact numbers allow.
fn sums<T: ArrowPrimitiveType>(values: &PrimitiveArray<T>, frames: &[Range<usize>]) -> PrimitiveArray<T> {
    let (mut held, mut sum, mut count) = (0..0, T::Native::ZERO, 0);
    let next = |frame: &Range<usize>| {
        if frame.start >= held.end {
            (held, sum, count) = (frame.start..frame.start, T::Native::ZERO, 0);
        }
        for row in (held.start..frame.start).filter(|row| values.is_valid(*row)) {
            (sum, count) = (sum.sub_wrapping(values.value(row)), count - 1);
        }
        for row in (held.end..frame.end).filter(|row| values.is_valid(*row)) {
            (sum, count) = (sum.add_wrapping(values.value(row)), count + 1);
        }
        held = frame.clone();
        (count > 0).then_some(sum)
    };
    frames.iter().map(next).collect()
}

/// The row of each frame's best value.
fn extremes(values: &ArrayRef, frames: &[Range<usize>], best: Ordering) -> Result<UInt32Array> {
    let (compare, nulls) = (make_comparator(values, values, Default::default())?, values.logical_nulls());
    // The rows that are better than all which follow them in the frame.
    let (mut leaders, mut seen) = (VecDeque::new(), 0);
    let next = |frame: &Range<usize>| {
        for row in (seen..frame.end).filter(|row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row))) {
            while leaders.pop_back_if(|last| compare(*last, row) != best).is_some() {}
            leaders.push_back(row);
        }
        seen = frame.end;
        while leaders.pop_front_if(|first| *first < frame.start).is_some() {}
        leaders.front().map(|row| *row as u32)
    };
    Ok(frames.iter().map(next).collect())
}
