//! S3 as a source and as the lake, against SeaweedFS.

use std::time::Duration;

use super::servers::Server;
use super::{assert_ids, feed_and_kill, wait_for};
use crate::harness::reader::Grid;
use crate::harness::{Project, wait_until};

#[test]
#[ignore = "needs SeaweedFS"]
fn a_bucket_is_read_once_across_kills_and_is_polled() {
    let s3 = Server::seaweedfs();
    let mut project = Project::new(&format!(
        "CREATE STREAMING TABLE t AS SELECT id, day FROM STREAM read_files('s3://bucket/in/*/*.json', maxFilesPerTrigger => 7,
           endpoint => '{}', region => 'us-east-1', awsAccessKey => 'tester', awsSecretKey => secret('s3', 'key'))",
        s3.url
    ));
    project.env.push(("ALLUVIUM_SECRET_S3_KEY".to_owned(), "tester-key".to_owned()));
    let put = |id: i64| s3.put(&format!("bucket/in/day=1 é/{id}.json"), format!("{{\"id\":{id}}}"));
    s3.put("bucket/in/_staging/no.json", "{\"id\":-1}");
    let fed = feed_and_kill(&project, &[], |ids| ids.for_each(put));
    let run = project.start(&["--continuous"]);
    wait_for(&project, fed as usize);
    // It takes several requests to fetch.
    s3.put(
        "bucket/in/day=1 é/large.json",
        format!("{{\"id\":{fed}}}\n{}{{\"id\":{}}}\n", "\n".repeat(9 << 20), fed + 1),
    );
    wait_for(&project, fed as usize + 2);
    run.interrupt().succeeded();
    assert_ids(&project, 0..fed + 2);
    project.sql("SELECT DISTINCT day FROM t").is("day\n1 é");
}

#[test]
#[ignore = "needs SeaweedFS"]
fn a_lake_in_a_bucket_takes_changes_exactly_once_across_kills() {
    const LAKE: [&str; 2] = ["--storage", "s3://bucket/lake"];
    let s3 = Server::seaweedfs();
    let project = s3.project(
        "CREATE STREAMING TABLE bronze AS SELECT * FROM STREAM read_files('s3://bucket/in', format => 'csv', maxFilesPerTrigger => 3);
         CREATE STREAMING TABLE silver;
         APPLY CHANGES INTO silver FROM STREAM(bronze) KEYS (k) SEQUENCE BY id;
         CREATE MATERIALIZED VIEW gold AS SELECT count(*) AS n, sum(id) AS total, max(name) AS name
         FROM silver CROSS JOIN read_files('s3://bucket/name.csv', format => 'csv') AS names",
    );
    s3.put("bucket/name.csv", "name\nshop\n");
    let query =
        |sql: &str| Grid::from_json(&project.call(&[&["sql", sql, "--format", "json"], &LAKE[..]].concat()).stdout);
    for round in 0..4_i64 {
        (round * 20..(round + 1) * 20)
            .for_each(|id| s3.put(&format!("bucket/in/{id}.csv"), format!("id,k\n{id},{}\n", id % 10)));
        let mut run = project.start(&LAKE);
        wait_until("a batch is committed", || {
            run.has_ended() || query("SELECT id FROM bronze").rows.len() as i64 > round * 10
        });
        std::thread::sleep(Duration::from_millis(7 * round as u64));
        run.kill();
    }
    project.run(&LAKE);
    assert_eq!(query("SELECT id FROM bronze").numbers("id"), (0..80).collect::<Vec<_>>());
    query("SELECT * FROM gold").is("n | total | name\n10 | 745 | shop");
}
