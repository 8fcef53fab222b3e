//! Commits that a target may need before a batch can be applied. Each is one of its own, and the batch then runs again.

use std::sync::Arc;

use alluvium_cdc::{END_AT, SEQUENCE, START_AT, Truncate};
use alluvium_core::rows::{self, Pairing};
use alluvium_core::{Error, Result};
use alluvium_delta::schema::Column;
use alluvium_delta::{DataFile, Part, Shape};
use alluvium_flow::{Change, Isolation};
use alluvium_pipeline::sequence;
use alluvium_sql::{Compiled, RowScope};
use alluvium_syntax::{ApplyChanges, Expr, ExprKind};
use alluvium_worker::{Declared, FlowJob, Job};
use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, SchemaRef};

use super::barriers::Barriers;

/// Another engine's OPTIMIZE leaves out the hidden columns, so the files that it joined take the place of its copies again.
pub(super) async fn undo_foreign_compaction(job: &Job) -> Result<Option<Change>> {
    let Some(snapshot) = &job.snapshot else { return Ok(None) };
    let files = snapshot.files();
    if files.iter().all(|file| file.is_ours()) {
        return Ok(None);
    }
    let originals = job.table.originals(snapshot).await?.files;
    if let Some(foreign) = originals.iter().find(|file| !file.is_ours()) {
        let message = format!(
            "another writer added {} to `{}`, without the hidden columns that APPLY CHANGES needs",
            foreign.path, job.table.name
        );
        return Err(Error::failed(message)
            .with_help("RESTORE the table to a version before that, or rebuild it with --full-refresh"));
    }
    Ok(Some(Change {
        compacted: files.iter().filter(|file| !file.is_ours()).map(|file| DataFile::clone(file)).collect(),
        compacted_into: originals
            .iter()
            .filter(|file| !snapshot.is_live(file))
            .map(|file| DataFile::clone(file))
            .collect(),
        ..Change::new("OPTIMIZE", Isolation::Table)
    }))
}

/// SEQUENCE BY now converts a string that was stored as it was, so the stored sequences get the same conversion.
pub(super) struct Conversion {
    /// It has the one column that `compiled` reads.
    stored: SchemaRef,
    compiled: Compiled,
    to: DataType,
    /// The table afterwards, still with the files that it has now.
    pub declared: Declared,
}

impl Conversion {
    pub fn of(job: &FlowJob, clauses: &ApplyChanges) -> Result<Option<Self>> {
        let from = super::sequence_type(&job.checkpoint.state)?.filter(super::spelling::has_text);
        let (Some(from), Some(mut expr), Some(snapshot)) = (from, clauses.sequence.clone(), &job.snapshot) else {
            return Ok(None);
        };
        let stored_parts = match &from {
            DataType::Struct(fields) => {
                fields.iter().map(|field| (Some(field.name().clone()), field.data_type())).collect()
            }
            other => vec![(None, other)],
        };
        let (parts, mut converts) = (sequence::parts(&mut expr), false);
        if parts.len() != stored_parts.len() {
            return Ok(None);
        }
        for (part, (field, data_type)) in parts.into_iter().zip(stored_parts) {
            let column = Expr::new(
                ExprKind::Column([SEQUENCE.to_owned()].into_iter().chain(field).collect()),
                part.span.clone(),
            );
            let is_text = *data_type == DataType::Utf8;
            *(if is_text { sequence::unconverted(part) } else { &mut *part }) = column;
            converts |= !matches!(&*part.kind, ExprKind::Column(_));
        }
        if !converts {
            return Ok(None);
        }
        let stored = rows::schema([rows::field(SEQUENCE, from.clone())]);
        let scope = RowScope::new(job.env, &stored);
        let value = scope.bind(&expr)?.normalised();
        let texts = |data_type: &DataType| match data_type {
            DataType::Struct(fields) => fields.iter().filter(|field| *field.data_type() == DataType::Utf8).count(),
            other => usize::from(*other == DataType::Utf8),
        };
        if texts(&value.data_type) >= texts(&from) {
            return Ok(None);
        }

        let (mut state, mut columns) = (job.checkpoint.state.clone(), snapshot.shape.columns.clone());
        let is_bound = |column: &&mut Column| clauses.history && is_sequence(&column.name);
        for column in
            state.hidden.iter_mut().filter(|column| column.name == SEQUENCE).chain(columns.iter_mut().filter(is_bound))
        {
            let metadata = std::mem::take(&mut column.metadata);
            *column = Column::new(&column.name, &value.data_type)?;
            column.metadata = metadata;
        }
        let shape = Arc::new(Shape::with_columns(snapshot.shape.metadata.clone(), columns, Some(&snapshot.shape))?);
        let declared = Declared { shape, state, widened: true };
        Ok(Some(Self { compiled: scope.compile(&value)?, to: value.data_type, stored, declared }))
    }

    fn convert(&self, sequences: &ArrayRef) -> Result<ArrayRef> {
        let converted =
            self.compiled.evaluate(&rows::batch(&self.stored, vec![sequences.clone()], sequences.len())?)?;
        let converted = arrow::compute::nullif(&converted, &arrow::compute::is_null(sequences)?)?;
        if converted.logical_null_count() > sequences.logical_null_count() {
            let error =
                Error::failed("the conversion in SEQUENCE BY gives NULL for a sequence that the table has stored");
            return Err(error.with_help("correct the type or the pattern, or rebuild the table with --full-refresh"));
        }
        rows::conform(&converted, &self.to, Pairing::ByPosition)
    }

    pub async fn apply(self, job: &Job) -> Result<Change> {
        let (snapshot, old) = (job.snapshot.as_ref().ok_or_else(|| job.table.absent())?, &job.checkpoint.state);
        let from = job.layout(&snapshot.shape, old)?;
        let (to, reader) = (self.declared.layout(job)?, job.reader(&snapshot.shape));
        let change_rows = |rows: RecordBatch| {
            let column = |(field, column): (&Arc<arrow::datatypes::Field>, &ArrayRef)| {
                let converts = field.name() == SEQUENCE || (old.history && is_sequence(field.name()));
                Ok((field.name().clone(), if converts { self.convert(column)? } else { column.clone() }, true))
            };
            let columns: Vec<_> =
                rows.schema_ref().fields().iter().zip(rows.columns()).map(column).collect::<Result<_>>()?;
            Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
        };

        let mut change = self.declared.change(job, "CHANGE COLUMN", Isolation::Table);
        for file in snapshot.files() {
            change.compacted_into.extend(reader.copy_with(Part::live(file.clone()), &from, &to, change_rows).await?);
            change.compacted.push(DataFile::clone(&file));
        }
        let (from, to, mut state) = (from.of_state(), to.of_state(), self.declared.state.clone());
        for file in std::mem::take(&mut state.files) {
            state.files.extend(reader.copy_with(Part::live(Arc::new(file)), &from, &to, change_rows).await?);
        }
        let stored_type = self.stored.field(0).data_type();
        if let Some(bytes) = &old.truncated {
            let sequence = self.convert(&Truncate::decode(bytes, stored_type)?.sequence)?;
            state.truncated = Some(Truncate { sequence, arrival: None }.encode()?);
        }
        state.memory.erased =
            Barriers::open(job, stored_type)?.converted(job, &self.to, |values| self.convert(values)).await?;
        Ok(Change { state: Some(state), ..change })
    }
}

fn is_sequence(column: &str) -> bool {
    rows::same_name(column, START_AT) || rows::same_name(column, END_AT)
}
