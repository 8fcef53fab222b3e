//! Writing a query's rows to its table as new files.

use alluvium_api::flight::Batches;
use alluvium_api::{Result, v1};
use alluvium_lake::{Isolation, Writer, exec};
use futures::TryStreamExt;

use crate::{Completer, Declared, FlowJob, Outcome, Prepared, Rules};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// The table's rows and columns stay.
    Append,
    /// The table gets these rows and columns and no others.
    Replace,
}

pub struct Appender<'a> {
    job: &'a FlowJob,
    declared: Declared,
    mode: Mode,
    rules: Rules,
    completer: Completer,
}

impl<'a> Appender<'a> {
    pub fn new(job: &'a FlowJob, declared: Declared, query: &Prepared, mode: Mode) -> Result<Self> {
        let rules = Rules::new(job, &query.rules, &query.bound.schema, mode)?;
        let completer = Completer::new(job.env, &declared.shape, &declared.state, &query.bound.schema);
        Ok(Self { job, completer: completer.map_err(|error| job.dataset().span.blame(error))?, declared, mode, rules })
    }

    /// The outcome always has a change, which the caller gives the flow's new state.
    pub async fn write_all(mut self, rows: Batches) -> Result<Outcome> {
        let (mut rows, mut writer) = (exec::run_ahead(rows, 2), Writer::new(self.declared.layout(self.job)?));
        let mut input_rows = 0;
        while let Some(batch) = rows.try_next().await? {
            input_rows += batch.num_rows() as u64;
            writer.write(&self.completer.complete(&self.rules.apply(batch).await?)?).await?;
        }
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
