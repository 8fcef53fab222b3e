//! What can be said about a query before any row is read: whether it can be maintained, and with what state.

use std::fmt::Write;

use alluvium_api::{Kind, Result};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::Itertools;
use twox_hash::XxHash3_64;

use crate::graph::{Id, Node, Op, Recipe, Stored};
use crate::totals::Kind as TotalKind;
use crate::{StateTable, clock, lower};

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
    pub fn new(plan: &LogicalPlan) -> Result<Self> {
        let (plan, mut varying, mut reads_clock) = (clock::mark(plan.clone())?, None, false);
        plan.apply_with_subqueries(|step| {
            let exprs = step.expressions();
            varying = varying.take().or_else(|| exprs.iter().find_map(clock::varies));
            reads_clock |= exprs.iter().any(clock::is_in);
            Ok(TreeNodeRecursion::Continue)
        })?;
        let hides_clock = varying.as_deref() == Some(alluvium_sql::Kernel::CLOCK);
        let varying = varying.map(|name| match hides_clock {
            true => "it reads the clock inside a lambda".to_owned(),
            false => format!("it calls `{name}`, which gives another value each time"),
        });
        let mut nodes = match lower::lower(plan) {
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
        let stamps = clock::lift_stamps(&mut nodes)?;
        let is_timed = hides_clock || nodes.iter().flat_map(|node| node.op.exprs()).any(clock::is_in);
        let obstacle = varying.or_else(|| nodes.iter().find_map(|node| obstacle(&nodes, node)).map(str::to_owned));
        Ok(Self { nodes, stamps, obstacle, is_timed })
    }

    fn stored(&self) -> impl Iterator<Item = (&Node, &Stored)> {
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

    pub fn has_join(&self) -> bool {
        self.nodes.iter().any(|node| matches!(node.op, Op::Join(_)))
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
            Op::Stored(Stored { recipe: Recipe::Windows(_), .. }) => Some("the touched partitions are recomputed"),
            Op::Stored(Stored { recipe: Recipe::Top { .. }, .. }) => {
                Some("LIMIT is recomputed when it loses one of its rows")
            }
            _ => None,
        };
        let timed = self.is_timed.then_some("the rows that depend on the clock are checked again");
        self.nodes.iter().filter_map(cost).chain(timed).unique().collect()
    }
}

fn obstacle(nodes: &[Node], node: &Node) -> Option<&'static str> {
    match &node.op {
        Op::Filter { .. } | Op::Project { .. } => None,
        Op::Join(_) if node.op.exprs().into_iter().any(clock::is_in) => {
            Some("it reads the clock in the condition of a join")
        }
        op if op.exprs().into_iter().any(clock::is_in) => {
            Some("it reads the clock in an aggregate, a window function or ORDER BY")
        }
        Op::Stored(Stored { input, keys, recipe, .. }) if keys.is_empty() && reads_source(nodes, *input) => {
            match recipe {
                Recipe::Windows(_) => {
                    Some("it has a window function without PARTITION BY, which any change can affect in every row")
                }
                Recipe::Skip { .. } => Some("it has OFFSET without LIMIT"),
                _ => None,
            }
        }
        _ => None,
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
