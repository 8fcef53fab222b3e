//! A table's Delta metadata, from what the pipeline declares, what the table has, and what a query gives.

use std::sync::Arc;

use alluvium_api::v1;
use alluvium_core::{Error, Result, did_you_mean, rows};
use alluvium_delta::schema::{self, Column, Fit};
use alluvium_delta::{Layout, Leeway, Metadata, Part, Shape};
use alluvium_flow::position::FlowState;
use alluvium_flow::state::State;
use alluvium_flow::{Change, Isolation};
use alluvium_pipeline::{Flow, Source, Table};
use alluvium_sql::{Bound, lineage};
use alluvium_syntax::{ColumnDef, Name};
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use futures::TryStreamExt;
use itertools::Itertools;

use crate::read::intake::has_option;
use crate::{FlowJob, Job, Mode, Outcome, Prepared};

const FULL_REFRESH: &str = "undo the edit, or rebuild the table with --full-refresh";
/// The property that holds the primary and foreign keys, which inform and are not enforced.
const KEYS: &str = "alluvium.keys";

/// The table as it must be to take a batch.
pub struct Declared {
    pub shape: Arc<Shape>,
    pub state: State,
    /// A column has a wider type than the table's files, which [`Self::widen`] must rewrite before any row is written.
    pub widened: bool,
}

impl Declared {
    /// `incoming` are the columns that the batch has for the table.
    pub fn new(job: &FlowJob, incoming: &Schema, mode: Mode) -> Result<Self> {
        let current = job.snapshot.as_ref().map(|snapshot| &*snapshot.shape);
        let mut fields = incoming.fields().to_vec();
        // Columns keep their places when a source gives them in another order.
        if let Some(current) =
            current.filter(|_| job.before.fingerprint == job.flow().fingerprint && mode == Mode::Replace)
            && fields.iter().all(|field| rows::position(current.schema.fields(), field.name()).is_some())
        {
            fields.sort_by_cached_key(|field| rows::position(current.schema.fields(), field.name()));
        }
        let leeway = crate::leeway(job.dataset(), job.flow(), Some(&job.before), None);
        Self::of(job.dataset(), current, &job.checkpoint.state, &Schema::new(fields), mode, leeway)
    }

    /// For a query whose rows are appended.
    pub(crate) fn appending(job: &FlowJob, query: &Prepared) -> Result<Self> {
        let current = job.snapshot.as_ref().map(|snapshot| &*snapshot.shape);
        let leeway = crate::leeway(job.dataset(), job.flow(), Some(&job.before), Some(&query.bound).zip(current));
        Self::of(job.dataset(), current, &job.checkpoint.state, &query.visible(), Mode::Append, leeway)
    }

    pub fn of(
        table: &Table,
        current: Option<&Shape>,
        state: &State,
        incoming: &Schema,
        mode: Mode,
        leeway: Leeway,
    ) -> Result<Self> {
        let kept = current.filter(|_| mode == Mode::Append);
        let mut state = if kept.is_some() {
            state.clone()
        } else {
            State { declared: state.declared.clone(), memory: state.memory.clone(), ..State::default() }
        };
        let build = |state: &mut State| {
            let (mut columns, widened) = columns(table, kept, incoming, leeway)?;
            if let (Some(current), None) = (current, kept) {
                keep_identities(&mut columns, current);
            }
            let metadata = current.map_or_else(|| Metadata::new(table.name.as_str()), |shape| shape.metadata.clone());
            let metadata = describe(metadata, table, &mut state.declared);
            let partitions =
                |metadata: &Metadata| metadata.partition_columns.iter().map(|name| name.to_lowercase()).collect_vec();
            if kept.is_some_and(|kept| partitions(&kept.metadata) != partitions(&metadata)) {
                return Err(
                    Error::failed(format!("`{}` is partitioned by other columns", table.name)).with_help(FULL_REFRESH)
                );
            }
            let shape = Shape::with_columns(metadata, columns, kept)?;
            table.clauses.cluster_by.iter().try_for_each(|name| check_column(name, &shape))?;
            Ok((Arc::new(shape), widened))
        };
        let (shape, widened) = build(&mut state).map_err(|error: Error| table.span.blame(error))?;
        Ok(Self { shape, state, widened })
    }

