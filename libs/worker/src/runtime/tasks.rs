//! The task loop: lease a task, keep the lease alive while it runs, and hand in the result.

use std::sync::Arc;
use std::time::Duration;

use alluvium_api::Readiness;
use alluvium_api::v1::{self, Role, TaskKind};
use alluvium_core::{Error, Kind, Result, retry};
use alluvium_delta::exec;
use async_trait::async_trait;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::budget::Share;
use crate::{Job, Outcome, Worker};

/// A task on an object store mostly waits, so a worker takes this many more than it has cores. Large ones wait for memory.
const WAITING_TASKS: usize = 14;

/// One kind of worker.
#[async_trait]
pub trait Service: Send + Sync + 'static {
    fn role(&self) -> Role;

    /// Runs on the compute threads, and is dropped in mid-flight if the lease moves on.
    async fn run(&self, job: Job) -> Result<Outcome>;

    /// Called once the catalog has confirmed a task's commit. After a crash it may never be.
    async fn committed(&self, _task: &v1::Task) {}
}

/// A worker first stops taking tasks, and later gives back those that it has not finished.
#[derive(Clone, Default)]
pub struct Shift {
    pub ending: CancellationToken,
    pub over: CancellationToken,
}

/// Takes tasks until the shift is ending, and returns when it has none left. Peers reach this worker at `address`.
pub async fn work(
    worker: Worker,
    service: Arc<dyn Service>,
    address: String,
    shift: Shift,
    readiness: Readiness,
) -> Result<()> {
    let waiting = if worker.lake.root.is_remote() { WAITING_TASKS } else { 0 };
    let slots = Arc::new(Semaphore::new(exec::cores().max(2) + waiting));
    let (mut scheduler, mut running, mut failures) = (worker.scheduler()?, JoinSet::new(), 0);
    let mut request = v1::LeaseTaskRequest {
        role: service.role().into(),
        address,
        is_greeting: true,
        lake_id: String::new(),
        release: alluvium_flow::release(),
    };
    while let Some(Ok(slot)) = shift.ending.run_until_cancelled(slots.clone().acquire_owned()).await {
        while running.try_join_next().is_some() {}
        let Some(answer) = shift.ending.run_until_cancelled(scheduler.lease_task(request.clone())).await else { break };
        readiness.set(answer.is_ok());
        request.is_greeting = answer.is_err();
        let task = match answer.map_err(Error::from) {
            Ok(answer) => answer.into_inner().task,
            // The catalog does not take this worker as it has introduced itself.
            Err(refusal) if refusal.kind == Kind::Failed => {
                match worker.lake.id().await {
                    Ok(Some(id)) if id != request.lake_id => request.lake_id = id,
                    Err(error) if error.is_passing() => tokio::time::sleep(retry::pause_before(5)).await,
                    _ => {
                        return Err(refusal
                            .context(format!("this worker, on {}, cannot join {}", worker.lake.root, worker.catalog)));
                    }
                }
                continue;
            }
            Err(error) => {
                tracing::warn!("cannot get work from the catalog at {}: {error}", worker.catalog);
                shift.ending.run_until_cancelled(tokio::time::sleep(retry::pause_before(failures))).await;
                failures = (failures + 1).min(4);
                continue;
            }
        };
        failures = 0;
        let Some(task) = task else { continue };
        // A task that only waits for input leaves its slot to one that computes.
        let slot = (task.kind() != TaskKind::Watch).then_some(slot);
        let span = tracing::info_span!("task", flow = task.flow, epoch = task.epoch);
        alluvium_telemetry::continue_trace(&span, &task.traceparent);
        let given_up = if slot.is_some() { shift.over.clone() } else { shift.ending.clone() };
        let (worker, service) = (worker.clone(), service.clone());
        let hold = async move {
            if let Err(error) = carry_out(worker, service, task, slot, given_up).await {
                tracing::info!("a task was dropped: {error}");
            }
        };
        running.spawn(hold.instrument(span));
    }
    readiness.set(false);
    while running.join_next().await.is_some() {}
    Ok(())
}

async fn carry_out<S>(
    worker: Worker,
    service: Arc<dyn Service>,
    task: v1::Task,
    slot: S,
    given_up: CancellationToken,
) -> Result<()> {
    let share = worker.resources.budget.share();
    let mut keeper = AbortOnDropHandle::new(tokio::spawn(keep_lease(worker.clone(), task.epoch)));
    let result = tokio::select! {
        result = worker.compute(result_of(worker.clone(), service.clone(), task.clone(), share.clone())) => result,
        lost = &mut keeper => return lost?.inspect_err(|_| share.give_back()),
        () = given_up.cancelled() => match task.kind() {
            TaskKind::Watch => Ok(v1::FinishTaskRequest::default()),
            _ => Err(Error::unavailable("the worker that had the task was stopped")),
        },
    };
    let request =
        result.unwrap_or_else(|error| v1::FinishTaskRequest { problem: Some(error.into()), ..Default::default() });
    share.give_back();
    drop(slot);
    let answer = worker.scheduler()?.finish_task(v1::FinishTaskRequest { epoch: task.epoch, ..request }).await?;
    // The catalog answers its last call now that the lease has ended.
    keeper.detach();
    if answer.into_inner().committed {
        service.committed(&task).await;
    }
    Ok(())
}

async fn result_of(
    worker: Worker,
    service: Arc<dyn Service>,
    task: v1::Task,
    share: Share,
) -> Result<v1::FinishTaskRequest> {
    let job = Job { share: Some(share), ..Job::open(worker, task).await? };
    let (base, checkpoint) = (job.snapshot.clone(), job.checkpoint.clone());
    let Outcome { change, report, more } = match service.run(job.clone()).await {
        Err(error) => {
            return Ok(v1::FinishTaskRequest {
                problem: Some(error.into()),
                report: job.broken_rules(),
                ..Default::default()
            });
        }
        Ok(outcome) => outcome,
    };
    let flow = change.as_ref().and_then(|change| checkpoint.flows.get(&change.flow.as_ref()?.0));
    let started_from = flow.map(|flow| flow.id).unwrap_or_default();
    let proposal = change.map(|change| change.propose(base.as_deref(), started_from)).transpose()?;
    Ok(v1::FinishTaskRequest { proposal, report: Some(report), more, ..Default::default() })
}

/// Returns only when the lease has moved on. One call is open all the time, so the catalog sees at once if this process dies.
async fn keep_lease(worker: Worker, epoch: u64) -> Result<()> {
    let mut scheduler = worker.scheduler()?;
    loop {
        match scheduler.renew_lease(v1::RenewLeaseRequest { epoch }).await.map_err(Error::from) {
            Err(error) if error.kind == Kind::Conflict => return Err(error),
            Err(_) => tokio::time::sleep(Duration::from_millis(250)).await,
            Ok(_) => {}
        }
    }
}
