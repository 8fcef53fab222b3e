//! Replaces every name in a query: CTEs, views and SQL functions by their bodies, and the rest by numbered sources.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use alluvium_api::v1::Definition;
use alluvium_core::{Error, Result, did_you_mean, rows};
use alluvium_syntax::constant::{self, Piece, Value};
use alluvium_syntax::*;
use itertools::Itertools;
use twox_hash::XxHash3_64;

use crate::connections;
use crate::declarations::{Context, Declarations, Declared, Trust};
use crate::names::without_live;
use crate::source::{self, Origin, Source, TableRef};
use crate::{Settings, TableName, python};

/// A CTE or view is copied for each use, so a few lines can stand for a vast query.
const MAX_NODES: usize = 500_000;

/// The depth of a query with all its views and functions written out.
const MAX_EXPANDED_DEPTH: usize = 600;

/// A query that needs nothing but its sources.
#[derive(Debug, Clone)]
pub struct Resolved {
    pub query: Query,
    pub sources: Vec<Source>,
    pub settings: Settings,
    pub names: Names,
}

/// What a query names, as far as rights and the storage's views and functions are concerned.
#[derive(Debug, Clone, Default)]
pub struct Names {
    /// The numbers of the sources that the caller needs the right to read. Those behind a trusted view are not among them.
    pub sources: BTreeSet<usize>,
    /// The same for the storage's views.
    pub views: BTreeSet<TableName>,
    pub has_unknown_call: bool,
}

/// Resolves a query that is no part of a pipeline. `definition` gives its mounts, configuration, views and functions.
pub fn resolve_alone(query: Query, definition: &Definition) -> Result<Resolved> {
    let declarations = Declarations::read(definition, false, &mut crate::Faults::default())?;
    Resolver::new(&declarations, definition, Arc::new(Context::new(definition)?))
        .finish(query)
        .map(|(resolved, _)| resolved)
}

pub(crate) struct Resolver<'a> {
    declarations: &'a Declarations,
    definition: &'a Definition,
    context: Arc<Context>,
    /// The CTEs in scope, innermost last.
    ctes: Vec<Cte>,
    /// For each recursive CTE that has been written out, whether it has read itself.
    recursions: Vec<bool>,
    /// The views and functions that are being written out, outermost first.
    expanding: Vec<TableName>,
    sources: Vec<Source>,
    /// The fingerprints of the views and functions that were used.
    used: Vec<u8>,
    calls_python: bool,
    names: Names,
    nodes: usize,
    depth: usize,
}

impl<'a> Resolver<'a> {
    pub fn new(declarations: &'a Declarations, definition: &'a Definition, context: Arc<Context>) -> Self {
        let (ctes, recursions, expanding, sources, used, calls_python, names, nodes, depth) = Default::default();
        Self {
            declarations,
            definition,
            context,
            ctes,
            recursions,
            expanding,
            sources,
            used,
            calls_python,
            names,
            nodes,
            depth,
        }
    }

    /// Also returns a fingerprint of the views, functions and settings that the query rests on.
    pub fn finish(mut self, mut query: Query) -> Result<(Resolved, u64)> {
        self.query(&mut query)?;
        let (ansi, time_zone) = self.context.settings.semantics();
        self.used.extend(time_zone.bytes().chain([u8::from(ansi)]));
        let settings = Settings { calls_python: self.calls_python, ..self.context.settings.clone() };
        let resolved = Resolved { query, sources: self.sources, settings, names: self.names };
        Ok((resolved, XxHash3_64::oneshot(&self.used)))
    }

    fn enter(&mut self, span: &Span, visit: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.nodes += 1;
        self.depth += 1;
        if self.nodes > MAX_NODES || self.depth > MAX_EXPANDED_DEPTH {
            let error =
                span.error("the query is too large or too deep once its views, CTEs and functions are written out");
            return Err(error.with_help("store a step of it as a materialized view"));
        }
        visit(self)?;
        self.depth -= 1;
        Ok(())
    }

