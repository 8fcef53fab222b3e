//! The first pass: every file's statements, each with the names and settings that held where it stood.

use std::collections::BTreeSet;
use std::sync::Arc;

use alluvium_api::v1::{Definition, Saved, SourceFile};
use alluvium_core::{Error, Result};
use alluvium_syntax::*;
use indexmap::IndexMap;

use crate::connections::{Connection, Connections};
use crate::names::{Namespace, without_live};
use crate::{Faults, Settings, TableName};

/// The most SQL that one pipeline may have.
const MAX_BYTES: usize = 64 << 20;

#[derive(Debug, Clone, Default)]
pub(crate) struct Context {
    pub namespace: Namespace,
    pub settings: Settings,
    /// Set for one of the storage's views or functions, which take the settings of the query that uses them.
    pub saved: Option<Trust>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Trust {
    /// What it reads needs no right of the caller's.
    Given,
    Withheld,
}

impl TableName {
    /// The full name of what a statement calls `name`.
    pub fn qualified(name: &alluvium_syntax::Name, context: &Definition) -> Result<Self> {
        Context::new(context)?.namespace.qualify(name)
    }
}

impl Context {
    pub fn new(definition: &Definition) -> Result<Self> {
        let given = |name: &String| Some(name.clone()).filter(|name| !name.is_empty());
        Ok(Self {
            namespace: Namespace {
                catalog: given(&definition.default_catalog),
                schema: given(&definition.default_schema),
            },
            settings: Settings::from_configuration(&definition.configuration)?,
            saved: None,
        })
    }
}

pub(crate) struct Declared<T> {
    pub statement: Box<T>,
    pub context: Arc<Context>,
}

#[derive(Default)]
pub(crate) struct Declarations {
    pub datasets: IndexMap<TableName, Declared<CreateDataset>>,
    pub functions: IndexMap<TableName, Declared<CreateFunction>>,
    /// Those of the storage. The pipeline's own hide them.
    pub saved_views: IndexMap<TableName, Declared<CreateDataset>>,
    pub saved_functions: IndexMap<TableName, Declared<CreateFunction>>,
    pub flows: Vec<Declared<CreateFlow>>,
    pub connections: Connections,
    pub mirrors: Vec<Declared<CreateMirror>>,
    pub sinks: Vec<Declared<CreateSink>>,
    pub warnings: Vec<String>,
}

/// What SET and USE change as a file is read.
#[derive(Clone)]
struct Reading {
    parameters: Parameters,
    /// Handed from each cell's script to the next.
    strings: BTreeSet<String>,
    warnings: Vec<String>,
    context: Arc<Context>,
}

type Statements = Vec<(Statement, Arc<Context>)>;

impl Declarations {
    /// With `lenient`, parameters need no values, and a name may be defined twice, as in a folder of several pipelines.
    pub fn read(definition: &Definition, lenient: bool, faults: &mut Faults) -> Result<Self> {
        if definition.files.iter().map(|file| file.text.len()).sum::<usize>() > MAX_BYTES {
            return Err(Error::invalid("the pipeline has more than 64 MB of SQL").with_help("split it into several"));
        }
        let parameters = Parameters { values: definition.configuration.clone(), lenient };
        let start = Reading {
            parameters,
            strings: BTreeSet::new(),
            warnings: Vec::new(),
            context: Arc::new(Context::new(definition)?),
        };
        definition.mounts.values().try_for_each(|to| crate::credentials::check_address(to, &"a mount"))?;
        let warnings = definition.configuration.keys().filter_map(|key| Settings::warning(key)).collect();
        let mut declarations = Self { warnings, ..Self::default() };
        for file in &definition.files {
            let statements = declarations.read_file(file, start.clone(), faults);
            for (statement, context) in faults.take(crate::faults::ANY, statements)?.unwrap_or_default() {
                faults.take("", declarations.add(statement, context, definition, lenient))?;
            }
        }
        definition.saved.iter().try_for_each(|saved| declarations.add_saved(saved))?;
        Ok(declarations)
    }

    fn add_saved(&mut self, saved: &Saved) -> Result<()> {
        let (default_catalog, default_schema) = (saved.default_catalog.clone(), saved.default_schema.clone());
        let context = Context::new(&Definition { default_catalog, default_schema, ..Definition::default() })?;
        let trust = if saved.is_trusted && !saved.is_function { Trust::Given } else { Trust::Withheld };
        let (name, context) = (TableName::parse(&saved.name)?, Arc::new(Context { saved: Some(trust), ..context }));
        match Parser::fragment(&saved.name, &saved.sql, |parser| parser.definition(false))? {
            Statement::Dataset(statement) => drop(self.saved_views.insert(name, Declared { statement, context })),
            Statement::Function(statement) => drop(self.saved_functions.insert(name, Declared { statement, context })),
            _ => return Err(Error::invalid(format!("`{name}` is neither a view nor a function"))),
        }
        Ok(())
    }

