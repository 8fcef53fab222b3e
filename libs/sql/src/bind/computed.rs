//! Rows that no single plan gives: those of a recursive CTE, and random ones that have to be the same at each use.
//!
//! To the query around them they are a table, which runs plans of its own when it is scanned.

use std::any::Any;
use std::sync::Arc;

use alluvium_core::{Error, Result, rows};
use alluvium_syntax::{Body, Query, Recursion, SetOperator};
use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::DataFusionError;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::{MemTable, provider_as_source, source_as_provider};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::OnceCell;

use super::subquery::is_correlated;
use super::{Binder, Rows, plans};
use crate::scope::{Column, Scope};

/// The name of the scan that stands for the rows of the level before.
const LAST_LEVEL: &str = "last_level";

#[derive(Debug)]
struct Held {
    batches: Vec<RecordBatch>,
    _memory: MemoryReservation,
}

#[derive(Debug, Clone)]
enum Recipe {
    Once(Arc<OnceCell<Held>>),
    /// Gives the next level, of which there may be so many.
    Recursion(LogicalPlan, usize),
}

#[derive(Debug, Clone)]
struct Computed {
    schema: SchemaRef,
    first: LogicalPlan,
    recipe: Recipe,
}

#[derive(Debug)]
struct Running(Computed, SessionState);

impl Computed {
    async fn hold(&self, plan: &LogicalPlan, state: &SessionState) -> Result<Held> {
        let memory = MemoryConsumer::new("a recursive or random CTE").register(&state.runtime_env().memory_pool);
        let (mut rows, mut batches) = (crate::Session(state.clone()).run(plan, self.schema.clone()).await?, Vec::new());
        while let Some(batch) = rows.try_next().await? {
            memory.try_grow(rows::size_of(&batch)).map_err(crate::session::explain)?;
            batches.extend((batch.num_rows() > 0).then_some(batch));
        }
        Ok(Held { batches, _memory: memory })
    }

    /// The rows of the level with this number, given those of the one before. `None` once there are none.
    async fn level(
        &self,
        number: usize,
        last: Vec<RecordBatch>,
        state: &SessionState,
    ) -> Result<Option<Vec<RecordBatch>>> {
        let batches = match (&self.recipe, number) {
            (Recipe::Once(held), 0) => held.get_or_try_init(|| self.hold(&self.first, state)).await?.batches.clone(),
            (Recipe::Once(_), _) => Vec::new(),
            (Recipe::Recursion(..), 0) => self.hold(&self.first, state).await?.batches,
            (Recipe::Recursion(_, most), _) if number > *most => {
                let error = Error::failed(format!("a recursive CTE has not ended after {most} levels"));
                return Err(
                    error.with_help("look for a cycle in the data, or write MAX RECURSION LEVEL after the CTE's name")
                );
            }
            (Recipe::Recursion(step, _), _) => {
                let source = provider_as_source(Arc::new(MemTable::try_new(self.schema.clone(), vec![last])?));
                let step = step.clone().transform_up(|step| match step {
                    LogicalPlan::TableScan(scan) if scan.table_name.table() == LAST_LEVEL => {
                        Ok(Transformed::yes(LogicalPlan::TableScan(TableScan { source: source.clone(), ..scan })))
                    }
                    other => Ok(Transformed::no(other)),
                });
                self.hold(&step?.data, state).await?.batches
            }
        };
        Ok((!batches.is_empty()).then_some(batches))
    }
}

impl PartitionStream for Running {
    fn schema(&self) -> &SchemaRef {
        &self.0.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let both = Arc::new((self.0.clone(), self.1.clone()));
        let levels = stream::try_unfold((0, Vec::new()), move |(number, last)| {
            let both = both.clone();
            async move {
                let level = both
                    .0
                    .level(number, last, &both.1)
                    .await
                    .map_err(|error| DataFusionError::External(error.boxed()))?;
                Ok::<_, DataFusionError>(level.map(|level| (stream::iter(level.clone()).map(Ok), (number + 1, level))))
            }
        });
        Box::pin(RecordBatchStreamAdapter::new(self.0.schema.clone(), levels.try_flatten()))
    }
}

#[async_trait::async_trait]
impl TableProvider for Computed {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
        let state = session.as_any().downcast_ref::<SessionState>().cloned();
        let running =
            Running(self.clone(), state.ok_or_else(|| DataFusionError::Internal("an unknown session".into()))?);
        Ok(Arc::new(StreamingTableExec::try_new(
            self.schema.clone(),
            vec![Arc::new(running)],
            projection,
            [],
            false,
            limit,
        )?))
    }
}

