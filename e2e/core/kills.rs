//! SIGKILL at random moments.

use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::{MEDALLION, assert_exactly_once, land_ids};
use crate::harness::process::Running;
use crate::harness::{Project, reader, wait_until};

fn commits(project: &Project) -> u64 {
    ["bronze", "copy", "silver", "gold"]
        .iter()
        .filter_map(|name| reader::version(&project.table_folder(name)))
        .map(|version| version + 1)
        .sum()
}

/// Waits for some work to be done first, so that kills land in mid-run on a machine of any speed.
fn kill_soon(project: &Project, mut run: Running, random: &mut StdRng) -> bool {
    let enough = commits(project) + random.random_range(0..5);
    while commits(project) < enough && !run.has_ended() {
        std::thread::sleep(Duration::from_millis(1));
    }
    std::thread::sleep(Duration::from_micros(random.random_range(0..30_000)));
    run.kill().code.is_none()
}

#[test]
fn kills_at_random_moments_lose_and_repeat_nothing() {
    let (project, mut random, mut killed) = (Project::new(MEDALLION), StdRng::seed_from_u64(7), 0);
    for round in 0..40 {
        land_ids(&project, round * 50..(round + 1) * 50);
        killed += u32::from(kill_soon(&project, project.start(&[]), &mut random));
        // What a reader sees after a kill is a whole number of batches.
        assert_eq!(project.table("bronze").rows.len() % 45, 0);
    }
    assert!(killed >= 20, "only {killed} runs were still going");
    project.run(&[]);
    assert_exactly_once(&project, 2000);
}

#[test]
fn a_full_refresh_goes_on_after_a_kill_and_readers_never_see_it_half_done() {
    let project = Project::new(MEDALLION);
    (0..30).for_each(|file| land_ids(&project, file * 10..(file + 1) * 10));
    project.run(&[]);
    let before = reader::version(&project.table_folder("bronze"));
    let built = || {
        let logs = std::fs::read_dir(project.table_folder("bronze").join("_alluvium/rebuild")).into_iter().flatten();
        logs.filter_map(|log| reader::version(&log.unwrap().path())).max()
    };

    let refresh = project.start(&["--full-refresh", "bronze"]);
    while built() < Some(2) {
        assert_eq!(reader::version(&project.table_folder("bronze")), before, "the refresh ended too soon");
    }
    refresh.kill();
    assert_exactly_once(&project, 300);

    project.run(&[]);
    assert_exactly_once(&project, 300);
    assert_eq!(reader::version(&project.table_folder("bronze")), before.map(|version| version + 1));
    wait_until("the refresh's log is gone", || built().is_none());
    let last = "SELECT count(*) AS n FROM system.batches WHERE dataset = 'bronze' GROUP BY update_id ORDER BY update_id DESC LIMIT 1";
    assert!((1..=28).contains(&project.sql(last).numbers("n")[0]), "the refresh started again");
    project.sql("SELECT count(*) AS n FROM system.events WHERE message LIKE '%refresh goes on%'").is("n\n4");
}
