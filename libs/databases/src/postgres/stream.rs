//! The slot's stream of changes.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use alluvium_core::{Error, Kind, Result};
use async_trait::async_trait;
use itertools::Itertools;
use pg_walstream::{LogicalReplicationMessage as Message, LogicalReplicationParser, TupleData};
use pgwire_replication::{
    Lsn, PgWireError, ReplicationClient, ReplicationConfig, ReplicationEvent, SslMode, TlsConfig,
};

use super::session::{SPELLINGS, kind_of};
use crate::address::{Address, Tls};
use crate::database::Handles;
use crate::line;
use crate::log::{Alteration, Event, Layout, Log, Position, Transaction};
use crate::table::Name;

/// PostgreSQL counts from the year 2000.
const EPOCH: i64 = 946_684_800_000_000;
const FEEDBACK_PAUSE: Duration = Duration::from_millis(20);

pub(super) struct Stream {
    address: Address,
    client: ReplicationClient,
    parser: LogicalReplicationParser,
    position: Position,
    wanted: HashMap<u32, Name>,
    /// By their table's oid.
    layouts: HashMap<u32, Arc<Layout>>,
    open: Option<Open>,
    /// The last transaction that was read, if the slot must send it again before any other.
    expected: Option<(u64, u32)>,
    ready: VecDeque<Event>,
}

struct Open {
    /// Where its commit lies, and its id.
    id: (u64, u32),
    /// Until its first change of a wanted table.
    unannounced: Option<Transaction>,
    is_repeat: bool,
}

impl Stream {
    /// `confirmed` is the place that the slot was last told.
    pub async fn open(address: &Address, handles: &Handles, from: &Position, confirmed: u64) -> Result<Self> {
        let Address { host, user, password, database, .. } = address;
        let mut config =
            ReplicationConfig::new(host, user, password, database, &handles.slot, handles.publication.as_str());
        let (client_cert_pem_path, client_key_pem_path) = address.identity.clone().unzip();
        let mode = match address.tls {
            Tls::Disable => SslMode::Disable,
            Tls::Prefer => SslMode::Prefer,
            Tls::Require => SslMode::Require,
            Tls::VerifyCa => SslMode::VerifyCa,
            Tls::VerifyFull => SslMode::VerifyFull,
        };
        let (ca_pem_path, sni_hostname) = (address.authority.clone(), Some(host.clone()));
        config.tls = TlsConfig { mode, ca_pem_path, sni_hostname, client_cert_pem_path, client_key_pem_path };
        config.port = address.port;
        config.application_name = Some("alluvium".to_owned());
        config.options = Some(SPELLINGS.iter().map(|(name, value)| format!("-c {name}={value}")).join(" "));
        (config.status_interval, config.buffer_events) = (FEEDBACK_PAUSE, 1024);
        // What the slot can still repeat shows whether this is the log that was read.
        let expected = from.last.filter(|(commit, _)| *commit >= confirmed);
        config.start_lsn = Lsn::from_u64(expected.map_or(confirmed, |(commit, _)| commit));
        config.ack_lsn = Some(Lsn::from_u64(confirmed));
        let start = async {
            let mut client = ReplicationClient::connect(config).await?;
            client.wait_started().await.map(|()| client)
        };
        let client = address.in_time(async { start.await.map_err(|error| explain(address, error)) }).await?;
        let (wanted, layouts, open, ready) = Default::default();
        let (address, parser) = (address.clone(), LogicalReplicationParser::with_protocol_version(1));
        Ok(Self { address, client, parser, position: from.clone(), wanted, layouts, open, expected, ready })
    }

    fn restored(&self) -> Error {
        self.address.blame(Error::new(
            Kind::NotFound,
            "it was restored to an earlier time, or has lost transactions in a failover",
        ))
    }

    fn take(&mut self, event: ReplicationEvent) -> Result<()> {
        match event {
            ReplicationEvent::Begin { final_lsn, xid, commit_time_micros } => {
                let id = (final_lsn.as_u64(), xid);
                let is_repeat = id.0 < self.position.place;
                if self.expected.take() != is_repeat.then_some(id) {
                    return Err(self.restored());
                }
                let transaction = Transaction { time: commit_time_micros + EPOCH, xid, ..Transaction::default() };
                self.open = Some(Open { id, unannounced: Some(transaction), is_repeat });
            }
            ReplicationEvent::XLogData { data, .. } => {
                let message = self.parser.parse_wal_message_bytes(data)?.message;
                self.decode(message)?;
            }
            ReplicationEvent::Commit { end_lsn, .. } => {
                self.position.last = self.open.take().map(|open| open.id);
                self.rest_at(end_lsn);
            }
            ReplicationEvent::KeepAlive { wal_end, .. } if self.open.is_none() => match self.expected {
                Some(_) if wal_end.as_u64() >= self.position.place => return Err(self.restored()),
                Some(_) => {}
                None => self.rest_at(wal_end),
            },
            _ => {}
        }
        Ok(())
    }

