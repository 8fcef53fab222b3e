//! Sources: files, object stores and brokers.

mod aws;
mod formats;
mod kafka;
mod landing;
mod servers;
mod stores;

use std::ops::Range;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::harness::{Project, wait_until};

/// The rows of the table `t`, or none if it is not there yet.
fn count(project: &Project) -> usize {
    project.table("t").rows.len()
}

#[track_caller]
fn wait_for(project: &Project, rows: usize) {
    wait_until(&format!("`t` has {rows} rows"), || count(project) >= rows);
}

#[track_caller]
fn assert_ids(project: &Project, ids: Range<i64>) {
    assert_eq!(project.table("t").numbers("id"), ids.collect::<Vec<_>>());
}

/// Feeds the ids from 0 on in rounds, and kills a run soon after its first commit in each. Returns how many were fed.
fn feed_and_kill(project: &Project, flags: &[&str], mut feed: impl FnMut(Range<i64>)) -> i64 {
    const PER_ROUND: i64 = 25;
    const ROUNDS: i64 = 4;
    let (mut random, mut killed) = (StdRng::seed_from_u64(3), 0);
    let commits = || std::fs::read_dir(project.table_folder("t").join("_delta_log")).map_or(0, Iterator::count);
    for round in 0..ROUNDS {
        feed(round * PER_ROUND..(round + 1) * PER_ROUND);
        let (before, mut run) = (commits(), project.start(flags));
        while commits() == before && !run.has_ended() {
            std::thread::sleep(Duration::from_millis(1));
        }
        std::thread::sleep(Duration::from_micros(random.random_range(0..20_000)));
        let ended = run.kill();
        assert!(matches!(ended.code, None | Some(0)), "{}", ended.output());
        killed += i64::from(ended.code.is_none());
    }
    assert!(killed > 0, "no run was still going");
    ROUNDS * PER_ROUND
}
