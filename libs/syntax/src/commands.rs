//! Parsing the statements that users run by hand.

use std::time::Duration;

use alluvium_core::{Error, Result};

use crate::lexer::Token;
use crate::{Alteration, ColumnDef, Command, Insert, Name, Parameters, Parser, Reference, Script, TableClauses, Verb};

/// One step of a script.
#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    Set(String, String),
    UseCatalog(String),
    /// With the catalog, if it names one.
    UseSchema(Option<String>, String),
    /// Behind as many line breaks as it has lines before it, so that its errors name the script's own lines.
    Statement(String),
}

/// Cuts a script into its steps. Parameters in statements are left to whoever runs them.
pub fn steps(name: &str, text: &str, mut parameters: Parameters) -> Result<Vec<Step>> {
    let (mut script, mut steps) = (Script::whole(name, text)?, Vec::new());
    loop {
        if let Some((key, value, span)) = script.assignment(&parameters)? {
            let Some(value) = value else {
                return Err(span.error("expected `SET key = value`"));
            };
            parameters.values.insert(key.clone(), value.clone());
            steps.push(Step::Set(key, value));
            continue;
        }
        let Some(mut parser) = script.statement(&parameters)? else { return Ok(steps) };
        let start = parser.here();
        steps.push(if parser.eat("USE CATALOG") {
            Step::UseCatalog(parser.option_name()?.to_string())
        } else if parser.eat_any(&["USE SCHEMA", "USE DATABASE", "USE"]).is_some() {
            let mut parts = parser.option_name()?.parts;
            let schema = parts.pop().unwrap_or_default();
            Step::UseSchema(parts.pop(), schema)
        } else {
            while !parser.is_done() {
                parser.advance();
            }
            Step::Statement(parser.since(&start).in_place())
        });
        parser.finish()?;
    }
}

/// The text around a statement's `?` markers: one piece more than there are markers.
pub fn around_markers(sql: &str) -> Result<Vec<&str>> {
    let lenient = Parameters { lenient: true, ..Parameters::default() };
    let (mut pieces, mut from) = (Vec::new(), 0);
    let mut parser = Script::whole("statement", sql)?.statement(&lenient)?;
    while let Some(parser) = parser.as_mut().filter(|parser| !parser.is_done()) {
        let at = parser.here().offset();
        if matches!(parser.advance(), Token::Symbol("?")) {
            pieces.push(&sql[from..at]);
            from = at + 1;
        }
    }
    pieces.push(&sql[from..]);
    Ok(pieces)
}

impl Command {
    /// `sql` must be exactly one statement.
    pub fn parse(sql: &str, parameters: &Parameters) -> Result<Self> {
        let mut script = Script::whole("statement", sql)?;
        let mut parser = script.statement(parameters)?.ok_or_else(|| Error::invalid("there is no statement to run"))?;
        let command = parser.command()?;
        parser.finish()?;
        match script.statement(parameters)? {
            Some(second) => Err(second.here().error("only one statement can be run at a time")),
            None => Ok(command),
        }
    }
}

