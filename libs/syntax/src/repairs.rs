//! Parsing the statements that load, copy and repair tables.

use alluvium_core::Result;

use crate::lexer::Token;
use crate::*;

impl Parser {
    /// What follows ERASE FROM.
    pub(super) fn erase(&mut self) -> Result<Command> {
        let tables = if self.eat("ALL TABLES") { Vec::new() } else { self.list(Self::name)? };
        self.expect("WHERE")?;
        let condition = self.written(Self::expr)?;
        Ok(Command::Erase(Box::new(Erase { tables, condition, dry_run: self.eat("DRY RUN") })))
    }

    /// What follows the new table's name, if it is a clone.
    pub(super) fn clone_of(&mut self, replace: bool, if_absent: bool) -> Result<Option<Verb>> {
        let Some(words) = self.eat_any(&["SHALLOW CLONE", "DEEP CLONE", "CLONE"]) else { return Ok(None) };
        let name = self.name()?;
        let is_path =
            matches!(&name.parts[..], [format, path] if format.eq_ignore_ascii_case("delta") && path.contains('/'));
        let source = Reference { is_path, ..self.at_version(name)? };
        let properties = self.after("TBLPROPERTIES", Self::properties)?.unwrap_or_default();
        Ok(Some(Verb::Clone { source, is_shallow: words.starts_with("SHALLOW"), properties, replace, if_absent }))
    }

    /// What follows ALTER TABLE and the name, if it is one of these.
    pub(super) fn repair(&mut self, table: &Name) -> Result<Option<Verb>> {
        let Some(words) = self.eat_any(&["RENAME TO", "RELOAD FILE", "RESET CHECKPOINT", "MOVE CHECKPOINT"]) else {
            return Ok(None);
        };
        Ok(Some(match words {
            "RENAME TO" => Verb::Rename(self.name()?),
            "RELOAD FILE" => Verb::Reload(self.string()?),
            _ => {
                let flow = self.after("OF FLOW", Self::name)?;
                let to = if words.starts_with("RESET") { Standpoint::Start } else { self.standpoint(table)? };
                Verb::MoveCheckpoint { flow, to }
            }
        }))
    }

    fn standpoint(&mut self, table: &Name) -> Result<Standpoint> {
        self.expect("TO")?;
        match self.eat_any(&["LATEST", "STARTING VERSION"]) {
            Some("LATEST") => Ok(Standpoint::Source(None)),
            Some(_) => Ok(Standpoint::Source(Some(self.integer()?))),
            None => match self.at_version(table.clone())? {
                Reference { as_of: None, .. } => {
                    self.expected("LATEST, STARTING VERSION, VERSION AS OF or TIMESTAMP AS OF")
                }
                earlier => Ok(Standpoint::Earlier(Box::new(earlier))),
            },
        }
    }

