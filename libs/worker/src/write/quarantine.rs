//! Bad rows on their way to `<table>_quarantine`. They are staged with the batch's commit and published from it.

use std::collections::HashSet;
use std::sync::Arc;

use alluvium_api::v1;
use alluvium_core::{Error, Result, rows};
use alluvium_delta::schema::{self, Fit};
use alluvium_delta::{DataFile, Layout, Metadata, Part, Shape, Writer};
use alluvium_flow::{Change, Isolation};
use arrow::array::{ArrayRef, ListBuilder, RecordBatch, StringBuilder};
use arrow::datatypes::{DataType, Field};
use futures::TryStreamExt;

use super::digests::{self, Digest};
use crate::{FlowJob, Mode};

const VIOLATIONS: &str = "_violations";

pub struct Quarantine {
    job: FlowJob,
    fields: Vec<Field>,
    mode: Mode,
    /// The table is created even while it has no rows, so that queries can name it.
    is_declared: bool,
    open: Option<(Change, Writer)>,
    /// Files that were written before the table needed a column for rescued data.
    earlier: Vec<DataFile>,
    /// While the flow reads input anew after a RESTORE: the rows that the table has, which are not written again.
    present: HashSet<Digest>,
}

impl Quarantine {
    pub(crate) fn new(job: &FlowJob, mut fields: Vec<Field>, mode: Mode, is_declared: bool) -> Self {
        fields.retain(|field| field.name() != VIOLATIONS);
        Self { job: job.clone(), fields, mode, is_declared, open: None, earlier: Vec::new(), present: HashSet::new() }
    }

    /// `reasons` has the names of the broken rules for each row.
    pub async fn write(&mut self, bad: &RecordBatch, reasons: &[Vec<&str>]) -> Result<()> {
        let mut names = ListBuilder::new(StringBuilder::new()).with_field(rows::element(DataType::Utf8));
        reasons.iter().for_each(|row| names.append_value(row.iter().map(Some)));
        let bad = rows::conform_batch(bad, &rows::schema(self.fields.clone()))?;
        let (change, mut writer) = match self.open.take() {
            Some(open) => open,
            None => self.start().await?,
        };
        let mut marked = rows::with_column(&bad, VIOLATIONS, Arc::new(names.finish()))?;
        if !self.present.is_empty() {
            let is_new = digests::of("", bad.columns(), bad.num_rows())?
                .iter()
                .map(|row| Some(!self.present.contains(row)))
                .collect();
            marked = arrow::compute::filter_record_batch(&marked, &is_new)?;
        }
        writer.write(&marked).await?;
        self.open = Some((change, writer));
        Ok(())
    }

    /// For rows whose record did not fit a source's schema. `rescued` has what did not fit, and the record's text.
    pub(crate) async fn write_misfits(&mut self, bad: &RecordBatch, rescued: ArrayRef) -> Result<()> {
        if !self.fields.iter().any(|field| field.name() == rows::RESCUED_DATA) {
            self.fields.push(rows::field(rows::RESCUED_DATA, DataType::Utf8));
            if let Some((_, writer)) = self.open.take() {
                self.earlier = writer.finish().await?;
            }
        }
        let own = bad.project(
            &(0..bad.num_columns())
                .filter(|index| bad.schema_ref().field(*index).name() != rows::RESCUED_DATA)
                .collect::<Vec<_>>(),
        )?;
        self.write(&rows::with_column(&own, rows::RESCUED_DATA, rescued)?, &vec![vec!["misfit"]; bad.num_rows()]).await
    }

    pub(crate) async fn finish(mut self) -> Result<Option<Change>> {
        let (mut change, writer) = match self.open.take() {
            Some(open) => open,
            None if self.is_declared => self.start().await?,
            None => return Ok(None),
        };
        change.added = self.earlier;
        change.append(Change { added: writer.finish().await?, ..Change::default() });
        Ok((change.changes_rows() || change.metadata.is_some()).then_some(change))
    }

    async fn start(&mut self) -> Result<(Change, Writer)> {
        let name = self.job.dataset().name.quarantine();
        let rebuild = self.job.task.target.as_ref().and_then(|target| target.rebuild);
        let (table, _) = self
            .job
            .worker
            .lake
            .target(&v1::Target { table: name.to_string(), version: None, rebuild, ..Default::default() })
            .await?;
        let current = table.latest().await?;
        let kept = current.as_ref().map(|snapshot| &*snapshot.shape).filter(|_| self.mode == Mode::Append);
        let mut columns = kept.map(|shape| shape.columns.clone()).unwrap_or_default();
        let mut change = Change::new("STREAMING UPDATE", Isolation::Files);
        let mut worst = Fit::Holds;
        for field in self.fields.iter().chain([&rows::field(VIOLATIONS, rows::list(DataType::Utf8))]) {
            worst = worst.max(schema::admit(&mut columns, field, alluvium_delta::Leeway::Inference)?);
            if worst == Fit::Incompatible {
                let error = Error::failed(format!("the column `{}` of `{name}` has another type", field.name()));
                return Err(error.with_help("drop that table, or rebuild both with --full-refresh"));
            }
        }
        let metadata =
            current.as_ref().map_or_else(|| Metadata::new(name.as_str()), |snapshot| snapshot.shape.metadata.clone());
        let shape = Arc::new(Shape::with_columns(metadata, columns, kept)?);
        change.metadata = current
            .as_ref()
            .is_none_or(|snapshot| snapshot.shape.columns != shape.columns)
            .then(|| shape.metadata.clone());
        let layout = Layout::new(&table.root, &shape, self.job.worker.resources.buffer_bytes, &self.job.written);
        let reader = alluvium_delta::Reader { root: table.root.clone(), shape, meter: self.job.read.clone() };
        if let Some(current) =
            current.as_ref().filter(|_| self.job.replay.is_some() && rebuild.is_none() && self.mode == Mode::Append)
        {
            let mut batches = reader.read(
                current.files().into_iter().map(Part::live).collect(),
                rows::schema(self.fields.clone()),
                Vec::new(),
            );
            while let Some(batch) = batches.try_next().await? {
                self.present.extend(digests::of("", batch.columns(), batch.num_rows())?);
            }
        }
        for file in current
            .iter()
            .filter(|_| self.mode == Mode::Replace || worst == Fit::Widened)
            .flat_map(|snapshot| snapshot.files())
        {
            if self.mode == Mode::Replace {
                change.removed.push(file.as_ref().clone());
            } else {
                change.compacted_into.extend(reader.copy(&file, &layout).await?);
                change.compacted.push(file.as_ref().clone());
            }
        }
        Ok((change, Writer::new(layout)))
    }
}
