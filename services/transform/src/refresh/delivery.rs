//! From a query's rows, or their change, to a change of its table: expectations, computed columns, and the merge service.

use std::sync::Arc;

use alluvium_api::v1;
use alluvium_api::v1::{DeltaKind, ViewDelta};
use alluvium_core::{Batches, Error, Result, rows};
use alluvium_delta::Shape;
use alluvium_flow::Change;
use alluvium_flow::state::State;
use alluvium_pipeline::TableRef;
use alluvium_sql::{Compiled, RowScope};
use alluvium_syntax::Violation;
use alluvium_views::{Rows, SIGN, View};
use alluvium_worker::write::digests::without_erased;
use alluvium_worker::write::merging::{self, Instruction};
use alluvium_worker::{Appender, Completer, Declared, FlowJob, Job, Marks, Mode, Outcome, Prepared, Rules};
use arrow::array::{AsArray, BooleanArray, Int64Array, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Int64Type, Schema, SchemaRef};
use futures::channel::mpsc;
use futures::{SinkExt, StreamExt, TryStreamExt};

use super::held::{Held, Holder, Room};
use super::upkeep::Upkeep;

/// What the merge service holds for each stored row while it compares a table with its new rows.
const COMPARED_ROW_BYTES: u64 = 64;

/// A view that nothing in its pipeline reads is compared with its new rows only up to this size.
const FEW_ROWS: u64 = 100_000;

/// The outcomes leave out the job's own counters.
pub(super) struct Delivery<'a> {
    job: &'a FlowJob,
    prepared: &'a Prepared,
    /// The columns that tell one of the table's rows from another.
    compared: Vec<String>,
    /// Those that the rows come sorted by, as far as that is known.
    order: &'a [String],
    only_appends: bool,
    marks: Marks,
}

impl<'a> Delivery<'a> {
    pub fn new(job: &'a FlowJob, prepared: &'a Prepared, upkeep: &Upkeep, order: &'a [String], marks: Marks) -> Self {
        Self {
            job,
            prepared,
            marks,
            order,
            only_appends: upkeep.only_appends,
            compared: compared(prepared, &upkeep.view),
        }
    }

    /// Gives the table these rows. Those that it has already stay where they are, if finding them is worth it.
    pub async fn replace(&self, mut declared: Declared, rows: Batches) -> Result<Outcome> {
        let (job, rows) = (self.job, without_erased(self.job, rows)?);
        if self.is_worth_comparing(&declared) {
            let inserted = |batch: Result<RecordBatch>| signed(&batch?, 1);
            return self.send(DeltaKind::Contents, rows.map(inserted).boxed()).await;
        }
        declared.state.keys = self.indexed(&declared.shape.schema);
        let state = declared.state.clone();
        let Outcome { change, report, .. } = Appender::new(job, declared, self.prepared, Mode::Replace)?
            .marking(self.marks.clone())?
            .write_all(rows)
            .await?;
        let change = change.map(|change| Change { state: change.state.clone().or(Some(state)), ..change });
        let report =
            v1::Report { input_rows: report.input_rows, dropped_rows: report.dropped_rows, ..Default::default() };
        Ok(Outcome { change, report, more: false })
    }

    /// `rows` have the query's columns and a sign.
    pub async fn edit(&self, rows: Batches) -> Result<Outcome> {
        self.send(DeltaKind::Changes, without_erased(self.job, rows)?).await
    }

    fn is_worth_comparing(&self, declared: &Declared) -> bool {
        let job = self.job;
        let Some(stored) = job.snapshot.as_ref().and_then(|snapshot| snapshot.rows()) else { return false };
        let own = TableRef::Named(job.dataset().name.clone());
        let is_read = job.pipeline.tables.iter().any(|table| table.inputs().contains(&own));
        let is_cheap =
            stored * COMPARED_ROW_BYTES <= job.worker.resources.buffer_bytes as u64 && (is_read || stored <= FEW_ROWS);
        // The streams over a table that only appends must not see its rows again.
        declared.change(job, "", Default::default()).metadata.is_none() && (is_cheap || self.only_appends)
    }

