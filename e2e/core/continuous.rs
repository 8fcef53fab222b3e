//! `run --continuous`.

use super::{MEDALLION, assert_exactly_once, land_ids};
use crate::harness::{Project, reader, wait_until};

fn wait_for_gold(project: &Project, rows: i64) {
    wait_until("gold has caught up", || project.table("gold").numbers("n") == [rows]);
}

#[test]
fn it_follows_new_files_stops_cleanly_and_shares_its_checkpoint_with_other_modes() {
    let project = Project::new(MEDALLION);
    land_ids(&project, 0..100);
    project.run(&["--once"]);
    let run = project.start(&["--continuous"]);
    for file in 1..5 {
        land_ids(&project, file * 100..(file + 1) * 100);
        wait_for_gold(&project, (file + 1) * 90);
    }
    project.start(&[]).wait().exited(1).says("already running on this storage");
    project.sql("SELECT n FROM gold").is("n\n450");
    run.interrupt().succeeded().says("was stopped");
    land_ids(&project, 500..600);
    project.run(&[]);
    assert_exactly_once(&project, 600);
}

#[test]
fn the_branches_of_a_diamond_always_agree() {
    let project = Project::new(
        "CREATE STREAMING TABLE t AS SELECT * FROM STREAM read_files('${landing}/in', format => 'csv', schema => 'id INT', maxFilesPerTrigger => 1);
         CREATE STREAMING TABLE slow AS SELECT * FROM STREAM t;
         CREATE STREAMING TABLE slower AS SELECT * FROM STREAM slow;
         CREATE MATERIALIZED VIEW gold (CONSTRAINT agree EXPECT (n = direct) ON VIOLATION FAIL UPDATE)
         AS SELECT (SELECT count(*) FROM slower) AS n, (SELECT count(*) FROM t) AS direct",
    );
    (0..25).for_each(|id| land_ids(&project, id..id + 1));
    let mut run = project.start(&["--continuous"]);
    wait_until("gold has caught up", || {
        project.table("gold").numbers("n") == [25] || run.stderr().contains("error") || run.has_ended()
    });
    run.interrupt().succeeded();
}

#[test]
fn an_interval_holds_one_table_back_and_a_failure_stops_only_its_dependants() {
    let project = Project::new(
        "CREATE STREAMING TABLE t AS SELECT * FROM STREAM read_files('${landing}/in', format => 'csv', schema => 'id INT');
         CREATE STREAMING TABLE hourly TBLPROPERTIES (pipelines.trigger.interval = '1 hour') AS SELECT * FROM STREAM t;
         CREATE STREAMING TABLE picky (CONSTRAINT small EXPECT (id < 2) ON VIOLATION FAIL UPDATE) AS SELECT * FROM STREAM t;
         CREATE STREAMING TABLE after AS SELECT * FROM STREAM picky;
         CREATE MATERIALIZED VIEW gold AS SELECT count(*) AS n FROM t",
    );
    land_ids(&project, 0..1);
    let run = project.start(&["--continuous"]);
    wait_until("the first wave is over", || reader::version(&project.table_folder("hourly")).is_some());
    for id in 1..5 {
        land_ids(&project, id..id + 1);
        wait_for_gold(&project, id + 1);
    }
    wait_until("the rule has failed", || run.stderr().contains("`small`"));
    run.interrupt().exited(1).says("after +skipped");
    assert_eq!(reader::version(&project.table_folder("hourly")), Some(0));
}

#[test]
fn it_notices_commits_to_a_table_that_another_process_writes() {
    let writer = Project::new(
        "CREATE STREAMING TABLE t AS SELECT * FROM STREAM read_files('${landing}/in', format => 'csv', schema => 'id INT')",
    );
    land_ids(&writer, 0..3);
    writer.run(&[]);
    let project = Project::new(&format!(
        "CREATE MATERIALIZED VIEW gold AS SELECT count(*) AS n FROM delta.`{}`",
        writer.table_folder("t").display()
    ));
    let run = project.start(&["--continuous"]);
    wait_for_gold(&project, 3);
    land_ids(&writer, 3..5);
    writer.run(&[]);
    wait_for_gold(&project, 5);
    run.interrupt().succeeded();
}
