//! The catalog: it knows the pipelines, decides which flow runs next, and alone writes Delta commits.
//!
//! It touches no rows. Its database holds definitions and history; where a flow stands is in the lake.

mod board;
mod commit;
mod database;
mod deploy;
mod dropping;
mod history;
mod public;
mod scheduler;
mod update;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use alluvium_api::v1::catalog_service_server::CatalogServiceServer;
use alluvium_api::v1::scheduler_service_server::SchedulerServiceServer;
use alluvium_api::{MAX_MESSAGE_BYTES, Result, Server};
use alluvium_lake::Lake;
use parking_lot::Mutex;
use tokio_util::task::TaskTracker;

use crate::board::Board;
use crate::commit::Committer;
use crate::database::Database;
use crate::deploy::Deployed;
use crate::history::History;
use crate::update::Update;

/// Gives the time in milliseconds since 1970.
pub type Clock = Arc<dyn Fn() -> i64 + Send + Sync>;

#[derive(Clone)]
pub struct Config {
    /// What upkeep takes for the present.
    pub clock: Clock,
    /// The folder of the SQLite database. Without one, nothing is remembered.
    pub folder: Option<PathBuf>,
    /// A guest runs beside the storage's own catalog, for statements. It schedules nothing and only reads the database.
    pub is_guest: bool,
    /// How long a worker may be silent before its task goes to another.
    pub lease: Duration,
}

/// Clones share everything.
#[derive(Clone)]
pub struct Catalog(Arc<Inner>);

pub struct Inner {
    lake: Lake,
    clock: Clock,
    /// Work that no flow waits for, and that ends before the catalog does.
    background: TaskTracker,
    is_guest: bool,
    database: Database,
    history: History,
    board: Board,
    committer: Committer,
    pipelines: Mutex<BTreeMap<String, Arc<Deployed>>>,
    /// The latest update of each pipeline.
    updates: Mutex<BTreeMap<String, Arc<Update>>>,
}

impl std::ops::Deref for Catalog {
    type Target = Inner;

    fn deref(&self) -> &Inner {
        &self.0
    }
}

impl Catalog {
    /// Fails if another catalog has the database, or if the store could let two commits overwrite each other.
    pub async fn open(lake: Lake, config: Config) -> Result<Self> {
        let database = match &config.folder {
            Some(folder) => Database::open(folder, config.is_guest).await?,
            None => Database::default(),
        };
        if !config.is_guest && lake.root.on_disk().is_none() {
            lake.root.check_put_if_absent().await?;
        }
        let background = TaskTracker::new();
        let (history, board, committer) = (
            History::new(database.clone()),
            Board::new(config.lease),
            Committer::new(lake.clone(), background.clone()),
        );
        let (pipelines, updates) = Default::default();
        Ok(Self(Arc::new(Inner {
            lake,
            clock: config.clock,
            background,
            is_guest: config.is_guest,
            database,
            history,
            board,
            committer,
            pipelines,
            updates,
        })))
    }

    pub fn add_to(&self, server: Server) -> Server {
        server
            .with(CatalogServiceServer::new(self.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES))
            .with(SchedulerServiceServer::new(self.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES))
    }

    /// Stops the updates, and waits for commits under way and for the history to be stored.
    pub async fn close(&self) {
        let updates: Vec<_> = self.updates.lock().values().cloned().collect();
        futures::future::join_all(updates.iter().map(|update| update.stop())).await;
        self.background.close();
        self.background.wait().await;
        self.history.flush().await;
        self.database.close().await;
    }
}
