//! Writing a query's rows to its table as new files.

use alluvium_api::v1;
use alluvium_core::{Batches, Result, rows};
use alluvium_delta::{Writer, exec};
use alluvium_flow::Isolation;
use arrow::array::{Array, RecordBatch};
use arrow::compute::{filter, filter_record_batch, is_not_null, is_null};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::LogicalPlanBuilder;
use futures::TryStreamExt;

use super::mode::Mode;
use crate::read::losses::{self, Losses};
use crate::{Completer, Declared, FlowJob, Marks, Outcome, Prepared, Rules};

pub struct Appender<'a> {
    job: &'a FlowJob,
    declared: Declared,
    mode: Mode,
    rules: Rules,
    completer: Completer,
    losses: Option<Losses>,
    marks: Marks,
}

impl<'a> Appender<'a> {
    pub fn new(job: &'a FlowJob, mut declared: Declared, query: &Prepared, mode: Mode) -> Result<Self> {
        if super::origins::is_in(&query.bound.schema) {
            super::origins::add_column(&mut declared.state)?;
        }
        let rules = Rules::new(job, &query.rules, &query.bound.schema, mode)?;
        let completer = Completer::new(job.env, &declared.shape, &declared.state, &query.bound.schema);
        Ok(Self {
            job,
            completer: completer.map_err(|error| job.dataset().span.blame(error))?,
            declared,
            mode,
            rules,
            losses: None,
            marks: Marks::default(),
        })
    }

    /// For rows whose last column says which values they have lost.
    pub(crate) fn following(mut self, losses: Option<Losses>) -> Result<Self> {
        if losses.as_ref().is_some_and(|losses| losses.are_stored) {
            losses::add_column(&mut self.declared.state)?;
        }
        Ok(Self { losses, ..self })
    }

    /// For the rows of a query that keeps state.
    pub fn marking(mut self, marks: Marks) -> Result<Self> {
        marks.declare(&mut self.declared.state)?;
        Ok(Self { marks, ..self })
    }

    async fn complete(&mut self, mut batch: RecordBatch) -> Result<RecordBatch> {
        let Some(losses) = self.losses.clone() else {
            let batch = self.rules.apply(batch).await?;
            let stored = self.as_stored(&batch)?;
            return self.marks.add_to(stored, &batch);
        };
        let lost = rows::column(&batch, rows::LOST)?.clone();
        if losses.are_quarantined && losses.rereads.is_empty() {
            self.keep_misfits(&batch).await?;
        }
        if losses.cost_the_row {
            self.rules.dropped += (lost.len() - lost.null_count()) as u64;
            batch = filter_record_batch(&batch, &is_null(&lost)?)?;
        }
        let batch = losses.translate(self.rules.apply(batch).await?)?;
        self.as_stored(&batch)
    }

    /// The table's columns, and the hidden ones that were carried through the query.
    fn as_stored(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let mut carried =
            rows::CARRIED.into_iter().filter_map(|name| Some((name, batch.column_by_name(name)?.clone())));
        carried.try_fold(self.completer.complete_exactly(batch)?, |stored, (name, values)| {
            rows::with_column(&stored, name, values)
        })
    }

    async fn keep_misfits(&mut self, batch: &RecordBatch) -> Result<()> {
        let lost = rows::column(batch, rows::LOST)?;
        if lost.null_count() == lost.len() {
            return Ok(());
        }
        let is_bad = is_not_null(lost)?;
        self.job
            .notes
            .warn(format!("the records that did not fit are kept in `{}`", self.job.dataset().name.quarantine()));
        self.rules.quarantine.write_misfits(&filter_record_batch(batch, &is_bad)?, filter(lost, &is_bad)?).await
    }

    /// Every faulty record gives a warning, so a batch without one is not read again.
    async fn reread_misfits(&mut self) -> Result<()> {
        let has_warned = !self.job.notes.warnings().is_empty();
        for source in self.losses.clone().into_iter().flat_map(|losses| losses.rereads).filter(|_| has_warned) {
            let plan = LogicalPlanBuilder::scan("source", provider_as_source(source.clone()), None)?.build()?;
            let mut batches = self.job.worker.resources.engine.session(1, 0).run(&plan, source.schema()).await?;
            while let Some(batch) = batches.try_next().await? {
                self.keep_misfits(&batch.project(&[batch.num_columns() - 1])?).await?;
            }
        }
        Ok(())
    }

    /// The outcome always has a change, which the caller gives the flow's new state.
    pub async fn write_all(mut self, rows: Batches) -> Result<Outcome> {
        let (mut rows, mut writer) = (exec::run_ahead(rows, 2), Writer::new(self.declared.layout(self.job)?));
        let mut input_rows = 0;
        while let Some(batch) = rows.try_next().await? {
            input_rows += batch.num_rows() as u64;
            writer.write(&self.complete(batch).await?).await?;
        }
        self.reread_misfits().await?;
        self.declared.state.identities = self.completer.identities;
        let (operation, isolation, strategy) = match self.mode {
            Mode::Append => ("STREAMING UPDATE", Isolation::Files, "append"),
            Mode::Replace => ("WRITE", Isolation::Table, "full"),
        };
        let mut change = self.declared.change(self.job, operation, isolation);
        change.added = writer.finish().await?;
        if let (Mode::Replace, Some(snapshot)) = (self.mode, &self.job.snapshot) {
            change.removed = snapshot.files().iter().map(|file| file.as_ref().clone()).collect();
        }
        let report = v1::Report {
            strategy: strategy.to_owned(),
            input_rows,
            dropped_rows: self.rules.dropped,
            ..Default::default()
        };
        self.rules.finish(&mut change).await?;
        Ok(self.job.outcome(Some(change), report))
    }
}
