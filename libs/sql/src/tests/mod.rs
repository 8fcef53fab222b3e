//! Queries that need no table, from their text to their rows.

mod spark;

use alluvium_api::v1::Definition;
use alluvium_api::{Result, STACK_BYTES};
use alluvium_pipeline::syntax::Parser;
use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use futures::TryStreamExt;

use crate::lift::{In, Text};
use crate::{Binder, Engine, Env};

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
    let mut answer = Answer::default();
    let bound = Binder::new(env, &[]).bind_with(&resolved.query, |column| {
        answer.types.push(column.type_name());
        env.cast(column, &DataType::Utf8)
    })?;
    answer.names = bound.schema.fields().iter().map(|field| field.name().clone()).collect();
    let mut batches = Engine::new(1 << 30)?.session(1, 0).run(&bound.plan, bound.schema).await?;
    while let Some(batch) = batches.try_next().await? {
        let text = |column: &ArrayRef, row| Text::getter(column)(row).map(str::to_owned);
        answer
            .rows
            .extend((0..batch.num_rows()).map(|row| batch.columns().iter().map(|column| text(column, row)).collect()));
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
