//! `alluvium run`, and following an update to its end.

use std::time::Instant;

use alluvium_api::v1::{self, State, Trigger};
use alluvium_api::{Catalog, Error, Result};

use super::connection::{Access, Connection};
use crate::display::{self, progress::Live};
use crate::{Exit, arguments, project};

pub(super) async fn run(arguments: arguments::Run) -> Result<Exit> {
    let definition = project::load(&arguments.pipeline)?;
    let request = arguments.update.request(definition.name.clone());
    let connection = Connection::open(&arguments.target, Access::RunsPipelines).await?;
    let result = async {
        deploy(&mut connection.catalog()?, definition).await?;
        start_and_follow(&mut connection.catalog()?, request).await
    };
    let result = result.await;
    connection.close(result).await
}

pub(super) async fn deploy(catalog: &mut Catalog, definition: v1::Definition) -> Result<()> {
    let answer = catalog.deploy(v1::DeployRequest { definition: Some(definition) }).await?;
    answer.get_ref().warnings.iter().for_each(|warning| display::warning(warning));
    Ok(())
}

pub(super) async fn start_and_follow(catalog: &mut Catalog, request: v1::StartUpdateRequest) -> Result<Exit> {
    let (pipeline, is_continuous, started) =
        (request.pipeline.clone(), request.trigger() == Trigger::Continuous, Instant::now());
    let mut interrupted = Box::pin(super::interruption()?);
    catalog.start_update(request).await?;
    let mut messages = catalog.watch_update(v1::WatchUpdateRequest { pipeline: pipeline.clone() }).await?.into_inner();
    let (mut live, mut is_stopping) = (Live::new(is_continuous), false);
    let last = loop {
        let message = tokio::select! {
            message = messages.message() => message?.ok_or_else(|| Error::unavailable("the catalog hung up"))?,
            () = &mut interrupted => {
                if std::mem::replace(&mut is_stopping, true) {
                    return Err(Error::failed("stopped at once; every batch is either committed whole or not at all"));
                }
                interrupted = Box::pin(super::interruption()?);
                let (mut catalog, pipeline) = (catalog.clone(), pipeline.clone());
                tokio::spawn(async move { catalog.stop_update(v1::StopUpdateRequest { pipeline }).await });
                continue;
            }
        };
        live.show(&message);
        if message.state() != State::Running {
            break message;
        }
    };
    drop(live);
    display::progress::summary(&last, Some(started.elapsed()))?;
    let failures =
        last.tables.iter().filter_map(|table| table.problem.clone()).map(|problem| Exit::of(&problem.into_error()));
    let is_cut_short = last.state() == State::Stopped && !is_continuous;
    Ok(failures.max().unwrap_or(if is_cut_short { Exit::Failed } else { Exit::Done }))
}