    /// What follows COPY INTO.
    pub(super) fn copy_into(&mut self) -> Result<Command> {
        let table = self.name()?;
        let columns = if self.is("(") { self.tuple(Self::name)? } else { Vec::new() };
        let by_position = self.eat("BY POSITION");
        self.expect("FROM")?;
        let (select, span, mut path) = self.files_to_copy()?;
        self.expect("FILEFORMAT")?;
        self.eat("=");
        let format = self.option_name()?.to_string().to_lowercase();
        let (mut files, mut options, mut flags) = (Vec::new(), Vec::new(), Vec::new());
        while let Some(word) = self.eat_any(&["FILES", "PATTERN", "FORMAT_OPTIONS", "COPY_OPTIONS"]) {
            self.eat("=");
            match word {
                "FILES" => files = self.parenthesised(|p| p.list(Self::string))?,
                "PATTERN" => path = format!("{}/{}", path.trim_end_matches('/'), self.string()?),
                "FORMAT_OPTIONS" => options = self.properties()?,
                _ => flags = self.properties()?,
            }
        }
        let is = |key: &Name, name: &str| key.to_string().eq_ignore_ascii_case(name);
        if let Some((key, _)) = flags.iter().find(|(key, _)| !is(key, "force") && !is(key, "mergeSchema")) {
            return Err(key
                .span
                .error(format!("`{key}` is no option of COPY INTO"))
                .with_help("use force or mergeSchema"));
        }
        let is_on = |pairs: &[(Name, Expr)], name: &str| match pairs.iter().rfind(|(key, _)| is(key, name)) {
            Some((_, value)) => quantities::parse_flag(name, &constant::text(value)?),
            None => Ok(false),
        };
        let has_names = select.is_some() || format != "csv" || is_on(&options, "header")?;
        let over = |select: &str, format: &str, options: Vec<(Name, Expr)>| {
            let mut query = Self::fragment("COPY INTO", &format!("{select} FROM files"), Self::query)?;
            let name = Name { parts: vec![format.to_owned(), path.clone()], span: span.clone() };
            let files = Reference { is_path: true, options, ..Reference::new(name) };
            if let Body::Select(select) = &mut *query.body {
                select.from = Some(Relation::new(RelationKind::Named(files), span.clone()));
            }
            Ok::<_, alluvium_core::Error>(query)
        };
        let chooses = |(key, _): &&(Name, Expr)| CHOOSING.iter().any(|name| is(key, name));
        let listing = over("SELECT path", "binaryFile", options.iter().filter(chooses).cloned().collect())?;
        let insert = Insert {
            overwrite: false,
            evolve_schema: is_on(&flags, "mergeSchema")?,
            by_name: has_names && columns.is_empty() && !by_position,
            columns,
            query: over(select.as_deref().unwrap_or("SELECT *"), &format, options.clone())?,
            replacing: None,
        };
        let copy = CopyInto { insert, listing, files, force: is_on(&flags, "force")? };
        Ok(Command::On(table, Box::new(Verb::CopyInto(Box::new(copy)))))
    }

    /// `'path'`, or `(SELECT .. FROM 'path')`. Gives the text before that FROM, and the path with its place.
    fn files_to_copy(&mut self) -> Result<(Option<String>, Span, String)> {
        if !self.eat("(") {
            return Ok((None, self.here(), self.string()?));
        }
        let mark = self.mark();
        let is_end = |p: &Self| {
            p.is_at(0, "FROM") && matches!(p.peek(1), Token::String(_)) && p.is_at(2, ")") && p.is_at(3, "FILEFORMAT")
        };
        while !is_end(self) {
            if self.is_done() {
                self.rewind(mark);
                return self.expected("SELECT .. FROM 'path'), and then FILEFORMAT");
            }
            self.advance();
        }
        let select = self.text_since(mark);
        self.advance();
        let found = (Some(select), self.here(), self.string()?);
        self.expect(")").map(|()| found)
    }

    /// A flow with REPLACE WHERE is a MERGE that matches nothing. It takes the query's rows that meet the condition.
    pub(super) fn replacing(condition: Expr, query: Query, target: &Name) -> FlowBody {
        let span = condition.span.clone();
        let alias = Some(Alias { name: target.parts.clone(), columns: Vec::new() });
        let mut rows = Query::all_of(Relation { alias, ..Relation::of_query(query) });
        if let Body::Select(select) = &mut *rows.body {
            select.filter = Some(condition.clone());
        }
        let clause = |when, condition, action| MergeClause { when, condition, action, span: span.clone() };
        let clauses = vec![
            clause(Matching::SourceOnly, None, MergeAction::Star(Vec::new())),
            clause(Matching::TargetOnly, Some(condition), MergeAction::Delete),
        ];
        let on = Expr::literal(Literal::Boolean(false), span);
        let merge = Merge { target_alias: target.parts.clone(), evolve_schema: true, replaces: true, on, clauses };
        FlowBody::Merge(Relation::of_query(rows), Box::new(merge))
    }
}

/// The options that say which files are read, or with which credentials.
const CHOOSING: &[&str] = &[
    "pathGlobFilter",
    "fileNamePattern",
    "recursiveFileLookup",
    "modifiedAfter",
    "modifiedBefore",
    "requireMarker",
    "region",
    "endpoint",
    "awsAccessKey",
    "awsSecretKey",
    "awsSessionToken",
    "roleArn",
    "roleExternalId",
    "roleSessionName",
    "stsEndpoint",
];
