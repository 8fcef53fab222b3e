//! The few operators that every maintainable query is made of.
//!
//! Each column has one unqualified name in the whole graph, so plans can be put together from any of its parts.

use arrow::datatypes::{DataType, Field};
use datafusion::common::{JoinType, NullEquality, ScalarValue, UnnestOptions};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, LogicalPlan, Operator, SortExpr};
use itertools::Itertools;

/// How a query reads one of its sources.
#[derive(Debug, Clone, PartialEq)]
pub enum Feed {
    Table,
    /// With the column of its watermark.
    Stream(Option<String>),
}

/// A node's place in its graph. Inputs come before the nodes that read them.
pub(crate) type Id = usize;

pub(crate) struct Node {
    pub op: Op,
    pub columns: Vec<Field>,
}

pub(crate) enum Op {
    /// `names` are the source's own for the node's columns.
    Source {
        index: usize,
        names: Vec<String>,
    },
    /// VALUES and the like.
    Constant(Box<LogicalPlan>),
    Filter {
        input: Id,
        condition: Expr,
    },
    Project {
        input: Id,
        exprs: Vec<Expr>,
    },
    /// It orders the rows of a full build, and means nothing to a change.
    Sort {
        input: Id,
        order: Vec<SortExpr>,
    },
    Explode {
        input: Id,
        column: String,
        options: UnnestOptions,
    },
    /// Its inputs have the same columns as itself.
    Union(Vec<Id>),
    Join(Join),
    TimedJoin(Box<TimedJoin>),
    Stored(Stored),
    /// An aggregate whose groups each arrive whole, as closed sessions do.
    Summary {
        input: Id,
        keys: Vec<String>,
        calls: Vec<Expr>,
    },
}

/// An outer or anti join of streams, in which a row without a partner waits until the watermark rules one out.
pub(crate) struct TimedJoin {
    pub join: Join,
    pub left: Deadline,
    /// For a full join.
    pub right: Option<Deadline>,
    /// A left row that arrives after its deadline is dropped.
    pub drops_late: bool,
}

/// No partner is left for a row once `own` compares in this way with `other`, computed with the watermark for its column.
pub(crate) struct Deadline {
    pub own: Expr,
    pub operator: Operator,
    pub other: Expr,
    pub time_type: DataType,
}

#[derive(Clone)]
pub(crate) struct Join {
    pub left: Id,
    pub right: Id,
    /// Inner, Left, Full, LeftSemi or LeftAnti.
    pub kind: JoinType,
    pub on: Vec<(Expr, Expr)>,
    pub filter: Option<Expr>,
    pub nulls: NullEquality,
}

/// An operator whose output is kept as state.
pub(crate) struct Stored {
    pub input: Id,
    /// Which of the view's state tables.
    pub number: usize,
    /// Columns of both its input and its output. Rows with different keys have no effect on each other.
    pub keys: Vec<String>,
    pub recipe: Recipe,
}

pub(crate) enum Recipe {
    /// Aggregates that follow from the change alone. The first counts the group's rows.
    Totals(Vec<Total>),
    /// Any other aggregates.
    Groups(Vec<Expr>),
    /// Window functions over the same partitions. Those of one step may read the results of earlier ones.
    Windows { steps: Vec<Vec<Expr>>, reach: Option<Reach> },
    /// Ranks, and only the rows that rank high enough.
    Ranks { calls: Vec<Expr>, keep: Expr },
    /// The steps that give each row its session. Only open sessions are kept, and a row is passed on when its session closes.
    Sessions { steps: Vec<Vec<Expr>>, own_end: Expr, end: String },
    /// The first rows in an order.
    Top { order: Vec<SortExpr>, count: usize },
    /// All but the first rows.
    Skip { order: Vec<SortExpr>, count: usize },
}

/// How far window functions look from a row, where that is short of the whole partition.
pub(crate) struct Reach {
    /// The column that the partitions are ordered by first.
    pub time: String,
    /// The column that numbers each partition's rows from 1.
    pub place: String,
    /// In rows.
    pub before: u64,
    pub after: u64,
    /// How far back in time some frames start.
    pub distances: Vec<ScalarValue>,
    /// For each function.
    pub carries: Vec<Carry>,
}

/// How a function's results go on from those that are stored for earlier rows.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Carry {
    /// It reads nothing beyond its frame.
    Nothing,
    /// It counts the rows before its own.
    Rank,
    /// The last result is added in.
    Sum,
    Count,
    /// An earlier row's result stands in for its argument.
    Choice,
}

impl Stored {
    /// The columns that its stored rows are sorted by.
    pub fn order(&self) -> Vec<String> {
        let Recipe::Windows { reach: Some(reach), .. } = &self.recipe else { return self.keys.clone() };
        self.keys.iter().chain([&reach.time, &reach.place]).cloned().collect()
    }
}

impl Node {
    pub fn has(&self, name: &str) -> bool {
        self.place(name).is_some()
    }

    /// Whether it holds rows back until the watermark has passed them.
    pub fn waits(&self) -> bool {
        matches!(self.op, Op::TimedJoin(_) | Op::Stored(Stored { recipe: Recipe::Sessions { .. }, .. }))
    }