    /// Until the log has been checked up to where it was read, there is no rest.
    fn rest_at(&mut self, place: Lsn) {
        if place.as_u64() >= self.position.place {
            self.position.place = place.as_u64();
            self.ready.push_back(Event::Rest);
        }
    }

    fn decode(&mut self, message: Message) -> Result<()> {
        let (oid, old, new) = match message {
            Message::Relation { relation_id, columns, .. } => {
                let columns = columns.iter().map(|column| (column.name.to_string(), column.type_id)).collect();
                self.layouts.insert(relation_id, Arc::new(Layout { table: Name::default(), columns }));
                return Ok(());
            }
            Message::Truncate { relation_ids, .. } => {
                for name in relation_ids.iter().filter_map(|oid| self.wanted.get(oid).cloned()).collect_vec() {
                    self.give(Event::Altered(name, Alteration::Truncated));
                }
                return Ok(());
            }
            Message::Insert { relation_id, tuple } => (relation_id, None, Some(line_of(&tuple))),
            Message::Update { relation_id, old_tuple, new_tuple, .. } => (
                relation_id,
                Some(old_tuple.as_ref().map_or(line::UNCHANGED.to_vec(), line_of)),
                Some(line_of(&new_tuple)),
            ),
            Message::Delete { relation_id, old_tuple, .. } => (relation_id, Some(line_of(&old_tuple)), None),
            _ => return Ok(()),
        };
        let Some(name) = self.wanted.get(&oid) else { return Ok(()) };
        let layout =
            self.layouts.get_mut(&oid).ok_or_else(|| Error::internal("the log has a row before its columns"))?;
        // A table is known by its oid, whatever it was called at the time.
        if layout.table != *name {
            *layout = Arc::new(Layout { table: name.clone(), columns: layout.columns.clone() });
        }
        let layout = layout.clone();
        self.give(Event::Change { layout, old, new });
        Ok(())
    }

    fn give(&mut self, event: Event) {
        if let Some(open) = self.open.as_mut().filter(|open| !open.is_repeat) {
            self.ready.extend(open.unannounced.take().map(Event::Begin).into_iter().chain([event]));
        }
    }
}

fn line_of(tuple: &TupleData) -> Vec<u8> {
    let mut line = line::Builder::with_capacity(tuple.columns.iter().map(|cell| cell.as_bytes().len() + 3).sum());
    for cell in &tuple.columns {
        match cell {
            _ if cell.is_null() => line.raw(line::NULL),
            _ if cell.is_unchanged() => line.raw(line::UNCHANGED),
            _ => line.text(cell.as_bytes()),
        }
    }
    line.finish()
}

fn explain(address: &Address, error: PgWireError) -> Error {
    address.blame(match error {
        PgWireError::Server(message) => {
            let state = message.rsplit_once("(SQLSTATE ").map_or("", |(_, state)| state.trim_end_matches(')'));
            // The slot or the publication is gone, or so is a file of the log.
            let is_lost = matches!(state, "42704" | "58P01");
            Error::new(if is_lost { Kind::NotFound } else { kind_of(state) }, message)
        }
        PgWireError::Auth(_) | PgWireError::Tls(_) | PgWireError::MessageTooLarge { .. } => {
            Error::failed(error.to_string())
        }
        _ => Error::unavailable(error.to_string()),
    })
}

#[async_trait]
impl Log for Stream {
    fn want(&mut self, tables: Vec<(Name, u32)>) {
        self.wanted = tables.into_iter().map(|(name, oid)| (oid, name)).collect();
    }

    async fn next(&mut self) -> Result<Event> {
        loop {
            if let Some(event) = self.ready.pop_front() {
                return Ok(event);
            }
            let event = self.client.recv().await.map_err(|error| explain(&self.address, error))?;
            self.take(event.ok_or_else(|| Error::unavailable(format!("{} has hung up", self.address)))?)?;
        }
    }

    fn position(&self) -> &Position {
        &self.position
    }

    async fn confirm(&mut self, position: &Position, waits: bool) {
        let place = Lsn::from_u64(position.place);
        self.client.update_applied_lsn(place);
        for _ in 0..if waits { 500 } else { 0 } {
            if self.client.metrics().last_applied_lsn() >= place || !self.client.is_running() {
                break;
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }
}
