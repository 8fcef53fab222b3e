//! Choosing between an incremental refresh and a recompute by what each has cost before.

use std::time::Duration;

use alluvium_flow::position::{Cost, ViewProgress};

/// Shorter times say more about the machine's load than about the work.
const NOTICEABLE_MILLIS: u64 = 1000;
const LEAST_PATIENCE: Duration = Duration::from_secs(5);

/// How long it would take to recompute the view from so many rows.
fn recompute_millis(known: &ViewProgress, rows: u64) -> Option<u64> {
    known.full_cost.map(|last| (last.millis as f64 * (rows as f64 / last.rows.max(1) as f64).max(1.0)) as u64)
}

/// Set if a change of about this size, or a smaller one, has taken clearly longer than a recompute would.
pub(super) fn why_slower(known: &ViewProgress, changed: u64, rows: u64) -> Option<String> {
    let (last, full) = (known.incremental_cost?, recompute_millis(known, rows)?);
    let is_slower = last.millis > NOTICEABLE_MILLIS.max(full + full / 2) && 2 * changed >= last.rows;
    is_slower.then(|| {
        format!(
            "recomputing is cheaper: it takes about {full} ms, and following {} changed rows is put at {} ms",
            last.rows, last.millis
        )
    })
}

/// After this long, an incremental refresh is given up for a recompute.
pub(super) fn patience(known: &ViewProgress, rows: u64) -> Option<Duration> {
    recompute_millis(known, rows).map(|full| Duration::from_millis(full.saturating_mul(2)).max(LEAST_PATIENCE))
}

/// What was measured counts for less with each recompute, so that an incremental refresh is tried again in the end.
pub(super) fn faded(cost: Cost) -> Cost {
    Cost { millis: cost.millis - cost.millis / 10, ..cost }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(full: u64, incremental: u64) -> ViewProgress {
        let cost = |millis, rows| Some(Cost { millis, rows });
        ViewProgress {
            full_cost: cost(full, 1_000_000),
            incremental_cost: cost(incremental, 1000),
            ..Default::default()
        }
    }

    #[test]
    fn a_change_is_followed_unless_one_like_it_was_slower_than_a_recompute() {
        assert!(why_slower(&after(2000, 6000), 800, 1_000_000).is_some());
        assert!(why_slower(&after(2000, 6000), 10, 1_000_000).is_none(), "a far smaller change");
        assert!(why_slower(&after(2000, 6000), 800, 5_000_000).is_none(), "far larger sources");
        assert!(why_slower(&after(2000, 2500), 800, 1_000_000).is_none(), "about the same time");
        assert!(why_slower(&after(20, 600), 800, 1_000_000).is_none(), "both are quick");
    }

    #[test]
    fn recomputes_do_not_go_on_for_ever() {
        let mut known = after(2000, 60_000);
        let recomputes = std::iter::from_fn(|| {
            known.incremental_cost = known.incremental_cost.map(faded);
            why_slower(&known, 1000, 1_000_000)
        });
        assert!((10..50).contains(&recomputes.take(100).count()));
    }
}
