//! The work of a refresh follows the change, judged by the bytes that it reads and writes.

use super::foreign::{Deletion, Foreign, Row, row};
use super::{assert_same, batches, numbers};
use crate::harness::Project;

const LARGE: i32 = 200_000;

/// Ids in order, with values that do not compress.
fn rows(ids: std::ops::Range<i32>) -> Vec<Row> {
    let stir = |bits: i32| (bits ^ (bits >> 15)).wrapping_mul(1_327_217_885);
    let scrambled = |id: i32| stir(stir(id)) >> 8;
    ids.map(|id| Row {
        d: Some(f64::from(scrambled(id)).sqrt().max(0.0)),
        ..row(id, ["a", "b", "c"][id as usize % 3], scrambled(id))
    })
    .collect()
}

#[test]
fn an_append_refreshes_an_aggregate_without_reading_the_old_rows() {
    let query = "SELECT g, count(*) AS n, sum(v) AS total, round(avg(d), 3) AS mean, max(v) AS most FROM t GROUP BY g";
    let project = Project::new(&format!("CREATE MATERIALIZED VIEW v AS {query}"));
    let mut table = Foreign::create(&project, "t", rows(0..LARGE));
    project.run(&[]);
    table.append(rows(LARGE..LARGE + 10));
    project.run(&[]);
    let read = numbers(&project, "v", "bytes_read");
    assert!(read[0] > 1_000_000 && read[1] < read[0] / 100, "{read:?}");
    assert_eq!(batches(&project, "v", "strategy"), ["full", "incremental"]);
    assert_same(&project, "v", query);
}

#[test]
fn one_changed_key_reads_a_few_pages_of_a_joined_table_a_view_and_its_state() {
    let (joined, grouped) = (
        "SELECT l.j, l.v, s.g FROM large l LEFT JOIN small s USING (j)",
        "SELECT j, sum(v) AS v, max(g) AS g FROM joined GROUP BY j",
    );
    let project = Project::new(&format!(
        "CREATE MATERIALIZED VIEW large AS SELECT * FROM t ORDER BY j;
        CREATE MATERIALIZED VIEW joined REFRESH POLICY INCREMENTAL STRICT AS {joined} ORDER BY l.j;
        CREATE MATERIALIZED VIEW grouped REFRESH POLICY INCREMENTAL STRICT AS {grouped}"
    ));
    Foreign::create(&project, "t", rows(0..LARGE));
    let mut small = Foreign::create(&project, "small", vec![row(5, "x", 0)]);
    project.run(&[]);
    small.append(vec![row(77_777, "y", 0)]);
    project.run(&[]);
    for (view, query) in [("joined", joined), ("grouped", grouped)] {
        let (read, written) = (numbers(&project, view, "bytes_read"), numbers(&project, view, "bytes_written"));
        assert!(read[1] < written[0] / 2 && written[1] < written[0] / 50, "{view}: {read:?} {written:?}");
        assert_eq!(numbers(&project, view, "output_rows"), [LARGE as u64, 1]);
        assert_same(&project, view, query);
    }
}

#[test]
fn a_change_larger_than_memory_is_applied_in_parts() {
    let queries = [
        ("copy", "SELECT j, g, v, d FROM t"),
        ("grouped", "SELECT j DIV 2 AS k, sum(v) AS v, min(v) AS least FROM t GROUP BY 1"),
    ];
    let define =
        |(name, query)| format!("CREATE MATERIALIZED VIEW {name} REFRESH POLICY INCREMENTAL STRICT AS {query};");
    let project = Project::new(&queries.map(define).concat());
    let mut table = Foreign::create(&project, "t", rows(0..LARGE));
    project.run(&[]);
    table.delete(Deletion::Rewrite, |row| row.j.is_some_and(|id| id % 3 == 0));
    project.run(&["--memory", "64MB"]);
    for (view, query) in queries {
        assert_eq!(batches(&project, view, "strategy"), ["full", "incremental"]);
        assert_same(&project, view, query);
    }
}

#[test]
fn a_first_build_with_far_more_groups_than_memory_holds_spills() {
    let project =
        Project::new("CREATE MATERIALIZED VIEW v AS SELECT k, count(*) AS n, sum(id) AS total FROM t GROUP BY k");
    project.call(&["sql", "CREATE TABLE t AS SELECT xxhash64(id % 700000) AS k, id FROM range(800000)"]).succeeded();
    project.run(&["--memory", "32MB"]);
    project
        .sql("SELECT count(*) AS n, sum(n) AS all, sum(total) AS total FROM v")
        .is("n | all | total\n700000 | 800000 | 319999600000");
}

#[test]
fn a_first_build_can_sort_while_its_aggregate_holds_the_memory() {
    let project = Project::new(
        "CREATE MATERIALIZED VIEW v AS SELECT c, d, count(*) AS n, CAST(sum(id) AS BIGINT) AS total FROM t GROUP BY c, d",
    );
    let rows = "SELECT abs(hash(id)) % 100000L AS c, date_add(DATE'2024-01-01', int(abs(hash(id, 1)) % 365)) AS d, id";
    project.call(&["sql", &format!("CREATE TABLE t AS {rows} FROM range(1500000)")]).succeeded();
    project.run(&["--memory", "48MB"]);
    project.sql("SELECT sum(n) AS n, sum(total) AS total FROM v").is("n | total\n1500000 | 1124999250000");
}
