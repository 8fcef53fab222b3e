//! Queries that need no table, from their text to their rows.

mod databricks;
mod documents;
mod hostile;
mod numbers;
mod spark;
mod text;

use alluvium_api::STACK_BYTES;
use alluvium_api::v1::Definition;
use alluvium_core::Result;
use alluvium_sql::cast::to_strings;
use alluvium_sql::{Binder, Engine, Env};
use alluvium_syntax::Parser;
use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::DataType;
use futures::TryStreamExt;

#[derive(Debug, Default, PartialEq)]
struct Answer {
    names: Vec<String>,
    types: Vec<String>,
    /// With every value cast to a string.
    rows: Vec<Vec<Option<String>>>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Planning {
    Usual,
    /// As for tables that do not fit in memory: in several partitions, and without hash joins.
    Large,
    /// As for large tables that do fit: in several partitions, and with the joins ordered by their sizes.
    Ordered,
    Unoptimised,
}

async fn answer(query: &str, definition: &Definition, planning: Planning) -> Result<Answer> {
    let resolved = alluvium_pipeline::resolve_alone(Parser::fragment("query", query, Parser::query)?, definition)?;
    let env = Env::new(&resolved.settings)?;
    let mut answer = Answer::default();
    let bound = Binder::new(env, &[]).bind_with(&resolved.query, |column| {
        answer.types.push(column.type_name());
        env.cast(column, &DataType::Utf8)
    })?;
    answer.names = bound.schema.fields().iter().map(|field| field.name().clone()).collect();
    let engine = Engine::new(1 << 30, 2)?;
    let session = match planning {
        Planning::Usual => engine.session(1, 0),
        Planning::Large => engine.session(1, u64::MAX),
        Planning::Ordered => engine.session(2, 0).ordering_joins_from(0),
        Planning::Unoptimised => engine.session(1, 0).without_rules(),
    };
    let mut batches = session.run(&bound.plan, bound.schema).await?;
    while let Some(batch) = batches.try_next().await? {
        let columns = batch.columns().iter().map(|column| to_strings(column, env.zone)).collect::<Result<Vec<_>>>()?;
        let text =
            |column: &ArrayRef, row| column.is_valid(row).then(|| column.as_string::<i32>().value(row).to_owned());
        answer.rows.extend((0..batch.num_rows()).map(|row| columns.iter().map(|column| text(column, row)).collect()));
    }
    Ok(answer)
}

/// Answers on a thread with the stack that the services have. A panic is `None`.
fn try_answer(query: &str, definition: &Definition, planning: Planning) -> Option<Result<Answer>> {
    let run = || tokio::runtime::Builder::new_current_thread().build()?.block_on(answer(query, definition, planning));
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, run).unwrap().join().ok()
    })
}

#[test]
fn the_manual_lists_every_function() {
    let manual = include_str!("../../../../docs/sql.md");
    let table = manual.lines().skip_while(|line| *line != "| Group | Functions |").take_while(|line| !line.is_empty());
    let mut listed: Vec<_> = table.flat_map(|line| line.split('`').skip(1).step_by(2)).collect();
    listed.sort_unstable();
    assert_eq!(listed, alluvium_sql::function_names());
    assert_eq!(alluvium_syntax::built_in_functions().collect::<Vec<_>>(), listed);
}
