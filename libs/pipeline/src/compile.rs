//! From declarations to tables and flows, refusing what could not run.

use std::sync::Arc;

use alluvium_api::v1::Definition;
use alluvium_core::{Error, Result, did_you_mean};
use alluvium_syntax::*;
use alluvium_syntax::{Call, ExprKind, Item, Relation, RelationKind, VERSION_COLUMN, VERSION_FUNCTIONS};
use indexmap::IndexMap;
use itertools::Itertools;

use crate::declarations::{Context, Declarations, Declared};
use crate::options::SNAPSHOT;
use crate::resolve::Resolver;
use crate::unknown::Unknown;
use crate::{
    Action, Database, Faults, Flow, FlowKeys, Origin, Pipeline, Read, Table, TableName, graph, mirrors, sinks, staging,
};

const MAX_TABLES: usize = 2000;

/// Checks what can be checked in each statement alone, with no data and no parameter values. Returns the warnings.
pub fn check_syntax(definition: &Definition, faults: &mut Faults) -> Result<Vec<String>> {
    let declarations = Declarations::read(definition, true, faults)?;
    let mut nothing = Declarations::default();
    nothing.connections.are_assumed = true;
    for mirror in &declarations.mirrors {
        faults.take("", mirrors::tables(&nothing, definition, mirror))?;
    }
    for sink in &declarations.sinks {
        faults.take("", sinks::table(&nothing, definition, sink))?;
    }
    let check_body = |body: &FlowBody, context: &Arc<Context>| {
        let (query, mut action) = match body.clone() {
            FlowBody::Query(query) | FlowBody::Replace(query, _) => (query, Action::Append),
            FlowBody::Changes(source, clauses) => (Query::all_of(source), Action::ApplyChanges(clauses)),
            FlowBody::Merge(source, merge) => (Query::all_of(source), Action::Merge(merge)),
        };
        let mut resolver = Resolver::new(&nothing, definition, context.clone());
        for expr in action.expressions() {
            resolver.expr(expr).and_then(|()| Unknown(&declarations).expr(expr))?;
        }
        Unknown(&declarations).query(&mut resolver.finish(query)?.0.query)
    };
    for Declared { statement, context } in declarations.datasets.values() {
        faults.take("", statement.body.iter().try_for_each(|body| check_body(body, context)))?;
        faults.take("", crate::properties::of(&statement.table.properties))?;
        for mut rule in statement.table.expectations.clone() {
            let resolved = Resolver::new(&nothing, definition, context.clone()).expr(&mut rule.condition.expr);
            faults.take("", resolved.and_then(|()| Unknown(&declarations).expr(&mut rule.condition.expr)))?;
        }
    }
    for Declared { statement, context } in &declarations.flows {
        faults.take("", check_body(&statement.body, context))?;
    }
    Ok(declarations.warnings)
}

pub fn compile(definition: &Definition) -> Result<Pipeline> {
    compile_with_keys(definition, &FlowKeys::new())
}

/// `keys` are what [`Table::flow_keys`] has found in the lake.
pub fn compile_with_keys(definition: &Definition, keys: &FlowKeys) -> Result<Pipeline> {
    compile_despite(definition, keys, &mut Faults::default())
}