    /// For a batch without rows: commits an edited declaration, or `after`, or else nothing.
    pub fn restate(job: &FlowJob, after: Option<FlowState>) -> Result<Outcome> {
        if job.snapshot.is_none() {
            return Ok(job.nothing());
        }
        let declared = Self::new(job, &Schema::empty(), Mode::Append)?;
        let mut change = declared.change(job, "SET TBLPROPERTIES", Isolation::Files);
        // A wider type waits for the next rows.
        if declared.widened {
            change = Change::new("SET TBLPROPERTIES", Isolation::Files);
        }
        if let Some(after) = after {
            "STREAMING UPDATE".clone_into(&mut change.operation);
            change.flow = job.moving_to(after);
        }

        let is_needed = change.metadata.is_some() || change.flow.is_some();
        Ok(job.outcome(is_needed.then_some(change), v1::Report::default()))
    }

    /// A change that so far only brings the table's metadata and state up to date.
    pub fn change(&self, job: &Job, operation: &str, isolation: Isolation) -> Change {
        let is_same = |shape: &Shape| {
            let schema_string = self.shape.metadata.schema_string.clone();
            shape.columns == self.shape.columns
                && Metadata { schema_string, ..shape.metadata.clone() } == self.shape.metadata
        };
        let metadata =
            job.snapshot.as_ref().is_none_or(|snapshot| !is_same(&snapshot.shape)).then(|| self.shape.metadata.clone());
        let state = (self.state != job.checkpoint.state).then(|| self.state.clone());
        Change { metadata, state, ..Change::new(operation, isolation) }
    }

    /// Whether another replica would lay its files out in the same way. New columns under a mapping get random names.
    pub fn is_reproducible(&self, job: &Job) -> bool {
        !self.shape.has_mapping()
            || job.snapshot.as_ref().is_some_and(|snapshot| snapshot.shape.columns == self.shape.columns)
    }

    pub fn layout(&self, job: &Job) -> Result<Layout> {
        job.layout(&self.shape, &self.state)
    }
}

/// Other engines trust a table's constraints, so a change that brings a new CHECK must hold for the rows that stay.
pub async fn check_old_rows(job: &FlowJob, change: &mut Change) -> Result<()> {
    let (Some(metadata), Some(snapshot)) = (&change.metadata, &job.snapshot) else { return Ok(()) };
    let is_new = |(key, text): (&String, &String)| {
        key.starts_with("delta.constraints.") && snapshot.shape.properties().get(key) != Some(text)
    };
    if !metadata.configuration.0.iter().any(is_new) {
        return Ok(());
    }
    let shape = Arc::new(Shape::new(metadata.clone())?);
    let completer = crate::Completer::new(job.env, &shape, &job.checkpoint.state, &rows::schema([]))?;
    let untouched =
        snapshot.files().into_iter().filter(|file| !change.removed.iter().any(|removed| removed.is_same(file)));
    let parts = untouched.chain(change.kept.iter().cloned().map(Arc::new)).map(Part::live).collect();
    let mut batches = job.reader(&shape).read(parts, shape.schema.clone(), Vec::new());
    while let Some(batch) = batches.try_next().await? {
        let help = "the table has this row already; delete or correct such rows first, or take the constraint out";
        completer.check(&batch).map_err(|error| job.dataset().span.blame(error.with_help(help)))?;
    }
    change.isolation = Isolation::Table;
    Ok(())
}

