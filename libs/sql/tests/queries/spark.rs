//! Compares our answers with those that `e2e/spark/record.py` recorded from Spark.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use alluvium_api::v1::Definition;
use alluvium_core::Kind;
use itertools::Itertools;
use serde::Deserialize;

use super::{Answer, Planning, try_answer};

#[derive(Deserialize)]
struct Recorded {
    query: String,
    #[serde(default)]
    settings: std::collections::BTreeMap<String, String>,
    names: Option<Vec<String>>,
    types: Option<Vec<String>>,
    /// Absent if Spark gave an error.
    rows: Option<Vec<Vec<Option<String>>>>,
}

#[test]
fn answers_are_sparks() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../e2e/spark");
    let lists = fs::read_dir(folder.join("differences")).unwrap();
    let known: String = lists.map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap()).collect();
    let known: BTreeSet<_> = known.lines().filter(|line| !line.is_empty() && !line.starts_with("--")).collect();
    // SPARK_ANSWERS names another folder of answers, and SPARK_ONLY a part of the names of the files to compare.
    let [other, only] = ["SPARK_ANSWERS", "SPARK_ONLY"].map(|name| std::env::var(name).ok());
    let files = fs::read_dir(other.as_ref().map_or(folder.join("answers"), Into::into))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let files = files.filter(|path| path.extension().is_some_and(|extension| extension == "jsonl")).sorted();
    let files =
        files.filter(|path| path.file_name().unwrap().to_str().unwrap().contains(only.as_deref().unwrap_or("")));
    let text: String = files.map(|path| fs::read_to_string(path).unwrap()).collect();
    let (mut unused, mut failures) = (known.clone(), 0);
    for line in text.lines() {
        let recorded: Recorded = serde_json::from_str(line).unwrap();
        let plannings = [Planning::Usual, Planning::Large, Planning::Ordered, Planning::Unoptimised];
        let mut plannings = plannings.into_iter().take(if recorded.names.is_some() { 4 } else { 1 });
        let found = plannings.find_map(|planning| Some(format!("{planning:?}: {}", difference(&recorded, planning)?)));
        let Some(difference) = found else { continue };
        if let Some(start) = known.iter().find(|start| recorded.query.starts_with(**start)) {
            unused.remove(start);
        } else {
            failures += 1;
            println!("{}\n    {difference}", recorded.query);
        }
    }
    assert_eq!(failures, 0, "answers differ from Spark's");
    assert!(!text.is_empty(), "the recorded answers are missing");
    if other.is_none() && only.is_none() {
        assert_eq!(unused, BTreeSet::new(), "these known differences are gone");
    }
}

fn difference(recorded: &Recorded, planning: Planning) -> Option<String> {
    let definition =
        Definition { configuration: recorded.settings.clone().into_iter().collect(), ..Default::default() };
    let (mut ours, mut rows) = match (try_answer(&recorded.query, &definition, planning), recorded.rows.clone()) {
        (None, _) => return Some("a panic".to_owned()),
        (Some(Err(error)), None) if error.kind != Kind::Internal => return None,
        (Some(Err(error)), rows) => return Some(format!("{error}, not {rows:?}")),
        (Some(Ok(ours)), None) => return Some(format!("{:?}, not an error", ours.rows)),
        (Some(Ok(ours)), Some(rows)) => (ours, rows),
    };
    if !is_ordered(&recorded.query) {
        ours.rows.sort();
        rows.sort();
    }
    let Answer { names, types, .. } = &ours;
    if ours.rows != rows {
        return Some(format!("{:?}, not {rows:?}", ours.rows));
    }
    let differs = |ours: &Vec<String>, theirs: &Option<Vec<String>>| {
        theirs.as_ref().filter(|theirs| *theirs != ours).map(|theirs| format!("{ours:?}, not {theirs:?}"))
    };
    differs(types, &recorded.types).or_else(|| differs(names, &recorded.names))
}

/// Whether the query ends in an ORDER BY of its own.
fn is_ordered(query: &str) -> bool {
    query.rsplit_once("ORDER BY").is_some_and(|(_, rest)| rest.matches(')').count() == rest.matches('(').count())
}
