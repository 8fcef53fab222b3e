//! The order of a batch's rows: what it means to APPLY CHANGES, and how it is kept through the flow's query.

use std::sync::Arc;

use alluvium_api::v1;
use alluvium_core::{Batches, Result, rows};
use alluvium_delta::exec::{self, RowsExec};
use alluvium_delta::{DataFile, ORDINAL};
use alluvium_sql::ordered;
use arrow::array::Int64Array;
use arrow::datatypes::{DataType, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::logical_expr::{Expr, LogicalPlan, TableType};
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::{StreamExt, TryStreamExt};

use crate::FlowJob;

/// How a batch's events stand to the others of their key. Files keep it in a tag, and a batch never mixes two kinds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    #[default]
    Arrival,
    /// A first DMS full load.
    LosesTies,
    /// A DMS full load that is done again.
    Reloaded,
    /// Another engine has compacted the rows, and the log no longer gives their order.
    Unknown,
}

/// How each kind but the usual one is stored, and sent.
const KINDS: [(Order, &str, v1::Order); 3] = [
    (Order::LosesTies, DataFile::LOSES_TIES, v1::Order::LosesTies),
    (Order::Reloaded, DataFile::RELOADED, v1::Order::Reloaded),
    (Order::Unknown, DataFile::UNORDERED, v1::Order::Unknown),
];

impl Order {
    pub(crate) fn of(file: &DataFile) -> Self {
        KINDS.iter().find(|(_, tag, _)| file.has(tag)).map_or(Self::Arrival, |(order, ..)| *order)
    }

    pub fn from_message(message: v1::Order) -> Self {
        KINDS.iter().find(|(.., sent)| *sent == message).map_or(Self::Arrival, |(order, ..)| *order)
    }

    pub(crate) fn to_message(self) -> v1::Order {
        KINDS.iter().find(|(order, ..)| *order == self).map_or(v1::Order::Unspecified, |(.., sent)| *sent)
    }

    pub fn tag(self, file: &mut DataFile) {
        KINDS.iter().filter(|(order, ..)| *order == self).for_each(|(_, tag, _)| file.tag(tag));
    }
}

/// The plan, with its rows in the order in which those of its streams arrived.
pub fn by_arrival(job: &FlowJob, providers: &[Arc<dyn TableProvider>], plan: &LogicalPlan) -> Result<LogicalPlan> {
    let sources = &job.flow().input.sources;
    // Without a stream, as in a ONCE flow, the first source gives the order.
    let leads = |index: usize| {
        sources[index].is_streamed() || (index == 0 && sources.iter().all(|source| !source.is_streamed()))
    };
    let numbered = |(index, rows): (usize, &Arc<dyn TableProvider>)| {
        leads(index).then(|| Arc::new(Numbered { rows: rows.clone(), first: (index as i64) << 48 }) as _)
    };
    let streams: Vec<_> = providers.iter().enumerate().map(numbered).collect();
    let sorted = ordered::moves_rows(plan).then(|| ordered::by_arrival(plan, &streams)).transpose()?;
    Ok(sorted.flatten().unwrap_or_else(|| plan.clone()))
}

/// A source's rows, with their ordinal in the batch as a last column.
#[derive(Debug)]
struct Numbered {
    rows: Arc<dyn TableProvider>,
    first: i64,
}

#[async_trait]
impl TableProvider for Numbered {
    fn schema(&self) -> SchemaRef {
        let own = self.rows.schema();
        rows::schema(
            own.fields().iter().map(|field| field.as_ref().clone()).chain([rows::field(ORDINAL, DataType::Int64)]),
        )
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
        let width = self.rows.schema().fields().len();
        let projection = projection.cloned().unwrap_or_else(|| (0..=width).collect());
        let own = projection.iter().copied().filter(|column| *column < width).collect();
        let (plan, first) = (self.rows.scan(session, Some(&own), &[], None).await?, self.first);
        let (wanted, statistics) = (
            Arc::new(self.schema().project(&projection)?),
            StatisticsContext::new().compute(&*plan, &StatisticsArgs::new())?,
        );
        let size = statistics.num_rows.get_value().zip(statistics.total_byte_size.get_value());
        Ok(RowsExec::plan(wanted.clone(), size.map(|(rows, bytes)| (*rows as u64, *bytes as u64)), move |context| {
            let (wanted, mut next) = (wanted.clone(), first);
            let number = move |batch: Result<_>| {
                let batch: arrow::array::RecordBatch = batch?;
                let ordinals = Int64Array::from_iter_values(next..next + batch.num_rows() as i64);
                next += batch.num_rows() as i64;
                rows::conform_batch(&rows::with_column(&batch, ORDINAL, Arc::new(ordinals))?, &wanted)
            };
            let batches: Batches = execute_stream(plan.clone(), context)?.map_err(Into::into).map(number).boxed();
            Ok(exec::run_ahead(batches, 2))
        }))
    }
}
