//! A compiled pipeline.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use alluvium_core::{Error, Result, did_you_mean};
use alluvium_syntax::{
    ApplyChanges, DatasetKind, Expectation, Expr, ExprKind, Matching, Merge, Properties, RefreshPolicy, Relation,
    RelationKind, Span, TableClauses, Violation, Walker,
};

use crate::options::Options;
use crate::{Resolved, TableName, TableRef};

#[derive(Debug)]
pub struct Pipeline {
    pub name: String,
    /// Each comes after the tables that it reads. Views are not here: they are written out in the flows that use them.
    pub tables: Vec<Table>,
    /// The views' own queries, so that one which nothing reads can still be checked.
    pub views: Vec<(TableName, Resolved)>,
    pub warnings: Vec<String>,
}

#[derive(Debug)]
pub struct Table {
    pub name: TableName,
    pub kind: DatasetKind,
    pub span: Span,
    /// Those that declare it and its flows.
    pub statements: Vec<Span>,
    pub clauses: TableClauses,
    pub properties: Properties,
    pub flows: Vec<Flow>,
    /// The tables of this pipeline that must be updated before this one, by their index.
    pub upstream: BTreeSet<usize>,
    /// The other tables that must be updated first because a flow DEPENDS ON one of theirs.
    pub follows: BTreeSet<usize>,
    /// What it was called before it was renamed, oldest first.
    pub former_names: Vec<TableName>,
    /// The pipeline has a dataset of its own called `<name>_quarantine`, as many from Databricks do.
    pub quarantine_is_taken: bool,
}

#[derive(Debug)]
pub struct Flow {
    /// Unique among the flows of its table.
    pub name: String,
    /// What its checkpoint is kept under: its name, or the one that it had before it was renamed.
    pub key: String,
    /// The keys of its sources as the SQL names them, before any hidden table, each with whether it is streamed.
    pub reads: BTreeMap<String, bool>,
    pub span: Span,
    /// It runs until it has read what was there, and never again.
    pub once: bool,
    /// The flows that must have run first, each as its table and its name.
    pub follows: Vec<(TableName, String)>,
    pub input: Resolved,
    pub action: Action,
    /// Changes when the query does, or a view, function or setting that it rests on.
    pub fingerprint: u64,
    /// Set for a stream that is kept like a view but only ever appends. These are the sources that it does not stream.
    pub lookups: Option<Vec<usize>>,
}

#[derive(Debug, Clone)]
pub enum Action {
    Append,
    /// Keeps the table equal to the query.
    Refresh(RefreshPolicy),
    /// Appends each group of an aggregate once the watermark has passed its window.
    CloseWindows,
    ApplyChanges(Box<ApplyChanges>),
    Merge(Box<Merge>),
    Replace(Box<alluvium_syntax::Replace>),
    /// Writes a database's log to its journal.
    Record(Journal),
    /// Keeps the table equal to a database's, or with `history` keeps every version of its rows.
    Mirror {
        history: bool,
    },
    /// A sink's last flow.
    Deliver(Destination),
}

#[derive(Debug, Clone)]
pub struct Journal {
    /// Set if a mirror has all the database's tables: the schemas and names of those that it was compiled with.
    pub found: Option<Vec<(String, String)>>,
}

#[derive(Debug, Clone)]
pub enum Destination {
    Delta(TableRef),
    Kafka(Options),
    /// The options are the connection's, and the `schema` and `table`. With keys, the flow has a table as its source.
    Database {
        options: Options,
        keys: Vec<String>,
    },
}

impl Action {
    /// Whether it has no query of the user's, and is all the ingest service's work.
    pub fn is_built_in(&self) -> bool {
        matches!(self, Self::Record(_) | Self::Mirror { .. } | Self::Deliver(_))
    }

    /// Whether the query's rows go to the merge service, and not straight to the table.
    pub fn merges(&self) -> bool {
        matches!(self, Self::ApplyChanges(_) | Self::Merge(_) | Self::Replace(_))
    }
}

