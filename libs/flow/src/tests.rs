use alluvium_core::CheckpointId;
use alluvium_delta::schema::Column;
use alluvium_delta::{Action, Commit, DataFile, Metadata, Ordinals, Protocol, Shape, Vector};
use alluvium_pipeline::TableName;
use tempfile::TempDir;

use crate::checkpoint::Checkpoint;
use crate::position::FlowState;
use crate::{Change, Checkpoints, Deed, Isolation, Lake, Provenance};

/// A table whose flow reads `source`, made as an older release would, with no note of that.
async fn create(lake: &Lake, name: &str, source: &str) -> Checkpoint {
    let table = lake.table(&TableName::parse(name).unwrap()).unwrap();
    let flow = FlowState { inputs: [(source.to_owned(), 0)].into(), ..FlowState::default() };
    let checkpoint = Checkpoint { flows: [(name.to_owned(), flow)].into(), ..Checkpoint::default() };
    let column = Column::new("id", &arrow::datatypes::DataType::Int64).unwrap();
    let shape = Shape::with_columns(Metadata::new(name), vec![column], None).unwrap();
    let actions = vec![
        Action { protocol: Some(Protocol::covering(None, &shape).unwrap()), ..Action::default() },
        Action { meta_data: Some(shape.metadata), ..Action::default() },
        Action { txn: Some(table.write_checkpoint(checkpoint.clone()).await.unwrap()), ..Action::default() },
    ];
    table.commit(0, actions).await.unwrap();
    checkpoint
}

async fn readers(lake: &Lake, name: &str) -> Vec<String> {
    let name = TableName::parse(name).unwrap();
    let snapshot = lake.table(&name).unwrap().existing().await.unwrap();
    lake.readers(&name, &snapshot).await.unwrap().into_iter().map(|reading| reading.flow).collect()
}

#[tokio::test]
async fn readers_are_found_in_old_checkpoints_once_and_then_by_their_notes() {
    let folder = TempDir::new().unwrap();
    let lake = Lake::open(Default::default(), folder.path().to_str().unwrap()).unwrap();
    create(&lake, "source", "elsewhere").await;
    create(&lake, "old", "source").await;
    assert_eq!(readers(&lake, "source").await, ["old"]);

    let checkpoint = create(&lake, "a.new", "source").await;
    lake.note_reader("a.new", &Checkpoint::default(), &checkpoint).await.unwrap();
    assert_eq!(readers(&lake, "source").await, ["a.new", "old"]);

    // A reader that is dropped while the notes are made again is noted when it comes back.
    let old = TableName::parse("old").unwrap();
    lake.drop_table(&old, 0).await.unwrap();
    std::fs::remove_dir_all(folder.path().join("_readers")).unwrap();
    assert_eq!(readers(&lake, "source").await, ["a.new"]);
    lake.undrop_table(&old, 1).await.unwrap();
    assert_eq!(readers(&lake, "source").await, ["a.new", "old"]);
}

#[test]
fn changes_that_were_written_side_by_side_keep_their_order_behind_the_tables_rows() {
    let change = |rows: i64| {
        let mut file = DataFile::default();
        file.set_ordinals(Ordinals { first: 0, last: rows - 1, base: None });
        Change { added: vec![file], ..Change::default() }
    };
    let mut both = change(3);
    both.append(change(2));
    assert_eq!(both.place_rows(10), 15);
    let spans = both.added.iter().filter_map(DataFile::ordinals).map(|it| (it.first, it.last));
    assert_eq!(Vec::from_iter(spans), [(10, 12), (13, 14)]);
}

#[test]
fn a_full_refresh_undoes_an_edit_by_hand_and_a_retention_rule_is_none() {
    let mut known = Provenance::default();
    let mut note = |operation, is_by_hand| {
        known.note(Deed { operation, is_by_hand, adds_rows: false, removes_rows: true, shrinks: true });
        known.edited.as_ref().map(|mark| mark.version)
    };
    let edits =
        [note(Commit::RETENTION, false), note("DELETE", true), note("MERGE", false), note(Commit::FULL_REFRESH, false)];
    assert_eq!(edits, [None, Some(1), Some(1), None]);
}

#[test]
fn a_change_comes_back_from_its_message_as_it_was() {
    let vector = Vector {
        storage_type: "u".to_owned(),
        path_or_inline_dv: "name".to_owned(),
        offset: Some(1),
        size_in_bytes: 2,
        cardinality: 3,
    };
    let mut file = DataFile::ours("a%20b.parquet".to_owned(), 9);
    file.partition_values = [("day".to_owned(), None), ("shop".to_owned(), Some(String::new()))].into();
    (file.stats, file.deletion_vector) = (Some("{}".to_owned()), Some(vector));
    let staged = Change { added: vec![file.clone()], ..Change::new("WRITE", Isolation::Files) };
    let change = Change {
        metadata: Some(Metadata::new("t")),
        kept: vec![file.clone()],
        removed: vec![file.clone(), file.clone()],
        compacted_into: vec![file],
        flow: Some(("flow".to_owned(), FlowState { fingerprint: u64::MAX, ..FlowState::default() })),
        state: Some(Default::default()),
        restores: Some(0),
        rewind: Some(CheckpointId::NONE),
        quarantine: Some(Box::new(staged)),
        ..Change::new("MERGE", Isolation::BlindAppends)
    };
    let back = Change::from_message(change.to_message().unwrap()).unwrap();
    assert_eq!(serde_json::to_value(back).unwrap(), serde_json::to_value(change).unwrap());
    assert!(Change::from_message(Default::default()).is_err());
}
