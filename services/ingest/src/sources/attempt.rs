//! What the sources of one batch share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use alluvium_worker::FlowJob;

/// One try at a batch. The first may guess at the columns, which saves reading the input twice.
pub struct Attempt {
    /// `None` if guessing is not allowed. It is raised when a guess turns out wrong.
    pub refuted: Option<Arc<AtomicBool>>,
    pub guessed: AtomicBool,
}

impl Attempt {
    /// Allows a guess, if it can, by giving the flag to raise should it be wrong.
    pub fn guess(&self) -> Option<Arc<AtomicBool>> {
        self.guessed.store(true, Ordering::Relaxed);
        self.refuted.clone()
    }
}

/// What caches know one source of one flow by.
pub fn key_of(job: &FlowJob, source: &str) -> String {
    format!("{}\n{}\n{source}", job.table.root, job.task.flow)
}
