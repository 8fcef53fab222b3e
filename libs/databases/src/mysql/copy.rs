//! Copying a table in ranges of its key. Connections cannot share a snapshot, so each range shows a moment of its own.
//!
//! A table without a key is read in one snapshot, whose place in the log must be known.

use std::time::Duration;

use alluvium_core::{Error, Result};
use async_trait::async_trait;
use itertools::Itertools;
use mysql_async::Value;
use mysql_async::prelude::Queryable;

use super::catalog::named;
use super::charsets::Charset;
use super::places;
use super::session::{MySql, explain, full_name, literal, quote};
use crate::address::Address;
use crate::database::{Collector, Snapshot, Stretch};
use crate::kind::Kind;
use crate::line;
use crate::log::{Position, Sight};
use crate::table::{Column, Table};

const BEGIN: &str =
    "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY";
/// Without GTIDs, MySQL does not say when a transaction that it has logged can be seen. This is taken to be long enough.
const COMMIT_TIME: Duration = Duration::from_millis(200);

pub(super) struct Ranges {
    /// It finds where ranges end, or holds the one snapshot until that is read.
    session: Option<MySql>,
    table: String,
    /// The key's first column, and what gives one of its values as SQL.
    key: Option<(String, String)>,
    sight: Sight,
    rows: u64,
    row_bytes: u64,
}

impl Ranges {
    pub async fn take(address: &Address, table: &Table, after: &Position) -> Result<Self> {
        let (mut session, is_it) = (MySql::connect(address).await?, named(&table.name));
        let size = session
            .rows(&format!("SELECT table_rows, avg_row_length FROM information_schema.tables WHERE {is_it}"))
            .await?;
        let (rows, row_bytes) =
            size.concat().iter().map(|number| number.parse().unwrap_or(0)).collect_tuple().unwrap_or_default();
        let first = table.keys.first().cloned().unwrap_or_default();
        let query = format!(
            "SELECT data_type FROM information_schema.columns WHERE {is_it} AND column_name = {}",
            literal(&first)
        );
        let (data_type, first) = (session.value(&query).await?, quote(&first));
        let as_sql = match data_type.as_str() {
            "tinyint" | "smallint" | "mediumint" | "int" | "bigint" | "decimal" => Some(first.clone()),
            "binary" | "varbinary" => Some(format!("CONCAT('X''', HEX({first}), '''')")),
            "char" | "varchar" | "date" | "datetime" | "timestamp" => {
                Some(format!("CONCAT('_utf8mb4 X''', HEX(CONVERT({first} USING utf8mb4)), '''')"))
            }
            _ => None,
        };
        let sight = open_snapshot(&mut session, after).await?;
        if !table.keys.is_empty() {
            session.run("COMMIT").await?;
        }
        let sight = if table.keys.is_empty() { sight } else { Sight::Blurred };
        Ok(Self {
            session: Some(session),
            table: full_name(&table.name),
            key: Some(first).zip(as_sql),
            sight,
            rows,
            row_bytes,
        })
    }
}

/// One that has seen all that was read from the log.
async fn open_snapshot(session: &mut MySql, after: &Position) -> Result<Sight> {
    for _ in 0..100 {
        let sight = if session.is_mariadb {
            session.run(BEGIN).await?;
            let status = session.rows("SHOW STATUS LIKE 'binlog\\_snapshot\\_%'").await?.concat();
            let [_, file, _, offset] = &status[..] else { break };
            let place = places::place(file, offset.parse()?)?;
            (place >= after.place).then_some(Sight::Between { low: place, high: place, done: None })
        } else {
            let (low, has_gtids) = (places::status(session).await?.place, places::has_gtids(session).await?);
            let read = after.gtids.as_ref().filter(|_| has_gtids).map(|gtids| places::spell(gtids).join(","));
            if read.is_none() {
                tokio::time::sleep(COMMIT_TIME).await;
            }
            let read = literal(&read.unwrap_or_default());
            let done = session
                .rows(&format!("SELECT GTID_SUBSET({read}, @@gtid_executed), @@gtid_executed; {BEGIN}"))
                .await?
                .concat();
            let (high, gtids) = (places::status(session).await?.place, has_gtids.then(|| places::parse(&done[1])));
            (done[0] == "1").then_some(Sight::Between { low, high, done: gtids })
        };
        match sight {
            Some(sight) => return Ok(sight),
            None => session.run("COMMIT; DO SLEEP(0.05)").await?,
        }
    }
    Err(session.address.blame(Error::unavailable("it does not yet show all the transactions that it has logged")))
}

