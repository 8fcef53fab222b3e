//! The tree of a query.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use arrow::datatypes::DataType;

use crate::{Expectation, Interval, Span};

/// A name of one or more parts, in the case it was written in.
#[derive(Debug, Clone)]
pub struct Name {
    pub parts: Vec<String>,
    pub span: Span,
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.parts.join("."))
    }
}

#[derive(Debug, Clone)]
pub struct Expr {
    pub kind: Box<ExprKind>,
    pub span: Span,
    /// The height of the tree below, this node included.
    pub(crate) height: usize,
}

#[derive(Debug, Clone)]
pub enum ExprKind {
    Literal(Literal),
    /// A column, perhaps qualified, perhaps followed by fields.
    Column(Vec<String>),
    Star {
        qualifier: Vec<String>,
        except: Vec<Name>,
    },
    /// A function or an operator. `a + b` is a call of `+`, and `a IS NULL` one of `isnull`.
    Call(Call),
    Cast {
        value: Expr,
        to: DataType,
        facet: crate::Facet,
        or_null: bool,
    },
    /// With a subject, each branch starts with a value to compare it to.
    Case {
        subject: Option<Expr>,
        branches: Vec<(Expr, Expr)>,
        otherwise: Option<Expr>,
    },
    Field(Expr, String),
    Lambda(Vec<String>, Expr),
    /// `value AS name`, as an argument of `struct`.
    Named(Expr, String),
    Subquery(Query),
    Exists(Query),
    InQuery(Expr, Query),
    /// The body of a SQL function, in place of its call.
    Inlined {
        name: String,
        arguments: Vec<Binding>,
        body: Expr,
        returns: Option<DataType>,
    },
}

/// A parameter of a SQL function with the argument of one call.
#[derive(Debug, Clone)]
pub struct Binding {
    pub name: String,
    pub data_type: DataType,
    pub value: Expr,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Literal {
    Null,
    Boolean(bool),
    /// In upper case, with its sign and suffix.
    Number(String),
    String(String),
    Binary(Vec<u8>),
    /// Such as `DATE '2024-01-01'`.
    Typed(DataType, String),
    Interval(Interval),
}

#[derive(Debug, Clone, Default)]
pub struct Call {
    /// In lower case.
    pub name: String,
    pub args: Vec<Expr>,
    pub named: Vec<(Name, Expr)>,
    pub distinct: bool,
    pub filter: Option<Expr>,
    pub ignore_nulls: bool,
    pub respect_nulls: bool,
    pub within_group: Vec<SortKey>,
    pub over: Option<Window>,
    /// Set by resolving, if the name is that of a function in Python.
    pub python: Option<Arc<alluvium_core::python::Function>>,
}

#[derive(Debug, Clone, Default)]
pub struct Window {
    /// A window of the WINDOW clause that this one builds on.
    pub base: Option<Name>,
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<SortKey>,
    pub frame: Option<Frame>,
}

#[derive(Debug, Clone)]
pub struct Frame {
    /// ROWS, and not RANGE.
    pub rows: bool,
    pub start: Bound,
    pub end: Bound,
}

/// `None` is UNBOUNDED.
#[derive(Debug, Clone)]
pub enum Bound {
    Preceding(Option<Expr>),
    Current,
    Following(Option<Expr>),
}

#[derive(Debug, Clone)]
pub struct SortKey {
    pub value: Expr,
    pub ascending: bool,
    pub nulls_first: bool,
}

#[derive(Debug, Clone)]
pub struct Query {
    pub ctes: Vec<Cte>,
    pub body: Box<Body>,
    pub order_by: Vec<SortKey>,
    pub limit: Option<Expr>,
    pub offset: Option<Expr>,
    /// For the query of a CTE: how often it is used. All its copies share this.
    pub uses: Option<Arc<AtomicUsize>>,
    /// For the query of a CTE that may read itself. Resolving takes it away if it does not.
    pub recursion: Option<Recursion>,
    pub span: Span,
}

#[derive(Debug, Clone)]
pub struct Recursion {
    /// Tells it from other recursive CTEs of the query.
    pub number: usize,
    pub columns: Vec<String>,
    /// How many levels there may be.
    pub levels: usize,
}

/// A step of a pipe passes the qualified names of its input on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PipeStep {
    Keeps,
    /// SET: an item with an alias takes the place of the column of that name.
    Replaces,
}

/// The call that stands for the input's column with some number, as an item of a select list.
pub const NTH_COLUMN: &str = "column number";

#[derive(Debug, Clone)]
pub struct Cte {
    pub alias: Alias,
    pub query: Query,
}

