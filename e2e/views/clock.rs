//! Time as an input of a view, and as a stamp on its rows.

use std::time::SystemTime;

use super::batches;
use super::foreign::{Deletion, Foreign, Row, row};
use crate::harness::{Project, reader, wait_until};

const CURRENT: &str = "CREATE MATERIALIZED VIEW current REFRESH POLICY INCREMENTAL STRICT
    AS SELECT g, count(*) AS n FROM t WHERE timestamp_seconds(d) > current_timestamp() GROUP BY g";

fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}

/// Lands a row that expires soon, until `refresh` has been quick enough to show it. Returns when it expires.
fn show_briefly(project: &Project, table: &mut Foreign, mut refresh: impl FnMut()) -> f64 {
    let mut life = 2.0;
    loop {
        let expiry = now() + life;
        table.append(vec![Row { d: Some(expiry), ..row(0, "brief", 0) }]);
        refresh();
        if project.table("current").column("g").contains(&"brief") {
            return expiry;
        }
        life *= 2.0;
        assert!(life < 100.0, "the row never showed");
    }
}

fn lasting(project: &Project) -> Foreign {
    Foreign::create(project, "t", vec![Row { d: Some(now() + 1e6), ..row(0, "lasting", 0) }])
}

#[test]
fn rows_leave_a_view_as_time_passes() {
    let project = Project::new(CURRENT);
    let mut table = lasting(&project);
    project.run(&[]);
    let expiry = show_briefly(&project, &mut table, || drop(project.run(&[])));
    wait_until("the row has expired", || now() > expiry);
    project.run(&[]);
    project.table("current").is("g | n\nlasting | 1");
    assert_eq!(batches(&project, "current", "reason").last().unwrap(), "time has passed");

    let version = reader::version(&project.table_folder("current"));
    project.run(&[]);
    assert_eq!(reader::version(&project.table_folder("current")), version, "time that changes no row makes no commit");
}

#[test]
fn a_continuous_pipeline_follows_the_clock() {
    let project = Project::new(CURRENT);
    let mut table = lasting(&project);
    let _running = project.start(&["--continuous"]);
    let version = || reader::version(&project.table_folder("current"));
    wait_until("the view is built", || version().is_some());
    let mut seen = version();
    show_briefly(&project, &mut table, || {
        wait_until("the view is refreshed", || version() > seen);
        seen = version();
    });
    wait_until("the row has left", || project.table("current").column("g") == ["lasting"]);
}

#[test]
fn a_selected_timestamp_stamps_rows_as_they_are_written() {
    let project = Project::new(
        "CREATE TEMPORARY VIEW stamped AS SELECT v, current_timestamp() AS written FROM t;
        CREATE MATERIALIZED VIEW v REFRESH POLICY INCREMENTAL STRICT AS SELECT * FROM stamped WHERE v > 0",
    );
    let mut table = Foreign::create(&project, "t", vec![row(0, "a", 1), row(0, "a", 2)]);
    project.run(&[]);
    let first = project.table("v").column("written")[0].to_owned();
    table.delete(Deletion::Rewrite, |row| row.v == Some(1));
    table.append(vec![row(0, "a", 3)]);
    project.run(&[]);
    project
        .sql(&format!("SELECT v, written > TIMESTAMP '{first}' AS is_newer FROM v"))
        .is("v | is_newer\n2 | false\n3 | true");
    assert_eq!(batches(&project, "v", "strategy"), ["full", "incremental"]);
}

#[test]
fn a_column_that_is_computed_from_the_clock_and_a_row_follows_both() {
    let project = Project::new(
        "CREATE MATERIALIZED VIEW v REFRESH POLICY INCREMENTAL STRICT
        AS SELECT v, unix_micros(current_timestamp()) + v AS shifted FROM t",
    );
    let mut table = Foreign::create(&project, "t", vec![row(0, "a", 1), row(0, "a", 2)]);
    project.run(&[]);
    let first = project.table("v").numbers("shifted");
    table.delete(Deletion::Vector, |row| row.v == Some(1));
    table.append(vec![row(0, "a", 5)]);
    project.run(&[]);
    let second = project.table("v").numbers("shifted");
    assert!(second.len() == 2 && second[0] > first[1] && second[1] == second[0] + 3, "{first:?} {second:?}");
    assert_eq!(batches(&project, "v", "strategy"), ["full", "incremental"]);
}
