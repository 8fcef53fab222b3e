//! `alluvium test`, `alluvium preview` and `alluvium diff`.

use std::sync::Arc;

use alluvium_api::v1;
use alluvium_core::{Error, Result, rows};
use alluvium_formats::time::Zone;
use arrow::array::StringArray;
use arrow::datatypes::DataType;
use futures::StreamExt;
use itertools::Itertools;
use serde_json::json;

use super::connection::Connection;
use super::python;
use crate::{Exit, arguments, display, project};

/// Ctrl-C ends the work, so that the trial's folder is deleted.
async fn ask<T>(connection: Connection, work: impl AsyncFnOnce(&Connection) -> Result<T>) -> Result<T> {
    let interrupted = super::interruption()?;
    let result = tokio::select! {
        result = work(&connection) => result,
        () = interrupted => Err(Error::failed("stopped; nothing was changed")),
    };
    connection.close(result).await
}

pub(super) async fn test(arguments: arguments::Test) -> Result<Exit> {
    let (sources, files) =
        (project::load(&arguments.pipeline)?, project::tests(&arguments.pipeline.path, &arguments.tests)?);
    let (connection, only) = (Connection::without_storage().await?, arguments.only.unwrap_or_default());
    let results = ask(connection, async |connection| {
        let definition = Some(python::translate(sources, Some(connection)).await?);
        Ok(connection
            .catalog_once()?
            .test_pipeline(v1::TestPipelineRequest { definition, files, only: only.clone() })
            .await?
            .into_inner()
            .results)
    });
    let results = results.await?;
    if results.is_empty() {
        return Err(Error::invalid(if only.is_empty() {
            "the files have no tests".to_owned()
        } else {
            format!("no test has `{only}` in its name")
        }));
    } else if let Some(file) = &arguments.junit {
        let written = std::fs::write(file, display::junit::document(&results)?);
        written.map_err(|error| Error::from(error).context(format!("cannot write {}", file.display())))?;
    }
    let line = |test: &v1::TestResult| match test
        .failure
        .lines()
        .map(|line| format!("\n      {}", display::one_line(line)))
        .join("")
    {
        lines if lines.is_empty() => format!("ok    {}", display::one_line(&test.name)),
        lines => format!("FAIL  {} ({}){lines}", display::one_line(&test.name), display::one_line(&test.file)),
    };
    let fields = |test: &v1::TestResult| json!({"file": test.file, "name": test.name, "failure": Some(&test.failure).filter(|it| !it.is_empty()), "duration_ms": test.duration_ms});
    let failed = results.iter().filter(|test| !test.failure.is_empty()).count();
    let (passed, lines) = (results.len() - failed, results.iter().map(line).join("\n"));
    let tests = results.iter().map(fields).collect_vec();
    display::answer(
        &format!("{lines}\n{passed} passed, {failed} failed."),
        json!({"passed": passed, "failed": failed, "tests": tests}),
    )?;
    Ok(if failed > 0 { Exit::Failed } else { Exit::Done })
}

pub(super) async fn preview(arguments: arguments::Preview) -> Result<Exit> {
    let sources = project::load(&arguments.pipeline)?;
    let answer = ask(Connection::for_checks(&arguments.target, &sources).await?, async |connection| {
        let definition = Some(python::translate(sources, Some(connection)).await?);
        let request = v1::PreviewTableRequest { definition, table: arguments.table, max_rows: arguments.limit };
        Ok(connection.catalog_once()?.preview_table(request).await?.into_inner().result.unwrap_or_default())
    });
    let v1::QueryResponse { columns, rows: found, truncated, warnings } = answer.await?;
    warnings.iter().for_each(|warning| display::warning(warning));
    let schema = rows::schema(columns.iter().map(|column| rows::field(&column.name, DataType::Utf8)));
    let column =
        |index: usize| Arc::new(found.iter().map(|row| row.cells[index].text.as_deref()).collect::<StringArray>()) as _;
    let batch = rows::batch(&schema, (0..columns.len()).map(column).collect(), found.len());
    display::rows::print((schema, futures::stream::iter([batch]).boxed()), arguments.output.format, Zone::UTC).await?;
    if truncated {
        display::note("There are more rows; --limit shows them.");
    }
    Ok(Exit::Done)
}

