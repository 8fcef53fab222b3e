//! Running unit tests. Each has an empty lake of its own, and one update for each of its batches.

use std::collections::BTreeMap;
use std::time::Instant;

use alluvium_api::v1;
use alluvium_core::{Error, Kind, Result, did_you_mean, rows};
use alluvium_pipeline::{Pipeline, TableName};
use alluvium_sql::cast::to_strings;
use arrow::array::{Array, AsArray};
use futures::TryStreamExt;
use itertools::Itertools;

use super::inputs::{self, Input};
use super::script::{self, Batch, Rows, Test};
use super::{Trial, admit, failure, stored_as};
use crate::context::Statement;
use crate::statement::{quoted, quoted_table};
use crate::visit::Visit;

/// A failure shows this many rows at the most.
const SHOWN_ROWS: usize = 40;

type Row = Vec<Option<String>>;

pub(crate) async fn test(visit: &Visit, request: v1::TestPipelineRequest) -> Result<v1::TestPipelineResponse> {
    let definition = admit(visit, request.definition)?;
    let (pipeline, mut results) = (alluvium_pipeline::compile(&definition)?, Vec::new());
    let files = request.files.iter().map(|file| Ok((file, script::parse(file)?))).collect::<Result<Vec<_>>>()?;
    for (file, tests) in files {
        for test in tests.into_iter().filter(|test| test.name.contains(&request.only)) {
            let started = Instant::now();
            let failure = match run(visit, definition.clone(), &pipeline, &test).await {
                Err(error) if error.is_passing() => return Err(error),
                result => result.err().map(|error| error.to_string()).unwrap_or_default(),
            };
            results.push(v1::TestResult {
                file: file.path.clone(),
                name: test.name,
                failure,
                duration_ms: started.elapsed().as_millis() as u64,
            });
        }
    }
    Ok(v1::TestPipelineResponse { results })
}

async fn run(visit: &Visit, mut definition: v1::Definition, pipeline: &Pipeline, test: &Test) -> Result<()> {
    let inputs = inputs::of(test, &definition, pipeline)?;
    let (mut expected, mut wanted) = (BTreeMap::new(), Vec::new());
    for name in test.batches.iter().flat_map(|batch| batch.expect.keys()) {
        let owner = name.strip_suffix("_quarantine").filter(|_| pipeline.find(name).is_err());
        let table = stored_as(&mut definition, pipeline, owner.unwrap_or(name))?;
        wanted.push(table.to_string());
        expected.insert(name, if owner.is_some() { table.quarantine() } else { table });
    }
    // Any table that reads an input may be the one that is to fail.
    let reads_input = |table: &&alluvium_pipeline::Table| {
        table.flows.iter().any(|flow| inputs.values().any(|input| flow.reads.contains_key(&input.key)))
    };
    let is_to_fail = wanted.is_empty();
    wanted.extend(
        pipeline
            .tables
            .iter()
            .filter(reads_input)
            .filter(|table| is_to_fail && table.destination().is_none())
            .map(|table| table.name.to_string()),
    );
    let stand_ins = inputs.values().map(|input| (input.key.clone(), input.table.to_string())).collect();
    definition.trial = Some(v1::Trial { stand_ins, wanted });
    inputs::check_all_given(&alluvium_pipeline::compile(&definition)?)?;

    let mut trial = Trial::on_empty_lake(visit, definition).await?;
    let result = async {
        for Input { table, columns, .. } in inputs.values() {
            let nothing = Rows { columns: Vec::new(), cells: Vec::new() };
            trial.strictly(format!("CREATE TABLE {table} AS {}", nothing.query(columns)))?.run().await?;
        }
        for (number, batch) in test.batches.iter().enumerate() {
            let done = trial.batch(batch, &inputs, &expected).await;
            done.map_err(
                |error| if test.batches.len() > 1 { error.context(format!("batch {}", number + 1)) } else { error },
            )?;
        }
        Ok(())
    };
    let result = result.await;
    trial.end(result).await
}

impl Trial {
    /// A statement in which a value that does not fit its type is an error.
    fn strictly(&self, sql: String) -> Result<Statement> {
        let mut statement = self.statement(sql)?;
        statement.settings.ansi = true;
        Ok(Statement { env: alluvium_sql::Env::new(&statement.settings)?, ..statement })
    }

