//! Queries that need no table, from their text to their rows.

mod spark;

use alluvium_api::v1::Definition;
use alluvium_api::{Result, STACK_BYTES, rows};
use alluvium_pipeline::syntax::Parser;
use arrow::array::AsArray;
use futures::TryStreamExt;

use crate::{Binder, Engine, Env, cast};

#[derive(Debug, Default, PartialEq)]
struct Answer {
    names: Vec<String>,
    types: Vec<String>,
    /// With every value cast to a string.
    rows: Vec<Vec<Option<String>>>,
}

async fn answer(query: &str, definition: &Definition) -> Result<Answer> {
    let resolved = alluvium_pipeline::resolve_alone(Parser::fragment("query", query, Parser::query)?, definition)?;
    let env = Env::new(&resolved.settings)?;
    let bound = Binder::new(env, &[]).bind(&resolved.query)?;
    let fields = bound.schema.fields();
    let mut answer = Answer {
        names: fields.iter().map(|field| field.name().clone()).collect(),
        types: fields.iter().map(|field| rows::type_name(field.data_type())).collect(),
        rows: Vec::new(),
    };
    let mut batches = Engine::new(1 << 30)?.session(1, 0).run(&bound.plan, bound.schema).await?;
    while let Some(batch) = batches.try_next().await? {
        let columns = batch.columns().iter().map(|column| cast::to_strings(column, env.zone));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let text = |column: &arrow::array::ArrayRef, row| {
            column.slice(row, 1).as_string::<i32>().iter().next()?.map(str::to_owned)
        };
        answer.rows.extend((0..batch.num_rows()).map(|row| columns.iter().map(|column| text(column, row)).collect()));
    }
    Ok(answer)
}

/// Answers on a thread with the stack that the services have. A panic is `None`.
fn try_answer(query: &str, definition: &Definition) -> Option<Result<Answer>> {
    let run = || tokio::runtime::Builder::new_current_thread().build()?.block_on(answer(query, definition));
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, run).unwrap().join().ok()
    })
}