impl Pipeline {
    /// The index of the table that a user names, by its full name or else by its last parts.
    pub fn find(&self, name: &str) -> Result<usize> {
        let name = name.trim().to_lowercase();
        let name = name.strip_prefix("live.").unwrap_or(&name);
        let exact = self.tables.iter().position(|table| table.name.as_str() == name);
        let mut by_suffix =
            (0..self.tables.len()).filter(|index| self.tables[*index].name.as_str().ends_with(&format!(".{name}")));
        exact.or(by_suffix.next().filter(|_| by_suffix.next().is_none())).ok_or_else(|| {
            let help = did_you_mean(name, self.tables.iter().map(|table| table.name.as_str()));
            Error::invalid(format!("the pipeline has no table `{name}`")).or_help(help)
        })
    }

    /// Each journal's table, with what its flow records and from where.
    pub fn journals(&self) -> impl Iterator<Item = (&Table, &Journal, &crate::Source)> {
        self.tables.iter().filter_map(|table| match &table.flows[..] {
            [Flow { action: Action::Record(journal), input, .. }] => Some((table, journal, input.sources.first()?)),
            _ => None,
        })
    }

    /// Whether a mirror has whatever tables its database does, so that the database has to be asked for them.
    pub fn finds_tables(&self) -> bool {
        self.journals().any(|(_, journal, _)| journal.found.is_some())
    }

    /// Whether it names a table or a function that may be one of the storage's views or functions.
    pub fn may_use_saved(&self) -> bool {
        let is_foreign = |source: &crate::Source| matches!(&source.origin, crate::Origin::Table { table: TableRef::Named(name), .. } if !self.writes(name));
        let flows = self.tables.iter().flat_map(|table| &table.flows).map(|flow| &flow.input);
        flows
            .chain(self.views.iter().map(|(_, view)| view))
            .any(|query| query.names.has_unknown_call || query.sources.iter().any(is_foreign))
    }

    /// Whether the pipeline writes a table of this name, as a dataset or as a dataset's quarantine.
    pub fn writes(&self, name: &TableName) -> bool {
        self.tables.iter().any(|table| table.name == *name || table.quarantine().as_ref() == Some(name))
    }
}

impl Table {
    /// A streaming table that has only this flow, and no clauses.
    pub(crate) fn of_flow(name: TableName, flow: Flow) -> Self {
        let (statements, clauses, properties, upstream, follows, former_names) = Default::default();
        let (kind, span, flows) = (DatasetKind::StreamingTable, flow.span.clone(), vec![flow]);
        Self {
            name,
            kind,
            span,
            statements,
            clauses,
            properties,
            flows,
            upstream,
            follows,
            former_names,
            quarantine_is_taken: false,
        }
    }

    /// As users are told it.
    pub fn kind_name(&self) -> &'static str {
        match self.flows.last().map(|flow| &flow.action) {
            Some(Action::Record(_)) => "connection",
            Some(Action::Mirror { .. }) => "mirror",
            Some(Action::Deliver(_)) => "sink",
            _ if self.kind == DatasetKind::MaterializedView => "materialized view",
            _ => "streaming table",
        }
    }

    /// For a sink.
    pub fn destination(&self) -> Option<&Destination> {
        self.flows.iter().find_map(|flow| if let Action::Deliver(to) = &flow.action { Some(to) } else { None })
    }

    /// Whether `pipelines.reset.allowed = false` keeps it out of full refreshes.
    pub fn is_protected(&self) -> bool {
        self.properties.flag("pipelines.reset.allowed") == Some(false)
    }

    /// Whether one of its flows streams that table.
    pub fn streams(&self, name: &TableName) -> bool {
        let sources = self.flows.iter().flat_map(|flow| &flow.input.sources);
        sources
            .filter(|source| source.is_streamed())
            .any(|source| matches!(source.table(), Some(TableRef::Named(read)) if read == name))
    }

    /// The table that this one's bad rows go to, if it can have any.
    pub fn quarantine(&self) -> Option<TableName> {
        let by_rule = self.clauses.expectations.iter().any(|rule| rule.action == Violation::Quarantine);
        let by_cdc = self.flows.iter().any(|flow| matches!(flow.action, Action::ApplyChanges(_)));
        let appends = self.flows.iter().filter(|flow| matches!(flow.action, Action::Append));
        let by_misfit = appends.flat_map(|flow| &flow.input.sources).any(|source| source.quarantines_misfits());
        (by_rule || ((by_cdc || by_misfit) && !self.quarantine_is_taken)).then(|| self.name.quarantine())
    }

    /// Every Delta table that a flow of this table reads.
    pub fn inputs(&self) -> BTreeSet<&TableRef> {
        self.flows.iter().flat_map(Flow::inputs).collect()
    }

    /// The least time between two batches in continuous mode.
    pub fn trigger_interval(&self) -> Option<Duration> {
        let set = || self.flows.iter().find_map(|flow| flow.input.settings.trigger_interval);
        self.properties.duration("pipelines.trigger.interval").or_else(set)
    }
}

