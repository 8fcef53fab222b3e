//! `alluvium validate` and `alluvium plan`.

use std::sync::Arc;

use alluvium_api::v1;
use alluvium_core::{Error, Kind, Result, rows};
use alluvium_formats::time::Zone;
use arrow::array::StringArray;
use arrow::datatypes::DataType;
use futures::StreamExt;
use serde_json::json;

use super::connection::Connection;
use super::python;
use crate::project::{self, Sources};
use crate::{Exit, arguments, display};

pub(super) async fn validate(arguments: arguments::Validate) -> Result<Exit> {
    let sources = project::load(&arguments.pipeline)?;
    let name = sources.definition.name.clone();
    if arguments.syntax_only {
        let definition = python::translate(sources, None).await?;
        let mut faults = alluvium_pipeline::Faults::collecting();
        alluvium_pipeline::check_syntax(&definition, &mut faults)?.iter().for_each(|warning| display::warning(warning));
        let json = json!({"pipeline": name, "valid": true, "problems": [], "unchecked": []});
        return if faults.errors.is_empty() {
            display::answer(&format!("The syntax of `{name}` is valid."), json)
        } else {
            refuse(&name, faults.errors)
        };
    }
    let as_mistake = |error: Error| {
        if error.location.is_some() && !error.is_passing() { error.with_kind(Kind::Invalid) } else { error }
    };
    let (mut tables, problems) = fetch(sources, &arguments.target).await.map_err(as_mistake)?;
    if !problems.is_empty() {
        return refuse(&name, problems.into_iter().map(as_mistake).collect());
    }
    for table in
        tables.iter().filter(|table| matches!(table.action.as_str(), "refuse" | "wait" | "leave") || table.is_unchecked)
    {
        display::warning(&format!("{}: a run would {}: {}", table.name, table.action, table.detail));
    }
    tables.retain(|table| table.action != "leave");
    let unchecked: Vec<_> = tables.iter().filter(|table| table.is_unchecked).map(|table| &table.name).collect();
    let all = display::counted(tables.len() as u64, "table");
    let text = match unchecked.len() {
        0 => format!("`{name}` is valid, with {all}."),
        count => format!("No mistake was found in `{name}`, but {count} of its {all} could not be checked."),
    };
    display::answer(
        &text,
        json!({"pipeline": name, "valid": unchecked.is_empty().then_some(true), "problems": [], "unchecked": unchecked}),
    )
}

fn refuse(name: &str, errors: Vec<Error>) -> Result<Exit> {
    errors.iter().for_each(display::error);
    if errors.len() > 1 {
        display::note(&format!("`{name}` has {}.", display::counted(errors.len() as u64, "mistake")));
    }
    let exit = errors.iter().map(Exit::of).max().unwrap_or(Exit::Invalid);
    if display::is_json() {
        let problems: Vec<_> = errors.into_iter().map(alluvium_api::problem_json).collect();
        display::answer("", json!({"pipeline": name, "valid": false, "problems": problems, "unchecked": []}))?;
    }
    Ok(exit)
}

pub(super) async fn plan(arguments: arguments::Plan) -> Result<Exit> {
    let sources = project::load(&arguments.pipeline)?;
    let name = sources.definition.name.clone();
    let (tables, problems) = fetch(sources, &arguments.target).await?;
    if !problems.is_empty() {
        return refuse(&name, problems);
    }
    let schema = rows::schema(["table", "kind", "action", "detail"].map(|name| rows::field(name, DataType::Utf8)));
    let column = |index: usize| {
        let cells = tables.iter().map(|table| [&table.name, &table.kind, &table.action, &table.detail][index]);
        Arc::new(StringArray::from_iter_values(cells)) as _
    };
    let batch = rows::batch(&schema, (0..4).map(column).collect(), tables.len());
    display::rows::print((schema, futures::stream::iter([batch]).boxed()), arguments.output.format, Zone::UTC).await?;
    Ok(if tables.iter().any(|table| table.action == "refuse") { Exit::Failed } else { Exit::Done })
}

/// The pipeline's warnings are printed.
async fn fetch(sources: Sources, target: &arguments::Target) -> Result<(Vec<v1::TablePlan>, Vec<Error>)> {
    let connection = Connection::for_checks(target, &sources).await?;
    let definition = Some(python::translate(sources, Some(&connection)).await?);
    let plan = connection
        .catalog_once()?
        .check_pipeline(v1::CheckPipelineRequest { definition, thorough: true })
        .await?
        .into_inner();
    plan.warnings.iter().for_each(|warning| display::warning(warning));
    connection.close(Ok((plan.tables, plan.problems.into_iter().map(v1::Problem::into_error).collect()))).await
}
