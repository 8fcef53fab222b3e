//! The tree of the statements that users run by hand.

use arrow::datatypes::DataType;

use crate::{ColumnDef, Expr, Merge, Name, Query, Reference, Relation, TableClauses, Written};

#[derive(Debug, Clone)]
pub enum Command {
    Query(Query),
    Explain(Query),
    Catalogue(Box<crate::Catalogue>),
    /// A schema is only the front of its tables' names, so there is nothing to create.
    CreateSchema,
    Export(Box<Export>),
    Erase(Box<Erase>),
    On(Name, Box<Verb>),
}

#[derive(Debug, Clone)]
pub struct Erase {
    /// Empty for ALL TABLES.
    pub tables: Vec<Name>,
    pub condition: crate::Written,
    pub dry_run: bool,
}

#[derive(Debug, Clone)]
pub struct CopyInto {
    /// Its query reads the files.
    pub insert: Insert,
    /// Gives the files' paths.
    pub listing: Query,
    /// FILES. If it is not empty, no others are loaded.
    pub files: Vec<String>,
    /// Files are loaded even if they have been before.
    pub force: bool,
}

/// Where a flow's checkpoint is to stand.
#[derive(Debug, Clone)]
pub enum Standpoint {
    /// As if the flow had never run.
    Start,
    /// Where it stood in an earlier version of its table.
    Earlier(Box<Reference>),
    /// Before this version of the table that it streams, or with `None` behind the latest.
    Source(Option<i64>),
}

/// COPY .. TO, or INSERT OVERWRITE DIRECTORY.
#[derive(Debug, Clone)]
pub struct Export {
    pub query: Query,
    /// Where the path stands, or would.
    pub at: crate::Span,
    /// It may be among the options instead.
    pub path: Option<String>,
    pub options: Vec<(Name, Expr)>,
    pub is_folder: bool,
}

impl Command {
    pub fn only_reads(&self) -> bool {
        let verb = match self {
            Self::On(_, verb) => verb,
            Self::Catalogue(statement) => return statement.only_reads(),
            other => return matches!(other, Self::Query(_) | Self::Explain(_)),
        };
        matches!(
            **verb,
            Verb::Describe
                | Verb::DescribeDetail
                | Verb::DescribeHistory { .. }
                | Verb::DescribeLineage(_)
                | Verb::ShowProperties(_)
                | Verb::ShowColumns
                | Verb::ShowCreate
        )
    }
}

/// What is done with one table.
#[derive(Debug, Clone)]
pub enum Verb {
    Create {
        clauses: TableClauses,
        query: Option<Query>,
        replace: bool,
        if_absent: bool,
    },
    Clone {
        source: Reference,
        is_shallow: bool,
        properties: Vec<(Name, Expr)>,
        replace: bool,
        if_absent: bool,
    },
    Insert(Insert),
    CopyInto(Box<CopyInto>),
    Rename(Name),
    Reload(String),
    MoveCheckpoint {
        flow: Option<Name>,
        to: Standpoint,
    },
    /// UPDATE, or DELETE if there are no assignments.
    Edit {
        alias: Option<Vec<String>>,
        assignments: Option<Vec<(Name, Expr)>>,
        filter: Option<Expr>,
    },
    Merge(Relation, Merge),
    Alter(Alteration),
    Describe,
    DescribeDetail,
    DescribeHistory {
        limit: Option<i64>,
    },
    /// The reference may name a version.
    DescribeLineage(Reference),
    ShowProperties(Option<Name>),
    ShowColumns,
    ShowCreate,
    Restore(Reference),
    Drop {
        if_exists: bool,
        force: bool,
    },
    Undrop,
    Optimize {
        filter: Option<Expr>,
        z_order: Vec<Name>,
    },
    Purge {
        filter: Option<Expr>,
    },
    Vacuum {
        retain: Option<std::time::Duration>,
        dry_run: bool,
    },
}

#[derive(Debug, Clone)]
pub struct Insert {
    pub overwrite: bool,
    pub evolve_schema: bool,
    pub by_name: bool,
    pub columns: Vec<Name>,
    pub query: Query,
    /// For REPLACE WHERE: the text of the condition, and that of the query.
    pub replacing: Option<(String, String)>,
}

#[derive(Debug, Clone)]
pub enum Alteration {
    /// Each with the struct fields that lead to it, if it is nested.
    AddColumns(Vec<(Vec<String>, ColumnDef)>),
    DropColumns(Vec<Name>),
    RenameColumn(Name, String),
    CommentOnColumn(Name, Option<String>),
    SetNullable(Name, bool),
    SetDefault(Name, Option<Written>),
    Widen(Name, DataType),
    Comment(Option<String>),
    SetProperties(Vec<(Name, Expr)>),
    UnsetProperties {
        keys: Vec<Name>,
        if_exists: bool,
    },
    AddCheck(String, Written),
    DropCheck {
        name: String,
        if_exists: bool,
    },
    ClusterBy(Vec<Name>),
    SkipFile(String),
}
