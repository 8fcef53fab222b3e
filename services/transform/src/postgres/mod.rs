//! PostgreSQL's protocol, for reading. Each query is put into Spark's SQL, and then runs like any other statement.

mod connection;
mod expressions;
mod patterns;
mod portal;
mod relations;
mod request;
mod settings;
mod startup;
mod templates;
mod translate;
pub(crate) mod types;
mod values;
mod wire;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use alluvium_api::Gate;
use alluvium_core::{Error, Result};
use futures::future::BoxFuture;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::startup::Port;
use crate::Transform;

impl Transform {
    /// Returns the address, and what serves it until `stop` is cancelled.
    pub async fn serve_postgres(
        &self,
        address: SocketAddr,
        gate: &Gate,
        stop: CancellationToken,
    ) -> Result<(SocketAddr, BoxFuture<'static, Result<()>>)> {
        let listener = TcpListener::bind(address)
            .await
            .map_err(|error| Error::failed(format!("cannot listen on {address}: {error}")))?;
        let room = Semaphore::new(gate.max_requests.unwrap_or(Semaphore::MAX_PERMITS));
        let port = Arc::new(Port {
            transform: self.clone(),
            tokens: gate.tokens.clone(),
            tls: gate.tls.acceptor()?,
            room,
            running: Default::default(),
            stop,
        });
        let bound = listener.local_addr()?;
        let serve = async move {
            let mut connections = JoinSet::new();
            while let Some(accepted) = port.stop.run_until_cancelled(listener.accept()).await {
                while connections.try_join_next().is_some() {}
                match accepted {
                    Ok((socket, _)) => drop(connections.spawn(connection::serve(port.clone(), socket))),
                    // As when the process has too many files open.
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                }
            }
            while connections.join_next().await.is_some() {}
            Ok(())
        };
        Ok((bound, Box::pin(serve)))
    }
}
