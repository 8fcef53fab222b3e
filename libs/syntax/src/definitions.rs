//! The statements that define a pipeline: datasets, flows and functions.

use alluvium_core::Result;

use crate::lexer::Token;
use crate::*;

const KINDS: &[(&str, DatasetKind)] = &[
    ("STREAMING TABLE", DatasetKind::StreamingTable),
    ("STREAMING LIVE TABLE", DatasetKind::StreamingTable),
    ("INCREMENTAL LIVE TABLE", DatasetKind::StreamingTable),
    ("MATERIALIZED VIEW", DatasetKind::MaterializedView),
    ("LIVE TABLE", DatasetKind::MaterializedView),
    ("VIEW", DatasetKind::View),
    ("LIVE VIEW", DatasetKind::View),
    ("STREAMING VIEW", DatasetKind::View),
    ("STREAMING LIVE VIEW", DatasetKind::View),
    ("INCREMENTAL LIVE VIEW", DatasetKind::View),
];

/// Statements that change no table, and that notebooks are often left with.
const INERT: &[&str] = &[
    "SELECT",
    "WITH",
    "SHOW",
    "DESCRIBE",
    "DESC",
    "EXPLAIN",
    "LIST",
    "CREATE SCHEMA",
    "CREATE DATABASE",
    "CREATE CATALOG",
    "CREATE VOLUME",
    "CREATE WIDGET",
];

/// Statements that a pipeline cannot run. A notebook may have cells of them, which were meant to be run by hand.
const BY_HAND: &[&str] = &[
    "ALTER",
    "ANALYZE",
    "COMMENT ON",
    "COPY INTO",
    "CREATE EXTERNAL",
    "CREATE TABLE",
    "CREATE OR REPLACE TABLE",
    "DECLARE",
    "DELETE",
    "DROP",
    "ERASE",
    "GRANT",
    "INSERT",
    "MERGE INTO",
    "OPTIMIZE",
    "REFRESH",
    "RESTORE",
    "REVOKE",
    "TRUNCATE",
    "UPDATE",
    "VACUUM",
];

impl Parser {
    pub fn definition(&mut self, in_notebook: bool) -> Result<Statement> {
        let start = self.here();
        let may_be_by_hand = in_notebook && !(self.is("CREATE TABLE") && self.has_flow_clause());
        if let Some(words) = self.eat_any(INERT).or_else(|| self.eat_any(if may_be_by_hand { BY_HAND } else { &[] })) {
            // A missing `;` must not make a definition part of a statement that is skipped.
            while !self.is_done() {
                if ["CREATE OR", "CREATE STREAMING", "CREATE MATERIALIZED", "CREATE LIVE", "APPLY CHANGES"]
                    .iter()
                    .any(|words| self.is(words))
                {
                    self.finish()?;
                }
                self.advance();
            }
            return Ok(Statement::Inert(words.to_owned(), start));
        }
        let statement = if self.eat("USE CATALOG") {
            Statement::UseCatalog(self.option_name()?)
        } else if self.eat_any(&["USE SCHEMA", "USE DATABASE", "USE"]).is_some() {
            Statement::UseSchema(self.option_name()?)
        } else if self.is("APPLY CHANGES") || self.is("AUTO CDC") {
            self.flow(None, Vec::new())?
        } else if self.eat("CREATE") {
            self.create()?
        } else {
            let help = Some("a pipeline has only CREATE, APPLY CHANGES, SET and USE statements".to_owned());
            return self.expected("CREATE or APPLY CHANGES").map_err(|error| error.or_help(help));
        };
        self.finish().map(|()| statement)
    }

    /// The last part of the name of what the statement declares or writes, as far as that can be told without parsing it.
    pub fn subject(&mut self) -> Option<String> {
        self.rewind(0);
        while !self.is_done() && self.eat_any(&["TABLE", "VIEW", "INTO", "SINK"]).is_none() {
            self.advance();
        }
        self.eat("IF NOT EXISTS");
        self.name().ok()?.parts.pop()
    }

