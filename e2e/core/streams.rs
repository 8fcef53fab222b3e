//! A stream whose source loses its history stops, and says why.

use std::fs;

use super::land_ids;
use crate::harness::Project;

/// A source with three commits, of which the reader has seen the first.
fn behind() -> (Project, Project) {
    let source = Project::new(
        "CREATE STREAMING TABLE t AS SELECT * FROM STREAM read_files('${landing}/in', format => 'csv', schema => 'id INT')",
    );
    land_ids(&source, 0..1);
    source.run(&[]);
    let table = format!("delta.`{}`", source.table_folder("t").display());
    let reader = Project::new(&format!("CREATE STREAMING TABLE copy AS SELECT * FROM STREAM {table}"));
    reader.run(&[]);
    for id in 1..3 {
        land_ids(&source, id..id + 1);
        source.run(&[]);
    }
    (source, reader)
}

#[test]
fn progress_does_not_pass_a_missing_commit() {
    let (source, reader) = behind();
    let (commit, aside) = (source.table_folder("t").join(format!("_delta_log/{:020}.json", 1)), source.path("aside"));
    fs::rename(&commit, &aside).unwrap();
    reader.start(&[]).wait().failed("version 1 is missing");
    reader.table("copy").is("id\n0");
    fs::rename(aside, commit).unwrap();
    reader.run(&[]);
    reader.table("copy").is("id\n0\n1\n2");
}

#[test]
fn a_source_that_was_vacuumed_from_outside_stops_the_stream() {
    let (source, reader) = behind();
    let files = fs::read_dir(source.table_folder("t")).unwrap().map(|file| file.unwrap().path());
    files.filter(|file| file.is_file()).for_each(|file| fs::remove_file(file).unwrap());
    reader.start(&[]).wait().exited(1).says("is gone.*vacuumed");
    reader.table("copy").is("id\n0");
}

#[test]
fn a_source_that_was_dropped_and_made_again_stops_the_stream() {
    let (source, reader) = behind();
    fs::remove_dir_all(source.table_folder("t")).unwrap();
    source.run(&[]);
    reader.start(&[]).wait().exited(1).says("dropped and made again.*--full-refresh");
    reader.start(&["--full-refresh", "copy"]).wait().exited(1).says("--allow-data-loss");
    reader.table("copy").is("id\n0");
    reader.run(&["--full-refresh", "copy", "--allow-data-loss"]);
    reader.table("copy").is("id\n0\n1\n2");
}
