//! Leases. A task is offered, taken by one worker under a new epoch, and either handed in or lost.
//!
//! This is the fence: a result is passed on only if its epoch still holds the lease, and handing in ends the lease.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::Duration;

use alluvium_api::v1::{self, Role};
use alluvium_core::{Error, Result, world};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// How long a task waits in a cluster where no worker of its role has been heard from.
const PATIENCE: Duration = Duration::from_secs(30);

/// How long a worker's request for a task is held open, at the most.
const POLL: Duration = Duration::from_secs(10);

/// How long a lease outlasts a hang-up of its worker, which may only have lost its connection.
const GRACE: Duration = Duration::from_millis(1500);
/// How often a lease is looked at, at the least.
const LOOK_EVERY: Duration = Duration::from_millis(500);

pub(crate) struct HandedIn {
    pub result: v1::FinishTaskRequest,
    /// From the lease to the result.
    pub took: Duration,
    /// Tells the worker whether its proposal was committed.
    pub reply: oneshot::Sender<bool>,
}

struct Offer {
    id: u64,
    role: Role,
    task: v1::Task,
    result: Option<oneshot::Sender<HandedIn>>,
}

struct Lease {
    offer: Offer,
    address: String,
    since: Instant,
    until: Instant,
    /// How many calls to renew it are open.
    renewals: usize,
    ended: CancellationToken,
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.ended.cancel();
    }
}

/// Cuts a lease short if the call to renew it is dropped before it is answered.
struct Renewal<'a> {
    board: &'a Board,
    epoch: u64,
    is_answered: bool,
}

impl Drop for Renewal<'_> {
    fn drop(&mut self) {
        let mut state = self.board.state.lock();
        let Some(lease) = state.leases.get_mut(&self.epoch) else { return };
        lease.renewals -= 1;
        if lease.renewals == 0 && !self.is_answered {
            lease.until = lease.until.min(Instant::now() + GRACE);
        }
    }
}

#[derive(Default)]
struct State {
    last_number: u64,
    offers: VecDeque<Offer>,
    leases: HashMap<u64, Lease>,
    workers: BTreeMap<(Role, String), Presence>,
    /// The address of the worker that last had a task for each table, and so has its files.
    last_at: HashMap<(Role, String), String>,
}

struct Presence {
    heard: Instant,
    tasks: u64,
    /// It hung up while it was waiting for a task.
    has_left: bool,
    is_waiting: bool,
}

/// Notes a worker as gone if its request is dropped before it is answered.
struct Waiting<'a> {
    board: &'a Board,
    worker: (Role, String),
    is_answered: bool,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        if let Some(presence) = self.board.state.lock().workers.get_mut(&self.worker) {
            (presence.is_waiting, presence.has_left) = (false, presence.has_left || !self.is_answered);
        }
        // Another may have left a task to this one.
        self.board.offered.notify_waiters();
    }
}

impl Offer {
    fn work(&self) -> (Role, String) {
        (self.role, self.task.target.as_ref().map(|target| target.table.clone()).unwrap_or_default())
    }
}

impl State {
    /// Whether the worker that has the table's files is waiting for a task too, and is no busier than the one at `address`.
    fn suits_another(&self, offer: &Offer, address: &str) -> bool {
        let load = |address: &str| {
            let is_work = |lease: &&Lease| lease.address == address && lease.offer.task.kind() != v1::TaskKind::Watch;
            self.leases.values().filter(is_work).count()
        };
        self.last_at.get(&offer.work()).is_some_and(|other| {
            let is_waiting = self.workers.get(&(offer.role, other.clone())).is_some_and(|it| it.is_waiting);
            other != address && is_waiting && load(other) <= load(address)
        })
    }

    /// Following the clock keeps epochs rising across restarts, with nothing stored.
    fn next_number(&mut self) -> u64 {
        self.last_number = (self.last_number + 1).max(world::now_micros() as u64);
        self.last_number
    }
}

pub(crate) struct Board {
    lease: Duration,
    state: Mutex<State>,
    offered: Notify,
}

/// Takes an offer or its lease off the board when the offering side goes away.
struct Withdraw<'a>(&'a Board, u64);

impl Drop for Withdraw<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.offers.retain(|offer| offer.id != self.1);
        state.leases.retain(|_, lease| lease.offer.id != self.1);
    }
}

impl Board {
    pub fn new(lease: Duration) -> Self {
        Self { lease, state: Mutex::default(), offered: Notify::new() }
    }

    /// Has one worker carry out the task. Dropping the future ends the lease.
    pub async fn run(&self, role: Role, task: v1::Task) -> Result<HandedIn> {
        let (result, mut handed_in) = oneshot::channel();
        let id = self.state.lock().next_number();
        let (_withdraw, offered) = (Withdraw(self, id), Instant::now());
        self.state.lock().offers.push_back(Offer { id, role, task, result: Some(result) });
        self.offered.notify_waiters();
        loop {
            if let Ok(result) = tokio::time::timeout(LOOK_EVERY.min(self.lease / 4), &mut handed_in).await {
                return Ok(result?);
            }
            let (mut state, name) = (self.state.lock(), role.name());
            if state.leases.extract_if(|_, lease| lease.offer.id == id && lease.until < Instant::now()).next().is_some()
            {
                return Err(Error::unavailable(format!("the {name} worker that had the task stopped answering")));
            }
            let is_heard = state.leases.values().any(|lease| lease.offer.role == role)
                || state.workers.iter().any(|((own, _), presence)| *own == role && presence.heard.elapsed() < PATIENCE);
            if !is_heard && offered.elapsed() > PATIENCE {
                let error = Error::unavailable(format!("no {name} service is running"));
                return Err(error.with_help(format!("start one with `alluvium serve {name}`")));
            }
        }
    }