    /// Resolves the body of a view or function, where its own names hold and not the caller's.
    fn expand(
        &mut self,
        name: &TableName,
        at: &Span,
        context: &Arc<Context>,
        visit: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if let Some(first) = self.expanding.iter().position(|outer| outer == name) {
            return Err(at.blame(cycle(&self.expanding[first..])));
        }
        let own = context
            .saved
            .map(|_| Arc::new(Context { settings: self.context.settings.clone(), ..Context::clone(context) }));
        let context = own.as_ref().unwrap_or(context);
        if context.settings.semantics() != self.context.settings.semantics() {
            let error = at.error(format!("`{name}` is defined with another time zone or ANSI mode than this query"));
            return Err(error.with_help("use the same SET statements in both files, or pass the setting with --set"));
        }
        self.expanding.push(name.clone());
        let outer = (std::mem::replace(&mut self.context, context.clone()), std::mem::take(&mut self.ctes));
        visit(self)?;
        (self.context, self.ctes) = outer;
        self.expanding.pop();
        Ok(())
    }

    fn named(&mut self, reference: Reference) -> Result<Relation> {
        let span = reference.name.span.clone();
        if let Some(call) = &reference.call {
            return self.table_function(call.clone(), &reference);
        }
        if reference.is_path {
            return self.source(source::path(&reference, self.definition)?, &reference, Vec::new());
        }
        let is_cte =
            |cte: &Cte| matches!(&reference.name.parts[..], [only] if rows::same_name(only, &cte.alias.name[0]));
        if let Some(index) = self.ctes.iter().rposition(is_cte) {
            return self.cte(index, &reference);
        }
        if let [schema, table] = &reference.name.parts[..]
            && schema.eq_ignore_ascii_case("system")
        {
            return self.source(Origin::System(table.to_lowercase()), &reference, reference.name.parts.clone());
        }
        if let [catalog @ .., schema, table] = &reference.name.parts[..]
            && schema.eq_ignore_ascii_case("information_schema")
        {
            let name = format!("information_schema {table} {}", catalog.join(".")).to_lowercase();
            return self.source(Origin::System(name), &reference, reference.name.parts.clone());
        }
        let name = self.declarations.full_name(&reference.name, &self.context)?;
        let mut qualifier: Vec<_> = name.as_str().split('.').map(str::to_owned).collect();
        if without_live(&reference.name).len() < reference.name.parts.len() {
            qualifier = reference.name.parts.clone();
        }
        let is_replaced = stand_in(self.definition, &format!("table {name}"))?.is_some();
        let (own, saved) = (self.declarations.datasets.get(&name), &self.declarations.saved_views);
        let saved = (own.is_none() && !saved.is_empty())
            .then(|| name.spellings().iter().find_map(|name| saved.get(name)))
            .flatten();
        if saved.is_some() && self.needs_rights() {
            self.names.views.insert(name.clone());
        }
        match own.or(saved).filter(|_| !is_replaced) {
            Some(Declared { statement: view, context }) if view.kind == DatasetKind::View => {
                let Some(FlowBody::Query(query)) = &view.body else { return Err(span.error("a view needs a query")) };
                let columns = view.table.columns.iter().map(|column| column.name.clone()).collect();
                let alias = Alias { name: qualifier.clone(), columns };
                let mut body = Relation { alias: Some(alias), ..Relation::of_query(query.clone()) };
                if !view.table.expectations.is_empty() {
                    let (view, expectations) = (name.to_string(), view.table.expectations.clone());
                    body = Relation::new(RelationKind::Checked { input: body, view, expectations }, span.clone());
                }
                self.used.extend(view.fingerprint.to_le_bytes());
                self.expand(&name, &span, context, |resolver| resolver.body(&mut body, &reference))?;
                Ok(body)
            }
            _ => self.source(source::table(TableRef::Named(name), &reference)?, &reference, qualifier),
        }
    }

    fn needs_rights(&self) -> bool {
        self.context.saved != Some(Trust::Given)
    }

