//! The columns that a MERGE brings to its target.

use alluvium_core::{Result, rows};
use alluvium_sql::RowScope;
use alluvium_syntax::{MergeAction, Name};
use alluvium_worker::FlowJob;
use arrow::datatypes::{Field, Schema, SchemaRef};

use super::Statement;

/// For WITH SCHEMA EVOLUTION: the columns that the clauses write and `target` lacks, and the nested ones that may have
/// gained fields. Other values are cast to the target's types.
pub fn new_columns(statement: Statement<'_>, target: &Schema) -> Result<Vec<Field>> {
    let scope = RowScope::of_tables(statement.env, &[(statement.qualifier, statement.source)]);
    let mut written: Vec<Field> = Vec::new();
    for clause in &statement.merge.clauses {
        match &clause.action {
            MergeAction::Delete => {}
            MergeAction::Star(except) => {
                let fields = statement.source.fields().iter().filter(|field| !is_among(field.name(), except));
                written.extend(fields.map(|field| field.as_ref().clone()));
            }
            // A value that rests on the target has no type yet, and so adds no column.
            MergeAction::Assign(pairs) => written.extend(pairs.iter().filter_map(|(name, value)| {
                let [column] = unqualified(name, &statement.merge.target_alias, target) else { return None };
                Some(rows::field(column, scope.bind(value).ok()?.data_type))
            })),
        }
    }
    let mut new: Vec<Field> = Vec::new();
    for field in written {
        let known = rows::position(target.fields(), field.name()).map(|index| target.field(index).data_type());
        let may_add = known.is_none_or(|known| known.is_nested() && field.data_type().is_nested());
        if may_add && !new.iter().any(|other| rows::same_name(other.name(), field.name())) {
            new.push(field);
        }
    }
    Ok(new)
}

/// The columns that a flow's batch has for its table. One that declares no types takes its columns from its first batch.
pub(super) fn incoming(job: &FlowJob, statement: Statement<'_>) -> Result<SchemaRef> {
    let declared = &job.dataset().clauses.columns;
    let typed = declared.iter().filter_map(|column| Some(rows::field(&column.name, column.data_type.clone()?)));
    let (typed, stored) = (rows::schema(typed), job.snapshot.as_ref().map(|snapshot| &snapshot.shape.schema));
    let is_open = stored.is_none() && (declared.is_empty() || typed.fields().len() < declared.len());
    if !statement.merge.evolve_schema && !is_open {
        return Ok(typed);
    }
    let mut new = new_columns(statement, stored.unwrap_or(&typed))?;
    new.retain(|field| rows::position(typed.fields(), field.name()).is_none());
    Ok(rows::schema(typed.fields().iter().map(|field| field.as_ref().clone()).chain(new)))
}

pub(super) fn is_among(column: &str, names: &[Name]) -> bool {
    names.iter().any(|name| name.parts.last().is_some_and(|last| rows::same_name(last, column)))
}

/// The column and the fields that the left side of an assignment names.
pub(super) fn unqualified<'a>(name: &'a Name, alias: &[String], target: &Schema) -> &'a [String] {
    let parts = &name.parts;
    let is_alias = |length: &usize| {
        *length < parts.len() && alias[alias.len() - length..].iter().zip(parts).all(|(a, b)| rows::same_name(a, b))
    };
    let is_column = |at: usize| rows::position(target.fields(), &parts[at]).is_some();
    let length = (1..=alias.len()).rev().find(is_alias).filter(|length| is_column(*length) || !is_column(0));
    &parts[length.unwrap_or(0)..]
}
