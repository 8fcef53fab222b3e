//! The catalog's database. Losing it loses the history and the deployed text, and no data.
//!
//! The same statements run on SQLite and on PostgreSQL. A change to a pipeline is made only if this catalog still leads.

mod connect;
mod history;
mod leader;
mod pipelines;

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use alluvium_core::{Error, Result};
use parking_lot::Mutex;
use sqlx::AnyPool;

pub(crate) use self::history::Entry;
pub(crate) use self::leader::Election;
pub(crate) use self::pipelines::{Field, Record};

/// A database that is silent for this long is taken to be gone.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
pub(crate) struct Database {
    /// `None` for a guest on a storage that no pipeline has run on.
    pool: Arc<Mutex<Option<AnyPool>>>,
    /// What this catalog is known by in the `leader` table. Empty on SQLite, where a lock makes it the only one.
    holder: String,
    _lock: Option<Arc<File>>,
}

impl Database {
    pub fn is_shared(&self) -> bool {
        !self.holder.is_empty()
    }

    pub async fn close(&self) {
        let pool = self.pool.lock().clone().filter(|_| !self.is_shared());
        futures::future::OptionFuture::from(pool.as_ref().map(AnyPool::close)).await;
    }

    /// Gives the default if there is no database.
    async fn call<T: Default, F>(&self, work: impl FnOnce(AnyPool) -> F) -> Result<T>
    where
        F: Future<Output = sqlx::Result<T>>,
    {
        let Some(pool) = self.pool.lock().clone() else { return Ok(T::default()) };
        if !self.is_shared() {
            return work(pool).await.map_err(|error| Error::failed(format!("the catalog's database: {error}")));
        }
        let result = tokio::time::timeout(PATIENCE, work(pool)).await.inspect_err(|_| self.reconnect());
        let result = result.unwrap_or(Err(sqlx::Error::PoolTimedOut));
        result.map_err(|error| Error::unavailable(format!("the catalog's database: {error}")))
    }

    /// After a cut in the network, the old connections could hang for many minutes.
    fn reconnect(&self) {
        if let Some(pool) = &mut *self.pool.lock() {
            *pool = pool.options().clone().connect_lazy_with(pool.connect_options().as_ref().clone());
        }
    }
}