    /// Writes out the CTE at this place among those in scope. While that is done, the number of a recursive one is set.
    fn cte(&mut self, index: usize, reference: &Reference) -> Result<Relation> {
        let Cte { alias, mut query } = self.ctes[index].clone();
        if let Some(recursion) = query.recursion.as_ref().filter(|recursion| recursion.number > 0) {
            self.recursions[recursion.number - 1] = true;
            let own = Relation::new(RelationKind::LastLevel(recursion.number), reference.name.span.clone());
            return Ok(Relation { alias: Some(alias), ..own });
        }
        // As a stream it has other rows than it has elsewhere.
        query.uses = query.uses.filter(|_| !reference.stream);
        query.uses.iter().for_each(|uses| _ = uses.fetch_add(1, Ordering::Relaxed));
        let hidden = self.ctes.split_off(index);
        if let Some(recursion) = &mut query.recursion {
            self.recursions.push(false);
            recursion.number = self.recursions.len();
            self.ctes.push(Cte { alias: alias.clone(), query: query.clone() });
        }
        let mut body = Relation { alias: Some(alias), ..Relation::of_query(query) };
        self.body(&mut body, reference)?;
        if let RelationKind::Query { query, .. } = &mut *body.kind {
            query.recursion.take_if(|recursion| !self.recursions[recursion.number - 1]);
        }
        self.ctes.truncate(index);
        self.ctes.extend(hidden);
        Ok(body)
    }

    /// Resolves the query that a CTE or view stands for.
    fn body(&mut self, body: &mut Relation, reference: &Reference) -> Result<()> {
        if !reference.options.is_empty() || reference.as_of.is_some() || reference.watermark.is_some() {
            let error = reference
                .name
                .span
                .error(format!("`{}` is a view, so it takes no options, version or watermark", reference.name));
            return Err(error.with_help("put them on the table that the view reads"));
        }
        if reference.stream {
            body.stream()?;
        }
        self.relation(body)
    }

    fn table_function(&mut self, mut call: Call, reference: &Reference) -> Result<Relation> {
        let span = reference.name.span.clone();
        if source::FUNCTIONS.contains(&call.name.as_str()) {
            let reference = Reference { stream: reference.stream || call.name == "cloud_files", ..reference.clone() };
            return self.source(source::function(&call, &reference, self.definition)?, &reference, vec![call.name]);
        }
        if connections::FUNCTIONS.contains(&call.name.as_str()) && self.function(&call, &span).is_none() {
            return self.source(self.declarations.connections.function(&call, reference)?, reference, vec![call.name]);
        }
        if let Some(source) = python::find(self.definition, &call.name, true) {
            self.used.extend(source.digest.bytes());
            return self.source(Origin::Python(python::PythonSource::new(source.clone())?), reference, Vec::new());
        }
        if call.name == "event_log" && self.function(&call, &span).is_none() {
            return self.source(self.event_log(&call, &span)?, reference, vec![call.name]);
        }
        if let (DESCRIPTION, [text]) = (call.name.as_str(), &call.args[..]) {
            return self.source(Origin::System(format!("statement {}", constant::text(text)?)), reference, Vec::new());
        }
        if call.name == "list_files" {
            let columns = "SELECT path, length AS size, modificationTime AS modification_time FROM files";
            let mut query = Parser::fragment("list_files", columns, Parser::query)?;
            let is_recursive = |(name, _): &mut (Name, Expr)| name.to_string().eq_ignore_ascii_case("recursive");
            let recursive =
                call.named.extract_if(.., is_recursive).last().map(|(_, value)| constant::text(&value)).transpose()?;
            let option = |name: &str, value: &str| {
                (Name { parts: vec![name.to_owned()], span: span.clone() }, Expr::string(value, span.clone()))
            };
            call.named.extend([
                option("format", "binaryFile"),
                option("recursiveFileLookup", recursive.as_deref().unwrap_or("false")),
            ]);
            let files = self.table_function(Call { name: "read_files".to_owned(), ..call }, reference)?;
            if let alluvium_syntax::Body::Select(select) = &mut *query.body {
                select.from = Some(files);
            }
            return Ok(Relation::of_query(query));
        }
        if call.name == "table_changes" || call.name == "table_changes_by_path" {
            let [table, from, to @ ..] = &call.args[..] else {
                return Err(
                    span.error("table_changes takes a table's name, a first version or time, and perhaps a last")
                );
            };
            let written = constant::text(table)?;
            let table = if call.name == "table_changes" {
                TableRef::Named(
                    self.declarations.full_name(&Parser::fragment("name", &written, Parser::name)?, &self.context)?,
                )
            } else {
                crate::credentials::check_address(&written, &span)?;
                TableRef::Path(written.clone(), crate::paths::locate(&written, self.definition))
            };
            let origin =
                Origin::Changes { table, from: source::point(from)?, to: to.first().map(source::point).transpose()? };
            return self.source(origin, &Reference::new(reference.name.clone()), Vec::new());
        }
        call.args
            .iter_mut()
            .chain(call.named.iter_mut().map(|(_, value)| value))
            .try_for_each(|value| self.expr(value))?;
        let Some((name, function)) = self.function(&call, &span) else {
            if let Some(help) = did_you_mean(&call.name, source::FUNCTIONS.iter().chain(&connections::FUNCTIONS)) {
                return Err(span.error(format!("the table function `{}` is not supported", call.name)).with_help(help));
            }
            return Ok(Relation::new(RelationKind::Generator(call), span));
        };
        let FunctionBody::Table(query, columns) = &function.statement.body else {
            return Err(span.error(format!("`{}` returns a value, not a table", call.name)));
        };
        let mut query = typed(query.clone(), columns);
        let mut arguments = bind_arguments(&function.statement, call, &span)?;
        self.expand(name, &span, &function.context, |resolver| {
            arguments.iter_mut().try_for_each(|argument| resolver.expr(&mut argument.value))?;
            resolver.query(&mut query)
        })?;
        Ok(Relation::new(RelationKind::Query { query, lateral: true, arguments }, span))
    }

