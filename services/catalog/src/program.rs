//! A deployed pipeline's Python, which a transform replica runs for the catalog.

use std::time::Duration;

use alluvium_api::v1::{self, Role};
use alluvium_core::{Error, Result};
use tokio::time::{Instant, sleep};

use crate::Catalog;

/// How long it waits for a replica, as after a start of the whole cluster.
const PATIENCE: Duration = Duration::from_secs(120);

impl Catalog {
    pub(crate) async fn run_program(&self, request: v1::RunProgram) -> Result<v1::RunProgramResult> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            match self.peer(Role::Transform).await {
                Err(error) if error.is_passing() && Instant::now() < deadline => sleep(Duration::from_secs(1)).await,
                peer => return self.network.ask(&peer?, &request).await,
            }
        }
    }
}

/// Takes the program out of a definition if this server does not run Python. Returns warnings about what is then missed.
pub(crate) fn admit(definition: &mut v1::Definition) -> Result<Vec<String>> {
    let Err(refusal) = alluvium_interpreter::check_allowed() else { return Ok(Vec::new()) };
    definition.has_frozen_python |= definition.program.is_some();
    let program = definition.program.take().unwrap_or_default();
    if let Some(name) = definition.functions.first().map(|function| &function.label).or(program.sinks.first()) {
        return Err::<_, Error>(refusal.context(format!("`{name}` is written in Python")));
    }
    let missed = [
        (
            program.follows_data,
            "the pipeline keeps what its Python has seen of the data now, until it is deployed again",
        ),
        (program.has_hooks, "the pipeline's event hooks are never called"),
    ];
    let missed = missed.into_iter().filter(|(applies, _)| *applies);
    Ok(missed.map(|(_, what)| format!("{what}, because the server was started without --allow-python")).collect())
}

/// What any reader may see.
pub(crate) fn hide_code(definition: &mut v1::Definition) {
    definition.functions.iter_mut().for_each(|function| function.code.clear());
    definition.program.iter_mut().for_each(|program| program.files.clear());
}
