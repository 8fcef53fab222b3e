//! The merge service's part of a user's statement.

use std::sync::Arc;

use alluvium_api::v1;
use alluvium_core::{Batches, Error, Result, rows};
use alluvium_delta::schema::{self, Fit};
use alluvium_delta::{FILE, POSITION, Shape, Snapshot};
use alluvium_flow::Change;
use alluvium_pipeline::Settings;
use alluvium_sql::Env;
use alluvium_syntax::{
    Command, Expr, ExprKind, Literal, Matching, Merge, MergeAction, MergeClause, Name, Parameters, Relation,
    RelationKind, Verb,
};
use alluvium_worker::{Declared, Job, Outcome};
use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::{Int64Type, SchemaRef};
use futures::StreamExt;

use crate::changes::erasure;
use crate::optimize;
use crate::statement::{self, Statement};

pub(crate) async fn run(
    job: &Job,
    sql: &str,
    context: &v1::Definition,
    source: SchemaRef,
    rows: Batches,
) -> Result<Outcome> {
    let settings = Settings::from_configuration(&context.configuration)?;
    let env = Env::new(&settings)?;
    let command = Command::parse(sql, &Parameters { values: context.configuration.clone(), lenient: false })?;
    let (Command::On(table, verb), Some(snapshot)) = (&command, &job.snapshot) else {
        return Err(Error::internal("the statement has no table"));
    };
    let (merge, qualifier, operation) = match &**verb {
        Verb::Optimize { filter, z_order } => {
            return optimize::optimize(job, snapshot, env, filter.as_ref(), z_order).await;
        }
        Verb::Purge { filter } => return optimize::purge(job, snapshot, env, filter.as_ref()).await,
        Verb::Merge(from, merge) => (
            Merge { evolve_schema: merge.evolve_schema || settings.evolves_schemas, ..merge.clone() },
            name_of(from),
            "MERGE",
        ),
        Verb::Edit { alias, assignments, .. } => {
            let alias = alias.clone().unwrap_or_else(|| table.parts.clone());
            (
                as_merge(table, alias, assignments.as_deref()),
                Vec::new(),
                if assignments.is_some() { "UPDATE" } else { "DELETE" },
            )
        }
        _ => return Err(Error::internal("the statement changes no existing row")),
    };
    let statement = Statement { env, is_flow: false, merge: &merge, qualifier: &qualifier, source: &source };
    let declared = evolved(job, snapshot, statement)?;
    if declared.widened {
        return declared.widen(job).await;
    }
    let (sender, remembered) = std::sync::mpsc::channel();
    let rows = rows.map(move |batch| without_remembered(batch?, &sender)).boxed();
    let (mut change, mut counts) = statement::run(job, statement, declared, rows, None).await?;
    operation.clone_into(&mut change.operation);
    counts.gone.extend(erasure::hiding(job, snapshot, remembered.try_iter().collect()).await?);
    erasure::keep(job, snapshot, counts.gone, &mut change).await?;
    Ok(job.outcome(
        Some(change).filter(Change::does_something),
        v1::Report { affected_rows: counts.affected, ..Default::default() },
    ))
}

/// An UPDATE or DELETE also names the remembered events that meet its condition. Their files count down from -1.
fn without_remembered(batch: RecordBatch, remembered: &std::sync::mpsc::Sender<(usize, u64)>) -> Result<RecordBatch> {
    let Some((files, positions)) = batch.column_by_name(FILE).zip(batch.column_by_name(POSITION)) else {
        return Ok(batch);
    };
    let (files, positions) = (files.as_primitive::<Int64Type>(), positions.as_primitive::<Int64Type>());
    for (file, position) in files.values().iter().zip(positions.values()).filter(|(file, _)| **file < 0) {
        remembered.send((!file as usize, *position as u64)).ok();
    }
    Ok(arrow::compute::filter_record_batch(&batch, &BooleanArray::from_unary(files, |file| file >= 0))?)
}

/// The name by which the clauses know their source.
fn name_of(source: &Relation) -> Vec<String> {
    match (&source.alias, &*source.kind) {
        (Some(alias), _) => alias.name.clone(),
        (None, RelationKind::Named(reference)) => reference.name.parts.clone(),
        _ => Vec::new(),
    }
}

/// The rows of an UPDATE or DELETE name their target by its place, and bring their new values with them.
fn as_merge(table: &Name, target_alias: Vec<String>, assignments: Option<&[(Name, Expr)]>) -> Merge {
    let given = |(index, (name, value)): (usize, &(Name, Expr))| {
        (
            name.clone(),
            Expr::new(ExprKind::Column(vec![format!("{}value_{index}", rows::HIDDEN_PREFIX)]), value.span.clone()),
        )
    };
    let action = assignments
        .map_or(MergeAction::Delete, |pairs| MergeAction::Assign(pairs.iter().enumerate().map(given).collect()));
    let clauses = vec![MergeClause { when: Matching::Both, condition: None, action, span: table.span.clone() }];
    Merge {
        target_alias,
        evolve_schema: false,
        replaces: false,
        on: Expr::literal(Literal::Boolean(true), table.span.clone()),
        clauses,
    }
}

fn evolved(job: &Job, snapshot: &Snapshot, statement: Statement<'_>) -> Result<Declared> {
    let mut declared = Declared { shape: snapshot.shape.clone(), state: job.checkpoint.state.clone(), widened: false };
    if statement.merge.evolve_schema {
        let mut columns = snapshot.shape.columns.clone();
        for field in statement::new_columns(statement, &snapshot.shape.schema)? {
            declared.widened |= schema::admit(&mut columns, &field, alluvium_delta::Leeway::Exact)? == Fit::Widened;
        }
        declared.shape =
            Arc::new(Shape::with_columns(snapshot.shape.metadata.clone(), columns, Some(&snapshot.shape))?);
    }
    Ok(declared)
}
