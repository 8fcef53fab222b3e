//! When a table's log gets a checkpoint.
//!
//! A checkpoint lists every file that was removed within the retention period, so that of a table which changes every second
//! comes to hold millions. Those that are slow to write are spaced out, and take about a tenth of the time at the most.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use alluvium_delta::{Snapshot, Table, Version};
use parking_lot::Mutex;
use tokio_util::task::TaskTracker;

const DEFAULT_INTERVAL: u64 = 50;
const QUICK: Duration = Duration::from_secs(2);
const SPACING: u32 = 10;

pub(super) struct LogCheckpoints {
    /// For each table, when its last one was begun, and how long it took if it is finished.
    last: Arc<Mutex<HashMap<String, Attempt>>>,
    background: TaskTracker,
}

#[derive(Clone, Copy)]
struct Attempt {
    began: Instant,
    took: Option<Duration>,
}

impl Attempt {
    fn holds_back_the_next(self, now: Instant) -> bool {
        let age = now - self.began;
        let took = self.took.unwrap_or(age);
        took > QUICK && age < took * SPACING
    }
}

impl LogCheckpoints {
    pub fn new(background: TaskTracker) -> Self {
        Self { last: Arc::default(), background }
    }

    /// `version` has just been committed on top of `head`.
    pub fn write_if_due(&self, table: &Arc<Table>, head: &Snapshot, version: Version) {
        let interval = head.shape.properties().count("delta.checkpointInterval");
        if !(version as u64).is_multiple_of(interval.unwrap_or(DEFAULT_INTERVAL).max(1)) {
            return;
        }
        let (began, mut last) = (Instant::now(), self.last.lock());
        if interval.is_none() && last.get(&table.name).is_some_and(|last| last.holds_back_the_next(began)) {
            return;
        }
        last.insert(table.name.clone(), Attempt { began, took: None });
        let (table, last) = (table.clone(), self.last.clone());
        self.background.spawn(async move {
            if let Err(error) = table.write_log_checkpoint(version).await {
                tracing::warn!("cannot write a log checkpoint of `{}`: {error}", table.name);
            }
            last.lock().insert(table.name.clone(), Attempt { began, took: Some(began.elapsed()) });
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_slow_checkpoint_holds_back_the_next_and_only_for_a_while() {
        let began = Instant::now();
        let holds = |took: Option<u64>, age| {
            Attempt { began, took: took.map(Duration::from_secs) }.holds_back_the_next(began + Duration::from_secs(age))
        };
        assert!(!holds(Some(1), 1) && !holds(None, 1));
        assert!(holds(None, 3) && holds(None, 3000));
        assert!(holds(Some(30), 299) && !holds(Some(30), 300));
    }
}
