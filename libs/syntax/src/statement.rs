//! The tree of a pipeline's statements.

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use crate::{Expr, Name, Query, Relation, Span};

#[derive(Debug, Clone)]
pub enum Statement {
    Dataset(Box<CreateDataset>),
    Flow(Box<CreateFlow>),
    Function(Box<CreateFunction>),
    Connection(Box<CreateConnection>),
    Mirror(Box<CreateMirror>),
    Sink(Box<CreateSink>),
    UseCatalog(Name),
    UseSchema(Name),
    /// A statement that defines nothing, such as the SELECT that a notebook's author left in. Holds its first words.
    Inert(String, Span),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DatasetKind {
    StreamingTable,
    MaterializedView,
    View,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum RefreshPolicy {
    #[default]
    Auto,
    Incremental,
    Strict,
    Full,
}

#[derive(Debug, Clone)]
pub struct CreateDataset {
    pub kind: DatasetKind,
    pub name: Name,
    pub table: TableClauses,
    pub body: Option<FlowBody>,
    /// The flow of its FLOW clause runs a single time.
    pub once: bool,
    /// The whole statement.
    pub text: Span,
    pub fingerprint: u64,
}

/// Everything between a table's name and its query.
#[derive(Debug, Clone, Default)]
pub struct TableClauses {
    pub columns: Vec<ColumnDef>,
    pub expectations: Vec<Expectation>,
    /// CHECK constraints, by name.
    pub checks: Vec<(String, Written)>,
    /// Primary and foreign keys, as written. They inform and are not enforced.
    pub keys: Vec<String>,
    pub partitioned_by: Vec<Name>,
    pub cluster_by: Vec<Name>,
    pub comment: Option<String>,
    pub properties: Vec<(Name, Expr)>,
    pub location: Option<Span>,
    /// Where SCHEDULE or TRIGGER ON UPDATE stands.
    pub schedule: Option<Span>,
    pub policy: RefreshPolicy,
}

#[derive(Debug, Clone)]
pub struct ColumnDef {
    pub name: String,
    pub span: Span,
    pub data_type: Option<DataType>,
    /// For a type such as `varchar(2)`, that text.
    pub sized: Option<String>,
    pub facet: crate::Facet,
    pub not_null: bool,
    pub comment: Option<String>,
    pub generated: Option<Written>,
    pub default: Option<Written>,
    pub identity: Option<Identity>,
}

/// An expression with its SQL, which is stored in the Delta log or shown in messages.
#[derive(Debug, Clone)]
pub struct Written {
    pub expr: Expr,
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub start: i64,
    pub step: i64,
    /// GENERATED ALWAYS, and not BY DEFAULT.
    pub always: bool,
}

#[derive(Debug, Clone)]
pub struct Expectation {
    pub name: String,
    pub condition: Written,
    pub action: Violation,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Violation {
    Warn,
    Drop,
    Fail,
    Quarantine,
}

#[derive(Debug, Clone)]
pub struct CreateFlow {
    pub name: Option<Name>,
    pub target: Name,
    pub once: bool,
    /// DEPENDS ON: the flows that must have run first.
    pub follows: Vec<Name>,
    pub body: FlowBody,
    /// The whole statement.
    pub text: Span,
    pub fingerprint: u64,
}

#[derive(Debug, Clone)]
pub enum FlowBody {
    Query(Query),
    Changes(Relation, Box<ApplyChanges>),
    Merge(Relation, Box<Merge>),
    Replace(Query, Box<Replace>),
}

/// REPLACE USING: each key has the rows with its highest sequence.
#[derive(Debug, Clone)]
pub struct Replace {
    pub keys: Vec<Name>,
    pub sequence: Name,
}

/// The table functions that the queries of a flow WITH VERSION may read.
pub const VERSION_FUNCTIONS: [&str; 2] = ["current_snapshot_version", "last_snapshot_version"];

/// The column by which the rows of such a flow tell their version.
pub const VERSION_COLUMN: &str = "__alluvium_version";

#[derive(Debug, Clone, Default)]
pub struct ApplyChanges {
    pub keys: Vec<Name>,
    /// Missing only for snapshots.
    pub sequence: Option<Expr>,
    pub filter: Option<Expr>,
    pub ignore_nulls: Option<Columns>,
    pub delete_when: Option<Expr>,
    pub truncate_when: Option<Expr>,
    pub columns: Option<Columns>,
    /// SCD type 2.
    pub history: bool,
    pub track: Option<Columns>,
    pub from_snapshot: bool,
    pub version_by: Option<Name>,
    /// WITH VERSION: gives the next version, or no row. `version_by` is then [`VERSION_COLUMN`].
    pub next_version: Option<Query>,
    /// The events are a mirror's. They come in order and once each, and no value of theirs is a sign for something else.
    pub are_exact: bool,
}

#[derive(Debug, Clone)]
pub enum Columns {
    Only(Vec<Name>),
    Except(Vec<Name>),
}

#[derive(Debug, Clone)]
pub struct Merge {
    /// The name by which the clauses know the target.
    pub target_alias: Vec<String>,
    pub evolve_schema: bool,
    /// It was written as REPLACE WHERE.
    pub replaces: bool,
    pub on: Expr,
    pub clauses: Vec<MergeClause>,
}

#[derive(Debug, Clone)]
pub struct MergeClause {
    pub when: Matching,
    pub condition: Option<Expr>,
    pub action: MergeAction,
    pub span: Span,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Matching {
    Both,
    SourceOnly,
    TargetOnly,
}

#[derive(Debug, Clone)]
pub enum MergeAction {
    Delete,
    /// `UPDATE SET *` or `INSERT *`, with the columns to leave out.
    Star(Vec<Name>),
    Assign(Vec<(Name, Expr)>),
}

#[derive(Debug, Clone)]
pub struct CreateConnection {
    pub name: Name,
    pub kind: Name,
    pub options: Vec<(Name, Expr)>,
    /// The whole statement.
    pub text: Span,
}

#[derive(Debug, Clone)]
pub struct CreateMirror {
    /// The schema that its tables are in.
    pub name: Name,
    pub connection: Name,
    /// `None` for all that the database has, but those in `except`.
    pub tables: Option<Vec<Mirrored>>,
    pub except: Vec<Name>,
    /// SCD type 2, for the tables that do not say.
    pub history: bool,
    pub properties: Vec<(Name, Expr)>,
    /// The whole statement.
    pub text: Span,
}

#[derive(Debug, Clone)]
pub struct Mirrored {
    pub table: Name,
    pub alias: Option<String>,
    pub history: Option<bool>,
}

#[derive(Debug, Clone)]
pub struct CreateSink {
    pub name: Name,
    /// FROM TABLE, with its KEYS. Without it, flows append to the sink.
    pub source: Option<(Name, Vec<Name>)>,
    pub to: SinkTarget,
    /// The whole statement.
    pub text: Span,
}

#[derive(Debug, Clone)]
pub enum SinkTarget {
    Format(Name, Vec<(Name, Expr)>),
    Database { connection: Name, table: Name },
}

#[derive(Debug, Clone)]
pub struct CreateFunction {
    pub name: Name,
    /// Each with its type and its default.
    pub parameters: Vec<(String, DataType, Option<Expr>)>,
    pub body: FunctionBody,
    pub fingerprint: u64,
}

#[derive(Debug, Clone)]
pub enum FunctionBody {
    Scalar(Expr, Option<DataType>),
    Table(Query, Vec<ColumnDef>),
}
