//! What the clauses of APPLY CHANGES mean for the target: its columns, its hidden state, and the model of its rows.

use std::sync::Arc;

use alluvium_cdc::{ARRIVAL, END_AT, KIND, Model, SEQUENCE, START_AT};
use alluvium_core::{Error, Result, did_you_mean, rows};
use alluvium_delta::schema::{self, Column, Fit};
use alluvium_delta::{Leeway, Metadata, Shape};
use alluvium_flow::state::State;
use alluvium_pipeline::Action;
use alluvium_sql::{RowScope, Value};
use alluvium_syntax::{ApplyChanges, Columns, Name};
use alluvium_worker::{Declared, FlowJob, Mode};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use itertools::Itertools;

use super::receipts::{Envelope, RECEIPT};

pub(super) struct Target {
    pub declared: Declared,
    pub model: Model,
    /// The table's columns that events give values for, without any constraint.
    pub payload: Arc<Shape>,
    /// The source's columns that go to the table.
    pub selected: Vec<usize>,
    /// The source's key columns, in the order of the model's.
    pub source_keys: Vec<usize>,
    /// In terms of the source. `None` for snapshots that are stamped with the time.
    pub sequence: Option<Value>,
    pub sequence_type: DataType,
    /// The payload, and then the sequence, the kind, the arrival, and for a mirror the gaps or for Debezium the receipt.
    pub events: SchemaRef,
}

impl Target {
    pub fn new(job: &FlowJob, clauses: &ApplyChanges, source: &SchemaRef) -> Result<Self> {
        let scope = scope(job, source);
        let version = clauses.version_by.as_ref().map(|name| find(name, source)).transpose()?;
        let sequence = clauses.sequence.as_ref().map(|expr| scope.bind(expr)).transpose()?;
        let sequence = sequence.or(version.map(|index| scope.column(index))).map(Value::normalised);
        let selected = selected(clauses, source, version)?;

        let given = sequence.as_ref().map_or(rows::timestamp(), |value| value.data_type.clone());
        let mut sequence_type = sequence_type(job, clauses, &given)?;
        let bounds = [START_AT, END_AT].map(|name| rows::field(name, sequence_type.clone()));
        let incoming = selected.iter().map(|index| source.field(*index).clone());
        let incoming = rows::schema(incoming.chain(bounds.into_iter().filter(|_| clauses.history)));
        let mut declared = Declared::new(job, &incoming, Mode::Append)?;
        if clauses.history {
            sequence_type = bounds_type(&declared.shape)?;
        }

        let payload = payload(&declared.shape, clauses.history, &incoming)?;
        let keys = keys(clauses, &declared.state, &payload.schema)?;
        let source_keys =
            keys.iter().filter_map(|key| rows::position(source.fields(), payload.schema.field(*key).name())).collect();
        let hidden = [rows::field(SEQUENCE, sequence_type.clone()), rows::field(KIND, DataType::Int8)];
        declared.state.keys = keys.iter().map(|key| payload.schema.field(*key).name().clone()).collect();
        declared.widened |=
            super::sequence_type(&declared.state)?.is_some_and(|stored| stored != sequence_type && !stored.is_nested());
        declared.state.hidden =
            hidden.iter().map(|field| Column::new(field.name(), field.data_type())).collect::<Result<_>>()?;
        declared.state.history = clauses.history;

        let tracked = pick(clauses.track.as_ref(), &payload.schema, source)?;
        let ignorable = ignorable(job, clauses, &payload.schema, source)?;
        let fields = payload.schema.fields().iter().map(|field| field.as_ref().clone());
        let may_float = !clauses.are_exact && (clauses.delete_when.is_some() || Envelope::of(source).is_some());
        let gaps = source.field_with_name(alluvium_cdc::GAPS).ok().filter(|_| clauses.are_exact).cloned();
        let receipt = may_float.then(|| rows::field(RECEIPT, DataType::Binary));
        let events = rows::schema(
            fields.chain(hidden).chain([rows::field(ARRIVAL, DataType::Int64)]).chain(gaps).chain(receipt),
        );
        let history = clauses.history;
        let model = Model {
            payload: payload.schema.clone(),
            keys,
            history,
            tracked,
            ignorable,
            truncated: None,
            snapshots: None,
            is_exact: clauses.are_exact,
        };
        Ok(Self { declared, model, payload, selected, source_keys, sequence, sequence_type, events })
    }
}

pub(super) fn scope(job: &FlowJob, source: &SchemaRef) -> RowScope {
    RowScope::of_tables(job.env, &[(crate::source_qualifier(job), source)])
}

/// Refuses a table with rows whose sequence is not known.
pub(super) fn check_table(job: &FlowJob) -> Result<()> {
    let name = &job.dataset().name;
    let files = job.snapshot.as_ref().map(|snapshot| snapshot.files()).unwrap_or_default();
    if !files.is_empty() && !job.checkpoint.state.hidden.iter().any(|column| column.name == SEQUENCE) {
        let error = Error::failed(format!(
            "`{name}` has rows that APPLY CHANGES did not write, so their sequence is not known"
        ));
        return Err(error.with_help("undo the edit, or rebuild the table with --full-refresh"));
    }
    Ok(())
}

