//! Mirrors, and the journal through which a connection's log reaches them and the flows that read its changes.

use std::collections::HashSet;

use alluvium_api::v1::{Definition, FoundTable};
use alluvium_core::{Result, did_you_mean, rows};
use alluvium_syntax::{CreateMirror, Mirrored, Name, Properties};
use itertools::Itertools;

use crate::connections::Connection;
use crate::declarations::{Declarations, Declared};
use crate::source::Read;
use crate::{Action, Flow, Journal, Source, Table, TableName, TableRef, properties, staging};

/// A table for each of the database's that a mirror follows.
pub(crate) fn tables(
    declarations: &Declarations,
    definition: &Definition,
    mirror: &Declared<CreateMirror>,
) -> Result<Vec<Table>> {
    let Declared { statement, context } = mirror;
    let connection = declarations.connections.find(&statement.connection.to_string(), &statement.connection.span)?;
    let properties = properties::of(&statement.properties)?.or(&context.settings.properties);
    let table = |Mirrored { table, alias, history }: Mirrored| {
        let (span, last) = (table.span.clone(), alias.unwrap_or_else(|| plain(&table.parts[table.parts.len() - 1])));
        let own = Name { parts: statement.name.parts.iter().cloned().chain([last]).collect(), span: span.clone() };
        let name = context.namespace.qualify(&own)?;
        if name.is_reserved() {
            return Err(span.error(format!("`{name}` is in a schema that Alluvium keeps for itself")));
        }
        let history = history.unwrap_or(statement.history);
        let origin = connection.reading(Read::Mirror, connection.naming(&table)?.with("history", history.to_string()));
        let source = Source { stream: true, ..Source::new(origin, span.clone()) };
        let (reads, input) = ([(source.key(), true)].into(), staging::read_all(source, false, &context.settings));
        let action = Action::Mirror { history };
        let flow = Flow { reads, ..Flow::unwritten(name.to_string(), span, input, action) };
        Ok(Table {
            statements: vec![statement.text.clone()],
            properties: properties.clone(),
            ..Table::of_flow(name, flow)
        })
    };
    statement
        .tables
        .clone()
        .map_or_else(|| found(statement, &connection, definition), Ok)?
        .into_iter()
        .map(table)
        .collect()
}

/// A database allows more in a name than a folder does.
fn plain(name: &str) -> String {
    name.replace(|c: char| !(c.is_alphanumeric() || matches!(c, '_' | '-' | ' ' | '$')), "_")
}

/// Whether a name in EXCEPT means the table. One without a schema means it in any.
fn is_named(name: &Name, found: &FoundTable) -> bool {
    [&found.table, &found.schema].into_iter().zip(name.parts.iter().rev()).all(|(own, part)| rows::same_name(own, part))
}

/// Those outside the default schema have their schema's name in front of their own.
fn found(mirror: &CreateMirror, connection: &Connection, definition: &Definition) -> Result<Vec<Mirrored>> {
    let all = definition.found_tables.iter().filter(|found| found.connection == connection.name);
    let wanted = all.clone().filter(|found| !mirror.except.iter().any(|name| is_named(name, found)));
    // A table may have been dropped. But a slip would copy what was meant to stay out.
    for name in mirror.except.iter().filter(|name| !all.clone().any(|found| is_named(name, found))) {
        if let Some(help) = did_you_mean(&name.parts[name.parts.len() - 1], wanted.clone().map(|found| &found.table)) {
            return Err(name.span.error(format!("the database has no table `{name}` to leave out")).with_help(help));
        }
    }
    let parts = |found: &FoundTable| {
        let is_default = connection.is_mysql() || found.schema == "public";
        [found.schema.clone(), found.table.clone()][usize::from(is_default)..].to_vec()
    };
    // Of two that would have one name, that keeps it which has it in the database too.
    let is_changed = |parts: &Vec<String>| parts.len() > 1 || plain(&parts[0]).to_lowercase() != parts[0];
    let mut taken = HashSet::new();
    let one = |parts: Vec<String>| {
        let mut alias = plain(&parts.join("_"));
        if !taken.insert(alias.to_lowercase()) {
            alias += &format!("_{:04x}", twox_hash::XxHash3_64::oneshot(parts.join("\n").as_bytes()) as u16);
        }
        Mirrored { table: Name { parts, span: mirror.name.span.clone() }, alias: Some(alias), history: None }
    };
    Ok(wanted.map(parts).sorted_by_key(is_changed).map(one).collect())
}

/// One for each connection whose log is read.
pub(crate) fn journals(declarations: &Declarations, definition: &Definition, tables: &[Table]) -> Vec<Table> {
    let journal = |connection: &Connection| {
        let is_own = |mirror: &&Declared<CreateMirror>| {
            mirror.statement.connection.to_string().to_lowercase() == connection.name
        };
        let has_everything = declarations.mirrors.iter().filter(is_own).any(|mirror| mirror.statement.tables.is_none());
        let name = TableRef::Named(connection.journal.clone());
        if !has_everything && !tables.iter().any(|table| table.inputs().contains(&name)) {
            return None;
        }
        let found = definition.found_tables.iter().filter(|found| found.connection == connection.name);
        let found =
            has_everything.then(|| found.map(|found| (found.schema.clone(), found.table.clone())).collect_vec());
        let source = Source {
            stream: true,
            ..Source::new(connection.reading(Read::Log, connection.options.clone()), connection.span.clone())
        };
        let input = staging::read_all(source, false, &Default::default());
        let flow =
            Flow::unwritten(connection.name.clone(), connection.span.clone(), input, Action::Record(Journal { found }));
        let short =
            ["delta.deletedFileRetentionDuration", "delta.logRetentionDuration"].map(|key| (key, "interval 1 days"));
        let properties = short
            .into_iter()
            .chain([(properties::QUEUE, "true")])
            .map(|(key, value)| (key.to_owned(), value.to_owned()));
        let table = Table::of_flow(connection.journal.clone(), flow);
        Some(Table { statements: vec![connection.text.clone()], properties: Properties(properties.collect()), ..table })
    };
    declarations.connections.all.values().filter_map(journal).collect()
}

/// Fails if the name is taken.
pub(crate) fn add(
    tables: &mut indexmap::IndexMap<TableName, Table>,
    declarations: &Declarations,
    table: Table,
) -> Result<()> {
    let earlier = tables.get(&table.name).map(|earlier| &earlier.span);
    match earlier.or(declarations.datasets.get(&table.name).map(|earlier| &earlier.statement.name.span)) {
        Some(earlier) => {
            let error = table.span.error(format!("`{}` is already defined at {earlier}", table.name));
            Err(error.with_help("give one another name; in a mirror, write TABLES (schema.table AS name)"))
        }
        None => {
            tables.insert(table.name.clone(), table);
            Ok(())
        }
    }
}
