//! `alluvium validate` and `alluvium plan`.

use std::sync::Arc;

use alluvium_api::v1;
use alluvium_core::{Kind, Result, rows};
use alluvium_formats::time::Zone;
use arrow::array::StringArray;
use arrow::datatypes::DataType;
use futures::StreamExt;

use super::connection::{Access, Connection};
use super::python;
use crate::project::{self, Sources};
use crate::{Exit, arguments, display};

pub(super) async fn validate(arguments: arguments::Validate) -> Result<Exit> {
    let sources = project::load(&arguments.pipeline)?;
    let name = sources.definition.name.clone();
    if arguments.syntax_only {
        let definition = python::translate(sources, None).await?;
        alluvium_pipeline::check_syntax(&definition)?.iter().for_each(|warning| display::warning(warning));
        return display::result(&format!("The syntax of `{name}` is valid."));
    }
    let tables = fetch(sources, &arguments.target).await.map_err(|error| {
        if error.location.is_some() && !error.is_passing() { error.with_kind(Kind::Invalid) } else { error }
    })?;
    for table in tables.iter().filter(|table| matches!(table.action.as_str(), "refuse" | "wait")) {
        display::warning(&format!("{}: a run would {}: {}", table.name, table.action, table.detail));
    }
    display::result(&format!("`{name}` is valid, with {}.", display::counted(tables.len() as u64, "table")))
}

pub(super) async fn plan(arguments: arguments::Plan) -> Result<Exit> {
    let tables = fetch(project::load(&arguments.pipeline)?, &arguments.target).await?;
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
async fn fetch(sources: Sources, target: &arguments::Target) -> Result<Vec<v1::TablePlan>> {
    let access = if sources.python.is_empty() { Access::WritesNothing } else { Access::ReadsDeployments };
    let connection = Connection::open(target, access).await?;
    let definition = Some(python::translate(sources, Some(&connection)).await?);
    let plan = connection.catalog_once()?.check_pipeline(v1::CheckPipelineRequest { definition }).await?.into_inner();
    plan.warnings.iter().for_each(|warning| display::warning(warning));
    connection.close(Ok(plan.tables)).await
}
