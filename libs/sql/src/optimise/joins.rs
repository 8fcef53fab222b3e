//! The order of a plan's joins, and the side of each that is held in memory, from [estimates](super::estimates) of their rows.
//!
//! Inner joins that stand together are put in another order only if the keys' values are known and it halves the rows in
//! between, since whoever wrote the query may know better. A join whose condition can fail stays where it is.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinConstraint, JoinType, NullEquality};
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, Join, LogicalPlan, Projection};
use itertools::Itertools;

use super::estimates::{Domain, Size, key_values};
use crate::functions::can_fail;

/// Each is a bit in a set.
const MOST_INPUTS: usize = u32::BITS as usize;
/// What a row takes in a hash table beyond its columns, and what is assumed for a column of no fixed width.
const ENTRY_BYTES: usize = 16;
const TEXT_BYTES: usize = 24;

#[derive(Clone)]
struct Input {
    plan: LogicalPlan,
    size: Size,
}

/// What is noted of a plan while its joins are ordered.
#[derive(Default)]
pub(crate) struct Joins {
    /// The rows of the largest input of any join.
    pub most_joined: f64,
    /// The same for the sides that are held.
    pub most_held: f64,
}

impl Joins {
    /// `None` if the plan has no join, or a table of unknown size.
    pub fn order(plan: &LogicalPlan) -> Option<(LogicalPlan, Self)> {
        let mut joins = Self::default();
        let ordered = has_join(plan).then(|| joins.visit(plan))??;
        Some((ordered.plan, joins))
    }

    fn visit(&mut self, plan: &LogicalPlan) -> Option<Input> {
        if matches!(plan, LogicalPlan::Join(join) if is_movable(join)) {
            let mut cluster = Cluster::default();
            let written = cluster.take_in(plan, self)?;
            return self.hold_smaller(cluster.better().as_ref().unwrap_or(&written), Some(plan));
        }
        let inputs: Vec<_> = plan.inputs().into_iter().map(|input| self.visit(input)).collect::<Option<_>>()?;
        if let (LogicalPlan::Join(join), [left, right]) = (plan, &inputs[..]) {
            return self.hold_smaller(&Tree::Join(join.clone(), [left, right].map(Tree::of).into()), Some(plan));
        }
        let (plans, sizes): (Vec<_>, _) = inputs.into_iter().map(|input| (input.plan, input.size)).unzip();
        let (size, mut plans) = (Size::of(plan, sizes)?, plans.into_iter());
        let with_inputs = plan.clone().map_children(|old| Ok(Transformed::yes(plans.next().unwrap_or(old))));
        Some(Input { plan: with_inputs.ok()?.data, size })
    }

    /// The tree as a plan in which each join has its smaller side on the left. It has the columns of `like`.
    fn hold_smaller(&mut self, tree: &Tree, like: Option<&LogicalPlan>) -> Option<Input> {
        let joined = match tree {
            Tree::Input(input) => (**input).clone(),
            Tree::Join(how, sides) => {
                let (mut left, mut right) = (self.hold_smaller(&sides[0], None)?, self.hold_smaller(&sides[1], None)?);
                let (mut on, mut kind) = (how.on.clone(), how.join_type);
                if bytes(&right) < bytes(&left) && kind.supports_swap() && !how.null_aware {
                    (left, right, kind) = (right, left, kind.swap());
                    on.iter_mut().for_each(|(ours, theirs)| std::mem::swap(ours, theirs));
                }
                self.most_held = self.most_held.max(left.size.rows);
                self.most_joined = self.most_joined.max(left.size.table_rows()).max(right.size.table_rows());
                let [ours, theirs] = [left.plan, right.plan].map(Arc::new);
                let (filter, nulls) = (how.filter.clone(), how.null_equality);
                let join =
                    Join::try_new(ours, theirs, on, filter, kind, JoinConstraint::On, nulls, how.null_aware).ok()?;
                Input { size: Size::of_join(&join, left.size, right.size), plan: LogicalPlan::Join(join) }
            }
        };
        let Some(like) = like else { return Some(joined) };
        let columns = like.schema().columns().into_iter().map(Expr::Column).collect();
        let plan = Projection::try_new_with_schema(columns, Arc::new(joined.plan), like.schema().clone());
        let plan = LogicalPlan::Projection(plan.ok()?);
        Some(Input { size: Size::of(&plan, vec![joined.size])?, plan })
    }
}

fn has_join(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::Join(_)) || plan.inputs().into_iter().any(has_join)
}

fn bytes(side: &Input) -> f64 {
    let widths = side.plan.schema().fields().iter().map(|field| field.data_type().primitive_width());
    side.size.rows * widths.fold(ENTRY_BYTES, |sum, width| sum + width.unwrap_or(TEXT_BYTES)) as f64
}

fn is_movable(join: &Join) -> bool {
    let mut exprs = join.on.iter().flat_map(|(ours, theirs)| [ours, theirs]).chain(&join.filter);
    (join.join_type, join.null_equality) == (JoinType::Inner, NullEquality::NullEqualsNothing)
        && !exprs.any(|expr| can_fail(expr) || expr.is_volatile())
}

/// A join's own inputs are not used, only its kind and conditions.
#[derive(Clone)]
enum Tree {
    Input(Box<Input>),
    Join(Join, Vec<Tree>),
}

impl Tree {
    fn of(input: &Input) -> Self {
        Self::Input(input.clone().into())
    }
}

