//! Each kind of proposal against each kind of commit that may come between its start and its end.

use alluvium_core::ProgressId;
use alluvium_delta::schema::Column;
use alluvium_delta::{Action, DataFile, Metadata, Protocol, Shape};
use alluvium_flow::Lake;
use alluvium_flow::position::FlowState;
use alluvium_flow::state::State;
use alluvium_pipeline::TableName;
use alluvium_store::Stores;
use serde_json::json;

use super::*;

fn file(path: &str) -> DataFile {
    DataFile { path: path.to_owned(), data_change: true, ..DataFile::default() }
}

/// A table whose one live file is `live`.
async fn head() -> Head {
    let folder = tempfile::tempdir().unwrap();
    let lake = Lake::open(Stores::default(), folder.path().to_str().unwrap()).unwrap();
    let column = serde_json::from_value::<Column>(json!({"name": "id", "type": "long", "nullable": true})).unwrap();
    let shape = Shape::with_columns(Metadata::new("t"), vec![column], None).unwrap();
    let first = [
        Action { protocol: Some(Protocol::covering(None, &shape).unwrap()), ..Action::default() },
        Action { meta_data: Some(shape.metadata), ..Action::default() },
        Action { add: Some(file("live")), ..Action::default() },
    ];
    let table = lake.table(&TableName::parse("t").unwrap()).unwrap();
    table.commit(0, first.into()).await.unwrap();
    let flows = [("flow".to_owned(), FlowState { id: ProgressId(7), ..FlowState::default() })].into();
    Head {
        snapshot: table.latest().await.unwrap(),
        checkpoint: Checkpoint { flows, ..Default::default() }.into(),
        ..Head::default()
    }
}

fn commit(info: serde_json::Value, added: &[&str], removed: &[&str], data_change: bool) -> Commit {
    let files = |paths: &[&str]| paths.iter().map(|path| Arc::new(DataFile { data_change, ..file(path) })).collect();
    Commit {
        version: 1,
        info: serde_json::from_value(info).unwrap(),
        added: files(added),
        removed: files(removed),
        ..Commit::default()
    }
}

fn verdict(change: &Change, started_from: i64, head: &Head) -> Result<Verdict> {
    judge(&change.propose(head.snapshot.as_deref(), ProgressId(started_from)).unwrap(), change, head)
}

#[tokio::test]
async fn isolation_says_what_may_come_in_between() {
    let levels = [Isolation::Files, Isolation::BlindAppends, Isolation::Rows, Isolation::Table];
    let new_columns = Commit { metadata: Some(Metadata::new("t")), ..Commit::default() };
    let between = [
        ("nothing", None, [true, true, true, true]),
        ("compaction", Some(commit(json!({}), &["b"], &["a"], false)), [true, true, true, false]),
        ("a blind append", Some(commit(json!({"isBlindAppend": true}), &["a"], &[], true)), [true, true, false, false]),
        (
            "a MERGE that inserts",
            Some(commit(json!({"isBlindAppend": false}), &["a"], &[], true)),
            [true, false, false, false],
        ),
        ("an append that does not say", Some(commit(json!({}), &["a"], &[], true)), [true, false, false, false]),
        ("a delete", Some(commit(json!({}), &[], &["a"], true)), [true, false, false, false]),
        ("an update", Some(commit(json!({}), &["b"], &["a"], true)), [true, false, false, false]),
        ("a purge", Some(commit(json!({"operation": "REORG"}), &[], &[], false)), [false; 4]),
        ("new columns", Some(new_columns), [false; 4]),
    ];
    for (what, commit, wanted) in between {
        let head = Head { since: commit.into_iter().collect(), ..head().await };
        assert_eq!(levels.map(|level| verdict(&Change::new("WRITE", level), 0, &head).is_ok()), wanted, "{what}");
    }
}

#[tokio::test]
async fn what_a_change_rests_on_must_stand() {
    let plain = || Change::new("MERGE", Isolation::Files);
    let of_flow = |name: &str| Change { flow: Some((name.to_owned(), FlowState::default())), ..plain() };
    let with_state = || Change { state: Some(State::default()), ..plain() };
    let vector =
        serde_json::from_value(json!({"storageType": "i", "pathOrInlineDv": "x", "sizeInBytes": 1, "cardinality": 1}));
    let with_vector = DataFile { deletion_vector: vector.unwrap(), ..file("live") };
    let cases = [
        (of_flow("flow"), 7, false, None),
        (of_flow("flow"), 6, false, Some("checkpoint moved on")),
        (of_flow("new"), 0, false, None),
        (of_flow("new"), 7, false, Some("checkpoint moved on")),
        (with_state(), 0, false, None),
        (with_state(), 0, true, Some("hidden state changed")),
        (plain(), 0, true, None),
        (Change { removed: vec![file("live")], ..plain() }, 0, false, None),
        (Change { removed: vec![file("gone")], ..plain() }, 0, false, Some("was replaced")),
        (Change { removed: vec![with_vector], ..plain() }, 0, false, Some("was replaced")),
        (Change { compacted: vec![file("gone")], ..plain() }, 0, false, Some("was replaced")),
    ];
    for (number, (change, started_from, state_has_moved, refusal)) in cases.into_iter().enumerate() {
        match (verdict(&change, started_from, &Head { state_has_moved, ..head().await }), refusal) {
            (Ok(Verdict::Commit), None) => {}
            (Err(error), Some(why)) if error.is_passing() && error.message.contains(why) => {}
            (found, _) => panic!("case {number} gives {found:?}"),
        }
    }
}

#[tokio::test]
async fn a_table_that_was_made_or_dropped_meanwhile_is_another_table() {
    let (change, head) = (Change::new("WRITE", Isolation::Files), head().await);
    let (creating, appending) = (
        change.propose(None, ProgressId::NONE).unwrap(),
        change.propose(head.snapshot.as_deref(), ProgressId::NONE).unwrap(),
    );
    assert_eq!(judge(&creating, &change, &Head::default()).unwrap(), Verdict::Commit);
    assert!(judge(&creating, &change, &head).is_err() && judge(&appending, &change, &Head::default()).is_err());
}

#[tokio::test]
async fn a_change_that_is_sent_twice_lands_once() {
    let change = Change { removed: vec![file("gone")], ..Change::new("DELETE", Isolation::Table) };
    let own = commit(json!({Commit::CHANGE_ID: change.id.to_string()}), &[], &["gone"], true);
    assert_eq!(verdict(&change, 0, &Head { since: vec![own], ..head().await }).unwrap(), Verdict::AlreadyIn(1));
}