impl Binder<'_> {
    /// The plans that a scan runs by itself.
    pub fn plans_inside(scan: &TableScan) -> Vec<LogicalPlan> {
        let provider = source_as_provider(&scan.source).ok();
        let Some(computed) = provider.as_deref().and_then(|provider| (provider as &dyn Any).downcast_ref::<Computed>())
        else {
            return Vec::new();
        };
        let step = if let Recipe::Recursion(step, _) = &computed.recipe { Some(step) } else { None };
        [&computed.first].into_iter().chain(step).cloned().collect()
    }

    /// A scan that has the columns of `first`.
    fn computed(&self, name: &str, first: LogicalPlan, recipe: Recipe) -> Result<LogicalPlan> {
        let schema = schema_of(&first);
        let scan = self.scan(name, Arc::new(Computed { schema: schema.clone(), first, recipe }), false)?;
        let named =
            scan.columns.into_iter().zip(schema.fields()).map(|(column, field)| column.value.expr.alias(field.name()));
        plans::project(scan.plan, named.collect())
    }

    /// The same rows, however often the plan is copied. They are held in memory.
    pub(super) fn once(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let plan = self.flatten(plan)?;
        if is_correlated(&plan) || reads_last_level(&plan)? {
            let error = Error::invalid("random rows are used twice inside a correlated subquery or a recursive CTE");
            return Err(error.with_help("compute the random values in a CTE of the outermost query"));
        }
        self.computed("once", plan, Recipe::Once(Arc::default()))
    }

    /// One use of a CTE. If that is random, all its uses share its rows.
    pub(super) fn shared(&self, identity: usize, bind: impl FnOnce() -> Result<Rows>) -> Result<Rows> {
        let known = self.shared.borrow().get(&identity).cloned();
        let mut rows = match known {
            Some(rows) => rows,
            None => bind()?,
        };
        if plans::has_expr(&rows.plan, |expr| expr.is_volatile_node() && !super::expectations::is_judge(expr)) {
            rows.plan = self.once(rows.plan)?;
            self.shared.borrow_mut().insert(identity, rows.clone());
        }
        if self.shared.borrow().contains_key(&identity) { self.project(rows.plan, rows.columns) } else { Ok(rows) }
    }

    pub(super) fn recursive(&self, query: &Query, recursion: &Recursion, outer: Option<&Scope>) -> Result<Rows> {
        let mut body = query;
        while let (Body::Nested(inner), None) = (&*body.body, &body.limit) {
            body = inner;
        }
        let Body::Set { operator: SetOperator::Union, all: true, inputs } = &*body.body else {
            return Err(Error::invalid(
                "a recursive CTE must be a UNION ALL of its first rows and of a query that reads it",
            ));
        };
        let (step, first) = inputs.split_last().ok_or_else(|| Error::internal("a union has no inputs"))?;
        let mut first = self.union(first.iter().map(|input| self.query(input, outer)).collect::<Result<_>>()?)?;
        if !recursion.columns.is_empty() {
            super::relation::rename(&mut first.columns, &recursion.columns)?;
        }
        let last = Arc::new(MemTable::try_new(schema_of(&first.plan), vec![Vec::new()])?);
        self.levels.borrow_mut().push((recursion.number, last, first.columns.clone()));
        let step = self.query(step, outer);
        self.levels.borrow_mut().pop();
        let step = step?;
        if step.shown().count() != first.columns.len() {
            return Err(Error::invalid(format!(
                "the two sides have {} and {} columns",
                first.columns.len(),
                step.shown().count()
            )));
        }
        let fit = |(next, first): (&Column, &Column)| {
            let (from, to) = (&next.value.data_type, &first.value.data_type);
            if self.env.widest([from, to])? != *to {
                let error = format!(
                    "the column `{}` starts as {}, and cannot take {}",
                    first.name,
                    rows::type_name(to),
                    rows::type_name(from)
                );
                return Err(Error::invalid(error).with_help("CAST it in the first query of the recursive CTE"));
            }
            Ok(Column::bare("", self.env.cast(next.value.clone(), to)?))
        };
        let fitted = step.shown().zip(&first.columns).map(fit).collect::<Result<_>>()?;
        let (step, start) = (self.flatten(self.project(step.plan, fitted)?.plan)?, self.flatten(first.plan)?);
        if is_correlated(&step) || is_correlated(&start) {
            return Err(Error::invalid("a recursive CTE cannot use the columns of a query around it"));
        } else if reads_last_level(&start)? {
            return Err(Error::invalid("a recursive CTE cannot read one that it is inside"));
        }
        let plan = self.computed("recursion", start, Recipe::Recursion(step, recursion.levels))?;
        self.ordered_and_limited(Rows { plan, columns: first.columns }, body, outer)
    }

    /// A recursive CTE as it sees itself.
    pub(super) fn last_level(&self, number: usize) -> Result<Rows> {
        let innermost = self.levels.borrow().last().cloned().filter(|(own, ..)| *own == number);
        let Some((_, provider, columns)) = innermost else {
            return Err(Error::invalid("a recursive CTE can read itself only in the last query of its UNION ALL"));
        };
        let mut rows = self.scan(LAST_LEVEL, provider, false)?;
        for (own, first) in rows.columns.iter_mut().zip(columns) {
            (own.name, own.value.facet) = (first.name, first.value.facet);
        }
        Ok(rows)
    }
}

fn schema_of(plan: &LogicalPlan) -> SchemaRef {
    rows::schema(plan.schema().fields().iter().map(|field| rows::field(field.name(), field.data_type().clone())))
}

fn reads_last_level(plan: &LogicalPlan) -> Result<bool> {
    Ok(plan.exists(|step| Ok(matches!(step, LogicalPlan::TableScan(scan) if scan.table_name.table() == LAST_LEVEL)))?)
}
