//! The binlog's stream of events.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use alluvium_core::{Error, Kind, Result};
use async_trait::async_trait;
use futures::StreamExt;
use itertools::Itertools;
use mysql_async::binlog::events::{Event as Raw, EventData, RowsEventData, TableMapEvent};
use mysql_async::{BinlogStream, BinlogStreamRequest};

use super::charsets::Charsets;
use super::places;
use super::row_events::RowReader;
use super::session::{MySql, explain, literal};
use super::statements::{self, Meaning};
use crate::address::Address;
use crate::database::Handles;
use crate::log::{Alteration, Event, Log, Position, Transaction};
use crate::table::Name;

/// The server sends a heartbeat every second, so after this long the connection is taken for dead.
const SILENCE: Duration = Duration::from_secs(60);
const MARIADB_GTID: u8 = 162;
const MARIADB_COMPRESSED: std::ops::RangeInclusive<u8> = 165..=171;

pub(super) struct Stream {
    address: Address,
    events: BinlogStream,
    charsets: Arc<Charsets>,
    position: Position,
    /// The place after the last event, and when its file was made.
    place: u64,
    born: u32,
    wanted: Vec<Name>,
    /// By the number that the log gives each table: the event that describes it, and a reader if it is wanted.
    tables: HashMap<u64, (Vec<u8>, Option<RowReader>)>,
    open: Option<Open>,
    ready: VecDeque<Event>,
}

#[derive(Default)]
struct Open {
    transaction: Transaction,
    is_announced: bool,
    /// It has more than one statement, and so an event that ends it.
    has_end: bool,
    /// It is prepared for XA, and may yet be rolled back.
    is_prepared: bool,
    /// Its rows are not all as it has logged them.
    touched: Vec<Name>,
    /// MariaDB's server id.
    origin: Option<u64>,
}

/// Fails if the user may not read the binlog.
pub(super) async fn probe(address: &Address) -> Result<()> {
    let mut session = MySql::connect(address).await?;
    let status = places::status(&mut session).await?;
    let file = places::file(&status.stem, status.place);
    let request = BinlogStreamRequest::new(reader_id("probe"))
        .with_filename(file.as_bytes())
        .with_pos(places::offset(status.place));
    let first =
        async { session.connection.get_binlog_stream(request.with_non_blocking()).await?.next().await.transpose() };
    match first.await.map_err(|error| explain(address, error)) {
        Err(error) if error.kind == Kind::Failed => Err(error),
        _ => Ok(()),
    }
}

/// The server ends any other reader that has this id.
fn reader_id(slot: &str) -> u32 {
    twox_hash::XxHash3_64::oneshot(slot.as_bytes()) as u32 | 1 << 30
}

impl Stream {
    pub async fn open(address: &Address, handles: &Handles, from: &Position) -> Result<Self> {
        let mut session = MySql::connect(address).await?;
        let lost = |why: &str| Err(address.blame(Error::new(Kind::NotFound, why)));
        let (status, server) = (places::status(&mut session).await?, places::server(&mut session).await?);
        let (file, files) = (places::file(&status.stem, from.place), session.rows("SHOW BINARY LOGS").await?);
        let is_here = server == from.server && files.iter().any(|row| row[0] == file);
        let gtids = if places::has_gtids(&mut session).await? { from.gtids.as_ref() } else { None };
        if server == from.server && status.place < from.place {
            return lost("its binlog was reset, or it was restored to an earlier time");
        } else if let Some(gtids) = gtids.filter(|_| !session.is_mariadb) {
            let read = literal(&places::spell(gtids).join(","));
            // The last transaction that was read may not have been committed yet.
            if session.value(&format!("SELECT WAIT_FOR_EXECUTED_GTID_SET({read}, 5)")).await? != "0" {
                return lost("it lacks transactions that were read, as after a restore or a failover");
            }
        }
        let mut request = BinlogStreamRequest::new(reader_id(&handles.slot));
        match gtids {
            _ if is_here => request = request.with_filename(file.as_bytes()).with_pos(places::offset(from.place)),
            None if server == from.server => return lost(&format!("the binlog's file {file} is gone")),
            None => return lost("it is another server than the one that was read, and has no GTIDs to go on by"),
            Some(gtids) if session.is_mariadb => {
                let gtid = |(domain, last): (_, &Vec<(u64, u64)>)| format!("{domain}-{}-{}", last[0].0, last[0].1);
                let state = literal(&gtids.iter().map(gtid).join(","));
                session.run(&format!("SET @slave_connect_state = {state}, @slave_gtid_strict_mode = 1")).await?;
            }
            Some(gtids) => {
                let sets = places::spell(gtids).map(|set| set.parse::<mysql_async::Sid>());
                request = request.with_gtid().with_gtid_set(sets.collect::<Result<Vec<_>, _>>()?);
            }
        }
        let period = "1000000000";
        session.run(&format!("SET @mariadb_slave_capability = 4, @master_heartbeat_period = {period}, @source_heartbeat_period = {period}")).await?;
        let charsets = session.charsets().await?;
        let events = session.connection.get_binlog_stream(request).await.map_err(|error| explain(address, error))?;
        let position = if is_here { from.clone() } else { Position { server, place: 0, born: 0, ..from.clone() } };
        let (wanted, tables, open, ready) = Default::default();
        let (address, place) = (address.clone(), position.place);
        let mut own = Self { address, events, charsets, position, place, born: 0, wanted, tables, open, ready };
        // The first events say which file this is.
        own.next().await.map(|_| own)
    }