    /// `event_log()`, `event_log('pipeline')` or `event_log(TABLE(name))`.
    fn event_log(&self, call: &Call, span: &Span) -> Result<Origin> {
        let wrong = || span.error("event_log takes a pipeline's name in quotes, TABLE(name), or nothing");
        let of = match &call.args[..] {
            _ if !call.named.is_empty() => return Err(wrong()),
            [] => String::new(),
            [only] => match &*only.kind {
                ExprKind::Call(Call { name, args, .. }) if name == "table" && args.len() == 1 => {
                    let ExprKind::Column(parts) = &*args[0].kind else { return Err(wrong()) };
                    let name = Name { parts: parts.clone(), span: only.span.clone() };
                    format!(" table {}", self.declarations.full_name(&name, &self.context)?)
                }
                _ => format!(" pipeline {}", constant::text(only)?),
            },
            _ => return Err(wrong()),
        };
        Ok(Origin::System(format!("event_log{of}")))
    }

    fn function(&mut self, call: &Call, span: &Span) -> Option<(&'a TableName, &'a Declared<CreateFunction>)> {
        let (functions, saved) = (&self.declarations.functions, &self.declarations.saved_functions);
        let is_unknown = call.name.starts_with(char::is_alphanumeric)
            && !call.name.contains(' ')
            && !alluvium_syntax::is_built_in(&call.name);
        self.names.has_unknown_call |= is_unknown;
        if functions.is_empty() && saved.is_empty() {
            return None;
        }
        let name = Name { parts: call.name.split('.').map(str::to_owned).collect(), span: span.clone() };
        let exact = self.context.namespace.qualify(&name).ok().and_then(|name| functions.get_key_value(&name));
        let suffix = format!(".{}", without_live(&name).join("."));
        // One of another schema is found by its last name, unless a built-in function has that.
        let elsewhere = || functions.iter().find(|(known, _)| format!(".{known}").ends_with(&suffix));
        let stored = || {
            self.context.namespace.qualify(&name).ok()?.spellings().iter().find_map(|name| saved.get_key_value(name))
        };
        let found =
            exact.or_else(|| elsewhere().or_else(stored).filter(|_| !alluvium_syntax::is_built_in(&call.name)))?;
        self.used.extend(found.1.statement.fingerprint.to_le_bytes());
        Some(found)
    }

