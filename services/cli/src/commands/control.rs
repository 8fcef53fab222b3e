//! The commands that drive pipelines on a running catalog.

use std::time::Duration;

use alluvium_api::v1::{self, State, Trigger};
use alluvium_api::{Catalog, Network};
use alluvium_core::{Error, Result};
use serde_json::json;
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
    display::answer(&format!("Deployed `{pipeline}`."), json!({"pipeline": pipeline}))
}

pub(super) async fn history(arguments::Named { pipeline, server }: arguments::Named) -> Result<Exit> {
    let all =
        connect(&server)?.list_deployments(v1::ListDeploymentsRequest { pipeline }).await?.into_inner().deployments;
    let lines = all
        .iter()
        .map(|it| vec![it.number.to_string(), it.timestamp.clone(), display::one_line(&it.summary)])
        .collect();
    let fields: Vec<_> =
        all.iter().map(|it| json!({"number": it.number, "timestamp": it.timestamp, "summary": it.summary})).collect();
    display::answer(&display::columns(&["number", "deployed", "change"], lines, 0..1), json!({"deployments": fields}))
}

pub(super) async fn rollback(arguments::Rollback { named, number }: arguments::Rollback) -> Result<Exit> {
    let (pipeline, connection) = (named.pipeline, Connection::remote(&named.server.server, &named.server.keys)?);
    // Done twice, it would go back two deployments.
    let request = v1::RollBackRequest { pipeline: pipeline.clone(), number: number.unwrap_or(0) };
    let v1::RollBackResponse { number, deployed } = connection.catalog_once()?.roll_back(request).await?.into_inner();
    deployed.iter().flat_map(|deployed| &deployed.warnings).for_each(|warning| display::warning(warning));
    display::answer(
        &format!("`{pipeline}` is back at deployment {number}."),
        json!({"pipeline": pipeline, "number": number}),
    )
}

pub(super) async fn start(arguments: arguments::Start) -> Result<Exit> {
    let connection = Connection::remote(&arguments.named.server.server, &arguments.named.server.keys)?;
    let configuration = arguments.set.into_iter().flat_map(|pairs| pairs.0).collect();
    let request = v1::StartUpdateRequest { configuration, ..arguments.update.request(arguments.named.pipeline) };
    if arguments.wait {
        return run::start_and_follow(&connection, request).await;
    }
    let id = run::start(&connection, request).await?;
    display::answer(&id, json!({"update_id": id}))
}

pub(super) async fn stop(arguments::Named { pipeline, server }: arguments::Named) -> Result<Exit> {
    connect(&server)?.stop_update(v1::StopUpdateRequest { pipeline: pipeline.clone() }).await?;
    display::answer(&format!("`{pipeline}` is not running."), json!({"pipeline": pipeline}))
}

pub(super) async fn delete(arguments::Named { pipeline, server }: arguments::Named) -> Result<Exit> {
    let answer = connect(&server)?.delete_pipeline(v1::DeletePipelineRequest { pipeline: pipeline.clone() }).await?;
    answer.get_ref().warnings.iter().for_each(|warning| display::warning(warning));
    display::answer(
        &format!("`{pipeline}` is no longer deployed. Its tables are still there."),
        json!({"pipeline": pipeline}),
    )
}

pub(super) async fn schedule(arguments: arguments::Schedule) -> Result<Exit> {
    let (pipeline, schedule) =
        (arguments.named.pipeline, arguments.cron.map(|cron| v1::Schedule { cron, time_zone: arguments.time_zone }));
    let request = v1::SetScheduleRequest { pipeline: pipeline.clone(), schedule };
    let next = Some(connect(&arguments.named.server)?.set_schedule(request).await?.into_inner().next_run)
        .filter(|next| !next.is_empty());
    let text = next
        .as_ref()
        .map_or(format!("`{pipeline}` has no schedule."), |next| format!("`{pipeline}` runs next at {next}."));
    display::answer(&text, json!({"pipeline": pipeline, "next_run": next}))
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
        let json = json!({"pipelines": pipelines.iter().map(fields).collect::<Vec<_>>()});
        return display::answer(&display::columns(&header, pipelines.into_iter().map(line).collect(), 0..0), json);
    };
    let update = latest(&mut catalog, &pipeline).await?;
    update.tables.iter().for_each(progress::failure);
    progress::summary(&update, None)?;
    progress::last_batches(&update)
}

fn fields(pipeline: &v1::PipelineSummary) -> serde_json::Value {
    let past = |update: &v1::PastUpdate| {
        let mut fields = json!(update);
        fields["state"] = progress::word(update.state()).into();
        fields
    };
    json!({
        "name": pipeline.name, "state": progress::word(pipeline.state()), "schedule": pipeline.schedule,
        "next_run": Some(&pipeline.next_run).filter(|next| !next.is_empty()), "failed_tables": pipeline.failed_tables,
        "missing_services": pipeline.missing_services, "last_updates": pipeline.last_updates.iter().map(past).collect::<Vec<_>>(),
    })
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
        ServingStatus::Serving => display::answer("ready", json!({"ready": true})),
        _ => Err(Error::unavailable(format!("{server} is not ready"))),
    }
}
