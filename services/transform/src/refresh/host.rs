//! The lake and the engine, as the rules for views see them.

use std::any::Any;
use std::sync::Arc;

use alluvium_api::flight::Batches;
use alluvium_api::{Result, rows};
use alluvium_lake::{Bound, DataFile, Part, Scan, exec};
use alluvium_sql::Session;
use alluvium_views::{Among, Replacement, Rows, SIGN, SourceChange, View};
use alluvium_worker::FlowJob;
use arrow::datatypes::{DataType, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::TableProvider;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::LogicalPlan;
use futures::TryStreamExt;

use super::held::{Held, Holder, Room};
use super::history::History;
use super::sources::Sources;
use super::state::StateFiles;

/// Below this, sharing a plan's rows among threads takes longer than computing them.
const WORTH_THREADS: u64 = 1 << 20;

pub(super) struct Host<'a> {
    job: &'a FlowJob,
    sources: &'a Sources,
    history: Option<&'a History>,
    state: Vec<StateFiles>,
    room: Room,
}

impl<'a> Host<'a> {
    /// Without a history, the refresh starts from nothing, and its state is empty until it is stored.
    pub fn new(job: &'a FlowJob, view: &View, sources: &'a Sources, history: Option<&'a History>) -> Result<Self> {
        let files = if history.is_some() { &job.checkpoint.state.files[..] } else { &[] };
        // A view whose state cannot be stored is only ever run as it is.
        let state = view
            .state()
            .into_iter()
            .enumerate()
            .map_while(|(number, table)| StateFiles::open(job, number, table, files).ok());
        Ok(Self { job, sources, history, state: state.collect(), room: Room::new(job.worker.resources.buffer_bytes) })
    }

    pub async fn rows(&self, plan: &LogicalPlan, schema: SchemaRef) -> Result<Batches> {
        self.session(plan).run(plan, schema).await
    }

    pub async fn replace(&self, replacement: &Replacement) -> Result<()> {
        let (state, session) = (&self.state[replacement.number], self.session(&replacement.rows));
        state.replace(replacement, session.run(&replacement.rows, state.schema()).await?, session.context()).await
    }

    /// The files of all the state, as it is now.
    pub fn files(&self) -> Vec<DataFile> {
        self.state.iter().flat_map(StateFiles::files).collect()
    }

    fn session(&self, plan: &LogicalPlan) -> Session {
        let Size { read, hashed } = self.size(plan);
        self.job.worker.resources.engine.session(if read < WORTH_THREADS { 1 } else { exec::cores() }, hashed)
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
            (Some(scan), _) => scan.parts.iter().map(|part| part.file.size).sum(),
            (_, Some(held)) => held.bytes,
            _ => own.map_or(0, |(_, intake)| intake.bytes),
        }
    }

    fn scan(&self, index: usize) -> Option<&Scan> {
        (self.sources.0[index].1.provider.as_ref() as &dyn Any).downcast_ref()
    }
}

/// The stored bytes that a plan reads, and those on the smaller sides of its joins.
struct Size {
    read: u64,
    hashed: u64,
}

pub(super) fn bounds(among: &[Among]) -> Vec<Bound> {
    among.iter().filter_map(|(name, values)| Bound::any_of(name, values)).collect()
}

#[async_trait]
impl alluvium_views::Host for Host<'_> {
    fn source(&self, index: usize, among: &[Among]) -> Arc<dyn TableProvider> {
        match self.scan(index) {
            Some(scan) => Arc::new(Scan { bounds: bounds(among), ..scan.clone() }),
            None => self.sources.0[index].1.provider.clone(),
        }
    }

    fn change(&self, index: usize) -> Option<SourceChange> {
        let (diff, scan) = (&self.history?.diffs[index], self.scan(index)?);
        let signed =
            |parts: &[Part], sign: i64| parts.iter().map(|part| part.clone().with(SIGN, sign)).collect::<Vec<_>>();
        let parts = [signed(&diff.inserted, 1), signed(&diff.deleted, -1)].concat();
        let own = scan.schema.fields().iter().map(|field| field.as_ref().clone());
        let schema = rows::schema(own.chain([rows::field(SIGN, DataType::Int64)]));
        let (has_inserts, has_deletes) = (!diff.inserted.is_empty(), !diff.deleted.is_empty());
        let rows = Arc::new(Scan { schema, ..Scan::new(scan.reader.clone(), parts) });
        (has_inserts || has_deletes).then_some(SourceChange { rows, has_inserts, has_deletes })
    }

    fn state(&self, number: usize, among: &[Among]) -> Arc<dyn TableProvider> {
        Arc::new(Scan { bounds: bounds(among), ..self.state[number].scan() })
    }

    async fn store(&self, number: usize, rows: &LogicalPlan) -> Result<()> {
        self.state[number].create(self.rows(rows, self.state[number].schema()).await?).await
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
