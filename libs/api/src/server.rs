//! A gRPC server with what every service has: health checks, reflection and tracing.

use std::convert::Infallible;

use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::body::Body;
use tonic::server::NamedService;
use tonic::service::RoutesBuilder;
use tonic::transport::server::TcpIncoming;
use tonic_health::ServingStatus;
use tower::Service;

use crate::layers::ContinueTrace;
use crate::network::{CONNECTION_WINDOW, STREAM_WINDOW};
use crate::{Listener, Result, v1};

#[derive(Default)]
pub struct Server {
    routes: RoutesBuilder,
    names: Vec<&'static str>,
}

impl Server {
    pub fn with<S>(mut self, service: S) -> Self
    where
        S: Service<http::Request<Body>, Response = http::Response<Body>, Error = Infallible>,
        S: NamedService + Clone + Send + Sync + 'static,
        S::Future: Send + 'static,
    {
        self.routes.add_service(service);
        self.names.push(S::NAME);
        self
    }

    /// Answers calls until `stop` is cancelled.
    pub async fn serve(mut self, listener: Listener, stop: CancellationToken) -> Result<()> {
        let (reporter, health) = tonic_health::server::health_reporter();
        for name in &self.names {
            reporter.set_service_status(name, ServingStatus::Serving).await;
        }
        let reflection = || {
            let builder = tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(v1::DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic::include_file_descriptor_set!("flight"))
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
                .with_service_name("grpc.health.v1.Health");
            self.names.iter().fold(builder, |builder, name| builder.with_service_name(*name))
        };
        let (current, older) = (reflection().build_v1()?, reflection().build_v1alpha()?);
        self.routes.add_service(health).add_service(current).add_service(older);

        let router = tonic::transport::Server::builder()
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_frame_size(1 << 20)
            .layer(ContinueTrace(()))
            .add_routes(self.routes.routes());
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
    }
}
