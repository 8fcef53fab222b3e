//! Trying again after a passing fault.

use std::time::Duration;

use crate::world;

/// The pause before retry number `attempt`, counted from 0: doubling from 50 ms up to 10 s, with jitter.
pub fn pause_before(attempt: u32) -> Duration {
    let full = Duration::from_millis(50 << attempt.min(8)).min(Duration::from_secs(10));
    full.mul_f64(0.75 + (world::random() % 250) as f64 / 1000.0)
}

/// Repeats `attempt` after each error that `is_passing`, until `patience` has run out.
pub async fn for_a_while<T, F: Future<Output = crate::Result<T>>>(
    patience: Duration,
    attempt: impl Fn() -> F,
) -> crate::Result<T> {
    let (began, mut failures) = (tokio::time::Instant::now(), 0);
    loop {
        match attempt().await {
            Err(error) if error.is_passing() && began.elapsed() < patience => {
                tokio::time::sleep(pause_before(failures)).await;
                failures += 1;
            }
            result => return result,
        }
    }
}
