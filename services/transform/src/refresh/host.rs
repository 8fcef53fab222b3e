//! The lake and the engine, as the rules for views see them.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use alluvium_api::v1;
use alluvium_core::{Batches, Result, rows};
use alluvium_delta::{Bound, DataFile, Part, Scan, exec};
use alluvium_flow::wire;
use alluvium_sql::Session;
use alluvium_views::{Index, Moment, Replacement, Rows, SIGN, SourceChange, View};
use alluvium_worker::FlowJob;
use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Expr, LogicalPlan};
use futures::TryStreamExt;

use super::held::{Held, Holder, Room};
use super::history::History;
use super::indexes::Indexes;
use super::sources::Sources;
use super::state::StateFiles;
use crate::distributed;

/// Below this, optimising a plan and sharing its rows among threads take longer than computing them.
const WORTH_THREADS: u64 = 1 << 20;

pub(super) struct Host<'a> {
    job: &'a FlowJob,
    sources: &'a Sources,
    history: Option<&'a History>,
    state: Vec<StateFiles>,
    pub indexes: Indexes,
    room: Room,
    was_shared: AtomicBool,
}

impl<'a> Host<'a> {
    /// Without a history, the refresh starts from nothing, and its state is empty until it is stored.
    pub fn new(job: &'a FlowJob, view: &View, sources: &'a Sources, history: Option<&'a History>) -> Result<Self> {
        Self::with_state(job, view, sources, history, if history.is_some() { &job.checkpoint.state.files } else { &[] })
    }

    pub fn with_state(
        job: &'a FlowJob,
        view: &View,
        sources: &'a Sources,
        history: Option<&'a History>,
        files: &[DataFile],
    ) -> Result<Self> {
        // A view whose state cannot be stored is only ever run as it is.
        let state = view
            .state()
            .into_iter()
            .enumerate()
            .map_while(|(number, table)| StateFiles::open(job, number, table, files).ok());
        let indexes = Indexes::of(if history.is_some_and(|history| history.outdates_indexes) { &[] } else { files });
        Ok(Self {
            job,
            sources,
            history,
            state: state.collect(),
            indexes,
            was_shared: false.into(),
            room: Room::new(job.worker.resources.buffer_bytes),
        })
    }

    pub async fn rows(&self, plan: &LogicalPlan, schema: SchemaRef) -> Result<Batches> {
        self.session(plan).run(plan, schema).await
    }

    /// Stores the view's state anew.
    pub async fn build(&self, view: &View, now: Moment) -> Result<()> {
        for (number, state) in self.state.iter().enumerate() {
            let plan = view.whole(self, Some(number), now).await?;
            state.create(self.shared_rows(&plan, state.schema(), Some(number), now).await?).await?;
        }
        Ok(())
    }

    /// For a plan of all the rows of a state table or of the view. A large one is shared among the replicas.
    pub async fn shared_rows(
        &self,
        plan: &LogicalPlan,
        schema: SchemaRef,
        step: Option<usize>,
        now: Moment,
    ) -> Result<Batches> {
        let (task, step) = (Some(self.job.task.clone()), step.map(|number| number as u32));
        let build = v1::SharedBuild {
            task,
            step,
            state: self.files().iter().map(wire::file_to_message).collect(),
            watermark: now.watermark,
        };
        let query = v1::SharedQuery { now: now.clock, build: Some(build), ..Default::default() };
        // What counts rows or draws numbers must see them all, and files may change between two listings.
        let is_shareable = !plan.exists(|step| Ok(step.expressions().iter().any(Expr::is_volatile)))?
            && self.job.flow().input.sources.iter().all(|source| source.table().is_some());
        if is_shareable
            && let Some((session, shared)) =
                distributed::plan(&self.job.worker, self.bound(plan.clone()), query).await?
        {
            self.was_shared.store(true, Ordering::Relaxed);
            return session.execute(shared, schema);
        }
        self.rows(plan, schema).await
    }

    pub fn bound(&self, plan: LogicalPlan) -> distributed::Bound {
        distributed::Bound { bytes: self.size(&plan).read, plan }
    }

    pub fn was_shared(&self) -> bool {
        self.was_shared.load(Ordering::Relaxed)
    }

    pub async fn replace(&self, replacement: &Replacement) -> Result<()> {
        let (state, session) = (&self.state[replacement.number], self.session(&replacement.rows));
        state.replace(replacement, session.run(&replacement.rows, state.schema()).await?, &session).await
    }

    /// The files of all the operators' state, as it is now.
    pub fn files(&self) -> Vec<DataFile> {
        self.state.iter().flat_map(StateFiles::files).collect()
    }