    async fn batch(
        &mut self,
        batch: &Batch,
        inputs: &BTreeMap<String, Input>,
        tables: &BTreeMap<&String, TableName>,
    ) -> Result<()> {
        for (how, given) in [("OVERWRITE", &batch.replace), ("INTO", &batch.given)] {
            for (name, rows) in given {
                let Input { table, columns, .. } = &inputs[name];
                let insert =
                    async { self.strictly(format!("INSERT {how} {table} {}", rows.query(columns)))?.run().await };
                insert.await.map_err(|error| of_rows(error, name))?;
            }
        }
        match (self.update(Default::default()).await.and_then(|tables| failure(&tables)), &batch.fails) {
            (Err(error), Some(part)) if error.kind != Kind::Internal && error.message.contains(part) => {}
            (Ok(()), Some(part)) => return Err(Error::failed(format!("the update did not fail with `{part}`"))),
            (result, _) => result?,
        }
        let mut differences = Vec::new();
        for (name, rows) in &batch.expect {
            differences.extend(self.difference(name, &tables[name], rows).await?);
        }
        if differences.is_empty() { Ok(()) } else { Err(Error::failed(differences.join("\n"))) }
    }

    /// Only the columns that the test names are compared, and the order of rows does not count.
    async fn difference(&self, name: &str, table: &TableName, rows: &Rows) -> Result<Option<String>> {
        let Some(latest) = self.stage.worker.lake.table(table)?.latest().await? else {
            return Ok(
                (!rows.cells.is_empty()).then(|| format!("`{name}` has no rows, and should have {}", rows.cells.len()))
            );
        };
        let own = latest.shape.schema.fields();
        let column = |wanted: &arrow::datatypes::Field| {
            let missing = || {
                Error::failed(format!("`{name}` has no column `{}`", wanted.name()))
                    .or_help(did_you_mean(wanted.name(), own.iter().map(|field| field.name())))
            };
            Ok(own[rows::position(own, wanted.name()).ok_or_else(missing)?].as_ref().clone())
        };
        let columns = if rows.columns.is_empty() {
            own.iter().map(|field| field.as_ref().clone()).collect()
        } else {
            rows.columns.iter().map(column).collect::<Result<Vec<_>>>()?
        };
        let names = columns.iter().map(|column| quoted(column.name())).join(", ");
        let found = texts(self.statement(format!("SELECT {names} FROM {}", quoted_table(table.as_str())))?).await?;
        let expected = texts(self.strictly(rows.query(&columns))?).await.map_err(|error| of_rows(error, name))?;
        Ok((found != expected).then(|| {
            let header: Row = columns.iter().map(|column| Some(column.name().clone())).collect();
            format!("`{name}` has other rows (- expected, + found):\n{}", lines(&header, &expected, &found))
        }))
    }
}

/// The place of such an error is in SQL that the user has not written.
fn of_rows(error: Error, name: &str) -> Error {
    Error::new(error.kind, format!("the rows for `{name}`: {}", error.message))
}

/// In order.
async fn texts(query: Statement) -> Result<Vec<Row>> {
    let (mut batches, mut all) = (query.run().await?.rows, Vec::new());
    while let Some(batch) = batches.try_next().await? {
        let texts =
            batch.columns().iter().map(|column| to_strings(column, query.env.zone)).collect::<Result<Vec<_>>>()?;
        let cell =
            |column: &dyn Array, row| column.is_valid(row).then(|| column.as_string::<i32>().value(row).to_owned());
        all.extend((0..batch.num_rows()).map(|row| texts.iter().map(|column| cell(column, row)).collect_vec()));
    }
    all.sort();
    Ok(all)
}

/// Aligned, with a sign before each row that only one side has. If there are many, the rows that agree are left out.
fn lines(header: &Row, expected: &[Row], found: &[Row]) -> String {
    use itertools::EitherOrBoth::{Both, Left, Right};
    let signed = |pair| match pair {
        Left(row) => ('-', row),
        Right(row) => ('+', row),
        Both(row, _) => (' ', row),
    };
    let mut rows = expected.iter().merge_join_by(found, |a, b| a.cmp(b)).map(signed).collect_vec();
    if rows.len() > SHOWN_ROWS {
        rows.retain(|(sign, _)| *sign != ' ');
    }
    let more = rows.drain(SHOWN_ROWS.min(rows.len())..).count();
    let shown = |cell: &Option<String>| match cell.as_deref() {
        None => "NULL".to_owned(),
        Some(text) if text.is_empty() || text == "NULL" || text.trim() != text || text.contains(char::is_control) => {
            format!("{text:?}")
        }
        Some(text) => text.to_owned(),
    };
    let rows = [(' ', header)]
        .into_iter()
        .chain(rows)
        .map(|(sign, row)| (sign, row.iter().map(shown).collect_vec()))
        .collect_vec();
    let widths = (0..header.len())
        .map(|index| rows.iter().map(|(_, row)| row[index].chars().count()).max().unwrap_or(0))
        .collect_vec();
    let line = |(sign, row): &(char, Vec<String>)| {
        format!(
            "{sign} {}",
            row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}")).join(" | ").trim_end()
        )
    };
    rows.iter().map(line).chain((more > 0).then(|| format!("  and {more} more"))).join("\n")
}
