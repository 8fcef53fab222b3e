//! The gRPC service that workers call.

use std::time::Duration;

use alluvium_api::v1::scheduler_service_server::SchedulerService;
use alluvium_api::v1::{self, Target};
use alluvium_api::{Error, Kind};
use tonic::{Request, Response, Status};

use crate::Catalog;
use crate::commit::Author;

/// How long a worker's request for a task is held open.
const POLL: Duration = Duration::from_secs(10);

pub(crate) type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl SchedulerService for Catalog {
    async fn lease_task(&self, request: Request<v1::LeaseTaskRequest>) -> Reply<v1::LeaseTaskResponse> {
        let request = request.into_inner();
        let task = tokio::time::timeout(POLL, self.board.lease(request.role(), request.address)).await.ok();
        Ok(Response::new(v1::LeaseTaskResponse { task }))
    }

    async fn renew_lease(&self, request: Request<v1::RenewLeaseRequest>) -> Reply<v1::RenewLeaseResponse> {
        self.board.renew(request.get_ref().epoch)?;
        Ok(Response::new(v1::RenewLeaseResponse {}))
    }

    async fn finish_task(&self, request: Request<v1::FinishTaskRequest>) -> Reply<v1::FinishTaskResponse> {
        Ok(Response::new(v1::FinishTaskResponse { committed: self.board.hand_in(request.into_inner()).await? }))
    }

    async fn get_definition(&self, request: Request<v1::GetDefinitionRequest>) -> Reply<v1::GetDefinitionResponse> {
        let running = self
            .updates
            .lock()
            .values()
            .map(|update| update.deployed.clone())
            .find(|known| known.id == request.get_ref().definition_id);
        let deployed = running.ok_or_else(|| Error::new(Kind::Conflict, "no update runs that definition"))?;
        Ok(Response::new(v1::GetDefinitionResponse { definition: Some(deployed.definition.clone()) }))
    }

    async fn drop_table(&self, request: Request<v1::DropTableRequest>) -> Reply<v1::DropTableResponse> {
        let catalog = self.clone();
        tokio::spawn(async move { catalog.drop_or_undrop(request.into_inner()).await })
            .await
            .map_err(Error::from)??;
        Ok(Response::new(v1::DropTableResponse {}))
    }

    async fn commit(&self, request: Request<v1::CommitRequest>) -> Reply<v1::CommitResponse> {
        let (v1::CommitRequest { table, proposal }, catalog) = (request.into_inner(), self.clone());
        // A commit runs to its end even if the caller hangs up.
        let commit = tokio::spawn(async move {
            let target = Target { table, ..Target::default() };
            catalog.committer.commit(&target, &proposal.unwrap_or_default(), Author::Statement).await
        });
        Ok(Response::new(v1::CommitResponse { version: commit.await.map_err(Error::from)?? }))
    }
}
