//! The statements about what a storage holds: SHOW, its views and functions, and the rights to its tables.

use std::fmt;

use alluvium_core::Result;

use crate::lexer::Token;
use crate::*;

/// The table function that stands for a DESCRIBE or a SHOW inside a query. Its argument is that statement.
pub const DESCRIPTION: &str = "description of";

#[derive(Debug, Clone)]
pub enum Catalogue {
    Show {
        what: Shown,
        within: Option<Name>,
        pattern: Option<String>,
    },
    DescribeQuery(Query),
    /// CREATE VIEW or CREATE FUNCTION. `sql` has its parameters filled in.
    Save {
        name: Name,
        is_function: bool,
        sql: String,
        replace: bool,
        if_absent: bool,
    },
    Forget {
        name: Name,
        is_function: bool,
        if_exists: bool,
    },
    /// GRANT, or REVOKE.
    Grant {
        is_given: bool,
        privileges: Vec<Privilege>,
        on: (Level, Name),
        to: Vec<Name>,
    },
    ShowGrants {
        to: Option<Name>,
        on: Option<(Level, Name)>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shown {
    Catalogs,
    Schemas,
    Tables,
    Views,
    Functions { built_in: bool, saved: bool },
}

/// The second includes the first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Privilege {
    Select,
    Modify,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Catalog,
    Schema,
    Table,
}

/// A primary key, or with `references` a foreign one.
#[derive(Debug, Clone, Default)]
pub struct Key {
    pub name: Option<String>,
    pub columns: Vec<String>,
    /// Without columns, it means that table's primary key.
    pub references: Option<(Name, Vec<String>)>,
}

impl fmt::Display for Privilege {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["SELECT", "MODIFY"][*self as usize])
    }
}

impl Catalogue {
    pub fn only_reads(&self) -> bool {
        matches!(self, Self::Show { .. } | Self::DescribeQuery(_) | Self::ShowGrants { .. })
    }
}

impl Key {
    /// Reads the property in which a table keeps its keys.
    pub fn all_in(text: &str) -> Result<Vec<Self>> {
        Parser::fragment("keys", text, |p| {
            let keys = p.list(|p| {
                let column = matches!(p.peek(0), Token::Quoted(_)).then(|| p.identifier()).transpose()?;
                let name = p.after("CONSTRAINT", |p| p.identifier().or_else(|_| p.string()))?;
                Ok(p.key(column.as_deref())?.map(|key| Self { name, ..key }))
            })?;
            Ok(keys.into_iter().flatten().collect())
        })
    }
}

const LISTS: &[(&str, Shown)] = &[
    ("SHOW CATALOGS", Shown::Catalogs),
    ("SHOW SCHEMAS", Shown::Schemas),
    ("SHOW DATABASES", Shown::Schemas),
    ("SHOW NAMESPACES", Shown::Schemas),
    ("SHOW TABLES", Shown::Tables),
    ("SHOW VIEWS", Shown::Views),
    ("SHOW FUNCTIONS", Shown::Functions { built_in: true, saved: true }),
    ("SHOW ALL FUNCTIONS", Shown::Functions { built_in: true, saved: true }),
    ("SHOW SYSTEM FUNCTIONS", Shown::Functions { built_in: true, saved: false }),
    ("SHOW USER FUNCTIONS", Shown::Functions { built_in: false, saved: true }),
];