    fn has_flow_clause(&self) -> bool {
        let mut ahead = (0..).take_while(|ahead| *self.peek(*ahead) != Token::End);
        ahead.any(|ahead| self.is_at(ahead, "FLOW") && self.is_at(ahead + 1, "INSERT"))
    }

    /// A table that is neither streaming nor a view has a FLOW clause, or takes its rows from flows of their own.
    fn is_table_for_flows(&mut self) -> bool {
        let mark = self.mark();
        let is_bare = |p: &mut Self| {
            p.eat("IF NOT EXISTS");
            p.name().and_then(|_| p.table_clauses()).is_ok() && p.is_done()
        };
        let found = self.eat("TABLE") && (self.has_flow_clause() || is_bare(self));
        self.rewind(mark + usize::from(found));
        found
    }

    fn create(&mut self) -> Result<Statement> {
        self.eat_any(&["OR REFRESH", "OR REPLACE"]);
        self.eat_any(&["TEMPORARY", "TEMP", "PRIVATE"]);
        if self.eat("FLOW") {
            self.eat("IF NOT EXISTS");
            let name = self.name()?;
            self.after("COMMENT", Self::string)?;
            let follows = self.after("DEPENDS ON", |p| p.loose_list(Self::option_name))?.unwrap_or_default();
            self.expect("AS")?;
            return self.flow(Some(name), follows);
        }
        if self.eat("FUNCTION") {
            return self.function();
        } else if let Some(statement) = self.outside()? {
            return Ok(statement);
        }
        let plain = self.is_table_for_flows().then_some(&KINDS[0]);
        let Some((_, kind)) = plain.or_else(|| KINDS.iter().find(|(words, _)| self.eat(words))) else {
            let help =
                self.is_at(0, "TABLE").then(|| "write CREATE STREAMING TABLE or CREATE MATERIALIZED VIEW".to_owned());
            let error = self.expected::<Statement>(
                "STREAMING TABLE, MATERIALIZED VIEW, VIEW, FLOW, FUNCTION, CONNECTION, MIRROR or SINK",
            );
            return error.map_err(|error| if let Some(help) = help { error.with_help(help) } else { error });
        };
        self.eat("IF NOT EXISTS");
        let name = self.name()?;
        let table = self.table_clauses()?;
        let mark = self.mark();
        let mut once = false;
        let body = if self.eat_any(&["FLOW AUTO CDC", "FLOW APPLY CHANGES"]).is_some() {
            once = self.eat("ONCE");
            Some(self.apply_changes()?)
        } else if self.eat("FLOW INSERT") {
            once = self.eat("ONCE");
            Some(self.inserted(&name)?)
        } else if self.eat("FLOW REPLACE WHERE") {
            let condition = self.expr()?;
            self.expect("BY NAME")?;
            Some(Self::replacing(condition, self.query()?, &name))
        } else if self.eat("FLOW REPLACE") {
            let replace = self.replace()?;
            self.expect("BY NAME")?;
            Some(FlowBody::Replace(self.query()?, replace))
        } else if self.eat("AS") || self.is_query() {
            Some(FlowBody::Query(self.query()?))
        } else if *kind == DatasetKind::StreamingTable && self.is_done() {
            None
        } else {
            return self.expected("AS and a query");
        };
        let fingerprint = self.fingerprint(mark);
        Ok(Statement::Dataset(Box::new(CreateDataset {
            kind: *kind,
            name,
            table,
            body,
            once,
            text: self.so_far(),
            fingerprint,
        })))
    }

    /// From the words BY NAME on.
    fn inserted(&mut self, target: &Name) -> Result<FlowBody> {
        self.expect("BY NAME")?;
        if let Some(condition) = self.after("REPLACE WHERE", Self::expr)? {
            return Ok(Self::replacing(condition, self.query()?, target));
        }
        Ok(match self.after("REPLACE", Self::replace)? {
            Some(replace) => FlowBody::Replace(self.query()?, replace),
            None => FlowBody::Query(self.query()?),
        })
    }

