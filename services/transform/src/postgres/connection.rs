//! One client's session: its statements, portals and transaction.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use alluvium_api::access::{Identity, Tokens};
use alluvium_core::{Error, Kind, Result};
use alluvium_formats::time::Zone;
use arrow::datatypes::SchemaRef;
use pgwire::messages::data::ParameterDescription;
use pgwire::messages::extendedquery::*;
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse, ReadyForQuery, TransactionStatus as Status};
use pgwire::messages::startup::{Authentication, BackendKeyData, ParameterStatus, SecretKey};
use pgwire::messages::{PgWireBackendMessage as Out, PgWireFrontendMessage as In};
use serde_json::json;
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use super::portal::{Portal, Rows, description, forms, types_of};
use super::request::Request;
use super::settings::{REPORTED, Settings};
use super::startup::Port;
use super::templates::Facts;
use super::translate::{Parameter, translate};
use super::wire::Wire;
use super::{types, values};
use crate::answer::Answer;
use crate::context::Statement;

const GREETING_TIME: Duration = Duration::from_secs(30);
/// What one connection may keep.
const MAX_PREPARED_BYTES: usize = 4 << 20;
const MAX_PORTALS: usize = 64;
/// Rows are sent once they are this many bytes.
const FLUSH_BYTES: usize = 64 << 10;

struct Prepared {
    request: Request,
    /// Of its parameters. 0 is one that is left open.
    types: Vec<u32>,
    /// Of its columns, once the client has asked.
    promised: Option<Vec<u32>>,
    bytes: usize,
}

struct Connection {
    port: Arc<Port>,
    wire: Wire,
    identity: Identity,
    user: String,
    process: i32,
    cancel: Arc<Notify>,
    /// When the message that is being answered came.
    started: Instant,
    status: Status,
    settings: Settings,
    /// The settings when it connected, and when its transaction began, and those that were last reported.
    first: Settings,
    before: Settings,
    reported: Option<Settings>,
    /// The settings that hold only until the transaction ends.
    local: Vec<String>,
    prepared: HashMap<String, Prepared>,
    portals: HashMap<String, Portal>,
}

pub(super) async fn serve(port: Arc<Port>, socket: TcpStream) {
    let (_, place) = (socket.set_nodelay(true), port.room.try_acquire());
    let Ok(Ok(mut wire)) = timeout(GREETING_TIME, Wire::open(socket, port.tls.as_ref())).await else { return };
    let greeted = timeout(GREETING_TIME, port.greet(&mut wire)).await.unwrap_or(Ok(None));
    let full = || {
        Error::new(Kind::Busy, "the server has as many connections as it allows")
            .with_help("try again later, or raise --max-requests")
    };
    let (mut wire, ended) =
        match greeted.and_then(|client| if place.is_err() && client.is_some() { Err(full()) } else { Ok(client) }) {
            Ok(Some((identity, user, settings))) => {
                let random = u128::from_str_radix(&Tokens::random(), 16).unwrap_or_default();
                let (key, cancel) = (((random >> 32) as i32 & i32::MAX, random as i32), Arc::<Notify>::default());
                port.running.lock().insert(key, cancel.clone());
                let (first, before, (reported, local, prepared, portals)) =
                    (settings.clone(), settings.clone(), Default::default());
                let (started, status) = (Instant::now(), Status::Idle);
                let mut connection = Connection {
                    port: port.clone(),
                    wire,
                    identity,
                    user,
                    process: key.0,
                    cancel,
                    started,
                    status,
                    settings,
                    first,
                    before,
                    reported,
                    local,
                    prepared,
                    portals,
                };
                let ended = connection.talk(key.1).await;
                port.running.lock().remove(&key);
                (connection.wire, ended)
            }
            other => (wire, other.map(drop)),
        };
    if let Err(error) = ended {
        let _ = wire.refuse("FATAL", &error);
    }
    let _ = timeout(Duration::from_secs(1), wire.close()).await;
}

fn missing(what: &str, name: &str) -> Error {
    Error::new(Kind::NotFound, format!("there is no {what} `{name}`"))
}

