//! Places in the binlog: a file's number and an offset as one number, and the GTIDs that say the same on any server.

use alluvium_core::{Error, Result};
use itertools::Itertools;

use super::session::{MySql, literal};
use crate::log::{Gtids, Position};

pub(super) struct Status {
    /// The names of the files are this and a number.
    pub stem: String,
    pub place: u64,
    /// The lists of binlog-do-db and binlog-ignore-db.
    pub logged: String,
    pub ignored: String,
    executed: String,
}

pub(super) fn place(file: &str, offset: u64) -> Result<u64> {
    let number = file.rsplit_once('.').and_then(|(_, number)| number.parse::<u64>().ok());
    Ok(number.ok_or_else(|| Error::failed(format!("the binlog's file `{file}` has no number")))? << 32 | offset)
}

pub(super) fn file(stem: &str, place: u64) -> String {
    format!("{stem}.{:06}", place >> 32)
}

pub(super) fn offset(place: u64) -> u64 {
    place & u64::from(u32::MAX)
}

pub(super) async fn status(session: &mut MySql) -> Result<Status> {
    let is_renamed = !session.is_mariadb && session.connection.server_version() >= (8, 2, 0);
    let row = session.rows(if is_renamed { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" }).await?.concat();
    let [file, offset, logged, ignored, executed @ ..] = &row[..] else {
        return Err(Error::failed(format!("{} keeps no binlog", session.address)));
    };
    Ok(Status {
        stem: file.rsplit_once('.').map_or("", |(stem, _)| stem).to_owned(),
        place: place(file, offset.parse()?)?,
        logged: logged.clone(),
        ignored: ignored.clone(),
        executed: executed.concat(),
    })
}

pub(super) async fn server(session: &mut MySql) -> Result<String> {
    session.value(if session.is_mariadb { "SELECT @@server_id" } else { "SELECT @@server_uuid" }).await
}

pub(super) async fn has_gtids(session: &mut MySql) -> Result<bool> {
    Ok(session.is_mariadb || session.value("SELECT @@gtid_mode").await? == "ON")
}

pub(super) async fn end(session: &mut MySql) -> Result<Position> {
    let Status { stem, place, executed, .. } = status(session).await?;
    let gtids = match session.is_mariadb {
        true => {
            let at = session
                .value(&format!("SELECT BINLOG_GTID_POS({}, {})", literal(&file(&stem, place)), offset(place)))
                .await?;
            let domain = |gtid: &str| {
                let (domain, server, number) = gtid.split('-').collect_tuple()?;
                Some((domain.to_owned(), vec![(server.parse().ok()?, number.parse().ok()?)]))
            };
            Some(at.split(',').filter_map(domain).collect())
        }
        false => has_gtids(session).await?.then(|| parse(&executed)),
    };
    Ok(Position { server: server(session).await?, place, gtids, ..Position::default() })
}

/// MySQL's, such as `uuid:1-5:7:tag:1`. A tag counts as a part of the server's name.
pub(super) fn parse(text: &str) -> Gtids {
    let mut gtids = Gtids::new();
    for (uuid, parts) in text.split(',').filter_map(|set| set.trim().split_once(':')) {
        let mut server = uuid.to_owned();
        for part in parts.split(':') {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            match first.parse().ok().zip(last.parse().ok()) {
                Some(range) => gtids.entry(server.clone()).or_default().push(range),
                None => server = format!("{uuid}:{part}"),
            }
        }
    }
    gtids
}

/// MySQL's, one text for each server.
pub(super) fn spell(gtids: &Gtids) -> impl Iterator<Item = String> {
    gtids.iter().map(|(server, ranges)| {
        format!("{server}:{}", ranges.iter().map(|(first, last)| format!("{first}-{last}")).join(":"))
    })
}

pub(super) fn add(gtids: &mut Gtids, server: &str, number: u64) {
    let ranges = gtids.entry(server.to_owned()).or_default();
    ranges.insert(ranges.partition_point(|(first, _)| *first <= number), (number, number));
    ranges.dedup_by(|next, before| {
        let touches = next.0 <= before.1 + 1;
        before.1 = if touches { before.1.max(next.1) } else { before.1 };
        touches
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_of_transactions_are_joined() {
        let mut gtids = parse("a:1-5:7:t:2,\nb:1");
        [("a", 6), ("a", 3), ("b", 4), ("a:t", 1)]
            .into_iter()
            .for_each(|(server, number)| add(&mut gtids, server, number));
        assert_eq!(spell(&gtids).join(","), "a:1-7,a:t:1-2,b:1-1:4-4");
    }
}
