//! The calls of the public API that need SQL to be planned or run. The catalog passes each on as a ticket.

use alluvium_api::access::Caller;
use alluvium_api::{flight, v1};
use alluvium_core::{Messages, Result};
use alluvium_sql::cast::to_strings;
use arrow::array::{Array, AsArray};
use arrow_flight::{FlightData, Ticket};
use futures::TryStreamExt;
use prost::Message;

use crate::answer::Answer;
use crate::context::Statement;
use crate::plan::{self, columns};
use crate::trial;
use crate::visit::Visit;

const DEFAULT_ROWS: u32 = 1000;
const MAX_ROWS: u32 = 100_000;
/// Within what gRPC clients accept unless they are told otherwise.
const MAX_BYTES: usize = 3_900_000;

/// `None` if the ticket is no question.
pub(crate) async fn answer(visit: &Visit, ticket: &Ticket) -> Result<Option<Messages<FlightData>>> {
    Ok(Some(if let Some(request) = flight::from_ticket(ticket) {
        flight::answer(&query(visit, request).await?)
    } else if let Some(v1::CheckPipelineRequest { definition, thorough }) = flight::from_ticket(ticket) {
        admit_pipeline(visit, definition.as_ref())?;
        flight::answer(&plan::check(&visit.worker, &definition.unwrap_or_default(), thorough).await?)
    } else if let Some(request) = flight::from_ticket(ticket) {
        flight::answer(&Box::pin(trial::preview(visit, request)).await?)
    } else if let Some(request) = flight::from_ticket(ticket) {
        flight::answer(&Box::pin(trial::diff(visit, request)).await?)
    } else if let Some(request) = flight::from_ticket(ticket) {
        flight::answer(&Box::pin(trial::test(visit, request)).await?)
    } else if let Some(request) = flight::from_ticket::<v1::DescribeDatasetRequest>(ticket) {
        admit_pipeline(visit, request.definition.as_ref())?;
        flight::answer(&crate::describe::dataset(&visit.worker, request).await?)
    } else if let Some(request) = flight::from_ticket(ticket) {
        visit.caller.role.require(Caller::Worker)?;
        flight::answer(&crate::program::run(&visit.worker, &request).await?)
    } else {
        return Ok(None);
    }))
}

fn admit_pipeline(visit: &Visit, definition: Option<&v1::Definition>) -> Result<()> {
    visit.caller.role.require(Caller::Writer)?;
    visit.caller.require_all_tables("pipelines")?;
    visit.admit_code(definition)
}

async fn query(
    visit: &Visit,
    v1::QueryRequest { sql, max_rows, context }: v1::QueryRequest,
) -> Result<v1::QueryResponse> {
    let context = context.map(|context| v1::Definition { files: Vec::new(), ..context });
    first_rows(&visit.statement(v1::RunStatement { sql, context }).await?, max_rows).await
}

/// Runs the statement, and gives its values as text.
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