    fn take(&mut self, event: &Raw) -> Result<()> {
        let (header, start) = (event.header(), self.place);
        let (end, time) = (u64::from(header.log_pos()), i64::from(header.timestamp()) * 1_000_000);
        // Events that the server has made up, or taken out of a compressed one, have no place. Offsets end at 4 GB.
        if end > places::offset(start) && start != 0 {
            self.place = start - places::offset(start) + end;
        }
        if header.event_type_raw() == MARIADB_GTID {
            let (number, domain, flags) =
                mariadb_gtid(event.data()).ok_or_else(|| Error::failed("a GTID in the binlog is damaged"))?;
            let transaction = Transaction { time, place: start, gtid: Some((domain.to_string(), number)), xid: 0 };
            let (has_end, is_prepared, origin) = (flags & 1 == 0, flags & 64 != 0, Some(header.server_id().into()));
            return self.begin(Open { transaction, has_end, is_prepared, origin, ..Open::default() });
        } else if MARIADB_COMPRESSED.contains(&header.event_type_raw()) {
            let error = Error::new(Kind::NotFound, "its binlog has compressed events; turn log_bin_compress off");
            return Err(self.address.blame(error));
        }
        match event.read_data()? {
            Some(EventData::RotateEvent(rotate)) => {
                let name = rotate.name();
                // Before the first description of the format, the name still has its checksum behind it.
                let number = name
                    .rfind('.')
                    .map_or(0, |dot| dot + 1 + name[dot + 1..].bytes().take_while(u8::is_ascii_digit).count());
                let next = places::place(&name[..number], rotate.position());
                if self.born != 0 || self.position.place == 0 {
                    (self.place, self.born) = (next?, 0);
                }
                self.tables.clear();
                return Ok(());
            }
            Some(EventData::FormatDescriptionEvent(_)) => {
                self.born = header.timestamp();
                let is_first_file = self.place >> 32 == self.position.place >> 32;
                if is_first_file && ![0, self.born].contains(&self.position.born) {
                    return Err(self.address.blame(Error::new(
                        Kind::NotFound,
                        "its binlog was reset, or it was restored to an earlier time",
                    )));
                }
                // A transaction that a crash has cut short was rolled back.
                if self.open.take().is_some_and(|open| open.is_announced) {
                    return Err(self
                        .address
                        .blame(Error::new(Kind::NotFound, "its binlog ends in the middle of a transaction")));
                }
            }
            Some(EventData::GtidEvent(gtid)) => {
                let server = uuid::Uuid::from_bytes(gtid.sid()).to_string();
                let server = gtid.tag().map_or(server.clone(), |tag| format!("{server}:{tag}"));
                let time = Some(gtid.original_commit_timestamp() as i64).filter(|time| *time > 0).unwrap_or(time);
                let transaction = Transaction { time, place: start, gtid: Some((server, gtid.gno())), xid: 0 };
                self.begin(Open { transaction, ..Open::default() })?;
            }
            Some(EventData::AnonymousGtidEvent(gtid)) => {
                let time = Some(gtid.0.original_commit_timestamp() as i64).filter(|time| *time > 0).unwrap_or(time);
                self.begin(Open {
                    transaction: Transaction { time, place: start, ..Transaction::default() },
                    ..Open::default()
                })?;
            }
            Some(EventData::QueryEvent(query)) => self.statement(&query.schema(), &query.query()),
            Some(EventData::ExecuteLoadQueryEvent(load)) => self.statement(&load.schema(), &load.query()),
            Some(EventData::TableMapEvent(map)) => self.describe(event.data(), &map)?,
            Some(EventData::RowsEvent(rows)) => self.rows(&rows)?,
            Some(EventData::XidEvent(_)) => self.end(),
            Some(EventData::XaPrepareLogEvent(data)) => {
                // It is committed in one phase.
                if data.first() == Some(&1) {
                    self.rewritten(self.open.as_ref().map(|open| open.touched.clone()).unwrap_or_default());
                }
                self.end();
            }
            Some(EventData::IncidentEvent(_)) => {
                return Err(self.address.blame(Error::new(Kind::NotFound, "its binlog says that it has lost events")));
            }
            _ => {}
        }
        if self.open.is_none() && self.born != 0 {
            // After an offset has run over, the next file begins.
            let has_run_over = end != 0
                && end < places::offset(self.place)
                && header.timestamp() != 0
                && header.event_type_raw() == 16;
            (self.position.place, self.position.born) =
                if has_run_over { (((self.place >> 32) + 1) << 32 | 4, 0) } else { (self.place, self.born) };
            self.ready.push_back(Event::Rest);
        }
        Ok(())
    }

