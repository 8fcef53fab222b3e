//! The spine: the command line, the four services, and exactly-once under faults.

mod command_line;
mod continuous;
mod faults;
mod fencing;
mod kills;
mod services;
mod streams;

use std::ops::Range;

use crate::harness::Project;

/// Bronze takes each id once, silver keeps the last id of each of 100 keys, and gold sums bronze.
const MEDALLION: &str = "
    CREATE STREAMING TABLE bronze (CONSTRAINT usual EXPECT (id % 10 <> 7) ON VIOLATION QUARANTINE)
    AS SELECT id, id % 100 AS k FROM STREAM read_files('${landing}/in', format => 'csv', schema => 'id BIGINT', maxFilesPerTrigger => 1);
    CREATE STREAMING TABLE copy AS SELECT id FROM STREAM bronze WITH (maxFilesPerTrigger = 2);
    CREATE STREAMING TABLE silver;
    APPLY CHANGES INTO silver FROM STREAM(bronze) KEYS (k) SEQUENCE BY id;
    CREATE MATERIALIZED VIEW gold AS SELECT count(*) AS n, sum(id) AS total FROM copy;
";

fn land_ids(project: &Project, ids: Range<i64>) {
    let lines: String = ids.clone().map(|id| format!("{id}\n")).collect();
    project.land(&format!("in/{:08}.csv", ids.start), format!("id\n{lines}"));
}

/// The tables of [`MEDALLION`] hold the ids below `end`, with no loss and no repeat.
#[track_caller]
fn assert_exactly_once(project: &Project, end: i64) {
    let (odd, usual): (Vec<_>, Vec<_>) = (0..end).partition(|id| id % 10 == 7);
    assert_eq!(project.table("bronze").numbers("id"), usual);
    assert_eq!(project.table("bronze_quarantine").numbers("id"), odd);
    assert_eq!(project.table("copy").numbers("id"), usual);
    assert_eq!(
        project.table("silver").numbers("id"),
        usual.iter().copied().filter(|id| *id >= end - 100).collect::<Vec<_>>()
    );
    project.table("gold").is(&format!("n | total\n{} | {}", usual.len(), usual.iter().sum::<i64>()));
}
