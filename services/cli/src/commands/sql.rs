//! `alluvium sql`, and the commands that are one query.

use alluvium_api::{Result, flight, v1};
use alluvium_pipeline::Settings;
use alluvium_sql::Env;

use super::connection::{Access, Connection};
use crate::arguments::{self, Context};
use crate::{Exit, display, project};

pub(super) async fn sql(arguments: arguments::Sql) -> Result<Exit> {
    let base_path = std::env::current_dir()?.display().to_string();
    let context = project::with_context(v1::Definition { base_path, ..Default::default() }, &arguments.context)?;
    let zone = Env::new(&Settings::from_configuration(&context.configuration)?)?.zone;
    let connection = Connection::open(&arguments.target, Access::RunsStatements).await?;
    let ticket = flight::ticket(&v1::RunStatement { sql: arguments.statement, context: Some(context) });
    let result =
        async { display::rows::print(connection.rows(ticket).await?, arguments.output.format, zone).await }.await;
    connection.close(result).await.map(|()| Exit::Done)
}

pub(super) async fn report(arguments::Report { output, target }: arguments::Report, query: &str) -> Result<Exit> {
    sql(arguments::Sql { statement: query.to_owned(), context: Context::default(), output, target }).await
}