pub(super) fn select_list(columns: &[Option<&Column>]) -> String {
    let selected = |column: &Column| column.selected_as.clone().unwrap_or_else(|| quote(&column.name));
    Some(columns.iter().map(|column| column.map_or("NULL".to_owned(), selected)).join(", "))
        .filter(|list| !list.is_empty())
        .unwrap_or("1".to_owned())
}

pub(super) fn is_bytes(kind: &Kind) -> bool {
    matches!(kind, Kind::Binary | Kind::Uuid | Kind::Inet)
}

pub(super) async fn read(session: &mut MySql, query: &str, are_bytes: Vec<bool>, mut lines: Collector) -> Result<()> {
    let (charsets, address) = (session.charsets().await?, session.address.clone());
    let mut rows = session.connection.query_iter(query).await.map_err(|error| explain(&address, error))?;
    let charset = |(column, is_bytes): (&mysql_async::Column, bool)| match charsets.of(column.character_set()) {
        _ if is_bytes => Charset::Bytes,
        Charset::Bytes => Charset::Utf8,
        other => other,
    };
    let columns: Vec<_> = rows.columns_ref().iter().zip(are_bytes).map(charset).collect();
    while let Some(row) = rows.next().await.map_err(|error| explain(&address, error))? {
        let mut line = line::Builder::with_capacity(128);
        for (place, charset) in columns.iter().enumerate() {
            if let Some(Value::Bytes(bytes)) = row.as_ref(place) {
                charset.write(bytes, &mut line)
            } else {
                line.raw(line::NULL)
            }
        }
        if lines.push(&line.finish()) {
            lines.send().await?;
        }
    }
    lines.send().await
}

#[async_trait]
impl Snapshot for Ranges {
    fn sight(&self) -> Sight {
        self.sight.clone()
    }

    fn rows(&self) -> u64 {
        self.rows
    }

    async fn read(&mut self, columns: &[Option<&Column>], from: &str, ranges: usize, bytes: u64) -> Result<Stretch> {
        let Self { table, key, session, .. } = self;
        let (list, count) = (select_list(columns), (bytes / self.row_bytes.max(64)).max(1));
        let (mut next, mut conditions) = (Some(from.to_owned()), Vec::new());
        let finder = session.as_mut().ok_or_else(|| Error::internal("a snapshot was read twice"))?;
        while let Some(start) = next.take_if(|_| conditions.len() < ranges) {
            let mut terms =
                Vec::from_iter(key.iter().filter(|_| !start.is_empty()).map(|(key, _)| format!("{key} > {start}")));
            terms.push("TRUE".to_owned());
            if let Some((key, as_sql)) = key {
                let query = format!(
                    "SELECT {as_sql} FROM {table} WHERE {} ORDER BY {key} LIMIT 1 OFFSET {count}",
                    terms.join(" AND ")
                );
                next = Some(finder.value(&query).await?).filter(|end| !end.is_empty());
                terms.extend(next.iter().map(|end| format!("{key} <= {end}")));
            }
            conditions.push(terms.join(" AND "));
        }
        let (address, mut holder) = (finder.address.clone(), session.take_if(|_| next.is_none()));
        let are_bytes: Vec<_> =
            columns.iter().map(|column| column.is_some_and(|column| is_bytes(&column.kind))).collect();
        let range = |condition: &String| {
            let (query, holder) = (format!("SELECT {list} FROM {table} WHERE {condition}"), holder.take());
            let (address, are_bytes) = (address.clone(), are_bytes.clone());
            Collector::run(async move |lines| {
                let mut session = if let Some(holder) = holder { holder } else { MySql::connect(&address).await? };
                session.charsets().await?;
                session
                    .run("SET character_set_results = NULL; SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
                    .await?;
                // The table may have changed. The log will tell, and the next look at the catalog if it is worse.
                read(&mut session, &query, are_bytes, lines)
                    .await
                    .map_err(|error| error.with_kind(alluvium_core::Kind::Unavailable))
            })
        };
        Ok(Stretch { ranges: conditions.iter().map(range).collect(), next })
    }
}
