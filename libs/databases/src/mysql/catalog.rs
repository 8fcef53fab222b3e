//! What MySQL says of its settings, tables and types.

use std::collections::HashMap;

use alluvium_core::{Error, Result, did_you_mean};
use mysql_async::consts::{ColumnFlags, ColumnType};
use mysql_async::prelude::Queryable;

use super::charsets::Charset;
use super::places;
use super::session::{MySql, explain, full_name, literal, quote};
use crate::delivery::POSITIONS;
use crate::kind::Kind;
use crate::table::{Column, Name, Table};

/// What each must be, where the server has it.
const SETTINGS: [(&str, &str); 5] = [
    ("binlog_format", "ROW"),
    ("binlog_row_image", "FULL"),
    ("binlog_row_metadata", "FULL"),
    ("binlog_row_value_options", ""),
    ("log_bin_compress", "OFF"),
];

pub(super) async fn check(session: &mut MySql) -> Result<()> {
    let settings = session.rows("SHOW GLOBAL VARIABLES WHERE Variable_name LIKE '%bin%'").await?;
    let settings: HashMap<_, _> = settings.iter().map(|row| (row[0].as_str(), row[1].as_str())).collect();
    let is_wrong = |(name, wanted): &(&str, &str)| settings.get(name).is_some_and(|value| value != wanted);
    let (wrong, user) = (SETTINGS.into_iter().filter(is_wrong).collect::<Vec<_>>(), account(session).await?);
    let grant = format!("have an administrator run: GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {user};");
    let (problem, help) = if !settings.contains_key("binlog_row_metadata") {
        (
            "it is older than MySQL 8 or MariaDB 10.5".to_owned(),
            "upgrade it, or read its tables with remote_query".to_owned(),
        )
    } else if settings.get("log_bin") != Some(&"ON") {
        (
            "it keeps no binlog".to_owned(),
            "add `log_bin` and a `server_id` to its configuration, and restart it".to_owned(),
        )
    } else if let [(name, wanted), ..] = wrong[..] {
        let (scope, also) =
            if session.is_mariadb { ("GLOBAL", " and put that in its configuration") } else { ("PERSIST", "") };
        let statements =
            wrong.iter().map(|(name, wanted)| format!("SET {scope} {name} = '{wanted}';")).collect::<Vec<_>>();
        let help = format!("have an administrator run: {}{also}", statements.join(" "));
        (format!("`{name}` is '{}', and must be '{wanted}'", settings[name]), help)
    } else {
        let status = match places::status(session).await {
            Err(error) if !error.is_passing() => return Err(error.with_help(grant)),
            status => status?,
        };
        // A server can be told to leave databases out of its log.
        let (own, has) = (session.address.database.as_str(), |list: &str, name| list.split(',').any(|it| it == name));
        if !own.is_empty() && (has(&status.ignored, own) || !(status.logged.is_empty() || has(&status.logged, own))) {
            (
                format!("its binlog leaves out `{own}`"),
                "change binlog-do-db or binlog-ignore-db, and restart it".to_owned(),
            )
        } else {
            return super::stream::probe(&session.address).await.map_err(|error| error.with_help(grant));
        }
    };
    Err(session.address.blame(Error::failed(problem).with_help(help)))
}

pub(super) async fn account(session: &mut MySql) -> Result<String> {
    let account = session.value("SELECT CURRENT_USER()").await?;
    let (user, host) = account.rsplit_once('@').unwrap_or((&account, "%"));
    Ok(format!("{}@{}", quote(user), quote(host)))
}

pub(super) async fn tables(session: &mut MySql) -> Result<Vec<Name>> {
    let query = format!(
        "SELECT table_schema, table_name FROM information_schema.tables
        WHERE table_schema = DATABASE() AND table_type = 'BASE TABLE' AND table_name <> '{POSITIONS}' ORDER BY 2"
    );
    Ok(session.rows(&query).await?.iter().map(|row| Name { schema: row[0].clone(), table: row[1].clone() }).collect())
}