    pub fn place(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name() == name)
    }

    /// Whether the expression can be computed from this node's rows.
    pub fn supplies(&self, expr: &Expr) -> bool {
        expr.column_refs().iter().all(|column| self.has(&column.name))
    }
}

impl Op {
    pub fn inputs(&self) -> Vec<Id> {
        match self {
            Self::Source { .. } | Self::Constant(_) => Vec::new(),
            Self::Filter { input, .. }
            | Self::Project { input, .. }
            | Self::Sort { input, .. }
            | Self::Explode { input, .. }
            | Self::Summary { input, .. }
            | Self::Stored(Stored { input, .. }) => vec![*input],
            Self::Union(inputs) => inputs.clone(),
            Self::Join(join) => vec![join.left, join.right],
            Self::TimedJoin(timed) => vec![timed.join.left, timed.join.right],
        }
    }

    pub fn exprs(&self) -> Vec<&Expr> {
        match self {
            Self::Source { .. } | Self::Constant(_) | Self::Explode { .. } | Self::Union(_) => Vec::new(),
            Self::Filter { condition, .. } => vec![condition],
            Self::Project { exprs, .. }
            | Self::Summary { calls: exprs, .. }
            | Self::Stored(Stored { recipe: Recipe::Groups(exprs), .. }) => exprs.iter().collect(),
            Self::Sort { order, .. }
            | Self::Stored(Stored { recipe: Recipe::Top { order, .. } | Recipe::Skip { order, .. }, .. }) => {
                order.iter().map(|key| &key.expr).collect()
            }
            Self::Join(join) => join.exprs(),
            Self::TimedJoin(timed) => timed.join.exprs(),
            Self::Stored(Stored { recipe: Recipe::Totals(totals), .. }) => {
                totals.iter().flat_map(|total| &total.values).collect()
            }
            Self::Stored(Stored { recipe: Recipe::Windows { steps, .. } | Recipe::Sessions { steps, .. }, .. }) => {
                steps.iter().flatten().collect()
            }
            Self::Stored(Stored { recipe: Recipe::Ranks { calls, keep }, .. }) => calls.iter().chain([keep]).collect(),
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::Source { index, names } => format!("source {index} {names:?}"),
            Self::Constant(_) => "constant".to_owned(),
            Self::Filter { .. } => "filter".to_owned(),
            Self::Project { .. } => "project".to_owned(),
            Self::Sort { .. } => "sort".to_owned(),
            Self::Explode { column, .. } => format!("explode {column}"),
            Self::Union(_) => "union".to_owned(),
            Self::Join(join) => format!("{} join", join.kind),
            Self::TimedJoin(timed) => format!("timed {} join", timed.join.kind),
            Self::Summary { keys, .. } => format!("summary by {keys:?}"),
            Self::Stored(Stored { keys, recipe: Recipe::Sessions { .. }, .. }) => format!("sessions by {keys:?}"),
            Self::Stored(stored) => format!("stored by {:?}", stored.order()),
        }
    }
}

/// Whether several nodes read this one.
pub(crate) fn is_shared(nodes: &[Node], id: Id) -> bool {
    nodes[id..].iter().flat_map(|node| node.op.inputs()).filter(|input| *input == id).at_most_one().is_err()
}

impl Join {
    fn exprs(&self) -> Vec<&Expr> {
        self.on.iter().flat_map(|(left, right)| [left, right]).chain(&self.filter).collect()
    }
    /// The same condition, from the other side.
    pub fn mirrored(&self, kind: JoinType) -> Self {
        let on = self.on.iter().map(|(left, right)| (right.clone(), left.clone())).collect();
        Self { left: self.right, right: self.left, kind, on, ..self.clone() }
    }

    /// The terms of its condition that compare a value of the right side with one of the left, in that order.
    pub fn comparisons(&self, left: &Node, right: &Node) -> Vec<(&Expr, Operator, &Expr)> {
        let is_of = |side: &Node, expr: &Expr| expr.any_column_refs() && side.supplies(expr) && !expr.is_volatile();
        let mut found = Vec::new();
        for term in self.filter.iter().flat_map(split_conjunction) {
            let Expr::BinaryExpr(pair) = term else { continue };
            let forms =
                [Some((&*pair.left, pair.op, &*pair.right)), pair.op.swap().map(|op| (&*pair.right, op, &*pair.left))];
            found.extend(
                forms.into_iter().flatten().find(|(theirs, _, ours)| is_of(right, theirs) && is_of(left, ours)),
            );
        }
        found
    }

    pub fn left_keys(&self) -> Vec<Expr> {
        self.on.iter().map(|(left, _)| left.clone()).collect()
    }

    pub fn right_keys(&self) -> Vec<Expr> {
        self.on.iter().map(|(_, right)| right.clone()).collect()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Count,
    Sum,
    /// A sum of doubles, without rounding.
    Exact,
    /// The same for the products of two.
    Products,
    Min,
    Max,
    /// The first value in the row where the second is greatest or least. The total before it is that extreme.
    At {
        is_max: bool,
        takes_first: bool,
    },
}

pub(crate) struct Total {
    pub kind: Kind,
    /// Columns of the input, or a constant.
    pub values: Vec<Expr>,
    pub field: Field,
}