pub(crate) fn find(name: &Name, schema: &Schema) -> Result<usize> {
    let found = match &name.parts[..] {
        [only] => rows::position(schema.fields(), only),
        [first, ..] if rows::position(schema.fields(), first).is_some() => {
            let error = name.span.error(format!("`{name}` is a field, and only a column can be named here"));
            return Err(error.with_help("select it as a column in a view or a subquery"));
        }
        parts => parts.last().and_then(|last| rows::position(schema.fields(), last)),
    };
    found.ok_or_else(|| {
        let names = schema.fields().iter().map(|field| field.name());
        let help = did_you_mean(&name.to_string(), names.clone());
        let help = help.unwrap_or_else(|| format!("its columns are {}", names.take(30).join(", ")));
        name.span.error(format!("the source has no column `{name}`")).with_help(help)
    })
}

fn selected(clauses: &ApplyChanges, source: &Schema, version: Option<usize>) -> Result<Vec<usize>> {
    let find_all = |names: &[Name]| names.iter().map(|name| find(name, source)).collect::<Result<Vec<_>>>();
    let without = |left_out: Vec<usize>| {
        (0..source.fields().len())
            .filter(|index| {
                !left_out.contains(index) && Some(*index) != version && source.field(*index).name() != rows::LOST
            })
            .collect_vec()
    };
    let selected = match &clauses.columns {
        Some(Columns::Only(names)) => find_all(names)?.into_iter().unique().collect(),
        Some(Columns::Except(names)) => {
            // As in `SELECT * EXCEPT`, this column may be left out whether or not it is there.
            let counts =
                |name: &&Name| !rows::same_name(&name.to_string(), rows::RESCUED_DATA) || find(name, source).is_ok();
            without(find_all(&names.iter().filter(counts).cloned().collect_vec())?)
        }
        None => without(Vec::new()),
    };
    for key in &clauses.keys {
        if !selected.contains(&find(key, source)?) {
            return Err(key
                .span
                .error(format!("the key `{key}` is not among the columns that are stored"))
                .with_help("add it to COLUMNS"));
        }
    }
    match selected.iter().map(|index| source.field(*index)).find(|field| clauses.history && is_bound(field.name())) {
        Some(field) => Err(Error::invalid(format!("SCD type 2 needs the name `{}` for itself", field.name()))
            .with_help("leave the source's column out with COLUMNS * EXCEPT, or rename it")),
        None => Ok(selected),
    }
}

fn is_bound(name: &str) -> bool {
    rows::same_name(name, START_AT) || rows::same_name(name, END_AT)
}

/// The type that holds both the sequences that are stored and the `given` ones.
fn sequence_type(job: &FlowJob, clauses: &ApplyChanges, given: &DataType) -> Result<DataType> {
    let mut columns = job.dataset().clauses.columns.iter();
    let declared = columns.find(|column| clauses.history && rows::same_name(&column.name, START_AT));
    let known = super::sequence_type(&job.checkpoint.state)?.or(declared.and_then(|column| column.data_type.clone()));
    if !has_order(given) {
        return Err(Error::invalid(format!("events cannot be put in order by a {}", rows::type_name(given))));
    }
    let known = known.unwrap_or_else(|| given.clone());
    let mut column = Column::new("SEQUENCE BY", &known)?;
    let leeway = alluvium_worker::leeway(job.dataset(), job.flow(), Some(&job.before), None);
    let leeway = if leeway == Leeway::Shared { Leeway::Values } else { leeway };
    let given_type = aligned(given, &known, leeway == Leeway::Inference);
    if given_type.map(|given| column.widen(&given, leeway)).transpose()?.is_none_or(|fit| fit == Fit::Incompatible) {
        let (name, known, given) = (&job.dataset().name, rows::type_name(&known), rows::type_name(given));
        let error = Error::failed(format!("the sequence of `{name}` is {known}, and cannot be compared with {given}"));
        return Err(error.with_help(format!("CAST it to {known}, or rebuild the table with --full-refresh")));
    }
    column.data_type()
}

pub(crate) fn has_order(data_type: &DataType) -> bool {
    match data_type {
        variant if rows::is_variant(variant) => false,
        DataType::Struct(fields) => fields.iter().all(|field| has_order(field.data_type())),
        DataType::List(item) => has_order(item.data_type()),
        other => !other.is_nested(),
    }
}

/// Structs compare field by field, so the given fields take the known ones' names. `None` if their numbers differ.
/// With `keeps_numbers`, numbers that the source has made text are read as numbers again, which keeps their order.
fn aligned(given: &DataType, known: &DataType, keeps_numbers: bool) -> Option<DataType> {
    if keeps_numbers && *given == DataType::Utf8 && known.is_numeric() {
        return Some(known.clone());
    }
    let (DataType::Struct(given), DataType::Struct(known)) = (given, known) else { return Some(given.clone()) };
    let field = |(given, known): (&Arc<Field>, &Arc<Field>)| {
        Some(rows::field(known.name(), aligned(given.data_type(), known.data_type(), keeps_numbers)?))
    };
    let fields = given.iter().zip(known).map(field).collect::<Option<Vec<_>>>()?;
    (given.len() == known.len()).then(|| DataType::Struct(fields.into()))
}

