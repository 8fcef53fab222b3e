//! What lies around Arrow's dispatch of Flight SQL: the session, which travels in a cookie, and the calls that it leaves out.

use std::collections::BTreeMap;
use std::sync::Arc;

use alluvium_api::access::{Identity, Tokens};
use alluvium_api::flight::Answers;
use alluvium_core::{Error, Result};
use alluvium_syntax::{Parameters, Step};
use arrow_flight::flight_service_server::FlightService;
use arrow_flight::sql::{Any, Command};
use arrow_flight::*;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use futures::StreamExt;
use parking_lot::Mutex;
use prost::Message;
use tonic::{Request, Response, Status, Streaming};

use crate::Transform;
use crate::session::Session;

const COOKIE: &str = "alluvium_session=";
const MAX_COOKIE_BYTES: usize = 4000;

type Reply<T> = std::result::Result<Response<T>, Status>;

/// Who calls, and in which session.
#[derive(Clone)]
pub(super) struct Client {
    pub identity: Identity,
    session: Arc<Mutex<Session>>,
    keeps_cookies: bool,
}

impl Client {
    pub fn of<T>(request: &Request<T>) -> Self {
        if let Some(known) = request.extensions().get::<Self>() {
            return known.clone();
        }
        let texts =
            |name: &'static str| request.metadata().get_all(name).into_iter().filter_map(|value| value.to_str().ok());
        let cookie =
            texts("cookie").flat_map(|all| all.split(';')).find_map(|cookie| cookie.trim().strip_prefix(COOKIE));
        let kept = cookie
            .and_then(|text| serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(text.trim_matches('"')).ok()?).ok());
        let mut session: Session = kept.unwrap_or_default();
        for (name, own) in [("catalog", &mut session.catalog), ("schema", &mut session.schema)] {
            if let Some(given) = texts(name).next().filter(|_| own.is_empty()) {
                given.clone_into(own);
            }
        }
        // Arrow's JDBC driver keeps them, and chooses its catalog in its first call.
        let keeps_cookies = cookie.is_some() || texts("user-agent").any(|agent| agent.contains("grpc-java"));
        Self { identity: Identity::of(request), session: Arc::new(session.into()), keeps_cookies }
    }

    pub fn statement(&self, sql: String) -> alluvium_api::v1::RunStatement {
        self.session.lock().statement(sql)
    }

    /// `None` unless the statement is a SET or a USE.
    pub fn step(&self, sql: &str) -> Result<Option<Step>> {
        let word = sql.split_whitespace().next().unwrap_or_default();
        if !["set", "use"].iter().any(|own| word.eq_ignore_ascii_case(own)) {
            return Ok(None);
        }
        let parameters = Parameters { values: self.session.lock().configuration.clone(), lenient: false };
        let only = <[Step; 1]>::try_from(alluvium_syntax::steps("statement", sql, parameters)?);
        only.map(|[only]| Some(only)).map_err(|_| Error::invalid("only one statement can be run at a time"))
    }

    pub fn take(&self, step: Step) -> Result<()> {
        if !self.keeps_cookies {
            let error = Error::failed("SET and USE need a client that keeps cookies, since no server keeps a session");
            return Err(error.with_help(
                "with ADBC, set adbc.flight.sql.rpc.with_cookie_middleware; or send the headers `catalog` and `schema`",
            ));
        }
        let mut session = self.session.lock().clone();
        match step {
            Step::Set(key, value) => session.set(&key, &value)?,
            Step::UseCatalog(catalog) => {
                (session.catalog, session.schema) = (catalog, alluvium_pipeline::TableName::DEFAULTS[1].to_owned())
            }
            Step::UseSchema(catalog, schema) => {
                (session.catalog, session.schema) = (catalog.unwrap_or(session.catalog), schema)
            }
            Step::Statement(_) => return Err(Error::invalid("expected `SET key = value`")),
        }
        if cookie(&session)?.len() > MAX_COOKIE_BYTES {
            return Err(Error::invalid("a session's settings may have up to 3 KB in all"));
        }
        *self.session.lock() = session;
        Ok(())
    }

    /// The answers to the actions on a session's options. `None` for any other action.
    fn act(&self, action: &Action) -> Result<Option<Vec<u8>>> {
        Ok(Some(match action.r#type.as_str() {
            "SetSessionOptions" => {
                for (name, OptionValue { text }) in Options::decode(action.body.clone())?.options {
                    self.take(match name.as_str() {
                        "catalog" => Step::UseCatalog(text),
                        "schema" => Step::UseSchema(None, text),
                        _ => Step::Set(name, text),
                    })?;
                }
                Vec::new()
            }
            "GetSessionOptions" => {
                let session = self.session.lock();
                let all = ["catalog", "schema"]
                    .map(str::to_owned)
                    .into_iter()
                    .zip(session.place())
                    .chain(session.configuration.clone());
                Options { options: all.map(|(name, text)| (name, OptionValue { text })).collect() }.encode_to_vec()
            }
            "CloseSession" => {
                *self.session.lock() = Session::default();
                CloseResult { status: 1 }.encode_to_vec()
            }
            _ => return Ok(None),
        }))
    }
}

