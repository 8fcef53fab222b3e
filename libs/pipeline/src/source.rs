//! What a query reads: tables, files, brokers and databases.

use std::fmt;

use alluvium_api::v1::Definition;
use alluvium_core::{Result, did_you_mean};
use alluvium_syntax::constant::{self, Value};
use alluvium_syntax::{Call, Expr, ExprKind, Interval, Name, Parameters, Reference, Span};
use serde::{Deserialize, Serialize};

use crate::options::{self, Options};
use crate::{Settings, TableName, paths};

#[derive(Debug, Clone)]
pub struct Source {
    pub origin: Origin,
    /// Only what is new is read.
    pub stream: bool,
    /// It is written as a stream, and its flow is kept like a view. Rows that a retention rule deletes still count there.
    pub accumulates: bool,
    /// Its flow streams the same path with another format or pattern, so those are part of its key.
    pub(crate) has_twin: bool,
    /// For a table that was renamed: what it was called before, oldest first.
    pub former_names: Vec<TableName>,
    /// The event-time column and the delay.
    pub watermark: Option<(Name, Interval)>,
    pub span: Span,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Origin {
    Table {
        table: TableRef,
        options: Options,
        as_of: Option<AsOf>,
    },
    /// `table_changes`: from one version up to another, or the latest.
    Changes {
        table: TableRef,
        from: AsOf,
        to: Option<AsOf>,
    },
    Files(Files),
    Broker(Broker, Options),
    Database(Database),
    Python(crate::python::PythonSource),
    /// `system.<name>`.
    System(String),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Database {
    pub read: Read,
    /// Those of its connection, and the `schema` and `table` or the `query` that is read.
    pub options: Options,
    /// The table that holds the connection's log until its readers have had it. A query has none.
    pub journal: Option<TableRef>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Read {
    /// By the flow that writes the journal.
    Log,
    /// One table's, from the journal.
    Events,
    /// The same, by a mirror.
    Mirror,
    Query,
    /// Nothing is read. It is asked whether a sink, which may be `keyed`, has the rights to write the table.
    Rights,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum TableRef {
    Named(TableName),
    /// As written, and where that is.
    Path(String, String),
}

#[derive(Debug, Clone, PartialEq)]
pub enum AsOf {
    Version(i64),
    Timestamp(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Files {
    /// The path as the pipeline writes it, which is what a checkpoint knows the source by.
    pub written: String,
    /// After mounts, and absolute.
    pub path: String,
    /// `None` if it is to be told from the files' names.
    pub format: Option<Format>,
    pub options: Options,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    Avro,
    Binary,
    Csv,
    Debezium,
    Dms,
    Excel,
    Json,
    Orc,
    Parquet,
    Text,
    Xml,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Broker {
    Kafka,
    Kinesis,
    Sqs,
}

pub(crate) const FUNCTIONS: &[&str] = &["cloud_files", "read_files", "read_kafka", "read_kinesis", "read_sqs"];

pub(crate) const FORMATS: &[(&str, Format)] = &[
    ("avro", Format::Avro),
    ("binaryFile", Format::Binary),
    ("csv", Format::Csv),
    ("debezium", Format::Debezium),
    ("dms", Format::Dms),
    ("excel", Format::Excel),
    ("json", Format::Json),
    ("orc", Format::Orc),
    ("parquet", Format::Parquet),
    ("text", Format::Text),
    ("xml", Format::Xml),
];

impl Files {
    pub(crate) fn take_defaults(&mut self, settings: &Settings) {
        let is_azure = ["abfs", "az"].iter().any(|scheme| self.path.starts_with(scheme));
        let applies = |name: &str| if name.starts_with("azure") { is_azure } else { self.path.starts_with("s3") };
        for (name, value) in settings.store_options.iter().filter(|(name, _)| applies(name)) {
            self.options.0.entry(name.clone()).or_insert_with(|| value.clone());
        }
    }
}

impl Source {
    /// One that is read whole.
    pub(crate) fn new(origin: Origin, span: Span) -> Self {
        Self {
            origin,
            stream: false,
            accumulates: false,
            has_twin: false,
            former_names: Vec::new(),
            watermark: None,
            span,
        }
    }

    /// Whether the SQL streams it, however its flow is kept.
    pub fn is_streamed(&self) -> bool {
        self.stream || self.accumulates
    }

    /// Whether the records that do not fit its schema go to the table's quarantine, since no column keeps them.
    pub fn quarantines_misfits(&self) -> bool {
        let (Origin::Files(Files { options, .. }) | Origin::Broker(_, options)) = &self.origin else { return false };
        self.stream
            && ["schema", "singleVariantColumn", "badRecordsPath"].iter().any(|name| options.text(name).is_some())
    }

    /// The SQS queue that it takes messages or notifications from.
    pub fn queue(&self) -> Option<&str> {
        let (Origin::Files(Files { options, .. }) | Origin::Broker(_, options)) = &self.origin else { return None };
        options.text("queueUrl").filter(|_| self.stream).map(|url| url.trim_end_matches('/'))
    }

    /// What a checkpoint knows this source by. Options are no part of it, so that they can be edited.
    pub fn key(&self) -> String {
        match &self.origin {
            Origin::Table { table, .. } | Origin::Changes { table, .. } => {
                self.former_names.first().map_or_else(|| format!("table {table}"), |first| format!("table {first}"))
            }
            Origin::Files(files) if self.has_twin => {
                let [format, pattern] =
                    ["format", "pathGlobFilter"].map(|name| files.options.text(name).unwrap_or_default());
                format!("files {}/**/{pattern} as {}", files.written.trim_end_matches('/'), format.to_lowercase())
            }
            Origin::Files(files) => format!("files {}", files.written.trim_end_matches('/')),
            Origin::Broker(broker, options) => {
                let subjects = ["subscribe", "subscribePattern", "assign", "streamName", "queueUrl"];
                let subject = subjects.iter().find_map(|name| options.text(name)).unwrap_or_default();
                format!("{} {subject}", format!("{broker:?}").to_lowercase())
            }
            Origin::Database(Database { read, options, .. }) => {
                let [connection, schema, table] =
                    ["connection", "schema", "table"].map(|name| options.text(name).unwrap_or_default());
                let is_mysql = options.text("type").is_some_and(|kind| kind.starts_with('m'));
                let usual_schema = if is_mysql { options.text("database") } else { Some("public") };
                match read {
                    Read::Log => format!("log of {connection}"),
                    Read::Query => format!("query of {}", options.text("connection").unwrap_or("a database")),
                    _ if schema.is_empty() || Some(schema) == usual_schema => {
                        format!("changes of {table} in {connection}")
                    }
                    _ => format!("changes of {schema}.{table} in {connection}"),
                }
            }
            Origin::Python(source) => format!("Python source {}", source.function.label),
            Origin::System(name) => format!("system {name}"),
        }
    }

    pub fn table(&self) -> Option<&TableRef> {
        match &self.origin {
            Origin::Table { table, .. } | Origin::Changes { table, .. } => Some(table),
            Origin::Database(Database { read: Read::Events | Read::Mirror, journal, .. }) => journal.as_ref(),
            _ => None,
        }
    }

    /// Whether the ingest service has to fetch it.
    pub fn is_outside(&self) -> bool {
        matches!(self.origin, Origin::Files(_) | Origin::Broker(..) | Origin::Database(_) | Origin::Python(_))
    }

    /// Whether a column called `_metadata` describes the files, and is left out of `*`.
    pub fn has_metadata(&self) -> bool {
        matches!(self.origin, Origin::Files(_))
            || matches!(self.table(), Some(TableRef::Named(name)) if name.is_staging() || name.is_stand_in())
    }
}

impl TableRef {
    /// The table that a statement is on.
    pub fn of(name: &Name, context: &Definition) -> Result<Self> {
        match &name.parts[..] {
            [format, written] if format.eq_ignore_ascii_case("delta") && written.contains('/') => {
                crate::credentials::check_address(written, &name.span)?;
                Ok(Self::Path(written.clone(), paths::locate(written, context)))
            }
            _ => TableName::qualified(name, context).map(Self::Named),
        }
    }
}

impl fmt::Display for TableRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(name) => name.fmt(f),
            Self::Path(written, _) => write!(f, "delta.`{}`", written.trim_end_matches('/')),
        }
    }
}

pub(crate) type Given = Vec<(String, Value, Span)>;

pub(crate) fn given(pairs: &[(Name, Expr)]) -> Result<Given> {
    pairs.iter().map(|(name, value)| Ok((name.to_string(), constant::value(value)?, name.span.clone()))).collect()
}

pub(crate) fn table(table: TableRef, reference: &Reference) -> Result<Origin> {
    let options = Options::new(given(&reference.options)?, options::TABLE_STREAM, options::TABLE_STREAM_IGNORED, None)?;
    if let Some(name) = options.0.keys().next().filter(|_| !reference.stream) {
        return Err(reference.name.span.error(format!("`{name}` is an option of streams")).with_help("add STREAM"));
    }
    let as_of = match &reference.as_of {
        Some(_) if reference.stream => {
            let error = reference.name.span.error("a stream cannot travel in time");
            return Err(error.with_help("use WITH (startingVersion = ...) or WITH (startingTimestamp = ...)"));
        }
        Some(alluvium_syntax::AsOf::Version(version)) => match point(version)? {
            AsOf::Timestamp(text) => return Err(version.span.error(format!("`{text}` is not a version"))),
            version => Some(version),
        },
        Some(alluvium_syntax::AsOf::Timestamp(time)) => Some(AsOf::Timestamp(constant::text(time)?)),
        None => None,
    };
    Ok(Origin::Table { table, options, as_of })
}

/// A version if it is a number, and otherwise a time.
pub(crate) fn point(expr: &Expr) -> Result<AsOf> {
    let text = constant::text(expr)?;
    Ok(if Parameters::is_unfilled(&text) {
        AsOf::Version(0)
    } else {
        text.parse().map_or(AsOf::Timestamp(text), AsOf::Version)
    })
}

/// ``format.`path` ``. Like Spark, it takes a CSV file's first line for data, gives strings, and adds no rescued column.
pub(crate) fn path(reference: &Reference, definition: &Definition) -> Result<Origin> {
    let (format, written) = (reference.name.parts[0].to_lowercase(), &reference.name.parts[1]);
    let span = &reference.name.span;
    crate::credentials::check_address(written, span)?;
    if format == "delta" {
        return table(TableRef::Path(written.clone(), paths::locate(written, definition)), reference);
    }
    let mut defaults = vec![("format", format.as_str()), ("rescuedDataColumn", "")];
    if format == "csv" {
        defaults.extend([("inferColumnTypes", "false"), ("header", "false")]);
    }
    let defaults = defaults.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned().into(), span.clone()));
    files(written.clone(), defaults.chain(given(&reference.options)?).collect(), reference, definition)
}

/// A call of one of [`FUNCTIONS`].
pub(crate) fn function(call: &Call, reference: &Reference, definition: &Definition) -> Result<Origin> {
    let span = &reference.name.span;
    let mut named = given(&call.named)?;
    named.extend(given(&reference.options)?);
    let broker = |broker, known, ignored, passed_on| match call.args.first() {
        Some(argument) => Err(argument.span.error(format!("{} takes only `name => value` arguments", call.name))),
        None => Ok(Origin::Broker(broker, Options::new(named.clone(), known, ignored, passed_on)?)),
    };
    let (path, rest) = match (call.name.as_str(), &call.args[..]) {
        ("read_kafka", _) => return broker(Broker::Kafka, options::KAFKA, options::KAFKA_IGNORED, Some("kafka.")),
        ("read_kinesis", _) => return broker(Broker::Kinesis, options::KINESIS, options::KINESIS_IGNORED, None),
        ("read_sqs", _) => return broker(Broker::Sqs, options::SQS, &[], None),
        (_, [path, rest @ ..]) => (constant::text(path)?, rest),
        (_, []) => match named.iter().position(|(name, ..)| name.eq_ignore_ascii_case("path")) {
            Some(index) => (named.remove(index).1.text().unwrap_or_default().to_owned(), &[][..]),
            None => return Err(span.error(format!("{} needs a path", call.name))),
        },
    };
    let mut all = Given::new();
    if call.name == "cloud_files" {
        all.push(("inferColumnTypes".to_owned(), "false".to_owned().into(), span.clone()));
    }
    for argument in rest {
        match &*argument.kind {
            ExprKind::Call(map) if map.name == "map" && map.args.len() % 2 == 0 => {
                for pair in map.args.chunks(2) {
                    all.push((constant::text(&pair[0])?, constant::value(&pair[1])?, pair[0].span.clone()));
                }
            }
            ExprKind::Call(map) if map.name == "map" => return Err(argument.span.error("an option has no value")),
            _ => all.push(("format".to_owned(), constant::value(argument)?, argument.span.clone())),
        }
    }
    all.extend(named);
    files(path, all, reference, definition)
}

fn files(written: String, given: Given, reference: &Reference, definition: &Definition) -> Result<Origin> {
    let span = &reference.name.span;
    crate::credentials::check_address(&written, span)?;
    if reference.as_of.is_some() {
        return Err(span.error("only Delta tables have earlier versions"));
    }
    let options = Options::new(options::without_fixed(given)?, options::FILES, options::FILES_IGNORED, None)?;
    let path = paths::locate(&written, definition);
    let format = match options.text("format").filter(|name| !Parameters::is_unfilled(name)) {
        Some(name) if name.eq_ignore_ascii_case("delta") => return table(TableRef::Path(written, path), reference),
        Some(name) => {
            let known = FORMATS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
            let names: Vec<_> = FORMATS.iter().map(|(known, _)| *known).collect();
            let help = did_you_mean(name, &names).unwrap_or(format!("use one of {}", names.join(", ")));
            Some(known.ok_or_else(|| span.error(format!("the format `{name}` is not supported")).with_help(help))?.1)
        }
        None => None,
    };
    if written.trim().is_empty() {
        return Err(span.error("the path is empty"));
    }
    Ok(Origin::Files(Files { written, path, format, options }))
}