impl Connection {
    async fn talk(&mut self, secret: i32) -> Result<()> {
        self.wire.put(Out::Authentication(Authentication::Ok))?;
        self.wire.put(Out::BackendKeyData(BackendKeyData::new(self.process, SecretKey::I32(secret))))?;
        self.ready().await?;
        // After an error, the messages up to the next Sync are passed over.
        let mut is_skipping = false;
        loop {
            let stop = self.port.stop.clone();
            let message = stop
                .run_until_cancelled(self.wire.receive())
                .await
                .ok_or_else(|| Error::unavailable("the server is stopping"))??;
            self.started = Instant::now();
            let ends_exchange = matches!(message, In::Query(_) | In::Sync(_));
            let result = match message {
                In::Terminate(_) => return Ok(()),
                In::Sync(_) => Ok(()),
                _ if is_skipping => continue,
                In::Query(query) => self.simple(&query.query).await,
                In::Flush(_) => self.wire.flush().await,
                other => self.extended(other).await,
            };
            if let Err(error) = &result {
                self.wire.refuse("ERROR", error)?;
                self.wire.flush().await?;
                self.status = if self.status == Status::Idle { Status::Idle } else { Status::Error };
            }
            is_skipping = result.is_err() && !ends_exchange;
            if ends_exchange {
                self.ready().await?;
            }
        }
    }

    async fn ready(&mut self) -> Result<()> {
        if self.status == Status::Idle {
            self.portals.retain(|_, portal| portal.outlives);
        }
        let (now, known) = (self.settings.all(), self.reported.as_ref().map(Settings::all).unwrap_or_default());
        for name in REPORTED {
            let key = name.to_lowercase();
            if let Some(value) = now.get(key.as_str()).filter(|value| known.get(key.as_str()) != Some(value)) {
                self.wire.put(Out::ParameterStatus(ParameterStatus::new(name.to_owned(), value.clone())))?;
            }
        }
        self.reported = Some(self.settings.clone());
        self.wire.put(Out::ReadyForQuery(ReadyForQuery::new(self.status)))?;
        self.wire.flush().await
    }

    async fn simple(&mut self, text: &str) -> Result<()> {
        for request in self.requests(text).await? {
            let mut portal = Portal::new(request);
            if let Some(schema) = self.columns(&mut portal).await? {
                self.wire.put(description(Some(&schema), &[])?)?;
            }
            self.execute(&mut portal, None).await?;
        }
        Ok(())
    }

    /// An attempt to write is a refusal like those of the other interfaces.
    async fn requests(&self, text: &str) -> Result<Vec<Request>> {
        self.port.transform.worker.audited(&self.identity, Request::all_in(text)).await
    }

    async fn extended(&mut self, message: In) -> Result<()> {
        match message {
            In::Parse(Parse { name, query, type_oids: mut types, .. }) => {
                let [request] = self
                    .requests(&query)
                    .await?
                    .try_into()
                    .map_err(|_| Error::invalid("only one statement can be prepared at a time"))?;
                types.resize(types.len().max(request.parameters()), 0);
                let (name, bytes) = (name.unwrap_or_default(), 100 + query.len() + 4 * types.len());
                self.prepared.remove(&name);
                if self.prepared.values().map(|prepared| prepared.bytes).sum::<usize>() + bytes > MAX_PREPARED_BYTES {
                    return Err(Error::new(Kind::Busy, "a connection's prepared statements may have 4 MB in all")
                        .with_help("close some"));
                }
                self.prepared.insert(name, Prepared { request, types, promised: None, bytes });
                self.wire.put(Out::ParseComplete(ParseComplete::new()))
            }
            In::Bind(bind) => {
                let name = bind.portal_name.clone().unwrap_or_default();
                self.keep(name, self.bind(bind)?)?;
                self.wire.put(Out::BindComplete(BindComplete::new()))
            }
            In::Describe(Describe { target_type: TARGET_TYPE_BYTE_STATEMENT, name, .. }) => {
                self.describe(&name.unwrap_or_default()).await
            }
            In::Describe(Describe { name, .. }) => {
                let (name, mut portal) = self.take(&name.unwrap_or_default())?;
                let columns = description(self.columns(&mut portal).await?.as_ref(), &portal.formats)?;
                self.portals.insert(name, portal);
                self.wire.put(columns)
            }
            In::Execute(Execute { name, max_rows, .. }) => {
                let (name, mut portal) = self.take(&name.unwrap_or_default())?;
                self.execute(&mut portal, usize::try_from(max_rows).ok().filter(|most| *most > 0)).await?;
                self.portals.insert(name, portal);
                Ok(())
            }
            In::Close(Close { target_type, name, .. }) => {
                self.close(&name.unwrap_or_default(), target_type == TARGET_TYPE_BYTE_STATEMENT);
                self.wire.put(Out::CloseComplete(CloseComplete::new()))
            }
            _ => Err(Error::invalid("this message is out of place")),
        }
    }

