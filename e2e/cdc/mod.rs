//! APPLY CHANGES, MERGE and compaction, beyond what the case files can say.

mod compaction;
mod faults;
#[cfg(target_os = "linux")]
mod memory;
mod property;

use std::fs;
use std::process::Command;
use std::sync::Arc;

use alluvium_delta::Snapshot;
use alluvium_flow::checkpoint::Checkpoint;
use alluvium_flow::{Checkpoints, Lake};
use alluvium_pipeline::TableName;
use alluvium_store::Stores;

use crate::harness::process::Running;
use crate::harness::{Project, cluster, reader, repository};

/// A bronze table, `ev`, that takes one file a batch.
const EVENTS: &str = "CREATE STREAMING TABLE ev AS SELECT * FROM STREAM read_files('${landing}', format => 'csv', \
    schema => 'op STRING, k INT, v STRING, seq INT', maxFilesPerTrigger => 1);";

/// How many commits of a table were made by this operation.
fn commits(project: &Project, table: &str, operation: &str) -> usize {
    let files =
        fs::read_dir(project.table_folder(table).join("_delta_log")).unwrap().map(|entry| entry.unwrap().path());
    let commits = files.filter(|path| path.extension().is_some_and(|extension| extension == "json"));
    commits.filter(|path| fs::read_to_string(path).unwrap().contains(&format!(r#""operation":"{operation}""#))).count()
}

fn head(project: &Project, table: &str) -> (Arc<Snapshot>, Arc<Checkpoint>) {
    let lake = Lake::open(Stores::default(), project.path("lake").to_str().unwrap()).unwrap();
    let table = lake.table(&TableName::parse(table).unwrap()).unwrap();
    cluster::block_on(async move {
        let snapshot = table.existing().await.unwrap();
        (snapshot.clone(), table.checkpoint(Some(&snapshot)).await.unwrap())
    })
}

#[test]
fn the_dms_example_gives_its_expected_tables() {
    let (example, scratch) = (repository().join("examples/dms"), tempfile::tempdir().unwrap());
    let mut command = Command::new(example.join("run"));
    command.env("ALLUVIUM", env!("CARGO_BIN_EXE_alluvium")).env("TMPDIR", scratch.path());
    Running::start(command).wait().succeeded();

    let work = fs::read_dir(scratch.path()).unwrap().next().unwrap().unwrap().path();
    for table in ["subscription_history", "seats_by_tier"] {
        let expected = fs::read_to_string(example.join(format!("expected/{table}.txt"))).unwrap();
        reader::read(&work.join("lake/tables").join(table)).is(&expected);
    }
}
