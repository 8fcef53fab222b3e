//! The SQL that stands for PostgreSQL's functions and for the tables of its catalog.

use std::collections::HashMap;
use std::sync::LazyLock;

use alluvium_core::{Error, Result};
use itertools::Itertools;

use super::settings::Settings;
use super::types::{self, Type};
use crate::statement::{literal, quoted};

/// What a query may grow to, since a template may repeat its arguments.
const MAX_BYTES: usize = 1 << 20;

fn entries(file: &'static str) -> Vec<String> {
    let text = file.lines().filter(|line| !line.starts_with("--")).join("\n") + "\n";
    text.split_terminator(";\n").map(|entry| entry.trim().to_owned()).filter(|entry| !entry.is_empty()).collect()
}

static FUNCTIONS: LazyLock<HashMap<String, String>> = LazyLock::new(|| {
    let pair = |entry: &String| entry.split_once(" = ").map(|(name, body)| (name.to_owned(), body.to_owned()));
    entries(include_str!("functions.sql")).iter().filter_map(pair).collect()
});

/// Each with its query, and whether it is always empty.
static TABLES: LazyLock<HashMap<String, (String, bool)>> = LazyLock::new(|| {
    let mut tables = HashMap::new();
    for entry in entries(include_str!("catalog.sql")) {
        if let Some((name, query)) = entry.split_once(" = ") {
            tables.insert(name.to_owned(), (query.to_owned(), false));
        } else if let Some((names, columns)) = entry.split_once(": ") {
            let columns = columns
                .split(',')
                .filter_map(|column| column.trim().split_once(' '))
                .map(|(name, to)| format!("CAST(NULL AS {to}) AS {name}"))
                .join(", ");
            tables.extend(
                names.split(',').map(|name| (name.trim().to_owned(), (format!("SELECT {columns} WHERE false"), true))),
            );
        }
    }
    tables
});

pub(super) fn is_empty(table: &str) -> bool {
    TABLES.get(table).is_some_and(|(_, is_empty)| *is_empty)
}

/// What the templates know of a connection.
pub(super) struct Facts<'a> {
    pub settings: &'a Settings,
    pub user: &'a str,
    pub process: i32,
}

impl Facts<'_> {
    /// `None` if Spark's function of that name will do.
    pub fn call(&self, name: &str, args: &[String]) -> Result<Option<String>> {
        let template = FUNCTIONS.get(&format!("{name}/{}", args.len())).or_else(|| FUNCTIONS.get(&format!("{name}/*")));
        template.map(|template| Ok(format!("({})", self.fill(template, args)?))).transpose()
    }

    /// In parentheses. `None` if it is not a table of PostgreSQL's catalog.
    pub fn table(&self, name: &str) -> Result<Option<String>> {
        TABLES.get(name).map(|(query, _)| Ok(format!("({})", self.fill(query, &[])?))).transpose()
    }

    fn fill(&self, template: &str, args: &[String]) -> Result<String> {
        let mut pieces = template.split('$');
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (name, rest) =
                piece.split_at(piece.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(piece.len()));
            text += &self.value(name, args)?;
            text += rest;
            if text.len() > MAX_BYTES {
                return Err(Error::invalid("the query has over 1 MB once PostgreSQL's functions are written out")
                    .with_help("nest fewer calls and casts"));
            }
        }
        Ok(text)
    }

    fn value(&self, name: &str, args: &[String]) -> Result<String> {
        let [catalog, schema] = self.settings.session.place();
        let each_type = |text: fn(&Type) -> String| types::ALL.iter().map(text).join(", ");
        Ok(match name {
            _ if let Ok(number) = name.parse::<usize>() => {
                format!("({})", args.get(number - 1).map_or("NULL", String::as_str))
            }
            "all" => args.join(", "),
            "catalog" => literal(&catalog),
            "schema" => literal(&schema),
            "here" => format!("{}.information_schema", quoted(&catalog)),
            "user" => literal(self.user),
            "process" => self.process.to_string(),
            "version" => literal(concat!("PostgreSQL 16.0 (Alluvium ", env!("CARGO_PKG_VERSION"), ")")),
            "settings" => format!(
                "(VALUES {})",
                self.settings
                    .all()
                    .iter()
                    .map(|(name, value)| format!("({}, {})", literal(name), literal(value)))
                    .join(", ")
            ),
            "types" => format!(
                "(VALUES {})",
                each_type(|Type { oid, array, names, length, category, .. }| format!(
                    "({oid}, '{0}', {length}, '{category}', 0, {array}), ({array}, '_{0}', -1, 'A', {oid}, 0)",
                    names[0]
                ))
            ),
            "type_names" => format!(
                "map({})",
                each_type(|Type { oid, array, names, .. }| format!("{oid}, '{0}', {array}, '{0}[]'", names[1]))
            ),
            "type_numbers" => format!(
                "map({})",
                each_type(|Type { oid, names, .. }| names
                    .iter()
                    .unique()
                    .map(|name| format!("'{name}', {oid}"))
                    .join(", "))
            ),
            _ => self.table(name)?.ok_or_else(|| Error::internal(format!("a template names ${name}")))?,
        })
    }
}
