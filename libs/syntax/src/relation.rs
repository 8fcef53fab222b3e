//! The FROM clause: tables, streams, table functions, joins, LATERAL VIEW and PIVOT.

use alluvium_core::Result;

use crate::lexer::Token;
use crate::*;

/// The formats that can be written as ``format.`path` ``.
const PATH_FORMATS: &[&str] = &["avro", "binaryfile", "csv", "delta", "json", "orc", "parquet", "text", "xml"];

/// After the source of APPLY CHANGES these start a clause, and are not an alias.
const CDC_CLAUSES: &[&str] =
    &["KEYS (", "SEQUENCE BY", "APPLY AS", "IGNORE NULL", "STORED AS", "TRACK HISTORY", "VERSION BY", "COLUMNS"];

const JOINS: &[(&str, JoinKind)] = &[
    ("JOIN", JoinKind::Inner),
    ("INNER JOIN", JoinKind::Inner),
    ("CROSS JOIN", JoinKind::Inner),
    ("LEFT JOIN", JoinKind::Left),
    ("LEFT OUTER JOIN", JoinKind::Left),
    ("RIGHT JOIN", JoinKind::Right),
    ("RIGHT OUTER JOIN", JoinKind::Right),
    ("FULL JOIN", JoinKind::Full),
    ("FULL OUTER JOIN", JoinKind::Full),
    ("SEMI JOIN", JoinKind::Semi),
    ("LEFT SEMI JOIN", JoinKind::Semi),
    ("ANTI JOIN", JoinKind::Anti),
    ("LEFT ANTI JOIN", JoinKind::Anti),
];

impl Parser {
    pub(super) fn from(&mut self) -> Result<Relation> {
        let (start, first) = (self.here(), self.relation()?);
        self.joins(first, &start)
    }

    /// The joins, lateral views and pivots that follow a relation.
    pub(super) fn joins(&mut self, mut input: Relation, start: &crate::Span) -> Result<Relation> {
        for _ in 0..MAX_NESTING {
            let natural = self.eat("NATURAL");
            let kind = if let Some((_, kind)) = JOINS.iter().find(|(words, _)| self.eat(words)) {
                let right = self.relation()?;
                let on = if natural { JoinOn::Natural } else { self.join_on()? };
                RelationKind::Join { left: input, right, kind: *kind, on }
            } else if natural {
                return self.expected("JOIN");
            } else if self.eat(",") {
                RelationKind::Join { left: input, right: self.relation()?, kind: JoinKind::Inner, on: JoinOn::Nothing }
            } else if self.eat("LATERAL VIEW") {
                self.lateral_view(input)?
            } else if self.eat("PIVOT") {
                self.parenthesised(|p| p.pivot(input))?
            } else if self.eat("UNPIVOT") {
                let keep_nulls = self.eat_any(&["INCLUDE NULLS", "EXCLUDE NULLS"]) == Some("INCLUDE NULLS");
                self.parenthesised(|p| p.unpivot(input, keep_nulls))?
            } else {
                return Ok(input);
            };
            input = Relation::new(kind, self.since(start));
            if matches!(*input.kind, RelationKind::Pivot { .. } | RelationKind::Unpivot { .. }) {
                input.alias = self.alias()?;
            }
        }
        Err(self.too_deep(MAX_NESTING))
    }

    fn join_on(&mut self) -> Result<JoinOn> {
        Ok(match self.eat_any(&["ON", "USING"]) {
            Some("ON") => JoinOn::Condition(self.expr()?),
            Some(_) => JoinOn::Using(self.parenthesised(|p| p.list(Self::name))?),
            None => JoinOn::Nothing,
        })
    }

    fn lateral_view(&mut self, input: Relation) -> Result<RelationKind> {
        let outer = self.eat("OUTER");
        let function = self.name()?;
        let call = self.call(&function)?;
        let name = if self.is_bare_alias() { vec![self.identifier()?] } else { Vec::new() };
        let has_columns = self.eat("AS") || self.is_bare_alias();
        let columns = if has_columns { self.list(Self::identifier)? } else { Vec::new() };
        Ok(RelationKind::LateralView { input, call, outer, alias: Alias { name, columns } })
    }

    fn pivot(&mut self, input: Relation) -> Result<RelationKind> {
        let aggregates = self.list(Self::item)?;
        self.expect("FOR")?;
        let key = self.primary()?;
        self.expect("IN")?;
        Ok(RelationKind::Pivot { input, aggregates, key, values: self.parenthesised(|p| p.list(Self::item))? })
    }

