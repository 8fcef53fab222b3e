//! The few operators that every maintainable query is made of.
//!
//! Each column has one unqualified name in the whole graph, so plans can be put together from any of its parts.

use arrow::datatypes::Field;
use datafusion::common::{JoinType, NullEquality, UnnestOptions};
use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr};

use crate::totals::Total;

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
    Stored(Stored),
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
    /// Window functions over the same partitions, and the filters that follow them.
    Windows(Vec<Step>),
    /// The first rows in an order.
    Top { order: Vec<SortExpr>, count: usize },
    /// All but the first rows.
    Skip { order: Vec<SortExpr>, count: usize },
}

pub(crate) enum Step {
    Compute(Vec<Expr>),
    Keep(Expr),
}

impl Node {
    pub fn has(&self, name: &str) -> bool {
        self.columns.iter().any(|column| column.name() == name)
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
            | Self::Stored(Stored { input, .. }) => vec![*input],
            Self::Union(inputs) => inputs.clone(),
            Self::Join(join) => vec![join.left, join.right],
        }
    }

    pub fn exprs(&self) -> Vec<&Expr> {
        match self {
            Self::Source { .. } | Self::Constant(_) | Self::Explode { .. } | Self::Union(_) => Vec::new(),
            Self::Filter { condition, .. } => vec![condition],
            Self::Project { exprs, .. } | Self::Stored(Stored { recipe: Recipe::Groups(exprs), .. }) => {
                exprs.iter().collect()
            }
            Self::Sort { order, .. }
            | Self::Stored(Stored { recipe: Recipe::Top { order, .. } | Recipe::Skip { order, .. }, .. }) => {
                order.iter().map(|key| &key.expr).collect()
            }
            Self::Join(join) => join.on.iter().flat_map(|(left, right)| [left, right]).chain(&join.filter).collect(),
            Self::Stored(Stored { recipe: Recipe::Totals(totals), .. }) => {
                totals.iter().map(|total| &total.value).collect()
            }
            Self::Stored(Stored { recipe: Recipe::Windows(steps), .. }) => steps.iter().flat_map(Step::exprs).collect(),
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
            Self::Stored(stored) => format!("stored by {:?}", stored.keys),
        }
    }
}

impl Step {
    fn exprs(&self) -> &[Expr] {
        match self {
            Self::Compute(exprs) => exprs,
            Self::Keep(condition) => std::slice::from_ref(condition),
        }
    }
}

impl Join {
    /// The same condition, from the other side.
    pub fn mirrored(&self, kind: JoinType) -> Self {
        let on = self.on.iter().map(|(left, right)| (right.clone(), left.clone())).collect();
        Self { left: self.right, right: self.left, kind, on, ..self.clone() }
    }

    pub fn left_keys(&self) -> Vec<Expr> {
        self.on.iter().map(|(left, _)| left.clone()).collect()
    }

    pub fn right_keys(&self) -> Vec<Expr> {
        self.on.iter().map(|(_, right)| right.clone()).collect()
    }
}
