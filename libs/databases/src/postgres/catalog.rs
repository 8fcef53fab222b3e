//! What PostgreSQL's catalog says of tables and types. These queries take no lock on any table.

use alluvium_core::{Error, Result, did_you_mean};
use itertools::Itertools;
use serde::Deserialize;
use sqlx::{AssertSqlSafe, Column as _, Executor, SqlSafeStr, Statement};

use super::session::{Postgres, explain, full_name, quote};
use super::slot;
use crate::database::Handles;
use crate::delivery::POSITIONS;
use crate::kind::Kind;
use crate::table::{Column, Name, Table};

/// The type of the column `a` without its domains, as `base`, and how many arrays are around it.
const BASE_TYPE: &str = "LATERAL (
    WITH RECURSIVE peeled(base, modifier, arrays, step) AS (
        SELECT a.atttypid, a.atttypmod, 0, 0
        UNION ALL
        SELECT CASE y.typtype WHEN 'd' THEN y.typbasetype ELSE y.typelem END, greatest(modifier, y.typtypmod),
            arrays + (y.typtype <> 'd')::int, step + 1
        FROM peeled JOIN pg_type y ON y.oid = base WHERE y.typtype = 'd' OR (y.typinput = 'array_in'::regproc AND y.typdelim = ','))
    SELECT base::int8, modifier, arrays FROM peeled ORDER BY step DESC LIMIT 1) b";

/// The tables that hold the rows of the table `c`, as `l`.
pub(super) const LEAVES: &str = "pg_class l WHERE l.relkind <> 'p' AND l.oid = ANY (ARRAY(
    WITH RECURSIVE tree(oid) AS (
        SELECT c.oid UNION ALL SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = tree.oid WHERE c.relkind = 'p')
    SELECT oid FROM tree))";

#[derive(Deserialize)]
struct Found {
    oid: u32,
    kind: char,
    is_partition: bool,
    file: u32,
    may_read: bool,
    has_policies: bool,
    is_owner: bool,
    keys: Vec<String>,
    columns: Vec<Attribute>,
    leaves: Vec<Leaf>,
    identity: char,
    /// The id of its entry in the publication, and whether that leaves out rows or columns.
    entry: Option<u32>,
    is_filtered: bool,
}

