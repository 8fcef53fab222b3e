//! Where a database is, and how to log in to it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use alluvium_core::{Error, Result, reach};

const CONNECT_TIME: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Engine {
    Postgres,
    /// MariaDB too.
    MySql,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tls {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

/// It has no `Debug`, since it holds the password.
#[derive(Clone, PartialEq, Eq)]
pub struct Address {
    pub engine: Engine,
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) database: String,
    pub(crate) user: String,
    pub(crate) password: String,
    pub(crate) tls: Tls,
    pub(crate) authority: Option<PathBuf>,
    /// The client's certificate and its key.
    pub(crate) identity: Option<(PathBuf, PathBuf)>,
}

impl Address {
    /// From the options of a connection. A `url` in JDBC's form stands for those that are not given.
    pub fn new(options: &[(String, String)]) -> Result<Self> {
        let mut options: BTreeMap<_, _> =
            options.iter().map(|(name, value)| (name.to_lowercase(), value.clone())).collect();
        if let Some(url) = options.remove("url") {
            options = in_url(&url)?.into_iter().chain(options).collect();
        }
        let get = |name: &str| options.get(name).map(String::as_str).filter(|text| !text.is_empty());
        let require = |name: &str| {
            let missing = || Error::invalid(format!("the connection needs the option `{name}`"));
            get(name).map(str::to_owned).ok_or_else(missing)
        };
        let (engine, usual_port) = match require("type")?.to_lowercase().as_str() {
            "postgresql" | "postgres" => (Engine::Postgres, 5432),
            "mysql" | "mariadb" => (Engine::MySql, 3306),
            other => {
                let error = Error::invalid(format!("databases of the type `{other}` are not supported"));
                return Err(error.with_help("use POSTGRESQL or MYSQL"));
            }
        };
        let port = get("port").map_or(Ok(usual_port), str::parse);
        let port = port.map_err(|_| Error::invalid("`port` must be a number from 1 to 65535"))?;
        let host = require("host")?.trim_matches(['[', ']']).to_owned();
        if !host.chars().all(|c| c.is_alphanumeric() || "-_.:".contains(c)) {
            return Err(Error::invalid("`host` must be a host's name or address, without a port or a path"));
        }
        let file = |name| {
            let Some(path) = get(name) else { return Ok(None) };
            let path = std::path::absolute(path)?;
            reach::check_path(&path.to_string_lossy()).map(|()| Some(path))
        };
        let (authority, identity) = (file("sslrootcert")?, (file("sslcert")?, file("sslkey")?));
        if identity.0.is_some() != identity.1.is_some() {
            return Err(Error::invalid("give both `sslcert` and `sslkey`, or neither"));
        }
        let usual_mode = if authority.is_some() { "verify-full" } else { "prefer" };
        let address = Self {
            engine,
            host,
            port,
            database: get("database").unwrap_or(if engine == Engine::Postgres { "postgres" } else { "" }).to_owned(),
            user: require("user")?,
            password: get("password").unwrap_or_default().to_owned(),
            tls: tls(get("sslmode").unwrap_or(usual_mode))?,
            authority,
            identity: identity.0.zip(identity.1),
        };
        reach::check_host(&address.host_and_port(), port).map(|()| address)
    }

    fn host_and_port(&self) -> String {
        let Self { host, port, .. } = self;
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }

    /// The schema of a table whose name has none.
    pub fn default_schema(&self) -> &str {
        if self.engine == Engine::Postgres { "public" } else { &self.database }
    }

    /// An error that the server or its client library worded.
    pub(crate) fn blame(&self, error: Error) -> Error {
        error.context(self).without_secrets()
    }

    pub(crate) async fn in_time<T>(&self, connecting: impl Future<Output = Result<T>>) -> Result<T> {
        let late = || Error::unavailable(format!("{self} did not answer in {} seconds", CONNECT_TIME.as_secs()));
        tokio::time::timeout(CONNECT_TIME, connecting).await.map_err(|_| late())?
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} at {}",
            if self.engine == Engine::Postgres { "PostgreSQL" } else { "MySQL" },
            self.host_and_port()
        )
    }
}

/// In libpq's spellings, or MySQL's.
fn tls(mode: &str) -> Result<Tls> {
    Ok(match mode.to_lowercase().replace('_', "-").as_str() {
        "disable" | "disabled" => Tls::Disable,
        "allow" | "prefer" | "preferred" => Tls::Prefer,
        "require" | "required" | "trust" => Tls::Require,
        "verify-ca" => Tls::VerifyCa,
        "verify-full" | "verify-identity" => Tls::VerifyFull,
        _ => {
            let error = Error::invalid(format!("`sslmode` cannot be `{mode}`"));
            return Err(error.with_help("use disable, prefer, require, verify-ca or verify-full"));
        }
    })
}

/// The options that a URL holds. Its other parameters tune the Java driver.
fn in_url(text: &str) -> Result<BTreeMap<String, String>> {
    let url = url::Url::parse(text.strip_prefix("jdbc:").unwrap_or(text));
    let url = url.map_err(|_| Error::invalid("`url` must be like jdbc:postgresql://host:5432/database"))?;
    let decode = |part: &str| percent_encoding::percent_decode_str(part).decode_utf8_lossy().into_owned();
    let mut options: BTreeMap<_, _> =
        url.query_pairs().map(|(name, value)| (name.to_lowercase(), value.into_owned())).collect();
    let is_on = |name: &str| options.get(name).is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let mode = match url.scheme() {
        "postgresql" | "postgres" => is_on("ssl").then_some("verify-full"),
        _ if is_on("verifyservercertificate") => Some("verify-ca"),
        _ => (is_on("usessl") || is_on("requiressl")).then_some("require"),
    };
    options
        .retain(|name, _| ["user", "password", "sslmode", "sslrootcert", "sslcert", "sslkey"].contains(&name.as_str()));
    let parts = [
        ("type", Some(url.scheme().to_owned())),
        ("host", url.host_str().map(str::to_owned)),
        ("port", url.port().map(|port| port.to_string())),
        ("database", Some(decode(url.path().trim_start_matches('/')))),
        ("user", Some(decode(url.username()))),
        ("password", url.password().map(decode)),
        ("sslmode", mode.map(str::to_owned)),
    ];
    for (name, value) in parts {
        value.into_iter().for_each(|value| _ = options.entry(name.to_owned()).or_insert(value));
    }
    Ok(options)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_stand_above_the_url() {
        let options = [("url", "jdbc:postgresql://[::1]:6/my%20db?user=a&ssl=true&socketTimeout=1"), ("user", "b")];
        let address = Address::new(&options.map(|(name, value)| (name.to_owned(), value.to_owned()))).unwrap();
        assert_eq!(address.to_string(), "PostgreSQL at [::1]:6");
        assert_eq!((&*address.database, &*address.user, address.tls), ("my db", "b", Tls::VerifyFull));
    }
}
