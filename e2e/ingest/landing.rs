//! Files that land in a local folder: while they are being written, in great numbers, and across kills.

use std::fs::{self, File};
use std::io::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};

use super::{assert_ids, count, feed_and_kill, wait_for};
use crate::harness::{Project, reader, wait_until};

fn project(options: &str) -> Project {
    Project::new(&format!("CREATE STREAMING TABLE t AS SELECT * FROM STREAM read_files('${{landing}}', {options})"))
}

fn parquet(id: i64) -> Vec<u8> {
    let rows = RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(vec![id])) as ArrayRef)]).unwrap();
    let mut writer = parquet::arrow::ArrowWriter::try_new(Vec::new(), rows.schema(), None).unwrap();
    writer.write(&rows).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn kills_lose_and_repeat_no_file() {
    let project = project("format => 'json', maxFilesPerTrigger => 7");
    let fed = feed_and_kill(&project, &[], |ids| {
        ids.for_each(|id| project.land(&format!("{id}.json"), format!("{{\"id\":{id}}}")))
    });
    project.run(&[]);
    assert_ids(&project, 0..fed);
    let version = reader::version(&project.table_folder("t"));
    project.run(&[]);
    assert_eq!(reader::version(&project.table_folder("t")), version);
}

#[test]
fn a_checkpoint_stays_small_however_many_files_were_read() {
    let project = project("format => 'csv', maxFilesPerTrigger => 50");
    (0..1500).for_each(|id| project.land(&format!("{id}.csv"), format!("id\n{id}\n")));
    project.run(&[]);
    assert_ids(&project, 0..1500);
    let checkpoints = fs::read_dir(project.table_folder("t").join("_alluvium/checkpoints")).unwrap();
    assert!(checkpoints.map(|file| file.unwrap().metadata().unwrap().len()).all(|size| size < 15_000));
    project.land("7.csv", "id\n-7\n");
    project.run(&[]).says(r"warning:[^\n]*/7\.csv changed");
    assert_ids(&project, 0..1500);
}

#[test]
fn a_half_written_line_is_not_read_in_continuous_mode() {
    let project = project("format => 'csv', settleTime => '1 hour'");
    let run = project.start(&["--continuous"]);
    wait_until("the folder is watched", || run.stderr().contains("waits"));
    let mut file = File::create(project.path("landing/slow.csv")).unwrap();
    file.write_all(b"id,n\n2,12").unwrap();
    project.land("quick.csv", "id,n\n1,1\n");
    wait_for(&project, 1);
    file.write_all(b"34\n").unwrap();
    drop(file);
    project.table("t").is("id | n | ...\n1 | 1");
    run.interrupt().succeeded();
    project.run(&[]);
    project.table("t").is("id | n | ...\n1 | 1\n2 | 1234");
}

#[test]
fn files_written_in_place_and_in_new_folders_are_found() {
    let project = project("format => 'csv', settleTime => '200ms', pollInterval => '1 hour'");
    project.land("0.csv", "id\n0\n");
    let run = project.start(&["--continuous"]);
    wait_for(&project, 1);
    fs::write(project.path("landing/1.csv"), "id\n1\n").unwrap();
    project.land("a/b/c/2.csv", "id\n2\n");
    fs::create_dir(project.path("made")).unwrap();
    fs::write(project.path("made/3.csv"), "id,extra\n3,x\n").unwrap();
    fs::rename(project.path("made"), project.path("landing/made")).unwrap();
    wait_for(&project, 4);
    run.interrupt().succeeded();
    project.table("t").is("id | extra | ...\n0 | NULL\n1 | NULL\n2 | NULL\n3 | x");
}

#[test]
fn a_view_over_files_follows_them_in_continuous_mode() {
    let project =
        Project::new("CREATE MATERIALIZED VIEW t AS SELECT id FROM read_files('${landing}', format => 'csv')");
    project.land("0.csv", "id\n0\n");
    let run = project.start(&["--continuous"]);
    wait_for(&project, 1);
    project.land("1.csv", "id\n1\n");
    wait_for(&project, 2);
    fs::remove_file(project.path("landing/0.csv")).unwrap();
    wait_until("the row is gone", || count(&project) == 1);
    run.interrupt().succeeded();
    assert_ids(&project, 1..2);
}

#[test]
fn a_triggered_run_leaves_a_file_that_is_still_growing() {
    let project = project("format => 'csv', settleTime => '3 seconds'");
    project.land("whole.csv", "id,n\n1,1\n");
    let mut file = File::create(project.path("landing/slow.csv")).unwrap();
    file.write_all(b"id,n\n2,1").unwrap();
    let (mut run, mut digits) = (project.start(&[]), "1".to_owned());
    while !run.has_ended() {
        std::thread::sleep(std::time::Duration::from_millis(100));
        file.write_all(b"x").unwrap();
        digits.push('x');
    }
    run.wait().succeeded();
    project.table("t").is("id | n | ...\n1 | 1");
    file.write_all(b"\n").unwrap();
    project.run(&[]).says("slow.csv will be read by a later run: a program has it open");
    drop(file);
    project.run(&[]);
    assert!(
        project.table("t").column("_rescued_data").iter().any(|rescued| rescued.contains(&format!("\"{digits}\"")))
    );
}

#[test]
fn a_parquet_file_waits_for_its_footer() {
    let (project, slow) = (project("format => 'parquet'"), parquet(1));
    project.land("0.parquet", parquet(0));
    fs::write(project.path("landing/1.parquet"), &slow[..slow.len() / 2]).unwrap();
    project.run(&[]).says(r"warning:[^\n]*1\.parquet[^\n]*footer");
    assert_ids(&project, 0..1);
    fs::write(project.path("landing/1.parquet"), &slow).unwrap();
    project.run(&[]);
    assert_ids(&project, 0..2);
}

#[test]
fn a_link_back_to_its_own_folder_repeats_no_file() {
    let project = project("format => 'csv'");
    project.land("a/0.csv", "id\n0\n");
    std::os::unix::fs::symlink(project.path("landing"), project.path("landing/a/loop")).unwrap();
    project.run(&[]);
    assert_ids(&project, 0..1);
}
