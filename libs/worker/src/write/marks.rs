//! Lost values in a stream that keeps state, such as DISTINCT, an aggregate or a join of two streams.
//!
//! Its rows come from a plan of changes, which carries no hidden column. Misfits are rare, so once the input has had one,
//! the query itself is run for the rows that rest on it. Those are then known by their digests.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use alluvium_core::Result;
use alluvium_core::rows::{self, LOST};
use alluvium_delta::{Part, Scan};
use alluvium_flow::state::State;
use alluvium_pipeline::{Action, Pipeline, Table};
use alluvium_sql::Tally;
use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::datatypes::DataType;
use datafusion::catalog::TableProvider;
use datafusion::common::Column;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder};
use futures::TryStreamExt;

use super::digests::{self, Digest};
use crate::read::losses::{self, Losses};
use crate::{FlowJob, Inputs, Prepared};

type Providers = Vec<Arc<dyn TableProvider>>;

#[derive(Clone, Default)]
pub struct Marks {
    /// The input has had a misfit, so the table stores the hidden column.
    pub are_stored: bool,
    /// The places of the columns by which a row is known.
    compared: Vec<usize>,
    lost: Arc<HashMap<Digest, String>>,
}

fn feeds_changes(pipeline: &Pipeline, table: &Table) -> bool {
    let mut readers = pipeline.tables.iter().filter(|reader| reader.name != table.name && reader.streams(&table.name));
    readers.any(|reader| {
        reader.flows.iter().any(|flow| matches!(flow.action, Action::ApplyChanges(_)))
            || feeds_changes(pipeline, reader)
    })
}

async fn has_losses(scan: &Scan) -> Result<bool> {
    let Some(name) = losses::told_by(&scan.schema) else { return Ok(false) };
    let mut batches =
        scan.reader.read(scan.parts.clone(), rows::schema([rows::field(name, DataType::Utf8)]), Vec::new());
    while let Some(batch) = batches.try_next().await? {
        if batch.column(0).null_count() < batch.num_rows() {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Marks {
    /// `new` has the rows that each source has gained, unless the query is run in full.
    pub async fn find(job: &FlowJob, mut whole: Providers, new: Option<Vec<Vec<Part>>>) -> Result<Self> {
        // Other queries have to be run over all their input, which is worth it only on the way to APPLY CHANGES.
        let only_appends = job.flow().lookups.is_some();
        let mut marks = Self { are_stored: losses::has_column(&job.checkpoint.state), ..Self::default() };
        if !only_appends && !feeds_changes(&job.pipeline, job.dataset()) {
            return Ok(marks);
        }
        let mut gains = Vec::new();
        for (index, source) in job.flow().input.sources.iter().enumerate().filter(|(_, source)| source.accumulates) {
            let scan = (whole[index].as_ref() as &dyn Any).downcast_ref::<Scan>();
            let Some((name, scan)) = source.table().zip(scan.cloned()) else { continue };
            let (table, snapshot) = Inputs::of(job).pinned(name).await?;
            let scan = losses::shown(&table, &snapshot, scan).await?;
            let gain = Scan { parts: new.as_ref().map_or(&scan.parts, |new| &new[index]).clone(), ..scan.clone() };
            marks.are_stored = marks.are_stored || has_losses(&gain).await?;
            whole[index] = Arc::new(scan);
            gains.extend((!gain.parts.is_empty()).then_some((index, gain)));
        }
        if marks.are_stored && only_appends && new.is_some() {
            for (index, gain) in gains {
                let mut providers = whole.clone();
                providers[index] = Arc::new(gain);
                marks.take_from(job, &providers).await?;
            }
        } else if marks.are_stored {
            marks.take_from(job, &whole).await?;
        }
        Ok(marks)
    }

    async fn take_from(&mut self, job: &FlowJob, providers: &Providers) -> Result<()> {
        let mut bound = Prepared::new(job.dataset(), job.flow(), providers, job.env, &Tally::default())?.bound;
        let Some(losses) = Losses::follow(job, providers, &mut bound)? else { return Ok(()) };
        let only_appends = job.flow().lookups.is_some();
        // Random values, and sums of doubles, may come out differently in another run.
        let is_stable = |place: &usize| {
            !losses.columns[*place].1.is_empty()
                && (only_appends || !bound.schema.field(*place).data_type().is_floating())
        };
        self.compared = (0..losses.columns.len()).filter(is_stable).collect();
        let is_lost = Expr::Column(Column::new_unqualified(LOST)).is_not_null();
        let plan = LogicalPlanBuilder::from(bound.plan).filter(is_lost)?.build()?;
        let scans = providers.iter().filter_map(|provider| (provider.as_ref() as &dyn Any).downcast_ref::<Scan>());
        let bytes = scans.flat_map(|scan| &scan.parts).map(|part| part.file.size).sum();
        let mut batches = job.worker.resources.engine.session(1, bytes).run(&plan, bound.schema).await?;
        while let Some(batch) = batches.try_next().await? {
            let texts = rows::column(&batch, LOST)?.as_string::<i32>();
            for (row, digest) in self.digests(&batch)?.into_iter().enumerate() {
                // An aggregate passes over NULLs, so it has lost its own value only if it has none.
                let lost = losses.of_result(texts.value(row), |place| only_appends || batch.column(place).is_null(row));
                Arc::make_mut(&mut self.lost).extend(lost.map(|lost| (digest, lost)));
            }
        }
        Ok(())
    }

    fn digests(&self, rows: &RecordBatch) -> Result<Vec<Digest>> {
        digests::of("", rows.project(&self.compared)?.columns(), rows.num_rows())
    }

    pub fn declare(&self, state: &mut State) -> Result<()> {
        if self.are_stored { losses::add_column(state) } else { Ok(()) }
    }

    /// Gives the table's rows the hidden column, if it is stored. `given` are the same rows as the query gave them.
    pub fn add_to(&self, stored: RecordBatch, given: &RecordBatch) -> Result<RecordBatch> {
        let lost: ArrayRef = match self.are_stored {
            false => return Ok(stored),
            true if self.lost.is_empty() => Arc::new(StringArray::new_null(given.num_rows())),
            true => Arc::new(self.digests(given)?.iter().map(|digest| self.lost.get(digest)).collect::<StringArray>()),
        };
        rows::with_column(&stored, LOST, lost)
    }
}