impl Parser {
    fn command(&mut self) -> Result<Command> {
        const VERBS: &[&str] = &[
            "SHOW COLUMNS",
            "SHOW CREATE TABLE",
            "SHOW CREATE VIEW",
            "SHOW TBLPROPERTIES",
            "CREATE SCHEMA",
            "CREATE DATABASE",
            "CREATE CATALOG",
            "CREATE",
            "REPLACE TABLE",
            "INSERT",
            "UPDATE",
            "DELETE FROM",
            "TRUNCATE TABLE",
            "MERGE",
            "ALTER TABLE",
            "COMMENT ON TABLE",
            "COMMENT ON COLUMN",
            "DESCRIBE",
            "DESC",
            "RESTORE",
            "DROP",
            "UNDROP TABLE",
            "OPTIMIZE",
            "REORG",
            "VACUUM",
            "EXPLAIN",
            "COPY",
            "ERASE FROM",
        ];
        if let Some(statement) = self.catalogue()? {
            return Ok(Command::Catalogue(Box::new(statement)));
        }
        let (name, verb) = match self.eat_any(VERBS) {
            None if self.eat("SHOW") => {
                return self.expected(
                    "CATALOGS, SCHEMAS, TABLES, VIEWS, COLUMNS, FUNCTIONS, GRANTS, TBLPROPERTIES or CREATE TABLE",
                );
            }
            None => return self.query().map(Command::Query),
            Some("EXPLAIN") => return self.query().map(Command::Explain),
            Some("COPY") => return self.copy(),
            Some("ERASE FROM") => return self.erase(),
            Some("INSERT") if self.is_insert_into_folder() => return self.insert_into_folder(),
            Some("SHOW COLUMNS") => {
                self.eat_any(&["IN", "FROM"]);
                let mut name = self.name()?;
                let schema = self.eat_any(&["IN", "FROM"]).map(|_| self.name()).transpose()?;
                name.parts.splice(..0, schema.into_iter().flat_map(|schema| schema.parts));
                (name, Verb::ShowColumns)
            }
            Some("SHOW CREATE TABLE" | "SHOW CREATE VIEW") => (self.name()?, Verb::ShowCreate),
            Some("CREATE SCHEMA" | "CREATE DATABASE" | "CREATE CATALOG") => {
                self.eat("IF NOT EXISTS");
                return self.name().map(|_| Command::CreateSchema);
            }
            Some("SHOW TBLPROPERTIES") => (
                self.name()?,
                Verb::ShowProperties(self.is("(").then(|| self.parenthesised(Self::property_key)).transpose()?),
            ),
            Some(word @ ("CREATE" | "REPLACE TABLE")) => self.create_table(word != "CREATE")?,
            Some("INSERT") => self.insert()?,
            Some(word @ ("UPDATE" | "DELETE FROM")) => self.edit(word == "UPDATE")?,
            Some("TRUNCATE TABLE") => (self.name()?, Verb::Edit { alias: None, assignments: None, filter: None }),
            Some("MERGE") => self.merge().map(|(name, source, merge)| (name, Verb::Merge(source, merge)))?,
            Some("ALTER TABLE") => {
                let name = self.name()?;
                let verb = self.repair(&name)?.map_or_else(|| self.alteration().map(Verb::Alter), Ok)?;
                (name, verb)
            }
            Some(words @ ("COMMENT ON TABLE" | "COMMENT ON COLUMN")) => self.comment_on(words.ends_with("COLUMN"))?,
            Some("DESCRIBE" | "DESC") => self.describe()?,
            Some("RESTORE") => self.restore()?,
            Some("DROP") => self.drop_table()?,
            Some("UNDROP TABLE") => (self.name()?, Verb::Undrop),
            Some("OPTIMIZE") => self.optimize()?,
            Some("REORG") => self.reorg()?,
            Some(_) => self.vacuum()?,
        };
        Ok(Command::On(name, Box::new(verb)))
    }

    fn create_table(&mut self, is_replace: bool) -> Result<(Name, Verb)> {
        let replace = is_replace || self.eat("OR REPLACE");
        if !is_replace {
            let help = "streaming tables, materialized and temporary views, connections, mirrors and sinks are defined in a pipeline; use `alluvium run`";
            self.expect("TABLE").map_err(|error| error.with_help(help))?;
        }
        let (if_absent, name) = (self.eat("IF NOT EXISTS"), self.name()?);
        if let Some(clone) = self.clone_of(replace, if_absent)? {
            return Ok((name, clone));
        }
        let clauses = self.table_clauses()?;
        let query = (self.eat("AS") || self.is_query()).then(|| self.query()).transpose()?;
        let rule = clauses.expectations.first().map(|rule| &rule.condition.expr.span);
        if let Some(at) = clauses.location.as_ref().or(clauses.schedule.as_ref()).or(rule) {
            return Err(at
                .error("LOCATION, SCHEDULE and EXPECT cannot be used here")
                .with_help("tables are kept in the storage, and take CHECK constraints"));
        }
        match clauses.columns.iter().find(|column| column.data_type.is_none()).filter(|_| query.is_none()) {
            Some(column) => Err(column.span.error(format!("`{}` needs a type", column.name))),
            None => Ok((name, Verb::Create { clauses, query, replace, if_absent })),
        }
    }

    fn insert(&mut self) -> Result<(Name, Verb)> {
        let evolve_schema = self.eat("WITH SCHEMA EVOLUTION");
        let overwrite = self.eat("OVERWRITE");
        if !overwrite {
            self.expect("INTO")?;
        }
        self.eat("TABLE");
        let (name, start) = (self.name()?, self.here());
        if self.eat("PARTITION") {
            return self.unsupported(&start, "INSERT with PARTITION");
        }
        let columns = if self.is("(") && !self.is_query() { self.tuple(Self::name)? } else { Vec::new() };
        let mut by_name = columns.is_empty() && self.eat("BY NAME");
        let condition = (!overwrite && self.eat("REPLACE WHERE")).then(|| self.written(Self::expr)).transpose()?;
        by_name |= columns.is_empty() && self.eat("BY NAME");
        let (mark, query) = (self.mark(), self.query()?);
        let replacing = condition.map(|condition| (condition.text, self.text_since(mark)));
        Ok((name, Verb::Insert(Insert { overwrite, evolve_schema, by_name, columns, query, replacing })))
    }