#[derive(Deserialize)]
struct Leaf {
    name: String,
    file: String,
    is_logged: bool,
    identity: char,
    has_large_values: bool,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Attribute {
    name: String,
    number: Option<i16>,
    type_id: u32,
    stamp: u32,
    fills_old_rows: bool,
    generated: String,
    labels: Vec<String>,
    base: u32,
    modifier: i32,
    arrays: u32,
}

impl Attribute {
    /// `any_number` is the kind of `numeric` without a precision.
    fn column(&self, any_number: Kind) -> Column {
        let item = match self.base {
            16 => Kind::Boolean,
            17 => Kind::Binary,
            20 | 26 => Kind::Integer(8),
            21 => Kind::Integer(2),
            23 => Kind::Integer(4),
            700 => Kind::Float,
            701 => Kind::Double,
            1082 => Kind::Date,
            1114 => Kind::WallTime,
            1184 => Kind::Timestamp,
            1700 if self.modifier < 4 => any_number,
            // The scale has eleven bits, with a sign.
            1700 => Kind::decimal((self.modifier - 4) >> 16, (((self.modifier - 4) & 0x7ff) ^ 1024) - 1024),
            _ => Kind::Text,
        };
        let kind = match self.arrays {
            0 => item,
            1 => Kind::List(item.into()),
            _ => Kind::Text,
        };
        let Self { number, type_id, stamp, fills_old_rows, .. } = *self;
        Column {
            places: u8::try_from(self.modifier).ok().filter(|_| matches!(kind, Kind::WallTime | Kind::Timestamp)),
            number,
            type_id,
            stamp,
            fills_old_rows,
            labels: self.labels.clone(),
            ..Column::new(self.name.clone(), kind)
        }
    }
}

pub(super) async fn tables(session: &mut Postgres) -> Result<Vec<Name>> {
    let query = "SELECT nspname AS schema, relname AS table FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE relkind IN ('r', 'p') AND NOT relispartition AND relpersistence = 'p' AND relname <> $1
            AND nspname NOT LIKE 'pg\\_%' AND nspname <> 'information_schema'
            AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
        ORDER BY 1, 2";
    session.rows(query, &[POSITIONS]).await
}

async fn find(session: &mut Postgres, publication: &str, names: &[Name]) -> Result<Vec<(Name, Found)>> {
    #[derive(Deserialize)]
    struct Row {
        #[serde(flatten)]
        name: Name,
        #[serde(flatten)]
        found: Found,
    }
    let query = format!(
        "SELECT nspname AS schema, relname AS table, c.oid::int8, relkind AS kind, relispartition AS is_partition,
            relfilenode::int8 AS file, relreplident AS identity, row_security_active(c.oid) AS has_policies,
            has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE') AS may_read,
            pg_has_role(relowner, 'USAGE') AS is_owner, r.oid::int8 AS entry,
            coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NOT NULL AS is_filtered,
            ARRAY(SELECT attname FROM pg_index, unnest(indkey) WITH ORDINALITY k(number, place), pg_attribute
                WHERE indrelid = c.oid AND attrelid = c.oid AND attnum = number AND place <= indnkeyatts AND indisvalid
                    AND indimmediate AND CASE relreplident WHEN 'i' THEN indisreplident ELSE indisprimary END
                ORDER BY place) AS keys,
            ARRAY(SELECT json_build_object('name', attname, 'number', attnum, 'type_id', atttypid::int8,
                    'stamp', a.xmin::text::int8, 'fills_old_rows', atthasmissing, 'generated', attgenerated,
                    'base', base, 'modifier', modifier, 'arrays', arrays,
                    'labels', ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = base::oid ORDER BY 1))
                FROM pg_attribute a, {BASE_TYPE} WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
                ORDER BY attnum) AS columns,
            ARRAY(SELECT json_build_object('name', l.oid::regclass, 'file', l.oid || ':' || l.relfilenode,
                    'is_logged', l.relkind = 'r' AND l.relpersistence = 'p', 'identity', l.relreplident,
                    'has_large_values', l.reltoastrelid <> 0)
                FROM {LEAVES} ORDER BY l.oid) AS leaves
        FROM json_to_recordset($2::json) AS wanted(schema name, \"table\" name)
        JOIN pg_namespace n ON nspname = wanted.schema JOIN pg_class c ON relnamespace = n.oid AND relname = wanted.table
        LEFT JOIN pg_publication_rel r ON prrelid = c.oid AND prpubid = (SELECT oid FROM pg_publication WHERE pubname = $1)"
    );
    let rows: Vec<Row> = session.rows(&query, &[publication, &serde_json::to_string(names)?]).await?;
    Ok(rows.into_iter().map(|row| (row.name, row.found)).collect())
}

pub(super) async fn columns(session: &mut Postgres, name: &Name) -> Result<Vec<Column>> {
    let found = find(session, "", std::slice::from_ref(name)).await?;
    Ok(found.iter().flat_map(|(_, found)| &found.columns).map(|column| column.column(Kind::Number)).collect())
}

pub(super) async fn look(session: &mut Postgres, handles: &Handles, names: &[Name]) -> Result<Vec<Result<Table>>> {
    let found: std::collections::HashMap<_, _> =
        find(session, &handles.publication, names).await?.into_iter().collect();
    let publication = slot::publication(session, handles).await?;
    let others = if found.len() < names.len() { tables(session).await? } else { Vec::new() };
    let judge = |name: &Name| match found.get(name) {
        Some(found) => found.table(name, session, handles, &publication),
        None => {
            let help = did_you_mean(&name.to_string(), others.iter().map(Name::to_string));
            Err(Error::failed(format!("{} has no table `{name}`", session.address)).or_help(help))
        }
    };
    Ok(names.iter().map(judge).collect())
}

impl Found {
    fn table(
        &self,
        name: &Name,
        session: &Postgres,
        handles: &Handles,
        publication: &slot::Publication,
    ) -> Result<Table> {
        let (full, user) = (full_name(name), quote(&session.address.user));
        let refuse =
            |why: &str, help: String| Err(Error::failed(format!("`{name}` cannot be followed: {why}")).with_help(help));
        let in_full = |table: &str| format!("ALTER TABLE {table} REPLICA IDENTITY FULL;");
        let is_left_out = |column: &&Attribute| match column.generated.as_str() {
            "s" => !publication.has_generated_columns,
            other => !other.is_empty(),
        };
        let left_out: Vec<_> = self.columns.iter().filter(is_left_out).map(|column| &column.name).collect();
        let is_whole = self.leaves.iter().all(|leaf| leaf.identity == 'f') && self.identity == 'f';
        let is_known_by_key = |leaf: &Leaf| leaf.identity == 'f' || (leaf.identity == 'i') == (self.identity == 'i');
        let harm = "publishing it would make the application's updates and deletes fail";
        if !matches!(self.kind, 'r' | 'p') || self.leaves.iter().any(|leaf| !leaf.is_logged) {
            return refuse("the log does not have all its rows", "read it with remote_query".to_owned());
        } else if self.is_partition {
            return refuse("it is a partition", "name the partitioned table".to_owned());
        } else if !self.may_read {
            let grants =
                format!("GRANT USAGE ON SCHEMA {} TO {user}; GRANT SELECT ON {full} TO {user};", quote(&name.schema));
            return refuse("the user may not read it", format!("have an administrator run: {grants}"));
        } else if self.has_policies {
            return refuse(
                "row security hides rows from the user",
                format!("have an administrator run: ALTER ROLE {user} BYPASSRLS;"),
            );
        } else if self.keys.is_empty() && self.kind == 'p' {
            return refuse(
                &format!("it has no primary key, so with any new partition {harm}"),
                "give it a primary key".to_owned(),
            );
        } else if self.keys.is_empty() && !is_whole {
            let help = format!("give it a primary key that is not deferrable, or run: {}", in_full(&full));
            return refuse(&format!("it has no key, so {harm}"), help);
        } else if let Some(leaf) = self.leaves.iter().find(|leaf| leaf.identity == 'n' || !is_known_by_key(leaf)) {
            return refuse(
                &format!("its replica identity is not its key, so {harm}"),
                format!("run: {}", in_full(&leaf.name)),
            );
        } else if let Some(key) = self.keys.iter().find(|key| left_out.contains(key)) {
            return refuse(
                &format!("its key `{key}` is generated, and the log lacks it"),
                "read it with remote_query".to_owned(),
            );
        } else if session.version >= 180_000
            && !left_out.is_empty()
            && self.leaves.iter().any(|leaf| leaf.identity == 'f')
        {
            let help = format!("give it a primary key, and run: ALTER TABLE {full} REPLICA IDENTITY DEFAULT;");
            return refuse(&format!("its replica identity has a generated column that the log lacks, so {harm}"), help);
        }
        let alter = format!("ALTER PUBLICATION {}", quote(&handles.publication));
        let entry = self.entry.or(publication.oid.filter(|_| publication.has_all_tables));
        if self.is_filtered {
            let help = format!("run: {alter} DROP TABLE {full}; {alter} ADD TABLE ONLY {full};");
            return refuse("the publication leaves out some of its rows or columns", help);
        } else if entry.is_none() && !(self.is_owner && publication.may_change) {
            let create =
                if publication.oid.is_none() { slot::creation(session, handles) + "; " } else { String::new() };
            let help = format!("have an administrator run: {create}{alter} ADD TABLE ONLY {full};");
            return refuse("it is not published, and the user may not publish it", help);
        }
        let with_gaps = self.leaves.iter().filter(|leaf| leaf.has_large_values && leaf.identity != 'f');
        let partitions = self.leaves.iter().filter(|_| self.kind == 'p').map(|leaf| &leaf.file).join(" ");
        let warning =
            |column| format!("the generated column `{column}` of `{name}` is left out, because the log lacks it");
        Ok(Table {
            name: name.clone(),
            columns: self
                .columns
                .iter()
                .filter(|it| !is_left_out(it))
                .map(|column| column.column(Kind::Number))
                .collect(),
            keys: self.keys.clone(),
            oid: self.oid,
            parts: format!("{} {:x}", entry.unwrap_or(0), twox_hash::XxHash3_64::oneshot(partitions.as_bytes())),
            file: self.file,
            whole_rows: Some(with_gaps.map(|leaf| in_full(&leaf.name)).join(" "))
                .filter(|statements| !statements.is_empty()),
            is_unpublished: entry.is_none(),
            warnings: left_out.into_iter().map(warning).collect(),
        })
    }
}

/// As in Spark, a `numeric` without a precision has 18 places.
pub(super) async fn describe(session: &mut Postgres, query: &str) -> Result<Vec<Column>> {
    let prepared = session.connection.prepare(AssertSqlSafe(query).into_sql_str()).await;
    let prepared = prepared.map_err(|error| explain(&session.address, error))?;
    let given = prepared.columns().iter().map(|column| {
        let (type_id, table) = (column.type_info().oid().map(|oid| oid.0), column.relation_id().map(|oid| oid.0));
        serde_json::json!({"name": column.name(), "id": type_id, "origin": table, "number": column.relation_attribute_no()})
    });
    let query = format!(
        "SELECT name, base, modifier, arrays FROM (
            SELECT name, place, id AS atttypid, coalesce(atttypmod, -1) AS atttypmod
            FROM ROWS FROM (json_to_recordset($1::json) AS (name text, id oid, origin oid, number int2))
                WITH ORDINALITY AS given(name, id, origin, number, place)
            LEFT JOIN pg_attribute ON attrelid = origin AND attnum = number AND atttypid = id) a, {BASE_TYPE}
        ORDER BY place"
    );
    let columns: Vec<Attribute> = session.rows(&query, &[&serde_json::Value::from_iter(given).to_string()]).await?;
    Ok(columns.iter().map(|column| column.column(Kind::Decimal(38, 18))).collect())
}