    /// The columns whose pages get bounds, by which a deleted row is found. If the rows have no known order, that is the
    /// first integer, which is most often an id.
    fn indexed(&self, schema: &Schema) -> Vec<String> {
        if !self.order.is_empty() {
            return self.order.to_vec();
        }
        let fields =
            || self.compared.iter().filter_map(|name| Some(schema.field(rows::position(schema.fields(), name)?)));
        let has_bounds = |data_type: &DataType| !data_type.is_nested() && !data_type.is_floating();
        let chosen = fields()
            .find(|field| field.data_type().is_integer())
            .or(fields().find(|field| has_bounds(field.data_type())));
        chosen.map(|field| field.name().clone()).into_iter().collect()
    }

    async fn send(&self, kind: DeltaKind, mut rows: Batches) -> Result<Outcome> {
        let job = self.job;
        let shape = &job.snapshot.as_ref().ok_or_else(|| Error::internal("a view is edited before it is built"))?.shape;
        let mut shaper = Shaper::new(
            job,
            self.prepared,
            shape,
            if kind == DeltaKind::Contents { Mode::Replace } else { Mode::Append },
        )?;
        let (mut sender, receiver) = mpsc::channel(2);
        let feed = async {
            while let Some(batch) = rows.try_next().await? {
                for shaped in shaper.shape(&batch, &self.marks).await? {
                    // If the receiver has gone, its own error says why.
                    if sender.send(Ok(shaped)).await.is_err() {
                        return Ok(());
                    }
                }
            }
            sender.close_channel();
            Ok::<_, Error>(())
        };
        let instruction = Instruction::Delta(ViewDelta {
            kind: kind.into(),
            compared: self.compared.clone(),
            indexed: self.indexed(&shape.schema),
        });
        let [stored, given] =
            [&shape.schema, &self.prepared.bound.schema].map(|schema| RecordBatch::new_empty(schema.clone()));
        let (silent, schema) = (uncounted(job), signed(&self.marks.add_to(stored, &given)?, 1)?.schema());
        let ((), merged) = tokio::try_join!(feed, merging::send(&silent, &instruction, schema, receiver.boxed()))?;

        let report = v1::Report { input_rows: shaper.rows, dropped_rows: shaper.rules.dropped, ..merged.report };
        let mut state = State { identities: shaper.inserts.identities, ..job.checkpoint.state.clone() };
        self.marks.declare(&mut state)?;
        let mut change = Change { state: Some(state), ..merged.change.unwrap_or_default() };
        shaper.rules.finish(&mut change).await?;
        self.release(shaper.released.finish()?, &mut change).await?;
        Ok(Outcome { change: Some(change), report, more: false })
    }

    /// Takes rows that the query no longer has out of the quarantine table.
    async fn release(&self, rows: Held, change: &mut Change) -> Result<()> {
        if rows.count() == 0 {
            return Ok(());
        }
        let (job, name) = (self.job, self.job.dataset().name.quarantine());
        let mut target =
            v1::Target { table: name.to_string(), version: None, ..job.task.target.clone().unwrap_or_default() };
        let Some(latest) = job.worker.lake.target(&target).await?.0.latest().await? else { return Ok(()) };
        target.version = Some(latest.version);
        let other = Job::open(job.worker.clone(), v1::Task { target: Some(target), ..job.task.clone() }).await?;
        let instruction = Instruction::Delta(ViewDelta {
            kind: DeltaKind::Leftovers.into(),
            compared: self.compared.clone(),
            indexed: Vec::new(),
        });
        let schema = datafusion::catalog::TableProvider::schema(&rows);
        let Some(deletes) = merging::send(&other, &instruction, schema, rows.read()).await?.change else {
            return Ok(());
        };
        let staged = change.quarantine.take().map_or_else(|| Change::new("MERGE", deletes.isolation), |staged| *staged);
        let staged = Change { removed: deletes.removed, kept: deletes.kept, ..staged };
        change.quarantine = staged.changes_rows().then(|| Box::new(staged));
        Ok(())
    }
}