/// The table's columns, and whether one was widened.
fn columns(table: &Table, kept: Option<&Shape>, incoming: &Schema, leeway: Leeway) -> Result<(Vec<Column>, bool)> {
    let declared = &table.clauses.columns;
    let find = |name: &str| rows::position(incoming.fields(), name).map(|index| incoming.field(index));
    let undeclared = incoming
        .fields()
        .iter()
        .filter(|field| !declared.iter().any(|column| rows::same_name(&column.name, field.name())));
    let undeclared = undeclared.map(|field| field.as_ref().clone()).collect_vec();
    if let Some(twice) = incoming.fields().iter().duplicates_by(|field| field.name().to_lowercase()).next() {
        return Err(Error::invalid(format!("there are two columns called `{}`", twice.name()))
            .with_help("give one another name with AS"));
    }
    let mut columns = kept.map(|shape| shape.columns.clone()).unwrap_or_default();
    let mut fields = Vec::new();
    for column in declared {
        let is_computed = column.generated.is_some() || column.identity.is_some() || column.default.is_some();
        if find(&column.name).is_none() && !is_computed && kept.is_none() && table.flows.len() == 1 {
            check_not_misspelt(column, &undeclared)?;
        }
        let data_type = column.data_type.as_ref().or(find(&column.name).map(Field::data_type));
        let said = find(&column.name).map(|field| field.metadata().clone()).unwrap_or_default();
        fields.push(rows::field(&column.name, data_type.cloned().unwrap_or(DataType::Null)).with_metadata(said));
    }
    let mut widened = false;
    for field in fields.iter().chain(&undeclared) {
        let is_typed = declared.iter().any(|column| column.data_type.is_some() && column.name == *field.name());
        match schema::admit(&mut columns, field, if is_typed { Leeway::Values } else { leeway })? {
            Fit::Holds => {}
            Fit::Widened => widened = true,
            Fit::Incompatible => return Err(incompatible(table, kept, field)),
        }
    }
    for column in &mut columns {
        annotate(column, declared.iter().find(|known| rows::same_name(&known.name, &column.name)), kept)?;
    }
    Ok((columns, widened))
}

fn check_not_misspelt(column: &ColumnDef, undeclared: &[Field]) -> Result<()> {
    let spare = undeclared.iter().map(Field::name).filter(|name| !name.starts_with('_')).collect_vec();
    if spare.is_empty() && column.data_type.is_some() {
        return Ok(());
    }
    let help =
        did_you_mean(&column.name, &spare).unwrap_or_else(|| "select it, or take it out of the column list".to_owned());
    Err(column.span.error(format!("the query gives no column `{}`", column.name)).with_help(help))
}

fn incompatible(table: &Table, kept: Option<&Shape>, field: &Field) -> Error {
    let stored = kept.and_then(|shape| Some(shape.schema.field(rows::position(shape.schema.fields(), field.name())?)));
    let (stored, given) = (
        stored.map(|field| rows::type_name(field.data_type())).unwrap_or_default(),
        rows::type_name(field.data_type()),
    );
    let error = Error::failed(format!(
        "the column `{}` of `{}` is {stored}, and cannot take {given}",
        field.name(),
        table.name
    ));
    error.with_help(format!("CAST it to {stored}, or rebuild the table with --full-refresh; if its source has widened it, run once without your edit"))
}

/// Copies a declaration's comment and constraints into the column. One without a declaration stays as it is.
fn annotate(column: &mut Column, declared: Option<&ColumnDef>, kept: Option<&Shape>) -> Result<()> {
    let Some(declared) = declared else { return Ok(()) };
    if declared.not_null && column.nullable && kept.is_some() {
        let error =
            Error::failed(format!("`{}` cannot become NOT NULL, since the table may hold NULLs for it", column.name));
        return Err(declared.span.blame(error.with_help(FULL_REFRESH)));
    }
    column.nullable = !declared.not_null;
    let identity = declared.identity.map(|identity| serde_json::to_string(&identity)).transpose()?;
    let generated = declared.generated.as_ref().map(|written| written.text.clone());
    let default = declared.default.as_ref().map(|written| written.text.clone());
    let texts = [
        (schema::COMMENT, declared.comment.clone()),
        (schema::GENERATED, generated),
        (schema::DEFAULT, default),
        (schema::IDENTITY, identity),
    ];
    texts.into_iter().for_each(|(key, text)| column.set_text(key, text));
    if declared.data_type.is_some() {
        column.set_text(rows::SIZED, declared.sized.clone());
        column.set_text(
            rows::COLLATIONS,
            alluvium_sql::stored::collations(&declared.facet).map_err(|error| declared.span.blame(error))?,
        );
    }
    Ok(())
}

