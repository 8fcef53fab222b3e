//! What can be said about a query before any row is read: whether it can be maintained, and with what state.

use std::fmt::Write;

use alluvium_core::{Kind, Result};
use alluvium_sql::{Binder, Kernel};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::Itertools;
use twox_hash::XxHash3_64;

use crate::graph::{Feed, Id, Kind as TotalKind, Node, Op, Recipe, Stored};
use crate::{StateTable, clock, lower, plans};

/// Part of [`View::digest`]. Raise it when stored state would mean something else to the rules.
const STATE_FORMAT: u32 = 1;

/// A query, as operators that have rules.
pub struct View {
    /// The last is the output. Empty if the query has no such form.
    pub(crate) nodes: Vec<Node>,
    /// The output columns that only tell the time at which their row was written, with their values.
    pub(crate) stamps: Vec<(usize, Expr)>,
    /// What keeps the query from being maintained, in plain words. If there is something, it can only be run as it is.
    pub obstacle: Option<String>,
    /// Its rows can change while its sources do not.
    pub is_timed: bool,
}

impl View {
    /// `may_stamp` says whether the output column at a place, which is the bare clock or else is computed from it alone, may
    /// keep the value that it had when its row was written. `feeds` may be empty if no source has a watermark.
    pub fn new(plan: &LogicalPlan, feeds: &[Feed], may_stamp: &dyn Fn(usize, bool) -> bool) -> Result<Self> {
        let plan = clock::mark(plan.clone())?;
        let (mut varying, mut reads_clock, mut hides_clock) = (None, false, false);
        plan.apply_with_subqueries(|step| {
            for (why, is_clock) in unrepeatable(step) {
                varying.get_or_insert(why);
                hides_clock |= is_clock;
            }
            reads_clock |= step.expressions().iter().any(clock::is_in);
            Ok(TreeNodeRecursion::Continue)
        })?;
        let mut nodes = match lower::lower(plan, feeds) {
            Ok(nodes) => nodes,
            Err(error) => {
                let why = if error.kind == Kind::Invalid {
                    error.message.clone()
                } else {
                    format!("it cannot be planned: {error}")
                };
                let (obstacle, is_timed) = (varying.or(Some(why)), reads_clock || hides_clock);
                return Ok(Self { nodes: Vec::new(), stamps: Vec::new(), obstacle, is_timed });
            }
        };
        let stamps = if reads_clock { clock::lift_stamps(&mut nodes, may_stamp)? } else { Vec::new() };
        let is_timed = hides_clock || nodes.iter().flat_map(|node| node.op.exprs()).any(clock::is_in);
        let obstacle = varying.or_else(|| nodes.iter().find_map(|node| obstacle(&nodes, node)).map(str::to_owned));
        Ok(Self { nodes, stamps, obstacle, is_timed })
    }

    pub(crate) fn stored(&self) -> impl Iterator<Item = (&Node, &Stored)> {
        self.nodes.iter().filter_map(|node| if let Op::Stored(stored) = &node.op { Some((node, stored)) } else { None })
    }

    /// The state tables, by their number.
    pub fn state(&self) -> Vec<StateTable> {
        self.stored().map(|(node, stored)| StateTable::of(node, stored)).collect()
    }

    /// Whether an output column only tells when its row was written, so that it is no part of the row's identity.
    pub fn is_stamp(&self, place: usize) -> bool {
        self.stamps.iter().any(|(stamp, _)| *stamp == place)
    }

    /// Whether some state is computed from these sources alone, and so has to follow their changes.
    pub fn has_state_of(&self, sources: &[usize]) -> bool {
        self.stored().any(|(_, stored)| reads_only(&self.nodes, stored.input, sources))
    }

    pub fn has_join(&self) -> bool {
        self.nodes.iter().any(|node| matches!(node.op, Op::Join(_) | Op::TimedJoin(_)))
    }

    /// Whether it writes rows only when the watermark has made them final.
    pub fn waits(&self) -> bool {
        self.nodes.iter().any(Node::waits)
    }

    /// The places of the output columns that its rows come sorted or clustered by. `of_source` gives a source's own.
    pub fn order(&self, of_source: &[Vec<String>]) -> Vec<usize> {
        let mut orders: Vec<Vec<String>> = Vec::new();
        for Node { op, columns } in &self.nodes {
            let name = |place: usize| columns[place].name().clone();
            orders.push(match op {
                Op::Source { index, names } => of_source[*index]
                    .iter()
                    .filter_map(|key| names.iter().position(|own| own == key))
                    .map(name)
                    .collect(),
                Op::Project { input, exprs } => {
                    let place = |key: &String| exprs.iter().position(|expr| *expr == plans::column(key));
                    orders[*input].iter().filter_map(place).map(name).collect()
                }
                Op::Sort { order, .. } => {
                    order.iter().filter_map(|key| Some(key.expr.try_as_col()?.name.clone())).collect()
                }
                Op::Stored(stored) => stored.order(),
                other => other.inputs().into_iter().flat_map(|input| orders[input].clone()).unique().collect(),
            });
        }
        let place = |name: &String| self.nodes.last()?.place(name);
        orders.last().into_iter().flatten().filter_map(place).collect()
    }

