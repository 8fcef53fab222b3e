//! Sinks. Each is a table whose last flow delivers: the rows that its other flows have appended, or another table's changes.

use std::collections::HashMap;

use alluvium_api::v1::Definition;
use alluvium_core::Result;
use alluvium_syntax::{CreateSink, Name, Parser, Query, Reference, Relation, RelationKind, SinkTarget};

use crate::declarations::{Declarations, Declared};
use crate::options::{self, Options};
use crate::resolve::Resolver;
use crate::{Action, Destination, Flow, Origin, Table, TableRef, connections, credentials, paths, properties};

/// No statement can give a flow this name.
const FLOW: &str = "Delivery";

/// With its one flow, which is to be moved behind any others.
pub(crate) fn table(
    declarations: &Declarations,
    definition: &Definition,
    sink: &Declared<CreateSink>,
) -> Result<Table> {
    let Declared { statement, context } = sink;
    let (name, span) = (context.namespace.qualify(&statement.name)?, statement.name.span.clone());
    if name.is_reserved() {
        return Err(span.error(format!("`{name}` is in a schema that Alluvium keeps for itself")));
    }
    let destination = match &statement.to {
        SinkTarget::Database { connection, table } => {
            let options = declarations.connections.find(&connection.to_string(), &connection.span)?.naming(table)?;
            let keys = statement.source.iter().flat_map(|(_, keys)| keys).map(Name::to_string).collect();
            Destination::Database { options, keys }
        }
        SinkTarget::Format(format, given) => {
            match (format.to_string().to_lowercase().as_str(), connections::given(given)?) {
                ("kafka", given) => {
                    let options = Options::new(given, options::KAFKA_SINK, options::SINK_IGNORED, Some("kafka."))?;
                    if !options.0.contains_key("bootstrapServers") {
                        return Err(format.span.error("the sink needs the option `bootstrapServers`"));
                    }
                    Destination::Kafka(options)
                }
                ("delta", given) => {
                    let options = Options::new(given, options::DELTA_SINK, options::SINK_IGNORED, None)?;
                    Destination::Delta(match (options.text("path"), options.text("tableName")) {
                        (Some(path), None) => {
                            credentials::check_address(path, &span)?;
                            TableRef::Path(path.to_owned(), paths::locate(path, definition))
                        }
                        (None, Some(table)) => {
                            let name = Parser::fragment("name", table, Parser::name);
                            TableRef::Named(
                                context
                                    .namespace
                                    .qualify(&name.map_err(|_| span.error(format!("`{table}` is not a name")))?)?,
                            )
                        }
                        _ => return Err(format.span.error("the sink needs either `path` or `tableName`")),
                    })
                }
                _ => {
                    let error = format.span.error(format!("sinks of the format `{format}` are not supported"));
                    return Err(error.with_help("use delta or kafka, or write TO CONNECTION name TABLE name"));
                }
            }
        }
    };
    let from = match &statement.source {
        Some((table, _)) => Relation::new(RelationKind::Named(Reference::new(table.clone())), table.span.clone()),
        None => Relation::new(RelationKind::Source(0), span.clone()),
    };
    let input = Resolver::new(declarations, definition, context.clone()).finish(Query::all_of(from))?.0;
    if let Some((table, _)) = &statement.source
        && declarations
            .datasets
            .get(&declarations.full_name(table, context)?)
            .is_some_and(|it| it.statement.kind == alluvium_syntax::DatasetKind::View)
    {
        return Err(table
            .span
            .error(format!("`{table}` is a view, which keeps no changes"))
            .with_help("make it a materialized view"));
    } else if !input.sources.iter().all(|source| matches!(source.origin, Origin::Table { .. })) {
        return Err(span.error("a sink can follow only a Delta table"));
    }
    let reads = input.sources.iter().map(|source| (source.key(), false)).collect();
    let fingerprint = twox_hash::XxHash3_64::oneshot(&match &destination {
        Destination::Database { options, keys } => serde_json::to_vec(&(options, keys))?,
        Destination::Kafka(options) => serde_json::to_vec(options)?,
        Destination::Delta(table) => table.to_string().into_bytes(),
    });
    let mut table = Table::of_flow(
        name,
        Flow { reads, fingerprint, ..Flow::unwritten(FLOW.to_owned(), span, input, Action::Deliver(destination)) },
    );
    table.statements.push(statement.text.clone());
    table.properties.0.insert(properties::QUEUE.to_owned(), "true".to_owned());
    // A full refresh would deliver its rows again.
    if statement.source.is_none() {
        table.properties.0.insert("pipelines.reset.allowed".to_owned(), "false".to_owned());
    }
    Ok(table)
}

/// Puts each sink's delivery behind its other flows, and refuses what a sink cannot do.
pub(crate) fn finish(tables: &mut [Table]) -> Result<()> {
    let sinks: Vec<_> = tables
        .iter()
        .filter(|table| table.destination().is_some())
        .map(|table| TableRef::Named(table.name.clone()))
        .collect();
    let mut sources = tables.iter().flat_map(|table| &table.flows).flat_map(|flow| &flow.input.sources);
    if let Some(source) = sources.find(|source| source.table().is_some_and(|name| sinks.contains(name))) {
        return Err(source.span.error("a sink cannot be read").with_help("read the table that its rows come from"));
    }
    let mut written = HashMap::new();
    for table in &*tables {
        let Some(Destination::Database { options, keys }) = table.destination() else { continue };
        let place = ["connection", "schema", "table"].map(|name| options.text(name).filter(|it| *it != "public"));
        if let Some((other, has_keys)) =
            written.insert(place.map(Option::unwrap_or_default), (&table.name, !keys.is_empty()))
            && (has_keys || !keys.is_empty())
        {
            let error = table
                .span
                .error(format!("the sink `{other}` writes the same table, and one would delete the other's rows"));
            return Err(error.with_help("have one sink follow a materialized view that has the rows of both"));
        }
    }
    for table in tables.iter_mut().filter(|table| table.destination().is_some()) {
        table.flows.rotate_left(1);
        let Some((own, others)) = table.flows.split_last() else { continue };
        if let Some(flow) =
            others.iter().find(|flow| !matches!(flow.action, Action::Append) || !own.input.sources.is_empty())
        {
            let error = flow.span.error(format!("the sink `{}` cannot take this flow", table.name));
            return Err(error.with_help("a sink takes flows that INSERT, or else follows one table with FROM TABLE"));
        }
    }
    Ok(())
}