pub(super) fn named(name: &Name) -> String {
    format!("table_schema = {} AND table_name = {}", literal(&name.schema), literal(&name.table))
}

/// The type of an unsigned integer holds twice as much.
fn integer(bytes: u8, is_unsigned: bool) -> Kind {
    match (bytes, is_unsigned) {
        (8, true) => Kind::Decimal(20, 0),
        (3, _) => Kind::Integer(4),
        _ => Kind::Integer(bytes << u8::from(is_unsigned)),
    }
}

/// `as_number` is for those whose text is rounded, padded or no number at all.
fn column(name: &str, kind: Kind, as_number: bool) -> Column {
    let selected_as = match kind {
        Kind::Float | Kind::Double => Some(format!("{} + 0e0", quote(name))),
        Kind::Uuid | Kind::Inet => Some(format!("CAST({} AS BINARY)", quote(name))),
        _ => as_number.then(|| format!("{} + 0", quote(name))),
    };
    Column { selected_as, ..Column::new(name.to_owned(), kind) }
}

pub(super) async fn columns(session: &mut MySql, name: &Name) -> Result<Vec<Column>> {
    let query = format!(
        "SELECT column_name, data_type, column_type, numeric_precision, numeric_scale, character_set_name, datetime_precision
        FROM information_schema.columns WHERE {} ORDER BY ordinal_position",
        named(name)
    );
    let one = |row: &Vec<String>| {
        let (is_unsigned, number) = (row[2].contains("unsigned"), |text: &String| text.parse().unwrap_or(0));
        let kind = match row[1].as_str() {
            "tinyint" => integer(1, is_unsigned),
            "smallint" => integer(2, is_unsigned),
            "mediumint" => integer(3, is_unsigned),
            "int" => integer(4, is_unsigned),
            "bigint" => integer(8, is_unsigned),
            "bit" => integer(8, number(&row[3]) == 64),
            "year" => Kind::Integer(2),
            "float" => Kind::Float,
            "double" => Kind::Double,
            "decimal" => Kind::decimal(number(&row[3]), number(&row[4])),
            "date" => Kind::Date,
            "datetime" => Kind::WallTime,
            "timestamp" => Kind::Timestamp,
            "time" | "json" => Kind::Text,
            "uuid" => Kind::Uuid,
            "inet4" | "inet6" => Kind::Inet,
            _ if matches!(Charset::named(&row[5]), Charset::Bytes) => Kind::Binary,
            _ => Kind::Text,
        };
        let as_number = row[1] == "bit" || (row[1] == "decimal" && row[2].contains("zerofill"));
        Column { places: row[6].parse().ok(), ..column(&row[0], kind, as_number) }
    };
    Ok(session.rows(&query).await?.iter().map(one).collect())
}

/// The inner error says why the table cannot be followed.
pub(super) async fn look(session: &mut MySql, name: &Name) -> Result<Result<Table>> {
    let refuse =
        |why: &str, help: String| Ok(Err(Error::failed(format!("`{name}` cannot be followed: {why}")).with_help(help)));
    let (full, is_it) = (full_name(name), named(name));
    let found =
        session.rows(&format!("SELECT table_type, engine FROM information_schema.tables WHERE {is_it}")).await?;
    let grant = |user| format!("have an administrator run: GRANT SELECT ON {full} TO {user};");
    let Some(found) = found.first() else {
        let help = did_you_mean(&name.to_string(), tables(session).await?.iter().map(Name::to_string));
        let help = help.unwrap_or(format!("if it has one, {}", grant(account(session).await?)));
        return Ok(Err(Error::failed(format!("{} has no table `{name}`", session.address)).with_help(help)));
    };
    match session.run(&format!("SELECT * FROM {full} LIMIT 0")).await {
        Err(error) if !error.is_passing() => return refuse("the user may not read it", grant(account(session).await?)),
        allowed => allowed?,
    }
    let query = format!(
        "SELECT column_name FROM information_schema.statistics WHERE {is_it} AND index_name = 'PRIMARY' ORDER BY seq_in_index"
    );
    let keys: Vec<_> = session.rows(&query).await?.into_iter().flatten().collect();
    if found[0] != "BASE TABLE" {
        return refuse("it is no plain table", "read it with remote_query".to_owned());
    } else if keys.is_empty() && found[1] != "InnoDB" {
        return refuse("it has neither a key nor transactions", "give it a primary key".to_owned());
    } else if let Some(key) = unlogged_cascade(session, &full).await? {
        let help = format!(
            "have the application make those changes itself, or read the table with remote_query. It is: {key}"
        );
        return refuse("a foreign key changes its rows, and this server leaves that out of its log", help);
    }
    let columns = columns(session, name).await?;
    Ok(Ok(Table { name: name.clone(), columns, keys, ..Table::default() }))
}

