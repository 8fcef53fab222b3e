//! A server with what every service has: a gate, health checks, metrics, reflection and tracing. gRPC and HTTP share its port.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use alluvium_core::{Error, Result};
use axum::routing::get;
use http::StatusCode;
use tokio::io::DuplexStream;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, watch};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tonic::body::Body;
use tonic::server::NamedService;
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic_health::ServingStatus;
use tower::Service;

use crate::gate::Guard;
use crate::layers::ContinueTrace;
use crate::{Gate, v1};

/// A distributed query travels in a header.
const MAX_HEADER_BYTES: u32 = 256 << 10;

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

/// Whether a service can do its work, as its health checks tell. Clones share it.
#[derive(Clone, Default)]
pub struct Readiness(Arc<watch::Sender<bool>>);

impl Readiness {
    pub fn set(&self, is_ready: bool) {
        self.0.send_if_modified(|known| std::mem::replace(known, is_ready) != is_ready);
    }
}

pub struct Server {
    routes: Routes,
    names: Vec<&'static str>,
    readiness: Readiness,
}

impl Server {
    pub fn new(readiness: Readiness) -> Self {
        Self { routes: Routes::default(), names: Vec::new(), readiness }
    }

    /// Adds a service that reflection can describe.
    pub fn with<S>(mut self, service: S) -> Self
    where
        S: Service<http::Request<Body>, Response = http::Response<Body>, Error = Infallible>,
        S: NamedService + Clone + Send + Sync + 'static,
        S::Future: Send + 'static,
    {
        self.names.extend((!S::NAME.starts_with("worker.")).then_some(S::NAME));
        Self { routes: self.routes.add_service(service), ..self }
    }

    pub fn with_routes(self, routes: axum::Router) -> Self {
        Self { routes: self.routes.into_axum_router().merge(routes).into(), ..self }
    }

    /// Starts to answer calls. The future ends once `stop` is cancelled and the open calls have ended.
    pub fn serve(
        self,
        listener: Listener,
        gate: Gate,
        stop: CancellationToken,
    ) -> Result<impl Future<Output = Result<()>> + use<>> {
        let mut builder = tonic::transport::Server::builder()
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_frame_size(1 << 20)
            .http2_max_header_list_size(MAX_HEADER_BYTES);
        if matches!(listener, Listener::Tcp(_)) {
            builder = builder.accept_http1(true).http2_keepalive_interval(Some(Duration::from_secs(30)));
        }
        if let Some(tls) = gate.tls.identity.as_ref().and_then(|_| gate.tls.for_server()) {
            builder = builder.tls_config(tls).map_err(|error| {
                let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
                Error::invalid(format!("the TLS files cannot be used: {cause}")).with_help("they must be in PEM form")
            })?;
        }
        let (server, reporting) = self.with_checks();
        let server = if matches!(listener, Listener::Tcp(_)) { server.with_reflection()? } else { server };
        let guard = axum::middleware::from_fn_with_state(Guard::new(gate), Guard::admit);
        let routes = server.routes.into_axum_router().fallback(unknown).layer(guard);
        let router = builder.layer(ContinueTrace(())).add_routes(routes.into());
        Ok(async move {
            let _reporting = reporting;
            match listener {
                Listener::Memory(incoming) => {
                    let incoming = UnboundedReceiverStream::new(incoming).map(Ok::<_, Infallible>);
                    router.serve_with_incoming_shutdown(incoming, stop.cancelled()).await?;
                }
                Listener::Tcp(listener) => {
                    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
                    router.serve_with_incoming_shutdown(incoming, stop.cancelled()).await?;
                }
            }
            Ok(())
        })
    }

    fn with_checks(self) -> (Self, AbortOnDropHandle<()>) {
        let (reporter, health) = tonic_health::server::health_reporter();
        let (readiness, names, mut changes) =
            (self.readiness.clone(), self.names.clone(), self.readiness.0.subscribe());
        let report = async move {
            loop {
                let status =
                    if *changes.borrow_and_update() { ServingStatus::Serving } else { ServingStatus::NotServing };
                for name in names.iter().chain(&[""]) {
                    reporter.set_service_status(name, status).await;
                }
                let Ok(()) = changes.changed().await else { return };
            }
        };
        let ready = move || {
            let is_ready = *readiness.0.borrow();
            async move {
                if is_ready { (StatusCode::OK, "ready\n") } else { (StatusCode::SERVICE_UNAVAILABLE, "not ready\n") }
            }
        };
        let checks = axum::Router::new()
            .route("/healthz", get(async || "alive\n"))
            .route("/readyz", get(ready))
            .route("/metrics", get(async || alluvium_telemetry::metrics::exposition()));
        (self.with(health).with_routes(checks), AbortOnDropHandle::new(tokio::spawn(report)))
    }

    fn with_reflection(self) -> Result<Self> {
        let reflection = || {
            let builder = tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(v1::DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic::include_file_descriptor_set!("flight"))
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
                .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET);
            self.names.iter().fold(builder, |builder, name| builder.with_service_name(*name))
        };
        let (current, older) = (reflection().build_v1()?, reflection().build_v1alpha()?);
        Ok(self.with(current).with(older))
    }
}

/// gRPC clients take this status for UNIMPLEMENTED.
async fn unknown() -> axum::response::Response {
    crate::http_error(Error::new(alluvium_core::Kind::NotFound, "this service has no such call or page"))
}

pub(crate) const CONNECTION_WINDOW: u32 = 1 << 30;

pub(crate) const STREAM_WINDOW: u32 = 4 << 20;
