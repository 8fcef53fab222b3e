//! Admitting tasks by the memory that their readers, sorters and writers will take, so that more cores never mean more memory.

use std::sync::Arc;

use alluvium_core::Result;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const UNIT: usize = 1 << 20;
/// What a task holds at most for each byte of its stored input, until its buffers are full.
pub(crate) const SWELLING: u64 = 32;

/// Half of a process's memory. Clones share it.
#[derive(Clone)]
pub(crate) struct Budget {
    free: Arc<Semaphore>,
    /// A task fills two buffers at most, as when it sorts and writes.
    most: u32,
}

/// What one task holds of the budget. Clones share it.
#[derive(Clone)]
pub struct Share {
    budget: Budget,
    held: Arc<Mutex<Option<OwnedSemaphorePermit>>>,
}

impl Budget {
    pub fn new(bytes: usize) -> Self {
        let units = (bytes / UNIT).clamp(2, u32::MAX as usize);
        Self { free: Arc::new(Semaphore::new(units)), most: (units / 2) as u32 }
    }

    pub fn share(&self) -> Share {
        Share { budget: self.clone(), held: Arc::default() }
    }
}

impl Share {
    /// Waits until there is room to work on so many stored bytes. Tasks are admitted in the order in which they ask.
    pub async fn grow_for(&self, input_bytes: u64) -> Result<()> {
        let wanted = (input_bytes.saturating_mul(SWELLING) / UNIT as u64 + 1).min(self.budget.most.into()) as u32;
        if self.held.lock().as_ref().is_none_or(|held| held.num_permits() < wanted as usize) {
            // Tasks that held on to what they have could wait for each other for ever.
            self.give_back();
            let more = self.budget.free.clone().acquire_many_owned(wanted).await?;
            *self.held.lock() = Some(more);
        }
        Ok(())
    }

    pub fn give_back(&self) {
        self.held.lock().take();
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn many_small_tasks_fit_and_only_two_large_ones() {
        let budget = Budget::new(64 * UNIT);
        let admit = |bytes| {
            let share = budget.share();
            share.grow_for(bytes).now_or_never().map(|_| share.clone())
        };
        let small: Vec<_> = (0..32).map(|_| admit(1000).unwrap()).collect();
        let first = admit(u64::MAX).unwrap();
        assert!(admit(u64::MAX).is_none());
        drop(small);
        let second = admit(u64::MAX).unwrap();
        assert!(admit(1000).is_none() && second.grow_for(1000).now_or_never().is_some());
        first.give_back();
        assert!(admit(u64::MAX).is_some());
    }
}