/// A column that survives a replacement keeps its place in a column mapping, so the metadata does not change needlessly.
fn keep_identities(columns: &mut [Column], current: &Shape) {
    for column in columns {
        let same = |old: &&Column| old.name == column.name && old.data_type().ok() == column.data_type().ok();
        let Some(mut old) = current.columns.iter().find(same).cloned() else { continue };
        old.metadata.retain(|key, _| key.starts_with("delta.columnMapping."));
        old.metadata.append(&mut column.metadata);
        old.nullable = column.nullable;
        *column = old;
    }
}

/// `declared` are the properties that the pipeline set last time, and is brought up to date.
fn describe(mut metadata: Metadata, table: &Table, declared: &mut Vec<String>) -> Metadata {
    let clauses = &table.clauses;
    let mut properties = table.properties.0.clone();
    let listed = [(schema::CLUSTER_BY, clauses.cluster_by.iter().join(",")), (KEYS, clauses.keys.join(", "))];
    properties
        .extend(listed.into_iter().filter(|(_, text)| !text.is_empty()).map(|(key, text)| (key.to_owned(), text)));
    properties.extend(
        clauses
            .checks
            .iter()
            .map(|(name, check)| (format!("delta.constraints.{}", name.to_lowercase()), check.text.clone())),
    );
    metadata.configuration.0.retain(|key, _| !declared.contains(key));
    *declared = properties.keys().cloned().collect();
    metadata.configuration.0.extend(properties);
    metadata.description = clauses.comment.clone().or(metadata.description);
    metadata.partition_columns = clauses.partitioned_by.iter().map(Name::to_string).collect();
    metadata
}

fn check_column(name: &Name, shape: &Shape) -> Result<()> {
    if rows::position(shape.schema.fields(), &name.parts[0]).is_some() {
        return Ok(());
    }
    let help = did_you_mean(&name.parts[0], shape.columns.iter().map(|column| &column.name));
    Err(name.span.error(format!("the table has no column `{name}`")).or_help(help))
}

/// A type that changes though the query has not been edited comes from the source. So does one from a hint, and that of a
/// column which `query` passes on as it is. It is given with the table as it stands.
pub fn leeway(table: &Table, flow: &Flow, before: Option<&FlowState>, query: Option<(&Bound, &Shape)>) -> Leeway {
    let has_option = |name| has_option(flow, name);
    let is_as_it_was = before.is_some_and(|before| before.fingerprint == flow.fingerprint);
    let passes_changes_on = || {
        query.is_some_and(|(query, shape)| {
            let is_changed = |old: &&FieldRef| {
                query.schema.field_with_name(old.name()).is_ok_and(|new| new.data_type() != old.data_type())
            };
            !has_option("schema")
                && shape.schema.fields().iter().filter(is_changed).all(|old| is_passed_on(query, old.name()))
        })
    };
    // Flows with different sources could disagree, and one that has had only NULLs would turn the other's numbers to text.
    let keys = |flow: &Flow| flow.input.sources.iter().map(Source::key).collect::<Vec<_>>();
    let speaks_for_all = table.flows.iter().all(|other| other.once || keys(other) == keys(flow));
    match speaks_for_all {
        true if is_as_it_was || has_option("schemaHints") || passes_changes_on() => Leeway::Inference,
        false if is_as_it_was => Leeway::Shared,
        _ => Leeway::Values,
    }
}

pub(crate) fn is_passed_on(query: &Bound, name: &str) -> bool {
    let found = query.schema.index_of(name).map(|index| lineage::of(&query.plan, index));
    matches!(found.as_deref(), Ok([only]) if only.is_unchanged && only.column == name)
}