pub(super) fn compared(prepared: &Prepared, view: &View) -> Vec<String> {
    let visible = prepared.visible();
    let compared = visible.fields().iter().enumerate().filter(|(place, _)| !view.is_stamp(*place));
    compared.map(|(_, field)| field.name().clone()).collect()
}

/// The same job with counters of its own.
fn uncounted(job: &Job) -> Job {
    let (read, written, tally, notes) = Default::default();
    Job { read, written, tally, notes, ..job.clone() }
}

fn signed(batch: &RecordBatch, sign: i64) -> Result<RecordBatch> {
    rows::with_column(batch, SIGN, Arc::new(Int64Array::from_value(sign, batch.num_rows())))
}

/// Turns the query's rows into the table's. A deleted row takes the same way as when it was inserted, but is not counted.
struct Shaper {
    schema: SchemaRef,
    rules: Rules,
    /// The rules that keep rows out of the table.
    barriers: Vec<(Violation, Compiled)>,
    inserts: Completer,
    deletes: Completer,
    /// Deleted rows that were in quarantine.
    released: Holder,
    rows: u64,
}

impl Shaper {
    fn new(job: &FlowJob, prepared: &Prepared, shape: &Arc<Shape>, mode: Mode) -> Result<Self> {
        let schema = prepared.bound.schema.clone();
        let (scope, completer) =
            (RowScope::new(job.env, &schema), || Completer::new(job.env, shape, &job.checkpoint.state, &schema));
        let barriers =
            prepared.rules.iter().filter(|rule| matches!(rule.action, Violation::Drop | Violation::Quarantine));
        let with_sign = signed(&RecordBatch::new_empty(schema.clone()), 1)?.schema();
        Ok(Self {
            rules: Rules::new(job, &prepared.rules, &schema, mode)?,
            barriers: barriers
                .map(|rule| Ok((rule.action, scope.condition(&rule.condition.expr)?)))
                .collect::<Result<_>>()?,
            inserts: completer()?,
            deletes: completer()?,
            released: Holder::new(with_sign, &Room::new(job.worker.resources.buffer_bytes / 4)),
            rows: 0,
            schema,
        })
    }

    async fn shape(&mut self, change: &RecordBatch, marks: &Marks) -> Result<Vec<RecordBatch>> {
        self.rows += change.num_rows() as u64;
        let (signs, values) = change.columns().split_last().ok_or_else(|| Error::internal("a change has no sign"))?;
        let values = rows::batch(&self.schema, values.to_vec(), change.num_rows())?;
        let is_insert: BooleanBuffer =
            signs.as_primitive::<Int64Type>().values().iter().map(|sign| *sign > 0).collect();
        let inserted = self.rules.apply(only(&values, is_insert.clone())?).await?;
        let deleted = self.shown(&only(&values, !&is_insert)?)?;
        let mut shaped = Vec::new();
        for (rows, completer, sign) in [(deleted, &mut self.deletes, -1), (inserted, &mut self.inserts, 1)] {
            if rows.num_rows() > 0 {
                let stored = if sign > 0 { completer.complete_exactly(&rows)? } else { completer.complete(&rows)? };
                shaped.push(signed(&marks.add_to(stored, &rows)?, sign)?);
            }
        }
        Ok(shaped)
    }

    /// Those of some deleted rows that were in the table.
    fn shown(&mut self, deleted: &RecordBatch) -> Result<RecordBatch> {
        let all = BooleanBuffer::new_set(deleted.num_rows());
        let (mut shown, mut is_free) = (all.clone(), all);
        for (action, condition) in &self.barriers {
            let passes = condition.test(deleted)?;
            shown = &shown & passes.values();
            if *action == Violation::Quarantine {
                is_free = &is_free & passes.values();
            }
        }
        self.released.push(signed(&only(deleted, !&is_free)?, -1)?)?;
        only(deleted, shown)
    }
}

fn only(rows: &RecordBatch, chosen: BooleanBuffer) -> Result<RecordBatch> {
    Ok(filter_record_batch(rows, &BooleanArray::new(chosen, None))?)
}
