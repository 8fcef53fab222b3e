//! Running plans. All the queries of a process share one pool of memory, and spill to disk beyond it.

use std::sync::Arc;

use alluvium_core::rows::{self, Pairing};
use alluvium_core::{Batches, Error, Result};
use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::DataFusionError;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{SessionState, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionConfig;
use futures::{StreamExt, TryStreamExt};

use crate::optimise::{self, Joins};
use crate::physical;
use crate::pool::Pool;

/// Smaller tables are joined in less time than it takes to plan their joins twice.
const WORTH_ORDERING: f64 = 50_000.0;
/// One thread fills a shared hash table. Beyond this, dealing both sides out by their keys is quicker if there are many cores.
const MOST_SHARED_ROWS: f64 = 1_000_000.0;
const FEW_CORES: usize = 4;

#[derive(Clone)]
pub struct Engine {
    runtime: Arc<RuntimeEnv>,
    memory: usize,
    cores: usize,
}

impl Engine {
    pub fn new(memory: usize, cores: usize) -> Result<Self> {
        Ok(Self {
            runtime: RuntimeEnvBuilder::new().with_memory_pool(Arc::new(Pool::new(memory, cores))).build_arc()?,
            memory,
            cores,
        })
    }

    pub fn runtime(&self) -> Arc<RuntimeEnv> {
        self.runtime.clone()
    }

    /// With one partition, rows that are only filtered and computed keep their order.
    /// `input_bytes` is the size of the query's files.
    pub fn session(&self, partitions: usize, input_bytes: u64) -> Session {
        let mut config =
            SessionConfig::new().with_target_partitions(partitions).with_create_default_catalog_and_schema(false);
        // Sorts and joins count their batches in rows, and must be able to hold a few even if the rows are wide.
        config = config.with_batch_size((self.memory >> 14).clamp(1024, 8192));
        config.set_extension(Arc::new(Cores(self.cores)));
        let options = config.options_mut();

        options.optimizer.enable_dynamic_filter_pushdown = false;
        // Short cuts under a LIMIT, which the tests do not cover.
        options.optimizer.enable_topk_aggregation = false;
        options.optimizer.enable_distinct_aggregation_soft_limit = false;
        options.optimizer.enable_window_limits = false;
        // It only compares what is said about NULLs, and every column of ours may have them.
        options.execution.skip_physical_aggregate_schema_check = true;
        options.optimizer.enable_round_robin_repartition = partitions > 1;
        options.execution.sort_spill_reservation_bytes = (self.memory / 32).min(10 << 20);
        let builder = SessionStateBuilder::new().with_config(config).with_runtime_env(self.runtime.clone());
        let builder = builder.with_optimizer_rules(optimise::rules(false));
        // A hash join cannot spill. It holds its smaller side, which may take several times what its files do.
        let may_hash = input_bytes < self.memory as u64 / 8;
        let builder =
            if may_hash { builder.with_physical_optimizer_rules(physical::rules(true)) } else { merging(builder) };
        Session(builder.build())
    }
}

/// Makes joins sort their inputs, which spills.
fn merging(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    let options = builder.config().get_or_insert_default().options_mut();
    options.optimizer.prefer_hash_join = false;
    options.execution.target_partitions = options.execution.target_partitions.max(2);
    builder.with_physical_optimizer_rules(physical::rules(false))
}

/// How many a session may use, however few partitions its plans have.
struct Cores(usize);

struct OrderedRows(f64);

pub struct Session(pub(crate) SessionState);

impl Session {
    /// The same session, with whatever `change` adds.
    pub fn with(&self, change: impl FnOnce(SessionStateBuilder) -> SessionStateBuilder) -> Self {
        Self(change(SessionStateBuilder::new_from_existing(self.0.clone())).build())
    }

    /// For a plan that is already as it should run, and reads so little that optimising it again would take longer.
    pub fn without_rules(&self) -> Self {
        self.with(|builder| builder.with_optimizer_rules(Vec::new()))
    }

    /// Orders the joins of tables with at least so many rows.
    pub fn ordering_joins_from(&self, rows: u64) -> Self {
        self.with(|mut builder| {
            builder.config().get_or_insert_default().set_extension(Arc::new(OrderedRows(rows as f64)));
            builder
        })
    }

    /// The plan as it runs in this process.
    pub async fn local(&self, plan: &LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
        let cores = self.0.config().get_extension::<Cores>().map_or(1, |cores| cores.0);
        let plan = self.optimise(plan)?;
        let most_shared = if cores <= FEW_CORES { f64::INFINITY } else { MOST_SHARED_ROWS };
        crate::operators::put_in(self.of_optimised(&plan, most_shared).await?, &plan, cores).map_err(explain)
    }

    /// The plan in DataFusion's own operators, which can be sent to other processes.
    pub async fn physical(&self, plan: &LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
        self.of_optimised(&self.optimise(plan)?, 0.0).await
    }

    /// The partitions share one hash table for each join, if none is expected to have more than `most_shared` rows.
    async fn of_optimised(&self, plan: &LogicalPlan, most_shared: f64) -> Result<Arc<dyn ExecutionPlan>> {
        let planner = self.0.query_planner();
        // Estimates may be wrong, and small files may hold many rows.
        let fits = |physical: &Arc<dyn ExecutionPlan>| match self.0.runtime_env().memory_pool.memory_limit() {
            MemoryLimit::Finite(limit) => physical::hashed_bytes(physical) <= limit / 2,
            _ => true,
        };
        if let Some((ordered, joins)) = self.with_joins_ordered(plan) {
            let session = self.with(|mut builder| {
                let options = &mut builder.config().get_or_insert_default().options_mut().optimizer;
                (options.join_reordering, options.repartition_joins) = (false, joins.most_held > most_shared);
                builder
            });
            let physical = planner.create_physical_plan(&ordered, &session.0).await;
            if let Some(physical) = physical.ok().filter(fits) {
                return Ok(physical);
            }
        }
        match planner.create_physical_plan(plan, &self.0).await.map_err(explain)? {
            physical if fits(&physical) => Ok(physical),
            _ => planner.create_physical_plan(plan, &self.with(merging).0).await.map_err(explain),
        }
    }

    fn with_joins_ordered(&self, plan: &LogicalPlan) -> Option<(LogicalPlan, Joins)> {
        let least = self.0.config().get_extension::<OrderedRows>().map_or(WORTH_ORDERING, |rows| rows.0);
        let may_order = self.0.config_options().optimizer.prefer_hash_join && !self.0.optimizers().is_empty();
        let (plan, joins) = may_order.then(|| Joins::order(plan))?.filter(|(_, joins)| joins.most_joined >= least)?;
        Some((optimise::narrowed(plan, &self.0).ok()?, joins))
    }

    pub fn context(&self) -> Arc<TaskContext> {
        self.0.task_ctx()
    }

    pub fn optimise(&self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        self.0.optimize(plan).map_err(explain)
    }

    /// The plan's rows, with the names and types of `schema`.
    pub async fn run(&self, plan: &LogicalPlan, schema: SchemaRef) -> Result<Batches> {
        self.execute(self.local(plan).await?, schema)
    }

    /// The rows in the order of some columns, NULLs first.
    pub fn sort(&self, schema: SchemaRef, rows: Batches, columns: &[String]) -> Result<Batches> {
        let sorted = alluvium_delta::exec::sorted(schema.clone(), rows, columns)?;
        self.execute(crate::operators::put_in(sorted, &LogicalPlan::default(), 1).map_err(explain)?, schema)
    }

    pub fn execute(&self, physical: Arc<dyn ExecutionPlan>, schema: SchemaRef) -> Result<Batches> {
        let batches = datafusion::physical_plan::execute_stream(physical, self.context()).map_err(explain)?;
        let rename = move |batch: RecordBatch| {
            let columns = batch
                .columns()
                .iter()
                .zip(schema.fields())
                .map(|(column, field)| rows::conform(column, field.data_type(), Pairing::ByPosition));
            rows::batch(&schema, columns.collect::<Result<_>>()?, batch.num_rows())
        };
        Ok(batches.map_err(explain).map(move |batch| rename(batch?)).boxed())
    }
}

pub(crate) fn explain(error: DataFusionError) -> Error {
    match error.find_root() {
        DataFusionError::ResourcesExhausted(why) => {
            Error::failed(format!("the query needs more memory than it may have: {why}")).with_help("raise --memory")
        }
        DataFusionError::NotImplemented(what) | DataFusionError::Plan(what) => {
            Error::invalid(format!("the query cannot be planned: {what}"))
        }
        _ => error.into(),
    }
}
