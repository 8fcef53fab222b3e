//! Vacuum and automatic upkeep.

use std::path::Path;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use alluvium_api::v1::{self, Trigger};
use alluvium_store::Stores;

use super::BRONZE;
use crate::harness::cluster::{Cluster, Fate, block_on, faulty};
use crate::harness::{Project, reader, wait_until};

const HOUR: i64 = 3_600_000;

fn count(folder: &Path, suffix: &str) -> usize {
    std::fs::read_dir(folder)
        .unwrap()
        .filter(|file| file.as_ref().unwrap().file_name().to_string_lossy().ends_with(suffix))
        .count()
}

#[test]
fn a_vacuum_between_a_write_and_its_commit_takes_nothing_from_it() {
    block_on(async {
        let project = Arc::new(Project::new(BRONZE));
        project.land("in/1.csv", "id\n1\n");
        project.run(&[]);
        project.land("in/2.csv", "id\n2\n");
        let ((done, vacuums), other) = (mpsc::channel(), project.clone());
        let done = Mutex::new(done);
        let stores = faulty(move |path| {
            if path.contains("_delta_log") {
                other.sql("SET spark.databricks.delta.retentionDurationCheck.enabled = false; VACUUM t RETAIN 0 HOURS");
                done.lock().unwrap().send(()).unwrap();
            }
            Fate::Succeeds
        });
        Cluster::start(&project, stores).await.run().await;
        assert_eq!(vacuums.try_iter().count(), 1);
        project.land("in/3.csv", "id\n3\n");
        project.run(&[]);
        project.table("t").is("id\n1\n2\n3");
    });
}

/// `ALLUVIUM_TEST_COMMITS` sets their number.
#[test]
fn many_small_commits_level_off_and_idling_commits_nothing() {
    block_on(async {
        let commits: i64 = std::env::var("ALLUVIUM_TEST_COMMITS").map_or(300, |text| text.parse().unwrap());
        let project = Project::new(&BRONZE.replace("'id INT'", "'id INT', maxFilesPerTrigger => 1"));
        (0..commits).for_each(|id| project.land(&format!("in/{id}.csv"), format!("id\n{id}\n")));
        let cluster = Cluster::start(&project, Stores::default()).await;
        cluster.run().await;
        let (folder, table) =
            (project.table_folder("t"), cluster.lake.table(&"t".to_owned().try_into().unwrap()).unwrap());
        let latest = table.existing().await.unwrap();
        assert!(latest.file_count() < 30, "{} live files", latest.file_count());

        // What a commit has to write does not grow with the commits before it.
        let checkpoints = std::fs::read_dir(folder.join("_alluvium/checkpoints")).unwrap();
        let largest = checkpoints.map(|file| file.unwrap().metadata().unwrap().len()).max().unwrap();
        assert!(largest < 32 << 10, "a checkpoint has {largest} bytes");

        cluster.begin(v1::StartUpdateRequest { trigger: Trigger::Continuous.into(), ..Default::default() }).await;
        cluster.ahead.store(HOUR, Ordering::Relaxed);
        tokio::time::sleep(Duration::from_secs(6)).await;
        assert!(count(&folder, ".parquet") as i64 > commits, "files were vacuumed too soon");

        cluster.ahead.store(31 * 24 * HOUR, Ordering::Relaxed);
        let log = folder.join("_delta_log");
        tokio::task::block_in_place(|| wait_until("the log is cleaned up", || count(&log, ".json") == 1));
        cluster.host.close().await;
        assert_eq!(count(&folder, ".parquet"), latest.file_count());
        assert_eq!(reader::version(&folder), Some(latest.version as u64));
        project.land("in/last.csv", format!("id\n{commits}\n"));
        project.run(&[]);
        assert_eq!(project.table("t").numbers("id"), Vec::from_iter(0..=commits));
    });
}
