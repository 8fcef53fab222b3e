//! The gRPC service that users call.

use std::sync::Arc;

use alluvium_api::flight::Answers;
use alluvium_api::v1::catalog_service_server::CatalogService;
use alluvium_api::v1::{self, Role};
use alluvium_api::{Error, Kind, Result, did_you_mean};
use futures::StreamExt;
use tonic::{Request, Response, Status};

use crate::scheduler::Reply;
use crate::update::Update;
use crate::{Catalog, history};

impl Catalog {
    fn latest_update(&self, pipeline: &str) -> Option<Arc<Update>> {
        self.updates.lock().get(pipeline).cloned()
    }

    fn check_is_host(&self) -> Result<()> {
        if self.is_guest { Err(Error::failed("this catalog only runs statements")) } else { Ok(()) }
    }
}

#[tonic::async_trait]
impl CatalogService for Catalog {
    type WatchUpdateStream = Answers<v1::WatchUpdateResponse>;
    type ReadHistoryStream = Answers<v1::ReadHistoryResponse>;

    async fn deploy(&self, request: Request<v1::DeployRequest>) -> Reply<v1::DeployResponse> {
        self.check_is_host()?;
        let definition =
            request.into_inner().definition.ok_or_else(|| Error::invalid("the request has no definition"))?;
        Ok(Response::new(v1::DeployResponse { warnings: self.store(definition).await?.pipeline.warnings.clone() }))
    }

    async fn start_update(&self, request: Request<v1::StartUpdateRequest>) -> Reply<v1::StartUpdateResponse> {
        self.check_is_host()?;
        let deployed = self.deployed(&request.get_ref().pipeline).await?;
        let update = Update::start(self, deployed, request.into_inner())?;
        Ok(Response::new(v1::StartUpdateResponse { update_id: update.id.clone() }))
    }

    async fn stop_update(&self, request: Request<v1::StopUpdateRequest>) -> Reply<v1::StopUpdateResponse> {
        match self.latest_update(&request.get_ref().pipeline) {
            Some(update) => update.stop().await,
            None => drop(self.deployed(&request.get_ref().pipeline).await?),
        }
        Ok(Response::new(v1::StopUpdateResponse {}))
    }

    async fn watch_update(&self, request: Request<v1::WatchUpdateRequest>) -> Reply<Self::WatchUpdateStream> {
        let Some(update) = self.latest_update(&request.get_ref().pipeline) else {
            self.deployed(&request.get_ref().pipeline).await?;
            return Ok(Response::new(futures::stream::iter([Ok(v1::WatchUpdateResponse::default())]).boxed()));
        };
        Ok(Response::new(update.progress.watch().map(Ok).boxed()))
    }

    async fn list_pipelines(&self, _: Request<v1::ListPipelinesRequest>) -> Reply<v1::ListPipelinesResponse> {
        let summary = |name: String| {
            let state = self.latest_update(&name).map(|update| update.progress.state()).unwrap_or_default();
            v1::PipelineSummary { name, state: state.into() }
        };
        Ok(Response::new(v1::ListPipelinesResponse {
            pipelines: self.database.pipeline_names().await?.into_iter().map(summary).collect(),
        }))
    }

    async fn read_history(&self, request: Request<v1::ReadHistoryRequest>) -> Reply<Self::ReadHistoryStream> {
        let name = &request.get_ref().table;
        let unknown = || {
            Error::new(Kind::NotFound, format!("there is no history table `{name}`"))
                .or_help(did_you_mean(name, history::TABLES))
        };
        let table = history::TABLES.into_iter().find(|known| known == name).ok_or_else(unknown)?;
        self.history.flush().await;
        let next = move |(database, after): (crate::Database, i64)| async move {
            let (positions, rows): (Vec<_>, _) = database.page(table, after).await?.into_iter().unzip();
            Ok::<_, Status>(positions.last().map(|last| (v1::ReadHistoryResponse { rows }, (database, *last))))
        };
        Ok(Response::new(futures::stream::try_unfold((self.database.clone(), 0), next).boxed()))
    }

    async fn describe_cluster(&self, _: Request<v1::DescribeClusterRequest>) -> Reply<v1::DescribeClusterResponse> {
        let [ingest, transform, merge] =
            [Role::Ingest, Role::Transform, Role::Merge].map(|role| self.board.address(role));
        Ok(Response::new(v1::DescribeClusterResponse { storage: self.lake.root.to_string(), ingest, transform, merge }))
    }
}
