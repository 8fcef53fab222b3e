//! The libraries that read binary formats may panic on damaged bytes. That is the file's fault, and is reported as such.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::task::Poll;

use alluvium_core::{Error, Result};
use futures::{Stream, StreamExt};

thread_local! {
    static IS_READING: Cell<bool> = const { Cell::new(false) };
}

pub fn call<T>(read: impl FnOnce() -> T) -> Result<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if IS_READING.get() { tracing::debug!(place = ?info.location(), "a reader gave up") } else { usual(info) }
        }));
    });
    let was_reading = IS_READING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(read));
    IS_READING.set(was_reading);
    outcome.map_err(|_| Error::failed("it is damaged"))
}

/// The stream ends with its first panic.
pub fn stream<T>(items: impl Stream<Item = Result<T>> + Unpin) -> impl Stream<Item = Result<T>> {
    let mut items = Some(items);
    futures::stream::poll_fn(move |context| {
        call(|| items.as_mut().map_or(Poll::Ready(None), |items| items.poll_next_unpin(context))).unwrap_or_else(
            |error| {
                items = None;
                Poll::Ready(Some(Err(error)))
            },
        )
    })
}
