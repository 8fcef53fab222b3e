//! Files that are too large or too binary for a case file.

use std::fmt::Write;
use std::sync::Arc;

use parquet::data_type::{Int96, Int96Type};
use parquet::file::writer::SerializedFileWriter;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::harness::Project;

const ROWS: usize = 30_000;

fn project(options: &str) -> Project {
    Project::new(&format!("CREATE STREAMING TABLE t AS SELECT * FROM STREAM read_files('${{landing}}', {options})"))
}

/// Text of several blocks, in which every record has the awkward characters of its format.
fn repeated(start: &str, record: impl Fn(usize) -> String, end: &str) -> String {
    (0..ROWS).map(record).fold(start.to_owned(), |text, record| text + &record) + end
}

#[test]
fn records_survive_being_cut_into_blocks_and_keep_their_order() {
    let pad = "é".repeat(30);
    let files = [
        ("csv", repeated("id,s\r\n", |id| format!("{id},\"a\n\"\"{{,{pad}\"\r\n"), "")),
        ("json", repeated("", |id| format!("{{\"id\":{id},\"s\":\"a\\n\\\"{{,{pad}\"}}\n"), "")),
        (
            "json",
            repeated(
                "[",
                |id| format!("{}{{\"id\":{id},\"s\":\"a\\n\\\"{{,{pad}\"}}", if id > 0 { "," } else { "" }),
                "]",
            ),
        ),
        ("json", repeated("", |id| format!("{{\n  \"id\": {id},\n  \"s\": \"a\\n\\\"{{,{pad}\"\n}}\n"), "")),
        ("xml", repeated("<all>", |id| format!("<r><id>{id}</id><s>a\n&quot;{{,{pad}</s></r>"), "</all>")),
    ];
    for (format, text) in files {
        let project = project(&format!("format => '{format}', rowTag => 'r'"));
        project.land("big", text);
        assert!(!project.run(&[]).stderr.contains("warning"), "{format}");
        let table = project.table("t");
        assert!(table.column("id").iter().map(|id| id.parse::<usize>().unwrap()).eq(0..ROWS), "{format}");
        project.sql(&format!("SELECT count(*) AS n FROM t WHERE s = 'a\\n\"{{,{pad}'")).is(&format!("n\n{ROWS}"));
    }
}

