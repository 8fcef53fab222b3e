//! Views over tables of many pages, where a refresh skips most of its state and its sources, or uses an index.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::{assert_same, batches, numbers, seeds};
use crate::harness::Project;

const ROWS: u64 = 60_000;
const EVENTS: &str =
    "id, int(pmod(hash(id), 3)) AS shop, nullif(pmod(hash(id, 1), 5000), 7) AS customer, id DIV 2 AS time,
    pmod(xxhash64(id), 1000000) AS cents, md5(string(id)) AS code";

fn project(views: &[(&str, &str)]) -> Project {
    let define = |(name, query): &(&str, &str)| {
        format!("CREATE MATERIALIZED VIEW {name} REFRESH POLICY INCREMENTAL STRICT AS {query};")
    };
    let project = Project::new(&views.iter().map(define).collect::<String>());
    project.sql(&format!("CREATE TABLE t AS SELECT {EVENTS} FROM range({ROWS})"));
    project
}

fn insert(project: &Project, first: u64, count: u64) {
    project.sql(&format!("INSERT INTO t SELECT {EVENTS} FROM range({first}, {})", first + count));
}

const WINDOWS: &[(&str, &str)] = &[
    (
        "running",
        "SELECT id, sum(cents) OVER w AS total, rank() OVER w AS place FROM t WINDOW w AS (PARTITION BY shop ORDER BY time)",
    ),
    (
        "moving",
        "SELECT id, max(cents) OVER (w ROWS 1500 PRECEDING) AS high, lead(code, 3) OVER w AS next FROM t
        WINDOW w AS (PARTITION BY shop ORDER BY time, id)",
    ),
    ("recent", "SELECT id, sum(cents) OVER (ORDER BY time RANGE 700 PRECEDING) AS total FROM t"),
    ("by_customer", "SELECT id, lag(cents) OVER (PARTITION BY customer, shop ORDER BY id) AS before FROM t"),
];

#[test]
fn an_append_costs_the_same_however_long_the_partitions_or_large_the_groups() {
    let others = [
        ("latest", "SELECT * FROM t QUALIFY row_number() OVER (PARTITION BY shop ORDER BY id DESC) = 1"),
        (
            "spread",
            "SELECT shop, round(stddev(cents)) AS s, count(DISTINCT code) AS n, max_by(code, id) AS last FROM t GROUP BY shop",
        ),
    ];
    let views = [&WINDOWS[..3], &others].concat();
    let project = project(&views);
    insert(&project, ROWS, 3 * ROWS);
    project.run(&[]);
    insert(&project, 4 * ROWS, 3);
    project.run(&[]);
    for (view, query) in views {
        let (read, written) = (numbers(&project, view, "bytes_read"), numbers(&project, view, "bytes_written"));
        assert!(read[1] < read[0] / 5 && written[1] < 50_000, "{view}: {read:?} {written:?}");
        assert_same(&project, view, query);
    }
}

#[test]
fn window_functions_follow_late_rows_and_deletes_through_kills_and_purges() {
    for seed in seeds(0..1) {
        let (random, project) = (&mut StdRng::seed_from_u64(seed), project(WINDOWS));
        project.run(&[]);
        let mut next = ROWS;
        for _ in 0..5 {
            let (count, back) = (random.random_range(1..6000), 1 << random.random_range(0..14));
            let recent = format!("id > {} AND id % {} = 0", next - back, random.random_range(1..4));
            match random.random_range(0..4) {
                0 => drop(project.sql(&format!("DELETE FROM t WHERE {recent}"))),
                1 => drop(project.sql(&format!("UPDATE t SET time = time - {back} WHERE {recent} AND shop = 1"))),
                2 => drop(project.sql("REORG TABLE running APPLY (PURGE); REORG TABLE moving APPLY (PURGE)")),
                _ => {}
            }
            insert(&project, next, count);
            next += count;
            let run = project.start(&[]);
            std::thread::sleep(std::time::Duration::from_millis(random.random_range(0..500)));
            run.kill();
            project.run(&[]);
        }
        for (view, query) in WINDOWS {
            assert_same(&project, view, query);
            assert!(batches(&project, view, "strategy")[1..].iter().all(|strategy| strategy == "incremental"));
        }
    }
}

