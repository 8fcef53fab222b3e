//! Leases. A task is offered, taken by one worker under a new epoch, and either handed in or lost.
//!
//! This is the fence: a result is passed on only if its epoch still holds the lease, and handing in ends the lease.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use alluvium_api::v1::{self, Role};
use alluvium_api::{Error, Result};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

/// How long a task waits in a cluster where no worker of its role has been heard from.
const PATIENCE: Duration = Duration::from_secs(30);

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
    result: oneshot::Sender<HandedIn>,
}

struct Lease {
    offer: Offer,
    since: Instant,
    renewed: Instant,
}

#[derive(Default)]
struct State {
    last_number: u64,
    offers: VecDeque<Offer>,
    leases: HashMap<u64, Lease>,
    /// The address of the worker of each role that asked for work last, and when.
    workers: HashMap<Role, (String, Instant)>,
}

impl State {
    /// Following the clock keeps epochs rising across restarts, with nothing stored.
    fn next_number(&mut self) -> u64 {
        self.last_number = (self.last_number + 1).max(chrono::Utc::now().timestamp_micros() as u64);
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
        self.state.lock().offers.push_back(Offer { id, role, task, result });
        self.offered.notify_waiters();
        loop {
            if let Ok(result) = tokio::time::timeout(self.lease / 4, &mut handed_in).await {
                return Ok(result?);
            }
            let (mut state, name) = (self.state.lock(), format!("{role:?}").to_lowercase());
            if state
                .leases
                .extract_if(|_, lease| lease.offer.id == id && lease.renewed.elapsed() > self.lease)
                .next()
                .is_some()
            {
                return Err(Error::unavailable(format!("the {name} worker that had the task stopped answering")));
            }
            let is_heard = state.leases.values().any(|lease| lease.offer.role == role)
                || state.workers.get(&role).is_some_and(|(_, asked)| asked.elapsed() < PATIENCE);
            if !is_heard && offered.elapsed() > PATIENCE {
                let error = Error::unavailable(format!("no {name} service is running"));
                return Err(error.with_help(format!("start one with `alluvium serve {name}`")));
            }
        }
    }

    /// Waits for a task.
    pub async fn lease(&self, role: Role, address: String) -> v1::Task {
        self.state.lock().workers.insert(role, (address, Instant::now()));
        loop {
            let offered = self.offered.notified();
            if let Some(task) = self.take(role) {
                return task;
            }
            offered.await;
        }
    }

    fn take(&self, role: Role) -> Option<v1::Task> {
        let mut state = self.state.lock();
        let index = state.offers.iter().position(|offer| offer.role == role)?;
        let (offer, epoch) = (state.offers.remove(index)?, state.next_number());
        let task = v1::Task { epoch, lease_ms: self.lease.as_millis() as u64, ..offer.task.clone() };
        state.leases.insert(epoch, Lease { offer, since: Instant::now(), renewed: Instant::now() });
        Some(task)
    }

    pub fn renew(&self, epoch: u64) -> Result<()> {
        self.state.lock().leases.get_mut(&epoch).map(|lease| lease.renewed = Instant::now()).ok_or_else(moved_on)
    }

    /// Returns whether the result's proposal was committed.
    pub async fn hand_in(&self, result: v1::FinishTaskRequest) -> Result<bool> {
        let lease = self.state.lock().leases.remove(&result.epoch).ok_or_else(moved_on)?;
        let (reply, verdict) = oneshot::channel();
        lease.offer.result.send(HandedIn { result, took: lease.since.elapsed(), reply }).map_err(|_| moved_on())?;
        Ok(verdict.await.unwrap_or(false))
    }

    /// The Flight address of a worker in that role, or nothing.
    pub fn address(&self, role: Role) -> String {
        self.state.lock().workers.get(&role).map(|(address, _)| address.clone()).unwrap_or_default()
    }
}

fn moved_on() -> Error {
    Error::conflict("the task's lease has moved on")
}