    fn begin(&mut self, open: Open) -> Result<()> {
        match self.open.replace(open) {
            Some(_) => {
                Err(self.address.blame(Error::failed("a transaction in its binlog has no end, or cannot be unpacked")))
            }
            None => Ok(()),
        }
    }

    fn end(&mut self) {
        let Some(open) = self.open.take() else { return };
        match (&mut self.position.gtids, open.transaction.gtid, open.origin) {
            (Some(gtids), Some((domain, number)), Some(server)) => drop(gtids.insert(domain, vec![(server, number)])),
            (Some(gtids), Some((server, number)), None) => places::add(gtids, &server, number),
            (gtids, ..) => *gtids = None,
        }
    }

    fn give(&mut self, event: Event) {
        let Some(open) = &mut self.open else { return };
        if !std::mem::replace(&mut open.is_announced, true) {
            self.ready.push_back(Event::Begin(open.transaction.clone()));
        }
        self.ready.push_back(event);
    }

    fn rewritten(&mut self, tables: Vec<Name>) {
        tables.into_iter().for_each(|name| self.give(Event::Altered(name, Alteration::Rewritten)));
    }

    fn statement(&mut self, schema: &str, text: &str) {
        let Some(open) = &mut self.open else { return };
        let (meaning, touched) = (statements::meaning(schema, text, &self.wanted), open.touched.clone());
        open.has_end |= matches!(meaning, Meaning::Begin | Meaning::BeginXa);
        open.is_prepared |= meaning == Meaning::BeginXa;
        let ends = !open.has_end || matches!(meaning, Meaning::Commit | Meaning::Rollback | Meaning::CommitXa);
        match meaning {
            Meaning::Rollback | Meaning::RollbackSome => self.rewritten(touched),
            // What it had prepared may lie before the place where this reader started.
            Meaning::CommitXa => self.rewritten(self.wanted.clone()),
            Meaning::Alters(changes) => {
                changes.into_iter().for_each(|(name, change)| self.give(Event::Altered(name, change)))
            }
            Meaning::Begin | Meaning::BeginXa | Meaning::Commit => {}
        }
        if ends {
            self.end();
        }
    }

    fn describe(&mut self, raw: &[u8], map: &TableMapEvent) -> Result<()> {
        if self.tables.get(&map.table_id()).is_none_or(|(known, _)| known != raw) {
            let is_it = |name: &&Name| {
                name.table.as_bytes() == map.table_name_raw() && name.schema.as_bytes() == map.database_name_raw()
            };
            let reader =
                self.wanted.iter().find(is_it).map(|name| RowReader::new(name, map, &self.charsets)).transpose()?;
            self.tables.insert(map.table_id(), (raw.to_vec(), reader));
        }
        Ok(())
    }

    fn rows(&mut self, rows: &RowsEventData) -> Result<()> {
        let (Some((_, Some(reader))), Some(open)) = (self.tables.get(&rows.table_id()), &mut self.open) else {
            return Ok(());
        };
        if !open.touched.contains(&reader.layout.table) {
            open.touched.push(reader.layout.table.clone());
        }
        if !open.is_prepared {
            let changes = reader.changes(rows)?;
            let unreadable = || vec![Event::Altered(reader.layout.table.clone(), Alteration::Rewritten)];
            changes.unwrap_or_else(unreadable).into_iter().for_each(|event| self.give(event));
        }
        Ok(())
    }
}

/// Its number, domain and flags.
fn mariadb_gtid(data: &[u8]) -> Option<(u64, u32, u8)> {
    let (number, rest) = data.split_first_chunk()?;
    let (domain, rest) = rest.split_first_chunk()?;
    Some((u64::from_le_bytes(*number), u32::from_le_bytes(*domain), *rest.first()?))
}

#[async_trait]
impl Log for Stream {
    fn want(&mut self, tables: Vec<(Name, u32)>) {
        let wanted: Vec<_> = tables.into_iter().map(|(name, _)| name).collect();
        if wanted != self.wanted {
            self.wanted = wanted;
            // They are described again before their next rows.
            self.tables.values_mut().for_each(|(raw, _)| raw.clear());
        }
    }

    async fn next(&mut self) -> Result<Event> {
        loop {
            if let Some(event) = self.ready.pop_front() {
                return Ok(event);
            }
            let event = tokio::time::timeout(SILENCE, self.events.next()).await.ok().flatten();
            let event = event.ok_or_else(|| Error::unavailable(format!("{} has hung up", self.address)))?;
            self.take(&event.map_err(|error| explain(&self.address, error))?)?;
        }
    }

    fn position(&self) -> &Position {
        &self.position
    }

    /// The server keeps its binlog for a time, whoever reads it.
    async fn confirm(&mut self, _: &Position, _: bool) {}
}
