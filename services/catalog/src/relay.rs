//! Passing calls on unopened, so that clients need one address: from a standby to the leader, and Flight to a worker.
//!
//! A call keeps its own token, and is checked again where it arrives.

use std::convert::Infallible;
use std::task::{Context, Poll};

use alluvium_api::v1::Role;
use alluvium_core::{Error, Result, world};
use arrow_flight::FlightData;
use bytes::{Buf, BytesMut};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response};
use http_body::{Body as _, Frame};
use http_body_util::{BodyExt, BodyStream, StreamBody};
use prost::Message;
use tonic::Status;
use tonic::body::Body;
use tonic::server::NamedService;
use tower::{Service, ServiceExt};

use crate::Catalog;
use crate::office::not_leading;

/// Keeps two catalogs that each take the other for the leader from passing a call back and forth.
const RELAYED: HeaderName = HeaderName::from_static("alluvium-relayed");
/// How much of a DoPut is read to find its descriptor.
const MAX_PEEK: usize = 8 << 20;
/// A gRPC message follows a flag and its length.
const FRAMING: usize = 5;

type Answer = BoxFuture<'static, Result<Response<Body>, Infallible>>;

fn answer(call: impl Future<Output = Result<Response<Body>>> + Send + 'static) -> Answer {
    call.map(|result| Ok(result.unwrap_or_else(|error| Status::from(error).into_http()))).boxed()
}

impl Catalog {
    /// The address of any worker in that role.
    pub(crate) async fn peer(&self, role: Role) -> Result<String> {
        let workers = if self.office.leads() { self.board.workers() } else { Vec::new() };
        let addresses: Vec<_> = workers.into_iter().filter(|worker| worker.service == role.name()).collect();
        let chosen = world::choose(&addresses).map(|worker| worker.address.clone());
        match chosen {
            Some(address) => Ok(address),
            None => self.network.peer(&self.address, role).await,
        }
    }

    async fn pass_on(&self, address: &str, request: Request<Body>) -> Result<Response<Body>> {
        let response = self.network.channel(address)?.oneshot(request).await?;
        // A stream that is simply cut would reach the client as INTERNAL, which it would not retry.
        let as_trailers = |status: Status| {
            let mut trailers = HeaderMap::new();
            Status::from(Error::from(status)).add_header(&mut trailers).map(|()| Frame::trailers(trailers))
        };
        let frames = |body: Body| StreamBody::new(BodyStream::new(body).map(move |frame| frame.or_else(as_trailers)));
        Ok(response.map(|body| if body.is_end_stream() { body } else { Body::new(frames(body)) }))
    }
}

/// A service that only the leader answers.
#[derive(Clone)]
pub(crate) struct ToLeader<S>(Catalog, S);

impl<S> ToLeader<S> {
    pub fn new(catalog: &Catalog, service: S) -> Self {
        Self(catalog.clone(), service)
    }
}

impl<S: NamedService> NamedService for ToLeader<S> {
    const NAME: &'static str = S::NAME;
}

impl<S> Service<Request<Body>> for ToLeader<S>
where
    S: Service<Request<Body>, Response = Response<Body>, Error = Infallible, Future: Send + 'static>,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = Answer;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        self.1.poll_ready(context)
    }

    fn call(&mut self, mut request: Request<Body>) -> Answer {
        if self.0.office.leads() {
            return self.1.call(request).boxed();
        }
        let is_first_hop = request.headers_mut().insert(RELAYED, HeaderValue::from_static("1")).is_none();
        let (catalog, leader) = (self.0.clone(), self.0.office.other_leader().filter(|_| is_first_hop));
        answer(async move { catalog.pass_on(&leader.ok_or_else(not_leading)?, request).await })
    }
}

/// Pushes go to an ingest replica, and all other Flight calls to a transform replica.
#[derive(Clone)]
pub(crate) struct FlightRelay(pub Catalog);

impl NamedService for FlightRelay {
    const NAME: &'static str = "arrow.flight.protocol.FlightService";
}

impl Service<Request<Body>> for FlightRelay {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = Answer;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Answer {
        let catalog = self.0.clone();
        answer(async move {
            let (head, body) = request.into_parts();
            let (role, body) =
                if head.uri.path().ends_with("/DoPut") { peek(body).await? } else { (Role::Transform, body) };
            catalog.pass_on(&catalog.peer(role).await?, Request::from_parts(head, body)).await
        })
    }
}

/// A push is the only DoPut whose descriptor is a path. Also returns the body, whole.
async fn peek(body: Body) -> Result<(Role, Body)> {
    let (mut rest, mut start) = (body.into_data_stream(), BytesMut::new());
    let first = |start: &[u8]| {
        Some(FRAMING..FRAMING + start.get(1..FRAMING)?.get_u32() as usize).filter(|range| range.end <= start.len())
    };
    while first(&start).is_none() && start.len() < MAX_PEEK {
        let Some(bytes) = rest.try_next().await? else { return Err(Error::invalid("the DoPut has no message")) };
        start.extend_from_slice(&bytes);
    }
    let descriptor = first(&start).and_then(|range| FlightData::decode(&start[range]).ok()?.flight_descriptor);
    let role =
        if descriptor.is_some_and(|descriptor| !descriptor.path.is_empty()) { Role::Ingest } else { Role::Transform };
    Ok((role, Body::new(axum::body::Body::from_stream(futures::stream::iter([Ok(start.freeze())]).chain(rest)))))
}
