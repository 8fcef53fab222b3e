//! Databases. One flow for each connection reads its log, copies its tables when that is needed, and writes both to a hidden
//! table, the *journal*. Mirrors and `read_changes` read only the journal, at the version that their wave has pinned, so they all
//! stand at the same commit of the database.

mod book;
mod copying;
mod files;
mod journal;
mod limits;
mod looking;
pub mod mirror;
mod moves;
mod query;
mod reading;
mod recorder;
mod session;
mod standings;
mod stream;

use alluvium_api::v1;
use alluvium_core::{Error, Messages, Result};
use alluvium_databases::{Address, Name};
use alluvium_pipeline::options::Options;
use alluvium_pipeline::{Database, Origin, Read, Source};
use alluvium_worker::{FlowJob, Intake, Outcome, Worker};
use arrow_flight::{FlightData, FlightInfo};
use async_trait::async_trait;

pub use self::looking::{find_tables, retained};
pub use self::standings::trim_alone;
use crate::secrets::Revealed;
use crate::sources::attempt::Attempt;
use crate::sources::connector::Connector;

/// Clones share the sessions.
#[derive(Clone, Default)]
pub struct Databases(session::Sessions);

impl Databases {
    /// One batch of a journal's flow.
    pub async fn record(&self, job: &FlowJob) -> Result<Outcome> {
        journal::batch(&self.0, job).await
    }
}

/// Secrets are looked up each time, so one that is rotated takes effect with the next batch.
pub fn address(options: &Options) -> Result<Address> {
    alluvium_api::choose_cryptography();
    Address::new(&Revealed::new(options)?.values)
}

/// The table that the options name.
pub fn table_name(options: &Options, address: &Address) -> Result<Name> {
    let schema = options.text("schema").filter(|schema| !schema.is_empty()).unwrap_or(address.default_schema());
    if schema.is_empty() {
        return Err(Error::invalid("the table's name needs its database, since the connection has no `database`"));
    }
    Ok(Name { schema: schema.to_owned(), table: options.require("table")?.to_owned() })
}

/// The same pipeline may run on another storage too, as a trial, and must not change this one's publication.
fn publication(worker: &Worker, options: &Options) -> Result<String> {
    let storage = twox_hash::XxHash3_64::oneshot(worker.lake.root.to_string().as_bytes());
    Ok(format!("{}_{:06x}", options.require("publication")?, storage >> 40))
}

fn database(origin: &Origin) -> Result<&Database> {
    if let Origin::Database(database) = origin {
        Ok(database)
    } else {
        Err(Error::internal("the source is no database"))
    }
}

#[async_trait]
impl Connector for Databases {
    async fn next(&self, _: &Attempt, job: &FlowJob, source: &Source) -> Result<Option<Intake>> {
        stream::next(job, source).await
    }

    async fn wait(&self, job: &FlowJob, source: &Source) -> Result<()> {
        let Database { read, options, .. } = database(&source.origin)?;
        match read {
            Read::Log => self.0.wait(job, &address(options)?).await,
            Read::Query => query::wait(options).await,
            // The journal's commits wake these.
            Read::Events | Read::Mirror | Read::Rights => std::future::pending().await,
        }
    }

    async fn lost(&self, _: &FlowJob, source: &Source) -> Result<Option<String>> {
        Ok(Some(format!("the database no longer has the past {}", source.key())))
    }

    async fn append_share(&self, _: &FlowJob, _: &Source, _: &str) -> Result<Outcome> {
        Err(Error::internal("a database's batch is not shared"))
    }

    async fn describe(&self, worker: &Worker, origin: Origin, request: v1::ReadFiles) -> Result<FlightInfo> {
        match database(&origin)? {
            Database { read: Read::Query, options, .. } => query::describe(options).await,
            Database { read: Read::Rights, options, .. } => {
                let address = address(options)?;
                let (mut database, name) =
                    (alluvium_databases::connect(&address).await?, table_name(options, &address)?);
                database.check_rights(&name, options.is_on("keyed")?).await.map(|()| FlightInfo::new())
            }
            _ if !request.describe => Err(Error::invalid("changes can only be read as a stream, in a pipeline")),
            other => looking::describe(worker, other).await,
        }
    }

    async fn fetch(&self, _: &Worker, request: v1::FetchRows) -> Result<Messages<FlightData>> {
        query::fetch(request).await
    }
}