#[test]
fn a_join_gets_an_index_once_its_scans_have_cost_as_much_and_stays_right() {
    let query = "SELECT t.id, t.cents, t.code, c.note FROM t JOIN customers c USING (customer)";
    let (project, mut customers) = (project(&[("v", query)]), 100..);
    project.sql("CREATE TABLE customers AS SELECT id AS customer, 'old' AS note FROM range(10)");
    project.run(&[]);
    let mut refresh = || {
        project.sql(&format!("INSERT INTO customers VALUES ({}, 'new')", customers.next().unwrap()));
        project.run(&[]);
        *numbers(&project, "v", "bytes_read").last().unwrap()
    };
    let read: Vec<_> = (0..10).map(|_| refresh()).collect();
    assert!(read[7] > read[0] / 2 && read[9] < read[0] / 10, "{read:?}");

    // The index holds rows that are deleted, and lacks those that are new.
    project.sql("DELETE FROM t WHERE id % 3 = 0; UPDATE t SET cents = 0 WHERE id % 5 = 0 AND customer < 200");
    project.run(&[]);
    assert!(refresh() < read[0] / 10);
    assert_same(&project, "v", query);
    let changes = [
        "OPTIMIZE v",
        "RESTORE TABLE t TO VERSION AS OF 0",
        "DELETE FROM t WHERE id % 2 = 0; REORG TABLE t APPLY (PURGE)",
        "ALTER TABLE t ADD COLUMN more INT",
    ];
    for change in changes {
        project.sql(change);
        refresh();
        assert_same(&project, "v", query);
    }
}

#[test]
fn a_keyed_table_is_looked_up_through_a_cast_a_function_or_a_stream() {
    let keyed = |name, key| {
        format!("CREATE STREAMING TABLE {name}; APPLY CHANGES INTO {name} FROM STREAM(t) KEYS ({key}) SEQUENCE BY id;")
    };
    let views = [
        ("lowered", "SELECT p.id, k.cents FROM p JOIN by_code k ON lower(p.code) = lower(k.code)"),
        ("widened", "SELECT p.id, k.code FROM p JOIN by_id k ON double(p.id) = k.id"),
    ];
    let project = project(&[]);
    project.edit(&format!(
        "{}{}{} CREATE STREAMING TABLE streamed AS SELECT p.id, k.code FROM STREAM(p) p LEFT JOIN by_id k USING (id)",
        keyed("by_code", "code"),
        keyed("by_id", "id"),
        views.map(|(name, query)| format!("CREATE MATERIALIZED VIEW {name} AS {query};")).concat(),
    ));
    let some = |ids| format!("SELECT id, upper(md5(string(id))) AS code FROM VALUES {ids} v(id)");
    project.sql(&format!("CREATE TABLE p AS {}", some("(5L), (NULL)")));
    project.run(&[]);
    project.sql(&format!("INSERT INTO p {}", some("(40000L), (-1L)")));
    project.run(&[]);
    let whole = numbers(&project, "by_id", "bytes_written")[0];
    for (view, query) in [views[0], views[1], ("streamed", "SELECT p.id, k.code FROM p LEFT JOIN by_id k USING (id)")] {
        let read = numbers(&project, view, "bytes_read");
        assert!(read[1] < whole / 6, "{view}: {read:?} of {whole}");
        assert_same(&project, view, query);
    }

    // No copy of an erased row outlasts the purges.
    let indexes =
        || std::fs::read_dir(project.table_folder("lowered").join("_alluvium/state")).map_or(0, Iterator::count);
    assert!(indexes() > 0);
    project.sql("DELETE FROM by_code WHERE id = 9");
    project.run(&[]);
    let unchecked = "SET spark.databricks.delta.retentionDurationCheck.enabled = false";
    project
        .call(&["sql", &format!("{unchecked}; REORG TABLE lowered APPLY (PURGE); VACUUM lowered RETAIN 0 HOURS")])
        .succeeded();
    assert_eq!(indexes(), 0);
}