    fn unpivot(&mut self, input: Relation, keep_nulls: bool) -> Result<RelationKind> {
        let values = self.loose_list(Self::identifier)?;
        self.expect("FOR")?;
        let name = self.identifier()?;
        self.expect("IN")?;
        let set = |p: &mut Self| {
            let columns = if p.is("(") { p.tuple(Self::name)? } else { vec![p.name()?] };
            let label = match p.eat("AS") || p.is_bare_alias() {
                true => p.identifier().or_else(|_| p.string())?,
                false => columns.iter().filter_map(|column| column.parts.last().cloned()).collect::<Vec<_>>().join("_"),
            };
            Ok((columns, label))
        };
        Ok(RelationKind::Unpivot { input, values, name, sets: self.parenthesised(|p| p.list(set))?, keep_nulls })
    }

    /// One table, stream, function or subquery, with its alias.
    pub(super) fn relation(&mut self) -> Result<Relation> {
        let lateral = self.eat("LATERAL");
        let is_stream = self.is("STREAM") && (self.is_at(1, "(") || self.starts_name(1));
        let mut relation = if is_stream {
            self.advance();
            let mut inner = self.nested(Self::relation_body)?;
            inner.stream()?;
            inner
        } else {
            self.relation_body()?
        };
        if let RelationKind::Query { lateral: flag, .. } = &mut *relation.kind {
            *flag = lateral;
        }
        self.modifiers(&mut relation)?;
        if self.eat("TABLESAMPLE") {
            relation = self.sample(relation)?;
        }
        if let Some(alias) = self.alias()? {
            relation.alias = Some(alias);
            self.modifiers(&mut relation)?;
        }
        relation.unqualify_watermark();
        if self.eat("TABLESAMPLE") { self.sample(relation) } else { Ok(relation) }
    }

    /// What follows TABLESAMPLE. Spark keeps a row if the next random number is below the share, which `rand` does too.
    pub(super) fn sample(&mut self, input: Relation) -> Result<Relation> {
        let (start, mut select) = (self.here(), crate::pipe::passing_on(input));
        let number = |text: &str| Expr::literal(Literal::Number(text.to_owned()), start.clone());
        let (mut limit, mut share) = (None, None);
        self.parenthesised(|p| {
            let is_bucket = p.eat("BUCKET");
            let amount = p.expr()?;
            match p.eat_any(if is_bucket { &["OUT OF"] } else { &["PERCENT", "ROWS"] }) {
                Some("ROWS") => limit = Some(amount),
                Some("PERCENT") => share = Some(vec![amount, number("100D")]),
                Some(_) => share = Some(vec![amount, p.expr()?]),
                None => return p.expected("PERCENT, ROWS or BUCKET x OUT OF y"),
            }
            Ok(())
        })?;
        let seed = self.after("REPEATABLE", |p| p.parenthesised(Self::expr))?;
        let call = |name, args| Expr::call(name, args, self.since(&start));
        select.filter = share.map(|share| call("<", vec![call("rand", seed.into_iter().collect()), call("/", share)]));
        Ok(Relation::of_query(Query { limit, ..super::pipe::query_of(select, self.since(&start)) }))
    }

    fn starts_name(&mut self, ahead: usize) -> bool {
        let mark = self.mark();
        self.rewind(mark + ahead);
        let found = self.is_bare_alias() || self.is_at(1, ".");
        self.rewind(mark);
        found
    }

    fn relation_body(&mut self) -> Result<Relation> {
        let start = self.here();
        if self.is_subquery() {
            return Ok(Relation::of_query(self.parenthesised(Self::query)?));
        }
        if self.is("(") {
            return self.parenthesised(Self::from);
        }
        if self.eat("VALUES") {
            let row = |p: &mut Self| {
                let is_tuple = p.is("(");
                let value = p.expr()?;
                Ok(match *value.kind {
                    ExprKind::Call(call) if is_tuple && call.name == "struct" && call.args.len() > 1 => call.args,
                    _ => vec![value],
                })
            };
            return Ok(Relation::of_query(Query::new(Body::Values(self.list(row)?), self.since(&start))));
        }
        if !self.is_bare_alias()
            && !self.is_at(1, ".")
            && !self.is_at(1, "(")
            && !matches!(self.peek(0), Token::Word(_))
        {
            return self.expected("a table, a function or a subquery");
        }
        let is_format = PATH_FORMATS.iter().any(|format| self.is_at(0, format));
        let is_path =
            is_format && self.is_at(1, ".") && matches!(self.peek(2), Token::Quoted(_)) && !self.is_at(3, ".");
        let mut reference = Reference { is_path, ..Reference::new(self.name()?) };
        if self.is("(") {
            reference.call = Some(self.call(&reference.name)?);
        }
        Ok(Relation::new(RelationKind::Named(reference), self.since(&start)))
    }

