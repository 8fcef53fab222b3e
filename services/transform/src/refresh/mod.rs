//! Keeping a table equal to its query.

use alluvium_api::Result;
use alluvium_lake::exec;
use alluvium_pipeline::Flow;
use alluvium_worker::inputs::{self, Inputs};
use alluvium_worker::{Appender, Declared, FlowJob, Mode, Outcome, Prepared, check_edit};

/// Runs one task of a flow whose action is `Refresh` or `CloseWindows`.
pub(crate) async fn run(job: &FlowJob) -> Result<Outcome> {
    let flow = job.flow();
    check_edit(flow, &job.checkpoint)?;
    if job.before.fingerprint == flow.fingerprint && inputs::are_unchanged(job).await? {
        return Declared::restate(job, None);
    }
    let (mut after, mut providers, mut bytes) = (job.next_state(), Vec::new(), 0);
    after.sources.clear();
    for source in &flow.input.sources {
        let intake = Inputs::of(job).whole(source).await.map_err(|error| source.span.blame(error))?;
        let Some(intake) = intake else { return Ok(job.nothing()) };
        after.sources.insert(source.key(), intake.position);
        providers.push(intake.provider);
        bytes += intake.bytes;
    }
    let prepared = Prepared::new(job.dataset(), flow, &providers, job.env, &job.tally)?;
    let session = job.worker.resources.engine.session(exec::cores(), bytes);
    let rows = session.run(&prepared.bound.plan, prepared.bound.schema.clone()).await?;
    let declared = Declared::new(job, &prepared.visible(), Mode::Replace)?;
    let mut outcome = Appender::new(job, declared, &prepared, Mode::Replace)?.write_all(rows).await?;
    if let Some(change) = &mut outcome.change {
        change.flow = Some((flow.name.clone(), after));
    }
    "the query is recomputed".clone_into(&mut outcome.report.reason);
    Ok(outcome)
}

/// Says in plain words how the flow's table is refreshed.
pub(crate) fn explain(_flow: &Flow, _prepared: &Prepared) -> Result<String> {
    Ok("recomputed in full".to_owned())
}
