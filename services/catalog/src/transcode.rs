//! The public API as JSON over HTTP. Each request becomes the gRPC call of the same name, so the two cannot drift apart.

use std::convert::Infallible;
use std::sync::LazyLock;

use alluvium_api::v1::catalog_service_server::{CatalogServiceServer, SERVICE_NAME};
use alluvium_api::{MAX_USER_MESSAGE_BYTES, http_error, v1};
use alluvium_core::{Error, Kind, Result};
use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use futures::{StreamExt, TryStreamExt};
use http::header;
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, SerializeOptions};
use tonic::Status;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};

use crate::Catalog;
use crate::relay::ToLeader;

type Api = ToLeader<CatalogServiceServer<Catalog>>;

static CONTRACTS: LazyLock<DescriptorPool> =
    LazyLock::new(|| DescriptorPool::decode(v1::DESCRIPTORS).unwrap_or_default());

pub(crate) fn routes(api: Api) -> Router {
    let handle = move |request| async move { call(api, request).await.unwrap_or_else(http_error) };
    Router::new().route("/api/v1/{method}", post(handle))
}

async fn call(api: Api, request: Request) -> Result<Response> {
    let (head, body) = request.into_parts();
    let name = head.uri.path().rsplit('/').next().unwrap_or_default();
    let method = CONTRACTS
        .get_service_by_name(SERVICE_NAME)
        .and_then(|service| service.methods().find(|method| method.name() == name));
    let method = method.ok_or_else(|| Error::new(Kind::NotFound, format!("the API has no call `{name}`")))?;
    // A form on another site cannot send this type.
    if !head.headers.get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/json")) {
        return Err(Error::invalid("the request needs the header `Content-Type: application/json`"));
    }
    let body = axum::body::to_bytes(body, MAX_USER_MESSAGE_BYTES).await;
    let body = body.map_err(|_| Error::invalid("the request was cut short, or is larger than 64 MB"))?;
    let mut reader = serde_json::Deserializer::from_slice(if body.is_empty() { b"{}" } else { &body });
    let message =
        DynamicMessage::deserialize(method.input(), &mut reader).and_then(|message| reader.end().map(|()| message));
    let message =
        message.map_err(|error| Error::invalid(format!("the body is not a {}: {error}", method.input().name())))?;

    let token = head.headers.get(header::AUTHORIZATION).map(|token| (header::AUTHORIZATION, token.clone()));
    let request = tonic::Request::from_parts(
        tonic::metadata::MetadataMap::from_headers(token.into_iter().collect()),
        head.extensions,
        message,
    );
    let mut client = tonic::client::Grpc::new(api).max_decoding_message_size(usize::MAX);
    let path = format!("/{SERVICE_NAME}/{name}").parse()?;
    let answers = client.server_streaming(request, path, Dynamic(method.output())).await?.into_inner();
    let mut lines = answers.map(|answer| line(&answer?));
    let headers = |kind| {
        [(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "no-store"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")]
    };
    if !method.is_server_streaming() {
        return Ok((headers("application/json"), lines.try_next().await?.unwrap_or_default()).into_response());
    }
    let problem =
        |error: Error| format!("{}\n", serde_json::json!({"problem": alluvium_api::problem_json(error)})).into_bytes();
    let lines = lines.map(move |line| Ok::<_, Infallible>(line.unwrap_or_else(problem)));
    Ok((headers("application/x-ndjson"), Body::from_stream(lines)).into_response())
}

fn line(message: &DynamicMessage) -> Result<Vec<u8>> {
    let mut writer = serde_json::Serializer::new(Vec::new());
    message.serialize_with_options(&mut writer, &SerializeOptions::new().skip_default_fields(false))?;
    Ok([writer.into_inner(), b"\n".to_vec()].concat())
}

/// Writes any message, and reads those of one type.
#[derive(Clone)]
struct Dynamic(MessageDescriptor);

impl Codec for Dynamic {
    type Encode = DynamicMessage;
    type Decode = DynamicMessage;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        self.clone()
    }

    fn decoder(&mut self) -> Self {
        self.clone()
    }
}

impl Encoder for Dynamic {
    type Item = DynamicMessage;
    type Error = Status;

    fn encode(&mut self, message: DynamicMessage, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        Ok(message.encode(buffer).map_err(Error::from)?)
    }
}

impl Decoder for Dynamic {
    type Item = DynamicMessage;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<DynamicMessage>, Status> {
        Ok(Some(DynamicMessage::decode(self.0.clone(), buffer).map_err(Error::from)?))
    }
}
