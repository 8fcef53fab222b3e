//! Arrow Flight SQL. Handles and tickets hold all that they stand for, so any replica can take any call.

mod metadata;
mod parameters;

use alluvium_api::access::Caller;
use alluvium_api::flight::{self, Answers};
use alluvium_api::v1;
use alluvium_core::{Error, Messages, Result};
use alluvium_syntax::Command;
use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{Int64Type, Schema};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use arrow_flight::sql::server::{FlightSqlService, PeekableFlightDataStream};
use arrow_flight::sql::{self as wire, Any, SqlInfo};
use arrow_flight::{Action, FlightData, FlightDescriptor, FlightEndpoint, FlightInfo, IpcMessage, SchemaAsIpc, Ticket};
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use prost::Message;
use tonic::{Request, Response, Status};

use self::parameters::Handle;
use crate::answer::Answer;
use crate::visit::Visit;
use crate::{Transform, questions};

type Reply<T> = Result<Response<T>, Status>;

impl Transform {
    /// A query runs when its ticket is redeemed. Anything else runs now and only once, and its ticket holds its answer.
    async fn prepare_ticket(&self, caller: Caller, statements: Vec<String>) -> Reply<FlightInfo> {
        let visit = self.admit(caller)?;
        let info = visit.clone().run(async move {
            let mut answers = Vec::new();
            for sql in &statements {
                let request = v1::RunStatement { sql: sql.clone(), context: None };
                let statement = visit.statement(request.clone())?;
                if let (Command::Query(query), 1) = (&statement.command, statements.len()) {
                    return info(&statement.bind(query.clone(), None).await?.0.schema, flight::ticket(&request));
                }
                answers.push(statement.run().await?);
            }
            let schema = answers.first().map(|answer| answer.schema.clone()).unwrap_or_else(|| Schema::empty().into());
            held(&schema, &futures::stream::iter(answers).flat_map(|answer| answer.rows).try_collect::<Vec<_>>().await?)
        });
        Ok(Response::new(info.await?))
    }

    /// Returns the number of rows affected, or -1 for statements that have none.
    async fn update(&self, caller: Caller, statements: Vec<String>) -> Result<i64, Status> {
        let visit = self.admit(caller)?;
        let run = visit.clone().run(async move {
            let mut affected = None;
            for sql in statements {
                let statement = visit.statement(v1::RunStatement { sql, context: None })?;
                for batch in statement.run().await?.rows.try_collect::<Vec<_>>().await? {
                    let counts = batch
                        .column_by_name("num_affected_rows")
                        .and_then(|counts| counts.as_primitive_opt::<Int64Type>());
                    affected =
                        counts.and_then(arrow::compute::sum).map(|count| count + affected.unwrap_or(0)).or(affected);
                }
            }
            Ok(affected.unwrap_or(-1))
        });
        Ok(run.await?)
    }
}

async fn redeem(visit: Visit, ticket: Ticket) -> Result<Messages<FlightData>> {
    if let Some(answer) = questions::answer(&visit, &ticket).await? {
        return Ok(answer);
    } else if let Some(v1::HeldRows { stream }) = flight::from_ticket(&ticket) {
        let reader = StreamReader::try_new(&stream[..], None)?;
        let Answer { schema, rows } = Answer::holding(reader.schema(), reader.collect::<Result<_, _>>()?);
        return Ok(flight::encode(schema, None, rows));
    }
    let request: v1::RunStatement =
        flight::from_ticket(&ticket).ok_or_else(|| Error::invalid("the ticket is not one of ours"))?;
    let (takes_warnings, statement) = (request.context.is_some(), visit.statement(request)?);
    let Answer { schema, rows } = statement.run().await?;
    let trailer = async move {
        let report = Some(v1::Report { warnings: statement.notes.shown(), ..Default::default() });
        Ok(FlightData::new().with_app_metadata(v1::FilesRead { report, ..Default::default() }.encode_to_vec()))
    };
    Ok(flight::encode(schema, None, rows).chain(futures::stream::once(trailer).take(takes_warnings.into())).boxed())
}

fn info(schema: &Schema, ticket: Ticket) -> Result<FlightInfo> {
    // Arrow's C++ client refuses an answer that has no descriptor.
    let info = FlightInfo::new().with_descriptor(FlightDescriptor::new_cmd(Vec::new()));
    Ok(info.try_with_schema(schema)?.with_endpoint(FlightEndpoint::new().with_ticket(ticket)))
}

fn held(schema: &Schema, batches: &[RecordBatch]) -> Result<FlightInfo> {
    let mut writer = StreamWriter::try_new(Vec::new(), schema)?;
    batches.iter().try_for_each(|batch| writer.write(batch))?;
    info(schema, flight::ticket(&v1::HeldRows { stream: writer.into_inner()? }))
}

fn listed(batch: Result<RecordBatch>) -> Reply<FlightInfo> {
    Ok(Response::new(batch.and_then(|batch| held(&batch.schema(), &[batch]))?))
}