/// If `faults` collects mistakes, the pipeline lacks the statements that have one.
pub fn compile_despite(definition: &Definition, keys: &FlowKeys, faults: &mut Faults) -> Result<Pipeline> {
    let declarations = Declarations::read(definition, false, faults)?;
    let mut compiler = Compiler { definition, declarations: &declarations, warnings: declarations.warnings.clone() };
    let (mut tables, mut views) = (IndexMap::new(), Vec::new());
    for (name, Declared { statement, context }) in &declarations.datasets {
        match (&statement.body, statement.kind) {
            (Some(FlowBody::Query(query)), DatasetKind::View) => {
                let view = check_view(statement).and_then(|()| compiler.resolver(context).finish(query.clone()));
                views.extend(faults.take("", view)?.map(|(view, _)| (name.clone(), view)));
            }
            _ => {
                let table = faults.take(name.as_str(), compiler.table(name, statement, context))?;
                tables.extend(table.map(|table| (name.clone(), table)));
            }
        }
    }
    let mirrored =
        declarations.mirrors.iter().map(|mirror| mirrors::tables(&declarations, definition, mirror)).flatten_ok();
    for table in mirrored.chain(declarations.sinks.iter().map(|sink| sinks::table(&declarations, definition, sink))) {
        faults.take(crate::faults::ANY, table.and_then(|table| mirrors::add(&mut tables, &declarations, table)))?;
    }
    let mut dependants = Vec::new();
    for Declared { statement, context } in &declarations.flows {
        let target = declarations.full_name(&statement.target, context)?;
        if faults.hides(&target) && !tables.contains_key(&target) {
            continue;
        }
        let Some(table) = faults.take("", compiler.target(&mut tables, &statement.target, context))? else { continue };
        let name = statement.name.as_ref().map_or(table.name.to_string(), |name| name.to_string().to_lowercase());
        let span = statement.name.as_ref().unwrap_or(&statement.target).span.clone();
        let flow = compiler.flow(
            Heading { name, span, once: statement.once, fingerprint: statement.fingerprint },
            &statement.body,
            table,
            context,
        );
        let Some(flow) = faults.take(target.as_str(), flow)? else { continue };
        table.flows.push(flow);
        table.statements.push(statement.text.clone());
        let (name, place) = (table.name.clone(), table.flows.len() - 1);
        dependants.extend(tables.get_index_of(&name).map(|table| (table, place, &statement.follows[..])));
    }
    let mut tables: Vec<_> = tables.into_values().collect();
    faults.take("", crate::follows::link(&mut tables, dependants))?;
    faults.take("", sinks::finish(&mut tables))?;
    faults.take("", check_queues(&tables))?;
    let mut staged = Vec::new();
    for table in &mut tables {
        let added =
            compiler.check_flows(table).and_then(|()| table.take_keys(keys)).and_then(|()| staging::stage(table));
        staged.extend(faults.take(table.name.as_str(), added)?.unwrap_or_default());
    }
    tables.extend(staged);
    tables.extend(mirrors::journals(&declarations, definition, &tables));
    faults.take("", check_names(&tables))?;
    let pipeline =
        Pipeline { name: definition.name.clone(), tables: graph::sort(tables)?, views, warnings: compiler.warnings };
    if pipeline.finds_tables() && !faults.errors.is_empty() {
        faults.distrust(crate::faults::ANY);
    }
    match &definition.trial {
        Some(trial) => crate::trial::cut(pipeline, trial),
        None => Ok(pipeline),
    }
}

struct Compiler<'a> {
    definition: &'a Definition,
    declarations: &'a Declarations,
    warnings: Vec<String>,
}

struct Heading {
    name: String,
    span: Span,
    once: bool,
    fingerprint: u64,
}