    fn flow(&mut self, name: Option<Name>, follows: Vec<Name>) -> Result<Statement> {
        let mark = self.mark();
        let Some(verb) = self.eat_any(&["INSERT", "APPLY CHANGES", "AUTO CDC", "MERGE"]) else {
            return self.expected("INSERT, AUTO CDC, APPLY CHANGES or MERGE");
        };
        let mut once = self.eat("ONCE");
        let (target, body) = if verb == "MERGE" {
            let (target, source, merge) = self.merge()?;
            (target, FlowBody::Merge(source, Box::new(merge)))
        } else {
            self.expect("INTO")?;
            once |= !["BY", "FROM", "."].iter().any(|word| self.is_at(1, word)) && self.eat("ONCE");
            let target = self.name()?;
            let body = if verb == "INSERT" { self.inserted(&target)? } else { self.apply_changes()? };
            (target, body)
        };
        Ok(Statement::Flow(Box::new(CreateFlow {
            name,
            target,
            once,
            follows,
            body,
            text: self.so_far(),
            fingerprint: self.fingerprint(mark),
        })))
    }

    fn function(&mut self) -> Result<Statement> {
        let (start, mark) = (self.here(), self.mark());
        self.eat("IF NOT EXISTS");
        let name = self.name()?;
        let parameters = self.tuple(|p| {
            let parameter = (p.identifier()?, p.data_type()?, p.after("DEFAULT", Self::expr)?);
            p.after("COMMENT", Self::string).map(|_| parameter)
        })?;
        let (mut returns, mut columns) = (None, None);
        loop {
            let traits = ["LANGUAGE SQL", "DETERMINISTIC", "NOT DETERMINISTIC", "CONTAINS SQL", "READS SQL DATA"];
            if self.eat("RETURNS TABLE") {
                columns = Some(if self.is("(") {
                    self.tuple(|p| p.column(&mut TableClauses::default()))?
                } else {
                    Vec::new()
                });
            } else if self.eat("RETURNS") {
                returns = Some(self.data_type()?);
            } else if self.eat("LANGUAGE PYTHON") {
                let help = "define it in a Python file of the pipeline, and name it with spark.udf.register";
                return self.unsupported(&start, "LANGUAGE PYTHON").map_err(|error| error.with_help(help));
            } else if self.after("COMMENT", Self::string)?.is_none() && self.eat_any(&traits).is_none() {
                break;
            }
        }
        self.expect("RETURN")?;
        let body = match columns {
            Some(columns) => FunctionBody::Table(self.query()?, columns),
            None if self.is("SELECT") || self.is("WITH") => {
                let query = self.query()?;
                FunctionBody::Scalar(self.node(ExprKind::Subquery(query), &start)?, returns)
            }
            None => FunctionBody::Scalar(self.expr()?, returns),
        };
        Ok(Statement::Function(Box::new(CreateFunction {
            name,
            parameters,
            body,
            fingerprint: self.fingerprint(mark),
        })))
    }

    pub(super) fn table_clauses(&mut self) -> Result<TableClauses> {
        let mut table = TableClauses::default();
        if self.is("(") && !self.is_query() {
            self.parenthesised(|p| p.table_elements(&mut table))?;
        }
        loop {
            let start = self.here();
            let clauses = [
                "PARTITIONED BY",
                "CLUSTER BY AUTO",
                "CLUSTER BY NONE",
                "CLUSTER BY",
                "COMMENT",
                "TBLPROPERTIES",
                "LOCATION",
                "REFRESH POLICY",
                "USING DELTA",
                "SCHEDULE",
                "TRIGGER ON UPDATE",
                "WITH ROW FILTER",
            ];
            match self.eat_any(&clauses) {
                Some("PARTITIONED BY") => {
                    table.partitioned_by = self.tuple(|p| p.partition_column(&mut table.columns))?
                }
                Some("CLUSTER BY") => table.cluster_by = self.loose_list(Self::name)?,
                Some("COMMENT") => table.comment = Some(self.string()?),
                Some("TBLPROPERTIES") => table.properties.extend(self.properties()?),
                Some("LOCATION") => table.location = Some(self.string().map(|_| start)?),
                Some("REFRESH POLICY") => table.policy = self.policy()?,
                Some("SCHEDULE") => table.schedule = Some(self.schedule().map(|()| start)?),
                Some("TRIGGER ON UPDATE") => {
                    self.after("AT MOST EVERY INTERVAL", Self::interval)?;
                    table.schedule = Some(start);
                }
                Some(clause @ "WITH ROW FILTER") => return self.unsupported(&start, clause),
                Some(_) => {}
                None => return Ok(table),
            }
        }
    }

