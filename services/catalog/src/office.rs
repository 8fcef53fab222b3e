//! Which catalog leads. On SQLite there is only one; on PostgreSQL they compete for a lease.
//!
//! A leader counts its lease from before it asked for it, so it stops committing before a standby can take over. Should it
//! freeze between that check and its put, or be taken for dead because its connections have closed, the put-if-absent still
//! orders the two, and one batch is committed once.

use std::sync::Arc;
use std::time::Duration;

use alluvium_api::Readiness;
use alluvium_core::{Error, Result};
use alluvium_telemetry::metrics::METRICS;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::database::{Database, Election};

#[derive(Clone, Default)]
struct Seat {
    /// Rises each time that this catalog begins to lead.
    term: u64,
    /// Until when it does.
    until: Option<Instant>,
    /// The address of another that leads.
    other: Option<String>,
}

impl Seat {
    fn leads(&self) -> bool {
        self.until.is_some_and(|until| Instant::now() < until)
    }
}

/// Clones share everything.
#[derive(Clone)]
pub(crate) struct Office {
    seat: Arc<watch::Sender<Seat>>,
    /// Held during an election, so that none is won after the resignation.
    has_resigned: Arc<tokio::sync::Mutex<bool>>,
    pub readiness: Readiness,
}

impl Office {
    pub fn new(is_contested: bool) -> Self {
        let for_life = (!is_contested).then(|| Instant::now() + Duration::from_secs(u32::MAX.into()));
        let readiness = Readiness::default();
        readiness.set(!is_contested);
        Self {
            seat: watch::Sender::new(Seat { until: for_life, ..Seat::default() }).into(),
            has_resigned: Arc::default(),
            readiness,
        }
    }

    pub fn leads(&self) -> bool {
        self.seat.borrow().leads()
    }

    /// The fence.
    pub fn check_leads(&self) -> Result<()> {
        if self.leads() { Ok(()) } else { Err(not_leading()) }
    }

    pub fn other_leader(&self) -> Option<String> {
        self.seat.borrow().other.clone()
    }

    pub async fn term_begun(&self) {
        let _ = self.seat.subscribe().wait_for(Seat::leads).await;
    }

    /// Resolves when the term that holds at this call is over.
    pub fn term_ended(&self) -> impl Future<Output = ()> + use<> {
        let (mut seat, term) = (self.seat.subscribe(), self.seat.borrow().term);
        async move {
            // An election may hang, so the lease can run out with no word of it.
            loop {
                let now = seat.borrow_and_update().clone();
                let Some(until) = now.until.filter(|_| now.term == term && now.leads()) else { return };
                let _ = tokio::time::timeout_at(until, seat.changed()).await;
            }
        }
    }

    /// One attempt to take or keep the lead.
    pub async fn stand(&self, database: &Database, address: &str, lease: Duration) {
        let has_resigned = self.has_resigned.lock().await;
        if *has_resigned {
            return;
        }
        let (before, asked) = (self.seat.borrow().clone(), Instant::now());
        let election = database.stand(address, lease).await;
        let after = match &election {
            Ok(Election::Won) => {
                Seat { term: before.term + u64::from(!before.leads()), until: Some(asked + lease), other: None }
            }
            // A catalog that was restarted finds its own address there, until its old lease runs out.
            Ok(Election::Lost(other)) => {
                Seat { term: before.term, until: None, other: Some(other.clone()).filter(|other| other != address) }
            }
            Err(error) => {
                tracing::warn!("{error}");
                Seat { until: before.until.filter(|_| before.leads()), ..before.clone() }
            }
        };
        if after.term != before.term {
            tracing::info!("this catalog now leads");
        } else if before.until.is_some() && after.until.is_none() {
            tracing::warn!("this catalog no longer leads");
        }
        self.readiness.set(after.leads() || (election.is_ok() && after.other.is_some()));
        METRICS.leader.record(after.leads().into(), &[]);
        self.seat.send_replace(after);
    }

    pub async fn resign(&self, database: &Database) {
        *self.has_resigned.lock().await = true;
        self.seat.send_modify(|seat| seat.until = None);
        if database.is_shared()
            && let Err(error) = database.step_down().await
        {
            tracing::warn!("a standby will have to wait for this catalog's lease to run out: {error}");
        }
    }
}

pub(crate) fn not_leading() -> Error {
    Error::unavailable("this catalog does not lead, and knows of none that does")
}
