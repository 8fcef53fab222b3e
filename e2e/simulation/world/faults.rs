//! What goes wrong, and when. Each request draws its own fate, so processes are killed and paused in the midst of their work.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use crate::machine::{self, NodeId};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    /// The request never arrives.
    Drop,
    /// It is carried out, and the caller gets an error.
    LoseReply,
    /// It is held up, so that later ones overtake it.
    Delay,
    /// It is carried out, and once more after a while.
    Repeat,
    /// The caller gets an error, and the request arrives after a while all the same.
    Late,
    Pause,
    /// The process can reach nobody for a while.
    Cut,
    Kill,
}

/// How much may go wrong during an order.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Weather {
    #[default]
    Calm,
    /// Only faults that no caller should notice: those of single requests which are safe to repeat.
    Rough,
    Storm,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Medium {
    Store,
    /// A worker's call to the catalog.
    Control,
    /// A call that cannot be sent twice.
    Stream,
    Database,
}

/// So that every order comes to an end.
const MOST_IN_AN_ORDER: u32 = 12;
const ALL: [Fault; 8] =
    [Fault::Drop, Fault::LoseReply, Fault::Delay, Fault::Repeat, Fault::Late, Fault::Pause, Fault::Cut, Fault::Kill];
/// The calls that hand in a change, and the faults by which one arrives twice.
const PROPOSALS: [&str; 2] = ["SchedulerService/Commit", "SchedulerService/FinishTask"];
const DOUBLING: [Fault; 3] = [Fault::LoseReply, Fault::Repeat, Fault::Late];

pub struct Faults {
    state: Mutex<State>,
    /// Takes the faults that befall a whole process to the cluster.
    blows: mpsc::UnboundedSender<(Fault, NodeId)>,
    /// The time that a request to the store takes, on average.
    store_time: Duration,
}

struct State {
    random: StdRng,
    weather: Weather,
    left: u32,
    /// Each order has its own rate and kinds, since a fault that is always there hides others.
    rate: f64,
    kinds: Vec<Fault>,
    /// Few of an order's requests hand in a change, so some orders single those out.
    aims_at_proposals: bool,
    cut_until: HashMap<NodeId, Instant>,
    counts: BTreeMap<Fault, u64>,
    requests: u64,
    trace: DefaultHasher,
}

/// What has happened so far.
#[derive(Serialize)]
pub struct Tally {
    faults: BTreeMap<Fault, u64>,
    requests: u64,
    /// Of every request, with its time, its sender and its fate.
    digest: String,
}

impl Faults {
    pub fn new(seed: u64, store_time: Duration, blows: mpsc::UnboundedSender<(Fault, NodeId)>) -> Self {
        let (weather, left, rate, kinds, aims_at_proposals, cut_until, counts, requests, trace) = Default::default();
        let random = StdRng::seed_from_u64(seed);
        let state = State { random, weather, left, rate, kinds, aims_at_proposals, cut_until, counts, requests, trace };
        Self { state: state.into(), blows, store_time }
    }

    pub fn forecast(&self, weather: Weather) {
        let state = &mut *self.state.lock();
        (state.weather, state.left) = (weather, MOST_IN_AN_ORDER);
        state.rate = *[0.01, 0.03, 0.1].choose(&mut state.random).unwrap();
        state.kinds = ALL.into_iter().filter(|_| state.random.random_bool(0.6)).collect();
        state.aims_at_proposals = state.random.random_bool(0.3);
    }

    pub fn tally(&self) -> Tally {
        let state = self.state.lock();
        Tally { faults: state.counts.clone(), requests: state.requests, digest: format!("{:x}", state.trace.finish()) }
    }

    pub fn up_to(&self, most: Duration) -> Duration {
        most.mul_f64(self.state.lock().random.random())
    }

    pub fn chance(&self, probability: f64) -> bool {
        self.state.lock().random.random_bool(probability)
    }

    pub fn choose<T: Clone>(&self, items: &[T]) -> Option<T> {
        items.choose(&mut self.state.lock().random).cloned()
    }

    pub fn count(&self, fault: Fault) {
        *self.state.lock().counts.entry(fault).or_default() += 1;
    }

    pub fn cut(&self, node: NodeId, time: Duration) {
        self.state.lock().cut_until.insert(node, Instant::now() + time);
    }

    /// When the node can be reached again, if it cannot be now.
    pub fn cut_until(&self, node: NodeId) -> Option<Instant> {
        self.state.lock().cut_until.get(&node).copied().filter(|until| *until > Instant::now())
    }

    /// The fate of a request from the calling thread's process. The simulation's own are spared.
    pub fn draw(&self, medium: Medium, what: &str) -> Option<Fault> {
        let node = machine::node();
        let is_cut_off = matches!(medium, Medium::Store | Medium::Database) && self.cut_until(node).is_some();
        let state = &mut *self.state.lock();
        let is_allowed = |fault: &Fault| match (state.weather, fault) {
            (Weather::Calm, _) => false,
            (_, Fault::Delay) => true,
            (_, Fault::Repeat | Fault::Late) => matches!(medium, Medium::Store | Medium::Control),
            (Weather::Rough, Fault::Drop | Fault::LoseReply) => matches!(medium, Medium::Store | Medium::Control),
            (weather, _) => weather == Weather::Storm,
        };
        let is_aimed_at = state.aims_at_proposals && PROPOSALS.iter().any(|call| what.ends_with(call));
        let (rate, kinds) = if is_aimed_at { (0.4, &DOUBLING[..]) } else { (state.rate, &state.kinds[..]) };
        let is_due = node != 0 && !is_cut_off && state.left > 0 && state.random.random_bool(rate);
        let fault = is_due.then(|| kinds.choose(&mut state.random)).flatten().copied().filter(is_allowed);
        state.requests += 1;
        (machine::now(), node, what, fault).hash(&mut state.trace);
        tracing::debug!(target: "simulation", "node {node}: {what}");
        let Some(fault) = fault else { return is_cut_off.then_some(Fault::Drop) };
        tracing::warn!(target: "simulation", "node {node}: {fault:?} at {what}");
        state.left -= 1;
        if matches!(fault, Fault::Pause | Fault::Cut | Fault::Kill) {
            let _ = self.blows.send((fault, node));
            return None;
        }
        *state.counts.entry(fault).or_default() += 1;
        Some(fault)
    }

    /// Takes a request there and its answer back. `None` is an error of the transport.
    pub async fn carry<T>(&self, medium: Medium, fault: Option<Fault>, request: impl Future<Output = T>) -> Option<T> {
        let way = || self.up_to(if medium == Medium::Store { self.store_time } else { Duration::from_millis(1) });
        let is_held_first = self.chance(0.5);
        let delay = |is_now| if is_now && fault == Some(Fault::Delay) { self.lateness() } else { Duration::ZERO };
        sleep(way() + delay(is_held_first)).await;
        if matches!(fault, Some(Fault::Drop | Fault::Late)) {
            return None;
        }
        let answer = request.await;
        sleep(way() + delay(!is_held_first)).await;
        (fault != Some(Fault::LoseReply)).then_some(answer)
    }

    /// How long after its time a request arrives.
    pub fn lateness(&self) -> Duration {
        self.up_to(Duration::from_millis(if self.chance(0.5) { 200 } else { 4000 }))
    }
}
