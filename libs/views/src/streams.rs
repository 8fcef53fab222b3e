//! What follows from a query's streams and their watermarks: which joins can wait for one, and whether it only appends.

use alluvium_delta::rises_with;
use arrow::datatypes::DataType;
use datafusion::common::JoinType;
use datafusion::logical_expr::{Expr, Operator};

use crate::graph::{Deadline, Feed, Id, Join, Op, Recipe, Stored, TimedJoin};
use crate::lower::Graph;

impl Graph {
    fn reads_stream(&self, id: Id) -> bool {
        match &self.nodes[id].op {
            Op::Source { index, .. } => matches!(self.feeds.get(*index), Some(Feed::Stream(_))),
            op => op.inputs().into_iter().any(|input| self.reads_stream(input)),
        }
    }

    /// Whether the node's rows are final. What it joins of tables is taken as it is at the time.
    pub fn only_appends(&self, id: Id) -> bool {
        let op = &self.nodes[id].op;
        let is_final = match op {
            Op::Stored(Stored { recipe, .. }) => matches!(recipe, Recipe::Sessions { .. }),
            Op::Union(inputs) => inputs.iter().all(|input| self.reads_stream(*input)) || !self.reads_stream(id),
            Op::Join(join) => match (join.kind, self.reads_stream(join.left), self.reads_stream(join.right)) {
                (JoinType::Inner, ..) | (_, false, false) | (JoinType::LeftSemi, true, _) => true,
                (kind, _, has_right) => kind != JoinType::Full && !has_right,
            },
            _ => true,
        };
        is_final && op.inputs().into_iter().all(|input| self.only_appends(input))
    }

    /// Whether a column is that of a watermark, in rows that have waited for nothing on their way here.
    pub fn is_event_time(&self, id: Id, name: &str) -> bool {
        let node = &self.nodes[id];
        let Some(place) = node.place(name) else { return false };
        match &node.op {
            Op::Source { index, names } => {
                let is_named = |own: &String| alluvium_core::rows::same_name(own, &names[place]);
                matches!(self.feeds.get(*index), Some(Feed::Stream(Some(own))) if is_named(own))
                    && matches!(node.columns[place].data_type(), DataType::Timestamp(..))
            }
            Op::Project { input, exprs } => {
                exprs[place].try_as_col().is_some_and(|column| self.is_event_time(*input, &column.name))
            }
            Op::Filter { .. } | Op::Sort { .. } | Op::Explode { .. } | Op::Union(_) | Op::Join(_) => {
                let streams = node.op.inputs().into_iter().filter(|input| self.reads_stream(*input));
                self.reads_stream(id) && streams.into_iter().all(|input| self.is_event_time(input, name))
            }
            _ => false,
        }
    }

    /// The join, as one that waits for the watermark if its condition allows that.
    pub fn timed(&self, join: Join) -> Op {
        let keeps_unmatched = matches!(join.kind, JoinType::Left | JoinType::Full | JoinType::LeftAnti);
        let left = self.deadline(&join).filter(|_| keeps_unmatched && self.reads_stream(join.left));
        let right = (join.kind == JoinType::Full).then(|| self.deadline(&join.mirrored(JoinType::Full)));
        let (Some(left), None | Some(Some(_))) = (left, &right) else { return Op::Join(join) };
        // In a full join, a late row may be the partner of one that is still waiting.
        let is_prompt = rises_with(&left.own).is_some_and(|time| self.is_event_time(join.left, &time.name));
        Op::TimedJoin(Box::new(TimedJoin {
            drops_late: is_prompt && right.is_none(),
            join,
            left,
            right: right.flatten(),
        }))
    }

    /// For the left rows: the first part of the condition that limits how late the right side's event time can be.
    fn deadline(&self, join: &Join) -> Option<Deadline> {
        let equalities = join.on.iter().map(|(own, other)| (other, Operator::Eq, own));
        let (left, right) = (&self.nodes[join.left], &self.nodes[join.right]);
        equalities.chain(join.comparisons(left, right)).find_map(|(other, operator, own): (&Expr, _, &Expr)| {
            let operator = match operator {
                Operator::Eq | Operator::LtEq => Operator::Lt,
                Operator::Lt => Operator::LtEq,
                _ => return None,
            };
            let time = rises_with(other).filter(|time| self.is_event_time(join.right, &time.name))?;
            let time_type = right.columns[right.place(&time.name)?].data_type().clone();
            Some(Deadline { own: own.clone(), operator, other: other.clone(), time_type })
        })
    }
}
