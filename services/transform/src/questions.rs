//! The calls of the public API that need SQL to be planned or run. The catalog passes each on as a ticket.

use alluvium_api::access::Caller;
use alluvium_api::{flight, v1};
use alluvium_core::{Messages, Result};
use arrow_flight::{FlightData, Ticket};

use crate::first_rows::first_rows;
use crate::plan;
use crate::trial;
use crate::visit::Visit;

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
