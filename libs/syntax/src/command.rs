//! The tree of the statements that users run by hand.

use arrow::datatypes::DataType;

use crate::{ColumnDef, Expr, Merge, Name, Query, Reference, Relation, TableClauses, Written};

#[derive(Debug, Clone)]
pub enum Command {
    Query(Query),
    Explain(Query),
    ShowTables {
        schema: Option<Name>,
        pattern: Option<String>,
    },
    /// A schema is only the front of its tables' names, so there is nothing to create.
    CreateSchema,
    Export(Box<Export>),
    On(Name, Box<Verb>),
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
        let Self::On(_, verb) = self else { return !matches!(self, Self::CreateSchema | Self::Export(_)) };
        matches!(
            **verb,
            Verb::Describe
                | Verb::DescribeDetail
                | Verb::DescribeHistory { .. }
                | Verb::DescribeLineage(_)
                | Verb::ShowProperties(_)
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
    Insert(Insert),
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
