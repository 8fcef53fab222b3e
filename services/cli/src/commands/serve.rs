//! `alluvium serve`.

use std::time::Duration;

use alluvium_api::{Error, Result};

use super::connection::{self, Access};
use crate::host::{Host, Listen};
use crate::{Exit, arguments, display};

pub(super) async fn serve(arguments: arguments::Serve) -> Result<Exit> {
    if !arguments.listen.is_loopback() && !arguments.allow_unauthenticated {
        let error = Error::invalid(format!(
            "anyone who can reach {} could read and change everything that this process can",
            arguments.listen
        ));
        return Err(error.with_help("listen on loopback, or pass --allow-unauthenticated on a network that you trust"));
    }
    let mut setup = connection::setup(&arguments.storage, Access::RunsPipelines)?;
    if !arguments.services.is_empty() {
        setup.parts = arguments.services;
    }
    setup.listen = Listen::Tcp { ip: arguments.listen, port: arguments.port, advertise: arguments.advertise };
    (setup.catalog.lease, setup.server) = (Duration::from_secs(arguments.lease_seconds), arguments.server.server);
    let interrupted = super::interruption()?;
    let mut host = Host::start(setup).await?;
    for (part, address) in &host.addresses {
        display::result(&format!("{} {address}", part.name()))?;
    }
    let result = tokio::select! {
        () = interrupted => Ok(()),
        failure = host.failure() => failure,
    };
    host.close().await;
    result.map(|()| Exit::Done)
}