    fn schedule(&mut self) -> Result<()> {
        self.eat("REFRESH");
        if self.eat("CRON") {
            self.string()?;
            return self.after("AT TIME ZONE", Self::string).map(drop);
        }
        self.expect("EVERY")?;
        self.interval().map(drop)
    }

    fn policy(&mut self) -> Result<RefreshPolicy> {
        match self.eat_any(&["AUTO", "INCREMENTAL STRICT", "INCREMENTAL", "FULL"]) {
            Some("AUTO") => Ok(RefreshPolicy::Auto),
            Some("INCREMENTAL STRICT") => Ok(RefreshPolicy::Strict),
            Some("INCREMENTAL") => Ok(RefreshPolicy::Incremental),
            Some(_) => Ok(RefreshPolicy::Full),
            None => self.expected("AUTO, INCREMENTAL, INCREMENTAL STRICT or FULL"),
        }
    }

    /// A name, or a name and a type, which also declares the column.
    fn partition_column(&mut self, columns: &mut Vec<ColumnDef>) -> Result<Name> {
        let column = self.column(&mut TableClauses::default())?;
        let name = Name { parts: vec![column.name.clone()], span: column.span.clone() };
        if column.data_type.is_some() && !columns.is_empty() {
            columns.push(column);
        }
        Ok(name)
    }

    /// Columns and constraints. Databricks lets a constraint go without the comma before it, and a list end in one.
    fn table_elements(&mut self, table: &mut TableClauses) -> Result<()> {
        while !self.is(")") {
            if !self.constraint(table, None)? {
                let column = self.column(table)?;
                table.columns.push(column);
            }
            if !self.eat(",") && !self.is("CONSTRAINT") {
                break;
            }
        }
        Ok(())
    }

    pub(super) fn column(&mut self, table: &mut TableClauses) -> Result<ColumnDef> {
        let (span, name) = (self.here(), self.identifier()?);
        let options = ["COMMENT", "NOT", "GENERATED", "CONSTRAINT", "DEFAULT", "PRIMARY", "MASK"];
        let is_typed = matches!(self.peek(0), Token::Word(_)) && !options.iter().any(|word| self.is_at(0, word));
        let (is_sized, mark) = (["VARCHAR (", "CHAR (", "CHARACTER ("].iter().any(|start| self.is(start)), self.mark());
        let (data_type, facet) = is_typed.then(|| self.full_type()).transpose()?.unzip();
        let sized = is_sized.then(|| {
            self.text_since(mark).to_lowercase().replace(char::is_whitespace, "").replace("character", "char")
        });
        let mut column = ColumnDef {
            name,
            span,
            data_type,
            sized,
            facet: facet.unwrap_or_default(),
            not_null: false,
            comment: None,
            generated: None,
            default: None,
            identity: None,
        };
        loop {
            let start = self.here();
            match self.eat_any(&[
                "NOT NULL",
                "NULL",
                "COMMENT",
                "DEFAULT",
                "GENERATED ALWAYS AS",
                "GENERATED BY DEFAULT AS",
                "MASK",
            ]) {
                Some("NOT NULL") => column.not_null = true,
                Some("NULL") => {}
                Some("COMMENT") => column.comment = Some(self.string()?),
                Some("DEFAULT") => column.default = Some(self.written(Self::primary)?),
                Some("MASK") => return self.unsupported(&start, "a column MASK"),
                Some("GENERATED ALWAYS AS") if self.is("(") => {
                    column.generated = Some(self.parenthesised(|p| p.written(Self::expr))?);
                }
                Some(words) => column.identity = Some(self.identity(words == "GENERATED ALWAYS AS")?),
                None if self.constraint(table, Some(&column.name))? => {}
                None => return Ok(column),
            }
        }
    }

