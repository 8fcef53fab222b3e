//! A table's expectations: count every rule, then drop, quarantine or fail.

use alluvium_core::{Result, rows};
use alluvium_flow::Change;
use alluvium_sql::{Compiled, RowScope, Tally};
use alluvium_syntax::{Expectation, Violation};
use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::SchemaRef;

use crate::{FlowJob, Mode, Quarantine};

pub struct Rules {
    rules: Vec<Expectation>,
    conditions: Vec<Compiled>,
    tally: Tally,
    /// Also takes rows that are bad for another reason than a rule.
    pub quarantine: Quarantine,
    /// Rows dropped or quarantined by a rule.
    pub dropped: u64,
}

impl Rules {
    /// With [`Mode::Replace`], the quarantine table's rows are replaced as well.
    pub fn new(job: &FlowJob, rules: &[Expectation], schema: &SchemaRef, mode: Mode) -> Result<Self> {
        let scope = RowScope::new(job.env, schema);
        let conditions = rules.iter().map(|rule| scope.condition(&rule.condition.expr)).collect::<Result<_>>()?;
        rules.iter().for_each(|rule| job.tally.count("", &rule.name, 0, 0));
        let is_declared = rules.iter().any(|rule| rule.action == Violation::Quarantine);
        let shown = schema.fields().iter().filter(|field| !field.name().starts_with(rows::HIDDEN_PREFIX));
        let quarantine = Quarantine::new(job, shown.map(|field| field.as_ref().clone()).collect(), mode, is_declared);
        Ok(Self { rules: rules.to_vec(), conditions, tally: job.tally.clone(), quarantine, dropped: 0 })
    }

    /// Which of the rows stay.
    pub async fn judge(&mut self, rows: &RecordBatch) -> Result<BooleanArray> {
        let passes = self.conditions.iter().map(|condition| condition.test(rows)).collect::<Result<Vec<_>>>()?;
        let stays = self.tally.judge("", &self.rules, &passes, rows)?;
        self.dropped += stays.false_count() as u64;
        let rules = self.rules.iter().zip(&passes);
        let failures =
            rules.clone().filter(|(rule, _)| rule.action == Violation::Quarantine).map(|(_, passes)| !passes.values());
        if let Some(moved) = failures.reduce(|a, b| &a | &b).filter(|moved| moved.count_set_bits() > 0) {
            let broken = |row| {
                rules.clone().filter(|(_, passes)| !passes.value(row)).map(|(rule, _)| rule.name.as_str()).collect()
            };
            let reasons: Vec<Vec<_>> = moved.set_indices().map(broken).collect();
            self.quarantine.write(&filter_record_batch(rows, &BooleanArray::new(moved, None))?, &reasons).await?;
        }
        Ok(stays)
    }

    /// The rows that stay.
    pub async fn apply(&mut self, rows: RecordBatch) -> Result<RecordBatch> {
        if self.rules.is_empty() {
            return Ok(rows);
        }
        Ok(filter_record_batch(&rows, &self.judge(&rows).await?)?)
    }

    /// Stages the quarantined rows in `change`.
    pub async fn finish(self, change: &mut Change) -> Result<()> {
        change.quarantine = self.quarantine.finish().await?.map(Box::new);
        Ok(())
    }
}
