//! Running services in this process. They speak the same gRPC and Flight whether they listen on a port or in memory.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use alluvium_api::flight;
use alluvium_api::{Listener, Network, Result, Server};
use alluvium_catalog::Catalog;
use alluvium_ingest::Ingest;
use alluvium_lake::Lake;
use alluvium_merge::Merge;
use alluvium_transform::Transform;
use alluvium_worker::{Resources, Service, Worker};
use arrow_flight::flight_service_server::FlightService;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Part {
    Catalog,
    Ingest,
    Transform,
    Merge,
}

impl Part {
    pub const ALL: [Self; 4] = [Self::Catalog, Self::Ingest, Self::Transform, Self::Merge];

    pub fn name(self) -> &'static str {
        ["catalog", "ingest", "transform", "merge"][self as usize]
    }
}

pub enum Listen {
    /// No other process can reach the services.
    Memory,
    /// `port` is the catalog's, or 0 for any.
    Tcp { ip: IpAddr, port: u16, advertise: Option<String> },
}

pub struct Setup {
    pub lake: Lake,
    pub parts: Vec<Part>,
    pub listen: Listen,
    pub memory: usize,
    pub catalog: alluvium_catalog::Config,
    /// Where the catalog is, if it is not one of the parts.
    pub server: String,
}

/// The services end when this is dropped.
pub struct Host {
    pub network: Network,
    /// The catalog's address.
    pub server: String,
    pub addresses: Vec<(Part, String)>,
    catalog: Option<Catalog>,
    running: JoinSet<Result<()>>,
    stop: CancellationToken,
}

impl Host {
    pub async fn start(mut setup: Setup) -> Result<Self> {
        let (network, addresses, running, stop) = Default::default();
        let mut host = Self { network, server: setup.server, addresses, catalog: None, running, stop };
        let resources = Resources::new(setup.memory)?;
        setup.parts.sort();
        setup.parts.dedup();
        for part in setup.parts {
            let (listener, address) = host.listen(part, &setup.listen).await?;
            let worker = Worker::new(setup.lake.clone(), resources.clone(), host.network.clone(), host.server.clone());
            match part {
                Part::Catalog => {
                    let catalog = Catalog::open(setup.lake.clone(), setup.catalog.clone()).await?;
                    host.running.spawn(catalog.add_to(Server::default()).serve(listener, host.stop.clone()));
                    (host.catalog, host.server) = (Some(catalog), address.clone());
                }
                Part::Ingest => {
                    host.add_worker(Ingest::new(worker.clone()), flight::Adapter, worker, listener, &address)
                }
                Part::Transform => {
                    host.add_worker(Transform::new(worker.clone()), std::convert::identity, worker, listener, &address)
                }
                Part::Merge => host.add_worker(Merge::new(worker.clone()), flight::Adapter, worker, listener, &address),
            }
            host.addresses.push((part, address));
        }
        Ok(host)
    }

    async fn listen(&self, part: Part, listen: &Listen) -> Result<(Listener, String)> {
        let Listen::Tcp { ip, port, advertise } = listen else { return Ok(self.network.listen_in_memory(part.name())) };
        let (listener, bound) =
            Listener::bind(SocketAddr::new(*ip, if *port == 0 { 0 } else { port + part as u16 })).await?;
        Ok((
            listener,
            advertise
                .as_ref()
                .map_or_else(|| format!("http://{bound}"), |host| format!("http://{host}:{}", bound.port())),
        ))
    }

    fn add_worker<S: Service + Clone, F: FlightService>(
        &mut self,
        service: S,
        to_flight: fn(S) -> F,
        worker: Worker,
        listener: Listener,
        address: &str,
    ) {
        self.running.spawn(
            Server::default().with(flight::service(to_flight(service.clone()))).serve(listener, self.stop.clone()),
        );
        self.running.spawn(alluvium_worker::work(worker, Arc::new(service), address.to_owned(), self.stop.clone()));
    }

    /// Resolves if a service ends by itself, which is always a failure.
    pub async fn failure(&mut self) -> Result<()> {
        self.running.join_next().await.transpose()?.unwrap_or(Ok(()))
    }

    /// Lets the catalog finish its commits and store its history.
    pub async fn close(self) {
        if let Some(catalog) = &self.catalog {
            catalog.close().await;
        }
        self.stop.cancel();
    }
}
