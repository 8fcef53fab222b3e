//! Each `Table` here stands for a process of its own.

use std::time::Instant;

use alluvium_core::Kind;
use alluvium_store::Stores;
use tempfile::TempDir;

use crate::schema::Column;
use crate::{Action, DataFile, Metadata, Outcome, Protocol, Shape, Table};

fn open(folder: &TempDir) -> Table {
    let root = Stores::default().locate(folder.path().to_str().unwrap()).unwrap();
    Table::new("t".to_owned(), root.clone(), &root).unwrap()
}

/// Returns its id.
async fn create(table: &Table) -> String {
    let column = Column::new("id", &arrow::datatypes::DataType::Int64).unwrap();
    let shape = Shape::with_columns(Metadata::new("t"), vec![column], None).unwrap();
    let protocol = Action { protocol: Some(Protocol::covering(None, &shape).unwrap()), ..Action::default() };
    let metadata = Action { meta_data: Some(shape.metadata.clone()), ..Action::default() };
    assert_eq!(table.commit(0, vec![protocol, metadata]).await.unwrap(), Outcome::Committed);
    shape.metadata.id
}

async fn add(table: &Table, version: i64, path: &str) -> Outcome {
    let file = DataFile { path: path.to_owned(), data_change: true, ..DataFile::default() };
    table.commit(version, vec![Action { add: Some(file), ..Action::default() }]).await.unwrap()
}

fn remove_log(folder: &TempDir) {
    std::fs::remove_dir_all(folder.path().join("_delta_log")).unwrap();
}

#[tokio::test]
async fn own_commits_are_known_at_once_and_another_writers_after_losing_to_it() {
    let (folder, began) = (TempDir::new().unwrap(), Instant::now());
    let (ours, theirs) = (open(&folder), open(&folder));
    create(&ours).await;
    assert_eq!(add(&ours, 1, "a").await, Outcome::Committed);
    assert_eq!(add(&theirs, 2, "b").await, Outcome::Committed);
    assert_eq!(ours.latest_as_of(began).await.unwrap().unwrap().version, 1);
    assert_eq!(add(&ours, 2, "c").await, Outcome::Lost);
    let files = ours.latest_as_of(began).await.unwrap().unwrap().files();
    assert_eq!(Vec::from_iter(files.iter().map(|file| &file.path)), ["a", "b"]);
}

#[tokio::test]
async fn a_pinned_version_is_trusted_only_under_its_tables_id() {
    let folder = TempDir::new().unwrap();
    let (catalog, worker) = (open(&folder), open(&folder));
    let first = create(&catalog).await;
    worker.latest().await.unwrap();
    for version in 1..=3 {
        add(&catalog, version, &version.to_string()).await;
    }
    assert_eq!(worker.pinned(Some(&first), 2).await.unwrap().unwrap().file_count(), 2);

    remove_log(&folder);
    assert_eq!(worker.pinned(Some(&first), 2).await.unwrap().unwrap().file_count(), 2);
    assert!(!catalog.is_as_seen().await.unwrap() && catalog.latest().await.unwrap().is_none());
    let second = create(&catalog).await;
    assert_eq!(worker.pinned(Some(&second), 0).await.unwrap().unwrap().id(), second);
}

#[tokio::test]
async fn a_reader_catches_up_on_many_commits_and_refuses_a_gap() {
    let folder = TempDir::new().unwrap();
    let (writer, reader) = (open(&folder), open(&folder));
    create(&writer).await;
    reader.latest().await.unwrap();
    for version in 1..=40 {
        add(&writer, version, &version.to_string()).await;
    }
    assert_eq!(reader.existing().await.unwrap().file_count(), 40);
    assert_eq!(reader.at(7).await.unwrap().file_count(), 7);
    std::fs::remove_file(folder.path().join(format!("_delta_log/{:020}.json", 20))).unwrap();
    assert_eq!(open(&folder).latest().await.unwrap_err().kind, Kind::NotFound);
}