#[async_trait]
impl FlightSqlService for Transform {
    type FlightService = Self;

    async fn do_get_fallback(&self, request: Request<Ticket>, _: Any) -> Reply<Answers<FlightData>> {
        let visit = self.admit(Caller::of(&request))?;
        let messages = visit.clone().run(redeem(visit.clone(), request.into_inner())).await?;
        Ok(Response::new(visit.stream(messages).map_err(Status::from).boxed()))
    }

    async fn get_flight_info_statement(
        &self,
        command: wire::CommandStatementQuery,
        request: Request<FlightDescriptor>,
    ) -> Reply<FlightInfo> {
        self.prepare_ticket(Caller::of(&request), vec![command.query]).await
    }

    async fn do_put_statement_update(
        &self,
        command: wire::CommandStatementUpdate,
        request: Request<PeekableFlightDataStream>,
    ) -> Result<i64, Status> {
        self.update(Caller::of(&request), vec![command.query]).await
    }

    async fn do_action_create_prepared_statement(
        &self,
        request: wire::ActionCreatePreparedStatementRequest,
        _: Request<Action>,
    ) -> Result<wire::ActionCreatePreparedStatementResult, Status> {
        let handle = Handle { sql: request.query, values: Vec::new() };
        let IpcMessage(parameter_schema) =
            SchemaAsIpc::new(&*handle.schema()?, &IpcWriteOptions::default()).try_into().map_err(Error::from)?;
        // The result's columns can depend on the parameters' types, so they are given when it runs.
        Ok(wire::ActionCreatePreparedStatementResult {
            prepared_statement_handle: handle.encode()?,
            dataset_schema: Default::default(),
            parameter_schema,
        })
    }

    async fn do_action_close_prepared_statement(
        &self,
        _: wire::ActionClosePreparedStatementRequest,
        _: Request<Action>,
    ) -> Result<(), Status> {
        Ok(())
    }

    async fn do_put_prepared_statement_query(
        &self,
        command: wire::CommandPreparedStatementQuery,
        request: Request<PeekableFlightDataStream>,
    ) -> Result<wire::DoPutPreparedStatementResult, Status> {
        let handle = Handle::decode(&command.prepared_statement_handle)?.bound(request.into_inner()).await?;
        Ok(wire::DoPutPreparedStatementResult { prepared_statement_handle: Some(handle.encode()?) })
    }

    async fn get_flight_info_prepared_statement(
        &self,
        command: wire::CommandPreparedStatementQuery,
        request: Request<FlightDescriptor>,
    ) -> Reply<FlightInfo> {
        self.prepare_ticket(Caller::of(&request), Handle::decode(&command.prepared_statement_handle)?.statements()?)
            .await
    }

    async fn do_put_prepared_statement_update(
        &self,
        command: wire::CommandPreparedStatementUpdate,
        request: Request<PeekableFlightDataStream>,
    ) -> Result<i64, Status> {
        self.update(
            Caller::of(&request),
            Handle::decode(&command.prepared_statement_handle)?.bound(request.into_inner()).await?.statements()?,
        )
        .await
    }

    /// A query lives only as long as its DoGet, so cancelling that call is what stops it.
    async fn do_action_cancel_query(
        &self,
        _: wire::ActionCancelQueryRequest,
        _: Request<Action>,
    ) -> Result<wire::ActionCancelQueryResult, Status> {
        const NOT_CANCELLABLE: i32 = 3;
        Ok(wire::ActionCancelQueryResult { result: NOT_CANCELLABLE })
    }

    async fn get_flight_info_catalogs(
        &self,
        command: wire::CommandGetCatalogs,
        _: Request<FlightDescriptor>,
    ) -> Reply<FlightInfo> {
        listed(metadata::catalogs(&self.worker.lake, command).await)
    }

    async fn get_flight_info_schemas(
        &self,
        command: wire::CommandGetDbSchemas,
        _: Request<FlightDescriptor>,
    ) -> Reply<FlightInfo> {
        listed(metadata::schemas(&self.worker.lake, command).await)
    }

    async fn get_flight_info_tables(
        &self,
        command: wire::CommandGetTables,
        _: Request<FlightDescriptor>,
    ) -> Reply<FlightInfo> {
        listed(metadata::tables(&self.worker.lake, command).await)
    }

    async fn get_flight_info_table_types(
        &self,
        command: wire::CommandGetTableTypes,
        _: Request<FlightDescriptor>,
    ) -> Reply<FlightInfo> {
        listed(metadata::table_types(command))
    }

    async fn get_flight_info_sql_info(
        &self,
        command: wire::CommandGetSqlInfo,
        _: Request<FlightDescriptor>,
    ) -> Reply<FlightInfo> {
        listed(metadata::server(command))
    }

    async fn register_sql_info(&self, _: i32, _: &SqlInfo) {}
}