    fn close(&mut self, name: &str, is_statement: bool) {
        if is_statement { drop(self.prepared.remove(name)) } else { drop(self.portals.remove(name)) }
    }

    fn take(&mut self, name: &str) -> Result<(String, Portal)> {
        self.portals.remove_entry(name).ok_or_else(|| missing("cursor", name))
    }

    fn keep(&mut self, name: String, portal: Portal) -> Result<()> {
        if self.portals.len() >= MAX_PORTALS {
            return Err(Error::new(Kind::Busy, format!("a connection may have {MAX_PORTALS} cursors open"))
                .with_help("close some"));
        }
        self.portals.insert(name, portal);
        Ok(())
    }

    fn bind(&self, bind: Bind) -> Result<Portal> {
        let name = bind.statement_name.unwrap_or_default();
        let Prepared { request, types, promised, .. } =
            self.prepared.get(&name).ok_or_else(|| missing("prepared statement", &name))?;
        if bind.parameters.len() != types.len() {
            return Err(Error::invalid(format!(
                "the statement has {} parameters, and {} values are given",
                types.len(),
                bind.parameters.len()
            )));
        }
        let parameter = |((bytes, oid), is_binary): ((&Option<bytes::Bytes>, &u32), bool)| {
            let text =
                bytes.as_ref().map(|bytes| values::parameter_text(bytes, if is_binary { *oid } else { types::TEXT }));
            Ok(Parameter::Bound(*oid, text.transpose()?))
        };
        let parameters = bind
            .parameters
            .iter()
            .zip(types)
            .zip(forms(&bind.parameter_format_codes, types.len())?)
            .map(parameter)
            .collect::<Result<_>>()?;
        Ok(Portal {
            parameters,
            formats: bind.result_column_format_codes,
            promised: promised.clone(),
            ..Portal::new(request.clone())
        })
    }

    /// From then on its parameters have the types that the client is told.
    async fn describe(&mut self, name: &str) -> Result<()> {
        let Prepared { request, types, .. } =
            self.prepared.get(name).ok_or_else(|| missing("prepared statement", name))?;
        let (mut portal, mut types) = (Portal::new(request.clone()), types.clone());
        let mut unbound = |types: &[u32]| portal.parameters = types.iter().copied().map(Parameter::Unbound).collect();
        unbound(&types);
        if types.contains(&0) {
            let found = self.with_statement(&portal, async |statement, _| Ok(statement.prepare().await?.0)).await?;
            let open = types.iter_mut().zip(1..).filter(|(oid, _)| **oid == 0);
            open.for_each(|(oid, number)| *oid = found.get(&number).map_or(types::TEXT, types::oid_of));
            portal.parameters = types.iter().copied().map(Parameter::Unbound).collect();
        }
        let schema = match portal.request {
            Request::Query(..) => {
                Some(self.with_statement(&portal, async |statement, _| statement.columns().await).await?)
            }
            _ => self.columns(&mut portal).await?,
        };
        self.wire.put(Out::ParameterDescription(ParameterDescription::new(types.clone())))?;
        if let Some(prepared) = self.prepared.get_mut(name) {
            (prepared.types, prepared.promised) = (types, schema.as_deref().map(types_of));
        }
        self.wire.put(description(schema.as_ref(), &[])?)
    }

