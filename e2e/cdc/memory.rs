//! Tables and batches that are far larger than `--memory`.

use std::time::{Duration, Instant};

use super::{EVENTS, head};
use crate::harness::{PATIENCE, Project};

const MEMORY: u64 = 16 << 20;

/// Runs the pipeline, and returns the most memory that it was seen to hold, apart from its code.
fn peak_of_run(project: &Project) -> u64 {
    let (mut run, mut peak, started) = (project.start(&["--memory", "16MB"]), 0, Instant::now());
    while !run.has_ended() {
        assert!(started.elapsed() < 5 * PATIENCE, "the run has stalled");
        let status = std::fs::read_to_string(format!("/proc/{}/status", run.id())).unwrap();
        let held =
            status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.trim_end_matches("kB").trim().parse().ok());
        peak = peak.max(held.unwrap_or(0u64) << 10);
        std::thread::sleep(Duration::from_millis(10));
    }
    run.wait().succeeded();
    peak
}

#[test]
fn a_target_ten_times_the_memory_is_loaded_and_changed() {
    // The keys come in no order, and each row is over 640 bytes.
    let rows = 10 * MEMORY / 640;
    let project = Project::new(&format!(
        "{EVENTS} CREATE STREAMING TABLE t;
         CREATE FLOW load AS AUTO CDC ONCE INTO t
         FROM (SELECT CAST(id * 7919 % {rows} AS INT) AS k, repeat(md5(CAST(id AS STRING)), 20) AS v, 0 AS seq FROM range({rows}))
         KEYS (k) SEQUENCE BY seq COLUMNS k, v;
         APPLY CHANGES INTO t FROM STREAM(ev) KEYS (k) SEQUENCE BY seq COLUMNS k, v;"
    ));
    project.land("0.csv", "U,-1,a,1\n");
    let loading = peak_of_run(&project);
    let loaded = head(&project, "t").0.files();
    assert!(loaded.len() > 3);

    project.land("1.csv", "U,1,b,1\n");
    let at_rest = peak_of_run(&project);
    project.land("2.csv", String::from_iter((0..rows).step_by(100).map(|k| format!("U,{k},c,1\n"))));
    let changing = peak_of_run(&project);

    // Batches on their way between services, and the allocator, take a fixed amount that shows at so low a limit.
    assert!(
        loading.max(changing) < at_rest + 8 * MEMORY,
        "{at_rest} bytes at rest, {loading} loading, {changing} changing"
    );
    let snapshot = head(&project, "t").0;
    assert!(loaded.iter().filter(|file| file.live_rows() > Some(100)).all(|file| !snapshot.is_live(file)));
    let counts = project.sql("SELECT count(*) AS n, count(DISTINCT k) AS keys, count_if(v = 'c') AS changed FROM t");
    counts.is(&format!("n | keys | changed\n{0} | {0} | {1}", rows + 1, rows.div_ceil(100)));
}

#[test]
fn keys_with_many_events_and_long_histories_are_taken_in_parts() {
    let flow = |table: &str, clauses: &str| {
        format!(
            "CREATE STREAMING TABLE {table}; APPLY CHANGES INTO {table} FROM STREAM(ev) KEYS (k) SEQUENCE BY seq COLUMNS k, v {clauses};"
        )
    };
    let sql = [EVENTS, &flow("history", "WHERE k < 100 STORED AS SCD TYPE 2"), &flow("latest", "")].concat();
    let project = Project::new(&sql);
    let versions = (0..30_000).map(|seq| format!("U,{},{seq},{seq}\n", seq % 30));
    let one_key = (0..60_000).map(|seq| format!("U,100,{seq:060},{seq}\n"));
    project.land("1.csv", String::from_iter(versions.chain(one_key)));
    project.land("2.csv", String::from_iter((0..30).map(|k| format!("U,{k},early,-1\n"))));
    project.run(&["--memory", "16MB"]);
    project.sql("SELECT count(*) AS n, count(__END_AT) AS ended FROM history").is("n | ended\n30030 | 30000");
    project.sql("SELECT count(*) AS n, max(int(v)) AS last FROM latest").is("n | last\n31 | 59999");

    project.edit(&(sql + &flow("refused", "STORED AS SCD TYPE 2")));
    project.start(&["--memory", "16MB"]).wait().failed("k: 100.*more events.*--memory");
}
