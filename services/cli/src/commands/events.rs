//! `alluvium events`.

use std::time::Duration;

use alluvium_api::v1;
use alluvium_core::{Error, Result};

use super::connection::{Access, Connection};
use crate::arguments::{self, Format};
use crate::{Exit, display};

const COLUMNS: [&str; 6] = ["timestamp", "level", "pipeline", "dataset", "event_type", "message"];

pub(super) async fn events(arguments::Events { pipeline, follow, report }: arguments::Events) -> Result<Exit> {
    if !follow {
        let only = |name: String| {
            format!(
                "WHERE pipeline = CAST(X'{}' AS STRING)",
                name.bytes().map(|byte| format!("{byte:02x}")).collect::<String>()
            )
        };
        let columns = if report.output.format == Format::Json { "*".to_owned() } else { COLUMNS.join(", ") };
        return super::sql::report(
            report,
            &format!("SELECT {columns} FROM system.events {}", pipeline.map(only).unwrap_or_default()),
        )
        .await;
    }
    let (interrupted, connection) =
        (super::interruption()?, Connection::open(&report.target, Access::RunsStatements).await?);
    let mut request = v1::WatchEventsRequest { pipeline: pipeline.unwrap_or_default(), follow, ..Default::default() };
    let print_all = async {
        connection.catalog()?.describe_cluster(v1::DescribeClusterRequest {}).await?;
        loop {
            match print(&connection, &mut request, report.output.format).await {
                // Positions outlast a failover, so nothing is missed or repeated.
                Err(error) if error.is_passing() => tokio::time::sleep(Duration::from_secs(1)).await,
                result => return result,
            }
        }
    };
    let result = tokio::select! {
        result = print_all => result,
        () = interrupted => Ok(Exit::Done),
    };
    connection.close(result).await
}

/// Returns when nobody reads the output any more.
async fn print(connection: &Connection, request: &mut v1::WatchEventsRequest, format: Format) -> Result<Exit> {
    let mut messages = connection.catalog()?.watch_events(request.clone()).await?.into_inner();
    while let Some(message) = messages.message().await? {
        for event in message.events {
            request.after = event.position;
            let cells =
                [&event.timestamp, &event.level, &event.pipeline, &event.dataset, &event.event_type, &event.message];
            let line = match format {
                Format::Json => serde_json::to_string(&event)? + "\n",
                Format::Csv => alluvium_sql::printing::csv_line(cells.into_iter().map(|cell| Some(cell.as_str())), ','),
                Format::Table => cells.map(|cell| display::one_line(cell)).join("  ") + "\n",
            };
            if !display::write(&line)? {
                return Ok(Exit::Done);
            }
        }
    }
    Err(Error::unavailable("the catalog hung up"))
}
