//! How long mimalloc keeps freed memory.
//!
//! By default that is a second, and what tasks free in that time comes on top of `--memory`: some hundreds of megabytes.
//! Returning it at once costs a load about a fifth of its speed, in page faults, so it is done only under a low limit.

use libmimalloc_sys::{mi_collect, mi_option_set_default, mi_option_t, mi_option_use_numa_nodes};

const LOW_MEMORY: usize = 2 << 30;
const SHORT_DELAY_MILLIS: u8 = 10;

/// The crate has no name for this option. In `mimalloc.h` it comes just before the other.
const PURGE_DELAY: mi_option_t = mi_option_use_numa_nodes - 1;

/// Call it before a second thread starts.
#[allow(unsafe_code)]
pub fn fit_to(memory: usize) {
    if memory < LOW_MEMORY {
        // SAFETY: the call stores a number, which no other thread is there to read.
        unsafe { mi_option_set_default(PURGE_DELAY, SHORT_DELAY_MILLIS.into()) };
        // What is free already waits for the long delay, and would hold back all that is freed until then.
        // SAFETY: it may be called at any time, and touches only free memory.
        unsafe { mi_collect(true) }
    }
}
