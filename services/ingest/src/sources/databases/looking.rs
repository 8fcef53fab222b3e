//! Asking a database's catalog: for the journal, and for those who only want to know.

use std::collections::BTreeMap;

use alluvium_api::v1;
use alluvium_core::{Error, Result, rows};
use alluvium_databases::{Database, Handles, Name, Stale, Structure, Table};
use alluvium_flow::Checkpoints;
use alluvium_pipeline::options::Options;
use alluvium_pipeline::{Origin, Read};
use alluvium_worker::{FlowJob, Notes, Worker};
use arrow_flight::FlightInfo;
use itertools::Itertools;
use prost::Message;

use super::book::{self, Book, Entry, Reader};
use super::session::Session;
use super::{address, database, files, stream, table_name};

/// Gives the book an entry for each table that the pipeline reads, and no others. Returns the tables that the database has,
/// if it had to be asked.
pub(super) async fn list_tables(
    job: &FlowJob,
    book: &mut Book,
    session: &mut Session,
    wants_all: bool,
) -> Result<Vec<Name>> {
    let (mut readers, mut known) = (Vec::new(), Vec::new());
    for (table, flow) in job.pipeline.tables.iter().flat_map(|table| table.flows.iter().map(move |flow| (table, flow)))
    {
        for source in flow.input.sources.iter().filter(|source| source.is_outside()) {
            if source.table().is_some_and(|name| name.to_string() == job.table.name) {
                let own = database(&source.origin)?;
                let (table, flow, is_mirror) = (table.name.clone(), flow.key.clone(), own.read == Read::Mirror);
                readers.push((&own.options, Reader { table, flow, source: source.key(), is_mirror }));
            }
        }
    }
    let address = session.address.clone();
    let settled = |options: &Options| {
        let (entry, written) =
            (book.tables.get(book.names.get(&book::spelling(options))?)?, table_name(options, &address));
        // The connection may now have another default schema.
        (entry.refusal.is_none() && rows::same_name(&entry.name.schema, &written.ok()?.schema)).then_some(entry)
    };
    if wants_all || readers.iter().any(|(options, _)| settled(options).is_none()) {
        known = session.database.tables().await?;
    }
    let (mut names, mut tables) = (BTreeMap::new(), BTreeMap::new());
    for (options, reader) in readers {
        let written = table_name(options, &session.address)?;
        let name = settled(options).map(|entry| &entry.name).or(written.among(&known)).unwrap_or(&written);
        let before = || book.tables.get(&book::key(name)).map(|entry| Entry { readers: Vec::new(), ..entry.clone() });
        tables
            .entry(book::key(name))
            .or_insert_with(|| before().unwrap_or_else(|| Entry::new(name.clone())))
            .readers
            .push(reader);
        names.insert(book::spelling(options), book::key(name));
    }
    let left = book
        .tables
        .iter()
        .filter(|(key, _)| !tables.contains_key(*key))
        .map(|(_, entry)| entry.name.clone())
        .collect_vec();
    withdraw(&job.notes, book, session, &left).await?;
    (book.names, book.tables) = (names, tables);
    Ok(known)
}

async fn withdraw(notes: &Notes, book: &Book, session: &mut Session, names: &[Name]) -> Result<()> {
    if !names.is_empty() {
        session.database.withdraw(&book.handles, names).await?.into_iter().for_each(|warning| notes.warn(warning));
    }
    Ok(())
}

/// Brings the entries of these tables up to date with the catalog, and has the log hold the tables that can be followed.
pub(super) async fn look(notes: &Notes, book: &mut Book, session: &mut Session, names: &[Name]) -> Result<()> {
    if names.is_empty() {
        return Ok(());
    }
    let (handles, now, mut refused) = (book.handles.clone(), book.clock, Vec::new());
    for (name, mut found) in names.iter().zip(session.database.look(&handles, names).await?) {
        if found.as_ref().is_ok_and(|table| table.is_unpublished) {
            session.database.publish(&handles, name).await?;
            found = session.database.look(&handles, std::slice::from_ref(name)).await?.remove(0);
        }
        let Some(entry) = book.tables.get_mut(&book::key(name)) else { continue };
        entry.needs_look = false;
        match found.and_then(storable) {
            Ok(table) => {
                table.warnings.iter().for_each(|warning| notes.warn(warning));
                adopt(entry, table, now)?;
            }
            Err(error) if entry.refusal.is_none() => {
                entry.make_stale(Stale::Everybody, now);
                entry.refusal = Some(error.into());
                refused.push(name.clone());
            }
            Err(error) => entry.refusal = Some(error.into()),
        }
    }
    // A table that has lost its key would refuse the application's updates for as long as it is published.
    withdraw(notes, book, session, &refused).await?;
    want(book, session);
    Ok(())
}

