//! The WHEN clauses. A row takes the first whose condition holds, and nothing is computed for it in any other.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use alluvium_core::{Error, Result, did_you_mean, rows};
use alluvium_delta::schema::{DEFAULT, GENERATED, IDENTITY};
use alluvium_delta::{DataFile, Editor, Metadata, POSITION, Shape};
use alluvium_sql::{Compiled, RowScope, Value};
use alluvium_syntax::{Matching, MergeAction, MergeClause, Name};
use alluvium_worker::{Completer, Declared, Rules};
use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, StructArray};
use arrow::compute::{filter_record_batch, is_null, not, nullif};
use arrow::datatypes::{DataType, Int64Type, SchemaRef};

use super::Statement;
use super::evolution::{is_among, unqualified};

pub(super) struct Actions<'a> {
    clauses: Vec<Clause>,
    /// The table's columns, and the same with the hidden ones.
    table: SchemaRef,
    stored: SchemaRef,
    /// Enforces the constraints, on the rows that the rules let through.
    checker: Completer,
    is_flow: bool,
    rules: Option<&'a mut Rules>,
    pub identities: BTreeMap<String, i64>,
    pub editor: Editor,
    pub updated: u64,
}

struct Clause {
    when: Matching,
    condition: Option<Compiled>,
    /// The places of the columns that it reads, among those that it can name.
    reads: HashSet<usize>,
    /// `None` for DELETE.
    values: Option<Values>,
}

/// How a clause makes its rows.
struct Values {
    columns: Vec<Assignment>,
    schema: SchemaRef,
    completer: Completer,
}

/// A column's value, and then new values for fields of it, by their place at each level.
struct Assignment {
    name: String,
    value: Value,
    compiled: Compiled,
    fields: Vec<(Vec<usize>, Compiled)>,
}

impl<'a> Actions<'a> {
    pub fn new(
        statement: Statement<'_>,
        declared: &Declared,
        stored: SchemaRef,
        editor: Editor,
        rules: Option<&'a mut Rules>,
    ) -> Result<Self> {
        let clause = |clause| Clause::new(statement, clause, declared).map_err(|error| clause.span.blame(error));
        Ok(Self {
            clauses: statement.merge.clauses.iter().map(clause).collect::<Result<_>>()?,
            table: declared.shape.schema.clone(),
            stored,
            checker: Completer::new(statement.env, &declared.shape, &declared.state, &rows::schema([]))?,
            is_flow: statement.is_flow,
            rules,
            identities: declared.state.identities.clone(),
            editor,
            updated: 0,
        })
    }

    pub fn has(&self, when: Matching) -> bool {
        self.clauses.iter().any(|clause| clause.when == when)
    }

    /// Whether a column of the table is needed of the rows that match.
    pub fn reads(&self, column: usize) -> bool {
        let mut clauses = self.clauses.iter().filter(|clause| clause.when == Matching::Both);
        column >= self.table.fields().len()
            || self.editor.has_feed()
            || clauses.any(|clause| clause.reads.contains(&column))
    }

    /// For source rows that match no row of the target.
    pub async fn insert(&mut self, source: RecordBatch) -> Result<()> {
        for (clause, rows) in self.deal(Matching::SourceOnly, source)? {
            let Some((new, _)) = self.make(clause, &rows).await? else { continue };
            self.editor.insert(&new).await?;
            self.editor.publish(&new, "insert").await?;
        }
        Ok(())
    }

    /// For rows of one file, with their hidden columns and position, and the source rows that they match if they do.
    pub async fn change(
        &mut self,
        file: &Arc<DataFile>,
        target: RecordBatch,
        source: Option<RecordBatch>,
    ) -> Result<()> {
        // Expressions know the table's columns and then the source's, so the hidden ones go last.
        let (width, when) =
            (self.table.fields().len(), if source.is_some() { Matching::Both } else { Matching::TargetOnly });
        let (mut fields, mut columns) = (target.schema_ref().fields().to_vec(), target.columns().to_vec());
        fields.splice(width..width, source.iter().flat_map(|source| source.schema_ref().fields().iter().cloned()));
        columns.splice(width..width, source.iter().flat_map(|source| source.columns().iter().cloned()));
        let hidden = fields.len() + width - target.num_columns();
        let own: Vec<_> = (0..width).chain(hidden..fields.len()).collect();
        let both = rows::batch(&Arc::new(arrow::datatypes::Schema::new(fields)), columns, target.num_rows())?;

        for (clause, rows) in self.deal(when, both)? {
            let mut old = rows.project(&own)?;
            if let Some((new, stays)) = self.make(clause, &rows).await? {
                old = filter_record_batch(&old, &stays)?;
                self.updated += old.num_rows() as u64;
                let columns = [new.columns(), &old.columns()[width..self.stored.fields().len()]].concat();
                self.editor.insert(&rows::batch(&self.stored, columns, new.num_rows())?).await?;
                self.editor.publish(&old, "update_preimage").await?;
                self.editor.publish(&new, "update_postimage").await?;
            } else {
                self.editor.publish(&old, "delete").await?;
            }
            let positions = rows::column(&old, POSITION)?.as_primitive::<Int64Type>().values();
            self.editor.delete(file, positions.iter().map(|position| *position as u64));
        }
        Ok(())
    }