    /// Options, time travel and watermarks.
    fn modifiers(&mut self, relation: &mut Relation) -> Result<()> {
        let RelationKind::Named(reference) = &mut *relation.kind else { return Ok(()) };
        loop {
            if self.is("WITH (") {
                self.advance();
                reference.options.extend(self.properties()?);
            } else if self.eat_any(&["VERSION AS OF", "FOR VERSION AS OF", "FOR SYSTEM_VERSION AS OF"]).is_some() {
                reference.as_of = Some(AsOf::Version(self.primary()?));
            } else if self.eat_any(&["TIMESTAMP AS OF", "FOR TIMESTAMP AS OF", "FOR SYSTEM_TIME AS OF"]).is_some() {
                reference.as_of = Some(AsOf::Timestamp(self.expr()?));
            } else if self.eat("@") {
                let start = self.here();
                let word = self.advance().sql();
                let version =
                    word.strip_prefix(['v', 'V']).ok_or_else(|| start.error("expected a version, like @v3"))?;
                reference.as_of = Some(AsOf::Version(Expr::literal(Literal::Number(version.to_owned()), start)));
            } else if self.eat("WATERMARK") {
                let column = self.name()?;
                self.expect("DELAY OF INTERVAL")?;
                reference.watermark = Some((column, self.interval()?));
            } else {
                return Ok(());
            }
        }
    }

    pub(super) fn alias(&mut self) -> Result<Option<Alias>> {
        if !self.eat("AS") && (!self.is_bare_alias() || CDC_CLAUSES.iter().any(|clause| self.is(clause))) {
            return Ok(None);
        }
        let name = vec![self.identifier()?];
        let columns = if self.is("(") { self.tuple(Self::identifier)? } else { Vec::new() };
        Ok(Some(Alias { name, columns }))
    }

    /// `(key = value, ...)`. The `=` may be missing, a bare word is a string, and a key alone is true.
    pub(super) fn properties(&mut self) -> Result<Vec<(Name, Expr)>> {
        self.tuple(|p| {
            let start = p.here();
            let key = match p.peek(0).clone() {
                Token::String(key) => {
                    p.advance();
                    Name { parts: vec![key], span: start }
                }
                _ => p.name()?,
            };
            if p.eat_any(&["=", "=>"]).is_none() && (p.is(",") || p.is(")")) {
                return Ok((key, Expr::string("true", p.here())));
            }
            let value = p.expr()?;
            Ok(match &*value.kind {
                ExprKind::Column(parts) => (key, Expr::string(parts.join("."), value.span)),
                _ => (key, value),
            })
        })
    }

    /// The name of an option, bare or in quotes.
    pub(super) fn option_name(&mut self) -> Result<Name> {
        let span = self.here();
        if matches!(self.peek(0), Token::String(_)) {
            Ok(Name { parts: vec![self.string()?], span })
        } else {
            self.name()
        }
    }
}

impl Relation {
    /// A watermark's column is looked for in the source itself, where the relation's name or alias means nothing.
    fn unqualify_watermark(&mut self) {
        let RelationKind::Named(Reference { name, watermark: Some((column, _)), .. }) = &mut *self.kind else { return };
        let own = self.alias.as_ref().map_or(&name.parts, |alias| &alias.name).last();
        if column.parts.len() > 1 && own.is_some_and(|own| own.eq_ignore_ascii_case(&column.parts[0])) {
            column.parts.remove(0);
        }
    }

    /// Reads this relation as a stream. For a subquery with no stream in it, that means the first table that it reads.
    pub fn stream(&mut self) -> Result<()> {
        struct Marker {
            mark: bool,
            found: bool,
        }
        impl Walker for Marker {
            fn relation(&mut self, relation: &mut Relation) -> Result<()> {
                if let RelationKind::Named(reference) = &mut *relation.kind {
                    reference.stream |= self.mark && !self.found;
                    self.found |= reference.stream || reference.name.to_string().eq_ignore_ascii_case("cloud_files");
                }
                relation.descend(self)
            }
        }
        let mut search = Marker { mark: false, found: false };
        search.relation(self)?;
        Marker { mark: !search.found, found: false }.relation(self)
    }
}
