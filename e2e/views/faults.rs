//! Other writers, awkward numbers, and history that is lost.

use std::fs;

use super::batches;
use super::foreign::{Deletion, Foreign, Row, row};
use crate::harness::{Project, reader};

const TOTAL: &str =
    "CREATE MATERIALIZED VIEW total REFRESH POLICY INCREMENTAL STRICT AS SELECT count(*) AS n, sum(v) AS v FROM t;";

/// True for the first row that has this value.
fn first_with(v: i32) -> impl FnMut(&Row) -> bool {
    let mut is_found = false;
    move |row| row.v == Some(v) && !std::mem::replace(&mut is_found, true)
}

#[test]
fn another_writer_deletes_duplicates_one_by_one_and_compacts() {
    let project = Project::new(&format!(
        "{TOTAL} CREATE MATERIALIZED VIEW copy REFRESH POLICY INCREMENTAL STRICT AS SELECT v FROM t"
    ));
    let mut table = Foreign::create(&project, "t", [1, 1, 1, 10, 10].map(|v| row(0, "a", v)).to_vec());
    let check = |rows: &[i64]| {
        project.run(&[]);
        project.table("total").is(&format!("n | v\n{} | {}", rows.len(), rows.iter().sum::<i64>()));
        assert_eq!(project.table("copy").numbers("v"), rows);
    };
    check(&[1, 1, 1, 10, 10]);
    table.delete(Deletion::Rewrite, first_with(1));
    check(&[1, 1, 10, 10]);
    table.delete(Deletion::Vector, first_with(10));
    check(&[1, 1, 10]);
    table.compact();
    check(&[1, 1, 10]);
    assert_eq!(reader::version(&project.table_folder("total")), Some(2), "a compaction is no change");
    table.delete(Deletion::Vector, first_with(1));
    check(&[1, 10]);
    assert_eq!(batches(&project, "total", "strategy"), ["full", "incremental", "incremental", "incremental"]);
    assert_eq!(
        batches(&project, "copy", "output_rows"),
        ["5", "0", "0", "0"],
        "rows that were only copied stay where they are"
    );
}

#[test]
fn sums_of_doubles_do_not_drift() {
    let project = Project::new(
        "CREATE MATERIALIZED VIEW total REFRESH POLICY INCREMENTAL STRICT
        AS SELECT g, sum(d) AS total, avg(d) AS mean, min(d) AS least, max(d) AS most FROM t GROUP BY g",
    );
    let with = |d: f64| vec![Row { d: Some(d), ..row(0, "a", 0) }];
    let check = |expected: &str| {
        project.run(&[]);
        project.table("total").is(&format!("g | total | mean | least | most\na | {expected}"));
    };
    let mut table = Foreign::create(&project, "t", with(1e18));
    check("1e+18 | 1e+18 | 1e+18 | 1e+18");
    table.append(with(1.0));
    check("1e+18 | 5e+17 | 1 | 1e+18");
    table.delete(Deletion::Vector, |row| row.d == Some(1e18));
    check("1 | 1 | 1 | 1");
    table.append(with(f64::INFINITY));
    check("inf | inf | 1 | inf");
    table.append([with(f64::NAN), with(f64::NEG_INFINITY), with(2.0)].concat());
    check("nan | nan | -inf | nan");
    table.delete(Deletion::Rewrite, |row| row.d.is_some_and(f64::is_nan));
    check("nan | nan | -inf | inf");
    table.delete(Deletion::Vector, |row| row.d == Some(f64::INFINITY));
    check("-inf | -inf | -inf | 2");
    table.delete(Deletion::Vector, |row| row.d == Some(f64::NEG_INFINITY));
    check("3 | 1.5 | 1 | 2");
    assert_eq!(batches(&project, "total", "strategy")[1..], ["incremental"; 7]);
}

/// The view is recomputed once, with a warning, and is incremental again afterwards.
fn recovers_from(fault: impl FnOnce(&Project, &mut Foreign), says: &str) {
    let project = Project::new(TOTAL);
    let mut table = Foreign::create(&project, "t", vec![row(0, "a", 1), row(0, "a", 2)]);
    project.run(&[]);
    table.delete(Deletion::Rewrite, first_with(1));
    table.append(vec![row(0, "a", 4)]);
    fault(&project, &mut table);
    project.run(&[]).says(&format!("warning:.*total.*recomputed.*{says}"));
    project.table("total").is("n | v\n2 | 6");
    table.append(vec![row(0, "a", 8)]);
    project.run(&[]);
    project.table("total").is("n | v\n3 | 14");
    assert_eq!(batches(&project, "total", "strategy"), ["full", "full", "incremental"]);
}

#[test]
fn a_source_that_was_vacuumed_from_outside_is_recomputed() {
    recovers_from(|_, table| table.vacuum(), "is gone");
}

#[test]
fn a_source_that_was_dropped_and_made_again_is_recomputed() {
    let remake = |project: &Project, table: &mut Foreign| {
        fs::remove_dir_all(&table.folder).unwrap();
        *table = Foreign::create(project, "t", vec![row(0, "a", 2), row(0, "a", 4)]);
    };
    recovers_from(remake, "dropped and made again");
}

#[test]
fn a_source_whose_log_was_cleaned_up_is_recomputed() {
    let clean = |project: &Project, table: &mut Foreign| {
        let lake = alluvium_flow::Lake::open(Default::default(), project.path("lake").to_str().unwrap()).unwrap();
        let source = lake.table(&alluvium_pipeline::TableName::parse("t").unwrap()).unwrap();
        crate::harness::cluster::block_on(async move { source.write_log_checkpoint(2).await.unwrap() });
        (0..2)
            .for_each(|version| fs::remove_file(table.folder.join(format!("_delta_log/{version:020}.json"))).unwrap());
    };
    recovers_from(clean, "version 1 is missing");
}

#[test]
fn lost_state_is_recomputed() {
    recovers_from(
        |project, _| fs::remove_dir_all(project.table_folder("total").join("_alluvium/state")).unwrap(),
        "is gone",
    );
}

#[test]
fn a_row_that_came_and_went_is_never_computed() {
    let project = Project::new(
        "SET spark.sql.ansi.enabled = true;
        CREATE MATERIALIZED VIEW v REFRESH POLICY INCREMENTAL STRICT AS SELECT 12 DIV v AS share FROM t",
    );
    let mut table = Foreign::create(&project, "t", vec![row(0, "a", 2)]);
    project.run(&[]);
    table.append(vec![row(0, "a", 0), row(0, "a", 3)]);
    project.start(&[]).wait().failed("zero");
    table.delete(Deletion::Vector, first_with(0));
    project.run(&[]);
    project.table("v").is("share\n6\n4");
}
