//! Arrow Flight without the boilerplate: rows to messages and back, and a service that has only the calls it needs.

use alluvium_core::{Batches, Error, Messages, Result};
use arrow::datatypes::SchemaRef;
use arrow_flight::decode::FlightRecordBatchStream;
use arrow_flight::encode::FlightDataEncoderBuilder;
use arrow_flight::error::FlightError;
use arrow_flight::flight_service_client::FlightServiceClient;
use arrow_flight::flight_service_server::{FlightService, FlightServiceServer};
use arrow_flight::sql::Any;
use arrow_flight::{
    Action, ActionType, Criteria, Empty, FlightData, FlightDescriptor, FlightInfo, HandshakeRequest, HandshakeResponse,
    PollInfo, PutResult, SchemaResult, Ticket,
};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};
use prost::Message;
use tonic::{Request, Response, Status, Streaming};

use crate::access::{Caller, Identity};
use crate::v1;

/// The schema, then the rows.
pub fn encode(schema: SchemaRef, descriptor: Option<FlightDescriptor>, rows: Batches) -> Messages<FlightData> {
    let rows = rows.map_err(|error| FlightError::ExternalError(error.boxed()));
    let encoder = FlightDataEncoderBuilder::new().with_schema(schema).with_flight_descriptor(descriptor);
    encoder.build(rows).map_err(Error::from).boxed()
}

pub fn decode(messages: impl Stream<Item = Result<FlightData, Status>> + Send + 'static) -> Batches {
    FlightRecordBatchStream::new_from_flight_data(messages.map_err(FlightError::from)).map_err(Error::from).boxed()
}

/// As [`decode`], for rows that may be followed by a report.
pub fn decode_reported(
    messages: impl Stream<Item = Result<FlightData, Status>> + Send + 'static,
    take: impl Fn(v1::Report) + Send + 'static,
) -> Batches {
    decode(messages.try_filter(move |message| {
        if message.data_header.is_empty() {
            take(v1::FilesRead::decode(message.app_metadata.clone()).unwrap_or_default().report.unwrap_or_default());
        }
        std::future::ready(!message.data_header.is_empty())
    }))
}

/// A ticket that says which of our messages it holds, as those of Flight SQL do.
pub fn ticket<M: prost::Name>(message: &M) -> Ticket {
    Ticket::new(Any { type_url: M::type_url(), value: message.encode_to_vec().into() }.encode_to_vec())
}

/// `None` if the ticket holds something else.
pub fn from_ticket<M: prost::Name + Default>(ticket: &Ticket) -> Option<M> {
    M::decode(Any::decode(ticket.ticket.clone()).ok().filter(|any| any.type_url == M::type_url())?.value).ok()
}

/// The Flight calls that a service answers. The others are refused as unimplemented.
#[tonic::async_trait]
pub trait Handler: Send + Sync + 'static {
    /// Whether `put` is for users, and checks their rights itself. The other calls are for workers.
    const TAKES_USERS: bool = false;

    async fn info(&self, _descriptor: FlightDescriptor) -> Result<FlightInfo, Status> {
        unsupported()
    }

    async fn get(&self, _ticket: Ticket) -> Result<Messages<FlightData>, Status> {
        unsupported()
    }

    /// `messages` still starts with the message that carried the descriptor.
    async fn put(
        &self,
        _identity: Identity,
        _descriptor: FlightDescriptor,
        _messages: Answers<FlightData>,
    ) -> Result<Messages<PutResult>, Status> {
        unsupported()
    }
}

fn unsupported<T>() -> Result<T, Status> {
    Err(Status::unimplemented("this service does not offer that Flight call"))
}

pub fn service<F: FlightService>(service: F, max_message_bytes: usize) -> FlightServiceServer<F> {
    FlightServiceServer::new(service).max_decoding_message_size(max_message_bytes)
}

/// The answer to a ticket that is a question: one message, which holds no rows.
pub fn answer(message: &impl Message) -> Messages<FlightData> {
    futures::stream::iter([Ok(FlightData::new().with_app_metadata(message.encode_to_vec()))]).boxed()
}

/// The other side of [`answer`].
pub async fn ask<A: Message + Default>(
    mut peer: FlightServiceClient<crate::Channel>,
    question: Request<Ticket>,
) -> Result<A> {
    let answer = peer.do_get(question).await?.into_inner().message().await?;
    Ok(A::decode(answer.ok_or_else(|| Error::unavailable("a service gave no answer"))?.app_metadata)?)
}

/// Makes a Flight service of a [`Handler`].
pub struct Adapter<H>(pub H);

pub type Answers<T> = BoxStream<'static, Result<T, Status>>;
type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl<H: Handler> FlightService for Adapter<H> {
    type HandshakeStream = Answers<HandshakeResponse>;
    type ListFlightsStream = Answers<FlightInfo>;
    type DoGetStream = Answers<FlightData>;
    type DoPutStream = Answers<PutResult>;
    type DoExchangeStream = Answers<FlightData>;
    type DoActionStream = Answers<arrow_flight::Result>;
    type ListActionsStream = Answers<ActionType>;

    async fn get_flight_info(&self, request: Request<FlightDescriptor>) -> Reply<FlightInfo> {
        Caller::of(&request).require(Caller::Worker)?;
        self.0.info(request.into_inner()).await.map(Response::new)
    }

    async fn do_get(&self, request: Request<Ticket>) -> Reply<Self::DoGetStream> {
        Caller::of(&request).require(Caller::Worker)?;
        Ok(Response::new(self.0.get(request.into_inner()).await?.map_err(Status::from).boxed()))
    }

    async fn do_put(&self, request: Request<Streaming<FlightData>>) -> Reply<Self::DoPutStream> {
        let identity = Identity::of(&request);
        identity.role.require(if H::TAKES_USERS { Caller::Reader } else { Caller::Worker })?;
        let mut messages = request.into_inner();
        let first = messages.message().await?;
        let descriptor = first.as_ref().and_then(|first| first.flight_descriptor.clone());
        let descriptor = descriptor.ok_or_else(|| Error::invalid("the first message of a DoPut needs a descriptor"))?;
        let messages = futures::stream::iter(first.map(Ok)).chain(messages).boxed();
        Ok(Response::new(self.0.put(identity, descriptor, messages).await?.map_err(Status::from).boxed()))
    }

    async fn handshake(&self, _: Request<Streaming<HandshakeRequest>>) -> Reply<Self::HandshakeStream> {
        unsupported()
    }

    async fn list_flights(&self, _: Request<Criteria>) -> Reply<Self::ListFlightsStream> {
        unsupported()
    }

    async fn poll_flight_info(&self, _: Request<FlightDescriptor>) -> Reply<PollInfo> {
        unsupported()
    }

    async fn get_schema(&self, _: Request<FlightDescriptor>) -> Reply<SchemaResult> {
        unsupported()
    }

    async fn do_exchange(&self, _: Request<Streaming<FlightData>>) -> Reply<Self::DoExchangeStream> {
        unsupported()
    }

    async fn do_action(&self, _: Request<Action>) -> Reply<Self::DoActionStream> {
        unsupported()
    }

    async fn list_actions(&self, _: Request<Empty>) -> Reply<Self::ListActionsStream> {
        unsupported()
    }
}