impl Flow {
    /// One that no statement declares.
    pub(crate) fn unwritten(name: String, span: Span, input: Resolved, action: Action) -> Self {
        let (key, reads) = (name.clone(), BTreeMap::new());
        Self { name, key, reads, span, once: false, follows: Vec::new(), input, action, fingerprint: 0, lookups: None }
    }

    pub fn inputs(&self) -> impl Iterator<Item = &TableRef> {
        self.input.sources.iter().filter_map(|source| source.table())
    }

    /// NOT MATCHED BY SOURCE would act on the rows of every other batch, so such a flow takes all its input in one.
    pub fn takes_all_at_once(&self) -> bool {
        matches!(&self.action, Action::Merge(merge) if merge.clauses.iter().any(|clause| clause.when == Matching::TargetOnly))
    }

    /// Whether it is a REPLACE WHERE whose rows can change though its sources do not.
    pub fn replaces_by_the_clock(&self) -> bool {
        const CLOCK: &[&str] =
            &["curdate", "current_date", "current_timestamp", "getdate", "localtimestamp", "now", "unix_timestamp"];
        struct Search(bool);
        impl Walker for Search {
            fn expr(&mut self, expr: &mut Expr) -> Result<()> {
                self.0 |= match &*expr.kind {
                    ExprKind::Call(call) => call.args.is_empty() && CLOCK.contains(&call.name.as_str()),
                    ExprKind::Column(parts) => CLOCK.contains(&parts.join(".").to_lowercase().as_str()),
                    _ => false,
                };
                expr.descend(self)
            }
        }
        let mut search = Search(false);
        matches!(&self.action, Action::Merge(merge) if merge.replaces)
            && search.query(&mut self.input.query.clone()).is_ok()
            && search.0
    }

    /// The expectations of a view that it reads.
    pub fn view_rules(&self, name: &str) -> Vec<Expectation> {
        struct Search<'a>(&'a str, Vec<Expectation>);
        impl Walker for Search<'_> {
            fn relation(&mut self, relation: &mut Relation) -> Result<()> {
                if let RelationKind::Checked { view, expectations, .. } = &*relation.kind
                    && view == self.0
                {
                    self.1.clone_from(expectations);
                }
                relation.descend(self)
            }
        }
        let mut search = Search(name, Vec::new());
        search.query(&mut self.input.query.clone()).map(|()| search.1).unwrap_or_default()
    }

    /// The query of WITH VERSION.
    pub fn next_version(&self) -> Option<&alluvium_syntax::Query> {
        if let Action::ApplyChanges(clauses) = &self.action { clauses.next_version.as_ref() } else { None }
    }

    /// Whether it streams from outside the lake or delivers to there, which is the ingest service's work.
    pub fn ingests(&self) -> bool {
        self.action.is_built_in() || self.input.sources.iter().any(|source| source.stream && source.is_outside())
    }

    /// Whether its batches may never catch up with a live source. A journal's end when its copies do.
    pub fn may_run_on(&self) -> bool {
        !self.action.is_built_in() && self.input.sources.iter().any(|source| source.stream && source.table().is_none())
    }

    /// Whether it can have input that no commit tells of.
    pub fn reads_outside(&self) -> bool {
        self.input.sources.iter().any(|source| source.is_outside() && source.table().is_none())
    }
}
