//! The leaf of a distributed plan. Its files are dealt out among the tasks, and read by the same code as on one replica,
//! so deletion vectors are applied where the rows are decoded.

use std::fmt;
use std::sync::Arc;

use alluvium_api::v1;
use alluvium_delta::exec::to_datafusion;
use alluvium_delta::{Bound, DataFile, Scan};

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DataFusionError, Result, Statistics, internal_datafusion_err};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, TableProviderFilterPushDown, TableType};
use datafusion::physical_expr::{Partitioning, PhysicalExpr};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use datafusion_distributed::{
    DesiredTaskCountEvent, DesiredTaskCountEventResponse, DesiredTaskCountHandler, DistributedTaskContext,
    ScaleUpLeafNodeEvent, ScaleUpLeafNodeEventResponse,
};
use datafusion_proto::bytes::Serializeable;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use prost::Message;

/// With only one, DataFusion would take a task's rows for all the rows, and plan no exchange above the leaf.
const PARTITIONS: usize = 2;

/// The tables of one query, and the codec of their leaves.
#[derive(Debug, Clone)]
pub(super) struct Scans(Vec<Arc<SharedTable>>);

#[derive(Debug)]
struct SharedTable {
    source: u32,
    scan: Scan,
}

impl Scans {
    /// Also gives the plan that reads them. `None` if it reads anything else.
    pub fn of(plan: LogicalPlan) -> Result<Option<(Self, LogicalPlan)>> {
        let (mut tables, mut are_all_scans) = (Vec::new(), true);
        let shared = plan.transform_up(|step| {
            let LogicalPlan::TableScan(mut read) = step else { return Ok(Transformed::no(step)) };
            match source_as_provider(&read.source)?.downcast_ref::<Scan>() {
                Some(scan) => {
                    let table = Arc::new(SharedTable { source: tables.len() as u32, scan: scan.clone() });
                    read.source = provider_as_source(table.clone());
                    tables.push(table);
                }
                None => are_all_scans = false,
            }
            Ok(Transformed::yes(LogicalPlan::TableScan(read)))
        })?;
        Ok(are_all_scans.then_some((Self(tables), shared.data)))
    }
}

#[async_trait]
impl TableProvider for SharedTable {
    fn schema(&self) -> SchemaRef {
        self.scan.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn statistics(&self) -> Option<datafusion::common::Statistics> {
        self.scan.statistics()
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        self.scan.supports_filters_pushdown(filters)
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let columns = projection.cloned().unwrap_or_else(|| (0..self.scan.schema.fields().len()).collect());
        let useful = filters.iter().filter(|filter| Bound::from_filter(filter).is_some());
        self.leaf(v1::SharedScan {
            source: self.source,
            table_id: self.id().to_owned(),
            columns: columns.into_iter().map(|column| column as u32).collect(),
            filters: useful.filter_map(|filter| filter.to_bytes().ok()).map(Vec::from).collect(),
            tasks: 1,
        })
    }
}

impl SharedTable {
    /// A view's state has none that two replicas would agree on.
    fn id(&self) -> &str {
        let is_state = self.scan.parts.iter().all(|part| part.file.has(DataFile::OPERATOR));
        if is_state { "" } else { &self.scan.reader.shape.metadata.id }
    }
    fn leaf(&self, message: v1::SharedScan) -> Result<Arc<dyn ExecutionPlan>> {
        let filters = message.filters.iter().map(|bytes| Expr::from_bytes(bytes)).collect::<Result<Vec<_>>>()?;
        let mut scan = self.scan.narrowed(&filters).map_err(to_datafusion)?;
        // Every replica must deal from the same order.
        scan.parts.sort_by(|a, b| (b.file.size, &a.file.path).cmp(&(a.file.size, &b.file.path)));
        let columns: Vec<_> = message.columns.iter().map(|column| *column as usize).collect();
        let whole = scan.clone().plan(scan.schema.project(&columns)?.into());
        let properties =
            PlanProperties::clone(whole.properties()).with_partitioning(Partitioning::UnknownPartitioning(PARTITIONS));
        Ok(Arc::new(Leaf { message, scan, properties: properties.into() }))
    }
}

#[derive(Debug, Clone)]
struct Leaf {
    message: v1::SharedScan,
    scan: Scan,
    properties: Arc<PlanProperties>,
}

impl DisplayAs for Leaf {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: files={}, tasks={}", self.name(), self.scan.parts.len(), self.message.tasks)
    }
}

impl ExecutionPlan for Leaf {
    fn name(&self) -> &str {
        "SharedScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (tasks, task) = (self.message.tasks as usize, DistributedTaskContext::from_ctx(&context));
        if task.task_count != tasks {
            return Err(internal_datafusion_err!(
                "a scan that was planned for {tasks} tasks runs in {}",
                task.task_count
            ));
        }
        let own = self.scan.parts.iter().skip(partition * tasks + task.task_index).step_by(PARTITIONS * tasks);
        Scan { parts: own.cloned().collect(), ..self.scan.clone() }.plan(self.schema()).execute(0, context)
    }

    fn partition_statistics(&self, _: Option<usize>) -> Result<Arc<Statistics>> {
        Ok(self.scan.statistics_of(&self.schema()).into())
    }
}

impl PhysicalExtensionCodec for Scans {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        // It is our only step that has an input.
        if let [input] = inputs {
            return Ok(alluvium_sql::physical::Opaque::over(input.clone()));
        }
        let message = v1::SharedScan::decode(bytes).map_err(|error| DataFusionError::External(error.into()))?;
        let table = self.0.get(message.source as usize).filter(|table| table.id() == message.table_id);
        table.ok_or_else(|| internal_datafusion_err!("a table was dropped while the query ran"))?.leaf(message)
    }

    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        if node.downcast_ref::<alluvium_sql::physical::Opaque>().is_some() {
            return Ok(());
        }
        let leaf =
            node.downcast_ref::<Leaf>().ok_or_else(|| internal_datafusion_err!("{} cannot be sent", node.name()))?;
        bytes.extend(leaf.message.encode_to_vec());
        Ok(())
    }
}

/// A table that is small beside the others is read by one task.
pub(super) struct TaskCount {
    pub replicas: usize,
    pub least_bytes: u64,
}

#[async_trait]
impl DesiredTaskCountHandler for TaskCount {
    async fn handle(&self, event: DesiredTaskCountEvent<'_>) -> Option<Result<DesiredTaskCountEventResponse>> {
        let parts = &event.plan.downcast_ref::<Leaf>()?.scan.parts;
        let is_large = parts.iter().map(|part| part.file.size).sum::<u64>() >= self.least_bytes;
        Some(Ok(DesiredTaskCountEventResponse::desired(if is_large { parts.len().clamp(1, self.replicas) } else { 1 })))
    }
}

pub(super) fn spread(event: ScaleUpLeafNodeEvent) -> Option<Result<ScaleUpLeafNodeEventResponse>> {
    let mut leaf = event.plan.downcast_ref::<Leaf>()?.clone();
    leaf.message.tasks = event.task_count as u32;
    Some(Ok(ScaleUpLeafNodeEventResponse::new(Arc::new(leaf))))
}
