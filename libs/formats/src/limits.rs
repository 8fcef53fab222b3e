//! How large the values may be that functions build.

use std::cell::Cell;

use alluvium_core::{Error, Result};

/// The longest string that a function may build, and the most that those of one batch may add up to.
pub(crate) const MAX_STRING_BYTES: usize = 256 << 20;

const MAX_BATCH_BYTES: usize = i32::MAX as usize;

thread_local! {
    /// What a column of the batch that this thread computes may take, and whether one would have taken more.
    static ALLOWED: Cell<(usize, bool)> = const { Cell::new((MAX_BATCH_BYTES, false)) };
}

/// `None` if a column would take more than `bytes`. The caller can then try with fewer rows.
pub fn within<T>(bytes: usize, compute: impl FnOnce() -> T) -> Option<T> {
    struct Restore((usize, bool));
    impl Drop for Restore {
        fn drop(&mut self) {
            ALLOWED.set(self.0);
        }
    }
    let _restore = Restore(ALLOWED.replace((bytes, false)));
    Some(compute()).filter(|_| !ALLOWED.get().1)
}

/// Refuses a string that would be too long, before it is built.
pub fn check_size(bytes: usize) -> Result<()> {
    if bytes > MAX_STRING_BYTES { Err(too_long()) } else { Ok(()) }
}

/// Refuses a column that would be too large, before it is built.
#[inline]
pub fn check_batch_size(bytes: usize) -> Result<()> {
    let (allowed, _) = ALLOWED.get();
    if bytes <= allowed {
        return Ok(());
    }
    ALLOWED.set((allowed, true));
    Err(too_long())
}

pub fn too_long() -> Error {
    Error::failed("a function's result is too large: a string may have 256 MB, and a column of one batch 2 GB")
}
