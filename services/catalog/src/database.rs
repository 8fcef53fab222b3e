//! The catalog's database. Losing it loses the history and the deployed text, and no data.

use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use alluvium_api::{Error, Result, v1};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePool, SqlitePoolOptions, SqliteSynchronous};

/// The version of the tables below, kept in SQLite's `user_version`.
const SCHEMA_VERSION: i64 = 1;
const SCHEMA: &str = "
    BEGIN;
    CREATE TABLE pipelines (name TEXT PRIMARY KEY, definition TEXT NOT NULL);
    CREATE TABLE history (
        position INTEGER PRIMARY KEY AUTOINCREMENT,
        kind TEXT NOT NULL,
        id TEXT NOT NULL UNIQUE,
        millis INTEGER NOT NULL,
        content TEXT NOT NULL
    );
    CREATE INDEX history_by_kind ON history (kind, position);
    PRAGMA user_version = 1;
    COMMIT;
";
const PAGE_ROWS: i64 = 2000;

/// One row of a history table. Storing the same id twice stores it once.
pub(crate) struct Entry {
    pub kind: &'static str,
    pub id: String,
    pub content: serde_json::Value,
}

#[derive(Clone, Default)]
pub(crate) struct Database {
    /// `None` for a guest on a storage that no pipeline has run on.
    pool: Option<SqlitePool>,
    _lock: Option<Arc<File>>,
}

impl Database {
    pub async fn open(folder: &Path, is_guest: bool) -> Result<Self> {
        let file = folder.join("catalog.db");
        if is_guest && !file.exists() {
            return Ok(Self::default());
        }
        let lock = (!is_guest).then(|| lock(folder)).transpose()?.map(Arc::new);
        let options = SqliteConnectOptions::new()
            .filename(&file)
            .create_if_missing(!is_guest)
            .busy_timeout(Duration::from_secs(10));
        let options = if is_guest {
            options
        } else {
            options.journal_mode(SqliteJournalMode::Wal).synchronous(SqliteSynchronous::Normal)
        };
        let unusable = |error: sqlx::Error| {
            Error::failed(format!("cannot use the catalog's database {}: {error}", file.display()))
                .with_help("if it is damaged, delete it: the tables and their checkpoints do not depend on it")
        };
        let pool = SqlitePoolOptions::new().max_connections(1).connect_with(options).await.map_err(unusable)?;
        match sqlx::query_scalar("PRAGMA user_version").fetch_one(&pool).await.map_err(unusable)? {
            0 if is_guest => return Ok(Self::default()),
            0 => drop(sqlx::raw_sql(SCHEMA).execute(&pool).await.map_err(unusable)?),
            SCHEMA_VERSION => {}
            newer => {
                let message = format!(
                    "{} has schema {newer}, from a newer Alluvium; this release reads {SCHEMA_VERSION}",
                    file.display()
                );
                return Err(Error::failed(message).with_help("upgrade Alluvium"));
            }
        }
        Ok(Self { pool: Some(pool), _lock: lock })
    }

    pub async fn close(&self) {
        if let Some(pool) = &self.pool {
            pool.close().await;
        }
    }

    pub async fn store_pipeline(&self, definition: &v1::Definition) -> Result<()> {
        let Some(pool) = &self.pool else { return Ok(()) };
        let upsert = "INSERT INTO pipelines VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET definition = $2 WHERE definition <> $2";
        sqlx::query(upsert).bind(&definition.name).bind(serde_json::to_string(definition)?).execute(pool).await?;
        Ok(())
    }

    pub async fn pipeline(&self, name: &str) -> Result<Option<v1::Definition>> {
        let Some(pool) = &self.pool else { return Ok(None) };
        let text: Option<String> = sqlx::query_scalar("SELECT definition FROM pipelines WHERE name = $1")
            .bind(name)
            .fetch_optional(pool)
            .await?;
        Ok(text.as_deref().map(serde_json::from_str).transpose()?)
    }

    pub async fn pipeline_names(&self) -> Result<Vec<String>> {
        let Some(pool) = &self.pool else { return Ok(Vec::new()) };
        Ok(sqlx::query_scalar("SELECT name FROM pipelines ORDER BY name").fetch_all(pool).await?)
    }

    pub async fn append(&self, entries: &[Entry]) -> Result<()> {
        let Some(pool) = &self.pool else { return Ok(()) };
        let mut transaction = pool.begin().await?;
        for entry in entries {
            sqlx::query(
                "INSERT INTO history (kind, id, millis, content) VALUES ($1, $2, $3, $4) ON CONFLICT (id) DO NOTHING",
            )
            .bind(entry.kind)
            .bind(&entry.id)
            .bind(alluvium_lake::now_millis())
            .bind(entry.content.to_string())
            .execute(&mut *transaction)
            .await?;
        }
        Ok(transaction.commit().await?)
    }

    /// The next rows of a history table after `position`, each with its own.
    pub async fn page(&self, kind: &str, position: i64) -> Result<Vec<(i64, String)>> {
        let Some(pool) = &self.pool else { return Ok(Vec::new()) };
        let query = sqlx::query_as(
            "SELECT position, content FROM history WHERE kind = $1 AND position > $2 ORDER BY position LIMIT $3",
        );
        Ok(query.bind(kind).bind(position).bind(PAGE_ROWS).fetch_all(pool).await?)
    }
}

/// The system releases the lock when the process ends, however it ends.
fn lock(folder: &Path) -> Result<File> {
    let cannot = |error: std::io::Error| Error::from(error).context(format!("cannot write to {}", folder.display()));
    fs::create_dir_all(folder).map_err(cannot)?;
    let file = File::create(folder.join("lock")).map_err(cannot)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::Error(error)) => Err(cannot(error)),
        Err(TryLockError::WouldBlock) => {
            Err(Error::failed("another `alluvium run` or `alluvium serve` is already running on this storage")
                .with_help("wait for it or stop it; `alluvium sql` works beside it"))
        }
    }
}
