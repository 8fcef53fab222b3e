//! One large query on all the transform replicas, through `datafusion-distributed`.
//!
//! Our functions are closures and our scans hold open tables, so neither can travel in a plan. The statement or the view's
//! task travels instead, with its tables' versions. Each replica binds the query again, and the plan then refers to what that gives.

mod functions;
mod scan;

use std::sync::Arc;

use alluvium_api::Network;
use alluvium_api::v1::{self, Role};
use alluvium_core::{Error, Result};
use alluvium_delta::exec::{self, to_datafusion};
use alluvium_sql::Session;
use alluvium_worker::Worker;
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use datafusion::common::DataFusionError;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, displayable};
use datafusion_distributed::{
    ChannelResolver, DistributedCodec, DistributedExt, SessionStateBuilderExt, WorkerChannel, WorkerQueryContext,
    WorkerResolver, grpc,
};
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_extension_codec,
};
use futures::future::BoxFuture;
use http::{HeaderMap, HeaderName, HeaderValue};
use prost::Message;
use url::Url;

use self::functions::Functions;
use self::scan::Scans;

const QUERY: HeaderName = HeaderName::from_static("alluvium-query");
/// It has to fit in a header.
const MAX_QUERY_BYTES: usize = 128 << 10;

/// A query's plan, and the size of its tables.
pub(crate) struct Bound {
    pub plan: LogicalPlan,
    pub bytes: u64,
}

/// How a replica gets the plan that the first one has.
pub(crate) type Bind = fn(Worker, v1::SharedQuery) -> BoxFuture<'static, Result<Bound>>;

/// A query as every replica binds it.
struct Shared {
    session: Session,
    plan: LogicalPlan,
    functions: Functions,
    scans: Scans,
}

impl Shared {
    /// `None` if it reads anything but Delta tables, or has two functions of one name.
    fn new(worker: &Worker, Bound { plan, bytes }: Bound) -> Result<Option<Self>> {
        let Some((scans, plan)) = Scans::of(plan)? else { return Ok(None) };
        let plan = functions::named_uniquely(plan)?;
        let session = worker.resources.engine.session(exec::cores().max(2), bytes);
        let functions = Functions::of(&[&plan, &session.optimise(&plan)?])?;
        Ok(functions.map(|functions| Self { session, plan, functions, scans }))
    }

    fn equip(&self, builder: SessionStateBuilder, network: &Network) -> SessionStateBuilder {
        let builder = self.functions.register(builder).with_distributed_user_codec(self.scans.clone());
        builder.with_distributed_channel_resolver(Channels(network.clone()))
    }
}

/// `None` if the query is better run here, or cannot be run anywhere else.
pub(crate) async fn plan(
    worker: &Worker,
    bound: Bound,
    query: v1::SharedQuery,
) -> Result<Option<(Session, Arc<dyn ExecutionPlan>)>> {
    let (replicas, bytes) = (worker.helpers(Role::Transform, bound.bytes).await?, bound.bytes);
    if replicas.is_empty() || query.encoded_len() > MAX_QUERY_BYTES {
        return Ok(None);
    }
    let Some(shared) = Shared::new(worker, bound)? else { return Ok(None) };
    let session = shared.session.with(|builder| shared.equip(builder, &worker.network));
    if let Err(error) = check_travels(&session, session.physical(&shared.plan).await?) {
        tracing::info!("a large query runs on one replica: {error}");
        return Ok(None);
    }
    let headers =
        HeaderMap::from_iter([(QUERY, HeaderValue::try_from(BASE64_STANDARD.encode(query.encode_to_vec()))?)]);
    let urls = replicas.iter().map(|address| Url::parse(address)).collect::<Result<_, _>>()?;
    let (count, least) = (replicas.len(), bytes / 16);
    let mut refused = Ok(());
    let session = session.with(|mut builder| {
        refused = builder.set_distributed_passthrough_headers(headers);
        builder
            .with_distributed_worker_resolver(Replicas(urls))
            .with_distributed_planner()
            .with_distributed_desired_task_count_handler(scan::TaskCount { replicas: count, least_bytes: least })
            .with_distributed_scale_up_leaf_node_handler(scan::spread)
    });
    refused?;
    let plan = session.physical(&shared.plan).await?;
    Ok(Some((session, plan)))
}

/// DataFusion's encoding can drop parts of a plan without an error, so the plan must come back as it went.
fn check_travels(session: &Session, plan: Arc<dyn ExecutionPlan>) -> Result<()> {
    let context = session.context();
    let codec = DistributedCodec::new_combined_with_user(context.session_config());
    let bytes = physical_plan_to_bytes_with_extension_codec(plan.clone(), &codec)?;
    let back = physical_plan_from_bytes_with_extension_codec(&bytes, &context, &codec)?;
    let shown = |plan: &dyn ExecutionPlan| displayable(plan).indent(true).to_string();
    if shown(&*back) == shown(&*plan) { Ok(()) } else { Err(Error::failed("its plan changes when it is encoded")) }
}

/// Runs stages for the replicas that have queries.
pub(crate) fn service(worker: Worker, bind: Bind) -> datafusion_distributed::Worker {
    let runtime = worker.resources.engine.runtime();
    let build = move |context| {
        let worker = worker.clone();
        async move { worker.compute(join(worker.clone(), bind, context)).await.map_err(to_datafusion) }
    };
    datafusion_distributed::Worker::from_session_builder(build).with_runtime_env(runtime)
}

async fn join(
    worker: Worker,
    bind: Bind,
    WorkerQueryContext { builder, headers }: WorkerQueryContext,
) -> Result<SessionState> {
    let header = headers.get(QUERY).ok_or_else(|| Error::internal("a stage came without its query"))?;
    let bound = bind(worker.clone(), v1::SharedQuery::decode(&BASE64_STANDARD.decode(header)?[..])?).await?;
    let shared =
        Shared::new(&worker, bound)?.ok_or_else(|| Error::internal("the replicas bind a query differently"))?;
    Ok(shared.equip(builder, &worker.network).build())
}

struct Replicas(Vec<Url>);

impl WorkerResolver for Replicas {
    fn get_urls(&self) -> Result<Vec<Url>, DataFusionError> {
        Ok(self.0.clone())
    }
}

/// Our own connections, with their certificates and token.
struct Channels(Network);

#[async_trait]
impl ChannelResolver for Channels {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>, DataFusionError> {
        self.0.connect(url.as_str().trim_end_matches('/')).map(grpc::create_worker_client).map_err(to_datafusion)
    }
}