    /// State can be used only by a view with the digest that it was stored under. One query's can change, with the columns
    /// of its sources or with the optimiser.
    pub fn digest(&self) -> u64 {
        let mut text = STATE_FORMAT.to_string();
        for Node { op, columns } in &self.nodes {
            let (exprs, types) = (op.exprs().iter().join(","), columns.iter().map(|field| field.data_type()).join(","));
            let _ = write!(text, ";{} {:?} {exprs} {types}", op.name(), op.inputs());
        }
        XxHash3_64::oneshot(text.as_bytes())
    }

    /// What a refresh does beyond reading the change, in plain words.
    pub fn costs(&self) -> Vec<&'static str> {
        let cost = |node: &Node| match &node.op {
            Op::Join(join) if join.on.is_empty() => Some("a join without an equality reads its other side"),
            Op::Join(_) => Some("a join looks the changed keys up in its other side"),
            Op::Stored(Stored { recipe: Recipe::Totals(totals), .. }) => {
                let has_extreme = totals.iter().any(|total| matches!(total.kind, TotalKind::Min | TotalKind::Max));
                has_extreme.then_some("a group is recomputed when it loses its minimum or maximum")
            }
            Op::Stored(Stored { recipe: Recipe::Groups(_), .. }) => Some("the touched groups are recomputed"),
            Op::TimedJoin(_) => Some("a row without a partner is appended when the watermark has passed it"),
            Op::Stored(Stored { recipe: Recipe::Sessions { .. }, .. }) => {
                Some("a session is appended when the watermark has passed it")
            }
            Op::Stored(Stored { recipe: Recipe::Windows { reach: None, .. }, .. }) => {
                Some("the touched partitions are recomputed")
            }
            Op::Stored(Stored { recipe: Recipe::Windows { .. }, .. }) => {
                Some("the touched partitions are recomputed from their earliest change on")
            }
            Op::Stored(Stored { recipe: Recipe::Ranks { .. }, .. }) => {
                Some("a partition is recomputed when it loses one of its first rows")
            }
            Op::Stored(Stored { recipe: Recipe::Top { .. }, .. }) => {
                Some("LIMIT is recomputed when it loses one of its rows")
            }
            _ => None,
        };
        let timed = self.is_timed.then_some("the rows that depend on the clock are checked again");
        self.nodes.iter().filter_map(cost).chain(timed).unique().collect()
    }
}

/// What a step would compute differently next time in a way that no rule can follow, and whether that is for the clock.
fn unrepeatable(step: &LogicalPlan) -> Vec<(String, bool)> {
    let describe = |name: String| match name.as_str() {
        Kernel::CLOCK => ("it reads the clock inside a lambda".to_owned(), true),
        _ => (format!("it calls `{name}`, which gives another value each time"), false),
    };
    let LogicalPlan::TableScan(scan) = step else {
        return step.expressions().iter().filter_map(clock::varies).map(describe).collect();
    };
    let inside = Binder::plans_inside(scan);
    if !inside.is_empty() {
        let mut found = Vec::new();
        for plan in inside {
            let _ = plan.apply_with_subqueries(|step| {
                found.extend(unrepeatable(step));
                Ok(TreeNodeRecursion::Continue)
            });
        }
        let is_timed = found.iter().any(|(_, is_clock)| *is_clock);
        return vec![("it has a recursive CTE, or random rows that are used twice".to_owned(), is_timed)];
    }
    match scan.table_name.table() {
        Binder::TIMED_VALUES => vec![("it reads the clock in VALUES".to_owned(), true)],
        Binder::RANDOM_VALUES => vec![("its VALUES are different each time".to_owned(), false)],
        _ => Vec::new(),
    }
}

fn obstacle(nodes: &[Node], node: &Node) -> Option<&'static str> {
    match &node.op {
        Op::Filter { .. } | Op::Project { .. } => None,
        Op::Join(_) | Op::TimedJoin(_) if node.op.exprs().into_iter().any(clock::is_in) => {
            Some("it reads the clock in the condition of a join")
        }
        op if op.exprs().into_iter().any(clock::is_in) => {
            Some("it reads the clock in an aggregate, a window function or ORDER BY")
        }
        Op::Stored(Stored { input, keys, recipe, .. }) if keys.is_empty() && reads_source(nodes, *input) => {
            match recipe {
                Recipe::Windows { reach: None, .. } => {
                    Some("it has a window function without PARTITION BY, which any change can affect in every row")
                }
                Recipe::Skip { .. } => Some("it has OFFSET without LIMIT"),
                _ => None,
            }
        }
        _ => None,
    }
}

fn reads_only(nodes: &[Node], id: Id, sources: &[usize]) -> bool {
    match &nodes[id].op {
        Op::Source { index, .. } => sources.contains(index),
        op => op.inputs().into_iter().all(|input| reads_only(nodes, input, sources)),
    }
}

/// Whether computing all of a node's rows reads a source, and not just state.
fn reads_source(nodes: &[Node], id: Id) -> bool {
    match &nodes[id].op {
        Op::Source { .. } => true,
        Op::Stored(_) => false,
        op => op.inputs().into_iter().any(|input| reads_source(nodes, input)),
    }
}
