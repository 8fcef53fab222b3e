//! Tables stay quick to read and to merge into, and compaction changes nothing that anyone can see.

use parquet::file::metadata::{PageIndexPolicy, ParquetMetaDataReader};

use super::{EVENTS, commits, head};
use crate::harness::{Project, reader};

#[test]
fn files_and_state_level_off_over_many_batches() {
    let flow = |table: &str, clauses: &str| {
        format!(
            "APPLY CHANGES INTO {table} FROM (SELECT * FROM STREAM ev WITH (startingVersion = 0, maxFilesPerTrigger = 1))
             KEYS (k) APPLY AS DELETE WHEN op = 'D' SEQUENCE BY seq COLUMNS k, v {clauses};"
        )
    };
    let project = Project::new(&format!(
        "{EVENTS} CREATE STREAMING TABLE t; {}
         CREATE STREAMING TABLE left_alone TBLPROPERTIES (pipelines.autoOptimize.managed = false); {}",
        flow("t", ""),
        flow("left_alone", "")
    ));
    for batch in 0..35 {
        project.land(&format!("{batch:02}.csv"), format!("U,{},a,5\nD,{},,5\n", 34 - batch, 100 + batch));
    }
    project.run(&[]);
    let files = |table| head(&project, table).0.file_count();
    assert!(files("t") < 10 && files("ev") < 10 && head(&project, "t").1.state.files.len() < 10);
    assert!((3..=4).contains(&commits(&project, "t", "OPTIMIZE")));
    assert_eq!(files("left_alone"), 35);

    // The sequences and the deletes have come through, and the keys can still be found.
    let late = (0..35).map(|k| format!("U,{k},late,4\nU,{},late,4\n", 100 + k));
    project.land("late.csv", String::from_iter(late) + "U,7,b,6\nU,107,b,6\n");
    project.run(&[]);
    project.sql("SELECT v, count(*) AS n FROM t GROUP BY v").is("v | n\na | 34\nb | 2");

    let version = reader::version(&project.table_folder("t"));
    project.run(&[]);
    assert_eq!(reader::version(&project.table_folder("t")), version);
}

#[test]
fn the_order_of_arrival_survives_compaction() {
    let bronze = |name: &str, layout: &str| EVENTS.replace("TABLE ev", &format!("TABLE {name} {layout}"));
    let tables = [("plain", ""), ("parted", "PARTITIONED BY (op)"), ("clustered", "CLUSTER BY (v)")];
    let sql = String::from_iter(tables.map(|(name, layout)| bronze(name, layout)));
    let project = Project::new(&sql);
    for batch in 0..12 {
        // Each key's events tie, and each partition has the last event of one key.
        project.land(&format!("{batch:02}.csv"), format!("A,1,x,1\nB,1,{0},1\nB,2,x,1\nA,2,{0},1\n", 99 - batch));
    }
    project.run(&[]);

    let flow = |name| {
        format!(
            "CREATE STREAMING TABLE of_{name}; APPLY CHANGES INTO of_{name} FROM STREAM({name}) KEYS (k) SEQUENCE BY seq COLUMNS k, v;"
        )
    };
    project.edit(&(sql + &String::from_iter(tables.map(|(name, _)| flow(name)))));
    project.run(&[]);
    for (name, _) in tables {
        assert_eq!(commits(&project, name, "OPTIMIZE"), 1);
        project.table(&format!("of_{name}")).is("k | v\n1 | 88\n2 | 88");
    }
}

#[test]
fn a_change_reads_and_writes_little_and_a_file_is_purged_once_an_eighth_is_deleted() {
    let project = Project::new(&format!(
        "{EVENTS} CREATE STREAMING TABLE t;
         CREATE FLOW load AS AUTO CDC ONCE INTO t FROM (SELECT CAST(id AS INT) AS k, md5(CAST(id AS STRING)) AS v, 0 AS seq FROM range(60000))
         KEYS (k) SEQUENCE BY seq COLUMNS k, v;
         APPLY CHANGES INTO t FROM STREAM(ev) KEYS (k) APPLY AS DELETE WHEN op = 'D' SEQUENCE BY seq COLUMNS k, v;"
    ));
    let bytes = || head(&project, "t").0.bytes() as i64;
    project.land("0.csv", "U,0,a,1\n");
    project.run(&[]);
    let loaded = bytes();

    project.land("1.csv", "U,12345,b,2\nD,54321,,2\n");
    project.run(&[]);
    let cost =
        project.sql("SELECT bytes_read, bytes_written FROM system.batches WHERE dataset = 't' AND input_rows = 2");
    assert!(
        cost.numbers("bytes_read")[0] < loaded / 10 && cost.numbers("bytes_written")[0] < loaded / 100,
        "{cost:?} of {loaded}"
    );

    for (keys, most_percent) in [(53_000..60_000, None), (52_000..53_000, Some(92)), (20_000..52_000, Some(50))] {
        project.land(&format!("{}.csv", keys.start), String::from_iter(keys.map(|k| format!("D,{k},,3\n"))));
        project.run(&[]);
        assert!(most_percent.map_or(bytes() >= loaded, |most| bytes() < loaded * most / 100));
    }
    project.land("3.csv", "U,19999,c,4\nU,20000,late,2\nU,5,late,-1\n");
    project.run(&[]);
    project.sql("SELECT count(*) AS n, count_if(length(v) < 32) AS changed FROM t").is("n | changed\n20000 | 3");
}

#[test]
fn a_type_1_file_has_short_pages_for_its_keys_alone() {
    let project = Project::new(
        "CREATE STREAMING TABLE t;
         CREATE FLOW load AS AUTO CDC ONCE INTO t FROM (SELECT id AS k, md5(string(id)) AS v, 0 AS seq FROM range(40960))
         KEYS (k) SEQUENCE BY seq COLUMNS k, v;",
    );
    project.run(&[]);
    let file = std::fs::File::open(project.path("lake/tables/t").join(&head(&project, "t").0.files()[0].path)).unwrap();
    let reader = ParquetMetaDataReader::new().with_page_index_policy(PageIndexPolicy::Optional);
    let footer = reader.parse_and_finish(&file).unwrap();
    let pages = |column: usize| footer.offset_index().unwrap()[0][column].page_locations().len();
    assert_eq!((pages(0), pages(1)), (40, 10));
}
