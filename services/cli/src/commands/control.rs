//! The commands that drive pipelines on a running catalog.

use std::time::Duration;

use alluvium_api::v1::{self, State, Trigger};
use alluvium_api::{Catalog, Network};
use alluvium_core::{Error, Result};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use super::connection::Connection;
use super::run;
use crate::display::{self, progress};
use crate::{Exit, arguments, project};

fn connect(server: &arguments::Server) -> Result<Catalog> {
    Connection::remote(&server.server, &server.keys)?.catalog()
}

pub(super) async fn deploy(arguments: arguments::Deploy) -> Result<Exit> {
    let (sources, connection) =
        (project::load(&arguments.pipeline)?, Connection::remote(&arguments.server.server, &arguments.server.keys)?);
    let (pipeline, mut catalog) = (sources.definition.name.clone(), connection.catalog()?);
    run::deploy(&connection, sources, arguments.replace).await?;
    if arguments.continuous && latest(&mut catalog, &pipeline).await?.state() != State::Running {
        let request = v1::StartUpdateRequest {
            pipeline: pipeline.clone(),
            trigger: Trigger::Continuous.into(),
            ..Default::default()
        };
        run::start(&connection, request).await?;
    }
    display::result(&format!("Deployed `{pipeline}`."))
}

pub(super) async fn start(arguments: arguments::Start) -> Result<Exit> {
    let connection = Connection::remote(&arguments.named.server.server, &arguments.named.server.keys)?;
    let request = arguments.update.request(arguments.named.pipeline);
    if arguments.wait {
        return run::start_and_follow(&connection, request).await;
    }
    display::result(&run::start(&connection, request).await?)
}

pub(super) async fn stop(arguments::Named { pipeline, server }: arguments::Named) -> Result<Exit> {
    connect(&server)?.stop_update(v1::StopUpdateRequest { pipeline: pipeline.clone() }).await?;
    display::result(&format!("`{pipeline}` is not running."))
}

pub(super) async fn delete(arguments::Named { pipeline, server }: arguments::Named) -> Result<Exit> {
    let answer = connect(&server)?.delete_pipeline(v1::DeletePipelineRequest { pipeline: pipeline.clone() }).await?;
    answer.get_ref().warnings.iter().for_each(|warning| display::warning(warning));
    display::result(&format!("`{pipeline}` is no longer deployed. Its tables are still there."))
}

pub(super) async fn schedule(arguments: arguments::Schedule) -> Result<Exit> {
    let (pipeline, schedule) =
        (arguments.named.pipeline, arguments.cron.map(|cron| v1::Schedule { cron, time_zone: arguments.time_zone }));
    let request = v1::SetScheduleRequest { pipeline: pipeline.clone(), schedule };
    display::result(&match connect(&arguments.named.server)?.set_schedule(request).await?.into_inner().next_run {
        next if next.is_empty() => format!("`{pipeline}` has no schedule."),
        next => format!("`{pipeline}` runs next at {next}."),
    })
}

pub(super) async fn status(arguments: arguments::Status) -> Result<Exit> {
    let mut catalog = connect(&arguments.server)?;
    let Some(pipeline) = arguments.pipeline else {
        let line = |pipeline: v1::PipelineSummary| {
            let (state, v1::Schedule { cron, time_zone }) =
                (progress::word(pipeline.state()), pipeline.schedule.unwrap_or_default());
            let failed = pipeline.failed_tables.iter().map(|table| format!("`{table}` failed"));
            let missing = pipeline.missing_services.iter().map(|service| format!("no {service} service"));
            let (schedule, problems) = (format!("{cron} {time_zone}"), itertools::join(failed.chain(missing), ", "));
            vec![pipeline.name, state.to_owned(), display::one_line(&schedule), pipeline.next_run, problems]
        };
        let pipelines = catalog.list_pipelines(v1::ListPipelinesRequest {}).await?.into_inner().pipelines;
        let header = ["pipeline", "state", "schedule", "next run", "problems"];
        return display::result(&display::columns(&header, pipelines.into_iter().map(line).collect(), 0..0));
    };
    let update = latest(&mut catalog, &pipeline).await?;
    update.tables.iter().for_each(progress::failure);
    progress::summary(&update, None)?;
    progress::last_batches(&update)
}

async fn latest(catalog: &mut Catalog, pipeline: &str) -> Result<v1::WatchUpdateResponse> {
    let mut messages =
        catalog.watch_update(v1::WatchUpdateRequest { pipeline: pipeline.to_owned() }).await?.into_inner();
    Ok(messages.message().await?.unwrap_or_default())
}

pub(super) async fn ready(arguments::Server { server, keys }: arguments::Server) -> Result<Exit> {
    let mut health = HealthClient::new(Network::new(keys.read()?)?.channel(&server)?);
    let answer = tokio::time::timeout(Duration::from_secs(5), health.check(HealthCheckRequest::default())).await;
    match answer.map_err(|_| Error::unavailable(format!("{server} does not answer")))??.get_ref().status() {
        ServingStatus::Serving => display::result("ready"),
        _ => Err(Error::unavailable(format!("{server} is not ready"))),
    }
}