    /// Waits a while for a task.
    pub async fn lease(&self, request: v1::LeaseTaskRequest) -> Option<v1::Task> {
        let worker = (request.role(), request.address);
        self.hear(&worker);
        let mut waiting = Waiting { board: self, worker: worker.clone(), is_answered: false };
        let wait = async {
            loop {
                let offered = self.offered.notified();
                if let Some(task) = self.take(&worker) {
                    return task;
                }
                offered.await;
            }
        };
        let time = if request.is_greeting { Duration::ZERO } else { POLL.min(self.lease / 2) };
        let task = tokio::time::timeout(time, wait).await.ok();
        waiting.is_answered = true;
        task
    }

    fn hear(&self, worker: &(Role, String)) {
        let workers = &mut self.state.lock().workers;
        let tasks = workers.get(worker).map_or(0, |presence| presence.tasks);
        workers.retain(|_, presence| presence.heard.elapsed() < PATIENCE.max(self.lease));
        workers.insert(worker.clone(), Presence { heard: Instant::now(), tasks, has_left: false, is_waiting: true });
    }

    fn take(&self, worker: &(Role, String)) -> Option<v1::Task> {
        let mut state = self.state.lock();
        let index =
            state.offers.iter().position(|offer| offer.role == worker.0 && !state.suits_another(offer, &worker.1))?;
        let (offer, epoch) = (state.offers.remove(index)?, state.next_number());
        state.last_at.insert(offer.work(), worker.1.clone());
        let (task, since, ended) = (v1::Task { epoch, ..offer.task.clone() }, Instant::now(), CancellationToken::new());
        state.leases.insert(
            epoch,
            Lease { offer, address: worker.1.clone(), since, until: since + self.lease, renewals: 0, ended },
        );
        state.workers.get_mut(worker).into_iter().for_each(|presence| presence.tasks += 1);
        Some(task)
    }

    /// Returns when it is time to renew the lease again.
    pub async fn renew(&self, epoch: u64) -> Result<()> {
        let ended = {
            let State { leases, workers, .. } = &mut *self.state.lock();
            let (lease, now) = (leases.get_mut(&epoch).ok_or_else(moved_on)?, Instant::now());
            (lease.until, lease.renewals) = (now + self.lease, lease.renewals + 1);
            workers
                .get_mut(&(lease.offer.role, lease.address.clone()))
                .into_iter()
                .for_each(|presence| presence.heard = now);
            lease.ended.clone()
        };
        let mut renewal = Renewal { board: self, epoch, is_answered: false };
        let has_ended = tokio::time::timeout(POLL.min(self.lease / 4), ended.cancelled()).await.is_ok();
        renewal.is_answered = true;
        if has_ended { Err(moved_on()) } else { Ok(()) }
    }

    /// Returns whether the result's proposal was committed.
    pub async fn hand_in(&self, result: v1::FinishTaskRequest) -> Result<bool> {
        let mut lease = self.state.lock().leases.remove(&result.epoch).ok_or_else(moved_on)?;
        let (reply, verdict) = oneshot::channel();
        let handed_in = HandedIn { result, took: lease.since.elapsed(), reply };
        lease.offer.result.take().and_then(|result| result.send(handed_in).ok()).ok_or_else(moved_on)?;
        Ok(verdict.await.unwrap_or(false))
    }

    /// How many replicas each service has.
    pub fn staff(&self) -> impl Iterator<Item = (Role, usize)> + use<> {
        let workers = self.workers();
        let count = move |role: Role| (role, workers.iter().filter(|worker| worker.service == role.name()).count());
        [Role::Transform, Role::Ingest, Role::Merge].into_iter().map(count)
    }

    /// Those that have been heard from lately. One that has left may still be finishing its work, and is better than none.
    pub fn workers(&self) -> Vec<v1::WorkerSummary> {
        let workers = &self.state.lock().workers;
        let heard = || workers.iter().filter(|(_, presence)| presence.heard.elapsed() < self.lease);
        let is_staffed = |role: &Role| heard().any(|((own, _), presence)| own == role && !presence.has_left);
        let summary = |((role, address), presence): (&(Role, String), &Presence)| v1::WorkerSummary {
            service: role.name().to_owned(),
            address: address.clone(),
            tasks: presence.tasks,
        };
        heard().filter(|((role, _), presence)| !presence.has_left || !is_staffed(role)).map(summary).collect()
    }
}

fn moved_on() -> Error {
    Error::conflict("the task's lease has moved on")
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, poll};

    use super::*;

    #[tokio::test]
    async fn a_task_goes_to_the_worker_that_has_its_table_unless_that_is_away() {
        let board = Board::new(Duration::from_secs(60));
        let ask = |address: &str| {
            let request =
                v1::LeaseTaskRequest { role: Role::Merge.into(), address: address.into(), ..Default::default() };
            board.lease(request).boxed()
        };
        let offer = || board.run(Role::Merge, v1::Task::default()).boxed();
        let mut first = offer();
        assert!(poll!(&mut first).is_pending() && ask("a").await.is_some());
        drop(first);

        let (mut a, mut b, mut second) = (ask("a"), ask("b"), offer());
        assert!(poll!(&mut a).is_pending() && poll!(&mut second).is_pending() && poll!(&mut b).is_pending());
        assert!(a.await.is_some());
        let mut third = offer();
        assert!(poll!(&mut third).is_pending() && b.await.is_some());
    }
}
