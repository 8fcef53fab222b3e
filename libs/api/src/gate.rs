//! What every call passes before its handler: where it comes from, who makes it, and whether there is room for it.

use std::net::IpAddr;
use std::sync::Arc;

use alluvium_core::{Error, Kind, Result};
use axum::body::Body;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::uri::Authority;
use http::{StatusCode, header};
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::transport::server::{TcpConnectInfo, TlsConnectInfo};

use crate::Tls;
use crate::access::{Caller, Identity, Tokens};

/// Is told of each call that a known token was not allowed to make.
pub type Auditor = Arc<dyn Fn(Identity, Error) + Send + Sync>;

/// The default lets everyone do everything.
#[derive(Clone, Default)]
pub struct Gate {
    pub tokens: Option<Tokens>,
    pub tls: Tls,
    /// What browsers may call this server, besides `localhost` and addresses.
    pub host_names: Vec<String>,
    /// How many of users' calls may be open at once.
    pub max_requests: Option<usize>,
    pub auditor: Option<Auditor>,
}

impl Gate {
    /// What a service sends in place of a token where there are none, so that users' calls cannot crowd it out.
    pub const NO_TOKEN: &str = "alluvium-service";
}

pub(crate) struct Guard {
    gate: Gate,
    room: Arc<Semaphore>,
}

impl Guard {
    pub fn new(gate: Gate) -> Arc<Self> {
        Arc::new(Self { room: Arc::new(Semaphore::new(gate.max_requests.unwrap_or(Semaphore::MAX_PERMITS))), gate })
    }

    pub async fn admit(State(guard): State<Arc<Self>>, mut request: Request, next: Next) -> Response {
        let kind = request.headers().get(header::CONTENT_TYPE);
        // No browser sends this type to another site without asking first, and we never agree.
        let is_grpc = kind.is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"));
        match guard.check(&mut request, is_grpc) {
            Ok(None) => next.run(request).await,
            Ok(Some(permit)) => next.run(request).await.map(|body| {
                Body::new(body.map_frame(move |frame| {
                    let _held_until_the_answer_ends = &permit;
                    frame
                }))
            }),
            Err(error) if is_grpc => tonic::Status::from(error).into_http(),
            Err(error) => http_error(error),
        }
    }

    fn check(&self, request: &mut Request, is_grpc: bool) -> Result<Option<OwnedSemaphorePermit>> {
        self.check_site(request, is_grpc)?;
        let Some(least) = Caller::needed_for(request.uri().path()) else { return Ok(None) };
        let token = request.headers().get(header::AUTHORIZATION).and_then(|value| Tokens::in_header(value.as_bytes()));
        let mut identity =
            self.gate.tokens.as_ref().map_or(Ok(Identity::OWNER), |tokens| tokens.identify(token.as_deref()))?;
        let connection = request.extensions().get::<TlsConnectInfo<TcpConnectInfo>>();
        if self.gate.tls.is_mutual() && connection.and_then(TlsConnectInfo::peer_certs).is_none() {
            identity.role = identity.role.min(Caller::Admin);
        }
        let (caller, path) = (identity.role, request.uri().path());
        let allowed = if Caller::heeds_grants(path) { Ok(()) } else { identity.require_all_tables("this call") };
        if let Err(refusal) = caller.require(least).and(allowed) {
            // A service's own calls include those that store the events.
            let auditor = self.gate.auditor.as_ref().filter(|_| !path.ends_with("/Audit"));
            auditor.inspect(|auditor| {
                auditor(identity, refusal.clone().context(path.chars().take(100).collect::<String>()))
            });
            return Err(refusal);
        }
        request.extensions_mut().insert(identity);
        let claims_to_work = || {
            request
                .headers()
                .get(header::AUTHORIZATION)
                .is_some_and(|value| value.as_bytes().ends_with(Gate::NO_TOKEN.as_bytes()))
        };
        if least == Caller::Worker || (caller == Caller::Worker && (self.gate.tokens.is_some() || claims_to_work())) {
            return Ok(None);
        }
        self.room.clone().try_acquire_owned().map(Some).map_err(|_| {
            let most = self.gate.max_requests.unwrap_or_default();
            Error::new(Kind::Busy, format!("the server has {most} calls open, which is its limit"))
                .with_help("try again later, or raise --max-requests")
        })
    }

    /// Keeps other sites' pages out, whether they call across sites or have their own name point here.
    fn check_site(&self, request: &Request, is_grpc: bool) -> Result<()> {
        let text = |name: &str| request.headers().get(name).map(|value| value.to_str().unwrap_or("?"));
        let path = request.uri().path();
        // A browser sends no `Sec-Fetch-Site` to a name without TLS, so only a token can tell a scraper from a page.
        let is_probe = matches!(path, "/healthz" | "/readyz") || (path == "/metrics" && self.gate.tokens.is_some());
        if (is_grpc && text("origin").is_none()) || (is_probe && text("sec-fetch-site").is_none()) {
            return Ok(());
        }
        let host = text("host").or(request.uri().authority().map(Authority::as_str)).unwrap_or_default();
        let is_ours = |name: &str| {
            name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || self
                    .gate
                    .host_names
                    .iter()
                    .map(String::as_str)
                    .chain(["localhost"])
                    .any(|own| own.eq_ignore_ascii_case(name))
        };
        if !host.parse::<Authority>().is_ok_and(|authority| is_ours(authority.host())) {
            return Err(
                Error::forbidden("the Host header does not name this server").with_help("add it to --host-name")
            );
        }
        let is_foreign =
            |origin: &str| origin.split_once("://").is_none_or(|(_, origin)| !origin.eq_ignore_ascii_case(host));
        let is_cross_site =
            Caller::needed_for(path).is_some() && matches!(text("sec-fetch-site"), Some("cross-site" | "same-site"));
        if is_cross_site || text("origin").is_some_and(is_foreign) {
            return Err(Error::forbidden("requests from other sites are refused"));
        }
        Ok(())
    }
}

/// An error as the JSON form of a `Problem`.
pub fn http_error(error: Error) -> Response {
    let status = match error.kind {
        Kind::Invalid => StatusCode::BAD_REQUEST,
        Kind::Unauthenticated => StatusCode::UNAUTHORIZED,
        Kind::Forbidden => StatusCode::FORBIDDEN,
        Kind::NotFound => StatusCode::NOT_FOUND,
        Kind::Conflict => StatusCode::CONFLICT,
        Kind::Failed => StatusCode::PRECONDITION_FAILED,
        Kind::Busy => StatusCode::TOO_MANY_REQUESTS,
        Kind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        Kind::Internal => StatusCode::INTERNAL_SERVER_ERROR,
    };
    let challenge = (status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
    (status, challenge, [(header::CONTENT_TYPE, "application/json")], crate::problem_json(error).to_string())
        .into_response()
}