    fn source(&mut self, mut origin: Origin, reference: &Reference, qualifier: Vec<String>) -> Result<Relation> {
        let span = reference.name.span.clone();
        if let Origin::Files(files) = &mut origin {
            files.take_defaults(&self.context.settings);
        }
        let mut source = Source {
            stream: reference.stream,
            watermark: reference.watermark.clone(),
            ..Source::new(origin, span.clone())
        };
        if let Some(name) = stand_in(self.definition, &source.key())? {
            source.stream |= matches!(
                source.origin,
                Origin::Broker(..) | Origin::Database(crate::Database { read: crate::Read::Events, .. })
            );
            source.origin = Origin::Table { table: TableRef::Named(name), options: Default::default(), as_of: None };
        }
        if source.watermark.is_some() && !source.stream {
            return Err(span.error("only a stream can have a WATERMARK").with_help("add STREAM"));
        }
        let known =
            self.sources.iter().position(|known| known.origin == source.origin && known.stream == source.stream);
        let index = known.unwrap_or_else(|| {
            self.sources.push(source);
            self.sources.len() - 1
        });
        if self.needs_rights() {
            self.names.sources.insert(index);
        }
        let alias = Some(Alias { name: qualifier, columns: Vec::new() });
        Ok(Relation { alias, ..Relation::new(RelationKind::Source(index), span) })
    }
}

impl Walker for Resolver<'_> {
    fn query(&mut self, query: &mut Query) -> Result<()> {
        let outer = self.ctes.len();
        query.ctes.iter_mut().for_each(|cte| cte.query.uses = Some(Arc::default()));
        self.ctes.append(&mut query.ctes);
        self.enter(&query.span.clone(), |resolver| query.descend(resolver))?;
        self.ctes.truncate(outer);
        Ok(())
    }

    fn relation(&mut self, relation: &mut Relation) -> Result<()> {
        self.enter(&relation.span.clone(), |resolver| {
            let RelationKind::Named(reference) = &*relation.kind else { return relation.descend(resolver) };
            let mut resolved = resolver.named(reference.clone())?;
            if let Some(mut alias) = relation.alias.take() {
                let declared = resolved.alias.take().unwrap_or_default().columns;
                alias.columns = if alias.columns.is_empty() { declared } else { alias.columns };
                resolved.alias = Some(alias);
            }
            *relation = resolved;
            Ok(())
        })
    }

    fn expr(&mut self, expr: &mut Expr) -> Result<()> {
        let span = expr.span.clone();
        self.enter(&span, |resolver| {
            expr.descend(resolver)?;
            if let ExprKind::Literal(Literal::String(text)) = &*expr.kind {
                reveal(expr, &Value::with_secrets(text));
                return Ok(());
            }
            if let ExprKind::Call(call) = &mut *expr.kind
                && let Some(function) = python::find(resolver.definition, &call.name, false)
            {
                resolver.used.extend(function.digest.bytes());
                // Columns are named after it, and it must not pass for a built-in function of its name.
                (call.name, call.python) = (format!("{} ", function.label), Some(python::unpack(function)?));
                resolver.calls_python = true;
                return Ok(());
            }
            let ExprKind::Call(call) = &*expr.kind else { return Ok(()) };
            if call.name == "from_avro" {
                check_addresses(&mut expr.clone())?;
            }
            if let Some(name) = resolver.context.namespace.current(&call.name).filter(|_| call.args.is_empty()) {
                *expr.kind = ExprKind::Literal(Literal::String(name.to_owned()));
                return Ok(());
            }
            let Some((name, function)) = resolver.function(call, &span) else { return Ok(()) };
            let FunctionBody::Scalar(body, returns) = &function.statement.body else {
                return Err(span.error(format!("`{}` returns a table, so it belongs in FROM", call.name)));
            };
            let (mut body, arguments) = (body.clone(), bind_arguments(&function.statement, call.clone(), &span)?);
            resolver.expand(name, &span, &function.context, |resolver| resolver.expr(&mut body))?;
            *expr.kind = ExprKind::Inlined { name: call.name.clone(), arguments, body, returns: returns.clone() };
            Ok(())
        })
    }
}

