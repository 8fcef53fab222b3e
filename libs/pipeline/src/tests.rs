use std::collections::BTreeMap;

use alluvium_api::v1::{Definition, SourceFile};
use rand::prelude::*;

use crate::*;

fn definition(text: &str) -> Definition {
    let files = vec![SourceFile { path: "p.sql".into(), text: text.into() }];
    Definition { files, base_path: "/project".into(), ..Default::default() }
}

fn error(text: &str) -> String {
    on_a_service_stack(text, compile).unwrap_err().to_string()
}

fn on_a_service_stack<T: Send>(text: &str, work: impl FnOnce(&Definition) -> T + Send) -> T {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(alluvium_api::STACK_BYTES);
        thread.spawn_scoped(scope, || work(&definition(text))).unwrap().join().unwrap()
    })
}

fn files(pipeline: &Pipeline) -> &Files {
    let Origin::Files(files) = &pipeline.tables[0].flows[0].input.sources[0].origin else { panic!() };
    files
}

const BROAD: &str = r#"
SET least = 2;
USE CATALOG shop; USE SCHEMA `01_raw`;
CREATE FUNCTION twice(x INT DEFAULT 1) RETURNS INT RETURN x * 2;
CREATE OR REFRESH STREAMING LIVE TABLE orders (
  id BIGINT NOT NULL PRIMARY KEY COMMENT 'key', n BIGINT GENERATED ALWAYS AS IDENTITY (START WITH 5),
  CONSTRAINT ok EXPECT (id IS NOT NULL) ON VIOLATION DROP ROW CONSTRAINT big EXPECT (twice(id) > ${least}))
PARTITIONED BY (id) TBLPROPERTIES ("quality" = "bronze", delta.enableChangeDataFeed = true)
AS SELECT * EXCEPT (x), j:a.b[0]::int FROM cloud_files("in", "json", map("cloudFiles.schemaHints", "a MAP<STRING, ARRAY<INT>>"));
CREATE STREAMING TABLE latest;
CREATE FLOW f AS AUTO CDC INTO latest FROM STREAM(orders) WITH (skipChangeCommits = true) KEYS (id)
APPLY AS DELETE WHEN op = 'D' SEQUENCE BY STRUCT(ts, n) COLUMNS * EXCEPT (op) STORED AS SCD TYPE 2 TRACK HISTORY ON a, b;
CREATE MATERIALIZED VIEW gold AS
WITH c (k) AS (SELECT id FROM LIVE.latest WHERE ts > DATE'2024-01-01' - INTERVAL '1 02' DAY TO HOUR)
SELECT k, CASE WHEN k IN (SELECT k FROM c) THEN transform(a, (x, i) -> x DIV i) END, sum(k) OVER (ORDER BY k ROWS 2 PRECEDING)
FROM c LEFT ANTI JOIN VALUES (1, 'a') v(k, s) USING (k) LATERAL VIEW OUTER explode(a) e AS x
GROUP BY ROLLUP (k, s) HAVING k LIKE ANY ('a%', r'\d') UNION ALL (SELECT 1, 2, 3 LIMIT 1) ORDER BY 1 DESC NULLS LAST;
CREATE STREAMING TABLE stock;
CREATE FLOW m AS MERGE INTO stock t USING STREAM orders s ON t.id = s.id WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT *
"#;

#[test]
fn tables_come_after_those_they_read() {
    let pipeline = on_a_service_stack(BROAD, compile).unwrap();
    let names: Vec<_> =
        pipeline.tables.iter().map(|table| table.name.as_str().trim_start_matches("shop.01_raw.")).collect();
    assert_eq!(names, ["orders", "latest", "gold", "stock"]);
    assert_eq!(pipeline.downstream(&[1].into()), [1, 2].into());
}

#[test]
fn mangled_pipelines_get_an_error_with_a_place_and_never_a_panic() {
    let pieces: Vec<_> = BROAD.split_inclusive([' ', '(', ')', ',', '\n']).collect();
    let noise = [
        "(",
        ")",
        "'",
        "\"",
        "`",
        "${",
        "/*",
        "--",
        ";",
        "é",
        "\\",
        ".",
        "-",
        "1e",
        "\0",
        "-- MAGIC %sql\n",
        "\n-- COMMAND ----------\n",
    ];
    let refused = on_a_service_stack("", |_| {
        let mut random = StdRng::seed_from_u64(7);
        let mangled = |_| {
            let mut text = pieces.clone();
            for _ in 0..random.random_range(1..4) {
                let at = random.random_range(0..text.len());
                match random.random_range(0..4) {
                    0 => drop(text.remove(at)),
                    1 => text.insert(at, noise.choose(&mut random).unwrap()),
                    2 => text[at] = pieces.choose(&mut random).unwrap(),
                    _ => text.truncate(at + 3),
                }
            }
            let text = text.concat();
            let error = compile(&definition(&text)).err()?;
            assert!(error.location.is_some(), "no place in `{error}` for:\n{text}");
            Some(())
        };
        (0..1500).filter_map(mangled).count()
    });
    assert!(refused > 1000, "only {refused} were refused");
}

