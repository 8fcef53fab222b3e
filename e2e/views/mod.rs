//! Materialized views: equal to their queries through every kind of change, at the cost of the change.

mod clock;
mod costs;
mod faults;
mod foreign;
mod large;
mod queries;
mod random;
mod watermarks;

use crate::harness::Project;

/// A column of `system.batches` for one view, oldest first.
fn batches(project: &Project, view: &str, column: &str) -> Vec<String> {
    let found = project.sql(&format!("SELECT {column} FROM system.batches WHERE dataset = '{view}' ORDER BY batch"));
    found.rows.into_iter().flatten().collect()
}

fn numbers(project: &Project, view: &str, column: &str) -> Vec<u64> {
    batches(project, view, column).iter().map(|text| text.parse().unwrap()).collect()
}

#[track_caller]
fn assert_same(project: &Project, view: &str, query: &str) {
    let differing =
        format!("(SELECT * FROM {view} EXCEPT ALL ({query})) UNION ALL (({query}) EXCEPT ALL SELECT * FROM {view})");
    project
        .sql(&format!("SELECT '{view}' AS view, count(*) AS n FROM ({differing})"))
        .is(&format!("view | n\n{view} | 0"));
}

/// Those of `SEEDS=first..end`, if that is set. Each is printed as it starts, which a test that fails shows.
fn seeds(usual: std::ops::Range<u64>) -> impl Iterator<Item = u64> {
    let chosen = std::env::var("SEEDS").ok().map(|seeds| {
        let (first, end) = seeds.split_once("..").unwrap();
        first.parse().unwrap()..end.parse().unwrap()
    });
    chosen.unwrap_or(usual).inspect(|seed| println!("seed {seed}"))
}