pub(super) async fn diff(arguments: arguments::Diff) -> Result<Exit> {
    let arguments::Diff { pipeline, full_refresh, full_refresh_all, allow_data_loss, target } = arguments;
    let sources = project::load(&pipeline)?;
    let answer = ask(Connection::for_checks(&target, &sources).await?, async |connection| {
        let definition = Some(python::translate(sources, Some(connection)).await?);
        let request = v1::DiffPipelineRequest { definition, full_refresh, full_refresh_all, allow_data_loss };
        Ok(connection.catalog_once()?.diff_pipeline(request).await?.into_inner())
    });
    let v1::DiffPipelineResponse { tables, warnings } = answer.await?;
    warnings.iter().for_each(|warning| display::warning(warning));
    for (name, problem) in tables.iter().filter_map(|table| Some((&table.name, table.problem.clone()?))) {
        display::error(&problem.into_error().context(format!("`{name}` would fail")));
    }
    display::answer(
        &tables.iter().map(described).join("\n"),
        json!({"tables": tables.iter().map(fields).collect_vec()}),
    )?;
    Ok(if tables.iter().any(|table| table.problem.is_some()) { Exit::Failed } else { Exit::Done })
}

fn described(table: &v1::TableDiff) -> String {
    let mut lines = vec![format!("{}: {}", table.name, table.change)];
    if table.added_rows + table.removed_rows > 0 {
        lines[0] += &format!(
            ", {} added, {} removed",
            display::counted(table.added_rows, "row"),
            indicatif::HumanCount(table.removed_rows)
        );
    }
    lines.extend(
        table
            .columns
            .iter()
            .map(|v1::ColumnChange { name, before, after }| match (&**before, &**after) {
                ("", _) => format!("  + column {name} {after}"),
                (_, "") => format!("  - column {name} {before}"),
                _ => format!("  ~ column {name} {before} -> {after}"),
            })
            .map(|line| display::one_line(&line)),
    );
    let signed = |sign: &str, row: &v1::Row| {
        let cells = row.cells.iter().map(|cell| display::one_line(cell.text.as_deref().unwrap_or("NULL")));
        [format!("  {sign}")].into_iter().chain(cells).collect_vec()
    };
    let rows = table.removed.iter().map(|row| signed("-", row)).chain(table.added.iter().map(|row| signed("+", row)));
    let rows = rows.sorted_by(|a, b| a.get(1).cmp(&b.get(1))).collect_vec();
    if !rows.is_empty() && !table.compared.is_empty() {
        let names = table.compared.iter().map(|name| display::one_line(name)).collect_vec();
        lines.push(display::columns(
            &[""].into_iter().chain(names.iter().map(String::as_str)).collect_vec(),
            rows,
            0..0,
        ));
    }
    lines.join("\n")
}

fn fields(table: &v1::TableDiff) -> serde_json::Value {
    let row = |row: &v1::Row| {
        table
            .compared
            .iter()
            .cloned()
            .zip(row.cells.iter().map(|cell| json!(cell.text)))
            .collect::<serde_json::Map<_, _>>()
    };
    let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    let column = |column: &v1::ColumnChange| json!({"name": column.name, "before": given(&column.before), "after": given(&column.after)});
    json!({
        "name": table.name, "change": table.change, "columns": table.columns.iter().map(column).collect_vec(),
        "added_rows": table.added_rows, "removed_rows": table.removed_rows,
        "added": table.added.iter().map(row).collect_vec(), "removed": table.removed.iter().map(row).collect_vec(),
        "problem": display::problem_json(&table.problem),
    })
}
