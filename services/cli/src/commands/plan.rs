//! `alluvium validate` and `alluvium plan`.

use alluvium_api::{Kind, Result, flight, v1};
use alluvium_sql::time::Zone;
use arrow::array::{AsArray, BooleanArray, RecordBatch};
use futures::{StreamExt, TryStreamExt};

use super::connection::{Access, Connection};
use crate::{Exit, arguments, display, project};

pub(super) async fn validate(arguments: arguments::Validate) -> Result<Exit> {
    let definition = project::load(&arguments.pipeline)?;
    if arguments.syntax_only {
        alluvium_pipeline::check_syntax(&definition)?.iter().for_each(|warning| display::warning(warning));
        return display::result(&format!("The syntax of `{}` is valid.", definition.name));
    }
    let name = definition.name.clone();
    let plan = fetch(definition, &arguments.target).await;
    let plan = plan.map_err(|error| {
        if error.location.is_some() && !error.is_passing() { error.with_kind(Kind::Invalid) } else { error }
    })?;
    for [table, _, action, detail] in lines(&plan).filter(|[_, _, action, _]| matches!(*action, "refuse" | "wait")) {
        display::warning(&format!("{table}: a run would {action}: {detail}"));
    }
    display::result(&format!("`{name}` is valid, with {}.", display::counted(plan.num_rows() as u64, "table")))
}

pub(super) async fn plan(arguments: arguments::Plan) -> Result<Exit> {
    let plan = fetch(project::load(&arguments.pipeline)?, &arguments.target).await?;
    let is_refused = lines(&plan).any(|[_, _, action, _]| action == "refuse");
    display::rows::print(
        (plan.schema(), futures::stream::iter([Ok(plan)]).boxed()),
        arguments.output.format,
        Zone::UTC,
    )
    .await?;
    Ok(if is_refused { Exit::Failed } else { Exit::Done })
}

/// A row for each table. The pipeline's warnings are printed.
async fn fetch(definition: v1::Definition, target: &arguments::Target) -> Result<RecordBatch> {
    let connection = Connection::open(target, Access::WritesNothing).await?;
    let (schema, batches) = connection.rows(flight::ticket(&v1::PlanPipeline { definition: Some(definition) })).await?;
    let plan = arrow::compute::concat_batches(&schema, &batches.try_collect::<Vec<_>>().await?)?;
    lines(&plan).filter(|[_, _, action, _]| *action == "warning").for_each(|[.., detail]| display::warning(detail));
    let is_table: BooleanArray = lines(&plan).map(|[_, _, action, _]| Some(action != "warning")).collect();
    connection.close(Ok(arrow::compute::filter_record_batch(&plan, &is_table)?)).await
}

fn lines(plan: &RecordBatch) -> impl Iterator<Item = [&str; 4]> {
    (0..plan.num_rows()).map(|row| [0, 1, 2, 3].map(|column| plan.column(column).as_string::<i32>().value(row)))
}
