//! One connection, in UTC and with one way of reading SQL.

use std::sync::Arc;
use std::time::Duration;

use alluvium_core::{Error, Kind, Result};
use mysql_async::prelude::Queryable;
use mysql_async::{ClientIdentity, Conn, DriverError, OptsBuilder, Row, SslOpts, Value};

use super::charsets::Charsets;
use crate::address::{Address, Tls};
use crate::table::Name;

/// A reader may pause for a copy. A statement that waits for a lock holds up all that come after it, so ours soon give way.
const HABITS: &str =
    "SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = 'STRICT_ALL_TABLES', net_write_timeout = 3600,
    lock_wait_timeout = 5, autocommit = 1";

pub(crate) struct MySql {
    pub(super) address: Address,
    pub(super) connection: Conn,
    pub(super) is_mariadb: bool,
    charsets: Option<Arc<Charsets>>,
}

pub(super) fn quote(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

pub(super) fn full_name(name: &Name) -> String {
    format!("{}.{}", quote(&name.schema), quote(&name.table))
}

pub(super) fn literal(text: &str) -> String {
    Value::from(text).as_sql(false)
}

pub(super) fn explain(address: &Address, error: mysql_async::Error) -> Error {
    /// Too many connections, a shutdown, a lock, a killed query, a changed table, and another reader with our id.
    const PASSING: [u16; 12] = [1040, 1053, 1152, 1203, 1205, 1213, 1317, 1412, 1927, 3169, 4031, 4052];
    address.blame(match error {
        mysql_async::Error::Server(error) => {
            let kind = match error.code {
                1236 if error.message.contains("same server_") => Kind::Unavailable,
                1236 => Kind::NotFound,
                code if PASSING.contains(&code) || error.state.starts_with("08") => Kind::Unavailable,
                _ => Kind::Failed,
            };
            let help = (error.state == "28000").then(|| "check the connection's user and password".to_owned());
            let has_values =
                ["01", "22", "23", "45"].iter().any(|start| error.state.starts_with(start)) || error.code == 1366;
            let stored = has_values.then(|| format!("a value was refused (error {})", error.code));
            Error::new(kind, error.message).or_help(help).or_stored_as(stored)
        }
        mysql_async::Error::Io(mysql_async::IoError::Io(io)) if io.kind() != std::io::ErrorKind::InvalidData => {
            Error::unavailable(io.to_string())
        }
        mysql_async::Error::Driver(error @ DriverError::ConnectionClosed) => Error::unavailable(error.to_string()),
        other => Error::failed(other.to_string()),
    })
}

fn tls(address: &Address) -> Option<SslOpts> {
    let identity =
        address.identity.clone().map(|(certificate, key)| ClientIdentity::new(certificate.into(), key.into()));
    let options = SslOpts::default()
        .with_root_certs(address.authority.iter().map(|path| path.clone().into()).collect())
        .with_disable_built_in_roots(address.authority.is_some())
        .with_client_identity(identity)
        .with_danger_accept_invalid_certs(matches!(address.tls, Tls::Prefer | Tls::Require))
        .with_danger_skip_domain_validation(address.tls != Tls::VerifyFull);
    Some(options).filter(|_| address.tls != Tls::Disable)
}

impl MySql {
    pub async fn connect(address: &Address) -> Result<Self> {
        let options = OptsBuilder::default()
            .ip_or_hostname(&address.host)
            .tcp_port(address.port)
            .db_name(Some(&address.database).filter(|name| !name.is_empty()))
            .user(Some(&address.user))
            .pass(Some(&address.password))
            .prefer_socket(false)
            .max_allowed_packet(Some(1 << 30))
            .tcp_keepalive(Some(Duration::from_secs(30)));
        let connect = async {
            let connected = match Conn::new(options.clone().ssl_opts(tls(address))).await {
                Err(mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer))
                    if address.tls == Tls::Prefer =>
                {
                    Conn::new(options).await
                }
                connected => connected,
            };
            connected.map_err(|error| explain(address, error))
        };
        let connection = address.in_time(connect).await?;
        let mut own = Self { address: address.clone(), connection, is_mariadb: false, charsets: None };
        own.is_mariadb = own.value("SELECT @@version").await?.contains("MariaDB");
        let no_limit = if own.is_mariadb { "max_statement_time" } else { "max_execution_time" };
        own.run(&format!("{HABITS}, {no_limit} = 0")).await.map(|()| own)
    }

    pub(super) async fn run(&mut self, statement: &str) -> Result<()> {
        self.connection.query_drop(statement).await.map_err(|error| explain(&self.address, error))
    }

    /// NULL is the empty text.
    pub(super) async fn rows(&mut self, query: &str) -> Result<Vec<Vec<String>>> {
        let rows: Vec<Row> = self.connection.query(query).await.map_err(|error| explain(&self.address, error))?;
        let text = |value| {
            if let Value::Bytes(bytes) = value { String::from_utf8_lossy(&bytes).into_owned() } else { String::new() }
        };
        Ok(rows.into_iter().map(|row| row.unwrap().into_iter().map(text).collect()).collect())
    }

    /// The first of the first row, or the empty text.
    pub(super) async fn value(&mut self, query: &str) -> Result<String> {
        Ok(self.rows(query).await?.into_iter().flatten().next().unwrap_or_default())
    }

    pub(super) async fn charsets(&mut self) -> Result<Arc<Charsets>> {
        if let Some(known) = &self.charsets {
            return Ok(known.clone());
        }
        let is_apart = self.is_mariadb && self.version().await? >= (10, 10);
        let table = if is_apart { "collation_character_set_applicability" } else { "collations" };
        let rows = self.rows(&format!("SELECT id, character_set_name FROM information_schema.{table}")).await?;
        Ok(self.charsets.insert(Arc::new(Charsets::new(&rows, self.is_mariadb))).clone())
    }

    /// MariaDB's greeting gives an old version, for the sake of old clients.
    pub(super) async fn version(&mut self) -> Result<(u32, u32)> {
        let text = self.value("SELECT @@version").await?;
        let mut numbers = text.split('.').map(|number| number.parse().unwrap_or(0));
        Ok((numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)))
    }
}
