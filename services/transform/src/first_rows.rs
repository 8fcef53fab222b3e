//! The first rows of a statement, as text in one message.

use alluvium_api::v1;
use alluvium_core::Result;
use alluvium_sql::cast::to_strings;
use arrow::array::{Array, AsArray};
use futures::TryStreamExt;
use prost::Message;

use crate::answer::Answer;
use crate::context::Statement;
use crate::plan::columns;

const DEFAULT_ROWS: u32 = 1000;
const MAX_ROWS: u32 = 100_000;
/// Within what gRPC clients accept unless they are told otherwise.
const MAX_BYTES: usize = 3_900_000;

pub(crate) async fn first_rows(statement: &Statement, max_rows: u32) -> Result<v1::QueryResponse> {
    let Answer { schema, mut rows } = statement.run().await?;
    let most = if max_rows == 0 { DEFAULT_ROWS } else { max_rows.min(MAX_ROWS) } as usize;
    let (mut response, mut bytes) = (v1::QueryResponse { columns: columns(&schema), ..Default::default() }, 0);
    'reading: while let Some(batch) = rows.try_next().await? {
        let texts =
            batch.columns().iter().map(|column| to_strings(column, statement.env.zone)).collect::<Result<Vec<_>>>()?;
        for index in 0..batch.num_rows() {
            let cell = |column: &dyn Array| v1::Cell {
                text: column.is_valid(index).then(|| column.as_string::<i32>().value(index).to_owned()),
            };
            let row = v1::Row { cells: texts.iter().map(|column| cell(column)).collect() };
            bytes += row.encoded_len() + 5;
            if response.rows.len() == most || bytes > MAX_BYTES {
                response.truncated = true;
                break 'reading;
            }
            response.rows.push(row);
        }
    }
    Ok(v1::QueryResponse { warnings: statement.notes.shown(), ..response })
}