impl<'a> Compiler<'a> {
    fn resolver(&self, context: &Arc<Context>) -> Resolver<'a> {
        Resolver::new(self.declarations, self.definition, context.clone())
    }

    fn table(&mut self, name: &TableName, dataset: &CreateDataset, context: &Arc<Context>) -> Result<Table> {
        let (mut clauses, span) = (dataset.table.clone(), dataset.name.span.clone());
        if name.is_reserved() {
            return Err(span.error(format!("`{name}` is in a schema that Alluvium keeps for itself")));
        }
        if let Some(at) = &clauses.location {
            self.warnings
                .push(format!("{at}: LOCATION is not followed; `{name}` is kept in the storage like every table"));
        }
        if let Some(at) = &clauses.schedule {
            self.warnings.push(format!("{at}: this schedule is not followed; `{name}` is updated with its pipeline"));
        }
        let mut resolver = self.resolver(context);
        let generated =
            clauses.columns.iter_mut().flat_map(|column| column.generated.iter_mut().chain(&mut column.default));
        let conditions = clauses.expectations.iter_mut().map(|rule| &mut rule.condition);
        generated.chain(conditions).try_for_each(|written| resolve_row_expression(&mut resolver, &mut written.expr))?;

        let properties = crate::properties::of(&clauses.properties)?.or(&context.settings.properties);
        let unknown =
            |(key, _): &(Name, Expr)| Some(format!("{}: {}", key.span, crate::properties::warning(&key.to_string())?));
        self.warnings.extend(clauses.properties.iter().filter_map(unknown));
        let mut table = Table {
            name: name.clone(),
            kind: dataset.kind,
            span: span.clone(),
            statements: vec![dataset.text.clone()],
            clauses,
            properties,
            flows: Vec::new(),
            upstream: Default::default(),
            follows: Default::default(),
            former_names: Vec::new(),
            quarantine_is_taken: self.declarations.datasets.contains_key(&name.quarantine()),
        };
        if let Some(body) = &dataset.body {
            let heading =
                Heading { name: name.to_string(), span, once: dataset.once, fingerprint: dataset.fingerprint };
            table.flows.push(self.flow(heading, body, &table, context)?);
        }
        Ok(table)
    }

    fn target<'t>(
        &self,
        tables: &'t mut IndexMap<TableName, Table>,
        target: &Name,
        context: &Context,
    ) -> Result<&'t mut Table> {
        let name = self.declarations.full_name(target, context)?;
        let help = did_you_mean(name.as_str(), tables.keys().map(TableName::as_str));
        match tables.get_mut(&name) {
            Some(table) if table.flows.iter().any(|flow| matches!(flow.action, Action::Mirror { .. })) => {
                Err(target.span.error(format!("`{target}` is a mirror, so it has only the rows of its database")))
            }
            Some(table) if table.kind == DatasetKind::StreamingTable => Ok(table),
            None if !self.declarations.datasets.contains_key(&name) => {
                let error = target.span.error(format!("the pipeline does not define the target `{target}`"));
                Err(error.with_help(help.unwrap_or(format!("add CREATE STREAMING TABLE {target};"))))
            }
            _ => Err(target.span.error(format!("`{target}` is a view, but a flow's target must be a streaming table"))),
        }
    }

    fn flow(&mut self, heading: Heading, body: &FlowBody, table: &Table, context: &Arc<Context>) -> Result<Flow> {
        let Heading { name, span, once, fingerprint } = heading;
        let (query, mut action) = match body.clone() {
            FlowBody::Query(query) if table.kind == DatasetKind::MaterializedView => {
                (query, Action::Refresh(table.clauses.policy))
            }
            _ if table.kind != DatasetKind::StreamingTable => {
                return Err(span.error("only a streaming table can take changes"));
            }
            FlowBody::Query(query) => (query, Action::Append),
            FlowBody::Replace(query, replace) => (query, Action::Replace(replace)),
            FlowBody::Changes(mut source, cdc) => {
                if !cdc.from_snapshot && !once {
                    source.stream()?;
                }
                let mut query = Query::all_of(source);
                if let Some((items, next)) = query.select_list().zip(cdc.next_version.as_ref()) {
                    let current = Call { name: VERSION_FUNCTIONS[0].to_owned(), ..Call::default() };
                    let current = Query::all_of(Relation::new(RelationKind::Generator(current), next.span.clone()));
                    let value = Expr::new(ExprKind::Subquery(current), next.span.clone());
                    items.push(Item { value, aliases: vec![VERSION_COLUMN.to_owned()] });
                }
                (query, Action::ApplyChanges(cdc))
            }
            FlowBody::Merge(source, mut merge) => {
                merge.evolve_schema |= context.settings.evolves_schemas;
                (Query::all_of(source), Action::Merge(merge))
            }
        };
        let mut resolver = self.resolver(context);
        action.expressions().into_iter().try_for_each(|expr| resolve_row_expression(&mut resolver, expr))?;
        if let Action::ApplyChanges(cdc) = &mut action {
            cdc.next_version.iter_mut().try_for_each(|next| resolver.query(next))?;
        }
        let (mut input, rests_on) = resolver.finish(query)?;

        let is_snapshot = matches!(&action, Action::ApplyChanges(cdc) if cdc.from_snapshot);
        let reads_whole = is_snapshot || matches!(action, Action::Refresh(_));
        let replaces = matches!(&action, Action::Merge(merge) if merge.replaces);
        if let Some(stream) = input.sources.iter().find(|source| replaces && source.stream) {
            let error =
                stream.span.error("REPLACE WHERE computes its rows anew, and a stream would give only the latest");
            return Err(error.with_help("leave STREAM out"));
        }
        let reads_whole = reads_whole || replaces;
        for source in &mut input.sources {
            let has_stream_options = matches!(&source.origin, Origin::Table { options, .. } if !options.0.is_empty());
            let is_endless =
                matches!(source.origin, Origin::Broker(..) | Origin::Database(Database { read: Read::Events, .. }));
            if matches!(source.origin, Origin::System(_)) {
                return Err(source
                    .span
                    .error("a pipeline cannot read the system tables")
                    .with_help("query them with `alluvium sql`"));
            } else if reads_whole && (has_stream_options || source.watermark.is_some() || is_endless) {
                return Err(source
                    .span
                    .error("this can only be read as a stream")
                    .with_help("read it into a streaming table"));
            } else if is_endless {
                source.stream = true;
            }
            source.stream &= !reads_whole;
            if let Origin::Files(files) = &mut source.origin
                && (is_snapshot || (once && !source.stream))
            {
                let has_versions = matches!(&action, Action::ApplyChanges(cdc) if cdc.version_by.is_some());
                files
                    .options
                    .0
                    .insert(SNAPSHOT.to_owned(), if has_versions { "versions" } else { "whole" }.to_owned().into());
            }
        }
        if !reads_whole && !once && !input.sources.iter().any(|source| source.stream) {
            let at = input.sources.first().map_or(&span, |source| &source.span);
            let error = at.error(format!("`{name}` feeds a streaming table, but its query reads no stream"));
            return Err(error.with_help("write STREAM before the source, or make it a materialized view"));
        }
        let twins =
            input.sources.iter().filter(|source| source.stream).map(|source| source.key()).duplicates().collect_vec();
        input.sources.iter_mut().for_each(|source| source.has_twin = source.stream && twins.contains(&source.key()));
        let streams = input.sources.iter().filter(|source| source.stream);
        if let Some(second) = streams.duplicates_by(|source| source.key()).next() {
            let error = second.span.error("one flow streams this source twice, with different options");
            return Err(error.with_help("use one flow for each"));
        }
        let reads = input.sources.iter().map(|source| (source.key(), source.stream)).sorted().collect();
        Ok(Flow { reads, once, fingerprint: fingerprint ^ rests_on, ..Flow::unwritten(name, span, input, action) })
    }

    fn check_flows(&mut self, table: &Table) -> Result<()> {
        let Some(first) = table.flows.first() else { return Ok(()) };
        if let Some(second) = table.flows.iter().duplicates_by(|flow| &flow.name).next() {
            let error = second.span.error(format!("`{}` has two flows called `{}`", table.name, second.name));
            return Err(error.with_help("give each its own name: CREATE FLOW name AS ..."));
        }
        if let Some(flow) =
            table.flows.iter().find(|flow| matches!(flow.action, Action::Replace(_)) && table.flows.len() > 1)
        {
            return Err(flow.span.error(format!("a flow with REPLACE USING must be the only one of `{}`", table.name)));
        }
        let shape = |flow: &Flow| match &flow.action {
            Action::ApplyChanges(cdc) => {
                Some((cdc.keys.iter().map(|key| key.to_string().to_lowercase()).sorted().collect_vec(), cdc.history))
            }
            _ => None,
        };
        match table.flows.iter().find(|flow| shape(flow) != shape(first)) {
            Some(other) => Err(other.span.error(format!(
                "the flows `{}` and `{}` cannot share `{}`: if one is APPLY CHANGES, all must be, with the same KEYS and SCD type",
                first.name, other.name, table.name
            ))),
            None => Ok(()),
        }
    }
}