    fn edit(&mut self, is_update: bool) -> Result<(Name, Verb)> {
        let (name, alias) = (self.name()?, self.alias()?.map(|alias| alias.name));
        let assignments =
            is_update.then(|| self.expect("SET").and_then(|()| self.list(Self::assignment))).transpose()?;
        Ok((name, Verb::Edit { alias, assignments, filter: self.after("WHERE", Self::expr)? }))
    }

    fn alteration(&mut self) -> Result<Alteration> {
        const FORMS: &[&str] = &[
            "ADD CONSTRAINT",
            "ADD COLUMNS",
            "ADD COLUMN",
            "DROP CONSTRAINT",
            "DROP COLUMNS",
            "DROP COLUMN",
            "RENAME COLUMN",
            "ALTER COLUMN",
            "CHANGE COLUMN",
            "SET TBLPROPERTIES",
            "UNSET TBLPROPERTIES",
            "CLUSTER BY NONE",
            "CLUSTER BY",
            "SKIP FILE",
        ];
        Ok(match self.eat_any(FORMS) {
            Some("ADD CONSTRAINT") => {
                let name = self.identifier()?;
                self.expect("CHECK")?;
                Alteration::AddCheck(name, self.parenthesised(|p| p.written(Self::expr))?)
            }
            Some("ADD COLUMNS" | "ADD COLUMN") => Alteration::AddColumns(self.loose_list(Self::added_column)?),
            Some("DROP CONSTRAINT") => {
                Alteration::DropCheck { if_exists: self.eat("IF EXISTS"), name: self.identifier()? }
            }
            Some("DROP COLUMNS" | "DROP COLUMN") => Alteration::DropColumns(self.loose_list(Self::name)?),
            Some("RENAME COLUMN") => {
                Alteration::RenameColumn(self.name()?, self.expect("TO").and_then(|()| self.identifier())?)
            }
            Some("ALTER COLUMN" | "CHANGE COLUMN") => self.altered_column()?,
            Some("SET TBLPROPERTIES") => Alteration::SetProperties(self.properties()?),
            Some("UNSET TBLPROPERTIES") => {
                Alteration::UnsetProperties { if_exists: self.eat("IF EXISTS"), keys: self.tuple(Self::property_key)? }
            }
            Some("CLUSTER BY NONE") => Alteration::ClusterBy(Vec::new()),
            Some("CLUSTER BY") => Alteration::ClusterBy(self.loose_list(Self::name)?),
            Some(_) => Alteration::SkipFile(self.string()?),
            None => {
                return self.expected(
                    "ADD, DROP, RENAME, ALTER COLUMN, SET or UNSET TBLPROPERTIES, CLUSTER BY, SKIP or RELOAD FILE, or RESET or MOVE CHECKPOINT",
                );
            }
        })
    }

    fn added_column(&mut self) -> Result<(Vec<String>, ColumnDef)> {
        let (mut parents, mut constraints) = (Vec::new(), TableClauses::default());
        while self.is_at(1, ".") {
            parents.push(self.identifier()?);
            self.advance();
        }
        let column = self.column(&mut constraints)?;
        let has_rules =
            column.not_null || column.generated.is_some() || column.identity.is_some() || column.default.is_some();
        if column.data_type.is_none()
            || has_rules
            || !constraints.checks.is_empty()
            || !constraints.expectations.is_empty()
        {
            let error = column
                .span
                .error("a new column takes a type and perhaps a comment, since it is NULL in the rows there are");
            return Err(error.with_help("fill it first, and then use ALTER COLUMN or ADD CONSTRAINT"));
        }
        Ok((parents, column))
    }

    fn altered_column(&mut self) -> Result<Alteration> {
        let name = self.name()?;
        Ok(match self.eat_any(&["COMMENT", "SET NOT NULL", "DROP NOT NULL", "SET DEFAULT", "DROP DEFAULT", "TYPE"]) {
            Some("COMMENT") => Alteration::CommentOnColumn(name, Some(self.string()?)),
            Some(words @ ("SET NOT NULL" | "DROP NOT NULL")) => {
                Alteration::SetNullable(name, words.starts_with("DROP"))
            }
            Some("SET DEFAULT") => Alteration::SetDefault(name, Some(self.written(Self::expr)?)),
            Some("DROP DEFAULT") => Alteration::SetDefault(name, None),
            Some(_) => Alteration::Widen(name, self.data_type()?),
            None => return self.expected("COMMENT, TYPE, or SET or DROP with NOT NULL or DEFAULT"),
        })
    }

