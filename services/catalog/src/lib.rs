//! The catalog: it knows the pipelines, decides which flow runs next, and alone writes Delta commits.
//!
//! It touches no rows. Its database holds definitions and history; where a flow stands is in the lake.

mod alerts;
mod board;
mod commit;
mod connections;
mod control;
mod database;
mod deploy;
mod deployments;
mod dropping;
mod duties;
mod events;
mod history;
mod office;
mod page;
mod program;
mod public;
mod relay;
mod renaming;
mod rerun;
mod schedule;
mod scheduler;
mod staleness;
mod timetable;
mod transcode;
mod update;
mod webhook;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use alluvium_api::v1::catalog_service_server::CatalogServiceServer;
use alluvium_api::v1::scheduler_service_server::SchedulerServiceServer;
use alluvium_api::{MAX_MESSAGE_BYTES, MAX_USER_MESSAGE_BYTES, Network, Readiness, Server};
use alluvium_core::{Error, Result};
use alluvium_flow::Lake;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::board::Board;
use crate::commit::Committer;
use crate::database::Database;
use crate::deploy::Deployed;
use crate::history::History;
use crate::office::Office;
use crate::relay::{FlightRelay, ToLeader};
use crate::update::Update;
use crate::webhook::Webhook;

/// Gives the time in milliseconds since 1970.
pub type Clock = Arc<dyn Fn() -> i64 + Send + Sync>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Beside the storage's own catalog, for statements. It runs flows only where a statement needs them.
    Guest,
    /// For the length of one `alluvium run`.
    Run,
    /// It also keeps schedules, looks for stale tables, and resumes the updates that were cut short.
    Server,
    /// For a run on tables that are thrown away. It looks after nothing, and tells nobody.
    Trial,
}

/// Where the definitions and the history are kept.
#[derive(Clone)]
pub enum Memory {
    Nowhere,
    /// The folder of an SQLite database.
    Folder(PathBuf),
    /// The URL of a database that several catalogs may share.
    Postgres(String),
}

#[derive(Clone)]
pub struct Config {
    /// What upkeep takes for the present.
    pub clock: Clock,
    pub memory: Memory,
    pub mode: Mode,
    /// How long a worker may be silent before its task goes to another, and a leader before a standby takes over.
    pub lease: Duration,
    /// How long history is kept.
    pub retention: Duration,
    pub webhook: Option<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            clock: Arc::new(alluvium_core::world::now_millis),
            memory: Memory::Nowhere,
            mode: Mode::Run,
            // In one process a worker cannot vanish, only be slow.
            lease: Duration::from_secs(60),
            retention: Duration::from_secs(30 * 86_400),
            webhook: None,
        }
    }
}

/// Clones share everything.
#[derive(Clone)]
pub struct Catalog(Arc<Inner>);

pub struct Inner {
    lake: Lake,
    lake_id: tokio::sync::OnceCell<String>,
    config: Config,
    network: Network,
    /// Where the other services reach this catalog.
    address: String,
    /// Work that no flow waits for, and that ends before the catalog does.
    background: TaskTracker,
    closing: CancellationToken,
    office: Office,
    database: Database,
    history: History,
    alerts: alerts::Alerts,
    webhook: Option<Webhook>,
    board: Board,
    committer: Committer,
    /// Held while a pipeline is deployed, started, stopped or deleted.
    control: tokio::sync::Mutex<()>,
    pipelines: Mutex<BTreeMap<String, Arc<Deployed>>>,
    /// The latest update of each pipeline.
    updates: Mutex<BTreeMap<String, Arc<Update>>>,
    /// The definitions that flows are run by for statements.
    errands: Mutex<Vec<std::sync::Weak<Deployed>>>,
}

impl std::ops::Deref for Catalog {
    type Target = Inner;

    fn deref(&self) -> &Inner {
        &self.0
    }
}

impl Catalog {
    /// Fails if another catalog has the SQLite database, or if a server's store could let two commits overwrite each other.
    pub async fn open(lake: Lake, config: Config, network: Network, address: String) -> Result<Self> {
        let webhook = config.webhook.as_deref().map(Webhook::new).transpose()?;
        let database = Database::open(&config.memory, config.mode == Mode::Guest).await?;
        let (background, office) =
            (TaskTracker::new(), Office::new(database.is_shared() && config.mode != Mode::Guest));
        let catalog = Self(Arc::new(Inner {
            history: History::new(database.clone(), config.mode == Mode::Trial),
            alerts: Default::default(),
            errands: Default::default(),
            webhook,
            board: Board::new(config.lease),
            committer: Committer::new(lake.clone(), office.clone(), background.clone()),
            closing: CancellationToken::new(),
            control: Default::default(),
            lake_id: Default::default(),
            pipelines: Default::default(),
            updates: Default::default(),
            lake,
            config,
            network,
            address,
            background,
            office,
            database,
        }));
        // A guest may only ever read, with keys that cannot write. A run checks while its pipeline is deployed.
        if catalog.config.mode == Mode::Server {
            catalog.committer.check_store().await?;
        }
        catalog.take_up_duties().await;
        if catalog.config.mode == Mode::Run && !catalog.office.leads() {
            return Err(
                Error::failed("another catalog leads on this database").with_help("pass its address as --server")
            );
        }
        Ok(catalog)
    }

    pub fn readiness(&self) -> Readiness {
        self.office.readiness.clone()
    }

    /// All that users call: the public API, in gRPC and in JSON, Flight, and the web page.
    pub fn for_users(&self) -> Server {
        let api = CatalogServiceServer::new(self.clone()).max_decoding_message_size(MAX_USER_MESSAGE_BYTES);
        let api = ToLeader::new(self, api);
        let server = Server::new(self.readiness()).with(api.clone()).with(FlightRelay(self.clone()));
        server.with_routes(transcode::routes(api)).with_routes(page::routes())
    }

    pub fn for_all(&self) -> Server {
        let scheduler = SchedulerServiceServer::new(self.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES);
        self.for_users().with(ToLeader::new(self, scheduler))
    }

    /// Ends the updates, waits for commits under way and for the history to be stored, and lets a standby take over.
    pub async fn close(&self) {
        self.closing.cancel();
        self.office.readiness.set(false);
        self.interrupt_updates().await;
        self.background.close();
        self.background.wait().await;
        self.history.flush().await;
        self.office.resign(&self.database).await;
        self.database.close().await;
    }

    fn now(&self) -> i64 {
        (self.config.clock)()
    }
}
