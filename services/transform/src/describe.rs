//! The columns of one dataset, of a pipeline that may still be incomplete.

use std::collections::BTreeSet;

use alluvium_api::v1;
use alluvium_core::{Error, Result};
use alluvium_pipeline::{Pipeline, Resolved, Source, TableRef};
use alluvium_sql::{Bound, Env};
use alluvium_syntax::Parser;
use alluvium_worker::Worker;
use arrow::array::RecordBatch;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::empty::EmptyTable;
use datafusion::datasource::{MemTable, source_as_provider};
use datafusion::logical_expr::LogicalPlan;
use itertools::Itertools;

use crate::plan::{Planner, columns, compile};

const PROBES: [&str; 2] = ["__described", "__compared"];

/// Plans only what the dataset rests on, through a view that reads it, so that its name means what it would in a query.
pub(crate) async fn dataset(
    worker: &Worker,
    request: v1::DescribeDatasetRequest,
) -> Result<v1::DescribeDatasetResponse> {
    let names = [Some(&request.name), Some(&request.compared_with).filter(|name| !name.is_empty())];
    let (mut definition, mut pipeline) = compile(worker, request.definition.unwrap_or_default()).await?;
    let mut wanted = names.map(|name| name.map(|name| name.to_lowercase().trim_start_matches("live.").to_owned()));
    // A view may have settings of its own, so it is not read through another.
    if wanted.iter().flatten().any(|name| view(&pipeline, name).is_none()) {
        for ((name, probe), wanted) in names.into_iter().flatten().zip(PROBES).zip(&mut wanted) {
            let parts = Parser::fragment("name", name, Parser::name)?.parts;
            let quoted = parts.iter().map(|part| format!("`{}`", part.replace('`', "``"))).join(".");
            let text = format!("CREATE TEMPORARY VIEW {probe} AS SELECT * FROM {quoted} AS described");
            definition.files.push(v1::SourceFile { path: "name".to_owned(), text });
            *wanted = Some(probe.to_owned());
        }
        (definition, pipeline) = compile(worker, definition).await?;
    }
    let [probe, other] = wanted.map(|name| view(&pipeline, &name?));
    let probe = probe.ok_or_else(|| Error::internal("the probe is not in the pipeline"))?;

    let mut read: BTreeSet<_> = probe.sources.iter().filter_map(Source::table).collect();
    let mut needed = Vec::new();
    for table in pipeline.tables.iter().rev() {
        if table.quarantine().into_iter().chain([table.name.clone()]).any(|name| read.contains(&TableRef::Named(name)))
        {
            read.extend(table.inputs());
            needed.push(table);
        }
    }
    let mut answer = v1::DescribeDatasetResponse::default();
    for name in read {
        if let TableRef::Named(name) = name
            && !pipeline.writes(name)
            && !worker.lake.has_table(name).await?
        {
            answer.missing.push(name.to_string());
        }
    }
    if !answer.missing.is_empty() {
        return Ok(answer);
    }
    let mut planner = Planner::new(worker, &definition, &pipeline);
    for table in needed.into_iter().rev() {
        planner.table(table).await?;
    }
    let env = Env::of_pipeline(&probe.settings)?;
    let Some(bound) = planner.view(probe, env).await? else { return Ok(answer) };
    if let Some(other) = other.filter(|other| have_same_sources(probe, other)) {
        answer.is_same = planner.view(other, env).await?.is_some_and(|other| have_same_plan(&bound, &other));
    }
    Ok(v1::DescribeDatasetResponse { columns: columns(&bound.schema), ..answer })
}

/// Only those that the `alluvium` package makes for the purpose, which have no list of columns to be renamed by.
fn view<'a>(pipeline: &'a Pipeline, name: &str) -> Option<&'a Resolved> {
    let is_probe = PROBES.contains(&name) || name.starts_with("_alluvium_");
    pipeline
        .views
        .iter()
        .rfind(|(own, _)| is_probe && own.as_str().rsplit('.').next() == Some(name))
        .map(|(_, query)| query)
}

fn have_same_sources(a: &Resolved, b: &Resolved) -> bool {
    let facts = |source: &Source| {
        let watermark = source.watermark.as_ref().map(|(column, delay)| (column.parts.clone(), *delay));
        (source.origin.clone(), source.stream, watermark)
    };
    a.sources.iter().map(facts).eq(b.sources.iter().map(facts))
}

fn have_same_plan(a: &Bound, b: &Bound) -> bool {
    a.schema == b.schema && a.plan == b.plan && held_rows(&a.plan).is_some_and(|rows| Some(rows) == held_rows(&b.plan))
}

/// Those of each VALUES, which plans leave out when they are compared. `None` if it hides more, as a recursive CTE does.
fn held_rows(plan: &LogicalPlan) -> Option<Vec<RecordBatch>> {
    let mut rows = Vec::new();
    let shows_all = plan.apply_with_subqueries(|step| {
        let LogicalPlan::TableScan(scan) = step else { return Ok(TreeNodeRecursion::Continue) };
        let provider = source_as_provider(&scan.source)?;
        let values = provider.downcast_ref::<MemTable>().filter(|_| scan.table_name.table().starts_with("values"));
        match values.and_then(|values| values.batches.first()?.try_read().ok()) {
            Some(batches) => rows.extend(batches.iter().cloned()),
            None if provider.is::<EmptyTable>() => {}
            None => return Ok(TreeNodeRecursion::Stop),
        }
        Ok(TreeNodeRecursion::Continue)
    });
    matches!(shows_all, Ok(TreeNodeRecursion::Continue)).then_some(rows)
}
