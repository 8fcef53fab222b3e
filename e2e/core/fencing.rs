//! The test plays a worker that stalls, and one that repeats itself.

use std::sync::Arc;
use std::time::Duration;

use alluvium::host::Part;
use alluvium_api::Scheduler;
use alluvium_api::v1::{self, Role, State};
use alluvium_ingest::Ingest;
use alluvium_store::Stores;
use alluvium_worker::{Job, Resources, Service, Worker};
use tonic::Code;

use super::land_ids;
use crate::harness::Project;
use crate::harness::cluster::{Cluster, block_on};

const BRONZE: &str =
    "CREATE STREAMING TABLE t AS SELECT * FROM STREAM read_files('${landing}/in', format => 'csv', schema => 'id INT')";

struct Puppet {
    cluster: Cluster,
    scheduler: Scheduler,
}

impl Puppet {
    async fn start(project: &Project, lease: Duration) -> Self {
        let cluster = Cluster::with(project, Stores::default(), &[Part::Catalog], lease).await;
        cluster.begin(Default::default()).await;
        Self { scheduler: cluster.host.network.scheduler(&cluster.host.server).unwrap(), cluster }
    }

    async fn lease(&mut self) -> v1::Task {
        let (lake_id, release) = (self.cluster.lake.id_or_new().await.unwrap(), alluvium_flow::release());
        let request = v1::LeaseTaskRequest { role: Role::Ingest.into(), lake_id, release, ..Default::default() };
        let started = std::time::Instant::now();
        while started.elapsed() < crate::harness::PATIENCE {
            if let Some(task) = self.scheduler.lease_task(request.clone()).await.unwrap().into_inner().task {
                return task;
            }
        }
        panic!("no task was offered")
    }

    async fn work(&self, task: &v1::Task) -> v1::FinishTaskRequest {
        let Cluster { lake, host, .. } = &self.cluster;
        let worker = Worker::new(
            lake.clone(),
            Resources::new(1 << 28, u64::MAX).unwrap(),
            host.network.clone(),
            host.server.clone(),
        );
        let job = Job::open(worker.clone(), task.clone()).await.unwrap();
        let (base, started_from) =
            (job.snapshot.clone(), job.checkpoint.flows.get("t").map(|flow| flow.id).unwrap_or_default());
        let change = Arc::new(Ingest::new(worker)).run(job).await.unwrap().change;
        let proposal = change.map(|change| change.propose(base.as_deref(), started_from).unwrap());
        v1::FinishTaskRequest { epoch: task.epoch, proposal, ..Default::default() }
    }

    async fn finish(&mut self, result: v1::FinishTaskRequest) -> Result<bool, Code> {
        self.scheduler
            .finish_task(result)
            .await
            .map(|answer| answer.get_ref().committed)
            .map_err(|status| status.code())
    }
}

#[test]
fn a_worker_that_wakes_after_its_lease_moved_on_is_refused() {
    block_on(async {
        let project = Project::new(BRONZE);
        land_ids(&project, 0..10);
        let mut puppet = Puppet::start(&project, Duration::from_secs(2)).await;
        let first = puppet.lease().await;
        let stale = puppet.work(&first).await;

        let second = puppet.lease().await;
        assert!(second.epoch > first.epoch);
        assert_eq!(puppet.finish(stale.clone()).await, Err(Code::Aborted));
        assert_eq!(
            puppet.scheduler.renew_lease(v1::RenewLeaseRequest { epoch: first.epoch }).await.unwrap_err().code(),
            Code::Aborted
        );
        assert!(project.table("t").rows.is_empty());

        assert_eq!(puppet.finish(v1::FinishTaskRequest { epoch: second.epoch, ..stale }).await, Ok(true));
        assert_eq!(puppet.cluster.outcome().await.state(), State::Done);
        assert_eq!(project.table("t").numbers("id"), Vec::from_iter(0..10));
    });
}

#[test]
fn a_batch_that_is_proposed_again_after_a_restart_lands_once() {
    block_on(async {
        let project = Project::new(BRONZE);
        land_ids(&project, 0..10);
        project.run(&[]);
        land_ids(&project, 10..20);
        let mut puppet = Puppet::start(&project, Duration::from_secs(60)).await;
        let task = puppet.lease().await;
        let (result, twin) = (puppet.work(&task).await, puppet.work(&task).await);
        assert_eq!(puppet.finish(result.clone()).await, Ok(true));

        // The very same proposal is known by its id. Another of the same input is known by its checkpoint.
        for (again, is_committed) in [(result, true), (twin, false)] {
            let mut restarted = Puppet::start(&project, Duration::from_secs(60)).await;
            assert_eq!(restarted.finish(again.clone()).await, Err(Code::Aborted));
            let epoch = restarted.lease().await.epoch;
            assert!(epoch > task.epoch);
            assert_eq!(restarted.finish(v1::FinishTaskRequest { epoch, ..again }).await, Ok(is_committed));
            assert_eq!(project.table("t").numbers("id"), Vec::from_iter(0..20));
        }
    });
}
