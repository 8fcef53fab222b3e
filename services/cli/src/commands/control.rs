//! The commands that drive pipelines on a running catalog.

use alluvium_api::{Result, v1};

use super::connection::Connection;
use super::run;
use crate::display::{self, progress};
use crate::{Exit, arguments, project};

pub(super) async fn deploy(arguments: arguments::Deploy) -> Result<Exit> {
    let definition = project::load(&arguments.pipeline)?;
    let name = definition.name.clone();
    run::deploy(&mut Connection::remote(&arguments.server.server).catalog()?, definition).await?;
    display::result(&format!("Deployed `{name}`."))
}

pub(super) async fn start(arguments: arguments::Start) -> Result<Exit> {
    let mut catalog = Connection::remote(&arguments.named.server.server).catalog()?;
    let request = arguments.update.request(arguments.named.pipeline);
    if arguments.wait {
        return run::start_and_follow(&mut catalog, request).await;
    }
    display::result(&catalog.start_update(request).await?.into_inner().update_id)
}

pub(super) async fn stop(arguments: arguments::Named) -> Result<Exit> {
    let request = v1::StopUpdateRequest { pipeline: arguments.pipeline.clone() };
    Connection::remote(&arguments.server.server).catalog()?.stop_update(request).await?;
    display::result(&format!("`{}` is not running.", arguments.pipeline))
}

pub(super) async fn status(arguments: arguments::Status) -> Result<Exit> {
    let mut catalog = Connection::remote(&arguments.server.server).catalog()?;
    let Some(pipeline) = arguments.pipeline else {
        let pipelines = catalog.list_pipelines(v1::ListPipelinesRequest {}).await?.into_inner().pipelines;
        let lines =
            pipelines.iter().map(|pipeline| vec![pipeline.name.clone(), progress::word(pipeline.state()).to_owned()]);
        return display::result(&display::columns(&["pipeline", "state"], lines.collect(), 0..0));
    };
    let update = catalog
        .watch_update(v1::WatchUpdateRequest { pipeline })
        .await?
        .into_inner()
        .message()
        .await?
        .unwrap_or_default();
    update.tables.iter().for_each(progress::failure);
    progress::summary(&update, None)
}