/// MariaDB hides a table's constraints in `information_schema` from a user who may only read it.
async fn unlogged_cascade(session: &mut MySql, table: &str) -> Result<Option<String>> {
    let native = session.rows("SHOW GLOBAL VARIABLES LIKE 'innodb_native_foreign_keys'").await?;
    if native.first().is_some_and(|row| row[1] == "OFF") {
        return Ok(None);
    }
    let definition = session.rows(&format!("SHOW CREATE TABLE {table}")).await?.concat().pop().unwrap_or_default();
    let cascades = |line: &&str| {
        let actions = line.rsplit_once(')').map_or("", |(_, actions)| actions);
        line.starts_with("CONSTRAINT ") && (actions.contains("CASCADE") || actions.contains("SET "))
    };
    Ok(definition.lines().map(str::trim).find(cascades).map(|line| line.trim_end_matches(',').to_owned()))
}

pub(super) async fn describe(session: &mut MySql, query: &str) -> Result<Vec<Column>> {
    use ColumnType::*;
    let prepared = session.connection.prep(format!("SELECT * FROM (\n{query}\n) q")).await;
    let one = |given: &mysql_async::Column| {
        let (is_unsigned, places) = (given.flags().contains(ColumnFlags::UNSIGNED_FLAG), i32::from(given.decimals()));
        let kind = match given.column_type() {
            MYSQL_TYPE_TINY => integer(1, is_unsigned),
            MYSQL_TYPE_SHORT | MYSQL_TYPE_YEAR => integer(2, is_unsigned),
            MYSQL_TYPE_INT24 => integer(3, is_unsigned),
            MYSQL_TYPE_LONG => integer(4, is_unsigned),
            MYSQL_TYPE_LONGLONG => integer(8, is_unsigned),
            MYSQL_TYPE_BIT => integer(8, given.column_length() == 64),
            MYSQL_TYPE_FLOAT => Kind::Float,
            MYSQL_TYPE_DOUBLE => Kind::Double,
            // Its length counts the sign and the point. As in Spark, it has 38 digits at the most.
            MYSQL_TYPE_NEWDECIMAL => {
                Kind::decimal((given.column_length() as i32 - i32::from(!is_unsigned) - places.min(1)).min(38), places)
            }
            MYSQL_TYPE_DATE => Kind::Date,
            MYSQL_TYPE_DATETIME => Kind::WallTime,
            MYSQL_TYPE_TIMESTAMP => Kind::Timestamp,
            MYSQL_TYPE_TIME | MYSQL_TYPE_JSON | MYSQL_TYPE_NULL => Kind::Text,
            _ if given.character_set() == 63 => Kind::Binary,
            _ => Kind::Text,
        };
        column(&given.name_str(), kind, given.column_type() == MYSQL_TYPE_BIT)
    };
    Ok(prepared.map_err(|error| explain(&session.address, error))?.columns().iter().map(one).collect())
}
