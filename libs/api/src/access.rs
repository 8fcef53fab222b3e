//! Who may do what. Tokens give roles, and each call needs a least role; a call that is not listed needs a worker's.

use std::collections::HashMap;
use std::sync::Arc;

use alluvium_core::{Error, Kind, Result};
use sha2::{Digest, Sha256};

const LEAST_TOKEN_LENGTH: usize = 16;

/// Each may do all that those before it may.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Caller {
    Reader,
    Writer,
    Admin,
    Worker,
}

impl Caller {
    const ALL: [Self; 4] = [Self::Reader, Self::Writer, Self::Admin, Self::Worker];

    /// The role that the server's gate gave a call.
    pub fn of<T>(request: &tonic::Request<T>) -> Self {
        request.extensions().get().copied().unwrap_or(Self::Reader)
    }

    pub fn name(self) -> &'static str {
        ["reader", "writer", "admin", "worker"][self as usize]
    }

    pub fn require(self, least: Self) -> Result<()> {
        if self >= least {
            return Ok(());
        }
        let error =
            Error::forbidden(format!("this needs the role {}, and the caller has {}", least.name(), self.name()));
        Err(error.with_help(match least {
            Self::Worker => "it is for Alluvium's own services, with a worker token and any client certificate",
            _ => "use a token with that role",
        }))
    }

    /// The least role for a path of gRPC or HTTP. `None` if it is open to all. Flight handlers check further.
    pub(crate) fn needed_for(path: &str) -> Option<Self> {
        let (service, method) = path.trim_start_matches('/').rsplit_once('/').unwrap_or(("", path));
        Some(match (service, method) {
            ("", "/metrics") => Self::Reader,
            ("" | "grpc.health.v1.Health", _) => return None,
            ("alluvium.v1.CatalogService" | "api/v1", method) => match method {
                "ListPipelines" | "GetPipeline" | "WatchUpdate" | "WatchEvents" | "ReadHistory" | "Query"
                | "DescribeCluster" | "ListDeployments" => Self::Reader,
                "StartUpdate" | "StopUpdate" | "CheckPipeline" | "DescribeDataset" => Self::Writer,
                _ => Self::Admin,
            },
            ("arrow.flight.protocol.FlightService", _) => Self::Reader,
            _ if service.starts_with("grpc.reflection.") => Self::Reader,
            _ => Self::Worker,
        })
    }
}

/// Tokens are looked up by their digests, so the time that it takes tells nothing about them.
#[derive(Clone, Default)]
pub struct Tokens {
    roles: Arc<HashMap<[u8; 32], Caller>>,
    /// The first worker token, with which a service calls the others.
    pub own: Option<String>,
}

impl Tokens {
    /// `text` has a role and a token on each line. No error repeats any of it.
    pub fn parse(file: &str, text: &str) -> Result<Self> {
        let (mut roles, mut own) = (HashMap::new(), None);
        for (index, line) in text.trim_start_matches('\u{feff}').lines().enumerate() {
            let invalid = |problem: &str| Error::invalid(format!("{file}:{}: {problem}", index + 1));
            let (role, token) =
                match line.split_whitespace().take_while(|word| !word.starts_with('#')).collect::<Vec<_>>()[..] {
                    [] => continue,
                    [role, token] => (role, token),
                    _ => return Err(invalid("a line must have a role and a token")),
                };
            let role = Caller::ALL.into_iter().find(|known| known.name() == role);
            let role = role.ok_or_else(|| invalid("the role must be reader, writer, admin or worker"))?;
            if token.len() < LEAST_TOKEN_LENGTH || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
                let error =
                    invalid(&format!("a token needs at least {LEAST_TOKEN_LENGTH} characters, all of them ASCII"));
                return Err(error.with_help("make one with `openssl rand -hex 24`"));
            } else if roles.insert(digest(token), role).is_some() {
                return Err(invalid("the token is already on an earlier line"));
            }
            own = own.or((role == Caller::Worker).then(|| token.to_owned()));
        }
        if own.is_none() {
            let error =
                Error::invalid(format!("{file} has no worker token, which the services need to call each other"));
            return Err(error.with_help("add a line `worker TOKEN`"));
        }
        Ok(Self { roles: Arc::new(roles), own })
    }

    pub fn random() -> String {
        #[expect(clippy::disallowed_methods, reason = "it must not be predictable")]
        let bits: u128 = rand::random();
        format!("{bits:032x}")
    }

    /// A new admin token, and tokens that accept only that one.
    pub fn one_off() -> (String, Self) {
        let token = Self::random();
        let roles = Arc::new([(digest(&token), Caller::Admin)].into());
        (token, Self { roles, own: None })
    }

    pub(crate) fn caller(&self, headers: &http::HeaderMap) -> Result<Caller> {
        let header = headers.get(http::header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let token = header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
        token.and_then(|token| self.roles.get(&digest(token)).copied()).ok_or_else(|| {
            let problem = if token.is_some() { "the token is not known" } else { "this server needs a token" };
            Error::new(Kind::Unauthenticated, problem)
                .with_help("set ALLUVIUM_TOKEN, or send the header `authorization: Bearer TOKEN`")
        })
    }
}

fn digest(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
}
