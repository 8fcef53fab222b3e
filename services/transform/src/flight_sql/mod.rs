//! Arrow Flight SQL. Handles and tickets hold all that they stand for, so any replica can take any call.

mod facts;
mod front;
mod metadata;
mod parameters;

use alluvium_api::access::Identity;
use alluvium_api::flight::{self, Answers};
use alluvium_api::v1;
use alluvium_core::{Error, Messages, Result, rows};
use alluvium_syntax::Command;
use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Int64Type, Schema};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use arrow_flight::sql::server::{FlightSqlService, PeekableFlightDataStream};
use arrow_flight::sql::{self as wire, Any, SqlInfo};
use arrow_flight::{Action, FlightData, FlightDescriptor, FlightEndpoint, FlightInfo, IpcMessage, SchemaAsIpc, Ticket};
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use prost::Message;
use tonic::{Request, Response, Status};

use self::front::Client;
pub(crate) use self::front::Front;
use self::metadata::Wanted;
use self::parameters::Handle;
use crate::answer::Answer;
use crate::context::Statement;
use crate::visit::Visit;
use crate::{Transform, questions};

type Reply<T> = Result<Response<T>, Status>;

impl Transform {
    /// A query runs when its ticket is redeemed. Anything else runs now and only once, and its ticket holds its answer.
    async fn prepare_ticket(&self, client: Client, statements: Vec<String>) -> Reply<FlightInfo> {
        let visit = self.admit(client.identity.clone())?;
        let info = visit.clone().run(async move {
            let mut answers = Vec::new();
            for sql in &statements {
                if let Some(step) = client.step(sql)? {
                    client.take(step)?;
                    continue;
                }
                let request = client.statement(sql.clone());
                let statement = visit.statement(request.clone()).await?;
                if let (Command::Query(_), 1) = (&statement.command, statements.len()) {
                    return info(
                        &*statement.columns().await?,
                        flight::ticket(&v1::SessionQuery { statement: Some(request) }),
                    );
                }
                answers.push(statement.run().await?);
            }
            let schema = answers.first().map(|answer| answer.schema.clone()).unwrap_or_else(|| Schema::empty().into());
            held(&schema, &futures::stream::iter(answers).flat_map(|answer| answer.rows).try_collect::<Vec<_>>().await?)
        });
        Ok(Response::new(info.await?))
    }

    /// JDBC takes a statement without columns for an update. A parameter whose type nothing tells is a string.
    async fn prepare(&self, client: Client, sql: String) -> Result<wire::ActionCreatePreparedStatementResult> {
        let (visit, handle) = (self.admit(client.identity.clone())?, Handle { sql, values: Vec::new() });
        let prepare = visit.clone().run(async move {
            let (mut parameters, mut columns) = (Vec::new(), rows::schema([]));
            if client.step(&handle.sql)?.is_none() {
                let (sql, count) = handle.marked()?;
                let prepared = async { visit.statement(client.statement(sql)).await?.prepare().await };
                // Some parameters stand where only their value can be understood.
                let needs_values = |error: &Error| count > 0 && error.kind == alluvium_core::Kind::Invalid;
                let (types, found) = prepared.await.or_else(|error| {
                    if needs_values(&error) { Ok((Default::default(), Err(error))) } else { Err(error) }
                })?;
                columns = found.or_else(|error| if needs_values(&error) { Ok(columns) } else { Err(error) })?;
                let type_of =
                    |number| types.get(&number).filter(|it| !it.is_nested()).cloned().unwrap_or(DataType::Utf8);
                parameters = (1..=count).map(|number| rows::field(number.to_string(), type_of(number))).collect();
            }
            let encoded = |schema: &Schema| {
                IpcMessage::try_from(SchemaAsIpc::new(schema, &IpcWriteOptions::default())).map(|message| message.0)
            };
            Ok(wire::ActionCreatePreparedStatementResult {
                prepared_statement_handle: handle.encode()?,
                dataset_schema: if columns.fields().is_empty() { Default::default() } else { encoded(&columns)? },
                parameter_schema: encoded(&Schema::new(parameters))?,
            })
        });
        prepare.await
    }

    /// Has `list` look at the storage with the caller's rights.
    async fn list<F: Future<Output = Result<RecordBatch>> + Send>(
        &self,
        request: Request<FlightDescriptor>,
        list: impl FnOnce(Statement) -> F + Send + 'static,
    ) -> Reply<FlightInfo> {
        let visit = self.admit(Identity::of(&request))?;
        let request = v1::RunStatement { sql: "SHOW TABLES".to_owned(), context: None };
        listed(visit.clone().run(async move { list(visit.statement(request).await?).await }).await)
    }

