//! The flags of a server, and those with which a client proves who it is.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use alluvium_api::{Credentials, Tls};
use alluvium_core::{Error, Result};
use alluvium_syntax::quantities::parse_bytes;
use clap::builder::FalseyValueParser;
use clap::{Args, value_parser};
use tonic::transport::Certificate;

use super::{Server, Storage};
use crate::host::Part;

#[derive(Args)]
pub struct Serve {
    /// The services to run [default: all four]
    pub services: Vec<Part>,
    /// The address to listen on
    #[arg(long, env = "ALLUVIUM_LISTEN", default_value = "127.0.0.1", value_name = "IP")]
    pub listen: IpAddr,
    /// The catalog's port. Ingest, transform and merge take the next three. With 0, any free ports
    #[arg(long, env = "ALLUVIUM_PORT", default_value_t = 7410, value_parser = value_parser!(u16).range(..65533))]
    pub port: u16,
    /// The host name under which other services reach this process [default: the address it listens on, or its host name]
    #[arg(long, env = "ALLUVIUM_ADVERTISE", value_name = "HOST")]
    pub advertise: Option<String>,
    /// More names under which browsers may reach the page
    #[arg(long, env = "ALLUVIUM_HOST_NAME", value_delimiter = ',', value_name = "HOST")]
    pub host_name: Vec<String>,
    /// A file with a role and a token on each line. [default: a token that only you can read]
    #[arg(long, env = "ALLUVIUM_TOKENS", value_name = "FILE")]
    pub tokens: Option<PathBuf>,
    /// Ask for no token, although anyone who can connect can then read and change every table
    #[arg(long, env = "ALLUVIUM_ALLOW_UNAUTHENTICATED", value_parser = FalseyValueParser::new())]
    pub allow_unauthenticated: bool,
    /// A folder or URL that SQL may read
    #[arg(long, env = "ALLUVIUM_ALLOW_PATH", value_delimiter = ',', value_name = "PREFIX")]
    pub allow_path: Vec<String>,
    /// A broker, endpoint or schema registry that SQL may connect to
    #[arg(long, env = "ALLUVIUM_ALLOW_HOST", value_delimiter = ',', value_name = "HOST[:PORT]")]
    pub allow_host: Vec<String>,
    /// A secret that SQL may use, or a scope of them
    #[arg(long, env = "ALLUVIUM_ALLOW_SECRET", value_delimiter = ',', value_name = "SCOPE[/KEY]")]
    pub allow_secret: Vec<String>,
    /// Run the Python of pipelines that an admin deploys, such as UDFs
    #[arg(long, env = "ALLUVIUM_ALLOW_PYTHON", value_parser = clap::builder::FalseyValueParser::new())]
    pub allow_python: bool,
    /// A file or folder that such Python must not open, besides those of tokens, keys and secrets
    #[arg(long, env = "ALLUVIUM_HIDE_FROM_PYTHON", value_delimiter = ',', value_name = "PATH")]
    pub hide_from_python: Vec<PathBuf>,
    /// Let such Python open every file that the server can, for a system without Landlock
    #[arg(long, env = "ALLUVIUM_PYTHON_UNCONFINED", value_parser = clap::builder::FalseyValueParser::new(), hide_short_help = true)]
    pub python_unconfined: bool,
    /// How long a worker may be silent before its task goes to another, and a leader before a standby takes over
    #[arg(long, env = "ALLUVIUM_LEASE_SECONDS", default_value_t = 15, value_parser = value_parser!(u64).range(1..=3600))]
    pub lease_seconds: u64,
    /// How long running tasks may go on after SIGTERM
    #[arg(long, env = "ALLUVIUM_DRAIN_SECONDS", default_value_t = 25, value_parser = value_parser!(u64).range(..=86_400))]
    pub drain_seconds: u64,
    /// A batch or a query with more input than this is shared among the replicas
    #[arg(long, env = "ALLUVIUM_SPLIT_BYTES", default_value = "256MB", value_name = "SIZE", value_parser = size)]
    pub split_bytes: u64,
    /// Also answer queries in PostgreSQL's protocol, on this port of the transform service. With 0 it takes any free one
    #[arg(long, env = "ALLUVIUM_POSTGRES_PORT", value_name = "PORT")]
    pub postgres_port: Option<u16>,
    /// How many statements a transform replica runs at once
    #[arg(long, env = "ALLUVIUM_MAX_QUERIES", default_value_t = 16, value_parser = value_parser!(u32).range(1..=100_000))]
    pub max_queries: u32,
    /// How many of users' calls may be open on a port at once
    #[arg(long, env = "ALLUVIUM_MAX_REQUESTS", default_value_t = 512, value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub max_requests: u32,
    /// How long a statement may take
    #[arg(long, env = "ALLUVIUM_QUERY_SECONDS", default_value_t = 3600, value_parser = value_parser!(u32).range(1..))]
    pub query_seconds: u32,
    #[command(flatten)]
    pub server: Server,
    #[command(flatten)]
    pub storage: Storage,
}

#[derive(Args)]
pub struct Keys {
    /// The token to call a server with. Other users of this machine can see a flag, so prefer the variable
    #[arg(long, env = "ALLUVIUM_TOKEN", hide_env_values = true, hide_short_help = true)]
    token: Option<String>,
    /// A file that holds the token
    #[arg(long, env = "ALLUVIUM_TOKEN_FILE", value_name = "FILE", hide_short_help = true)]
    token_file: Option<PathBuf>,
    /// This process's certificate chain, in PEM form
    #[arg(long, env = "ALLUVIUM_TLS_CERT", value_name = "FILE", requires = "tls_key", hide_short_help = true)]
    tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, env = "ALLUVIUM_TLS_KEY", value_name = "FILE", requires = "tls_cert", hide_short_help = true)]
    tls_key: Option<PathBuf>,
    /// The authority to check certificates against. On a server, other services must then show one
    #[arg(long, env = "ALLUVIUM_TLS_CA", value_name = "FILE", hide_short_help = true)]
    pub tls_ca: Option<PathBuf>,
    /// The name to expect in servers' certificates [default: that of the address]
    #[arg(long, env = "ALLUVIUM_TLS_NAME", value_name = "HOST", hide_short_help = true)]
    pub tls_name: Option<String>,
}

impl Keys {
    pub fn secret_files(&self) -> impl Iterator<Item = PathBuf> {
        self.token_file.clone().into_iter().chain(self.tls_key.clone())
    }

    pub fn read(&self) -> Result<Credentials> {
        let read = |file: &Option<PathBuf>| file.as_deref().map(Self::text).transpose();
        let identity = read(&self.tls_cert)?.zip(read(&self.tls_key)?);
        let authority = read(&self.tls_ca)?;
        if authority.as_ref().is_some_and(|text| !text.contains("-----BEGIN CERTIFICATE-----")) {
            return Err(Error::invalid("the file of --tls-ca holds no certificate in PEM form"));
        }
        let tls = Tls { identity, authority: authority.map(Certificate::from_pem), peer_name: self.tls_name.clone() };
        Ok(Credentials { token: read(&self.token_file)?.or(self.token.clone()).filter(|token| !token.is_empty()), tls })
    }

    pub fn text(file: &Path) -> Result<String> {
        std::fs::read_to_string(file)
            .map_err(|error| Error::invalid(format!("cannot read {}: {error}", file.display())))
    }
}

fn size(text: &str) -> Result<u64, String> {
    parse_bytes("--split-bytes", text).map_err(|error| error.to_string())
}
