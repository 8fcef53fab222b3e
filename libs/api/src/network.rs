//! How services reach each other. An address is `http://host:port`, or `memory://name` for a service in this process.
//!
//! Both carry the same HTTP/2, so there is one code path, and `alluvium run` opens no port.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use arrow_flight::flight_service_client::FlightServiceClient;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::DuplexStream;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tonic::body::Body;
use tonic::transport::{self, Endpoint};
use tower::util::BoxCloneSyncService;

use crate::v1::catalog_service_client::CatalogServiceClient;
use crate::v1::scheduler_service_client::SchedulerServiceClient;
use crate::v1::{self, Role};
use crate::{Error, Result, layers};

pub type Channel = BoxCloneSyncService<http::Request<Body>, http::Response<Body>, tonic::Status>;
pub type Catalog = CatalogServiceClient<Channel>;
pub type Scheduler = SchedulerServiceClient<Channel>;

/// The largest gRPC message that a service accepts.
pub const MAX_MESSAGE_BYTES: usize = 256 << 20;

pub(crate) const STREAM_WINDOW: u32 = 4 << 20;
pub(crate) const CONNECTION_WINDOW: u32 = 1 << 30;

/// A peer may still be starting. The pauses between this many attempts add up to eight seconds.
const PEER_ATTEMPTS: u32 = 13;

pub enum Listener {
    Memory(mpsc::UnboundedReceiver<DuplexStream>),
    Tcp(TcpListener),
}

impl Listener {
    pub async fn bind(address: SocketAddr) -> Result<(Self, SocketAddr)> {
        let cannot = |error| Error::failed(format!("cannot listen on {address}: {error}"));
        let listener = TcpListener::bind(address).await.map_err(cannot)?;
        let bound = listener.local_addr()?;
        Ok((Self::Tcp(listener), bound))
    }
}

/// Hands out clients, which share one connection for each address.
#[derive(Clone, Default)]
pub struct Network {
    connections: Arc<Mutex<HashMap<String, transport::Channel>>>,
}

impl Network {
    /// Opens an address that only clones of this network can reach.
    pub fn listen_in_memory(&self, name: &str) -> (Listener, String) {
        let (accept, incoming) = mpsc::unbounded_channel();
        let connector = tower::service_fn(move |_| {
            let (client, server) = tokio::io::duplex(1 << 20);
            let sent = accept.send(server).map_err(|_| io::Error::from(io::ErrorKind::ConnectionRefused));
            std::future::ready(sent.map(|()| TokioIo::new(client)))
        });
        let channel = tuned(Endpoint::from_static("http://memory")).connect_with_connector_lazy(connector);
        let address = format!("memory://{name}");
        self.connections.lock().insert(address.clone(), channel);
        (Listener::Memory(incoming), address)
    }

    pub fn catalog(&self, address: &str) -> Result<Catalog> {
        Ok(Catalog::new(layers::control(self.connect(address)?)).max_decoding_message_size(MAX_MESSAGE_BYTES))
    }

    pub fn scheduler(&self, address: &str) -> Result<Scheduler> {
        Ok(Scheduler::new(layers::control(self.connect(address)?)).max_decoding_message_size(MAX_MESSAGE_BYTES))
    }

    /// For a call that must not be repeated.
    pub fn scheduler_once(&self, address: &str) -> Result<Scheduler> {
        Ok(Scheduler::new(layers::streaming(self.connect(address)?)))
    }

    pub fn flight(&self, address: &str) -> Result<FlightServiceClient<Channel>> {
        let channel = layers::streaming(self.connect(address)?);
        Ok(FlightServiceClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES))
    }

    /// A client for the Flight service of a worker in that role, found through the catalog at `catalog`.
    pub async fn peer(&self, catalog: &str, role: Role) -> Result<FlightServiceClient<Channel>> {
        for attempt in 0..PEER_ATTEMPTS {
            let mut client = self.catalog(catalog)?;
            let cluster = client.describe_cluster(v1::DescribeClusterRequest {}).await?.into_inner();
            let address = match role {
                Role::Ingest => cluster.ingest,
                Role::Merge => cluster.merge,
                Role::Transform | Role::Unspecified => cluster.transform,
            };
            if !address.is_empty() {
                return self.flight(&address);
            }
            tokio::time::sleep(Duration::from_millis(1 << attempt)).await;
        }
        let name = format!("{role:?}").to_lowercase();
        Err(Error::unavailable(format!("no {name} service has reported to the catalog"))
            .with_help(format!("start one with `alluvium serve {name}`")))
    }

    fn connect(&self, address: &str) -> Result<transport::Channel> {
        let mut connections = self.connections.lock();
        if let Some(channel) = connections.get(address) {
            return Ok(channel.clone());
        }
        let endpoint = Endpoint::from_shared(address.to_owned()).ok().filter(|_| address.starts_with("http://"));
        let endpoint = endpoint.ok_or_else(|| {
            Error::invalid(format!("`{address}` is not the address of a service")).with_help("write http://HOST:PORT")
        })?;
        let channel = tuned(endpoint)
            .connect_timeout(Duration::from_secs(5))
            .http2_keep_alive_interval(Duration::from_secs(10))
            .connect_lazy();
        connections.insert(address.to_owned(), channel.clone());
        Ok(channel)
    }
}

/// The connection's window is far larger than a stream's, so that a stalled stream cannot hold up the others.
fn tuned(endpoint: Endpoint) -> Endpoint {
    endpoint.initial_stream_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW)
}
