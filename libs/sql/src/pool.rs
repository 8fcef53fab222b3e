//! The memory of all the queries in a process.
//!
//! An operator that spills still needs room for a few batches, and fails if another has taken the whole pool. So each
//! reservation may have a small amount even then, as an overdraft of at most half the pool. One that cannot spill, such
//! as the merge with which a sort writes its rows out, may overdraw by a quarter.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::common::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool, MemoryReservation};

/// Of a plan's partition, about this many reservations are open at once.
const RESERVATIONS: usize = 4;
const A_FEW_BATCHES: usize = 2 << 20;

#[derive(Debug)]
pub(crate) struct Pool {
    limit: usize,
    /// What a reservation may have beyond the limit.
    least: usize,
    used: AtomicUsize,
}

impl Pool {
    pub fn new(limit: usize, cores: usize) -> Self {
        let partitions = cores.max(2);
        Self { limit, least: (limit / 2 / RESERVATIONS / partitions).max(A_FEW_BATCHES), used: AtomicUsize::new(0) }
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} bytes are in use", self.reserved(), self.limit)
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "alluvium"
    }

    fn grow(&self, _: &MemoryReservation, additional: usize) {
        self.used.fetch_add(additional, Ordering::Relaxed);
    }

    fn shrink(&self, _: &MemoryReservation, amount: usize) {
        self.used.fetch_sub(amount, Ordering::Relaxed);
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        let is_small = reservation.size().saturating_add(additional) <= self.least;
        let overdraft = match (is_small, reservation.consumer().can_spill()) {
            (true, _) => self.limit / 2,
            (false, false) => self.limit / 4,
            (false, true) => 0,
        };
        // An operator that has spilled all that it had is asking for one batch, which is in memory whatever the answer.
        let is_one_batch = reservation.consumer().can_spill() && reservation.size() == 0 && additional <= self.limit;
        let most = if is_one_batch { usize::MAX } else { self.limit.saturating_add(overdraft) };
        let grow = |used: usize| used.checked_add(additional).filter(|used| *used <= most || additional == 0);
        self.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, grow).map(drop).map_err(|_| {
            let name = reservation.consumer().name();
            DataFusionError::ResourcesExhausted(format!("{name} needs {additional} more bytes, and {self}"))
        })
    }

    fn reserved(&self) -> usize {
        self.used.load(Ordering::Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit)
    }
}
