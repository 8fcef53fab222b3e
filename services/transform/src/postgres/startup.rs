//! A client's first messages: TLS, who it is, and its first settings.

use std::collections::HashMap;
use std::sync::Arc;

use alluvium_api::access::{Identity, Tokens};
use alluvium_core::{Error, Kind, Result};
use parking_lot::Mutex;
use pgwire::messages::startup::{Authentication, NegotiateProtocolVersion};
use pgwire::messages::{PgWireBackendMessage as Out, PgWireFrontendMessage as In};
use tokio::sync::{Notify, Semaphore};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::settings::Settings;
use super::wire::Wire;
use crate::Transform;

/// What all connections share.
pub(super) struct Port {
    pub transform: Transform,
    pub tokens: Option<Tokens>,
    pub tls: Option<TlsAcceptor>,
    pub room: Semaphore,
    /// By each connection's number and secret: what cancels its statement.
    pub running: Mutex<HashMap<(i32, i32), Arc<Notify>>>,
    pub stop: CancellationToken,
}

impl Port {
    /// Returns the client, its user's name and its settings, or `None` if it only came to cancel another's statement.
    pub async fn greet(&self, wire: &mut Wire) -> Result<Option<(Identity, String, Settings)>> {
        let startup = match wire.receive().await? {
            In::Startup(startup) if startup.protocol_number_major == 3 => startup,
            In::CancelRequest(request) => {
                self.running
                    .lock()
                    .get(&(request.pid, request.secret_key.as_i32().unwrap_or_default()))
                    .inspect(|cancel| cancel.notify_waiters());
                return Ok(None);
            }
            _ => return Err(Error::invalid("this port speaks version 3 of PostgreSQL's protocol")),
        };
        (wire.context.awaiting_frontend_startup, wire.context.authentication_in_progress) = (false, true);
        if self.tls.is_some() && !wire.is_secure {
            return Err(Error::new(Kind::Unauthenticated, "this server needs TLS")
                .with_help("connect with sslmode=verify-full"));
        }
        let (unknown, mut given): (Vec<_>, Vec<_>) =
            startup.parameters.into_iter().partition(|(name, _)| name.starts_with("_pq_."));
        if startup.protocol_number_minor > 0 || !unknown.is_empty() {
            wire.put(Out::NegotiateProtocolVersion(NegotiateProtocolVersion::new(
                3 << 16,
                unknown.into_iter().map(|(name, _)| name).collect(),
            )))?;
        }
        let identity = self.identify(wire).await?;
        wire.context.authentication_in_progress = false;

        let mut take = |wanted: &str| {
            given.extract_if(.., |(name, _)| name == wanted).next().map(|(_, value)| value).unwrap_or_default()
        };
        let (user, database, options, mut settings) =
            (take("user"), take("database").to_lowercase(), take("options"), Settings::default());
        // PostgreSQL has an error where Spark by default has NULL.
        settings.set("spark.sql.ansi.enabled", "true")?;
        let options = options
            .split_whitespace()
            .filter_map(|option| option.trim_start_matches("--").trim_start_matches("-c").split_once('='));
        for (name, value) in given.iter().map(|(name, value)| (name.as_str(), value.as_str())).chain(options) {
            settings.set(name, value)?;
        }
        // Clients must name a database, and mostly have `postgres` or their user's name for it.
        if let Ok(name) = alluvium_pipeline::TableName::new(&[&database])
            && self.transform.worker.lake.has_catalog(&name).await?
        {
            settings.session.catalog = database;
        }
        let user = identity.name.as_deref().map_or(user, str::to_owned);
        Ok(Some((identity, user, settings)))
    }

    async fn identify(&self, wire: &mut Wire) -> Result<Identity> {
        let Some(tokens) = &self.tokens else { return Ok(Identity::OWNER) };
        wire.put(Out::Authentication(Authentication::CleartextPassword))?;
        wire.flush().await?;
        let In::PasswordMessageFamily(answer) = wire.receive().await? else {
            return Err(Error::invalid("expected a password"));
        };
        let token = answer.into_password().ok().map(|answer| answer.password);
        tokens.identify(token.as_deref()).map_err(|error| error.with_help("give the token as the password"))
    }
}
