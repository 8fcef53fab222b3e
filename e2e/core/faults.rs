//! A store that fails on purpose, and files that go missing.

use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use alluvium_api::v1::State;
use alluvium_store::Stores;

use super::{MEDALLION, assert_exactly_once, land_ids};
use crate::harness::cluster::{Cluster, Fate, block_on, faulty};
use crate::harness::{Project, reader};

fn io(kind: ErrorKind) -> object_store::Error {
    object_store::Error::Generic { store: "test", source: Box::new(std::io::Error::from(kind)) }
}

fn exists(path: &str) -> object_store::Error {
    object_store::Error::AlreadyExists { path: path.to_owned(), source: "it exists".into() }
}

fn three_files() -> Project {
    let project = Project::new(MEDALLION);
    (0..3).for_each(|file| land_ids(&project, file * 100..(file + 1) * 100));
    project
}

#[test]
fn a_store_that_lies_about_commits_gets_each_row_once() {
    block_on(async {
        let (project, puts) = (three_files(), Arc::new(AtomicU64::new(0)));
        let count = puts.clone();
        let stores =
            faulty(move |path| match path.contains("_delta_log").then(|| count.fetch_add(1, Ordering::Relaxed) % 4) {
                None => Fate::Succeeds,
                Some(0) => Fate::LandsButFails(io(ErrorKind::TimedOut)),
                Some(1) => Fate::LandsButFails(exists(path)),
                Some(2) => Fate::Fails(exists(path)),
                Some(_) => Fate::LandsButFails(io(ErrorKind::ConnectionReset)),
            });
        Cluster::start(&project, stores).await.run().await;
        assert!(puts.load(Ordering::Relaxed) > 12);
        assert_exactly_once(&project, 300);
        assert_eq!(reader::version(&project.table_folder("bronze")), Some(2));
    });
}

#[test]
fn passing_faults_anywhere_are_retried() {
    block_on(async {
        let (project, puts) = (three_files(), AtomicU64::new(0));
        let stores = faulty(move |_| match puts.fetch_add(1, Ordering::Relaxed) {
            number @ ..80 if number % 7 == 3 => Fate::Fails(io(ErrorKind::TimedOut)),
            _ => Fate::Succeeds,
        });
        Cluster::start(&project, stores).await.run().await;
        assert_exactly_once(&project, 300);
    });
}

#[test]
fn a_disk_that_fills_at_any_write_gives_a_clear_error_and_the_next_run_finishes() {
    block_on(async {
        for room in 0.. {
            let (project, puts) = (Project::new(MEDALLION), AtomicU64::new(0));
            land_ids(&project, 0..100);
            let stores = faulty(move |_| {
                if puts.fetch_add(1, Ordering::Relaxed) < room {
                    Fate::Succeeds
                } else {
                    Fate::Fails(io(ErrorKind::StorageFull))
                }
            });
            let cluster = Cluster::start(&project, stores).await;
            cluster.begin(Default::default()).await;
            let outcome = cluster.outcome().await;
            if outcome.state() == State::Done {
                assert!(room >= 12, "a run makes only {room} writes");
                break;
            }
            assert!(
                outcome
                    .tables
                    .iter()
                    .filter_map(|table| table.problem.as_ref())
                    .all(|problem| problem.help.contains("disk is full")),
                "{outcome:?}"
            );
            assert!(matches!(project.table("bronze").rows.len(), 0 | 90));
            Cluster::start(&project, Stores::default()).await.run().await;
            assert_exactly_once(&project, 100);
        }
    });
}

#[test]
fn flows_resume_from_the_lake_when_the_catalogs_database_is_deleted() {
    let project = three_files();
    project.run(&[]);
    std::fs::remove_dir_all(project.path("lake/_catalog")).unwrap();
    land_ids(&project, 300..400);
    project.run(&[]);
    assert_exactly_once(&project, 400);
    assert_eq!(reader::version(&project.table_folder("bronze")), Some(3));
    project.start(&["--name", "other"]).wait().exited(2).says("belongs to the pipeline `pipeline`");
}

#[test]
fn a_log_checkpoint_without_its_hint_survives_log_clean_up() {
    block_on(async {
        let project = Project::new(&MEDALLION.replacen(
            "QUARANTINE)",
            "QUARANTINE) TBLPROPERTIES (delta.checkpointInterval = 2)",
            1,
        ));
        (0..5).for_each(|file| land_ids(&project, file * 100..(file + 1) * 100));
        let was_refused = Arc::new(AtomicBool::new(false));
        let note = was_refused.clone();
        let stores = faulty(move |path| match path.ends_with("_last_checkpoint") {
            true => (note.store(true, Ordering::Relaxed), Fate::Fails(io(ErrorKind::Other))).1,
            false => Fate::Succeeds,
        });
        let cluster = Cluster::start(&project, stores).await;
        cluster.run().await;
        cluster.host.close().await;
        let log = project.table_folder("bronze").join("_delta_log");
        assert!(was_refused.load(Ordering::Relaxed) && !log.join("_last_checkpoint").exists());
        (0..4).for_each(|version| std::fs::remove_file(log.join(format!("{version:020}.json"))).unwrap());

        land_ids(&project, 500..600);
        project.run(&[]);
        assert_exactly_once(&project, 600);
    });
}

#[test]
fn formats_from_a_newer_release_are_refused() {
    let project = three_files();
    project.run(&[]);
    for file in std::fs::read_dir(project.table_folder("copy").join("_alluvium/checkpoints")).unwrap() {
        let path = file.unwrap().path();
        std::fs::write(&path, std::fs::read_to_string(&path).unwrap().replacen("\"format\":2", "\"format\":99", 1))
            .unwrap();
    }
    project.start(&[]).wait().exited(1).says("`copy` was written by a newer Alluvium.*upgrade");

    // SQLite keeps `user_version` at this place in its header.
    let database = project.path("lake/_catalog/catalog.db");
    let mut bytes = std::fs::read(&database).unwrap();
    bytes[63] = 99;
    std::fs::write(&database, bytes).unwrap();
    project.start(&[]).wait().exited(1).says("schema 99, from a newer Alluvium");
}

#[test]
fn a_file_that_is_stored_in_parts_appears_whole_or_not_at_all() {
    let query = |last: &str| {
        format!("CREATE MATERIALIZED VIEW t AS SELECT id, sha2(string(id), 512) AS s, {last} AS n FROM range(100000)")
    };
    let project = Project::new(&query("IF(id < 99999, 1, raise_error('too far'))"));
    let stored = |suffix: &str| {
        let files = std::fs::read_dir(project.table_folder("t")).unwrap().map(|file| file.unwrap().path());
        Vec::from_iter(files.filter(|path| path.to_string_lossy().ends_with(suffix)))
    };
    project.start(&["--memory", "256MB"]).wait().failed("too far");
    assert!(stored(".parquet").is_empty());

    project.edit(&query("1"));
    project.run(&["--memory", "256MB"]);
    assert!(stored(".parquet").iter().any(|file| file.metadata().unwrap().len() > 6 << 20));
    assert_eq!(project.table("t").numbers("id"), Vec::from_iter(0..100_000));
}
