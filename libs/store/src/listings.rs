//! What is done to a store's answer to a listing before the client sees it.

use alluvium_core::Error;
use async_trait::async_trait;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};

use crate::odd_keys::with_stand_ins;

#[derive(Debug)]
pub(crate) struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Listings(ReqwestConnector::default().connect(options)?)))
    }
}

#[derive(Debug)]
struct Listings(HttpClient);

#[async_trait]
impl HttpService for Listings {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let mut query = request.uri().query().unwrap_or_default().split('&');
        let is_listing = query.any(|pair| matches!(pair, "list-type=2" | "comp=list"));
        let response = self.0.execute(request).await?;
        if !is_listing {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let body = body.bytes().await?;
        let text = String::from_utf8_lossy(&body);
        // The client reports every failed listing alike, so wrong keys would be tried again as if the store were down.
        let help = match head.status.as_u16() {
            301 | 400 => "check the region and the credentials",
            401 | 403 => "check the credentials, and their right to list the bucket",
            404 => "check the name of the bucket",
            _ => return Ok(HttpResponse::from_parts(head, with_stand_ins(&text).into())),
        };
        // The rest of the answer may repeat the request's token.
        let code = text.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<')).map_or("", |(code, _)| code);
        let refusal = Error::failed(format!("the store refuses to list files: {} {code}", head.status)).with_help(help);
        Err(HttpError::new(HttpErrorKind::Unknown, std::io::Error::other(refusal.without_secrets().boxed())))
    }
}
