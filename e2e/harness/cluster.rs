//! The services inside the test's own process, over a store that the test can watch or break.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use alluvium::host::{Host, Listen, Part, Setup};
use alluvium_api::v1::{self, WatchUpdateResponse};
use alluvium_api::{Catalog, STACK_BYTES};
use alluvium_flow::Lake;
use alluvium_store::Stores;
use async_trait::async_trait;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, PutMultipartOptions,
    PutOptions, PutPayload, PutResult,
};

use super::Project;

/// Runs a test's future on threads with the stack that the services need.
pub fn block_on<T: Send + 'static>(test: impl Future<Output = T> + Send + 'static) -> T {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build().unwrap();
    runtime.block_on(runtime.spawn(test)).unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

/// What becomes of one put.
pub enum Fate {
    Succeeds,
    /// Nothing is saved.
    Fails(object_store::Error),
    /// It is saved, and then reported as failed.
    LandsButFails(object_store::Error),
}

type Judge = dyn Fn(&str) -> Fate + Send + Sync;

/// Stores whose puts, known by their path, meet the fate that `judge` gives them.
pub fn faulty(judge: impl Fn(&str) -> Fate + Send + Sync + 'static) -> Stores {
    let judge: Arc<Judge> = Arc::new(judge);
    Stores::default().wrapped(move |inner| Arc::new(Faulty { inner, judge: judge.clone() }))
}

pub struct Cluster {
    pub host: Host,
    pub lake: Lake,
    /// How far the catalog's clock is ahead, in milliseconds.
    pub ahead: Arc<AtomicI64>,
    definition: v1::Definition,
}

impl Cluster {
    pub async fn start(project: &Project, stores: Stores) -> Self {
        Self::with(project, stores, &Part::ALL, Duration::from_secs(60)).await
    }

    pub async fn with(project: &Project, stores: Stores, parts: &[Part], lease: Duration) -> Self {
        let lake = Lake::open(stores, project.path("lake").to_str().unwrap()).unwrap();
        let ahead = Arc::new(AtomicI64::new(0));
        let offset = ahead.clone();
        let clock = Arc::new(move || alluvium_core::world::now_millis() + offset.load(Ordering::Relaxed));
        let catalog = alluvium_catalog::Config { clock, lease, ..Default::default() };
        let setup = Setup { parts: parts.to_vec(), ..Setup::private(lake.clone(), 1 << 30, catalog) };
        let mut definition =
            alluvium::project::read(&project.path("pipeline.sql"), &Default::default()).unwrap().definition;
        definition.configuration.insert("landing".to_owned(), project.path("landing").display().to_string());
        let cluster = Self { host: Host::start(setup).await.unwrap(), lake, ahead, definition };
        cluster
            .catalog()
            .deploy(v1::DeployRequest { replace: false, definition: Some(cluster.definition.clone()) })
            .await
            .unwrap();
        cluster
    }

    /// One more ingest replica, which shares every batch that has over `split_bytes`.
    pub async fn add_ingest(&self, split_bytes: u64) -> Host {
        let (parts, network, server) = (vec![Part::Ingest], self.host.network.clone(), self.host.server.clone());
        let listen = Listen::Tcp { ip: [127, 0, 0, 1].into(), port: 0, advertise: None };
        let alone = Setup::private(self.lake.clone(), 16 << 20, Default::default());
        Host::start(Setup { parts, listen, split_bytes, network, server, ..alone }).await.unwrap()
    }

    pub fn catalog(&self) -> Catalog {
        self.host.network.catalog(&self.host.server).unwrap()
    }

    pub async fn begin(&self, request: v1::StartUpdateRequest) {
        self.catalog()
            .start_update(v1::StartUpdateRequest { pipeline: self.definition.name.clone(), ..request })
            .await
            .unwrap();
    }

    /// Waits for the update to end.
    pub async fn outcome(&self) -> WatchUpdateResponse {
        let messages = self
            .catalog()
            .watch_update(v1::WatchUpdateRequest { pipeline: self.definition.name.clone() })
            .await
            .unwrap();
        messages.into_inner().try_collect::<Vec<_>>().await.unwrap().pop().unwrap()
    }

    /// An update that must succeed.
    pub async fn run(&self) -> WatchUpdateResponse {
        self.begin(Default::default()).await;
        let outcome = self.outcome().await;
        assert_eq!(outcome.state(), v1::State::Done, "{outcome:?}");
        outcome
    }
}

struct Faulty {
    inner: Arc<dyn ObjectStore>,
    judge: Arc<Judge>,
}

impl fmt::Debug for Faulty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("faulty")
    }
}

impl fmt::Display for Faulty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[async_trait]
impl ObjectStore for Faulty {
    async fn put_opts(
        &self,
        location: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> object_store::Result<PutResult> {
        match (self.judge)(location.as_ref()) {
            Fate::Succeeds => self.inner.put_opts(location, payload, options).await,
            Fate::Fails(error) => Err(error),
            Fate::LandsButFails(error) => self.inner.put_opts(location, payload, options).await.and(Err(error)),
        }
    }

    async fn put_multipart_opts(
        &self,
        location: &Path,
        options: PutMultipartOptions,
    ) -> object_store::Result<Box<dyn MultipartUpload>> {
        self.inner.put_multipart_opts(location, options).await
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> object_store::Result<GetResult> {
        self.inner.get_opts(location, options).await
    }

    fn delete_stream(
        &self,
        locations: BoxStream<'static, object_store::Result<Path>>,
    ) -> BoxStream<'static, object_store::Result<Path>> {
        self.inner.delete_stream(locations)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, object_store::Result<ObjectMeta>> {
        self.inner.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> object_store::Result<ListResult> {
        self.inner.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> object_store::Result<()> {
        self.inner.copy_opts(from, to, options).await
    }
}