    fn read_file(&mut self, file: &SourceFile, mut reading: Reading, faults: &mut Faults) -> Result<Statements> {
        let cells = cells(&file.path, &file.text);
        let is_notebook =
            cells.len() > 1 || file.text.trim_start_matches('\u{feff}').starts_with("-- Databricks notebook");
        let mut statements = Vec::new();
        for cell in cells {
            let script = Script::new(cell.text, cell.range)?;
            match cell.magic {
                Some((command, span)) if command == "sql" => match reading.cell(script, true, &mut Faults::default()) {
                    Ok(found) => statements.extend(found),
                    Err(error) => self.warnings.push(format!("{span}: skipped a %sql cell: {}", error.message)),
                },
                magic => {
                    let foreign = magic.filter(|(command, _)| !command.starts_with("md"));
                    let warning =
                        |(command, span)| format!("{span}: skipped a %{command} cell: only SQL cells are run");
                    self.warnings.extend(foreign.map(warning));
                    statements.extend(reading.cell(script, is_notebook, faults)?);
                }
            }
        }
        self.warnings.append(&mut reading.warnings);
        Ok(statements)
    }

    fn add(
        &mut self,
        statement: Statement,
        context: Arc<Context>,
        definition: &Definition,
        lenient: bool,
    ) -> Result<()> {
        let twice = |name: &Name, earlier: Option<Name>| match earlier.filter(|_| !lenient) {
            Some(earlier) => Err(name.span.error(format!("`{name}` is already defined at {}", earlier.span))),
            None => Ok(()),
        };
        match statement {
            Statement::Dataset(statement) => {
                let (name, key) = (statement.name.clone(), context.namespace.qualify(&statement.name)?);
                twice(
                    &name,
                    self.datasets.insert(key, Declared { statement, context }).map(|earlier| earlier.statement.name),
                )
            }
            Statement::Function(statement) => {
                let (name, key) = (statement.name.clone(), context.namespace.qualify(&statement.name)?);
                twice(
                    &name,
                    self.functions.insert(key, Declared { statement, context }).map(|earlier| earlier.statement.name),
                )
            }
            Statement::Flow(statement) => {
                self.flows.push(Declared { statement, context });
                Ok(())
            }
            Statement::Connection(statement) => {
                let connection = Connection::new(&statement, &definition.name)?;
                let earlier = self.connections.all.insert(connection.name.clone(), connection);
                twice(&statement.name, earlier.map(|earlier| Name { parts: Vec::new(), span: earlier.span }))
            }
            Statement::Mirror(statement) => {
                self.mirrors.push(Declared { statement, context });
                Ok(())
            }
            Statement::Sink(statement) => {
                self.sinks.push(Declared { statement, context });
                Ok(())
            }
            Statement::Inert(words, span) => {
                self.warnings.push(format!("{span}: skipped a {words} statement, which defines nothing in a pipeline"));
                Ok(())
            }
            Statement::UseCatalog(_) | Statement::UseSchema(_) => Ok(()),
        }
    }

    /// The full name of what `name` means where `context` holds. It need not be defined.
    pub fn full_name(&self, name: &Name, context: &Context) -> Result<TableName> {
        let qualified = context.namespace.qualify(name)?;
        if self.datasets.contains_key(&qualified) {
            return Ok(qualified);
        }
        // `LIVE.x` can only be a dataset of this pipeline, and a view belongs to no schema.
        let is_live = without_live(name).len() < name.parts.len();
        let suffix = format!(".{}", without_live(name).join(".").to_lowercase());
        let mut found = self.datasets.iter().filter(|(known, declared)| {
            format!(".{known}").ends_with(&suffix) && (is_live || declared.statement.kind == DatasetKind::View)
        });
        Ok(match (found.next(), found.next()) {
            (Some((only, _)), None) => only.clone(),
            _ => qualified,
        })
    }
}

impl Reading {
    fn cell(&mut self, mut script: Script, is_notebook: bool, faults: &mut Faults) -> Result<Statements> {
        let mut statements = Vec::new();
        script.strings.clone_from(&self.strings);
        loop {
            if let Some((key, value, span)) = script.assignment(&self.parameters)? {
                let Some(value) = value else { continue };
                self.strings.clone_from(&script.strings);
                crate::credentials::check_setting(&key, &value, &span)?;
                self.warnings.extend(Settings::warning(&key).map(|warning| format!("{span}: {warning}")));
                Arc::make_mut(&mut self.context).settings.set(&key, &value).map_err(|error| span.blame(error))?;
                self.parameters.values.insert(key, value);
                continue;
            }
            let Some(mut parser) = script.statement(&self.parameters)? else { return Ok(statements) };
            let parsed = parser.definition(is_notebook);
            let subject = parsed.is_err().then(|| parser.subject()).flatten().unwrap_or_default();
            let Some(statement) = faults.take(&subject, parsed)? else { continue };
            match statement {
                Statement::UseCatalog(name) => {
                    Arc::make_mut(&mut self.context).namespace.catalog = Some(name.to_string())
                }
                Statement::UseSchema(Name { mut parts, .. }) => {
                    let namespace = &mut Arc::make_mut(&mut self.context).namespace;
                    namespace.schema = parts.pop();
                    namespace.catalog = parts.pop().or(namespace.catalog.take());
                }
                statement => statements.push((statement, self.context.clone())),
            }
        }
    }
}