    fn property_key(&mut self) -> Result<Name> {
        let span = self.here();
        if matches!(self.peek(0), Token::String(_)) {
            Ok(Name { parts: vec![self.string()?], span })
        } else {
            self.name()
        }
    }

    fn comment_on(&mut self, is_column: bool) -> Result<(Name, Verb)> {
        let mut table = self.name()?;
        let column =
            is_column.then(|| Name { parts: table.parts.split_off(table.parts.len() - 1), span: table.span.clone() });
        self.expect("IS")?;
        let text = (!self.eat("NULL")).then(|| self.string()).transpose()?;
        Ok((
            table,
            Verb::Alter(
                column.map_or(Alteration::Comment(text.clone()), |column| Alteration::CommentOnColumn(column, text)),
            ),
        ))
    }

    fn describe(&mut self) -> Result<(Name, Verb)> {
        // A table may be called `history`.
        let is_name = *self.peek(1) == Token::End || self.is_at(1, ".");
        let words = ["HISTORY", "DETAIL", "LINEAGE", "TABLE EXTENDED", "TABLE", "EXTENDED"];
        Ok(match if is_name { None } else { self.eat_any(&words) } {
            Some("HISTORY") => (self.name()?, Verb::DescribeHistory { limit: self.after("LIMIT", Self::integer)? }),
            Some("DETAIL") => (self.name()?, Verb::DescribeDetail),
            Some("LINEAGE") => {
                let name = self.name()?;
                (name.clone(), Verb::DescribeLineage(self.at_version(name)?))
            }
            _ => (self.name()?, Verb::Describe),
        })
    }

    pub(super) fn at_version(&mut self, name: Name) -> Result<Reference> {
        let as_of = match self.eat_any(&["VERSION AS OF", "TIMESTAMP AS OF"]) {
            Some("VERSION AS OF") => Some(crate::AsOf::Version(self.primary()?)),
            Some(_) => Some(crate::AsOf::Timestamp(self.expr()?)),
            None => None,
        };
        Ok(Reference { as_of, ..Reference::new(name) })
    }

    fn restore(&mut self) -> Result<(Name, Verb)> {
        self.eat("TABLE");
        let name = self.name()?;
        self.eat("TO");
        let reference = self.at_version(name.clone())?;
        if reference.as_of.is_none() {
            self.expected("VERSION AS OF or TIMESTAMP AS OF")
        } else {
            Ok((name, Verb::Restore(reference)))
        }
    }

    fn drop_table(&mut self) -> Result<(Name, Verb)> {
        if self.eat_any(&["TABLE", "MATERIALIZED VIEW", "STREAMING TABLE"]).is_none() {
            return self.expected("TABLE, VIEW or FUNCTION");
        }
        let (if_exists, name) = (self.eat("IF EXISTS"), self.name()?);
        Ok((name, Verb::Drop { if_exists, force: self.eat_any(&["FORCE", "CASCADE"]).is_some() }))
    }

    fn optimize(&mut self) -> Result<(Name, Verb)> {
        let name = self.name()?;
        self.eat("FULL");
        let filter = self.after("WHERE", Self::expr)?;
        Ok((
            name,
            Verb::Optimize {
                filter,
                z_order: self.after("ZORDER BY", |p| p.loose_list(Self::name))?.unwrap_or_default(),
            },
        ))
    }

    fn reorg(&mut self) -> Result<(Name, Verb)> {
        self.eat("TABLE");
        let (name, filter) = (self.name()?, self.after("WHERE", Self::expr)?);
        self.expect("APPLY ( PURGE )").map(|()| (name, Verb::Purge { filter }))
    }

    fn vacuum(&mut self) -> Result<(Name, Verb)> {
        let (name, mut retain, mut dry_run) = (self.name()?, None, false);
        while let Some(word) = self.eat_any(&["RETAIN", "DRY RUN", "FULL"]) {
            dry_run |= word == "DRY RUN";
            if word == "RETAIN" {
                let (at, hours) = (self.here(), self.advance().sql().parse::<f64>().ok());
                let length = hours.and_then(|hours| Duration::try_from_secs_f64(hours * 3600.0).ok());
                retain = Some(length.ok_or_else(|| at.error("expected a number of hours"))?);
                self.expect("HOURS")?;
            }
        }
        Ok((name, Verb::Vacuum { retain, dry_run }))
    }
}
