//! Commands, flags, exit statuses and what is printed where.

use std::fs;

use super::{MEDALLION, land_ids};
use crate::harness::Project;

#[test]
fn a_new_project_runs_as_it_is() {
    let project = Project::new("");
    project.call(&["init"]).succeeded();
    project.call(&["run", "."]).succeeded().says(r"order_events +done +5 +5 .*update is done");
    project.table("revenue").is("country | orders | cents\nFR | 1 | 1500\nJP | 1 | 4500");
    project.call(&["run", "spark-pipeline.yml"]).succeeded().says("nothing new");
    project.call(&["init"]).exited(2).says("already exists");
}

#[test]
fn a_project_file_gives_names_configuration_and_files() {
    let mut project = Project::new("this is not included");
    let yaml = "name: shop\ncatalog: main\ndatabase: sales\nconfiguration:\n  n: 2\n  m: 1\nlibraries:\n  - glob:\n      include: sql/**/*.sql\n";
    fs::write(project.path("spark-pipeline.yml"), yaml).unwrap();
    fs::create_dir_all(project.path("sql/gold")).unwrap();
    fs::write(project.path("sql/gold/b.sql"), "CREATE MATERIALIZED VIEW b AS SELECT x * ${m} AS y FROM a").unwrap();
    let utf16: Vec<_> =
        "\u{feff}CREATE MATERIALIZED VIEW a\r\nAS SELECT ${n} AS x".encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(project.path("sql/a.sql"), utf16).unwrap();
    project.env = vec![("ALLUVIUM_SET".into(), "unused=a,b\nm=21".into()), ("ALLUVIUM_ONCE".into(), "1".into())];
    project.call(&["run", "spark-pipeline.yml"]).succeeded();
    project.table("main.sales.b").is("y\n42");
}

#[test]
fn a_mistake_is_shown_with_its_place_its_text_and_a_suggestion() {
    let project = Project::new(&MEDALLION.replace("sum(id) AS total", "sum(idd) AS total"));
    land_ids(&project, 0..10);
    let finished = project.start_on_pipeline("validate", &[]).wait().exited(2);
    assert!(finished.stdout.is_empty());
    finished.says(r"no column `idd`.*pipeline\.sql:7:\d+.*sum\(idd\) AS total FROM copy.*\^\^\^.*did you mean `id`");
    project.call(&["validate", "pipeline.sql", "--syntax-only"]).succeeded();
    project.edit(MEDALLION);
    project.start_on_pipeline("validate", &[]).wait().succeeded().says("valid, with 4 tables");
    assert!(!project.path("lake").exists(), "validate wrote something");
}

#[test]
fn a_server_that_is_not_there_is_named() {
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    Project::new(MEDALLION)
        .call(&["status", "--server", &format!("http://{address}")])
        .exited(1)
        .says(&format!("cannot connect to {address}: Connection refused"))
        .says("alluvium serve");
}

#[test]
fn bad_usage_exits_with_2() {
    let project = Project::new(MEDALLION);
    project.call(&["run", "nowhere.sql"]).exited(2).says("cannot read nowhere.sql");
    project.start(&["--memory", "lots"]).wait().exited(2).says("such as `512MB`");
    project.start(&["--refresh", "bronz"]).wait().exited(2).says("did you mean `bronze`");
    project.start(&["--once", "--continuous"]).wait().exited(2);
    project.call(&["serve", "--listen", "0.0.0.0"]).exited(2).says("--allow-unauthenticated");
    project
        .call(&["sql", &format!("SELECT {}1{}", "(".repeat(20_000), ")".repeat(20_000))])
        .exited(2)
        .says("nest|deep");
}

#[test]
fn rows_are_printed_in_three_formats() {
    let project = Project::new("");
    let query = r#"SELECT 1.50 AS n, 'a,"b"\n' AS s, '' AS e, NULL AS z, map(1, array(double('NaN'), NULL)) AS m"#;
    let print = |format| project.call(&["sql", query, "--format", format]).succeeded().stdout;
    assert_eq!(
        print("json"),
        "{\"n\":1.50,\"s\":\"a,\\\"b\\\"\\n\",\"e\":\"\",\"z\":null,\"m\":{\"1\":[\"NaN\",null]}}\n"
    );
    assert_eq!(print("csv"), "n,s,e,z,m\n1.50,\"a,\"\"b\"\"\n\",\"\",,\"{1 -> [NaN, null]}\"\n");
    assert_eq!(print("table").lines().nth(3), Some(r#"| 1.50 | a,"b"\n |   | NULL | {1 -> [NaN, null]} |"#));
}