impl Action {
    fn expressions(&mut self) -> Vec<&mut Expr> {
        match self {
            Action::ApplyChanges(cdc) => {
                [&mut cdc.sequence, &mut cdc.filter, &mut cdc.delete_when, &mut cdc.truncate_when]
                    .into_iter()
                    .flatten()
                    .collect()
            }
            Action::Merge(merge) => {
                let mut found = vec![&mut merge.on];
                for clause in &mut merge.clauses {
                    found.extend(&mut clause.condition);
                    if let MergeAction::Assign(pairs) = &mut clause.action {
                        found.extend(pairs.iter_mut().map(|(_, value)| value));
                    }
                }
                found
            }
            _ => Vec::new(),
        }
    }
}

/// Resolves an expression that is computed from one row, and so cannot read a table.
fn resolve_row_expression(resolver: &mut Resolver, expr: &mut Expr) -> Result<()> {
    struct NoSubquery;
    impl Walker for NoSubquery {
        fn query(&mut self, query: &mut Query) -> Result<()> {
            Err(query
                .span
                .error("a subquery cannot be used here")
                .with_help("compute it as a column of the flow's query"))
        }
    }
    resolver.expr(expr)?;
    NoSubquery.expr(expr)
}

fn check_view(view: &CreateDataset) -> Result<()> {
    match view.table.expectations.iter().find(|rule| rule.action == Violation::Quarantine) {
        Some(rule) => Err(rule
            .condition
            .expr
            .span
            .error("a view has no table to quarantine rows from")
            .with_help("put the rule on a table")),
        None => Ok(()),
    }
}