    /// Returns the number of rows affected, or -1 for statements that have none.
    async fn update(&self, client: Client, statements: Vec<String>) -> Result<i64, Status> {
        let visit = self.admit(client.identity.clone())?;
        let run = visit.clone().run(async move {
            let mut affected = None;
            for sql in statements {
                if let Some(step) = client.step(&sql)? {
                    client.take(step)?;
                    continue;
                }
                let statement = visit.statement(client.statement(sql)).await?;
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
    let own = flight::from_ticket::<v1::RunStatement>(&ticket);
    let takes_warnings = own.as_ref().is_some_and(|request| request.context.is_some());
    let request = own.or_else(|| flight::from_ticket::<v1::SessionQuery>(&ticket)?.statement);
    let statement = visit.statement(request.ok_or_else(|| Error::invalid("the ticket is not one of ours"))?).await?;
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
        let visit = self.admit(Identity::of(&request))?;
        let messages = visit.clone().run(redeem(visit.clone(), request.into_inner())).await?;
        Ok(Response::new(visit.stream(messages).map_err(Status::from).boxed()))
    }

    async fn get_flight_info_statement(
        &self,
        command: wire::CommandStatementQuery,
        request: Request<FlightDescriptor>,
    ) -> Reply<FlightInfo> {
        self.prepare_ticket(Client::of(&request), vec![command.query]).await
    }

    async fn do_put_statement_update(
        &self,
        command: wire::CommandStatementUpdate,
        request: Request<PeekableFlightDataStream>,
    ) -> Result<i64, Status> {
        self.update(Client::of(&request), vec![command.query]).await
    }

    async fn do_action_create_prepared_statement(
        &self,
        command: wire::ActionCreatePreparedStatementRequest,
        request: Request<Action>,
    ) -> Result<wire::ActionCreatePreparedStatementResult, Status> {
        Ok(self.prepare(Client::of(&request), command.query).await?)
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
        self.prepare_ticket(Client::of(&request), Handle::decode(&command.prepared_statement_handle)?.statements()?)
            .await
    }

    async fn do_put_prepared_statement_update(
        &self,
        command: wire::CommandPreparedStatementUpdate,
        request: Request<PeekableFlightDataStream>,
    ) -> Result<i64, Status> {
        self.update(
            Client::of(&request),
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
        request: Request<FlightDescriptor>,
    ) -> Reply<FlightInfo> {
        self.list(request, move |caller| metadata::catalogs(caller, command)).await
    }

    async fn get_flight_info_schemas(
        &self,
        command: wire::CommandGetDbSchemas,
        request: Request<FlightDescriptor>,
    ) -> Reply<FlightInfo> {
        self.list(request, |caller| metadata::schemas(caller, command)).await
    }

    async fn get_flight_info_tables(
        &self,
        command: wire::CommandGetTables,
        request: Request<FlightDescriptor>,
    ) -> Reply<FlightInfo> {
        self.list(request, |caller| metadata::tables(caller, command)).await
    }

    async fn get_flight_info_primary_keys(
        &self,
        of: wire::CommandGetPrimaryKeys,
        request: Request<FlightDescriptor>,
    ) -> Reply<FlightInfo> {
        self.list(request, |caller| metadata::primary_keys(caller, Wanted(of.catalog, of.db_schema, of.table))).await
    }

    async fn get_flight_info_imported_keys(
        &self,
        of: wire::CommandGetImportedKeys,
        request: Request<FlightDescriptor>,
    ) -> Reply<FlightInfo> {
        self.list(request, |caller| {
            metadata::foreign_keys(caller, None, Some(Wanted(of.catalog, of.db_schema, of.table)))
        })
        .await
    }

    async fn get_flight_info_exported_keys(
        &self,
        of: wire::CommandGetExportedKeys,
        request: Request<FlightDescriptor>,
    ) -> Reply<FlightInfo> {
        self.list(request, |caller| {
            metadata::foreign_keys(caller, Some(Wanted(of.catalog, of.db_schema, of.table)), None)
        })
        .await
    }

    async fn get_flight_info_cross_reference(
        &self,
        of: wire::CommandGetCrossReference,
        request: Request<FlightDescriptor>,
    ) -> Reply<FlightInfo> {
        let (parent, child) =
            (Wanted(of.pk_catalog, of.pk_db_schema, of.pk_table), Wanted(of.fk_catalog, of.fk_db_schema, of.fk_table));
        self.list(request, |caller| metadata::foreign_keys(caller, Some(parent), Some(child))).await
    }

    async fn get_flight_info_xdbc_type_info(
        &self,
        command: wire::CommandGetXdbcTypeInfo,
        _: Request<FlightDescriptor>,
    ) -> Reply<FlightInfo> {
        listed(facts::types(command))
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
        listed(facts::server(command))
    }

    async fn register_sql_info(&self, _: i32, _: &SqlInfo) {}
}
