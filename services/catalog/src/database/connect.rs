//! Opening the database, and creating its tables or checking their version.

use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use alluvium_core::{Error, Result, world};
use parking_lot::Mutex;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use sqlx::any::AnyPoolOptions;
use sqlx::{AnyPool, AssertSqlSafe};

use super::{Database, PATIENCE};
use crate::Memory;

/// The version of the tables below: in SQLite's `user_version`, and in PostgreSQL's `alluvium_schema`.
const SCHEMA_VERSION: i64 = 1;
/// PostgreSQL may be starting beside us.
const ATTEMPTS: u32 = 30;

fn schema(position: &str) -> String {
    format!(
        "CREATE TABLE pipelines (
            name TEXT PRIMARY KEY,
            definition TEXT NOT NULL,
            schedule TEXT NOT NULL DEFAULT 'null',
            running TEXT NOT NULL DEFAULT 'null',
            outcome TEXT NOT NULL DEFAULT 'null'
        );
        CREATE TABLE history (
            position {position},
            kind TEXT NOT NULL,
            id TEXT NOT NULL UNIQUE,
            pipeline TEXT NOT NULL,
            millis BIGINT NOT NULL,
            content TEXT NOT NULL
        );
        CREATE INDEX history_by_kind ON history (kind, position);
        CREATE INDEX history_by_time ON history (millis);
        CREATE TABLE leader (holder TEXT NOT NULL, address TEXT NOT NULL, expires BIGINT NOT NULL);
        INSERT INTO leader VALUES ('', '', 0);"
    )
}

impl Database {
    pub async fn open(memory: &Memory, is_guest: bool) -> Result<Self> {
        sqlx::any::install_default_drivers();
        match memory {
            Memory::Nowhere => Ok(Self::default()),
            Memory::Folder(folder) => sqlite(folder, is_guest).await,
            Memory::Postgres(url) => postgres(url).await,
        }
    }
}

async fn sqlite(folder: &Path, is_guest: bool) -> Result<Database> {
    let file = std::path::absolute(folder.join("catalog.db"))?;
    if is_guest && !file.exists() {
        return Ok(Database::default());
    }
    let lock = (!is_guest).then(|| lock(folder)).transpose()?.map(Arc::new);
    let unusable = |error: sqlx::Error| {
        Error::failed(format!("cannot use the catalog's database {}: {error}", file.display()))
            .with_help("if it is damaged, delete it: the tables and their checkpoints do not depend on it")
    };
    let url = format!("sqlite:{}?mode=rwc", utf8_percent_encode(&file.to_string_lossy(), NON_ALPHANUMERIC));
    let options =
        AnyPoolOptions::new().max_connections(1).idle_timeout(None).max_lifetime(None).test_before_acquire(false);
    let pool = options.connect(&url).await.map_err(unusable)?;
    if !is_guest {
        sqlx::raw_sql("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
            .execute(&pool)
            .await
            .map_err(unusable)?;
    }
    match sqlx::query_scalar("PRAGMA user_version").fetch_one(&pool).await.map_err(unusable)? {
        0 if is_guest => return Ok(Database::default()),
        0 => {
            let tables = schema("INTEGER PRIMARY KEY AUTOINCREMENT");
            let create = format!("BEGIN; {tables} PRAGMA user_version = {SCHEMA_VERSION}; COMMIT");
            sqlx::raw_sql(AssertSqlSafe(create)).execute(&pool).await.map_err(unusable)?;
        }
        version => check_version(&file.display().to_string(), version)?,
    }
    Ok(Database { pool: Arc::new(Mutex::new(Some(pool))), holder: String::new(), _lock: lock })
}

/// No error repeats the URL, which may hold a password.
async fn postgres(url: &str) -> Result<Database> {
    let invalid = || Error::invalid("--database must be a URL such as postgres://user:password@host/name");
    if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
        return Err(invalid());
    }
    let holder = world::uuid().to_string();
    let own = holder.clone();
    let options =
        AnyPoolOptions::new().max_connections(8).acquire_timeout(PATIENCE).after_connect(move |connection, _| {
            let lock = sqlx::query("SELECT 1 FROM pg_advisory_lock_shared(hashtext($1))").bind(own.clone());
            Box::pin(async move { lock.execute(connection).await.map(drop) })
        });
    let pool = options.connect_lazy(url).map_err(|_| invalid())?;
    let mut attempts = 0;
    let version = loop {
        attempts += 1;
        match prepare(&pool).await {
            Ok(version) => break version,
            Err(error @ (sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut)) if attempts < ATTEMPTS => {
                tracing::warn!("waiting for the catalog's database: {error}");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            Err(error) => return Err(Error::failed(format!("cannot use the catalog's database: {error}"))),
        }
    };
    check_version("the catalog's database", version)?;
    Ok(Database { pool: Arc::new(Mutex::new(Some(pool))), holder, _lock: None })
}

/// Creates the tables unless they are there, and returns their version. The lock is for catalogs that start together.
async fn prepare(pool: &AnyPool) -> sqlx::Result<i64> {
    let create = format!(
        "DO $$ BEGIN
            PERFORM pg_advisory_xact_lock(7410);
            CREATE TABLE IF NOT EXISTS alluvium_schema (version BIGINT NOT NULL);
            IF NOT EXISTS (SELECT FROM alluvium_schema) THEN
                {}
                INSERT INTO alluvium_schema VALUES ({SCHEMA_VERSION});
            END IF;
        END $$",
        schema("BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY")
    );
    sqlx::raw_sql(AssertSqlSafe(create)).execute(pool).await?;
    sqlx::query_scalar("SELECT version FROM alluvium_schema").fetch_one(pool).await
}

fn check_version(database: &str, version: i64) -> Result<()> {
    if version == SCHEMA_VERSION {
        return Ok(());
    }
    let message =
        format!("{database} has schema {version}, from a newer Alluvium; this release reads {SCHEMA_VERSION}");
    Err(Error::failed(message).with_help("upgrade Alluvium"))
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
