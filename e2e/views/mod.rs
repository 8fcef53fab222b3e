//! Materialized views: equal to their queries through every kind of change, at the cost of the change.

mod clock;
mod costs;
mod faults;
mod foreign;
mod queries;
mod random;

use crate::harness::Project;

/// A column of `system.batches` for one view, oldest first.
fn batches(project: &Project, view: &str, column: &str) -> Vec<String> {
    let found = project.sql(&format!("SELECT {column} FROM system.batches WHERE dataset = '{view}' ORDER BY batch"));
    found.rows.into_iter().flatten().collect()
}
