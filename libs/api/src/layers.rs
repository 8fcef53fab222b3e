//! The tower layers around every call: deadlines, retries, failover and trace propagation.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use alluvium_core::retry::pause_before;
use alluvium_telemetry::TRACEPARENT;
use bytes::Bytes;
use futures::future::BoxFuture;
use http::{HeaderValue, Request, Response};
use http_body_util::{BodyExt, Full};
use tonic::body::Body;
use tonic::{Code, Status, transport};
use tower::retry::{Policy, RetryLayer};
use tower::timeout::TimeoutLayer;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, Layer, Service, ServiceBuilder, ServiceExt};
use tracing::Instrument;
use tracing::instrument::Instrumented;

/// How long one attempt at a control call may take to start answering.
pub const DEADLINE: Duration = Duration::from_secs(60);

/// How often a control call is repeated while its service is unreachable: for about three seconds in all.
const RETRIES: u32 = 6;

/// For calls with one small request, all of which are safe to repeat.
pub(crate) fn control<S>(transport: S) -> Channel
where
    S: Service<Request<Body>, Response = Response<Body>> + Clone + Send + Sync + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
{
    let attempts = ServiceBuilder::new()
        .layer(RetryLayer::new(Backoff::default()))
        .layer(TimeoutLayer::new(DEADLINE))
        .map_request(|request: Request<Bytes>| request.map(|bytes| Body::new(Full::new(bytes))))
        .service(transport);
    let replayable = tower::service_fn(move |request: Request<Body>| {
        let attempts = attempts.clone();
        async move {
            let (head, body) = request.into_parts();
            attempts.oneshot(Request::from_parts(head, body.collect().await?.to_bytes())).await
        }
    });
    streaming(replayable)
}

/// For Flight calls. They last as long as their data and cannot be replayed, so the catalog retries the whole task.
pub(crate) fn streaming<S>(transport: S) -> Channel
where
    S: Service<Request<Body>, Response = Response<Body>> + Clone + Send + Sync + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
{
    let to_status = |error: S::Error| Status::from_error(error.into());
    BoxCloneSyncService::new(ServiceBuilder::new().map_request(send_trace).map_err(to_status).service(transport))
}

/// Calls the connection whose turn it is, and passes the turn on if that one cannot be reached or cannot serve.
pub(crate) fn in_turn(connections: Arc<[Connection]>, turn: Arc<AtomicUsize>) -> Connection {
    if let [only] = &connections[..] {
        return only.clone();
    }
    BoxCloneSyncService::new(tower::service_fn(move |request| {
        let (turn, taken) = (turn.clone(), turn.load(Ordering::Relaxed));
        let call = connections[taken % connections.len()].clone().oneshot(request);
        async move {
            let result = call.await;
            if result.as_ref().map_or(true, is_unavailable) {
                let _ = turn.compare_exchange(taken, taken + 1, Ordering::Relaxed, Ordering::Relaxed);
            }
            result
        }
    }))
}

fn is_unavailable(response: &Response<Body>) -> bool {
    Status::from_header_map(response.headers()).is_some_and(|status| status.code() == Code::Unavailable)
}

fn send_trace(mut request: Request<Body>) -> Request<Body> {
    if let Some(value) = alluvium_telemetry::traceparent().and_then(|text| HeaderValue::try_from(text).ok()) {
        request.headers_mut().insert(TRACEPARENT, value);
    }
    request
}

#[derive(Clone, Default)]
struct Backoff {
    attempt: u32,
}

impl Policy<Request<Bytes>, Response<Body>, BoxError> for Backoff {
    type Future = BoxFuture<'static, ()>;

    fn retry(&mut self, _: &mut Request<Bytes>, result: &mut Result<Response<Body>, BoxError>) -> Option<Self::Future> {
        if self.attempt == RETRIES || result.as_ref().is_ok_and(|response| !is_unavailable(response)) {
            return None;
        }
        self.attempt += 1;
        Some(Box::pin(tokio::time::sleep(pause_before(self.attempt - 1))))
    }

    fn clone_request(&mut self, request: &Request<Bytes>) -> Option<Request<Bytes>> {
        Some(request.clone())
    }
}

/// On a server: runs each call in a span that continues the caller's trace.
#[derive(Clone)]
pub(crate) struct ContinueTrace<S>(pub S);

impl<S> Layer<S> for ContinueTrace<()> {
    type Service = ContinueTrace<S>;

    fn layer(&self, inner: S) -> Self::Service {
        ContinueTrace(inner)
    }
}

impl<S: Service<Request<B>>, B> Service<Request<B>> for ContinueTrace<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = Instrumented<S::Future>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        // Only calls that are part of a trace get a span, or workers that wait for tasks would fill the collector.
        let parent = request.headers().get(TRACEPARENT).and_then(|value| value.to_str().ok());
        let span = parent.map_or_else(tracing::Span::none, |parent| {
            let span = tracing::info_span!("rpc", otel.name = request.uri().path(), otel.kind = "server");
            alluvium_telemetry::continue_trace(&span, parent);
            span
        });
        self.0.call(request).instrument(span)
    }
}

pub type Channel = BoxCloneSyncService<Request<Body>, Response<Body>, tonic::Status>;

pub type Connection = BoxCloneSyncService<Request<Body>, Response<Body>, transport::Error>;

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;

    #[tokio::test]
    async fn a_control_call_is_replayed_whole_and_stays_in_its_trace() {
        let _telemetry = alluvium_telemetry::init(alluvium_telemetry::Settings {
            filter: "off",
            json: false,
            otlp: None,
            service: String::new(),
            blank_out: |line| line,
        });
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = seen.clone();
        let server = ContinueTrace(tower::service_fn(move |request: Request<Body>| {
            let log = log.clone();
            async move {
                let body = request.into_body().collect().await.unwrap().to_bytes();
                log.lock().push((body, alluvium_telemetry::traceparent().unwrap()));
                match log.lock().len() {
                    1 => Err(BoxError::from("connection refused")),
                    2 => Ok(Status::unavailable("starting").into_http()),
                    _ => Ok(Status::aborted("final").into_http()),
                }
            }
        }));
        // A task of its own has no current span, so only the header can carry the trace there.
        let remote = tower::service_fn(move |request| {
            let call = tokio::spawn(server.clone().oneshot(request));
            async { call.await.unwrap() }
        });

        let span = tracing::info_span!("caller");
        let trace_id = span.in_scope(alluvium_telemetry::traceparent).unwrap()[3..35].to_owned();
        let request = Request::new(Body::new(Full::new(Bytes::from("hello"))));
        let response = control(remote).oneshot(request).instrument(span).await.unwrap();

        assert_eq!(Status::from_header_map(response.headers()).unwrap().code(), Code::Aborted);
        assert_eq!(seen.lock().len(), 3);
        assert!(seen.lock().iter().all(|(body, parent)| body == "hello" && parent.contains(&trace_id)));
    }
}