/// Flight's messages about sessions, which Arrow's crate lacks.
#[derive(Message)]
struct Options {
    #[prost(btree_map = "string, message", tag = "1")]
    options: BTreeMap<String, OptionValue>,
}

#[derive(Message, PartialEq)]
struct OptionValue {
    #[prost(string, tag = "1")]
    text: String,
}

#[derive(Message)]
struct CloseResult {
    #[prost(int32, tag = "1")]
    status: i32,
}

fn cookie(session: &Session) -> Result<String> {
    Ok(format!("{COOKIE}{}", BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(session)?)))
}

/// Gives the handler the session, and the client what has become of it.
async fn in_session<Q, A, F: Future<Output = Reply<A>>>(
    mut request: Request<Q>,
    handle: impl FnOnce(Request<Q>) -> F,
) -> Reply<A> {
    let client = Client::of(&request);
    request.extensions_mut().insert(client.clone());
    let mut response = handle(request).await?;
    let cookie = cookie(&client.session.lock())?;
    response.metadata_mut().insert("set-cookie", cookie.parse().map_err(Error::from)?);
    Ok(response)
}

#[derive(Clone)]
pub(crate) struct Front(pub Transform);

#[tonic::async_trait]
impl FlightService for Front {
    type HandshakeStream = Answers<HandshakeResponse>;
    type ListFlightsStream = Answers<FlightInfo>;
    type DoGetStream = Answers<FlightData>;
    type DoPutStream = Answers<PutResult>;
    type DoExchangeStream = Answers<FlightData>;
    type DoActionStream = Answers<arrow_flight::Result>;
    type ListActionsStream = Answers<ActionType>;

    /// For clients that have a user and a password. The gate has checked that as a token, and they go on with it.
    async fn handshake(&self, request: Request<Streaming<HandshakeRequest>>) -> Reply<Self::HandshakeStream> {
        let token = request
            .metadata()
            .get("authorization")
            .and_then(|value| Tokens::in_header(value.as_bytes()))
            .unwrap_or_default();
        let mut response = Response::new(futures::stream::iter([Ok(HandshakeResponse::default())]).boxed());
        let bearer = format!("Bearer {token}").parse().map_err(|_| Error::invalid("the password is no token"))?;
        response.metadata_mut().insert("authorization", bearer);
        Ok(response)
    }

    async fn get_schema(&self, request: Request<FlightDescriptor>) -> Reply<SchemaResult> {
        let command = Any::decode(request.get_ref().cmd.clone()).ok().and_then(|any| Command::try_from(any).ok());
        let sql = match command {
            Some(Command::CommandStatementQuery(command)) => command.query,
            Some(Command::CommandPreparedStatementQuery(command)) => {
                super::Handle::decode(&command.prepared_statement_handle)?.sql
            }
            _ => return Ok(self.get_flight_info(request).await?.map(|info| SchemaResult { schema: info.schema })),
        };
        Ok(Response::new(SchemaResult { schema: self.0.prepare(Client::of(&request), sql).await?.dataset_schema }))
    }

    async fn get_flight_info(&self, request: Request<FlightDescriptor>) -> Reply<FlightInfo> {
        in_session(request, |request| self.0.get_flight_info(request)).await
    }

    async fn do_put(&self, request: Request<Streaming<FlightData>>) -> Reply<Self::DoPutStream> {
        in_session(request, |request| self.0.do_put(request)).await
    }

    async fn do_action(&self, request: Request<Action>) -> Reply<Self::DoActionStream> {
        in_session(request, |request| async move {
            match Client::of(&request).act(request.get_ref())? {
                Some(body) => Ok(Response::new(futures::stream::iter([Ok(arrow_flight::Result::new(body))]).boxed())),
                None => self.0.do_action(request).await,
            }
        })
        .await
    }

    async fn do_get(&self, request: Request<Ticket>) -> Reply<Self::DoGetStream> {
        self.0.do_get(request).await
    }

    async fn list_flights(&self, request: Request<Criteria>) -> Reply<Self::ListFlightsStream> {
        self.0.list_flights(request).await
    }

    async fn poll_flight_info(&self, request: Request<FlightDescriptor>) -> Reply<PollInfo> {
        self.0.poll_flight_info(request).await
    }

    async fn do_exchange(&self, request: Request<Streaming<FlightData>>) -> Reply<Self::DoExchangeStream> {
        self.0.do_exchange(request).await
    }

    async fn list_actions(&self, request: Request<Empty>) -> Reply<Self::ListActionsStream> {
        self.0.list_actions(request).await
    }
}