    fn identity(&mut self, always: bool) -> Result<Identity> {
        let start = self.here();
        self.expect("IDENTITY")?;
        let mut identity = Identity { start: 1, step: 1, always };
        if self.eat("(") {
            while let Some(word) = self.eat_any(&["START WITH", "INCREMENT BY"]) {
                *(if word == "START WITH" { &mut identity.start } else { &mut identity.step }) = self.integer()?;
            }
            self.expect(")")?;
        }
        if identity.step == 0 {
            Err(self.since(&start).error("an identity cannot increment by 0"))
        } else {
            Ok(identity)
        }
    }

    pub(super) fn written(&mut self, parse: impl FnOnce(&mut Self) -> Result<Expr>) -> Result<Written> {
        let mark = self.mark();
        let expr = parse(self)?;
        Ok(Written { expr, text: self.text_since(mark) })
    }

    /// Takes a constraint if one comes next. `column` is the column that it follows without a comma.
    fn constraint(&mut self, table: &mut TableClauses, column: Option<&str>) -> Result<bool> {
        let (start, mark) = (self.here(), self.mark());
        let name = self.after("CONSTRAINT", |p| p.identifier().or_else(|_| p.string()))?;
        let unnamed = |count: usize| name.clone().unwrap_or(format!("constraint_{}", count + 1));
        if self.is("EXPECT (") || self.is("CHECK (") {
            let is_check = self.identifier()?.eq_ignore_ascii_case("CHECK");
            let condition = self.parenthesised(|p| p.written(Self::expr))?;
            if is_check {
                table.checks.push((unnamed(table.checks.len()), condition));
                return Ok(true);
            }
            let name = unnamed(table.expectations.len());
            if table.expectations.iter().any(|other| other.name.eq_ignore_ascii_case(&name)) {
                return Err(start.error(format!("there are two expectations called `{name}`")));
            }
            let action = self.after("ON VIOLATION", Self::violation)?.unwrap_or(Violation::Warn);
            table.expectations.push(Expectation { name, condition, action });
        } else if self.key(column)?.is_some() {
            let text = self.text_since(mark);
            table.keys.push(column.map_or_else(|| text.clone(), |column| format!("`{column}` {text}")));
        } else if name.is_some() {
            return self.expected("EXPECT, CHECK, PRIMARY KEY or FOREIGN KEY");
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn violation(&mut self) -> Result<Violation> {
        match self.eat_any(&["DROP ROW", "FAIL UPDATE", "QUARANTINE"]) {
            Some("DROP ROW") => Ok(Violation::Drop),
            Some("FAIL UPDATE") => Ok(Violation::Fail),
            Some(_) => Ok(Violation::Quarantine),
            None => self.expected("DROP ROW, FAIL UPDATE or QUARANTINE"),
        }
    }

    pub(super) fn key(&mut self, column: Option<&str>) -> Result<Option<Key>> {
        let columns = |p: &mut Self| match p.is("(") {
            true => p.tuple(|p| p.name().map(|name| (name.to_string(), p.eat("TIMESERIES")).0)),
            false => Ok(Vec::new()),
        };
        if self.eat_any(&["PRIMARY KEY", "FOREIGN KEY"]).is_none() && !(column.is_some() && self.is("REFERENCES")) {
            return Ok(None);
        }
        let own = column.map(str::to_owned).into_iter().chain(columns(self)?).collect();
        let references = self.after("REFERENCES", |p| Ok((p.name()?, columns(p)?)))?;
        let options = [
            "NOT ENFORCED",
            "RELY",
            "NORELY",
            "DEFERRABLE",
            "INITIALLY DEFERRED",
            "ENABLE NOVALIDATE",
            "MATCH FULL",
            "ON UPDATE NO ACTION",
            "ON DELETE NO ACTION",
        ];
        while self.eat_any(&options).is_some() {}
        Ok(Some(Key { name: None, columns: own, references }))
    }
}
