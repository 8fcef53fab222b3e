//! APPLY CHANGES, MERGE and compaction, beyond what the case files can say.

mod compaction;
mod faults;
mod property;

use std::fs;

use crate::harness::Project;

/// How many commits of a table were made by this operation.
fn commits(project: &Project, table: &str, operation: &str) -> usize {
    let files = fs::read_dir(project.table_folder(table).join("_delta_log")).unwrap().map(|entry| entry.unwrap().path());
    let commits = files.filter(|path| path.extension().is_some_and(|extension| extension == "json"));
    commits.filter(|path| fs::read_to_string(path).unwrap().contains(&format!(r#""operation":"{operation}""#))).count()
}