#[test]
fn deep_and_vast_queries_are_refused() {
    let view = |query: String| error(&format!("CREATE MATERIALIZED VIEW v AS {query}"));
    let n = 20_000;
    for query in [
        format!("SELECT {}1{}", "(".repeat(n), ")".repeat(n)),
        format!("SELECT {}1", "NOT ".repeat(n)),
        format!("SELECT {}x", "- ".repeat(n)),
        format!("SELECT 1{}", " + 1".repeat(n)),
        format!("SELECT a{}", "[0]".repeat(n)),
        format!("SELECT {}1", "CASE WHEN ".repeat(n)),
        format!("SELECT CAST(1 AS {}INT)", "ARRAY<".repeat(n)),
        format!("{}SELECT 1", "SELECT * FROM (".repeat(n)),
        format!("SELECT * FROM {}t", "STREAM(".repeat(n)),
        format!("SELECT * FROM t{}", " JOIN t".repeat(n)),
        format!("SELECT 1{}", " EXCEPT SELECT 1".repeat(n)),
    ] {
        let message = view(query);
        assert!(message.starts_with("p.sql:1:") && message.contains("levels deep"), "{message}");
    }
    let doubling: String = (1..40).map(|i| format!(", c{i} AS (SELECT * FROM c{0}, c{0})", i - 1)).collect();
    assert!(view(format!("WITH c0 AS (SELECT 1){doubling} SELECT * FROM c39")).contains("too large"));
    assert!(error(&" ".repeat(17 << 20)).contains("16 MB"));
}

#[test]
fn a_long_flat_condition_is_not_deep() {
    let text = format!("CREATE MATERIALIZED VIEW v AS SELECT 1 WHERE a = 0{}", " OR a = 1".repeat(5000));
    assert!(on_a_service_stack(&text, compile).is_ok());
}

#[test]
fn a_parameter_in_a_string_stays_text() {
    let mut definition = definition("CREATE STREAMING TABLE t AS SELECT * FROM STREAM read_files('${p}/in')");
    definition.configuration.insert("p".into(), r"/it's\new'); DROP".into());
    assert_eq!(files(&compile(&definition).unwrap()).path, r"/it's\new'); DROP/in");
}

#[test]
fn the_longest_mount_wins_and_matches_whole_folders() {
    let mounts =
        BTreeMap::from([("/Volumes/a".into(), "/one".into()), ("dbfs:/Volumes/a/b/".into(), "s3://two".into())]);
    for (written, located) in [
        ("/Volumes/a/x", "/one/x"),
        ("/Volumes/a/b/x", "s3://two/x"),
        ("/Volumes/ab", "/Volumes/ab"),
        ("in", "/project/in"),
    ] {
        let text = format!("CREATE MATERIALIZED VIEW v AS SELECT * FROM json.`{written}`");
        assert_eq!(files(&compile(&Definition { mounts: mounts.clone(), ..definition(&text) }).unwrap()).path, located);
    }
}

#[test]
fn mistakes_get_a_suggestion() {
    for (text, wanted) in [
        ("CREATE MATERIALISED VIEW v AS SELECT 1", "did you mean `MATERIALIZED`"),
        ("CREATE VIEW v AS SELECT a FORM t", "did you mean `FROM`"),
        ("CREATE VIEW v AS SELECT 1\nCREATE VIEW w AS SELECT 2", "p.sql:2:1"),
        ("CREATE VIEW v AS SELECT * FROM read_files('x', heder => true)", "did you mean `header`"),
        ("CREATE VIEW v AS SELECT CAST(1 AS STRNG)", "did you mean `STRING`"),
        ("CREATE MATERIALIZED VIEW `../x` AS SELECT 1", "may have only letters"),
        ("CREATE VIEW v AS SELECT ${x}", "--set x=VALUE"),
    ] {
        assert!(error(text).contains(wanted), "{}", error(text));
    }
}

#[test]
fn only_the_tables_of_a_diamond_move_in_step() {
    let text = "CREATE LIVE TABLE s AS SELECT 1; CREATE LIVE TABLE a AS SELECT * FROM s; CREATE LIVE TABLE b AS SELECT * FROM s;
        CREATE LIVE TABLE other AS SELECT 2; CREATE LIVE TABLE v AS SELECT * FROM a, b, other; CREATE LIVE TABLE w AS SELECT * FROM v";
    assert_eq!(compile(&definition(text)).unwrap().lockstep_groups(), [vec![0], vec![1, 2, 4], vec![3], vec![5]]);
}
