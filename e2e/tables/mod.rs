//! Statements and upkeep beside running pipelines.

mod upkeep;

use crate::harness::{Project, reader, wait_until};

const BRONZE: &str = "CREATE STREAMING TABLE t AS SELECT * FROM STREAM read_files('${landing}/in', format => 'csv', schema => 'id INT');";

#[test]
fn statements_are_safe_beside_a_running_pipeline() {
    let project =
        Project::new(&format!("{BRONZE} CREATE MATERIALIZED VIEW g AS SELECT count(*) AS n, sum(id) AS total FROM t"));
    project.land("in/first.csv", "id\n-1\n");
    project.run(&[]);
    let run = project.start(&["--continuous"]);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            (0..6).for_each(|id| drop(project.sql(&format!("INSERT INTO t VALUES ({}); OPTIMIZE t", 1000 + id))))
        });
        scope.spawn(|| (0..6).for_each(|_| drop(project.sql("UPDATE t SET id = id - 1 WHERE id < 0"))));
        for id in 0..20 {
            let version = reader::version(&project.table_folder("t"));
            project.land(&format!("in/{id}.csv"), format!("id\n{id}\n"));
            wait_until("something is committed", || reader::version(&project.table_folder("t")) > version);
        }
    });
    let expected: Vec<i64> = [-7].into_iter().chain(0..20).chain(1000..1006).collect();
    let gold = format!("n | total\n27 | {}", expected.iter().sum::<i64>());
    wait_until("gold has caught up", || project.table("g").compare(&gold).is_ok());
    run.interrupt().succeeded();
    assert_eq!(project.table("t").numbers("id"), expected);
}

#[test]
fn a_script_stops_at_its_first_error_and_names_the_line() {
    let project = Project::new("");
    std::fs::write(
        project.path("s.sql"),
        "SET n = 3;\nCREATE TABLE a AS SELECT ${n} AS x;\n\nSELECT y FROM a;\nDROP TABLE a;",
    )
    .unwrap();
    project.call(&["sql", "--file", "s.sql"]).exited(2).says(r"no column `y`.*s\.sql:4:8");
    project.call(&["tables", "--format", "csv"]).succeeded().says("\na,0,1,");
}

#[test]
fn z_order_lets_a_filter_on_either_column_skip_most_files() {
    let project = Project::new("");
    project.sql("CREATE TABLE t AS SELECT id % 500 AS x, id DIV 500 AS y, uuid() AS pad FROM range(250000)");
    project.call(&["sql", "OPTIMIZE t ZORDER BY (x, y)", "--memory", "32MB"]).succeeded();
    let log = std::fs::read_to_string(project.table_folder("t").join(format!("_delta_log/{:020}.json", 1))).unwrap();
    let actions = log.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let stats: Vec<serde_json::Value> =
        actions.filter_map(|action| serde_json::from_str(action["add"]["stats"].as_str()?).ok()).collect();
    for column in ["x", "y"] {
        let holding = stats.iter().filter(|file| file["minValues"][column].as_i64() <= Some(10)).count();
        assert!(stats.len() >= 4 && holding < stats.len(), "{column}: {holding} of {} files", stats.len());
    }
    project.sql("SELECT count(DISTINCT x, y) AS n FROM t").is("n\n250000");
}

#[test]
fn a_feature_that_we_cannot_read_is_refused_by_name() {
    let project = Project::new("CREATE MATERIALIZED VIEW v AS SELECT * FROM t");
    project.sql("CREATE TABLE t AS SELECT 1 AS a");
    let protocol = r#"{"protocol":{"minReaderVersion":3,"minWriterVersion":7,"readerFeatures":["catalogManaged"],"writerFeatures":["catalogManaged"]}}"#;
    std::fs::write(project.table_folder("t").join(format!("_delta_log/{:020}.json", 1)), protocol).unwrap();
    project.start(&[]).wait().failed("catalogManaged");
    project.sql("SELECT status FROM system.tables").is("status\nunreadable");
}