/// The table that a test has in place of the source with this key.
fn stand_in(definition: &Definition, key: &str) -> Result<Option<TableName>> {
    definition.trial.as_ref().and_then(|trial| trial.stand_ins.get(key)).map(|name| TableName::parse(name)).transpose()
}

/// Makes a call of `secret` of each `{{secrets/scope/key}}` in a string.
fn reveal(expr: &mut Expr, value: &Value) {
    let span = expr.span.clone();
    let text = |text: &String| Expr::literal(Literal::String(text.clone()), span.clone());
    let call = |name: &str, args| {
        Expr::new(ExprKind::Call(Call { name: name.to_owned(), args, ..Call::default() }), span.clone())
    };
    let piece = |piece: &Piece| match piece {
        Piece::Text(part) => text(part),
        Piece::Secret { scope, key } => call("secret", vec![text(scope), text(key)]),
    };
    if value.text().is_none() {
        *expr = call("concat", value.0.iter().map(piece).collect());
    }
}

fn check_addresses(expr: &mut Expr) -> Result<()> {
    if let ExprKind::Literal(Literal::String(text)) = &*expr.kind {
        crate::credentials::check_address(text, &expr.span)?;
    }
    expr.children().into_iter().try_for_each(check_addresses)
}

fn bind_arguments(function: &CreateFunction, call: Call, span: &Span) -> Result<Vec<Binding>> {
    let is_parameter =
        |key: &Name| function.parameters.iter().any(|(name, ..)| rows::same_name(name, &key.to_string()));
    let has_clauses = call.distinct || call.filter.is_some() || call.over.is_some() || !call.within_group.is_empty();
    if has_clauses
        || call.args.len() > function.parameters.len()
        || !call.named.iter().all(|(key, _)| is_parameter(key))
    {
        let names: Vec<_> = function.parameters.iter().map(|(name, ..)| name.as_str()).collect();
        return Err(span.error(format!("the call does not fit `{}({})`", function.name, names.join(", "))));
    }
    let mut positional = call.args.into_iter();
    let bind = |(name, data_type, default): &(String, _, Option<Expr>)| {
        let named = || {
            call.named.iter().find(|(key, _)| rows::same_name(name, &key.to_string())).map(|(_, value)| value.clone())
        };
        let value = positional.next().or_else(named).or_else(|| default.clone());
        let value = value.ok_or_else(|| span.error(format!("`{}` needs a value for `{name}`", function.name)))?;
        Ok(Binding { name: name.clone(), data_type: Clone::clone(data_type), value })
    };
    function.parameters.iter().map(bind).collect()
}

/// Gives a query the names and types of `RETURNS TABLE (...)`.
fn typed(query: Query, columns: &[ColumnDef]) -> Query {
    if columns.is_empty() {
        return query;
    }
    let item = |column: &ColumnDef| {
        let mut value = Expr::new(ExprKind::Column(vec![column.name.clone()]), column.span.clone());
        if let Some(to) = column.data_type.clone() {
            value =
                Expr::new(ExprKind::Cast { value, to, facet: Default::default(), or_null: false }, column.span.clone());
        }
        Item { value, aliases: vec![column.name.clone()] }
    };
    let alias = Alias { name: Vec::new(), columns: columns.iter().map(|column| column.name.clone()).collect() };
    let span = query.span.clone();
    let from = Some(Relation { alias: Some(alias), ..Relation::of_query(query) });
    Query::new(
        Body::Select(Box::new(Select { items: columns.iter().map(item).collect(), from, ..Select::default() })),
        span,
    )
}

pub(crate) fn cycle(names: &[TableName]) -> Error {
    let path = names.iter().chain(names.first()).join(" -> ");
    Error::invalid(format!("these datasets form a cycle: {path}"))
        .with_help("a dataset cannot read itself, even through others")
}