#[derive(Debug, Clone)]
pub enum Body {
    Select(Box<Select>),
    Values(Vec<Vec<Expr>>),
    /// The operator applied from left to right.
    Set {
        operator: SetOperator,
        all: bool,
        inputs: Vec<Query>,
    },
    /// A query in parentheses, which may have an ORDER BY of its own.
    Nested(Query),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SetOperator {
    Union,
    Intersect,
    Except,
}

#[derive(Debug, Clone, Default)]
pub struct Select {
    pub distinct: bool,
    pub items: Vec<Item>,
    pub from: Option<Relation>,
    pub filter: Option<Expr>,
    pub group_by: Option<GroupBy>,
    pub having: Option<Expr>,
    pub qualify: Option<Expr>,
    pub windows: Vec<(String, Window)>,
    pub step: Option<PipeStep>,
}

#[derive(Debug, Clone)]
pub struct Item {
    pub value: Expr,
    /// More than one for a generator such as `posexplode`.
    pub aliases: Vec<String>,
}

#[derive(Debug, Clone)]
pub enum GroupBy {
    All,
    /// The distinct keys, and for ROLLUP, CUBE and GROUPING SETS the keys of each set.
    Keys {
        keys: Vec<Expr>,
        sets: Option<Vec<Vec<usize>>>,
    },
}

#[derive(Debug, Clone, Default)]
pub struct Alias {
    /// The qualifier of the relation's columns. May be empty.
    pub name: Vec<String>,
    pub columns: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Relation {
    pub kind: Box<RelationKind>,
    pub alias: Option<Alias>,
    pub span: Span,
}

#[derive(Debug, Clone)]
pub enum RelationKind {
    /// A table, view, path or table function as written. Resolving turns it into one of the kinds below.
    Named(Reference),
    /// One of a query's sources, by index.
    Source(usize),
    /// The rows that the recursive CTE with this number has gained in its last step.
    LastLevel(usize),
    /// `arguments` are set for the body of a table function.
    Query {
        query: Query,
        lateral: bool,
        arguments: Vec<Binding>,
    },
    /// A view that has expectations.
    Checked {
        input: Relation,
        view: String,
        expectations: Vec<Expectation>,
    },
    /// `range`, or a generator such as `explode`.
    Generator(Call),
    Join {
        left: Relation,
        right: Relation,
        kind: JoinKind,
        on: JoinOn,
    },
    LateralView {
        input: Relation,
        call: Call,
        outer: bool,
        alias: Alias,
    },
    Pivot {
        input: Relation,
        aggregates: Vec<Item>,
        key: Expr,
        values: Vec<Item>,
    },
    Unpivot {
        input: Relation,
        values: Vec<String>,
        name: String,
        sets: Vec<(Vec<Name>, String)>,
        keep_nulls: bool,
    },
}

#[derive(Debug, Clone)]
pub struct Reference {
    pub name: Name,
    /// Set for a table function.
    pub call: Option<Call>,
    /// The name is ``format.`path` ``.
    pub is_path: bool,
    pub stream: bool,
    pub options: Vec<(Name, Expr)>,
    pub as_of: Option<AsOf>,
    /// The event-time column and the delay.
    pub watermark: Option<(Name, Interval)>,
}

#[derive(Debug, Clone)]
pub enum AsOf {
    Version(Expr),
    Timestamp(Expr),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
    Semi,
    Anti,
}

#[derive(Debug, Clone)]
pub enum JoinOn {
    Nothing,
    Condition(Expr),
    Using(Vec<Name>),
    Natural,
}

impl Expr {
    pub fn new(kind: ExprKind, span: Span) -> Self {
        let mut expr = Self { kind: Box::new(kind), span, height: 1 };
        expr.height += expr.children().iter().map(|child| child.height).max().unwrap_or(0);
        expr
    }

    pub fn call(name: &str, args: Vec<Expr>, span: Span) -> Self {
        Self::new(ExprKind::Call(Call { name: name.to_owned(), args, ..Call::default() }), span)
    }

    pub fn literal(literal: Literal, span: Span) -> Self {
        Self::new(ExprKind::Literal(literal), span)
    }

    pub fn string(text: impl Into<String>, span: Span) -> Self {
        Self::literal(Literal::String(text.into()), span)
    }

    pub fn column(name: &Name) -> Self {
        Self::new(ExprKind::Column(name.parts.clone()), name.span.clone())
    }
}

impl Query {
    pub fn new(body: Body, span: Span) -> Self {
        Self {
            ctes: Vec::new(),
            body: Box::new(body),
            order_by: Vec::new(),
            limit: None,
            offset: None,
            uses: None,
            recursion: None,
            span,
        }
    }

    /// The query's own select list, if more items would not change its rows.
    pub fn select_list(&mut self) -> Option<&mut Vec<Item>> {
        match &mut *self.body {
            Body::Select(select) if !select.distinct && !matches!(select.group_by, Some(GroupBy::All)) => {
                Some(&mut select.items)
            }
            Body::Nested(inner) => inner.select_list(),
            _ => None,
        }
    }

    /// `SELECT * FROM relation`.
    pub fn all_of(relation: Relation) -> Self {
        let span = relation.span.clone();
        let star = Expr::new(ExprKind::Star { qualifier: Vec::new(), except: Vec::new() }, span.clone());
        let items = vec![Item { value: star, aliases: Vec::new() }];
        Self::new(Body::Select(Box::new(Select { items, from: Some(relation), ..Select::default() })), span)
    }
}

impl Relation {
    pub fn new(kind: RelationKind, span: Span) -> Self {
        Self { kind: Box::new(kind), alias: None, span }
    }

    pub fn of_query(query: Query) -> Self {
        let span = query.span.clone();
        Self::new(RelationKind::Query { query, lateral: false, arguments: Vec::new() }, span)
    }

    pub fn named(name: Name) -> Self {
        let span = name.span.clone();
        Self::new(RelationKind::Named(Reference::new(name)), span)
    }
}

impl Reference {
    pub fn new(name: Name) -> Self {
        let is_path =
            matches!(&name.parts[..], [format, path] if format.eq_ignore_ascii_case("delta") && path.contains('/'));
        Self { name, call: None, is_path, stream: false, options: Vec::new(), as_of: None, watermark: None }
    }
}