impl Parser {
    /// `None` if another kind of statement comes next.
    pub(super) fn catalogue(&mut self) -> Result<Option<Catalogue>> {
        if let Some((_, what)) = LISTS.iter().find(|(words, _)| self.eat(words)) {
            let within = self.eat_any(&["IN", "FROM"]).map(|_| self.name()).transpose()?;
            let pattern = (self.eat("LIKE") || !self.is_done()).then(|| self.option_name()).transpose()?;
            return Ok(Some(Catalogue::Show {
                what: *what,
                within,
                pattern: pattern.map(|pattern| pattern.to_string()),
            }));
        }
        let mark = self.mark();
        let makes = ["CREATE VIEW", "CREATE OR REPLACE VIEW", "CREATE FUNCTION", "CREATE OR REPLACE FUNCTION"];
        let others = [
            "DROP VIEW",
            "DROP FUNCTION",
            "GRANT",
            "REVOKE",
            "SHOW GRANTS",
            "SHOW GRANT",
            "DESCRIBE QUERY",
            "DESC QUERY",
        ];
        let Some(words) = self.eat_any(&makes).or_else(|| self.eat_any(&others)) else { return Ok(None) };
        let is_function = words.ends_with("FUNCTION");
        Ok(Some(match words {
            "DROP VIEW" | "DROP FUNCTION" => {
                Catalogue::Forget { if_exists: self.eat("IF EXISTS"), name: self.name()?, is_function }
            }
            "GRANT" | "REVOKE" => self.grant(words == "GRANT")?,
            "SHOW GRANTS" | "SHOW GRANT" => {
                let to = (!self.is_done() && !self.is("ON"))
                    .then(|| self.eat_any(&["TO", "FOR"]))
                    .map(|_| self.option_name())
                    .transpose()?;
                Catalogue::ShowGrants { to, on: self.after("ON", Self::securable)? }
            }
            "DESCRIBE QUERY" | "DESC QUERY" => Catalogue::DescribeQuery(self.query()?),
            _ => {
                let if_absent = self.is("IF NOT EXISTS");
                self.rewind(mark);
                let name = self.saved()?;
                Catalogue::Save {
                    name,
                    is_function,
                    sql: self.text_since(mark),
                    replace: words.contains("REPLACE"),
                    if_absent,
                }
            }
        }))
    }

    fn saved(&mut self) -> Result<Name> {
        match self.definition(false)? {
            Statement::Function(function) => Ok(function.name),
            Statement::Dataset(view)
                if view.table.expectations.is_empty() && matches!(view.body, Some(FlowBody::Query(_))) =>
            {
                Ok(view.name)
            }
            _ => Err(self.so_far().error("a view outside a pipeline has a query, and no flow or expectation")),
        }
    }

    fn grant(&mut self, is_given: bool) -> Result<Catalogue> {
        let privileges = self.list(|p| match p.eat_any(&["SELECT", "MODIFY", "ALL PRIVILEGES", "ALL"]) {
            Some("SELECT") => Ok(vec![Privilege::Select]),
            Some("MODIFY") => Ok(vec![Privilege::Modify]),
            Some(_) => Ok(vec![Privilege::Select, Privilege::Modify]),
            None => p.expected("SELECT, MODIFY or ALL PRIVILEGES"),
        })?;
        self.expect("ON")?;
        let on = self.securable()?;
        self.expect(if is_given { "TO" } else { "FROM" })?;
        Ok(Catalogue::Grant { is_given, privileges: privileges.concat(), on, to: self.list(Self::option_name)? })
    }

    fn securable(&mut self) -> Result<(Level, Name)> {
        let level = match self.eat_any(&["CATALOG", "SCHEMA", "DATABASE", "TABLE", "VIEW", "MATERIALIZED VIEW"]) {
            Some("CATALOG") => Level::Catalog,
            Some("SCHEMA" | "DATABASE") => Level::Schema,
            _ => Level::Table,
        };
        Ok((level, self.name()?))
    }

    /// Whether a statement that can stand for a query starts there.
    pub(super) fn starts_description(&self, ahead: usize) -> bool {
        let is_one_of = |ahead, words: &[&str]| words.iter().any(|word| self.is_at(ahead, word));
        let describes =
            is_one_of(ahead, &["DESCRIBE", "DESC"]) && is_one_of(ahead + 1, &["HISTORY", "DETAIL", "LINEAGE", "TABLE"]);
        let shown = ["CATALOGS", "SCHEMAS", "TABLES", "VIEWS", "COLUMNS", "TBLPROPERTIES", "GRANTS"];
        (describes && !is_one_of(ahead + 2, &[")", ","])) || (self.is_at(ahead, "SHOW") && is_one_of(ahead + 1, &shown))
    }

    /// Takes all up to the parenthesis that closes it.
    pub(super) fn description(&mut self) -> Result<Query> {
        let (start, mark, mut depth) = (self.here(), self.mark(), 0);
        while !self.is_done() && (depth > 0 || !self.is_at(0, ")")) {
            depth += i32::from(self.is_at(0, "(")) - i32::from(self.is_at(0, ")"));
            self.advance();
        }
        let span = self.since(&start);
        let call = Call {
            name: DESCRIPTION.to_owned(),
            args: vec![Expr::string(self.text_since(mark), span.clone())],
            ..Call::default()
        };
        let reference = Reference {
            call: Some(call),
            ..Reference::new(Name { parts: vec![DESCRIPTION.to_owned()], span: span.clone() })
        };
        Ok(Query::all_of(Relation::new(RelationKind::Named(reference), span)))
    }
}
