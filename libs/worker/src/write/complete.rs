//! From a query's rows to a table's: casts, defaults, generated and identity columns, NOT NULL and CHECK.
//!
//! It needs only the Delta metadata, so it holds for flows and statements alike.

use std::collections::BTreeMap;
use std::sync::Arc;

use alluvium_core::{Error, Result, rows};
use alluvium_delta::Shape;
use alluvium_delta::schema::{self, Column};
use alluvium_flow::state::State;
use alluvium_sql::{Compiled, Env, RowScope, Value, describe_row};
use alluvium_syntax::{Expr, Identity, Parser};
use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Float64Type, SchemaRef};

enum Fill {
    /// An input column whose fields are matched by name.
    Nested(usize),
    Computed(Compiled),
    Identity {
        step: i64,
    },
}

pub struct Completer {
    shape: Arc<Shape>,
    /// For each of the table's columns.
    fills: Vec<Fill>,
    /// Each generated column's place, its value, and whether the input has it too.
    generated: Vec<(usize, Compiled, bool)>,
    checks: Vec<(String, Compiled)>,
    /// The next value of each identity column. It must be stored in the table's state with the rows.
    pub identities: BTreeMap<String, i64>,
}

impl Completer {
    pub fn new(env: Env, shape: &Arc<Shape>, state: &State, input: &SchemaRef) -> Result<Self> {
        let (given, own) = (RowScope::new(env, input), RowScope::new(env, &shape.schema));
        let (fills, generated, checks) = Default::default();
        let mut completer =
            Self { shape: shape.clone(), fills, generated, checks, identities: state.identities.clone() };
        for (index, column) in shape.columns.iter().enumerate() {
            let (data_type, source) =
                (shape.schema.field(index).data_type(), rows::position(input.fields(), &column.name));
            let in_column = |error: Error| error.context(format!("column `{}`", column.name));
            let fill = completer.fill(column, data_type, source, &given).map_err(in_column)?;
            completer.fills.push(fill);
            if let Some(text) = column.text(schema::GENERATED) {
                let value = own.bind(&parse(&column.name, text)?).and_then(|value| own.assignment(value, data_type));
                completer.generated.push((index, value.map_err(in_column)?, source.is_some()));
            }
        }
        for (key, text) in &shape.properties().0 {
            if let Some(name) = key.strip_prefix("delta.constraints.") {
                completer.checks.push((format!("`{name}` ({text})"), own.condition(&parse(name, text)?)?));
            }
        }
        Ok(completer)
    }

    fn fill(&mut self, column: &Column, data_type: &DataType, source: Option<usize>, given: &RowScope) -> Result<Fill> {
        let identity: Option<Identity> = column.text(schema::IDENTITY).map(serde_json::from_str).transpose()?;
        let value = match (source, identity, column.text(schema::DEFAULT)) {
            (Some(_), Some(Identity { always: true, .. }), _) => {
                return Err(Error::invalid("it is GENERATED ALWAYS AS IDENTITY, so no value can be given")
                    .with_help("leave it out"));
            }
            (Some(source), ..) if has_same_names(&given.column(source).data_type, data_type) => {
                return Ok(Fill::Nested(source));
            }
            (Some(source), ..) => given.column(source),
            (None, Some(Identity { start, step, .. }), _) => {
                self.identities.entry(column.name.clone()).or_insert(start);
                return Ok(Fill::Identity { step });
            }
            (None, None, Some(default)) => given.bind(&parse(&column.name, default)?)?,
            (None, None, None) => Value::null(data_type)?,
        };
        given.assignment(value, data_type).map(Fill::Computed)
    }