/// Each reader of a queue deletes the messages that it is given, so the other would never see them.
fn check_queues(tables: &[Table]) -> Result<()> {
    let sources = tables.iter().flat_map(|table| &table.flows).flat_map(|flow| &flow.input.sources);
    match sources.filter(|source| source.queue().is_some()).duplicates_by(|source| source.queue()).next() {
        Some(second) => Err(second
            .span
            .error("another flow reads the same queue, and each would take the other's messages")
            .with_help("give every flow a queue of its own; SNS can copy a bucket's events to several")),
        None => Ok(()),
    }
}

fn check_names(tables: &[Table]) -> Result<()> {
    if tables.len() > MAX_TABLES {
        return Err(Error::invalid(format!("a pipeline may have {MAX_TABLES} tables at the most"))
            .with_help("split it into several"));
    }
    let names = tables
        .iter()
        .flat_map(|table| table.quarantine().into_iter().chain([table.name.clone()]).map(move |name| (name, table)));
    let by_folder = names.sorted_by_cached_key(|(name, _)| name.as_str().replace('.', "\0"));
    for ((outer, other), (inner, table)) in by_folder.tuple_windows() {
        if inner == outer && inner.is_staging() {
            let error = table
                .span
                .error("a new table has the name and the source that a renamed one had, so both need one hidden table");
            return Err(
                error.with_help("give the new table's flow a name of its own: CREATE FLOW name AS INSERT INTO ..")
            );
        } else if inner == outer {
            let (taken, owner) = if table.name == inner { (table, other) } else { (other, table) };
            return Err(taken
                .span
                .error(format!("`{inner}` is where `{}` keeps its bad rows", owner.name))
                .with_help("choose another name"));
        } else if inner.is_inside(&outer) {
            return Err(table
                .span
                .error(format!("the folder of `{inner}` would lie inside that of `{outer}`"))
                .with_help("rename one of them"));
        }
    }
    Ok(())
}