    /// Ends early if the client cancels or hangs up, or its time is over.
    async fn patiently<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let left = self.settings.timeout.map_or(Duration::MAX, |limit| limit.saturating_sub(self.started.elapsed()));
        tokio::select! {
            biased;
            () = self.cancel.notified() => Err(Error::failed("the statement was stopped by its client")),
            result = timeout(left, work) => result.unwrap_or_else(|_| Err(Error::failed("the statement was stopped by statement_timeout"))),
            gone = self.wire.hang_up() => Err(gone),
        }
    }

    async fn with_statement<T: Send + 'static, F: Future<Output = Result<T>> + Send>(
        &mut self,
        portal: &Portal,
        work: impl FnOnce(Statement, crate::visit::Visit) -> F + Send + 'static,
    ) -> Result<T> {
        self.check_not_failed()?;
        let facts = Facts { settings: &self.settings, user: &self.user, process: self.process };
        let sql = match &portal.request {
            Request::Query(tokens, false) | Request::Declare { query: tokens, .. } => {
                translate(tokens, &portal.parameters, &facts)
            }
            Request::Query(tokens, true) => {
                translate(tokens, &portal.parameters, &facts).map(|sql| format!("EXPLAIN {sql}"))
            }
            Request::Own(sql) => Ok(sql.clone()),
            _ => Err(Error::invalid("this statement takes no parameters")),
        };
        let sql = self.port.transform.worker.audited(&self.identity, sql).await?;
        let (visit, request) =
            (self.port.transform.admit(self.identity.clone())?, self.settings.session.statement(sql));
        let run = visit.clone().run(async move {
            let statement = visit.statement(request).await?;
            if statement.command.only_reads() {
                work(statement, visit).await
            } else {
                Err(super::request::only_reads("that"))
            }
        });
        self.patiently(futures::FutureExt::boxed(run)).await
    }

    fn check_not_failed(&self) -> Result<()> {
        if self.status == Status::Error {
            Err(Error::failed("the transaction has failed").with_help("end it with ROLLBACK"))
        } else {
            Ok(())
        }
    }

    async fn start(&mut self, portal: &Portal) -> Result<Rows> {
        if let Request::Show(name) = &portal.request {
            self.check_not_failed()?;
            let answer = match name.as_str() {
                "all" => Answer::of(
                    "name STRING, setting STRING",
                    self.settings.all().iter().map(|(name, value)| json!({"name": name, "setting": value})),
                )?,
                _ => Answer::of(
                    &format!("{} STRING", crate::statement::quoted(name)),
                    [json!({name: self.settings.get(name)?})],
                )?,
            };
            return Ok(Rows::new(answer, Zone::UTC, Default::default()));
        }
        let run = |statement: Statement, visit: crate::visit::Visit| async move {
            let Answer { schema, rows } = statement.run().await?;
            Ok(Rows::new(Answer { schema, rows: visit.stream(rows) }, statement.env.zone, statement.notes))
        };
        let rows = self.with_statement(portal, run).await?;
        if portal.promised.as_ref().is_some_and(|promised| *promised != types_of(&rows.schema)) {
            return Err(Error::failed("the statement's columns are no longer those that it was prepared with")
                .with_help("prepare it again"));
        }
        Ok(rows)
    }

    /// `None` if it gives no rows. A query is started for this.
    async fn columns(&mut self, portal: &mut Portal) -> Result<Option<SchemaRef>> {
        match &portal.request {
            Request::Query(..) | Request::Own(_) | Request::Show(_) if portal.rows.is_none() => {
                portal.rows = Some(self.start(portal).await?)
            }
            Request::Fetch { name, .. } => {
                return Ok(self
                    .portals
                    .get(name)
                    .ok_or_else(|| missing("cursor", name))?
                    .rows
                    .as_ref()
                    .map(|rows| rows.schema.clone()));
            }
            _ => {}
        }
        Ok(portal.rows.as_ref().map(|rows| rows.schema.clone()))
    }

    /// Returns how many it has sent.
    async fn send(&mut self, rows: &mut Rows, formats: &[i16], most: Option<usize>) -> Result<usize> {
        self.check_not_failed()?;
        let (forms, most, mut sent) = (forms(formats, rows.schema.fields().len())?, most.unwrap_or(usize::MAX), 0);
        while sent < most {
            let Some(batch) = self.patiently(rows.next(most - sent)).await? else { break };
            values::write_rows(&batch, &forms, rows.zone, &mut self.wire.output)?;
            sent += batch.num_rows();
            if self.wire.output.len() > FLUSH_BYTES {
                // A cancel that comes while the client is slow must not be missed.
                let cancel = self.cancel.clone();
                let cancelled = cancel.notified();
                self.wire.flush().await?;
                if futures::FutureExt::now_or_never(cancelled).is_some() {
                    return Err(Error::failed("the statement was stopped by its client"));
                }
            }
        }
        if sent < most {
            std::mem::take(&mut rows.notes).shown().iter().try_for_each(|warning| self.wire.warn(warning))?;
        }
        Ok(sent)
    }

    async fn execute(&mut self, portal: &mut Portal, most: Option<usize>) -> Result<()> {
        self.columns(portal).await?;
        let tag = match (&mut portal.rows, &portal.request) {
            (Some(rows), request) => match self.send(rows, &portal.formats, most).await? {
                sent if Some(sent) == most => return self.wire.put(Out::PortalSuspended(PortalSuspended::new())),
                _ if matches!(request, Request::Show(_)) => "SHOW".to_owned(),
                sent => format!("SELECT {sent}"),
            },
            (_, Request::Empty) => return self.wire.put(Out::EmptyQueryResponse(EmptyQueryResponse::new())),
            (_, Request::Fetch { name, count }) => {
                let (name, mut cursor) = self.take(name)?;
                let sent = self
                    .send(cursor.rows.as_mut().ok_or_else(|| missing("cursor", &name))?, &portal.formats, *count)
                    .await?;
                self.portals.insert(name, cursor);
                format!("FETCH {sent}")
            }
            (_, Request::Declare { name, outlives, .. }) => {
                let (name, outlives) = (name.clone(), *outlives);
                let rows = Some(self.start(portal).await?);
                self.keep(name, Portal { rows, outlives, ..Portal::new(Request::Empty) })?;
                "DECLARE CURSOR".to_owned()
            }
            (_, other) => self.change_session(other)?.to_owned(),
        };
        self.wire.put(Out::CommandComplete(CommandComplete::new(tag)))
    }

    /// Returns the statement's tag.
    fn change_session(&mut self, request: &Request) -> Result<&'static str> {
        if !matches!(request, Request::End { .. } | Request::Recover) {
            self.check_not_failed()?;
        }
        Ok(match request {
            Request::Begin => {
                if self.status == Status::Idle {
                    (self.status, self.before) = (Status::Transaction, self.settings.clone());
                }
                "BEGIN"
            }
            Request::End { keeps } => {
                let keeps = *keeps && self.status != Status::Error;
                if std::mem::replace(&mut self.status, Status::Idle) != Status::Idle && !keeps {
                    self.settings = self.before.clone();
                }
                std::mem::take(&mut self.local)
                    .iter()
                    .try_for_each(|name| self.settings.take_from(&self.before, name))?;
                self.portals.retain(|_, portal| portal.outlives);
                if keeps { "COMMIT" } else { "ROLLBACK" }
            }
            Request::Recover => {
                self.status = if self.status == Status::Idle { Status::Idle } else { Status::Transaction };
                "ROLLBACK"
            }
            Request::Set { is_local: true, .. } if self.status == Status::Idle => "SET",
            Request::Set { name, value, is_local } => {
                match value {
                    Some(value) => self.settings.set(name, value)?,
                    None if name == "all" => self.settings = self.first.clone(),
                    None => self.settings.take_from(&self.first, name)?,
                }
                self.local.extend(is_local.then(|| name.clone()));
                if value.is_some() { "SET" } else { "RESET" }
            }
            Request::Use { catalog, schema } => {
                let session = &mut self.settings.session;
                (session.catalog, session.schema) =
                    (catalog.clone().unwrap_or(session.catalog.clone()), schema.clone());
                "SET"
            }
            Request::Close { name, is_statement } => {
                match (name.as_str(), is_statement) {
                    ("all", true) => self.prepared.clear(),
                    ("all", false) => self.portals.clear(),
                    _ => self.close(name, *is_statement),
                }
                if *is_statement { "DEALLOCATE" } else { "CLOSE CURSOR" }
            }
            Request::Discard => {
                (self.settings, self.prepared, self.portals) = (self.first.clone(), HashMap::new(), HashMap::new());
                "DISCARD ALL"
            }
            Request::Done(tag) => tag,
            _ => return Err(Error::internal("the statement is not about the session")),
        })
    }
}
