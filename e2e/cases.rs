//! Runs the case files under `cases/`, whose format is in `cases/README.md`. `CASE=word` runs those with that in their name.

use std::fs;
use std::path::Path;

use base64::Engine;
use serde::Deserialize;

use crate::harness::{Project, repository};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    sql: String,
    step: Vec<Step>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Step {
    sql: Option<String>,
    files: toml::Table,
    remove: Vec<String>,
    statements: Vec<String>,
    refused: toml::Table,
    plan: Option<String>,
    run: Option<bool>,
    flags: Vec<String>,
    fails: Option<String>,
    says: String,
    tables: toml::Table,
    queries: toml::Table,
}

fn content(file: &toml::Value) -> Vec<u8> {
    let field = |name: &str| file.get(name).and_then(toml::Value::as_str);
    let Some(text) = file.as_str().or(field("text")) else {
        return base64::prelude::BASE64_STANDARD.decode(field("base64").unwrap()).unwrap();
    };
    let little_endian = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    match field("encoding").unwrap_or("utf-8") {
        "utf-8-sig" => format!("\u{feff}{text}").into_bytes(),
        "utf-16" => little_endian(&format!("\u{feff}{text}")),
        "utf-16-le" => little_endian(text),
        "utf-16-be" => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        label => encoding_rs::Encoding::for_label(label.replace("latin-1", "latin1").as_bytes())
            .unwrap()
            .encode(text)
            .0
            .into_owned(),
    }
}

fn pairs(table: &toml::Table) -> impl Iterator<Item = (&str, &str)> {
    table.iter().map(|(key, value)| (key.as_str(), value.as_str().unwrap()))
}

fn take(project: &Project, step: &Step) {
    step.sql.iter().for_each(|sql| project.edit(sql));
    for (name, file) in &step.files {
        project.land_aged(
            name,
            content(file),
            file.get("age_days").map_or(0, |days| days.as_integer().unwrap() as u64),
        );
    }
    step.remove.iter().for_each(|name| fs::remove_file(project.path("landing").join(name)).unwrap());
    step.statements.iter().for_each(|statement| drop(project.sql(statement)));
    pairs(&step.refused).for_each(|(statement, pattern)| drop(project.call(&["sql", statement]).failed(pattern)));
    step.plan
        .iter()
        .for_each(|pattern| drop(project.start_on_pipeline("plan", &["--format", "csv"]).wait().says(pattern)));
    if step.run != Some(false) {
        let finished = project.start(&step.flags.iter().map(String::as_str).collect::<Vec<_>>()).wait();
        match &step.fails {
            Some(pattern) => finished.failed(pattern).says(&step.says),
            None => finished.succeeded().says(&step.says),
        };
    }
    for (name, expected) in pairs(&step.tables) {
        project.table(name).compare(expected).unwrap_or_else(|difference| panic!("{name}: {difference}"));
    }
    for (query, expected) in pairs(&step.queries) {
        project.sql(query).compare(expected).unwrap_or_else(|difference| panic!("{query}: {difference}"));
    }
}

/// Each step runs in a thread named after it, so a failure says where it was and the other cases still run.
fn passes(file: &Path) -> bool {
    let case: Case = toml::from_str(&fs::read_to_string(file).unwrap())
        .unwrap_or_else(|error| panic!("{}: {error}", file.display()));
    let project = Project::new(&case.sql);
    case.step.iter().enumerate().all(|(number, step)| {
        let thread =
            std::thread::Builder::new().name(format!("{} step {}", file.file_stem().unwrap().display(), number + 1));
        std::thread::scope(|scope| thread.spawn_scoped(scope, || take(&project, step)).unwrap().join().is_ok())
    })
}

fn run_folder(name: &str) {
    let (word, folder) = (std::env::var("CASE").unwrap_or_default(), repository().join("e2e/cases").join(name));
    let mut files: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!files.is_empty());
    files.retain(|file| file.file_stem().unwrap().to_string_lossy().contains(&word));
    files.sort();
    let failed: Vec<_> = files.iter().filter(|file| !passes(file)).map(|file| file.file_stem().unwrap()).collect();
    assert!(failed.is_empty(), "{} of {} cases failed: {failed:?}", failed.len(), files.len());
}

#[test]
fn core() {
    run_folder("core");
}

#[test]
fn language() {
    run_folder("language");
}

#[test]
fn files() {
    run_folder("files");
}

#[test]
fn arrivals() {
    run_folder("arrivals");
}

#[test]
fn cdc() {
    run_folder("cdc");
}

#[test]
fn views() {
    run_folder("views");
}

#[test]
fn tables() {
    run_folder("tables");
}

#[test]
fn life() {
    run_folder("life");
}