    /// Each clause that takes any of the rows, with those rows.
    fn deal(&self, when: Matching, mut rest: RecordBatch) -> Result<Vec<(usize, RecordBatch)>> {
        let mut dealt = Vec::new();
        for (index, clause) in self.clauses.iter().enumerate().filter(|(_, clause)| clause.when == when) {
            let Some(condition) = &clause.condition else {
                dealt.push((index, rest));
                break;
            };
            let holds = condition.test(&rest)?;
            dealt.push((index, filter_record_batch(&rest, &holds)?));
            rest = filter_record_batch(&rest, &not(&holds)?)?;
        }
        dealt.retain(|(_, rows)| rows.num_rows() > 0);
        Ok(dealt)
    }

    /// The rows that a clause writes, and which of `rows` they come from. `None` if it deletes.
    async fn make(&mut self, clause: usize, rows: &RecordBatch) -> Result<Option<(RecordBatch, BooleanArray)>> {
        let Some(values) = &mut self.clauses[clause].values else { return Ok(None) };
        let columns = values.columns.iter().map(|column| column.evaluate(rows)).collect::<Result<_>>()?;
        // All the clauses draw from one run of identity values.
        values.completer.identities.append(&mut self.identities);
        let complete = if self.is_flow { Completer::complete_exactly } else { Completer::complete };
        let new = complete(&mut values.completer, &rows::batch(&values.schema, columns, rows.num_rows())?)?;
        self.identities.clone_from(&values.completer.identities);
        let stays = match &mut self.rules {
            Some(rules) => rules.judge(&new).await?,
            None => BooleanArray::from(vec![true; new.num_rows()]),
        };
        let new = filter_record_batch(&new, &stays)?;
        self.checker.check(&new)?;
        Ok(Some((new, stays)))
    }
}

/// The columns that a clause can name.
pub(super) fn scope(statement: Statement<'_>, when: Matching, target: &SchemaRef) -> RowScope {
    let target = (when != Matching::SourceOnly).then_some((&statement.merge.target_alias[..], target));
    let source = (when != Matching::TargetOnly).then_some((statement.qualifier, statement.source));
    RowScope::of_tables(statement.env, &target.into_iter().chain(source).collect::<Vec<_>>())
}

impl Clause {
    fn new(statement: Statement<'_>, clause: &MergeClause, declared: &Declared) -> Result<Self> {
        let (shape, is_insert) = (&declared.shape, clause.when == Matching::SourceOnly);
        let scope = scope(statement, clause.when, &shape.schema);
        let condition = clause.condition.as_ref().map(|condition| scope.condition(condition)).transpose()?;
        let tested = clause.condition.as_ref().map(|condition| scope.bind(condition)).transpose()?;
        let reads = |columns: &[Assignment]| {
            let values = columns.iter().map(|column| &column.value).chain(&tested);
            let named: HashSet<_> = values.flat_map(|value| value.expr.column_refs()).collect();
            let sets_fields = columns.iter().any(|column| !column.fields.is_empty());
            let is_read = |place: &usize| {
                sets_fields || scope.column(*place).expr.column_refs().iter().any(|own| named.contains(own))
            };
            (0..if is_insert { 0 } else { shape.columns.len() }).filter(is_read).collect()
        };
        let mut columns = match &clause.action {
            MergeAction::Delete => return Ok(Self { when: clause.when, condition, reads: reads(&[]), values: None }),
            MergeAction::Star(except) => star(statement, &scope, shape, except, is_insert)?,
            MergeAction::Assign(pairs) => assignments(statement, &scope, shape, pairs, is_insert)?,
        };
        for (index, column) in shape.columns.iter().enumerate().filter(|_| !is_insert) {
            let is_set = columns.iter().any(|assigned| assigned.name == column.name);
            if is_set && column.text(IDENTITY).is_some() {
                return Err(Error::invalid(format!("the identity column `{}` cannot be updated", column.name)));
            } else if !is_set && column.text(GENERATED).is_none() {
                columns.push(Assignment::new(&scope, &column.name, scope.column(index))?);
            }
        }
        let schema =
            rows::schema(columns.iter().map(|column| rows::field(&column.name, column.value.data_type.clone())));
        let completer = Completer::new(statement.env, &unconstrained(shape, is_insert)?, &declared.state, &schema)?;
        Ok(Self {
            when: clause.when,
            condition,
            reads: reads(&columns),
            values: Some(Values { columns, schema, completer }),
        })
    }
}

impl Assignment {
    fn new(scope: &RowScope, name: &str, value: Value) -> Result<Self> {
        Ok(Self { name: name.to_owned(), compiled: scope.compile(&value)?, value, fields: Vec::new() })
    }