    fn session(&self, plan: &LogicalPlan) -> Session {
        let Size { read, hashed } = self.size(plan);
        let session =
            self.job.worker.resources.engine.session(if read < WORTH_THREADS { 1 } else { exec::cores() }, hashed);
        if read < WORTH_THREADS && self.history.is_some() { session.without_rules() } else { session }
    }

    fn size(&self, plan: &LogicalPlan) -> Size {
        if let LogicalPlan::TableScan(scan) = plan {
            return Size {
                read: source_as_provider(&scan.source).map_or(0, |provider| self.bytes(&provider)),
                hashed: 0,
            };
        }
        let mut inputs: Vec<_> = plan.inputs().into_iter().map(|input| self.size(input)).collect();
        let _ = plan.apply_subqueries(|subquery| {
            inputs.push(self.size(subquery));
            Ok(datafusion::common::tree_node::TreeNodeRecursion::Continue)
        });
        let (read, largest) =
            (inputs.iter().map(|input| input.read).sum(), inputs.iter().map(|input| input.read).max());
        let held = if matches!(plan, LogicalPlan::Union(_)) { 0 } else { read - largest.unwrap_or(0) };
        Size { read, hashed: held + inputs.iter().map(|input| input.hashed).sum::<u64>() }
    }

    fn bytes(&self, provider: &Arc<dyn TableProvider>) -> u64 {
        let any: &dyn Any = provider.as_ref();
        let own = self.sources.0.iter().find(|(_, intake)| Arc::ptr_eq(&intake.provider, provider));
        match (any.downcast_ref::<Scan>(), any.downcast_ref::<Held>()) {
            (Some(scan), _) => scan.parts.iter().map(share_of_its_file).sum(),
            (_, Some(held)) => held.bytes,
            _ => own.map_or(0, |(_, intake)| intake.bytes),
        }
    }
}

fn share_of_its_file(part: &Part) -> u64 {
    let all = part.file.physical_rows().unwrap_or(0).max(part.row_count()).max(1);
    (part.file.size as f64 * part.row_count() as f64 / all as f64) as u64
}

/// The stored bytes that a plan reads, and those on the smaller sides of its joins.
struct Size {
    read: u64,
    hashed: u64,
}

#[async_trait]
impl alluvium_views::Host for Host<'_> {
    fn source(&self, index: usize) -> Arc<dyn TableProvider> {
        self.sources.0[index].1.provider.clone()
    }

    async fn look_up(&self, index: &Index, keys: &[ArrayRef]) -> Result<Vec<Arc<dyn TableProvider>>> {
        let Some(source) = self.sources.scan(index.source) else { return Ok(vec![self.source(index.source)]) };
        let (found, rest) = self.indexes.look_up(self.job, index, source, keys).await?;
        let mut parts = vec![Arc::new(rest) as Arc<dyn TableProvider>];
        if let Some((schema, rows)) = found {
            parts.push(self.hold(schema, rows).await?);
        }
        Ok(parts)
    }

    fn change(&self, index: usize) -> Option<SourceChange> {
        let (diff, scan) = (&self.history?.diffs[index], self.sources.scan(index)?);
        let signed =
            |parts: &[Part], sign: i64| parts.iter().map(|part| part.clone().with(SIGN, sign)).collect::<Vec<_>>();
        let parts = [signed(&diff.inserted, 1), signed(&diff.deleted, -1)].concat();
        let own = scan.schema.fields().iter().map(|field| field.as_ref().clone());
        let schema = rows::schema(own.chain([rows::field(SIGN, DataType::Int64)]));
        let (has_inserts, has_deletes) = (!diff.inserted.is_empty(), !diff.deleted.is_empty());
        let rows = Arc::new(Scan { schema, ..Scan::new(scan.reader.clone(), parts) });
        (has_inserts || has_deletes).then_some(SourceChange { rows, has_inserts, has_deletes })
    }

    fn state(&self, number: usize, bounds: Vec<Bound>) -> Arc<dyn TableProvider> {
        Arc::new(self.state[number].scan(bounds))
    }

    async fn run(&self, plan: &LogicalPlan, schema: SchemaRef) -> Result<Batches> {
        self.rows(plan, schema).await
    }

    async fn hold(&self, schema: SchemaRef, mut rows: Batches) -> Result<Arc<dyn Rows>> {
        let mut holder = Holder::new(schema, &self.room);
        while let Some(batch) = rows.try_next().await? {
            holder.push(batch)?;
        }
        Ok(Arc::new(holder.finish()?))
    }

    fn memory(&self) -> usize {
        self.job.worker.resources.buffer_bytes
    }
}