pub(super) fn want(book: &Book, session: &mut Session) {
    let followed = book.tables.values().filter(|entry| entry.refusal.is_none());
    let tables = followed.filter_map(|entry| Some((entry.name.clone(), entry.structure.as_ref()?.table.oid))).collect();
    if let Some(log) = &mut session.log {
        log.want(tables);
    }
}

fn adopt(entry: &mut Entry, table: Table, now: i64) -> Result<()> {
    // Its events were not recorded meanwhile.
    if entry.refusal.take().is_some() {
        entry.make_stale(Stale::Everybody, now);
    }
    if entry
        .structure
        .as_ref()
        .is_some_and(|known| known.table.file != table.file || known.table.columns != table.columns)
    {
        entry.drop_unfinished_copy();
    }
    match entry.structure.as_mut().map(|structure| structure.adopt(table.clone())) {
        Some(Ok(stale)) => {
            entry.make_stale(stale, now);
            return Ok(());
        }
        Some(Err(error)) => entry.break_off(format!("in `{}`, {}", entry.name, error.message)),
        None => {}
    }
    entry.structure = Some(Structure::new(table)?);
    Ok(())
}

/// Refuses columns that no Delta table could have.
fn storable(table: Table) -> Result<Table> {
    let names = || table.columns.iter().map(|column| column.name.to_lowercase());
    let why = match names().duplicates().next().or(names().find(|name| name.starts_with(rows::HIDDEN_PREFIX))) {
        Some(name) => format!("its column `{name}` has a name that is reserved, or that another has in another case"),
        None if table.columns.is_empty() => "it has no columns".to_owned(),
        None => return Ok(table),
    };
    Err(Error::failed(format!("`{}` cannot be followed: {why}", table.name)).with_help("read it with remote_query"))
}

/// Those that the journal has, or would get but for the slot.
async fn handles(worker: &Worker, source: &alluvium_pipeline::Database) -> Result<Handles> {
    let Some(journal) = &source.journal else { return Ok(Handles::default()) };
    let journal = worker.lake.resolve(journal).await?;
    let known = Book::of(&journal.checkpoint(journal.latest().await?.as_deref()).await?.state)?.handles;
    let publication = super::publication(worker, &source.options)?;
    Ok(if known.slot.is_empty() { Handles { publication, ..known } } else { known })
}

/// The columns that a source would have. It fails where a run would, and changes nothing in the database.
pub(super) async fn describe(worker: &Worker, source: &alluvium_pipeline::Database) -> Result<FlightInfo> {
    let (address, handles) = (address(&source.options)?, handles(worker, source).await?);
    let mut connection: Box<dyn Database> = alluvium_databases::connect(&address).await?;
    if source.read == Read::Log {
        super::limits::Limits::new(&source.options, worker)?;
        connection.check(&handles).await?;
        return Ok(FlightInfo::new().try_with_schema(&files::COLUMNS)?);
    }
    let (written, known) = (table_name(&source.options, &address)?, connection.tables().await?);
    let name = written.among(&known).unwrap_or(&written).clone();
    let table = storable(connection.look(&handles, &[name]).await?.remove(0)?)?;
    let report = Some(v1::Report { warnings: table.warnings.clone(), ..Default::default() });
    let mut schema =
        rows::schema(table.columns.iter().map(|column| rows::field(&column.name, column.kind.data_type())));
    if source.read == Read::Events {
        stream::check(&table)?;
        schema = stream::columns(&schema)?;
    } else {
        super::mirror::check(&table, source.options.is_on("history")?)?;
    }
    let summary = v1::FilesRead { report, ..Default::default() }.encode_to_vec();
    Ok(FlightInfo::new().try_with_schema(&schema)?.with_app_metadata(summary))
}

/// The definition, with the tables that the databases of its mirrors have now.
pub async fn find_tables(mut definition: v1::Definition) -> Result<v1::Definition> {
    definition.found_tables.clear();
    let pipeline = alluvium_pipeline::compile(&definition)?;
    for (_, _, source) in pipeline.journals().filter(|(_, journal, _)| journal.found.is_some()) {
        let options = &database(&source.origin)?.options;
        let names = async { alluvium_databases::connect(&address(options)?).await?.tables().await };
        let connection = options.require("connection")?;
        let found = |Name { schema, table }| v1::FoundTable { connection: connection.to_owned(), schema, table };
        definition.found_tables.extend(names.await.map_err(|error| source.span.blame(error))?.into_iter().map(found));
    }
    Ok(definition)
}

/// The bytes of log that a database keeps for a journal.
pub async fn retained(worker: &Worker, origin: &Origin) -> Result<u64> {
    let source = database(origin)?;
    let handles = handles(worker, source).await?;
    alluvium_databases::connect(&address(&source.options)?).await?.retained(&handles).await
}