    fn evaluate(&self, rows: &RecordBatch) -> Result<ArrayRef> {
        let whole = rows::conform(&self.compiled.evaluate(rows)?, &self.value.data_type, rows::Pairing::ByPosition)?;
        self.fields.iter().try_fold(whole, |whole, (path, value)| with_field(&whole, path, value.evaluate(rows)?))
    }
}

/// A NULL struct becomes one whose other fields are NULL.
fn with_field(whole: &ArrayRef, path: &[usize], value: ArrayRef) -> Result<ArrayRef> {
    let Some((index, rest)) = path.split_first() else {
        return rows::conform(&value, whole.data_type(), rows::Pairing::ByPosition);
    };
    let (record, absent) = (whole.as_struct(), is_null(whole)?);
    let mut fields = record.columns().iter().map(|field| nullif(field, &absent)).collect::<Result<Vec<_>, _>>()?;
    fields[*index] = with_field(&fields[*index], rest, value)?;
    Ok(Arc::new(StructArray::try_new(record.fields().clone(), fields, None)?))
}

fn star(
    statement: Statement<'_>,
    scope: &RowScope,
    shape: &Shape,
    except: &[Name],
    is_insert: bool,
) -> Result<Vec<Assignment>> {
    let is_column = |name: &&Name| {
        [&shape.schema, statement.source]
            .iter()
            .any(|schema| schema.fields().iter().any(|field| is_among(field.name(), std::slice::from_ref(name))))
    };
    if let Some(unknown) = except.iter().find(|name| !is_column(name)) {
        return Err(no_column(unknown, shape));
    }
    let first = if is_insert { 0 } else { shape.columns.len() };
    let mut assigned = Vec::new();
    for column in shape.columns.iter().filter(|column| !is_among(&column.name, except)) {
        let has_own_value = [GENERATED, IDENTITY, DEFAULT].iter().any(|key| column.text(key).is_some());
        match rows::position(statement.source.fields(), &column.name) {
            Some(index) => assigned.push(Assignment::new(scope, &column.name, scope.column(first + index))?),
            None if has_own_value || statement.merge.evolve_schema => {}
            None => {
                let error =
                    Error::invalid(format!("`*` needs the column `{}`, which the source does not have", column.name));
                return Err(error.with_help(format!("write * EXCEPT ({}), or list the columns", column.name)));
            }
        }
    }
    Ok(assigned)
}

fn assignments(
    statement: Statement<'_>,
    scope: &RowScope,
    shape: &Shape,
    pairs: &[(Name, alluvium_syntax::Expr)],
    is_insert: bool,
) -> Result<Vec<Assignment>> {
    let (mut assigned, mut paths) = (Vec::<Assignment>::new(), Vec::<Vec<usize>>::new());
    for (name, value) in pairs {
        let (path, data_type) = locate(unqualified(name, &statement.merge.target_alias, &shape.schema), shape)
            .ok_or_else(|| no_column(name, shape))?;
        if paths.iter().any(|other| other.starts_with(&path) || path.starts_with(other)) {
            return Err(name.span.error(format!("`{name}` is given a value twice")));
        } else if is_insert && path.len() > 1 {
            return Err(name.span.error("INSERT takes whole columns, and not their fields"));
        }
        let (column, value) = (&shape.columns[path[0]].name, scope.bind(value)?);
        if path.len() == 1 {
            assigned.push(Assignment::new(scope, column, value)?);
        } else {
            if !assigned.iter().any(|known| known.name == *column) {
                assigned.push(Assignment::new(scope, column, scope.column(path[0]))?);
            }
            let field =
                (path[1..].to_vec(), scope.assignment(value, &data_type).map_err(|error| name.span.blame(error))?);
            assigned
                .iter_mut()
                .filter(|known| known.name == *column)
                .for_each(|known| known.fields.push(field.clone()));
        }
        paths.push(path);
    }
    Ok(assigned)
}

/// The place of a column, then of each field below it, and the last one's type.
fn locate(parts: &[String], shape: &Shape) -> Option<(Vec<usize>, DataType)> {
    let (mut path, mut data_type) = (Vec::new(), DataType::Struct(shape.schema.fields().clone()));
    for part in parts {
        let DataType::Struct(fields) = data_type else { return None };
        let index = rows::position(&fields, part)?;
        path.push(index);
        data_type = fields[index].data_type().clone();
    }
    Some((path, data_type))
}

fn no_column(name: &Name, shape: &Shape) -> Error {
    let near = name.parts.last().and_then(|last| did_you_mean(last, shape.columns.iter().map(|column| &column.name)));
    let help = near.unwrap_or_else(|| "declare it, or write MERGE WITH SCHEMA EVOLUTION".to_owned());
    name.span.error(format!("the target has no column `{name}`")).with_help(help)
}

/// The table without its constraints. An update keeps a row's identity, so for it that is a column like any other.
fn unconstrained(shape: &Shape, is_insert: bool) -> Result<Arc<Shape>> {
    let mut columns = shape.columns.clone();
    for column in &mut columns {
        column.nullable = true;
        column.metadata.retain(|key, _| is_insert || key != IDENTITY);
    }
    Ok(Arc::new(Shape::with_columns(Metadata::new("rows"), columns, None)?))
}
