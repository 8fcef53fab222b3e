//! Connections to databases, and the table functions that read through them.

use alluvium_core::{Error, Result, did_you_mean};
use alluvium_syntax::constant;
use alluvium_syntax::{Call, CreateConnection, Name, Parameters, Parser, Reference, Span};
use indexmap::IndexMap;
use twox_hash::XxHash3_64;

use crate::options::{self, Options};
use crate::source::{self, Database, Read};
use crate::{Origin, TableName, TableRef, credentials};

pub(crate) const FUNCTIONS: [&str; 2] = ["read_changes", "remote_query"];

#[derive(Debug, Clone)]
pub(crate) struct Connection {
    pub name: String,
    pub span: Span,
    pub text: Span,
    /// With its `type`, its name as `connection`, and the start of the name of its `publication`.
    pub options: Options,
    pub journal: TableName,
}

/// By their names in lower case.
#[derive(Default)]
pub(crate) struct Connections {
    pub all: IndexMap<String, Connection>,
    /// Each statement is checked alone, so any name will do.
    pub are_assumed: bool,
}

/// Checks for credentials first, since any other error quotes its line.
pub(crate) fn given(pairs: &[(Name, alluvium_syntax::Expr)]) -> Result<source::Given> {
    let given = source::given(pairs)?;
    given.iter().try_for_each(|(name, value, span)| credentials::check(name, value, span)).map(|()| given)
}

impl Connection {
    pub fn new(statement: &CreateConnection, pipeline: &str) -> Result<Self> {
        let options = Options::new(given(&statement.options)?, options::CONNECTION, options::CONNECTION_IGNORED, None)?;
        let (name, kind) = (statement.name.to_string().to_lowercase(), statement.kind.to_string().to_lowercase());
        if !["postgresql", "postgres", "mysql", "mariadb"].contains(&kind.as_str()) && !Parameters::is_unfilled(&kind) {
            let error =
                statement.kind.span.error(format!("connections of the type `{}` are not supported", statement.kind));
            return Err(error.with_help("use POSTGRESQL, or MYSQL, which also serves MariaDB"));
        } else if let Some(missing) = ["host", "user"].iter().find(|name| !options.0.contains_key(**name)) {
            return Err(statement.name.span.error(format!("the connection needs the option `{missing}`")));
        }
        let digest = XxHash3_64::oneshot(format!("{pipeline} {name}").as_bytes());
        let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' };
        let label: String = format!("{pipeline}_{name}").chars().map(plain).take(36).collect();
        let options =
            options.with("type", kind).with("connection", &name).with("publication", format!("alluvium_{label}"));
        let (span, text) = (statement.name.span.clone(), statement.text.clone());
        Ok(Self { journal: TableName::journal(&name, digest), name, span, text, options })
    }

    pub fn is_mysql(&self) -> bool {
        self.options.text("type").is_some_and(|kind| kind.starts_with('m'))
    }

    pub fn reading(&self, read: Read, options: Options) -> Origin {
        Origin::Database(Database { read, options, journal: Some(TableRef::Named(self.journal.clone())) })
    }

    /// Its options, with the `schema` and `table` that a name has. The schema is empty if the name does not say.
    pub fn naming(&self, table: &Name) -> Result<Options> {
        let (schema, table) = match &table.parts[..] {
            [table] => ("", table),
            [schema, table] => (schema.as_str(), table),
            _ => return Err(table.span.error(format!("`{table}` must be a table's name, or a schema and a table"))),
        };
        Ok(self.options.clone().with("schema", schema).with("table", table))
    }
}

impl Connections {
    pub fn find(&self, name: &str, at: &Span) -> Result<Connection> {
        match self.all.get(&name.to_lowercase()) {
            Some(connection) => Ok(connection.clone()),
            None if self.are_assumed => Ok(Connection {
                name: name.to_owned(),
                span: at.clone(),
                text: at.clone(),
                options: Options::default(),
                journal: TableName::journal(name, 0),
            }),
            None => {
                let help = did_you_mean(name, self.all.keys()).unwrap_or(format!(
                    "add CREATE CONNECTION {name} to the pipeline; outside one, give remote_query a `url` in place of the name"
                ));
                Err(at.error(format!("there is no connection `{name}`")).with_help(help))
            }
        }
    }

    /// A call of one of [`FUNCTIONS`].
    pub fn function(&self, call: &Call, reference: &Reference) -> Result<Origin> {
        let (span, named) = (&reference.name.span, given(&[&call.named[..], &reference.options].concat())?);
        let connection = match &call.args[..] {
            [] => None,
            [name] => Some(self.find(&constant::text(name)?, &name.span)?),
            [_, second, ..] => {
                return Err(second.span.error(format!("{} takes a connection, and then `name => value`", call.name)));
            }
        };
        if call.name == "remote_query" {
            return remote_query(connection, named, reference);
        }
        let example = "write STREAM read_changes('connection', table => 'schema.table')";
        let options = Options::new(named, &["table"], &[], None)?;
        let Some((connection, table)) = connection.zip(options.text("table")) else {
            return Err(span.error("read_changes needs a connection and a table").with_help(example));
        };
        // The database's own quotes will do too.
        let table = if table.contains('`') { table.to_owned() } else { table.replace('"', "`") };
        let name = match Parser::fragment("table", &table, Parser::name) {
            _ if Parameters::is_unfilled(&table) => Name { parts: vec![table], span: span.clone() },
            name => {
                Name { span: span.clone(), ..name.map_err(|_| span.error(format!("`{table}` is not a table's name")))? }
            }
        };
        Ok(connection.reading(Read::Events, connection.naming(&name)?))
    }
}

fn remote_query(connection: Option<Connection>, named: source::Given, reference: &Reference) -> Result<Origin> {
    let known = [options::CONNECTION, options::REMOTE_QUERY].concat();
    let mut options = Options::new(named, &known, options::REMOTE_QUERY_IGNORED, None)?;
    let blame = |problem: &str, help: &str| Err(reference.name.span.blame(Error::invalid(problem).with_help(help)));
    // A connection's password is for its own host.
    let is_elsewhere = ["url", "host", "port", "sslmode"].iter().any(|name| options.0.contains_key(*name));
    let query = match (options.text("query"), options.text("dbtable")) {
        _ if reference.stream => {
            return blame("remote_query cannot be read as a stream", "use read_changes, or leave STREAM out");
        }
        _ if connection.is_some() == is_elsewhere => {
            return blame(
                "remote_query needs either a connection or a `url`",
                "write remote_query('connection', query => '...')",
            );
        }
        (Some(query), None) => query.trim_end().trim_end_matches(';').to_owned(),
        (None, Some(table)) => format!("SELECT * FROM {table}"),
        _ => return blame("remote_query needs either `query` or `dbtable`", "write query => 'SELECT ...'"),
    };
    options.0 = connection.into_iter().flat_map(|connection| connection.options.0).chain(options.0).collect();
    Ok(Origin::Database(Database { read: Read::Query, options: options.with("query", query), journal: None }))
}