#[test]
fn what_a_sample_misses_is_still_inferred() {
    let project = project("format => 'json'");
    let line = |id| format!("{{\"id\":{id},\"price\":1,\"code\":2,\"pad\":\"{:40}\"}}\n", "");
    project.land("1.json", repeated("", line, r#"{"id":-1,"price":1.5,"code":"x","late":true}"#));
    project.run(&[]);
    project
        .sql("SELECT price, code, late, _rescued_data FROM t WHERE id = -1")
        .is("price | code | late | _rescued_data\n1.5 | x | true | NULL");
    project.sql("SELECT count(*) AS n FROM t").is(&format!("n\n{}", ROWS + 1));
}

#[test]
fn sparse_records_with_many_columns_are_all_read() {
    let project = project("format => 'json'");
    project.land("1.json", (0..6000).map(|id| format!("{{\"id\":{id},\"c{}\":1}}\n", id % 500)).collect::<String>());
    project.run(&[]);
    project
        .sql("SELECT count(DISTINCT id) AS ids, count(*) AS n, sum(c499) AS last FROM t")
        .is("ids | n | last\n6000 | 6000 | 12");
}

#[test]
fn a_warning_counts_records_and_names_the_first_line_of_a_large_file() {
    let project = project("format => 'csv', schema => 'id INT, pad STRING'");
    let mut text = "id,pad\n".to_owned();
    for line in 2..ROWS {
        writeln!(text, "{},{:80}", if line > 25_000 && line % 1000 == 7 { "bad" } else { "1" }, "x").unwrap();
    }
    project.land("1.csv", text);
    project.run(&[]).says(r"warning:[^\n]* 5 records [^\n]*1\.csv, line 25007: `bad`");
}

#[test]
fn the_first_and_last_years_are_kept_in_json_csv_and_int96() {
    let (first, last) = ("0001-01-01 00:00:00", "9999-12-31 23:59:59.999999");
    let schema = parquet::schema::parser::parse_message_type("message m { required int96 ts; }").unwrap();
    let mut writer = SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::default()).unwrap();
    let value = |julian_day: u32, nanos: u64| Int96::from(vec![nanos as u32, (nanos >> 32) as u32, julian_day]);
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column
        .typed::<Int96Type>()
        .write_batch(&[value(1_721_426, 0), value(5_373_484, 86_399_999_999_000)], None, None)
        .unwrap();
    column.close().unwrap();
    group.close().unwrap();
    let files = [
        ("parquet", writer.into_inner().unwrap()),
        ("csv", format!("ts\n{first}\n{last}\n").into()),
        ("json", format!("{{\"ts\":\"{first}\"}}\n{{\"ts\":\"{last}\"}}").into()),
    ];
    for (format, content) in files {
        let project = project(&format!("format => '{format}', inferTimestamp => true"));
        project.land("1", content);
        project.run(&[]);
        project.table("t").is(&format!("ts | _rescued_data\n{first} | NULL\n{last} | NULL"));
        project.sql("SELECT DISTINCT typeof(ts) AS t FROM t").is("t\ntimestamp");
    }
}

/// An Avro container with one block. Every length here is below 64 or is written out in full.
fn avro(schema: &str, rows: u8, data: &[u8]) -> Vec<u8> {
    let length = |bytes: &[u8]| match bytes.len() * 2 {
        short @ ..128 => vec![short as u8],
        long => vec![long as u8 | 0x80, (long >> 7) as u8],
    };
    let header = [b"Obj\x01\x02\x16avro.schema", &length(schema.as_bytes())[..], schema.as_bytes(), &[0], &[7; 16]];
    [&header.concat()[..], &[rows * 2], &length(data), data, &[7; 16]].concat()
}

#[test]
fn avro_files_evolve_and_their_misfits_are_rescued() {
    let record = |fields: &str| format!(r#"{{"type":"record","name":"r","fields":[{fields}]}}"#);
    let project = project("format => 'avro'");
    let first = record(r#"{"name":"id","type":"int"},{"name":"u","type":["null","int","string"]}"#);
    project.land("1.avro", avro(&first, 2, b"\x02\x04\x02a\x04\x00"));
    project.run(&[]);
    let second = record(r#"{"name":"id","type":"string"},{"name":"day","type":{"type":"int","logicalType":"date"}}"#);
    project.land("2.avro", avro(&second, 2, b"\x023\x02\x02x\x04"));
    project.run(&[]).says(r"warning:[^\n]*2\.avro, row 2");
    let rows = project.sql("SELECT id, u.member1 AS text, day, get_json_object(_rescued_data, '$.id') AS kept FROM t");
    rows.is("id | text | day | kept\n1 | a | NULL | NULL\n2 | NULL | NULL | NULL\n3 | NULL | 1970-01-02 | NULL\nNULL | NULL | 1970-01-03 | x");
}

#[test]
fn fields_of_any_length_are_split_alike_with_and_without_quotes() {
    let mut dice = StdRng::seed_from_u64(10);
    let mut field = || {
        let length = dice.random_range(0..70);
        let value = String::from_iter((0..length).map(|_| ['a', 'é', '7', '-'][dice.random_range(0..4)]));
        match dice.random_range(0..8) {
            0 => (format!("\"{value},\""), format!("{value},")),
            1 => (format!("x\"{value}"), format!("x\"{value}")),
            _ => (value.clone(), value),
        }
    };
    let (mut text, mut expected) = ("id,a,b,c\n".to_owned(), Vec::new());
    for id in 0..2000 {
        let [a, b, c] = [field(), field(), field()];
        write!(text, "{id},{},{},{}{}", a.0, b.0, c.0, ["\n", "\r\n"][id % 2]).unwrap();
        expected.push(format!("{}/{}/{}", a.1, b.1, c.1));
    }
    let project = project("format => 'csv', schema => 'id INT, a STRING, b STRING, c STRING'");
    project.land("1.csv", text.trim_end());
    project.run(&[]);
    let rows = project.sql("SELECT nvl(a, '') || '/' || nvl(b, '') || '/' || nvl(c, '') AS s FROM t ORDER BY id");
    assert_eq!(rows.column("s"), expected);
}
