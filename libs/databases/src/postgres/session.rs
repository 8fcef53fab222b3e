//! One connection, set up so that values are written as text in one way.

use alluvium_core::{Error, Kind, Result};
use futures::TryStreamExt;
use serde::de::DeserializeOwned;
use sqlx::postgres::{PgConnectOptions, PgConnection, PgSslMode};
use sqlx::{AssertSqlSafe, ConnectOptions, Executor};

use crate::address::{Address, Tls};
use crate::database::Collector;
use crate::table::Name;

/// The log's reader has these too.
pub(super) const SPELLINGS: [(&str, &str); 5] = [
    ("DateStyle", "ISO"),
    ("IntervalStyle", "iso_8601"),
    ("TimeZone", "UTC"),
    ("bytea_output", "hex"),
    ("extra_float_digits", "3"),
];

/// A statement that waits for a lock holds up all that come after it, so ours soon give way.
pub(super) const SHORT_WAITS: &str = "SET lock_timeout = '5s';";
/// A copy may take long. With row security off, one that a policy would filter fails.
const HABITS: &str = "SET row_security = off; SET jit = off; SET standard_conforming_strings = on;
    SELECT set_config(name, '0', false) FROM pg_settings
    WHERE name IN ('statement_timeout', 'idle_in_transaction_session_timeout', 'transaction_timeout')";

pub(crate) struct Postgres {
    pub(super) address: Address,
    pub(super) connection: PgConnection,
    /// Such as 150004.
    pub(super) version: u32,
}

pub(super) fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub(super) fn full_name(name: &Name) -> String {
    format!("{}.{}", quote(&name.schema), quote(&name.table))
}

/// Whether an error with this SQLSTATE may pass: a connection or a resource that is gone, a lock, or a lost race.
pub(super) fn kind_of(state: &str) -> Kind {
    let passes = ["08", "40", "53", "55006", "55P03", "57", "58"].iter().any(|start| state.starts_with(start));
    if passes { Kind::Unavailable } else { Kind::Failed }
}

pub(super) fn explain(address: &Address, error: sqlx::Error) -> Error {
    address.blame(match &error {
        sqlx::Error::Database(error) => {
            let state = error.code().unwrap_or_default();
            let help =
                state.starts_with("28").then(|| "check the connection's user and password, and pg_hba.conf".to_owned());
            let has_values = state.starts_with("22") || state.starts_with("23") || state.starts_with("P0");
            let stored = has_values.then(|| format!("a value was refused (SQLSTATE {state})"));
            Error::new(kind_of(&state), error.message()).or_help(help).or_stored_as(stored)
        }
        sqlx::Error::Io(io) if io.kind() != std::io::ErrorKind::InvalidData => Error::unavailable(io.to_string()),
        sqlx::Error::Protocol(_) => Error::unavailable(error.to_string()),
        _ => Error::failed(error.to_string()),
    })
}

impl Postgres {
    pub async fn connect(address: &Address) -> Result<Self> {
        let mut options = PgConnectOptions::new_without_pgpass()
            .host(&address.host)
            .port(address.port)
            .database(&address.database)
            .username(&address.user)
            .password(&address.password)
            .application_name("alluvium")
            .ssl_mode(match address.tls {
                Tls::Disable => PgSslMode::Disable,
                Tls::Prefer => PgSslMode::Prefer,
                Tls::Require => PgSslMode::Require,
                Tls::VerifyCa => PgSslMode::VerifyCa,
                Tls::VerifyFull => PgSslMode::VerifyFull,
            })
            .disable_statement_logging();
        if let Some(authority) = &address.authority {
            options = options.ssl_root_cert(authority);
        }
        if let Some((certificate, key)) = &address.identity {
            options = options.ssl_client_cert(certificate).ssl_client_key(key);
        }
        let connection =
            address.in_time(async { options.connect().await.map_err(|error| explain(address, error)) }).await?;
        let mut own =
            Self { address: address.clone(), version: connection.server_version_num().unwrap_or(0), connection };
        own.run(&(SPELLINGS.map(|(name, value)| format!("SET {name} = {value};")).concat() + SHORT_WAITS + HABITS))
            .await
            .map(|()| own)
    }

    pub(super) async fn run(&mut self, statements: &str) -> Result<()> {
        let done = self.connection.execute(AssertSqlSafe(statements)).await;
        done.map(drop).map_err(|error| explain(&self.address, error))
    }

    /// The rows of a query whose parameters are text.
    pub(super) async fn rows<T: DeserializeOwned>(&mut self, query: &str, parameters: &[&str]) -> Result<Vec<T>> {
        let query =
            sqlx::query_scalar(AssertSqlSafe(format!("SELECT coalesce(json_agg(q), '[]')::text FROM ({query}) q")));
        let query = parameters.iter().fold(query, |query, parameter| query.bind(*parameter));
        let text: String =
            query.fetch_one(&mut self.connection).await.map_err(|error| explain(&self.address, error))?;
        Ok(serde_json::from_str(&text)?)
    }

    /// The one value of each row.
    pub(super) async fn values<T: DeserializeOwned>(&mut self, query: &str, parameters: &[&str]) -> Result<Vec<T>> {
        let rows: Vec<std::collections::BTreeMap<String, T>> = self.rows(query, parameters).await?;
        Ok(rows.into_iter().flat_map(|row| row.into_values()).collect())
    }

    pub(super) async fn row<T: DeserializeOwned>(&mut self, query: &str, parameters: &[&str]) -> Result<T> {
        self.rows(query, parameters).await?.pop().ok_or_else(|| Error::internal("a query of the catalog gave no row"))
    }

    pub(super) async fn copy_out(&mut self, query: &str, mut lines: Collector) -> Result<()> {
        let explain = |error| explain(&self.address, error);
        let mut rows = self.connection.copy_out_raw(&format!("COPY ({query}) TO STDOUT")).await.map_err(explain)?;
        // Each message is one row.
        while let Some(row) = rows.try_next().await.map_err(explain)? {
            if lines.push(row.strip_suffix(b"\n").unwrap_or(&row)) {
                lines.send().await?;
            }
        }
        lines.send().await
    }
}