fn bounds_type(shape: &Shape) -> Result<DataType> {
    let bounds = shape.schema.fields().iter().filter(|field| is_bound(field.name()));
    let only = bounds.map(|field| field.data_type().clone()).all_equal_value();
    only.map_err(|_| Error::invalid(format!("`{START_AT}` and `{END_AT}` must both have the type of the sequence")))
}

fn payload(shape: &Shape, history: bool, incoming: &Schema) -> Result<Arc<Shape>> {
    let is_identity = |column: &Column| column.text(schema::IDENTITY).is_some();
    if let Some(column) = shape
        .columns
        .iter()
        .find(|column| is_identity(column) && rows::position(incoming.fields(), &column.name).is_some())
    {
        let error = Error::invalid(format!("events cannot give values for the identity column `{}`", column.name));
        return Err(error.with_help("leave the source's column out with COLUMNS * EXCEPT, or rename it"));
    }
    let is_computed = |column: &Column| {
        is_identity(column) || column.text(schema::GENERATED).is_some() || (history && is_bound(&column.name))
    };
    let mut columns = shape.columns.iter().filter(|column| !is_computed(column)).cloned().collect_vec();
    columns.iter_mut().for_each(|column| column.nullable = true);
    Ok(Arc::new(Shape::with_columns(Metadata::new("events"), columns, None)?))
}

/// Flows may list the keys in any order, and the files are sorted by the first one's.
fn keys(clauses: &ApplyChanges, state: &State, payload: &Schema) -> Result<Vec<usize>> {
    let key = |name: &Name| {
        let found = name.parts.last().and_then(|last| rows::position(payload.fields(), last));
        if found.is_some_and(|index| payload.field(index).metadata().contains_key(rows::COLLATIONS)) {
            let error = name.span.error(format!("`{name}` cannot be a key, because it has a collation"));
            return Err(error.with_help("make the key a plain string, for example with lower(..) COLLATE UTF8_BINARY"));
        }
        let found = found.filter(|index| has_order(payload.field(*index).data_type()));
        found.ok_or_else(|| {
            name.span.error(format!("`{name}` cannot be a key, because it is generated, or holds a map or a VARIANT"))
        })
    };
    let keys = clauses.keys.iter().map(key).collect::<Result<Vec<_>>>()?;
    let stored_place =
        |index: &usize| state.keys.iter().position(|key| rows::same_name(key, payload.field(*index).name()));
    Ok(keys.into_iter().unique().sorted_by_key(stored_place).collect())
}

/// The payload's columns that a list picks. It may also name columns of the source that are not stored.
fn pick(list: Option<&Columns>, payload: &Schema, source: &Schema) -> Result<Vec<usize>> {
    let (names, is_listed) = match list {
        Some(Columns::Only(names)) => (&names[..], true),
        Some(Columns::Except(names)) => (&names[..], false),
        None => (&[][..], false),
    };
    let mut listed = Vec::new();
    for name in names {
        match find(name, payload) {
            Ok(index) => listed.push(index),
            Err(_) if find(name, source).is_ok() && is_listed => {
                return Err(name.span.error(format!("`{name}` is not among the columns that are stored")));
            }
            Err(_) => drop(find(name, source)?),
        }
    }
    Ok((0..payload.fields().len()).filter(|index| listed.contains(index) == is_listed).collect())
}

/// A stored event says only whether it ignores NULLs, so all the flows that do must agree on the columns.
fn ignorable(job: &FlowJob, own: &ApplyChanges, payload: &Schema, source: &Schema) -> Result<Vec<usize>> {
    pick(own.ignore_nulls.as_ref(), payload, source)?;
    let lists = job.dataset().flows.iter().filter_map(|flow| match &flow.action {
        Action::ApplyChanges(clauses) => clauses.ignore_nulls.as_ref(),
        _ => None,
    });
    let picked = |list: &Columns| {
        let (Columns::Only(names) | Columns::Except(names)) = list;
        let listed = names.iter().filter_map(|name| find(name, payload).ok()).collect_vec();
        let is_picked = |index: &usize| listed.contains(index) == matches!(list, Columns::Only(_));
        (0..payload.fields().len()).filter(is_picked).collect_vec()
    };
    match lists.map(picked).all_equal_value() {
        Ok(columns) => Ok(columns),
        Err(None) => Ok((0..payload.fields().len()).collect()),
        Err(Some(_)) => {
            let message = format!("the flows of `{}` ignore NULL updates on different columns", job.dataset().name);
            Err(Error::invalid(message).with_help("give the same list to every flow that has IGNORE NULL UPDATES"))
        }
    }
}