/// Inner joins with nothing but a choice of columns between them.
#[derive(Default)]
struct Cluster {
    inputs: Vec<Input>,
    /// Each with the set of the inputs below it.
    joins: Vec<(Join, u32)>,
}

/// An equality of two values, each of one input.
struct Edge<'a> {
    inputs: [usize; 2],
    values: [&'a Expr; 2],
    domains: [Domain; 2],
}

impl Cluster {
    /// Gives the joins as they are written.
    fn take_in(&mut self, plan: &LogicalPlan, joins: &mut Joins) -> Option<Tree> {
        let below = match plan {
            LogicalPlan::Projection(step) if step.expr.iter().all(|expr| expr.try_as_col().is_some()) => &*step.input,
            _ => plan,
        };
        let first = self.inputs.len();
        if let LogicalPlan::Join(join) = below
            && is_movable(join)
        {
            let sides = vec![self.take_in(&join.left, joins)?, self.take_in(&join.right, joins)?];
            let inputs = (first..self.inputs.len().min(MOST_INPUTS)).map(|input| 1 << input).sum();
            self.joins.push((join.clone(), inputs));
            return Some(Tree::Join(join.clone(), sides));
        }
        self.inputs.push(joins.visit(plan)?);
        Some(Tree::of(&self.inputs[first]))
    }

    /// The set of the inputs that an expression reads.
    fn inputs_of(&self, expr: &Expr) -> Option<u32> {
        expr.column_refs().into_iter().try_fold(0, |set, column| {
            let having = self.inputs.iter().positions(|input| input.plan.schema().has_column(column));
            Some(set | 1 << having.exactly_one().ok()?)
        })
    }

    fn edge<'a>(&self, values: [&'a Expr; 2]) -> Option<Edge<'a>> {
        let input = |value| Some(self.inputs_of(value).filter(|set| set.is_power_of_two())?.trailing_zeros() as usize);
        let inputs = [input(values[0])?, input(values[1])?];
        let domain = |side: usize| {
            let Input { plan, size } = &self.inputs[inputs[side]];
            size.domain(values[side], plan.schema())
        };
        Some(Edge { inputs, values, domains: [0, 1].map(domain) })
            .filter(|edge| edge.domains.iter().any(Domain::is_known))
    }

    /// The rows that a set of inputs gives when joined, in whatever order.
    fn rows(&self, set: u32, edges: &[Edge]) -> f64 {
        let has = |input: &usize| set & 1 << input != 0;
        let mut rows = (0..self.inputs.len()).filter(has).map(|input| self.inputs[input].size.rows).product::<f64>();
        let inside = edges.iter().filter(|edge| edge.inputs.iter().all(has));
        let pair = |edge: &&Edge| [edge.inputs[0].min(edge.inputs[1]), edge.inputs[0].max(edge.inputs[1])];
        for (inputs, keys) in &inside.sorted_by_key(pair).chunk_by(pair) {
            let table_rows = inputs.map(|input| self.inputs[input].size.table_rows());
            rows /= key_values(&keys.map(|edge| edge.domains).collect_vec(), table_rows);
        }
        rows
    }

    /// Joins, again and again, the two parts that give the fewest rows. `None` if that is not clearly better.
    fn better(&self) -> Option<Tree> {
        let (how, _) = self.joins.last().filter(|_| (3..=MOST_INPUTS).contains(&self.inputs.len()))?;
        let keys = self.joins.iter().flat_map(|(join, _)| &join.on);
        let edges: Vec<_> = keys.map(|(ours, theirs)| self.edge([ours, theirs])).collect::<Option<_>>()?;
        let terms = self.joins.iter().flat_map(|(join, _)| &join.filter).flat_map(split_conjunction);
        let mut terms: Vec<_> = terms.map(|term| Some((term.clone(), self.inputs_of(term)?))).collect::<Option<_>>()?;
        let between = |left: u32, right: u32| {
            let sides = edges.iter().cartesian_product([(0, 1), (1, 0)]);
            sides
                .filter(move |(edge, (a, b))| left & 1 << edge.inputs[*a] != 0 && right & 1 << edge.inputs[*b] != 0)
                .map(|(edge, (a, b))| (edge.values[a].clone(), edge.values[b].clone()))
        };
        let mut parts =
            self.inputs.iter().enumerate().map(|(place, input)| (1 << place, Tree::of(input))).collect_vec();
        let mut cost = 0.0;
        while parts.len() > 1 {
            let pairs = (0..parts.len()).tuple_combinations::<(_, _)>();
            let joinable = pairs.filter(|(a, b)| between(parts[*a].0, parts[*b].0).next().is_some());
            let sized = joinable.map(|(a, b)| (a, b, self.rows(parts[a].0 | parts[b].0, &edges)));
            let (a, b, rows) = sized.min_by(|ours, theirs| ours.2.total_cmp(&theirs.2))?;
            let ((right, theirs), (left, ours)) = (parts.remove(b), parts.remove(a));
            let due = terms.extract_if(.., |(_, set)| *set & !(left | right) == 0).map(|(term, _)| term);
            let join = Join { on: between(left, right).collect(), filter: conjunction(due), ..how.clone() };
            parts.push((left | right, Tree::Join(join, vec![ours, theirs])));
            cost += rows;
        }
        let written = self.joins.iter().map(|(_, set)| self.rows(*set, &edges)).sum::<f64>();
        parts.pop().filter(|_| 2.0 * cost < written).map(|(_, tree)| tree)
    }
}
