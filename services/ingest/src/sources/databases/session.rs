//! The connections that a journal's flow keeps from one task to the next. They are only a cache.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use alluvium_core::{ProgressId, Result};
use alluvium_databases::{Address, Database, Event, Log, Snapshot};
use alluvium_worker::FlowJob;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::standings::Standings;
use crate::sources::attempt::key_of;

/// How often the database's catalog and the journal's readers are looked at.
pub(super) const LOOK_INTERVAL: Duration = Duration::from_secs(5);
/// A session that no task has taken for this long belongs to an update that has stopped, and must let go of the slot.
const LIFE: Duration = Duration::from_secs(10);

pub(super) struct Session {
    pub address: Address,
    pub database: Box<dyn Database>,
    /// It stands where the journal does, but for transactions that touch none of its tables.
    pub log: Option<Box<dyn Log>>,
    /// An event that was taken from the log while waiting.
    pub pending: Option<Event>,
    /// With the id of its copy.
    pub snapshot: Option<(i64, Box<dyn Snapshot>)>,
    pub update: String,
    /// Where the log ended when a triggered update first looked.
    pub target: Option<u64>,
    pub looked: Option<Instant>,
    pub standings: Option<Standings>,
    /// When the journal was last given a position.
    pub recorded: Instant,
}

struct Parked {
    session: Session,
    /// The session is of use only while the flow stands here.
    at: ProgressId,
    epoch: u64,
}

#[derive(Clone, Default)]
pub(super) struct Sessions(Arc<Mutex<HashMap<String, Parked>>>);

impl Sessions {
    fn take(&self, job: &FlowJob, address: &Address) -> Option<Session> {
        let parked = self.0.lock().remove(&key_of(job, ""))?;
        (parked.at == job.before.id && parked.session.address == *address).then_some(parked.session)
    }

    pub async fn open(&self, job: &FlowJob, address: &Address) -> Result<(Session, bool)> {
        if let Some(session) = self.take(job, address) {
            return Ok((session, false));
        }
        let (log, pending, snapshot, update, target, looked, standings) = Default::default();
        let (address, database, recorded) =
            (address.clone(), alluvium_databases::connect(address).await?, Instant::now());
        Ok((Session { address, database, log, pending, snapshot, update, target, looked, standings, recorded }, true))
    }

    /// Keeps the session for the task that finds the flow `at` this state.
    pub fn park(&self, job: &FlowJob, session: Session, at: ProgressId) {
        let (key, epoch, sessions) = (key_of(job, ""), job.task.epoch, self.clone());
        self.0.lock().insert(key.clone(), Parked { session, at, epoch });
        tokio::spawn(async move {
            tokio::time::sleep(LIFE).await;
            sessions.0.lock().retain(|own, parked| *own != key || parked.epoch != epoch);
        });
    }

    /// Returns when the log has something for the journal, or it is time to look around.
    pub async fn wait(&self, job: &FlowJob, address: &Address) -> Result<()> {
        // Without a session, a batch makes one.
        let Some(mut session) = self.take(job, address) else { return Ok(()) };
        let next_look = session.looked.map_or(Instant::now(), |looked| looked + LOOK_INTERVAL);
        if let Some((log, position)) = session.log.as_mut().zip(super::book::Book::of(&job.checkpoint.state)?.position)
        {
            log.confirm(&position, false).await;
            while let Ok(event) = tokio::time::timeout_at(next_look, log.next()).await {
                match event {
                    Ok(Event::Rest) if Instant::now() < next_look => continue,
                    Ok(Event::Rest) => {}
                    Ok(event) => session.pending = Some(event),
                    // The batch meets it again, and knows what to do.
                    Err(_) => return Ok(()),
                }
                break;
            }
        }
        self.park(job, session, job.before.id);
        Ok(())
    }
}