    /// The rows with exactly the table's columns.
    pub fn complete(&mut self, input: &RecordBatch) -> Result<RecordBatch> {
        let (schema, count) = (&self.shape.schema, input.num_rows());
        let mut columns = Vec::new();
        for (fill, field) in self.fills.iter().zip(schema.fields()) {
            let column = match fill {
                Fill::Nested(source) => rows::conform(input.column(*source), field.data_type(), rows::Pairing::ByName),
                Fill::Computed(value) => value.evaluate(input),
                Fill::Identity { step } => {
                    count_on(self.identities.entry(field.name().clone()).or_default(), *step, count)
                }
            };
            let column = column.and_then(|column| rows::conform(&column, field.data_type(), rows::Pairing::ByPosition));
            columns.push(column.map_err(|error| error.context(format!("column `{}`", field.name())))?);
        }
        let plain = rows::batch(schema, columns.clone(), count)?;
        for (index, value, is_given) in &self.generated {
            let computed = value.evaluate(&plain)?;
            if *is_given && computed.to_data() != columns[*index].to_data() {
                let error = Error::failed(format!(
                    "the values given for `{}` are not those it is generated as",
                    schema.field(*index).name()
                ));
                return Err(error.with_help("leave the column out"));
            }
            columns[*index] = computed;
        }
        let complete = rows::batch(schema, columns, count)?;
        self.check(&complete).map(|()| complete)
    }

    /// The same for a flow. A column that is declared as an integer keeps that type when its source widens, and must
    /// not cut the new fractions off.
    pub fn complete_exactly(&mut self, input: &RecordBatch) -> Result<RecordBatch> {
        let stored = self.shape.schema.fields();
        for (field, values) in input.schema_ref().fields().iter().zip(input.columns()) {
            let is_fractional =
                field.data_type().is_floating() || matches!(field.data_type(), DataType::Decimal128(_, 1..));
            let whole = || {
                rows::position(stored, field.name()).map(|place| stored[place].data_type()).filter(|to| to.is_integer())
            };
            let Some(to) = is_fractional.then(whole).flatten() else { continue };
            let values = arrow::compute::cast(values, &DataType::Float64)?;
            if values.as_primitive::<Float64Type>().iter().flatten().any(|value| value.fract() != 0.0) {
                let to = rows::type_name(to);
                let error = Error::failed(format!(
                    "the column `{}` is declared {to}, and a value for it has a fraction",
                    field.name()
                ));
                return Err(error.with_help(format!(
                    "declare it DOUBLE, which needs no full refresh, or CAST it to {to} in the query"
                )));
            }
        }
        self.complete(input)
    }

    /// Enforces NOT NULL and CHECK on rows that have exactly the table's columns.
    pub fn check(&self, complete: &RecordBatch) -> Result<()> {
        let broken = |rule: String, row: usize| {
            let error = Error::failed(format!("{rule} is violated by the row {}", describe_row(complete, row)));
            Err(error.with_help("nothing was committed; correct the data, or filter such rows out"))
        };
        for (column, values) in self.shape.columns.iter().zip(complete.columns()) {
            if let Some(row) = column.first_null(values) {
                let part = if values.is_null(row) { "" } else { "a part of " };
                return broken(format!("NOT NULL on {part}`{}`", column.name), row);
            } else if let Some(row) = column.first_too_long(values) {
                return broken(
                    format!("the length of `{}`, {},", column.name, column.text(rows::SIZED).unwrap_or_default()),
                    row,
                );
            }
        }
        for (name, check) in &self.checks {
            if let Some(row) = check.test(complete)?.values().iter().position(|passed| !passed) {
                return broken(format!("the CHECK constraint {name}"), row);
            }
        }
        Ok(())
    }
}

/// Whether `from` is a nested type whose every struct field is in `to` by name, with a type that it can be widened to.
fn has_same_names(from: &DataType, to: &DataType) -> bool {
    let holds = |to: &DataType| {
        let mut column = Column::new("", to).ok()?;
        Some(column.admit(from).ok()? == schema::Fit::Holds && column.data_type().ok()? == *to)
    };
    from.is_nested() && holds(to) == Some(true)
}

fn parse(name: &str, text: &str) -> Result<Expr> {
    Parser::fragment(name, text, Parser::expr)
}

fn count_on(next: &mut i64, step: i64, count: usize) -> Result<ArrayRef> {
    let first = *next;
    let after = step.checked_mul(count as i64).and_then(|distance| first.checked_add(distance));
    *next = after.ok_or_else(|| Error::failed("its identity values have run out"))?;
    Ok(Arc::new(Int64Array::from_iter_values((0..count as i64).map(|row| first + row * step))))
}
